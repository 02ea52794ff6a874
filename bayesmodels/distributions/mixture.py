"""Finite mixtures of normal distributions."""

from collections.abc import Callable
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.posterior import Marginals, format_distribution
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.runtime.arrays import Array

_MAX_ITERATIONS = 100

compute_normal_log_pdf = NORMAL.compute_scaled_log_pdf


class Mixture(Marginals):
    """An array of mixtures whose components, on the last axis, share their weights.

    `has_infinite_variance` marks the distributions whose tails no finite mixture represents.
    """

    def __init__(
        self, weights: Array, means: Array, sds: Array, has_infinite_variance: Array | bool = False
    ) -> None:
        self.weights, self.means, self.sds = weights, means, sds
        self._has_infinite_variance = has_infinite_variance

    def __repr__(self) -> str:
        name = "Normal" if self.weights.size == 1 else "NormalMixture"
        return format_distribution(name, mean=self.mean(), sd=self.std())

    @classmethod
    def from_normals(cls, means: Array, sds: Array) -> Mixture:
        """Create mixtures of a single component."""
        return cls(np.ones(1), means[..., None], sds[..., None])

    @override
    def select_entry(self, flat_index: int) -> Mixture:
        index = np.unravel_index(flat_index, self.means.shape[:-1])
        is_infinite = np.broadcast_to(self._has_infinite_variance, self.means.shape[:-1])[index]
        return Mixture(self.weights, self.means[index], self.sds[index], is_infinite)

    @override
    def mean(self) -> Array:
        return self.means @ self.weights

    @override
    def std(self) -> Array:
        variance = (self.sds**2 + (self.means - self.mean()[..., None]) ** 2) @ self.weights
        return np.where(self._has_infinite_variance, np.inf, np.sqrt(variance))

    def _average_components(self, x: ArrayLike, function: Callable[[Array, Array], Array]) -> Array:
        # One component at a time, so that thousands of points for each entry fit in memory.
        total: Array | float = 0.0
        for k in np.flatnonzero(self.weights > 1e-14):
            sd = self.sds[..., k]
            total += self.weights[k] * function(np.subtract(x, self.means[..., k]) / sd, sd)
        return np.asarray(total)

    @override
    def pdf(self, x: ArrayLike) -> Array:
        return self._average_components(x, lambda z, sd: NORMAL.pdf(z) / sd)

    def log_pdf(self, y: Array) -> Array:
        """Compute the log density of one y for each mixture, accurately in the far tails too."""
        terms = compute_normal_log_pdf(y[..., None] - self.means, self.sds)
        if self.weights.size == 1:
            return terms[..., 0]
        maximum = np.nan_to_num(terms.max(axis=-1), neginf=0)
        with np.errstate(divide="ignore"):
            return maximum + np.log(np.exp(terms - maximum[..., None]) @ self.weights)

    @override
    def cdf(self, x: ArrayLike) -> Array:
        return self._average_components(x, lambda z, _: NORMAL.cdf(z))

    @override
    def ppf(self, q: ArrayLike, start: Array | None = None) -> Array:
        """Apply Newton's method on the probit scale, bracketed by the components' quantiles."""
        score = NORMAL.ppf(np.asarray(q))
        if self.weights.size == 1:
            return self.means[..., 0] + self.sds[..., 0] * score
        # Relative to the heaviest component, a large mean loses no precision.
        center, unit = (part[..., self.weights.argmax()] for part in (self.means, self.sds))
        means, sds = (self.means - center[..., None]) / unit[..., None], self.sds / unit[..., None]
        quantiles = means + sds * np.expand_dims(score, -1)
        low, high = quantiles.min(axis=-1), quantiles.max(axis=-1)
        if start is None:
            mean = means @ self.weights
            between = (means - mean[..., None]) ** 2 @ self.weights
            x = np.clip(mean + score * np.sqrt((sds @ self.weights) ** 2 + between), low, high)
        else:
            x = np.clip((start - center) / unit, low, high)
        for _ in range(_MAX_ITERATIONS):
            z = (x[..., None] - means) / sds
            current = NORMAL.ppf(NORMAL.cdf(z) @ self.weights)
            low, high = np.where(current < score, x, low), np.where(current > score, x, high)
            with np.errstate(all="ignore"):
                density = (NORMAL.pdf(z) / sds) @ self.weights
                step = (score - current) * NORMAL.pdf(current) / density
            is_inside = (x + step >= low) & (x + step <= high)
            x = np.where(is_inside, x + step, (low + high) / 2)
            # The error after a Newton step is of the order of its square.
            if np.all(is_inside & (np.abs(score - current) < 1e-5) | (high - low < 1e-10)):
                break
        return center + unit * x
