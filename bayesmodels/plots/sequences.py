"""Sequential updating: the posterior after each batch of data."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from bayesmodels.core import settings
from bayesmodels.core.equations import format_count
from bayesmodels.core.model import Model
from bayesmodels.core.row_arguments import RowKeywords
from bayesmodels.core.target import InputData
from bayesmodels.plots import canvas, curves, overlays
from bayesmodels.runtime.types import Label, RowArgument
from bayesmodels.tables.containers import to_pandas

type Batch = InputData | tuple[InputData, ...]

_MAX_BATCHES = 20


def updates(
    model: Model,
    batches: Sequence[Batch] | Mapping[Label, Batch],
    *,
    parameters: str | Iterable[str] | None = None,
    max_panels: int = 12,
    ax: Axes | None = None,
    **keywords: RowArgument | None,
) -> Figure:
    """Plot the posterior after each batch of data, from light to dark.

    The gray curve is the starting point: a fitted model's posterior, or else a specified and proper
    prior. The model is not modified. One without `partial_fit` is fitted to all the rows so far.

    Parameters
    ----------
    model : Model
        The model to update.
    batches : sequence or mapping
        Up to 20 batches, in order. Each is the first argument of `fit`, or a tuple such as (X, y).
        A mapping's keys label the curves, which otherwise count the observations so far.
    parameters, max_panels, ax
        As in `posterior`.
    **keywords : float or str
        The row arguments of every batch, such as the column of `exposure`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, not shown.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> figure = bm.plots.updates(bm.BetaBernoulli(2, 2), [[1, 1], [0, 1, 1]])
    >>> [line.get_label() for line in figure.axes[0].lines]
    ['prior', '2 observations', '5 observations']
    """
    if not isinstance(model, Model):
        raise TypeError(f"updates needs a model of this library; got {type(model).__name__}.")
    if not isinstance(batches, Sequence | Mapping | np.ndarray):
        raise TypeError(f"batches must be a list or a mapping; got {type(batches).__name__}.")
    if not 0 < len(batches) <= _MAX_BATCHES:
        raise ValueError(f"Pass from 1 to {_MAX_BATCHES} batches; got {len(batches):,}.")
    max_panels = settings.validate_integer(max_panels, "max_panels")
    names = list(batches) if isinstance(batches, Mapping) else [None] * len(batches)
    values = batches.values() if isinstance(batches, Mapping) else batches
    arguments = [b if isinstance(b, tuple) else ([b] if np.isscalar(b) else b,) for b in values]
    models = list(_update_copies(model, arguments, keywords))
    colors = colormaps["viridis"](np.linspace(0, 0.9, len(models)))[::-1]
    layers = [
        overlays.Layer(
            _count_observations(updated) if name is None else name, updated, tuple(color)
        )
        for name, updated, color in zip(names, models, colors, strict=True)
    ]
    if model.__sklearn_is_fitted__():
        layers.insert(0, overlays.Layer(_count_observations(model), model, canvas.GREY))
    elif not models[-1].is_empirical_bayes_ and curves.draw_prior(models[-1], 1):
        layers.insert(0, overlays.Layer("prior", models[-1], canvas.GREY, is_prior=True))
    return overlays.draw_layers(layers, parameters, max_panels, ax)


def _count_observations(model: Model) -> str:
    return format_count(model._build_equations().observation_count, "observation")


def _concatenate_rows(parts: Sequence[Any]) -> InputData:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts)
    tables = [pd.DataFrame(part) if isinstance(part, dict) else to_pandas(part) for part in parts]
    if isinstance(tables[0], pd.DataFrame | pd.Series):
        return pd.concat(tables, ignore_index=True)
    return np.concatenate(tables)


def _update_copies(
    model: Model, batches: Sequence[tuple[InputData, ...]], keywords: RowKeywords
) -> Iterator[Model]:
    """Yield a copy of the model after each batch."""
    if not model.has_reference_posterior and model.__sklearn_is_fitted__():
        raise ValueError(f"{type(model).__name__} has no partial_fit, so pass an unfitted one.")
    for count, batch in enumerate(batches, 1):
        model = copy.copy(model)
        try:
            if model.has_reference_posterior:
                model.partial_fit(*batch, **keywords)
            else:
                model.fit(*map(_concatenate_rows, zip(*batches[:count], strict=True)), **keywords)
            model._build_equations()  # raises if the rows so far determine no prior
        except (TypeError, ValueError) as error:
            error.add_note(f"This is after batch {count} of {len(batches)}.")
            raise
        yield model
