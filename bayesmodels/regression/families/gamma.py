"""Positive amounts with a constant coefficient of variation, with a log link."""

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
    validate_positive,
)
from bayesmodels.regression.families.links import LOG
from bayesmodels.runtime.arrays import TINY, Array

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor


_MIN_STIRLING_SHAPE = 200


def _compute_log_constant(shape: Array) -> Array:
    """Return shape * (log(shape) - 1) - log Γ(shape), by Stirling's series where those cancel."""
    series = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape) + shape**-3.0 / 360
    direct = shape * (np.log(shape) - 1) - special.gammaln(shape)
    return np.where(shape < _MIN_STIRLING_SHAPE, direct, series)


@dataclass(frozen=True)
class Gamma(Family):
    """y has the mean exp(η), and the variance mean² / shape."""

    link = LOG
    predictor_name = "the log mean"

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return ("shape",)

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        return validate_positive(y, display_name)

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        (shape,), log_y = parameters, np.log(y)
        residual = log_y - eta
        return shape * (residual - np.expm1(residual)) + _compute_log_constant(shape) - log_y

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        shape = format_symbol("shape")
        return format_call("Gamma", shape, rf"{shape} / \exp(\eta_i)")

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        return pm.Gamma, {"alpha": parameters[0], "beta": parameters[0] * pm.math.exp(-eta)}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        return special.gammainc(parameters[0], parameters[0] * y * np.exp(-eta))

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return mean**2 / parameters[0]

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        return np.maximum(rng.gamma(parameters[0], np.exp(eta) / parameters[0]), TINY)

    @override
    def compute_observation_sd(self, parameters: Parameters) -> float:
        return float(parameters[0].item() ** -0.5)

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        (shape,), residual = parameters, np.log(outcomes.y) - eta
        excess = np.expm1(residual)
        return [shape * excess, shape * (residual - excess + np.log(shape) - special.psi(shape))]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        (shape,), (score, shape_score) = parameters, self.compute_scores(outcomes, eta, parameters)
        curvature = shape * (shape * special.zeta(2, shape) - 1)
        return [[score + shape], [-score, curvature - shape_score]]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        residual = np.subtract(np.log(outcomes.y), eta, out=eta)
        return parameters[0][..., 0] * ((residual - np.expm1(residual)) @ outcomes.weights)

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        constant = _compute_log_constant(parameters[0][..., 0])
        return outcomes.weights.sum() * constant - outcomes.weights @ np.log(outcomes.y)
