"""The default prior scales of a generalized linear model's coefficients."""

import dataclasses
import functools

import numpy as np
from scipy import sparse, special

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.triangular import update_square_factor
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.laplace.evidence import maximize_shared_scale, profile_shared_scale
from bayesmodels.regression.laplace.hessian import Hessian
from bayesmodels.regression.laplace.likelihood import Expansion, Likelihood, compute_gram_root
from bayesmodels.regression.laplace.newton import LOOSE_TOLERANCE, find_mode, start_search
from bayesmodels.regression.priors.default_scales import PINNED, WEAK_SDS, compute_inflations
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.statistics.distinct_rows import SAMPLE_SIZE
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime.arrays import ROUNDING, Array
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import to_dense

_STEP_QUANTILE = 0.95
_MIN_SAMPLED_CELLS = 100
_MAX_STEP = 1e151  # its square is finite
_MAX_SD = 0.5  # in steps, as for a normal feature; only extreme cells give much more
_MIN_PILOT_WEIGHT = 0.6  # chosen by simulating the coverage of logistic regression's intervals
_LOG_SHARED_SCALES = np.arange(-4.2, 3.6, 0.7)


def _compute_quantiles(columns: Array, weights: Array, q: float) -> Array:
    """Return a weighted quantile of each column, with one weight for each cell."""
    order = np.argsort(columns.T)
    totals = np.take_along_axis(np.broadcast_to(weights, columns.shape).T, order, 1).cumsum(axis=1)
    ranks = (totals < (q - 1e-9) * totals[:, -1:]).sum(axis=1)
    return columns[order[np.arange(len(order)), ranks], np.arange(len(order))]


def _compute_medians(features: Matrix, weights: Array) -> Array:
    """Return the weighted median of each column, which is 0 in one of mostly zeros."""
    if not sparse.issparse(features):
        return _compute_quantiles(features, weights[:, None], 0.5)
    medians = np.zeros(features.shape[1])
    is_dense = weights @ (features != 0) > 0.49 * weights.sum()
    medians[is_dense] = _compute_medians(features[:, is_dense].toarray(), weights)
    return medians


def _measure_sparse_steps(centered: Matrix, origin: Array, weights: Array) -> tuple[Array, Array]:
    """Compute `ColumnScales._measure_steps` from the stored entries of the centered columns."""
    entries, steps = centered.tocoo(), np.zeros(origin.size)
    distances = np.abs(entries.data)
    order = distances.argsort()
    order = order[(distances > ROUNDING * np.abs(origin)[entries.col])[order]]
    # The conversion to CSR groups the entries by feature, and keeps their order.
    coordinates = entries.col[order], np.arange(order.size, dtype=entries.col.dtype)
    grouped = sparse.csr_array(
        (weights[entries.row[order]], coordinates), (origin.size, order.size)
    )
    totals, counts = np.append(0, grouped.data.cumsum()), np.diff(grouped.indptr)
    starts, ends = grouped.indptr[:-1][counts > 0], grouped.indptr[1:][counts > 0]
    levels = totals[starts] + (_STEP_QUANTILE - 1e-9) * (totals[ends] - totals[starts])
    ranks = np.clip(totals.searchsorted(levels) - 1, starts, ends - 1)
    steps[counts > 0] = distances[order[grouped.indices[ranks]]]
    return steps, counts


class ColumnScales:
    """The origin and the size of each feature, from which unit-free prior scales follow.

    Rows count by their weights and their trials, so grouped and expanded rows give the same.
    The first `SAMPLE_SIZE` distinct rows are a random sample, which stands for a tall table.

    Attributes
    ----------
    pilot
        The log likelihood near the pilot fit's mode, once a scale that needs one is computed.
    """

    pilot: Expansion | None = None

    def __init__(self, statistics: GlmStatistics, family: Family, *, has_intercept: bool) -> None:
        self._design, self._block = statistics.design, statistics.compact_block
        self._features = self._block.design
        self._family, self._outcomes = family, statistics.get_outcomes(family)
        self._weights = self._outcomes.weights * family.count_observations(self._outcomes.row_data)
        self._informative, self._first_coef = (
            family.select_informative(self._outcomes),
            int(has_intercept),
        )
        self._origin = np.zeros(self._features.shape[1])
        if has_intercept:
            sample, weights = self._features[:SAMPLE_SIZE], self._weights[:SAMPLE_SIZE]
            self._origin = _compute_medians(sample, weights)
        self.centering = Centering(self._origin if has_intercept else None)

    @property
    def observation_count(self) -> float:
        """The number of observations that inform the coefficients, unlike a hurdle's zeros."""
        outcomes = self._informative
        return float(np.sum(outcomes.weights * self._family.count_observations(outcomes.row_data)))

    @functools.cached_property
    def _centered_features(self) -> Matrix:
        return self.centering.transform(self._features)

    def _create_likelihood(self, prior: GlmPrior) -> Likelihood:
        designs = [self._centered_features] * self._family.mean_multipliers.size
        if prior.zero:
            designs.append(prior.zero.centering.transform(self._block.zero_design))
        return Likelihood.from_designs(self._family, designs, self._outcomes)

    def _measure_steps(self, rows: slice, columns: slice | Array) -> tuple[Array, Array]:
        """Return each column's step in these rows, and its number of nonzero distances."""
        if sparse.issparse(self._features):
            centered = self._centered_features[rows][:, self._first_coef :][:, columns]
            return _measure_sparse_steps(centered, self._origin[columns], self._weights[rows])
        distances = np.abs(self._features[rows, columns] - self._origin[columns])
        is_nonzero = distances > ROUNDING * np.abs(self._origin[columns])
        steps = _compute_quantiles(
            distances, self._weights[rows, None] * is_nonzero, _STEP_QUANTILE
        )
        return steps * is_nonzero.any(axis=0), is_nonzero.sum(axis=0)

    @functools.cached_property
    def _steps(self) -> Array:
        """A large step in each feature: 1 for an indicator however rare, 2 sds for a normal one.

        It is a high quantile of the nonzero distances from the origin, so a few extreme cells do
        not move it. A constant feature, which repeats the intercept, has the step 0.
        """
        steps, counts = self._measure_steps(slice(SAMPLE_SIZE), slice(None))
        if self._weights.size > SAMPLE_SIZE and (is_rare := counts < _MIN_SAMPLED_CELLS).any():
            steps[is_rare] = self._measure_steps(slice(None), is_rare)[0]
        if self._design.has_level_means:
            is_level = np.array([feature.is_indicator for feature in self._design.features])
            steps *= is_level | (to_dense(self._features.max(0) - self._features.min(0)) > 0)
        if (is_extreme := (steps > _MAX_STEP) | (steps > 0) & (steps < 1 / _MAX_STEP)).any():
            name = self._design.get_feature_names()[is_extreme.argmax()]
            raise UndefinedError(
                f"The feature {name!r} is about {steps[is_extreme][0]:.0e} in size, too extreme to "
                "square. Change its units."
            )
        return steps

    @functools.cached_property
    def varying(self) -> Array:
        """The indices of the features that are not constant."""
        return np.flatnonzero(self._steps)

    def _divide_by_steps(self, multiples: Array | float) -> Array:
        """Convert scales for one step to the data's units, and pin constant features at 0."""
        constants = np.abs(to_dense(self._features[:1])[0])
        scales = PINNED / np.where(constants > 0, constants, PINNED)
        scales[self.varying] = multiples / self._steps[self.varying]
        return scales

    def _set_scales(self, prior: GlmPrior, multiples: Array | float) -> GlmPrior:
        """Return `prior` with coefficient sds of `multiples` for one step."""
        scale = np.append(prior.scale[: self._first_coef], self._divide_by_steps(multiples))
        return dataclasses.replace(prior, scale=scale)

    def _compute_base_multiples(self) -> tuple[Array, Array]:
        """Return sds for one step, and the factor by which chance separation narrows them.

        Many features can separate zeros from other outcomes by chance, which biases coefficients
        away from 0. The curvature of Jeffreys's prior for that binary outcome offsets the bias,
        and is added to the precision of Normal(0, 2.5). Each sd is then multiplied by the root of
        the feature's variance inflation factor.
        """
        root = compute_gram_root(self._centered_features, self._weights)
        columns = root[self._first_coef :, self._first_coef + self.varying]
        lengths = np.hypot.reduce(columns, axis=0)
        rounding = ROUNDING * np.hypot(1, self._origin[self.varying] * root[0, 0] / lengths)
        sds = lengths / np.sqrt(self._weights.sum()) / self._steps[self.varying]
        variance = self._family.compute_zero_variance(self._informative)
        curvature = self.varying.size * variance * np.minimum(sds, _MAX_SD) ** 2
        narrowing = (1 + WEAK_SDS**2 * curvature) ** -0.5
        factor = update_square_factor(columns[:0], columns / lengths)
        return WEAK_SDS * narrowing * compute_inflations(factor, rounding), narrowing

    def compute_weak_scales(self, prior: GlmPrior) -> Array:
        """Return weakly informative sds, which widen smoothly with a pilot fit's coefficients.

        A normal prior would shrink a large coefficient too much. The widening has the effect of
        one EM step for a Student-t prior (Gelman, Jakulin, Pittau and Su, 2008).
        """
        if not self.varying.size:
            return self._divide_by_steps(1.0)
        multiples, narrowing = self._compute_base_multiples()
        pilot = self._set_scales(prior, multiples)
        start, penalty = start_search(self._create_likelihood(prior), pilot)
        mode = find_mode(start, penalty, LOOSE_TOLERANCE)
        self.pilot, offsets = mode.expansion, mode.point - penalty.mean
        # The root mean square over a multinomial model's predictors treats its classes alike.
        estimates = np.sqrt(np.mean(offsets[prior.list_coef_indices(self.varying)] ** 2, axis=0))
        widening = np.maximum(narrowing, _MIN_PILOT_WEIGHT) * estimates * self._steps[self.varying]
        return self._divide_by_steps(np.hypot(multiples, widening))

    def compute_evidence_scales(self, prior: GlmPrior) -> Array:
        """Return one scale for a step of any feature: the mean of its log under its posterior.

        The hyperprior is a standard normal on the log scale, which keeps separated data stable.
        """
        log_evidences = profile_shared_scale(
            self._create_likelihood(prior),
            self._set_scales(prior, 1.0),
            prior.list_coef_indices(self.varying),
            _LOG_SHARED_SCALES,
        )
        probabilities = special.softmax(log_evidences - _LOG_SHARED_SCALES**2 / 2)
        return self._divide_by_steps(np.exp(probabilities @ _LOG_SHARED_SCALES))

    def compute_wide_scales(self, prior: GlmPrior) -> Array:
        """Return the shared scale of highest evidence, widened for features that clearly matter.

        Those have an unshrunk estimate beyond the universal threshold, √(2 log count) sds, which
        none is likely to reach if the shared scale suits it. The excess is added to its variance.
        """
        indices = prior.list_coef_indices(self.varying)
        log_scale, mode = maximize_shared_scale(
            self._create_likelihood(prior),
            self._set_scales(prior, 1.0),
            indices,
            _LOG_SHARED_SCALES,
        )
        self.pilot, (mean, sd) = mode.expansion, mode.penalty
        diagonal = Hessian(mode.expansion, sd).diagonal[indices]
        # The fraction of each estimate that the prior leaves, given the other coefficients.
        fractions = np.maximum(1 - 1 / (diagonal * sd[indices] ** 2), ROUNDING)
        squares = ((mode.point - mean)[indices] / fractions) ** 2
        excess = np.mean(squares - 2 * np.log(indices.size + 1) * sd[indices] ** 2 / fractions, 0)
        widening = np.sqrt(np.maximum(excess, 0)) * self._steps[self.varying]
        return self._divide_by_steps(np.hypot(np.exp(log_scale), widening))
