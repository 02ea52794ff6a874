"""Reading of aggregates by group, such as successes and trials, from scalars or mappings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.groups import Spellings, find_spellings
from bayesmodels.tables.labels import Levels, format_labels, is_total_label
from bayesmodels.tables.rows import read_vector, validate_paired

COUNT_OVERFLOW_HINT = "Floating point cannot represent larger counts exactly."


class GroupTotals(NamedTuple):
    """Each argument's value for each label, or its single value if there are no labels."""

    labels: Levels | None
    columns: Values
    spellings: Spellings

    def validate_groups(self, is_invalid: Array, message: str) -> None:
        """Raise for the first invalid group. `message` may have column names in braces."""
        if is_invalid.any():
            index = int(is_invalid.argmax())
            label_text = "" if self.labels is None else f" for {self.labels.values[index]!r}"
            numbers = {name: f"{column[index]:g}" for name, column in self.columns.items()}
            raise ValueError(f"{message.format(**numbers)}{label_text}.")

    def validate_countable(self, name: str) -> None:
        """Raise if the sum of the column `name` is too large to be exact in floating point."""
        limits.TOTAL_WEIGHT.enforce(self.columns[name].sum(), name, COUNT_OVERFLOW_HINT)

    def validate_sums(self, *names: str) -> None:
        """Raise if an additive column is negative, or if one label is the total of the rest."""
        for name in names:
            is_valid = (self.columns[name] >= 0) & (self.columns[name] < np.inf)
            self.validate_groups(
                ~is_valid, f"{name} must be finite and not negative; got {{{name}}}"
            )
        sums = np.column_stack([self.columns[name] for name in names])
        if self.labels is not None and len(self.labels) > 2 and sums.any():
            for index in np.flatnonzero(
                np.isclose(2 * sums, sums.sum(axis=0), 1e-6, 0).all(axis=1)
            ):
                if is_total_label(label := self.labels.values[index]):
                    raise ValueError(
                        f"The counts of {label!r} are the total of the others. Drop them."
                    )


def _convert_to_series(arguments: dict[str, Any]) -> dict[str, pd.Series]:
    """Convert each argument to a Series; unlabeled ones take the others' labels by position."""
    series, index = {}, None
    for name, counts in arguments.items():
        if isinstance(counts, Mapping):
            counts = pd.Series(list(counts.values()), pd.Index(list(counts), tupleize_cols=False))
        series[name] = read_vector([counts] if np.isscalar(counts) else counts, name)
        if isinstance(counts, pd.Series | pd.DataFrame):
            index = counts.index
    for name, counts in arguments.items():
        if not (index is None or np.isscalar(counts) or hasattr(counts, "keys")):
            validate_paired(None, index.size, series[name], name, "The labelled counts")
            series[name] = series[name].set_axis(index)
    return series


def _read_series(series: pd.Series, name: str) -> pd.Series:
    numbers = column_types.convert_to_numbers(column_types.read_column(series, name), name)
    labels = pd.Series(series.index.to_flat_index())
    coded = column_types.read_labels(labels, f"The index of {name}")
    is_selected = (coded.codes >= 0) | ~np.isnan(numbers)
    if (coded.codes[is_selected] < 0).any():
        raise ValueError(f"{name} has a count with no label.")
    index = pd.Index(
        [coded.levels[code] for code in coded.codes[is_selected]], dtype=object, tupleize_cols=False
    )
    if index.has_duplicates:
        raise ValueError(
            f"{name} repeats the labels {format_labels(index[index.duplicated()].unique())}. "
            "Add up their counts first, with .groupby(level=0).sum()."
        )
    return pd.Series(numbers[is_selected], index=index, dtype=float)


def _get_shared_labels(indexes: list[pd.Index], raw_series: dict[str, pd.Series]) -> Levels:
    if unshared := set().union(*(set(indexes[0]) ^ set(index) for index in indexes[1:])):
        raise ValueError(
            f"{' and '.join(raw_series)} must share their labels: one lacks "
            f"{format_labels(unshared)}."
        )
    dtypes = (series.index.dtype for series in raw_series.values())
    listed = next((list(d.categories) for d in dtypes if isinstance(d, pd.CategoricalDtype)), [])
    order = list(dict.fromkeys(map(column_types.normalize_level, listed)))
    return Levels.from_values(
        indexes[0], "The index of the counts", declared=bool(order), order=order
    )


def read_totals(**arguments: Any) -> GroupTotals:
    """Align the arguments by label, broadcasting a scalar to every label."""
    raw_series = _convert_to_series(arguments)
    series = {name: _read_series(column, name) for name, column in raw_series.items()}
    if not any(
        map(np.isscalar, arguments.values())
    ):  # an empty row of a table with a default index
        empty = set.intersection(*(set(column.index[column.isna()]) for column in series.values()))
        numbered = [label for label in empty if isinstance(label, int)]
        series = {name: column.drop(numbered) for name, column in series.items()}
    indexes = [series[name].index for name, value in arguments.items() if not np.isscalar(value)]
    labels = _get_shared_labels(indexes, raw_series) if indexes else None
    order = pd.Index([0] if labels is None else labels.values, dtype=object, tupleize_cols=False)
    columns = {
        name: np.full(order.size, series[name].iloc[0])
        if np.isscalar(value)
        else series[name].reindex(order).to_numpy()
        for name, value in arguments.items()
    }
    spellings = find_spellings(label for column in raw_series.values() for label in column.index)
    return GroupTotals(labels, columns, spellings)
