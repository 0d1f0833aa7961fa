"""The HTTP APIs: one thin translation onto the generation path for each dialect."""
