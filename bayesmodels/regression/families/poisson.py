"""Counts of events in an exposure, with a log link."""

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
from bayesmodels.regression.families.links import LOG
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.targets.count import validate_counts

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

MAX_DRAWN_MEAN = 1e18  # the limit of NumPy's Poisson generator
_MAX_COUNT = 1e12  # above it, rounding in the log likelihood exceeds the noise


def compute_log_exposure(row_data: RowData) -> Array | float:
    """Return the offset that the exposure adds to η. It is finite at an exposure of 0."""
    return np.log(np.maximum(row_data["exposure"], TINY)) if "exposure" in row_data else 0.0


@dataclass(frozen=True)
class Poisson(Family):
    """y ~ Poisson(exposure * exp(η))."""

    link = LOG
    predictor_name = "the log rate"
    is_discrete = True
    row_arguments = ("exposure",)
    size_argument = "exposure"
    separation_description = "zeros from the other counts"

    @override
    def validate_row_data(self, row_data: RowData) -> None:
        exposure = np.atleast_1d(self.get_size(row_data))
        if (is_invalid := ~(np.isfinite(exposure) & (exposure >= 0))).any():
            raise ValueError(
                f"exposure must be finite and not negative, but holds {exposure[is_invalid][0]:g}."
            )

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        if validate_counts(y, display_name).max(initial=0) > _MAX_COUNT:
            raise ValueError(
                f"{display_name} holds {y.max():g}, and the largest count taken is "
                f"{_MAX_COUNT:g}. For such amounts, use GammaRegression."
            )
        if (is_impossible := (self.get_size(row_data) == 0) & (y > 0)).any():
            raise ValueError(
                f"A row has {y[is_impossible][0]:g} events at an exposure of 0, which is "
                "impossible. Correct the exposure or drop the row."
            )
        return y.astype(np.int64)

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        log_mean = eta + compute_log_exposure(row_data)
        return y * log_mean - np.exp(log_mean) - special.gammaln(y + 1)

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        return format_call("Poisson", self._format_mean(arguments))

    @staticmethod
    def _format_mean(arguments: Collection[str]) -> str:
        factor = rf"{format_symbol('exposure', 'i')} \cdot " * ("exposure" in arguments)
        return factor + r"\exp(\eta_i)"

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        return pm.Poisson, {"mu": self.get_size(row_data) * pm.math.exp(eta)}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        return special.gammaincc(y + 1, self.compute_mean(eta, (), row_data))

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return mean

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        return rng.poisson(np.minimum(self.compute_mean(eta, (), row_data), MAX_DRAWN_MEAN))

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        exposure = np.sum(outcomes.weights * self.get_size(outcomes.row_data))
        return float(np.log((outcomes.weights @ outcomes.y + 0.5) / exposure))

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        return [outcomes.y - self.compute_mean(eta, (), outcomes.row_data)]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        return [[self.compute_mean(eta, (), outcomes.row_data)]]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        eta += compute_log_exposure(outcomes.row_data)
        total = eta @ (outcomes.weights * outcomes.y)
        return total - np.exp(eta, out=eta) @ outcomes.weights

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        counts, indices = outcomes.unique_y
        return -special.gammaln(counts + 1) @ np.bincount(indices, outcomes.weights)
