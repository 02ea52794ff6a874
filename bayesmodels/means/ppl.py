"""Each group's normal mean and variance, in PyMC."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.engine import normal
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.grouped import build_grouped_model, index_by_row
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.labels import LABEL_DIM


class MeansData(NamedTuple):
    """The moments and the prior, by label or as scalars, and the reparameterization's scales."""

    groups: normal.NormalData
    scales: normal.NormalScales


def declare(data: MeansData) -> None:
    """Declare the model on the sufficient statistics."""
    mean, variance = normal.declare_prior(data.groups)
    pm.Potential("likelihood", normal.compute_log_likelihood(data.groups.moments, mean, variance))


def declare_rows(data: MeansData, rows: GroupedRows) -> None:
    """Declare the model with an observed variable of rows."""
    mean, variance = normal.declare_prior(data.groups)
    sd = index_by_row(pt.sqrt(variance), rows)
    pm.Normal("value", index_by_row(mean, rows), sd, observed=rows.values, dims="row")


def reparameterize(position: Tensor, data: MeansData) -> Reparameterization:
    """Map a position to log variances, and to means in units of their standard errors."""
    return normal.reparameterize(position, data.groups.names, data.scales)


@dataclass(frozen=True)
class MeansDeclaration(ContinuousDeclaration):
    """The declaration. The moments and the prior have an axis of labels, or none."""

    moments: Moments
    prior: NormalPrior

    def _build_data(self, ndmin: int) -> MeansData:
        moments = Moments(*(np.array(part, ndmin=ndmin) for part in self.moments))
        prior = NormalPrior(*(np.array(part, ndmin=ndmin) for part in self.prior))
        dims = (LABEL_DIM,) * moments.size.ndim
        groups = normal.NormalData(("mean", "variance"), dims, moments, prior)
        return MeansData(groups, normal.NormalScales.from_data(groups))

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        data = self._build_data(ndmin=1)  # one graph serves with and without labels
        total = (self.moments.size + self.prior.shape).sum()
        return [
            Problem(
                declare,
                reparameterize,
                data,
                data.scales.coordinate_count,
                total,
                data.scales.rounding,
            )
        ]

    def to_pymc(self, coords: Mapping[str, Array], rows: GroupedRows | None) -> pm.Model:
        """Build the model on the moments, or on `rows`."""
        return build_grouped_model(declare, declare_rows, self._build_data(ndmin=0), coords, rows)
