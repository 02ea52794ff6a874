"""Matplotlib figures that ArviZ lacks. Each function returns its figure without showing it."""

from bayesmodels.runtime import caches

caches.redirect_if_home_is_unwritable()

# ruff: noqa: E402
from bayesmodels.plots.averages import effects
from bayesmodels.plots.canvas import COLORS
from bayesmodels.plots.coefficients import features
from bayesmodels.plots.convergence import diagnostics
from bayesmodels.plots.densities import posterior
from bayesmodels.plots.experiments import arms, plan, rates
from bayesmodels.plots.finite import hypotheses, number_game
from bayesmodels.plots.held_out import calibration, estimates, learning_curve
from bayesmodels.plots.pooling import shrinkage
from bayesmodels.plots.predictions import predictive
from bayesmodels.plots.priors import prior
from bayesmodels.plots.quantile_residuals import residuals
from bayesmodels.plots.risks import risk
from bayesmodels.plots.sequences import updates
from bayesmodels.plots.survival_curves import survival

__all__ = [
    "COLORS",
    "arms",
    "calibration",
    "diagnostics",
    "effects",
    "estimates",
    "features",
    "hypotheses",
    "learning_curve",
    "number_game",
    "plan",
    "posterior",
    "predictive",
    "prior",
    "rates",
    "residuals",
    "risk",
    "shrinkage",
    "survival",
    "updates",
]
