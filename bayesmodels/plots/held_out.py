"""Plots of performance on held-out rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special
from sklearn.base import is_classifier

from bayesmodels.comparison import pipelines
from bayesmodels.comparison.inputs import read_dataset, read_raw_dataset
from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.target import InputData
from bayesmodels.plots import canvas
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate, Label, RowArgument, VectorLike
from bayesmodels.targets.base import CALIBRATION_BINS
from bayesmodels.targets.classes import Classes, compute_class_calibration
from bayesmodels.targets.real import Real

_TITLES = {
    "log_score": "log score (higher is better)",
    "difference": "log score − full Bayes",
    "accuracy": "accuracy",
    "brier": "Brier score (lower is better)",
    "calibration_error": "calibration error",
    "rmse": "RMSE",
    "coverage": "coverage of the intervals",
    "width": "width of the intervals",
    "cost": "mean cost",
}


def _read_score(table: pd.DataFrame, score: str) -> str:
    return settings.validate_choice(score, "score", [name for name in _TITLES if name in table])


def _compute_margin(table: pd.DataFrame, score: str) -> pd.Series:
    """Return two standard errors of the paired difference, or 0 for scores without one."""
    if score == "cost":
        return 2 * table["cost_difference_se"]
    return 2 * table["difference_se"] * (score in ("log_score", "difference"))


def _compute_lower_limit(bayes: Array, score: str, range_multiple: float) -> float:
    """Return the lower limit of the axis, since an interpolating plug-in can score -1e20."""
    bayes = bayes[np.isfinite(bayes)]
    if score not in ("log_score", "difference") or not bayes.size:
        return -np.inf
    return float(bayes.min() - range_multiple * max(np.ptp(bayes), 1))


def estimates(table: pd.DataFrame, score: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Plot the table of `compare_estimates`, with a panel for each score.

    The error bars of the log score and the cost are ± two standard errors of their difference
    from "bayes".

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `bayesmodels.compare_estimates`.
    score : str, optional
        One column to draw alone. With `ax`, the log score by default.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> table = bm.compare_estimates(bm.BetaBernoulli(), [1, 1, 0] * 5)
    >>> figure = bm.plots.estimates(table, "brier")
    """
    canvas.validate_columns(table, ["log_score", "difference_se"], "compare_estimates")
    if table.index.nlevels > 1:
        raise ValueError("This is a learning curve. Use plots.learning_curve, or table.loc[size].")
    if score is None and ax is None:
        scores = [name for name in _TITLES if name in table and name != "difference"]
        figure, axes = canvas.create_grid(len(scores), 2 if len(scores) < 5 else 3, 4.4, 2.3)
    else:
        scores = [_read_score(table, score or "log_score")]
        figure, ax = canvas.get_axes(ax, 5.6, 2.6)
        axes = [ax]
    for name, panel in zip(scores, axes, strict=True):
        canvas.label_rows(panel, [canvas.NAMES[estimate] for estimate in table.index])
        lower_limit = _compute_lower_limit(
            table[name][table.index == "bayes"].to_numpy(), name, 100
        )
        for position, (estimate, value) in enumerate(table[name].items()):
            color = canvas.COLORS[estimate]
            if lower_limit < value < np.inf:
                margin = np.nan_to_num(_compute_margin(table, name)[estimate])
                panel.errorbar(value, position, xerr=margin, fmt="o", color=color)
                caption = f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
                panel.annotate(
                    caption,
                    (value, position),
                    (0, 5),
                    textcoords="offset points",
                    ha="center",
                    size=8,
                )
                continue
            caption = "undefined" if np.isnan(value) else f"{value:.3g}: off the scale"
            if value == -np.inf:
                rows = table["n_zero"][estimate]
                caption = f"−∞: zero probability for {rows:,.0f} row{'s' if rows != 1 else ''}"
            transform = panel.get_yaxis_transform()
            panel.text(0.02, position, caption, color=color, va="center", transform=transform)
        panel.margins(x=0.15)
        # Differences too small to show in the labels must not fill the panel.
        middle = np.mean(limits := panel.get_xlim())
        half = max(np.ptp(limits), 0.02 * abs(middle)) / 2
        panel.set_xlim(middle - half, middle + half)
        panel.set_ylim(top=-0.8)
        panel.locator_params(axis="x", nbins=4)
        panel.set_xlabel(_TITLES[name])
    return figure


def learning_curve(
    table: pd.DataFrame, score: str = "log_score", *, ax: Axes | None = None
) -> Figure:
    """Plot a score against the number of training rows.

    A triangle marks a log score that is below the range of the axis.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `bayesmodels.learning_curve`.
    score : str, default "log_score"
        One of its columns.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.learning_curve(bm.learning_curve(bm.BetaBernoulli(), [1, 1, 0] * 10))
    """
    canvas.validate_columns(table, ["log_score", "difference_se"], "learning_curve")
    if table.index.nlevels != 2:
        raise ValueError("This table has one training size. Use plots.estimates.")
    values = table[_read_score(table, score)].unstack()
    margin = _compute_margin(table, score).unstack()
    lower_limit = _compute_lower_limit(values["bayes"].to_numpy(), score, 3)
    figure, ax = canvas.get_axes(ax)
    for row, estimate in enumerate(table.index.unique(1)):
        is_below_limit = values[estimate] <= lower_limit
        shown, color = values[estimate].mask(is_below_limit), canvas.COLORS[estimate]
        if shown.notna().any():
            ax.plot(shown, markersize=5, **canvas.get_point_style(estimate))
        lower, upper = np.maximum(shown - margin[estimate], lower_limit), shown + margin[estimate]
        ax.fill_between(shown.index, lower, upper, color=color, alpha=0.12, linewidth=0)
        if is_below_limit.any():
            sizes = shown.index[is_below_limit]
            marker_y = np.full(is_below_limit.sum(), 0.025 + 0.035 * row)
            caption = f"{canvas.NAMES[estimate]}: −∞ or off the scale"
            ax.plot(
                sizes, marker_y, "v", color=color, transform=ax.get_xaxis_transform(), label=caption
            )
    if score == "coverage" and (prob := table.attrs.get("prob")):
        ax.axhline(prob, color=canvas.GREY, linewidth=1, label=f"stated: {prob:g}")
    ax.set(xscale="log", xlabel="training rows", ylabel=_TITLES[score])
    ax.set_xticks(values.index[:: 1 + len(values) // 11])
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.margins(y=0.12)
    canvas.add_legend_above(ax, 3)
    return figure


def calibration(
    model: Estimator,
    X: InputData,
    y: VectorLike | None = None,
    *,
    estimates: Estimate | Iterable[Estimate] = ("map", "bayes"),
    label: Label | None = None,
    bins: int | None = None,
    ax: Axes | None = None,
    sample_weight: RowArgument | None = None,
    **keywords: RowArgument | None,
) -> Figure:
    """Plot predicted probability against observed frequency, with 95% intervals of the latter.

    For a numeric outcome, the probability is that of a central prediction interval.

    Parameters
    ----------
    model : Model, Pipeline or classifier
        A fitted model, a Pipeline that ends in one, or any scikit-learn classifier that has
        `predict_proba`.
    X : table or array-like
        Held-out rows, as the first argument of `fit`.
    y : array-like, optional
        The second argument of `fit`, where it takes one.
    estimates : str or list of str, default ("map", "bayes")
        The estimates to draw, for a model of this library.
    label : label, optional
        A classifier's class. By default the second of two or, of more, each row's most probable.
    bins : int, optional
        The number of probability bins of equal width, 10 by default. Not for numeric outcomes.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.
    sample_weight : array-like, int or str, optional
        The integer frequency of each row, or the name of its column. A column that `fit` named
        is the default. Required if `fit` got an array.
    **keywords : array-like, float or str
        The other row arguments of `fit`, such as `exposure`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> X, y = [[0.0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> figure = bm.plots.calibration(bm.GaussianNB().fit(X, y), X, y, bins=3)
    """
    final_model = pipelines.get_final_estimator(model)
    if isinstance(final_model, Model) and not is_classifier(final_model):
        settings.validate_unused("a model without classes", label=label)
        if isinstance(final_model.target, Real):
            settings.validate_unused("the calibration of predictive intervals", bins=bins)
    bins = CALIBRATION_BINS if bins is None else settings.validate_integer(bins, "bins")
    if hasattr(model, "predict_proba") and not isinstance(final_model, Model):
        dataset = read_raw_dataset(Classes(), X, y, type(final_model).__name__, sample_weight)
        proba, classes = model.predict_proba(dataset.X, **keywords), np.asarray(model.classes_)
        style: canvas.Style = {
            "color": canvas.OTHER_COLORS[0],
            "marker": "D",
            "label": type(final_model).__name__,
        }
        curves = [(style, compute_class_calibration(proba, classes.tolist(), dataset, label, bins))]
    else:
        dataset = read_dataset(model, X, y, sample_weight=sample_weight, **keywords)
        dataset = dataset.replace_inputs(pipelines.transform_inputs(model, dataset.X))
        curves = [
            (
                canvas.get_point_style(e),
                final_model.target.compute_calibration(final_model, dataset, e, label, bins),
            )
            for e in canvas.read_estimates(estimates)
        ]
    figure, ax = canvas.get_axes(ax, 5, 4.8)
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=1)
    lines = []
    for style, (display_name, rows, predicted, events) in curves:
        lines += ax.plot(predicted / rows, events / rows, **style)
        bounds = (special.betaincinv(events + 0.5, rows - events + 0.5, q) for q in (0.025, 0.975))
        ax.vlines(predicted / rows, *bounds, color=style["color"], alpha=0.35)
        ax.set_xlabel(canvas.format_label(display_name, 60))
    ax.set(ylabel="observed frequency", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    ax.legend(frameon=False, **canvas.collect_legend_entries(ax, lines))
    return figure
