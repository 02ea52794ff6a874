"""The empirical distribution of posterior draws."""

import functools
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.posterior import Marginals, format_distribution
from bayesmodels.distributions.mixture import Mixture
from bayesmodels.runtime.arrays import Array

_BLOCK_CELL_COUNT = 2**18


class Empirical(Marginals):
    """The distribution of each entry of a variable, from draws on the first axis."""

    def __init__(self, draws: Array, support: tuple[float, float] = (-np.inf, np.inf)) -> None:
        self._draws, self._support = draws, support

    def __repr__(self) -> str:
        return format_distribution("Empirical", mean=self.mean(), sd=self.std())

    @override
    def support(self) -> tuple[float, float]:
        return self._support

    @override
    def select_entry(self, index: int) -> Empirical:
        return Empirical(self._draws.reshape(len(self._draws), -1)[:, index], self._support)

    @override
    def mean(self) -> Array:
        return self._draws.mean(axis=0)

    @override
    def std(self) -> Array:
        return self._draws.std(axis=0)

    @override
    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate a kernel density estimate, reflected at the ends of the support."""
        size, means = len(self._draws), np.moveaxis(self._draws, 0, -1)
        bandwidth = np.broadcast_to(np.expand_dims(self.std(), -1) * size**-0.2, means.shape)
        reflections = [x, *(2 * end - np.asarray(x) for end in self._support if np.isfinite(end))]
        density = sum(map(Mixture(np.full(size, 1 / size), means, bandwidth).pdf, reflections))
        return density * np.equal(np.clip(x, *self._support), x)

    @override
    def cdf(self, x: ArrayLike) -> Array:
        draws, x = np.moveaxis(self._draws, 0, -1), np.expand_dims(x, -1)
        block_size = max(_BLOCK_CELL_COUNT // max(np.broadcast(draws[..., :1], x).size, 1), 64)
        starts = range(0, len(self._draws), block_size)
        counts = sum((draws[..., i : i + block_size] <= x).sum(axis=-1) for i in starts)
        return np.asarray(counts / len(self._draws))

    @override
    def ppf(self, q: ArrayLike) -> Array:
        """Return linearly interpolated quantiles, for a `q` that broadcasts against the entries."""
        shape = np.broadcast_shapes(np.shape(q), self._draws.shape[1:])
        last_index = len(self._draws) - 1
        sorted_draws = np.broadcast_to(self._sorted_draws, (*shape, last_index + 1))
        positions = np.broadcast_to(np.multiply(q, last_index), shape)[..., None]
        lower_indices = positions.astype(int)
        low, high = (
            np.take_along_axis(sorted_draws, indices, -1)
            for indices in (lower_indices, (lower_indices + 1).clip(0, last_index))
        )
        return (low + (positions - lower_indices) * (high - low))[..., 0]

    @functools.cached_property
    def _sorted_draws(self) -> Array:
        sorted_draws = np.moveaxis(self._draws, 0, -1).copy()  # makes each entry contiguous
        sorted_draws.sort()
        return sorted_draws
