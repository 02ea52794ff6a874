"""The expected loss of each action."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayesmodels import decisions
from bayesmodels.plots import canvas
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import get_class_pair_indices

_POINT_COUNT = 10_001
_MAX_THRESHOLDS = 6


def risk(
    loss: pd.DataFrame | ArrayLike,
    *,
    label: Label | None = None,
    against: Label | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot each action's expected loss against a class's probability, with the decision thresholds.

    Parameters
    ----------
    loss : DataFrame or array-like of shape (actions, classes)
        The loss of each action under each true class, as in `bayesmodels.decide`.
    label : label, optional
        The class whose probability is on the x axis. By default the second.
    against : label, optional
        The class with the remaining probability. By default the first other one.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.risk([[0, 1], [3, 0]])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['0.75']
    """
    if np.ndim(loss) != 2:
        raise ValueError("loss must be a table: a row for each action, a column for each class.")
    table = decisions.orient_loss_table(pd.DataFrame(loss))
    label_index, against_index = get_class_pair_indices(table.columns.tolist(), label, against)
    probabilities = np.linspace(0, 1, _POINT_COUNT)
    costs = table.iloc[:, [against_index, label_index]].to_numpy()
    risks = decisions.expected_risk(np.column_stack([1 - probabilities, probabilities]), costs)
    best, min_risks = risks.argmin(axis=1), risks.min(axis=1)

    figure, ax = canvas.get_axes(ax)
    lines = []
    for action, curve in enumerate(risks.T):
        color = canvas.OTHER_COLORS[action % len(canvas.OTHER_COLORS)]
        lines += ax.plot([0, 1], curve[[0, -1]], color=color)
        if (chosen := np.flatnonzero(best == action)).size:
            endpoints = chosen[[0, -1]]
            ax.plot(
                probabilities[endpoints],
                curve[endpoints],
                color=color,
                linewidth=4,
                solid_capstyle="butt",
            )
    # Ties at probability 0 or 1 are not thresholds.
    changes = 1 + np.flatnonzero(np.diff(best[1:-1]))
    for index in changes[:_MAX_THRESHOLDS]:
        cost_difference = costs[best[index + 1]].astype(float) - costs[best[index]]
        crossing = cost_difference[0] / (cost_difference[0] - cost_difference[1])
        ax.axvline(crossing, color=canvas.GREY, linestyle=":", linewidth=1)
        transform = ax.get_xaxis_transform()
        ax.text(crossing, 1.01, f"{crossing:.3g}", ha="center", size="small", transform=transform)
    if (risk_range := np.ptp(min_risks)) > 0:  # one large loss would flatten the rest
        ax.set_ylim(
            min_risks.min() - 0.05 * risk_range, min(risks.max(), min_risks.max() + 3 * risk_range)
        )
    names = [canvas.format_label(name, 24) for name in table.columns[[label_index, against_index]]]
    ax.set(xlabel=f"probability of {names[0]}, against {names[1]}", ylabel="expected loss")
    ax.legend(lines, map(canvas.format_label, table.index), title="action (thick where best)")
    return figure
