"""The sufficient statistics of examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, scatter_along_axis


@dataclass(frozen=True)
class ExampleCounts:
    """The frequency of each observed outcome. Unobserved outcomes are not listed."""

    outcomes: Levels
    counts: Array

    def __post_init__(self) -> None:
        if self.counts.shape != (len(self.outcomes),):
            raise ValueError(
                f"counts has shape {self.counts.shape}, but there are "
                f"{len(self.outcomes)} outcomes."
            )

    @classmethod
    def from_indices(
        cls, outcomes: Sequence[Label], indices: Array, weights: Array | None
    ) -> ExampleCounts:
        """Count examples, each given by its index in `outcomes`."""
        totals = np.bincount(indices, weights).astype(float)
        count_by_outcome = {
            outcomes[index]: totals[index] for index in np.flatnonzero(totals).tolist()
        }
        levels = Levels.from_values(count_by_outcome, "examples", declared=True)
        return cls(levels, np.array([count_by_outcome[outcome] for outcome in levels.values]))

    def __add__(self, other: ExampleCounts) -> ExampleCounts:
        union = Levels.from_values(
            self.outcomes.values + other.outcomes.values, "examples", declared=True
        )
        left, right = (
            scatter_along_axis(part.counts, union.find_indices(part.outcomes.values), len(union))
            for part in (self, other)
        )
        return ExampleCounts(union, left + right)

    def matches(self, other: ExampleCounts) -> bool:
        """Return whether both could be the statistics of the same examples."""
        return self.outcomes == other.outcomes and np.array_equal(self.counts, other.counts)
