"""Each group's normal-inverse-gamma prior, from the setting and the statistics."""

from typing import Literal

import numpy as np
from scipy import special

from bayesmodels.core import settings
from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.means.statistics import GroupMoments
from bayesmodels.runtime.arrays import Array

type GroupPrior = Literal["auto"] | tuple[float, float] | tuple[float, float, float]
"""The prior of one group: "auto", (mean, sd) or (mean, sd, n)."""

_WEAK_STRENGTH = 0.01  # the prior mean counts for a hundredth of a row
_WEAK_SHAPE = 1.5  # the weakest half-integer shape that gives the variance a prior mean
_VAGUE_SHAPE = 0.1  # the variance then has a posterior mean after two rows
_VAGUE_STRENGTH = 0.001
_SKEWNESS_Z_SQUARED = 6  # normal rows exceed this in about 2% of samples
# A variance that rests on k large values may be too low by the factor exp(this / k). With it,
# false wins are near nominal in the coverage validation.
_LOG_VARIANCE_ERROR = 20


def parse_prior(prior: GroupPrior) -> tuple[float, float, float, float] | None:
    """Convert one group's setting to (center, strength, shape, rate), or "auto" to None."""
    if settings.equals_string(prior, "auto"):
        return None
    if isinstance(prior, str) or not hasattr(prior, "__len__") or len(prior) not in (2, 3):
        raise ValueError(
            'prior must be "auto", (mean, sd), (mean, sd, n), or a mapping with one of those for '
            f"each label; got {prior!r}."
        )
    mean, sd, *size = prior
    mean = settings.validate_number(mean, "The mean of prior")
    variance = settings.validate_number(sd, "The sd of prior", above=0) ** 2
    if not size:
        return mean, _WEAK_STRENGTH, _WEAK_SHAPE, variance * (_WEAK_SHAPE - 1)
    n = settings.validate_number(size[0], "The n of prior", above=0)
    return mean, n, 1 + n / 2, variance * n / 2


def _validate_variation(moments: Moments) -> None:
    if not moments.has_pooled_variance() and not moments.has_variance().any():
        raise UndefinedError(
            "The values do not vary, so the default prior has no scale. Add rows, or give "
            "prior=(mean, sd)."
        )


def _estimate_skewness(statistics: GroupMoments) -> Array:
    """Estimate each group's skewness, by a lower bound where only its summaries are known."""
    (size, mean, squares), skewness = statistics.moments, statistics.skewness
    # Non-negative values have a coefficient of variation below √n, and a skewness of at least
    # cv - 1 / cv. The factor 2 allows for rounded summaries.
    may_be_amounts = (mean > 0) & (squares <= 2 * (size * mean) ** 2)
    may_be_amounts &= may_be_amounts.sum() >= 2  # one group alone often passes by chance
    with np.errstate(all="ignore"):
        variation = np.sqrt(squares / size) / mean
        bound = np.where(may_be_amounts & (variation > 1), variation - 1 / variation, 0)
    return np.where(np.isfinite(skewness), skewness, bound)


def _inflate_skewed_variances(variance: Array, size: Array, skewness: Array) -> Array:
    """Raise the variance of a small group that may have missed the tail that others show.

    A sample without its rare large values has both a low mean and a low variance, so it loses to
    a larger group with false confidence. Its variance moves towards the one that turns Welch's
    test into the pooled test, which is valid for groups of one distribution. It moves only as far
    as its skewness allows: size / skewness² is about the number of values that it rests on.
    """
    null_variance = 6 * (size - 2) / ((size + 1) * (size + 3))
    excess = np.where(size > 2, skewness**2 - _SKEWNESS_Z_SQUARED * null_variance, 0)
    max_log_factor = _LOG_VARIANCE_ERROR * np.minimum(skewness**2, excess.max(initial=0)) / size
    target = variance + (variance.max() - variance) * (1 - size / size.max())
    return np.minimum(target, variance * np.exp(np.minimum(max_log_factor, _LOG_VARIANCE_ERROR)))


def _estimate_variances(statistics: GroupMoments) -> Array:
    """Estimate each group's variance, from the other groups where its own rows cannot."""
    moments = statistics.moments
    size, has_spread = moments.size, moments.has_variance()
    _validate_variation(moments)
    if not has_spread.any():
        return np.full(size.shape, moments.pool_groups()[1])
    sample_variances = moments.squares[has_spread] / (size[has_spread] - 1)
    variance = np.where(size < 2, sample_variances.mean(), sample_variances.max())
    if (is_constant := ~has_spread & (size >= 2)).any():
        # A third group of low variance must not narrow the comparison of two constant ones.
        variance[is_constant] = max(
            sample_variances.max(), moments.select_entries(is_constant).pool_groups()[1]
        )
    variance[has_spread] = _inflate_skewed_variances(
        sample_variances, size[has_spread], _estimate_skewness(statistics)[has_spread]
    )
    return variance


def _create_default_prior(statistics: GroupMoments) -> Array:
    """Compute a row of the default prior for each group.

    The mean's posterior is a Student-t about the sample mean, whose 95% interval is Student's own
    for the estimated variance. It has n + 0.2 degrees of freedom, not n - 1, so that even two rows
    have an expected loss.
    """
    (size, mean, squares), (center, _) = statistics.moments, statistics.moments.pool_groups()
    variance, has_few_rows = _estimate_variances(statistics), size < 2
    shape = np.where(has_few_rows, _WEAK_SHAPE, _VAGUE_SHAPE)
    strength = np.full(size.shape, _VAGUE_STRENGTH)
    n = np.maximum(size, 2)
    widening = (special.stdtrit(n - 1, 0.975) / special.stdtrit(n + 2 * shape, 0.975)) ** 2
    rate = np.where(
        has_few_rows, variance * shape, variance * widening * (shape + n / 2) - squares / 2
    )
    return np.column_stack([np.where(size > 0, mean, center), strength, shape, rate])


def create_normal_prior(prior_settings: list[GroupPrior], statistics: GroupMoments) -> NormalPrior:
    """Create the prior from each group's setting."""
    rows = list(map(parse_prior, prior_settings))
    table = _create_default_prior(statistics) if None in rows else np.empty((len(rows), 4))
    for index, row in enumerate(rows):
        if row is not None:
            table[index] = row
    return NormalPrior(*table.T)


def create_testing_prior(statistics: GroupMoments) -> NormalPrior:
    """Create the prior for Bayes factors: one row with the mean and variance of all rows."""
    _validate_variation(statistics.moments)
    mean, variance = map(float, statistics.moments.pool_groups())
    return create_normal_prior([(mean, variance**0.5, 1)] * len(statistics.table), statistics)
