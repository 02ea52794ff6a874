"""The columns along which residuals are checked, and their bins."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.containers import to_table
from bayesmodels.tables.labels import normalize_name

if TYPE_CHECKING:
    from bayesmodels.core.tabular import TabularModel
    from bayesmodels.core.target import InputData

MAX_COLUMNS = 200
_MIN_GROUP_COUNT = 8  # with fewer levels, a factor is a better term than a group effect
_EDGE_LEVELS = (0.04, 0.15, 0.35, 0.65, 0.85, 0.96)  # narrow at the ends, where curvature shows
_MIN_SIGNED_RANK = 0.7  # in sds of the rank, which leaves out the middle 40% of the rows


def compute_bins(values: Array, levels: tuple[float, ...] = _EDGE_LEVELS) -> Array:
    """Code numbers by bins with edges at these quantiles, or by value. NaN has its own bin."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if distinct.size <= len(levels) + 1:
        return codes
    middle_ranks = (counts.cumsum() - counts / 2) / counts[~np.isnan(distinct)].sum()
    return np.searchsorted([*levels, 1], middle_ranks)[codes]


class Column(NamedTuple):
    """A column at the diagnosed rows: numbers or, if it has `levels`, their codes."""

    name: Label
    values: Array
    levels: pd.Index | None
    is_used: bool
    """Whether the model reads the column."""

    @property
    def is_grouping(self) -> bool:
        """Whether the column has enough levels for a group term."""
        return self.levels is not None and len(self.levels) >= _MIN_GROUP_COUNT

    def compute_bins(self) -> Array:
        """Return an integer code for each row."""
        return compute_bins(self.values) if self.levels is None else self.values

    def compute_signs(self) -> Array:
        """Return -1 for a low number, 1 for a high one and 0 for the rest, or 1 for any level."""
        if self.levels is not None:
            return np.ones(self.values.size)
        ranks = pd.Series(self.values).rank(pct=True).to_numpy() - 0.5
        ranks = np.nan_to_num(ranks / np.nanstd(ranks))
        return np.sign(ranks) * (np.abs(ranks) > _MIN_SIGNED_RANK)


def encode_levels(name: Label, series: pd.Series, is_used: bool = True) -> Column:
    """Read a column as levels, of which a missing value is one."""
    try:
        codes, levels = pd.factorize(series, sort=True, use_na_sentinel=False)
    except TypeError:  # cells that cannot be hashed or sorted
        codes, levels = pd.factorize(series.astype(str), use_na_sentinel=False)
    return Column(name, codes, pd.Index(levels), is_used)


def _read_numbers(name: Label, series: pd.Series, is_used: bool) -> Column:
    return Column(name, series.to_numpy(float, na_value=np.nan), None, is_used)


def _read_unused_column(name: Label, series: pd.Series) -> Iterator[Column]:
    """Yield each reading of a column. Integers may be amounts, or the identifiers of groups."""
    is_numeric = series.dtype.kind in "iuf"
    if is_numeric:
        yield (numbers := _read_numbers(name, series, is_used=False))
        if (np.nan_to_num(numbers.values, posinf=0, neginf=0) % 1).any():
            return
    column = encode_levels(name, series, is_used=False)
    if np.unique(column.values).size < 0.9 * len(series) and (column.is_grouping or not is_numeric):
        yield column


def _is_counter(series: pd.Series) -> bool:
    """Return whether a column numbers the rows. It would only show whether they are sorted by y."""
    if series.dtype.kind not in "iu" or not series.is_unique:
        return False
    return series.is_monotonic_increasing or series.name == "rownames"  # as R exports them


def read_columns(
    model: TabularModel, X: InputData, rows: Array, excluded: Collection[object]
) -> list[Column]:
    """Read some `rows` of the user's `X`: the model's columns, then any that it omits."""
    design = getattr(model, "design_", None)
    fitted = design.columns if design else model._columns
    table = to_table(X, fitted)
    if isinstance(table, pd.DataFrame):
        frame = table.iloc[rows]
        excluded = [*excluded, *(name for name, values in table.items() if _is_counter(values))]
    elif sparse.issparse(table):
        frame = pd.DataFrame(sparse.csr_array(table)[rows][:, :MAX_COLUMNS].toarray())
    else:
        frame = pd.DataFrame(np.asarray(table)[rows, :MAX_COLUMNS]).infer_objects()
    names = list(map(normalize_name, frame.columns))
    if not set(fitted.names) <= set(names):  # the columns were matched by position
        names = list(fitted.names)
    responses = design.formula.response_columns if design and design.formula else ()
    excluded = {str(normalize_name(name)) for name in (*excluded, *responses)}
    used, unused = list[Column](), list[Column]()
    for name, (_, series) in zip(names, frame.items(), strict=False):
        if name in fitted.names:
            has_levels = design and (design.is_group_column(name) or design.get_column_levels(name))
            is_numeric = series.dtype.kind in "iuf" and not has_levels and series.nunique() > 2
            used.append((_read_numbers if is_numeric else encode_levels)(name, series, True))
        elif str(name) not in excluded:
            unused += _read_unused_column(name, series)
    return [column for column in used + unused if np.unique(column.values).size > 1][:MAX_COLUMNS]
