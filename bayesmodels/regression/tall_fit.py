"""Fitting of a generalized linear model to more rows than it can keep, in memory or in parts."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesmodels.core.model import Model
from bayesmodels.core.parts import Parts
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.regression.inputs import AllDroppedError
from bayesmodels.regression.laplace.tall import Scanner, Selection, sample_tall_table
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.statistics.glm_rows import GlmRows
from bayesmodels.runtime import limits
from bayesmodels.runtime.types import TableLike, VectorLike

if TYPE_CHECKING:
    from bayesmodels.regression.estimator import Regression

type Glm = Regression[GlmStatistics]


def reduce_in_passes(
    model: Glm, header: GlmStatistics, scan_parts: Callable[[Scanner], Iterable[Selection]]
) -> GlmStatistics:
    """Return the calibrated sample that replaces the rows, under the model's settings."""
    return sample_tall_table(
        header, scan_parts, lambda sample: copy.copy(model)._set_fit(sample)._glm_posterior
    )


def _open_part(model: Glm, X: TableLike, y: VectorLike | None, keywords: Any) -> GlmRows | None:
    with contextlib.suppress(AllDroppedError):
        if observed := model._read_training_data(X, y, keywords):
            return model._open_rows(observed)
    return None


class _PartFit(NamedTuple):
    """A part's model, its numbers of rows, and the fraction of the limits that they take."""

    model: Glm
    row_count: int = 0
    distinct_count: int = 0
    limit_fraction: float = 0


def _fit_part(model: Glm, max_fraction: float, X: TableLike, y: Any, keywords: Any) -> _PartFit:
    """Fit one part, but omit its rows if they take over `max_fraction` of the limits."""
    try:
        fitted = model.clone_unfitted().partial_fit(X, y, **keywords)
    except limits.LimitError:
        if not (rows := _open_part(model, X, y, keywords)):
            raise
        fitted = copy.copy(model)._set_fit(rows.header, record_row_arguments(**keywords))
        return _PartFit(fitted, rows.header.n_rows, rows.header.n_rows, math.inf)
    if not fitted.__sklearn_is_fitted__():
        return _PartFit(fitted)
    statistics = fitted._fit.statistics
    count, cell_count = statistics.entry_count, statistics.distinct.X.size
    fraction = max(count / limits.GLM_ROWS.maximum, cell_count / limits.GLM_CELLS.maximum)
    if fraction > max_fraction:
        fitted._set_fit(statistics.extract_schema().statistics, fitted._fit.row_arguments)
    return _PartFit(fitted, statistics.n_rows, count, fraction)


def fit_parts(model: Glm, parts: Parts) -> Glm:
    """Gather the parts' distinct rows if they are within the limits, and else sample them."""
    max_fraction = 1 / parts.count
    models, row_counts, distinct_counts, fractions = zip(
        *parts.map(lambda _, X, y=None, **keywords: _fit_part(model, max_fraction, X, y, keywords)),
        strict=True,
    )
    merged = model.merge_parts(models)
    if max(fractions) <= max_fraction:
        return merged
    # Parts that repeat their own rows may also share them, and then merge to far fewer.
    if sum(fractions) <= 1 or 2 * sum(distinct_counts) < sum(row_counts):
        with contextlib.suppress(limits.LimitError):
            return Model.fit_parts(model, parts)
    offsets = list(itertools.accumulate(row_counts, initial=0))

    def scan_parts(scan: Scanner) -> Iterable[Selection]:
        def scan_part(index: int, X: TableLike, y: Any = None, **keywords: Any) -> list[Selection]:
            rows = _open_part(model, X, y, keywords)
            return scan(rows, offsets[index]) if rows else []

        return itertools.chain.from_iterable(parts.map(scan_part))

    header = merged._fit.statistics.extract_schema().statistics
    return merged._set_fit(reduce_in_passes(model, header, scan_parts), merged._fit.row_arguments)
