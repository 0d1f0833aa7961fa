"""Conversations: the message tree, prompts and replies."""
