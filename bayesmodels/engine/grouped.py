"""Exported PyMC models of (values, groups) data."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm

from bayesmodels.engine.problem import Tensor, build_model, index_tensor
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.groups import GroupedRows


def index_by_row(variable: Tensor, rows: GroupedRows) -> Tensor:
    """Index a per-group variable by each row's group. Return a scalar variable unchanged."""
    return index_tensor(variable, rows.group_indices) if variable.ndim else variable


def build_grouped_model[D](
    declare: Callable[[D], None],
    declare_rows: Callable[[D, GroupedRows], None],
    data: D,
    coords: Mapping[str, Array],
    rows: GroupedRows | None,
) -> pm.Model:
    """Build the model on `rows`, or on the sufficient statistics if `rows` is None."""
    if rows is None:
        return build_model(declare, coords, data)
    return build_model(declare_rows, {**coords, "row": np.arange(rows.values.size)}, data, rows)
