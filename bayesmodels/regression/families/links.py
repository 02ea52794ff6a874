"""Link functions, which map the expected outcome of one trial or unit of exposure to η."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.runtime.arrays import Array


class Link(NamedTuple):
    """An increasing function, its inverse, and the derivative of the inverse by η.

    Attributes
    ----------
    uses_median
        Whether predictions and effects are posterior medians. The posterior mean of exp(η) is
        dominated by the prior's tail wherever the data are sparse.
    """

    apply: Callable[[Array], Array]
    invert: Callable[[Array], Array]
    differentiate: Callable[[Array], Array]
    uses_median: bool = False


def _compute_logistic(eta: Array) -> Array:
    return 1 / (1 + np.exp(-eta))  # several times faster than scipy.special.expit


def _compute_logistic_derivative(eta: Array) -> Array:
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


def compute_softplus(x: Array) -> Array:
    """Return log(1 + exp(x)) without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOG = Link(np.log, np.exp, np.exp, uses_median=True)
LOGIT = Link(special.logit, _compute_logistic, _compute_logistic_derivative)
