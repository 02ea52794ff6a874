"""The statistics of a linear regression whose group terms have no smaller ones than the rows."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import cast, override

from bayesmodels.regression.families.base import Family, Outcomes, get_noise_factor
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.statistics.glm_rows import GlmRows
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.regression.statistics.multilevel import create_slope_levels_error
from bayesmodels.regression.statistics.noise_weights import (
    NoiseWeights,
    add_noise_weights,
    read_row_weights,
)
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.csr import to_dense


@dataclass(frozen=True)
class CrossedStatistics(GlmStatistics):
    """Distinct rows, whose last column holds the row argument that `noise_weights` names."""

    noise_weights: NoiseWeights | None = None

    @classmethod
    def from_observed(cls, observed: Observed, family: Family) -> CrossedStatistics:
        """Reduce the rows. The draws always have the same seed."""
        y = observed.rows.get_numeric_target()
        statistics = GlmRows.from_observed(observed, y, family, seed=0).reduce()
        return cls(**vars(statistics), noise_weights=read_row_weights(observed, y)[1])

    @override
    def __add__(self, other: object) -> CrossedStatistics:
        if not isinstance(other, CrossedStatistics):
            raise create_slope_levels_error()
        noise_weights = add_noise_weights(self.noise_weights, other.noise_weights)
        total = cast("CrossedStatistics", super().__add__(other))
        return dataclasses.replace(total, noise_weights=noise_weights)

    @override
    def matches(self, other: object) -> bool:
        return isinstance(other, CrossedStatistics) and super().matches(other)

    @override
    def get_outcomes(self, family: Family | None = None) -> Outcomes:
        y, values = self.distinct.rows[:, -2:].T.copy()
        row_data = {self.noise_weights.argument: values} if self.noise_weights else {}
        return Outcomes(y, row_data, self.distinct.weights)

    @functools.cached_property
    def precisions(self) -> Array:
        """Each distinct row's frequency, times its precision relative to sigma's."""
        outcomes = self.get_outcomes()
        return outcomes.weights / get_noise_factor(outcomes.row_data) ** 2

    @functools.cached_property
    def ungrouped(self) -> RegressionStatistics:
        """The statistics of the rows without their groups."""
        X = to_dense(self.distinct.X[:, : self.design.width])
        scatter = Scatter.from_rows(X, self.distinct.rows[:, -2], self.precisions)
        scatter = dataclasses.replace(scatter, n_rows=self.n_rows)
        return RegressionStatistics(self.design, scatter, noise_weights=self.noise_weights)
