"""The public regression estimators."""
