"""All that runs in the worker process."""
