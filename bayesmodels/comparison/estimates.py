"""Cross-validation of plug-in estimates against the posterior predictive distribution."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesmodels.comparison import pipelines
from bayesmodels.comparison.folds import iterate_merged_fits
from bayesmodels.comparison.inputs import read_dataset
from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.comparison.scores import ScoreTotals, average_scores
from bayesmodels.comparison.splits import CrossValidator, Split, make_splits, resolve_training_sizes
from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.row_arguments import RowKeywords
from bayesmodels.core.target import Dataset, InputData, Loss
from bayesmodels.runtime.arrays import ESTIMATES, Array
from bayesmodels.runtime.progress import track_progress
from bayesmodels.runtime.types import RowArgument, Seed, VectorLike
from bayesmodels.targets.regression_classes import OrderedClasses


def compare_estimates(
    model: Estimator,
    X: InputData = None,
    y: VectorLike | None = None,
    cv: CrossValidator = 5,
    *,
    loss: Loss | None = None,
    prob: float = 0.95,
    repeats: int = 1,
    cv_groups: VectorLike | None = None,
    random_seed: Seed = 0,
    **keywords: RowArgument | None,
) -> pd.DataFrame:
    """Cross-validate "mle", "map", "mean" and "bayes" on the same held-out rows.

    Parameters
    ----------
    model : Model or Pipeline
        Any model, or a Pipeline that ends in one. Clones of it are fitted.
    X : table or array-like, optional
        The first argument of `fit`. A model that was fitted to counts of successes needs none.
    y : array-like, optional
        The second argument of `fit`, where it takes one.
    cv : int, splitter or list of (train, test) indices, default 5
        A number gives shuffled folds, stratified by class or by group.
    loss : str, callable or table, optional
        As in the model's `predict`. Adds the mean realised `cost`, its `cost_difference` from
        "bayes", and the paired standard error `cost_difference_se`.
    prob : float, default 0.95
        The probability of the predictive intervals.
    repeats : int, default 1
        How many times the folds are drawn, where `cv` is a number.
    cv_groups : array-like, optional
        The `groups` of a splitter such as `GroupKFold`.
    random_seed : int or numpy.random.Generator, default 0
        The same seed gives the same table.
    **keywords : array-like, float or str
        Row arguments of `fit`, such as `sample_weight` or `exposure`. A column that a fitted
        `model` named is the default. A row with an integer weight counts as that many rows.

    Returns
    -------
    pandas.DataFrame
        A row for each estimate, which is NaN if some training set does not determine it.
        `log_score` is the mean log predictive, and is -inf if `n_zero` rows had probability 0.
        `difference` is from "bayes", with the paired standard error `difference_se`. Classifiers
        add `accuracy`, `brier` and `calibration_error`; regressions `rmse`, `coverage` and
        `width`; rates `brier`. `n_rows` rows were scored: a regression skips a row whose level
        no training row has.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> table = bm.compare_estimates(bm.BetaBernoulli(2, 2), [1, 1, 1, 0], cv=4)
    >>> table["log_score"].round(2).to_dict()
    {'mle': -inf, 'map': -0.79, 'mean': -0.73, 'bayes': -0.73}
    """
    dataset, rng = _read_validation_data(model, X, y, keywords), np.random.default_rng(random_seed)
    validation = _Validation.from_model(model, dataset, loss, prob, rng)
    splits = make_splits(dataset, cv, cv_groups, repeats, rng)
    fits = iterate_merged_fits(validation.model, dataset, splits)
    steps = track_progress(splits, len(splits), "Cross-validating")
    return validation.build_table(map(validation.score_split, steps, fits, strict=True))


def learning_curve(
    model: Estimator,
    X: InputData = None,
    y: VectorLike | None = None,
    train_sizes: Iterable[float] | None = None,
    *,
    cv: CrossValidator = 5,
    loss: Loss | None = None,
    prob: float = 0.95,
    repeats: int = 1,
    cv_groups: VectorLike | None = None,
    random_seed: Seed = 0,
    **keywords: RowArgument | None,
) -> pd.DataFrame:
    """Compute the table of `compare_estimates` for each size of training set.

    Each split's training rows are shuffled once, and each size takes a prefix of them, so all
    sizes share their test rows. Small sizes are noisy: increase `repeats` to average more splits.

    Parameters
    ----------
    model, X, y
        As in `compare_estimates`.
    train_sizes : list of int or float, optional
        Row counts, or fractions of the smallest training set of `cv`. By default eight sizes,
        evenly spaced on a log scale.
    cv : int, splitter or list of (train, test) indices, default 5
        As in `compare_estimates`.
    loss : str, callable or table, optional
        As in the model's `predict`. Adds the mean realised `cost`.
    prob, repeats, cv_groups, random_seed, **keywords
        As in `compare_estimates`.

    Returns
    -------
    pandas.DataFrame
        The scores, indexed by (`size`, `estimate`).

    Examples
    --------
    >>> import bayesmodels as bm
    >>> curve = bm.learning_curve(bm.BetaBernoulli(), [1, 1, 0] * 10, train_sizes=[4, 20])
    >>> curve.index.unique("size").tolist()
    [4, 20]
    """
    dataset, rng = _read_validation_data(model, X, y, keywords), np.random.default_rng(random_seed)
    validation = _Validation.from_model(model, dataset, loss, prob, rng)
    splits = make_splits(dataset, cv, cv_groups, repeats, rng)
    sizes = resolve_training_sizes(train_sizes, min(len(train) for train, _ in splits))
    validation = validation._replace(min_defined_size=sizes[-1])
    shuffled = [(rng.permutation(train), test) for train, test in splits]
    steps = ((np.sort(train[:size]), test) for size in sizes for train, test in shuffled)
    results = map(
        validation.score_split, track_progress(steps, len(sizes) * len(splits), "Learning curve")
    )
    tables = {size: validation.build_table(next(results) for _ in splits) for size in sizes}
    next(results, None)  # lets the progress bar close
    return pd.concat(tables, names=["size"])


def _read_validation_data(
    model: Estimator, X: InputData, y: VectorLike | None, keywords: RowKeywords
) -> Dataset:
    """Read `X` independently of the fit. Without `X`, use rows with the fitted counts."""
    if X is None:
        return read_dataset(model, X, y, **keywords)
    final_model = pipelines.get_last_step(model)
    keywords = final_model._resolve_row_arguments(X, keywords)
    # A clone would read a named column that a keyword overrides as a feature.
    is_overridden = any(
        column is not None and not settings.equals_string(keywords[name], column)
        for name, column in final_model._row_arguments.items()
    )
    is_ordered = isinstance(final_model.target, OrderedClasses)  # `fit` may have got the order
    return read_dataset(model if is_overridden or is_ordered else clone(model), X, y, **keywords)


class _HeldOut(NamedTuple):
    """The rows that one split scored, and their score totals under each defined estimate."""

    rows: Array
    totals: dict[str, ScoreTotals]


class _Validation(NamedTuple):
    """An unfitted model, with the dataset and the scores of its cross-validation."""

    model: Estimator
    dataset: Dataset
    loss: Loss | None
    prob: float
    columns: list[str]
    min_defined_size: int = 0
    """Below this training size, an undefined posterior gives NaN instead of an error."""

    @classmethod
    def from_model(
        cls,
        model: Estimator,
        dataset: Dataset,
        loss: Loss | None,
        prob: float,
        rng: np.random.Generator,
    ) -> _Validation:
        settings.compute_tail_levels(prob)
        model, seed = clone(model), int(rng.integers(2**31))
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        score_names = pipelines.get_last_step(model).target.list_score_names(loss)
        columns = ["log_score", "difference", "difference_se", "n_zero", *score_names]
        columns += ["cost_difference", "cost_difference_se"] * ("cost" in columns)
        return cls(model, dataset, loss, prob, columns)

    def _fit_split(self, train: Array, test: Array) -> tuple[Model, Dataset] | None:
        """Return the last step fitted to the `train` rows, and the transformed `test` rows."""
        model = clone(self.model)
        final_model, dataset = pipelines.get_last_step(model), self.dataset.take(train)
        inputs = pipelines.fit_transformers(model, dataset.X, dataset.y)
        try:
            final_model.target.fit(final_model, dataset.replace_inputs(inputs))
        except ValueError:  # a few rows may not reach a formula's knots, or its reference level
            if train.size >= self.min_defined_size:
                raise
            return None
        dataset = self.dataset.take(test)
        return final_model, dataset.replace_inputs(pipelines.transform_inputs(model, dataset.X))

    def score_split(self, split: Split, fitted: tuple[Model, Dataset] | None = None) -> _HeldOut:
        """Fit to the training rows, unless `fitted` is given, and score the test rows."""
        train, test = split
        if not (fitted := fitted or self._fit_split(train, test)):
            return _HeldOut(test, {})
        final_model, dataset = fitted
        if not np.all(is_known := final_model.can_predict(dataset.X)):
            dataset, test = dataset.take(np.flatnonzero(is_known)), test[is_known]
        totals = {}
        for estimate in ESTIMATES if test.size else ():
            try:
                terms = final_model.target.score(
                    final_model, dataset, estimate, self.loss, self.prob
                )
                totals[estimate] = ScoreTotals.from_terms(terms)
            except UndefinedError as error:
                # A table of nothing but NaN would hide the cause.
                if estimate == "bayes" and train.size >= self.min_defined_size:
                    raise ValueError(f"In a training set of {train.size} rows: {error}") from None
        return _HeldOut(test, totals)

    def build_table(self, results: Iterable[_HeldOut]) -> pd.DataFrame:
        """Pool the results of the splits."""
        scored = [result for result in results if result.rows.size]
        rows = np.concatenate([result.rows for result in scored] or [np.zeros(0, dtype=int)])
        pooled = {
            estimate: ScoreTotals.from_parts([result.totals[estimate] for result in scored])
            for estimate in ESTIMATES
            if scored and all(estimate in result.totals for result in scored)
        }
        test_counts = np.bincount(rows)
        table = pd.DataFrame(
            [
                average_scores(pooled[e], pooled.get("bayes"), rows, test_counts)
                if e in pooled
                else {}
                for e in ESTIMATES
            ],
            pd.Index(ESTIMATES, name="estimate"),
            self.columns,
            dtype=float,
        )
        table.attrs["prob"] = self.prob
        return table.assign(n_rows=np.count_nonzero(test_counts))
