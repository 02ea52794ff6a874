"""Successes in a number of trials, with a logit link."""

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
from bayesmodels.regression.families.links import LOGIT
from bayesmodels.runtime.arrays import Array

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

_MAX_LOG_ODDS = 80  # exp of it is finite in float32


def compute_log_binomial_coefficient(y: Array, trials: Array | float) -> Array:
    """Return the log of the number of ways to choose y of the trials."""
    return -np.log1p(trials) - special.betaln(trials - y + 1, y + 1)


@dataclass(frozen=True)
class Binomial(Family):
    """y ~ Binomial(trials, expit(η)). Without `trials`, each row is one trial."""

    link = LOGIT
    predictor_name = "the log odds"
    is_discrete = True
    row_arguments = ("trials",)
    size_argument = "trials"
    separation_description = "classes"

    @override
    def validate_row_data(self, row_data: RowData) -> None:
        trials = np.atleast_1d(self.get_size(row_data))
        is_valid = np.isfinite(trials) & (trials >= 0) & (trials == np.floor(trials))
        if not is_valid.all():
            raise ValueError(
                f"trials must be whole and not negative, but holds {trials[~is_valid][0]:g}."
            )

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        trials = np.broadcast_to(self.get_size(row_data), y.shape)
        if (is_invalid := (y < 0) | (y > trials) | (y != np.floor(y))).any():
            raise ValueError(
                f"{display_name} must count whole successes, from 0 to the row's trials, but "
                f"holds {y[is_invalid][0]:g} where trials is {trials[is_invalid][0]:g}."
            )
        return y.astype(np.int64)

    @override
    def count_observations(self, row_data: RowData) -> Array | float:
        return self.get_size(row_data)

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        trials = self.get_size(row_data)
        kernel = np.where(eta > 0, y - trials, y) * eta - trials * np.log1p(np.exp(-np.abs(eta)))
        return kernel + compute_log_binomial_coefficient(y, trials) if row_data else kernel

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        probability = format_call("logistic", r"\eta_i")
        if "trials" in arguments:
            return format_call("Binomial", format_symbol("trials", "i"), probability)
        return format_call("Bernoulli", probability)

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        if "trials" in row_data:
            return pm.Binomial, {"n": row_data["trials"].astype("int64"), "logit_p": eta}
        return pm.Bernoulli, {"logit_p": eta}

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        failures = self.get_size(row_data) - y
        cdf = special.betainc(np.maximum(failures, 1), y + 1, special.expit(-eta))
        return np.where(failures < 1, 1, cdf)

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return mean * (1 - mean / np.maximum(self.get_size(row_data), 1))

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        return rng.binomial(np.asarray(self.get_size(row_data), np.int64), special.expit(eta))

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        successes, failures = outcomes.y, self.get_size(outcomes.row_data) - outcomes.y
        weights = outcomes.weights
        return float(np.log((weights @ successes + 0.5) / (weights @ failures + 0.5)))

    @override
    def compute_observation_sd(self, parameters: Parameters) -> float:
        return 2.0  # at a probability of 1/2, so that a rare event's prior is no wider

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        odds = np.exp(np.clip(eta, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        failures = self.get_size(outcomes.row_data) - outcomes.y
        return [(outcomes.y - failures * odds) / (1 + odds)]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        clipped = np.clip(eta, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        return [[self.get_size(outcomes.row_data) * self.link.differentiate(clipped)]]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        trials = outcomes.weights * self.get_size(outcomes.row_data)
        total = eta @ (outcomes.weights * outcomes.y - trials / 2)
        total -= np.abs(eta, out=eta) @ trials / 2
        odds = np.exp(np.negative(eta, out=eta), out=eta)
        return total - np.log(np.add(odds, 1, out=odds), out=odds) @ trials

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        if (trials := outcomes.row_data.get("trials")) is None:
            return 0.0
        return compute_log_binomial_coefficient(outcomes.y, trials) @ outcomes.weights
