"""A classifier's statistics and priors, split by likelihood, and blocks of rows split likewise.

The declaration and the reference posterior share only these. An unused part has no positions.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.naive_bayes.statistics.levels import CellIndex, LevelCounts
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.count_matrix import Counts, Flags

NORMAL_VARIABLES = ("feature_mean", "feature_variance")


class ClassPart(NamedTuple):
    """`class_prob` has a Dirichlet(alpha) prior, unless it is specified or `alpha` is 0."""

    counts: Array
    alpha: float
    specified: Array | None

    @property
    def constant(self) -> Array | None:
        """The class probabilities if they are fixed, and otherwise None."""
        if self.specified is None and self.alpha == 0:
            return self.counts / self.counts.sum()
        return self.specified


class LevelPart(NamedTuple):
    """Categorical and binned columns, and the signs of lognormal ones, in the tables' order."""

    positions: Array
    tables: LevelCounts
    alpha: float


class CountPart(NamedTuple):
    """Words, with counts by (class, column); or flags, by (class, column, set or not)."""

    positions: Array
    counts: Array
    alpha: float


class NormalPart(NamedTuple):
    """Gaussian columns and, where `is_log`, the log magnitudes of lognormal ones."""

    positions: Array
    moments: Moments
    prior: NormalPrior
    is_log: Array


class Parts(NamedTuple):
    """One part for each likelihood. An empty column, or a constant numeric one, is in none."""

    classes: ClassPart
    levels: LevelPart
    flags: CountPart
    words: CountPart
    numbers: NormalPart

    def compute_totals(self) -> Array:
        """Return statistics that are invariant to the prior, joint groups and column order."""
        size, _, squares = self.numbers.moments
        counts = *self.levels.tables.compute_margins(), self.flags.counts, self.words.counts
        totals = np.concatenate([*counts, size, squares], axis=None)
        return np.sort(totals[totals != 0])


class LevelCodes(NamedTuple):
    """Level codes by row and column, and the index that maps them to table cells."""

    codes: Array
    cell_index: CellIndex

    def find_slots(self) -> Array:
        """Return each row's slot in each padded table."""
        return self.cell_index.find_slots(self.codes)


class Cells(NamedTuple):
    """A block of rows, with a field for each part in use. A missing number is NaN."""

    row_count: int
    levels: LevelCodes
    flags: Flags
    words: Counts
    numbers: Array
