"""What runs a model, as the web process sees it."""
