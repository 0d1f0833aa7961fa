"""The one path from a request to a stream of tokens, and the model that serves it."""
