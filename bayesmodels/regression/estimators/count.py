"""Poisson and negative binomial regression."""

from typing import ClassVar, Literal, Self, override

from sklearn.utils import Tags

from bayesmodels import targets
from bayesmodels.core.settings import validate_choice
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.families.negative_binomial import NegativeBinomial
from bayesmodels.regression.families.poisson import Poisson
from bayesmodels.regression.families.zeros import ZeroInflated
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.types import (
    GroupPriorSetting,
    PriorSetting,
    RowArgument,
    Seed,
    TableLike,
    VectorLike,
)

_FAMILIES = {"negative_binomial": NegativeBinomial(), "poisson": Poisson()}


class CountRegression(NumericRegression[GlmStatistics]):
    """Regression of counts, with a log link.

    The mean of y is `exposure * exp(intercept + coef·x)`. Its distribution is negative binomial,
    with the variance `mean + dispersion * mean²`, or Poisson. The model keeps its distinct rows.

    Parameters
    ----------
    noise : {"negative_binomial", "poisson"}, default="negative_binomial"
        The distribution of y. The Poisson has no overdispersion.
    formula, missing, prior_scale, prior_mean, fit_intercept, intercept_prior
        As in `LogisticRegression`, with the log rate in place of the log odds.
    group_prior, random_state
        As in `LogisticRegression`.
    dispersion_prior : tuple of float, default=(0.5, 2.0)
        The median of the dispersion's lognormal prior, and the sd of its log.
    zero_formula : str, optional
        Adds zero inflation. Its terms, such as "~ 1" or "~ age", predict the log odds of a
        structural zero through `zero_intercept` and `zero_coef`. "~ ." repeats the main columns.
    zero_prior_scale, zero_intercept_prior
        The priors of those, in the forms of `prior_scale` and `intercept_prior`. The default of
        the latter is centered on the log odds that y is 0, with the sd 2.5.

    Attributes
    ----------
    coef_, intercept_, feature_names_, prior_scale_, n_dropped_, sampler_, effective_draws_
        As in `LogisticRegression`.

    References
    ----------
    Cameron and Trivedi (2013). Regression Analysis of Count Data, 2nd edition, chapter 3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"road": ["old", "new"], "crashes": [300, 200], "years": [10, 20]}
    >>> model = bm.CountRegression("poisson", formula="crashes ~ road").fit(rows, exposure="years")
    >>> model.predict(rows, exposure=1).round().tolist()
    [30.0, 10.0]
    """

    target = targets.Count()
    _row_keywords = Poisson.row_arguments
    __metadata_request__predict: ClassVar = {"exposure": None}
    __metadata_request__score: ClassVar = {"exposure": None}

    def __init__(
        self,
        noise: Literal["negative_binomial", "poisson"] = "negative_binomial",
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        dispersion_prior: tuple[float, float] = (0.5, 2.0),
        zero_formula: str | None = None,
        zero_prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        zero_intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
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
        self.zero_formula = zero_formula
        self.zero_prior_scale = zero_prior_scale
        self.zero_intercept_prior = zero_intercept_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> Family:
        family = _FAMILIES[validate_choice(settings["noise"], "noise", tuple(_FAMILIES))]
        return family if settings["zero_formula"] is None else ZeroInflated(family)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @override
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        exposure: RowArgument | None = None,
    ) -> Self:
        """Fit the model to a table of counts.

        Parameters
        ----------
        X : table of shape (rows, columns)
            As in `LinearRegression.fit`.
        y : array-like of shape (rows,), optional
            The counts, unless the formula has a response.
        sample_weight : array-like of shape (rows,), float or str, optional
            As in `LinearRegression.fit`.
        exposure : array-like of shape (rows,), float or str, optional
            The time, area or population behind each count. Later calls use a named column
            themselves, and otherwise need `exposure` too.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CountRegression("poisson").fit([[0], [1]], [10, 40], exposure=[1, 2])
        >>> model.predict([[1]], estimate="mle", exposure=1).round().tolist()
        [20.0]
        """
        return self._fit_rows(X, y, {"sample_weight": sample_weight, "exposure": exposure})

    @override
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        exposure: RowArgument | None = None,
    ) -> Self:
        """Add rows to the fit. They may bring new levels.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As in `fit`.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.
        """
        return self._add_rows(X, y, {"sample_weight": sample_weight, "exposure": exposure})
