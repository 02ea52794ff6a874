"""Bins that discretize numeric columns."""

from typing import NamedTuple

import numpy as np

from bayesmodels.naive_bayes.statistics.shapes import NumberShapes
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.runtime.compiled_loop import CompiledLoop

MIN_ROWS_PER_BIN = 10
BOUNDARY_TOLERANCE = 1e-7
"""Keeps a fraction or a value that lies on a boundary on one side of it, despite rounding."""
_DEFAULT_BIN_COUNT, _MAX_BIN_COUNT = 8, 64
_BALANCING_PSEUDO_COUNT = 100


@CompiledLoop
def _find_bins(x: Array, starts: Array, ends: Array, edges: Array, codes: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            code = 0 if x[i, j] == x[i, j] else -1
            for edge in range(np.uint64(starts[j]), np.uint64(ends[j])):
                code += x[i, j] > edges[edge]
            codes[i, j] = code


class Bins(NamedTuple):
    """The concatenated bins of several columns.

    Attributes
    ----------
    columns : ndarray
        The column of each bin, ascending.
    lows, highs : ndarray
        The lowest and the highest value in each bin.
    edges : ndarray
        The upper edge of each bin, which is infinite for a column's last.
    counts : ndarray
        The weights, by class and bin.
    """

    columns: Array
    lows: Array
    highs: Array
    edges: Array
    counts: Array

    @classmethod
    def from_values(cls, shapes: NumberShapes, selected: Array) -> Bins:
        """Create a bin for each frequent value of `selected`, and equal-weight bins between."""
        entries, (_, class_count, column_count) = shapes.get_entries(selected), shapes.logs.shape
        order = entries[1].argsort()
        order = order[
            entries[0, order].astype(np.min_scalar_type(column_count)).argsort(kind="stable")
        ]
        entries = entries.take(order, axis=1)
        is_first = np.diff(entries[:2], prepend=-np.inf).any(axis=0)
        value_indices = is_first.cumsum() - 1
        columns, values = entries[0, is_first].astype(int), entries[1, is_first]
        is_quantized = shapes.dropped_bits > 0
        weights = np.bincount(value_indices, _balance_weights(entries, is_quantized, class_count))
        by_rice_rule = np.floor(
            2 * np.cbrt(np.bincount(columns, weights, column_count)) + BOUNDARY_TOLERANCE
        )
        bin_counts = np.where(
            is_quantized, by_rice_rule.clip(_DEFAULT_BIN_COUNT, _MAX_BIN_COUNT), _DEFAULT_BIN_COUNT
        )[columns]
        is_start = _mark_bin_starts(columns, weights, bin_counts)
        firsts, lasts = np.flatnonzero(is_start), np.flatnonzero(np.roll(is_start, -1))
        columns, lows, highs = columns[firsts], values[firsts], values[lasts]
        indices = entries[2].astype(int) * firsts.size + (is_start.cumsum() - 1)[value_indices]
        counts = np.bincount(indices, entries[3], class_count * firsts.size)
        edges = highs * (0.5 - BOUNDARY_TOLERANCE) + np.roll(lows, -1) * (0.5 + BOUNDARY_TOLERANCE)
        return cls(
            columns,
            lows,
            highs,
            _open_last_edges(columns, edges),
            counts.reshape(class_count, firsts.size),
        )

    @classmethod
    def from_signs(cls, counts: Array) -> Bins:
        """Create a bin for each observed sign, from weights by sign, class and column."""
        columns, signs = np.nonzero(counts.any(axis=1).T)
        edges = _open_last_edges(columns, np.where(signs == 0, -TINY, 0))
        return cls(columns, signs - 1.0, signs - 1.0, edges, counts[signs, :, columns].T)

    def select_columns(self, is_selected: Array) -> Bins:
        """Select the bins of the columns where `is_selected`."""
        return Bins(*(part[..., is_selected[self.columns]] for part in self))

    def merge_columns(self, other: Bins) -> Bins:
        """Merge with the bins of other columns."""
        order = np.append(self.columns, other.columns).argsort(kind="stable")
        return Bins(*(np.hstack(pair)[..., order] for pair in zip(self, other, strict=True)))

    def digitize(self, block: Array, columns: Array) -> Array:
        """Return each value's bin index within its column, or -1 if it is missing."""
        starts, ends = self.columns.searchsorted([columns, columns + 1])
        codes = np.empty(block.shape, dtype=np.int64)
        _find_bins(
            _DEFAULT_BIN_COUNT * block.size,
            np.ascontiguousarray(block),
            starts,
            ends - 1,
            self.edges,
            codes,
        )
        return codes

    def format_ranges(self, column: int) -> list[str]:
        """Format the range of each bin of `column`, with enough digits to distinguish them."""
        bin_slice = slice(*self.columns.searchsorted([column, column + 1]))
        lows, highs = self.lows[bin_slice].tolist(), self.highs[bin_slice].tolist()
        ends = {*lows, *highs}
        for precision in (6, 12, 17):
            text = {end: f"{end:.{precision}g}" for end in ends}
            if len(set(text.values())) == len(ends):
                break
        return [
            text[low] if low == high else f"{text[low]} to {text[high]}"
            for low, high in zip(lows, highs, strict=True)
        ]


def _open_last_edges(columns: Array, edges: Array) -> Array:
    return np.where(np.diff(columns, append=-1) != 0, np.inf, edges)


def _balance_weights(entries: Array, is_quantized: Array, class_count: int) -> Array:
    """Balance the classes in quantized columns, so that a rare class's range gets fine bins."""
    if not is_quantized.any():
        return entries[3]
    indices = (entries[0] * class_count + entries[2]).astype(int)
    totals = np.bincount(indices, entries[3], is_quantized.size * class_count).reshape(
        -1, class_count
    )
    scales = 1 / (totals + _BALANCING_PSEUDO_COUNT)
    scales *= (totals.sum(axis=1) / np.maximum((totals * scales).sum(axis=1), TINY))[:, None]
    return entries[3] * np.where(is_quantized[:, None], scales, 1).flat[indices]


def _mark_bin_starts(columns: Array, weights: Array, bin_counts: Array) -> Array:
    """Return which of the ascending distinct values of several columns start a bin."""

    def sum_by_column(values: Array) -> Array:
        return np.bincount(columns, values)[columns]

    is_common = weights >= sum_by_column(weights) / bin_counts * (1 - BOUNDARY_TOLERANCE)
    rare_weights = np.where(is_common, 0, weights)
    max_counts = np.floor(
        (total := sum_by_column(rare_weights)) / MIN_ROWS_PER_BIN + BOUNDARY_TOLERANCE
    )
    bin_counts = np.maximum(np.minimum(max_counts, bin_counts - sum_by_column(is_common)), 1)
    fractions, is_first = rare_weights / np.maximum(total, TINY), np.diff(columns, prepend=-1) > 0
    below = fractions.cumsum() - fractions
    ranks = below - np.maximum.accumulate(below * is_first) + fractions / 2
    steps = np.diff((ranks * bin_counts + BOUNDARY_TOLERANCE).astype(int), prepend=0) > 0
    return is_first | steps | is_common | np.roll(is_common, 1)
