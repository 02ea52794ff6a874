"""Reduce a classifier's rows to its statistics."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.moments import Moments
from bayesmodels.naive_bayes.column_spec import INFERRED, ColumnSpec
from bayesmodels.naive_bayes.statistics.classes import (
    ClassStatistics,
    ColumnStatistics,
    add_numeric_tables,
)
from bayesmodels.naive_bayes.statistics.levels import (
    Axes,
    CellIndex,
    LevelCounts,
    compute_table_sizes,
    validate_table_size,
)
from bayesmodels.naive_bayes.statistics.shapes import NumberShapes
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import ROUNDING, Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.compiled_loop import CompiledLoop
from bayesmodels.runtime.types import Label
from bayesmodels.tables.count_matrix import create_count_reader, create_flag_reader
from bayesmodels.tables.csr import Block, get_csr_arrays
from bayesmodels.tables.labels import Levels, scatter_along_axis
from bayesmodels.tables.rows import Rows
from bayesmodels.tables.table import Reader

# Value counts are expensive to merge, so their tiles have many rows and few columns.
_TILE_ROWS, _TILE_CELLS, _MIN_TILE_COLUMNS = 2**17, 2**17, 8
_SPARSE_ENTRY_COST = (
    1 / 8
)  # relative to a dense cell: a sparse entry is not copied, and takes one addition


@CompiledLoop
def _count_ones(x: Array, classes: Array, weights: Array, ones: Array, others: Array) -> None:
    for i in range(x.shape[0]):
        c, weight = np.uint64(classes[i]), weights[i]
        for j in range(x.shape[1]):
            value = x[i, j]
            ones[c, j] += weight if value == 1 else 0.0
            others[c, j] += weight if (abs(value) > 0) & (value != 1) else 0.0


@CompiledLoop
def _sum_by_class(
    pointers: Array, columns: Array, cells: Array, classes: Array, weights: Array, totals: Array
) -> None:
    """Sum a CSR block by class. A negative value gives NaN, which `Counts` reports as an error."""
    for i in range(classes.size):
        class_totals, weight, is_negative = totals[classes[i]], weights[i], False
        for entry in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            x = cells[entry]
            class_totals[np.uint64(columns[entry])] += weight * x
            is_negative |= x < 0
        if is_negative:
            class_totals[0] = np.nan


@dataclass(frozen=True)
class _Numbers:
    table: Array
    shapes: NumberShapes | None

    def __add__(self, other: _Numbers) -> _Numbers:
        shapes = self.shapes + other.shapes if self.shapes and other.shapes else None
        return _Numbers(add_numeric_tables(self.table, other.table), shapes)


class _Reducer(NamedTuple):
    rows: Rows
    classes: Array
    class_count: int

    def sum_blocks[T](
        self, reduce: Callable[[slice], T], floats_per_row: float, result_cells: float
    ) -> T:
        """Sum `reduce(block)` over blocks that are larger than their results."""
        min_rows = int(6 * result_cells / max(floats_per_row, 1))
        return functools.reduce(
            operator.iadd, map_blocks(reduce, self.classes.size, floats_per_row, min_rows)
        )

    def get_classes_and_weights(self, block: slice) -> tuple[Array, Array]:
        """Return the class indices and the weights of a block."""
        return self.classes[block], self.rows.get_weights(block)

    def validate_cell_count(self, positions: Array, depth: int) -> int:
        cells = depth * self.class_count * len(positions)
        limits.TABLE_CELLS.enforce(
            cells,
            f"Counting {self.class_count:,} classes by {len(positions):,} columns",
            "Choose fewer features, and check that y holds classes.",
        )
        return cells

    def count_levels(
        self, groups: list[list[int]], min_categories: ArrayLike | None
    ) -> LevelCounts:
        table, names = self.rows.table, self.rows.table.columns.names
        coded, read = table.encode_columns([position for group in groups for position in group])
        codes = functools.cache(lambda levels: Levels(tuple(levels)))
        column_levels = (
            codes(c.levels) if isinstance(c.levels, range) else Levels(tuple(c.levels), c.declared)
            for c in coded
        )
        axes = {
            tuple([names[position] for position in group]): tuple(
                itertools.islice(column_levels, len(group))
            )
            for group in groups
        }
        validate_table_size(self.class_count, axes, sizes := compute_table_sizes(axes, 1))
        index = CellIndex.from_axes(axes, (range(len(column.levels)) for column in coded))
        shape = sum(sizes), self.class_count
        padded = self.sum_blocks(
            lambda block: index.sum_weights(
                read(block), *self.get_classes_and_weights(block), shape
            ),
            len(coded),
            shape[0] * shape[1],
        )
        tables = LevelCounts.from_padded_counts(axes, padded)
        return tables if min_categories is None else _add_declared_codes(tables, min_categories)

    def _reduce_numeric_block(self, read: Reader, block: slice, with_shapes: bool) -> _Numbers:
        rows = read(block), *self.get_classes_and_weights(block)
        table = np.zeros((5, self.class_count, rows[0].shape[1]))
        table[:3] = Moments.from_block(*rows, self.class_count)
        _count_ones(rows[0].size, *rows, table[3], table[4])
        return _Numbers(
            table, NumberShapes.from_block(*rows, self.class_count) if with_shapes else None
        )

    def reduce_numbers(self, positions: Array, with_shapes: bool) -> _Numbers:
        cells = self.validate_cell_count(positions, 5)
        table = self.rows.table
        row_count = self.classes.size
        if not cells:
            return _Numbers(np.zeros((5, self.class_count, 0)), None)
        if not with_shapes:
            read = table.create_dense_reader(positions)
            return self.sum_blocks(
                lambda block: self._reduce_numeric_block(read, block, with_shapes),
                2 * len(positions),
                2 * cells,
            )
        width = max(_TILE_CELLS // row_count, _MIN_TILE_COLUMNS)
        readers = [
            table.create_dense_reader(positions[start : start + width])
            for start in range(0, positions.size, width)
        ]
        blocks = [
            slice(start, min(start + _TILE_ROWS, row_count))
            for start in range(0, row_count, _TILE_ROWS)
        ]
        tiles = list(itertools.product(readers, blocks))

        def reduce_tiles(tile_slice: slice) -> list[_Numbers]:
            return [
                self._reduce_numeric_block(read, block, with_shapes)
                for read, block in tiles[tile_slice]
            ]

        reduced = itertools.chain.from_iterable(
            map_blocks(reduce_tiles, len(tiles), 2 * _TILE_CELLS)
        )
        parts = [
            functools.reduce(operator.add, itertools.islice(reduced, len(blocks))) for _ in readers
        ]
        next(reduced, None)  # exhaust the iterator, which shuts down the threads
        return _Numbers(
            np.concatenate([part.table for part in parts], axis=2),
            NumberShapes.concatenate([part.shapes for part in parts if part.shapes]),
        )

    def count_flags(self, positions: Array, threshold: float | None) -> Array:
        if not positions.size:
            return np.zeros((2, self.class_count, 0))
        read = create_flag_reader(
            self.rows.table, positions, threshold, np.ones(len(positions), dtype=bool)
        )
        has_missing = False

        def count_set(block: slice) -> Array:
            nonlocal has_missing
            is_set, missing = read(block)
            if missing is not None:
                has_missing = True
            return self._sum_block_by_class(block, is_set)

        def count_missing(block: slice) -> Array:
            is_set, missing = read(block)
            return self._sum_block_by_class(block, is_set * False if missing is None else missing)

        counts = np.empty((2, *(ones := self._sum_columns(count_set, positions)).shape))
        rows = np.bincount(self.classes, self.rows.weights, self.class_count)[:, None]
        counts[0] = ones
        unset = np.subtract(rows, ones, out=counts[1])
        if has_missing:
            unset -= self._sum_columns(count_missing, positions)
        if self.rows.weights is not None:
            unset[unset < ROUNDING * rows] = 0  # rounding error from subtracting fractional weights
        return counts

    def count_words(self, positions: Array) -> Array:
        if not positions.size:
            return np.zeros((1, self.class_count, 0))
        read = create_count_reader(self.rows.table, positions)
        return self._sum_columns(
            lambda block: read(block).reduce_validated(
                functools.partial(self._sum_block_by_class, block)
            ),
            positions,
        )[None]

    def _sum_block_by_class(self, block: slice, cells: Block) -> Array:
        totals, entries = np.zeros((self.class_count, cells.shape[1])), get_csr_arrays(cells)
        _sum_by_class(
            entries[2].size + entries[0].size,
            *entries,
            *self.get_classes_and_weights(block),
            totals,
        )
        return totals

    def _sum_columns(self, reduce: Callable[[slice], Array], positions: Array) -> Array:
        table, cells = self.rows.table, self.validate_cell_count(positions, 1)
        cost = _SPARSE_ENTRY_COST if table.is_sparse else 1
        return self.sum_blocks(reduce, cost * table.estimate_row_size(positions), cost * cells)


def _add_declared_codes(tables: LevelCounts, min_categories: ArrayLike) -> LevelCounts:
    if np.ndim(min_categories) and np.shape(min_categories) != (len(tables.axes),):
        raise ValueError(
            f"min_categories has shape {np.shape(min_categories)}, but X has "
            f"{len(tables.axes)} columns."
        )
    min_counts = np.broadcast_to(min_categories, len(tables.axes)).tolist()
    axes: Axes = {}
    validate_table_size(len(tables.counts), tables.axes, min_counts)
    codes = functools.cache(lambda count: Levels(tuple(range(int(count)))))
    for (group, [levels]), count in zip(tables.axes.items(), min_counts, strict=True):
        if not all(isinstance(level, int) for level in levels.values):
            raise ValueError(
                f"min_categories declares the codes 0, 1, 2..., but column {group[0]!r} holds "
                "other levels. Use a categorical dtype."
            )
        axes[group] = (levels.union(codes(count), f"Column {group[0]!r}"),)
    return LevelCounts(axes, tables.expand(axes))


def reduce_rows(
    rows: Rows, spec: ColumnSpec, declared_classes: Iterable[Label] | None
) -> ClassStatistics:
    """Compute the statistics of `rows`."""
    table, (labels, classes) = rows.table, rows.encode_classes(declared_classes)
    columns, reducer = table.columns, _Reducer(rows, classes, len(labels))
    specified, text = spec.get_specified_kinds(columns), []
    if table.matrix is None:
        for position in specified["categorical"] if spec.validates_levels else ():
            # Raises for numbers and dates that were parsed as text.
            table.is_text(position, digits_are_levels=True)
        text = [position for position in specified[INFERRED].tolist() if table.is_text(position)]
    groups = [[position] for position in sorted([*specified["categorical"].tolist(), *text])]
    groups += [[columns.names.index(name) for name in group] for group in spec.get_joint_groups()]
    # Text columns keep an index among the numeric ones, so that all chunks have the same layout.
    numeric_positions = np.sort(
        np.concatenate([specified[kind] for kind in ("gaussian", "lognormal", "binned", INFERRED)])
    )
    indices = np.delete(np.arange(numeric_positions.size), numeric_positions.searchsorted(text))
    numbers = reducer.reduce_numbers(
        numeric_positions[indices], indices.size > specified["gaussian"].size
    )
    flags, words = specified["bernoulli"], specified["multinomial"]
    return ClassStatistics(
        columns,
        labels,
        np.bincount(classes, rows.weights, len(labels)).astype(float),
        reducer.count_levels(groups, spec.min_categories) if groups else None,
        ColumnStatistics(
            columns.get_names_at(numeric_positions),
            scatter_along_axis(numbers.table, indices, numeric_positions.size, 2),
        ),
        ColumnStatistics(columns.get_names_at(flags), reducer.count_flags(flags, spec.threshold)),
        ColumnStatistics(columns.get_names_at(words), reducer.count_words(words)),
        numbers.shapes
        and numbers.shapes.expand(indices, numeric_positions.size, range(len(labels)), len(labels)),
    )
