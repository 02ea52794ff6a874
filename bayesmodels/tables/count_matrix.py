"""Dense or sparse blocks of counts and flags, for multinomial and Bernoulli features."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.columns import CodedColumn, create_infinity_error
from bayesmodels.tables.containers import to_pandas
from bayesmodels.tables.csr import Block, create_csr_view, sum_duplicates
from bayesmodels.tables.table import Reader, Table

_WORD = re.compile(r"(?i)\b(?!true\b|false\b)[^\W\d]{2}")


def validate_no_raw_text(X: Any) -> None:
    """Raise an error that recommends a vectorizer if the first row of X is only raw text."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return
    if not isinstance(X, np.ndarray | pd.DataFrame):
        frame = nw.from_native(X, pass_through=True)
        if (
            isinstance(frame, nw.DataFrame)
            and all(frame.shape)
            and not isinstance(frame.item(0, 0), str)
        ):
            return  # without converting the whole frame
        X = to_pandas(X)
    if isinstance(X, pd.DataFrame | pd.Series):
        X = X.iloc[:1].to_numpy()
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim):
        values = np.asarray(X[:1], dtype=object).ravel()
        if values.size and all(isinstance(value, str) and _WORD.search(value) for value in values):
            raise _create_text_error("X", values[0])


def _create_text_error(display_name: str, text: str) -> ValueError:
    return ValueError(
        f"{display_name} holds text, such as {text[:40]!r}, where numbers are needed. Count its "
        "words with a vectoriser, as in make_pipeline(CountVectorizer(), model), or, if the values "
        "are categories, use NaiveBayes."
    )


def _create_numeric_reader(table: Table, positions: Array) -> Reader:
    """Return `table.numbers(positions)`, or raise for a column of documents."""
    for position in positions if table.matrix is None else ():
        if isinstance(column := table.get_column(position), CodedColumn):
            for level in column.levels[:10]:
                if isinstance(level, str) and len(_WORD.findall(level)) > 2:
                    raise _create_text_error(table.get_display_name(position), level)
    return table.create_numeric_reader(positions)


def _get_values(block: Block) -> Array:
    return block.data if sparse.issparse(block) else block


def _replace_values(block: Block, values: Array) -> Block:
    if not sparse.issparse(block):
        return values
    if values is block.data:
        return block
    return create_csr_view(block.shape[1], block.indptr, block.indices, values)


def _validate_entries(
    table: Table, positions: Array, block: Block, is_invalid: Array, message: str
) -> None:
    """Raise an error that names the column and value of the first invalid entry, if any."""
    if not is_invalid.any():
        return
    first = int(is_invalid.argmax())
    value = _get_values(block).flat[first]
    index = block.indices[first] if sparse.issparse(block) else first % block.shape[1]
    display_name = table.get_display_name(positions[index])
    raise (
        create_infinity_error(display_name)
        if np.isinf(value)
        else ValueError(message.format(display_name, value))
    )


def _is_finite_and_not_negative(values: Array) -> bool:
    if values.dtype.kind != "f":
        return values.min(initial=0) >= 0
    # As unsigned integers, negative floats and NaN lie above infinity, so one pass finds all three.
    bits = f"u{values.itemsize}"
    return values.view(bits).max(initial=0) < np.array(np.inf, values.dtype).view(bits)


class Counts(NamedTuple):
    """An unvalidated block of integer or fractional counts. A missing value counts as 0."""

    block: Block
    table: Table
    positions: Array

    def get_validated_block(self) -> Block:
        """Return the block with duplicate entries summed, or raise for an invalid count."""
        block = sum_duplicates(self.block, self.table.matrix)
        if _is_finite_and_not_negative(values := _get_values(block)):
            return block
        message = "Negative values in data cannot be counts: {} holds {}."
        _validate_entries(
            self.table, self.positions, block, (values < 0) | np.isinf(values), message
        )
        return _replace_values(block, np.nan_to_num(values))

    def reduce_validated(
        self, reduce: Callable[[Block], Array], *, is_linear: bool = True
    ) -> Array:
        """Return `reduce(self.get_validated_block())`, usually in one pass over a sparse block.

        The result of `reduce` must contain NaN or infinity if an entry is negative, infinite or
        NaN.
        """
        if sparse.issparse(block := self.block) and block.dtype != bool:
            sums = reduce(block if is_linear else sum_duplicates(block, self.table.matrix))
            if np.isfinite(sums).all():
                return sums
        return reduce(self.get_validated_block())


def create_count_reader(table: Table, positions: Array) -> Callable[[slice], Counts]:
    """Create a reader of `Counts` blocks."""
    numbers = _create_numeric_reader(table, positions)
    return lambda rows: Counts(numbers(rows), table, positions)


class Flags(NamedTuple):
    """Boolean blocks. `is_missing` is None if no value is missing."""

    is_set: Block
    is_missing: Block | None


def create_flag_reader(
    table: Table, positions: Array, threshold: float | None, strict: Array
) -> Reader:
    """Create a reader of `Flags` blocks.

    Without a `threshold`, a value other than 0 or 1 is an error in the columns where `strict` is
    true, and is rounded to the nearer of the two elsewhere.
    """
    numbers = _create_numeric_reader(table, positions)
    if table.is_sparse and threshold is not None and threshold < 0:
        raise ValueError(f"binarize={threshold} would set every zero of a sparse table.")

    def read(rows: slice) -> Flags:
        block = sum_duplicates(numbers(rows), table.matrix)
        values = _get_values(block)
        if threshold is None:
            is_set = values == 1
            is_irregular = ~is_set & (values != 0)
        else:
            is_set, is_irregular = values > threshold, ~np.isfinite(values)
        if not is_irregular.any():
            return Flags(_replace_values(block, is_set), None)
        is_strict = strict[block.indices] if sparse.issparse(block) else strict
        is_missing = np.isnan(values)
        is_invalid = np.isinf(values) | (is_irregular & ~is_missing & is_strict)
        _validate_entries(
            table, positions, block, is_invalid, "{} must hold only 0 and 1, but holds {}."
        )
        is_set = values > 0.5 if threshold is None else is_set
        return Flags(_replace_values(block, is_set), _replace_values(block, is_missing))

    return read
