"""Gaussian features: normal under a point estimate, and Student-t under the posterior."""

import functools
import math
from typing import NamedTuple, override

import numpy as np

from bayesmodels.distributions.normal_inverse_gamma import NormalPosterior
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.naive_bayes.exact.likelihood import Likelihood, Scorer, TermScorer
from bayesmodels.naive_bayes.exact.scores import Scores
from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES, Cells, NormalPart
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.compiled_loop import CompiledLoop

_OFF_MEAN_ORDER = 1e6  # exp(-d² / ε) vanishes faster than any power of ε
_LARGE_PRODUCT = 1e150


@CompiledLoop
def _sum_log_densities(
    x: Array,
    center: Array,
    inverse_scale: Array,
    log_normalizer: Array,
    power: Array,
    scores: Array,
) -> None:
    """Sum log densities, with rows on the last axis. Equal powers share one logarithm."""
    excess = np.zeros(x.shape[1])  # the running product, minus 1
    for c in range(center.shape[0]):
        score = scores[c]
        for j in range(center.shape[1]):
            mean, factor = center[c, j], inverse_scale[c, j]
            offset, exponent, large_count = log_normalizer[c, j], power[c, j], 0
            for i in range(x.shape[1]):
                z = (x[j, i] - mean) * factor
                square = z * z if z == z else 0.0
                score[i] += offset if z == z else 0.0
                excess[i] += square + (excess[i] * square if exponent > 0 else 0.0)
                large_count += excess[i] > _LARGE_PRODUCT
            if large_count or j + 1 == center.shape[1] or power[c, j + 1] != exponent:
                for i in range(x.shape[1]):
                    score[i] -= exponent * math.log1p(excess[i]) if exponent > 0 else excess[i]
                    excess[i] = 0.0


class _Densities(NamedTuple):
    """Precomputed density constants, by class and column.

    With z = (x - center) * inverse_scale, the density is `exp(log_normalizer) * (1 + z²) ** -power`
    or, where `power` is 0, `exp(log_normalizer - z²)`.
    """

    center: Array
    inverse_scale: Array
    log_normalizer: Array
    power: Array

    def sum_log_densities(self, block: Array) -> Array:
        """Return the log density of the non-missing values, by row and class."""
        scores = np.zeros((len(self.center), len(block)))
        _sum_log_densities(block.size * len(scores) * 3, block.T.copy(), *self, scores)
        return scores.T

    def compute_terms(self, block: Array, classes: Array) -> Array:
        """Return the log density by row and column, under each row's class; 0 if missing."""
        center, inverse_scale, log_normalizer, power = (part.take(classes, axis=0) for part in self)
        squares = ((block - center) * inverse_scale) ** 2
        logs = log_normalizer - (power * np.log1p(squares) if self.power.any() else squares)
        return np.where(np.isnan(block), 0, logs)


class GaussianLikelihood(Likelihood[NormalPosterior]):
    """`feature_mean` and `feature_variance`, by class and column."""

    def __init__(self, part: NormalPart) -> None:
        self.posterior = NormalPosterior(NORMAL_VARIABLES, part.moments, part.prior)
        self._part, self._unit = part, part.prior.rate.max(axis=0)

    def compute_log_jacobian(self) -> float:
        """Return the log Jacobian from the logs of the fitted lognormal values to the values."""
        size, mean, _ = self._part.moments
        return -float((size * mean)[:, self._part.is_log].sum())

    def compute_row_log_jacobians(self, cells: Cells) -> Array:
        """Return that log Jacobian for each row of `cells`."""
        return -np.nansum(cells.numbers[:, self._part.is_log], axis=1, keepdims=True)

    @functools.cached_property
    def _student_densities(self) -> _Densities:
        center = self.posterior.updated.centre
        noise, scale = self.posterior.updated.build_predictive()
        inverse_scale = 1 / (scale * np.sqrt(noise.df))
        return _Densities(
            center, inverse_scale, noise.compute_scaled_log_pdf(0, scale), (noise.df + 1) / 2
        )

    def _build_normal_densities(self, values: Values) -> tuple[_Densities, Array]:
        """Build the densities of a point or of draws, and the mask of the zero variances."""
        mean, variance = (
            np.ascontiguousarray(values[name].reshape(-1, self._unit.size))
            for name in NORMAL_VARIABLES
        )
        is_degenerate = variance == 0
        sd = np.sqrt(np.where(is_degenerate, self._unit, variance))
        log_normalizer = NORMAL.compute_scaled_log_pdf(0, sd)
        inverse_scale = ~is_degenerate / (np.sqrt(2) * sd)
        return _Densities(mean, inverse_scale, log_normalizer, 0 * sd), is_degenerate

    @staticmethod
    def _compute_order(distance: Array, unit: Array) -> Array:
        """Return the order in ε of a density of variance ε: infinite at its mean, 0 elsewhere."""
        return np.nan_to_num(
            np.where(distance == 0, -0.5, _OFF_MEAN_ORDER * (1 + distance**2 / unit))
        )

    @override
    def create_scorer(self, estimate: str) -> Scorer:
        if estimate != "bayes":
            return self.create_draw_scorer(self.posterior.compute_estimate(estimate))
        return lambda cells: Scores(self._student_densities.sum_log_densities(cells.numbers))

    @override
    def create_draw_scorer(self, draws: Values) -> Scorer:
        densities, is_degenerate = self._build_normal_densities(draws)
        degenerate_columns = np.flatnonzero(is_degenerate.any(axis=0))

        def score(cells: Cells) -> Scores:
            block, mean = cells.numbers, densities.center
            orders = [
                is_degenerate[:, j]
                * self._compute_order(block[:, j, None] - mean[:, j], self._unit[j])
                for j in degenerate_columns
            ]
            return Scores(
                densities.sum_log_densities(block), np.sum(orders, axis=0) if orders else None
            )

        return score

    @override
    def create_term_scorer(self, estimate: str) -> TermScorer:
        if estimate == "bayes":
            return lambda cells, classes: Scores(
                self._student_densities.compute_terms(cells.numbers, classes)
            )
        densities, is_degenerate = self._build_normal_densities(
            self.posterior.compute_estimate(estimate)
        )

        def score(cells: Cells, classes: Array) -> Scores:
            order = self._compute_order(cells.numbers - densities.center[classes], self._unit)
            return Scores(
                densities.compute_terms(cells.numbers, classes), is_degenerate[classes] * order
            )

        return score

    @override
    def compute_loo_scores(self, cells: Cells, classes: Array) -> Array:
        return self.posterior.log_predictive_loo(cells.numbers, classes).sum(axis=1)
