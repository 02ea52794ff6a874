"""Plots of an experiment's plan, its arms' posteriors, and their comparison."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.plots import canvas, curves, selection
from bayesmodels.runtime.types import Label

if TYPE_CHECKING:
    from bayesmodels.experiments.planning import Plan

_FALSE_WIN = "false positive rate"


def _cycle_styles() -> Iterator[canvas.Style]:
    """Cycle through line styles that differ in color, and then in dash pattern."""
    pairs = itertools.product(("-", "--", ":", "-."), canvas.OTHER_COLORS)
    return itertools.cycle({"color": color, "linestyle": dashes} for dashes, color in pairs)


def _draw_side_legend(
    ax: Axes, lines: list[Line2D], names: Iterable[Label], title: str | None = None
) -> None:
    texts = [canvas.format_label(name, 30) for name in names]
    ax.legend(lines, texts, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def arms(model: Model, *, top: int = 12, ax: Axes | None = None) -> Figure:
    """Plot the posterior density of each arm's rate or mean, on one axis.

    Parameters
    ----------
    model : Model
        A model of rates or means, fitted with groups. Arms without data are omitted.
    top : int, default=12
        The maximum number of arms. They are selected at even steps of rank.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.arms(bm.BetaBernoulli().fit_counts({"A": 10, "B": 15}, 100))
    """
    groups = model.build_arms() if hasattr(model, "build_arms") else None
    if groups is None or groups.labels is None or not groups.sizes.any():
        raise TypeError("plots.arms needs a model of rates or means, fitted to rows of groups.")
    variable, layout = groups.variable, model.layout_
    parameters = selection.select_parameters(layout, [variable], None)[np.ravel(groups.sizes) > 0]
    shown = selection.select_representatives(
        model, parameters, settings.validate_integer(top, "top")
    )
    marginals = [model.marginal(parameter.name) for parameter in shown]
    spans = np.array([curves.compute_bulk_range(marginal) for marginal in marginals])
    low, high = spans.min(), spans.max()

    figure, ax = canvas.get_axes(ax, 7.2, 4)
    lines, max_densities = [], []
    for marginal, span, style in zip(marginals, spans, _cycle_styles(), strict=False):
        x = np.union1d(curves.compute_midpoints(low, high), curves.compute_midpoints(*span))
        density = np.ravel(marginal.pdf(x))
        lines += ax.plot(x, density, **style)
        # An arm with no events can have an infinite density at 0, which would flatten the rest.
        max_densities.append(min(density.max(), 2 * marginal.pdf(marginal.ppf(0.5)).item()))
        ax.fill_between(x, density, color=style["color"], alpha=0.12, linewidth=0)
    title = f"{len(shown)} of {len(parameters):,}" if len(shown) < len(parameters) else None
    _draw_side_legend(
        ax, lines, model.labels_[[parameter.flat_index for parameter in shown]], title
    )
    ax.set(
        xlabel=variable, ylabel="posterior density", yticks=[], ylim=(0, 1.05 * max(max_densities))
    )
    ax.locator_params(axis="x", nbins=6)
    return figure


def plan(plan: "Plan", *, ax: Axes | None = None) -> Figure:  # noqa: UP037
    """Plot the cumulative probability of each decision, and of a false win between equal arms.

    Parameters
    ----------
    plan : Plan
        The result of `plan_test`.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.plan(bm.plan_test(rates=[0.05, 0.06], users=8000, looks=4))
    """
    if not hasattr(plan, "by_look"):
        raise TypeError(f"Expected the result of bm.plan_test; got {type(plan).__name__}.")
    figure, ax = canvas.get_axes(ax, 8, 4)
    ax.set_title(plan.rule, loc="left", fontsize="medium")
    if len(plan.by_look) == 1:
        _draw_single_look(ax, plan.by_look.iloc[0].rename({"false wins": _FALSE_WIN}))
        return figure
    curves, lines, names = plan.by_look.drop(columns="no decision"), [], []
    for (name, curve), style in zip(curves.items(), _cycle_styles(), strict=False):
        if name == "false wins":
            name, style = _FALSE_WIN, {"color": canvas.COLORS["map"], "linestyle": "--"}
        x, y = np.append(0, curve.index), np.append(0, curve)
        lines += ax.step(x, y, where="post", marker="o", markevery=[-1], clip_on=False, **style)
        names.append(f"{name}: {y[-1]:.1%}")
    _draw_side_legend(ax, lines, names)
    ax.set(xlabel="users in all arms", ylabel="cumulative probability", ylim=(0, 1), xlim=(0, None))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.locator_params(axis="x", nbins=5)
    return figure


def _draw_single_look(ax: Axes, probabilities: pd.Series) -> None:
    """Draw a bar for each outcome of a plan that has one look."""
    colors = [
        canvas.COLORS["map" if name == _FALSE_WIN else "bayes"] for name in probabilities.index
    ]
    bars = ax.barh(
        canvas.label_rows(ax, probabilities.index.tolist()), probabilities, 0.6, color=colors
    )
    ax.bar_label(bars, fmt="{:.1%}", padding=3)
    ax.set(xlabel=f"chance with {probabilities.name:,.0f} users in all arms", xlim=(0, 1))
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))


def rates(table: pd.DataFrame, *, top: int = 30, ax: Axes | None = None) -> Figure:
    """Plot each arm's rate or mean, its lift over the baseline, and its `prob_best`.

    In place of the lift, means show their difference, and pooled rates their ranks.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `compare_rates` or `compare_means`.
    top : int, default=30
        The maximum number of arms. Those with the highest `prob_best` are selected.
    ax : matplotlib.axes.Axes, optional
        The axes on which to draw only the rates or means.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.BetaBernoulli().fit_counts({"A": 10, "B": 15}, 100)
    >>> figure = bm.plots.rates(bm.compare_rates(model))
    """
    canvas.validate_columns(table, ["prob_best", "expected_loss", "lift"], "compare_rates")
    shown = table.sort_values(["prob_best", "expected_loss"], ascending=[False, True])
    shown = shown.head(settings.validate_integer(top, "top"))
    if ax is None:
        width = 2.8 + canvas.compute_label_width(shown.index) / 3
        figure, axes = canvas.create_grid(
            3, 3, width, canvas.compute_list_height(len(shown)), sharey=True
        )
        ax, middle, best = axes
        column = next(name for name in ("rank", "difference", "lift") if name in table)
        canvas.draw_intervals(middle, *(shown[column + end] for end in ("", "_lower", "_upper")))
        middle.locator_params(axis="x", nbins=4, integer=column == "rank")
        if column == "rank":
            middle.set_xlabel("rank (1 is the best)")
        else:
            baseline = canvas.format_label(table.attrs.get("baseline", "baseline"), 20)
            middle.set_xlabel(f"{column} {'over' if column == 'lift' else 'from'} {baseline}")
            middle.axvline(0, color=canvas.GREY, linewidth=1)
        if column == "lift":
            middle.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        bars = best.barh(range(len(shown)), shown["prob_best"], 0.6, color=canvas.COLORS["bayes"])
        best.bar_label(bars, fmt="%.3f", padding=3, size="small")
        best.set(xlabel="probability of being best", xlim=(0, 1.2), xticks=[0, 0.5, 1])
        if len(shown) < len(table):
            figure.suptitle(f"{len(shown)} of {len(table):,} labels", fontsize="medium")
    figure, ax = canvas.get_axes(ax)
    canvas.draw_intervals(ax, shown["mean"], shown["lower"], shown["upper"])
    canvas.label_rows(ax, shown.index.tolist())
    ax.locator_params(axis="x", nbins=4)
    default_label = "mean" if "difference" in table else "rate"
    ax.set_xlabel(canvas.format_label(table.attrs.get("outcome", default_label), 30))
    return figure
