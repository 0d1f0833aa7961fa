"""Saves chats' KV caches to disk, and resumes from them."""
