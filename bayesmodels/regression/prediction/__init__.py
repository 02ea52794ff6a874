"""Predictive distributions, effects and contrasts of a fitted regression."""
