"""Regression's sufficient statistic: the means of [X y], and a triangular factor of its scatter.

The factor R satisfies R'R = the centered, weighted [X y]'[X y]. That product is never formed,
because it squares the condition number.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesmodels.distributions.triangular import triangularize, update_factor, update_square_factor
from bayesmodels.runtime.arrays import ROUNDING, TINY, Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.tables.csr import Block, stack_columns
from bayesmodels.tables.labels import scatter_along_axis
from bayesmodels.tables.table import Reader


def _find_indicators(design: Block) -> tuple[Array, Array]:
    """Find columns that each have one nonzero value, no two of them in the same row.

    Return their indices, and a level for each row: consecutive integers that distinguish them.
    """
    entries, (row_count, width) = design.tocoo(), design.shape
    counts, values = np.bincount(entries.col, minlength=width), np.zeros(width)
    # A row's rarest column belongs to the factor that has the most levels.
    ranks, row_ranks = counts.argsort(kind="stable").argsort(), np.full(row_count, width)
    np.minimum.at(row_ranks, entries.row, ranks[entries.col])
    values[entries.col] = entries.data
    is_match = (row_ranks[entries.row] == ranks[entries.col]) & (
        entries.data == values[entries.col]
    )
    is_indicator = np.bincount(entries.col[is_match], minlength=width) == counts
    row_ranks[~np.isin(row_ranks, ranks[is_indicator])] = width
    return np.flatnonzero(is_indicator), np.unique(row_ranks, return_inverse=True)[1]


@dataclass(frozen=True)
class Scatter:
    """Weighted rows of [X y]. The factor has no more rows than the data.

    `n` is the sum of the weights, and `n_rows` counts the rows; format 1 files leave it at 0.
    """

    n: float
    means: Array
    factor: Array
    n_rows: int = 0

    def __post_init__(self) -> None:
        if self.factor.shape[1:] != self.means.shape or len(self.factor) > self.means.size:
            raise ValueError("The factor does not match the means.")

    @classmethod
    def from_rows(cls, design: Array, y: Array, weights: Array | None) -> Scatter:
        """Reduce one block of rows."""
        rows = np.empty((len(y), design.shape[1] + 2), order="F")
        rows[:, 0], rows[:, 1:-1], rows[:, -1] = 1, design, y
        row_weights = rows[:, 0] if weights is None else weights
        n = row_weights.sum()
        means = row_weights @ rows[:, 1:] / n
        rows[:, 1:] -= means
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        # The column of ones absorbs the rounding error of the means.
        factor = triangularize(rows)
        return cls(float(n), means + factor[0, 1:] / factor[0, 0], factor[1:, 1:], len(y))

    @classmethod
    def from_blocks(cls, read: Reader, width: int, y: Array, weights: Array | None) -> Scatter:
        """Reduce all rows, of which `read` returns dense blocks with `width` columns."""

        def reduce_block(rows: slice) -> Scatter:
            return cls.from_rows(read(rows), y[rows], None if weights is None else weights[rows])

        # A block must be tall for reducing it to cost more than merging it.
        scatters = map_blocks(reduce_block, y.size, 2 * (width + 1), 4 * (width + 1))
        return functools.reduce(operator.add, scatters)

    @classmethod
    def from_csr(cls, design: Block, y: Array, weights: Array | None) -> Scatter:
        """Reduce sparse rows to the scatter between the levels of a factor, plus that within them.

        The first has one row for each level, and the second no column for any, so both are small.
        """
        (row_count, width), (indicators, levels) = design.shape, _find_indicators(design)
        if not indicators.size or row_count < 2 * width:
            return cls.from_blocks(lambda rows: design[rows].toarray(), width, y, weights)
        weights = np.ones(row_count) if weights is None else weights
        others = np.delete(np.arange(width + 1), indicators)
        columns, totals = stack_columns([design, y[:, None]]), np.bincount(levels, weights)
        averaging = sparse.csr_array((weights / totals[levels], (levels, np.arange(row_count))))
        means, columns = (averaging @ columns).toarray(), columns[:, others]
        narrow_means = means[:, others]

        def subtract_means(rows: slice) -> Array:
            return columns[rows].toarray() - narrow_means[levels[rows]]

        def sum_deviations(rows: slice) -> Array:
            return by_row[:, rows] @ subtract_means(rows)

        # A second pass removes the rounding error of the means of columns with large offsets.
        by_row = averaging.tocsc()
        narrow_means += sum(map_blocks(sum_deviations, row_count, others.size))
        means[:, others] = narrow_means
        within = cls.from_blocks(
            lambda rows: subtract_means(rows)[:, :-1],
            others.size - 1,
            y - narrow_means[levels, -1],
            weights,
        )
        between = cls.from_rows(means[:, :-1], means[:, -1], totals)
        rows = scatter_along_axis(within.factor, others, width + 1, axis=1)
        return cls(between.n, between.means, update_factor(between.factor, rows), row_count)

    def __add__(self, other: Scatter) -> Scatter:
        larger, smaller = (self, other) if self.n >= other.n else (other, self)
        n, difference = self.n + other.n, smaller.means - larger.means
        short, tall = sorted((self.factor, other.factor), key=len)
        rows = np.vstack([short, np.sqrt(smaller.n * (larger.n / n)) * difference])
        means = larger.means + difference * (smaller.n / n)
        return Scatter(n, means, update_factor(tall, rows), self.n_rows + other.n_rows)

    def insert_zeros(self, positions: Sequence[int], width: int) -> Scatter:
        """Move the columns of X to `positions` among `width` columns, and fill the rest with 0."""
        if list(positions) == list(range(width)):
            return self
        indices = [*positions, width]
        factor = scatter_along_axis(self.factor, indices, width + 1, axis=1)
        means = scatter_along_axis(self.means, indices, width + 1)
        return Scatter(self.n, means, triangularize(factor), self.n_rows)

    def select_columns(self, positions: Array) -> Scatter:
        """Select these columns of X."""
        if len(positions) == self.means.size - 1:
            return self
        selected = np.append(positions, self.means.size - 1).astype(int)
        factor = self.factor[:, selected]
        if len(factor) >= selected.size and (np.diff(selected) > 0).all():
            # The selected rows are triangular already, so only the others need to be eliminated.
            factor = np.pad(factor, [(0, self.means.size - len(factor)), (0, 0)])
            factor = update_square_factor(factor[selected], np.delete(factor, selected, axis=0))
        else:
            factor = triangularize(factor)
        return Scatter(self.n, self.means[selected], factor, self.n_rows)

    def compute_square_factor(self, *, centered: bool) -> Array:
        """Compute the square triangular factor, about the means or about zero."""
        return update_square_factor(
            self.factor, np.sqrt(0 if centered else self.n) * self.means[None]
        )

    def compute_factor(self, *, centered: bool) -> Array:
        """Compute the triangular factor with no more rows than the data need."""
        if centered:
            return self.factor
        return update_factor(self.factor, np.sqrt(self.n) * self.means[None])

    def compute_sds(self, *, centered: bool) -> Array:
        """Compute each column's root mean square, about its mean or about zero."""
        return self._sds.copy() if centered else np.hypot(self._sds, self.means)

    def compute_rounding(self) -> Array:
        """Compute, for each column of X, the norm below which a component is rounding error."""
        magnitudes = self.compute_sds(centered=False)[:-1]
        return ROUNDING * np.sqrt(self.n) * np.where(magnitudes > 0, magnitudes, 1)

    @functools.cached_property
    def _sds(self) -> Array:
        magnitudes = np.abs(self.factor).max(axis=0, initial=TINY)  # squares could overflow
        return magnitudes * (np.linalg.norm(self.factor / magnitudes, axis=0) / np.sqrt(self.n))
