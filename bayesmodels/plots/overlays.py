"""Several distributions of the same parameters in one figure, with a color and a label each."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.plots import canvas, curves, selection
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import LABEL_DIM

type Models = Estimator | Mapping[Label, Estimator]
"""One model, or several by their labels."""

_MAX_HYPOTHESES = 8
_MAX_HEIGHT_RATIO = 2  # of the axes, over the highest density away from the bounds


@dataclass(frozen=True)
class Layer:
    """The prior or the posterior of one model."""

    label: object
    model: Model
    color: ColorType
    is_prior: bool = False

    @functools.cached_property
    def _prior_draws(self) -> Values:
        if draws := curves.draw_prior(self.model):
            return draws
        raise UndefinedError("A flat prior has no density to draw. Set finite prior scales.")

    def has_parameter(self, name: str) -> bool:
        """Return whether the model has this row of `summary`."""
        try:
            self.model.layout_.locate_parameter(name)
        except ValueError:
            return False
        return True

    def _select_prior_draws(self, name: str) -> Array:
        variable, index = self.model.layout_.locate_parameter(name)
        return curves.select_entry(self._prior_draws[variable], index)

    def compute_span(self, name: str) -> tuple[float, float]:
        """Return the range of nearly all the mass or, if that is much of it, the support."""
        marginal = (self.model.prior_marginal if self.is_prior else self.model.marginal)(name)
        marginal = marginal or Empirical(self._select_prior_draws(name))
        span, support = curves.compute_bulk_range(marginal), marginal.support()
        return support if np.ptp(span) > 0.4 * np.ptp(support) else span

    def compute_density(self, name: str, x: Array) -> Array:
        """Evaluate the density at the sorted points `x`."""
        marginal = (self.model.prior_marginal if self.is_prior else self.model.marginal)(name)
        if marginal is None:
            draws = self._select_prior_draws(name)
            return curves.smooth_draws(draws, x, *self.compute_span(name))
        with np.errstate(all="ignore"):
            return np.ravel(marginal.pdf(x))


def assign_colors(models: Mapping[Label, Estimator], ax: Axes | None) -> Sequence[str]:
    """Return a color for each model, skipping those of any earlier curves on `ax`."""
    used = {line.get_color() for line in (ax.lines if isinstance(ax, Axes) else ())}
    colors = [color for color in canvas.CURVE_COLORS if color not in used]
    if not 0 < len(models) <= len(colors):
        raise ValueError(f"Pass from 1 to {len(colors)} models, a color each; got {len(models)}.")
    return colors[: len(models)]


def _select_names(
    layers: Sequence[Layer], parameters: str | Iterable[str] | None, max_panels: int
) -> tuple[list[selection.Parameter], int]:
    """Select from the last model's parameters. Also return how many were requested."""
    model, is_prior = layers[-1].model, layers[-1].is_prior
    selected = selection.select_parameters(model.layout_, model.layout_.unknowns, parameters)
    shown = selection.select_representatives(model, selected, max_panels, ranks_groups=not is_prior)
    return shown, len(selected)


def _compute_spans(layers: Sequence[Layer], name: str) -> Array:
    """Return each layer's span, but for a prior so wide that it would flatten the posteriors."""
    spans = np.array([layer.compute_span(name) for layer in layers])
    posteriors = spans[[not layer.is_prior for layer in layers]]
    if posteriors.size and np.ptp(spans) > curves.MAX_PRIOR_WIDTH_RATIO * np.ptp(posteriors):
        return posteriors
    return spans


def draw_layers(
    layers: Sequence[Layer],
    parameters: str | Iterable[str] | None,
    max_panels: int,
    ax: Axes | None,
) -> Figure:
    """Draw a panel for each parameter, with a density for each layer that has it."""
    if len({hasattr(layer.model, "best_hypothesis") for layer in layers}) > 1:
        raise TypeError("A model of finite hypotheses can share a figure only with others of them.")
    if hasattr(layers[-1].model, "best_hypothesis"):
        settings.validate_unused("a model of finite hypotheses", parameters=parameters)
        return _draw_hypotheses(layers, ax)
    shown, requested_count = _select_names(layers, parameters, max_panels)
    present = [[layer for layer in layers if layer.has_parameter(p.name)] for p in shown]
    spans = [_compute_spans(group, p.name) for group, p in zip(present, shown, strict=True)]
    figure, axes = canvas.create_panels([parameter.name for parameter in shown], ax)
    for parameter, group, span, panel in zip(shown, present, spans, axes, strict=True):
        bounds = span
        if layers[-1].model.layout_.dims[parameter.variable] == (LABEL_DIM,):
            siblings = (s for s, p in zip(spans, shown, strict=True) if p[0] == parameter.variable)
            bounds = curves.share_spans(np.vstack(list(siblings)), span)
        grids = [curves.compute_midpoints(*ends) for ends in (*span, (bounds.min(), bounds.max()))]
        x, top = np.unique(grids), 0.0
        is_inner = np.abs(x - (x[0] + x[-1]) / 2) < 0.48 * np.ptp(x)
        for layer in group:
            density = np.nan_to_num(layer.compute_density(parameter.name, x), posinf=0)
            panel.plot(x, density, color=layer.color, label=canvas.format_label(layer.label, 30))
            height = min(density.max(), _MAX_HEIGHT_RATIO * density[is_inner].max(initial=0))
            top = max(top, 1.05 * (height or density.max()))
        panel.autoscale(axis="x")
        curves.format_density_axes(panel, parameter.name, top)
    canvas.add_shared_legend(figure, axes)
    canvas.count_shown_parameters(figure, len(shown), requested_count)
    return figure


def _draw_hypotheses(layers: Sequence[Layer], ax: Axes | None) -> Figure:
    """Draw a group of bars for each of the hypotheses that some layer finds most probable."""
    columns = [layer.model.prior_ if layer.is_prior else layer.model.posterior_ for layer in layers]
    table = pd.concat(columns, axis=1, ignore_index=True, sort=False).fillna(0)
    table = table.iloc[np.argsort(-table.max(axis=1).to_numpy(), kind="stable")[:_MAX_HYPOTHESES]]
    height = canvas.compute_list_height(len(table) * (1 + len(layers) // 4)) + 0.4
    figure, ax = canvas.get_axes(ax, 5 + canvas.compute_label_width(table.index), height)
    positions, thickness = canvas.label_rows(ax, table.index.tolist()), 0.8 / len(layers)
    for index, layer in enumerate(layers):
        offsets, label = positions - 0.4 + thickness * (index + 0.5), layer.label
        ax.barh(
            offsets,
            table[index],
            thickness,
            color=layer.color,
            label=canvas.format_label(label, 30),
        )
    ax.set_xlabel("probability")
    canvas.add_legend_above(ax, 3, ax.containers)
    return figure
