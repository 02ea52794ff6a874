"""Quantile residuals, against their distribution, the predictions and the columns."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayesmodels.core.model import Model
from bayesmodels.core.target import InputData
from bayesmodels.diagnosis.columns import Column, compute_bins
from bayesmodels.diagnosis.predictions import Residuals
from bayesmodels.plots import canvas
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, RowArgument, Seed, VectorLike
from bayesmodels.tables.labels import format_labels, format_suggestion, normalize_name

_DEFAULT_COLUMN_COUNT = 7
_MAX_POINTS, _MAX_LABELED_LEVELS = 2000, 12
_ROWS_PER_BIN, _MAX_BINS = 40, 12
_QUANTILE_LEVELS = np.array([0.1, 0.5, 0.9])
_POINT_STYLE: canvas.Style = {
    "color": canvas.COLORS["bayes"],
    "markeredgewidth": 0,
    "markersize": 3.5,
}


def _draw_normal_quantiles(ax: Axes, scores: Array) -> None:
    ranks = np.arange(1, scores.size + 1)
    expected = special.ndtri((ranks - 0.5) / scores.size)
    band = special.ndtri(special.betaincinv(ranks, ranks[::-1], [[0.025], [0.975]]))
    ax.fill_between(expected, *band, color=canvas.GREY, alpha=0.25, linewidth=0)
    ax.plot(expected, np.sort(scores), "o", **_POINT_STYLE)
    ax.set(xlabel="standard normal quantile", ylabel="quantile residual")


def _draw_against(ax: Axes, column: Column, scores: Array, rng: np.random.Generator) -> None:
    """Draw the residuals, and their quantiles within bins of the column."""
    x = column.values.astype(float)
    style: canvas.Style = {"color": canvas.COLORS["map"], "marker": "o", "markersize": 3}
    if has_labels := column.levels is not None and len(column.levels) <= _MAX_LABELED_LEVELS:
        bins, style = column.values, style | {"marker": "_", "markersize": 22, "linestyle": ""}
        canvas.label_columns(ax, np.arange(bins.max() + 1), column.levels)
    else:
        bin_count = np.clip(scores.size // _ROWS_PER_BIN, 2, _MAX_BINS)
        bins = compute_bins(x, tuple(np.arange(1, bin_count) / bin_count))
    shown = rng.permutation(scores.size)[:_MAX_POINTS]
    jitter = has_labels * rng.uniform(-0.25, 0.25, shown.size)
    ax.plot(
        x[shown] + jitter, scores[shown], "o", alpha=0.6 if x.size < 300 else 0.25, **_POINT_STYLE
    )
    by_bin = pd.DataFrame({"x": x, "score": scores}).groupby(bins)
    for level in _QUANTILE_LEVELS:
        ax.axhline(special.ndtri(level), color=canvas.GREY, linewidth=1, linestyle="--")
        quantiles = by_bin["score"].quantile(level)
        ax.plot(
            by_bin["x"].median(),
            quantiles,
            markeredgewidth=2,
            **style,
        )
    ax.set(xlabel=canvas.format_label(column.name), ylabel="quantile residual")


def _select_columns(columns: list[Column], names: Label | list[Label] | None) -> list[Column]:
    if names is None:
        return [column for column in columns if column.is_used][:_DEFAULT_COLUMN_COUNT]
    by_name = {column.name: column for column in reversed(columns)}
    selected = list(map(normalize_name, names if isinstance(names, list) else [names]))
    for name in selected:
        if name not in by_name:
            raise ValueError(
                f"columns must name predictors that vary in X, such as {format_labels(by_name)}; "
                f"got {name!r}.{format_suggestion(name, by_name)}"
            )
    return [by_name[name] for name in selected]


def residuals(
    model: Model,
    X: InputData,
    y: VectorLike | None = None,
    *,
    columns: Label | list[Label] | None = None,
    random_seed: Seed = 0,
    **keywords: RowArgument | None,
) -> Figure:
    """Plot leave-one-out quantile residuals, which are standard normal if the model is right.

    The first panel compares them with that distribution, within a pointwise 95% band. The others
    show them against the rank of the prediction and against each column. The solid lines are their
    10%, 50% and 90% quantiles, which should follow the dashed ones. The residual of a discrete or
    censored y is drawn at random from its interval (Dunn and Smyth, 1996).

    Parameters
    ----------
    model : Model
        A fitted model that has `diagnose_fit`.
    X, y
        As in `diagnose_fit`.
    columns : label or list of labels, optional
        The columns of `X` to draw, used by the model or not. By default, its first seven.
    random_seed, **keywords
        As in `diagnose_fit`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"x": range(40), "y": [(x - 20) ** 2 + x % 3 for x in range(40)]}
    >>> figure = bm.plots.residuals(bm.LinearRegression(formula="y ~ x").fit(rows), rows)
    """
    if not hasattr(model, "diagnose_fit"):
        raise TypeError(
            f"plots.residuals needs a model with diagnose_fit; got a {type(model).__name__}."
        )
    result = Residuals.from_model(model, X, y, keywords, random_seed)
    scores, panels = (
        special.ndtri(result.quantile_residuals),
        _select_columns(result.columns, columns),
    )
    # A posterior mean depends on the row's own y, and a single draw is independent of its residual.
    ranks = pd.Series(result.predictions.means[0]).rank(pct=True).to_numpy()
    if np.ptp(ranks):
        panels.insert(0, Column("rank of the prediction", ranks, None, is_used=True))
    column_count = 2 if len(panels) == 3 else 3
    figure, axes = canvas.create_grid(1 + len(panels), column_count, 3.4, 2.8, sharey=True)
    _draw_normal_quantiles(axes[0], scores)
    for ax, column in zip(axes[1:], panels, strict=True):
        _draw_against(ax, column, scores, result.rng)
    for index, ax in enumerate(axes):
        ax.yaxis.label.set_visible(index % column_count == 0)
    return figure
