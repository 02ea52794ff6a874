"""A regression's prior as a distribution: its draws and its density."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.standard import NORMAL, StandardDistribution, StudentT
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime.arrays import Array, Values


class ParameterPrior(Protocol):
    """The prior of an auxiliary parameter, such as `sigma` or `dispersion`."""

    @property
    def is_proper(self) -> bool:
        """Whether the prior integrates to 1."""

    def log_pdf(self, value: Array, /) -> Array:
        """Return the log density."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""


@dataclass(frozen=True)
class NoisePrior:
    """The prior of σ: fixed at `fixed_sigma`, or else half-Student-t(`df`, `scale`).

    `floor` is the lower bound of σ. An infinite `scale` gives a flat prior.
    """

    fixed_sigma: float | None
    df: float
    scale: float
    floor: float

    @property
    def is_proper(self) -> bool:
        """Whether the prior integrates to 1."""
        return self.fixed_sigma is not None or self.scale < np.inf

    @property
    def parameters(self) -> dict[str, ParameterPrior]:
        """A mapping from "sigma" to this prior, which is empty if σ is known."""
        return {} if self.fixed_sigma else {"sigma": self}

    @property
    def _standard_distribution(self) -> StandardDistribution:
        return NORMAL if self.df == np.inf else StudentT(self.df)

    def log_pdf(self, sigma: Array) -> Array:
        """Return the log prior density of an unknown σ."""
        if self.scale == np.inf:
            return np.zeros_like(sigma)
        return np.log(2) + self._standard_distribution.compute_scaled_log_pdf(sigma, self.scale)

    def compute_log_derivative(self, sigma: Array) -> Array:
        """Return the derivative of `log_pdf` with respect to log σ."""
        square = (sigma / self.scale) ** 2
        return -square * (1 + 1 / self.df) / (1 + square / self.df)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws of an unknown σ."""
        return self.floor + self.scale * np.abs(self._standard_distribution.draw((size,), rng))


@dataclass(frozen=True)
class LogNormalPrior:
    """The prior of a positive auxiliary parameter."""

    median: float
    log_sd: float
    is_proper = True

    def log_pdf(self, value: Array) -> Array:
        """Return the log density."""
        return NORMAL.compute_scaled_log_pdf(np.log(value / self.median), self.log_sd) - np.log(
            value
        )

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        return rng.lognormal(np.log(self.median), self.log_sd, size)


@dataclass(frozen=True)
class Prior:
    """Independent priors of the weights and of the auxiliary parameters.

    The weights are the centered intercept, if there is one, followed by the coefficients.

    Attributes
    ----------
    centering
        The point of the feature space at which the intercept's normal prior applies.
    mean, scale
        The prior mean and scale of each weight. An infinite scale gives a flat prior.
    parameters
        The priors of the auxiliary parameters, by name.
    coef_distribution
        The standardized distribution of the coefficients.
    is_shrinkage
        Whether the coefficients' scales are small enough to bias their credible intervals.
    """

    centering: Centering
    mean: Array
    scale: Array
    parameters: Mapping[str, ParameterPrior] = field(default_factory=dict)
    coef_distribution: StandardDistribution = NORMAL
    is_shrinkage: bool = False

    @property
    def first_coef_index(self) -> int:
        """The index of the first coefficient among the weights."""
        return int(self.centering.origin is not None)

    @property
    def is_proper(self) -> bool:
        """Whether the prior of every variable integrates to 1."""
        others = (prior.is_proper for prior in self.parameters.values())
        return bool(np.isfinite(self.scale).all()) and all(others)

    @property
    def predictors(self) -> list[Prior]:
        """The prior of each linear predictor's weights."""
        return [self]

    @property
    def splits(self) -> tuple[int, ...]:
        """The indices at which the weights of further linear predictors start."""
        return tuple(itertools.accumulate(prior.mean.size for prior in self.predictors[:-1]))

    def build_designs(self, block: Block) -> list[Array]:
        """Return the rows that multiply each linear predictor's weights."""
        return [self.centering.transform(block.design)]

    def to_weights(self, values: Values) -> Array:
        """Return the weights of all linear predictors, on the last axis."""
        return self.centering.to_weights(values)

    def to_variables(self, weights: Array, parameters: Sequence[Array]) -> Values:
        """Return the model's variables, from the weights and the unknown auxiliary parameters."""
        named = dict(zip(self.parameters, parameters, strict=False))
        return self.centering.to_variables(weights) | named

    def validate_proper(self) -> None:
        """Raise an UndefinedError if the prior is improper, which leaves the evidence undefined."""
        if not self.is_proper:
            raise UndefinedError(
                "The evidence is undefined under an improper (flat) prior. Give finite prior "
                "scales, or compare models by leave-one-out."
            )

    def draw(self, size: int, rng: np.random.Generator) -> Values | None:
        """Return independent draws, or None if the prior is improper."""
        if not self.is_proper:
            return None
        standard = self.coef_distribution.draw((size, self.mean.size), rng)
        first = self.first_coef_index
        if self.coef_distribution is not NORMAL:
            standard[:, :first] = rng.standard_normal((size, first))
        others = {name: prior.draw(size, rng) for name, prior in self.parameters.items()}
        return self.centering.to_variables(self.mean + self.scale * standard) | others

    def compute_log_densities(self, draws: Values) -> Values:
        """Return each variable's log density at each draw, which is 0 for a flat prior."""
        is_proper, offsets = np.isfinite(self.scale), self.centering.to_weights(draws) - self.mean

        def compute_log_pdf(distribution: StandardDistribution, index: int | slice) -> Array:
            scale = np.where(is_proper, self.scale, 1)[index]
            return is_proper[index] * distribution.compute_scaled_log_pdf(
                offsets[..., index], scale
            )

        terms = {"intercept": compute_log_pdf(NORMAL, 0)} if self.first_coef_index else {}
        terms["coef"] = compute_log_pdf(self.coef_distribution, slice(self.first_coef_index, None))
        return terms | {name: prior.log_pdf(draws[name]) for name, prior in self.parameters.items()}
