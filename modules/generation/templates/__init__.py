"""Parses and runs Jinja chat templates, which are programs that anyone may have written."""
