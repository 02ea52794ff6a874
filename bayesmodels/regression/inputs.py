"""Users' X, y and row arguments as a design and a target, for fitting and for prediction."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.regression.families.base import RowData
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import RowArgument, TableLike, VectorLike
from bayesmodels.tables.arguments import ArgumentReader
from bayesmodels.tables.columns import CodedColumn
from bayesmodels.tables.containers import to_table
from bayesmodels.tables.design import Design
from bayesmodels.tables.labels import Columns, format_labels, normalize_name
from bayesmodels.tables.rows import Rows
from bayesmodels.tables.table import Table

type RowKeywords = Mapping[str, RowArgument | None]
"""The row arguments as the user passed them. Text names a column, which is then not a feature."""


class Block(NamedTuple):
    """Rows of the design matrix, and what else each row's y depends on, such as `exposure`."""

    design: Array
    row_data: RowData

    @property
    def zero_design(self) -> Array:
        """The design of a zero part: that of `zero_formula`, or else the same terms."""
        return self.row_data.get("zero_design", self.design)

    def take(self, rows: slice | Array) -> Block:
        """Select rows."""
        return Block(self.design[rows], {name: v[rows] for name, v in self.row_data.items()})


@dataclass(frozen=True)
class Inputs:
    """A table under a design. The design matrix is built one block at a time."""

    table: Table
    design: Design
    row_data: RowData

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.table.row_count

    @functools.cached_property
    def read_block(self) -> Callable[[slice], Block]:
        """A thread-safe function that returns consecutive rows."""
        return self.create_block_reader(as_csr=False)

    def create_block_reader(self, *, as_csr: bool) -> Callable[[slice], Block]:
        """Create `read_block`, or the same function with each block's `design` in CSR format."""
        read, row_data = self.design.create_reader(self.table, as_csr=as_csr), self.row_data
        return lambda rows: Block(read(rows), {name: v[rows] for name, v in row_data.items()})

    def read_all(self) -> Block:
        """Return a copy of all the rows, if that fits in memory."""
        size = 8 * self.row_count * self.design.feature_indices.size
        limits.POINTWISE_BYTES.enforce(size, "The design matrix", "Pass a sample of the rows.")
        design, row_data = self.read_block(slice(0, self.row_count))
        return Block(np.array(design, dtype=float), row_data)


@dataclass(frozen=True)
class Observed(Inputs):
    """Inputs with their target and their frequency weights, which `rows` holds."""

    rows: Rows

    def restore_dropped_rows(self, values: Array) -> Array:
        """Return a value for each of the user's rows: NaN where `missing="drop"` excluded one."""
        if not self.rows.dropped_count:
            return values
        restored = np.full(self.rows.is_selected.size, np.nan)
        restored[self.rows.is_selected] = values
        return restored

    def validate_numeric_target(self, model_name: str) -> None:
        """Raise a ValueError that names a suitable model if y holds class labels."""
        rows = self.rows
        labels = rows.target.levels if isinstance(rows.target, CodedColumn) else ()
        # Text with digits in it is more likely a numeric column that was misread.
        if len(labels) and all(isinstance(v, str) and not any(map(str.isdigit, v)) for v in labels):
            alternative = "LogisticRegression" if len(labels) <= 2 else "NaiveBayes"
            raise ValueError(
                f"{rows.display_name} holds the labels {format_labels(labels)}, but {model_name} "
                f"must have numbers to predict. For classes, use {alternative}."
            )


class AllDroppedError(ValueError):
    """No row is complete. The argument is the number of dropped rows."""

    def __str__(self) -> str:
        return (
            f"There are no rows to fit: all {self.args[0]} have a missing value, so "
            'missing="drop" leaves none.'
            " Look for a column that is empty."
        )


def read_training_data(
    reader: ArgumentReader,
    X: TableLike,
    y: object,
    keywords: RowKeywords,
    *,
    has_intercept: bool,
    limit: limits.Limit,
) -> Observed | None:
    """Read rows to fit, under a design of their own levels. Return None if none has weight."""
    rows, row_data, formula = arguments = reader.read_rows(X, y, keywords)
    if not (formula or rows.table.columns.names):
        raise ValueError(
            f"X has 0 feature(s) (shape=({rows.table.row_count}, 0)) while a minimum of 1 is "
            "required."
        )
    if not rows.table.row_count and rows.dropped_count:
        raise AllDroppedError(rows.dropped_count)
    if not rows.table.row_count:
        return None
    if reader.design:
        rows.table.previous_levels = reader.design.levels
    design = Design.from_table(
        rows.table,
        intercept=has_intercept,
        formula=formula,
        n_dropped=rows.dropped_count,
        previous=reader.design,
        zero_formula=reader.learn_zero_formula(arguments),
        limit=limits.GLM_COLUMNS if formula and formula.group_terms else limit,
    )
    return Observed(rows.table, design, row_data, rows)


def drop_incomplete_rows(inputs: Inputs, X: TableLike | VectorLike) -> Inputs:
    """Exclude the rows of X that a fit with `missing="drop"` would exclude."""
    is_incomplete = inputs.table.get_incomplete_mask() | np.isnan(sum(inputs.row_data.values()))
    formula = inputs.design.formula
    responses = formula.response_columns if formula else []
    frame = to_table(X)
    if responses and set(responses) <= set(map(normalize_name, getattr(frame, "columns", ()))):
        lacks_y = Table.read(frame, Columns(tuple(responses), named=True)).get_incomplete_mask()
        is_incomplete |= lacks_y & ~lacks_y.all()  # new rows have no y at all
    indices = np.flatnonzero(~is_incomplete)
    row_data = {name: values[indices] for name, values in inputs.row_data.items()}
    return Inputs(inputs.table.take_rows(indices), inputs.design, row_data)
