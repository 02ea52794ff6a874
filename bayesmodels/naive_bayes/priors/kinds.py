"""Infer the kind of a numeric column: Gaussian, unless another kind clearly fits better.

The other kinds reuse the same parts. A binned column is categorical, with ranges as its levels. A
lognormal column has a categorical sign and, where it is nonzero, a Gaussian log magnitude.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.distributions.normal_inverse_gamma import NormalInverseGamma
from bayesmodels.naive_bayes.priors.bins import BOUNDARY_TOLERANCE, MIN_ROWS_PER_BIN, Bins
from bayesmodels.naive_bayes.priors.gaussian import build_automatic_prior
from bayesmodels.naive_bayes.statistics.shapes import NumberShapes, compute_log_magnitudes
from bayesmodels.runtime.arrays import EPSILON, TINY, Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.compiled_loop import CompiledLoop

_MIN_MARGIN = 4.0  # nats
_MIN_MARGIN_PER_ROW = 0.02
_MIN_LOSS_REDUCTION = 0.02
_MIN_ZERO_FRACTION = 0.1
_MIN_TIE_PROBABILITY = 0.1  # the probability that two rows have the same value
_MILD_MISFIT, _SEVERE_MISFIT = 1.0, 7.0  # standard deviations of the Jarque-Bera statistic
_MAX_STEP = 0.5  # the quantization step, in within-class sds


@CompiledLoop
def _accumulate_signs(entries: Array, counts: Array) -> None:
    for i in range(entries.shape[1]):
        sign = int(entries[1, i] >= 0) + int(entries[1, i] > 0)
        counts[sign, int(entries[2, i]), int(entries[0, i])] += entries[3, i]


def count_signs(shapes: NumberShapes) -> Array:
    """Return the weights of the negative, zero and positive values, by class and column."""
    counts = np.zeros(shapes.logs.shape)
    _accumulate_signs(shapes.tallies.size, shapes.tallies, counts)
    return counts


def _compute_normal_fit(moments: Moments) -> Array:
    """Return each column's log likelihood under the classes' posterior means and variances."""
    posterior = NormalInverseGamma.from_moments(build_automatic_prior(moments), moments)
    variance = posterior.rate / (posterior.shape - 1)
    return -(moments.size * np.log(variance) + moments.squares / variance).sum(axis=0) / 2


def prefers_lognormal(moments: Moments, logs: Moments, signs: Array) -> Array:
    """Return which columns have many zeros, or other values that are clearly lognormal."""
    negative, zero, positive = signs
    zero_count, nonzero_count = zero.sum(axis=0), logs.size.sum(axis=0)
    sign_logs = sum(special.xlogy(n, n / np.maximum(logs.size, TINY)) for n in (negative, positive))
    margin = (
        _compute_normal_fit(logs)
        + (sign_logs - logs.size * logs.mean).sum(axis=0)
        - _compute_normal_fit(moments.remove_observation(zero, 0.0))
    )
    min_zero_count = np.maximum(
        _MIN_ZERO_FRACTION * (zero_count + nonzero_count), MIN_ROWS_PER_BIN
    ) * (1 - BOUNDARY_TOLERANCE)
    return logs.has_pooled_variance() & (
        (margin > _MIN_MARGIN + _MIN_MARGIN_PER_ROW * nonzero_count)
        | (zero_count >= min_zero_count)
    )


@CompiledLoop
def _sum_powers(
    entries: Array, is_log: Array, mean: Array, sd: Array, powers: Array, pairs: Array
) -> None:
    """Sum the third and fourth powers of the z-scores, and count the tied pairs of rows."""
    tied = 0.0
    for i in range(entries.shape[1]):
        j, value, c, weight = int(entries[0, i]), entries[1, i], int(entries[2, i]), entries[3, i]
        if i == 0 or value != entries[1, i - 1] or j != entries[0, i - 1]:
            tied = 0.0
        pairs[j] += weight * (2 * tied + weight - 1)
        tied += weight
        if is_log[j]:
            value = math.log(abs(value)) if value != 0 else mean[c, j]
        z = (value - mean[c, j]) / sd[c, j]
        powers[0, c, j] += weight * z * z * z
        powers[1, c, j] += weight * z * z * z * z


def _compute_misfit_and_ties(
    normal: Moments, shapes: NumberShapes, is_log: Array
) -> tuple[Array, Array]:
    """Return each column's standardized Jarque-Bera statistic, and its number of tied pairs."""
    size, has_variance = np.maximum(normal.size, TINY), normal.has_variance()
    sd = np.sqrt(np.where(has_variance, normal.squares / size, np.inf))
    powers, pairs = np.zeros((2, *size.shape)), np.zeros(is_log.size)
    _sum_powers(shapes.tallies.size, shapes.tallies, is_log, normal.mean, sd, powers, pairs)
    skewness, kurtosis = powers / size
    jarque_bera = size * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24)
    expected = 2 * size / (size + 15)  # roughly its mean in a normal sample of this size
    # A constant class of several rows counts as strongly non-normal.
    excess = np.where(has_variance, jarque_bera - expected, size * (size - 1))
    return excess.sum(axis=0) / (2 * np.sqrt(np.maximum(has_variance.sum(axis=0), 1))), pairs


def _is_resolved(normal: Moments, shapes: NumberShapes, is_log: Array) -> Array:
    """Return whether the quantization is fine enough to test even the narrowest class's density."""
    step = EPSILON * 2.0**shapes.dropped_bits * np.where(is_log, 1, np.abs(normal.mean))
    is_fine = normal.size * step**2 < _MAX_STEP**2 * normal.squares
    return (is_fine | ~normal.has_variance()).all(axis=0)


class _Entries(NamedTuple):
    """Value counts with axes (entry, column). Scores hold out one row of each entry."""

    columns: Array
    values: Array
    classes: Array
    weights: Array

    def score_bins(self, bins: Bins, totals: Array) -> tuple[Array, Array]:
        """Return log likelihoods under every class, and under the row's class without the row."""
        starts, ends = bins.columns.searchsorted([self.columns, self.columns + 1])
        indices = starts + bins.digitize(self.values, self.columns)
        row = np.minimum(self.weights, 1)
        totals, column_indices = totals[:, self.columns] + (ends - starts), np.arange(starts.size)
        counts = bins.counts[self.classes, indices] + 1
        scores = np.log1p(bins.counts).take(indices, axis=1) - np.log(totals)[:, None]
        return scores, np.log((counts - row) / (totals[self.classes, column_indices] - row))

    def score_normal(
        self, moments: Moments, prior: NormalPrior, is_log: Array
    ) -> tuple[Array, Array]:
        """Return the same two log likelihoods as `score_bins`, for the Student-t densities."""
        cells = np.where(is_log[self.columns], compute_log_magnitudes(self.values), self.values)
        all_classes, true_class = np.s_[:, None, self.columns], (self.classes, self.columns)
        posterior = NormalInverseGamma.from_moments(
            prior.select_entries(all_classes), moments.select_entries(all_classes)
        )
        others = moments.select_entries(true_class).remove_observation(
            np.minimum(self.weights, 1), cells
        )
        held_out = NormalInverseGamma.from_moments(prior.select_entries(true_class), others)
        return posterior.log_predictive(cells), held_out.log_predictive(cells)

    def compute_loss(self, scores: Array, held_out: Array, totals: Array) -> Array:
        """Return -Σ log p(true class | value), by column."""
        log_prior = np.log1p(totals[:, self.columns])
        joint = scores + log_prior[:, None]
        max_joint = joint.max(axis=0)
        weights = np.exp(joint - max_joint)
        others = weights.sum(axis=0) - np.take_along_axis(weights, self.classes[None], axis=0)[0]
        true_class_logs = held_out + np.take_along_axis(log_prior, self.classes, axis=0)
        log_odds = np.log(np.maximum(others, 1e-12)) + max_joint - true_class_logs
        return (self.weights * np.logaddexp(0, log_odds)).sum(axis=0)


def _compute_loo_losses(
    shapes: NumberShapes, bins: Bins, normal: Moments, signs: Array, is_log: Array
) -> Array:
    """Return each column's leave-one-out log loss under its bins, and under its density."""
    candidates = np.unique(bins.columns)
    totals = signs.sum(axis=0)
    prior = build_automatic_prior(normal)
    starts, ends = shapes.tallies[0].searchsorted([candidates, candidates + 1])
    # A Gaussian column gets a single sign, which carries no information.
    sign_bins = Bins.from_signs(np.where(is_log, signs, [[[0]], [[0]], [[1]]] * totals))

    def compute_block_losses(rows: slice) -> Array:
        active = np.flatnonzero(ends - starts > rows.start)
        indices = starts[active] + np.arange(rows.start, rows.stop)[:, None]
        values, classes, weights = shapes.tallies[1:].take(
            np.minimum(indices, ends[active] - 1), axis=1
        )
        entries = _Entries(
            candidates[active], values, classes.astype(int), weights * (indices < ends[active])
        )
        scores, held_out = entries.score_normal(normal, prior, is_log)
        if is_log[entries.columns].any():
            sign_logs = entries.score_bins(sign_bins, totals)
            scores, held_out = scores + sign_logs[0], held_out + sign_logs[1]
        losses = np.zeros((2, is_log.size))
        losses[0, entries.columns] = entries.compute_loss(*entries.score_bins(bins, totals), totals)
        losses[1, entries.columns] = entries.compute_loss(scores, held_out, totals)
        return losses

    blocks = map_blocks(
        compute_block_losses, (ends - starts).max(initial=0), 2 * len(totals) * candidates.size
    )
    return np.sum(list(blocks), axis=0)


def prefers_bins(
    shapes: NumberShapes, normal: Moments, signs: Array, is_undecided: Array, is_log: Array
) -> Array:
    """Return which `is_undecided` columns bins fit better than a normal or lognormal density.

    The criterion is the leave-one-out log loss of the class, given that column alone. If the
    density fails the normality test, bins need only be not clearly worse; otherwise clearly better.
    The bin edges of a quantized column depend slightly on its units, so it needs an extra margin.
    """
    misfit, pairs = _compute_misfit_and_ties(normal, shapes, is_log)
    n, is_quantized = signs.sum(axis=(0, 1)), shapes.dropped_bits > 0
    has_ties = (pairs > (_MIN_TIE_PROBABILITY + BOUNDARY_TOLERANCE) * n * (n - 1)) & (
        n + BOUNDARY_TOLERANCE >= MIN_ROWS_PER_BIN
    )
    is_misspecified = (misfit > _SEVERE_MISFIT) | has_ties
    is_candidate = is_undecided & np.where(
        is_quantized,
        is_misspecified & _is_resolved(normal, shapes, is_log),
        is_misspecified | is_log | (misfit > _MILD_MISFIT),
    )
    if not is_candidate.any():
        return is_candidate
    bins = Bins.from_values(shapes, np.flatnonzero(is_candidate))
    bin_loss, density_loss = _compute_loo_losses(shapes, bins, normal, signs, is_log)
    min_margin = np.where(is_misspecified & ~is_quantized, -_MIN_MARGIN, _MIN_MARGIN)
    return is_candidate & (
        density_loss - bin_loss > min_margin + is_quantized * _MIN_LOSS_REDUCTION * density_loss
    )
