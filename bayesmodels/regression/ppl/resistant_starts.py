"""Starting points for a robust fit that high-leverage outliers do not move."""

import numpy as np

from bayesmodels.runtime.arrays import TINY, Array, compute_weighted_quantile

_TRIMMED_WEIGHT = 1e-10  # not 0, so that trimmed rows determine what only they identify
_RETAINED_FRACTION = 0.7
_TRIAL_COUNT = 100
_MAX_CONSENSUS_COLUMNS = 30  # with more, almost every trial includes an outlier


def _fit_trimmed(rows: Array, y: Array, counts: Array) -> list[Array]:
    """Fit least squares to all rows, and to the rows nearest to the median of [X y]."""
    table = np.column_stack([rows, y])
    deviations = np.abs(table - compute_weighted_quantile(table, counts))
    distances = np.linalg.norm(deviations / (counts @ deviations + TINY), axis=1)
    is_retained = distances <= compute_weighted_quantile(distances, counts, _RETAINED_FRACTION)
    factors = np.sqrt([counts, counts * np.where(is_retained, 1, _TRIMMED_WEIGHT)])
    return [np.linalg.lstsq(rows * factor[:, None], y * factor)[0] for factor in factors]


def _fit_consensus(rows: Array, y: Array, counts: Array) -> list[Array]:
    """Of exact fits to random subsets, select the best for half the rows and for the other half."""
    column_count, rng = rows.shape[1], np.random.default_rng(0)
    if column_count > _MAX_CONSENSUS_COLUMNS:
        return []
    indices = rng.choice(y.size, (_TRIAL_COUNT, column_count), p=counts / counts.sum())
    fits = np.matvec(np.linalg.pinv(rows[indices]), y[indices])
    errors = np.abs(y[indices.ravel()] - fits @ rows[indices.ravel()].T)
    first = np.median(errors, axis=1).argmin()
    second = np.median(errors[:, errors[first] >= np.median(errors[first])], axis=1).argmin()
    return list(fits[[first, second]])


def compute_starts(rows: Array, y: Array, counts: Array) -> list[Array]:
    """Compute weight vectors that each fit a different subset of the rows."""
    magnitudes = np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1)
    scaled = rows / magnitudes
    fits = _fit_trimmed(scaled, y, counts) + _fit_consensus(scaled, y, counts)
    return [fit / magnitudes for fit in fits]
