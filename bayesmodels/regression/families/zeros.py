"""A point mass at zero beside another family: zero inflation for counts, a hurdle for amounts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np
from scipy import special

from bayesmodels.core.equations import format_call
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.regression.families.base import (
    Family,
    Outcomes,
    Parameters,
    PymcDistribution,
    RowData,
)
from bayesmodels.regression.families.binomial import Binomial
from bayesmodels.regression.families.links import LOG, LOGIT, compute_softplus
from bayesmodels.regression.families.poisson import Poisson
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor

_PREFIX = "zero_"
_ZERO = np.zeros(1, np.float32)  # promotes no other dtype


@dataclass(frozen=True)
class ZeroMixture[F: Family](Family):
    """y is a structural zero, with the log odds `parameters[0]`, and otherwise follows `base`."""

    base: F

    link = LOG
    has_simple_mean = False
    zero_family = Binomial()
    separation_description = "zeros from the other outcomes"

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return self.base.parameter_names

    @override
    def get_dims(self, has_intercept: bool) -> dict[str, tuple[str, ...]]:
        zero = {"zero_intercept": (), "zero_coef": ("zero_feature",)}
        return super().get_dims(has_intercept) | zero

    @override
    def to_variables(self, predictors: Sequence[Values], parameters: Parameters) -> Values:
        zero = {_PREFIX + name: values for name, values in predictors[1].items()}
        return self.base.to_variables(predictors, parameters) | zero

    @override
    def get_predictors(self, values: Values) -> list[Values]:
        names = (name for name in values if name.startswith(_PREFIX))
        return [values, {name.removeprefix(_PREFIX): values[name] for name in names}]

    @override
    def get_parameters(self, values: Values) -> list[Array]:
        return self.base.get_parameters(values)

    @override
    def compute_observation_sd(self, parameters: Parameters) -> float:
        return self.base.compute_observation_sd(parameters[1:])

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        name = "ZeroInflated" if self.is_discrete else "Hurdle"
        probability = format_call("logistic", r"\zeta_i")
        return format_call(name, probability, self.base.format_distribution(arguments))

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        base, arguments = self.base.create_pymc_distribution(pm, eta, parameters[1:], row_data)
        name = ("ZeroInflated" if self.is_discrete else "Hurdle") + base.__name__
        return getattr(pm, name), {"psi": pm.math.sigmoid(-parameters[0]), **arguments}

    def _compute_base_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        if self.is_discrete:
            return self.base.compute_log_likelihood(y, eta, parameters, row_data)
        logs = self.base.compute_log_likelihood(y + (y == 0), eta, parameters, row_data)
        return np.where(y == 0, -np.inf, logs)

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        log_odds, logs = (
            parameters[0],
            self._compute_base_log_likelihood(y, eta, parameters[1:], row_data),
        )
        with_zeros = log_odds + compute_softplus(logs - log_odds)
        return np.where(y == 0, with_zeros, logs) - compute_softplus(log_odds)

    @override
    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        return special.expit(-parameters[0]) * self.base.compute_mean(eta, parameters[1:], row_data)

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        cdf = self.base.compute_cdf(y, eta, parameters[1:], row_data)
        return (y >= 0) * (cdf + special.expit(parameters[0]) * (1 - cdf))

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        odds = np.exp(parameters[0])
        variance = self.base.compute_variance(mean * (1 + odds), parameters[1:], row_data)
        return variance / (1 + odds) + odds * mean**2

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        outcomes = self.base.draw_outcomes(eta, parameters[1:], row_data, rng)
        return np.where(rng.logistic(size=eta.shape) < parameters[0], 0, outcomes)

    @override
    def select_informative(self, outcomes: Outcomes) -> Outcomes:
        return outcomes if self.is_discrete else outcomes.nonzero

    @staticmethod
    def _compute_base_probability(
        base: Family, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> Array:
        """Return the probability that each y came from `base`, given its value."""
        if not base.is_discrete:
            return 1.0 * (outcomes.y != 0)
        logs = base.compute_log_likelihood(_ZERO, eta, parameters[1:], outcomes.row_data)
        return np.where(outcomes.y == 0, special.expit(logs - parameters[0]), 1)

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        probability = self._compute_base_probability(self.base, outcomes, eta, parameters)
        scores = self.base.compute_scores(self.select_informative(outcomes), eta, parameters[1:])
        scores = [probability * score for score in scores]
        return [scores[0], special.expit(-parameters[0]) - probability, *scores[1:]]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        """Apply Louis's identity: the complete-data information minus that of the latent source."""
        probability = self._compute_base_probability(self.base, outcomes, eta, parameters)
        arguments = self.select_informative(outcomes), eta, parameters[1:]
        (first,), *others = (
            [probability * value for value in row]
            for row in self.base.compute_information(*arguments)
        )
        complete: list[list[Array | float]] = [[first], [0.0, LOGIT.differentiate(parameters[0])]]
        complete += [[row[0], 0.0, *row[1:]] for row in others]
        score, *scores = self.base.compute_scores(*arguments)
        changes, variance = [score, -1.0, *scores], probability * (1 - probability)
        return [
            [value - variance * changes[j] * changes[k] for k, value in enumerate(row)]
            for j, row in enumerate(complete)
        ]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        log_odds, weights = parameters[0], outcomes.weights
        indices = np.flatnonzero(outcomes.y == 0)
        is_constant, zeros = log_odds.shape[-1] == 1, outcomes.take(indices)
        total = -compute_softplus(log_odds) @ (
            weights.sum(keepdims=True) if is_constant else weights
        )
        zero_logs = np.broadcast_to(log_odds, eta.shape)[..., indices]
        if self.is_discrete:
            arguments = eta[..., indices], parameters[1:], zeros.row_data
            zero_logs += compute_softplus(
                self.base.compute_log_likelihood(_ZERO, *arguments) - zero_logs
            )
        total += zero_logs @ zeros.weights
        return total + self.base.sum_log_kernel(outcomes.nonzero, eta, parameters[1:])

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        return self.base.sum_log_normalizer(outcomes.nonzero, parameters)


@dataclass(frozen=True)
class ZeroInflated(ZeroMixture[Poisson]):
    """Counts, whose `base` family gives zeros too."""

    predictor_name = Poisson.predictor_name
    is_discrete = True
    row_arguments = Poisson.row_arguments
    size_argument = Poisson.size_argument

    @override
    def validate_row_data(self, row_data: RowData) -> None:
        self.base.validate_row_data(row_data)

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        return self.base.validate_response(y, row_data, display_name)

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        return self.base.estimate_intercept(outcomes)

    @property
    @override
    def boundary_family(self) -> Family | None:
        return ZeroInflated(Poisson()) if self.base.boundary_family else None

    @override
    def compute_boundary_scores(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> Array:
        probability = self._compute_base_probability(Poisson(), outcomes, eta, parameters)
        return probability * self.base.compute_boundary_scores(outcomes, eta, ())


@dataclass(frozen=True)
class Hurdle(ZeroMixture[Family]):
    """Amounts, which are positive under the `base` family."""

    predictor_name = "the log of a nonzero amount"

    def select(self, has_zeros: bool, zero_formula: str | None) -> Family:
        """Return this family if y or the settings call for a hurdle, and otherwise `base`."""
        return self if has_zeros or zero_formula is not None else self.base

    @override
    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        if (y < 0).any():
            raise ValueError(
                f"{display_name} must hold amounts, which are not negative, but holds {y.min():g}. "
                "For a y of either sign, use LinearRegression."
            )
        return y

    @override
    def validate_outcomes(self, outcomes: Outcomes) -> None:
        if not outcomes.y.any():
            raise UndefinedError("Every y is 0, so nothing informs the size of a nonzero amount.")

    @override
    def describe_measure(self, outcomes: Outcomes) -> object:
        return "numbers" if outcomes.y.all() else "numbers and a point mass at 0"

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        return self.base.estimate_intercept(outcomes.nonzero)
