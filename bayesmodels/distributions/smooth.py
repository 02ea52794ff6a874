"""Beta, Gamma and Student-t distributions, each on a scale that suits Gauss quadrature."""

from abc import ABC, abstractmethod
from typing import override

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from bayesmodels.distributions.standard import StudentT
from bayesmodels.runtime.arrays import Array

_NODES, _WEIGHTS = legendre.leggauss(16)
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _NODES.size - 1))
_Z_SCORES = np.arange(0.75, 8.3, 0.75)
_LOG_DENSITY_DROPS = _Z_SCORES**2 / 2  # those of a normal density at these z-scores
_DOUBLINGS = 2.0 ** np.arange(40)
_BISECTION_COUNT = 16


def create_quadrature_rule(knots: Array) -> tuple[Array, Array]:
    """Return Gauss-Legendre nodes and weights, with a row for each interval between knots."""
    half = np.diff(knots)[:, None] / 2
    return knots[:-1, None] + half * (1 + _NODES), half * _WEIGHTS


class Smooth(ABC):
    """The distribution of a coordinate t, of which the variable is an increasing function.

    Attributes
    ----------
    knots
        Values of t that span all but 1e-14 of the mass. The density is smooth between any two.
    mean
        The mean of the variable.
    """

    knots: Array
    mean: float

    @abstractmethod
    def pdf(self, t: Array) -> Array:
        """Return the density of t."""

    @abstractmethod
    def cdf(self, t: Array) -> Array:
        """Return the probability of t or less."""

    @abstractmethod
    def to_variable(self, t: Array) -> Array:
        """Return the variable at t."""


class SmoothRate(Smooth):
    """A positive variable, on a scale where it is smooth for any counts and any prior.

    The density is measured from its mode and normalized by quadrature: log Beta(a, b) alone has
    a rounding error of 1e-5 at 1e10 trials.
    """

    def __init__(self, mode: float) -> None:
        self.mode = mode
        drop_points = self.mode + self._find_drop_offsets()
        # A tiny shape gives a long linear tail, with curvature only near 0 and near the mode.
        octaves = np.add.outer(
            [0, self.mode], np.concatenate([-_DOUBLINGS, [0], _DOUBLINGS])
        ).ravel()
        self.knots = np.union1d(
            drop_points, octaves[(octaves > drop_points.min()) & (octaves < drop_points.max())]
        )
        nodes, weights = create_quadrature_rule(self.knots)
        density = np.exp(self._compute_log_kernel(nodes - self.mode))
        masses = (density * weights).sum(axis=1)
        self._normalizer = masses.sum()
        self._cumulative_masses = (np.cumsum(masses) - masses) / self._normalizer
        series = _TO_SERIES @ density.T * np.diff(self.knots) / (2 * self._normalizer)
        self._cdf_series = legendre.legint(series, lbnd=-1)

    @abstractmethod
    def _compute_log_kernel(self, offset: Array) -> Array:
        """Return the log density at this offset from the mode, minus that at the mode."""

    @abstractmethod
    def to_log_variable(self, t: Array) -> Array:
        """Return the log of the variable at t."""

    @abstractmethod
    def scale_variable(self, t: Array, log_factor: float) -> Array:
        """Return the coordinate of the variable times a factor."""

    @override
    def to_variable(self, t: Array) -> Array:
        return np.exp(self.to_log_variable(t))

    def _find_drop_offsets(self) -> Array:
        """Find the offsets from the mode, on both sides, of each of `_LOG_DENSITY_DROPS`."""
        sides, drops = np.repeat([-1, 1], _LOG_DENSITY_DROPS.size), np.tile(_LOG_DENSITY_DROPS, 2)
        logs, step = np.zeros(drops.size), 32.0
        for _ in range(_BISECTION_COUNT):
            logs += np.where(self._compute_log_kernel(sides * np.exp(logs)) > -drops, step, -step)
            step /= 2
        return sides * np.exp(logs)

    @override
    def pdf(self, t: Array) -> Array:
        return np.exp(self._compute_log_kernel(t - self.mode)) / self._normalizer

    @override
    def cdf(self, t: Array) -> Array:
        cdf = 1.0 * (t >= self.knots[-1])
        is_inside = (t > self.knots[0]) & (t < self.knots[-1])
        panel = self.knots.searchsorted(t[is_inside]) - 1
        local = 2 * (t[is_inside] - self.knots[panel]) / np.diff(self.knots)[panel] - 1
        cdf[is_inside] = self._cumulative_masses[panel] + legendre.legval(
            local, self._cdf_series[:, panel], tensor=False
        )
        return cdf.clip(0, 1)

    def find_log_range(self, tail: float) -> Array:
        """Return two logs of the variable, with a probability of at most `tail` beyond each."""
        low, high = self._cumulative_masses.searchsorted([tail, 1 - tail])
        return self.to_log_variable(self.knots[[low - 1, high]])


class LogitBeta(SmoothRate):
    """t = logit(rate), where rate ~ Beta(a, b)."""

    def __init__(self, a: float, b: float) -> None:
        self.a, self.b, self.mean = a, b, a / (a + b)
        super().__init__(np.log(a) - np.log(b))

    @override
    def _compute_log_kernel(self, offset: Array) -> Array:
        min_shape, total = min(self.a, self.b), self.a + self.b
        offset, fraction = offset if self.a <= self.b else -offset, min_shape / total
        log_ratio = np.log1p(fraction * np.expm1(np.minimum(offset, 500)))
        return min_shape * offset - total * (log_ratio + np.maximum(offset - 500, 0))

    @override
    def to_log_variable(self, t: Array) -> Array:
        return special.log_expit(t)

    @override
    def scale_variable(self, t: Array, log_factor: float) -> Array:
        # The result is inf where the product reaches 1.
        log_rate = self.to_log_variable(t)
        with np.errstate(divide="ignore"):
            complement = np.log(-np.expm1(np.minimum(log_rate + log_factor, -0.0)))
        return t if log_factor == 0 else log_rate + log_factor - complement


class LogGamma(SmoothRate):
    """t = log(rate), where rate ~ Gamma(shape, exposure)."""

    def __init__(self, shape: float, exposure: float) -> None:
        self.shape, self.mean = shape, shape / exposure
        super().__init__(np.log(shape) - np.log(exposure))

    @override
    def _compute_log_kernel(self, offset: Array) -> Array:
        offset = np.minimum(offset, 500)
        return self.shape * (offset - np.expm1(offset))

    @override
    def to_log_variable(self, t: Array) -> Array:
        return t

    @override
    def scale_variable(self, t: Array, log_factor: float) -> Array:
        return t + log_factor


class ScaledT(Smooth):
    """t = mean + scale * StudentT(df), where df > 1."""

    def __init__(self, df: float, mean: float, scale: float) -> None:
        # Below this scale, the nodes would coincide in floating point.
        self.mean, self._scale, self._standard = mean, max(scale, 1e-13 * abs(mean)), StudentT(df)
        # A heavy tail contributes to expectations even where its mass is negligible.
        max_offset = -self._standard.ppf(0.1 ** np.clip(9 * df / (df - 1), 16, 100))
        doublings = 2.0 ** np.arange(int(np.log2(max_offset)) + 2)
        bulk = -self._standard.ppf(special.ndtr(-_Z_SCORES[1::2]))
        half = np.union1d(bulk, doublings)
        self.knots = mean + self._scale * np.concatenate([-half[::-1], [0], half])

    @override
    def pdf(self, t: Array) -> Array:
        return self._standard.pdf((t - self.mean) / self._scale) / self._scale

    @override
    def cdf(self, t: Array) -> Array:
        return self._standard.cdf((t - self.mean) / self._scale)

    def ppf(self, q: Array) -> Array:
        """Return quantiles."""
        return self.mean + self._scale * self._standard.ppf(q)

    @override
    def to_variable(self, t: Array) -> Array:
        return t
