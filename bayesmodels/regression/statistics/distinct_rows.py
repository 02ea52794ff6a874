"""The statistic of a model that has no smaller one: each distinct row, with its total weight."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import is_worth_compressing, to_csr
from bayesmodels.tables.labels import scatter_along_axis

SAMPLE_SIZE = 4096


@functools.lru_cache(maxsize=8)
def _create_multipliers(width: int) -> Array:
    return np.random.PCG64(0).random_raw(2 * width)


def _hash_rows(rows: Matrix, multipliers: Array) -> Array:
    """Hash each row, to the same value whether it is dense or CSR."""
    if not sparse.issparse(rows):
        return np.einsum("ij,j->i", rows.view(np.uint32), multipliers)
    halves, structure = rows.data.view(np.uint32), (rows.indices, rows.indptr)
    low, high = (
        sparse.csr_array((halves[k::2].astype(np.uint64), *structure), rows.shape)
        @ multipliers[k::2]
        for k in range(2)
    )
    return low + high


def _is_compressible(columns: Matrix) -> bool:
    row_count, width = columns.shape
    if not (row_count and is_worth_compressing(0, width)):
        return False
    count = np.count_nonzero(columns.data if sparse.issparse(columns) else columns)
    return is_worth_compressing(count / row_count, width)


@dataclass(frozen=True)
class DistinctRows:
    """Rows of [X, y, row argument], ordered by a hash of their values.

    So chunks, shuffled rows and integer weights in place of repeats all give the same arrays. A
    tall table without duplicates is slow to sort, so only its first `SAMPLE_SIZE` rows are ordered.

    Attributes
    ----------
    compressed
        X as a CSR array if it is mostly zeros, whatever its format in the table. `rows` then has
        only the last two columns.
    """

    rows: Array
    weights: Array
    compressed: Matrix | None = None

    def __post_init__(self) -> None:
        if self.rows.ndim != 2 or self.rows.shape[:1] != self.weights.shape:
            raise ValueError("The rows do not match their weights.")
        if self.compressed is not None and self.rows.shape != (self.compressed.shape[0], 2):
            raise ValueError("The rows do not match their sparse columns.")

    @classmethod
    def from_rows(cls, rows: Array, weights: Array) -> DistinctRows:
        """Merge duplicate rows. May overwrite both arrays."""
        return cls(rows, weights).deduplicate()

    def deduplicate(self) -> DistinctRows:
        """Merge duplicate rows, and choose the format of X. May overwrite `rows` and `weights`."""
        X, weights, multipliers = self.X, self.weights, _create_multipliers(self.X.shape[1] + 2)
        if _is_compressible(X):
            X, outcomes = to_csr(X), self.rows[:, -2:].astype(float, "C")
            if not (X.has_canonical_format and X.data.all()):
                X = X.copy()  # the arrays may be the user's
                X.sum_duplicates()
                X.eliminate_zeros()
            X.indices, X.indptr = sparse.safely_cast_index_arrays(X, np.int32)  # less to read
            hashes = _hash_rows(X, multipliers[:-4]) + _hash_rows(outcomes, multipliers[-4:])
            return DistinctRows(outcomes, weights, X)._merge_duplicates(hashes)
        rows = self.replace_columns(X.toarray()).rows if sparse.issparse(X) else self.rows
        rows = np.ascontiguousarray(rows, dtype=float)
        hashes = _hash_rows(rows, multipliers)
        if len(rows) > 4 * SAMPLE_SIZE and np.diff(sorted_hashes := np.sort(hashes)).all():
            leading = np.flatnonzero(hashes < sorted_hashes[SAMPLE_SIZE])
            displaced = np.flatnonzero(hashes[:SAMPLE_SIZE] >= sorted_hashes[SAMPLE_SIZE])
            sources = np.append(leading[hashes[leading].argsort()], displaced)
            destinations = np.append(np.arange(SAMPLE_SIZE), leading[leading >= SAMPLE_SIZE])
            rows[destinations], weights[destinations] = rows[sources], weights[sources]
            return DistinctRows(rows, weights)
        return DistinctRows(rows, weights)._merge_duplicates(hashes)

    def take(self, indices: Array) -> DistinctRows:
        """Select rows."""
        compressed = None if self.compressed is None else self.compressed[indices]
        return DistinctRows(self.rows.take(indices, axis=0), self.weights[indices], compressed)

    def _merge_duplicates(self, hashes: Array) -> DistinctRows:
        order = hashes.argsort()
        ordered, hashes = self.take(order), hashes[order]
        is_new = np.ones(hashes.size, dtype=bool)
        is_new[1:] = hashes[1:] != hashes[:-1]
        if is_new.all():
            return ordered
        is_new[1:] |= (ordered.rows[1:] != ordered.rows[:-1]).any(axis=1)
        if (X := ordered.compressed) is not None:
            repeats = np.flatnonzero(~is_new)
            is_new[repeats] = np.diff((X[repeats] != X[repeats - 1]).indptr) > 0
        starts = np.flatnonzero(is_new)
        weights = np.add.reduceat(ordered.weights, starts)
        return dataclasses.replace(ordered.take(starts), weights=weights)

    @classmethod
    def concatenate(cls, parts: Sequence[DistinctRows]) -> DistinctRows:
        """Merge the rows of all the parts."""
        weights = np.concatenate([part.weights for part in parts])
        if all(part.compressed is None for part in parts):
            return cls.from_rows(np.concatenate([part.rows for part in parts]), weights)
        X = sparse.vstack([to_csr(part.X) for part in parts], "csr")
        return cls(np.concatenate([part.rows[:, -2:] for part in parts]), weights, X).deduplicate()

    @property
    def X(self) -> Matrix:
        """All columns but the last two, in the format in which they are stored."""
        return self.rows[:, :-2] if self.compressed is None else self.compressed

    def replace_columns(self, X: Matrix) -> DistinctRows:
        """Return the same outcomes and weights with another X."""
        if sparse.issparse(X):
            return DistinctRows(self.rows[:, -2:], self.weights, X)
        return DistinctRows(np.hstack([X, self.rows[:, -2:]]), self.weights)

    def insert_columns(self, positions: Sequence[int], width: int) -> DistinctRows:
        """Move X's columns to these positions among `width` columns, and fill the rest with 0."""
        if (X := self.compressed) is None:
            indices = [*positions, width, width + 1]
            rows = scatter_along_axis(self.rows, indices, width + 2, axis=1)
            return DistinctRows(rows, self.weights)
        columns = np.array(positions, dtype=X.indices.dtype)[X.indices]
        return self.replace_columns(
            sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], width))
        )
