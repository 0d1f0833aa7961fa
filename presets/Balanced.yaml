# For everyday chat.
temperature: 0.7
top_p: 0.9
min_p: 0.05
repetition_penalty: 1.05
