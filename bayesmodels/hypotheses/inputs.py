"""Read examples, likelihood tables and priors of finite sets of hypotheses."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, PriorSetting, RowArgument, TableLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.containers import is_trailing_separator_column, to_array, to_pandas
from bayesmodels.tables.labels import (
    Columns,
    Levels,
    fold_label,
    format_labels,
    get_sort_key,
    normalize_name,
    to_python_scalar,
)
from bayesmodels.tables.rows import Rows, read_rows, read_vector
from bayesmodels.tables.table import Table

type LikelihoodTable = TableLike | Mapping[Label, Mapping[Label, float]]

_SUM_TOLERANCE = 1e-6


def _read_series(values: object, name: str) -> pd.Series:
    if isinstance(values, Set):
        values = sorted(values, key=get_sort_key)
    return read_vector([values] if np.isscalar(values) else values, name)


def read_examples(
    examples: object, sample_weight: RowArgument | None = None, name: str = "examples"
) -> Rows:
    """Read one example per row from any container, skipping missing ones."""
    series = _read_series(examples, name)
    index = series.index if isinstance(examples, pd.Series | pd.DataFrame) else None
    table = Table(series.to_frame(), Columns((name,), named=True), index)
    return read_rows(table, series, sample_weight, names=(name, name))


def find_outcome_indices(rows: Rows, outcomes: Levels) -> Array:
    """Return each example's index among the columns of a likelihood table."""
    coded = column_types.convert_to_coded(rows.table.get_column(0), rows.display_name)
    indices = np.array(outcomes.find_indices(coded.levels), dtype=int)[coded.codes]
    if (unknown := coded.codes[indices < 0]).size:
        raise ValueError(
            f"No hypothesis allows {coded.levels[unknown[0]]!r} in {rows.display_name}: the "
            f"outcomes of the likelihood table are {format_labels(outcomes.values)}."
        )
    return indices


def find_number_indices(numbers: Array, max_number: int, display_name: str) -> Array:
    """Return each number's index in 1, 2, ..., `max_number`."""
    if (
        is_invalid := (numbers < 1) | (numbers > max_number) | (numbers != np.floor(numbers))
    ).any():
        raise ValueError(
            f"{display_name} must hold whole numbers from 1 to max_number={max_number}, but holds "
            f"{numbers[is_invalid][0]:g}, which no hypothesis allows."
        )
    return numbers.astype(int) - 1


def read_numbers(values: object, display_name: str) -> Array:
    """Read floats from any container, with NaN for missing values."""
    column = column_types.read_column(_read_series(values, display_name), display_name)
    return np.asarray(column_types.convert_to_numbers(column, display_name), dtype=float)


def validate_table_size(hypothesis_count: int, outcome_count: int, cause: str, remedy: str) -> None:
    """Raise ValueError if the likelihood table would exceed the size limits."""
    limits.HYPOTHESES.enforce(hypothesis_count, cause, remedy)
    limits.HYPOTHESIS_CELLS.enforce(hypothesis_count * outcome_count, cause, remedy)


def _read_unique_labels(labels: pd.Index, display_name: str) -> tuple[Label, ...]:
    if not labels.is_unique:
        raise ValueError(
            f"{display_name} repeat {format_labels(labels[labels.duplicated()].unique())}."
        )
    return tuple(map(to_python_scalar, labels.tolist()))


def _convert_to_frame(likelihood: Any) -> pd.DataFrame:
    def validate_size(hypothesis_count: int, outcome_count: int) -> None:
        validate_table_size(
            hypothesis_count, outcome_count, "likelihood", "Use fewer hypotheses or outcomes."
        )

    names = outcomes = None
    if isinstance(likelihood, Mapping):
        names, likelihood = pd.Index(list(likelihood), tupleize_cols=False), [*likelihood.values()]
        if all(isinstance(row, Mapping | pd.Series) for row in likelihood):
            rows = [
                {normalize_name(k): probability for k, probability in row.items()}
                for row in likelihood
            ]
            outcomes = pd.Index(list({k: 0 for row in rows for k in row}), tupleize_cols=False)
            validate_size(len(names), len(outcomes))
            spellings = Counter(map(fold_label, outcomes))
            ambiguous = [outcome for outcome in outcomes if spellings[fold_label(outcome)] > 1]
            if any(outcome not in row for row in rows for outcome in ambiguous):
                raise ValueError(
                    f"likelihood has the outcomes {format_labels(ambiguous)}. Unify them, or, if "
                    "they do differ, list each under every hypothesis."
                )
            likelihood = [[row.get(outcome, 0) for outcome in outcomes] for row in rows]
    table = to_pandas(likelihood)
    if not isinstance(table, pd.DataFrame):
        table = to_array(table)
    if table.ndim != 2 or not table.size:
        raise ValueError(
            "likelihood must be a table with a row for each hypothesis and a column for each "
            f"outcome; got shape {table.shape}."
        )
    validate_size(*table.shape)
    frame = pd.DataFrame(table, names, outcomes, copy=False)
    if isinstance(table, pd.DataFrame) and frame.isna().any(
        axis=None
    ):  # such as blank rows and columns of a CSV file
        frame = frame.loc[
            :, [not is_trailing_separator_column(name, frame, j) for j, name in enumerate(frame)]
        ]
        frame = frame[frame.index.notna() | frame.notna().any(axis=1)]
    return frame


def read_likelihood(likelihood: LikelihoodTable) -> tuple[tuple[Label, ...], Levels, Array]:
    """Return the hypotheses' names, the outcomes in column order, and the probabilities."""
    frame = _convert_to_frame(likelihood)
    names = _read_unique_labels(frame.index, "The hypotheses of likelihood")
    outcomes = _read_unique_labels(frame.columns, "The outcomes of likelihood")
    if all(isinstance(d, np.dtype) and d.kind in "biuf" for d in set(frame.dtypes)):
        table = frame.to_numpy(dtype=float)
    else:
        table = np.column_stack(
            [read_numbers(cells, f"Column {k!r} of likelihood") for k, cells in frame.items()]
        )
    if not table.min() >= 0:
        row, column = np.argwhere(~(table >= 0))[0]
        raise ValueError(
            f"likelihood must hold probabilities, but has {table[row, column]:g} for hypothesis "
            f"{names[row]!r} and outcome {outcomes[column]!r}."
        )
    if (totals := table.sum(axis=1)).max() > 1 + _SUM_TOLERANCE:
        raise ValueError(
            f"The probabilities under hypothesis {names[totals.argmax()]!r} sum to "
            f"{totals.max():.7g}, more than 1. likelihood needs a row for each hypothesis and a "
            "column for each outcome: transpose it, or divide each row by its sum."
        )
    return names, Levels(outcomes, declared=True), table


def read_prior(prior: PriorSetting | None, names: Sequence[Label]) -> Array:
    """Normalize weights, given by name or by position, to probabilities in the order of `names`."""
    if prior is None:
        return np.full(len(names), 1 / len(names))
    if isinstance(prior, Mapping | pd.Series):
        by_name = dict(prior.items())
        if unmatched := by_name.keys() ^ set(names):
            raise ValueError(
                "prior and the hypotheses must share their names: one lacks "
                f"{format_labels(sorted(unmatched, key=get_sort_key))}."
            )
        weights = read_numbers([by_name[name] for name in names], "prior")
    else:
        weights = read_numbers(prior, "prior")
    if weights.size != len(names):
        raise ValueError(f"prior has {weights.size} weights for {len(names)} hypotheses.")
    if (is_invalid := ~((weights >= 0) & (weights < np.inf))).any():
        raise ValueError(
            f"prior must be finite and not negative; got {weights[is_invalid][0]:g} for "
            f"{names[int(is_invalid.argmax())]!r}."
        )
    if not weights.any():
        raise ValueError("prior is zero for every hypothesis.")
    weights = weights / weights.max()
    return weights / weights.sum()
