"""Finite sets of hypotheses, and the number game."""
