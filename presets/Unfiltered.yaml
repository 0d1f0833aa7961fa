# The model's own distribution, with no sampler in the way.
temperature: 1
