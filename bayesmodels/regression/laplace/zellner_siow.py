"""The evidence of a generalized linear model under the analogue of Zellner and Siow's prior.

The coefficients of the whitened features are multivariate Cauchy, as in Sabanés Bové and Held
(2011). The intercepts and the auxiliary parameters keep their priors.
"""

import dataclasses

import numpy as np
import scipy
from scipy import special

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.laplace.evidence import profile_shared_scale, rescale_penalty
from bayesmodels.regression.laplace.funnel import select_center
from bayesmodels.regression.laplace.likelihood import Likelihood, compute_gram_root
from bayesmodels.regression.laplace.newton import find_mode, start_search
from bayesmodels.regression.laplace.sampling import sample_near_mode
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.priors.intercept import (
    create_intercept_prior,
    create_zero_intercept_prior,
)
from bayesmodels.regression.priors.settings import read_coef_means, resolve_settings
from bayesmodels.regression.priors.zellner_siow import compute_squared_cauchy_scale
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.design import Design

_LOG_SCALES = np.arange(-5, 8.1, 0.5)
_INTEGRATION_POINTS = 2000
_CORRECTION_DRAWS = 1024
_MIN_SINGULAR_VALUE = 1e-7  # of columns of length 1, below which they are collinear
_LOGIT_OBSERVATION_SD = 2.0


def _whiten(features: Array, weights: Array) -> Array:
    """Return a basis of the centered features that has the weighted covariance I."""
    weights = weights / weights.sum()
    centered = features[:, np.ptp(features, axis=0) > 0]
    if not centered.size:
        return centered
    centered -= weights @ centered
    centered /= np.abs(centered).max(axis=0)
    centered /= np.sqrt(weights @ centered**2)
    _, singular_values, axes = np.linalg.svd(compute_gram_root(centered, weights))
    is_resolved = singular_values > _MIN_SINGULAR_VALUE
    return centered @ (axes[is_resolved].T / singular_values[is_resolved])


def _create_null_prior(settings: Settings, statistics: GlmStatistics, family: Family) -> GlmPrior:
    """Return the default prior of the model that has only intercepts, if that is nested."""
    design, outcomes = statistics.design, statistics.get_outcomes(family)
    settings = resolve_settings(settings, design)
    if not all(part.intercept or part.has_level_means for part in (design, design.zero or design)):
        raise UndefinedError("the prior for testing needs an intercept")
    if not isinstance(settings["intercept_prior"], str) or read_coef_means(settings, design).any():
        raise UndefinedError("intercept_prior or prior_mean is specified, but prior_scale is not")
    prior = create_intercept_prior(settings, outcomes, family)
    if not family.has_zero_part:
        return prior
    if not all(isinstance(settings[f"zero_{n}"], str) for n in ("prior_scale", "intercept_prior")):
        raise UndefinedError("the zero part's prior is specified, but prior_scale is not")
    return dataclasses.replace(prior, zero=create_zero_intercept_prior(outcomes))


def _add_coefficients[P: Prior](prior: P, basis: Array, unit: float, design: Design) -> P:
    """Extend the prior of an intercept by the coefficients of `basis`."""
    zeros, scale = np.zeros(basis.shape[1]), unit * compute_squared_cauchy_scale(design) ** 0.5
    mean, scales = np.append(prior.mean, zeros), np.append(prior.scale, zeros + scale)
    return dataclasses.replace(prior, centering=Centering(zeros), mean=mean, scale=scales)


def compute_zellner_siow_evidence(
    settings: Settings, statistics: GlmStatistics, family: Family
) -> float:
    """Return the log evidence. The coefficients of all linear predictors share one Cauchy scale."""
    if statistics.count_coefficients(family) > (maximum := limits.GLM_COLUMNS.maximum):
        raise UndefinedError(f"the prior for testing takes at most {maximum:,} coefficients")
    prior, outcomes = (
        _create_null_prior(settings, statistics, family),
        statistics.get_outcomes(family),
    )
    block = Block(np.zeros((outcomes.y.size, 0)), {})
    null = Likelihood.from_designs(family, prior.build_designs(block), outcomes)
    unit = family.compute_observation_sd(
        null.compute_parameters(find_mode(*start_search(null, prior)).point)
    )
    design, weights = statistics.design, outcomes.weights * family.get_size(outcomes.row_data)
    block = Block(_whiten(statistics.features, weights), {})
    prior = _add_coefficients(prior, block.design, unit, design)
    if prior.zero:
        basis = block.row_data["zero_design"] = _whiten(statistics.block.zero_design, weights)
        zero = _add_coefficients(prior.zero, basis, _LOGIT_OBSERVATION_SD, design.zero or design)
        prior = dataclasses.replace(prior, zero=zero)
    likelihood = Likelihood.from_designs(family, prior.build_designs(block), outcomes)
    indices = np.flatnonzero(np.isin(prior.list_entry_variables(), ["coef", "zero_coef"]))
    profile = profile_shared_scale(likelihood, prior, indices, _LOG_SCALES)
    logs, step = np.linspace(_LOG_SCALES[0], _LOG_SCALES[-1], _INTEGRATION_POINTS, retstep=True)
    log_evidences = scipy.interpolate.CubicSpline(_LOG_SCALES, profile)(logs)
    # A Cauchy variable is a normal one divided by the absolute value of a standard normal one.
    log_terms = log_evidences - logs - np.exp(-2 * logs) / 2 + np.log(step * np.sqrt(2 / np.pi))

    # Importance sampling at the most probable scale measures the error of Laplace's method.
    start, penalty = start_search(likelihood, prior)
    mode = find_mode(start, rescale_penalty(penalty, indices, logs[log_terms.argmax()]))
    sample = sample_near_mode(mode, _CORRECTION_DRAWS, np.random.default_rng(statistics.seed))
    correction = sample.log_evidence - select_center(mode).approximate_log_evidence()
    return float(special.logsumexp(log_terms) + correction)
