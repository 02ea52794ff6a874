"""Blockwise evaluation of a design matrix."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.coding import Term
from bayesmodels.tables.csr import Block
from bayesmodels.tables.evaluation import (
    create_finite_reader,
    create_value_reader,
    read_factor_labels,
)
from bayesmodels.tables.expressions import Factor
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import get_level_indices
from bayesmodels.tables.table import Reader, Table


class DesignMatrix:
    """Factor products at the column offsets `starts`, with a column for every level."""

    def __init__(
        self, products: Sequence[Term], starts: Sequence[int], levels: Mapping[Label, Levels]
    ) -> None:
        self._width, self._levels = starts[-1], levels
        self._copied_columns: dict[Label, int] = {}
        """The design index of each table column that is copied unchanged."""
        self._products: list[tuple[int, Term]] = []
        for start, factors in zip(starts, products, strict=False):
            if len(factors) == 1 and factors[0].is_column and factors[0].name not in levels:
                self._copied_columns[factors[0].name] = start
            else:
                self._products.append((start, factors))

    def _create_factor_reader(self, factor: Factor, table: Table) -> Reader:
        """Create a reader of a factor's level indices, or of its numeric columns."""
        if factor.name not in self._levels:
            numbers = create_value_reader(factor.node, table)
            return lambda rows: np.atleast_2d(numbers(rows).T)
        column, display_name = read_factor_labels(factor, table)
        return get_level_indices(column, self._levels[factor.name], display_name).__getitem__

    def _list_entries(
        self, start: int, factors: Term, values: dict[Label, Array]
    ) -> list[tuple[Array | int, Array]]:
        """Return a product's column indices and values. A row has entries only for its levels."""
        offsets: Array | int = 0
        stride, columns = 1, [(start, np.ones(()))]
        for factor in factors:
            value = values[factor.name]
            if factor.name in self._levels:
                offsets, stride = offsets + stride * value, stride * len(self._levels[factor.name])
            else:
                columns = [(j + stride * k, a * b) for k, b in enumerate(value) for j, a in columns]
                stride *= len(value)
        return [(index + offsets, column) for index, column in columns]

    def create_reader(self, table: Table, *, as_csr: bool = False) -> Reader:
        """Create a reader of finite blocks for `table`, which may have extra columns."""
        if (
            self._copied_columns
            and not self._products
            and tuple(self._copied_columns) == table.columns.names
        ):
            return create_finite_reader(table, range(self._width), as_csr=as_csr)
        names = sorted(self._copied_columns, key=table.get_position)
        numbers = create_finite_reader(table, list(map(table.get_position, names)), as_csr=as_csr)
        indices = np.array([self._copied_columns[name] for name in names], dtype=int)
        distinct = {factor.name: factor for _, factors in self._products for factor in factors}
        readers = {
            name: self._create_factor_reader(factor, table) for name, factor in distinct.items()
        }

        def generate_entries(rows: slice) -> Iterator[tuple[Array | int, Array]]:
            values = {name: parse_factor(rows) for name, parse_factor in readers.items()}
            for start, factors in self._products:
                yield from self._list_entries(start, factors, values)

        def read_dense(rows: slice) -> Array:
            block = np.zeros((rows.stop - rows.start, self._width), order="F")
            if names:
                block[:, indices] = numbers(rows)
            for index, column in generate_entries(rows):
                block[np.arange(len(block)) if np.ndim(index) else slice(None), index] = column
            return block

        def read_csr(rows: slice) -> Block:
            row_indices = np.arange(rows.stop - rows.start)
            triplets = [np.broadcast_arrays(row_indices, *e) for e in generate_entries(rows)]
            if names:
                copied = numbers(rows).tocoo()
                triplets.append((copied.row, indices[copied.col], copied.data))
            if not triplets:
                return sparse.csr_array((row_indices.size, 0))
            *coordinates, data = map(np.concatenate, zip(*triplets, strict=True))
            return sparse.csr_array((data, coordinates), (row_indices.size, self._width), float)

        return read_csr if as_csr else read_dense
