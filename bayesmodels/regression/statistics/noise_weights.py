"""Rows of unequal noise variance: the row arguments `variance_weight` and `standard_error`."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.regression.families.base import NOISE_ARGUMENTS, get_noise_factor
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime.arrays import Array

_MAX_NOISE_FACTOR = 1e130  # sums of the weights must stay finite


@dataclass(frozen=True)
class NoiseWeights:
    """The totals that a scatter lacks if it weights each row by frequency times precision.

    Attributes
    ----------
    argument
        The name of the row argument that gave the precisions.
    target
        The scatter of y, weighted by frequency alone.
    log_sum
        The sum of the log precisions, likewise.
    """

    argument: str
    target: Scatter
    log_sum: float


def read_row_weights(observed: Observed, y: Array) -> tuple[Array | None, NoiseWeights | None]:
    """Return each row's frequency times its precision, and the totals that this product hides."""
    frequencies = observed.rows.weights
    argument = next((name for name in NOISE_ARGUMENTS if name in observed.row_data), None)
    if argument is None:
        return frequencies, None
    log_factors = np.log(factors := get_noise_factor(observed.row_data))
    if (is_extreme := np.abs(log_factors) > np.log(_MAX_NOISE_FACTOR)).any():
        raise ValueError(
            f"{argument} holds {observed.row_data[argument][is_extreme][0]:g}, which is too "
            "extreme to sum as a precision. Change its units."
        )
    target = Scatter.from_rows(np.empty((y.size, 0)), y, frequencies)
    frequencies = observed.rows.get_weights(slice(0, y.size))
    log_sum = -2 * float(frequencies @ log_factors)
    return frequencies / factors**2, NoiseWeights(argument, target, log_sum)


def add_noise_weights(left: NoiseWeights | None, right: NoiseWeights | None) -> NoiseWeights | None:
    """Combine the totals of two parts of the rows, which must have used the same argument."""
    arguments = [side.argument if side else "neither" for side in (left, right)]
    if arguments[0] != arguments[1]:
        raise ValueError(
            "All parts of the rows must use the same one of variance_weight and standard_error, "
            f"but one used {arguments[0]} and another {arguments[1]}."
        )
    if left is None or right is None:
        return None
    return NoiseWeights(left.argument, left.target + right.target, left.log_sum + right.log_sum)
