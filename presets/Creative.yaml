# For ideas: warm, with min-p keeping the nonsense out.
temperature: 1.1
min_p: 0.08
repetition_penalty: 1.05
