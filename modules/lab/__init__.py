"""The Lab: evaluating models, ranking presets, and training adapters."""
