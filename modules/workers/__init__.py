"""Worker processes: the channel to one, its client, and sandboxes for untrusted input."""
