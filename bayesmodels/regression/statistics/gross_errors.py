"""Detection of miscoded values, such as 999 for an age or a fill value of 1e20.

A value is suspect if a wide gap isolates it from the rest of its column. It is a gross error if
least squares on the other rows does not confirm it, and it is not a level of a designed experiment.
"""

import numpy as np
from scipy import linalg, special

from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime.arrays import ROUNDING, Array, compute_weighted_quantile

_MIN_GAP_RATIO = 10.0
_MAX_ISOLATED_FRACTION = 0.2
_TAIL_PROBABILITY = 0.001
_RIDGE = 1e-6


def _find_isolated(column: Array, counts: Array) -> Array:
    """Mask a minority of values that are 10 times as far from the median as all the others.

    A second mask has those that are isolated on a log scale too, which skew does not explain.
    """
    median = compute_weighted_quantile(column, counts)
    distances = np.abs(column - median)
    # Ties with the median carry no scale: an indicator's ones are not outliers.
    order = np.flatnonzero(distances > ROUNDING * abs(median))
    order = order[np.argsort(distances[order])]
    ordered, tail_counts = distances[order], np.cumsum(counts[order][::-1])[::-1]
    max_count = min(_MAX_ISOLATED_FRACTION * counts.sum(), counts[order].sum() / 2)
    is_gap = (ordered[1:] / _MIN_GAP_RATIO > ordered[:-1]) & (tail_counts[1:] <= max_count)
    if not is_gap.any():
        return np.zeros((2, column.size), dtype=bool)
    radius = ordered[is_gap.argmax()]
    return distances > [[radius], [radius * max(radius / np.median(ordered), 1)]]


def _is_balanced(column: Array, counts: Array) -> bool:
    """Test whether every value is replicated, at least half as often as the median value."""
    level_counts = np.bincount(np.unique_inverse(column).inverse_indices, counts)
    return bool(level_counts.min() > max(counts.min(), np.median(level_counts) / 2))


def _fit_bulk(table: Array, counts: Array, cells: Array, *, centered: bool) -> tuple[Array, ...]:
    """Fit least squares to the rows without isolated `cells`, with y in units of its sd there.

    Returns
    -------
    residuals, effects : ndarray
        Each row's residual, and that with its isolated cells of X replaced by the column means.
    prediction_sds : ndarray
        The standard error of each residual.
    df : float
        The residual degrees of freedom, at least 1.
    """
    is_bulk = ~cells.any(axis=1)
    bulk = Scatter.from_rows(table[is_bulk, :-1], table[is_bulk, -1], counts[is_bulk])
    sds, magnitudes = bulk.compute_sds(centered=centered), np.abs(table).max(axis=0)
    units = np.where(sds > ROUNDING * np.abs(bulk.means), sds, np.where(magnitudes, magnitudes, 1))
    rows = (table - centered * bulk.means) / units
    # The ridge gives a very wide interval to a coefficient that only suspect rows identify.
    # A fit without residual degrees of freedom needs shrinkage, and takes y's sd as its noise.
    df = bulk.n - centered - (units.size - 1)
    ridge = (_RIDGE if df >= 1 else 1) * np.eye(units.size)
    factor = np.linalg.qr(
        np.vstack([bulk.compute_square_factor(centered=centered) / units, ridge]), mode="r"
    )
    coef = linalg.solve_triangular(factor[:-1, :-1], factor[:-1, -1])
    loadings = linalg.solve_triangular(factor[:-1, :-1], rows[:, :-1].T, trans="T")
    sigma, df = (abs(factor[-1, -1]) / np.sqrt(df), df) if df >= 1 else (1, bulk.n - 1)
    residuals, effects = (rows[:, -1] - x[:, :-1] @ coef for x in (rows, rows * ~cells))
    return residuals, effects, sigma * np.hypot.reduce(loadings, initial=1), np.maximum(df, 1)


def find_gross_errors(table: Array, counts: Array, *, centered: bool) -> tuple[Array, Array]:
    """Mask the gross errors among the cells of `table`, which is [X y].

    Also return each row's residual from the rows without an isolated cell, in arbitrary units.
    """
    cells, log_cells = np.stack([_find_isolated(column, counts) for column in table.T], axis=-1)
    if not 0 < counts[cells.any(axis=1)].sum() <= counts.sum() / 2:
        return np.zeros_like(cells), np.zeros(counts.size)
    residuals, effects, prediction_sds, df = _fit_bulk(table, counts, cells, centered=centered)
    critical_value = -special.stdtrit(df, _TAIL_PROBABILITY)
    is_contradicted = np.abs(residuals) > critical_value * prediction_sds
    is_error = np.where(
        log_cells[:, :-1].any(axis=1),
        # A weak slope contradicts nothing, yet a code with an ordinary y would fix it at 0.
        is_contradicted | (np.abs(effects) < critical_value),
        # Noise often grows with a skewed column, so half of the predicted effect confirms a value.
        is_contradicted & (np.abs(effects) <= np.abs(residuals)),
    )
    for column, is_isolated in zip(table.T[:-1], cells.T[:-1], strict=True):
        if is_isolated.any() and _is_balanced(column, counts):
            # Replicates agree on an effect. A code has none, or is repeated in y.
            mean = np.average(effects[is_isolated], weights=counts[is_isolated])
            is_code = abs(mean) < np.average(np.abs(effects - mean), weights=counts * is_isolated)
            is_code |= cells[is_isolated, -1].all() and not np.ptp(table[is_isolated, -1])
            is_error[is_isolated] = is_code & is_contradicted[is_isolated]
    return cells & is_error[:, None], residuals
