"""Ordinal regression."""

from collections.abc import Iterable
from typing import Literal, Self, override

from sklearn.utils import Tags

from bayesmodels.core.target import Dataset
from bayesmodels.regression.estimators.classes import ClassRegression
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.families.ordinal import Ordinal
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import (
    GroupPriorSetting,
    Label,
    PriorSetting,
    RowArgument,
    Seed,
    TableLike,
    VectorLike,
)
from bayesmodels.tables.labels import Levels, format_labels
from bayesmodels.tables.rows import Rows
from bayesmodels.targets.regression_classes import OrderedClasses


class OrdinalRegression(ClassRegression):
    """Regression of ordered classes, such as a Likert item, by cumulative logits.

    P(y <= k) = expit(threshold[k] - coef·x), so a positive coefficient favors the higher classes.
    The order is that of an ordered categorical dtype, of numbers, or of `classes` in `fit`. The
    model keeps its distinct rows.

    Parameters
    ----------
    formula, missing, prior_scale, prior_mean, group_prior, random_state
        As in `LogisticRegression`.
    intercept_prior : "auto" or tuple of float, default="auto"
        The mean and the sd of the log odds of exceeding the lowest class at x = 0, which is minus
        the first threshold. "auto" is as in `LogisticRegression`.
    gap_prior : tuple of float, default=(0.5, 2.0)
        The median of the lognormal prior of the gap between consecutive thresholds, and the sd of
        its log.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, from the lowest to the highest.
    threshold_ : ndarray of shape (classes - 1,)
        The thresholds' posterior means.
    coef_, feature_names_, prior_scale_, n_dropped_, sampler_, effective_draws_
        As in `LogisticRegression`.

    References
    ----------
    McCullagh (1980). Regression models for ordinal data. Journal of the Royal Statistical Society
    B 42, 109-142.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"dose": range(9), "pain": "high high mid high mid mid low mid low".split()}
    >>> model = bm.OrdinalRegression(formula="pain ~ dose")
    >>> model.fit(rows, classes=["low", "mid", "high"]).predict({"dose": [0, 5, 9]}).tolist()
    ['high', 'mid', 'low']
    """

    target = OrderedClasses()

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        gap_prior: tuple[float, float] = (0.5, 2.0),
        group_prior: GroupPriorSetting = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.intercept_prior = intercept_prior
        self.gap_prior = gap_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> Ordinal:
        if not isinstance(prior := settings["intercept_prior"], str) and prior[1] == float("inf"):
            raise ValueError(f"intercept_prior needs a finite sd for thresholds; got {prior!r}.")
        return Ordinal(2)

    @override
    def _select_family(self, settings: Settings, statistics: GlmStatistics) -> Family:
        if not statistics.design.intercept:
            raise ValueError("The thresholds replace the intercept: remove 0 or -1 from formula.")
        classes = statistics.classes or Levels((0, 1))
        if (classes.has_text or classes.order) and not {*classes.values} <= {*classes.order}:
            raise ValueError(
                "The parts of the data declare different orders of "
                f"{format_labels(classes.values)}. Give each the same classes."
            )
        return Ordinal(max(len(classes), 2))

    @override
    def _encode_classes(
        self, rows: Rows, classes: Iterable[Label] | None, is_refit: bool
    ) -> tuple[Levels, Array]:
        if classes is None and not is_refit and (previous := self._current_schema):
            classes = (previous.classes and previous.classes.order) or None
        return rows.encode_ordered_classes(classes)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # scikit-learn's test classes have no order
        return tags

    @override
    def _fit_placeholders(
        self, X: TableLike | None, y: VectorLike | None, **row_data: RowArgument
    ) -> Self:
        model = super()._fit_placeholders(X, y, **row_data)
        if model._fit.statistics.classes is None:
            raise ValueError("An unfitted OrdinalRegression needs y, to know its classes.")
        return model

    @override
    def _create_dataset(self, rows: Rows) -> Dataset:
        return self.target.read_dataset(rows, self._encode_classes(rows, None, False))

    @override
    def _describe_outcome(self) -> tuple[str, str]:
        return "log odds of a higher class", "probability"

    @property
    def threshold_(self) -> Array:
        """The thresholds' posterior means."""
        return self._posterior.compute_estimate("mean")["threshold"].copy()

    @override
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        classes: Iterable[Label] | None = None,
    ) -> Self:
        """Fit the model to a table of ordered labels.

        Parameters
        ----------
        X, y, sample_weight
            As in `LogisticRegression.fit`.
        classes : array-like, optional
            All labels, from the lowest to the highest. Text needs it, unless its dtype is ordered.

        Returns
        -------
        self
            The fitted model.
        """
        keywords = {"sample_weight": sample_weight}
        return self._fit_rows(X, y, keywords, classes=classes, is_refit=True)

    @override
    def partial_fit(  # scikit-learn's classifiers take `classes` third
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: Iterable[Label] | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Add rows to the fit. Only the first call needs `classes`.

        Parameters
        ----------
        X, y, classes, sample_weight
            As in `fit`.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.
        """
        return self._add_rows(X, y, {"sample_weight": sample_weight}, classes=classes)
