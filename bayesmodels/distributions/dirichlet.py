"""The conjugate Dirichlet update of concatenated simplexes. Beta is its two-outcome case."""

import functools
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels.core.posterior import Marginals, ReferencePosterior, format_distribution
from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.runtime.blocks import stack_blocks


def draw_log_gamma(shapes: Array, size: int, rng: np.random.Generator) -> Array:
    """Draw logs of Gamma(shape, 1) values, which would underflow for a small shape."""
    logs = np.log(rng.standard_gamma(shapes + 1, (size, *shapes.shape)))
    with np.errstate(over="ignore"):
        return logs - rng.standard_exponential(logs.shape) / shapes


class BetaMarginals(Marginals):
    """Beta(a, b) distributions. b = 0 is a point mass at 1, for a simplex of one cell."""

    def __init__(self, a: Array, b: Array) -> None:
        self.a, self.b = a, np.maximum(b, TINY)
        self.is_degenerate = b == 0

    def __repr__(self) -> str:
        if np.all(self.is_degenerate):
            return "Constant(1)"
        return format_distribution("Beta", self.a, self.b)

    @override
    def mean(self) -> Array:
        return self.a / (self.a + self.b)

    @override
    def std(self) -> Array:
        total = self.a + self.b
        return np.where(self.is_degenerate, 0, np.sqrt(self.a * self.b / (total + 1)) / total)

    @override
    def pdf(self, x: Array | float) -> Array:
        kernel = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x)
        return np.exp(kernel - special.betaln(self.a, self.b))

    @override
    def cdf(self, x: Array | float) -> Array:
        x = np.clip(x, 0, 1)
        if x.ndim <= self.a.ndim:
            return special.betainc(self.a, self.b, x)
        shape = np.broadcast_shapes(x.shape, self.a.shape)  # enough draws to use threads
        return stack_blocks(
            lambda rows: special.betainc(self.a, self.b, x[rows]), shape, self.a.size
        )

    @override
    def ppf(self, q: Array | float) -> Array:
        return np.where(self.is_degenerate, 1, special.betaincinv(self.a, self.b, q))

    @override
    def support(self) -> tuple[float, float]:
        return 0, 1

    @override
    def select_entry(self, index: int) -> BetaMarginals:
        b = 0 if self.is_degenerate.flat[index] else self.b.flat[index]
        return BetaMarginals(np.asarray(self.a.flat[index]), np.asarray(b))


class Dirichlet(ReferencePosterior):
    """The posterior of probabilities with Dirichlet priors, given counts.

    The last axis of `counts` concatenates simplexes of the lengths `sizes`; by default, one.
    """

    def __init__(
        self, name: str, prior: ArrayLike, counts: Array, sizes: ArrayLike | None = None
    ) -> None:
        self.name, self.counts = name, counts
        self.prior = np.broadcast_to(prior, counts.shape)
        self.sizes = np.array([counts.shape[-1]] if sizes is None else sizes)
        self.starts = np.cumsum(self.sizes) - self.sizes

    @functools.cached_property
    def concentration(self) -> Array:
        """The posterior's parameters."""
        return self.prior + self.counts

    @functools.cached_property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        excess = self._compute_exponents()
        is_flat = self._reduce_by_simplex(np.maximum, abs(excess)) == 0
        notes = {
            "is unbounded, and its mode is on that face": excess < 0,
            "is flat for lack of data, and its mode is taken as uniform": is_flat,
            "has its mode on the boundary": (excess == 0)
            & (self._reduce_by_simplex(np.maximum, excess) > 0),
        }
        messages = [
            f"The density of {self.name} {note}." for note, mask in notes.items() if mask.any()
        ]
        return " ".join(messages)

    def _compute_exponents(self) -> Array:
        return self.counts + (self.prior - 1)

    def _reduce_by_simplex(self, reduction: np.ufunc, cells: Array) -> Array:
        """Reduce each simplex, and broadcast the result to its cells."""
        return np.repeat(reduction.reduceat(cells, self.starts, axis=-1), self.sizes, axis=-1)

    def _select_variable(self, cells: Array) -> Array:
        return cells

    def expand_cells(self, value: Array) -> Array:
        """Return the probability of every cell, given the variable's value."""
        return value

    def compute_weights(self, kind: str) -> Array:
        """Return weights proportional to the estimate of this `kind` within each simplex."""
        if kind in ("mean", "bayes"):
            return self.concentration
        excess = self.counts if kind == "mle" else self._compute_exponents()
        largest = self._reduce_by_simplex(np.maximum, excess)
        return np.where(largest > 0, np.maximum(excess, 0), excess == largest)

    @override
    def compute_estimate(self, kind: str) -> Values:
        weights = self.compute_weights(kind)
        return {
            self.name: self._select_variable(weights / self._reduce_by_simplex(np.add, weights))
        }

    def build_beta_marginals(self, concentration: Array) -> BetaMarginals:
        """Return the marginals of these simplexes under `concentration`."""
        others = self._reduce_by_simplex(np.add, concentration) - concentration
        return BetaMarginals(self._select_variable(concentration), self._select_variable(others))

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return {self.name: self.build_beta_marginals(self.concentration)}

    @override
    def build_prior_marginals(self) -> dict[str, Marginals]:
        return {self.name: self.build_beta_marginals(self.prior)}

    def _draw(self, concentration: Array, size: int, rng: np.random.Generator) -> Values:
        if concentration.min() >= 0.5:
            gammas = rng.standard_gamma(concentration, (size, *concentration.shape))
        else:
            logs = draw_log_gamma(concentration, size, rng)
            gammas = np.exp(logs - self._reduce_by_simplex(np.maximum, logs))
        gammas /= self._reduce_by_simplex(np.add, gammas)
        return {self.name: self._select_variable(gammas)}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return self._draw(self.concentration, size, rng)

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        return self._draw(self.prior, size, rng)

    def _compute_log_normalizer(self, concentration: Array) -> float:
        totals = np.add.reduceat(concentration, self.starts, axis=-1)
        return float(special.gammaln(concentration).sum() - special.gammaln(totals).sum())

    def _compute_log_kernel(self, exponents: Array, value: Array) -> Array:
        terms = exponents * np.log(np.maximum(self.expand_cells(value), TINY))
        return terms.sum(axis=tuple(range(-exponents.ndim, 0)))

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        kernel = self._compute_log_kernel(self.prior - 1, draws[self.name])
        return {self.name: kernel - self._compute_log_normalizer(self.prior)}

    @override
    def compute_log_density(self, point: Values) -> float:
        return float(self._compute_log_kernel(self._compute_exponents(), point[self.name]).sum())

    @override
    def compute_log_evidence(self) -> float:
        return self._compute_log_normalizer(self.concentration) - self._compute_log_normalizer(
            self.prior
        )


class Beta(Dirichlet):
    """The posterior probability of the first of two outcomes, counted on the last axis."""

    def _select_variable(self, cells: Array) -> Array:
        return cells[..., 0]

    @override
    def expand_cells(self, value: Array) -> Array:
        return np.stack([value, 1 - value], axis=-1)


def compute_log_limit(weights: Array, totals: Array) -> tuple[Array, Array]:
    """Return log(weights / totals) as `log + order * log ε`, for a smoothing ε → 0."""
    order = weights == 0
    return np.log((weights + order) / totals), order
