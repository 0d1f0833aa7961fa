"""What a model can call during a chat."""
