"""What the checks need of a model: its predictive distribution of each row, at posterior draws."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels.diagnosis.columns import Column, encode_levels, read_columns
from bayesmodels.diagnosis.scores import MIN_PROBABILITY, Scores
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.core.model import Model
    from bayesmodels.core.row_arguments import RowKeywords
    from bayesmodels.core.target import Dataset, InputData
    from bayesmodels.runtime.types import Seed, VectorLike

MAX_ROWS = 20_000  # enough to detect the smallest misfit that is flagged
_PREDICTED_CELLS, _DRAW_COUNT_RANGE = 200_000, (32, 1000)
_CHECKED_CELLS, _MAX_CHECKED_DRAWS = 2000, 16
_MAX_CHECKED_CLASSES = 8
_MAX_REWEIGHTED_VARIANCE = 0.1  # of a row's log likelihood over the draws, on average


class Predictions(NamedTuple):
    """A model's predictions of some rows. Each array but `y` ends in the axes (draw, row).

    Attributes
    ----------
    y
        The outcome, or the index of the class.
    lower, upper
        The probability below the observation, and up to it. They are equal for a continuous y.
    means
        The expected outcome, or any value that increases with it.
    log_likelihood
        Of the observation.
    replicates
        New outcomes, unless y is a class.
    class_probabilities
        For classes without an order, their probabilities along a leading axis.
    """

    y: Array
    lower: Array
    upper: Array
    means: Array
    log_likelihood: Array
    replicates: Array | None = None
    class_probabilities: Array | None = None

    @classmethod
    def from_distribution(
        cls, y: Array, distribution: Any, rng: np.random.Generator
    ) -> Predictions:
        """Build the predictions from a frozen SciPy distribution with the axes (draw, row)."""
        upper = distribution.cdf(y)
        if hasattr(distribution.dist, "logpmf"):
            lower, logs = distribution.cdf(y - 1), distribution.logpmf(y)
        else:
            lower, logs = upper, distribution.logpdf(y)
        return cls(y, lower, upper, distribution.mean(), logs, distribution.rvs(logs.shape, rng))

    @classmethod
    def from_classes(cls, y: Array, probabilities: Array) -> Predictions:
        """Build the predictions of class indices `y`, from the axes (class, draw, row)."""
        probabilities = np.maximum(probabilities, MIN_PROBABILITY)
        indices = np.arange(len(probabilities))[:, None, None]
        lower = (probabilities * (indices < y)).sum(axis=0)
        upper = 1 - (probabilities * (indices > y)).sum(axis=0)
        logs = np.log((probabilities * (indices == y)).sum(axis=0))
        means = (probabilities * indices).sum(axis=0)
        return cls(y, lower, upper, means, logs, None, probabilities)


class Response(NamedTuple):
    """One outcome to check: y itself, or whether y is one class. The axes are (draw, row)."""

    scores: Scores
    means: Array


@dataclass(frozen=True)
class Residuals:
    """A model's predictions of the user's rows, or of a sample of `MAX_ROWS` of them.

    Attributes
    ----------
    rows
        The indices of the predicted rows in `dataset`.
    labels
        The user's index label, or position, of each row of `dataset`.
    is_fitted
        Whether `dataset` is what the model was fitted to, and not held out.
    draws
        All posterior draws, of which `predictions` uses some.
    """

    model: Model
    dataset: Dataset
    rows: Array
    labels: pd.Index
    is_fitted: bool
    draws: Values
    predictions: Predictions
    columns: list[Column]
    rng: np.random.Generator

    @classmethod
    def from_model(
        cls, model: Model, X: InputData, y: VectorLike | None, keywords: RowKeywords, seed: Seed
    ) -> Residuals:
        """Read the arguments of `fit`, and predict their rows."""
        rng, draws = np.random.default_rng(seed), model._get_diagnostic_draws()
        keywords = model._resolve_all_row_arguments(X, keywords)
        dataset = model._read_expanded_dataset(X, y, keywords)
        if (row_count := dataset.target.size) < 2:
            raise ValueError(f"A diagnosis needs at least 2 rows; got {row_count}.")
        is_fitted = model.is_fitted_to(dataset.X, dataset.y, **dataset.row_data)
        rows = np.sort(rng.choice(row_count, min(row_count, MAX_ROWS), replace=False))
        predictions = model._predict_at_draws(
            dataset.take(rows), select_draws(draws, rows.size, rng), rng, is_fitted=is_fitted
        )
        named = [value for value in keywords.values() if isinstance(value, str)]
        positions = np.flatnonzero(dataset.is_kept)
        if dataset.source_indices is not None:
            positions = positions[dataset.source_indices]
        if dataset.is_grouped:
            columns = (
                [] if dataset.y is None else [encode_levels("group", pd.Series(dataset.y[rows]))]
            )
        else:
            columns = read_columns(model, X, positions[rows], [*named, getattr(y, "name", None)])
        labels = (
            X.index[positions] if isinstance(X, pd.DataFrame | pd.Series) else pd.Index(positions)
        )
        return cls(model, dataset, rows, labels, is_fitted, draws, predictions, columns, rng)

    @functools.cached_property
    def quantile_residuals(self) -> Array:
        """The leave-one-out probability integral transform of each y, randomized if discrete.

        Where rows determine their own parameters, as in small groups, the draws cannot be
        reweighted. The transform at a single draw is then used, which is uniform too.
        """
        predictions = self.predictions
        logs = np.maximum(predictions.log_likelihood, -1e100)
        weights = special.softmax(-logs if self.is_fitted else 0 * logs, axis=0)
        if self.is_fitted and np.minimum(logs.var(axis=0), 1).mean() > _MAX_REWEIGHTED_VARIANCE:
            weights = np.eye(len(logs), 1)
        lower, upper = (weights * [predictions.lower, predictions.upper]).sum(axis=1)
        uniform = lower + (upper - lower) * self.rng.random(lower.size)
        return np.clip(uniform, MIN_PROBABILITY, 1 - MIN_PROBABILITY)

    def list_responses(self) -> list[Response]:
        """Return y's scores or, for classes without an order, those of each against the rest."""
        predictions, y = self.predictions, self.predictions.y

        def select(values: Array) -> Array:
            if not self.is_fitted:
                return values.mean(axis=0, keepdims=True)
            return values[: min(-(-_CHECKED_CELLS // y.size), _MAX_CHECKED_DRAWS)]

        if (probabilities := predictions.class_probabilities) is None:
            scores = Scores.from_cdf(select(predictions.lower), select(predictions.upper))
            return [Response(scores, select(predictions.means))]
        responses, class_count = [], _MAX_CHECKED_CLASSES if len(probabilities) > 2 else 1
        for index in np.argsort(-np.bincount(y))[:class_count]:
            means = select(probabilities[index])
            edges = np.clip(1 - means, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            scores = Scores.from_cdf(np.where(y == index, edges, 0), np.where(y == index, 1, edges))
            responses.append(Response(scores, means))
        return responses


def select_draws(draws: Values, row_count: int, rng: np.random.Generator) -> Values:
    """Return as many of the draws as suit a prediction of `row_count` rows, in random order."""
    count = np.clip(_PREDICTED_CELLS // max(row_count, 1), *_DRAW_COUNT_RANGE)
    indices = rng.permutation(max(map(len, draws.values()), default=0))[:count]
    return {name: values[indices] for name, values in draws.items()}
