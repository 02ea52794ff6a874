"""Priors before any data: their densities, and regression lines drawn from them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.comparison import pipelines
from bayesmodels.core import settings
from bayesmodels.core.row_arguments import RowKeywords
from bayesmodels.core.target import InputData
from bayesmodels.plots import bands, canvas, overlays
from bayesmodels.plots.profiles import Profile
from bayesmodels.runtime.types import Label, RowArgument, Seed, VectorLike
from bayesmodels.tables.labels import get_class_index

_MAX_MEAN = 1e30
_MAX_LINEAR_RATIO = 1e3  # of positive curves, beyond which the y axis is logarithmic


def prior(
    model: overlays.Models,
    X: InputData = None,
    y: VectorLike | None = None,
    *,
    parameters: str | Iterable[str] | None = None,
    max_panels: int = 12,
    feature: Label | None = None,
    span: tuple[float, float] | None = None,
    label: Label | None = None,
    draws: int = 50,
    random_seed: Seed = 0,
    ax: Axes | None = None,
    **keywords: RowArgument | None,
) -> Figure:
    """Plot the prior of one model or of several, before or after `fit`.

    Given `X` and no `parameters`, a regression shows lines drawn from its prior: the expected
    outcome along one column, with the others held fixed. Otherwise each parameter has a panel with
    its prior density. Before `fit`, the prior must be specified.

    Parameters
    ----------
    model : Model or mapping
        A model, or up to ten by their labels in the legend.
    X, y : optional
        As in `sample_prior`: a regression's or a classifier's rows, or the groups. A regression's
        outcomes are drawn as points, if there are any.
    parameters, max_panels
        As in `posterior`. Of several models, the parameters are the last one's.
    feature, span, label
        As in `predictive`, for the lines. `label` is by default the last class.
    draws : int, default 50
        The number of lines for each model.
    random_seed : int or numpy.random.Generator, default 0
        The same seed gives the same lines.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, for the lines or for one parameter.
    **keywords : array-like, float or str
        The row arguments of `fit`, such as `exposure`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.prior({"uniform": bm.BetaBernoulli(), "fair": bm.BetaBernoulli(20, 20)})
    >>> [line.get_label() for line in figure.axes[0].lines]
    ['uniform', 'fair']
    """
    models: Mapping[Label, pipelines.Estimator]
    models = model if isinstance(model, Mapping) else {"prior": model}
    layers, profiles = [], []
    for (name, estimator), color in zip(
        models.items(), overlays.assign_colors(models, ax), strict=True
    ):
        final_model = pipelines.get_last_step(estimator)
        resolved = final_model._resolve_prior(X, y, **keywords)
        layers.append(overlays.Layer(name, resolved, color, is_prior=True))
        has_columns = hasattr(resolved, "design_") and resolved.design_.feature_indices.size
        if has_columns and X is not None and parameters is None:
            fitted = resolved if estimator is final_model else estimator
            profiles.append(_create_profile(fitted, X, y, feature, label, keywords))
    if len(profiles) == len(layers):
        line_count, rng = (
            settings.validate_integer(draws, "draws"),
            np.random.default_rng(random_seed),
        )
        return _draw_lines(layers, profiles, span, line_count, rng, ax)
    settings.validate_unused("a plot of densities", feature=feature, span=span, label=label)
    if all(estimator.__sklearn_is_fitted__() for estimator in models.values()):
        settings.validate_unused("the densities of a fitted model", X=X, y=y, **keywords)
    max_panels = settings.validate_integer(max_panels, "max_panels")
    return overlays.draw_layers(layers, parameters, max_panels, ax)


def _create_profile(
    model: pipelines.Estimator,
    X: InputData,
    y: VectorLike | None,
    feature: Label | None,
    label: Label | None,
    keywords: RowKeywords,
) -> Profile:
    profile = Profile(model, X, y, feature, None, keywords)
    if not profile.is_probability:
        settings.validate_unused("a regression of numbers", label=label)
        return profile
    classes = profile.final_model.classes_.tolist()
    profile.class_index = get_class_index(classes, classes[-1] if label is None else label)
    return profile


def _draw_lines(
    layers: Sequence[overlays.Layer],
    profiles: Sequence[Profile],
    span: tuple[float, float] | None,
    line_count: int,
    rng: np.random.Generator,
    ax: Axes | None,
) -> Figure:
    last = profiles[-1]
    values, x, row_x = bands.build_axis(last, span)
    means = np.array([p.draw_prior_means(p.build_rows(values), line_count, rng) for p in profiles])
    means = means.clip(-_MAX_MEAN, _MAX_MEAN)  # exp(η) overflows under a wide prior
    figure, ax = canvas.get_axes(ax)
    handles = []
    for layer, lines in zip(layers, means, strict=True):
        ax.plot(x, lines.T, color=layer.color, linewidth=0.8, alpha=0.45)
        handles += ax.plot([], color=layer.color, label=canvas.format_label(layer.label, 30))
    if last.y is not None and not last.is_probability and last.exposure is None:
        ax.plot(row_x, last.y, "k.", markersize=4, label="observed")
    low, high = np.quantile(means, [0.01, 0.99])
    is_positive = not (last.is_probability or last.final_model.has_identity_link_)
    if is_positive and high > _MAX_LINEAR_RATIO * low:
        ax.set(yscale="log", ylim=(max(low, 1 / _MAX_MEAN), high))
    if not last.is_number(last.feature):
        canvas.label_columns(ax, x, values)
    bands.label_axes(ax, last)
    canvas.add_legend_above(ax, 4, handles, f"{line_count} draws of the mean from the prior")
    return figure
