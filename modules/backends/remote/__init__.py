"""Models on any OpenAI-compatible server."""
