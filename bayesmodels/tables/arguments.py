"""Reading a regression's arguments, where the formula or a row argument may name columns of X."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Values
from bayesmodels.runtime.types import Label, RowArgument, TableLike
from bayesmodels.tables.design import Design
from bayesmodels.tables.formula import Formula
from bayesmodels.tables.labels import Columns, format_labels, normalize_name
from bayesmodels.tables.named_columns import (
    NamedColumns,
    evaluate_response,
    validate_response_matches,
)
from bayesmodels.tables.rows import (
    Rows,
    read_row_numbers,
    read_rows,
    validate_all_paired,
)
from bayesmodels.tables.table import Table

type _RowKeywords = Mapping[str, RowArgument | None]

UNOBSERVED = object()
"""A sentinel for a y that is not yet observed. It is read as ones, which every family accepts."""


class Arguments(NamedTuple):
    """The selected rows, their row arguments such as `exposure`, and the fitted formula."""

    rows: Rows
    row_data: Values
    formula: Formula | None


class ArgumentReader(NamedTuple):
    """A reader of one model's X, y and row arguments.

    Attributes
    ----------
    model_name
        The model's name, for error messages.
    formula_text
        The `formula` setting.
    drops_incomplete
        Whether rows with a missing value are excluded.
    design
        The design of the previously fitted rows, if any.
    """

    model_name: str
    formula_text: str | None
    drops_incomplete: bool
    design: Design | None
    zero_formula_text: str | None = None

    @property
    def _columns(self) -> Columns | None:
        return self.design.columns if self.design else None

    def _validate_column_order(self, X: TableLike) -> None:
        """Raise if X has no column names and the formula and the fitted table differ in order."""
        is_list = isinstance(X, list) and X and not isinstance(X[0], Mapping)
        if not (self.design and self.design.formula and (is_list or isinstance(X, np.ndarray))):
            return
        if list(map(str, self.design.columns.names)) != self.design.formula_columns:
            raise ValueError(
                "X has no column names, and the formula has its columns in another order than the "
                "fitted table. Pass a DataFrame or a dict."
            )

    def _parse_zero_formula(self, columns: Iterable[Label]) -> Formula | None:
        """Parse `zero_formula`, in which `.` stands for `columns`."""
        if self.zero_formula_text is None:
            return None
        from bayesmodels.tables.parsing import parse_formula

        return parse_formula(self.zero_formula_text, tuple(map(str, columns)))

    def learn_zero_formula(self, arguments: Arguments) -> Formula | None:
        """Return `zero_formula`, fitted to these rows. Its `.` is the columns of the main terms."""
        rows, _, formula = arguments
        table = rows.table
        if not (
            zero := self._parse_zero_formula(formula.columns if formula else table.columns.names)
        ):
            return None
        if not formula and re.fullmatch(r"\s*~\s*\.\s*", zero.text):
            return None  # the main design, whose columns may have no names
        if shared := set(zero.columns) & set(formula.response_columns if formula else ()):
            raise ValueError(f"zero_formula must not use the response, {format_labels(shared)}.")
        if absent := set(zero.columns).difference(map(str, table.columns.names)):
            raise ValueError(f"zero_formula names {format_labels(absent)}, which X lacks.")
        return zero.learn(table, rows.weights)

    def read_table(self, X: TableLike, row_data: _RowKeywords) -> tuple[Table, Values]:
        """Read every row of a table to predict, and its row arguments."""
        self._validate_column_order(X)
        if references := _find_column_references(row_data):
            source = NamedColumns(X, self._columns, f"{next(iter(references))} as text")
            row_data = _resolve_column_references(row_data, source)
        try:
            table = Table.read(X, self._columns, self.model_name)
        except ValueError as error:
            design, message = self.design, str(error)
            for name in design.columns.names if design else ():
                if design and design.is_group_column(name) and repr(name) in message:
                    error.add_note(f"To predict for a new group, set {name!r} to None.")
            raise
        return table, _read_row_data(row_data, table)

    def read_rows(self, X: TableLike, y: Any, keywords: _RowKeywords) -> Arguments:
        """Read X, y and the row arguments, without the rows that are dropped or have weight 0."""
        formula = self.design.formula if self.design else None
        columns, references = self._columns, _find_column_references(keywords)
        if self.design and self.formula_text != (formula and formula.text):
            raise ValueError("The formula has changed since the earlier rows. Fit them all again.")
        self._validate_column_order(X)
        is_positional = columns and y is not None and isinstance(X, np.ndarray)
        if X is None or not (references or (self.formula_text and not is_positional)):
            table = None if X is None else Table.read(X, columns, self.model_name)
            return Arguments(*self._pair_rows(table, y, keywords), formula)
        if columns and formula:
            columns = Columns((*columns.names, *formula.response_columns), named=True)
        requester = "A formula" if self.formula_text else f"{next(iter(references))} as text"
        source = NamedColumns(X, columns, requester)
        excluded_names = (*source.excluded_names, *map(normalize_name, references.values()))
        keywords = _resolve_column_references(keywords, source)
        if self.formula_text is None:
            feature_names = (name for name in source.names if name not in excluded_names)
            table = source.select_columns(columns.names if columns else feature_names)
            return Arguments(*self._pair_rows(table, y, keywords), None)
        if formula is None:
            from bayesmodels.tables.parsing import parse_formula

            formula = parse_formula(self.formula_text, tuple(source.names), excluded_names)
        if y is UNOBSERVED:  # read no response, but keep it for any later rows that have one
            unobserved = dataclasses.replace(formula, response=None)
            rows, row_data, learned = self._read_formula_rows(source, unobserved, y, keywords)
            restored = learned and dataclasses.replace(learned, response=formula.response)
            return Arguments(rows, row_data, restored)
        return self._read_formula_rows(source, formula, y, keywords)

    def _read_formula_rows(
        self, source: NamedColumns, formula: Formula, y: Any, keywords: _RowKeywords
    ) -> Arguments:
        response_columns, has_y = formula.response_columns, y is not None
        if has_y and formula.response_is_column and not source.has_columns(response_columns):
            response_columns = []  # y replaces the response column
        zero = self._parse_zero_formula(formula.columns)
        names = [*formula.columns, *(zero.columns if zero else ()), *response_columns]
        table = source.select_columns(names)
        if response_columns and not has_y:
            y = source.get_series(response_columns[0])
        rows, row_data = self._pair_rows(table, y, keywords)
        source.validate_no_total_row(rows)
        if rows.selected_indices is not None and not self.drops_incomplete:
            source.validate_dropped_rows(rows)
        if not rows.table.row_count:
            return Arguments(rows, row_data, formula)
        formula = formula.learn(rows.table, rows.weights)
        rows = rows._replace(response=formula.response_factor)
        if response_columns and has_y:
            validate_response_matches(formula, rows)
        elif response_columns and not formula.response_is_column:
            target = evaluate_response(formula, rows.table)
            rows = rows._replace(target=target, display_name=f"The response {formula.response}")
        return Arguments(rows, row_data, formula)

    def _pair_rows(
        self, table: Table | None, y: Any, keywords: _RowKeywords
    ) -> tuple[Rows, Values]:
        row_keywords, row_data, incomplete = dict(keywords), {}, None
        sample_weight = row_keywords.pop("sample_weight", None)
        if table is not None:
            y = np.ones(table.row_count) if y is UNOBSERVED else y
            row_data = _read_row_data(row_keywords, table)
            if table.index is None:
                validate_all_paired({"y": y, **keywords})
            if self.drops_incomplete:
                incomplete = table.get_incomplete_mask() | np.isnan(sum(row_data.values()))
        rows = read_rows(table, y, sample_weight, model=self.model_name, incomplete=incomplete)
        return rows, {name: values[rows.is_selected] for name, values in row_data.items()}


def _find_column_references(keywords: _RowKeywords) -> dict[str, str]:
    return {name: value for name, value in keywords.items() if isinstance(value, str)}


def _resolve_column_references(keywords: _RowKeywords, source: NamedColumns) -> _RowKeywords:
    references = _find_column_references(keywords)
    return {**keywords, **{name: source.get_series(column) for name, column in references.items()}}


def _read_row_data(keywords: _RowKeywords, table: Table) -> Values:
    return {name: read_row_numbers(table, v, name) for name, v in keywords.items() if v is not None}
