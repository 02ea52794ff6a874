"""Arguments of `fit` with a value for each row, such as `sample_weight` and `exposure`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.observations import expand_counts
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import RowArgument
from bayesmodels.tables.containers import to_table
from bayesmodels.tables.labels import normalize_name
from bayesmodels.tables.table import Table

type RowArguments = Mapping[str, str | None]
"""For each row argument that `fit` got, the name of its column, or None for an array or number."""

type RowKeywords = Mapping[str, RowArgument | None]
"""The row arguments of one call, by name."""

_HINTS = {
    "sample_weight": " sample_weight=1 counts each row once.",
    "exposure": " exposure=1 is one unit in each row, which gives the rate.",
}


def record_row_arguments(**keywords: object) -> RowArguments:
    """Describe the row arguments of a call to `fit`. A keyword that is None was not given."""
    return {
        name: value if isinstance(value, str) else None
        for name, value in keywords.items()
        if value is not None
    }


def combine_row_arguments(left: RowArguments, right: RowArguments) -> RowArguments:
    """Describe the union of two fits. An argument keeps its column unless they disagree on it."""
    conflicts = [name for name in left if name in right and left[name] != right[name]]
    return {**left, **right, **dict.fromkeys(conflicts)}


def resolve_row_arguments(
    fitted: RowArguments,
    X: object,
    keywords: RowKeywords,
    names: Iterable[str],
    optional: Collection[str],
) -> dict[str, Any]:
    """Implement `Model._resolve_row_arguments` for a model with these `fitted` row arguments."""
    resolved = dict(keywords)
    for name in names:
        if name not in fitted or resolved.get(name) is not None:
            continue
        if (column := fitted[name]) is not None and has_column(X, column):
            resolved[name] = column
        elif name not in optional:
            source = "" if column is None else f"={column!r}, and X has no such column"
            raise ValueError(
                f"The model was fitted with {name}{source}, so pass {name}= here too."
                + _HINTS.get(name, "")
            )
    return resolved


def has_column(X: object, column: str) -> bool:
    """Return whether a table of any kind has a column of this name."""
    if isinstance(X, Table):
        names = X.columns.names
    elif isinstance(X, pd.Series):  # one column, or one row
        names = (X.name, *X.index)
    else:
        names = getattr(to_table(X), "columns", ())
    return normalize_name(column) in (str(normalize_name(name)) for name in names)


def repeat_row_indices(weights: Array, X: object) -> Array:
    """Repeat each row's index as often as its weight, if that many rows of `X` fit in memory."""
    if (weights < 0).any():
        raise ValueError(f"sample_weight must not be negative; got {weights.min():g}.")
    if (is_fractional := weights != np.floor(weights)).any():
        raise ValueError(
            f"sample_weight holds the fractional weight {weights[is_fractional][0]:g}. It is a "
            "frequency, and this call repeats each row that many times, so it needs integers. "
            "For a regression's unequal noise, fit with variance_weight or standard_error."
        )
    cell_count = getattr(X, "size", weights.size) / max(weights.size, 1)  # stored cells, if sparse
    advice = "Pass a sample of the rows, or sample_weight=1 to count each row once."
    return expand_counts(weights, "unit of sample_weight", advice, cell_count)
