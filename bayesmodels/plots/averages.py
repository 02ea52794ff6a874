"""A regression's average effects and predictions, with their credible intervals."""

import itertools
from typing import Any

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.model import Model
from bayesmodels.plots import canvas

_MAX_LISTED_VALUES = 8  # of a numeric `by`, beyond which it is an axis
_MAX_ROWS = 200


def _format_key(key: object, names: list[str]) -> str:
    """Join a row's labels. A segment that is not text gets its column's name."""
    values = key if isinstance(key, tuple) else (key,)
    return ", ".join(
        value if isinstance(value, str) else f"{name}={value}"
        for name, value in zip(names, values, strict=False)
    )


def _find_numeric_level(index: pd.Index) -> int | None:
    for level in range(index.nlevels):
        values = index.unique(level)
        is_segment = values.name != "class" and not str(values.name).startswith("effect")
        if is_segment and values.dtype.kind in "iuf" and values.size > _MAX_LISTED_VALUES:
            return level
    return None


def _draw_curves(ax: Axes, table: pd.DataFrame, level: int) -> None:
    """Draw a curve along one level of the index, for each combination of the others."""
    others = [other for other in range(table.index.nlevels) if other != level]
    curves = table.groupby(level=others, sort=False, dropna=False) if others else [("", table)]
    colors, lines = itertools.cycle([canvas.COLORS["bayes"], *canvas.OTHER_COLORS[1:]]), []
    for (key, rows), color in zip(curves, colors, strict=False):
        x = rows.index.get_level_values(level)
        label = canvas.format_label(_format_key(key, [table.index.names[k] for k in others]))
        ax.fill_between(x, rows["lower"], rows["upper"], color=color, alpha=0.2, linewidth=0)
        lines += ax.plot(x, rows["mean"], color=color, label=label)
    ax.set_xlabel(canvas.format_label(table.index.names[level]))
    if others:
        canvas.add_legend_above(ax, 3, lines)


def effects(
    table: pd.DataFrame | Model, *arguments: Any, ax: Axes | None = None, **keywords: Any
) -> Figure:
    """Plot average effects or predictions with their intervals, against the line of no effect.

    Each row of the table is a row of the plot, but a numeric `by` of many values is an axis.

    Parameters
    ----------
    table : pandas.DataFrame or Model
        The result of a regression's `effects`, `average_predictions` or `contrast`; or the
        regression, followed by the arguments of its `effects`.
    *arguments, **keywords
        Those arguments.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"arm": ["a", "b"], "k": [100, 150], "n": [1000, 1000]}
    >>> model = bm.LogisticRegression(formula="k ~ arm").fit(rows, trials="n")
    >>> figure = bm.plots.effects(model.effects(rows, "arm", comparison="ratio"))
    """
    if isinstance(table, Model) and hasattr(table, "effects"):
        table = table.effects(*arguments, **keywords)
    elif isinstance(table, pd.DataFrame) and (arguments or keywords):
        raise TypeError("plots.effects takes the arguments of effects with a model, not a table.")
    if not isinstance(table, pd.DataFrame) or not {"mean", "lower", "upper"} <= set(table):
        raise TypeError(
            f"Expected a regression, or the table of its effects; got {type(table).__name__}."
        )
    index, is_ratio = table.index, "prob_above_one" in table
    label = canvas.format_label(str(table.columns.name or "estimate").partition(";")[0], 60)
    if str(index.names[0]).startswith("effect "):  # the rest names the baselines
        label += "\n" + canvas.format_label(index.names[0].removeprefix("effect "), 60)

    if (level := _find_numeric_level(index)) is not None:
        figure, ax = canvas.get_axes(ax)
        _draw_curves(ax, table, level)
    else:
        if len(table) > _MAX_ROWS:
            raise ValueError(f"The table has {len(table):,} rows. Select {_MAX_ROWS} or fewer.")
        names = [_format_key(key, index.names) for key in index]
        width, height = (
            4.5 + canvas.compute_label_width(names),
            canvas.compute_list_height(len(names)),
        )
        figure, ax = canvas.get_axes(ax, width, height)
        canvas.draw_intervals(ax, table["mean"], table["lower"], table["upper"])
        canvas.label_rows(ax, names)
    axis = ax.xaxis if level is None else ax.yaxis
    axis.set_label_text(label)
    if is_ratio or "prob_positive" in table:
        (ax.axvline if level is None else ax.axhline)(int(is_ratio), color=canvas.GREY, linewidth=1)
    if is_ratio and table["upper"].max() > 10 * min(table["lower"].min(), 1) > 0:
        ax.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    return figure
