"""The state of a fitted model."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bayesmodels.core.row_arguments import RowArguments
from bayesmodels.core.statistics_sum import Statistics, StatisticsSum

FIT_LOCK = threading.Lock()
"""Held while a model's fit is read and replaced, so that threads may share `partial_fit`."""


@dataclass
class Fit[S: Statistics]:
    """The fitted state of a model. It is replaced atomically, so a failed call changes nothing.

    Attributes
    ----------
    chunks : StatisticsSum
        The sufficient statistics of the rows, which `statistics` adds up.
    settings : dict
        The constructor's arguments at the time of the fit.
    row_arguments : mapping
        For each row argument that `fit` got, the name of its column, or None.
    cache : dict
        The cache of results that are computed from those on demand. It is not pickled.
    """

    chunks: StatisticsSum[S]
    settings: dict[str, Any]
    row_arguments: RowArguments = field(default_factory=dict)
    cache: dict[str, object] = field(default_factory=dict)

    @property
    def statistics(self) -> S:
        """The sufficient statistics of all the rows."""
        return self.chunks.compute_total()

    def __reduce__(self) -> tuple[type, tuple[StatisticsSum[S], dict[str, Any], RowArguments]]:
        return Fit, (StatisticsSum.from_total(self.statistics), self.settings, self.row_arguments)


def cache_per_fit[T](compute: Callable[[Any], T]) -> T:
    """Make a model property that is computed once for each fit."""

    @functools.wraps(compute)
    def get_cached(model: Any) -> T:
        results = model._fit.cache
        if compute.__qualname__ not in results:
            results[compute.__qualname__] = compute(model)
        return results[compute.__qualname__]

    return property(get_cached)  # type: ignore[return-value]
