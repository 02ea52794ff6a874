"""The weight of each distinct value of a numeric column, by class, in bounded memory.

A column with too many values is quantized, by truncating the fewest low bits that suffice. These
grids are nested, so the result does not depend on the order of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.compiled_loop import CompiledLoop

MAX_VALUES = 4096
_MAX_COARSE_VALUES = 1024
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
_INFINITY_UNSIGNED = np.uint64(0x7FF << 53)  # its bits without the sign; those of NaN are larger


def _build_masks(dropped_bits: Array) -> Array:
    return ~np.uint64(0) << dropped_bits.astype(np.uint64)


def truncate_values(block: Array, dropped_bits: Array) -> Array:
    """Truncate each column's `dropped_bits` low bits. Missing values stay NaN."""
    if not dropped_bits.any():
        return block
    return np.where(
        np.isnan(block), np.nan, (block.view(np.uint64) & _build_masks(dropped_bits)).view(float)
    )


def _count_bits_to_drop(keys: Array) -> int:
    """Return the fewest bits to truncate. Neighbors merge once their highest differing bit goes."""
    keys = np.sort(keys)
    return int(np.sort(keys[1:] ^ keys[:-1])[-_MAX_COARSE_VALUES]).bit_length()


class _Cells(NamedTuple):
    """Column j has `sizes[j]` values, of which the i-th is `bits[firsts[j] + i * stride]`.

    Its class and its weight are at `rows[j] + i`.
    """

    bits: Array
    stride: int
    firsts: Array
    sizes: Array
    rows: Array
    classes: Array
    weights: Array


@CompiledLoop
def _count_until_full(
    cells: _Cells,
    masks: Array,
    max_values: Array,
    start: tuple[int, int],
    keys: Array,
    counts: Array,
    out: Array,
    out_bits: Array,
) -> tuple[int, int]:
    """Count from the (column, entry) `start`, until a column's `keys` exceed `max_values`."""
    bits, stride, firsts, sizes, rows, classes, weights = cells
    bit_count, size, one = int(math.log2(keys.size)) + 3, start[1], np.uint64(1)
    slots, last = np.empty(2**bit_count, dtype=np.int16), np.uint64(2**bit_count - 1)
    for j in range(start[0], sizes.size):
        slots[:], value_count, mask, first, row = -1, 0, masks[j], firsts[j], rows[j]
        for i in range(sizes[j]):
            key = bits[np.uint64(first + i * stride)]
            if key << one > _INFINITY_UNSIGNED:
                continue
            key = key & mask if (key & mask) << one else np.uint64(0)  # -0.0 is 0.0
            slot = ((key ^ (key >> np.uint64(32))) * _HASH_MULTIPLIER) >> np.uint64(64 - bit_count)
            while slots[slot] >= 0 and keys[np.uint64(slots[slot])] != key:
                slot = (slot + one) & last
            if slots[slot] < 0:
                slots[slot], keys[value_count] = value_count, key
                value_count += 1
                if value_count > max_values[j]:
                    return j, size
            row_index = np.uint64(row + i)
            counts[np.uint64(slots[slot]), np.uint64(classes[row_index])] += weights[row_index]
        for k in range(value_count):
            for c in range(counts.shape[1]):
                if counts[k, c] > 0:
                    out[0, size] = j
                    out_bits[size] = keys[k]
                    out[2, size] = c
                    out[3, size] = counts[k, c]
                    size += 1
                    counts[k, c] = 0
    return sizes.size, size


def _build_entries(cells: _Cells, class_count: int, dropped_bits: Array, max_coarse: int) -> Array:
    """Count the values, and increase `dropped_bits` where a column has too many."""
    out = np.empty((4, np.minimum(cells.sizes, MAX_VALUES * class_count).sum()))
    keys = np.empty(min(cells.sizes.max(initial=0), MAX_VALUES) + 1, dtype=np.uint64)
    column = size = 0
    while True:
        max_values = np.where(dropped_bits > 0, max_coarse, MAX_VALUES)
        buffers = keys, np.zeros((keys.size, class_count)), out, out[1].view(np.uint64)
        steps = 4 * int(cells.sizes[column:].sum())
        column, size = _count_until_full(
            steps, cells, _build_masks(dropped_bits), max_values, (column, size), *buffers
        )
        if column == dropped_bits.size:
            return out[:, :size] if size == out.shape[1] else out[:, :size].copy()
        dropped_bits[column] = _count_bits_to_drop(keys[: max_values[column] + 1])


def merge_entries(entries: Array, class_count: int, dropped_bits: Array) -> tuple[Array, Array]:
    """Sum duplicate entries, and quantize where needed. `entries` must be sorted by column."""
    ends = entries[0].searchsorted(np.arange(dropped_bits.size + 1))
    values, classes, weights = np.ascontiguousarray(entries[1:])
    layout = ends[:-1], np.diff(ends), ends[:-1]
    cells = _Cells(values.view(np.uint64), 1, *layout, classes.astype(np.int32), weights)
    dropped_bits = dropped_bits.copy()
    return _build_entries(cells, class_count, dropped_bits, _MAX_COARSE_VALUES), dropped_bits


def count_values(
    block: Array, classes: Array, weights: Array, class_count: int
) -> tuple[Array, Array]:
    """Return the (column, value, class, weight) entries, and each column's dropped bits."""
    row_count, column_count = block.shape
    layout = (
        np.arange(column_count),
        np.full(column_count, row_count),
        np.zeros(column_count, dtype=int),
    )
    cells = _Cells(block.ravel().view(np.uint64), column_count, *layout, classes, weights)
    dropped_bits = np.zeros(column_count, dtype=int)
    # The higher limit makes it rare that a long column restarts near its end.
    entries = _build_entries(cells, class_count, dropped_bits, MAX_VALUES)
    return (
        merge_entries(entries, class_count, dropped_bits)
        if dropped_bits.any()
        else (entries, dropped_bits)
    )
