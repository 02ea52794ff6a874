"""Each parameter's prior, draws and posterior density, with the point estimates."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.comparison.pipelines import get_last_step
from bayesmodels.core import settings
from bayesmodels.core.layout import Layout
from bayesmodels.core.model import Model
from bayesmodels.core.posterior import Marginals, UndefinedError
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.plots import canvas, finite, overlays, selection
from bayesmodels.plots.curves import (
    MAX_PRIOR_WIDTH_RATIO,
    compute_bulk_range,
    compute_histogram,
    compute_midpoints,
    draw_prior,
    format_density_axes,
    select_entry,
    share_spans,
    smooth_draws,
)
from bayesmodels.runtime.arrays import POINT_ESTIMATES, Array, Values
from bayesmodels.runtime.types import PointEstimate
from bayesmodels.tables.labels import LABEL_DIM

_LIKELIHOOD_NATS = 4.2  # the drop in a normal log density at that tail
_STYLES: dict[str, canvas.Style] = {
    "posterior": {"color": canvas.COLORS["bayes"]},
    "prior": {"color": canvas.GREY},
    "likelihood": {"color": canvas.COLORS["mle"], "linestyle": (0, (4, 2))},
}


def posterior(
    model: overlays.Models,
    idata: xr.DataTree | None = None,
    *,
    parameters: str | Iterable[str] | None = None,
    max_panels: int = 12,
    ax: Axes | None = None,
) -> Figure:
    """Plot each parameter's prior and posterior, with the MLE, the MAP and the mean marked.

    A rate with its own likelihood shows that too, normalised to an area of 1. The groups of one
    variable share an axis, unless their scales differ greatly. The MAP is the joint mode, so it
    need not be the mode of one parameter's marginal density. A model of finite hypotheses is
    drawn by `hypotheses`.

    Several models show only their posteriors, with a color each. So does a further model on `ax`.

    Parameters
    ----------
    model : Model, Pipeline or mapping
        A fitted model, a Pipeline that ends in one, or up to ten by their labels in the legend.
    idata : xarray.DataTree, optional
        The result of `sample`, or the draws of a model that extends this one in PyMC, to draw as
        histograms.
    parameters : str or list of str, optional
        Variables such as "coef", or rows of `summary` such as "coef[height]". By default, all the
        model's. A variable that only `idata` has may be named too.
    max_panels : int, default 12
        With more parameters, each variable shows a subset: of groups, the lowest, the highest
        and evenly spaced ranks between.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, if there is one parameter.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.posterior(bm.BetaBernoulli(2, 2).fit([1, 1, 1]))
    >>> figure.axes[0].get_xlabel()
    'rate'
    """
    max_panels = settings.validate_integer(max_panels, "max_panels")
    labels = [str(line.get_label()) for line in ax.lines] if isinstance(ax, Axes) else []
    if "posterior" in labels and not isinstance(model, Mapping):
        count = sum(re.fullmatch(r"posterior( \d+)?", label) is not None for label in labels)
        model = {f"posterior {count + 1}": model}
    if isinstance(model, Mapping):
        settings.validate_unused("a figure of several models", idata=idata)
        pairs = zip(model.items(), overlays.assign_colors(model, ax), strict=True)
        layers = [overlays.Layer(name, get_last_step(m), color) for (name, m), color in pairs]
        return overlays.draw_layers(layers, parameters, max_panels, ax)
    model = get_last_step(model)
    if hasattr(model, "best_hypothesis"):
        return finite.hypotheses(model, ax=ax)
    layout, draws = _read_draws(model.layout_, idata, adds_variables=parameters is not None)
    selected = selection.select_parameters(layout, layout.unknowns, parameters)
    points: dict[str, xr.Dataset] = {}
    for kind in POINT_ESTIMATES:
        with contextlib.suppress(UndefinedError):
            points[kind] = model.estimate(cast("PointEstimate", kind))
    shown = selection.select_representatives(model, selected, max_panels, layout)

    figure, axes = canvas.create_panels([parameter.name for parameter in shown], ax)
    prior_draws = functools.cache(lambda: draw_prior(model))
    estimates = [
        {
            k: v[p.variable].to_numpy().flat[p.flat_index]
            for k, v in points.items()
            if p.variable in v
        }
        for p in shown
    ]
    spans = np.array(
        [_cover_draws(model, draws, *pair) for pair in zip(shown, estimates, strict=True)]
    )
    for parameter, panel, parameter_estimates, span in zip(
        shown, axes, estimates, spans, strict=True
    ):
        variable, index, name = parameter
        if variable in draws:
            _draw_histogram(
                panel, select_entry(draws[variable], index), np.linspace(span[0], span[1], 51)
            )
        if variable not in model.layout_.dims:
            _draw_curves(panel, name, span, {}, {})
            continue
        variable_spans = spans[[p.variable == variable for p in shown]]
        bounds = span
        if layout.dims[variable] == (LABEL_DIM,):
            bounds = share_spans(variable_spans, span)
        low, high = bounds.min(), bounds.max()
        x = np.union1d(compute_midpoints(low, high), compute_midpoints(*span))
        with np.errstate(all="ignore"):
            curves = {"posterior": np.ravel(model.marginal(name).pdf(x))}
        if (exact := model.prior_marginal(name)) is not None:
            curves["prior"] = np.ravel(exact.pdf(x))
        elif variable in prior_draws():
            prior = select_entry(prior_draws()[variable], index)
            curves["prior"] = smooth_draws(prior, x, low, high)
        if _has_likelihood(model, parameter_estimates):
            logs = _compute_log_likelihood(model, index, x)
            densities = np.exp(logs - logs.max())
            curves["likelihood"] = densities / np.trapezoid(densities, x)
        margin = 0.03 * (high - low)
        panel.set_xlim(low - margin, high + margin)
        _draw_curves(panel, name, x, curves, parameter_estimates)
    canvas.add_shared_legend(figure, axes)
    canvas.count_shown_parameters(figure, len(shown), len(selected))
    return figure


def _has_likelihood(model: Model, estimates: dict[str, float]) -> bool:
    return hasattr(model, "log_likelihood") and np.isfinite(estimates.get("mle", np.nan))


def _compute_log_likelihood(model: Model, index: int, rates: Array) -> Array:
    return np.reshape(model.log_likelihood(rates), (rates.size, -1))[:, index]


def _compute_span(
    model: Model, parameter: selection.Parameter, estimates: dict[str, float]
) -> Array:
    marginal = model.marginal(parameter.name)
    (low, high), (first, last) = compute_bulk_range(marginal), marginal.support()
    width = high - low
    # An MLE far from the posterior would compress its density.
    bounds = [
        low,
        high,
        *(estimate for estimate in estimates.values() if low - width < estimate < high + width),
    ]
    if _has_likelihood(model, estimates):
        steps = width * np.append(0, np.geomspace(0.01, 20, 100))
        rates = (estimates["mle"] + np.append(steps, -steps)).clip(0, last)
        logs = _compute_log_likelihood(model, parameter.flat_index, rates)
        bounds += list(rates[logs > logs.max() - _LIKELIHOOD_NATS])
        prior = compute_bulk_range(cast("Marginals", model.prior_marginal(parameter.name)))
        bounds += (
            prior if np.ptp([*prior, *bounds]) < MAX_PRIOR_WIDTH_RATIO * np.ptp(bounds) else ()
        )
    if np.ptp(bounds) > 0.4 * (last - first) or (width <= 0 and last - first < np.inf):
        return np.array([first, last])
    return np.array([min(bounds), max(bounds)])


def _cover_draws(
    model: Model, draws: Values, parameter: selection.Parameter, estimates: dict[str, float]
) -> Array:
    """Return the span of the model's posterior, extended to any draws that lie elsewhere."""
    variable, index, _ = parameter
    spans = [_compute_span(model, parameter, estimates)] if variable in model.layout_.dims else []
    if variable in draws:
        spans.append(np.array(compute_bulk_range(Empirical(select_entry(draws[variable], index)))))
    return np.array([np.min(spans), np.max(spans)])


def _read_draws(
    layout: Layout, idata: xr.DataTree | None, *, adds_variables: bool
) -> tuple[Layout, Values]:
    """Read the draws of a model that may have been extended, with more variables or fewer."""
    if idata is None:
        return layout, {}
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        return layout, layout.read_draws(idata)  # raises
    dataset = idata["posterior"].to_dataset()
    if adds_variables:
        added = {str(name): tuple(map(str, v.dims[2:])) for name, v in dataset.items()}
        coords = {str(dim): dataset[dim].to_numpy() for dim in dataset.dims}
        layout = dataclasses.replace(
            layout, dims=added | dict(layout.dims), coords=coords | dict(layout.coords)
        )
    present = {name: dims for name, dims in layout.dims.items() if name in dataset}
    return layout, dataclasses.replace(layout, dims=present or layout.dims).read_draws(idata)


def _draw_histogram(ax: Axes, draws: Array, bins: Array) -> None:
    densities = compute_histogram(draws, bins)
    ax.stairs(densities, bins, fill=True, color=canvas.COLORS["bayes"], alpha=0.2, label="draws")


def _draw_curves(
    ax: Axes, name: str, x: Array, curves: dict[str, Array], estimates: dict[str, float]
) -> None:
    top = ax.get_ylim()[1]
    for label, densities in curves.items():
        ax.plot(x, densities, label=label, **_STYLES[label])
        # Without a likelihood beside it, a prior's spike at 0 would only flatten the posterior.
        if label != "prior":
            top = ax.get_ylim()[1]
    for index, (kind, value) in enumerate(estimates.items()):
        # Each line has its marker at a different height, since they often coincide.
        if np.isfinite(value):
            style = canvas.get_point_style(kind, markevery=[1], linewidth=1.2)
            heights = [0, 0.15 + 0.12 * index, 1]
            ax.plot([value] * 3, heights, transform=ax.get_xaxis_transform(), **style)
    format_density_axes(ax, name, top)
