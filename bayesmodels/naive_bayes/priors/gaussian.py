"""The prior of each class's mean and variance in a Gaussian column."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from bayesmodels.core import settings
from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import format_labels, normalize_name

_MEAN_STRENGTH = 0.01  # the prior mean has the weight of 0.01 rows
_VARIANCE_SHAPE = 1.5  # the weakest half-integer shape that gives the variance a prior mean
_MAX_LOG_RATIO = 30  # in log variance, times a class's degrees of freedom


def validate_gaussian_prior(prior: Any) -> None:
    """Raise unless `prior` is "auto", a (mean, sd), or such pairs by column."""
    if settings.equals_string(prior, "auto"):
        return
    for pair in dict(prior).values() if _is_by_column(prior) else [prior]:
        mean, sd = settings.validate_pair(pair, "gaussian_prior", "(mean, sd)")
        settings.validate_number(mean, "gaussian_prior's mean")
        settings.validate_number(sd, "gaussian_prior's sd", above=0)


def _is_by_column(prior: Any) -> bool:
    return hasattr(prior, "keys") and any(np.ndim(pair) for pair in dict(prior).values())


def read_gaussian_prior(prior: Any, names: tuple[Hashable, ...]) -> Array:
    """Return the specified prior mean and sd of each numeric column, or NaN for "auto"."""
    if not _is_by_column(prior):
        pair = (np.nan, np.nan) if isinstance(prior, str) else tuple(prior)
        return np.full((len(names), 2), pair, dtype=float).T
    by_name = {normalize_name(name): tuple(pair) for name, pair in dict(prior).items()}
    if unknown := by_name.keys() - set(names):
        raise ValueError(f"gaussian_prior names no numeric column of X: {format_labels(unknown)}.")
    return np.array([by_name.get(name, (np.nan, np.nan)) for name in names], dtype=float).T


def build_weak_prior(moments: Moments, mean: Array, variance: Array) -> NormalPrior:
    """Build the prior with this expected mean and variance, and one row's sum of squares."""
    rate = variance * (_VARIANCE_SHAPE - 1)
    return NormalPrior.from_parameters(moments, mean, _MEAN_STRENGTH, _VARIANCE_SHAPE, rate)


def build_automatic_prior(moments: Moments) -> NormalPrior:
    """Build a weak prior by class and column, which the classes' separation does not inflate.

    Its expected variance is the pooled within-class variance, capped by each class's variance.
    A class whose values are all equal takes the smallest variance of the other classes as its cap.
    """
    (size, mean, squares), (center, overall) = moments, moments.pool_groups()
    overall = np.where(moments.has_pooled_variance(), overall, 1)
    has_variance, dof = moments.has_variance(), np.maximum(size - 1, 0)
    # One extra degree of freedom at the overall variance handles all-constant classes.
    log_pooled = np.log((squares.sum(axis=0) + overall) / (dof.sum(axis=0) + 1))
    class_variance = np.where(has_variance, squares / np.where(has_variance, size, 1), np.inf)
    class_variance = np.where(has_variance, class_variance, class_variance.min(axis=0))
    ceiling = np.log(class_variance) + _MAX_LOG_RATIO / np.maximum(dof, 1e-9)
    variance = np.where(size > 0, np.exp(np.minimum(log_pooled, ceiling)), overall)
    distance = np.maximum(overall, np.where(size > 0, mean - center, 0) ** 2)
    strength = _MEAN_STRENGTH * variance / distance
    return build_weak_prior(moments, center, variance)._replace(strength=strength)
