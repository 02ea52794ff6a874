"""Splits of a dataset into training and test rows."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import ArrayLike

from bayesmodels.core import settings
from bayesmodels.core.target import Dataset
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.rows import read_vector, validate_paired

type Split = tuple[Array, Array]
type CrossValidator = (
    int | sklearn.model_selection.BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
)
"""A number of folds, a scikit-learn splitter, or a list of (train, test) row indices."""

_DEFAULT_SIZE_COUNT = 8
_MIN_DEFAULT_SIZE = 5


def make_splits(
    dataset: Dataset, cv: Any, cv_groups: Any, repeats: int, rng: np.random.Generator
) -> list[Split]:
    """Return (train, test) row indices, for a number of folds, a splitter or a list of splits."""
    if (row_count := dataset.target.size) < 2:
        raise ValueError(f"Cross-validation needs at least 2 rows; got {row_count}.")
    settings.validate_integer(repeats, "repeats")
    if isinstance(cv, Integral):
        if cv_groups is not None:
            raise ValueError("cv_groups needs a splitter that uses it, such as cv=GroupKFold(5).")
        fold_count = min(settings.validate_integer(cv, "cv", minimum=2), row_count)
        return [
            split
            for _ in range(repeats)
            for split in _build_stratified_folds(dataset.strata, fold_count, rng)
        ]
    if repeats != 1:
        raise ValueError(
            f"repeats={repeats} needs cv to be a number. Use a repeated splitter instead."
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise TypeError(
            "cv must be a number of folds, a scikit-learn splitter, or a list of (train, test) "
            f"indices; got {cv!r}."
        )
    if isinstance(cv, sklearn.model_selection.PredefinedSplit):
        cv = cv.split()
    if not hasattr(cv, "split"):
        splits = [
            (_map_user_indices(dataset, train), _map_user_indices(dataset, test))
            for train, test in cv
        ]
    else:
        if cv_groups is not None:
            validate_paired(None, dataset.is_kept.size, cv_groups, "cv_groups", "X")
            index, rows = getattr(dataset.X, "index", None), _get_user_indices(dataset)
            if isinstance(index, pd.Index) and hasattr(cv_groups, "loc"):
                validate_paired(index, row_count, cv_groups.iloc[rows], "cv_groups", "X")
            cv_groups = read_vector(cv_groups, "cv_groups").to_numpy()[rows]
        splits = list(cv.split(dataset.container, dataset.target, cv_groups))
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give at least one split, each with training and test rows.")
    return splits


def _build_stratified_folds(
    strata: Array, fold_count: int, rng: np.random.Generator
) -> list[Split]:
    """Build shuffled, stratified folds. Unlike StratifiedKFold, accept classes of any size."""
    order = rng.permutation(strata.size)
    if strata.any():
        # NumPy sorts short integers by radix.
        shuffled = strata.astype(np.min_scalar_type(strata.max()))[order]
        order = order[np.argsort(shuffled, kind="stable")]
    folds = np.empty(strata.size, dtype=np.min_scalar_type(fold_count))
    for k in range(fold_count):
        folds[order[k::fold_count]] = k
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(fold_count)]


def _get_user_indices(dataset: Dataset) -> Array:
    """Return the index of each row in the user's table."""
    kept = np.flatnonzero(dataset.is_kept)
    return kept if dataset.source_indices is None else kept[dataset.source_indices]


def _map_user_indices(dataset: Dataset, rows: ArrayLike) -> Array:
    """Map indices in the user's table to all the rows that they became: none, one or several."""
    counts = np.bincount(_get_user_indices(dataset), minlength=dataset.is_kept.size)
    try:
        ends, counts = np.cumsum(counts)[np.asarray(rows)], counts[np.asarray(rows)]
    except IndexError as error:
        raise ValueError(f"cv must hold positions of rows: {error}.") from None
    return np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())


def resolve_training_sizes(sizes: Any, max_size: int) -> list[int]:
    """Return row counts in ascending order, from counts or from fractions of `max_size`."""
    if sizes is None:
        sizes = np.geomspace(
            min(_MIN_DEFAULT_SIZE, (max_size + 3) // 4), max_size, _DEFAULT_SIZE_COUNT
        )
        return np.unique(sizes.round().astype(int)).tolist()
    if not np.iterable(sizes) or not len(sizes := list(sizes)):
        raise ValueError(f"train_sizes must be a list of numbers of rows; got {sizes!r}.")
    if all(isinstance(size, Real) and 0 < float(size) <= 1 for size in sizes) and not all(
        isinstance(size, Integral) for size in sizes
    ):
        sizes = [max(round(size * max_size), 1) for size in sizes]
    counts = sorted({settings.validate_integer(size, "Each of train_sizes") for size in sizes})
    if counts[-1] > max_size:
        raise ValueError(
            f"train_sizes asks for {counts[-1]} rows, but cv leaves only {max_size} to train on."
        )
    return counts
