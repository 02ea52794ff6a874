"""Sufficient statistics of event counts, and the sums that measure overdispersion."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels.core.group_statistics import GroupStatistics
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.totals import GroupTotals

_EXPOSURE_KEY_BITS = 19  # sign, exponent and 7 bits of fraction: bins at most 0.8% wide


class EventSums(NamedTuple):
    """Sums over each group's rows, where y is the count and t the exposure.

    `yy`, `yt`, `tt` and `ttt` are the sums of y², y·t, t² and t³. `rows` is the total weight of the
    rows with t > 0.
    """

    events: Array
    exposure: Array
    rows: Array
    yy: Array
    yt: Array
    tt: Array
    ttt: Array
    totals: Array
    """The number of rows that are totals from `fit_counts`."""
    log_constant: Array
    """y log t - log y!, the part of the log likelihood that is free of the rate."""


def _create_histogram(
    group_indices: Array, counts: Array, exposure: Array, weights: Array | None
) -> Array:
    """Sum the rows' weights by group, count and exposure bin, as `EventCounts.histogram`.

    Counts of 0 and 1 are omitted. Each row's int64 key packs its group index, the code of its count
    and the leading bits of its float64 exposure, rounded to nearest.
    """
    shift = 64 - _EXPOSURE_KEY_BITS
    keys, distinct_counts = pd.factorize(counts)
    keys += np.int64(distinct_counts.size) * group_indices.astype(np.int64, copy=False)
    keys <<= _EXPOSURE_KEY_BITS
    keys |= (np.abs(exposure).view(np.int64) + (1 << shift - 1)) >> shift
    codes, cells = pd.factorize(keys)
    cell_groups, count_codes = np.divmod(cells >> _EXPOSURE_KEY_BITS, distinct_counts.size)
    cell_counts, cell_weights = distinct_counts[count_codes], np.bincount(codes, weights)
    exposure_sums = np.bincount(codes, exposure if weights is None else exposure * weights)
    mean_exposure = exposure_sums / np.maximum(cell_weights, TINY)
    table = np.column_stack([cell_groups, cell_counts, mean_exposure, cell_weights])
    return table[(cell_counts != 0) & (cell_counts != 1) & (cell_weights > 0)]


def _reduce_rows(
    y: Array, t: Array, group_indices: Array, weights: Array | None, group_count: int
) -> tuple[EventSums, Array]:
    """Compute the sums and the histogram of the counts `y` with the exposures `t`."""

    def sum_by_group(terms: Array) -> Array:
        return np.bincount(
            group_indices, terms if weights is None else terms * weights, group_count
        )

    group_indices = group_indices.astype(np.intp)
    histogram = _create_histogram(group_indices, y, t, weights)
    cell_groups, cell_counts, _, cell_weights = histogram.T
    log_factorials = cell_weights * special.gammaln(cell_counts + 1)
    y, t_squared = np.asarray(y, dtype=float), t * t
    sums = map(sum_by_group, (y, t, t > 0, y * y, y * t, t_squared, t_squared * t))
    log_constant = sum_by_group(y * np.log(np.maximum(t, TINY)))
    log_constant -= np.bincount(cell_groups.astype(int), log_factorials, group_count)
    return EventSums._make([*sums, np.zeros(group_count), log_constant]), histogram


@dataclasses.dataclass(frozen=True)
class EventCounts(GroupStatistics):
    """The statistics of each group's counts. The columns of `table` are those of `EventSums`.

    `histogram` has rows of (group index, count other than 0 or 1, mean exposure, weight). Only
    the evidence of overdispersed counts needs it. It is None if loaded from save format 2.
    """

    histogram: Array | None = None

    column_count = len(EventSums._fields)

    @classmethod
    def from_rows(cls, rows: GroupedRows) -> Self:
        """Reduce rows of counts, whose exposure is 1 by default."""
        counts, group_indices, weights = rows.values, rows.group_indices, rows.weights
        value_count = int(counts.max()) + 1
        # Without exposures, rows of the same group and count merge into one weighted row.
        if not rows.keywords and value_count * rows.group_count < counts.size:
            weights = rows.count_values(value_count).ravel()
            group_indices, counts = np.divmod(np.arange(weights.size), value_count)
        exposure = rows.keywords.get("exposure", np.ones(counts.size))
        sums, histogram = _reduce_rows(counts, exposure, group_indices, weights, rows.group_count)
        return cls(rows.labels, np.column_stack(sums), rows.spellings, histogram)

    @classmethod
    def from_totals(cls, group_totals: GroupTotals) -> Self:
        """Convert each group's total events and exposure."""
        events, exposure = group_totals.columns.values()
        sums, histogram = _reduce_rows(events, exposure, np.arange(events.size), None, events.size)
        table = np.column_stack(sums._replace(totals=sums.rows))
        return cls(group_totals.labels, table, group_totals.spellings, histogram)

    def __add__(self, other: Self) -> Self:
        merged = super().__add__(other)
        if self.histogram is None or other.histogram is None:
            return merged
        cells = np.vstack([self.histogram, other.histogram])
        if merged.labels and self.labels and other.labels:
            new_indices = np.array(
                merged.labels.find_indices(self.labels.values + other.labels.values)
            )
            cells[len(self.histogram) :, 0] += len(self.labels)
            cells[:, 0] = new_indices[cells[:, 0].astype(int)]
        return dataclasses.replace(merged, histogram=_create_histogram(*cells.T))

    @staticmethod
    def _are_equal(left: Array, right: Array) -> bool:
        """Compare two tables up to rounding, except for the last column, `log_constant`."""
        return np.allclose(left[:, :-1], right[:, :-1], rtol=1e-9, atol=0)

    @property
    def sums(self) -> EventSums:
        """The columns by name."""
        return EventSums(*self.table.T)

    @functools.cached_property
    def has_unit_exposures(self) -> bool:
        """Whether every row's exposure is 1."""
        sums = self.sums
        return np.allclose([sums.exposure, sums.tt], sums.rows, rtol=1e-9, atol=0)

    def compute_dispersion(self) -> tuple[Array, Array]:
        """Compute each group's variance relative to a Poisson's, and its degrees of freedom.

        Given their total, Poisson counts are multinomial, which gives the mean and the variance of
        their squared residuals. The ratio times df is then approximately chi-squared. If the rows
        cannot estimate it, the ratio is 1 and df is 0.
        """
        events, exposure, rows, yy, yt, tt, ttt, totals, _ = self.sums
        with np.errstate(all="ignore"):
            # p2 and p3 are Σp² and Σp³ of the multinomial probabilities p = t / Σt.
            rate, p2, p3 = events / exposure, tt / exposure**2, ttt / exposure**3
            expected = events * (1 - p2)
            ratio = np.maximum(yy - 2 * rate * yt + rate**2 * tt, 0) / expected
            variance = 2 * events * (events - 1) * (p2 - 2 * p3 + p2**2) + 4 * events * (p3 - p2**2)
            df = 2 * expected**2 / variance
        is_estimable = (
            (totals < rows) & (rows >= 2) & (events >= 2) & (p2 < 1 - 1e-9) & (variance > 0)
        )
        return np.where(is_estimable, ratio, 1), np.where(is_estimable, df, 0)
