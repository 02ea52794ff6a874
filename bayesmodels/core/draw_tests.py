"""Statistical tests of draws against a reference posterior, in Monte Carlo standard errors.

Draws have axes (chain, draw, ...). `reference` draws are exact, and have one leading axis.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from bayesmodels.core.convergence import compute_ess
from bayesmodels.core.posterior import Marginals
from bayesmodels.runtime.arrays import EPSILON, Array
from bayesmodels.runtime.blocks import stack_blocks

_LEVELS = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_TESTED_LEVELS = (1, 3, 5)
_MIN_EFFECTIVE_SIZE = 400
_MIN_SCORE_VARIANCE = 0.25  # a score that seldom varies has a mean that is far from normal
_TINY = 1e-300


class Errors(NamedTuple):
    """The standardised errors of one test, applied to many entries.

    Attributes
    ----------
    if_independent : ndarray
        Each error, assuming independent draws.
    series : callable or None
        Maps an error's index to the (chain, draw) series whose mean it tests. None if the errors
        do not depend on autocorrelation.
    """

    if_independent: Array
    series: Callable[[int], Array] | None = None

    def find_largest(self) -> tuple[float, int]:
        """Return the largest error, corrected for autocorrelation, and its index."""
        errors = np.nan_to_num(self.if_independent.ravel(), nan=np.inf, posinf=np.inf)
        largest = 0.0, 0
        # Autocorrelation is slow to estimate and only shrinks errors, so few need it.
        for index in map(int, np.argsort(-errors)):
            if errors[index] <= largest[0]:
                break
            fraction = 1 if self.series is None else _compute_effective_fraction(self.series(index))
            largest = max(largest, (float(errors[index] * np.sqrt(fraction)), index))
        return largest


def _compute_effective_fraction(series: Array) -> float:
    """Return the effective sample size as a fraction of the number of draws."""
    size = np.nan_to_num(compute_ess(series))
    # A stuck chain must not pass because of its large Monte Carlo error.
    return min(max(float(size), _MIN_EFFECTIVE_SIZE) / series.size, 1)


def _compute_quantiles(reference: Array, levels: Array) -> Array:
    return np.sort(reference.T, axis=-1).T[(levels * len(reference)).astype(int)]


class BinnedDraws:
    """The counts of each entry's draws between cut points, and the bins' exact probabilities.

    Binning needs the CDF only at the cut points, and gives known Monte Carlo errors however skewed
    or heavy-tailed a marginal is. Without `marginals`, the reference's frequencies are used.
    """

    def __init__(self, draws: Array, marginals: Marginals | None, reference: Array) -> None:
        cuts = _compute_quantiles(reference, _LEVELS)
        if cuts.dtype.kind == "f":  # probabilities accumulate where they round to 0 or 1
            cuts = np.where(abs(cuts - 1) < 1e-12, 1 - 1e-12, cuts)
            cuts = np.where(abs(cuts) < _TINY, _TINY, cuts)
        below = marginals.cdf(cuts) if marginals else [(reference <= c).mean(axis=0) for c in cuts]
        self._expected = np.clip(below, 0, 1).reshape(len(cuts), -1)
        self._cuts = cuts.reshape(len(cuts), -1)
        self._draws = draws.reshape(*draws.shape[:2], -1)
        self._draw_count = draws.shape[0] * draws.shape[1]
        counts = stack_blocks(self._count_below, self._cuts.T.shape, min(self._draw_count, 512))
        self._observed = counts.T / self._draw_count

    def _count_below(self, entries: slice) -> Array:
        block = np.ascontiguousarray(self._draws[..., entries]).reshape(self._draw_count, -1)
        dtype = np.min_scalar_type(self._draw_count)
        return np.transpose([(block <= cut).sum(0, dtype) for cut in self._cuts[:, entries].copy()])

    @functools.cached_property
    def _probabilities(self) -> Array:
        return np.diff(self._expected, axis=0, prepend=0, append=1)

    @functools.cached_property
    def _normal_scores(self) -> Array:
        return special.ndtri(
            np.clip(self._probabilities.cumsum(axis=0) - self._probabilities / 2, 0.01, 0.99)
        )

    def _compare_mean(self, scores: Array) -> Errors:
        scores = scores - (self._probabilities * scores).sum(axis=0)
        variance = np.maximum((self._probabilities * scores**2).sum(axis=0), _MIN_SCORE_VARIANCE)
        mean = (np.diff(self._observed, axis=0, prepend=0, append=1) * scores).sum(axis=0)
        return Errors(
            abs(mean) * np.sqrt(self._draw_count / variance),
            lambda index: scores[self._cuts[:, index].searchsorted(self._draws[..., index]), index],
        )

    def compare_location(self) -> Errors:
        """Test the mean normal score."""
        return self._compare_mean(self._normal_scores)

    def compare_scale(self) -> Errors:
        """Test the mean absolute score, which is much closer to normal than the mean square."""
        return self._compare_mean(abs(self._normal_scores))

    def compare_quantiles(self) -> list[Errors]:
        """Test the fractions below the 10%, 50% and 90% quantiles, by the binomial deviance."""

        def compare_level(level: int) -> Errors:
            observed = self._observed[level]
            expected = np.clip(self._expected[level], 1e-9, 1 - 1e-9)
            divergence = special.rel_entr(observed, expected) + special.rel_entr(
                1 - observed, 1 - expected
            )
            return Errors(
                np.sqrt(2 * self._draw_count * abs(divergence)),
                lambda index: self._draws[..., index] <= self._cuts[level, index],
            )

        return [compare_level(level) for level in _TESTED_LEVELS]


def compare_tails(draws: Array, marginals: Marginals) -> Errors:
    """Test each entry's most extreme draw, by a union bound over the draws."""
    draw_count = draws.shape[0] * draws.shape[1]
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    with np.errstate(all="ignore"):
        rounding = 8 * EPSILON * np.abs([low, high]) + _TINY
        below, not_above = marginals.cdf(np.array([low + rounding[0], high - rounding[1]]))
        probabilities = np.array([below, 1 - not_above])
        if (probabilities == 0).any():
            probabilities[0] = np.where(_is_unresolved(low, marginals, 0), 1, probabilities[0])
            probabilities[1] = np.where(_is_unresolved(high, marginals, 1), 1, probabilities[1])
    probability = probabilities.min(axis=0)
    if draws.dtype.kind in "iu":  # an impossible value may lie between likely ones
        probability = probability * (marginals.pdf(draws) > 0).all(axis=(0, 1))
    return Errors(np.asarray(-special.ndtri(np.clip(draw_count * probability, 0, 0.5))))


def _is_unresolved(extreme: Array, marginals: Marginals, end: int) -> Array:
    """Mark the draws beyond the end of a tabulated CDF that a Pareto tail would still reach."""
    q2, q3, q4, q7, q8 = (marginals.ppf(abs(end - 10.0**-k)) for k in (2, 3, 4, 7, 8))
    growth = np.fmax((q4 - q3) / (q3 - q2), 1)
    width = abs(q4 - q3) * sum(growth**decade for decade in range(1, 9))
    return (q7 == q8) & (abs(extreme - q8) <= width)


def _compute_rank_scores(sample: Array) -> Array:
    """Return each column's ranks and their distances from the median, scaled to variance 1."""
    ranks = (2 * scipy.stats.rankdata(sample.T, axis=1).T - 1) / len(sample) - 1
    scores = np.hstack([ranks, 2 * abs(ranks)])
    return np.sqrt(3) * (scores - scores.mean(axis=0))


def compare_pairs(draws: Array, reference: Array) -> tuple[Errors, Array]:
    """Test the rank correlations of entries and their scales; also return each pair's indices."""
    entry_count = draws.shape[2]
    actual = _compute_rank_scores(draws.reshape(-1, entry_count))
    expected = _compute_rank_scores(reference)
    columns = np.array(np.triu_indices(2 * entry_count, 1))
    first, second = columns = columns[:, np.ptp(columns % entry_count, axis=0) > 0]

    def compute_products(scores: Array) -> Array:
        return (scores.T @ scores)[first, second] / len(scores)

    variance = np.maximum(compute_products(expected**2) - compute_products(expected) ** 2, 1)
    error = np.sqrt(variance * (1 / len(actual) + 1 / len(expected)))
    errors = Errors(
        abs(compute_products(actual) - compute_products(expected)) / error,
        lambda index: (actual[:, first[index]] * actual[:, second[index]]).reshape(draws.shape[:2]),
    )
    return errors, columns.T % entry_count


def compare_sums(draws: Array, reference: Array) -> Errors:
    """Test the scale of sums along the last axis, which detects many weak correlations."""
    actual = draws.sum(axis=-1).reshape(*draws.shape[:2], -1)
    expected = reference.sum(axis=-1).reshape(len(reference), -1)
    low, high = _compute_quantiles(expected, np.array([0.2, 0.8]))
    rounding = 1e-9 * abs(high)  # probabilities have a constant sum
    outside, expected_outside = (
        (s < low - rounding) | (s > high + rounding) for s in (actual, expected)
    )
    error = 0.5 * np.sqrt(1 / outside[..., 0].size + 1 / len(expected_outside))
    return Errors(
        abs(outside.mean(axis=(0, 1)) - expected_outside.mean(axis=0)) / error,
        lambda index: outside[..., index],
    )
