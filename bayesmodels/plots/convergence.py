"""The convergence diagnostics of an MCMC run, in one figure."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayesmodels.core.convergence import compute_rhat_and_ess
from bayesmodels.core.draws import (
    MAX_RHAT,
    MIN_ESS_PER_CHAIN,
)
from bayesmodels.core.layout import SAMPLE_DIMS, Layout
from bayesmodels.plots import canvas, selection
from bayesmodels.runtime.arrays import Array

_TRACE_COUNT = 3
_RANK_POINTS = 100


def diagnostics(idata: xr.DataTree, *, parameters: str | Iterable[str] | None = None) -> Figure:
    """Plot R-hat, ESS and energy, and the traces and ranks of the three lowest-ESS parameters.

    In a converged run the points lie right of and below the dashed lines, the two energy
    distributions match, the traces overlap, and each chain's ranks stay near the grey band.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of a model's `sample`, or of `pymc.sample`.
    parameters : str or list of str, optional
        Variables such as "coef", or entries such as "coef[height]". By default, all.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> idata = bm.BetaBernoulli().fit([1, 0, 1]).sample(method="exact", random_seed=0)
    >>> figure = bm.plots.diagnostics(idata)
    """
    layout, selected, draws = _read_draws(idata, parameters)
    chain_count, statistics = len(draws), idata.children.get("sample_stats", xr.DataTree())
    rhat, ess = compute_rhat_and_ess(draws)
    diverged = np.zeros(draws.shape[:2], dtype=bool)
    if "diverging" in statistics:
        diverged = statistics["diverging"].transpose(*SAMPLE_DIMS).to_numpy().astype(bool)

    worst = np.argsort(ess, kind="stable")[:_TRACE_COUNT]
    figure, axes = canvas.create_grid(2 + 2 * worst.size, 2, 5, 2.3)
    _draw_convergence(axes[0], ess, rhat, chain_count)
    if "energy" in statistics:
        _draw_energy(axes[1], statistics["energy"].transpose(*SAMPLE_DIMS).to_numpy())
    else:
        axes[1].text(0.5, 0.5, "No energy: these draws are not from NUTS", ha="center")
        axes[1].set_axis_off()
    for trace, ranks, index in zip(axes[2::2], axes[3::2], worst, strict=True):
        _draw_chains(trace, ranks, draws[..., index], diverged)
        [parameter] = selection.name_parameters(layout, selected.iloc[[index]])
        trace.set_title(canvas.format_label(parameter.name, 56), loc="left", fontsize="medium")
    axes[-2].set_xlabel("draw")
    axes[-1].set_xlabel("rank among all chains")
    rhat_caption = f"largest R-hat {np.fmax.reduce(rhat):.3f}" if chain_count > 1 else "no R-hat"
    figure.suptitle(
        f"{chain_count} × {draws.shape[1]:,} draws: {diverged.sum()} divergences, {rhat_caption}, "
        f"smallest ESS {np.fmin.reduce(ess):,.0f}"
    )
    return figure


def _read_draws(
    idata: xr.DataTree, requested: str | Iterable[str] | None
) -> tuple[Layout, pd.DataFrame, Array]:
    """Return the layout, the selected parameters, and draws by (chain, draw, parameter)."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("idata must be a DataTree with a posterior group, as `sample` returns.")
    dataset = idata["posterior"].to_dataset().transpose(*SAMPLE_DIMS, ...)
    if "mu" in dataset and "row" in dataset["mu"].dims:  # added by attach_data; not a parameter
        dataset = dataset.drop_vars("mu")
    layout = Layout(
        {str(name): tuple(map(str, array.dims[2:])) for name, array in dataset.items()},
        {str(dim): dataset[dim].to_numpy() for dim in dataset.dims},
    )
    flat = {
        name: values.reshape(*values.shape[:2], -1)
        for name, values in layout.read_draws(idata).items()
        if values.dtype.kind in "biuf"
    }
    selected = selection.select_parameters(layout, flat, requested).sort_index()
    draws = np.concatenate(
        [
            flat[name].take(indices, axis=2)
            for name, indices in selected.groupby("variable")["index"]
        ],
        axis=2,
        dtype=float,
    )
    if not (varies := np.flatnonzero((draws != draws[0, 0]).any(axis=(0, 1)))).size:
        raise ValueError("Every draw is the same, so there is no mixing to diagnose.")
    return (
        layout,
        selected.iloc[varies],
        draws if varies.size == len(selected) else draws[..., varies],
    )


def _draw_convergence(ax: Axes, ess: Array, rhat: Array, chain_count: int) -> None:
    ax.plot(ess, np.nan_to_num(rhat, nan=1), "o", color=canvas.COLORS["bayes"], alpha=0.6)
    ax.axvline(MIN_ESS_PER_CHAIN * chain_count, color=canvas.GREY, linestyle="--")
    ax.set(xlabel="bulk ESS of each parameter", ylabel="R-hat")
    ax.set_xlim(left=0)
    if chain_count > 1:
        ax.axhline(MAX_RHAT, color=canvas.GREY, linestyle="--")
    else:
        ax.set(yticks=[], ylabel="R-hat needs two chains")


def _draw_energy(ax: Axes, energy: Array) -> None:
    steps = np.diff(energy, axis=1)
    parts = {"marginal": energy - energy.mean(), "transition": steps}
    for (name, values), color in zip(parts.items(), canvas.OTHER_COLORS, strict=False):
        ax.hist(values.ravel(), 40, density=True, color=color, alpha=0.5, label=name)
    fraction = ((steps**2).mean(axis=1) / energy.var(axis=1)).min()
    ax.set(xlabel=f"energy (smallest BFMI {fraction:.2f}; below 0.3 is poor)", yticks=[])
    ax.legend(frameon=False)


def _draw_chains(trace: Axes, ranks: Axes, draws: Array, diverged: Array) -> None:
    chain_count, draw_count = draws.shape
    # Ties are broken at random, or a discrete variable's ranks could not be uniform.
    order = np.random.default_rng(0).permutation(draws.size)
    quantile_ranks = np.empty(draws.size)
    quantile_ranks[order] = stats.rankdata(draws.ravel()[order], "ordinal") / draws.size
    levels = np.linspace(0, 1, _RANK_POINTS + 1)
    for chain, chain_ranks in enumerate(quantile_ranks.reshape(draws.shape)):
        color = canvas.OTHER_COLORS[chain % len(canvas.OTHER_COLORS)]
        trace.plot(draws[chain], color=color, linewidth=0.5, alpha=0.7)
        ecdf = np.searchsorted(np.sort(chain_ranks), levels, "right") / draw_count
        ranks.plot(levels, ecdf - levels, color=color, linewidth=1)
    trace.plot(np.nonzero(diverged)[1], draws[diverged], "k|", label="divergence")
    margin = 3 * np.sqrt(levels * (1 - levels) * (1 - 1 / chain_count) / draw_count)
    ranks.fill_between(levels, -margin, margin, color=canvas.GREY, alpha=0.15, linewidth=0)
    ranks.set_ylabel("ECDF − uniform")
