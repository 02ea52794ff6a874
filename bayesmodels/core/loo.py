"""Leave-one-out results, and their conversion to ArviZ's."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesmodels.core.draws import build_dataset
from bayesmodels.runtime.arrays import Array

if TYPE_CHECKING:
    import arviz as az

MAX_PARETO_K = 0.7


class LeaveOneOut(NamedTuple):
    """The leave-one-out predictive of each fitted row.

    Attributes
    ----------
    log_predictive : ndarray of shape (rows,)
        The log predictive of each row given the others.
    pareto_k : ndarray of shape (rows,) or None
        The Pareto shape of each row's importance weights. None if no draws were reweighted.
    draw_count : int
        The number of draws that were reweighted, or 0 if unknown or none.
    """

    log_predictive: Array
    pareto_k: Array | None = None
    draw_count: int = 0


def build_elpd_data(result: LeaveOneOut, in_sample: Array, observed: Array) -> az.ELPDData:
    """Build ArviZ's result, given each row's `in_sample` log predictive and `observed` value."""
    import arviz as az

    elpd, pareto_k, draw_count = result
    columns, good_k = {"elpd_i": elpd, "observed": observed}, None
    if pareto_k is not None:
        columns["pareto_k"], good_k = pareto_k, MAX_PARETO_K
        if draw_count > 1:  # ArviZ's threshold is lower for few draws
            good_k = min(1 - 1 / np.log10(draw_count), good_k)
    by_row = build_dataset(columns, ("row",))
    with np.errstate(invalid="ignore"):  # an impossible row makes the total -inf
        return az.ELPDDataLOO(
            elpd=float(elpd.sum()),
            se=float(np.sqrt(elpd.size * elpd.var())),
            p=float(np.nansum(in_sample) - elpd.sum()),
            n_samples=draw_count,
            n_data_points=elpd.size,
            scale="log",
            warning=pareto_k is not None and bool((pareto_k > good_k).any()),
            good_k=good_k,
            **{name: by_row[name] for name in columns},
        )
