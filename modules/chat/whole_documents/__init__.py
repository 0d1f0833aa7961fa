"""Read all: a map-reduce over whole documents, which takes notes on every part."""
