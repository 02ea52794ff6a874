"""Each group's Gamma prior and dispersion, from the settings and the statistics."""

from collections.abc import Mapping

import numpy as np

from bayesmodels.core import settings
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.rates.events.statistics import EventCounts
from bayesmodels.rates.priors import broadcast_by_group, compute_pseudocounts
from bayesmodels.runtime.arrays import TINY, Array

_JEFFREYS_SHAPE = 0.5
_PRIOR_MEAN_FACTOR = 10  # times the group's rate: too high to narrow its interval
_LOWER_BOUND_Z = 4
_BORROWING_ROW_COUNT = 10  # with many more rows of events, a group borrows no dispersion


def estimate_dispersion(model_settings: Mapping[str, object], statistics: EventCounts) -> Array:
    """Return each group's variance over a Poisson's: as specified, or estimated and at least 1."""
    if not settings.equals_string(model_settings["dispersion"], "auto"):
        return broadcast_by_group(model_settings, "dispersion", statistics.labels)
    (ratio, df), sums = statistics.compute_dispersion(), statistics.sums
    if not (is_known := df > 0).any():
        return np.ones(ratio.size)
    # (t / z)² is about 1 + 3 / df, which allows for the error of the estimate.
    dispersion = 1 + np.maximum(ratio - 1, 0) * (1 + 3 / np.maximum(df, 1))
    # A group with few events may have missed the heavy rows that the others show: their average
    # dispersion, or the highest lower confidence bound.
    lower_bounds = ratio[is_known] / (1 + _LOWER_BOUND_Z * np.sqrt(2 / df[is_known]))
    borrowed = max(ratio[is_known].mean(), lower_bounds.max())
    effective_row_count = sums.events**2 / np.maximum(sums.yy, TINY)
    borrowed_weight = np.exp(-effective_row_count / _BORROWING_ROW_COUNT)
    return dispersion * np.maximum(borrowed / dispersion, 1) ** borrowed_weight


def _compute_default_alpha(events: Array, exposure: Array, dispersion: Array) -> Array:
    """Compute Jeffreys's shape, adapted where it would decide a comparison of groups."""
    if np.count_nonzero(exposure) < 2:
        return np.full(events.size, _JEFFREYS_SHAPE)
    pseudocounts = compute_pseudocounts(events, exposure, dispersion)
    # With no events, Jeffreys's shape would also lose too often where two events are expected.
    has_no_events = (events == 0) & (exposure > 0)
    return np.where(has_no_events, pseudocounts, np.minimum(pseudocounts, _JEFFREYS_SHAPE))


def create_gamma_prior(
    model_settings: Mapping[str, object], statistics: EventCounts, dispersion: Array
) -> tuple[Array, Array]:
    """Create the shape alpha and the rate beta. A default beta has the exposure's units."""
    labels, (events, exposure, *_) = statistics.labels, statistics.sums
    if is_default := model_settings["alpha"] is None:
        alpha = _compute_default_alpha(events, exposure, dispersion)
    else:
        alpha = broadcast_by_group(model_settings, "alpha", labels)
    if model_settings["beta"] is not None:
        return np.where(is_default, _JEFFREYS_SHAPE, alpha), broadcast_by_group(
            model_settings, "beta", labels
        )
    if not exposure.any():
        raise UndefinedError(
            "With no exposure, the default prior has no unit. Give alpha and beta."
        )
    overall_inverse_mean = exposure.sum() / max(events.sum(), 1)
    group_inverse_mean = exposure / np.maximum(events, dispersion) / _PRIOR_MEAN_FACTOR
    return alpha, alpha * np.where(
        is_default & (exposure > 0), group_inverse_mean, overall_inverse_mean
    )
