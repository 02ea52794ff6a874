"""Conversion of one column of a user's table to numbers or to coded levels."""

import itertools
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import (
    BOOLEAN_TEXT,
    MAX_EXACT_INTEGER,
    Levels,
    normalize_name,
    to_python_scalar,
)

_NUMERIC_DTYPES = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TEMPORAL_DTYPES = {"datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period"}
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥฿₠-⃀])"
_UNIT = rf"(?:{_CURRENCY}|[%KkMm])?"
_NUMERAL = rf"[-+−(<>~]?\s*{_CURRENCY}?\s*[-−]?[.,]?\d[\d\s.,'’]*(?:[eE][-+]?\d+)?\s*{_UNIT}\)?"
_MEASUREMENT = rf"(?:[A-Z]{{3}} )?{_NUMERAL}(?!(?:st|nd|rd|th)$)(?:°|[^\W\d_])*(?:[/.²³]\w*)?"
_MAX_LEVELS_WITH_UNITS = 10  # "36 months" and "60 months" are levels, and so are a few times
_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DATE_FORMATS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    rf"\d\d?[-/ ]?{_MONTH}[-/ ,]*\d\d(?:\d\d)?",
    rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}",
)
_DATE = rf"(?:[A-Za-z]+day, |[A-Za-z]{{3}}, )?(?:{'|'.join(_DATE_FORMATS)})(?:,?[ T]\d.*)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_MISSING_MARKER = r"(?i)[-?.*–—]+|n\.?/?a\.?|nan|null|none|missing|unknown|#\S+"
_MAX_INSPECTED_LEVELS = 1000
_FACTORIZE_SIZE_HINT = 1024  # by default pandas allocates a hash table entry for every row
_MIN_PARALLEL_ROWS = 2**19


class CodedColumn(NamedTuple):
    """A column of labels: row i holds `levels[codes[i]]`, or is missing where the code is -1."""

    codes: Array
    levels: Sequence[Label]
    declared: bool = False
    has_blanks: bool = False
    raw_labels: Sequence[Label] = ()
    """The distinct values before normalization."""
    is_ordered: bool = False
    """Whether a categorical dtype declared the order of `levels`."""


type Column = Array | CodedColumn
"""Numbers, with NaN for missing values, or coded labels."""


def normalize_level(value: Label) -> Label:
    """Return the canonical level of a value: text is trimmed, and 1.0 becomes 1."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, int | tuple):
        return to_python_scalar(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return normalize_name(str(value))


def read_column(
    series: pd.Series, display_name: str, normalize: Callable[[Label], Label] = normalize_level
) -> Column:
    """Read a column of any dtype. `normalize` maps each distinct value to its level."""
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.type is pd.CategoricalDtype.type:
        series = series.array.__arrow_array__().to_pandas()
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.tolist()
        column = _normalize_levels(series.array.codes, levels, normalize, declared=True)
        return column._replace(is_ordered=bool(dtype.ordered))
    inferred_dtype = types.infer_dtype(series, skipna=True)
    if inferred_dtype in _TEMPORAL_DTYPES or dtype.kind in "mM":
        raise _create_date_error(display_name, series.dropna().head(1).tolist())
    if inferred_dtype == "complex":
        raise ValueError(f"Complex data not supported: {display_name} holds complex numbers.")
    if inferred_dtype in _NUMERIC_DTYPES and normalize is normalize_level:
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
        # Conversion to float would merge large identifiers.
        is_large = np.abs(numbers) >= MAX_EXACT_INTEGER
        if inferred_dtype == "floating" or not is_large.any() or np.isinf(numbers).any():
            return numbers
    return factorize_column(series, display_name, normalize)


def has_dates(series: pd.Series) -> bool:
    """Return whether the values are dates, durations or periods, which can only be labels."""
    return series.dtype.kind in "mM" or types.infer_dtype(series) in _TEMPORAL_DTYPES - {"time"}


def has_inexact_labels(series: pd.Series) -> bool:
    """Return whether `read_column` would reject the values or change their type."""
    if series.empty or isinstance(series.iloc[0], str):  # saves two passes over a column of text
        return False
    return has_dates(series) or types.infer_dtype(series) in ("boolean", "decimal")


def factorize_column(
    series: pd.Series, display_name: str, normalize: Callable[[Label], Label] = normalize_level
) -> CodedColumn:
    """Encode each distinct value as a level, without converting it to a number first."""
    try:
        codes, uniques = _factorize(series)
    except TypeError as error:
        raise TypeError(
            f"{display_name} has a cell that is not one value ({error}): each argument must be a "
            "string or a number."
        ) from None
    return _normalize_levels(
        codes, [to_python_scalar(value) for value in uniques.tolist()], normalize, declared=False
    )


def read_labels(series: pd.Series, display_name: str) -> CodedColumn:
    """Read a column of any dtype, dates included, as levels."""
    if has_inexact_labels(series):
        return factorize_column(series, display_name)
    return convert_to_coded(read_column(series, display_name), display_name)


def _factorize(series: pd.Series) -> tuple[Array, pd.Index]:
    """Run `pd.factorize`, in parallel for long Arrow string columns, which release the GIL."""
    if series.size < _MIN_PARALLEL_ROWS or not isinstance(series.array, pd.arrays.ArrowStringArray):
        return pd.factorize(series)

    texts = series.array.__arrow_array__()
    blocks = map_blocks(lambda rows: texts[rows].dictionary_encode().chunks, len(texts), 1)
    coded = pa.chunked_array([chunk for chunks in blocks for chunk in chunks]).unify_dictionaries()
    uniques = pd.Index(coded.chunk(0).dictionary.to_pandas())
    codes = [
        (c.indices.fill_null(-1) if c.null_count else c.indices).to_numpy() for c in coded.chunks
    ]
    return np.concatenate(codes, dtype=np.min_scalar_type(-len(uniques) - 1)), uniques


def _normalize_levels(
    codes: Array, raw_labels: list[Label], normalize: Callable[[Label], Label], declared: bool
) -> CodedColumn:
    indices: dict[Label, int] = {}
    new_codes = [
        -1
        if isinstance(level, str) and not level.strip()
        else indices.setdefault(level, len(indices))
        for level in map(normalize, raw_labels)
    ]
    code_dtype = np.min_scalar_type(-len(indices) - 1)
    if len(indices) < len(raw_labels):
        codes = np.array([*new_codes, -1], dtype=code_dtype)[codes]
    return CodedColumn(
        codes.astype(code_dtype, copy=False), list(indices), declared, -1 in new_codes, raw_labels
    )


def _create_date_error(display_name: str, example: list[Label]) -> ValueError:
    return ValueError(
        f"{display_name} holds dates or times ({', '.join(map(str, example))}). Derive numbers or "
        "levels from them, such as the year or the weekday, or drop the column. In a formula, "
        "C(column) gives a level for each date."
    )


def _parse_numbers(levels: Sequence[Label]) -> Array:
    cells = [BOOLEAN_TEXT.get(v.lower(), v) if isinstance(v, str) else v for v in levels]
    return pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").to_numpy(dtype=float)


def convert_to_numbers(column: Column, display_name: str) -> Array:
    """Convert a column to numbers, or raise an error that shows a non-numeric value."""
    if not isinstance(column, CodedColumn):
        return column
    numbers = _parse_numbers(column.levels)
    if (unparsed := np.flatnonzero(np.isnan(numbers))).size:
        raise ValueError(
            f"{display_name} must hold numbers, but holds {column.levels[int(unparsed[0])]!r}. "
            "If it was read from a file, see pd.read_csv's na_values, decimal and thousands."
        )
    return np.append(numbers, np.nan)[column.codes]


def convert_to_coded(
    column: Column, display_name: str, normalize: Callable[[Label], Label] = normalize_level
) -> CodedColumn:
    """Convert a column to levels, one for each distinct number."""
    if isinstance(column, CodedColumn):
        return column
    codes, uniques = pd.factorize(column, size_hint=_FACTORIZE_SIZE_HINT)
    if np.isinf(uniques).any():
        raise create_infinity_error(display_name)
    return _normalize_levels(codes, uniques.tolist(), normalize, declared=False)


def create_infinity_error(display_name: str) -> ValueError:
    """Create the error for a column that contains an infinite value."""
    return ValueError(f"{display_name} contains infinity. Replace it with a finite number.")


def infer_column_kind(
    column: Column, display_name: str, *, digits_are_levels: bool = False
) -> Column:
    """Return a text column as levels or numbers; raise for misread numbers and for dates."""
    if not isinstance(column, CodedColumn) or column.declared:
        return column
    if not column.levels:
        return np.full(column.codes.size, np.nan)
    if not digits_are_levels and all(isinstance(level, int | float) for level in column.levels):
        return convert_to_numbers(column, display_name)
    texts = [str(level) for level in column.levels[:_MAX_INSPECTED_LEVELS]]
    if not any(character.isdigit() for text in texts for character in text):
        return column
    texts = list(itertools.filterfalse(re.compile(_MISSING_MARKER).fullmatch, texts))
    has_many_levels = len(texts) > _MAX_LEVELS_WITH_UNITS
    date_pattern = re.compile(f"{_DATE}|{_TIME}" if has_many_levels else _DATE)
    if 2 * len(dates := list(filter(date_pattern.fullmatch, texts))) > len(texts):
        raise _create_date_error(display_name, [dates[0]])
    number_pattern = re.compile(_MEASUREMENT if has_many_levels else _NUMERAL)
    if texts and 2 * len(list(filter(number_pattern.fullmatch, texts))) <= len(texts):
        return column
    unparsed = np.isnan(_parse_numbers(column.levels))
    if not unparsed.any() and (column.has_blanks or digits_are_levels):
        # pandas read these numbers as text only because some values are whitespace.
        return convert_to_numbers(column, display_name) if column.has_blanks else column
    raise ValueError(
        f"{display_name} looks like numbers that were read as text, such as "
        f"{column.levels[int(unparsed.argmax())]!r}. Convert it (see pd.read_csv's na_values, "
        'decimal and thousands), or, if these are levels, say so with .astype("category").'
    )


def validate_added_levels(
    column: CodedColumn, previous: Levels, display_name: str, digits_are_levels: bool
) -> None:
    """Raise if the new levels and the `previous` ones together look like numbers or dates."""
    added = [level for level in column.levels if level not in previous.index_by_value]
    is_declared = previous.declared or column.declared
    if added and not is_declared and len(previous) + len(added) > _MAX_LEVELS_WITH_UNITS:
        combined = CodedColumn(column.codes[:0], [*added, *previous.values])
        infer_column_kind(combined, display_name, digits_are_levels=digits_are_levels)


def get_missing_mask(column: Column) -> Array:
    """Return the mask of the missing values."""
    return column.codes < 0 if isinstance(column, CodedColumn) else np.isnan(column)


def take_rows(column: Column, rows: Array) -> Column:
    """Return the selected `rows` of a column."""
    return (
        column._replace(codes=column.codes[rows])
        if isinstance(column, CodedColumn)
        else column[rows]
    )
