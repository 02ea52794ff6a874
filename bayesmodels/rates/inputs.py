"""Reading of binary outcomes, from rows or from counts."""

import numpy as np

from bayesmodels.distributions.arms import ByLabel
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.labels import BOOLEAN_TEXT, fold_label, format_labels
from bayesmodels.tables.rows import Rows
from bayesmodels.tables.totals import GroupTotals, read_totals


def convert_to_outcomes(rows: Rows) -> Array:
    """Convert the target to 0s and 1s."""
    if isinstance(rows.target, column_types.CodedColumn):
        levels = [BOOLEAN_TEXT.get(fold_label(v), v) for v in rows.target.levels]
        if words := [v for v in levels if isinstance(v, str) and v[:1].isalpha()]:
            raise ValueError(
                f"{rows.display_name} must hold 0, 1 or booleans, but holds "
                f"{format_labels(words)}. Say which is a success, as in outcomes == {max(words)!r}."
            )
        rows = rows._replace(target=rows.target._replace(levels=levels))
    values = column_types.convert_to_numbers(rows.target, rows.display_name)
    if (is_invalid := ~((is_success := values == 1) | (values == 0))).any():
        raise ValueError(
            f"{rows.display_name} must hold 0, 1 or booleans, but holds {values[is_invalid][0]:g}. "
            "For numbers of successes, use fit_counts."
        )
    return is_success.view(np.int8)


def read_counts(successes: ByLabel, trials: ByLabel) -> GroupTotals:
    """Read and validate the totals `successes` and `trials`."""
    totals = read_totals(successes=successes, trials=trials)
    totals.validate_sums("successes", "trials")
    is_impossible = totals.columns["successes"] > totals.columns["trials"]
    totals.validate_groups(
        is_impossible, "There cannot be {successes} successes in {trials} trials"
    )
    totals.validate_countable("trials")
    return totals
