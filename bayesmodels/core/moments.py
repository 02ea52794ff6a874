"""The sufficient statistics of normal data, and the parameters of their conjugate prior."""

from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import ROUNDING, TINY, Array
from bayesmodels.runtime.compiled_loop import CompiledLoop


@CompiledLoop
def _accumulate(
    x: Array, groups: Array, weights: Array, count: Array, mean: Array, squares: Array
) -> None:
    # Relative to one of its values, a constant column has a variance of exactly 0.
    origin = np.zeros(count.shape)
    for i in range(x.shape[0]):
        g, weight = np.uint64(groups[i]), weights[i]
        for j in range(x.shape[1]):
            value = x[i, j]
            if value == value:
                if count[g, j] == 0:
                    origin[g, j] = value
                count[g, j] += weight
                mean[g, j] += weight * (value - origin[g, j])
    for k in range(count.shape[0]):
        for j in range(count.shape[1]):
            if count[k, j] > 0:
                mean[k, j] = origin[k, j] + mean[k, j] / count[k, j]
    for i in range(x.shape[0]):
        g, weight = np.uint64(groups[i]), weights[i]
        for j in range(x.shape[1]):
            deviation = x[i, j] - mean[g, j]
            squares[g, j] += weight * deviation * deviation if deviation == deviation else 0.0


class Moments(NamedTuple):
    """Weighted count, mean and sum of squared deviations, with the groups on the first axis.

    `+` gives the moments of the union of the rows. A group with no rows has three zeros.
    """

    size: Array
    mean: Array
    squares: Array

    @classmethod
    def from_block(cls, block: Array, groups: Array, weights: Array, group_count: int) -> Moments:
        """Compute moments by group and column of a (rows, columns) `block`, skipping NaN."""
        moments = cls(*np.zeros((3, group_count, block.shape[1])))
        _accumulate(3 * block.size, block, groups, weights, *moments)
        return moments

    def __add__(self, other: Moments) -> Moments:  # type: ignore[override]
        size, difference = self.size + other.size, other.mean - self.mean
        fraction = other.size / np.where(size > 0, size, 1)
        mean = np.where(
            fraction > 0.5,
            other.mean - difference * (1 - fraction),
            self.mean + difference * fraction,
        )
        return Moments(
            size, mean, self.squares + other.squares + difference**2 * self.size * fraction
        )

    def select_entries(self, index: object) -> Moments:
        """Apply one index to all three arrays."""
        return Moments(*(part[index] for part in self))  # type: ignore[call-overload]

    def remove_observation(self, weight: Array | float, value: Array | float) -> Moments:
        """Remove an observation of this `weight` and `value`."""
        size, mean, squares = self
        remaining = np.where(size - weight > ROUNDING * size, size - weight, 0)
        difference, fraction = value - mean, weight / np.where(remaining > 0, remaining, np.inf)
        squares = np.maximum(squares - difference**2 * size * fraction, 0) * (remaining > 0)
        return Moments(*np.broadcast_arrays(remaining, mean - difference * fraction, squares))

    def has_variance(self) -> Array:
        """Return, by group, whether the values vary and their total weight exceeds 1."""
        return (self.size > 1 + 1e-9) & (self.squares > self.size * (ROUNDING * self.mean) ** 2)

    def pool_groups(self) -> tuple[Array, Array]:
        """Return the mean and variance over all groups; both are 0 without values."""
        size, mean, squares = self
        total = np.maximum(size.sum(axis=0), TINY)
        origin = np.take_along_axis(mean, size.argmax(axis=0)[None], axis=0)[0]
        centre = origin + (size * (mean - origin)).sum(axis=0) / total
        return centre, (squares + size * (mean - centre) ** 2).sum(axis=0) / total

    def has_pooled_variance(self) -> Array:
        """Return whether the values, over all groups, are not constant."""
        mean, variance = self.pool_groups()
        return variance > (ROUNDING * mean) ** 2


class NormalPrior(NamedTuple):
    """variance ~ InverseGamma(shape, rate), and mean ~ Normal(centre, √(variance / strength)).

    Each parameter has the shape of the corresponding moments.
    """

    centre: Array
    strength: Array
    shape: Array
    rate: Array

    @classmethod
    def from_parameters(cls, moments: Moments, *parameters: Array | float) -> NormalPrior:
        """Broadcast the four `parameters` to the shape of `moments`."""
        return cls(*(np.full(moments.size.shape, part, dtype=float) for part in parameters))

    def select_entries(self, index: object) -> NormalPrior:
        """Apply one index to all four arrays."""
        return NormalPrior(*(part[index] for part in self))  # type: ignore[call-overload]
