"""The selection of the parameters that a figure shows."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.layout import Layout
from bayesmodels.core.model import Model
from bayesmodels.tables.labels import LABEL_DIM, format_labels

_GROUP_DIMS = (LABEL_DIM, "group")


class Parameter(NamedTuple):
    """One entry of a variable, by its index in the flattened variable."""

    variable: str
    flat_index: int
    name: str


def select_parameters(
    layout: Layout, variables: Iterable[str], requested: str | Iterable[str] | None
) -> pd.DataFrame:
    """Tabulate the variable and index of each `requested` variable or entry, as `coef[height]`.

    There may be millions, so names are built only for those that are shown.
    """
    variable_names, tables = list(variables), []
    for variable in variable_names:
        indices = np.arange(layout.count_parameters([variable]))
        column = pd.Categorical([variable], variable_names).repeat(indices.size)
        tables.append(pd.DataFrame({"variable": column, "index": indices}))
    all_entries = pd.concat(tables, ignore_index=True)
    if requested is None:
        return all_entries
    names = functools.cache(
        lambda: pd.Index([n for v in variable_names for n in layout.list_parameter_names(v)])
    )
    chosen = []
    for name in [requested] if isinstance(requested, str) else requested:
        chosen.append(
            all_entries[
                all_entries["variable"] == name if name in variable_names else names() == name
            ]
        )
        if chosen[-1].empty:
            raise ValueError(f"There is no parameter {name!r}. There are {format_labels(names())}.")
    if not chosen:
        raise ValueError("parameters is empty, so there is nothing to plot.")
    return pd.concat(chosen).drop_duplicates()


def name_parameters(layout: Layout, selected: pd.DataFrame) -> list[Parameter]:
    """Convert the rows of a selection to named parameters."""
    rows = selected.itertuples(index=False)
    return [Parameter(name, index, layout.get_parameter_name(name, index)) for name, index in rows]


def select_representatives(
    model: Model,
    selected: pd.DataFrame,
    max_count: int,
    layout: Layout | None = None,
    *,
    ranks_groups: bool = True,
) -> list[Parameter]:
    """Select at most `max_count` parameters, shared fairly between the variables.

    With `ranks_groups`, take the lowest, the highest and evenly spaced ranks between of too many
    groups. `layout` may add variables to the model's.
    """
    layout = layout or model.layout_
    if len(selected) <= max_count:
        return name_parameters(layout, selected)
    chosen, point = [], model.estimate("mean") if ranks_groups else {}
    leading = np.sort(np.argsort(selected["index"].to_numpy(), kind="stable")[:max_count])
    for variable, quota in Counter(selected["variable"].iloc[leading]).items():
        entries = selected[selected["variable"] == variable]
        if quota < len(entries) and variable in point and layout.dims[variable][0] in _GROUP_DIMS:
            order = np.argsort(point[variable].to_numpy().ravel()[entries["index"]])
            entries = entries.iloc[
                order[np.linspace(0, len(entries) - 1, quota).round().astype(int)]
            ]
        chosen += name_parameters(layout, entries[:quota])
    return chosen
