# Always the likeliest token, so the same question gets the same answer.
temperature: 0
