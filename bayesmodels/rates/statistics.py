"""Sufficient statistics of binary outcomes."""

from typing import Self

import numpy as np

from bayesmodels.core.group_statistics import GroupStatistics
from bayesmodels.tables.groups import GroupedRows
from bayesmodels.tables.totals import GroupTotals


class TrialCounts(GroupStatistics):
    """The successes and the failures of each group, as two columns."""

    column_count = 2

    @classmethod
    def from_rows(cls, rows: GroupedRows) -> Self:
        """Count the outcomes of `rows`."""
        return cls(rows.labels, rows.count_values(2)[:, ::-1].copy(), rows.spellings)

    @classmethod
    def from_totals(cls, totals: GroupTotals) -> Self:
        """Convert totals of successes and trials."""
        successes, trials = totals.columns.values()
        return cls(
            totals.labels, np.column_stack([successes, trials - successes]), totals.spellings
        )
