"""The base class of the families whose y is the index of a class."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np

from bayesmodels.regression.families.base import Family, Outcomes, Parameters, RowData
from bayesmodels.regression.families.links import LOGIT
from bayesmodels.runtime.arrays import Array


@dataclass(frozen=True)
class Categorical(Family):
    """y is one of `size` classes. The mean is their probabilities, on a new first axis."""

    size: int

    link = LOGIT
    is_discrete = True
    has_simple_mean = False
    separation_description = "classes"

    @property
    @override
    def class_count(self) -> int:
        return self.size

    @abstractmethod
    @override
    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array: ...

    def _count_classes(self, outcomes: Outcomes) -> Array:
        return np.bincount(outcomes.y.astype(int), outcomes.weights, self.size)

    @override
    def compute_zero_variance(self, outcomes: Outcomes) -> float:
        """Return the mean variance of the classes' indicators."""
        fractions = self._count_classes(outcomes) / outcomes.weights.sum()
        return float(np.mean(fractions * (1 - fractions)))

    @override
    def compute_observation_sd(self, parameters: Parameters) -> float:
        return 2.0  # as for two classes

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        probabilities = self.compute_mean(eta, parameters, row_data)
        return np.sum([(index <= y) * p for index, p in enumerate(probabilities)], axis=0)

    @override
    def compute_variance(self, mean: Array, parameters: Parameters, row_data: RowData) -> Array:
        return mean * (1 - mean)

    @override
    def draw_outcomes(
        self, eta: Array, parameters: Parameters, row_data: RowData, rng: np.random.Generator
    ) -> Array:
        cumulative = self.compute_mean(eta, parameters, row_data)[:-1].cumsum(axis=0)
        return (cumulative < rng.random(eta.shape)).sum(axis=0)
