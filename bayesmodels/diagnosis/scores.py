"""Quantile residuals as intervals of normal scores, and the evidence for departures from them.

If the model is right, Φ⁻¹(F(y)) is standard normal at a posterior draw, for any family and
independently between rows (Johnson, 2007). A discrete or censored y only bounds that score. Each
check extends the standard normal by one kind of misfit, and measures the gain in log likelihood, so
that all checks share a unit.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse, special

from bayesmodels.runtime.arrays import TINY, Array

MIN_PROBABILITY = 1e-15  # the distance from 1 that a CDF can still resolve
_MIN_WIDTH = 1e-3  # the interval that represents a continuous y
_MAX_SCORE = 1e6  # represents infinity, without NaN in arithmetic
_EFFECTS = 3 * np.sinh(np.linspace(-3, 3, 31)) / np.sinh(3)
_EFFECT_SDS = np.array([0.1, 0.2, 0.4, 0.8, 1.6])
_LOG_SCALE_UNIT = 0.5**0.5  # the change of log sd that is as informative as a shift of one sd


class Shape(NamedTuple):
    """A sinh-arcsinh distribution (Jones and Pewsey, 2009), with extra mass at y = 0.

    The default is the standard normal. Positive `skew` is to the right, positive `tails` are heavy.
    """

    location: float = 0.0
    log_scale: float = 0.0
    skew: float = 0.0
    tails: float = 0.0
    zeros: float = 0.0

    def normalize(self, scores: Array) -> Array:
        """Map scores with this distribution, apart from `zeros`, to standard normal ones."""
        scores = (scores - self.location) * np.exp(-self.log_scale)
        if not (self.skew or self.tails):
            return scores
        return np.sinh(np.exp(-self.tails) * np.arcsinh(scores) - self.skew)


_SHAPE_BOUNDS = {
    "location": (-8, 8),
    "log_scale": (-4, 4),
    "skew": (-2, 2),
    "tails": (-1, 2),
    "zeros": (0, 0.99),
}


class BinFit(NamedTuple):
    """The log Bayes factor for an effect of each bin, and each row's posterior mean effect."""

    log_bayes_factor: float
    effects: Array


def _compute_interval_probabilities(lower: Array, upper: Array) -> Array:
    sign = np.where(lower + upper > 0, -1, 1)  # the lower tail keeps its precision
    return np.abs(special.ndtr(sign * upper) - special.ndtr(sign * lower))


@functools.cache
def _get_effect_priors() -> Array:
    """Return the prior probabilities of `_EFFECTS`, with a column for each of `_EFFECT_SDS`."""
    masses = np.exp(-0.5 * (_EFFECTS[:, None] / _EFFECT_SDS) ** 2) * np.gradient(_EFFECTS)[:, None]
    return masses / masses.sum(axis=0)


@dataclass(frozen=True)
class Scores:
    """The bounds of each row's normal score, with the axes (draw, row)."""

    lower: Array
    upper: Array

    @classmethod
    def from_cdf(cls, lower: Array, upper: Array) -> Scores:
        """Convert the predictive probabilities below each y, and up to it."""
        low, high = special.ndtri(np.clip([lower, upper], MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        is_interval = lower < upper
        return cls(
            np.where(is_interval & (lower <= 0), -_MAX_SCORE, np.minimum(low, high - _MIN_WIDTH)),
            np.where(is_interval & (upper >= 1), _MAX_SCORE, high),
        )

    def normalize(self, shape: Shape) -> Scores:
        """Remove a fitted `shape`."""
        return Scores(shape.normalize(self.lower), shape.normalize(self.upper))

    def shift(self, effects: Array) -> Scores:
        """Remove a fitted trend."""
        return Scores(self.lower - effects, self.upper - effects)

    def compute_log_likelihood(self, shape: Shape, is_zero: Array | bool = False) -> float:
        """Sum over the rows, and average over the draws."""
        scores = self.normalize(shape)
        probabilities = _compute_interval_probabilities(scores.lower, scores.upper)
        probabilities = (1 - shape.zeros) * probabilities + shape.zeros * is_zero
        return float(np.log(np.maximum(probabilities, TINY)).sum() / len(probabilities))

    def fit_shape(
        self, *names: str, start: Shape | None = None, is_zero: Array | bool = False
    ) -> tuple[Shape, float]:
        """Maximize the likelihood over the fields `names`, and return it with its logarithm."""
        initial, row_count = start or Shape(), self.lower.shape[1]

        def create_shape(values: Array) -> Shape:
            return initial._replace(**dict(zip(names, values, strict=True)))

        def compute_loss(values: Array) -> float:
            return -self.compute_log_likelihood(create_shape(values), is_zero) / row_count

        result = scipy.optimize.minimize(
            compute_loss,
            [getattr(initial, name) for name in names],
            method="SLSQP",
            bounds=[_SHAPE_BOUNDS[name] for name in names],
            options={"ftol": 0.01 / row_count, "eps": 1e-6},
        )
        return create_shape(result.x), -row_count * float(result.fun)

    @functools.cached_property
    def _shifted_logs(self) -> Array:
        lower, upper = self.lower.reshape(-1, 1), self.upper.reshape(-1, 1)
        return _compute_log_ratios(lower - _EFFECTS, upper - _EFFECTS)

    @functools.cached_property
    def _scaled_logs(self) -> Array:
        factors = np.exp(-_LOG_SCALE_UNIT * _EFFECTS)
        return _compute_log_ratios(np.outer(self.lower, factors), np.outer(self.upper, factors))

    def fit_locations(self, bins: Array, signs: Array | int = 1) -> BinFit:
        """Give each bin an effect on the mean, which each row multiplies by -1, 0 or 1.

        `bins` holds integer codes by row, or by (draw, row).
        """
        totals = self._sum_bins(self._shifted_logs, bins, np.greater(signs, 0))
        if np.any(is_negative := np.less(signs, 0)):  # the grid of effects is symmetric
            totals += self._sum_bins(self._shifted_logs, bins, is_negative)[:, ::-1]
        log_bayes_factor, effects = _integrate_effects(totals)
        return BinFit(log_bayes_factor, signs * effects[bins])

    def fit_scales(self, bins: Array) -> BinFit:
        """Give each bin its own sd. The effects are on the log scale."""
        log_bayes_factor, effects = _integrate_effects(
            self._sum_bins(self._scaled_logs, bins, True)
        )
        return BinFit(log_bayes_factor, _LOG_SCALE_UNIT * effects[bins])

    def _sum_bins(self, logs: Array, bins: Array, is_included: Array | bool) -> Array:
        bins, weights, _ = np.broadcast_arrays(
            bins, is_included / np.float64(len(self.lower)), self.lower
        )
        return sparse.csc_array((weights.ravel(), bins.ravel(), np.arange(bins.size + 1))) @ logs


def _integrate_effects(logs: Array) -> tuple[float, Array]:
    """Return the log Bayes factor of normal random effects, and the posterior mean of each.

    `logs` has each bin's log likelihood ratio at `_EFFECTS`. Unlike fixed effects, this suits any
    number of bins.
    """
    priors, largest = _get_effect_priors(), logs.max(axis=1, keepdims=True)
    likelihoods = np.exp(logs - largest)
    by_sd = np.log(likelihoods @ priors).sum(axis=0) + largest.sum()
    posteriors = likelihoods * priors[:, by_sd.argmax()]
    log_bayes_factor = float(np.logaddexp.reduce(by_sd) - np.log(by_sd.size))
    return log_bayes_factor, posteriors @ _EFFECTS / posteriors.sum(axis=1)


def _compute_log_ratios(lower: Array, upper: Array) -> Array:
    """Return the log likelihood at each of `_EFFECTS`, less that at the middle one, which is 0."""
    logs = np.log(np.maximum(_compute_interval_probabilities(lower, upper), TINY))
    return logs - logs[:, [_EFFECTS.size // 2]]
