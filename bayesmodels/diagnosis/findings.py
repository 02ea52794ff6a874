"""The result of one check, and the rule that flags it."""

import math
from typing import NamedTuple

from bayesmodels.diagnosis.columns import Column
from bayesmodels.runtime.arrays import TINY

MIN_LOG_BAYES_FACTOR = math.log(10)
MIN_GAIN = 0.01
"""The smallest misfit that is flagged, in nats of log score for each row of a continuous y."""


def convert_p_value(p_value: float) -> float:
    """Return the log Bayes factor that Sellke, Bayarri and Berger (2001) give as a bound."""
    log_p = math.log(min(max(p_value, TINY), 1 / math.e))
    return -1 - log_p - math.log(-log_p)


class Finding(NamedTuple):
    """One row of a report.

    Attributes
    ----------
    test, statistic
        As in the report's table.
    log_bayes_factor
        The evidence for the misfit, corrected for the number of tests of its kind.
    is_large
        Whether the misfit is large enough to matter.
    misfit
        The key of its remedies, such as "heavy tails".
    description
        A sentence that says what is wrong, if the finding is flagged.
    priority
        The expected gain from a remedy in nats, by which the flags are sorted.
    columns
        The columns that a remedy names.
    """

    test: str
    statistic: float
    log_bayes_factor: float
    is_large: bool
    misfit: str = ""
    description: str = ""
    priority: float = 0.0
    columns: tuple[Column, ...] = ()

    @property
    def is_flagged(self) -> bool:
        """Whether the misfit is both large and evident. NaN means that only its size counts."""
        return bool(self.is_large and not self.log_bayes_factor < MIN_LOG_BAYES_FACTOR)

    def get_severity(self) -> tuple[bool, float]:
        """Return a key by which the worst of several results of one test is the largest."""
        return self.is_flagged, self.log_bayes_factor
