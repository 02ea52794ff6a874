"""A weighted sample that replaces the rows of a table too tall to keep, found in a few passes.

At a point near the mode, the sample has exactly the table's log likelihood, gradient and diagonal
of the Hessian. So it has the table's posterior, apart from the sampling error of the correlations.
Rows are selected by their leverage on those sums, and their weights are then calibrated to them
(Deville and Särndal, 1992).
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.regression.laplace.likelihood import Expansion, Likelihood, compute_gram
from bayesmodels.regression.laplace.posterior import GlmPosterior
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.statistics.distinct_rows import DistinctRows
from bayesmodels.regression.statistics.glm import GlmStatistics, merge_rows
from bayesmodels.regression.statistics.glm_rows import GlmRows
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import map_blocks

SAMPLE_ROW_COUNT = 200_000
_MAX_PASS_COUNT = 8
_MIN_EIGENVALUE = 1e-10  # of the terms' correlations; a row outside their span is always selected
_MIN_TERM_SCALE = 1e-100
_ADVICE = "Choose fewer columns, or fit a sample of the rows."


class Selection(NamedTuple):
    """Selected rows, their inclusion probabilities, and the sums that their weights must give."""

    rows: Array
    weights: Array
    probabilities: Array
    totals: Array


type Scanner = Callable[[GlmRows, int], list[Selection]]
"""Selects from a part of the table, given the index of its first row."""


class _Terms(NamedTuple):
    """Each row's terms in the sums to calibrate, with the likelihood's taken at `point`."""

    header: GlmStatistics
    prior: GlmPrior
    point: Array
    y_mean: float

    @np.errstate(all="ignore")
    def compute(self, block: DistinctRows) -> Array:
        """Return the terms, with the axes (term, row). The first ones keep y's fingerprint."""
        if block.compressed is not None:
            block = block.replace_columns(block.compressed.toarray())
        statistics, family = dataclasses.replace(self.header, distinct=block), self.prior.family
        outcomes, designs = (
            statistics.get_outcomes(family),
            self.prior.build_designs(statistics.block),
        )
        likelihood = Likelihood.from_designs(family, designs, outcomes)
        expansion, y = Expansion(likelihood, self.point), outcomes.y
        parameters = likelihood.compute_parameters(self.point)
        logs = family.compute_log_likelihood(y, expansion.eta, parameters, outcomes.row_data)
        leading = [np.ones(y.size), logs, y - self.y_mean, (y - self.y_mean) ** 2]
        leading += outcomes.row_data.values()
        leading += [y == index for index in range(3, family.class_count)]
        terms = np.empty((len(leading) + 2 * self.point.size, y.size))
        terms[: len(leading)] = leading
        gradients, curvatures = np.split(terms[len(leading) :], 2)
        for index, entries in enumerate(likelihood.slices):
            gradients[entries] = likelihood.designs[index].T
            np.square(gradients[entries], out=curvatures[entries])
            gradients[entries] *= expansion.scores[index]
            curvatures[entries] *= expansion.information[index][index]
        return terms


class _LeverageSampler(NamedTuple):
    """Inclusion probabilities in proportion to each row's leverage on the sums of the terms."""

    terms: _Terms
    whitening: Array
    rank: int

    @classmethod
    def from_sample(cls, sample: GlmStatistics, posterior: GlmPosterior) -> _LeverageSampler:
        """Estimate the terms' cross-products from a previous sample."""
        weights = sample.distinct.weights
        y_mean = float(np.average(sample.distinct.rows[:, -2], weights=weights))
        header = sample.extract_schema().statistics
        terms = _Terms(header, posterior.prior, posterior.mode.point, y_mean)
        gram = compute_gram(terms.compute(sample.distinct).T, weights)
        scales = np.maximum(np.sqrt(np.diag(gram)), _MIN_TERM_SCALE)
        values, axes = np.linalg.eigh(gram / scales / scales[:, None])
        whitening = (axes / np.sqrt(np.maximum(values, _MIN_EIGENVALUE))).T / scales
        return cls(terms, whitening, int(np.sum(values > _MIN_EIGENVALUE)))

    @np.errstate(all="ignore")
    def compute_probabilities(self, block: DistinctRows) -> tuple[Array, Array]:
        """Return the probabilities, and the whitened sums over the rows that may be left out."""
        whitened = self.whitening @ self.terms.compute(block)
        leverages = block.weights * np.einsum("ji,ji->i", whitened, whitened)
        # `fmin` selects a row whose terms are undefined, such as a hurdle's first zero.
        probabilities = np.fmin(leverages * (SAMPLE_ROW_COUNT / self.rank), 1)
        whitened[:, probabilities == 1] = 0
        return probabilities, whitened @ block.weights

    def calibrate_weights(self, selection: Selection) -> Array:
        """Return the weights nearest to the inverse probabilities that give the table's sums."""
        weights, is_random = selection.weights.copy(), selection.probabilities < 1
        random = DistinctRows(selection.rows[is_random], weights[is_random])
        whitened = self.whitening @ self.terms.compute(random)
        variances = random.weights**2 * (1 - selection.probabilities[is_random])
        errors = selection.totals - whitened @ random.weights
        multipliers = np.linalg.lstsq(compute_gram(whitened.T, variances), errors)[0]
        weights[is_random] += variances * (multipliers @ whitened)
        return weights


def _scan_part(
    header: GlmStatistics, sampler: _LeverageSampler | None, part: GlmRows, offset: int
) -> list[Selection]:
    """Select rows by `sampler`, or else uniformly. A row's random number depends on its index."""

    def scan_block(rows: slice) -> Selection | None:
        if not (block := part.read_aligned(rows, header)).weights.size:
            return None
        if sampler:
            probabilities, totals = sampler.compute_probabilities(block)
        else:
            probabilities = np.full(block.weights.size, min(SAMPLE_ROW_COUNT / header.n_rows, 1))
            totals = np.zeros(0)
        rng = np.random.Generator(np.random.PCG64(header.seed).advance(offset + rows.start))
        indices = np.flatnonzero(rng.random(probabilities.size) < probabilities)
        weights = block.weights[indices] / probabilities[indices]
        return Selection(block.rows[indices], weights, probabilities[indices], totals)

    width = 2 * header.distinct.rows.shape[1]
    return [selection for selection in map_blocks(scan_block, part.row_count, width) if selection]


def _concatenate(selections: Iterable[Selection]) -> Selection:
    rows, weights, probabilities, totals = zip(*selections, strict=True)
    return Selection(
        np.vstack(rows), np.hstack(weights), np.hstack(probabilities), np.sum(totals, axis=0)
    )


def _is_typical_draw(terms: _Terms, posterior: GlmPosterior) -> bool:
    """Return whether the terms' point is no further from the mode than a posterior draw is."""
    if terms.prior.family != posterior.family:
        return False
    step = posterior.prior.to_points(terms.prior.from_points(terms.point)) - posterior.mode.point
    return bool(np.sum((posterior.mode.root @ step) ** 2) < step.size)


def sample_tall_table(
    header: GlmStatistics,
    scan_parts: Callable[[Scanner], Iterable[Selection]],
    create_posterior: Callable[[GlmStatistics], GlmPosterior],
) -> GlmStatistics:
    """Return statistics whose rows are a calibrated sample of the table.

    `header` describes the whole table, and each call of `scan_parts` is one pass over it.
    """
    cause = f"A regression of {header.n_rows:,} rows, too many to keep,"
    limits.TALL_PARAMETERS.enforce(header.design.feature_indices.size, cause, _ADVICE)

    def build_statistics(rows: Array, weights: Array) -> GlmStatistics:
        distinct = merge_rows([DistinctRows.from_rows(rows, weights)])
        return dataclasses.replace(header, distinct=distinct, is_sample=True)

    selection = _concatenate(scan_parts(functools.partial(_scan_part, header, None)))
    posterior = create_posterior(sample := build_statistics(selection.rows, selection.weights))
    limits.TALL_PARAMETERS.enforce(posterior.prior.weight_count - 1, cause, _ADVICE)
    for _ in range(_MAX_PASS_COUNT):
        sampler = _LeverageSampler.from_sample(sample, posterior)
        selection = _concatenate(scan_parts(functools.partial(_scan_part, header, sampler)))
        is_positive = ((weights := sampler.calibrate_weights(selection)) > 0).all()
        sample = build_statistics(selection.rows, weights if is_positive else selection.weights)
        posterior = create_posterior(sample)
        if is_positive and _is_typical_draw(sampler.terms, posterior):
            return sample
    raise UndefinedError(f"{cause} did not converge in {_MAX_PASS_COUNT} passes. {_ADVICE}")
