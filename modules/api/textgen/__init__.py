"""TextGen's dialects: today's additions to OpenAI's, and its own of 2023."""
