"""A regression's predictions along one column of a table, with the other columns held fixed."""

import functools
import inspect
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from bayesmodels.comparison import pipelines
from bayesmodels.comparison.inputs import read_dataset
from bayesmodels.comparison.pipelines import Estimator
from bayesmodels.core import settings
from bayesmodels.core.row_arguments import RowKeywords, repeat_row_indices
from bayesmodels.core.target import InputData
from bayesmodels.plots import canvas
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label, VectorLike
from bayesmodels.tables.containers import to_array, to_pandas
from bayesmodels.tables.labels import format_labels, format_suggestion, normalize_name

_MAX_ROWS = 3000
_MAX_DISCRETE_VALUES = 5
_PERCENTILES = (0.1, 0.5, 0.9)


class Profile:
    """The validated arguments of `plots.predictive`, with a random sample of the rows.

    Attributes
    ----------
    frame : pandas.DataFrame
        The sampled rows.
    y : ndarray or None
        Their outcomes.
    feature : label
        The column to vary.
    by : label or None
        The column with a curve for each of its values.
    exposure : float or None
        The median exposure, if the rows have one.
    is_censored : ndarray or None
        Whether each outcome is only a lower bound.
    group_column : str or None
        The names of the grouping columns, if the curve is that of a new group.
    fixes_others : bool
        Whether other columns are held fixed.
    y_name : str
        The name of the outcome.
    """

    class_index = 1
    """For a classifier, the index of the class whose probability is predicted."""

    def __init__(
        self,
        model: Estimator,
        X: Any,
        y: VectorLike | None,
        feature: Label,
        by: Label,
        keywords: RowKeywords,
    ) -> None:
        if X is None:
            raise ValueError("A regression keeps no rows, so its predictive plot needs X.")
        self._model, self.final_model = model, pipelines.get_last_step(model)
        self._design = self.final_model.design_
        self.is_probability = is_classifier(self.final_model)
        formula = self._design.formula
        self.y_name = (formula and formula.response_title) or getattr(y, "name", None) or "y"
        X, y, keywords = self._read_rows(X, y, keywords)
        X = X.tocsr() if sparse.issparse(X) else to_pandas(X)
        X = X.to_frame() if isinstance(X, pd.Series) else X
        self.is_named = isinstance(X, pd.DataFrame)
        X = X if self.is_named or sparse.issparse(X) else to_array(X)
        rows = np.random.default_rng(0).permutation(X.shape[0])[:_MAX_ROWS]
        sampled = X.iloc[rows] if self.is_named else X[rows]
        self.frame = pd.DataFrame(
            sampled.toarray() if sparse.issparse(sampled) else sampled
        ).infer_objects()
        self.y = None if y is None else (y / keywords.get("trials", 1))[rows]
        self.is_censored = keywords["event"][rows] == 0 if "event" in keywords else None
        self._exposures = keywords["exposure"][rows] if "exposure" in keywords else None
        self._medians = {
            name: float(np.nanmedian(values[rows]))
            for name, values in keywords.items()
            if name not in ("trials", *self.final_model._response_keywords)
        }
        self.exposure = self._medians.get("exposure")
        self._choose_columns(feature, by)
        fixed = [name for name in self._names if name not in (self.feature, self.by)]
        groups = list(filter(self._design.is_group_column, fixed))
        self.group_column = " and ".join(map(str, groups)) or None
        self._first_groups = {name: self.frame[name].iloc[0] for name in groups}
        for name in groups:  # the most frequent group need not be a typical one
            self.frame[name] = None
        self.fixes_others = len(groups) < len(fixed)

    def _read_rows(
        self, X: InputData, y: VectorLike | None, keywords: RowKeywords
    ) -> tuple[Any, Array | None, Values]:
        formula, present = self._design.formula, set(map(normalize_name, getattr(X, "columns", ())))
        has_response = formula and formula.response and set(formula.response_columns) <= present
        if y is not None or (has_response and self._model is self.final_model):
            dataset = read_dataset(self._model, X, y, **keywords)
            target = dataset.target
            if dataset.classes is not None:  # these rows may lack some of the model's classes
                target = np.array(self.final_model._labels.find_indices(dataset.classes.tolist()))[
                    target
                ]
            return dataset.container, target, dataset.row_data
        return self._read_without_target(X, keywords)

    def _read_without_target(self, X: Any, keywords: RowKeywords) -> tuple[Any, None, Values]:
        target_names = {"trials", *self.final_model._response_keywords}
        names = self.final_model._row_arguments.keys() - target_names
        keywords = self.final_model._resolve_row_arguments(X, keywords, names)
        accepted = inspect.signature(self.final_model.fit).parameters
        unknown = {name: value for name, value in keywords.items() if name not in accepted}
        settings.validate_unused(type(self.final_model).__name__, **unknown)
        X = X.tocsr() if sparse.issparse(X) else to_pandas(X)
        X = pd.DataFrame(X) if isinstance(X, dict) else X
        values = {
            name: np.broadcast_to(
                np.asarray(X[v] if isinstance(v, str) else v, float), np.shape(X)[0]
            )
            for name, v in keywords.items()
        }
        if (weights := values.pop("sample_weight", None)) is None:
            return X, None, values
        rows = repeat_row_indices(weights, X)
        return _safe_indexing(X, rows), None, {name: v[rows] for name, v in values.items()}

    def _choose_columns(self, feature: Label, by: Label) -> None:
        self._names = list(self.frame.columns)
        if hasattr(self._model, "feature_names_in_"):
            fitted = set(map(normalize_name, self._model.feature_names_in_))
            self._names = [
                name for name in self._names if normalize_name(name) in fitted
            ] or self._names
        if not self._design.columns.names:
            raise ValueError("The model has no column to draw its predictions along.")
        for argument, name in (("feature", feature), ("by", by)):
            if name is not None and name not in self._names:
                raise ValueError(
                    f"{argument} must be one of the columns {format_labels(self._names)}; got "
                    f"{name!r}." + format_suggestion(name, self._names)
                )
        others = [name for name in self._names if name != by]
        if not others or (by is not None and feature == by):
            raise ValueError(f"by must be another column than the one to vary; got {by!r}.")
        first = next(filter(self.is_number, others), others[0])
        self.feature, self.by = first if feature is None else feature, by

    def is_number(self, name: Label) -> bool:
        """Return whether the model reads the column `name` as numeric."""
        column, types = self.frame[name], pd.api.types
        has_levels = self._design.get_column_levels(
            normalize_name(name)
        ) or self._design.is_group_column(name)
        if has_levels and self._model is self.final_model:
            return False
        return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)

    def assign_curves(self) -> tuple[Array, list[Label]]:
        """Return the index of each row's nearest curve, and the curves' values of `by`."""
        column = self.frame[self.by]
        if self.is_number(self.by) and column.nunique() > _MAX_DISCRETE_VALUES:
            values = np.unique(column.dropna().quantile(_PERCENTILES, interpolation="nearest"))
            return np.abs(column.to_numpy(float)[:, None] - values).argmin(axis=1), values.tolist()
        indices, levels = pd.factorize(column, sort=True)
        canvas.validate_curve_count(self.by, len(levels))
        return indices, levels.tolist()

    @functools.cached_property
    def _typical_values(self) -> dict[Label, object]:
        return {
            name: cells.median() if self.is_number(name) else next(iter(cells.mode()), None)
            for name, cells in self.frame.items()
        }

    def build_rows(self, values: ArrayLike, level: object = None) -> pd.DataFrame:
        """Build typical rows with these `values` of the feature and this `level` of `by`."""
        varied = {self.feature: values} | ({} if self.by is None else {self.by: level})
        return pd.DataFrame(self._typical_values | varied)

    def _build_arguments(
        self, rows: pd.DataFrame, exposure: Array | float | None = None
    ) -> tuple[InputData, dict[str, float | Array]]:
        exposure = self.exposure if exposure is None else exposure
        inputs = pipelines.transform_inputs(self._model, rows if self.is_named else rows.to_numpy())
        return inputs, {} if exposure is None else {"exposure": exposure}

    def predict_mean(
        self, rows: pd.DataFrame, estimate: str = "bayes", exposure: Array | float | None = None
    ) -> Array:
        """Predict the expected outcome: for a classifier, the probability of its chosen class."""
        inputs, keywords = self._build_arguments(rows, exposure)
        if self.is_probability:
            return self.final_model.predict_proba(inputs, estimate=estimate)[:, self.class_index]
        return self.final_model.predict(inputs, estimate=estimate, loss="squared", **keywords)

    def draw_prior_means(self, rows: pd.DataFrame, size: int, rng: np.random.Generator) -> Array:
        """Draw the expected outcome from the prior, with the axes (draw, row)."""
        # Under the prior every group is a new one, and a label keeps the rows in the same group.
        rows, model = rows.copy(), self.final_model
        for name, label in self._first_groups.items():
            rows[name] = label
        inputs, keywords = self._build_arguments(rows)
        keywords |= {"trials": 1} if "trials" in model._row_arguments else {}
        block = model._read_inputs(inputs, keywords, needs_noise=False).read_all()
        means = cast("Any", model._posterior).draw_prior_means(block, size, rng)
        if means.ndim > 2:
            return means[self.class_index]
        return 1 - means if self.is_probability and not self.class_index else means

    def predict_interval(
        self, rows: pd.DataFrame, prob: float, of: str, estimate: str = "bayes"
    ) -> Array:
        """Predict the lower and upper bounds of a band."""
        inputs, mean_keywords = self._build_arguments(rows)
        keywords = {**(mean_keywords if of == "mean" else self._medians)}
        keywords |= {"trials": 1} if "trials" in self.final_model._row_keywords else {}
        bounds = self.final_model.predict_interval(
            inputs, prob, of=of, estimate=estimate, **keywords
        )
        if bounds.columns.nlevels > 1:  # a pair of columns for each class
            return bounds.to_numpy().reshape(len(bounds), 2, -1)[..., self.class_index].T
        is_complement = self.is_probability and self.class_index == 0
        return 1 - bounds.to_numpy().T[::-1] if is_complement else bounds.to_numpy().T

    def compute_adjusted_y(self, level: object = None) -> Array:
        """Adjust each y to typical values of the other columns. A class becomes 0 or 1."""
        assert self.y is not None
        if self.is_probability and len(self.final_model.classes_) > 2:
            return 1.0 * (self.y == self.class_index)
        if self.is_probability:
            return self.y if self.class_index else 1 - self.y
        typical_means = self.predict_mean(
            self.build_rows(self.frame[self.feature].to_numpy(), level)
        )
        fitted_means = self.predict_mean(self.frame, exposure=self._exposures)
        return (
            self.y - fitted_means + typical_means
            if self.final_model.has_identity_link_
            else self.y / fitted_means * typical_means
        )
