"""The interface between a response distribution and the code that all regressions share."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayesmodels.regression.families import derivatives
from bayesmodels.regression.families.links import IDENTITY, Link
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from pymc import Distribution

    from bayesmodels.engine.problem import Tensor
    from bayesmodels.regression.ppl.glm_priors import GlmPriorData

NOISE_ARGUMENTS = ("variance_weight", "standard_error")

type RowData = dict[str, Array]
"""The row arguments by name, such as `exposure`, each with one value for each row."""

type Parameters = Sequence[Array]
"""What a family needs besides the linear predictor η. Each entry broadcasts against η.

Any further linear predictors come first, then the positive auxiliary parameters, such as a noise
sd, in the order of `Family.parameter_names`.
"""

type PymcDistribution = tuple[type[Distribution], dict[str, Tensor]]
"""A PyMC distribution class and its keyword arguments."""


@dataclass(frozen=True)
class Outcomes:
    """The response, the row arguments and the frequency weight of each row."""

    y: Array
    row_data: RowData
    weights: Array

    def take(self, rows: slice | Array) -> Outcomes:
        """Select rows."""
        row_data = {name: values[rows] for name, values in self.row_data.items()}
        return Outcomes(self.y[rows], row_data, self.weights[rows])

    @functools.cached_property
    def unique_y(self) -> tuple[Array, Array]:
        """The distinct values of y, and each row's index among them."""
        return np.unique(self.y, return_inverse=True)

    @functools.cached_property
    def nonzero(self) -> Outcomes:
        """The same rows, with each zero replaced by a 1 of weight 0."""
        return Outcomes(self.y + (self.y == 0), self.row_data, self.weights * (self.y != 0))


def get_noise_factor(row_data: RowData) -> Array | float:
    """Return the multiple of sigma that is each row's noise scale."""
    if "variance_weight" in row_data:
        return row_data["variance_weight"] ** -0.5
    return row_data.get("standard_error", 1.0)


def validate_positive(y: Array, display_name: str) -> Array:
    """Return y, or raise a ValueError that names its smallest value if that is not positive."""
    if (y <= 0).any():
        raise ValueError(
            f"{display_name} must be positive, but holds {y.min():g}. A survival time must exceed "
            "0. An amount can be 0 only if the fitted rows had a 0, or zero_formula is set."
        )
    return y


class Family(ABC):
    """The distribution of y given the linear predictor η, whose last axis is the row.

    A family defines the abstract methods. The others have general defaults, which it overrides
    only for speed or where its distribution needs it. Subclasses are frozen dataclasses, because
    a family is part of the key that selects a compiled PyMC graph.
    """

    link: ClassVar[Link]
    predictor_name: ClassVar[str]
    """The display name of η, such as "the log odds", for an axis label."""
    is_discrete: ClassVar[bool] = False
    row_arguments: ClassVar[tuple[str, ...]] = ()
    """The keywords of `fit` that give each row a value, of which a fit uses at most one."""
    size_argument: ClassVar[str | None] = None
    """The row argument that multiplies the mean, if one does."""
    has_simple_mean: ClassVar[bool] = True
    """Whether the mean is the row's size times `link.invert(η)`, whatever the parameters."""
    zero_family: ClassVar[Family | None] = None
    """The family of whether y is 0, which scales the default prior of a zero part."""
    separation_description: ClassVar[str] = "outcomes"
    """The noun for the separated outcomes in the message about perfect separation."""

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The unknown auxiliary parameters. The setting `<name>_prior` holds each one's prior."""
        return ()

    @property
    def class_count(self) -> int:
        """The number of classes if the mean has a leading axis of their probabilities, else 0."""
        return 0

    @functools.cached_property
    def mixing(self) -> Array:
        """The matrix that maps the main terms' independent predictors to the reported ones."""
        return np.eye(1)

    @functools.cached_property
    def mean_multipliers(self) -> Array:
        """For each linear predictor on the main terms, the multiple of `prior_mean` that it has."""
        return np.linalg.solve(self.mixing, np.ones(len(self.mixing)))

    @property
    def has_zero_part(self) -> bool:
        """Whether the last linear predictor is the log odds of a zero, with terms of its own."""
        return self.zero_family is not None

    @property
    def predictor_count(self) -> int:
        """The number of linear predictors."""
        return self.mean_multipliers.size + self.has_zero_part

    @property
    def is_linear(self) -> bool:
        """Whether the mean is η itself."""
        return self.link is IDENTITY

    @abstractmethod
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        """Return the log probability or log density of each y, in NumPy."""

    @abstractmethod
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        """Return the same distribution in PyMC, which the model's `check` compares with NumPy's.

        `row_data` also has the observed `y`, which is the bound of a censored outcome.
        """

    @abstractmethod
    def format_distribution(self, arguments: Collection[str]) -> str:
        """Return the same distribution in LaTeX, for a fit that has these row arguments."""

    @abstractmethod
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        """Return the probability of y or less."""

    @abstractmethod
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        """Return the variance of an outcome with this mean."""

    @abstractmethod
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        """Draw one y for each η."""

    def name_pymc_predictors(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Return the linear predictors as the docs define them, for a user's own likelihood."""
        return {"eta": eta} | ({"zero_eta": parameters[0]} if self.has_zero_part else {})

    def validate_response(self, y: Array, row_data: RowData, display_name: str) -> Array:
        """Return y in the family's dtype, or raise a ValueError if it is outside the support."""
        return y

    def validate_row_data(self, row_data: RowData) -> None:  # noqa: B027
        """Raise a ValueError if a row argument is invalid."""

    def validate_outcomes(self, outcomes: Outcomes) -> None:  # noqa: B027
        """Raise an UndefinedError if these rows, which are all so far, cannot be fitted."""

    def describe_measure(self, outcomes: Outcomes) -> object:
        """Identify the unit of the likelihood, which must be equal in a comparison of models."""
        return "counts" if self.is_discrete else "numbers"

    def get_dims(self, has_intercept: bool) -> dict[str, tuple[str, ...]]:
        """Return the dimensions of each of the model's variables."""
        names = ["intercept"] * has_intercept + ["coef", *self.parameter_names]
        return {name: ("feature",) * (name == "coef") for name in names}

    def to_variables(self, predictors: Sequence[Values], parameters: Parameters) -> Values:
        """Name each linear predictor's `intercept` and `coef`, and the auxiliary parameters."""
        return predictors[0] | dict(zip(self.parameter_names, parameters, strict=False))

    def get_predictors(self, values: Values) -> list[Values]:
        """Select each linear predictor's `intercept` and `coef` from a model's variables."""
        return [values]

    def get_parameters(self, values: Values) -> list[Array]:
        """Select the auxiliary parameters from a model's variables."""
        return [values[name] for name in self.parameter_names]

    def declare_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, free_intercept: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Declare the priors; return each linear predictor's weights and the auxiliary parameters.

        The weights start with the intercept at the prior's origin. With `free_intercept`, the
        free variables are those of the model's draws, as PyMC's predictive sampling requires.
        """
        weights, priors = prior.declare_weights(free_intercept), prior.parameters
        names = self.parameter_names
        return weights, [pm.LogNormal(n, *p) for n, p in zip(names, priors, strict=True)]

    def name_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, weights: list[Tensor], parameters: list[Tensor]
    ) -> dict[str, Tensor]:
        """Invert `declare_pymc_variables` without `free_intercept`."""
        return prior.name_weights(weights) | dict(
            zip(self.parameter_names, parameters, strict=True)
        )

    def get_variable_name(self, name: str) -> str:
        """Return the variable that holds the intercept, `coef` or an auxiliary parameter."""
        return name

    def get_size(self, row_data: RowData) -> Array | float:
        """Return each row's number of trials or exposure, which is 1 by default."""
        return row_data.get(self.size_argument or "", 1.0)

    def count_observations(self, row_data: RowData) -> Array | float:
        """Return the number of observations that each row aggregates."""
        return 1.0

    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        """Return the expected outcome."""
        with np.errstate(over="ignore"):
            return self.get_size(row_data) * self.link.invert(eta)

    def estimate_intercept(self, outcomes: Outcomes) -> float:
        """Return a finite η that fits all rows together, as a starting value and prior mean."""
        return float(self.link.apply(np.average(outcomes.y, weights=outcomes.weights)))

    def select_informative(self, outcomes: Outcomes) -> Outcomes:
        """Return `outcomes` with the weight 0 for the rows whose likelihood does not involve η."""
        return outcomes

    def compute_zero_variance(self, outcomes: Outcomes) -> float:
        """Return the variance of the binary outcome that columns can separate: whether y is 0."""
        counts = self.count_observations(outcomes.row_data)
        nonzero_count = outcomes.weights @ np.minimum(np.ceil(outcomes.y), counts)
        fraction = nonzero_count / np.sum(outcomes.weights * counts)
        return float(fraction * (1 - fraction))

    def compute_observation_sd(self, parameters: Parameters) -> float:
        """Return the sd of one observation on the scale of η, to scale a Bayes factor's prior."""
        return 1.0

    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        """Return each row's log-likelihood gradient in each predictor, then each log parameter."""
        return derivatives.compute_gradient(
            functools.partial(self.compute_shifted_log_likelihood, outcomes, eta, parameters),
            1 + len(parameters),
        )

    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        """Return each row's negative Hessian (lower triangle), ordered as in `compute_scores`."""
        return derivatives.compute_negative_hessian(
            functools.partial(self.compute_shifted_log_likelihood, outcomes, eta, parameters),
            1 + len(parameters),
        )

    def compute_shifted_log_likelihood(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters, shifts: Array
    ) -> Array:
        """Return the log likelihood with `shifts` added to the predictors and log parameters."""
        shifted = [
            value + shift if index < self.predictor_count else value * np.exp(shift)
            for index, (value, shift) in enumerate(zip([eta, *parameters], shifts, strict=True))
        ]
        return self.compute_log_likelihood(outcomes.y, shifted[0], shifted[1:], outcomes.row_data)

    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        """Sum the weighted log likelihood over the rows. May overwrite `eta`.

        An override may leave the terms that depend on no linear predictor to `sum_log_normalizer`.
        """
        y, row_data = outcomes.y, outcomes.row_data
        return self.compute_log_likelihood(y, eta, parameters, row_data) @ outcomes.weights

    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        """Sum the terms that `sum_log_kernel` omits. Here `parameters` has no predictor."""
        return 0.0

    def widen_components(
        self, parameters: Parameters, variance: Array, row_data: RowData
    ) -> tuple[Parameters, Array]:
        """Move part of η's `variance` into the noise, and return the new parameters and variance.

        A predictive mixture over finitely many draws of η is spuriously multimodal if the noise is
        narrow relative to their spacing. The default moves nothing.
        """
        return parameters, variance

    @property
    def boundary_family(self) -> Family | None:
        """The limiting family as the auxiliary parameter tends to 0, such as Poisson, or None."""
        return None

    def compute_boundary_scores(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> Array:
        """Return each row's derivative in that parameter at 0, under `boundary_family`."""
        raise NotImplementedError
