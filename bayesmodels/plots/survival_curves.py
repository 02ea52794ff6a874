"""A survival regression's curves beside the Kaplan-Meier estimates."""

from typing import Any

import numpy as np
import pandas as pd
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.core import settings
from bayesmodels.plots import canvas
from bayesmodels.runtime.types import Label, RowArgument, TableLike, VectorLike
from bayesmodels.tables.named_columns import NamedColumns

_TIME_COUNT = 60


def survival(
    model: Estimator,
    X: TableLike,
    y: VectorLike | None = None,
    *,
    by: Label | None = None,
    prob: float = 0.95,
    event: RowArgument | None = None,
    sample_weight: RowArgument | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the survival curve of some rows, with its credible band, beside Kaplan-Meier's.

    The model's curve is the average of the rows' curves, so both estimate the same probability.

    Parameters
    ----------
    model : SurvivalRegression
        A fitted model.
    X, y, event, sample_weight
        As in `fit`. A row argument defaults to the column that `fit` named.
    by : label, optional
        A column of X with up to 10 values, to draw the curves of each.
    prob : float, default 0.95
        The probability of the band.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"days": [3, 8, 9, 15, 20, 31], "died": [1, 1, 0, 1, 1, 0], "arm": list("ababab")}
    >>> model = bm.SurvivalRegression(formula="days ~ arm").fit(rows, event="died")
    >>> bm.plots.survival(model, rows, by="arm").axes[0].get_xlabel()
    'days'
    """
    if not hasattr(model, "compute_survival_band"):
        raise TypeError(f"plots.survival needs a SurvivalRegression; got {type(model).__name__}.")
    fitted: Any = model
    levels = np.array([0.5, *settings.compute_tail_levels(prob)])
    dataset = fitted._read_expanded_dataset(X, y, {"event": event, "sample_weight": sample_weight})
    times = np.linspace(0, dataset.target.max(), _TIME_COUNT)
    is_censored = np.broadcast_to(dataset.row_data.get("event", 1) == 0, dataset.target.shape)
    codes, labels = np.zeros(is_censored.size, int), pd.Index(["model"])
    if by is not None:
        column = NamedColumns(X, None, "by").get_series(str(by))[dataset.is_kept]
        indices = slice(None) if dataset.source_indices is None else dataset.source_indices
        codes, labels = pd.factorize(column.iloc[indices], sort=True)
        canvas.validate_curve_count(by, len(labels))
    figure, ax = canvas.get_axes(ax)
    curves = []
    for code, (label, color) in enumerate(zip(labels, canvas.CURVE_COLORS, strict=False)):
        rows = np.flatnonzero(codes == code)
        median, *band = fitted.compute_survival_band(dataset.take(rows).X, times, levels)
        curves += ax.plot(times, median, color=color, label=canvas.format_label(label, 20))
        ax.fill_between(times, *band, color=color, alpha=0.25, linewidth=0)
        data = scipy.stats.CensoredData.right_censored(dataset.target[rows], is_censored[rows])
        steps = scipy.stats.ecdf(data).sf
        ax.step(
            [0, *steps.quantiles],
            [1, *steps.probabilities],
            where="post",
            color=color,
            linewidth=0.8,
        )
    curves += ax.step([], [], color=canvas.GREY, linewidth=0.8, label="Kaplan-Meier (steps)")
    formula = fitted.design_.formula
    name = (formula and formula.response_title) or getattr(y, "name", None) or "time"
    ax.set(xlabel=canvas.format_label(name), ylabel="survival probability", ylim=(0, 1.02))
    heading = f"{100 * prob:g}% interval of the average survival curve"
    canvas.add_legend_above(
        ax, 4, curves, heading if by is None else f"By {canvas.format_label(by)}: {heading}"
    )
    return figure
