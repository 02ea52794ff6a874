"""K-fold cross-validation that fits each fold once and merges the fits for each split."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.base import clone

from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.comparison.splits import Split
from bayesmodels.core.model import Model
from bayesmodels.core.target import Dataset
from bayesmodels.runtime.arrays import Array

_MIN_ROWS_PER_MERGE = 200  # k folds need about k² merges; with fewer rows, fit directly


def iterate_merged_fits(
    model: Estimator, dataset: Dataset, splits: list[Split]
) -> Iterator[tuple[Model, Dataset] | None]:
    """Yield each split's fitted model and test dataset, or None where it must be fitted directly.

    None is yielded from the first split that is not part of a k-fold partition, or whose fit or
    merge raises a ValueError, as with a formula that has data-dependent transforms. A Pipeline has
    no `merge`, so all its splits yield None.
    """
    split_index = 0
    while split_index < len(splits):
        folds = (
            _find_leading_folds(splits[split_index:], dataset.target.size)
            if hasattr(model, "merge")
            else []
        )
        if not folds:
            break
        test_datasets = [dataset.take(rows) for rows in folds]
        try:
            fold_models = [_fit_clone(model, test) for test in test_datasets]
            for index, test in enumerate(test_datasets):
                training_models = fold_models[:index] + fold_models[index + 1 :]
                yield functools.reduce(lambda a, b: a.merge(b), training_models), test
                split_index += 1
        except ValueError:
            # One fold may be too small to fit. Any other error recurs in the direct fit.
            break
    yield from [None] * (len(splits) - split_index)


def _fit_clone(model: Estimator, dataset: Dataset) -> Model:
    fold_model = clone(model)
    model.target.fit(fold_model, dataset)
    return fold_model


def _find_leading_folds(splits: list[Split], row_count: int) -> list[Array]:
    """Return the test indices of the first k splits if they form a k-fold partition, or [].

    The result is also [] if k <= 2 or `row_count` is too small for merging to save time.
    """
    fold_count = int(np.searchsorted(np.cumsum([len(test) for _, test in splits]), row_count)) + 1
    if not 2 < fold_count <= len(splits) or row_count < _MIN_ROWS_PER_MERGE * fold_count**2:
        return []
    folds = [test for _, test in splits[:fold_count]]
    is_k_fold = all(_is_partition(parts, row_count) for parts in [folds, *splits[:fold_count]])
    return folds if is_k_fold else []


def _is_partition(parts: Sequence[Array], row_count: int) -> bool:
    """Return whether every row is in exactly one of `parts`."""
    is_seen = np.zeros(row_count, dtype=bool)
    for rows in parts:
        is_seen[rows] = True
    return sum(map(len, parts)) == row_count and bool(is_seen.all())
