"""The posterior predictive distribution of any family: a mixture with a component for each draw.

Where a row's components nearly coincide, a few of them give the same result, once their linear
predictors are rescaled to the mean and the variance of all draws.
"""

import functools
from collections.abc import Callable, Iterator
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.pareto import estimate_pareto_k
from bayesmodels.regression.families.base import Family, Outcomes, Parameters, RowData
from bayesmodels.regression.prediction.quantiles import find_quantiles
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime.arrays import Array

_SENSITIVITY_EDGES = (0.05, 0.3)
_DENSITY_COMPONENTS = (32, 512, np.inf)
_CDF_COMPONENTS = (32, 256, 1024)
_QUANTILE_COMPONENTS = (1024, np.inf, np.inf)
_LOO_COMPONENTS = (256, 1024, np.inf)  # enough for a tail to estimate Pareto k from
_MAX_SYMMETRIC_VARIANCE = 0.02  # below it, the median and the mean of η differ by about 0.003
_CACHE_CELLS = 2**15

type _Reducer = Callable[[Array, Array, Parameters, RowData], Array]
"""Maps one value for each row, η with the axes (component, row), and the rest to a row's result."""


def compute_log_mean_exp(logs: Array) -> Array:
    """Return the log of the mean of the exponentials along the first axis."""
    largest = np.nan_to_num(logs.max(axis=0), posinf=0, neginf=0)
    return largest + np.log(np.exp(logs - largest).mean(axis=0))


class PredictiveMixture(Marginals):
    """The distribution of y at some rows. `designs` multiply each linear predictor's weights."""

    def __init__(
        self, family: Family, draws: Draws, designs: list[Array], row_data: RowData
    ) -> None:
        self._family, self._draws, self._row_data = family, draws, row_data
        self._predictors = list(zip(designs, draws.predictors, strict=True))
        self._means = [rows @ part.mean for rows, part in self._predictors]
        self._eta = self._means[0]

    @functools.cached_property
    def _variances(self) -> list[Array]:
        return [part.compute_variances(rows) for rows, part in self._predictors]

    @functools.cached_property
    def _mean_variance(self) -> Array:
        """The summed variances of the predictors and log parameters that the mean depends on."""
        if self._family.has_simple_mean:
            return self._variances[0]
        return sum(self._variances, np.sum(self._draws.log_parameter_sds**2))

    @property
    def _typical_parameters(self) -> list[Array]:
        return [*self._means[1:], *self._draws.median_parameters]

    @np.errstate(all="ignore")
    def _compute_sensitivity(self, y: Array) -> Array:
        """Return how much the log likelihood of y varies over the posterior, to second order."""
        draws, outcomes = self._draws, Outcomes(y, self._row_data, np.ones(y.size))
        sds = np.array(np.broadcast_arrays(*np.sqrt(self._variances), *draws.log_parameter_sds))
        evaluate = functools.partial(
            self._family.compute_shifted_log_likelihood,
            outcomes,
            self._eta,
            self._typical_parameters,
        )
        center, sensitivity = evaluate(np.zeros(len(sds))), np.zeros(y.size)
        for axis in np.eye(len(sds)):
            above, below = evaluate(axis[:, None] * sds), evaluate(-axis[:, None] * sds)
            sensitivity += ((above - below) / 2) ** 2 + np.abs(above + below - 2 * center)
        if self._family.is_linear:
            return sensitivity
        return np.max([sensitivity, *self._variances], axis=0)

    @functools.cached_property
    def _cdf_sensitivity(self) -> Array:
        """The sensitivity at a typical outcome, so that one mixture serves a row's whole CDF."""
        mean = self._family.compute_mean(self._eta, self._typical_parameters, self._row_data)
        return self._compute_sensitivity(np.round(mean) if self._family.is_discrete else mean)

    @np.errstate(over="ignore", divide="ignore")
    def _reduce(
        self, reducer: _Reducer, values: Array, sensitivity: Array, counts: tuple[float, ...]
    ) -> Array:
        """Apply `reducer` to groups of rows, with more components where `sensitivity` is higher.

        The last axis of `values`, and of the result, is the row.
        """
        tiers, results = np.digitize(sensitivity, _SENSITIVITY_EDGES), np.empty(values.shape)
        for tier in np.flatnonzero(np.bincount(tiers)):
            members = np.flatnonzero(tiers == tier)
            offsets, thinned = self._draws.thin(counts[tier])
            step = max(_CACHE_CELLS // len(offsets), 1)
            for group in np.split(members, range(step, members.size, step)):
                row_data = {name: column[group] for name, column in self._row_data.items()}
                variances = [variance[group] for variance in self._variances]
                parameters, variances[0] = self._family.widen_components(
                    list(thinned.T[..., None]), variances[0], row_data
                )
                eta, *others = self._compute_components(offsets, group, variances)
                arguments = eta, [*others, *parameters], row_data
                results[..., group] = reducer(values[..., group], *arguments)
        return results

    def _compute_components(
        self, offsets: Array, rows: Array, variances: list[Array]
    ) -> Iterator[Array]:
        """Yield each predictor at some centered draws, with its mean and these variances."""
        for index, part in enumerate(np.split(offsets, self._draws.splits, axis=1)):
            design = self._predictors[index][0][rows]
            # NumPy broadcasts faster along a long contiguous axis.
            values = (design @ part.T).T if len(part) > rows.size else part @ design.T
            variance = np.einsum("ij,ij->j", values, values) / len(values)
            values *= np.sqrt(variances[index] / np.where(variance > 0, variance, 1))
            values += self._means[index][rows]
            yield values

    def _reduce_each(self, reducer: _Reducer, argument: ArrayLike) -> Array:
        """Apply `reducer` to each row's mixture for the CDF, along the argument's leading axes."""

        def loop(values: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            flat = values.reshape(-1, values.shape[-1])
            return np.reshape([reducer(v, eta, parameters, row_data) for v in flat], values.shape)

        values = np.asarray(argument, float) + np.zeros(self._eta.size)
        return self._reduce(loop, values, self._cdf_sensitivity, _CDF_COMPONENTS)

    @functools.cached_property
    def _median_eta(self) -> Array:
        medians, is_wide = self._eta.copy(), self._variances[0] > _MAX_SYMMETRIC_VARIANCE
        if is_wide.any():
            quantiles = self._draws.compute_quantiles(
                self._predictors[0][0][is_wide], np.array([0.5])
            )
            medians[is_wide] = quantiles[0]
        return medians

    def _create_mean_buffer(self, *shape: int) -> Array:
        class_count = self._family.class_count
        return np.empty((*shape, *[class_count] * bool(class_count), self._eta.size))

    @override
    def mean(self) -> Array:
        """Return the posterior mean of the expected outcome, or under a log link its median.

        For a categorical y, that is each class's probability, with the axes (class, row).
        """
        family = self._family
        if family.is_linear:
            return self._eta
        if family.link.uses_median and family.has_simple_mean:
            return family.compute_mean(self._median_eta, (), self._row_data)

        def average(_: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            means = family.compute_mean(eta, parameters, row_data)
            if not family.link.uses_median:
                return means.mean(axis=-2)
            is_symmetric = len(means) <= _DENSITY_COMPONENTS[0]  # on the log scale
            return np.exp(np.log(means).mean(axis=0)) if is_symmetric else np.median(means, axis=0)

        buffer = self._create_mean_buffer()
        return self._reduce(average, buffer, self._mean_variance, _DENSITY_COMPONENTS)

    def compute_mean_quantiles(self, q: Array) -> Array:
        """Return quantiles of the expected outcome, on a new first axis."""

        def select(_: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            means = np.sort(self._family.compute_mean(eta, parameters, row_data).swapaxes(-1, -2))
            return np.moveaxis(means[..., np.rint(q * (len(eta) - 1)).astype(int)], -1, 0)

        buffer = self._create_mean_buffer(q.size)
        return self._reduce(select, buffer, self._mean_variance, _QUANTILE_COMPONENTS)

    @override
    def std(self) -> Array:
        """Return the predictive sd; under a log link, by the delta method at the median."""
        family = self._family
        if family.link.uses_median:
            mean = self.mean()
            noise = family.compute_variance(mean, self._typical_parameters, self._row_data)
            return np.sqrt(noise + mean**2 * self._variances[0])

        def compute_total(_: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            means = family.compute_mean(eta, parameters, row_data)
            noise = family.compute_variance(means, parameters, row_data)
            return means.var(axis=0) + noise.mean(axis=0)

        sensitivity = self._cdf_sensitivity
        return np.sqrt(self._reduce(compute_total, self._eta, sensitivity, _DENSITY_COMPONENTS))

    def _average_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        logs = self._family.compute_log_likelihood(y, eta, parameters, row_data)
        return compute_log_mean_exp(logs)

    def log_pdf(self, y: Array) -> Array:
        """Return the log probability or density of each row's y, however far in the tail."""
        sensitivity = self._compute_sensitivity(y := np.asarray(y, float))
        return self._reduce(self._average_likelihood, y, sensitivity, _DENSITY_COMPONENTS)

    @override
    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self._reduce_each(self._average_likelihood, x))

    @override
    def cdf(self, x: ArrayLike) -> Array:
        def average(y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            return self._family.compute_cdf(y, eta, parameters, row_data).mean(axis=0)

        if self._family.is_discrete:
            return np.greater_equal(x, 0) * self._reduce_each(average, np.floor(np.maximum(x, 0)))
        return self._reduce_each(average, x)

    @override
    def ppf(self, q: ArrayLike) -> Array:
        return self._reduce_each(functools.partial(find_quantiles, self._family), q)

    def compute_loo(self, y: Array, min_effective_fraction: float) -> Array:
        """Return each fitted row's log predictive given the others, and its Pareto k, as two rows.

        The draws are reweighted. The log is NaN where a smaller fraction of them stays effective.
        """

        def reweight(ys: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
            log_ratios = -self._family.compute_log_likelihood(ys[0], eta, parameters, row_data)
            first, second = compute_log_mean_exp(log_ratios), compute_log_mean_exp(2 * log_ratios)
            is_reliable = 2 * first - second > np.log(min_effective_fraction)
            return np.array([np.where(is_reliable, -first, np.nan), estimate_pareto_k(log_ratios)])

        sensitivity = self._compute_sensitivity(y := np.asarray(y, float))
        return self._reduce(reweight, np.array([y, y]), sensitivity, _LOO_COMPONENTS)
