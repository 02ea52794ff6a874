"""Overdispersed counts: Poisson with a gamma-distributed rate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np
from scipy import special

from bayesmodels.core.equations import format_call, format_symbol
from bayesmodels.regression.families.base import Outcomes, Parameters, PymcDistribution, RowData
from bayesmodels.regression.families.links import compute_softplus
from bayesmodels.regression.families.poisson import MAX_DRAWN_MEAN, Poisson, compute_log_exposure
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

_MIN_DISPERSION = 1e-30  # stands for 0, where the MLE may lie
_MIN_FAST_DISPERSION = 1e-3  # the kernel divides the rounding error of log(1 + x) by it
_MAX_SUMMED_COUNT = 100  # up to it, a sum is faster than the incomplete beta function
_MAX_LOG_ODDS = 80  # exp of it is finite in float32
_INTERPOLATION_LOG_ACCURACY = 32  # the interpolated normalizer has an error of exp(-32)


def _compute_log_normalizer(y: Array, dispersion: Array) -> Array:
    return -special.betaln(y + 1, 1 / dispersion) - np.log(y + 1 / dispersion)


def _compute_beta_cdf(y: Array, mean: Array, dispersion: Array) -> Array:
    return special.betainc(1 / dispersion, y + 1, 1 / (1 + dispersion * mean))


@np.errstate(divide="ignore", over="ignore")
def _sum_masses(y: Array, mean: Array, dispersion: Array) -> Array:
    """Sum the probabilities of 0 to y, by their recurrence. The last axis is the row."""
    order = np.argsort(y)
    y, mean, dispersion = y[order], mean.T[order], dispersion.T[order]
    ratio = 1 / (1 / mean + dispersion)
    term = np.exp(-np.log1p(dispersion * mean) / dispersion)
    total, increment = term.copy(), ratio * dispersion
    for count, first in enumerate(y.searchsorted(np.arange(y.max(initial=0)), "right"), 1):
        active = term[first:]
        active *= ratio[first:]
        active /= count
        total[first:] += active
        ratio[first:] += increment[first:]
    return np.minimum(total[order.argsort()].T, 1)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """y has the mean exposure * exp(η), and the variance mean + dispersion * mean²."""

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return ("dispersion",)

    @override
    def get_parameters(self, values: Values) -> list[Array]:
        return [np.maximum(values["dispersion"], _MIN_DISPERSION)]

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        (dispersion,) = parameters
        log_odds = eta + compute_log_exposure(row_data) + np.log(dispersion)
        kernel = y * log_odds - (y + 1 / dispersion) * compute_softplus(log_odds)
        return kernel + _compute_log_normalizer(y, dispersion)

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        size = f"1 / {format_symbol('dispersion')}"
        return format_call("NegativeBinomial", self._format_mean(arguments), size)

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        mean = self.get_size(row_data) * pm.math.exp(eta)
        return pm.NegativeBinomial, {"mu": mean, "alpha": 1 / parameters[0]}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        (dispersion,) = parameters
        if np.max(dispersion) <= _MIN_DISPERSION:
            return super().compute_cdf(y, eta, (), row_data)
        mean = self.compute_mean(eta, (), row_data)
        if np.ndim(y) != 1 or y.shape != mean.shape[-1:]:
            return _compute_beta_cdf(y, mean, dispersion)
        mean, dispersion = np.broadcast_arrays(mean, dispersion)
        cdf, is_small = np.empty(mean.shape), (y >= 0) & (y <= _MAX_SUMMED_COUNT)
        for mask, function in ((is_small, _sum_masses), (~is_small, _compute_beta_cdf)):
            cdf[..., mask] = function(y[mask], mean[..., mask], dispersion[..., mask])
        return cdf

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return mean + parameters[0] * mean**2

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        mean = np.minimum(self.compute_mean(eta, (), row_data), MAX_DRAWN_MEAN)
        mean *= rng.gamma(1 / parameters[0], parameters[0], mean.shape)
        return rng.poisson(np.minimum(mean, MAX_DRAWN_MEAN))

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        (dispersion,), (counts, indices) = parameters, outcomes.unique_y
        mean, shape = self.compute_mean(eta, (), outcomes.row_data), 1 / dispersion
        score = (outcomes.y - mean) / (1 + dispersion * mean)
        digammas = (special.psi(shape) - special.psi(counts + shape))[..., indices]
        return [score, score + shape * (np.log1p(dispersion * mean) + digammas)]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        (dispersion,), (counts, indices) = parameters, outcomes.unique_y
        score, dispersion_score = self.compute_scores(outcomes, eta, parameters)
        mean, shape = self.compute_mean(eta, (), outcomes.row_data), 1 / dispersion
        damping = 1 / (1 + dispersion * mean)
        information = (1 + dispersion * outcomes.y) * mean * damping**2
        trigammas = (special.zeta(2, shape) - special.zeta(2, counts + shape))[..., indices]
        curvature = information - 2 * mean * damping + dispersion_score - score
        mixed = dispersion * mean * damping * score
        return [[information], [mixed, curvature + trigammas * shape**2]]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        (dispersion,), events = parameters, outcomes.weights * outcomes.y
        eta += np.log(dispersion)
        if outcomes.row_data:
            eta += compute_log_exposure(outcomes.row_data)
        total = eta @ events
        if (
            eta.dtype == float
            or dispersion.min() < _MIN_FAST_DISPERSION
            or eta.max() > _MAX_LOG_ODDS
        ):
            softplus = compute_softplus(eta)
        else:  # less precise than log1p, but vectorized on more processors
            softplus = np.log(np.add(np.exp(eta, out=eta), 1, out=eta), out=eta)
        return total - softplus @ events - softplus @ outcomes.weights / dispersion[..., 0]

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        (counts, indices), log_dispersion = outcomes.unique_y, np.log(parameters[0][..., 0])
        weights = np.bincount(indices, outcomes.weights)

        def sum_at(logs: Array) -> Array:
            return _compute_log_normalizer(counts, np.exp(logs)[..., None]) @ weights

        if 0 < (width := np.ptp(log_dispersion)) < np.inf:
            # The sum is analytic within π of the real line, so a low degree is accurate.
            degree = 2 + int(_INTERPOLATION_LOG_ACCURACY / np.arcsinh(2 * np.pi / width))
            if 4 * degree < log_dispersion.size:
                domain = log_dispersion.min(), log_dispersion.max()
                return np.polynomial.Chebyshev.interpolate(sum_at, degree, domain)(log_dispersion)
        return sum_at(log_dispersion)

    @property
    @override
    def boundary_family(self) -> Poisson:
        return Poisson()

    @override
    def compute_boundary_scores(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> Array:
        residuals = outcomes.y - self.compute_mean(eta, (), outcomes.row_data)
        return (residuals**2 - outcomes.y) / 2
