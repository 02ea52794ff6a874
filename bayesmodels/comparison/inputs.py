"""The rows of a model or a Pipeline, validated once so that they can be split by index."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from bayesmodels.comparison.pipelines import Estimator, get_last_step, is_pipeline, takes_table
from bayesmodels.core.target import Dataset, InputData, Target
from bayesmodels.runtime.types import RowArgument, VectorLike
from bayesmodels.tables.containers import to_array, to_pandas
from bayesmodels.tables.labels import Columns, create_label_array
from bayesmodels.tables.rows import read_rows
from bayesmodels.tables.table import Table


def read_dataset(
    model: Estimator, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
) -> Dataset:
    """Read the arguments of `fit` as this model or Pipeline would, repeating weighted rows."""
    final_model = get_last_step(model)
    X = cast("sparse.sparray", X).tocsr() if sparse.issparse(X) else X
    if not (is_pipeline(model) and takes_table(final_model)):
        return final_model._read_expanded_dataset(X, y, keywords)
    keywords = final_model._resolve_row_arguments(
        None, keywords
    )  # the last step's columns are not X's
    sample_weight = keywords.pop("sample_weight", None)
    if keywords:
        raise TypeError(f"A Pipeline cannot be given {', '.join(keywords)}. Use a formula instead.")
    return read_raw_dataset(final_model.target, X, y, type(final_model).__name__, sample_weight)


def read_raw_dataset(
    target: Target,
    X: InputData,
    y: VectorLike | None,
    model_name: str,
    sample_weight: RowArgument | None = None,
) -> Dataset:
    """Read y, and leave X unconverted, only dropping blank rows and repeating weighted ones."""
    if isinstance(sample_weight, str):
        raise TypeError(
            f"sample_weight={sample_weight!r} names a column, which the estimator would also read "
            "as a feature. Pass the weights themselves."
        )
    rows = read_rows(
        None if X is None else _build_presence_table(X), y, sample_weight, model=model_name
    )
    inputs = X if rows.selected_indices is None else _safe_indexing(X, rows.selected_indices)
    return target.read_dataset(rows).replace_inputs(inputs).expand_weights()


def _build_presence_table(X: Any) -> Table:
    """Build a table that marks the blank rows of a Pipeline's input, such as documents."""
    data = to_pandas(X)
    if sparse.issparse(data):
        return Table.read(data)
    index = X.index if isinstance(X, pd.Series | pd.DataFrame) else None
    if not isinstance(data, np.ndarray | pd.Series | pd.DataFrame):
        # In a NumPy string array, every document would use the memory of the longest.
        data = create_label_array(data) if len(data) and np.ndim(data[0]) == 0 else to_array(data)
    frame = pd.DataFrame(data, copy=False)
    has_cell = (frame.notna() & (frame != "")).any(axis=1).to_numpy(dtype=bool)
    return Table(np.where(has_cell, 1.0, np.nan)[:, None], Columns((0,), named=False), index)
