"""The most informative features, with their credible intervals."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.comparison.explanations import apply_pipeline_names
from bayesmodels.comparison.pipelines import Estimator, get_last_step
from bayesmodels.core import settings
from bayesmodels.plots import canvas
from bayesmodels.runtime.types import Label


def features(
    model: Estimator,
    *,
    label: Label | None = None,
    against: Label | None = None,
    top: int = 20,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Plot the features whose credible intervals lie furthest from zero.

    For naive Bayes, this is the log likelihood ratio of two classes given a level, a flag, a
    word, or a high or low number: one sd either side of the two classes' mean. For a regression,
    it is the coefficient of a level or of a 0/1 column, and any other times its column's sd.

    Parameters
    ----------
    model : Model or Pipeline
        A fitted classifier or regression, or a Pipeline, whose steps then name the features.
    label : label, optional
        The class that positive values favour. By default the second.
    against : label, optional
        The class that negative values favour. By default the first other one.
    top : int, default 20
        The number of features to draw.
    prob : float, default 0.95
        The probability of the intervals. The marker is the median.
    ax : matplotlib.axes.Axes, optional
        As in `predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> days = bm.datasets.tennis()
    >>> model = bm.CategoricalNB().fit(days.drop(columns="PlayTennis"), days["PlayTennis"])
    >>> figure = bm.plots.features(model, top=5)
    """
    final_model, top = get_last_step(model), settings.validate_integer(top, "top")
    if not hasattr(final_model, "feature_effects"):
        raise TypeError(f"{type(final_model).__name__} has no features. See plots.posterior.")
    classes = {name: c for name, c in {"label": label, "against": against}.items() if c is not None}
    table = final_model.feature_effects(prob, top=top, **classes).sort_values(
        "median", ascending=False
    )
    x_label = canvas.format_label(table.columns.name, 90)
    if pair := table.attrs.get("classes"):
        x_label += "\n← {1}  |  {0} →".format(*(canvas.format_label(name, 22) for name in pair))
    names = apply_pipeline_names(model, table.index)
    figure, ax = canvas.get_axes(
        ax, 5 + canvas.compute_label_width(names), canvas.compute_list_height(len(names))
    )
    ax.axvline(0, color=canvas.GREY, linewidth=1)
    canvas.draw_intervals(ax, table["median"], table["lower"], table["upper"])
    canvas.label_rows(ax, names)
    ax.set_xlabel(x_label)
    return figure
