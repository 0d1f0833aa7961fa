"""Scores models on texts and chats, and compares them with a reference."""
