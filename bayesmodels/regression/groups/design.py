"""The design matrix Z of the group terms, in η = X @ weights + Z @ effects.

A multinomial model has several linear predictors, each with its own independent effects. η then
holds all rows of the first, followed by those of the next.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesmodels.runtime.arrays import Array


class Grouping(NamedTuple):
    """One partition of the rows, with the columns of z whose effects vary by it.

    `effects` is its part of the flat vector of all effects, with the axes (column, group). Its
    columns are repeated for each linear predictor.
    """

    columns: slice
    effects: slice
    group_count: int
    predictor_count: int

    def select(self, values: Array, offset: int = 0) -> Array:
        """Reshape its part of the last axis, which starts at `offset`, to (column, group)."""
        part = values[..., self.effects.start - offset : self.effects.stop - offset]
        return part.reshape(*values.shape[:-1], self.column_count, self.group_count)

    @property
    def column_count(self) -> int:
        """The number of effects of each group."""
        return self.predictor_count * (self.columns.stop - self.columns.start)

    @property
    def repeated_columns(self) -> slice:
        """Its part of the columns of a `GroupDesign`."""
        return slice(*(self.predictor_count * k for k in (self.columns.start, self.columns.stop)))

    def select_root(self, roots: Array) -> Array:
        """Return the root of the covariance of all of a group's effects."""
        root = roots[..., self.columns, self.columns]
        return root if self.predictor_count == 1 else np.kron(np.eye(self.predictor_count), root)


def create_groupings(
    column_counts: Sequence[int], group_counts: Sequence[int], predictor_count: int
) -> list[Grouping]:
    """Lay out the effects with the largest grouping first, which is the order of elimination."""
    sizes = predictor_count * np.multiply(column_counts, group_counts)
    ends = np.cumsum(column_counts).tolist()
    order = np.argsort(-sizes, kind="stable")
    stops = np.cumsum(sizes[order])[np.argsort(order)].tolist()
    return [
        Grouping(
            slice(end - width, end),
            slice(stop - predictor_count * width * count, stop),
            count,
            predictor_count,
        )
        for end, width, stop, count in zip(ends, column_counts, stops, group_counts, strict=True)
    ]


def multiply_roots(
    groupings: Iterable[Grouping], roots: Array, values: Array, offset: int = 0
) -> Array:
    """Multiply each group's effects by its block of `roots`, and copy any other entries.

    Both arrays have the draw on the first axis. The last axis of `values` starts at `offset`.
    """
    result = values.copy()
    for grouping in groupings:
        if grouping.effects.start >= offset:
            root = grouping.select_root(roots)
            selected, out = grouping.select(values, offset), grouping.select(result, offset)
            np.einsum("sab,s...bg->s...ag", root, selected, out=out)
    return result


def multiply_rows(weights: Array, values: Array) -> Array:
    """Multiply the last axis, laid out as η, by each row's matrix (predictor, predictor, row)."""
    split = values.reshape(*values.shape[:-1], *weights.shape[1:])
    return np.einsum("pqn,...qn->...pn", weights, split).reshape(values.shape)


@dataclasses.dataclass(frozen=True)
class GroupDesign:
    """For each column and row, the index of the effect and its multiplier `z`.

    A column is one of the varying columns, `sources`, in one of the linear `predictors`.
    """

    groupings: list[Grouping]
    indices: Array
    z: Array
    sources: Array
    predictors: Array

    @classmethod
    def from_codes(cls, groupings: list[Grouping], codes: Array, z: Array) -> GroupDesign:
        """Create the design from arrays with the axes (row, grouping) and (row, column)."""
        indices, columns = [], list[tuple[int, int]]()
        for grouping, groups in zip(groupings, codes.T, strict=True):
            starts = range(grouping.effects.start, grouping.effects.stop, grouping.group_count)
            indices += [start + groups for start in starts]
            sources = range(grouping.columns.start, grouping.columns.stop)
            columns += itertools.product(range(grouping.predictor_count), sources)
        predictors, selected = np.transpose(columns)
        return cls(groupings, np.array(indices), z.T[selected], selected, predictors)

    def take(self, rows: Array | slice) -> GroupDesign:
        """Select rows."""
        return dataclasses.replace(self, indices=self.indices[:, rows], z=self.z[:, rows])

    @functools.cached_property
    def effect_count(self) -> int:
        """The number of effects of all groups."""
        return max(grouping.effects.stop for grouping in self.groupings)

    @functools.cached_property
    def group_counts(self) -> Array:
        """The number of groups of each varying column."""
        widths = [g.columns.stop - g.columns.start for g in self.groupings]
        return np.repeat([g.group_count for g in self.groupings], widths)

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """Z."""
        count, order = self.groupings[0].predictor_count, np.argsort(self.predictors, kind="stable")
        width, row_count = order.size // count, count * self.z.shape[1]
        z, indices = (a[order].reshape(count, width, -1).mT.ravel() for a in (self.z, self.indices))
        starts = width * np.arange(row_count + 1)
        return sparse.csr_array((z, indices, starts), (row_count, self.effect_count))

    @functools.cached_property
    def transposed(self) -> sparse.csc_array:
        """Z'."""
        return self.matrix.T

    def compute_eta(self, roots: Array, standardized: Array) -> Array:
        """Return Z @ effects with the axes (draw, row), for the effects `roots @ standardized`."""
        return (self.matrix @ multiply_roots(self.groupings, roots, standardized).T).T

    def sum_scores(self, roots: Array, scores: Array) -> Array:
        """Apply the transpose of `compute_eta`."""
        return multiply_roots(self.groupings, roots.mT, (self.transposed @ scores.T).T)
