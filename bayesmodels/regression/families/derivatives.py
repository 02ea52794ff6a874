"""Central differences of a function of a few variables, about the origin.

The variables are log odds or logarithms, so one step size suits data in any units.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.runtime.arrays import Array

_STEP = 2.0**-9


def compute_gradient(function: Callable[[Array], Array], size: int) -> list[Array]:
    """Return the first derivatives, to fourth order."""
    return [
        (8 * (function(step) - function(-step)) - (function(2 * step) - function(-2 * step)))
        / (12 * _STEP)
        for step in _STEP * np.eye(size)
    ]


def compute_negative_hessian(function: Callable[[Array], Array], size: int) -> list[list[Array]]:
    """Return the lower triangle of the negated second derivatives, to second order."""
    steps, center = _STEP * np.eye(size), function(np.zeros(size))

    def compute_curvature(step: Array) -> Array:
        return (2 * center - function(step) - function(-step)) / _STEP**2

    diagonal = [compute_curvature(step) for step in steps]
    return [
        [(compute_curvature(steps[j] + steps[k]) - diagonal[j] - diagonal[k]) / 2 for k in range(j)]
        + [diagonal[j]]
        for j in range(size)
    ]
