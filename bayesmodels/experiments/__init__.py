"""A/B/n tests: planning one, and comparing the arms of a fitted model."""
