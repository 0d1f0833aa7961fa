"""Rank: replies to a saved set of prompts, blind picks between them, and the ranking they give."""
