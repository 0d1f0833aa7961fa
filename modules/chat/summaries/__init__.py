"""Summaries of the turns that no longer fit a chat's context."""
