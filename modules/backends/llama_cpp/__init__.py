"""GGUF models, on llama.cpp's server in a worker process."""
