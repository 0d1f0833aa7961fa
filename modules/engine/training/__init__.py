"""The worker that trains a LoRA adapter, and the files of a training run."""
