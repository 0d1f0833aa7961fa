"""The JSON routes behind the page."""
