"""From logits to a token. Each sampler is a small function; chain.py registers them."""
