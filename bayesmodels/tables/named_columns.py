"""Selection of the columns that a formula or an argument names from a wider table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, TableLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.columns import CodedColumn, Column
from bayesmodels.tables.containers import (
    get_separator_hint,
    is_trailing_separator_column,
    is_unnamed,
    to_table,
)
from bayesmodels.tables.evaluation import create_value_reader
from bayesmodels.tables.expressions import Lookup, is_condition
from bayesmodels.tables.formula import Formula
from bayesmodels.tables.labels import Columns, format_labels, format_suggestion, normalize_name
from bayesmodels.tables.rows import Rows, create_missing_error, validate_no_total_row
from bayesmodels.tables.table import Table


class NamedColumns:
    """A table whose columns are read only when selected, so the others may hold anything.

    Attributes
    ----------
    names
        The column names, keyed by their string form.
    spare
        The columns that `.` in a formula does not expand to.
    """

    def __init__(self, X: TableLike | Table, fitted: Columns | None, caller_name: str) -> None:
        self._table = X if isinstance(X, Table) else None
        frame = X.frame if isinstance(X, Table) else to_table(X, fitted)
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"{caller_name} needs a table with named columns, such as a pandas or Polars frame."
            )
        self._frame = frame
        self._has_index = isinstance(X, pd.DataFrame | pd.Series)
        self._column_names = (
            self._table.columns.names if self._table else tuple(map(normalize_name, frame.columns))
        )
        self.names = {str(name): name for name in self._column_names}
        empty_names = [n for n in self.names if is_unnamed(n) and self.get_series(n).isna().all()]
        self.excluded_names: tuple[str, ...] = (
            *empty_names,
            *(self._table.excluded_names if self._table else ()),
        )

    def has_columns(self, names: Iterable[Label]) -> bool:
        """Return whether the table has all the columns in `names`."""
        return all(str(name) in self.names for name in names)

    def _validate_names(self, names: Iterable[Label]) -> None:
        if absent := [name for name in names if not self.has_columns([name])]:
            hint = get_separator_hint(*self.names) if len(self.names) == 1 else ""
            hint = hint or format_suggestion(absent[0], self.names)
            raise ValueError(
                f"The table has no column {format_labels(absent)}. Only its columns can be named: "
                f"{format_labels(self.names, 10)}.{hint}"
            )

    def get_series(self, name: str) -> pd.Series:
        """Return one column."""
        self._validate_names([name := normalize_name(name)])
        return self._frame.iloc[:, self._column_names.index(self.names[name])].rename(name)

    def select_columns(self, names: Iterable[Label]) -> Table:
        """Return the columns in `names`, in the table's order."""
        self._validate_names(names := list(names))
        if self._table:
            return self._table
        requested = set(map(str, names))
        selected = tuple(name for text, name in self.names.items() if text in requested)
        table = Table.read(self._frame, Columns(selected, named=True))
        for name in filter(is_unnamed, selected):
            is_trailing_separator_column(
                name, self._frame, self._column_names.index(name)
            )  # raises for a saved row index
        table.excluded_names = tuple(text for text in self.names if text not in requested)
        table.index = table.index if self._has_index else None
        return table

    def validate_dropped_rows(self, rows: Rows) -> None:
        """Raise for a row that is empty in the selected columns but not in the others."""
        cells = self._frame.iloc[np.flatnonzero(~rows.is_selected)]
        selected_cells = cells.iloc[
            :, [self._column_names.index(n) for n in rows.table.columns.names]
        ]
        if selected_cells.shape[1] and (
            row_count := (_is_blank(selected_cells) & ~_is_blank(cells)).sum()
        ):
            raise create_missing_error(rows.display_name, row_count)

    def validate_no_total_row(self, rows: Rows) -> None:
        """Raise for a final row of totals, whose label may be in an unselected column."""
        validate_no_total_row(self._frame, rows.target, rows.display_name)


def _is_blank(cells: pd.DataFrame) -> pd.Series:
    return (cells.isna() | cells.astype(str).replace(r"^\s*$", None, regex=True).isna()).all(axis=1)


def evaluate_response(formula: Formula, table: Table) -> Column:
    """Evaluate the formula's left side for each row."""
    node = formula.factors[str(formula.response)].node
    if isinstance(node, Lookup):
        return table.get_column(table.get_position(node.column))
    values = create_value_reader(node, table)(slice(0, table.row_count))
    return values.astype(bool) if is_condition(node) else values


def _to_strings(column: CodedColumn) -> Array:
    return np.array([str(column_types.normalize_level(v)) for v in column.levels], object)[
        column.codes
    ]


def validate_response_matches(formula: Formula, rows: Rows) -> None:
    """Raise if a separately passed y differs from the formula's left side."""
    sides = evaluate_response(formula, rows.table), rows.target
    if isinstance(sides[0], CodedColumn) and isinstance(sides[1], CodedColumn):
        is_same = np.array_equal(_to_strings(sides[0]), _to_strings(sides[1]))
    else:
        expected, actual = (
            column_types.convert_to_numbers(side, rows.display_name) for side in sides
        )
        is_same = np.allclose(
            expected, actual, rtol=1e-6, atol=1e-9 * np.abs(1.0 * expected).max(initial=0)
        )
    if not is_same:
        raise ValueError(
            f"y differs from the formula's response, {formula.response}, in the table. Leave y "
            "out, or leave the response out of the formula."
        )
