"""Normal, Student-t or Laplace noise added to the linear predictor."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np

from bayesmodels.core.equations import format_call, format_symbol, format_value
from bayesmodels.distributions.standard import LAPLACE, StandardDistribution, StudentT
from bayesmodels.regression.families.base import (
    NOISE_ARGUMENTS,
    Family,
    Parameters,
    PymcDistribution,
    RowData,
    get_noise_factor,
)
from bayesmodels.regression.families.links import IDENTITY
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

_MIN_COMPONENT_WIDTH = 0.1  # as a fraction of the posterior sd of η


@dataclass(frozen=True)
class AdditiveNoise(Family):
    """y = η + sigma * noise, where `sigma` is a variable unless `known_sigma` fixes it."""

    noise: StandardDistribution
    known_sigma: float | None = None

    link = IDENTITY
    predictor_name = "y"

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return () if self.known_sigma else ("sigma",)

    @override
    def get_parameters(self, values: Values) -> list[Array]:
        return [np.asarray(self.known_sigma or values["sigma"])]

    @override
    def validate_row_data(self, row_data: RowData) -> None:
        if row_data.keys() >= set(NOISE_ARGUMENTS):
            raise ValueError("Pass variance_weight or standard_error, not both.")
        for name in row_data.keys() & NOISE_ARGUMENTS:
            if (is_invalid := ~(np.isfinite(values := row_data[name]) & (values > 0))).any():
                raise ValueError(
                    f"{name} must be finite and positive, but holds {values[is_invalid][0]:g}."
                )

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        return self.noise.compute_scaled_log_pdf(
            y - eta, parameters[0] * get_noise_factor(row_data)
        )

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        scale = format_value(self.known_sigma or r"\sigma")
        if "standard_error" in arguments:
            scale = format_symbol("standard_error", "i")
        elif "variance_weight" in arguments:
            scale += rf" / \sqrt{{{format_symbol('variance_weight', 'i')}}}"
        if isinstance(self.noise, StudentT):
            return format_call("StudentT", self.noise.df, r"\eta_i", scale)
        return format_call("Laplace" if self.noise is LAPLACE else "Normal", r"\eta_i", scale)

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        scale = parameters[0] * get_noise_factor(row_data)
        if isinstance(self.noise, StudentT):
            return pm.StudentT, {"nu": self.noise.df, "mu": eta, "sigma": scale}
        if self.noise is LAPLACE:
            return pm.Laplace, {"mu": eta, "b": scale}
        return pm.Normal, {"mu": eta, "sigma": scale}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        return self.noise.cdf((y - eta) / (parameters[0] * get_noise_factor(row_data)))

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return self.noise.variance * (parameters[0] * get_noise_factor(row_data)) ** 2

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        return eta + parameters[0] * get_noise_factor(row_data) * self.noise.draw(eta.shape, rng)

    @override
    def widen_components(
        self, parameters: Parameters, variance: Array, row_data: RowData
    ) -> tuple[Parameters, Array]:
        sigma, factor = parameters[0], get_noise_factor(row_data)
        min_sigma = _MIN_COMPONENT_WIDTH * np.sqrt(variance) / factor
        if min_sigma.max() <= sigma.min():
            return parameters, variance
        widened = np.maximum(sigma, min_sigma)
        return [widened], variance - factor**2 * (widened**2 - sigma**2).mean(axis=0)
