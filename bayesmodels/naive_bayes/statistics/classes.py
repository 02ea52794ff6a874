"""The statistics that a classifier stores and saves."""

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.moments import Moments
from bayesmodels.core.statistics_sum import Schema
from bayesmodels.naive_bayes.statistics.levels import LevelCounts, compute_table_sizes
from bayesmodels.naive_bayes.statistics.shapes import NumberShapes
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import Columns, Levels, scatter_along_axis

type Names = tuple[Hashable, ...]

_SCHEMA_LEVELS = 100  # enough to tell whether a later chunk's text holds levels or numbers


def find_name_indices(names: Sequence[Hashable], all_names: Names) -> Array:
    """Return the index of each of `names` in `all_names`."""
    if not names or names == all_names:
        return np.arange(len(names))
    index_by_name = {name: index for index, name in enumerate(all_names)}
    return np.array([index_by_name[name] for name in names], dtype=int)


@dataclass(frozen=True)
class ColumnStatistics:
    """An array with axes (statistic, class, column), and the names of those columns."""

    names: Names
    table: Array

    def __post_init__(self) -> None:
        if self.table.ndim != 3 or self.table.shape[-1] != len(self.names):
            raise ValueError(f"table has shape {self.table.shape} for {len(self.names)} columns.")

    def expand(self, names: Names, classes: Sequence[int], class_count: int) -> ColumnStatistics:
        """Expand to `class_count` classes, and put the columns in the order of `names`."""
        table = scatter_along_axis(self.table, classes, class_count, axis=1)
        if names != self.names:
            if set(names) != set(self.names):
                raise ValueError(
                    "The models differ in their column kinds, so they cannot be merged."
                )
            table = scatter_along_axis(
                table, find_name_indices(self.names, names), len(names), axis=2
            )
        return ColumnStatistics(names, table)


def add_numeric_tables(left: Array, right: Array) -> Array:
    """Add two tables with the layout of `ClassStatistics.numbers`."""
    return np.array([*(Moments(*left[:3]) + Moments(*right[:3])), *(left[3:] + right[3:])])


@dataclass(frozen=True)
class ClassStatistics:
    """Counts and moments by class.

    Attributes
    ----------
    tables : LevelCounts or None
        The counts of the categorical columns, if there are any.
    numbers : ColumnStatistics
        For the numeric columns and those whose kind is inferred: the `Moments`, the weight of the
        1s, and the weight of the values that are neither 0 nor 1.
    flags : ColumnStatistics
        The weight of the rows where each Bernoulli column is set, and where it is not.
    words : ColumnStatistics
        The totals of the multinomial columns.
    shapes : NumberShapes or None
        Further statistics of `numbers`. None if all are specified as Gaussian, and in format 1.
    """

    columns: Columns
    labels: Levels
    class_counts: Array
    tables: LevelCounts | None
    numbers: ColumnStatistics
    flags: ColumnStatistics
    words: ColumnStatistics
    shapes: NumberShapes | None = None

    def __post_init__(self) -> None:
        sizes = {part.table.shape[1] for part in (self.numbers, self.flags, self.words)}
        if sizes | {len(self.level_counts.counts), self.class_counts.size} != {len(self.labels)}:
            raise ValueError("The statistics do not match the classes.")

    @property
    def level_counts(self) -> LevelCounts:
        """`tables`, or empty counts if it is None."""
        return self.tables or LevelCounts({}, np.zeros((len(self.labels), 0)))

    @property
    def moments(self) -> Moments:
        """The moments of the columns of `numbers`."""
        return Moments(*self.numbers.table[:3])

    def is_binary(self) -> Array:
        """Return which columns of `numbers` contain only 0 and 1."""
        return ~self.numbers.table[4].any(axis=0)

    def get_binary_counts(self) -> Array:
        """Return the weights of the 1s and of the other values of `numbers`, stacked."""
        size, ones = self.numbers.table[[0, 3]]
        return np.stack([ones, np.maximum(size - ones, 0)])

    def get_known_shapes(self) -> NumberShapes:
        """Return `shapes`, or the part of it that `numbers` determines."""
        return self.shapes or NumberShapes.from_flags(self.get_binary_counts(), self.is_binary())

    def __add__(self, other: ClassStatistics) -> ClassStatistics:
        self.columns.validate_same_names(other.columns)
        labels, has_shapes = self.labels.union(other.labels, "y"), bool(self.shapes or other.shapes)
        left, right = (side._align_to(self, labels, has_shapes) for side in (self, other))
        numbers = add_numeric_tables(left.numbers.table, right.numbers.table)
        tables = left.level_counts + right.level_counts
        for index in np.flatnonzero(numbers[0].any(axis=0)) if tables.axes else ():
            if (self.numbers.names[index],) in tables.axes:
                raise ValueError(
                    f"Column {self.numbers.names[index]!r} holds numbers in some rows and text or "
                    "categories in others, so the column kinds differ. Give it one dtype "
                    "throughout, or specify its kind in `kinds`."
                )
        return ClassStatistics(
            self.columns,
            labels,
            left.class_counts + right.class_counts,
            tables if tables.axes else None,
            ColumnStatistics(self.numbers.names, numbers),
            ColumnStatistics(self.flags.names, left.flags.table + right.flags.table),
            ColumnStatistics(self.words.names, left.words.table + right.words.table),
            left.shapes + right.shapes if left.shapes and right.shapes else None,
        )

    @property
    def entry_count(self) -> int:
        """The number of levels; 0 with a joint group, whose cells multiply rather than add."""
        axes = self.level_counts.axes
        return 0 if any(len(group) > 1 for group in axes) else sum(self.level_counts.sizes)

    def extract_schema(self) -> Schema[ClassStatistics]:
        """Return these statistics without counts of values and most levels, and all levels."""
        labels = {group: axes[0] for group, axes in self.level_counts.axes.items()}
        axes = {
            group: tuple(Levels(axis.values[:_SCHEMA_LEVELS], axis.declared) for axis in axes)
            for group, axes in self.level_counts.axes.items()
        }
        tables = LevelCounts(axes, np.zeros((len(self.labels), sum(compute_table_sizes(axes)))))
        max_size = limits.TABLE_CELLS.maximum / len(self.labels) - len(axes)
        return Schema(dataclasses.replace(self, tables=tables, shapes=None), labels, max_size)

    def _align_to(
        self, template: ClassStatistics, labels: Levels, has_shapes: bool
    ) -> ClassStatistics:
        """Expand to the classes `labels`, with the columns in the order of `template`."""
        classes = (labels.find_indices(self.labels.values), len(labels))
        names = template.numbers.names
        numbers, shapes = self.numbers.expand(names, *classes), None
        if has_shapes:
            indices = find_name_indices(self.numbers.names, names)
            shapes = self.get_known_shapes().expand(indices, len(names), *classes)
        return ClassStatistics(
            template.columns,
            labels,
            scatter_along_axis(self.class_counts, *classes),
            self.tables and self.tables.expand_classes(*classes),
            numbers,
            self.flags.expand(template.flags.names, *classes),
            self.words.expand(template.words.names, *classes),
            shapes,
        )

    def matches(self, other: ClassStatistics) -> bool:
        """Return whether both could be the statistics of the same rows."""
        with_other, with_self = (self + other)._compute_digest(), (self + self)._compute_digest()
        return with_other.shape == with_self.shape and np.allclose(
            with_other, with_self, rtol=1e-6, atol=0
        )

    def _compute_digest(self) -> Array:
        size, mean, squares = self.moments
        counts = self.class_counts, self.level_counts.counts, self.flags.table, self.words.table
        return np.concatenate([*counts, size, np.abs(mean) + np.sqrt(squares)], axis=None)
