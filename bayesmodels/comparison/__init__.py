"""Comparisons of one model's estimates on held-out rows, and of models with each other."""

from bayesmodels.comparison.estimates import compare_estimates, learning_curve
from bayesmodels.comparison.evidence import compare_models

__all__ = ["compare_estimates", "compare_models", "learning_curve"]
