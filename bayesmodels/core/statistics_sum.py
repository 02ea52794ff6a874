"""The sum of many chunks' statistics, in time about linear in their number.

Adding each chunk to one total would copy that total every time. So only parts of similar sizes are
added, and the rest when the total is read. A chunk is deferred only if adding it cannot raise.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, cast

from bayesmodels.tables.labels import Levels, SpellingIndex

_MIN_DEFERRED_SIZE = 1000  # a smaller total is faster to add to than to validate against


class Statistics(Protocol):
    """Sufficient statistics: a frozen dataclass whose fields are its saved form."""

    def __add__(self, other: Self, /) -> Self:
        """Return the statistics of the union of both sets of rows."""

    def matches(self, other: Self, /) -> bool:
        """Return whether both could come from the same rows."""


class Schema[S](NamedTuple):
    """All that determines whether growing statistics can be added.

    Attributes
    ----------
    statistics
        The statistics without the entries that grow. Adding these raises the same errors.
    labels
        The labels of those entries, by column.
    max_size
        An `entry_count` that is within the limits.
    """

    statistics: S
    labels: dict[Any, Levels]
    max_size: float = math.inf


class GrowingStatistics(Protocol):
    """Statistics with an entry for each group, level or distinct row."""

    @property
    def entry_count(self) -> int:
        """The number of entries. That of a sum is at most the sum of those of its terms."""

    def extract_schema(self) -> Schema[Self]:
        """Separate what does not grow from the labels of what does."""


def _count_entries(statistics: object) -> int:
    return getattr(statistics, "entry_count", 0)


def _add_last_parts(parts: tuple[Any, ...], max_ratio: float) -> tuple[Any, ...]:
    """Add the last two parts, for as long as the ratio of their sizes is at most `max_ratio`."""
    # Levels that only an earlier part declares distinct raise here, but not from left to right.
    with contextlib.suppress(ValueError):
        while parts[1:] and _count_entries(parts[-2]) <= max_ratio * _count_entries(parts[-1]):
            parts = (*parts[:-2], parts[-2] + parts[-1])
    return parts


@dataclass
class StatisticsSum[S: Statistics]:
    """The statistics of consecutive rows, as `parts` of decreasing sizes.

    Attributes
    ----------
    schema
        Statistics with the columns, classes and row arguments of the total, but maybe no rows.
    indices
        The labels of all the parts, once a chunk has been deferred. Later sums share them.
    """

    parts: tuple[S, ...]
    schema: S
    indices: dict[Hashable, SpellingIndex] | None = None

    @classmethod
    def from_total(cls, total: S) -> Self:
        """Create a sum of one part."""
        return cls((total,), total)

    def compute_total(self) -> S:
        """Add the parts, once."""
        if len(parts := self.parts) > 1:
            parts = self.parts = (functools.reduce(operator.add, _add_last_parts(parts, math.inf)),)
        return parts[0]

    def add(self, chunk: S) -> StatisticsSum[S]:
        """Return the sum with `chunk`, or raise as `+` would. This sum remains valid."""
        if _count_entries(self.parts[0]) >= _MIN_DEFERRED_SIZE + 3 * _count_entries(chunk):
            with contextlib.suppress(ValueError):
                if deferred := self._defer(chunk):
                    return deferred
        return StatisticsSum.from_total(self.compute_total() + chunk)

    def _defer(self, chunk: Any) -> StatisticsSum[S] | None:
        """Return the sum with `chunk` as a last part, or None if adding it might raise."""
        previous, added = (
            cast("GrowingStatistics", self.schema).extract_schema(),
            chunk.extract_schema(),
        )
        schema = (previous.statistics + added.statistics).extract_schema()
        if (indices := self.indices) is None:
            indices = {name: SpellingIndex(labels) for name, labels in previous.labels.items()}
        parts = (*self.parts, chunk)
        if (
            sum(map(_count_entries, parts)) <= schema.max_size
            and added.labels.keys() <= indices.keys()
            and all(indices[name].insert(labels) for name, labels in added.labels.items())
        ):
            return StatisticsSum(_add_last_parts(parts, 1.5), schema.statistics, indices)
        return None
