"""Statistics of numeric columns beyond their moments, from which their kinds are inferred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.moments import Moments
from bayesmodels.naive_bayes.statistics import value_counts
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import scatter_along_axis


@dataclass(frozen=True)
class NumberShapes:
    """Statistics of the columns of `ClassStatistics.numbers`.

    Attributes
    ----------
    logs : ndarray of shape (moment, class, column)
        The `Moments` of log|x| over the nonzero values.
    tallies : ndarray of shape (4, entries)
        Value counts: the column, value, class and weight of each entry. Columns ascend, and the
        entries of one value are adjacent.
    dropped_bits : ndarray of shape (column,)
        The number of truncated low bits, which is 0 unless there are too many distinct values.
    is_known : ndarray of shape (column,)
        Whether these statistics cover all the rows.
    """

    logs: Array
    tallies: Array
    dropped_bits: Array
    is_known: Array

    def __post_init__(self) -> None:
        if not self.logs.shape[2:] == self.dropped_bits.shape == self.is_known.shape:
            raise ValueError("logs, dropped_bits and is_known differ in their column counts.")

    @classmethod
    def from_block(
        cls, block: Array, classes: Array, weights: Array, class_count: int
    ) -> NumberShapes:
        """Reduce a block of rows, skipping missing values."""
        logs = np.array(
            Moments.from_block(compute_log_magnitudes(block), classes, weights, class_count)
        )
        is_known = np.ones(block.shape[1], dtype=bool)
        return cls(logs, *value_counts.count_values(block, classes, weights, class_count), is_known)

    @classmethod
    def from_flags(cls, counts: Array, is_flag: Array) -> NumberShapes:
        """Create from the counts of the 0/1 columns, with the other columns marked unknown."""
        ones, zeros = counts * is_flag
        by_column = np.stack([zeros.T, ones.T], axis=1)
        nonzero = np.nonzero(by_column)
        logs = np.array([ones, 0 * ones, 0 * ones])
        return cls(
            logs,
            np.array([*nonzero, by_column[nonzero]]),
            np.zeros(is_flag.size, dtype=int),
            is_flag,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[NumberShapes]) -> NumberShapes:
        """Concatenate the statistics of different columns of the same rows."""
        if len(parts) == 1:
            return parts[0]
        entries = np.hstack([part.tallies for part in parts])
        offsets = np.cumsum([0] + [part.is_known.size for part in parts[:-1]])
        entries[0] += np.repeat(offsets, [part.tallies.shape[1] for part in parts])
        return cls(
            np.concatenate([part.logs for part in parts], axis=2),
            entries,
            np.concatenate([part.dropped_bits for part in parts]),
            np.concatenate([part.is_known for part in parts]),
        )

    def expand(
        self, indices: Array, column_count: int, classes: Sequence[int], class_count: int
    ) -> NumberShapes:
        """Add empty columns and classes; the existing ones go to `indices` and `classes`."""
        logs = scatter_along_axis(
            scatter_along_axis(self.logs, classes, class_count, 1), indices, column_count, 2
        )
        if logs is self.logs:
            return self
        entries, is_known = self.tallies.copy(), np.ones(column_count, dtype=bool)
        entries[0] = np.take(indices, entries[0].astype(int))
        entries[2] = np.take(classes, entries[2].astype(int))
        is_known[indices] = self.is_known
        dropped_bits = scatter_along_axis(self.dropped_bits, indices, column_count).astype(int)
        return NumberShapes(logs, _sort_by_column(entries), dropped_bits, is_known)

    def __add__(self, other: NumberShapes) -> NumberShapes:
        entries = _sort_by_column(np.hstack([self.tallies, other.tallies]))
        dropped_bits = np.maximum(self.dropped_bits, other.dropped_bits)
        return NumberShapes(
            np.array(Moments(*self.logs) + Moments(*other.logs)),
            *value_counts.merge_entries(entries, self.logs.shape[1], dropped_bits),
            self.is_known & other.is_known,
        )

    def get_entries(self, columns: Array) -> Array:
        """Return the value counts of `columns`, which must be ascending."""
        starts, ends = self.tallies[0].searchsorted([columns, columns + 1])
        sizes = ends - starts
        return self.tallies.take(
            np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum()), 1
        )


def _sort_by_column(entries: Array) -> Array:
    return entries.take(entries[0].argsort(kind="stable"), axis=1)


def compute_log_magnitudes(block: Array) -> Array:
    """Return log|x|, with NaN where x is 0."""
    magnitudes = np.abs(block)
    magnitudes[magnitudes == 0] = np.nan
    return np.log(magnitudes, out=magnitudes)
