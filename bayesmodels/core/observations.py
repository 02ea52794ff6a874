"""The ArviZ groups that observations add to a tree of draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesmodels.core.draws import break_ties, build_dataset
from bayesmodels.core.layout import SAMPLE_DIMS, Layout
from bayesmodels.core.posterior import Posterior
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.progress import track_progress

_CELLS_PER_BATCH = 2**21

type _Group = xr.DataTree | xr.DataArray  # the static type of tree[name]


@dataclass(frozen=True)
class Observations:
    """Rows in the form that `attach_data` needs.

    Attributes
    ----------
    name : str
        The name of the observed variable.
    observed : ndarray of shape (rows,)
        The outcomes.
    constant : xarray.Dataset
        The values that the outcomes are conditioned on, along the dimension `row`.
    simulate : callable
        Maps (draws, draw count, generator) to each row's log likelihood and a replicate of its
        outcome, both with axes (draw, row).
    cost : int
        The approximate number of floats that `simulate` allocates for each draw.
    has_means : bool
        Whether `simulate` also returns each row's expected value.
    """

    name: str
    observed: Array
    constant: xr.Dataset
    simulate: Callable[[Values, int, np.random.Generator], tuple[Array, ...]]
    cost: int
    has_means: bool = False


def expand_counts(counts: Array, unit: str, advice: str, cell_count: float = 0) -> Array:
    """Repeat each index by its count, within the memory limit for rows of `cell_count` cells."""
    if (counts % 1).any():
        raise ValueError("The fitted counts are fractional, so they cannot be expanded to rows.")
    byte_count = (40 + 8 * cell_count) * counts.sum()
    limits.POINTWISE_BYTES.enforce(byte_count, f"A row for every {unit}", advice)
    return np.repeat(np.arange(counts.size), counts.astype(int))


def attach_observations(
    idata: xr.DataTree,
    rows: Observations,
    posterior: Posterior,
    layout: Layout,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Copy `idata`, adding the data, the log likelihood, the log prior and replicates."""
    draws, tree = layout.read_draws(idata), idata.copy()
    _validate_memory(rows, idata["posterior"])
    log_likelihood, replicates, means = _simulate_rows(rows, draws, rng)

    def label_draws(values: Values, *dims: str) -> xr.Dataset:
        return _label_draws(values, idata["posterior"], *dims)

    if means:
        tree["posterior"] = idata["posterior"].to_dataset().assign(label_draws(means, "row"))
    tree["observed_data"] = build_dataset({rows.name: rows.observed}, ("row",))
    tree["constant_data"] = _build_constant_data(rows)
    tree["log_likelihood"] = label_draws({rows.name: break_ties(log_likelihood, rng)}, "row")
    tree["posterior_predictive"] = label_draws({rows.name: replicates}, "row")
    log_prior = {
        name: break_ties(log.reshape(*log.shape[:2], -1).sum(axis=2), rng)
        for name, log in posterior.compute_log_prior(draws).items()
        if log.size
    }
    tree["log_prior"] = label_draws(log_prior)
    return attach_prior(tree, rows, layout, rng) if "prior" in idata.children else tree


def attach_prior(
    tree: xr.DataTree, rows: Observations, layout: Layout, rng: np.random.Generator
) -> xr.DataTree:
    """Add to `tree`, in place, the prior predictive draws at `rows`."""
    prior = tree["prior"]
    _validate_memory(rows, prior)
    _, replicates, means = _simulate_rows(rows, layout.read_draws(tree, "prior"), rng)
    tree["prior_predictive"] = _label_draws({rows.name: replicates}, prior, "row")
    tree["constant_data"] = _build_constant_data(rows)
    if means:
        tree["prior"] = prior.to_dataset().assign(_label_draws(means, prior, "row"))
    return tree


def attach_predictions(
    idata: xr.DataTree, rows: Observations, layout: Layout, rng: np.random.Generator
) -> xr.DataTree:
    """Copy `idata`, adding the posterior predictive draws at new `rows`."""
    draws, tree = layout.read_draws(idata), idata.copy()
    _validate_memory(rows, idata["posterior"])
    _, replicates, means = _simulate_rows(rows, draws, rng)
    tree["predictions"] = _label_draws(means | {rows.name: replicates}, idata["posterior"], "row")
    tree["predictions_constant_data"] = _build_constant_data(rows)
    return tree


def _validate_memory(rows: Observations, group: _Group) -> None:
    copies = (2 + rows.has_means) * group.sizes["chain"] + 1
    limits.POINTWISE_BYTES.enforce(
        8 * rows.observed.size * group.sizes["draw"] * copies,
        f"Storing every draw for each of {rows.observed.size:,} rows",
        "Pass a sample of the rows, or fewer draws.",
    )


def _build_constant_data(rows: Observations) -> xr.Dataset:
    return rows.constant.assign_coords(row=np.arange(rows.observed.size))


def _label_draws(values: Values, group: _Group, *dims: str) -> xr.Dataset:
    coords = {dim: group[dim].to_numpy() for dim in SAMPLE_DIMS}
    return build_dataset(values, (*SAMPLE_DIMS, *dims), coords)


def _simulate_rows(
    rows: Observations, draws: Values, rng: np.random.Generator
) -> tuple[Array, Array, Values]:
    """Return log likelihoods, replicates and any `mu`, with axes (chain, draw, row)."""
    shape, row_count = next(iter(draws.values())).shape[:2], rows.observed.size
    draw_count, batch_size = shape[0] * shape[1], max(_CELLS_PER_BATCH // max(rows.cost, 1), 1)
    flat = {name: value.reshape(draw_count, *value.shape[2:]) for name, value in draws.items()}
    dtypes = [float, rows.observed.dtype] + [float] * rows.has_means
    results = [np.empty((draw_count, row_count), dtype=dtype) for dtype in dtypes]
    starts = range(0, draw_count, batch_size)
    for start in track_progress(starts, len(starts), "Simulating rows"):
        batch = slice(start, min(start + batch_size, draw_count))
        values = {name: value[batch] for name, value in flat.items()}
        for result, part in zip(
            results, rows.simulate(values, batch.stop - start, rng), strict=True
        ):
            result[batch] = part
    log_likelihood, replicates, *means = (result.reshape(*shape, row_count) for result in results)
    return log_likelihood, replicates, {"mu": means[0]} if means else {}
