"""Models of success probabilities, pooled rates and event rates."""
