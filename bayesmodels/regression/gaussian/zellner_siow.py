"""The evidence of a linear regression under Zellner and Siow's prior, which is made for testing.

The coefficients are Normal(0, gσ²(X'X)⁻¹) for the centered X, and g is inverse gamma. See Liang,
Paulo, Molina, Clyde and Berger (2008), "Mixtures of g priors for Bayesian variable selection".
"""

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.quadrature import Quadrature
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.priors.densities import NoisePrior
from bayesmodels.regression.priors.linear import create_intercept_only_prior
from bayesmodels.regression.priors.settings import read_coef_means, resolve_settings
from bayesmodels.regression.priors.zellner_siow import compute_squared_cauchy_scale
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.least_squares import LeastSquares, Projection, project_target
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.runtime.arrays import Array

_LOG_G_MARGINS = (15, 50)


def compute_zellner_siow_evidence(settings: Settings, statistics: RegressionStatistics) -> float:
    """Add the log Bayes factor against the intercept-only model to that model's log evidence."""
    design, scatter = statistics.design, statistics.used
    settings, rounding = resolve_settings(settings, design), scatter.compute_rounding()
    if read_coef_means(settings, design).any():
        raise UndefinedError("the Zellner-Siow prior would ignore a nonzero prior_mean")
    for name in ("intercept_prior", "noise_prior"):
        if not isinstance(settings[name], str):
            raise UndefinedError(f"the Zellner-Siow prior would ignore {name}, so set prior_scale")
    projection = project_target(scatter.factor, rounding)
    # Centering lowers the rank only if the columns span the constant.
    if not settings["fit_intercept"] and (
        project_target(scatter.compute_factor(centered=False), rounding).rank == projection.rank
    ):
        raise UndefinedError("the Zellner-Siow prior needs an intercept")
    prior = create_intercept_only_prior(settings, statistics)
    y_scatter = scatter.select_columns(np.zeros(0, int))
    system = LeastSquares(y_scatter, prior.centering, (), statistics.noise_weights)
    squared_scale = compute_squared_cauchy_scale(design)
    log_factor = _compute_log_bayes_factor(projection, system.n, prior.noise, squared_scale)
    return LinearPosterior(system, prior).compute_log_evidence() + log_factor


def _compute_log_bayes_factor(
    projection: Projection, row_count: float, noise: NoisePrior, squared_scale: float
) -> float:
    """Integrate the likelihood ratio over g. An unknown σ has Jeffreys's prior in both models."""
    if not noise.fixed_sigma and row_count - 1 <= projection.rank:
        raise UndefinedError("the Zellner-Siow prior needs a residual degree of freedom")
    # An exact fit has the residuals of σ's floor, as in the posterior.
    unit = noise.fixed_sigma or max(projection.residual_norm, noise.floor * np.sqrt(row_count))
    explained = np.asarray(np.sum((projection.coordinates / unit) ** 2))
    log_scale = np.log(row_count * squared_scale / 2)

    def compute_misfit(squares: Array) -> Array:
        """Return the log likelihood that is lost by adding `squares` to the residuals."""
        return squares / 2 if noise.fixed_sigma else (row_count - 1) / 2 * np.log1p(squares)

    def compute_log_integrand(log_g: Array) -> Array:
        log_prior = (log_scale - log_g - np.log(np.pi)) / 2 - np.exp(log_scale - log_g)
        inflation = 1 + np.exp(log_g)
        penalty = projection.rank / 2 * np.log(inflation) + compute_misfit(explained / inflation)
        return log_prior - penalty

    low, high = log_scale - _LOG_G_MARGINS[0], log_scale + np.log1p(explained) + _LOG_G_MARGINS[1]
    return float(
        compute_misfit(explained) + Quadrature(compute_log_integrand, low, high).log_integral
    )
