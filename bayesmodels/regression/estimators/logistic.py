"""Logistic regression."""

import dataclasses
from collections.abc import Iterable
from typing import Literal, Self, override

import numpy as np

from bayesmodels.core.model import Model
from bayesmodels.core.settings import validate_choice
from bayesmodels.core.target import Dataset
from bayesmodels.regression.estimators.classes import ClassRegression
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.families.beta_binomial import BetaBinomial
from bayesmodels.regression.families.binomial import Binomial
from bayesmodels.regression.families.multinomial import Multinomial
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.types import (
    GroupPriorSetting,
    Label,
    PriorSetting,
    RowArgument,
    Seed,
    TableLike,
    VectorLike,
)
from bayesmodels.targets.regression_classes import RegressionClasses


class LogisticRegression(ClassRegression):
    """Logistic regression of two or more classes, or of successes in a number of trials.

    The log odds of `classes_[1]` are `intercept + coef·x`, with normal priors. With three or more
    classes, each has its own log odds against `classes_[0]`, and no prediction depends on which
    class that is. X is read as in `LinearRegression`. The model keeps its distinct rows.

    Parameters
    ----------
    noise : {"auto", "binomial", "beta_binomial"}, default="auto"
        With `trials`, whether the probability varies between rows of equal x. "auto" is
        beta-binomial if more rows have several trials than the model has coefficients.
    formula : str, optional
        Such as "bought ~ age * region". With a response in it, y is left out.
    missing : {"error", "drop"}, default="error"
        Whether a missing cell is an error, or excludes its row.
    prior_scale : {"auto", "evidence"}, float, array-like or mapping, default="auto"
        The coefficients' prior sd, in log odds per unit of the column; `numpy.inf` is flat. "auto"
        is weakly informative and free of units. "evidence" is a shrinkage prior whose scale the
        marginal likelihood selects, which "auto" also uses below 1.25 rows for each feature.
    prior_mean : float, array-like or mapping, default=0
        The coefficients' prior mean.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    intercept_prior : "auto" or tuple of float, default="auto"
        The mean and the sd of the intercept at x = 0; an infinite sd is flat. "auto" is centered
        on the overall log odds, with the sd 10, at the columns' medians.
    dispersion_prior : tuple of float, default=(0.01, 3.0)
        The median of the beta-binomial dispersion's lognormal prior, and the sd of its log. Two
        trials of a row have the correlation `dispersion / (1 + dispersion)`.
    group_prior : tuple or "auto", default="auto"
        For a formula with group terms, such as `(1 | subject)`: the (df, scale) of `group_sd`'s
        half-Student-t. "auto" is (4, 2.5), divided for a slope by the sd of its column.
    random_state : int, numpy.random.Generator or None, default=0
        The seed of the draws behind `summary` and the predictions.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels.
    coef_ : ndarray of shape (features,) or (classes - 1, features)
        The coefficients' posterior means.
    intercept_ : float or ndarray of shape (classes - 1,)
        The intercept's posterior mean.
    feature_names_ : list
        The name of each coefficient's feature.
    prior_scale_ : pandas.Series
        Each coefficient's prior sd.
    n_dropped_ : int
        As in `LinearRegression`.
    sampler_ : str
        The algorithm of the reference posterior's draws.
    effective_draws_ : float
        Their effective sample size.

    References
    ----------
    Gelman, Jakulin, Pittau and Su (2008). A weakly informative default prior distribution for
    logistic and other regression models. Annals of Applied Statistics 2, 1360-1383.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"dose": [1, 2, 3, 4, 5, 6], "cured": ["no", "no", "yes", "no", "yes", "yes"]}
    >>> model = bm.LogisticRegression(formula="cured ~ dose").fit(rows)
    >>> model.predict({"dose": [1, 6]}).tolist()
    ['no', 'yes']
    """

    target = RegressionClasses()
    _row_keywords = Binomial.row_arguments

    def __init__(
        self,
        noise: Literal["auto", "binomial", "beta_binomial"] = "auto",
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        dispersion_prior: tuple[float, float] = (0.01, 3.0),
        group_prior: GroupPriorSetting = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.noise = noise
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.dispersion_prior = dispersion_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> Binomial:
        validate_choice(settings["noise"], "noise", ("auto", "binomial", "beta_binomial"))
        return Binomial()

    @override
    def _select_family(self, settings: Settings, statistics: GlmStatistics) -> Family:
        class_count = len(statistics.classes or ())
        if class_count > 1 and settings["noise"] == "beta_binomial":
            raise ValueError('noise="beta_binomial" needs counts of successes, with trials=.')
        if class_count > 2:
            return Multinomial(class_count)
        if settings["noise"] == "auto":  # a residual degree of freedom estimates the dispersion
            design, outcomes = statistics.design, statistics.get_outcomes(Binomial())
            row_count = np.sum(outcomes.weights * (Binomial().get_size(outcomes.row_data) > 1))
            has_residual = row_count > design.feature_indices.size + design.intercept
            return BetaBinomial() if has_residual else Binomial()
        return BetaBinomial() if settings["noise"] == "beta_binomial" else Binomial()

    @override
    def _match_rivals(self, rivals: Iterable[Model]) -> Self:
        """Use binomial noise if a rival has to; else the dispersion would absorb its effects."""
        models = [model for model in rivals if isinstance(model, LogisticRegression)]
        chosen = {model._family for model in models if model._fit.settings["noise"] == "auto"}
        if self._fit.settings["noise"] != "auto" or len(chosen) == 1:
            return self
        model = self._copy_with_fitted_settings().set_params(noise="binomial")
        return model._set_fit(self._fit.statistics, self._fit.row_arguments)

    @override
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        trials: RowArgument | None = None,
        classes: Iterable[Label] | None = None,
    ) -> Self:
        """Fit the model to a table of labels, or of counts of successes.

        Parameters
        ----------
        X : table of shape (rows, columns)
            As in `LinearRegression.fit`.
        y : array-like of shape (rows,), optional
            Labels or, with `trials`, counts of successes; unless the formula has a response.
        sample_weight : array-like of shape (rows,), float or str, optional
            As in `LinearRegression.fit`.
        trials : array-like of shape (rows,), int or str, optional
            Each row's number of trials, or the name of a column.
        classes : array-like, optional
            All labels, where the rows may lack some.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LogisticRegression().fit([[0], [1]], [10, 30], trials=40)
        >>> model.predict_proba([[1]], estimate="mle").round(2).tolist()
        [[0.25, 0.75]]
        """
        keywords = {"sample_weight": sample_weight, "trials": trials}
        classes = self._list_classes(X, y, classes, **keywords)
        return self._fit_rows(X, y, keywords, classes=classes, is_refit=True)

    @override
    def partial_fit(  # scikit-learn's classifiers take `classes` third
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: Iterable[Label] | None = None,
        sample_weight: RowArgument | None = None,
        *,
        trials: RowArgument | None = None,
    ) -> Self:
        """Add rows to the fit. They may bring new levels, or new classes.

        Parameters
        ----------
        X, y, classes, sample_weight, trials
            As in `fit`.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.
        """
        keywords = {"sample_weight": sample_weight, "trials": trials}
        if "trials" in self._row_arguments:
            keywords = dict(self._resolve_row_arguments(X, keywords, ["trials"]))
        return self._add_rows(X, y, keywords, classes=self._list_classes(X, y, classes, **keywords))

    @override
    def _describe_outcome(self) -> tuple[str, str]:
        if len(labels := self._labels.values) > 2:
            return f"log odds against {labels[0]!r}", "probability"
        predictor = "" if labels == (0, 1) else f"log odds of {labels[1]!r}"
        return predictor, f"P({labels[1]!r})"

    @override
    def read_dataset(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        **row_data: RowArgument,
    ) -> Dataset:
        dataset = super().read_dataset(X, y, sample_weight, **row_data)
        if "trials" not in dataset.row_data:
            return dataset
        successes = np.asarray(dataset.y, dtype=float)
        return dataclasses.replace(
            dataset, y=successes, target=successes, strata=0 * dataset.strata, classes=None
        )
