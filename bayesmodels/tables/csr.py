"""Zero-copy row blocks of a sparse table."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.compiled_loop import CompiledLoop
from bayesmodels.runtime.lanes import prefetch

type Block = Any
"""A dense array or a CSR array of rows. SciPy's sparse arrays have no type annotations."""

PREFETCH_DISTANCE = 256
"""The prefetch distance, in entries, of a loop that reads sequentially."""

_MIN_SPARSE_COLUMNS, _MAX_DENSITY = 64, 0.15


@CompiledLoop
def _has_duplicate_entries(pointers: Array, columns: Array, column_count: int) -> bool:
    last_row = np.full(column_count, -1, dtype=np.int32)
    for row in range(pointers.size - 1):
        for entry in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            prefetch(columns, int(entry) + PREFETCH_DISTANCE)
            column = np.uint64(columns[entry])
            if last_row[column] == row:
                return True
            last_row[column] = row
    return False


@CompiledLoop
def _compress_rows(block: Array, pointers: Array, columns: Array, values: Array) -> None:
    size = np.uint64(0)
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            x = block[i, j]
            columns[size], values[size] = j, x
            size += np.uint64(x != 0)
        pointers[i + 1] = size


def slice_csr_rows(matrix: Block, rows: slice) -> Block:
    """Return a view of `rows`, which may have duplicate entries."""
    if rows.stop - rows.start == matrix.shape[0]:
        return matrix
    # SciPy's slicing and its constructor would both copy the entries.
    pointers = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    return create_csr_view(
        matrix.shape[1], pointers - pointers[0], matrix.indices[entries], matrix.data[entries]
    )


def sum_duplicates(block: Block, matrix: Block) -> Block:
    """Return `block`, a slice of `matrix`, with its duplicate entries summed."""
    # CountVectorizer's rows are unsorted, and sorting them would cost more than fitting them.
    if (
        sparse.issparse(block)
        and not matrix.has_canonical_format
        and _has_duplicate_entries(block.nnz, block.indptr, block.indices, block.shape[1])
    ):
        return block.tocoo().tocsr()
    return block


@functools.lru_cache(maxsize=4)
def _create_empty_csr(row_count: int, column_count: int) -> Block:
    return sparse.csr_array((row_count, column_count))


def create_csr_view(column_count: int, pointers: Array, columns: Array, values: Array) -> Block:
    """Create a CSR array that shares the given arrays."""
    block = copy.copy(
        _create_empty_csr(pointers.size - 1, column_count)
    )  # SciPy's constructor is slow
    block.indptr, block.indices, block.data = pointers, columns, values
    return block


def get_csr_arrays(block: Block) -> tuple[Array, Array, Array]:
    """Return a block's CSR row pointers, column indices and values."""
    if sparse.issparse(block):
        return block.indptr, block.indices, block.data
    pointers = np.zeros(len(block) + 1, dtype=np.int32)
    columns, values = np.empty(block.size, dtype=np.int32), np.empty(block.size)
    _compress_rows(block.size, block, pointers, columns, values)
    return pointers, columns[: pointers[-1]], values[: pointers[-1]]


def to_csr(block: Block) -> Block:
    """Convert a block to a CSR array of floats, which may share its arrays."""
    return sparse.csr_array(block, dtype=float)


def to_dense(block: Block) -> Array:
    """Convert a block to a dense array."""
    return block.toarray() if sparse.issparse(block) else block


def is_worth_compressing(row_size: float, column_count: int) -> bool:
    """Return whether CSR is the faster format for rows with `row_size` nonzero entries each."""
    return column_count >= _MIN_SPARSE_COLUMNS and row_size <= _MAX_DENSITY * column_count


def stack_columns(blocks: Sequence[Block]) -> Block:
    """Concatenate blocks side by side, as CSR if any of them is."""
    if not any(map(sparse.issparse, blocks)):
        return np.concatenate(blocks, axis=1, dtype=float)
    if len(blocks) == 1:
        return blocks[0]
    return sparse.hstack(list(map(to_csr, blocks)), "csr")


def scale_rows(block: Block, scales: Array) -> Block:
    """Multiply each row by its scale."""
    if not sparse.issparse(block):
        return block * scales[:, None]
    values = block.data * scales.repeat(np.diff(block.indptr))
    return create_csr_view(block.shape[1], block.indptr, block.indices, values)


def find_max_magnitudes(block: Block) -> Array:
    """Return the largest absolute value in each column."""
    return to_dense(abs(block).max(axis=0))


def label_patterns(block: Block) -> Array:
    """Return an index for each CSR row, the same for rows with the same nonzero columns."""
    keys = np.random.PCG64(0).random_raw(block.shape[1])
    return np.unique((block != 0).astype(np.uint64) @ keys, return_inverse=True)[1]
