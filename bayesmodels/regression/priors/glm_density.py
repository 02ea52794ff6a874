"""The prior of a generalized linear model, which is normal on the unconstrained scale."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import override

import numpy as np

from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.priors.densities import LogNormalPrior, Prior
from bayesmodels.runtime.arrays import Array, Values


@dataclasses.dataclass(frozen=True, kw_only=True)
class GlmPrior(Prior):
    """The prior of a point: each linear predictor's weights, then the log auxiliary parameters.

    All predictors on the main terms have the same `scale`. `zero` is the prior of a zero part.
    """

    parameters: Mapping[str, LogNormalPrior]
    family: Family
    zero: Prior | None = None

    @functools.cached_property
    @override
    def predictors(self) -> list[Prior]:
        main = [
            Prior(self.centering, k * self.mean, self.scale) for k in self.family.mean_multipliers
        ]
        return [*main, self.zero] if self.zero else main

    @property
    def weight_count(self) -> int:
        """The number of weights of all linear predictors."""
        return sum(predictor.mean.size for predictor in self.predictors)

    @property
    @override
    def is_proper(self) -> bool:
        return all(predictor.is_proper for predictor in self.predictors)

    def list_coef_indices(self, features: Array) -> Array:
        """Return the indices in a point of these features' coefficients, by main predictor."""
        starts = self.mean.size * np.arange(self.family.mean_multipliers.size)
        return starts[:, None] + self.first_coef_index + features

    @override
    def build_designs(self, block: Block) -> list[Array]:
        designs = super().build_designs(block) * self.family.mean_multipliers.size
        return (
            [*designs, self.zero.centering.transform(block.zero_design)] if self.zero else designs
        )

    @override
    def to_weights(self, values: Values) -> Array:
        parts = zip(self.predictors, self.family.get_predictors(values), strict=True)
        return np.concatenate([prior.centering.to_weights(part) for prior, part in parts], axis=-1)

    @override
    def to_variables(self, weights: Array, parameters: Sequence[Array]) -> Values:
        parts = zip(self.predictors, np.split(weights, self.splits, axis=-1), strict=True)
        predictors = [prior.centering.to_variables(part) for prior, part in parts]
        return self.family.to_variables(predictors, parameters)

    def to_points(self, values: Values) -> Array:
        """Return the model's variables as points, on the last axis."""
        logs = [np.log(value)[..., None] for value in self.family.get_parameters(values)]
        return np.concatenate([self.to_weights(values), *logs], axis=-1)

    def from_points(self, points: Array) -> Values:
        """Invert `to_points`."""
        weights, logs = np.split(points, [self.weight_count], axis=-1)
        return self.to_variables(weights, list(np.exp(logs.T)))

    def stack_normal_moments(self) -> tuple[Array, Array]:
        """Return the mean and the sd of each entry of a point."""
        parameters = self.parameters.values()
        means = [p.mean for p in self.predictors] + [[np.log(p.median)] for p in parameters]
        sds = [p.scale for p in self.predictors] + [[p.log_sd] for p in parameters]
        return np.concatenate(means), np.concatenate(sds)

    def create_initial_point(self, design: Array, mean_eta: float) -> Array:
        """Return the prior means, with the intercept set so that η averages `mean_eta`."""
        point = self.stack_normal_moments()[0]
        if self.first_coef_index:
            nonzero_indices = 1 + np.flatnonzero(self.mean[1:])
            point[0] = mean_eta - design[:, nonzero_indices].mean(axis=0) @ point[nonzero_indices]
        return point

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values | None:
        if not self.is_proper:
            return None
        mean, sd = self.stack_normal_moments()
        return self.from_points(mean + sd * rng.standard_normal((size, mean.size)))

    @override
    def compute_log_densities(self, draws: Values) -> Values:
        (mean, sd), points = self.stack_normal_moments(), self.to_points(draws)
        logs = NORMAL.compute_scaled_log_pdf(points - mean, np.where(sd < np.inf, sd, 1))
        logs *= sd < np.inf
        logs[..., self.weight_count :] -= points[..., self.weight_count :]
        names = np.array(self.list_entry_variables())
        return {str(name): logs[..., names == name] for name in dict.fromkeys(names)}

    def list_entry_variables(self) -> list[str]:
        """Return the name of the variable that each entry of a point belongs to."""
        names = []
        for prior in self.predictors:
            prefix, first = "zero_" * (prior is self.zero), prior.first_coef_index
            names += [f"{prefix}intercept"] * first + [f"{prefix}coef"] * (prior.mean.size - first)
        return [self.family.get_variable_name(name) for name in (*names, *self.parameters)]
