"""Gamma regression."""

from typing import Literal, override

from sklearn.utils import Tags

from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.families.gamma import Gamma
from bayesmodels.regression.families.zeros import Hurdle
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.types import GroupPriorSetting, PriorSetting, Seed


class GammaRegression(NumericRegression[GlmStatistics]):
    """Regression of an amount, such as a wage or a cost, with a log link.

    y has a gamma distribution with the mean `exp(intercept + coef·x)` and the coefficient of
    variation `1 / √shape`. Predictions, effects and scores are in y's own units. Zeros in y add a
    hurdle: a logistic regression of whether y is 0. The model keeps its distinct rows.

    Parameters
    ----------
    formula, missing, prior_scale, prior_mean, fit_intercept, intercept_prior
        As in `LogisticRegression`, with the log mean in place of the log odds.
    group_prior, random_state
        As in `LogisticRegression`.
    shape_prior : tuple of float, default=(4.0, 3.0)
        The median of the shape's lognormal prior, and the sd of its log.
    zero_formula : str, optional
        The terms of the hurdle, such as "~ 1", if not the main ones. Setting it adds a hurdle even
        if no fitted y is 0. They predict the log odds of 0 by `zero_intercept` and `zero_coef`.
    zero_prior_scale, zero_intercept_prior
        As in `CountRegression`.

    Attributes
    ----------
    coef_, intercept_, feature_names_, prior_scale_, n_dropped_, sampler_, effective_draws_
        As in `LogisticRegression`.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, 2nd edition, chapter 8.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"plan": ["basic"] * 3 + ["pro"] * 3, "cost": [8, 10, 12, 25, 30, 35]}
    >>> model = bm.GammaRegression(formula="cost ~ plan").fit(rows)
    >>> model.predict({"plan": ["basic", "pro"]}, estimate="mle").round().tolist()
    [10.0, 30.0]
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
        shape_prior: tuple[float, float] = (4.0, 3.0),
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
        self.shape_prior = shape_prior
        self.zero_formula = zero_formula
        self.zero_prior_scale = zero_prior_scale
        self.zero_intercept_prior = zero_intercept_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> Hurdle:
        return Hurdle(Gamma())

    @override
    def _select_family(self, settings: Settings, statistics: GlmStatistics) -> Family:
        return self._create_family(settings).select(statistics.has_zeros, settings["zero_formula"])

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
