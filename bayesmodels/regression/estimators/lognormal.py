"""Lognormal regression."""

from typing import Literal, override

from sklearn.utils import Tags

from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.families.log_location_scale import LogNormal
from bayesmodels.regression.families.zeros import Hurdle
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.types import GroupPriorSetting, PriorSetting, Seed


class LogNormalRegression(NumericRegression[GlmStatistics]):
    """Regression of an amount whose log is normal, such as revenue, in its own units.

    log y has the mean `intercept + coef·x` and the sd `sigma`. Predictions, effects and scores are
    for y itself, whose mean is `exp(intercept + coef·x + sigma² / 2)`. Zeros in y add a hurdle, as
    in `GammaRegression`. The model keeps its distinct rows.

    Parameters
    ----------
    formula, missing, prior_scale, prior_mean, fit_intercept, intercept_prior
        As in `LogisticRegression`, with the mean of log y in place of the log odds.
    group_prior, random_state
        As in `LogisticRegression`.
    sigma_prior : tuple of float, default=(0.7, 2.0)
        The median of sigma's lognormal prior, and the sd of its log.
    zero_formula, zero_prior_scale, zero_intercept_prior
        As in `GammaRegression`.

    Attributes
    ----------
    coef_, intercept_, feature_names_, prior_scale_, n_dropped_, sampler_, effective_draws_
        As in `LogisticRegression`.

    References
    ----------
    Cragg (1971). Some statistical models for limited dependent variables with application to the
    demand for durable goods. Econometrica 39, 829-844.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"revenue": [0, 0, 0, 10, 20, 40]}
    >>> model = bm.LogNormalRegression(formula="revenue ~ 1").fit(rows)
    >>> model.summary()["mle"].round(2).to_dict()
    {'intercept': 3.0, 'sigma': 0.57, 'zero_intercept': 0.0}
    """

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        sigma_prior: tuple[float, float] = (0.7, 2.0),
        zero_formula: str | None = None,
        zero_prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        zero_intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        group_prior: GroupPriorSetting = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.sigma_prior = sigma_prior
        self.zero_formula = zero_formula
        self.zero_prior_scale = zero_prior_scale
        self.zero_intercept_prior = zero_intercept_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> Hurdle:
        return Hurdle(LogNormal())

    @override
    def _select_family(self, settings: Settings, statistics: GlmStatistics) -> Family:
        return self._create_family(settings).select(statistics.has_zeros, settings["zero_formula"])

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
