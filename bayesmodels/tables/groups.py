"""Reading of one value for each row, paired with the label of its group."""

import datetime
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd

from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label, RowArgument, VectorLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.labels import Columns, Levels, format_labels, to_python_scalar
from bayesmodels.tables.rows import Rows, get_level_indices, read_rows, read_vector, validate_paired
from bayesmodels.tables.table import Table

type Spellings = dict[Label, Label]
"""The user's original label, such as untrimmed text or a date, keyed by normalized label."""

_MAX_BYTEWISE_BINS = 32  # up to this count, one pass over bytes per bin is faster than bincount
_SAVABLE_LABEL_TYPES = (
    str | pd.Interval | datetime.date | datetime.timedelta | pd.Period | Decimal | UUID
)


class GroupedRows(NamedTuple):
    """The selected rows, each with the index of its label (0 where there are no labels)."""

    values: Array
    group_indices: Array
    labels: Levels | None
    spellings: Spellings
    weights: Array | None
    is_selected: Array
    """The mask of these rows among the user's."""
    keywords: Values
    """Further row arguments, such as `exposure`."""

    @property
    def group_count(self) -> int:
        """The number of groups, which is 1 without labels."""
        return 1 if self.labels is None else len(self.labels)

    def select_draws(self, draws: Array) -> Array:
        """Return the draws of each row's group, with the axes (draw, row)."""
        return draws.reshape(len(draws), -1)[:, self.group_indices]

    def count_values(self, width: int) -> Array:
        """Return the total weight by group and value, for integer values below `width`."""
        size = self.group_count * width
        if self.weights is None and size <= _MAX_BYTEWISE_BINS:
            byte_bins = self.values.astype(np.uint8) + width * self.group_indices.astype(np.uint8)
            counts = np.array(
                [np.count_nonzero(byte_bins == bin_index) for bin_index in range(size)]
            )
        else:
            bins: Array = self.values.astype(np.intp) + np.intp(width) * self.group_indices
            counts = np.bincount(bins, self.weights, size)
        return counts.reshape(-1, width).astype(float)


def find_spellings(raw_labels: Iterable[Label]) -> Spellings:
    """Return the original of each label that has one spelling, other than the normalized one."""
    normalized = {
        label: column_types.normalize_level(label)
        for label in raw_labels
        if isinstance(label, _SAVABLE_LABEL_TYPES)
    }
    spelling_counts = Counter(normalized.values())
    return {
        t: label
        for label, t in normalized.items()
        if t not in ("", label) and spelling_counts[t] == 1
    }


def merge_spellings(*parts: tuple[Levels | None, Spellings]) -> Spellings:
    """Return the spellings on which all the `parts` that have the label agree."""
    return {
        label: original
        for _, part_spellings in parts
        for label, original in part_spellings.items()
        if all(
            labels is None or label not in labels.index_by_value or spellings.get(label) == original
            for labels, spellings in parts
        )
    }


def _to_single_column_table(column: VectorLike, name: str) -> Table:
    series = read_vector(column, name)
    index = series.index if isinstance(column, pd.Series | pd.DataFrame) else None
    title = name if series.name is None else series.name
    return Table(series.to_frame(), Columns((title,), named=True), index)


def _encode_groups(
    table: Table, labels: Levels | None, is_subset: bool = False
) -> tuple[Array, Levels, Iterable[Label]]:
    display_name, coded = table.get_display_name(0), table.get_labels(0)
    if labels is None:
        seen = coded.levels
        if is_subset and not coded.declared:
            seen = [seen[code] for code in np.unique(coded.codes) if code >= 0]
        labels = Levels.from_values(seen, display_name, declared=coded.declared, order=coded.levels)
    return get_level_indices(coded, labels, display_name), labels, coded.raw_labels


def read_row_argument(
    numbers: RowArgument, name: str, paired: Mapping[str, Any], is_kept: Array
) -> Array:
    """Read a scalar or one number for each row of `paired`, as floats for the selected rows."""
    series = read_vector(
        np.full(is_kept.size, numbers) if isinstance(numbers, Real) else numbers, name
    )
    for other, column in paired.items():
        has_index = all(isinstance(part, pd.Series | pd.DataFrame) for part in (column, numbers))
        validate_paired(column.index if has_index else None, is_kept.size, series, name, other)
    floats = column_types.convert_to_numbers(column_types.read_column(series, name), name)
    return np.asarray(floats if is_kept.all() else floats[is_kept], dtype=float)


def read_grouped_rows(
    values: VectorLike | None,
    groups: VectorLike | None,
    sample_weight: RowArgument | None,
    labels: Levels | None,
    name: str,
    parse: Callable[[Rows], Array] = Rows.get_numeric_target,
) -> GroupedRows:
    """Pair values with their groups and weights.

    Parameters
    ----------
    values
        A number for each row.
    groups
        A label for each row, or None.
    sample_weight
        The frequency of each row, or None.
    labels
        The fitted labels, which must include every group, or None.
    name
        The caller's name for `values`, for error messages.
    parse
        Converts the values to numbers, or raises.
    """
    if values is None:
        raise ValueError(f"The model keeps no rows, so this needs them: pass {name}.")
    table = (
        _to_single_column_table(values, name)
        if groups is None
        else _to_single_column_table(groups, "groups")
    )
    rows = read_rows(table, values, sample_weight, names=("groups", name))
    numbers = parse(rows)
    if groups is None:
        indices = np.zeros(numbers.size, dtype=np.int32)
        return GroupedRows(numbers, indices, None, {}, rows.weights, rows.is_selected, {})
    indices, labels, raw_labels = _encode_groups(
        rows.table, labels, rows.selected_indices is not None
    )
    spellings = find_spellings(raw_labels)
    return GroupedRows(numbers, indices, labels, spellings, rows.weights, rows.is_selected, {})


def read_group_indices(groups: VectorLike | Label, labels: Levels) -> tuple[Array, pd.Index | None]:
    """Return each row's index in `labels`, and the rows' pandas index if they have one."""
    table = _to_single_column_table(
        [groups] if pd.api.types.is_scalar(groups) else groups, "groups"
    )
    return _encode_groups(table, labels)[0], table.index


def broadcast_setting(setting: Any, labels: Levels | None, name: str) -> list[Any]:
    """Return a setting's value for each group, from a scalar or a mapping by label."""
    if not hasattr(setting, "keys"):
        return [setting] * (1 if labels is None else len(labels))
    if labels is None:
        raise ValueError(f"{name} has a value for each label, so the model needs groups.")
    value_by_label = dict(setting.items())
    indices = labels.find_indices(
        column_types.normalize_level(to_python_scalar(label)) for label in value_by_label
    )
    value_by_index = dict(zip(indices, value_by_label.values(), strict=True))
    if absent := [
        label for index, label in enumerate(labels.values) if index not in value_by_index
    ]:
        raise ValueError(
            f"{name} has no value for {format_labels(absent)}. It has "
            f"{format_labels(value_by_label)}."
        )
    return [value_by_index[index] for index in range(len(labels))]
