"""Recall: finds the old messages of a long chat that bear on its newest one."""
