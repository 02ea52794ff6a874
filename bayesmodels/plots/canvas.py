"""Shared plotting helpers: colours, axes, legends, and users' labels as literal text."""

import functools
import math
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import get_backend, pyplot, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayesmodels.core import settings
from bayesmodels.runtime.arrays import ESTIMATES, Array
from bayesmodels.tables.labels import shorten_label

type Style = dict[str, Any]
"""Keywords for a Matplotlib call."""

COLORS = MappingProxyType(
    {"mle": "#CC79A7", "map": "#D55E00", "mean": "#009E73", "bayes": "#0072B2"}
)
"""Each estimate's colour, from Okabe and Ito's palette for colour-blind readers."""

NAMES = {"mle": "MLE", "map": "MAP", "mean": "posterior mean", "bayes": "full Bayes"}
# Estimates often coincide, so each also has dashes and a marker that does not hide the others.
DASHES = {"mle": ":", "map": "--", "mean": "-.", "bayes": "-"}
MARKERS = {"mle": "x", "map": "s", "mean": "+", "bayes": "o"}
OTHER_COLORS = ("#332288", "#DDAA33", "#44AA99", "#882255", "#88CCEE", "#999933")
CURVE_COLORS = (*(COLORS[name] for name in ("bayes", "map", "mean", "mle")), *OTHER_COLORS)
GREY = "#777777"

_ROW_INCHES = 0.24


def format_label(label: object, max_length: int = 44) -> str:
    """Format a user's label on one line, elided in the middle if long, with mathtext escaped."""
    formatted = shorten_label(label, max_length)
    return formatted.replace("$", r"\$") if rcParams["text.parse_math"] else formatted


def get_line_style(estimate: str, **changes: object) -> Style:
    """Return the Matplotlib keywords of an estimate's line."""
    style = {"color": COLORS[estimate], "linestyle": DASHES[estimate], "label": NAMES[estimate]}
    return style | changes


def get_point_style(estimate: str, **changes: object) -> Style:
    """Return the Matplotlib keywords of an estimate's line with markers."""
    hollow = {"markerfacecolor": "none"} if estimate == "map" else {}
    zorder = 2 if estimate == "bayes" else 3
    return get_line_style(estimate, marker=MARKERS[estimate], zorder=zorder, **hollow, **changes)


def read_estimates(estimates: str | Iterable[str]) -> list[str]:
    """Validate one estimate's name, or several, and return them as a list."""
    names = [estimates] if isinstance(estimates, str) else estimates
    return [settings.validate_choice(name, "Each of estimates", ESTIMATES) for name in names]


def _hide_spines(ax: Axes) -> Axes:
    """Hide the top and right spines."""
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _prevent_duplicate_display(figure: Any) -> Figure:
    """Close the figure on display, since a notebook would also show it as an open figure."""
    if (get_backend(auto_select=False) or "").endswith("inline"):
        figure._ipython_display_ = functools.partial(_close_and_display, figure)
    return figure


def _close_and_display(figure: Any) -> None:
    from IPython.display import display

    del figure._ipython_display_
    pyplot.close(figure)
    display(figure)


def get_axes(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> tuple[Figure, Axes]:
    """Return the figure and axes to draw on: `ax`, or new axes of this size in inches."""
    if ax is None:
        figure, axes = create_grid(1, 1, width, height)
        return figure, axes[0]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}.")
    return _prevent_duplicate_display(ax.get_figure(root=True)), _hide_spines(ax)


def create_grid(
    panel_count: int, column_count: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure of `panel_count` axes, each of this size in inches."""
    column_count = min(column_count, panel_count)
    row_count = math.ceil(panel_count / column_count)
    size = width * column_count, height * row_count
    figure, axes = pyplot.subplots(
        row_count, column_count, figsize=size, layout="constrained", squeeze=False, **options
    )
    figure.get_layout_engine().set(w_pad=0.08, h_pad=0.08)
    for unused in axes.ravel()[panel_count:]:
        unused.remove()
    return _prevent_duplicate_display(figure), [
        _hide_spines(ax) for ax in axes.ravel()[:panel_count]
    ]


def create_panels(names: Sequence[str], ax: Axes | None) -> tuple[Figure, list[Axes]]:
    """Return axes for each of the parameters `names`: `ax` for a single one, or a new grid."""
    if len(names) == 1:
        figure, ax = get_axes(ax)
        return figure, [ax]
    if ax is not None:
        raise ValueError(f"ax can show only one parameter, such as parameters={names[0]!r}.")
    height = 2.4 if len(names) > 3 else 3.2  # a single row must also fit the legend
    return create_grid(len(names), 2 if len(names) == 4 else 3, 3.6, height)


def count_shown_parameters(figure: Figure, shown_count: int, total_count: int) -> None:
    """Say in the figure's title if it omits parameters."""
    if shown_count < total_count:
        figure.suptitle(f"{shown_count} of {total_count:,} parameters", fontsize="medium")


def compute_list_height(row_count: int) -> float:
    """Return the height in inches of axes with `row_count` labelled rows."""
    return 1.3 + _ROW_INCHES * max(row_count, 4)


def compute_label_width(labels: Iterable[object]) -> float:
    """Return the width in inches of the longest of these row labels."""
    return 0.075 * max(len(format_label(label)) for label in labels)


def label_columns(ax: Axes, positions: ArrayLike, labels: Iterable[object]) -> None:
    """Label `positions` on the x axis, rotating the labels if they would overlap."""
    names = [format_label(label, 20) for label in labels]
    is_crowded = len(names) * (2 + max(map(len, names))) > 40
    ax.set_xticks(
        positions, names, rotation=45 * is_crowded, ha="right" if is_crowded else "center"
    )


def label_rows(ax: Axes, labels: Sequence[object]) -> Array:
    """Label the rows of the axes from the top down, and return their y coordinates."""
    positions = np.arange(len(labels))
    ax.set_yticks(positions, [format_label(label) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return positions


def draw_intervals(ax: Axes, centre: pd.Series, lower: pd.Series, upper: pd.Series) -> None:
    """Draw an interval with a marker at its centre on each row."""
    positions = np.arange(len(centre))
    ax.hlines(positions, lower, upper, color=COLORS["bayes"], linewidth=2)
    ax.plot(centre, positions, "o", color=COLORS["bayes"], markersize=5)
    ax.grid(axis="y", alpha=0.2)


def collect_legend_entries(ax: Axes, required: Sequence[Artist | Container]) -> Style:
    """Return the legend's keywords. Matplotlib alone would omit labels that start with "_"."""
    labels = {artist.get_label() for artist in required}
    others = [h for h in ax.get_legend_handles_labels()[0] if h.get_label() not in labels]
    handles: list[Artist | Container] = [*others, *required]
    return {"handles": handles, "labels": [handle.get_label() for handle in handles]}


def add_legend_above(
    ax: Axes,
    column_count: int,
    required: Sequence[Artist | Container] = (),
    title: str | None = None,
) -> None:
    """Add a legend above the axes, which includes the `required` artists."""
    location: Style = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    ax.legend(
        frameon=False,
        ncols=column_count,
        fontsize="small",
        title=title,
        title_fontsize="small",
        alignment="left",
        **location,
        **collect_legend_entries(ax, required),
    )


def add_shared_legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """Add one legend for the labelled lines and patches of all the axes."""
    artists = (artist for ax in axes for artist in (*ax.patches, *ax.lines))
    # Matplotlib names an unlabelled artist "_child0"; a user's label may start with "_" too.
    handles = {
        str(a.get_label()): a for a in artists if not str(a.get_label()).startswith("_child")
    }
    length = 6 + max(len(label) for label in handles)
    if len(axes) == 1:
        add_legend_above(axes[0], max(80 // length, 1), list(handles.values()))
        return
    column_count = max(int(13 * figure.get_figwidth()) // length, 1)
    figure.legend(
        handles.values(),
        list(handles),
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
    )


def validate_curve_count(column: object, count: int) -> None:
    """Raise ValueError if the column has more levels than there are colors."""
    if count > len(CURVE_COLORS):
        raise ValueError(
            f"Column {column!r} has {count} levels, and the limit is {len(CURVE_COLORS)} curves. "
            "Pass the rows of some of them."
        )


def validate_columns(table: object, columns: Sequence[str], source: str) -> None:
    """Raise TypeError unless `table` has the `columns` that the function `source` returns."""
    if not set(columns) <= set(getattr(table, "columns", ())):
        raise TypeError(f"Expected the table that bm.{source} returns; got {type(table).__name__}.")
