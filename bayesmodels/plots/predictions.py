"""A plug-in predictive distribution against the posterior predictive distribution."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import clone

from bayesmodels.comparison import pipelines
from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.plots import bands, canvas
from bayesmodels.plots.profiles import Profile
from bayesmodels.runtime.arrays import POINT_ESTIMATES
from bayesmodels.runtime.types import Label, PointEstimate, RowArgument, TableLike, VectorLike
from bayesmodels.tables.labels import get_class_index

_MAX_TICK_LABELS = 30


def predictive(
    model: Estimator,
    X: TableLike | None = None,
    y: VectorLike | None = None,
    *,
    estimate: PointEstimate = "map",
    feature: Label | None = None,
    by: Label | None = None,
    span: tuple[float, float] | None = None,
    prob: float = 0.95,
    trials: RowArgument | None = None,
    exposure: RowArgument | None = None,
    label: Label | None = None,
    ax: Axes | None = None,
    **keywords: RowArgument | None,
) -> Figure:
    """Plot the predictions of a point estimate against the posterior predictive distribution.

    A regression is drawn along one column of `X`, with the credible band of the mean inside the
    prediction band, and the other columns at their median or most frequent level. A model of
    rates shows the number of future successes or events, under its prior if it is not fitted.
    Other models show the next value.

    Parameters
    ----------
    model : Model or Pipeline
        A model, or a Pipeline that ends in a regression.
    X : table, optional
        A regression's rows, which set the range and the values of the other columns.
    y : array-like, optional
        Their outcomes, unless a formula names them. Each is drawn as a point, adjusted for the
        fitted effect of its other columns.
    estimate : {"map", "mle", "mean"}, default "map"
        The point estimate to plug in.
    feature : label, optional
        The name or number of the column to vary. By default, the first numeric one.
    by : label, optional
        Another column, to draw a curve for each of its levels instead of the plug-in's. A
        continuous column is shown at its 10th, 50th and 90th percentiles.
    span : (float, float), optional
        The range of the varied column. By default, its range in `X`.
    prob : float, default 0.95
        The probability of the bands.
    trials : int, array-like or str, optional
        The number of future trials, 10 by default. For a logistic regression, as in `fit`.
    exposure : float, array-like or str, optional
        The future exposure, 10 by default. For a count regression, as in `fit`; the curve is
        drawn at its median.
    label : label, optional
        The group to draw, if the model has parameters for each label. For a regression of
        classes, the class to draw; by default the second of two, or all of more.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    **keywords : array-like, float or str
        A regression's other row arguments, such as `sample_weight`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.predictive(bm.BetaBernoulli().fit([1, 1, 1]), trials=5)
    >>> figure.axes[0].get_xlabel()
    'successes in the next 5 trials'
    """
    final_model = pipelines.get_last_step(model)
    settings.validate_choice(estimate, "estimate", POINT_ESTIMATES)
    if hasattr(final_model, "predict_interval") and pipelines.takes_table(final_model):
        arguments = {"trials": trials, "exposure": exposure, **keywords}
        keywords = {name: value for name, value in arguments.items() if value is not None}
        profile = Profile(model, X, y, feature, by, keywords)
        if not profile.is_probability:
            settings.validate_unused("a regression of numbers; see by", label=label)
        elif label is not None:
            profile.class_index = get_class_index(final_model.classes_.tolist(), label)
        elif len(final_model.classes_) > 2:
            return bands.draw_classes(profile, estimate, span, prob, ax)
        return bands.draw_bands(profile, estimate, span, prob, ax)
    if by is not None:
        raise TypeError("by applies to regressions. To choose a group, pass label.")
    settings.validate_unused(
        type(final_model).__name__, X=X, y=y, feature=feature, span=span, **keywords
    )
    if not hasattr(final_model, "fit_counts"):
        settings.validate_unused(type(final_model).__name__, trials=trials, exposure=exposure)
    elif trials is not None:
        settings.validate_unused("a call with trials", exposure=exposure)
    styles = {name: canvas.get_line_style(name) for name in ("bayes", estimate)}
    if not final_model.__sklearn_is_fitted__() and hasattr(final_model, "fit_counts"):
        final_model = _fit_zero_counts(final_model, label)
        styles = {"bayes": canvas.get_line_style("bayes", label="prior predictive")}
    future_size: Any = next(size for size in (trials, exposure, 10) if size is not None)
    forecasts = {
        name: final_model.target.compute_forecast(final_model, name, label, future_size)
        for name in styles
    }
    table, quantity = pd.DataFrame(forecasts).fillna(0), forecasts["bayes"].name
    figure, ax = canvas.get_axes(ax)
    (_draw_densities if quantity == "density" else _draw_bars)(ax, table, styles)
    suffix = "" if label is None else f" of {canvas.format_label(label)}"
    ax.set(xlabel=table.index.name + suffix, ylabel=quantity)
    canvas.add_legend_above(ax, 2)
    return figure


def _fit_zero_counts(model: Model, label: Label | None) -> Model:
    """Fit a clone to zero counts, so that its posterior is its prior."""
    model.sample_prior(
        draws=1, y=None if label is None else [label]
    )  # raises if it is not specified
    return clone(model).fit_counts(0 if label is None else {label: 0}, 0)


def _draw_densities(ax: Axes, table: pd.DataFrame, styles: dict[str, canvas.Style]) -> None:
    ax.fill_between(table.index, table["bayes"], alpha=0.4, linewidth=0, **styles["bayes"])
    for estimate in table.columns[1:]:
        ax.plot(table.index, table[estimate], **styles[estimate])
    ax.set_ylim(bottom=0)


def _draw_bars(ax: Axes, table: pd.DataFrame, styles: dict[str, canvas.Style]) -> None:
    is_consecutive = table.index.dtype.kind in "iu" and (np.diff(table.index) == 1).all()
    if is_consecutive and len(table) > _MAX_TICK_LABELS:  # the far tails would compress the rest
        visible = np.flatnonzero((table > 1e-4 * table.max()).any(axis=1))
        table = table.iloc[visible[0] : visible[-1] + 1]
    positions = table.index.to_numpy() if is_consecutive else np.arange(len(table))
    edges = np.append(positions, positions[-1] + 1) - 0.5
    for estimate, probabilities in table.items():
        appearance: canvas.Style = (
            {"fill": True, "alpha": 0.4} if estimate == "bayes" else {"linewidth": 1.5}
        )
        ax.stairs(probabilities, edges, **styles[str(estimate)], **appearance)
    if is_consecutive:
        ax.locator_params(axis="x", integer=True)
    else:
        step = 1 + len(table) // _MAX_TICK_LABELS
        canvas.label_columns(ax, positions[::step], table.index[::step])
