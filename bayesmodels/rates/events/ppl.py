"""Poisson rates with Gamma priors, in PyMC."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.grouped import build_grouped_model, index_by_row
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.labels import LABEL_DIM

_MIN_EXCESS_VARIANCE = 1e-10  # a negative binomial needs one above 0


class EventData(NamedTuple):
    """The prior, the totals and the dispersion, by label or as scalars."""

    alpha: Array
    beta: Array
    events: Array
    exposure: Array
    dispersion: Array

    @property
    def posterior_shape(self) -> Array:
        """The prior's events plus the effective number of observed ones."""
        return self.alpha + self.events / self.dispersion


def declare_prior(data: EventData) -> Tensor:
    """Declare and return the rate."""
    dims = LABEL_DIM if data.events.ndim else None
    return pm.Gamma("rate", data.alpha, data.beta, shape=data.events.shape, dims=dims)


def declare(data: EventData) -> None:
    """Declare the model on the sufficient statistics."""
    rate = declare_prior(data)
    poisson = data.events * pt.log(rate) - data.exposure * rate
    pm.Potential("likelihood", (poisson / data.dispersion).sum())


def _create_counts(mean: Tensor, anchor: Tensor, excess: Tensor, size: Tensor = None) -> Tensor:
    """Create negative binomial counts with the variance `(1 + excess) * mean`."""
    return pm.NegativeBinomial.dist(mu=mean + TINY, alpha=(mean + TINY) / excess, size=size)


def _compute_quasi_logp(counts: Tensor, mean: Tensor, anchor: Tensor, excess: Tensor) -> Tensor:
    """Compute the quasi-Poisson log likelihood that is negative binomial at `mean == anchor`."""
    at_anchor = pm.logp(_create_counts(anchor, anchor, excess), counts)
    log_ratio = pt.log(pt.switch(counts > 0, mean, 1)) - pt.log(anchor + TINY)
    return at_anchor + (counts * log_ratio - (mean - anchor)) / (1 + excess)


def declare_rows(data: EventData, rows: GroupedRows) -> None:
    """Declare the model with an observed variable of rows."""
    exposure, counts = rows.keywords.get("exposure", 1), rows.values.astype(np.int64)
    mean = index_by_row(declare_prior(data), rows) * exposure
    if (data.dispersion == 1).all():
        pm.Poisson("count", mean, observed=counts, dims="row")
        return
    rate = data.posterior_shape / (data.beta + data.exposure / data.dispersion)
    anchor = np.take(rate, rows.group_indices) * exposure
    excess = np.maximum(data.dispersion.take(rows.group_indices) - 1, _MIN_EXCESS_VARIANCE)
    pm.CustomDist(
        "count",
        *(mean, anchor, excess),
        class_name="QuasiPoisson",
        dist=_create_counts,
        logp=_compute_quasi_logp,
        dtype="int64",
        observed=counts,
        dims="row",
    )


def reparameterize(position: Tensor, data: EventData) -> Reparameterization:
    """Map a position to the rates through a squared softplus, which stabilizes the variance."""
    size = data.posterior_shape
    root = pt.sqrt(size)
    argument = root + pt.log(-pt.expm1(-root)) + position / (2 * pt.clip(root, 0.1, 1))
    softplus = pt.softplus(argument)
    log_rate = 2 * pt.log(softplus) - pt.log(data.beta + data.exposure / data.dispersion)
    log_jacobian = (pt.log(softplus) - pt.softplus(-argument)).sum()
    return Reparameterization({"rate": pt.exp(log_rate)}, log_jacobian, logs={"rate": log_rate})


@dataclass(frozen=True)
class EventDeclaration(ContinuousDeclaration):
    """The declaration. A mode at 0, which no optimizer would reach, is set directly."""

    data: EventData

    @property
    def _has_mode_at_zero(self) -> Array:
        return self.data.posterior_shape <= 1

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        data = EventData(*np.atleast_1d(*self.data))  # one graph serves with and without labels
        if for_mode:
            data = data._replace(alpha=data.alpha + 2 * self._has_mode_at_zero)
        return [Problem(declare, reparameterize, data, data.alpha.size, data.posterior_shape.sum())]

    @override
    def find_map(self) -> Values:
        return {"rate": np.where(self._has_mode_at_zero, 0, super().find_map()["rate"])}

    def to_pymc(self, coords: Mapping[str, Array], rows: GroupedRows | None) -> pm.Model:
        """Build the model on the totals, or on `rows`."""
        data = EventData(*map(np.array, self.data))
        return build_grouped_model(declare, declare_rows, data, coords, rows)
