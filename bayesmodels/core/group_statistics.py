"""Sufficient statistics with a row for each group, which add by label."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels.core.statistics_sum import Schema
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.groups import Spellings, merge_spellings
from bayesmodels.tables.labels import Levels, scatter_along_axis


@dataclass(frozen=True)
class GroupStatistics:
    """A `table` with a row for each label, or one row without labels. Zeros mean no data."""

    labels: Levels | None
    table: Array
    spellings: Spellings = field(default_factory=dict)

    column_count: ClassVar[int]

    def __post_init__(self) -> None:
        if self.table.shape != (1 if self.labels is None else len(self.labels), self.column_count):
            raise ValueError("The statistics do not match the labels.")

    @property
    def original_labels(self) -> list[Any]:
        """The labels in their original spelling."""
        values = () if self.labels is None else self.labels.values
        return [self.spellings.get(label, label) for label in values]

    @property
    def entry_count(self) -> int:
        """The number of groups."""
        return len(self.table)

    def extract_schema(self) -> Schema[Self]:
        """Return these statistics without any group, and the labels."""
        if self.labels is None:
            return Schema(self, {})
        return Schema(type(self)(Levels(()), self.table[:0]), {"groups": self.labels})

    @staticmethod
    def _combine(left: Array, right: Array) -> Array:
        return left + right

    @staticmethod
    def _are_equal(left: Array, right: Array) -> bool:
        return np.array_equal(left, right)

    def _align_tables(self, other: Self) -> tuple[Levels | None, Array, Array]:
        """Return the union of the labels, and both tables reindexed to it."""
        if self.labels is None and other.labels is None:
            return None, self.table, other.table
        if self.labels is None or other.labels is None:
            raise ValueError("Rows with groups cannot be combined with rows without groups.")
        labels = self.labels.union(other.labels, "groups")
        left = scatter_along_axis(self.table, labels.find_indices(self.labels.values), len(labels))
        return (
            labels,
            left,
            scatter_along_axis(other.table, labels.find_indices(other.labels.values), len(labels)),
        )

    def __add__(self, other: Self) -> Self:
        labels, left, right = self._align_tables(other)
        spellings = merge_spellings((self.labels, self.spellings), (other.labels, other.spellings))
        return type(self)(labels, self._combine(left, right), spellings)

    def matches(self, other: Self) -> bool:
        """Return whether both could come from the same rows."""
        _, left, right = self._align_tables(other)
        return left.shape == self.table.shape and self._are_equal(left, right)
