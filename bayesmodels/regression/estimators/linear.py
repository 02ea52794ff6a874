"""Linear regression with Gaussian priors."""

import functools
from typing import Literal, Self, override

from bayesmodels.core.fit import cache_per_fit
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.families.base import NOISE_ARGUMENTS
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.gaussian.zellner_siow import compute_zellner_siow_evidence
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.priors.linear import (
    RegressionPrior,
    create_regression_prior,
    resolve_noise_settings,
)
from bayesmodels.regression.protocols import RegressionDeclaration, Settings
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.runtime.types import PriorSetting, RowArgument, TableLike, VectorLike


class LinearRegression(NumericRegression[RegressionStatistics]):
    """Linear regression with Gaussian noise and Gaussian priors.

        y ~ Normal(intercept + coef·x, sigma)
        coef[j] ~ Normal(prior_mean, prior_scale)
        sigma ~ HalfStudentT(df, scale), unless noise_scale fixes it

    Text and categorical columns become indicators against their first level: in a categorical
    dtype's declared order, else sorted. Without an intercept, the first such column keeps them all.

    Parameters
    ----------
    formula : str, optional
        Such as "log(y) ~ a * b + bs(x, df=4)". If it has a response, `fit` takes no y.
    missing : {"error", "drop"}, default="error"
        Whether a row with a missing value raises, or is excluded.
    prior_scale : float, array-like, mapping, "auto" or "evidence", default="auto"
        The coefficients' prior sd in the data's units: a number, one for each column or term, a
        mapping for some of them by name, or `numpy.inf` for a flat prior. "auto" is the weakly
        informative 2.5·sd(y)/sd(x given the other columns). "evidence" is the multiple of
        sd(y)/sd(x) with the highest marginal likelihood: a shrinkage prior, which "auto" selects
        below about 1.25 rows a column.
    prior_mean : float, array-like or mapping, default=0
        The coefficients' prior mean, in the same forms.
    noise_scale : float, optional
        `sigma`, if it is known.
    fit_intercept : bool, default=True
        Whether there is an intercept.
    intercept_prior : tuple of float or "auto", default="auto"
        The (mean, sd) of the intercept at x = 0; an infinite sd is flat. "auto" is
        Normal(mean(y), 2.5·sd(y)) at the column means.
    noise_prior : tuple of float or "auto", default="auto"
        The (df, scale) of sigma's half-Student-t. An infinite df is half-normal, and an infinite
        scale is flat. "auto" is (4, sd(y)).

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
        The coefficients' posterior means.
    intercept_ : float
        The intercept's posterior mean, or 0 without one.
    feature_names_ : list
        The design's columns, in the order of `coef_`.
    prior_scale_ : pandas.Series
        Each coefficient's prior sd.
    log_evidence_ : float
        The log marginal likelihood, under a proper prior.
    n_dropped_ : int
        The number of rows that `missing="drop"` excluded.

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapter 14.

    MacKay (1992). Bayesian interpolation. Neural Computation 4(3).

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.1, 7.9, 10.1, 11.9]}
    >>> model = bm.LinearRegression(formula="y ~ x").fit(rows)
    >>> model.coef_.round(1).tolist()
    [2.0]
    """

    statistics_type = RegressionStatistics
    _row_keywords = NOISE_ARGUMENTS

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        noise_scale: float | None = None,
        fit_intercept: bool = True,
        intercept_prior: Literal["auto"] | tuple[float, float] = "auto",
        noise_prior: Literal["auto"] | tuple[float, float] = "auto",
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.noise_scale = noise_scale
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.noise_prior = noise_prior

    @override
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        variance_weight: RowArgument | None = None,
        standard_error: RowArgument | None = None,
    ) -> Self:
        """Fit the model to a table.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A pandas or Polars frame, a dict of columns, an array or a sparse array.
        y : array-like of shape (rows,), optional
            The response, unless the formula has one.
        sample_weight : array-like of shape (rows,), float or str, optional
            How many times each row counts, or the name of a column that says so.
        variance_weight : array-like of shape (rows,), float or str, optional
            The noise variance of a row is sigma² / weight, as in weighted least squares. A later
            call that involves an outcome uses a named column itself, and otherwise needs this too.
        standard_error : array-like of shape (rows,), float or str, optional
            The known noise sd of each row, in place of `variance_weight`. There is then no `sigma`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"y": [1.0, 2.0, 4.0], "w": [2, 1, 1]}
        >>> model = bm.LinearRegression(formula="y ~ 1").fit(rows, variance_weight="w")
        >>> model.estimate("mle")["intercept"].round(2).item()
        2.0
        """
        noise = {"variance_weight": variance_weight, "standard_error": standard_error}
        return self._fit_rows(X, y, {"sample_weight": sample_weight, **noise})

    @override
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        variance_weight: RowArgument | None = None,
        standard_error: RowArgument | None = None,
    ) -> Self:
        """Add rows to the fit. They may bring new levels.

        Parameters
        ----------
        X, y, sample_weight, variance_weight, standard_error
            As in `fit`. All chunks must use the same one of the last two, or neither.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.
        """
        noise = {"variance_weight": variance_weight, "standard_error": standard_error}
        return self._add_rows(X, y, {"sample_weight": sample_weight, **noise})

    @staticmethod
    @override
    def _create_family(settings: Settings) -> AdditiveNoise:
        return AdditiveNoise(NORMAL, settings["noise_scale"])

    @property
    @override
    def _model_settings(self) -> Settings:
        return resolve_noise_settings(self._fit.settings, self._fit.statistics.noise_weights)

    @override
    def _reduce(self, observed: Observed) -> RegressionStatistics:
        statistics = RegressionStatistics.from_rows(observed)
        resolve_noise_settings(
            self._get_settings(), statistics.noise_weights
        )  # raises on a conflict
        return statistics

    @cache_per_fit
    def _prior(self) -> RegressionPrior:
        return create_regression_prior(self._model_settings, self._fit.statistics)

    @cache_per_fit
    def _posterior(self) -> LinearPosterior:
        system = self._fit.statistics.create_system(self._prior.centering)
        return LinearPosterior(system, self._prior)

    @cache_per_fit
    def _declaration(self) -> RegressionDeclaration:
        from bayesmodels.regression.ppl.linear import LinearDeclaration

        validate = functools.partial(self._posterior.prepare, "bayes")
        return LinearDeclaration(self._posterior.system, self._prior, validate)

    @override
    def _compute_zellner_siow_evidence(self) -> float:
        return compute_zellner_siow_evidence(self._model_settings, self._fit.statistics)
