"""Pairing of features, target and weights by row."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import column_or_1d

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, RowArgument, TableLike, VectorLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.columns import CodedColumn, Column
from bayesmodels.tables.containers import get_separator_hint, to_array, to_pandas
from bayesmodels.tables.expressions import Factor
from bayesmodels.tables.labels import (
    Columns,
    Levels,
    create_label_array,
    format_labels,
    is_total_label,
    to_python_scalar,
)
from bayesmodels.tables.table import Table


class Rows(NamedTuple):
    """The selected rows: none is empty, lacks its target, or has weight zero."""

    table: Table
    target: Column
    display_name: str
    """The target's name in error messages."""
    weights: Array | None
    is_selected: Array
    """The mask of these rows among the user's."""
    dropped_count: int = 0
    """The number of rows that `missing="drop"` excluded."""
    response: Factor | None = None
    """The left side of the formula, if there is one."""

    @property
    def selected_indices(self) -> Array | None:
        """The rows' indices in the user's table, or None if no row was excluded."""
        return (
            None
            if self.is_selected.size == self.table.row_count
            else np.flatnonzero(self.is_selected)
        )

    def get_weights(self, rows: slice) -> Array:
        """Return the weights of a block of rows."""
        return np.ones(rows.stop - rows.start) if self.weights is None else self.weights[rows]

    def get_numeric_target(self) -> Array:
        """Return the target as finite floats."""
        target = np.asarray(
            column_types.convert_to_numbers(self.target, self.display_name), dtype=float
        )
        if np.isinf(target).any():
            raise column_types.create_infinity_error(self.display_name)
        return target

    def encode_classes(self, declared: Iterable[Label] | None = None) -> tuple[Levels, Array]:
        """Return the class labels exactly as given, and each row's class index."""
        if self.response is not None and self.response.is_column_sum:
            raise ValueError(
                f"The response {self.response.name} is a sum, not a class label. For successes and "
                'failures, put the successes on the left and pass their total, as in trials="n". '
                "For the sum as a label, write it inside I()."
            )
        coded = column_types.convert_to_coded(self.target, self.display_name, to_python_scalar)
        used_codes = np.flatnonzero(np.bincount(coded.codes, minlength=len(coded.levels)))
        observed = [coded.levels[code] for code in used_codes.tolist()]
        fractions = [v for v in observed if isinstance(v, float) and not v.is_integer()]
        if fractions and not coded.declared:
            raise ValueError(
                f"Unknown label type: continuous. {self.display_name} holds {fractions[0]}, but a "
                "classifier needs class labels. For a number, use LinearRegression. For a "
                "proportion, give LogisticRegression the successes and trials=. For fractional "
                "ratings, use an ordered categorical dtype."
            )
        classes = observed if declared is None else [to_python_scalar(label) for label in declared]
        if unknown := set(observed) - set(classes):
            raise ValueError(
                f"{self.display_name} holds labels not in classes: {format_labels(unknown)}."
            )
        labels = Levels.from_values(classes, self.display_name, declared=coded.declared)
        if self.response is not None and self.response.coding is not None:
            labels = self.response.coding.order_classes(labels, self.display_name)
        indices = [labels.index_by_value.get(level, -1) for level in coded.levels]
        return labels, np.array(indices, dtype=np.int32)[coded.codes]

    def encode_ordered_classes(self, order: Iterable[Label] | None = None) -> tuple[Levels, Array]:
        """Encode the classes in `order`, or else in that of the formula, the dtype or numbers."""
        if order is None and self.response and self.response.coding:
            order = self.response.coding.levels or None
        if order is None and isinstance(self.target, CodedColumn) and self.target.is_ordered:
            order = self.target.levels
        order = None if order is None else list(map(to_python_scalar, order))
        labels, indices = self.encode_classes(order)
        if order is None and labels.has_text:
            raise ValueError(
                f"{self.display_name} holds {format_labels(labels.values)} with no declared order. "
                "List them from lowest to highest in classes=, or use an ordered categorical dtype."
            )
        ordered = Levels.from_values(labels.values, "y", declared=bool(order), order=order or ())
        return ordered, np.array(ordered.find_indices(labels.values), dtype=np.int32)[indices]


def read_vector(values: Any, name: str) -> pd.Series:
    """Convert any container of one value for each row to a Series."""
    if isinstance(values, str):
        raise ValueError(
            f"{name} must hold a value for each row. For a column, pass table[{values!r}]."
        )
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values.array if isinstance(values, pd.Index) else values)
    if isinstance(values, list) and values and isinstance(values[0], tuple):
        return pd.Series(create_label_array(values))
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "U":
        return _convert_fixed_width_text(values)
    array = values if sparse.issparse(values) else to_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = column_or_1d(array, warn=True)
    if array.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with a value per row; got shape {array.shape}."
        )
    return pd.Series(array, copy=False)


def _convert_fixed_width_text(texts: Array) -> pd.Series:
    """Convert NumPy fixed-width text by hashing its bytes, without a string for each row."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(texts).view(np.uint8))]
    coded = pa.Array.from_buffers(
        pa.binary(texts.itemsize), texts.size, buffers
    ).dictionary_encode()
    uniques = np.frombuffer(b"".join(coded.dictionary.to_pylist()), texts.dtype)
    return pd.Series(pd.Series(uniques).array.take(coded.indices.to_numpy()), copy=False)


def validate_paired(
    index: pd.Index | None, row_count: int, values: Sized, name: str, other_name: str
) -> None:
    """Raise unless `values` can be paired with the rows by position."""
    if len(values) != row_count:
        raise ValueError(
            f"{other_name} and {name} have inconsistent numbers of samples: their lengths are "
            f"{row_count} and {len(values)}."
        )
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return
    other_index = values.index
    if index.nlevels > 1 and None not in index.names and set(index.names) == set(other_index.names):
        other_index = other_index.reorder_levels(index.names)
    if not index.equals(other_index) and _are_misaligned(index, other_index):
        raise ValueError(
            f"The indexes of {other_name} and {name} hold shared labels in a different order, so "
            "rows would be mispaired. Align them, for example with "
            f"{name}.loc[{other_name}.index], or, to pair them by position, pass {name}.to_numpy()."
        )


def validate_all_paired(arguments: Mapping[str, Any]) -> None:
    """Raise unless all the `arguments` that have a pandas index pair with the first."""
    indexed = [item for item in arguments.items() if isinstance(item[1], pd.Series | pd.DataFrame)]
    for name, values in indexed[1:]:
        other_name, first = indexed[0]
        validate_paired(first.index, len(first), values, name, other_name)


def _are_misaligned(first: pd.Index, second: pd.Index) -> bool:
    """Return whether unequal indexes share labels other than by a shift or a renumbering."""
    first, second = sorted((first, second), key=lambda index: index.nlevels)
    if second.nlevels > 1:  # levels may have been swapped, or added by a groupby
        for levels in itertools.permutations(range(second.nlevels), first.nlevels):
            selected = pd.MultiIndex.from_arrays([second.get_level_values(n) for n in levels])
            if first.nlevels == 1:
                selected = selected.get_level_values(0)
            if first.isin(selected).all() and not (
                first.nlevels < second.nlevels and first.equals(selected)
            ):
                return True
    if first.nlevels != second.nlevels or not first.isin(second).any():
        return False
    ranks = pd.factorize(first.append(second), sort=True)[0].reshape(2, -1)
    first_ranks, second_ranks = ranks[:, np.lexsort(ranks)]
    # Under a shift or a renumbering, labels that differ once never agree again.
    agree = first_ranks == second_ranks
    return (
        bool((np.diff(first_ranks) < 0).any() or (agree[1:] > agree[:-1]).any())
        or first.isin(second).all()
    )


def _read_paired(table: Table, values: Any, name: str, other_name: str) -> pd.Series:
    series = read_vector(values, name)
    index = table.index if isinstance(values, pd.Series | pd.DataFrame) else None
    validate_paired(index, table.row_count, series, name, other_name)
    return series


def read_row_numbers(table: Table, values: Any, name: str, other_name: str = "X") -> Array:
    """Read a row argument such as `sample_weight` as floats, broadcasting a scalar."""
    if np.isscalar(values) or getattr(values, "ndim", None) == 0:
        values = np.full(table.row_count, values)
    column = column_types.read_column(_read_paired(table, values, name, other_name), name)
    return np.asarray(column_types.convert_to_numbers(column, name), dtype=float)


def validate_weights(weights: Array) -> None:
    """Raise a ValueError unless the weights are finite frequencies."""
    if (is_invalid := ~((weights >= 0) & (weights < np.inf))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative; got {weights[is_invalid][0]}."
        )
    limits.TOTAL_WEIGHT.enforce(weights.sum(), "sample_weight", "Scale it down.")


def validate_no_total_row(frame: pd.DataFrame | None, target: Column, display_name: str) -> None:
    """Raise if the last row is labeled as a total and its target is the sum of the others."""
    if frame is None or isinstance(target, CodedColumn) or target.size < 3 or not target[-1] > 1:
        return
    if math.isclose(np.nansum(target[:-1]), target[-1], rel_tol=1e-6) and any(
        map(is_total_label, (frame.index[-1], *frame.iloc[-1]))
    ):
        raise ValueError(f"The last row holds the total of {display_name}. Drop that row.")


def read_rows(
    X: TableLike | Table | None,
    y: VectorLike | None,
    sample_weight: RowArgument | None = None,
    fitted: Columns | None = None,
    model: str = "The model",
    names: tuple[str, str] = ("X", "y"),
    incomplete: Array | None = None,
) -> Rows:
    """Pair a table with its target and weights. `names` are the caller's names for X and y.

    If the mask `incomplete` is passed, its rows are dropped, and so are those that lack a target or
    a weight.
    """
    if X is None:
        raise ValueError(f"{model} keeps no rows, so this needs them: pass X and y.")
    table = Table.read(X, fitted, model)
    if y is None:
        raise ValueError(f"{model} requires y to be passed, but the target y is None.")
    series = _read_paired(table, y, names[1], names[0])
    display_name = names[1] if series.name is None else f"Column {series.name!r} ({names[1]})"
    target = column_types.read_column(series, display_name, to_python_scalar)
    is_only_column = not (table.columns.names or table.excluded_names)
    if is_only_column and (hint := get_separator_hint(series.name)):
        raise ValueError(f"X has no columns, and y is named {series.name!r}.{hint}")
    dropped = column_types.get_missing_mask(target)
    if incomplete is not None:
        dropped = incomplete = dropped | incomplete
    elif dropped.any() and (
        row_count := (~table.take_rows(np.flatnonzero(dropped)).get_empty_mask()).sum()
    ):
        raise create_missing_error(display_name, row_count)
    validate_no_total_row(table.frame, target, display_name)
    weights = None
    if sample_weight is not None:
        weights = read_row_numbers(table, sample_weight, "sample_weight", names[0])
        if table.index is None:
            validate_all_paired({names[1]: y, "sample_weight": sample_weight})
        if incomplete is not None:
            dropped = incomplete = dropped | np.isnan(weights)
        validate_weights(weights[~dropped])
        dropped = dropped | (weights == 0)
    if not dropped.any():
        return Rows(table, target, display_name, weights, ~dropped)
    selected_indices = np.flatnonzero(~dropped)
    weights = None if weights is None else weights[selected_indices]
    n_dropped = 0 if incomplete is None else int(incomplete.sum())
    table = table.take_rows(selected_indices)
    target = column_types.take_rows(target, selected_indices)
    return Rows(table, target, display_name, weights, ~dropped, n_dropped)


def validate_has_rows[S](statistics: S | None, sample_weight: RowArgument | None) -> S:
    """Return the statistics of a complete fit, or raise if no row was selected."""
    if statistics is None:
        raise create_no_rows_error(sample_weight)
    return statistics


def create_no_rows_error(sample_weight: RowArgument | None) -> ValueError:
    """Create the error for a fit in which no row was selected."""
    cause = "the data are empty" if sample_weight is None else "every sample_weight is zero"
    return ValueError(f"There are no rows to fit: {cause} (0 sample(s)).")


def create_missing_error(display_name: str, row_count: int) -> ValueError:
    """Create the error for missing values in a required column."""
    noun = "row" if row_count == 1 else "rows"
    return ValueError(
        f"{display_name} is missing (NaN or blank) in {row_count} {noun}. "
        'Fill those cells, or drop those rows, as a regression\'s fit does with missing="drop".'
    )


def get_observed_levels(column: CodedColumn, display_name: str) -> tuple[Levels, Array]:
    """Return the levels that occur in a complete column, and each row's level index."""
    if missing_count := int((column.codes < 0).sum()):
        raise create_missing_error(display_name, missing_count)
    used_codes = np.flatnonzero(np.bincount(column.codes)).tolist()
    observed = (column.levels[code] for code in used_codes)
    levels = Levels.from_values(
        observed, display_name, declared=column.declared, order=column.levels
    )
    return levels, get_level_indices(column, levels, display_name)


def get_level_indices(column: CodedColumn, levels: Levels, display_name: str) -> Array:
    """Return each row's index in `levels`, or raise for a missing or unseen value."""
    indices = np.array([*levels.find_indices(column.levels), -1], dtype=np.int32)[column.codes]
    if (unknown := column.codes[indices < 0]).size:
        if (unknown < 0).any():
            raise create_missing_error(display_name, int((unknown < 0).sum()))
        raise ValueError(
            f"{display_name} holds {column.levels[unknown[0]]!r}, which the model was not fitted "
            f"to. It knows {format_labels(levels.values)}."
        )
    return indices
