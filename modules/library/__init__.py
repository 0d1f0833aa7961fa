"""What is kept in files: models, presets and characters."""
