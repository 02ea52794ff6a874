"""Read a user's table as blocks of cells, for each part of a fitted classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesmodels.naive_bayes.column_spec import ColumnSpec
from bayesmodels.naive_bayes.parts import Cells, LevelCodes
from bayesmodels.naive_bayes.priors.columns import Features
from bayesmodels.naive_bayes.statistics.levels import CellIndex
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.count_matrix import create_count_reader, create_flag_reader
from bayesmodels.tables.table import Reader, Table


def _read_nothing(rows: slice, /) -> Any:
    return None


class CellReader:
    """Reads tables for one fitted classifier. An unseen level is treated as missing."""

    def __init__(self, features: Features, spec: ColumnSpec) -> None:
        self._features, self._spec, levels = features, spec, features.parts.levels
        self._levels = [axis for axes in levels.tables.axes.values() for axis in axes]
        self._is_number = features.kinds[levels.positions] != "categorical"
        self._last_index: tuple[list[Sequence[Label]], CellIndex] | None = None

    def __call__(self, table: Table) -> Callable[[slice], Cells]:
        """Return a function that reads a slice of the rows of `table`."""
        _, levels, flags, words, numbers = self._features.parts
        read_levels = read_flags = read_words = read_numbers = _read_nothing
        if levels.positions.size:
            read_levels = self._create_level_reader(table, levels.positions)
        if flags.positions.size:
            is_strict = self._features.is_specified_flag
            read_flags = create_flag_reader(table, flags.positions, self._spec.threshold, is_strict)
        if words.positions.size:
            read_words = create_count_reader(table, words.positions)
        if numbers.positions.size:
            read_numbers = table.create_dense_reader(numbers.positions)
        return lambda rows: Cells(
            rows.stop - rows.start,
            read_levels(rows),
            read_flags(rows),
            read_words(rows),
            self._features.numbers.encode_normal(read_numbers(rows)),
        )

    def _build_index(self, table_levels: list[Sequence[Label]]) -> CellIndex:
        """Build the index for codes into each column's `table_levels`."""
        last = self._last_index  # consecutive single-row calls often have the same levels
        if last is None or last[0] != table_levels:
            indices = (
                axis.find_indices(values)
                for axis, values in zip(self._levels, table_levels, strict=True)
            )
            axes = self._features.parts.levels.tables.axes
            last = self._last_index = table_levels, CellIndex.from_axes(axes, indices)
        return last[1]

    def _create_level_reader(self, table: Table, positions: Array) -> Reader:
        if self._spec.validates_levels and table.matrix is None:
            for position, axis in zip(positions, self._levels, strict=True):
                if not axis.has_text:  # "1 200" must raise, not count as an unseen level
                    table.is_text(position, digits_are_levels=True)
        is_number = self._is_number
        text = positions[~is_number].tolist()
        coded, read_codes = table.encode_columns(text) if text else ([], _read_nothing)
        columns, pairs = iter(coded), zip(self._levels, is_number.tolist(), strict=True)
        index = self._build_index(
            [axis.values if is_binned else next(columns).levels for axis, is_binned in pairs]
        )
        if not is_number.any():
            return lambda rows: LevelCodes(read_codes(rows), index)
        read_numbers = table.create_dense_reader(positions[is_number])

        def read(rows: slice) -> LevelCodes:
            codes = bins = self._features.numbers.encode_bins(read_numbers(rows))
            if coded:
                codes = np.empty((len(bins), positions.size), dtype=np.int64)
                codes[:, is_number], codes[:, ~is_number] = bins, read_codes(rows)
            return LevelCodes(codes, index)

        return read
