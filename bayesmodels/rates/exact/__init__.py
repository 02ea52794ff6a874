"""The reference posteriors of success probabilities."""
