"""Fitting and prediction for the regressions whose y is a class label."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.regression.estimator import Regression
from bayesmodels.regression.families.binomial import Binomial
from bayesmodels.regression.inputs import Block, Inputs, Observed
from bayesmodels.regression.prediction.classes import predict_log_probabilities
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.statistics.glm_rows import GlmRows
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate, Label, RowArgument, TableLike, VectorLike
from bayesmodels.tables.labels import LABEL_DIM, Levels, format_labels
from bayesmodels.tables.rows import Rows
from bayesmodels.targets.classifier import ClassPredictions


def _validate_several_classes(classes: Levels | None) -> None:
    if classes is not None and len(classes) < 2:
        raise UndefinedError(
            f"y holds only one class, {format_labels(classes.values)}, and a regression of classes "
            "needs two. Add rows of another, or list all in classes."
        )


class ClassRegression(ClassPredictions, Regression[GlmStatistics]):
    """A regression whose y is a class label, or a count of one of two classes in `trials`."""

    def _encode_classes(
        self, rows: Rows, classes: Iterable[Label] | None, is_refit: bool
    ) -> tuple[Levels, Array]:
        """Return the classes in the model's order, and each row's index among them."""
        return rows.encode_classes(classes)

    def _list_classes(
        self,
        X: TableLike,
        y: VectorLike | None,
        classes: Iterable[Label] | None,
        sample_weight: RowArgument | None,
        trials: RowArgument | None = None,
    ) -> Iterable[Label] | None:
        """Return the declared classes. One whose weights are all 0 stays, as ensembles expect."""
        if trials is not None:
            settings.validate_unused("counts of successes with trials", classes=classes)
        elif classes is None and sample_weight is not None:
            self._validate_settings()
            rows = self._create_reader((), is_fitted=False).read_rows(X, y, {}).rows
            return rows.encode_classes()[0].values
        return classes

    @override
    def _open_rows(
        self, observed: Observed, classes: Iterable[Label] | None = None, is_refit: bool = False
    ) -> GlmRows:
        if "trials" in observed.row_data:
            return super()._open_rows(observed)
        labels, indices = self._encode_classes(observed.rows, classes, is_refit)
        return GlmRows.from_observed(observed, indices, Binomial(), self._generate_seed(), labels)

    @override
    def _reduce(self, observed: Observed, **options: Any) -> GlmStatistics:
        return self._open_rows(observed, **options).reduce()

    @override
    def _complete_fit(self, statistics: GlmStatistics, observed: Observed) -> GlmStatistics:
        _validate_several_classes(statistics.classes)
        return super()._complete_fit(statistics, observed)

    @override
    def _fit_placeholders(
        self, X: TableLike | None, y: VectorLike | None, **row_data: RowArgument
    ) -> Self:
        model = super()._fit_placeholders(X, y, **row_data)  # whose placeholder y has one class
        classes = None
        if X is not None and self._has_response(X, y) and row_data.get("trials") is None:
            rows = self._create_reader((), is_fitted=False).read_rows(X, y, {}).rows
            labels = self._encode_classes(rows, None, True)[0]
            classes = labels if len(labels) > 1 else None
        return model._set_fit(
            dataclasses.replace(model._fit.statistics, classes=classes), model._fit.row_arguments
        )

    @cache_per_fit
    def _prior(self) -> Prior:
        _validate_several_classes(self._fit.statistics.classes)
        return super()._prior

    @property
    @override
    def _labels(self) -> Levels:
        return self._fit.statistics.classes or Levels((0, 1))

    @cache_per_fit
    def layout_(self) -> Layout:
        """Return the variables, with their dimensions and labels."""
        layout, labels = super().layout_, self._labels.values
        cutpoints = [f"{low}|{high}" for low, high in itertools.pairwise(labels)]
        coords = {LABEL_DIM: labels[1:], "cutpoint": cutpoints}
        used = {dim for dims in layout.dims.values() for dim in dims}
        added = {dim: build_coordinate(coords[dim]) for dim in used - layout.coords.keys()}
        return dataclasses.replace(layout, coords={**layout.coords, **added})

    @override
    def _read_y(self, observed: Observed) -> Array:
        if "trials" in observed.row_data or self._fit.statistics.classes is None:
            return super()._read_y(observed)
        if ((indices := self._find_class_indices(observed.rows)) < 0).any():
            raise ValueError(
                f"{observed.rows.display_name} holds a label that is not one of the fitted "
                f"classes, {format_labels(self._labels.values)}."
            )
        return indices

    def _predict_log_proba(self, inputs: Inputs, estimate: Estimate) -> Array:
        posterior, class_count = self._posterior, len(self._labels)

        def predict_block(block: Block, _: slice) -> Array:
            return predict_log_probabilities(posterior, block, estimate)

        return posterior.map_blocks(inputs, estimate, predict_block, class_count, 4 * class_count)

    @override
    def predict_interval(
        self,
        X: TableLike,
        prob: float = 0.95,
        *,
        of: Literal["outcome", "mean"] = "outcome",
        estimate: Estimate = "bayes",
        **row_data: RowArgument,
    ) -> pd.DataFrame:
        """Return a prediction interval of each row's outcome, or a credible interval of its mean.

        Parameters
        ----------
        X, prob, of, estimate, **row_data
            As in `LinearRegression`.

        Returns
        -------
        pandas.DataFrame
            The columns `lower` and `upper`. For ordered classes, an outcome's bounds are labels.
            For those and for three or more classes, the mean is each class's probability, and
            the class is a second level of the columns.
        """
        if not self._family.class_count:
            return super().predict_interval(X, prob, of=of, estimate=estimate, **row_data)
        q, inputs = np.array(settings.compute_tail_levels(prob)), self._read_inputs(X, row_data)
        posterior, names = self._posterior, ["lower", "upper"]
        if settings.validate_choice(of, "of", ("outcome", "mean")) == "outcome":
            if "cutpoint" not in self.layout_.coords:
                raise ValueError('Unordered classes have no interval. Pass of="mean".')
            cdf = np.exp(self._predict_log_proba(inputs, estimate)).cumsum(axis=1)
            indices = (cdf[:, :-1, None] < q).sum(axis=1)
            return pd.DataFrame(self._classes[indices], inputs.table.index, names)

        def predict_block(block: Block, _: slice) -> Array:
            if estimate == "bayes":
                return np.vstack(list(posterior.compute_mean_quantiles(block, q))).T
            return np.tile(posterior.predict_mean(block, estimate).T, 2)

        columns = pd.MultiIndex.from_product([names, pd.Index(self._classes, tupleize_cols=False)])
        bounds = posterior.map_blocks(inputs, estimate, predict_block, len(columns))
        return pd.DataFrame(bounds, inputs.table.index, columns)

    @override
    def predict_log_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Predict the log probability of each class.

        Parameters
        ----------
        X, estimate
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The log probabilities, in the order of `classes_`.
        """
        table, _ = self._create_reader(()).read_table(X, {})
        inputs = Inputs(
            table, self.design_, self._complete_row_data(Inputs(table, self.design_, {}))
        )
        return self._predict_log_proba(inputs, estimate)

    @override
    def log_predictive(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        *,
        estimate: Estimate = "bayes",
        **row_data: RowArgument,
    ) -> Array:
        """Return the log predictive probability of each row's label or count of successes.

        Parameters
        ----------
        X, y
            As in `fit`.
        estimate, **row_data
            As in `predict_interval`.

        Returns
        -------
        ndarray of shape (rows,)
            NaN for a row that `missing="drop"` excludes.
        """
        return Regression.log_predictive(self, X, y, estimate=estimate, **row_data)

    @override
    def score(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        trials: RowArgument | None = None,
    ) -> float:
        """Return the accuracy: the fraction of the trials that fall in the predicted class.

        Parameters
        ----------
        X, y, sample_weight, trials
            As in `fit`. A row argument defaults to the column that `fit` named.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        keywords = self._resolve_row_arguments(
            X, {"sample_weight": sample_weight}, ["sample_weight"]
        )
        observed = self._read_observed(
            X, y, {} if trials is None else {"trials": trials}, **keywords
        )
        successes, sizes = self._read_y(observed), self._family.get_size(observed.row_data)
        predicted = self._predict_log_proba(observed, "bayes").argmax(axis=1)
        weights = observed.rows.get_weights(slice(0, observed.row_count))
        correct = np.where(predicted, successes, sizes - successes)
        if self._family.class_count:
            correct = predicted == successes
        return float(weights @ correct / (weights * sizes).sum())
