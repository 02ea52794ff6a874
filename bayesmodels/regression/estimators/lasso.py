"""Linear regression with Laplace priors: the lasso's penalty as a prior."""

import dataclasses
import functools
from typing import Literal

from bayesmodels.core.fit import cache_per_fit
from bayesmodels.distributions.standard import LAPLACE, NORMAL
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.estimators.sampled import (
    attach_draws,
    create_sampled_posterior,
    require_proper,
    validate_sampler_settings,
)
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.prediction.sampled import SampledPosterior
from bayesmodels.regression.priors.lasso_scales import fill_laplace_scales
from bayesmodels.regression.priors.linear import RegressionPrior, create_regression_prior
from bayesmodels.regression.priors.settings import list_unspecified_priors
from bayesmodels.regression.protocols import RegressionDeclaration, Settings
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.statistics.linear import RegressionStatistics, SampledStatistics
from bayesmodels.runtime.arrays import Values
from bayesmodels.runtime.types import PriorSetting, Seed


class LassoRegression(NumericRegression[SampledStatistics]):
    """Linear regression with Gaussian noise and Laplace priors on the coefficients.

        y ~ Normal(intercept + coef·x, sigma)
        coef[j] ~ Laplace(prior_mean, prior_scale)
        sigma ~ HalfStudentT(df, scale), unless noise_scale fixes it

    The MAP has exact zeros; the posterior mean, `coef_`, has none. With known noise and a flat
    intercept, the MAP is scikit-learn's `Lasso(alpha=noise_scale**2 / (n_rows * prior_scale))`.

    Parameters
    ----------
    prior_scale : "auto", float, sequence or mapping, default "auto"
        The Laplace scale in the data's units; the prior sd is √2 times as large, and `numpy.inf`
        is flat. "auto" learns a wide scale for the columns with clear effects, and one shared
        scale for the others.
    noise_scale : float, optional
        The noise sd, if it is known.
    formula, missing, prior_mean, fit_intercept, intercept_prior, noise_prior
        As in `LinearRegression`.
    draws : int, default 1000
        The number of draws in each chain of `fit`.
    chains : int, default 4
        The number of chains of `fit`.
    random_state : int or numpy.random.Generator, optional
        The seed of `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
        The posterior means of the coefficients.
    intercept_ : float
        The posterior mean of the intercept.
    prior_scale_ : pandas.Series
        The prior scale of each coefficient.

    References
    ----------
    Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society B, 58(1), 267-288.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 10))
    >>> y = 3 * X[:, 0] + rng.normal(size=50)
    >>> model = bm.LassoRegression(prior_scale=0.05, noise_scale=1, random_state=0).fit(X, y)
    >>> np.flatnonzero(model.find_map()["coef"])
    array([0])
    """

    statistics_type = SampledStatistics
    has_reference_posterior = False
    _prior_scale_options = ("auto",)

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto"] = "auto",
        prior_mean: PriorSetting = 0,
        noise_scale: float | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        noise_prior: tuple[float, float] | Literal["auto"] = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.noise_scale = noise_scale
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.noise_prior = noise_prior
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    @staticmethod
    def _create_family(settings: Settings) -> AdditiveNoise:
        return AdditiveNoise(NORMAL, settings["noise_scale"])

    def _validate_settings(self) -> None:
        super()._validate_settings()
        validate_sampler_settings(self._get_settings())

    def _complete_fit(self, statistics: SampledStatistics, observed: Observed) -> SampledStatistics:
        return attach_draws(self, statistics)

    def _reduce(self, observed: Observed) -> SampledStatistics:
        return SampledStatistics(observed.design, RegressionStatistics.from_rows(observed).scatter)

    @cache_per_fit
    def _prior(self) -> RegressionPrior:
        prior = create_regression_prior(
            self._fit.settings, self._fit.statistics, fill_laplace_scales
        )
        return dataclasses.replace(prior, coef_distribution=LAPLACE, is_shrinkage=True)

    @cache_per_fit
    def _system(self) -> LeastSquares:
        return self._fit.statistics.create_system(self._prior.centering)

    @cache_per_fit
    def _posterior(self) -> SampledPosterior:
        return create_sampled_posterior(self, LassoRegression._find_mle)

    @cache_per_fit
    def _declaration(self) -> RegressionDeclaration:
        from bayesmodels.regression.ppl.lasso import LassoDeclaration

        validate = functools.partial(require_proper, self._system, self._prior)
        return LassoDeclaration(self._system, self._prior, validate, self._compute_mode_sigma())

    def _compute_mode_sigma(self) -> float | None:
        """Return σ's mean if the weights can interpolate the rows, where σ has no positive mode."""
        prior, draws = self._prior, self._fit.statistics.draws
        is_learned = "prior_scale" in list_unspecified_priors(self._fit.settings, self.design_)
        if (
            draws is None
            or not is_learned
            or prior.noise.fixed_sigma
            or self._system.n > prior.mean.size
        ):
            return None
        return float(draws[:, -1].mean())

    def _find_mle(self) -> Values:
        return LinearPosterior(self._system, self._prior).compute_estimate(
            "mle"
        )  # the same likelihood
