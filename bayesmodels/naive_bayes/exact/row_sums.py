"""Inner loops for word counts: sums over the entries of each row of a block, for every class.

Classes are processed four at a time, in SIMD lanes. Unsigned indices save the compiled code a test
for negative ones. A negative entry gives a score of NaN, which `Counts` reports as an error.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import uint64
from scipy import sparse, special

from bayesmodels.naive_bayes.exact.scores import remove_padding
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.compiled_loop import CompiledLoop
from bayesmodels.runtime.lanes import (
    LANES,
    apply_log_gamma,
    broadcast_scalar,
    compute_log,
    load_four_scalars,
    load_vector,
    pad_and_align,
    prefetch,
    store_vector,
)
from bayesmodels.tables.csr import PREFETCH_DISTANCE, Block, get_csr_arrays

_MAX_FACTORS = 16
_LANE_OFFSETS = np.arange(float(LANES))
_MAX_LOG = 690
_LOOKAHEAD = 16  # entries; enough to cover the memory latency of a table row
_BATCH_SIZE = 256  # entries; few enough that their log gammas stay in the L1 cache


@CompiledLoop
def _add_rows(pointers: Array, columns: Array, cells: Array, table: Array, scores: Array) -> None:
    """Add the product of a CSR block and `table`, unrolled by four to shorten dependencies."""
    width, last = table.shape[1], columns.size - 4
    for i in range(pointers.size - 1):
        start, end, row = int(pointers[i]), int(pointers[i + 1]), i * width
        tail_start = end - (end - start) % 4
        for first in range(start, tail_start, 4):
            prefetch(cells, first + PREFETCH_DISTANCE)
            prefetch(columns, first + PREFETCH_DISTANCE)
            x, words = load_four_scalars(cells, first), load_four_scalars(columns, first)
            next_words = load_four_scalars(columns, min(first + _LOOKAHEAD, last))
            if (x[0] < 0) | (x[1] < 0) | (x[2] < 0) | (x[3] < 0):
                scores[i, 0] = np.nan
            for k in range(0, width, LANES):
                total = load_vector(table, int(words[0]) * width + k) * x[0]
                for j in range(1, 4):
                    total = total + load_vector(table, int(words[j]) * width + k) * x[j]
                for j in range(4):
                    prefetch(table, int(next_words[j]) * width + k)
                store_vector(scores, row + k, load_vector(scores, row + k) + total)
        for entry in range(uint64(tail_start), uint64(end)):
            if cells[entry] < 0:
                scores[i, 0] = np.nan
            for k in range(0, width, LANES):
                term = load_vector(table, int(columns[entry]) * width + k) * cells[entry]
                store_vector(scores, row + k, load_vector(scores, row + k) + term)


def create_multiplier(table: Array) -> Callable[[Block], Array]:
    """Create a function that computes `block @ table`, faster than SciPy's sparse product."""
    rows, class_count = pad_and_align(table), table.shape[1]

    def multiply(block: Block) -> Array:
        if not sparse.issparse(block):
            return (block @ rows)[:, :class_count]
        scores = np.zeros((block.shape[0], rows.shape[1]))
        _add_rows(block.nnz * rows.shape[1] + scores.size, *get_csr_arrays(block), rows, scores)
        return remove_padding(scores, class_count)

    return multiply


@CompiledLoop
def _sum_factors(
    pointers: Array,
    columns: Array,
    counts: Array,
    table: Array,
    run: int,
    indices: Array,
    increments: Array,
    others: tuple[Array, Array, Array],
    scores: Array,
    lengths: Array,
) -> None:
    """Sum log Γ(a + x) / Γ(a) = log a(a + 1)... for small integers x, `run` factors per log.

    `indices` and `increments` are buffers for a row's factors. Other counts go to `others`, as CSR.
    """
    width, lane_offsets, other_count = table.shape[1], load_vector(_LANE_OFFSETS, 0), uint64(0)
    other_pointers, other_columns, other_counts = others
    for i in range(pointers.size - 1):
        size, length = 0, np.float64(0)
        for entry in range(uint64(pointers[i]), uint64(pointers[i + 1])):
            prefetch(counts, int(entry) + PREFETCH_DISTANCE)
            prefetch(columns, int(entry) + PREFETCH_DISTANCE)
            x, offset = counts[entry], int(columns[entry]) * width
            length += x
            if not (0 <= x <= _MAX_FACTORS and x == int(x)):
                other_columns[other_count] = columns[entry]
                other_counts[other_count] = np.nan if x < 0 else x
                other_count += uint64(1)
                continue
            prefetch(table, offset)
            # Writing extra entries is cheaper than an unpredictable branch.
            store_vector(increments, size, lane_offsets)
            for step in range(LANES):
                indices[uint64(size + step)] = offset
            if x > LANES:
                for step in range(LANES, _MAX_FACTORS):
                    indices[uint64(size + step)], increments[uint64(size + step)] = offset, step
            size += int(x)
        lengths[i], other_pointers[i + 1] = length, other_count
        for k in range(0, width, LANES):
            total, start, next_offset = broadcast_scalar(0.0), 0, min(k + 2 * LANES, width - 1)
            while start < size:
                product = broadcast_scalar(1.0)
                for factor in range(uint64(start), uint64(min(start + run, size))):
                    prefetch(table, int(indices[factor]) + next_offset)
                    product = product * (
                        load_vector(table, int(indices[factor]) + k) + increments[factor]
                    )
                total, start = total + compute_log(product), start + run
            store_vector(scores, i * width + k, total)


@CompiledLoop
def _add_others(
    pointers: Array,
    columns: Array,
    cells: Array,
    table: Array,
    log_gamma_table: Array,
    class_count: int,
    sums: Array,
    scores: Array,
) -> None:
    """Add log Γ(a + x) / Γ(a) for any x. `sums` is a buffer for the a + x of a batch of rows."""
    width, last, low = table.shape[1], pointers[-1] - 1, 0
    for high in range(1, pointers.size):
        start, end = int(pointers[low]), int(pointers[high])
        if end - start < _BATCH_SIZE and high < pointers.size - 1:
            continue
        for k in range(0, width, LANES):
            step = min(class_count - k, LANES)  # an entry's padding is overwritten by the next one
            for entry in range(start, end):
                x, offset = cells[uint64(entry)], int(columns[uint64(entry)]) * width + k
                prefetch(table, int(columns[uint64(min(entry + _LOOKAHEAD, last))]) * width + k)
                prefetch(log_gamma_table, offset)
                store_vector(sums, (entry - start) * step, load_vector(table, offset) + x)
            apply_log_gamma(sums, (end - start) * step)
            for i in range(low, high):
                total = load_vector(scores, i * width + k)
                for entry in range(int(pointers[i]), int(pointers[i + 1])):
                    offset = int(columns[uint64(entry)]) * width + k
                    total = total + (
                        load_vector(sums, (entry - start) * step)
                        - load_vector(log_gamma_table, offset)
                    )
                store_vector(scores, i * width + k, total)
        low = high


@CompiledLoop
def _convert_to_log_gammas(table: Array) -> Array:
    apply_log_gamma(table.reshape(table.size), table.size)
    return table


def compute_log_rising(start: Array, count: Array) -> Array:
    """Return log Γ(start + count) / Γ(start)."""
    return special.gammaln(start + count) - special.gammaln(start)


def create_dirichlet_multinomial_scorer(concentration: Array) -> Callable[[Block], Array]:
    """Create a scorer of each row's word sequence. `concentration` is by class and word."""
    table, totals = pad_and_align(concentration.T), concentration.sum(axis=1, keepdims=True)
    log_gamma_table = functools.cache(
        lambda: _convert_to_log_gammas(table.size, pad_and_align(table))
    )
    max_abs_log = np.abs(np.log([concentration.min(), concentration.max() + _MAX_FACTORS])).max()
    run = max(int(_MAX_LOG / max_abs_log), 1)

    def score(block: Block) -> Array:
        entries, scores = get_csr_arrays(block), np.empty((block.shape[0], table.shape[1]))
        size, max_row_size = entries[2].size, int((entries[0][1:] - entries[0][:-1]).max(initial=0))
        steps, lengths = 2 * (size * table.shape[1] + scores.size), np.empty(len(scores))
        buffers = (np.empty((max_row_size + 1) * _MAX_FACTORS, kind) for kind in (np.uint32, float))
        others = np.zeros(len(scores) + 1, int), np.empty(size, np.uint32), np.empty(size)
        _sum_factors(steps, *entries, table, run, *buffers, others, scores, lengths)
        if others[0][-1]:
            sums = np.zeros((max_row_size + _BATCH_SIZE) * LANES)
            _add_others(steps, *others, table, log_gamma_table(), totals.size, sums, scores)
        logs, max_length = remove_padding(scores, totals.size), lengths.max(initial=0)
        if not np.isfinite(logs).all():
            return logs
        if (
            max_length < lengths.size
            and ((integer_lengths := lengths.astype(int)) == lengths).all()
        ):
            logs -= (
                compute_log_rising(totals, np.arange(max_length + 1))
                .take(integer_lengths, axis=1)
                .T
            )
        else:
            logs -= compute_log_rising(totals, lengths).T
        return logs

    return score
