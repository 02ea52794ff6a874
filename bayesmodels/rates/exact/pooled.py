"""The reference posterior of pooled rates: a grid of hyperparameters, then conjugate updates."""

import functools
from typing import cast, override

import numpy as np
from scipy import interpolate, special

from bayesmodels.core.posterior import Marginals, ReferencePosterior
from bayesmodels.rates.exact.beta_mixture import PooledRates
from bayesmodels.rates.exact.coin import CoinPosterior
from bayesmodels.rates.exact.hypergrid import HyperGrid
from bayesmodels.rates.exact.hyperparameters import (
    HyperDensity,
    compute_log_hyperprior,
    compute_shapes,
    draw_hyperprior,
)
from bayesmodels.rates.priors import Hyperprior
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import stack_blocks

HYPERPARAMETERS = ("log_odds", "log_concentration", "alpha", "beta")
_LATTICE_SIZE, _LATTICE_STRIDE = 121_393, 75_025  # Fibonacci numbers fill a square most evenly
_SCORES = np.linspace(-4.2, 4.2, 85)


def _expand_hyperparameters(log_odds: Array, log_concentration: Array) -> Values:
    values = np.broadcast_arrays(
        log_odds, log_concentration, *compute_shapes(log_odds, log_concentration)
    )
    return dict(zip(HYPERPARAMETERS, values, strict=True))


class _HyperMarginal(Marginals):
    """The marginal of one hyperparameter: moments from the grid, quantiles from a lattice."""

    def __init__(self, posterior: PooledPosterior, name: str) -> None:
        self._posterior, self._name = posterior, name
        self._nodes, self._weights = posterior.nodes[name], posterior.grid.weights

    @functools.cached_property
    def _empirical_cdf(self) -> tuple[Array, Array]:
        values = np.sort(self._posterior.lattice[self._name])
        return values, (np.arange(values.size) + 0.5) / values.size

    def mean(self) -> Array:
        return np.asarray((self._weights * self._nodes).sum())

    def std(self) -> Array:
        return np.sqrt((self._weights * (self._nodes - self.mean()) ** 2).sum())

    def pdf(self, x: Array | float) -> Array:
        points, first = np.unique(self.ppf(special.ndtr(_SCORES)), return_index=True)
        cdf = interpolate.PchipInterpolator(points, special.ndtr(_SCORES[first]), extrapolate=False)
        return np.nan_to_num(cdf(x, 1))

    def cdf(self, x: Array | float) -> Array:
        return cast("Array", np.interp(x, *self._empirical_cdf, left=0, right=1))

    def ppf(self, q: Array | float) -> Array:
        return np.interp(q, *self._empirical_cdf[::-1])


class PooledPosterior(ReferencePosterior):
    """The posterior of pooled rates. `counts` has (successes, failures) for each group."""

    def __init__(self, prior: Hyperprior, counts: Array) -> None:
        self.prior, self.counts = prior, counts
        self.density = HyperDensity(prior, counts)

    @functools.cached_property
    def grid(self) -> HyperGrid:
        """The posterior of the hyperparameters."""
        return HyperGrid(self.density, int((self.counts >= 1).all(axis=1).sum()))

    @functools.cached_property
    def nodes(self) -> Values:
        """The hyperparameters at each node of the grid."""
        return _expand_hyperparameters(
            self.grid.rows.log_odds, self.grid.rows.log_concentration[:, None]
        )

    @functools.cached_property
    def lattice(self) -> Values:
        """Quasi-random hyperparameters from the posterior, on a Fibonacci lattice."""
        indices = np.arange(_LATTICE_SIZE)
        square = np.array([indices, indices * _LATTICE_STRIDE % _LATTICE_SIZE])
        return _expand_hyperparameters(
            *self.grid.transform(*special.ndtri((square + 0.5) / indices.size))
        )

    @functools.cached_property
    def rates(self) -> PooledRates:
        """The posterior of the rates."""
        return PooledRates(self.grid, self.counts)

    @functools.cached_property
    def _mode(self) -> Values:
        mode = self.density.find_mode(self.grid.rows.log_concentration)
        return _expand_hyperparameters(*map(np.asarray, mode))

    @property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        if self._mode["log_concentration"] == self.prior.ceiling:
            return "The concentration has its mode on the boundary, max_concentration."
        return ""

    @override
    def compute_estimate(self, kind: str) -> Values:
        if kind == "mean":
            return {name: marginal.mean() for name, marginal in self.build_marginals().items()}
        if kind == "mle":  # given the rates, the likelihood is free of the hyperparameters
            unknown = dict.fromkeys(HYPERPARAMETERS, np.array(np.nan))
            return unknown | CoinPosterior(1.0, self.counts).compute_estimate("mle")
        prior = np.array([self._mode["alpha"], self._mode["beta"]])
        return self._mode | CoinPosterior(prior, self.counts).compute_estimate("mean")

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        shared = {name: _HyperMarginal(self, name) for name in HYPERPARAMETERS}
        return {**shared, "rate": self.rates}

    def _add_rate_draws(self, draws: Values, counts: Array, rng: np.random.Generator) -> Values:
        a, b = draws["alpha"][:, None] + counts[:, 0], draws["beta"][:, None] + counts[:, 1]
        return draws | {"rate": rng.beta(a, b)}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        draws = _expand_hyperparameters(*self.grid.transform(*rng.standard_normal((2, size))))
        return self._add_rate_draws(draws, self.counts, rng)

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        draws = _expand_hyperparameters(*draw_hyperprior(self.prior, size, rng))
        return self._add_rate_draws(draws, np.zeros_like(self.counts), rng)

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        # Only the hyperparameters have a fixed prior.
        logs = compute_log_hyperprior(self.prior, draws["log_odds"], draws["log_concentration"])
        return dict(zip(HYPERPARAMETERS, logs, strict=False))

    @override
    def compute_log_density(self, point: Values) -> float:
        return float(self.density.compute_log_joint(point["log_odds"], point["log_concentration"]))

    @override
    def compute_log_evidence(self) -> float:
        return self.grid.log_integral

    def compute_loo(self, same_count: Array, other_count: Array, shape: str) -> Array:
        """Compute the log predictive of one outcome given all others, by reweighting the grid.

        Parameters
        ----------
        same_count, other_count : ndarray
            The group's number of equal outcomes, this one included, and of opposite ones.
        shape : {"alpha", "beta"}
            "alpha" for a success and "beta" for a failure.
        """
        distinct_counts, indices = np.unique(
            [same_count - 1, other_count], axis=1, return_inverse=True
        )
        prior, weights = self.nodes[shape].ravel(), self.grid.weights.ravel()
        concentration = np.exp(self.nodes["log_concentration"]).ravel()

        def compute_mean_inverse(block: slice) -> Array:
            same, different = distinct_counts[:, block, None]
            return (weights / (prior + same) * (concentration + (same + different))).sum(axis=1)

        return -np.log(stack_blocks(compute_mean_inverse, distinct_counts.shape[1:], weights.size))[
            indices
        ]
