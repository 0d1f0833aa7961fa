"""The Lab's tabs. Each is a Gradio app of its own, with Python handlers, in a frame of the page."""
