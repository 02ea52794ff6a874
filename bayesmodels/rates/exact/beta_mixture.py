"""Each group's rate, as a mixture of Beta distributions over the hyperparameters.

The mixture is compressed by Gauss rules: the whole grid has 10 to 30 times as many components, and
one Beta with the same moments misses a 2.5% tail by up to 0.06.
"""

import functools
from collections.abc import Callable
from typing import override

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import interpolate, special
from scipy.optimize import elementwise

from bayesmodels.core.posterior import Marginals, format_distribution
from bayesmodels.distributions.dirichlet import BetaMarginals
from bayesmodels.rates.exact.hypergrid import GridRows, HyperGrid, compute_gauss_rule
from bayesmodels.rates.exact.hyperparameters import compute_shapes
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks

_MAX_ROWS, _MAX_NODES = 32, 10
_ARCTAN_SCALE = 6.0
_TARGET_ERROR = 1e-5
_MAX_BETWEEN_FRACTION = 0.6
_KNOT_LEVELS = np.concatenate([[0], special.ndtr(np.linspace(-3, 3, 31)), [1]])


def _compute_row_moments(rows: GridRows, counts: Array) -> tuple[Array, Array, Array, Array]:
    """Compute, by group and row, the mean rate, its complement and its variance.

    The fourth result is the part of the variance that is due to the log odds.
    """
    alpha, beta = compute_shapes(rows.log_odds, rows.log_concentration[:, None])
    mean_alpha, mean_beta = ((rows.weights * shape).sum(axis=1) for shape in (alpha, beta))
    total = mean_alpha + mean_beta + counts.sum(axis=1)[:, None]
    mean, complement = (mean_alpha + counts[:, :1]) / total, (mean_beta + counts[:, 1:]) / total
    concentration = mean_alpha + mean_beta
    fraction = (alpha - mean_alpha[:, None]) / concentration[:, None]
    between = (rows.weights * fraction**2).sum(axis=1) * (concentration / total) ** 2
    return mean, complement, (mean * complement + total * between) / (total + 1), between


class PooledRates(Marginals):
    """The marginal posterior of every rate, computed once for groups with equal counts."""

    def __init__(self, grid: HyperGrid, counts: Array) -> None:
        self._grid = grid
        self._counts, self._count_indices = np.unique(counts, axis=0, return_inverse=True)
        moments = stack_blocks(self._compute_moments, (len(self._counts), 2), 8 * grid.t.size)
        self._mean, self._sd = moments[self._count_indices].T

    def __repr__(self) -> str:
        return format_distribution("BetaMixture", mean=self.mean(), sd=self.std())

    def _compute_moments(self, count_indices: slice) -> Array:
        means, _, variances, _ = _compute_row_moments(self._grid.rows, self._counts[count_indices])
        mean = means @ self._grid.row_weights
        variance = (variances + (means - mean[:, None]) ** 2) @ self._grid.row_weights
        return np.column_stack([mean, np.sqrt(variance)])

    @functools.cached_property
    def _components(self) -> tuple[Array, Array, Array]:
        """The mixture weights, and the Beta parameters of each distinct pair of counts."""
        grid = self._grid
        center = grid.row_weights @ grid.t
        sd = np.sqrt(grid.row_weights @ (grid.t - center) ** 2)
        # In t itself, long tails would draw most of the rule's nodes away from the mass.
        compressed, row_weights = compute_gauss_rule(
            np.arctan((grid.t - center) / _ARCTAN_SCALE),
            grid.row_weights,
            min(int(3.5 + 12 * sd), _MAX_ROWS),
        )
        rows = grid.compute_rows(center + _ARCTAN_SCALE * np.tan(compressed))
        mean, complement, variance, between = _compute_row_moments(rows, self._counts)
        fraction = between / variance
        required_size = np.log(_TARGET_ERROR) / np.log(np.clip(fraction.max(), 1e-3, 0.9))
        size = min(int(required_size) + 1, _MAX_NODES)
        rules = [
            compute_gauss_rule(*row, size) for row in zip(rows.log_odds, rows.weights, strict=True)
        ]
        log_odds, weights = np.swapaxes(rules, 0, 1)
        alpha, beta = compute_shapes(log_odds, rows.log_concentration[:, None])
        # Under strong pooling each node's Beta is so narrow that a few of them give a stepped CDF.
        # The row as a whole is then close to one Beta, so that one is used, with its moments.
        is_pooled = (fraction > _MAX_BETWEEN_FRACTION)[..., None]
        total = np.maximum(mean * complement / variance - 1, 1e-300)
        a = np.where(is_pooled, (mean * total)[..., None], alpha + self._counts[:, 0, None, None])
        b = np.where(
            is_pooled, (complement * total)[..., None], beta + self._counts[:, 1, None, None]
        )
        return (
            (row_weights[:, None] * weights).ravel(),
            a.reshape(len(a), -1),
            b.reshape(len(b), -1),
        )

    def _average_components(
        self, function: Callable[..., Array], count_indices: Array, *arguments: ArrayLike
    ) -> Array:
        """Average `function(*arguments, a, b)` over the mixture components."""
        weights, a, b = self._components
        shape = np.broadcast_shapes(*map(np.shape, (count_indices, *arguments)))
        count_indices, *flat = (
            np.broadcast_to(x, shape).ravel() for x in (count_indices, *arguments)
        )

        def average_block(indices: slice) -> Array:
            return (
                function(
                    *(x[indices, None] for x in flat),
                    a[count_indices[indices]],
                    b[count_indices[indices]],
                )
                @ weights
            )

        return stack_blocks(average_block, (count_indices.size,), 4 * weights.size).reshape(shape)

    @override
    def support(self) -> tuple[float, float]:
        return 0, 1

    @override
    def select_entry(self, index: int) -> PooledRates:
        return PooledRates(self._grid, self._counts[self._count_indices[[index]]])

    @override
    def mean(self) -> Array:
        return self._mean

    @override
    def std(self) -> Array:
        return self._sd

    @override
    def pdf(self, x: Array | float) -> Array:
        return self._average_components(_compute_beta_pdf, self._count_indices, x)

    @override
    def cdf(self, x: Array | float) -> Array:
        x = np.clip(x, 0, 1)
        if x.ndim != 2 or len(x) < 4 * _KNOT_LEVELS.size:
            return self._average_components(_compute_beta_cdf, self._count_indices, x)
        # A mixture costs too much to evaluate at every draw of every group, so interpolate.
        x = np.broadcast_to(x, (len(x), self._count_indices.size))
        # Draws that round to 0 or 1 cannot be knots: the CDF can be discontinuous there.
        first, last = (x == 0).sum(axis=0), (x < 1).sum(axis=0) - 1
        ranks = np.rint(first + _KNOT_LEVELS[:, None] * (last - first)).clip(0, len(x) - 1)
        knots = np.take_along_axis(np.sort(x, axis=0), ranks.astype(int), axis=0)
        columns = zip(knots.T, self.cdf(knots).T, x.T, strict=True)
        return np.column_stack([_interpolate_cdf(*column) for column in columns])

    @override
    def ppf(self, q: Array | float) -> Array:
        def compute_residual(transformed: Array, count_indices: Array, level: Array) -> Array:
            cdf = self._average_components(
                _compute_beta_cdf, count_indices, special.expit(np.sinh(transformed))
            )
            return cdf - level

        levels, count_indices = np.broadcast_arrays(q, self._count_indices)
        requests, inverse = np.unique(
            [levels.ravel(), count_indices.ravel()], axis=1, return_inverse=True
        )
        # sinh(7.4) in log odds is a rate that rounds to 0 or 1.
        root = elementwise.find_root(
            compute_residual,
            (-7.4, 7.4),
            args=(requests[1].astype(int), requests[0]),
            tolerances={"xatol": 1e-11},
        )
        rates = np.where(root.success, special.expit(np.sinh(root.x)), requests[0].round())
        return rates[inverse].reshape(levels.shape)

    def compute_successes_pmf(self, successes: Array, trials: int, groups: Array) -> Array:
        """Compute the probability of `successes` in future `trials` of the indexed `groups`."""
        return self._average_components(
            scipy.stats.betabinom.pmf, self._count_indices[groups], successes, trials
        )

    def draw(self, groups: Array, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draw independently from the marginals of the indexed `groups`."""
        weights, a, b = self._components
        indices = self._count_indices[groups], rng.choice(weights.size, size, p=weights)
        return rng.beta(a[indices], b[indices])


def _interpolate_cdf(knots: Array, cdf: Array, x: Array) -> Array:
    """Interpolate the normal score against arcsinh(log odds), where it is nearly linear."""

    def transform_rates(rates: Array) -> Array:
        return np.arcsinh(special.logit(rates).clip(-750, 40))

    positions, first = np.unique(transform_rates(knots), return_index=True)
    if positions.size == 1:
        return np.where(x % 1 == 0, x, cdf[0])
    scores = special.ndtri(cdf[first].clip(1e-15, 1 - 1e-15))
    inside = special.ndtr(interpolate.pchip_interpolate(positions, scores, transform_rates(x)))
    return np.where(x % 1 == 0, x, inside)


def _compute_beta_cdf(x: Array, a: Array, b: Array) -> Array:
    return special.betainc(a, b, x)


def _compute_beta_pdf(x: Array, a: Array, b: Array) -> Array:
    return BetaMarginals(a, b).pdf(x)
