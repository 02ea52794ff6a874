"""Bayes' rule over finite hypotheses, and the number game."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.plots import canvas
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate


def hypotheses(model: Model, *, top: int = 15, ax: Axes | None = None) -> Figure:
    """Plot the prior, the likelihood and the posterior of the most probable hypotheses.

    Parameters
    ----------
    model : FiniteHypotheses or NumberGame
        A fitted model.
    top : int, default 15
        The number of hypotheses to draw.
    ax : matplotlib.axes.Axes, optional
        The axes on which to draw the posterior alone.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.hypotheses(bm.NumberGame.textbook().fit([16]), top=5)
    """
    if not hasattr(model, "best_hypothesis"):
        raise TypeError(f"{type(model).__name__} has no list of hypotheses. See plots.posterior.")
    probabilities, logs = model.posterior_, model.log_likelihood_.to_numpy()
    prior = model.prior_.to_numpy()
    shown = np.lexsort((-prior, -probabilities.to_numpy()))[: settings.validate_integer(top, "top")]
    names = probabilities.index[shown].tolist()
    panels = {
        "prior": (prior, canvas.GREY),
        "relative likelihood": (np.exp(logs - logs.max()), canvas.COLORS["mle"]),
        "posterior": (probabilities.to_numpy(), canvas.COLORS["bayes"]),
    }
    if ax is None:
        width = 2.6 + canvas.compute_label_width(names) / 3
        figure, axes = canvas.create_grid(
            3, 3, width, canvas.compute_list_height(shown.size), sharey=True
        )
        if shown.size < probabilities.size:
            figure.suptitle(
                f"{shown.size} of {probabilities.size:,} hypotheses, with "
                f"{probabilities.iloc[shown].sum():.1%} of the posterior",
                fontsize="medium",
            )
    else:
        figure, ax = canvas.get_axes(ax)
        axes = [ax]
    for panel, name in zip(axes, list(panels)[-len(axes) :], strict=True):
        values, color = panels[name]
        panel.barh(range(shown.size), values[shown], color=color)
        panel.locator_params(axis="x", nbins=4)
        panel.set_xlabel(name)
    if ax is None:  # the prior and the posterior are probabilities, to be compared
        axes[0].sharex(axes[2])
        axes[0].set_xlim(0, 1.05 * max(prior[shown].max(), probabilities.max()))
    canvas.label_rows(axes[0], names)
    return figure


def number_game(
    model: Model,
    ratings: pd.Series | Mapping[int, float] | None = None,
    *,
    estimates: Estimate | Iterable[Estimate] = ("map", "bayes"),
    ax: Axes | None = None,
) -> Figure:
    """Plot the probability that each number belongs to the concept, and any human ratings.

    Parameters
    ----------
    model : NumberGame
        A fitted model.
    ratings : Series or mapping, optional
        The mean rating of each number, between 0 and 1.
    estimates : str or list of str, default ("map", "bayes")
        The estimates to draw. "bayes" is drawn as bars; a plug-in marks the numbers it accepts.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.number_game(bm.NumberGame.textbook().fit([16, 8, 2]), {4: 0.9})
    """
    if not hasattr(model, "members"):
        raise TypeError(f"number_game needs a NumberGame; got {type(model).__name__}.")
    numbers = model.predictive().index.to_numpy()
    probabilities = {
        estimate: np.asarray(model.predict_proba(numbers, estimate=estimate))
        for estimate in canvas.read_estimates(estimates)
    }
    rated = None if ratings is None else _read_ratings(ratings, numbers)
    figure, ax = canvas.get_axes(ax, 9, 3)
    for estimate, probability in probabilities.items():
        if estimate == "bayes":
            ax.bar(
                numbers, probability, color=canvas.COLORS[estimate], label=canvas.NAMES[estimate]
            )
        else:
            style = canvas.get_point_style(estimate, linestyle="none", markersize=6)
            ax.plot(numbers[probability > 0], probability[probability > 0], **style)
    if rated is not None:
        ax.plot(rated, "ko", markersize=6, markeredgecolor="white", label="people", zorder=4)
    ax.set(xlabel="number", ylabel="P(in the concept)", xlim=(0, numbers[-1] + 1), ylim=(0, 1.06))
    canvas.add_legend_above(ax, 5)
    return figure


def _read_ratings(ratings: object, numbers: Array) -> pd.Series:
    if isinstance(ratings, pd.DataFrame) or not hasattr(ratings, "keys"):
        raise TypeError("ratings must be a Series or a mapping from number to rating.")
    rated = pd.Series(ratings, dtype=float).dropna()
    if not rated.index.isin(numbers).all():
        raise ValueError(f"ratings must be indexed by the numbers from 1 to {numbers[-1]}.")
    if not rated.between(0, 1).all():
        raise ValueError("ratings must be between 0 and 1. Rescale them.")
    return rated
