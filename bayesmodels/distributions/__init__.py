"""Closed forms that the families share, in NumPy and SciPy."""
