"""The prediction methods that all classifiers share."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bayesmodels import decisions
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.target import Loss
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate, RowArgument, TableLike, VectorLike
from bayesmodels.tables.labels import Levels, create_label_array
from bayesmodels.tables.rows import Rows


class ClassPredictions(ClassifierMixin, ABC):
    """The methods of a `TabularModel` that classifies. List it first among the bases.

    `predict_log_proba` must also accept a `Table` as `X`.
    """

    @property
    @abstractmethod
    def _labels(self) -> Levels:
        """The fitted classes, in order."""

    @abstractmethod
    def predict_log_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Predict the log probability of each class.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The log probabilities, in the order of `classes_`.
        """

    @cache_per_fit
    def _classes(self) -> Array:
        return create_label_array(self._labels.values)

    @property
    def classes_(self) -> Array:
        """The class labels, sorted, with their original types."""
        return self._classes.copy()

    def predict_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            "bayes" uses the posterior predictive; the others plug in that point estimate.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.predict_proba([["sun"]]).round(2)
        array([[0.33, 0.67]])
        """
        return np.exp(self.predict_log_proba(X, estimate=estimate))

    def predict(
        self, X: TableLike, *, estimate: Estimate = "bayes", loss: Loss | None = None
    ) -> Array:
        """Predict the most probable class, or the action with the lowest expected loss.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predict_proba`.
        loss : DataFrame or array-like of shape (actions, classes), optional
            The loss of each action under each true class; see `bayesmodels.decide`.

        Returns
        -------
        ndarray of shape (rows,)
            The classes or, given `loss`, the actions.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.predict([["rain"], ["sun"]]).tolist()
        ['bus', 'walk']
        """
        if loss is None:
            indices = self._predict_class_indices(X, estimate)
            return self._classes[indices]
        proba = self.predict_proba(X, estimate=estimate)
        classes = pd.Index(self._classes, tupleize_cols=False)
        return decisions.decide(pd.DataFrame(proba, columns=classes), loss).to_numpy()

    def log_predictive(self, X: TableLike, y: VectorLike, *, estimate: Estimate = "bayes") -> Array:
        """Compute the log predictive probability of each row's label.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The labels.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows,)
            The log probabilities; -inf for a label that is not in `classes_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.log_predictive([["sun"]], ["walk"]).round(2)
        array([-0.41])
        """
        rows = self._read_scored_rows(X, y)
        indices = self._find_class_indices(rows)
        return np.where(
            indices < 0, -np.inf, self._predict_label_log_proba(rows.table, indices, estimate)
        )

    def score(self, X: TableLike, y: VectorLike, sample_weight: RowArgument | None = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The labels.
        sample_weight : array-like, float or str, optional
            The frequency of each row, or the name of its column. A column that `fit` named is
            the default. Required if `fit` got an array: 1 counts each row once.

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.score([["sun"], ["sun"]], ["walk", "bus"], sample_weight=[3, 1])
        0.75
        """
        keywords = self._resolve_row_arguments(X, {"sample_weight": sample_weight})
        rows = self._read_scored_rows(X, y, **keywords)
        is_correct = self._predict_class_indices(rows.table, "bayes") == self._find_class_indices(
            rows
        )
        return float(np.average(is_correct, weights=rows.weights))

    def _find_class_indices(self, rows: Rows) -> Array:
        """Return each row's index among the fitted classes, or -1."""
        labels, indices = rows.encode_classes()
        return np.array(self._labels.find_indices(labels.values), dtype=np.int32)[indices]

    # With many classes, override these two to avoid storing every class's probability.

    def _predict_class_indices(self, X: TableLike, estimate: Estimate) -> Array:
        return self.predict_proba(X, estimate=estimate).argmax(axis=1)

    def _predict_label_log_proba(self, X: TableLike, indices: Array, estimate: Estimate) -> Array:
        return self.predict_log_proba(X, estimate=estimate)[np.arange(indices.size), indices]
