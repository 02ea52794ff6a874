"""The base class of all regressions: fitting, and the methods that every family shares."""

import copy
import dataclasses
import itertools
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast, override

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from bayesmodels.core import exports, settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import FIT_LOCK, cache_per_fit
from bayesmodels.core.layout import SAMPLE_DIMS, Layout, build_coordinate
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.model import (
    Model,
    create_unspecified_prior_error,
    validate_reference_posterior,
)
from bayesmodels.core.observations import Observations, attach_predictions
from bayesmodels.core.parts import Parts
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.row_arguments import has_column, record_row_arguments
from bayesmodels.core.summary import select_strongest_effects
from bayesmodels.core.target import Dataset, Fingerprint
from bayesmodels.diagnosis.predictions import Predictions
from bayesmodels.distributions.arms import ArmDraws
from bayesmodels.distributions.importance import Sample
from bayesmodels.regression import tall_fit
from bayesmodels.regression.equations import build_regression_equations
from bayesmodels.regression.families.base import NOISE_ARGUMENTS, Family, RowData
from bayesmodels.regression.groups.posterior import GroupPosterior
from bayesmodels.regression.groups.sampling import Sample as GroupSample
from bayesmodels.regression.groups.shrinkage import Pooling, build_shrinkage_table, compare_pooling
from bayesmodels.regression.groups.terms import GroupTerms
from bayesmodels.regression.inputs import (
    AllDroppedError,
    Block,
    Inputs,
    Observed,
    RowKeywords,
    read_training_data,
)
from bayesmodels.regression.laplace.likelihood import Expansion
from bayesmodels.regression.laplace.posterior import GlmPosterior
from bayesmodels.regression.laplace.zellner_siow import compute_zellner_siow_evidence
from bayesmodels.regression.prediction.contrasts import (
    Contrast,
    read_contrasts,
    summarize_marginals,
)
from bayesmodels.regression.prediction.effects import AverageEffects, has_constant_effects
from bayesmodels.regression.prediction.feature_steps import compute_feature_steps
from bayesmodels.regression.prediction.loo import compute_loo
from bayesmodels.regression.prediction.outcomes import predict_outcomes
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.prediction.segments import By, Segments
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.priors.glm import create_glm_prior, validate_glm_statistics
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.priors.settings import (
    get_zero_settings,
    list_unspecified_priors,
    resolve_settings,
    validate_feature_priors,
    validate_regression_settings,
)
from bayesmodels.regression.protocols import (
    Comparison,
    DesignStatistics,
    RegressionDeclaration,
    Settings,
)
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.statistics.glm_rows import GlmRows
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import (
    Estimate,
    Label,
    RowArgument,
    Seed,
    TableLike,
    VectorLike,
)
from bayesmodels.tables.arguments import UNOBSERVED, ArgumentReader
from bayesmodels.tables.design import Design
from bayesmodels.tables.rows import Rows, validate_has_rows

if TYPE_CHECKING:
    import pymc as pm

_CHAIN_COUNT, _DRAW_COUNT = 4, 1000


class Regression[S: DesignStatistics](Model[S]):
    """A model in which y depends on η = intercept + coef·x through a `Family`.

    A subclass is a constructor and `_create_family`. The members after that fit any family.
    A family with sufficient statistics or without a reference posterior overrides them.
    """

    statistics_type: ClassVar[type] = GlmStatistics
    _row_keywords: ClassVar[tuple[str, ...]] = ()
    """The row arguments of `fit` besides `sample_weight`."""
    _prior_scale_options: ClassVar[tuple[str, ...]] = ("auto", "evidence")
    _unfitted_drop_count: int = 0
    """The number of rows that `partial_fit` dropped before any was complete."""

    @staticmethod
    @abstractmethod
    def _create_family(settings: Settings) -> Family:
        """Return the family that validates rows under these settings; raise if they are invalid."""

    def _select_family(self, settings: Settings, statistics: S) -> Family:
        """Return the family of a fit. An override may choose it by the rows, as for a hurdle."""
        return self._create_family(settings)

    def _open_rows(self, observed: Observed) -> GlmRows:
        family = self._create_family(self._get_settings())
        y = family.validate_response(
            observed.rows.get_numeric_target(), observed.row_data, observed.rows.display_name
        )
        return GlmRows.from_observed(observed, y, family, self._generate_seed())

    def _reduce(self, observed: Observed) -> S:
        return cast("S", self._open_rows(observed).reduce())

    @cache_per_fit
    def _prior_and_pilot(self) -> tuple[GlmPrior, Expansion | None]:
        return create_glm_prior(self._fit.settings, self._glm_statistics, self._family)

    @cache_per_fit
    def _prior(self) -> Prior:
        return self._prior_and_pilot[0]

    @cache_per_fit
    def _posterior(self) -> RegressionPosterior:
        if terms := self._group_terms:
            statistics, setting = self._glm_statistics, self._fit.settings["group_prior"]
            weights = statistics.distinct.weights
            covariance = terms.create_prior(setting, 1.0, weights)
            return GroupPosterior(statistics, terms, self._family, self._prior, covariance)
        prior = cast("GlmPrior", self._prior)
        return GlmPosterior(prior, self._glm_statistics, self._prior_and_pilot[1])

    @cache_per_fit
    def _declaration(self) -> RegressionDeclaration:
        from bayesmodels.regression.ppl.glm import GlmDeclaration
        from bayesmodels.regression.ppl.group_terms import GroupDeclaration

        if isinstance(grouped := self._posterior, GroupPosterior):
            return GroupDeclaration(grouped.model, grouped.terms, grouped.fit_preconditioner)
        posterior = self._glm_posterior
        return GlmDeclaration(posterior.prior, self._glm_statistics, posterior.validate_proper)

    @cache_per_fit
    def _group_terms(self) -> GroupTerms | None:
        statistics = self._fit.statistics
        has_terms = isinstance(statistics, GlmStatistics) and statistics.groups
        return GroupTerms(self._glm_statistics, self._family) if has_terms else None

    def _compute_zellner_siow_evidence(self) -> float:
        """Return the log evidence under Zellner and Siow's prior, or raise an UndefinedError."""
        if self.statistics_type is not GlmStatistics or self._group_terms:
            raise UndefinedError("this model has no default prior for testing")
        return compute_zellner_siow_evidence(self._fit.settings, self._glm_statistics, self._family)

    @property
    def _model_settings(self) -> Settings:
        """The settings of the fit, with any that its row arguments determine."""
        return self._fit.settings

    @cache_per_fit
    def _family(self) -> Family:
        return self._select_family(self._model_settings, self._fit.statistics)

    @property
    def _glm_statistics(self) -> GlmStatistics:
        return cast("GlmStatistics", self._fit.statistics)

    @property
    def _glm_posterior(self) -> GlmPosterior:
        if not isinstance(posterior := self._posterior, GlmPosterior):
            raise AttributeError(f"{type(self).__name__} does not choose a sampler.")
        return posterior

    @property
    def _sample(self) -> Sample | GroupSample:
        posterior = self._posterior
        return (posterior if isinstance(posterior, GroupPosterior) else self._glm_posterior).sample

    def _generate_seed(self) -> int:
        return int(np.random.default_rng(self.get_params()["random_state"]).integers(2**53))

    @override
    def _get_settings(self) -> dict[str, Any]:
        values = super()._get_settings()
        if not isinstance(values.get("random_state", 0), Integral):
            values["random_state"] = None  # a generator cannot be saved
        return values

    @override
    def _validate_settings(self) -> None:
        values = super()._get_settings()
        validate_regression_settings(values, self._prior_scale_options)
        self._create_family(values)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.two_d_array = True
        tags.input_tags.one_d_array = False
        return tags

    # Reading rows

    def _create_reader(self, keywords: Iterable[str], *, is_fitted: bool = True) -> ArgumentReader:
        for name in set(keywords).difference(self._row_keywords):
            raise TypeError(f"This method of {type(self).__name__} takes no keyword {name!r}.")
        values, design = (
            (self._fit.settings, self.design_) if is_fitted else (self._get_settings(), None)
        )
        return ArgumentReader(
            type(self).__name__,
            values["formula"],
            values["missing"] == "drop",
            design,
            values.get("zero_formula"),
        )

    def _complete_row_data(self, inputs: Inputs) -> RowData:
        """Return the validated row arguments, and whatever else the model needs of each row."""
        if inputs.row_data:
            self._family.validate_row_data(inputs.row_data)
        row_data = inputs.row_data
        if terms := self._group_terms:
            row_data = row_data | terms.read_row_data(inputs.table)
        if not (zero := inputs.design.zero):
            return row_data
        zero_design = zero.create_reader(inputs.table)(slice(0, inputs.row_count))
        return row_data | {"zero_design": zero_design}

    def _validate_noise_keywords(self, keywords: RowKeywords, *, needs_noise: bool) -> None:
        """Raise for a row argument that this call would ignore, or that the fit cannot use."""
        for name in NOISE_ARGUMENTS:
            if name not in self._row_keywords or keywords.get(name) is None:
                continue
            if not needs_noise:
                raise TypeError(
                    f"{name} describes the noise, on which this result does not depend. Omit it, "
                    "or pass sample_weight to weight an average over the rows."
                )
            if name == "standard_error" and name not in self._row_arguments:
                raise ValueError(
                    "standard_error needs a model that was fitted with it. This one has the noise "
                    "sd sigma, so pass variance_weight to give a row another variance."
                )

    def _resolve_keywords(
        self, X: TableLike, keywords: RowKeywords, *, needs_noise: bool, has_y: bool = False
    ) -> RowKeywords:
        """Add the columns that `fit` named. The mean needs only the argument that multiplies it."""
        self._validate_noise_keywords(keywords, needs_noise=needs_noise)
        names = [n for n in self._row_keywords if needs_noise or n == self._family.size_argument]
        for name in () if has_y else self._response_keywords:
            settings.validate_unused("a prediction of new outcomes", **{name: keywords.get(name)})
            names = [other for other in names if other != name]
        return self._resolve_row_arguments(X, keywords, names) if names else keywords

    def _read_inputs(
        self, X: TableLike, keywords: RowKeywords, *, needs_noise: bool = True
    ) -> Inputs:
        keywords = self._resolve_keywords(X, keywords, needs_noise=needs_noise)
        table, row_data = self._create_reader(keywords).read_table(X, keywords)
        row_data = self._complete_row_data(Inputs(table, self.design_, row_data))
        return Inputs(table, self.design_, row_data)

    def _read_observed(
        self,
        X: TableLike,
        y: VectorLike | None,
        keywords: RowKeywords,
        sample_weight: RowArgument | None = None,
        *,
        needs_noise: bool = True,
    ) -> Observed:
        if X is not None:
            keywords = self._resolve_keywords(X, keywords, needs_noise=needs_noise, has_y=True)
        reader = self._create_reader(keywords)
        rows, row_data, _ = reader.read_rows(X, y, {**keywords, "sample_weight": sample_weight})
        row_data = self._complete_row_data(Inputs(rows.table, self.design_, row_data))
        return Observed(rows.table, self.design_, row_data, rows)

    def _read_y(self, observed: Observed) -> Array:
        """Return the target as the family takes it."""
        rows = observed.rows
        return self._family.validate_response(
            rows.get_numeric_target(), observed.row_data, rows.display_name
        )

    def _read_training_data(
        self, X: TableLike, y: object, keywords: RowKeywords, design: Design | None = None
    ) -> Observed | None:
        """Read rows to fit, or to add to those of `design`. Return None if none has weight."""
        reader = self._create_reader(keywords.keys() - {"sample_weight"}, is_fitted=False)
        values = self._get_settings()
        has_intercept = values.get("fit_intercept", True)
        is_glm = self.statistics_type is GlmStatistics
        limit = limits.GLM_MAP_COLUMNS if is_glm else limits.DESIGN_COLUMNS
        observed = read_training_data(
            reader._replace(design=design), X, y, keywords, has_intercept=has_intercept, limit=limit
        )
        if observed:
            self._create_family(values).validate_row_data(observed.row_data)
        return observed

    @override
    def read_dataset(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        **row_data: RowArgument,
    ) -> Dataset:
        if not (is_fitted := self.__sklearn_is_fitted__()):
            self._validate_settings()
        reader = self._create_reader(row_data, is_fitted=is_fitted)
        rows, keywords, formula = reader.read_rows(
            X, y, {**row_data, "sample_weight": sample_weight}
        )
        cases = dataclasses.replace(self._create_dataset(rows), row_data=keywords)
        return dataclasses.replace(cases, y=None) if formula and formula.learns_response else cases

    def _create_dataset(self, rows: Rows) -> Dataset:
        return self.target.read_dataset(rows)

    @override
    def is_fitted_to(
        self, X: TableLike, y: VectorLike | None = None, **row_data: RowArgument
    ) -> bool:
        if self._holds_sample:
            return False
        model = self._copy_with_fitted_settings()
        observed = model._read_training_data(X, y, row_data, self.design_)
        return observed is not None and model._reduce(observed).matches(self._fit.statistics)

    @property
    def _holds_sample(self) -> bool:
        return self.statistics_type is GlmStatistics and self._glm_statistics.is_sample

    @override
    def _validate_fitted_rows(
        self, X: TableLike, y: VectorLike | None, **keywords: RowArgument | None
    ) -> None:
        if self._holds_sample:
            raise UndefinedError(
                "A model of more rows than it can keep has no leave-one-out. With so many rows, "
                "log_predictive of the fitted rows is nearly the same."
            )
        super()._validate_fitted_rows(X, y, **keywords)

    @override
    def can_predict(self, X: TableLike) -> Array:
        """Return which rows have no unknown level. A missing value is left to raise later."""
        table, _ = self._create_reader(()).read_table(X, {})
        return self.design_.get_known_level_mask(table) & (not self.design_.lacks_features)

    # Fitting

    def fit(
        self, X: TableLike, y: VectorLike | None = None, sample_weight: RowArgument | None = None
    ) -> Self:
        """Fit the model to a table.

        Parameters
        ----------
        X : table of shape (rows, columns)
            As in `LinearRegression.fit`.
        y : array-like of shape (rows,), optional
            The response, unless the formula has one.
        sample_weight : array-like of shape (rows,), float or str, optional
            As in `LinearRegression.fit`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.1, 7.9])
        >>> model.estimate("mle")["coef"].round(2).item()
        1.96
        """
        return self._fit_rows(X, y, {"sample_weight": sample_weight})

    @available_if(validate_reference_posterior)
    def partial_fit(
        self, X: TableLike, y: VectorLike | None = None, sample_weight: RowArgument | None = None
    ) -> Self:
        """Add rows to the fit. They may bring new levels.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LinearRegression().partial_fit([[1], [2]], [2.1, 3.9])
        >>> model.partial_fit([[3], [4]], [6.1, 7.9]).estimate("mle")["coef"].round(2).item()
        1.96
        """
        return self._add_rows(X, y, {"sample_weight": sample_weight})

    def _fit_rows(
        self, X: TableLike, y: VectorLike | None, keywords: RowKeywords, **options: Any
    ) -> Self:
        """Implement `fit`. The `options` go to `_reduce`."""
        self._validate_settings()
        observed = validate_has_rows(
            self._read_training_data(X, y, keywords), keywords["sample_weight"]
        )
        try:
            statistics = self._reduce(observed, **options)
        except limits.LimitError:
            if not self._can_fit_in_passes:
                raise
            statistics = None  # outside this block, the traceback's rows are released
        if statistics is None:
            rows = self._open_rows(observed, **options)
            model = cast("tall_fit.Glm", self)
            sample = tall_fit.reduce_in_passes(model, rows.header, lambda scan: scan(rows, 0))
            statistics = cast("S", sample)
        validate_feature_priors(self._get_settings(), statistics.design)
        return self._set_fit(
            self._complete_fit(statistics, observed), record_row_arguments(**keywords)
        )

    @property
    def _can_fit_in_passes(self) -> bool:
        """Whether a sample can replace rows that are too many to keep."""
        from bayesmodels.tables.parsing import parse_formula

        text = self._get_settings()["formula"]
        has_groups = text is not None and parse_formula(text).group_terms
        return self.statistics_type is GlmStatistics and not has_groups

    @override
    def fit_parts(self, parts: Parts) -> Self:
        if not self._can_fit_in_passes:
            return super().fit_parts(parts)
        return cast("Self", tall_fit.fit_parts(cast("tall_fit.Glm", self), parts))

    def _complete_fit(self, statistics: S, observed: Observed) -> S:
        """Validate, or add to, the statistics of all rows. `partial_fit` does not call this."""
        if isinstance(statistics, GlmStatistics):
            family = self._select_family(self._get_settings(), cast("S", statistics))
            validate_glm_statistics(statistics, family)
            if statistics.groups:
                GroupTerms(statistics, family)  # enforces the limits
        return statistics

    def _add_rows(
        self, X: TableLike, y: VectorLike | None, keywords: RowKeywords, **options: Any
    ) -> Self:
        """Implement `partial_fit`. The `options` go to `_reduce`."""
        self._validate_settings()
        values, previous = self._get_settings(), self._current_schema
        for text in filter(None, (values["formula"], values.get("zero_formula"))):
            from bayesmodels.tables.parsing import parse_formula

            parse_formula(text).validate_specified()
        keywords = self._resolve_row_arguments(X, keywords, optional=["sample_weight"])
        for name in ("fit_intercept", "zero_formula"):
            if previous and values.get(name) != self._fit.settings.get(name):
                raise ValueError(f"{name} has changed since the last fit. Fit all rows again.")
        try:
            observed = self._read_training_data(
                X, y, keywords, previous.design if previous else None
            )
        except AllDroppedError as error:
            return self._count_dropped_rows(error.args[0])
        self._add_statistics(
            self._reduce(observed, **options) if observed else None,
            record_row_arguments(**keywords),
        )
        return self._count_dropped_rows(
            0 if previous else self.__dict__.pop("_unfitted_drop_count", 0)
        )

    def _count_dropped_rows(self, row_count: int) -> Self:
        """Add to `n_dropped_` the rows of a chunk that had no complete one."""
        with FIT_LOCK:
            if row_count and not self.__sklearn_is_fitted__():
                self._unfitted_drop_count += row_count
            elif row_count:
                statistics: Any = self._fit.statistics
                design = dataclasses.replace(
                    statistics.design, n_dropped=self.n_dropped_ + row_count
                )
                self._set_fit(
                    dataclasses.replace(statistics, design=design), self._fit.row_arguments
                )
        return self

    @override
    def _merge_unfitted_parts(self, parts: Sequence[Self]) -> Self:
        return self._count_dropped_rows(sum(part._unfitted_drop_count for part in parts))

    @override
    def _validate_mergeable(self) -> None:
        for formula in self.design_.formulas:
            formula.validate_specified()

    @override
    def _fit_placeholders(
        self, X: TableLike | None, y: VectorLike | None, **row_data: RowArgument
    ) -> Self:
        if X is None:
            raise ValueError("An unfitted regression needs X, to know its features.")
        observed = validate_has_rows(self._read_training_data(X, UNOBSERVED, row_data), None)
        if (size := self._create_family(self._get_settings()).size_argument) in observed.row_data:
            observed.row_data[size] = np.maximum(observed.row_data[size], 1)  # the placeholder y
        model = copy.copy(self)._set_fit(self._reduce(observed), record_row_arguments(**row_data))
        if unspecified := model._list_unspecified_priors():
            raise create_unspecified_prior_error(self, ", ".join(unspecified))
        return model

    # Fitted attributes

    @property
    def design_(self) -> Design:
        """How the table's columns become features: the levels, the terms and the formula."""
        return self._fit.statistics.design

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X that the model uses."""
        return len(self.design_.columns.names)

    @cache_per_fit
    def layout_(self) -> Layout:
        """Return the variables, with their dimensions and labels."""
        design, zero = self.design_, self.design_.zero or self.design_
        dims = self._family.get_dims(resolve_settings(self._fit.settings, design)["fit_intercept"])
        coords = {"feature": build_coordinate(design.get_feature_names())}
        if self._family.has_zero_part:
            coords["zero_feature"] = build_coordinate(zero.get_feature_names())
        if not zero.intercept:
            dims.pop("zero_intercept", None)
        groups = self._group_terms.layout if self._group_terms else Layout({}, {})
        return Layout(
            {**dims, **groups.dims}, {**coords, **groups.coords}, free_dims=groups.free_dims
        )

    @property
    def feature_names_in_(self) -> Array:
        """Their names, in the order of their coefficients. Defined only if all are strings."""
        design = self.design_
        if not all(isinstance(name, str) for name in design.columns.names):
            raise AttributeError("The model was fitted to columns without text names.")
        return np.array(design.formula_columns if design.formula else design.columns.names, object)

    @property
    def feature_names_(self) -> list[Label]:
        """The design's columns, in the order of `coef_`."""
        return self.design_.get_feature_names()

    @property
    def n_dropped_(self) -> int:
        """The number of rows that `missing="drop"` excluded."""
        return self.design_.n_dropped

    @property
    def coef_(self) -> Array:
        """The coefficients' posterior means, in the order of `feature_names_`."""
        return self._posterior.compute_estimate("mean")["coef"].T.copy()

    @property
    def intercept_(self) -> float | Array:
        """The intercept's posterior mean, or 0 without one. Three or more classes have several."""
        intercept = self._posterior.compute_estimate("mean").get("intercept", 0.0)
        return np.array(intercept) if np.ndim(intercept) else float(intercept)

    @property
    def prior_scale_(self) -> pd.Series:
        """Each coefficient's prior scale, as specified or as derived from the data."""
        prior = self._posterior.prior
        return pd.Series(prior.scale[prior.first_coef_index :], self.design_.get_feature_names())

    @property
    def sampler_(self) -> str:
        """For a generalized linear model, "importance sampling" or "Hamiltonian Monte Carlo"."""
        return self._sample.method

    @property
    def effective_draws_(self) -> float:
        """For a generalized linear model, the effective sample size behind `summary`."""
        return self._sample.effective_size

    @property
    def sampler_diagnostics_(self) -> dict[str, float]:
        """With group terms, the weights' `pareto_k`, and any chains' `r_hat` and `divergences`."""
        if not isinstance(sample := self._sample, GroupSample):
            raise AttributeError("This model has no group terms that are sampled.")
        return {name: getattr(sample, name) for name in ("pareto_k", "r_hat", "divergences")}

    def _list_unspecified_priors(self) -> list[str]:
        design = self.design_
        names = list_unspecified_priors(self._model_settings, design)
        if self._family.has_zero_part:
            zero_settings = get_zero_settings(self._model_settings)
            zero_names = list_unspecified_priors(zero_settings, design.zero or design)
            names += [f"zero_{name}" for name in zero_names]
        return names

    @property
    @override
    def is_empirical_bayes_(self) -> bool:
        """Whether any prior takes its scale from the data."""
        return bool(self._list_unspecified_priors())

    @property
    @override
    def fitted_keywords_(self) -> tuple[str, ...]:
        return self._row_keywords if getattr(self._current_schema, "has_sizes", False) else ()

    @property
    def has_identity_link_(self) -> bool:
        """Whether the expected outcome is the linear predictor itself."""
        return self._family.is_linear

    @override
    def compute_fingerprint(self) -> Fingerprint:
        totals = self._fit.statistics.compute_totals()
        if totals.labels == "numbers" and self.statistics_type is GlmStatistics:
            outcomes = self._glm_statistics.get_outcomes(self._family)
            totals = totals._replace(labels=self._family.describe_measure(outcomes))
        return Fingerprint(totals)

    @override
    def _compute_comparison_evidence(self) -> tuple[float, str]:
        unspecified = self._list_unspecified_priors()
        if "group_prior" in unspecified:
            raise UndefinedError("the default group_prior is too wide for testing")
        if not {"prior_scale", "zero_prior_scale"} & {*unspecified}:
            return self.log_evidence_, ""
        if not isinstance(self._fit.settings["prior_scale"], str):
            raise UndefinedError("prior_scale is specified for only some coefficients")
        return self._compute_zellner_siow_evidence(), "Zellner-Siow prior"

    # Summaries

    def _describe_outcome(self) -> tuple[str, str]:
        """Return what η models, if a header needs to say so, and the expected outcome."""
        formula = self.design_.formula
        return "", (formula and formula.response_title) or "y"

    @override
    def summary(
        self, prob: float = 0.95, interval: Literal["equal", "hdi"] = "equal"
    ) -> pd.DataFrame:
        """Return posterior summary statistics of each parameter.

        Parameters
        ----------
        prob : float, default=0.95
            The probability of the credible interval.
        interval : {"equal", "hdi"}, default="equal"
            An equal-tailed interval, or the highest-density interval.

        Returns
        -------
        pandas.DataFrame
            The columns `mle`, `map`, `mean`, `sd`, `lower`, `upper` and `prob_positive`. `mle` is
            NaN where it is not unique. The header names the interval (ETI is equal-tailed), a
            modeled class, the reference levels, a shrinkage prior, and the number of observations
            that `sample_weight` stands for.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.1, 7.9])
        >>> model.summary()["mle"].round(2).to_dict()
        {'intercept': 0.1, 'coef[x0]': 1.96, 'sigma': 0.09}
        """
        table = super().summary(prob, interval)
        row_count, weight = self._fit.statistics.count_rows()
        cdfs = [np.ravel(self._marginals[name].cdf(0.0)) for name in self.layout_.dims]
        table["prob_positive"] = np.clip(1 - np.concatenate(cdfs), 0, 1)
        notes = [
            str(table.columns.name),
            self._describe_outcome()[0],
            self.design_.describe_references(),
            "shrinkage prior" * self._posterior.prior.is_shrinkage,
        ]
        if row_count and not np.isclose(weight, row_count, rtol=1e-6):
            total = (
                "one row"
                if np.isclose(weight, 1)
                else f"{weight:,.{max(6, len(f'{weight:.0f}'))}g} rows"
            )
            notes.append(f"{row_count:,} weights count as {total}")
        return table.rename_axis(columns="; ".join(filter(None, notes)))

    def feature_effects(self, prob: float = 0.95, *, top: int = 20) -> pd.DataFrame:
        """Return the largest coefficients, each times its feature's step, for `plots.features`."""
        if not self.design_.feature_indices.size:
            raise ValueError("The model has no features, only an intercept.")
        low, high = settings.compute_tail_levels(prob)
        steps, is_indicator = compute_feature_steps(self._fit.statistics)
        quantiles = np.column_stack(
            [(self._marginals["coef"].ppf(q).T * steps).T.ravel() for q in (low, 0.5, high)]
        )
        labels = itertools.product(*(self.layout_.coords[d] for d in self.layout_.dims["coef"]))
        table = pd.DataFrame(quantiles, [", ".join(map(str, entry)) for entry in labels])
        unit = "a level or one sd of a number" if is_indicator.any() else "one sd of the feature"
        name = (
            self._describe_outcome()[1] if self._family.is_linear else self._family.predictor_name
        )
        label = f"change in {name} for {unit}"
        return select_strongest_effects([table], top, label)

    @available_if(lambda model: hasattr(model, "group_prior"))
    def shrinkage(
        self, prob: float = 0.95, *, of: str = "mean", group: str | None = None
    ) -> pd.DataFrame:
        """Compare each group's unpooled estimate with its posterior; see `plots.shrinkage`.

        Both are on the scale of the linear predictor, such as the log odds. Unless the noise is
        normal, the unpooled estimate is one Newton step from the pooled one, and so always finite.
        With unordered classes, a group has a row for the log odds of each class but the first.

        Parameters
        ----------
        prob : float, default=0.95
            The probability of the intervals.
        of : str, default="mean"
            "mean" is the mean over the group's rows. "slope" is the slope among them on the first
            column whose slope varies; the name of a varying column selects another.
        group : str, optional
            The grouping, such as "a" or "a:b". By default, the formula's first.

        Returns
        -------
        pandas.DataFrame
            A row for each group: its `size`; the unpooled `own`, `own_lower` and `own_upper`,
            which are NaN for a slope where the column is constant; and the posterior's mean
            `pooled`, `lower` and `upper`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"g": list("aabbcc"), "y": [0.0, 2.0, 2.0, 4.0, 4.0, 6.0]}
        >>> table = bm.MultilevelRegression(formula="y ~ (1 | g)").fit(rows).shrinkage()
        >>> table.loc["a", ["own", "pooled"]].round(1).tolist()
        [1.0, 1.7]
        """
        formula, name = self.design_.formula, self._family.predictor_name
        if not (formula and formula.group_terms):
            raise ValueError("shrinkage needs a formula with a group term, such as 'y ~ (1 | g)'.")
        name = f"mean {formula.response_title or 'y'}" if self._family.is_linear else name
        return build_shrinkage_table(self._compare_pooling(of, group), prob, name)

    def _compare_pooling(self, of: str, group: str | None) -> Pooling:
        return compare_pooling(cast("GroupPosterior", self._posterior), of, group)

    def contrast(
        self, weights: Contrast | Mapping[Hashable, Contrast], prob: float = 0.95
    ) -> pd.DataFrame:
        """Summarize the posterior of a weighted sum of parameters.

        Parameters
        ----------
        weights : mapping
            A weight for each of some rows of `summary`, as in `{"coef[a]": 1, "coef[b]": -1}`. A
            mapping of names to such mappings gives several contrasts.
        prob : float, default=0.95
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            A row for each contrast, with `mean`, `sd`, `lower`, `upper` and `prob_positive`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"g": list("aabbcc"), "y": [1.0, 1.2, 3.0, 3.2, 6.0, 6.2]}
        >>> model = bm.LinearRegression(formula="y ~ g").fit(rows)
        >>> model.contrast({"coef[g=c]": 1, "coef[g=b]": -1})["mean"].round(1).item()
        3.0
        """
        names, loadings = read_contrasts(weights, self.layout_)
        return summarize_marginals(self._posterior.combine_variables(loadings), names, prob)

    def _read_averaged_rows(
        self, X: TableLike, by: By, keywords: RowKeywords, *, is_difference: bool = False
    ) -> AverageEffects:
        if isinstance(X, str):
            raise TypeError(f"The rows come before the column, as in effects(table, {X!r}).")
        reader, family = self._create_reader(keywords.keys() - {"sample_weight"}), self._family
        self._validate_noise_keywords(keywords, needs_noise=False)
        unused = {name: keywords.get(name) for name in self._response_keywords}
        settings.validate_unused("an average of expected outcomes", **unused)
        if not (is_difference and has_constant_effects(family, self.design_)):
            names = ["sample_weight", family.size_argument or ""]
            keywords = self._resolve_row_arguments(X, keywords, names)
        table, values = reader.read_table(X, keywords)
        inputs, drops = Inputs(table, self.design_, values), reader.drops_incomplete
        segments = Segments.from_inputs(inputs, X, by, family, drops_incomplete=drops)
        self._posterior.prepare("bayes")
        return AverageEffects(
            self._posterior,
            segments,
            self._complete_row_data,
            self._fit.statistics,
            name if isinstance(name := keywords.get("exposure"), str) else None,
            self._describe_outcome()[1],
        )

    def effects(
        self,
        X: TableLike,
        column: Label | list[Label] | None = None,
        prob: float = 0.95,
        *,
        by: By = None,
        comparison: Comparison = "difference",
        **row_data: RowArgument,
    ) -> pd.DataFrame:
        """Summarize the average marginal effect of a column on the expected outcome.

        The effect follows the column through every term and the link. A numeric column has a
        slope, or with only two values their difference per unit. A categorical column has an
        effect for each level, against the reference.

        Parameters
        ----------
        X : table
            The rows to average over. A row of a fitted group has that group's effects, and one
            whose group is missing or new has the average over the population of groups.
        column : label or list of labels, optional
            By default, every column.
        prob : float, default=0.95
            As in `contrast`.
        by : label, list of labels or array-like, optional
            The segments to average within: any columns of `X`, or a label for each row.
        comparison : {"difference", "ratio", "odds_ratio"}, default="difference"
            How two average outcomes are compared. A numeric column's ratio is for one unit more.
        **row_data
            The row arguments of `fit`, such as `sample_weight` (how many times each row counts)
            and `exposure`. By default, the columns that `fit` named.

        Returns
        -------
        pandas.DataFrame
            A row for each effect, segment and class of a categorical outcome, as in `contrast`.
            For a ratio or under a log link, `mean` is the posterior median and `sd` is derived
            from the quartiles. A ratio has `prob_above_one`, and is NaN if the baseline may be zero
            or negative.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"arm": ["a", "b"], "k": [100, 150], "n": [1000, 1000]}
        >>> model = bm.LogisticRegression(formula="k ~ arm").fit(rows, trials="n")
        >>> model.effects(rows, "arm")["mean"].round(2).to_dict()
        {'arm=b': 0.05}
        >>> model.effects(rows, "arm", comparison="ratio")["mean"].round(1).to_dict()
        {'arm=b': 1.5}
        """
        rows = self._read_averaged_rows(X, by, row_data, is_difference=comparison == "difference")
        return rows.average_effects(column, comparison).summarize(prob)

    def sample_effects(
        self,
        X: TableLike,
        column: Label | list[Label] | None = None,
        *,
        by: By = None,
        comparison: Comparison = "difference",
        **row_data: RowArgument,
    ) -> xr.DataArray:
        """Return the joint posterior draws of `effects`, to compare or combine them.

        Parameters
        ----------
        X, column, by, comparison, **row_data
            As in `effects`.

        Returns
        -------
        xarray.DataArray
            With the dimensions `chain`, `draw` and `effect`, then one named after `by`, and `class`
            for a categorical outcome. Every call on one fit uses the same posterior draws.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"arm": ["a", "b"], "k": [100, 150], "n": [1000, 1000]}
        >>> model = bm.LogisticRegression(formula="k ~ arm").fit(rows, trials="n")
        >>> draws = model.sample_effects(rows, "arm")
        >>> round((draws > 0.03).mean().item(), 1)
        0.9
        """
        rows = self._read_averaged_rows(X, by, row_data, is_difference=comparison == "difference")
        return rows.average_effects(column, comparison).sample()

    def average_predictions(
        self, X: TableLike, by: By = None, prob: float = 0.95, **row_data: RowArgument
    ) -> pd.DataFrame:
        """Summarize the expected outcome, averaged over some rows.

        On a grid of rows this gives marginal means. On a population's cells, with their sizes as
        `sample_weight`, it is poststratification.

        Parameters
        ----------
        X, by, prob, **row_data
            As in `effects`.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper` as in `effects`, for each segment and class.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"arm": ["a", "b"], "k": [100, 150], "n": [1000, 1000]}
        >>> model = bm.LogisticRegression(formula="k ~ arm").fit(rows, trials="n")
        >>> model.average_predictions(rows, by="arm")["mean"].round(2).to_dict()
        {'a': 0.1, 'b': 0.15}
        """
        return self._read_averaged_rows(X, by, row_data).average_predictions().summarize(prob)

    def draw_arms(self, X: TableLike, column: Label, **row_data: RowArgument) -> ArmDraws:
        """Draw the average outcome under each level of `column`, for `compare_arms`."""
        return self._read_averaged_rows(X, None, row_data).draw_arms(column)

    # Prediction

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
        X : table
            The rows to predict.
        prob : float, default=0.95
            The probability of the equal-tailed interval.
        of : {"outcome", "mean"}, default="outcome"
            A new y, or its expected value.
        estimate : {"bayes", "mle", "map", "mean"}, default="bayes"
            The posterior predictive distribution, or the point estimate to plug in.
        **row_data
            The row arguments of `fit`, such as `exposure`. By default, the columns that it named.

        Returns
        -------
        pandas.DataFrame
            The columns `lower` and `upper`, with the index of X.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CountRegression("poisson").fit([[0], [1]], [100, 400])
        >>> model.predict_interval([[0]], estimate="mle").iloc[0].tolist()
        [81.0, 120.0]
        """
        needs_noise = settings.validate_choice(of, "of", ("outcome", "mean")) == "outcome"
        q = np.array(settings.compute_tail_levels(prob))
        inputs = self._read_inputs(X, row_data, needs_noise=needs_noise)
        posterior = self._posterior
        bounds = posterior.map_blocks(
            inputs,
            estimate,
            lambda block, _: posterior.predict_quantiles(block, q, of, estimate),
            2,
        )
        return pd.DataFrame(bounds, inputs.table.index, ["lower", "upper"], copy=False)

    def _evaluate_predictive(
        self, method: str, X: TableLike, y: VectorLike | None, estimate: str, row_data: RowKeywords
    ) -> Array:
        """Call a method of each row's predictive distribution at its y."""
        observed, posterior = self._read_observed(X, y, row_data), self._posterior
        target = self._read_y(observed)

        def evaluate(block: Block, rows: slice) -> Array:
            return getattr(posterior.predict_distribution(block, estimate), method)(target[rows])

        return observed.restore_dropped_rows(posterior.map_blocks(observed, estimate, evaluate))

    def log_predictive(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        *,
        estimate: Estimate = "bayes",
        **row_data: RowArgument,
    ) -> Array:
        """Return the log predictive probability, or density, of each row's y.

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

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CountRegression("poisson").fit([[0], [1]], [1, 4])
        >>> model.log_predictive([[0]], [0], estimate="mle").round(2).tolist()
        [-1.0]
        """
        return self._evaluate_predictive("log_pdf", X, y, estimate, row_data)

    def sample_predictive(
        self,
        X: TableLike,
        idata: xr.DataTree | None = None,
        *,
        random_seed: Seed = None,
        **row_data: RowArgument,
    ) -> xr.DataTree:
        """Draw from the posterior predictive distribution at new rows.

        Parameters
        ----------
        X : table
            The rows to predict.
        idata : xarray.DataTree, optional
            The result of `sample`, which is copied. By default, 4 x 1,000 draws of the posterior
            that `summary` describes.
        random_seed : int or numpy.random.Generator, optional
            The same seed gives the same draws.
        **row_data
            As in `predict_interval`.

        Returns
        -------
        xarray.DataTree
            Its group `predictions` has the expected outcome `mu` and a new outcome `y`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.1, 7.9])
        >>> model.sample_predictive([[5], [6]], random_seed=0)["predictions"]["y"].shape
        (4, 1000, 2)
        """
        rows = self._build_unobserved_rows(X, None, **row_data)
        rng = np.random.default_rng(random_seed)
        if idata is None:
            self._validate_draw_memory(_DRAW_COUNT, _CHAIN_COUNT)
            values = self._posterior.draw(_CHAIN_COUNT * _DRAW_COUNT, rng)
            posterior = self.layout_.build_dataset(values, (_CHAIN_COUNT, _DRAW_COUNT))
            idata = xr.DataTree.from_dict({"posterior": posterior})
        return attach_predictions(idata, rows, self.layout_, rng)

    def to_pymc(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        include_likelihood: bool = True,
        **row_data: RowArgument,
    ) -> "pm.Model":  # noqa: UP037
        """Return the model in PyMC, to inspect, sample or extend.

        Before `fit`, the priors must be specified, and `X` is required. Without a y, the result
        is then that of `include_likelihood=False`.

        Parameters
        ----------
        X, y : optional
            As in `fit`. With them, the model has one observed value for each observation. Without
            them, it is the model that `sample` runs.
        include_likelihood : bool, default=True
            If False, the model has only the priors and the linear predictor `eta` at the rows of
            `X`, for a likelihood of your own. If there is a y, its value at each of those rows is
            the data variable `observed`.
        **row_data
            The row arguments of `fit`, `sample_weight` included.

        Returns
        -------
        pymc.Model
            A new model with the fitted prior.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> X, y = [[1], [2], [3], [4]], [2.1, 3.9, 6.1, 7.9]
        >>> [rv.name for rv in bm.LinearRegression().fit(X, y).to_pymc(X, y).free_RVs]
        ['coef', 'intercept', 'sigma']
        """
        settings.validate_choice(include_likelihood, "include_likelihood", (True, False))
        if include_likelihood and (self.__sklearn_is_fitted__() or self._has_response(X, y)):
            return self._export_declaration(X, y, row_data)
        model = self._resolve_prior(X, y, **row_data)
        equations = model._build_equations()
        latex = dataclasses.replace(equations, likelihood=equations.likelihood[1:]).to_latex()
        return exports.attach_display(model._declare_predictor(X, y, row_data), latex)

    def _has_response(self, X: TableLike | None, y: VectorLike | None) -> bool:
        """Return whether there is a y, or `X` has the columns of the formula's response."""
        from bayesmodels.tables.parsing import parse_formula

        text = (self._fit.settings if self.__sklearn_is_fitted__() else vars(self))["formula"]
        names = parse_formula(text).response_columns if text and X is not None else []
        return y is not None or (bool(names) and all(has_column(X, name) for name in names))

    @override
    def _build_equations(self) -> Equations:
        return build_regression_equations(
            self.layout_,
            self._posterior,
            self._fit.statistics,
            self._row_arguments,
            self._describe_outcome()[0],
        )

    @override
    def _declare_rows(
        self, X: TableLike | None, y: VectorLike | None, **keywords: RowArgument
    ) -> pm.Model:
        coords = dict(self.layout_.coords)
        if X is None and y is None:
            return self._declaration.to_pymc(coords, None)
        observed = self._read_observed(X, y, keywords)
        rows = observed.read_all(), self._read_y(observed).copy()
        return self._declaration.to_pymc(coords | {"row": np.arange(observed.row_count)}, rows)

    def _declare_predictor(
        self, X: TableLike | None, y: VectorLike | None, keywords: RowKeywords
    ) -> "pm.Model":  # noqa: UP037
        import pymc as pm

        if X is None:
            raise ValueError("include_likelihood=False needs the rows X, at which to declare eta.")
        values = None
        if self._has_response(X, y):
            X, y, keywords = self._expand_rows(X, y, keywords)
            inputs: Inputs = (observed := self._read_observed(X, y, keywords))
            values = self._read_y(observed).copy()
        else:
            keywords = self._resolve_row_arguments(X, keywords, ["sample_weight"])
            weights = keywords.pop("sample_weight", None)
            if weights is not None and not np.array_equal(weights, 1):
                raise ValueError(
                    "sample_weight repeats the rows, and so needs y too. For new rows, pass "
                    "sample_weight=1."
                )
            inputs = self._read_inputs(X, keywords)
        coords = {**self.layout_.coords, "row": np.arange(inputs.row_count)}
        model = self._declaration.to_pymc(coords, (inputs.read_all(), None))
        if values is not None:
            pm.Data("observed", values.astype(float), dims="row", model=model)
        return model

    @override
    def _build_unobserved_rows(
        self, X: TableLike, y: VectorLike | None, **row_data: RowArgument
    ) -> Observations:
        inputs = self._read_inputs(X, row_data)
        placeholder = np.ones(inputs.row_count, np.int64 if self._family.is_discrete else float)
        return self._posterior.create_observations(inputs.read_all(), placeholder, self.layout_)

    @override
    def _build_observations(
        self, X: TableLike, y: VectorLike | None, **row_data: RowArgument
    ) -> Observations:
        observed = self._read_observed(X, y, row_data)
        target = self._read_y(observed).copy()
        rows = self._posterior.create_observations(observed.read_all(), target, self.layout_)
        name = self.design_.formula and self.design_.formula.response_title
        # ArviZ labels its plots by this name, which xarray restricts.
        is_valid = name and "/" not in name and name not in (*SAMPLE_DIMS, "row")
        return dataclasses.replace(rows, name=str(name)) if is_valid else rows

    @override
    def _read_observed_values(
        self, X: TableLike, y: VectorLike | None, **row_data: RowArgument
    ) -> Array:
        return self._read_y(self._read_observed(X, y, row_data)).copy()

    @override
    def _get_diagnostic_draws(self) -> Values:
        return self._posterior.cached_draws

    @override
    def _predict_at_draws(
        self, dataset: Dataset, draws: Values, rng: np.random.Generator, *, is_fitted: bool
    ) -> Predictions:
        observed = self._read_observed(dataset.X, dataset.y, dataset.row_data)
        rows, has_classes = (
            (observed.read_all(), self._read_y(observed)),
            dataset.classes is not None,
        )
        result = predict_outcomes(self._posterior, *rows, draws, rng, has_classes=has_classes)
        is_ordered = len(self.layout_.coords.get("cutpoint", ())) > 1
        return result._replace(class_probabilities=None) if is_ordered else result

    @override
    def _compute_loo(
        self, X: TableLike, y: VectorLike | None, **row_data: RowArgument
    ) -> LeaveOneOut:
        observed, model = self._read_observed(X, y, row_data), self._copy_with_fitted_settings()
        return compute_loo(self._posterior, observed, self._read_y(observed), model._reduce)
