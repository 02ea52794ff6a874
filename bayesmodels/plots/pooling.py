"""The shrinkage of each group's estimate under partial pooling."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.model import Model
from bayesmodels.plots import canvas

_MAX_LABELLED_GROUPS = 40
_MAX_INTERVALS = 1000
_ROW_OFFSET = 0.17  # of each estimate from its group's tick, in rows
_UNPOOLED_COLOR = canvas.COLORS["mle"]
_POOLED_COLOR = canvas.COLORS["bayes"]


def shrinkage(
    model: Model, *, prob: float = 0.95, ax: Axes | None = None, **options: object
) -> Figure:
    """Plot each group's unpooled estimate against its partially pooled one, with intervals.

    Up to 40 groups get a labelled row each. More are drawn as a scatter plot, in which pooling
    moves the points off the diagonal.

    Parameters
    ----------
    model : HierarchicalBetaBernoulli, or a regression with group terms
        A fitted model that pools groups.
    prob : float, default 0.95
        The probability of the intervals.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.
    **options : str
        Passed to the model's `shrinkage` method, such as `of="slope"` or `group="item"`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.HierarchicalBetaBernoulli().fit_counts({"a": 1, "b": 4, "c": 9}, 10)
    >>> figure = bm.plots.shrinkage(model)
    """
    if not hasattr(model, "shrinkage"):
        raise TypeError(f"{type(model).__name__} does not pool groups. See plots.posterior.")
    # The "own" columns hold the unpooled estimate and its interval.
    table = model.shrinkage(prob, **options).sort_values("own")
    return (_draw_rows if len(table) <= _MAX_LABELLED_GROUPS else _draw_scatter)(table, ax)


def _draw_rows(table: pd.DataFrame, ax: Axes | None) -> Figure:
    width = 5.5 + canvas.compute_label_width(table.index)
    height = canvas.compute_list_height(len(table))
    figure, ax = canvas.get_axes(ax, width, 1.2 * height)
    positions = canvas.label_rows(ax, table.index)
    unpooled_y, pooled_y = positions - _ROW_OFFSET, positions + _ROW_OFFSET
    ax.hlines(
        unpooled_y, table["own_lower"], table["own_upper"], color=_UNPOOLED_COLOR, linewidth=1
    )
    ax.plot(table["own"], unpooled_y, "x", color=_UNPOOLED_COLOR, label="unpooled")
    ax.hlines(pooled_y, table["lower"], table["upper"], color=_POOLED_COLOR, linewidth=2)
    ax.plot(table["pooled"], pooled_y, "o", color=_POOLED_COLOR, markersize=5, label="pooled")
    ax.set_xlabel(canvas.format_label(table.columns.name))
    canvas.add_legend_above(ax, 2)
    return figure


def _draw_scatter(table: pd.DataFrame, ax: Axes | None) -> Figure:
    figure, ax = canvas.get_axes(ax, 6.4, 5)
    table, display_name = table.dropna(subset="own"), canvas.format_label(table.columns.name)
    thinned = table.iloc[:: 1 + len(table) // _MAX_INTERVALS]
    opacity = min(0.4, 4 / len(table) ** 0.5)
    ax.vlines(
        thinned["own"],
        thinned["lower"],
        thinned["upper"],
        color=_POOLED_COLOR,
        alpha=opacity,
        linewidth=1,
    )
    areas = 3 + min(90, 6000 / len(table)) * table["size"] / table["size"].max()
    ax.scatter(table["own"], table["pooled"], areas, color=_POOLED_COLOR, linewidths=0, zorder=3)
    diagonal_point = (table["pooled"].median(),) * 2
    ax.axline(diagonal_point, slope=1, color=_UNPOOLED_COLOR, linestyle=":", label="no pooling")
    ax.plot(  # an empty line, for the legend entry
        [], [], "o-", color=_POOLED_COLOR, linewidth=1, label="a group, by size, and its interval"
    )
    ax.set(xlabel=f"{display_name}, from the group's own rows", ylabel=f"{display_name}, pooled")
    canvas.add_legend_above(ax, 2)
    return figure
