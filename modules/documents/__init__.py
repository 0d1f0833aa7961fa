"""Files that a model answers from: reading, indexing and searching them."""
