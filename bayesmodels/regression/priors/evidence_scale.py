"""The empirical Bayes prior scale of `prior_scale="evidence"`."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import optimize

_MAX_MULTIPLE = 1e4
_GRID_STEP = 1.0
_DIFFERENCE_STEP = 1e-3


def maximize_evidence(
    compute_log_evidence: Callable[[float], float], row_count: float, column_count: int
) -> float:
    """Find the multiple of sd(y) / sd(x) whose prior has the highest marginal likelihood.

    At the lower bound the prior expects the columns to explain one row's variance. At 0 the
    posterior would be certain that they explain nothing.
    """

    @functools.cache
    def compute_derivative(log_multiple: float) -> float:
        below, above = np.exp(log_multiple + np.array([-_DIFFERENCE_STEP, _DIFFERENCE_STEP]))
        return compute_log_evidence(above) - compute_log_evidence(below)

    grid = np.arange(
        -np.log(max(row_count * column_count, 1)) / 2, np.log(_MAX_MULTIPLE), _GRID_STEP
    )
    best = int(np.argmax([compute_log_evidence(multiple) for multiple in np.exp(grid)]))
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, grid.size - 1)]
    # A root is found to rounding error, and a maximum only to its square root.
    if compute_derivative(low) > 0 > compute_derivative(high):
        return float(np.exp(optimize.brentq(compute_derivative, low, high, xtol=1e-9)))
    return float(np.exp(grid[best]))
