"""The sufficient statistics of each group's values."""

from typing import Self

import numpy as np

from bayesmodels.core.group_statistics import GroupStatistics
from bayesmodels.core.moments import Moments
from bayesmodels.distributions.arms import ByLabel
from bayesmodels.runtime.arrays import ROUNDING, Array
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.totals import read_totals

_MAX_MAGNITUDE = 1e120  # its square, summed, still fits in floating point


def _validate_magnitude(values: Array, name: str) -> None:
    if (largest := max(values.max(initial=0), -values.min(initial=0))) > _MAX_MAGNITUDE:
        raise ValueError(
            f"{name} must be below {_MAX_MAGNITUDE:g} in magnitude; got {largest:g}. Rescale."
        )


class GroupMoments(GroupStatistics):
    """The columns are those of `Moments`, then the sum of cubed deviations, or NaN if unknown."""

    column_count = len(Moments._fields) + 1

    @classmethod
    def from_rows(cls, rows: GroupedRows) -> Self:
        """Reduce rows of values."""
        _validate_magnitude(rows.values, "values")
        group_indices, weights = rows.group_indices.astype(np.intp), rows.weights

        def sum_by_group(terms: Array) -> Array:
            return np.bincount(
                group_indices, terms if weights is None else terms * weights, rows.group_count
            )

        # For one column, loading the compiled loop of `Moments.from_block` would take far longer.
        size = np.bincount(group_indices, weights, rows.group_count)
        divisor = np.where(size > 0, size, 1)
        approximate_mean = sum_by_group(rows.values) / divisor
        deviations = rows.values - approximate_mean[group_indices]
        mean_correction = sum_by_group(deviations) / divisor
        powers = deviations**2
        squares = np.maximum(sum_by_group(powers) - size * mean_correction**2, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            powers *= deviations
            cubes = sum_by_group(powers) - 3 * mean_correction * squares - size * mean_correction**3
        table = np.column_stack([size, approximate_mean + mean_correction, squares, cubes])
        return cls(rows.labels, table, rows.spellings)

    @classmethod
    def from_summaries(cls, n: ByLabel, mean: ByLabel, sd: ByLabel) -> Self:
        """Convert the arguments of `fit_moments`."""
        totals = read_totals(n=n, mean=mean, sd=sd)
        totals.validate_sums("n")
        size, means, sds = totals.columns.values()
        totals.validate_countable("n")
        # pandas gives no mean of no rows, and no sd of one.
        means, sds = np.where(size > 0, means, 0), np.where(size > 1, sds, 0)
        totals.validate_groups((size > 0) & (size < 1), "n must be a number of rows; got {n}")
        totals.validate_groups(~np.isfinite(means), "mean must be finite; got {mean}")
        totals.validate_groups(~np.isfinite(sds) | (sds < 0), "sd must be 0 or more; got {sd}")
        _validate_magnitude(np.append(means, sds), "mean and sd")
        cubes = np.where(sds > 0, np.nan, 0)
        table = np.column_stack([size, means, np.maximum(size - 1, 0) * sds**2, cubes])
        return cls(totals.labels, table, totals.spellings)

    @staticmethod
    def _combine(left: Array, right: Array) -> Array:
        merged = Moments(*left.T[:3]) + Moments(*right.T[:3])
        merged_cubes = np.zeros(len(left))
        with np.errstate(over="ignore", invalid="ignore"):
            for size, mean, squares, cubes in (left.T, right.T):
                shift = mean - merged.mean
                merged_cubes += cubes + shift * (3 * squares + size * shift**2)
        return np.column_stack([*merged, merged_cubes])

    @staticmethod
    def _are_equal(left: Array, right: Array) -> bool:
        (size, mean, squares), (other_size, other_mean, other_squares) = left.T[:3], right.T[:3]
        sd, other_sd = np.sqrt([squares, other_squares] / np.maximum(size, 1))
        tolerance = 1e-9 * sd + ROUNDING * np.abs(mean)
        differences = np.abs([mean - other_mean, sd - other_sd])
        return np.array_equal(size, other_size) and bool((differences <= tolerance).all())

    @property
    def moments(self) -> Moments:
        """The first three columns by name."""
        return Moments(*self.table.T[:3])

    @property
    def skewness(self) -> Array:
        """Each group's sample skewness; not finite if it is unknown or the group is constant."""
        size, _, squares, cubes = self.table.T
        with np.errstate(all="ignore"):
            return cubes / squares / np.sqrt(squares / size)
