"""The quadrature grid of the hyperparameters: a row of log odds for each concentration."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from bayesmodels.distributions.quadrature import Quadrature
from bayesmodels.rates.exact.hyperparameters import HyperDensity
from bayesmodels.runtime.arrays import Array

_NEGLIGIBLE_NATS = 60.0
_FIRST_STEP = 2.0
_SUBDIVISIONS = 8
_SCORES = np.linspace(-5, 5, 101)
# Offsets from the ridge in sds, with their spacing. Few groups leave long exponential tails.
_UNIFORM_OFFSETS: Array = np.linspace(-16, 16, 97)
_LONG_ROW: tuple[Array, Array] = (
    3 * np.sinh(_UNIFORM_OFFSETS / 3),
    np.cosh(_UNIFORM_OFFSETS / 3) / 3,
)
_NORMAL_ROW: tuple[Array, Array] = np.linspace(-9, 9, 25), np.full(25, 0.75)
_MIN_GROUPS_FOR_NORMAL_ROWS = 300


class GridRows(NamedTuple):
    """Slices of the posterior at some concentrations. The first axis of each array is the row."""

    log_concentration: Array
    log_odds: Array
    weights: Array
    """The conditional probabilities of `log_odds` within each row."""
    log_density: Array
    """The unnormalized log marginal density of each row."""


class HyperGrid:
    """The trapezoid rule in both hyperparameters.

    Rows are evenly spaced in t, where log concentration = ceiling - softplus(ceiling - t). The
    truncation is then at infinity, so the density is smooth and the rule converges fast.
    """

    def __init__(self, density: HyperDensity, mixed_group_count: int) -> None:
        self.density = density
        is_normal = mixed_group_count >= _MIN_GROUPS_FOR_NORMAL_ROWS
        self._offsets, self._spacing = _NORMAL_ROW if is_normal else _LONG_ROW
        rule = Quadrature(lambda t: self.compute_rows(t).log_density, *self._find_range())
        self.t = np.arange(rule.nodes[0], rule.nodes[-1] + rule.step / 2, rule.step)
        self.rows = self.compute_rows(self.t)
        self.row_weights = special.softmax(self.rows.log_density)
        self.log_integral = float(special.logsumexp(self.rows.log_density) + np.log(rule.step))

    def _compute_log_concentration(self, t: Array) -> tuple[Array, Array]:
        """Compute the log concentration at `t`, and its log Jacobian."""
        ceiling = self.density.prior.ceiling
        return ceiling + special.log_expit(t - ceiling), special.log_expit(ceiling - t)

    def _find_range(self) -> tuple[float, float]:
        """Find the range of t with non-negligible density, by a coarse scan of the ridge."""
        prior = self.density.prior
        location, scale = prior.log_concentration
        lowest = min(location, -20) - _NEGLIGIBLE_NATS * scale
        t = np.arange(lowest, prior.ceiling + _NEGLIGIBLE_NATS, _FIRST_STEP)
        log_concentration, log_jacobian = self._compute_log_concentration(t)
        ridge = self.density.find_ridge(log_concentration)
        log_densities = self.density.compute_log_joint(ridge, log_concentration) + log_jacobian
        selected = t[log_densities > log_densities.max() - _NEGLIGIBLE_NATS]
        return selected[0] - _FIRST_STEP, selected[-1] + _FIRST_STEP

    def compute_rows(self, t: Array) -> GridRows:
        """Compute the grid's rows at arbitrary values of `t`."""
        log_concentration, log_jacobian = self._compute_log_concentration(t)
        ridge = self.density.find_ridge(log_concentration)
        width = self.density.estimate_conditional_sd(ridge, log_concentration)[:, None]
        log_odds = ridge[:, None] + width * self._offsets
        log_densities = self.density.compute_log_joint(log_odds, log_concentration[:, None])
        log_densities += np.log(width * self._spacing)
        log_density = special.logsumexp(log_densities, axis=1) + log_jacobian
        return GridRows(
            log_concentration, log_odds, special.softmax(log_densities, axis=1), log_density
        )

    @functools.cached_property
    def weights(self) -> Array:
        """The posterior probability of each node, by row."""
        return self.row_weights[:, None] * self.rows.weights

    @functools.cached_property
    def _quantile_tables(self) -> tuple[interpolate.CubicSpline, interpolate.RectBivariateSpline]:
        """Splines of t by its normal score, and of the log odds by t and their normal score."""
        low, high = self.rows.log_odds[:, :1], self.rows.log_odds[:, -1:]
        fractions = (self._offsets - self._offsets[0]) / np.ptp(self._offsets)
        log_odds_quantiles = low + (high - low) * _compute_quantiles(fractions, self.rows.weights)
        return (
            interpolate.CubicSpline(_SCORES, _compute_quantiles(self.t, self.row_weights[None])[0]),
            interpolate.RectBivariateSpline(self.t, _SCORES, log_odds_quantiles),
        )

    def transform(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Transform independent standard normal values to log odds and log concentrations."""
        t_quantiles, log_odds_quantiles = self._quantile_tables
        t = t_quantiles(first.clip(_SCORES[0], _SCORES[-1]))
        return log_odds_quantiles.ev(t, second), self._compute_log_concentration(t)[0]


def _compute_quantiles(nodes: Array, weights: Array) -> Array:
    """Compute the quantiles at `_SCORES` of smooth densities, from rows of trapezoid weights."""
    indices = np.arange(nodes.size)
    fine = np.linspace(0, indices[-1], _SUBDIVISIONS * indices[-1] + 1)
    cdf = interpolate.make_interp_spline(indices, weights.T, k=7).antiderivative()(fine)
    cdf = np.maximum.accumulate((cdf - cdf[0]) / (cdf[-1] - cdf[0]))
    fractional_indices = [
        np.interp(_SCORES, row, fine) for row in special.ndtri(cdf.clip(1e-15, 1 - 1e-15)).T
    ]
    return interpolate.CubicSpline(indices, nodes)(fractional_indices)


def compute_gauss_rule(nodes: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """Compute `size` nodes and weights that match the first 2 * size - 1 moments."""
    center = weights @ nodes
    basis = [np.sqrt(weights)]
    for _ in range(size - 1):  # Lanczos, orthogonalised twice against rounding
        vector, previous = (nodes - center) * basis[-1], np.array(basis)
        for _ in range(2):
            vector = vector - previous.T @ (previous @ vector)
        basis.append(vector / np.linalg.norm(vector))
    vectors = np.array(basis)
    offsets, rotation = np.linalg.eigh(vectors * (nodes - center) @ vectors.T)
    return center + offsets, rotation[0] ** 2
