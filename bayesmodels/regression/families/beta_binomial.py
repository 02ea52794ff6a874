"""Successes in a number of trials whose probability varies between rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np
from scipy import special

from bayesmodels.core.equations import format_call, format_symbol
from bayesmodels.regression.families.base import (
    Family,
    Outcomes,
    Parameters,
    PymcDistribution,
    RowData,
)
from bayesmodels.regression.families.binomial import Binomial, compute_log_binomial_coefficient
from bayesmodels.runtime.arrays import TINY, Array, Values

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

_MIN_DISPERSION = 1e-30  # stands for 0, where the MLE may lie
_MIN_STIRLING_ARGUMENT = 1000
_MAX_SUMMED_TERMS = 32
_NODES, _WEIGHTS = special.roots_hermitenorm(8)


def _compute_log_rising(x: Array, count: Array | float) -> Array:
    """Return log Γ(x + count) - log Γ(x), by Stirling's series where those cancel."""
    direct = special.gammaln(x + count) - special.gammaln(x)
    if np.max(x) < _MIN_STIRLING_ARGUMENT:
        return direct
    series = (x - 0.5) * np.log1p(count / x) + count * (np.log(x + count) - 1)
    return np.where(x < _MIN_STIRLING_ARGUMENT, direct, series + (1 / (x + count) - 1 / x) / 12)


def _compute_shapes(eta: Array, dispersion: Array) -> list[Array]:
    return [np.maximum(special.expit(sign * eta) / dispersion, TINY) for sign in (1, -1)]


def _sum_lower_tail(y: Array, trials: Array, a: Array, b: Array) -> Array:
    term, total = np.exp(_compute_log_rising(b, trials) - _compute_log_rising(a + b, trials)), 0 * y
    for k in range(int(y.max(initial=-1)) + 1):
        total += term * (k <= y)
        term *= (k < y) * (trials - k) * (a + k) / ((k + 1) * (b + np.maximum(trials - k - 1, 1)))
    return total


def _compare_betas(a: Array, b: Array, other_a: Array, other_b: Array) -> Array:
    """Return P(other < Beta(a, b)), by quadrature over the latter's nearly normal log odds."""
    offsets = _NODES[:, None] * np.sqrt(1 / a + 1 / b)
    log_densities = a * offsets - (a + b) * np.log1p(a / (a + b) * np.expm1(offsets))
    weights = special.softmax(log_densities + (np.log(_WEIGHTS) + _NODES**2 / 2)[:, None], axis=0)
    cdfs = special.betainc(other_a, other_b, special.expit(np.log(a / b) + offsets))
    return (weights * cdfs).sum(axis=0)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """A row's probability is Beta(p / dispersion, (1 - p) / dispersion), where p = expit(η)."""

    # The binomial's shortcuts do not apply.
    compute_information = Family.compute_information
    sum_log_kernel = Family.sum_log_kernel
    sum_log_normalizer = Family.sum_log_normalizer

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
        (a, b), trials = _compute_shapes(eta, parameters[0]), self.get_size(row_data)
        logs = _compute_log_rising(a, y) + _compute_log_rising(b, trials - y)
        logs -= _compute_log_rising(1 / parameters[0], trials)
        return logs + compute_log_binomial_coefficient(y, trials)

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        shapes = (
            f"{format_call('logistic', eta)} / {format_symbol('dispersion')}"
            for eta in (r"\eta_i", r"-\eta_i")
        )
        trials = format_symbol("trials", "i") if "trials" in arguments else 1
        return format_call("BetaBinomial", trials, *shapes)

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        alpha, beta = (pm.math.sigmoid(sign * eta) / parameters[0] for sign in (1, -1))
        trials = row_data["trials"].astype("int64") if "trials" in row_data else 1
        return pm.BetaBinomial, {"n": trials, "alpha": alpha, "beta": beta}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        if np.max(parameters[0]) <= _MIN_DISPERSION:
            return super().compute_cdf(y, eta, (), row_data)
        y, n, a, b = np.broadcast_arrays(
            1.0 * y, self.get_size(row_data), *_compute_shapes(eta, parameters[0])
        )
        cdf, is_high = np.empty(y.shape), n - y <= np.minimum(y, _MAX_SUMMED_TERMS)
        is_low = ~is_high & (y < _MAX_SUMMED_TERMS)
        # y or less is the event that the probability is below a Beta(y + 1, n - y) variable.
        with np.errstate(divide="ignore"):
            is_narrow = ~(is_low | is_high) & (1 / a + 1 / b < 1 / (y + 1) + 1 / (n - y))
        for mask, is_complement, function, arguments in (
            (is_low, False, _sum_lower_tail, (y, n, a, b)),
            (is_high, True, _sum_lower_tail, (n - y - 1, n, b, a)),
            (is_narrow, True, _compare_betas, (a, b, y + 1, n - y)),
            (~(is_low | is_high | is_narrow), False, _compare_betas, (y + 1, n - y, a, b)),
        ):
            if mask.any():
                values = function(*(argument[mask] for argument in arguments))
                cdf[mask] = 1 - values if is_complement else values
        return cdf

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        correlation = parameters[0] / (1 + parameters[0])
        inflation = 1 + (self.get_size(row_data) - 1) * correlation
        return inflation * super().compute_variance(mean, (), row_data)

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        probabilities = rng.beta(*_compute_shapes(eta, parameters[0]))
        return rng.binomial(np.asarray(self.get_size(row_data), np.int64), probabilities)

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        (a, b), trials = _compute_shapes(eta, parameters[0]), self.get_size(outcomes.row_data)
        by_a, by_b, by_total = (
            x * (special.psi(x + count) - special.psi(x))
            for x, count in ((a, outcomes.y), (b, trials - outcomes.y), (1 / parameters[0], trials))
        )
        return [(b * by_a - a * by_b) / (a + b), by_total - by_a - by_b]

    @property
    @override
    def boundary_family(self) -> Binomial:
        return Binomial()

    @override
    def compute_boundary_scores(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> Array:
        y, trials = outcomes.y, self.get_size(outcomes.row_data)
        pairs = y * (y - 1) / special.expit(eta) + (trials - y) * (trials - y - 1) / special.expit(
            -eta
        )
        return (pairs - trials * (trials - 1)) / 2
