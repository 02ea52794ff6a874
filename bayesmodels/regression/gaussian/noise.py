"""A regression's noise scale σ, after the weights have been integrated or maximized out."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from bayesmodels.core.posterior import Marginals, UndefinedError
from bayesmodels.distributions.quadrature import GaussRule, Quadrature
from bayesmodels.regression.priors.densities import NoisePrior
from bayesmodels.runtime.arrays import ROUNDING, Array

type LogTerms = Callable[[Array, Array | slice], Array]
"""Maps values of σ, and a selection of rows, to logs with the axes (σ, row)."""

_LOG_TAIL_WIDTH = 40.0
_EDGE_NATS = 22.0
_MAX_GAUSS_NODES = 16


@dataclass(frozen=True)
class Spectrum:
    """A regression in coordinates u where each has a single observation.

    `projections = singular_values * u + N(0, σ²)`, with u ~ N(0, 1) where `is_penalized` and flat
    elsewhere. The other rows are pure noise whose squares add up to `residual_sum`.
    """

    row_count: float
    singular_values: Array
    projections: Array
    is_penalized: Array
    residual_sum: float

    def _compute_variances(self, sigma: Array) -> Array:
        return self.singular_values**2 + self.is_penalized * sigma[:, None] ** 2

    def compute_moments(self, sigma: Array) -> tuple[Array, Array]:
        """Compute the posterior means and variances of u, with a row for each σ."""
        variances = self._compute_variances(sigma)
        return self.singular_values * self.projections / variances, sigma[:, None] ** 2 / variances

    def compute_shrinkage(self, sigma: Array) -> Array:
        """Compute the fraction of each projection that the posterior mean leaves unexplained."""
        return self.is_penalized * sigma[:, None] ** 2 / self._compute_variances(sigma)

    def compute_squared_error(self, sigma: Array) -> Array:
        """Minimize the rows' squared error plus σ² times the prior's, for each σ."""
        return self.compute_shrinkage(sigma) @ self.projections**2 + self.residual_sum

    def compute_log_profile(self, sigma: Array) -> Array:
        """Maximize the log likelihood plus the log prior kernel over u, for each σ."""
        squares = self.compute_squared_error(sigma)
        return -self.row_count * np.log(np.sqrt(2 * np.pi) * sigma) - squares / (2 * sigma**2)

    def compute_profile_derivative(self, sigma: Array) -> Array:
        """Differentiate `compute_log_profile` with respect to log σ."""
        squares = self.compute_shrinkage(sigma) ** 2 @ self.projections**2 + self.residual_sum
        return squares / sigma**2 - self.row_count

    def compute_log_marginal(self, sigma: Array) -> Array:
        """Compute the log likelihood of each σ, with u integrated out."""
        log_variances = np.log(sigma[:, None] ** 2 / self._compute_variances(sigma))
        return self.compute_log_profile(sigma) + 0.5 * log_variances.sum(axis=1)


class NoisePosterior(Marginals):
    """The marginal posterior of σ as weighted nodes: one if σ is known.

    Only the moments of order below `moment_bound` are finite.
    """

    def __init__(self, spectrum: Spectrum, prior: NoisePrior) -> None:
        self.spectrum, self.prior = spectrum, prior
        if prior.fixed_sigma is not None:
            self.moment_bound = np.inf
            self.nodes, self.log_weights = np.array([prior.fixed_sigma]), np.zeros(1)
            self.log_evidence = float(spectrum.compute_log_marginal(self.nodes)[0])
        else:
            flat_count = int((~spectrum.is_penalized).sum())
            self.moment_bound = (
                spectrum.row_count - flat_count + (prior.df if prior.is_proper else -1)
            )
            if self.moment_bound <= 0:
                raise UndefinedError(
                    f"The posterior is improper: {spectrum.row_count:g} rows are too few for "
                    f"flat priors on {flat_count} weights. Add rows, or give finite prior scales."
                )
            self._rule = self._integrate(
                lambda sigma: 0.0, tilt=np.clip(np.ceil(self.moment_bound) - 1, 0, 2)
            )
            self.nodes, self.log_weights = self._to_sigma(self._rule.nodes), self._rule.log_weights
            self.log_evidence = self._rule.log_integral
        self.weights = np.exp(self.log_weights)

    def _to_sigma(self, t: Array) -> Array:
        """Invert t = log(σ - floor), in which the integrand has no edge at the floor."""
        return self.prior.floor + np.exp(t)

    @functools.cached_property
    def _max_scale(self) -> float:
        squares = self.spectrum.projections @ self.spectrum.projections + self.spectrum.residual_sum
        return max(np.sqrt(squares / min(self.spectrum.row_count, 1)), self.prior.floor)

    def _integrate(
        self, log_term: Callable[[Array], Array | float], tilt: float = 0.0
    ) -> Quadrature:
        def compute_log_density(t: Array) -> Array:
            sigma = self._to_sigma(t)
            return (
                self.spectrum.compute_log_marginal(sigma)
                + self.prior.log_pdf(sigma)
                + t
                + log_term(sigma)
            )

        low = np.log(self.prior.floor / (1 + self.spectrum.row_count)) - _LOG_TAIL_WIDTH
        high = max(self._max_scale, self.prior.scale if self.prior.is_proper else 0)
        return Quadrature(compute_log_density, low, np.log(high) + _LOG_TAIL_WIDTH, tilt)

    @functools.cached_property
    def median_node(self) -> float:
        """The median of the nodes."""
        return float(self.nodes[np.searchsorted(self.weights.cumsum(), 0.5)])

    @functools.cached_property
    def mean_coordinates(self) -> Array:
        """The posterior mean of the spectrum's coordinates."""
        return self.weights @ self.spectrum.compute_moments(self.nodes)[0]

    @functools.cached_property
    def gauss_rule(self) -> GaussRule | None:
        """A rule in log σ with far fewer nodes, if σ is determined precisely enough for one."""
        logs = np.log(self.nodes)
        sd = np.sqrt(self.weights @ (logs - self.weights @ logs) ** 2)
        size = int(4 + 30 * np.sqrt(sd))
        if sd < ROUNDING or size > min(_MAX_GAUSS_NODES, logs.size / 2):
            return None
        return GaussRule(logs, self.weights, size)

    def compute_log_expectations(self, log_terms: LogTerms) -> Array:
        """Compute log E[exp(term)] for each row.

        An improbable row needs more nodes. A gross outlier moves its integrand off the posterior's
        nodes, and gets a separate quadrature.
        """
        if (rule := self.gauss_rule) is None:
            return self._sum_all_nodes(log_terms, slice(None))
        totals, is_inaccurate = rule.compute_log_expectations(
            log_terms(np.exp(rule.nodes), slice(None))
        )
        if (inaccurate := np.flatnonzero(is_inaccurate)).size:
            totals[inaccurate] = self._sum_all_nodes(log_terms, inaccurate)
        return totals

    def _sum_all_nodes(self, log_terms: LogTerms, rows: Array | slice) -> Array:
        terms = log_terms(self.nodes, rows) + self.log_weights[:, None]
        maximum = terms.max(axis=0)
        totals = maximum + np.log(np.exp(terms - maximum).sum(axis=0))
        if self.prior.fixed_sigma is None:
            depth_at_edge = totals - terms[self._rule.is_at_edge].max(axis=0)
            for index in np.flatnonzero(depth_at_edge < _EDGE_NATS):
                row = np.array([index if isinstance(rows, slice) else rows[index]])
                rule = self._integrate(lambda sigma, row=row: log_terms(sigma, row)[:, 0])  # type: ignore[misc]
                totals[index] = rule.log_integral - self.log_evidence
        return totals

    @functools.cached_property
    def joint_mode(self) -> float:
        """σ at the joint mode of σ and the weights."""
        if self.prior.fixed_sigma is not None:
            return self.prior.fixed_sigma

        def compute_derivative(log_sigma: Array | float) -> Array:
            sigma = np.exp(np.atleast_1d(log_sigma))
            return self.spectrum.compute_profile_derivative(
                sigma
            ) + self.prior.compute_log_derivative(sigma)

        grid = np.arange(np.log(self.prior.floor), np.log(self._max_scale) + 1, 0.1)
        is_increasing = compute_derivative(grid) > 0
        roots = [
            optimize.brentq(lambda t: compute_derivative(t)[0], *grid[i : i + 2], xtol=1e-14)
            for i in np.flatnonzero(is_increasing[:-1] & ~is_increasing[1:])
        ]
        modes = np.append(self.prior.floor, np.exp(roots))
        log_densities = self.spectrum.compute_log_profile(modes) + self.prior.log_pdf(modes)
        return float(modes[log_densities.argmax()])

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        if self.prior.fixed_sigma is not None:
            return self.nodes.repeat(size)
        return rng.permutation(self.ppf(np.sort(rng.random(size))))  # sorted lookups are faster

    @override
    def mean(self) -> Array:
        return np.asarray(self.weights @ self.nodes if self.moment_bound > 1 else np.inf)

    @override
    def std(self) -> Array:
        if self.moment_bound <= 2:
            return np.asarray(np.inf)
        return np.sqrt(self.weights @ (self.nodes - self.mean()) ** 2)

    def _subtract_floor(self, sigma: ArrayLike) -> Array:
        return np.maximum(np.subtract(sigma, self.prior.floor), 1e-300)

    @override
    def pdf(self, x: ArrayLike) -> Array:
        return self._rule.pdf(np.log(self._subtract_floor(x))) / self._subtract_floor(x)

    @override
    def cdf(self, x: ArrayLike) -> Array:
        return self._rule.cdf(np.log(self._subtract_floor(x)))

    @override
    def ppf(self, q: ArrayLike) -> Array:
        return self._to_sigma(self._rule.ppf(np.asarray(q)))
