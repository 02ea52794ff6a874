"""The Beta-Bernoulli model in PyMC: one rate, or a rate for each label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine import simplex
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.grouped import build_grouped_model, index_by_row
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.labels import LABEL_DIM


class CoinData(NamedTuple):
    """The prior and the counts, by label or as scalars, and the reparameterization's scales."""

    alpha: Array
    beta: Array
    successes: Array
    failures: Array
    scales: simplex.Scales | None = None

    @classmethod
    def from_counts(cls, prior: Array, counts: Array) -> CoinData:
        """Split (alpha, beta) and (successes, failures), each on the last axis."""
        return cls(*np.moveaxis(prior, -1, 0).copy(), *np.moveaxis(counts, -1, 0).copy())


def declare_prior(data: CoinData) -> Tensor:
    """Declare and return the rate."""
    dims = LABEL_DIM if data.successes.ndim else None
    return pm.Beta("rate", data.alpha, data.beta, shape=data.successes.shape, dims=dims)


def declare(data: CoinData) -> None:
    """Declare the model on the sufficient statistics."""
    rate = declare_prior(data)
    pm.Potential(
        "likelihood", simplex.compute_bernoulli_log_likelihood(rate, data.successes, data.failures)
    )


def declare_rows(data: CoinData, rows: GroupedRows) -> None:
    """Declare the model with an observed variable of rows."""
    rate = index_by_row(declare_prior(data), rows)
    pm.Bernoulli("outcome", rate, observed=rows.values.astype(int), dims="row")


def reparameterize(position: Tensor, data: CoinData) -> Reparameterization:
    """Map an unconstrained position to the rates, each as a simplex of two cells."""
    assert data.scales is not None
    log_probability, log_jacobian, log_totals = simplex.compute_log_probabilities(
        position, data.scales
    )
    successes, failures = log_probability[0::2], log_probability[1::2]
    return Reparameterization(
        {"rate": pt.exp(successes)},
        log_jacobian,
        log_totals,
        {"rate": successes},
        {"rate": failures},
    )


@dataclass(frozen=True)
class CoinDeclaration(ContinuousDeclaration):
    """The declaration. The last axes are (alpha, beta) and (successes, failures)."""

    prior: Array
    counts: Array

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        cells = simplex.Cells.from_counts(
            self.prior, np.atleast_2d(self.counts)
        )  # one graph serves both
        [cells], scales = simplex.build_reparameterization_data([cells], for_mode=for_mode)
        data = CoinData.from_counts(cells.alpha, cells.counts)._replace(scales=scales)
        return [
            Problem(
                declare, reparameterize, data, self.counts.size, (cells.alpha + cells.counts).sum()
            )
        ]

    def to_pymc(self, coords: Mapping[str, Array], rows: GroupedRows | None) -> pm.Model:
        """Build the model on the counts, or on `rows`."""
        data = CoinData.from_counts(self.prior, self.counts)
        return build_grouped_model(declare, declare_rows, data, coords, rows)
