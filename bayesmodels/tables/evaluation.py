"""Evaluation of a formula's factors on the rows of a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.columns import CodedColumn
from bayesmodels.tables.csr import Block, to_csr, to_dense
from bayesmodels.tables.expressions import (
    Call,
    Factor,
    Lookup,
    Membership,
    Node,
    is_condition,
    is_step_function,
    walk_nodes,
)
from bayesmodels.tables.labels import MAX_EXACT_INTEGER, Levels
from bayesmodels.tables.rows import create_missing_error, get_level_indices
from bayesmodels.tables.table import Reader, Table


def create_finite_reader(table: Table, positions: Sequence[int], *, as_csr: bool = False) -> Reader:
    """Create a reader of blocks that raises for NaN or infinity. `positions` must ascend."""
    numbers = table.create_numeric_reader(positions)
    convert: Callable[[Block], Block] = to_csr if as_csr else to_dense

    def read(rows: slice) -> Block:
        block = convert(numbers(rows))
        if not np.isfinite(block.data if as_csr else block).all():
            if as_csr:
                block = block[[block.tocoo().row[np.isfinite(block.data).argmin()]]].toarray()
            table.validate_no_infinity(block, positions)
            position = positions[int(np.isnan(block).any(axis=0).argmax())]
            column = table.create_dense_reader([position])(slice(0, table.row_count))
            raise create_missing_error(
                table.get_display_name(position), int(np.isnan(column).sum())
            )
        return block

    return read


def read_compared_column(table: Table, name: Label) -> tuple[CodedColumn, Levels]:
    """Return a column that is compared with labels, and its levels."""
    position = table.get_position(name)
    column, display_name = table.get_labels(position), table.get_display_name(position)
    if missing_count := int((column.codes < 0).sum()):
        raise create_missing_error(display_name, missing_count)
    return column, Levels.from_values(column.levels, display_name, declared=column.declared)


def has_label(table: Table, name: Label, label: Label) -> bool:
    """Return whether a column holds `label`, or lists it in a categorical dtype."""
    position = table.get_position(name)
    if isinstance(label, float | int) and abs(label) < MAX_EXACT_INTEGER:
        column = table.get_column(position)
        if not isinstance(column, CodedColumn):  # a continuous column has too many levels to list
            return bool((column.astype(table.get_float_type(position), copy=False) == label).any())
    return read_compared_column(table, name)[1].find_level(label) is not None


def _create_membership_reader(node: Membership, table: Table) -> Reader:
    column, levels = read_compared_column(table, node.column)
    is_member = np.isin(
        levels.find_indices(column.levels), levels.find_indices(node.labels)
    ).astype(float)
    return lambda rows: is_member[column.codes[rows]]


def _create_unchecked_reader(
    node: Node, table: Table, is_inside_step: bool = False
) -> Callable[[slice], Any]:
    """Create a reader of a node's values that does not check them for finiteness.

    Inside a step function a column keeps its own precision, so `p == 0.2` agrees with pandas.
    """
    match node:
        case Lookup(column):
            numbers = create_finite_reader(table, [position := table.get_position(column)])
            dtype = table.get_float_type(position) if is_inside_step else np.float64
            return lambda rows: np.asarray(numbers(rows)[:, 0], dtype=dtype)
        case Membership():
            return _create_membership_reader(node, table)
        case Call(function, arguments):
            is_step = is_inside_step or is_step_function(node)
            readers = [_create_unchecked_reader(argument, table, is_step) for argument in arguments]

            def read(rows: slice) -> Array | float:
                values = function(*(read_argument(rows) for read_argument in readers))
                if not np.ndim(values):
                    return float(values)  # NumPy gives a Python float the other operand's precision
                return values if is_inside_step else values.astype(float, copy=False)

            return read
    return lambda _: node


def create_value_reader(node: Node, table: Table) -> Reader:
    """Create a reader of a node's finite values, with a column axis if it is a basis."""
    read_unchecked = _create_unchecked_reader(node, table)

    def read(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            values = read_unchecked(rows)
        if not np.isfinite(values).all():
            raise _create_undefined_error(
                node, table, rows.start + np.argwhere(~np.isfinite(values))[0, 0]
            )
        return values

    return read


def _create_undefined_error(node: Node, table: Table, row: int) -> ValueError:
    """Create an error that names the innermost non-finite call in `row`, and its inputs."""
    row_slice = slice(row, row + 1)
    with np.errstate(all="ignore"):
        calls = (part for part in walk_nodes(node) if isinstance(part, Call))
        call = next(
            c for c in calls if not np.isfinite(_create_unchecked_reader(c, table)(row_slice)).all()
        )
    lookups = dict.fromkeys(part for part in walk_nodes(call) if isinstance(part, Lookup))
    descriptions = [
        f"column {c.column!r} is {_create_unchecked_reader(c, table)(row_slice)[0]:g}"
        for c in lookups
    ]
    return ValueError(
        f"{call.text} is undefined or infinite where {' and '.join(descriptions) or 'it is used'}. "
        "Leave those rows out, or choose a function that suits them"
        + (", such as log1p for zeros." if call.function in (np.log, np.log2, np.log10) else ".")
    )


def is_boolean(factor: Factor, table: Table) -> bool:
    """Return whether a factor is a condition or a boolean column."""
    if not isinstance(factor.node, Lookup) or table.frame is None:
        return is_condition(factor.node)
    return infer_dtype(table.frame.iloc[:, table.get_position(factor.node.column)]) == "boolean"


def read_factor_labels(factor: Factor, table: Table) -> tuple[CodedColumn, str]:
    """Return a categorical factor's coded values, and its display name."""
    if isinstance(factor.node, Lookup):
        position = table.get_position(factor.node.column)
        coded, display_name = table.get_labels(position), table.get_display_name(position)
    else:
        values = create_value_reader(factor.node, table)(slice(0, table.row_count))
        display_name = factor.name
        values = values.astype(bool) if is_condition(factor.node) else values
        coded = column_types.convert_to_coded(values, display_name)
    if factor.coding is None or not factor.coding.levels:
        return coded, display_name
    codes = np.flatnonzero(np.bincount(coded.codes[coded.codes >= 0])).tolist()
    factor.coding.validate_levels((coded.levels[code] for code in codes), display_name)
    listed = Levels(factor.coding.levels, declared=True)
    return CodedColumn(
        get_level_indices(coded, listed, display_name), listed.values, declared=True
    ), display_name
