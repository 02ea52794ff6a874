"""Linear regression whose intercept and slopes vary by group."""

from typing import Literal, Self, cast, override

import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.base import NOISE_ARGUMENTS
from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
from bayesmodels.regression.gaussian.multilevel import MultilevelPosterior
from bayesmodels.regression.groups.gaussian import GaussianGroupPosterior, NormalNoise
from bayesmodels.regression.groups.shrinkage import Pooling, select_slope
from bayesmodels.regression.groups.terms import GroupTerms
from bayesmodels.regression.inputs import Inputs, Observed
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.priors.groups import (
    FREE_COVARIANCE_VARIABLES,
)
from bayesmodels.regression.priors.linear import resolve_noise_settings
from bayesmodels.regression.priors.multilevel import create_crossed_priors, create_multilevel_priors
from bayesmodels.regression.protocols import RegressionDeclaration, Settings
from bayesmodels.regression.statistics.crossed import CrossedStatistics
from bayesmodels.regression.statistics.multilevel import MultilevelStatistics
from bayesmodels.runtime.arrays import Values
from bayesmodels.runtime.types import (
    GroupPriorSetting,
    PriorSetting,
    RowArgument,
    TableLike,
    VectorLike,
)
from bayesmodels.tables.labels import LABEL_DIM

type _Statistics = MultilevelStatistics | CrossedStatistics


class MultilevelRegression(NumericRegression[_Statistics]):
    """Linear regression with effects by group, which are pooled as the data warrant.

        y ~ Normal(intercept + coef·x + the sum over group terms of group_effect[g]·z, sigma)
        group_effect[g] ~ Normal(0, the covariance of group_sd and group_correlation)
        group_sd ~ HalfStudentT(df, scale);  group_correlation ~ LKJ(2)

    The MLE and the MAP have the effects integrated out; their `group_effect` is its mean given the
    rest. Predictions use a fitted group's effect, and average over those of new or missing groups.
    For other kinds of y, `LogisticRegression`, `CountRegression` and the like take the same terms.

    Parameters
    ----------
    formula : str
        With group terms as in lme4, such as `(1 | g)`, `(1 + z | g)`, `(1 + z || g)`, `(1 | a/b)`
        or `(1 | a) + (1 | b)`.
    group_prior : tuple or "auto", default="auto"
        The (df, scale) of `group_sd`'s half-Student-t, with the intercepts taken at z = 0. The
        scale may have an entry for each `group_sd`. "auto" is (4, 2.5·sd(y)) at the mean of z,
        and (4, 2.5·sd(y)/sd(z)) for slopes. If the sd between groups exceeds sd(y), it replaces
        sd(y) in every default.
    missing, prior_scale, prior_mean, noise_scale, fit_intercept, intercept_prior, noise_prior
        As in `LinearRegression`.

    Attributes
    ----------
    labels_ : pandas.Index
        The fitted groups of the first term, in the order of `group_effect`.
    coef_, intercept_, feature_names_, prior_scale_, log_evidence_, n_dropped_
        As in `LinearRegression`.

    References
    ----------
    Gelman and Hill (2007). Data Analysis Using Regression and Multilevel/Hierarchical Models,
    chapters 12 and 13.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"g": list("aabbcc"), "y": [1.0, 1.2, 3.0, 3.2, 5.0, 5.2]}
    >>> model = bm.MultilevelRegression(formula="y ~ (1 | g)").fit(rows)
    >>> model.predict({"g": ["a", "new"]}).round().tolist()
    [1.0, 3.0]
    """

    statistics_type = MultilevelStatistics
    _row_keywords = NOISE_ARGUMENTS

    def __init__(
        self,
        *,
        formula: str | None = None,
        group_prior: GroupPriorSetting = "auto",
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        noise_scale: float | None = None,
        fit_intercept: bool = True,
        intercept_prior: Literal["auto"] | tuple[float, float] = "auto",
        noise_prior: Literal["auto"] | tuple[float, float] = "auto",
    ) -> None:
        self.formula = formula
        self.group_prior = group_prior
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
        """Fit the model to a table whose rows are in groups.

        Parameters
        ----------
        X, y, sample_weight, variance_weight, standard_error
            As in `LinearRegression.fit`. In a meta-analysis, each study is a group of one row
            with a `standard_error`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"study": list("abc"), "y": [1.0, 2.0, 3.0], "se": [1.0, 0.5, 1.0]}
        >>> model = bm.MultilevelRegression(formula="y ~ (1 | study)")
        >>> round(model.fit(rows, standard_error="se").intercept_, 2)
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
        keeps_rows = isinstance(self._current_schema, CrossedStatistics)
        return self._add_rows(
            X, y, {"sample_weight": sample_weight, **noise}, keeps_rows=keeps_rows
        )

    @staticmethod
    @override
    def _create_family(settings: Settings) -> NormalNoise:
        return NormalNoise(NORMAL, settings["noise_scale"])

    @property
    @override
    def _model_settings(self) -> Settings:
        return resolve_noise_settings(self._fit.settings, self._fit.statistics.noise_weights)

    @property
    @override
    def fitted_keywords_(self) -> tuple[str, ...]:
        return ()

    @override
    def _validate_settings(self) -> None:
        from bayesmodels.tables.parsing import parse_formula

        super()._validate_settings()
        if self.formula is None or not parse_formula(self.formula).group_terms:
            raise ValueError(
                "MultilevelRegression needs a formula that names the groups, such as "
                f"'y ~ x + (1 | school)'; got {self.formula!r}."
            )

    @override
    def _reduce(self, observed: Observed, *, keeps_rows: bool = False) -> _Statistics:
        values = self._get_settings()
        statistics = None if keeps_rows else MultilevelStatistics.from_rows(observed)
        result = statistics or CrossedStatistics.from_observed(
            observed, self._create_family(values)
        )
        resolve_noise_settings(values, result.noise_weights)  # raises on a conflict
        return result

    @property
    def _by_group(self) -> MultilevelStatistics | None:
        """The statistics of a model whose one term has a closed form, or else None."""
        statistics = self._fit.statistics
        return statistics if isinstance(statistics, MultilevelStatistics) else None

    @override
    def _complete_row_data(self, inputs: Inputs) -> Values:
        row_data = super()._complete_row_data(inputs)
        return row_data | self._by_group.read_row_data(inputs.table) if self._by_group else row_data

    @cache_per_fit
    def layout_(self) -> Layout:
        """Return the variables, with their dimensions and labels."""
        shared = super().layout_
        if not (statistics := self._by_group):
            return shared
        coords = {**shared.coords, LABEL_DIM: build_coordinate(statistics.original_labels)}
        dims: dict[str, tuple[str, ...]] = {"group_sd": (), "group_effect": (LABEL_DIM,)}
        if statistics.slopes.terms:
            # With one shared dimension, `az.summary` would mislabel the effects.
            terms = build_coordinate(["intercept", *statistics.slopes.get_feature_names()])
            coords |= {"term": terms, "effect": terms}
            dims = {
                "group_sd": ("term",),
                "group_correlation": (),
                "group_effect": (LABEL_DIM, "effect"),
            }
        free_dims = dict.fromkeys(FREE_COVARIANCE_VARIABLES, ())
        return Layout({**shared.dims, **dims}, coords, {}, ("group_effect",), free_dims)

    @property
    def labels_(self) -> pd.Index:
        """The fitted groups of the first term, in the order of `group_effect`."""
        statistics, terms = self._by_group, cast("GroupTerms", self._group_terms)
        labels = statistics.original_labels if statistics else terms.get_labels(0)
        return pd.Index(labels, tupleize_cols=False)

    @cache_per_fit
    def _multilevel_inputs(self) -> MultilevelInputs:
        statistics = cast("MultilevelStatistics", self._by_group)
        priors = create_multilevel_priors(self._model_settings, statistics)
        return MultilevelInputs.from_statistics(statistics, *priors)

    @cache_per_fit
    def _posterior(self) -> RegressionPosterior:
        if not (terms := self._group_terms):
            return MultilevelPosterior(self._multilevel_inputs)
        statistics = cast("CrossedStatistics", self._fit.statistics)
        priors = create_crossed_priors(self._model_settings, statistics, terms, self._family)
        return GaussianGroupPosterior(statistics, terms, self._family, *priors)

    @cache_per_fit
    def _declaration(self) -> RegressionDeclaration:
        from bayesmodels.regression.ppl.multilevel import MultilevelDeclaration

        return (
            MultilevelDeclaration(self._multilevel_inputs)
            if self._by_group
            else super()._declaration
        )

    @override
    def _compare_pooling(self, of: str, group: str | None) -> Pooling:
        if not (statistics := self._by_group):
            return super()._compare_pooling(of, group)
        formula = self.design_.formula
        assert formula is not None
        name = formula.factors[formula.grouping_factors[0]].title
        settings.validate_choice(group or name, "group", (name,))
        slopes = list(map(str, statistics.slopes.get_feature_names()))
        is_slope = select_slope(of, slopes) is not None
        estimates = cast("MultilevelPosterior", self._posterior).compare_pooling(int(is_slope))
        slope = slopes[0] if is_slope else ""
        return Pooling(statistics.original_labels, statistics.group_sizes, *estimates, slope)
