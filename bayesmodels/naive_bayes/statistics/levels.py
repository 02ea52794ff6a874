"""Contingency tables of class by level: one for each categorical column or joint group.

The tables are concatenated in one array, so that thousands of columns need few NumPy calls.
"""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.compiled_loop import CompiledLoop
from bayesmodels.tables.labels import Levels, format_labels, scatter_along_axis

type Group = tuple[Hashable, ...]
"""The names of the columns that share a table."""
type Axes = dict[Group, tuple[Levels, ...]]


def compute_table_sizes(axes: Axes, padding: int = 0) -> list[int]:
    """Return each table's cell count, with `padding` extra slots on each of its axes."""
    return [
        math.prod([len(axis.values) + padding for axis in group_axes])
        for group_axes in axes.values()
    ]


def validate_table_size(class_count: int, groups: Iterable[Group], sizes: list[int]) -> None:
    """Raise ValueError if the tables would exceed the limit on cells."""
    if class_count * sum(sizes) > limits.TABLE_CELLS.maximum:
        largest = list(groups)[sizes.index(max(sizes))]
        limits.TABLE_CELLS.enforce(
            class_count * sum(sizes),
            f"Counting {class_count} classes by the levels of {format_labels(largest)},",
            "Drop identifier columns, group rare levels, or make the joint groups smaller.",
        )


def find_cell_indices(axes: Axes, wider: Axes, padding: int = 0) -> Array:
    """Return the index of each cell of `axes` in the tables of `wider`, a superset of them."""
    starts = itertools.accumulate(compute_table_sizes(wider, padding), initial=0)
    start_by_group = dict(zip(wider, starts, strict=False))
    indices: list[int] = []
    for group, group_axes in axes.items():
        cells = [0]
        for axis, wider_axis in zip(group_axes, wider[group], strict=True):
            size = len(wider_axis.values)
            level_indices = (
                range(size) if axis is wider_axis else wider_axis.find_indices(axis.values)
            )
            cells = [cell * (size + padding) + index for cell in cells for index in level_indices]
        start = start_by_group[group]
        indices += [start + cell for cell in cells]
    return np.array(indices, dtype=int)


@CompiledLoop
def _count_cells(
    codes: Array,
    starts: Array,
    offsets: Array,
    closes: Array,
    classes: Array,
    weights: Array,
    counts: Array,
) -> None:
    for i in range(codes.shape[0]):
        cell, label, weight = 0, classes[i], weights[i]
        for j in range(codes.shape[1]):
            cell += offsets[np.uint64(starts[j] + codes[i, j])]
            if closes[j]:
                counts[np.uint64(cell), np.uint64(label)] += weight
                cell = 0


class CellIndex(NamedTuple):
    """Maps rows to slots of padded tables, in which each axis has a last slot for missing.

    Column j adds `offsets[starts[j] + code]` to the slot, and `closes[j]` ends a table.
    """

    starts: Array
    offsets: Array
    closes: Array

    @classmethod
    def from_axes(cls, axes: Axes, indices: Iterable[Sequence[int]]) -> CellIndex:
        """Build the index. `indices[j][code]` is a level's index on axis j, or -1 if missing."""
        starts: list[int] = []
        offsets: list[int] = []
        closes: list[bool] = []
        first_cell, columns = 0, iter(indices)
        for group_axes, stride in zip(axes.values(), compute_table_sizes(axes, 1), strict=True):
            base, first_cell = first_cell, first_cell + stride
            for axis in group_axes:
                slots = len(axis.values) + 1
                stride //= slots
                starts.append(len(offsets) + 1)
                offsets += [base + stride * (index % slots) for index in (-1, *next(columns))]
                closes.append(False)
                base = 0
            closes[-1] = True
        return cls(np.array(starts), np.array(offsets), np.array(closes))

    def find_slots(self, codes: Array) -> Array:
        """Return the slot of each row in each table."""
        offsets = self.offsets[self.starts + codes]
        if self.closes.all():
            return offsets
        return np.add.reduceat(offsets, np.flatnonzero(np.append(True, self.closes[:-1])), axis=1)

    def sum_weights(
        self, codes: Array, classes: Array, weights: Array, shape: tuple[int, int]
    ) -> Array:
        """Sum the weights of the rows by slot and class."""
        counts = np.zeros(shape)
        _count_cells(2 * codes.size, codes, *self, classes, weights, counts)
        return counts


@dataclass(frozen=True)
class LevelCounts:
    """`counts` has axes (class, cell): the cells of each table of `axes` in turn, in C order."""

    axes: Axes
    counts: Array

    def __post_init__(self) -> None:
        if self.counts.shape[1:] != (sum(self.sizes),):
            raise ValueError(f"counts has shape {self.counts.shape} for {sum(self.sizes)} cells.")

    @functools.cached_property
    def sizes(self) -> list[int]:
        """The number of cells in each table."""
        return compute_table_sizes(self.axes)

    @functools.cached_property
    def padded_indices(self) -> Array:
        """The slot of each cell in the padded tables of a `CellIndex`."""
        return find_cell_indices(self.axes, self.axes, 1)

    @functools.cached_property
    def cell_by_slot(self) -> Array:
        """The cell of each slot, or -1 for a slot with a missing level."""
        cells = np.full(sum(compute_table_sizes(self.axes, 1)), -1)
        cells[self.padded_indices] = np.arange(self.counts.shape[1])
        return cells

    @classmethod
    def from_padded_counts(cls, padded_axes: Axes, padded: Array) -> LevelCounts:
        """Create from counts by slot and class, keeping the declared and the observed levels."""
        is_used, start, axes = padded.any(axis=1), 0, {}
        # Columns of codes mostly have the same levels.
        level_cache: dict[tuple[int, bytes], Levels] = {}
        for (group, group_axes), size in zip(
            padded_axes.items(), compute_table_sizes(padded_axes, 1), strict=True
        ):
            table, start, selected_axes = is_used[start : start + size], start + size, []
            for index, (name, raw) in enumerate(zip(group, group_axes, strict=True)):
                occurs = table
                if len(group_axes) > 1:
                    shape = [len(axis) + 1 for axis in group_axes]
                    occurs = table.reshape(shape).swapaxes(0, index)
                    occurs = occurs.reshape(len(raw) + 1, -1).any(axis=1)
                if (key := (id(raw), occurs.tobytes())) not in level_cache:
                    values = raw.values if raw.declared else itertools.compress(raw.values, key[1])
                    level_cache[key] = Levels.from_values(
                        values, f"Column {name!r}", declared=raw.declared, order=raw.values
                    )
                selected_axes.append(level_cache[key])
            axes[group] = tuple(selected_axes)
        return cls(axes, np.ascontiguousarray(padded[find_cell_indices(axes, padded_axes, 1)].T))

    def expand(self, axes: Axes) -> Array:
        """Return the counts, expanded to the levels and tables of `axes`."""
        if list(axes.items()) == list(self.axes.items()):
            return self.counts
        counts = np.zeros((len(self.counts), sum(compute_table_sizes(axes))))
        counts[:, find_cell_indices(self.axes, axes)] = self.counts
        return counts

    def expand_classes(self, classes: Sequence[int], class_count: int) -> LevelCounts:
        """Expand to `class_count` classes, with the existing ones at the indices `classes`."""
        counts = scatter_along_axis(self.counts, classes, class_count)
        return self if counts is self.counts else LevelCounts(self.axes, counts)

    def select_groups(self, groups: Iterable[Group]) -> LevelCounts:
        """Select the tables of `groups`, in that order."""
        if (groups := list(groups)) == list(self.axes):
            return self
        axes = {group: self.axes[group] for group in groups}
        return LevelCounts(axes, self.counts.take(find_cell_indices(axes, self.axes), axis=1))

    def __add__(self, other: LevelCounts) -> LevelCounts:
        axes = dict(self.axes)
        for group, right in other.axes.items():
            if (left := axes.setdefault(group, right)) is not right:
                pairs = zip(group, left, right, strict=True)
                axes[group] = tuple([a.union(b, f"Column {name!r}") for name, a, b in pairs])
        validate_table_size(len(self.counts), axes, compute_table_sizes(axes, 1))
        return LevelCounts(axes, self.expand(axes) + other.expand(axes))

    def compute_margins(self) -> list[Array]:
        """Return each column's marginal counts, by class and level."""
        margins = []
        tables = np.split(self.counts, np.cumsum(self.sizes), axis=1)
        for group_axes, flat in zip(self.axes.values(), tables, strict=False):
            table = flat.reshape(-1, *map(len, group_axes))
            axes = set(range(1, len(group_axes) + 1))
            margins += [table.sum(axis=tuple(axes - {axis})) for axis in axes]
        return margins
