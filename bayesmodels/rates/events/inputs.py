"""Reading of event counts and exposures, from rows or from totals."""

from collections.abc import Mapping

import numpy as np

from bayesmodels.distributions.arms import ByLabel
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import RowArgument, VectorLike
from bayesmodels.tables.groups import GroupedRows, read_grouped_rows, read_row_argument
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import Rows, create_missing_error
from bayesmodels.tables.totals import COUNT_OVERFLOW_HINT, GroupTotals, read_totals
from bayesmodels.targets.count import validate_counts


def _convert_to_counts(rows: Rows) -> Array:
    is_integer = isinstance(rows.target, np.ndarray) and rows.target.dtype == np.int64
    counts = validate_counts(
        np.asarray(rows.target) if is_integer else rows.get_numeric_target(), rows.display_name
    )
    limits.TOTAL_WEIGHT.enforce(counts.max(initial=0), rows.display_name, COUNT_OVERFLOW_HINT)
    return counts


def read_exposure(
    exposure: RowArgument | None, paired: Mapping[str, VectorLike | None], is_selected: Array
) -> Array:
    """Read the exposure of each selected row of the `paired` arguments. None means 1."""
    amounts = read_row_argument(
        1 if exposure is None else exposure, "exposure", paired, is_selected
    )
    if (is_invalid := ~((amounts >= 0) & (amounts < np.inf))).any():
        if missing_count := int(np.isnan(amounts).sum()):
            raise create_missing_error("exposure", missing_count)
        raise ValueError(
            f"exposure must be finite and not negative; got {amounts[is_invalid][0]:g}."
        )
    return amounts


def read_events(
    counts: VectorLike | None,
    groups: VectorLike | None,
    sample_weight: RowArgument | None,
    labels: Levels | None,
    exposure: RowArgument | None,
) -> GroupedRows:
    """Read rows of counts, with `exposure` as a keyword if it is not None."""
    rows = read_grouped_rows(counts, groups, sample_weight, labels, "counts", _convert_to_counts)
    if exposure is None:
        return rows
    amounts = read_exposure(exposure, {"counts": counts, "groups": groups}, rows.is_selected)
    if (is_invalid := (amounts == 0) & (rows.values > 0)).any():
        raise ValueError(
            f"There cannot be {rows.values[is_invalid][0]:g} events in an exposure of 0."
        )
    return rows._replace(keywords={"exposure": amounts})


def read_event_totals(events: ByLabel, exposure: ByLabel) -> GroupTotals:
    """Read and validate the totals `events` and `exposure`."""
    totals = read_totals(events=events, exposure=exposure)
    totals.validate_sums("events", "exposure")
    counts, amounts = totals.columns.values()
    totals.validate_groups(
        (amounts == 0) & (counts > 0), "There cannot be {events} events in no exposure"
    )
    totals.validate_countable("events")
    return totals
