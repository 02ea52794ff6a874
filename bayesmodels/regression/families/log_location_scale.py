"""Positive amounts and survival times whose log is η plus scaled noise, with right censoring."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np
from scipy import special

from bayesmodels.core.equations import format_call, format_symbol
from bayesmodels.core.posterior import UndefinedError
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

_LOG_SQRT_2PI = np.log(2 * np.pi) / 2
_MAX_LOG_MOMENT = 300  # two means at an extreme sigma keep their ratio, and a finite difference


def _get_events(y: Array, row_data: RowData) -> Array:
    """Return 1 for each observed y, and 0 for one that is only a lower bound."""
    return row_data["event"] if "event" in row_data else np.ones_like(y)


@dataclass(frozen=True)
class LogLocationScale(Family):
    """log y = η + sigma * z. Where the row argument `event` is 0, the outcome exceeds y."""

    link = LOG
    predictor_name = "the log of y"
    row_arguments = ("event",)
    has_simple_mean = False
    separation_description = "censored times from the events"

    @abstractmethod
    def _compute_log_terms(self, z: Array, events: Array) -> Array:
        """Return the log density of z for an event, and else its log survival function."""

    @abstractmethod
    def _differentiate_log_terms(self, z: Array, events: Array) -> tuple[Array, Array]:
        """Return the first and the second derivative of those."""

    @abstractmethod
    def _compute_log_moment(self, power: Array) -> Array:
        """Return log E[exp(power * z)]."""

    @abstractmethod
    def _draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _create_uncensored(
        self, pm: ModuleType, eta: Tensor, sigma: Tensor
    ) -> PymcDistribution: ...

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return ("sigma",)

    @staticmethod
    def _get_sigma(parameters: Parameters) -> Array:
        return parameters[0] if parameters else np.ones(1)

    @override
    def validate_row_data(self, row_data: RowData) -> None:
        if not np.isin(events := row_data.get("event", 0), (0, 1)).all():
            codes = ", ".join(f"{code:g}" for code in np.unique(events)[:5])
            raise ValueError(
                "event must be 1 or True where the event was observed, and 0 or False where the "
                f"time is censored, but holds the codes {codes}. If 1 is censored and 2 is an "
                "event, as in R, pass event=status == 2."
            )

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        return validate_positive(y, display_name)

    @override
    def validate_outcomes(self, outcomes: Outcomes) -> None:
        if not _get_events(outcomes.y, outcomes.row_data).any():
            raise UndefinedError(
                "Every time is censored: event is 0 or False in all rows, so nothing bounds the "
                "survival times from above. It must be true where the event was observed."
            )

    @override
    def describe_measure(self, outcomes: Outcomes) -> object:
        censored_count = outcomes.weights @ (1 - _get_events(outcomes.y, outcomes.row_data))
        return f"times, of which {censored_count:.9g} are censored" if censored_count else "numbers"

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        return float(np.average(np.log(outcomes.y), weights=outcomes.weights))

    @override
    def compute_zero_variance(self, outcomes: Outcomes) -> float:
        fraction = np.average(_get_events(outcomes.y, outcomes.row_data), weights=outcomes.weights)
        return float(fraction * (1 - fraction))

    @override
    def compute_observation_sd(self, parameters: Parameters) -> float:
        return float(self._get_sigma(parameters).item())

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        sigma, events, log_y = self._get_sigma(parameters), _get_events(y, row_data), np.log(y)
        terms = self._compute_log_terms((log_y - eta) / sigma, events)
        return terms - events * (np.log(sigma) + log_y)

    @property
    @abstractmethod
    def _uncensored_latex(self) -> str:
        """The distribution of an uncensored y, in LaTeX."""

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        if "event" in arguments:
            return format_call("Censored", self._uncensored_latex, format_symbol("event", "i"))
        return self._uncensored_latex

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        distribution, arguments = self._create_uncensored(
            pm, eta, parameters[0] if parameters else 1
        )
        if "event" not in row_data:
            return distribution, arguments
        upper = pm.math.switch(row_data["event"], np.inf, row_data["y"])
        return pm.Censored, {"dist": distribution.dist(**arguments), "lower": None, "upper": upper}

    @override
    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        log_moment = self._compute_log_moment(self._get_sigma(parameters))
        with np.errstate(over="ignore"):
            return np.exp(eta + np.minimum(log_moment, _MAX_LOG_MOMENT))

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        z = (np.log(np.maximum(y, TINY)) - eta) / self._get_sigma(parameters)
        return -np.expm1(self._compute_log_terms(z, np.zeros(z.shape[-1])))

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        sigma, compute_log_moment = self._get_sigma(parameters), self._compute_log_moment
        return mean**2 * np.expm1(compute_log_moment(2 * sigma) - 2 * compute_log_moment(sigma))

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        logs = eta + self._get_sigma(parameters) * self._draw_noise(eta.shape, rng)
        return np.maximum(np.exp(logs), TINY)

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        sigma, events = self._get_sigma(parameters), _get_events(outcomes.y, outcomes.row_data)
        first, _ = self._differentiate_log_terms(z := (np.log(outcomes.y) - eta) / sigma, events)
        return [-first / sigma, -first * z - events][: 1 + len(parameters)]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        sigma, events = self._get_sigma(parameters), _get_events(outcomes.y, outcomes.row_data)
        first, second = self._differentiate_log_terms(
            z := (np.log(outcomes.y) - eta) / sigma, events
        )
        mixed = -second * z - first
        return [[-second / sigma**2], [mixed / sigma, mixed * z]][: 1 + len(parameters)]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        z = np.subtract(np.log(outcomes.y), eta, out=eta)
        z /= self._get_sigma(parameters)
        return (
            self._compute_log_terms(z, _get_events(outcomes.y, outcomes.row_data))
            @ outcomes.weights
        )

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        weights = outcomes.weights * _get_events(outcomes.y, outcomes.row_data)
        log_sigma = np.log(self._get_sigma(parameters)[..., 0])
        return -weights @ np.log(outcomes.y) - weights.sum() * log_sigma


@dataclass(frozen=True)
class LogNormal(LogLocationScale):
    """z is standard normal."""

    @override
    def _compute_log_terms(self, z: Array, events: Array) -> Array:
        terms, censored = -0.5 * z * z - float(_LOG_SQRT_2PI), np.flatnonzero(events == 0)
        terms[..., censored] = special.log_ndtr(-z[..., censored])
        return terms

    @override
    def _differentiate_log_terms(self, z: Array, events: Array) -> tuple[Array, Array]:
        first, second, censored = -z, np.full_like(z, -1), np.flatnonzero(events == 0)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(z[..., censored] / np.sqrt(2))
        first[..., censored], second[..., censored] = -hazard, hazard * (z[..., censored] - hazard)
        return first, second

    @override
    def _compute_log_moment(self, power: Array) -> Array:
        return power**2 / 2

    @override
    def _draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    @override
    def _create_uncensored(self, pm: ModuleType, eta: Tensor, sigma: Tensor) -> PymcDistribution:
        return pm.LogNormal, {"mu": eta, "sigma": sigma}

    @property
    @override
    def _uncensored_latex(self) -> str:
        return format_call("LogNormal", r"\eta_i", r"\sigma")


@dataclass(frozen=True)
class Weibull(LogLocationScale):
    """z is a standard minimum extreme value. Without `has_sigma`, y is exponential."""

    has_sigma: bool = True

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return ("sigma",) * self.has_sigma

    @override
    def _compute_log_terms(self, z: Array, events: Array) -> Array:
        return events * z - np.exp(z)

    @override
    def _differentiate_log_terms(self, z: Array, events: Array) -> tuple[Array, Array]:
        second = -np.exp(z)
        return events + second, second

    @override
    def _compute_log_moment(self, power: Array) -> Array:
        return special.gammaln(1 + power)

    @override
    def _draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return -rng.gumbel(size=shape)

    @override
    def _create_uncensored(self, pm: ModuleType, eta: Tensor, sigma: Tensor) -> PymcDistribution:
        return pm.Weibull, {"alpha": 1 / sigma, "beta": pm.math.exp(eta)}

    @property
    @override
    def _uncensored_latex(self) -> str:
        if self.has_sigma:
            return format_call("Weibull", r"1 / \sigma", r"\exp(\eta_i)")
        return format_call("Exponential", r"\exp(-\eta_i)")
