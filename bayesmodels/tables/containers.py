"""Conversion of any table container to a pandas frame or a matrix with a model's columns."""

import functools
import os
import re
import warnings
from collections import Counter
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.labels import MAX_EXACT_INTEGER, Columns, format_labels, normalize_name

if TYPE_CHECKING:
    import polars_frame as pl

_UNNAMED = re.compile(r"Unnamed: \d+")
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


def to_pandas(data: Any) -> Any:
    """Convert Polars and Arrow frames and series to pandas; return anything else unchanged."""
    if isinstance(data, np.ndarray | pd.DataFrame | pd.Series | list) or sparse.issparse(data):
        return data
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"A lazy {type(data).__name__} holds no rows yet. Collect it first, or, for Dask, "
            "use bm.fit_partitions."
        )
    if isinstance(wrapped, nw.Series):
        return _restore_dtype(wrapped.to_pandas(), wrapped)
    if not isinstance(wrapped, nw.DataFrame):
        return data
    if wrapped.implementation.is_polars() and _has_uniform_numeric_dtype(data):
        # For a wide frame, the per-column overhead would exceed the cost of copying.
        return pd.DataFrame(data.to_numpy(), columns=data.columns, copy=False)
    frame = wrapped.to_pandas()
    converted_names = {name for name, dtype in frame.dtypes.items() if dtype.kind not in "iu"}
    for name, dtype in wrapped.schema.items():
        if name in converted_names and (dtype == nw.Categorical or dtype.is_integer()):
            converted = frame[name]
            if (restored := _restore_dtype(converted, wrapped[name])) is not converted:
                frame[name] = restored
    return frame


def _has_uniform_numeric_dtype(polars_frame: pl.DataFrame) -> bool:
    """Return whether one NumPy array can hold this Polars frame's values exactly."""
    dtype_names = " ".join({type(dtype).__name__ for dtype in polars_frame.dtypes})
    if re.fullmatch(r"U?Int\d\d?", dtype_names):
        return not any(polars_frame.null_count().row(0))
    return dtype_names in ("Float32", "Float64")


def _restore_dtype(converted: pd.Series, source: nw.Series[Any]) -> pd.Series:
    """Restore what conversion loses: integers in a column with nulls, and the level order."""
    if source.dtype.is_integer() and converted.dtype.kind == "f":
        exact = pd.arrays.ArrowExtensionArray(source.to_arrow())
        return pd.Series(exact, converted.index, name=converted.name)
    if source.dtype != nw.Categorical:
        return converted
    if source.implementation.is_polars():  # only its Enum declares an order
        return converted.cat.reorder_categories(converted.cat.categories.sort_values())
    return source.to_arrow().to_pandas().rename(converted.name)


def to_array(data: Any) -> Array:
    """Convert nested lists to an array, preserving large integers and numbers mixed with text."""
    if np.ma.isMaskedArray(data):
        return np.array(data.tolist(), dtype=object)
    starts_with_text = isinstance(data, list) and data and isinstance(data[0], str)
    array = np.asarray(data, dtype=object if starts_with_text else None)
    may_be_rounded = (
        isinstance(data, list | tuple)
        and array.dtype.kind == "f"
        and (np.abs(array) >= MAX_EXACT_INTEGER).any()
    )
    return np.asarray(data, dtype=object) if array.dtype.kind == "U" or may_be_rounded else array


def to_table(X: Any, fitted: Columns | None = None) -> Any:
    """Convert like `to_pandas`, and also dicts and one row or column of the `fitted` table."""
    X = to_pandas(X)
    if getattr(X, "ndim", None) == 2:
        return X
    if isinstance(X, dict):
        return pd.DataFrame(X if any(map(types.is_list_like, X.values())) else [X])
    if isinstance(X, list) and X and all(isinstance(row, dict | pd.Series) for row in X):
        return pd.DataFrame(list(map(dict, X)))
    if isinstance(X, pd.Series):
        return X.to_frame() if _is_column(X, fitted) else pd.DataFrame([X])
    if isinstance(X, list | np.ndarray) and fitted and len(fitted.names) == 1 == np.ndim(X):
        column = to_array(X)[:, None]
        return pd.DataFrame(column, columns=list(fitted.names)) if fitted.named else column
    return X


def _is_column(series: pd.Series, fitted: Columns | None) -> bool:
    """Return whether `series` is a column, as opposed to a row such as `X.iloc[0]`."""
    if fitted is None or fitted.names == (normalize_name(series.name),):
        return True
    if not fitted.names:
        return series.index.inferred_type != "string"
    if len(fitted.names) > 1 or (
        fitted.named and fitted.names[0] in map(normalize_name, series.index)
    ):
        return False
    # Text in its index may name other columns, and then the fitted one is absent.
    return not (isinstance(fitted.names[0], str) and series.index.inferred_type == "string")


def match_columns(
    X: Any, fitted: Columns | None, model_name: str
) -> tuple[pd.DataFrame | Matrix, Columns]:
    """Select the `fitted` columns of X: by name where both have names, otherwise by position."""
    names: tuple[Label, ...] = ()
    if not isinstance(X, pd.DataFrame):
        X = _read_array(X)
    elif not _is_only_numbered(X, fitted):
        X, columns = _select_columns(X, fitted)
        if fitted is None or fitted.named:
            return X, columns
        fitted.validate_order(columns)
        names = columns.names
    if fitted is None:
        return X, _create_numbered_columns(X.shape[1])
    if X.shape[1] != len(fitted.names):
        raise ValueError(
            f"X has {X.shape[1]} features, but {model_name} is expecting {len(fitted.names)} "
            "features as input."
        )
    _warn_of_positional_match(names, fitted, model_name or "the model")
    return X, fitted


def _warn_of_positional_match(names: tuple[Label, ...], fitted: Columns, model_name: str) -> None:
    """Give scikit-learn's warning if only one of the two tables has text column names."""
    if _are_text(fitted.names):
        message = (
            f"X does not have valid feature names, but {model_name} was fitted with feature names"
        )
    elif _are_text(names):
        message = f"X has feature names, but {model_name} was fitted without feature names"
    else:
        return
    warnings.warn(message, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def _are_text(names: tuple[Label, ...]) -> bool:
    return bool(names) and all(isinstance(name, str) for name in names)


def get_separator_hint(name: Label) -> str:
    """Return advice for a message if a table's only column name is an unsplit header."""
    if isinstance(name, str) and (separator := re.search(r"[;\t|,]", name)):
        return f" The file may have another separator: see pd.read_csv's sep={separator[0]!r}."
    return ""


@functools.lru_cache(
    maxsize=1
)  # for a large vocabulary, building the names takes as long as fitting
def _create_numbered_columns(column_count: int) -> Columns:
    return Columns(tuple(range(column_count)), named=False)


def _read_array(X: Any) -> pd.DataFrame | Matrix:
    array: Matrix = X if sparse.issparse(X) else to_array(X)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {array.shape}. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    if array.dtype.kind not in "biuf":
        return pd.DataFrame(array)
    if array.dtype.kind == "f" and array.dtype not in (np.float32, np.float64):
        array = array.astype(float)
    return array.tocsr() if sparse.issparse(array) else array


def _is_only_numbered(frame: pd.DataFrame, fitted: Columns | None) -> bool:
    """Return whether the columns are 0, 1, 2... and the fitted ones were not named by numbers."""
    if fitted is None or not frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return False
    return not (fitted.named and any(isinstance(name, int) for name in fitted.names))


def _select_columns(frame: pd.DataFrame, fitted: Columns | None) -> tuple[pd.DataFrame, Columns]:
    names = tuple(frame.columns.tolist())
    if fitted is not None and names == fitted.names:
        return frame, fitted
    names = tuple(map(normalize_name, names))
    position = {name: j for j, name in enumerate(names)}
    if len(position) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {format_labels(duplicates)}. Rename them.")
    if fitted is None or not fitted.named:
        fitted = Columns(
            tuple(n for n in names if not is_trailing_separator_column(n, frame, position[n])), True
        )
    if absent := [name for name in fitted.names if name not in position]:
        raise ValueError(f"X lacks columns that the model was fitted to: {format_labels(absent)}.")
    if fitted.names == names:
        return frame, fitted
    return frame.iloc[:, [position[name] for name in fitted.names]], fitted


def is_unnamed(name: Label) -> bool:
    """Return whether `name` is pandas' placeholder for a column without a header."""
    return isinstance(name, str) and bool(_UNNAMED.fullmatch(name))


def is_trailing_separator_column(name: Label, frame: pd.DataFrame, position: int) -> bool:
    """Return whether this is the empty column that a trailing comma leaves in a CSV file."""
    if not is_unnamed(name):
        return False
    if frame.iloc[:, position].notna().any():
        raise ValueError(
            f"Column {name!r} has no header in its file, so it is probably a saved row index. "
            "Read the file with index_col=0, or drop or rename the column."
        )
    return True
