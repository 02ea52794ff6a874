"""The density of the two hyperparameters that many rates share, with the rates integrated out."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special
from scipy.optimize import elementwise

from bayesmodels.rates.priors import Hyperprior
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks

_TINY = 1e-300
_MAX_LOG_ODDS = 150.0
_STIRLING_THRESHOLD = 1e4


def _compute_truncated_log_mass(prior: Hyperprior) -> float:
    location, scale = prior.log_concentration
    return special.log_expit((prior.ceiling - location) / scale)


def compute_log_hyperprior(
    prior: Hyperprior, log_odds: Array, log_concentration: Array
) -> tuple[Array, Array]:
    """Compute the log prior densities of the log odds and of the log concentration."""
    uncut = _compute_logistic_logpdf(log_concentration, *prior.log_concentration)
    return _compute_logistic_logpdf(log_odds, *prior.log_odds), uncut - _compute_truncated_log_mass(
        prior
    )


def draw_hyperprior(prior: Hyperprior, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw the log odds and the log concentration from their priors."""
    location, scale = prior.log_concentration
    log_probability = _compute_truncated_log_mass(prior) - rng.standard_exponential(size)
    standard = log_probability - np.log(-np.expm1(log_probability))
    return rng.logistic(*prior.log_odds, size), location + scale * standard


def _compute_logistic_logpdf(x: Array, location: float, scale: float) -> Array:
    standard = (x - location) / scale
    return special.log_expit(standard) + special.log_expit(-standard) - np.log(scale)


def _compute_logistic_gradient(x: Array, location: float, scale: float) -> Array:
    return -np.tanh((x - location) / (2 * scale)) / scale


def compute_shapes(log_odds: Array, log_concentration: Array) -> tuple[Array, Array]:
    """Compute alpha and beta of the rates' common prior."""
    alpha, beta = (np.exp(log_concentration + special.log_expit(s * log_odds)) for s in (1, -1))
    return np.maximum(alpha, _TINY), np.maximum(beta, _TINY)


def _compute_log_rising(x: Array, count: Array) -> Array:
    return special.gammaln(x + count) - special.gammaln(x)


def _compute_log_rising_derivative(x: Array, count: Array) -> Array:
    return special.digamma(x + count) - special.digamma(x)


def _compute_stirling(x: Array, count: Array) -> Array:
    """Compute the log rising factorial for a large x, where two log gammas would cancel."""
    end = x + count
    return (x - 0.5) * np.log1p(count / x) + count * (np.log(end) - 1 - 1 / (12 * x * end))


def _compute_stirling_derivative(x: Array, count: Array) -> Array:
    end = x + count
    return np.log1p(count / x) + count / (x * end) * (0.5 + (1 / x + 1 / end) / 12)


class _RisingFactorials:
    """The sum over groups of log Γ(x + count) - log Γ(x), evaluated once for equal counts."""

    def __init__(self, counts: Array) -> None:
        self.counts, self.multiplicities = np.unique(counts[counts > 0], return_counts=True)

    def _sum_over_groups(
        self, small: Callable[..., Array], large: Callable[..., Array], x: Array
    ) -> Array:
        flat = np.ravel(x)[:, None]

        def sum_block(rows: slice) -> Array:
            is_large = flat[rows, 0] >= _STIRLING_THRESHOLD
            totals = np.empty(is_large.size)
            for function, mask in ((small, ~is_large), (large, is_large)):
                totals[mask] = function(flat[rows][mask], self.counts) @ self.multiplicities
            return totals

        return stack_blocks(sum_block, (flat.size,), self.counts.size).reshape(np.shape(x))

    def compute_log(self, x: Array) -> Array:
        return self._sum_over_groups(_compute_log_rising, _compute_stirling, x)

    def compute_gradient(self, x: Array) -> Array:
        """Compute the derivative with respect to log x."""
        return x * self._sum_over_groups(
            _compute_log_rising_derivative, _compute_stirling_derivative, x
        )


class HyperDensity:
    """The hyperprior times the beta-binomial likelihood of every group's outcomes."""

    def __init__(self, prior: Hyperprior, counts: Array) -> None:
        self.prior = prior
        self._successes, self._failures, self._trials = map(
            _RisingFactorials, (*counts.T, counts.sum(axis=1))
        )

    def compute_log_joint(self, log_odds: Array, log_concentration: Array) -> Array:
        """Compute the unnormalized log posterior density."""
        alpha, beta = compute_shapes(log_odds, log_concentration)
        likelihood = self._successes.compute_log(alpha) + self._failures.compute_log(beta)
        likelihood = likelihood - self._trials.compute_log(np.exp(log_concentration))
        return likelihood + np.add(*compute_log_hyperprior(self.prior, log_odds, log_concentration))

    def _compute_log_odds_gradient(self, log_odds: Array, log_concentration: Array) -> Array:
        alpha, beta = compute_shapes(log_odds, log_concentration)
        success_term = special.expit(-log_odds) * self._successes.compute_gradient(alpha)
        failure_term = special.expit(log_odds) * self._failures.compute_gradient(beta)
        return (
            success_term - failure_term + _compute_logistic_gradient(log_odds, *self.prior.log_odds)
        )

    def find_ridge(self, log_concentration: Array) -> Array:
        """Find the conditional mode of the log odds at each concentration."""
        return elementwise.find_root(
            self._compute_log_odds_gradient,
            (-_MAX_LOG_ODDS, _MAX_LOG_ODDS),
            args=(log_concentration,),
            tolerances={"xatol": 1e-12},
        ).x

    def estimate_conditional_sd(self, ridge: Array, log_concentration: Array) -> Array:
        """Estimate the sd of the log odds from the curvature on the ridge; at most 1."""
        step = 1e-3
        left, right = (
            self._compute_log_odds_gradient(ridge + h, log_concentration) for h in (-step, step)
        )
        return np.maximum((left - right) / (2 * step), 1) ** -0.5

    def _compute_ridge_gradient(self, log_concentration: Array) -> Array:
        alpha, beta = compute_shapes(self.find_ridge(log_concentration), log_concentration)
        gradient = self._successes.compute_gradient(alpha) + self._failures.compute_gradient(beta)
        gradient = gradient - self._trials.compute_gradient(np.exp(log_concentration))
        return gradient + _compute_logistic_gradient(
            log_concentration, *self.prior.log_concentration
        )

    def find_mode(self, grid: Array) -> tuple[float, float]:
        """Find the global mode, given ascending log concentrations that separate the local ones."""
        bounds = np.append(grid, self.prior.ceiling)
        gradients = self._compute_ridge_gradient(bounds)
        local_modes = [
            optimize.brentq(
                lambda x: self._compute_ridge_gradient(np.array([x]))[0], *bounds[index : index + 2]
            )
            for index in np.flatnonzero((gradients[:-1] > 0) & (gradients[1:] < 0))
        ]
        candidates = np.array([*local_modes, self.prior.ceiling])
        ridge = self.find_ridge(candidates)
        best = self.compute_log_joint(ridge, candidates).argmax()
        return ridge[best], candidates[best]
