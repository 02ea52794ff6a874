"""A multilevel regression's sufficient statistic: each group's line, and the scatter about it.

The columns are [z X y], where z is the column whose slope varies by group, if there is one.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesmodels.distributions.triangular import triangularize
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime.arrays import ROUNDING, Array
from bayesmodels.tables.labels import scatter_along_axis


def _sum_by_group(indices: Array, weights: Array, rows: Array, group_count: int) -> Array:
    starts = np.arange(indices.size + 1)
    return sparse.csc_array((weights, indices, starts), (group_count, indices.size)) @ rows


def _center_rows(indices: Array, weights: Array, rows: Array, n: Array) -> Array:
    """Overwrite the rows with weighted deviations from their group means, and return the means."""
    fractions, means = weights / np.where(n > 0, n, 1)[indices], np.zeros((n.size, rows.shape[1]))
    for _ in range(2):  # the second pass absorbs the rounding error of the means
        correction = _sum_by_group(indices, fractions, rows, n.size)
        rows -= correction.take(indices, axis=0)
        means += correction
    rows *= np.sqrt(weights)[:, None]
    return means


def _remove_slopes(indices: Array, deviations: Array, n: Array, means: Array) -> Array:
    """Subtract, in place, the projections on z within each group, and return those projections."""
    unit = np.abs(deviations[:, 0]).max(initial=0) or 1.0  # the squares of z could overflow
    norms = unit * np.sqrt(np.bincount(indices, (deviations[:, 0] / unit) ** 2, n.size))
    varies = norms > ROUNDING * np.sqrt(n) * np.abs(means[:, 0])
    direction = deviations[:, 0] / np.where(varies, norms, np.inf)[indices]
    slopes = _sum_by_group(indices, direction, deviations, n.size)
    deviations -= direction[:, None] * slopes.take(indices, axis=0)
    return slopes


@dataclass(frozen=True)
class GroupScatter:
    """Weighted rows of [z X y] in groups.

    Attributes
    ----------
    n
        Each group's total weight.
    means
        A row for each group.
    slopes
        For each group, the projection of its centered columns on its centered z; or None.
    within
        The triangular factor of the residuals from the groups' lines, over all groups.
    n_rows
        The number of rows.
    """

    n: Array
    means: Array
    slopes: Array | None
    within: Array
    n_rows: int

    def __post_init__(self) -> None:
        shape = self.n.shape + self.within.shape[1:]
        if self.means.shape != shape or (self.slopes is not None and self.slopes.shape != shape):
            raise ValueError("The groups' means do not match their weights and their scatter.")

    @classmethod
    def from_rows(
        cls, rows: Array, indices: Array, weights: Array | None, group_count: int, *, slopes: bool
    ) -> GroupScatter:
        """Reduce one block of rows, which it overwrites. `indices` gives the group of each."""
        weights = np.ones(indices.size) if weights is None else weights
        n = np.bincount(indices, weights, group_count)
        means = _center_rows(indices, weights, rows, n)
        projections = _remove_slopes(indices, rows, n, means) if slopes else None
        return cls(n, means, projections, triangularize(rows), indices.size)

    def __add__(self, other: GroupScatter) -> GroupScatter:
        n, means = self.n + other.n, np.where(self.n[:, None] > 0, self.means, other.means)
        shared = np.flatnonzero((self.n > 0) & (other.n > 0))
        fraction = (other.n[shared] / n[shared])[:, None]
        differences = other.means[shared] - self.means[shared]
        means[shared] += fraction * differences
        rows, slopes = np.sqrt(self.n[shared, None] * fraction) * differences, None
        if self.slopes is not None and other.slopes is not None:
            rows = np.vstack([rows, self.slopes[shared], other.slopes[shared]])
            slopes, indices = self.slopes + other.slopes, np.tile(np.arange(shared.size), 3)
            slopes[shared] = _remove_slopes(indices, rows, n[shared], means[shared])
        within = triangularize(np.vstack([self.within, other.within, rows]))
        return GroupScatter(n, means, slopes, within, self.n_rows + other.n_rows)

    @property
    def slope_count(self) -> int:
        """The number of varying slopes, which is the index of the first column of X."""
        return int(self.slopes is not None)

    def _get_column_indices(self, positions: Sequence[int] | Array, width: int) -> list[int]:
        return [
            *range(self.slope_count),
            *(self.slope_count + index for index in (*positions, width)),
        ]

    def insert_zeros(
        self, positions: Sequence[int], width: int, groups: Sequence[int], group_count: int
    ) -> GroupScatter:
        """Move the columns of X and the groups to these positions, and fill the rest with 0."""
        indices = self._get_column_indices(positions, width)

        def expand_columns(rows: Array) -> Array:
            return scatter_along_axis(rows, indices, indices[-1] + 1, axis=1)

        return GroupScatter(
            scatter_along_axis(self.n, groups, group_count),
            scatter_along_axis(expand_columns(self.means), groups, group_count),
            None
            if self.slopes is None
            else scatter_along_axis(expand_columns(self.slopes), groups, group_count),
            triangularize(expand_columns(self.within).copy()),
            self.n_rows,
        )

    def select_columns(self, positions: Array) -> GroupScatter:
        """Select these columns of X."""
        selected = self._get_column_indices(positions, self.means.shape[1] - self.slope_count - 1)
        slopes = None if self.slopes is None else self.slopes[:, selected]
        within = triangularize(self.within[:, selected])
        return GroupScatter(self.n, self.means[:, selected], slopes, within, self.n_rows)

    def complement_z(self) -> GroupScatter:
        """Replace z with 1 - z."""
        assert self.slopes is not None
        is_z = np.arange(self.means.shape[1]) == 0
        means = np.where(is_z, 1 - self.means, self.means)
        slopes = np.where(is_z, self.slopes, -self.slopes)
        return GroupScatter(self.n, means, slopes, self.within, self.n_rows)

    @functools.cached_property
    def deviations(self) -> Array:
        """A triangular factor of the deviations of [X y] from their group means."""
        rows = np.vstack([self.within, *([] if self.slopes is None else [self.slopes])])
        return triangularize(rows[:, self.slope_count :])

    @functools.cached_property
    def ungrouped(self) -> Scatter:
        """The scatter of [X y], with the groups ignored."""
        return self.pooled.select_columns(np.arange(self.slope_count, self.means.shape[1] - 1))

    @functools.cached_property
    def pooled(self) -> Scatter:
        """The scatter of [z X y], with the groups ignored."""
        between = Scatter.from_rows(self.means[:, :-1], self.means[:, -1], self.n)
        parts = [between.factor, self.within, *([] if self.slopes is None else [self.slopes])]
        return Scatter(between.n, between.means, triangularize(np.vstack(parts)), self.n_rows)
