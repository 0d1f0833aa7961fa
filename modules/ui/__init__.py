"""The Gradio page, and the routes that its scripts call."""
