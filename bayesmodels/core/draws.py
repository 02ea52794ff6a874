"""Conversion of draws to ArviZ's groups, and the convergence warning."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesmodels.core.convergence import compute_rhat_and_ess
from bayesmodels.core.declaration import Chains
from bayesmodels.core.layout import SAMPLE_DIMS, Layout, build_range_index
from bayesmodels.runtime.arrays import Array, Values

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100
_MAX_TRUNCATED_FRACTION = 0.05


def build_dataset(
    values: Values, dims: tuple[str, ...], coords: Mapping[str, ArrayLike] = {}
) -> xr.Dataset:
    """Build a dataset of arrays of one shape, with integer coordinates unless in `coords`."""
    sizes = zip(dims, next(iter(values.values())).shape, strict=True)
    return xr.Dataset(
        {name: (dims, value) for name, value in values.items()},
        {dim: coords.get(dim, build_range_index(size)) for dim, size in sizes},
    )


def build_tree(
    chains: Chains, prior: Values | None, layout: Layout, shape: tuple[int, int]
) -> xr.DataTree:
    """Build the result of `sample`. `shape` is (chain count, draw count)."""
    groups = {
        "posterior": layout.build_dataset(chains.values, shape).assign_attrs(chains.attrs),
        "sample_stats": build_dataset(chains.statistics, SAMPLE_DIMS),
    }
    if prior is not None:
        groups["prior"] = layout.build_dataset(prior, (1, shape[1]))
    tree = xr.DataTree()  # from_dict would copy and align every group once more
    tree.children = {name: xr.DataTree(group) for name, group in groups.items()}
    return tree


def break_ties(logs: Array, rng: np.random.Generator) -> Array:
    """Jitter by about 1e-10 each series, with axes (chain, draw, ...), whose extremes are tied.

    ArviZ's importance sampling raises on tied tails, which a uniform prior or few hypotheses give.
    """
    is_tied = np.zeros(logs.shape[2:], dtype=bool)
    for extreme in (logs.min(axis=(0, 1)), logs.max(axis=(0, 1))):
        is_tied |= (logs == extreme).sum(axis=(0, 1)) > math.sqrt(logs.shape[0] * logs.shape[1])
    for chain in logs:
        chain[..., is_tied] -= 1e-10 * rng.random((len(chain), is_tied.sum()))
    return logs


def warn_of_nonconvergence(values: Values, statistics: Values, layout: Layout) -> None:
    """Warn of divergences, truncated trajectories, a high R-hat and a low ESS."""
    names = layout.sampled
    draws = np.concatenate([values[n].reshape(*values[n].shape[:2], -1) for n in names], axis=2)
    varies = np.flatnonzero((draws != draws[0, 0]).any(axis=(0, 1)))
    problems = []
    if divergence_count := int(np.sum(statistics.get("diverging", 0))):
        problems.append(f"{divergence_count} transitions diverged")
    if (truncated := np.mean(statistics.get("reached_max_treedepth", 0))) > _MAX_TRUNCATED_FRACTION:
        problems.append(f"{truncated:.0%} of the transitions reached the maximum tree depth")
    if varies.size:
        labels = [label for name in names for label in layout.list_parameter_names(name)]
        rhat, size = compute_rhat_and_ess(draws[..., varies])
        # Of thousands of parameters, some exceed the usual threshold at random.
        if rhat.max() > 1 + (MAX_RHAT - 1) * max(1, math.log10(varies.size)):
            problems.append(f"R-hat is {rhat.max():.3f} for {labels[varies[rhat.argmax()]]}")
        if not size.min() >= MIN_ESS_PER_CHAIN * len(draws):
            problems.append(f"the ESS is only {size.min():.0f} for {labels[varies[size.argmin()]]}")
    if problems:
        warnings.warn(
            f"The draws may not represent the posterior: {'; '.join(problems)}. Take more draws, "
            'or use method="exact" where the model has a closed form.',
            stacklevel=4,
        )
