"""Type aliases and floating-point constants that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Values = dict[str, Array]
"""A model's variables by name. Draws have extra leading axes."""

ESTIMATES = ("mle", "map", "mean", "bayes")
POINT_ESTIMATES = ESTIMATES[:3]

EPSILON = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)
ROUNDING = 256 * EPSILON
"""A value below this fraction of a column's magnitude is treated as rounding error."""


def compute_weighted_quantile(values: Array, counts: Array, probability: float = 0.5) -> Array:
    """Compute a lower quantile along the first axis; by default the median."""
    return np.quantile(values, probability, axis=0, weights=counts, method="inverted_cdf")
