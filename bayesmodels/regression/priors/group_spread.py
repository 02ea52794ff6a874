"""The sd between a multilevel regression's groups, where the sd of y does not show it.

One large group can hold nearly all the rows. Lines that are steep within groups can lie far apart
at the column means, although every group has the same range of y.
"""

import numpy as np
from scipy import linalg

from bayesmodels.regression.statistics.group_scatter import GroupScatter
from bayesmodels.regression.statistics.least_squares import project_target
from bayesmodels.runtime.arrays import Array

_THRESHOLD_SDS = 3.0


def _soft_threshold(values: Array, sigma: float) -> Array:
    """Shrink estimates to lower bounds, since extrapolating a line would amplify their noise."""
    return values - values.clip(-_THRESHOLD_SDS * sigma, _THRESHOLD_SDS * sigma)


def _fit_within(scatter: GroupScatter, rows: Array, df: float) -> tuple[Array, float]:
    """Estimate the soft-thresholded coefficients of [X y], and σ: infinite if not identified."""
    projection = project_target(rows, scatter.ungrouped.compute_rounding())
    df -= projection.rank
    sigma = projection.residual_norm / np.sqrt(df) if df >= 1 else np.inf
    return _soft_threshold(projection.coordinates, sigma) @ projection.inverse, sigma


def _compute_capped_rms(values: Array, weights: Array) -> float:
    """Compute a root mean square whose weights are capped at their median."""
    if not (positive := np.sort(weights[weights > 0])).size:
        return 0.0
    capped = np.minimum(weights, positive[(positive.size - 1) // 2])
    return float(linalg.norm(values * np.sqrt(capped / capped.sum())))


def estimate_between_sd(scatter: GroupScatter, row_count: float, noise: float | None) -> float:
    """Estimate the distance of a group's own line from the mean of y, near the column means."""
    pooled, first, df = scatter.pooled, scatter.slope_count, row_count - scatter.n.size
    residual_weights = np.append(-_fit_within(scatter, scatter.deviations, df)[0], 1)
    intercepts = (scatter.means - pooled.means)[:, first:] @ residual_weights
    if noise:  # studies that agree by chance may still differ by their standard errors
        intercepts = np.hypot(intercepts, noise / np.sqrt(np.where(scatter.n > 0, scatter.n, 1)))
    sd = _compute_capped_rms(intercepts, scatter.n)
    if scatter.slopes is None:
        return sd
    norms = np.abs(scatter.slopes[:, 0]) / (pooled.compute_sds(centered=True)[0] or 1)
    sigma = noise or _fit_within(scatter, scatter.within[:, 1:], df - np.count_nonzero(norms))[1]
    slopes = _soft_threshold(scatter.slopes[:, 1:] @ residual_weights, sigma)
    return max(sd, _compute_capped_rms(slopes / np.where(norms > 0, norms, 1), norms**2))
