"""The prior of a generalized linear model, from its settings and its rows."""

import dataclasses

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.settings import equals_string
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.laplace.likelihood import Expansion
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.priors.glm_scales import ColumnScales
from bayesmodels.regression.priors.intercept import (
    create_intercept_prior,
    create_zero_intercept_prior,
)
from bayesmodels.regression.priors.settings import (
    get_zero_settings,
    list_unspecified_priors,
    needs_shrinkage,
    read_coef_means,
    read_coef_scales,
    resolve_settings,
    validate_has_features,
)
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime import limits


def validate_glm_statistics(statistics: GlmStatistics, family: Family) -> None:
    """Raise if the rows so far cannot be fitted."""
    limit = limits.GLM_COLUMNS if statistics.groups else limits.GLM_MAP_COEFFICIENTS
    advice = "Choose fewer columns, or group rare levels."
    limit.enforce(statistics.count_coefficients(family), "This regression", advice)
    limits.GLM_CLASSES.enforce(
        family.class_count, "This regression", "Merge classes, or use NaiveBayes."
    )
    if not statistics.distinct.weights.size:
        raise UndefinedError(f"There are no rows to fit: {family.size_argument} is 0 in all.")
    family.validate_outcomes(statistics.get_outcomes(family))


def _create_zero_prior(settings: Settings, statistics: GlmStatistics, family: Family) -> GlmPrior:
    """Create the prior of a zero part, as for a logistic regression of whether y is 0."""
    binary = statistics.zero_statistics
    settings = {**get_zero_settings(settings), "fit_intercept": binary.design.intercept}
    prior, _ = create_glm_prior(settings, binary, family)
    if prior.first_coef_index and isinstance(settings["intercept_prior"], str):
        prior.scale[:1] = create_zero_intercept_prior(statistics.get_outcomes(family)).scale
    return prior


def create_glm_prior(
    settings: Settings, statistics: GlmStatistics, family: Family
) -> tuple[GlmPrior, Expansion | None]:
    """Create normal priors of the weights, and a lognormal one of each auxiliary parameter.

    Also return the pilot fit, if the default scales needed one, as a start for Newton's method.
    """
    validate_glm_statistics(statistics, family)
    validate_has_features(design := statistics.design)
    settings = resolve_settings(settings, design)
    intercept = slice(int(settings["fit_intercept"]))
    columns = ColumnScales(statistics, family, has_intercept=settings["fit_intercept"])
    null = create_intercept_prior(settings, statistics.get_outcomes(family), family)
    is_wide = statistics.count_coefficients(family) > limits.GLM_COLUMNS.maximum
    is_shrinkage = "prior_scale" in list_unspecified_priors(settings, design) and (
        is_wide
        or equals_string(settings["prior_scale"], "evidence")
        or needs_shrinkage(columns.observation_count, columns.varying.size)
    )
    prior = dataclasses.replace(
        null,
        centering=columns.centering,
        mean=np.append(null.mean[intercept], read_coef_means(settings, design)),
        scale=null.scale[intercept],
        is_shrinkage=is_shrinkage,
        zero=_create_zero_prior(settings, statistics, zero)
        if (zero := family.zero_family)
        else None,
    )
    compute_scales = (
        columns.compute_evidence_scales if is_shrinkage else columns.compute_weak_scales
    )
    compute_scales = columns.compute_wide_scales if is_wide else compute_scales
    scale = np.append(
        prior.scale, read_coef_scales(settings, design, lambda: compute_scales(prior))
    )
    if settings["fit_intercept"] and not isinstance(settings["intercept_prior"], str):
        intercept_mean, scale[0] = settings["intercept_prior"]
        if scale[0] < np.inf:  # a specified prior applies at x = 0
            centering = Centering(np.zeros(design.feature_indices.size))
            mean = np.append(intercept_mean, prior.mean[1:])
            return dataclasses.replace(prior, centering=centering, mean=mean, scale=scale), None
    return dataclasses.replace(prior, scale=scale), columns.pilot
