"""Regressions with any group terms and any family."""
