# For long prose that does not circle.
temperature: 0.9
top_k: 60
top_p: 0.95
repetition_penalty: 1.12
max_new_tokens: 2048
