"""A zero-copy view of a user's table of any container type."""

import functools
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, TableLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.columns import CodedColumn, Column
from bayesmodels.tables.containers import match_columns, to_table
from bayesmodels.tables.csr import Block, slice_csr_rows
from bayesmodels.tables.labels import Columns, Levels

type Reader = Callable[[slice], Any]
"""A function from a slice of rows to a block."""

_MAX_COPIED_VALUES = 2**18
_MAX_COPIED_ROWS = 2**12
_MAX_IDENTITY_CODES = 256


class Table:
    """Columns by position. `matrix` holds them all where they form one numeric array."""

    def __init__(
        self, data: pd.DataFrame | Block, columns: Columns, index: pd.Index | None
    ) -> None:
        self.columns, self.index, self.row_count = columns, index, data.shape[0]
        self.frame = data if isinstance(data, pd.DataFrame) else None
        self.matrix: Block = data if self.frame is None else None
        self._has_booleans = False
        # A short frame of numbers is faster to copy at once than to read column by column.
        is_short = data.size <= _MAX_COPIED_VALUES or self.row_count <= _MAX_COPIED_ROWS
        if self.frame is not None and is_short:
            kinds = {d.kind if isinstance(d, np.dtype) else "O" for d in data.dtypes.tolist()}
            if kinds <= set("biuf"):
                self.matrix, self._has_booleans = data.to_numpy(dtype=float), "b" in kinds
        elif self.frame is not None and _is_one_array(data):
            self.matrix = data.to_numpy()
        self._column_cache: dict[int, Column] = {}
        self.previous_levels: Mapping[Label, Levels] = {}
        """The levels of previously fitted rows by column, which inform the kind of text."""
        self.excluded_names: tuple[str, ...] = ()
        """The unselected columns of the wider table that these were selected from."""

    @classmethod
    def read(
        cls, X: TableLike | Table, fitted: Columns | None = None, model_name: str = ""
    ) -> Table:
        """Read X, selecting the `fitted` columns in their order if those are specified."""
        if isinstance(X, Table):
            return X
        # A default index that the conversion creates must not be used to pair rows.
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        data, columns = match_columns(to_table(X, fitted), fitted, model_name)
        return cls(data, columns, None if index is None else data.index)

    @property
    def is_sparse(self) -> bool:
        """Whether the table is a SciPy sparse array."""
        return sparse.issparse(self.matrix)

    def estimate_row_size(self, columns: Sized) -> float:
        """Return the approximate number of stored values in a row of these columns."""
        return self.matrix.nnz / max(self.row_count, 1) if self.is_sparse else len(columns)

    @functools.cached_property
    def _positions(self) -> dict[Label, int]:
        positions = {name: position for position, name in enumerate(self.columns.names)}
        return {str(name): position for name, position in positions.items()} | positions

    def get_position(self, name: Label) -> int:
        """Return a column's position. A formula refers to the column 2020 as "2020"."""
        return self._positions[name]

    def get_display_name(self, position: int) -> str:
        """Return a column's name in error messages."""
        return f"Column {self.columns.names[position]!r}"

    def get_column(self, position: int) -> Column:
        """Return one column, as numbers or levels."""
        if self.frame is None:
            if self.is_sparse:
                raise TypeError(
                    "Categorical and mixed columns cannot be sparse. Use .toarray(), or "
                    "MultinomialNB or BernoulliNB, which keep sparse input sparse."
                )
            return self.matrix[:, position]
        if position not in self._column_cache:
            series = self._get_series(position)
            self._column_cache[position] = column_types.read_column(
                series, self.get_display_name(position)
            )
        return self._column_cache[position]

    def _get_series(self, position: int) -> pd.Series:
        assert self.frame is not None
        return self.frame[self.frame.columns[position]]

    def _has_dates(self, position: int) -> bool:
        is_unread = self.matrix is None and position not in self._column_cache
        return is_unread and column_types.has_dates(self._get_series(position))

    def get_labels(self, position: int) -> CodedColumn:
        """Return one column as levels, whatever its dtype."""
        display_name = self.get_display_name(position)
        if self.frame is not None and column_types.has_inexact_labels(self._get_series(position)):
            return column_types.factorize_column(self._get_series(position), display_name)
        return column_types.convert_to_coded(self.get_column(position), display_name)

    def get_float_type(self, position: int) -> type[np.floating]:
        """Return the floating-point type in which pandas computes with a column."""
        dtype = self.matrix.dtype if self.frame is None else self._get_series(position).dtype
        return np.dtype(f"f{dtype.itemsize}").type if dtype.kind == "f" else np.float64

    def is_text(self, position: int, *, digits_are_levels: bool = False) -> bool:
        """Return whether a column of unspecified kind holds levels."""
        if self.matrix is not None:
            return False
        column, display_name = self.get_column(position), self.get_display_name(position)
        previous = self.previous_levels.get(self.columns.names[position])
        if previous and isinstance(column, CodedColumn):
            column_types.validate_added_levels(column, previous, display_name, digits_are_levels)
            return True
        self._column_cache[position] = column_types.infer_column_kind(
            column, display_name, digits_are_levels=digits_are_levels
        )
        return isinstance(self._column_cache[position], CodedColumn)

    def create_numeric_reader(self, positions: Sequence[int] | Array) -> Reader:
        """Create a reader of dense or CSR blocks, as the table is. `positions` must ascend."""
        if self.matrix is None:
            vectors = [
                column_types.convert_to_numbers(self.get_column(j), self.get_display_name(j))
                for j in positions
            ]
            return _create_stacking_reader(vectors, float)
        if len(positions) == self.matrix.shape[1]:
            return lambda rows: _slice_rows(self.matrix, rows)
        return lambda rows: _slice_rows(self.matrix, rows)[:, positions]

    def create_dense_reader(self, positions: Sequence[int] | Array) -> Reader:
        """Create a reader of C-ordered float blocks, with NaN for missing values."""
        numbers = self.create_numeric_reader(positions)

        def read(rows: slice) -> Array:
            block = numbers(rows)
            block = np.ascontiguousarray(block.toarray() if self.is_sparse else block, dtype=float)
            self.validate_no_infinity(block, positions)
            return block

        return read

    def validate_no_infinity(self, block: Array, positions: Sequence[int] | Array) -> None:
        """Raise an error that names a column of `block` with an infinite value, if any."""
        if (infinite := np.isinf(block)).any():
            raise column_types.create_infinity_error(
                self.get_display_name(positions[int(infinite.any(axis=0).argmax())])
            )

    def encode_columns(self, positions: Sequence[int]) -> tuple[list[CodedColumn], Reader]:
        """Return these columns as levels, and a reader of blocks of their codes."""
        is_numeric_array = isinstance(self.matrix, np.ndarray) and not self._has_booleans
        if is_numeric_array and (max_code := _find_max_code(self.matrix)) >= 0:
            # Small integers are their own codes, which avoids hashing every value.
            identity_coded = [
                CodedColumn(self.matrix[:, j], range(max_code + 1)) for j in positions
            ]
            selected = slice(None) if positions == list(range(self.matrix.shape[1])) else positions
            return identity_coded, lambda rows: np.ascontiguousarray(
                self.matrix[rows, selected], dtype=np.int64
            )
        coded = [
            column_types.convert_to_coded(self.get_column(j), self.get_display_name(j))
            for j in positions
        ]
        return coded, _create_stacking_reader([column.codes for column in coded], np.int64)

    def take_rows(self, rows: Array) -> Table:
        """Return a copy of the selected `rows`."""
        data = _take_rows(self.matrix, rows) if self.frame is None else self.frame.iloc[rows]
        subset = Table(data, self.columns, None if self.index is None else self.index[rows])
        subset.excluded_names = self.excluded_names
        if subset.matrix is None:  # a blank in an excluded row may be why numbers were read as text
            positions = (j for j in range(len(self.columns.names)) if not self._has_dates(j))
            subset._column_cache = {
                j: column_types.take_rows(self.get_column(j), rows) for j in positions
            }
        return subset

    def get_empty_mask(self) -> Array:
        """Return the mask of the rows in which every value is missing."""
        if self.is_sparse:
            return np.zeros(self.row_count, dtype=bool)
        return self._count_missing() == len(self.columns.names)

    def get_incomplete_mask(self) -> Array:
        """Return the mask of the rows in which any value is missing."""
        if self.is_sparse:
            return np.isnan(self.matrix @ np.zeros(self.matrix.shape[1]))
        return self._count_missing() > 0

    def _count_missing(self) -> Array:
        counts = np.zeros(self.row_count, dtype=np.int32)
        for position in range(len(self.columns.names)):
            if self._has_dates(position):
                counts += self._get_series(position).isna().to_numpy()
            else:
                counts += column_types.get_missing_mask(self.get_column(position))
        return counts


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Return whether `to_numpy` returns the frame's numbers without copying them."""
    dtype, *others = set(frame.dtypes)
    if others or not isinstance(dtype, np.dtype) or not (dtype.kind in "iu" or dtype.char in "fd"):
        return False
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())


def _find_max_code(matrix: Array) -> int:
    """Return the maximum if all the values are small non-negative integers, otherwise -1."""
    if matrix.dtype.kind == "b" or matrix.size == 0:
        return -1
    max_code = 0
    step = _MAX_COPIED_VALUES // matrix.shape[1] + 1
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        max_code = max(block.max(), max_code)
        if not (block.min() >= 0 and max_code < _MAX_IDENTITY_CODES):
            return -1
        if matrix.dtype.kind == "f" and (block != np.floor(block)).any():
            return -1
    return int(max_code)


def _create_stacking_reader(vectors: list[Array], dtype: type[np.generic | float]) -> Reader:
    def read(rows: slice) -> Array:
        return np.stack([vector[rows] for vector in vectors], axis=1, dtype=dtype)

    return read


def _slice_rows(matrix: Block, rows: slice) -> Block:
    return slice_csr_rows(matrix, rows) if sparse.issparse(matrix) else matrix[rows]


def _take_rows(matrix: Block, rows: Array) -> Block:
    # `take` is twice as fast, but would first copy an entire array in any other order.
    is_c_contiguous = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous
    return matrix.take(rows, axis=0) if is_c_contiguous else matrix[rows]
