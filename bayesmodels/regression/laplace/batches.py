"""The log likelihood at thousands of points at once, with the shape (draws, variables).

Each approximation is used only if it matches the exact value at some trial points.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.regression.families.base import Outcomes
from bayesmodels.regression.laplace.likelihood import Expansion, Likelihood, compute_gram
from bayesmodels.regression.laplace.newton import Mode
from bayesmodels.regression.row_sample import sample_rows
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import map_blocks

_MIN_SAMPLE_SIZE = 160
_MIN_FLOAT32_ROW_COUNT = 128
_CACHE_CELLS = 2**16
_FLOAT32_TOLERANCE = 0.02  # nats
_SAMPLE_SIZE_FACTOR = 400  # moves a posterior mean by at most a fifth of its Monte Carlo error
_SAMPLE_TOLERANCE = 0.04  # nats, times the root of the number of variables
_STRATIFICATION_GAIN = 16  # in sample size; `is_accurate` tests the result


def cast_to_float32(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood with its rows in float32."""
    outcomes = likelihood.outcomes
    y, weights = outcomes.y.astype(np.float32), outcomes.weights.astype(np.float32)
    designs = likelihood.map_designs(lambda design: design.astype(np.float32))
    row_data = {name: values.astype(np.float32) for name, values in outcomes.row_data.items()}
    return Likelihood(likelihood.family, designs, Outcomes(y, row_data, weights))


class FullBatch:
    """The log likelihood of all rows, in float32 where that is accurate at the trial points."""

    def __init__(self, likelihood: Likelihood, trial_points: Array | None = None) -> None:
        self._exact = self._likelihood = likelihood
        if trial_points is not None and likelihood.row_count > _MIN_FLOAT32_ROW_COUNT:
            exact = self.compute_log_likelihoods(trial_points)
            self._likelihood = cast_to_float32(likelihood)
            errors = self.compute_log_likelihoods(trial_points) - exact
            if not np.abs(errors).max() < _FLOAT32_TOLERANCE:
                self._likelihood = likelihood

    def compute_log_likelihoods(self, points: Array) -> Array:
        """Return the log likelihood at each point."""
        likelihood = self._likelihood
        cast = np.asfortranarray(points, likelihood.design.dtype)

        @np.errstate(all="ignore")
        def sum_block(rows: slice) -> Array:
            block = likelihood.take_cached(rows)
            eta, parameters = block.compute_eta(cast), block.compute_parameters(cast)
            return block.family.sum_log_kernel(block.outcomes, eta, parameters)

        totals = map_blocks(sum_block, likelihood.row_count, max(len(points), 64))
        return sum(totals, np.zeros(len(points))) + self._exact.sum_log_normalizer(points)

    def compute_gradients(self, points: Array) -> Array:
        """Return the gradient at each point, to the precision that a sampler's proposal needs."""
        # The derivatives by auxiliary parameters cancel too much for float32.
        likelihood = self._exact if self._exact.family.parameter_names else self._likelihood
        cast = np.asfortranarray(points, likelihood.design.dtype)
        gradients = np.zeros(points.shape, order="F")
        step = max(_CACHE_CELLS // len(points), 1)
        for start in range(0, likelihood.row_count, step):
            block = likelihood.take_cached(slice(start, start + step))
            eta, parameters = block.compute_eta(cast), block.compute_parameters(cast)
            gradients += block.sum_scores(
                block.family.compute_scores(block.outcomes, eta, parameters)
            )
        return gradients


class SampledBatch(NamedTuple):
    """The log likelihood of a weighted sample of the rows, plus a quadratic control variate.

    Across the posterior of a tall table each row's term is nearly quadratic, so the sample has to
    estimate only the small remainder.
    """

    sample: FullBatch
    center: Array
    value: float
    gradient: Array
    information: Array

    @classmethod
    def from_mode(
        cls, mode: Mode, trial_points: Array, strata: Array | None = None
    ) -> SampledBatch | None:
        """Sample the rows, or return None if the sample would need most of them."""
        expansion, (eta_variances, *others) = mode.expansion, mode.variances
        likelihood, weights = expansion.likelihood, expansion.likelihood.outcomes.weights
        further_count, information = likelihood.family.predictor_count - 1, expansion.information
        # A predictor's information bounds its third derivative, but not an auxiliary parameter's.
        total_variances = sum(others[further_count:], eta_variances)
        bounds = np.abs(information[0][0]) + (len(others) > further_count) * np.abs(
            expansion.scores[0]
        )
        magnitudes = weights * bounds * total_variances * np.sqrt(total_variances)
        for row, variances in zip(information[1:], others[:further_count], strict=False):
            magnitudes += weights * np.abs(row[-1]) * variances**1.5 * np.exp(variances)
        count = max(_SAMPLE_SIZE_FACTOR * magnitudes.sum() ** 2 / mode.point.size, _MIN_SAMPLE_SIZE)
        count = count if strata is None else count / _STRATIFICATION_GAIN
        multipliers = sample_rows(magnitudes, count, expansion.eta, total_variances, strata)
        if 2 * (selected := np.flatnonzero(multipliers)).size > weights.size:
            return None
        sample = FullBatch(likelihood.reweight(weights * multipliers).take(selected), trial_points)
        remainder = likelihood.reweight(weights * (1 - multipliers))
        return cls(sample, mode.point, *_fit_quadratic(remainder, mode.point, eta_variances))

    def compute_log_likelihoods(self, points: Array) -> Array:
        """Return the log likelihood at each point."""
        steps = points - self.center
        changes = np.einsum("ij,ij->i", steps, self.gradient - steps @ self.information / 2)
        return self.sample.compute_log_likelihoods(points) + self.value + changes

    def is_accurate(self, likelihood: Likelihood, points: Array) -> bool:
        """Return whether this matches the log likelihood of all rows at these typical points."""
        exact = FullBatch(likelihood).compute_log_likelihoods(points)
        errors = self.compute_log_likelihoods(points) - exact
        return bool(np.abs(errors).max() < _SAMPLE_TOLERANCE * np.sqrt(self.center.size))

    def compute_gradients(self, points: Array) -> Array:
        """Return the gradient at each point."""
        quadratic = self.gradient - (points - self.center) @ self.information
        return self.sample.compute_gradients(points) + quadratic


def _fit_quadratic(
    likelihood: Likelihood, center: Array, variances: Array
) -> tuple[float, Array, Array]:
    """Return the value, gradient and negative Hessian of the best quadratic near `center`.

    They are averaged one sd to either side of each row's η, which leaves posterior means unbiased.
    """
    sds, eta_slice = np.sqrt(variances), likelihood.slices[0]
    low, high = (Expansion(likelihood, center, shift=shift) for shift in (-sds, sds))
    sides = (likelihood.sum_auxiliary_information(side.information) for side in (low, high))
    information = np.add(*sides) / 2
    weights = likelihood.outcomes.weights * (low.information[0][0] + high.information[0][0]) / 2
    information[eta_slice, eta_slice] = compute_gram(likelihood.design, weights)
    value = (low.value + high.value + weights @ variances) / 2
    return value, (low.gradient + high.gradient) / 2, information


@np.errstate(all="ignore")
def select_batch(mode: Mode, trial_points: Array) -> FullBatch | SampledBatch:
    """Return the fastest accurate evaluator. The trial points are draws with doubled sds."""
    likelihood = mode.expansion.likelihood
    is_tall = likelihood.row_count > 2 * _MIN_SAMPLE_SIZE
    sampled = SampledBatch.from_mode(mode, trial_points) if is_tall else None
    if sampled and sampled.is_accurate(likelihood, (mode.point + trial_points) / 2):
        return sampled
    return FullBatch(likelihood, trial_points)
