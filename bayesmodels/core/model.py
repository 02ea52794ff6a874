"""The base class of every estimator."""

import copy
import dataclasses
import functools
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from numbers import Number, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from bayesmodels.core import checks, exports, observations, settings, storage
from bayesmodels.core.declaration import Chains, Declaration
from bayesmodels.core.draws import build_tree, warn_of_nonconvergence
from bayesmodels.core.equations import Equations, format_count
from bayesmodels.core.fit import FIT_LOCK, Fit, cache_per_fit
from bayesmodels.core.layout import Layout
from bayesmodels.core.loo import LeaveOneOut, build_elpd_data
from bayesmodels.core.parts import Parts
from bayesmodels.core.posterior import Marginals, Posterior, ReferencePosterior, UndefinedError
from bayesmodels.core.row_arguments import (
    RowArguments,
    RowKeywords,
    combine_row_arguments,
    resolve_row_arguments,
)
from bayesmodels.core.statistics_sum import Statistics, StatisticsSum
from bayesmodels.core.summary import build_summary
from bayesmodels.core.target import Dataset, Fingerprint, InputData, Target
from bayesmodels.diagnosis.predictions import Predictions, Residuals
from bayesmodels.diagnosis.report import FitReport, build_report
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import POINT_ESTIMATES, Array, Values
from bayesmodels.runtime.progress import is_interactive
from bayesmodels.runtime.types import PointEstimate, RowArgument, Seed, VectorLike

if TYPE_CHECKING:
    import arviz as az
    import pymc as pm


def validate_reference_posterior(model: Model | type[Model]) -> bool:
    """Return True, for `available_if`, or raise an error that names the alternatives."""
    if not model.has_reference_posterior:
        raise UndefinedError(
            "This model has no closed form or other reference posterior, so it has no merge, "
            'partial_fit, log_evidence_, check, loo or method="exact". Fit all the rows at once, '
            "sample by NUTS, and use az.summary and az.loo(model.attach_data(idata, X, y))."
        )
    return True


def _validate_diagnosable(model: Model) -> bool:
    if type(model)._predict_at_draws is Model._predict_at_draws:
        raise UndefinedError(
            f"{type(model).__name__} has no residuals, so no diagnose_fit. For posterior "
            "predictive checks and prior sensitivity, use ArviZ on the result of attach_data."
        )
    return True


class Model[S: Statistics](BaseEstimator, ABC):
    """A Bayesian model: sufficient statistics, a posterior, and a PyMC declaration.

    A subclass reduces its rows to statistics in `fit`, and derives the posterior and the
    declaration from them. This class builds the methods that all estimators share from those.
    """

    target: ClassVar[Target]
    """The kind of outcome that the model predicts."""
    _response_keywords: ClassVar[tuple[str, ...]] = ()
    """The row arguments that are part of an observed outcome, so that a new row has none."""

    has_reference_posterior: ClassVar[bool] = True
    """Whether the statistics add and the posterior is a `ReferencePosterior`, without PyMC."""

    @abstractmethod
    def _validate_settings(self) -> None:
        """Raise if a constructor argument is invalid."""

    @property
    @abstractmethod
    def layout_(self) -> Layout:
        """The variables, with their dimensions and labels."""

    @property
    @abstractmethod
    def _posterior(self) -> Posterior: ...

    @property
    @abstractmethod
    def _declaration(self) -> Declaration: ...

    @abstractmethod
    def _build_equations(self) -> Equations:
        """Describe the model's mathematics, without sampling and without PyMC."""

    @abstractmethod
    def _declare_rows(self, X: InputData, y: VectorLike | None) -> pm.Model:
        """Declare the model on rows without weights or, if `X` is None, on the statistics."""

    @abstractmethod
    def _build_observations(self, X: InputData, y: VectorLike | None) -> observations.Observations:
        """Describe rows without weights for `attach_data`."""

    @abstractmethod
    def read_dataset(self, X: Any, y: Any, *, sample_weight: RowArgument | None = None) -> Dataset:
        """Read the arguments of `fit`, for the tools that split or score rows."""

    @abstractmethod
    def is_fitted_to(self, X: Any, y: Any) -> bool:
        """Return whether these unweighted rows reduce to the fitted statistics."""

    @abstractmethod
    def compute_fingerprint(self) -> Fingerprint:
        """Return totals of the fitted data, with which `compare_models` detects different data."""

    def _compute_loo(self, X: InputData, y: VectorLike | None) -> LeaveOneOut:
        """Predict each fitted row from the others. Required with a reference posterior."""
        raise NotImplementedError

    def _predict_at_draws(
        self, dataset: Dataset, draws: Values, rng: np.random.Generator, *, is_fitted: bool
    ) -> Predictions:
        """Predict observed rows at each of these `draws`. Required for `diagnose_fit`."""
        raise NotImplementedError

    def _get_diagnostic_draws(self) -> Values:
        """Return the posterior draws for `diagnose_fit`, the same on every call."""
        return self._reference_posterior.draw(4000, np.random.default_rng(0))

    def _read_observed_values(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> Array:
        """Return the outcomes as `attach_data` codes them. Override to avoid copying `X`."""
        return self._build_observations(X, y, **keywords).observed

    @property
    def _reference_posterior(self) -> ReferencePosterior:
        validate_reference_posterior(self)
        return cast("ReferencePosterior", self._posterior)

    @property
    def fitted_keywords_(self) -> tuple[str, ...]:
        """The row arguments, such as `exposure`, whose use the statistics themselves record."""
        return ()

    def can_predict(self, X: InputData) -> Array | bool:
        """Return a mask of the rows of `X` that the model can predict, or True for all."""
        return True

    # scikit-learn's versions of these two would evaluate every fitted attribute.

    def __dir__(self) -> list[str]:
        return list(object.__dir__(self))

    def _get_fitted_attr_html(self, doc_link: str = "") -> object:
        return BaseEstimator()._get_fitted_attr_html(doc_link)

    def _repr_latex_(self) -> str | None:
        try:
            return f"$${self.to_latex()}$$" if get_config()["display"] == "diagram" else None
        except ValueError, TypeError:  # the settings and the rows so far determine no prior
            return None

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        if latex := self._repr_latex_():
            return {"text/plain": repr(self), "text/latex": latex}
        return super()._repr_mimebundle_(**options)

    def _repr_html_(self) -> str | None:  # notebooks would prefer HTML to the LaTeX
        return self._repr_mimebundle_().get("text/html")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    @property
    def _fit(self) -> Fit[S]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _get_settings(self) -> dict[str, Any]:
        """Return the library class's constructor arguments, even if a subclass has others."""
        return {
            name: getattr(self, name)
            for name in _list_setting_names(_find_library_class(type(self)))
        }

    def _set_fit(self, statistics: S, row_arguments: RowArguments | None = None) -> Self:
        """Replace the fit with these statistics and the current settings."""
        return self._set_chunks(StatisticsSum.from_total(statistics), row_arguments)

    def _set_chunks(self, chunks: StatisticsSum[S], row_arguments: RowArguments | None) -> Self:
        fit = Fit(chunks, copy.deepcopy(self._get_settings()), dict(row_arguments or {}))
        self._validate_fit(fit)
        self._fitted: Fit[S] = fit
        return self

    def _validate_fit(self, fit: Fit[S]) -> None:
        """Raise if `fit` must not replace the current one. `partial_fit` calls this too."""

    @property
    def _row_arguments(self) -> RowArguments:
        """The fit's row arguments, and any that the statistics record. Empty before `fit`."""
        if not self.__sklearn_is_fitted__():
            return {}
        return {**dict.fromkeys(self.fitted_keywords_), **self._fit.row_arguments}

    def _resolve_row_arguments(
        self,
        X: InputData,
        keywords: RowKeywords,
        names: Iterable[str] | None = None,
        *,
        optional: Collection[str] = (),
    ) -> dict[str, Any]:
        """Complete the `keywords` of a call whose answer depends on the row arguments `names`.

        An explicit keyword wins; else the column that `fit` named, if `X` has it; else, if `fit`
        got that argument and it is not `optional`, raise ValueError. `names` defaults to all.
        """
        fitted = self._row_arguments
        return resolve_row_arguments(
            fitted, X, keywords, fitted if names is None else names, optional
        )

    def _read_expanded_dataset(
        self, X: InputData, y: VectorLike | None, keywords: RowKeywords
    ) -> Dataset:
        """Resolve the row arguments, read the rows, and repeat each by its `sample_weight`."""
        return self.read_dataset(
            X, y, **self._resolve_all_row_arguments(X, keywords)
        ).expand_weights()

    def _resolve_all_row_arguments(self, X: InputData, keywords: RowKeywords) -> dict[str, Any]:
        """Resolve all row arguments, and drop a `sample_weight` that has no effect."""
        resolved = dict(keywords) if X is None else self._resolve_row_arguments(X, keywords)
        weight = resolved.get("sample_weight")
        if weight is None or (isinstance(weight, Real) and weight == 1):
            resolved.pop("sample_weight", None)
        if X is None:
            settings.validate_unused("a call without the rows X", **resolved)
        return resolved

    def _expand_rows(
        self, X: InputData, y: VectorLike | None, keywords: RowKeywords
    ) -> tuple[InputData, VectorLike | None, dict[str, Any]]:
        """Return equivalent (X, y, keywords) without `sample_weight`, by repeating the rows."""
        keywords = self._resolve_all_row_arguments(X, keywords)
        if "sample_weight" not in keywords:
            return X, y, keywords
        dataset = self.read_dataset(X, y, **keywords).expand_weights()
        return dataset.X, dataset.y, dataset.row_data

    @property
    def _current_schema(self) -> S | None:
        """Statistics that describe the fitted columns and classes, but may lack the rows."""
        return self._fit.chunks.schema if self.__sklearn_is_fitted__() else None

    def _add_statistics(
        self, statistics: S | None, row_arguments: RowArguments | None = None
    ) -> Self:
        """Add the statistics of more rows, or nothing for None. Thread-safe."""
        if statistics is None:
            return self
        with FIT_LOCK:
            if not self.__sklearn_is_fitted__():
                return self._set_fit(statistics, row_arguments)
            row_arguments = combine_row_arguments(self._fit.row_arguments, row_arguments or {})
            return self._set_chunks(self._fit.chunks.add(statistics), row_arguments)

    def _validate_mergeable(self) -> None:
        """Raise if the statistics of other rows could not be added to this fit."""

    def _match_rivals(self, rivals: Iterable[Model]) -> Self:
        """Return the model to use in a Bayes factor, with any automatic choice made for all."""
        return self

    def _compute_comparison_evidence(self) -> tuple[float, str]:
        """Return the log evidence for a Bayes factor, and the name of any substituted prior.

        Raises an UndefinedError, with the reason, if there is no prior that suits a test.
        """
        if self.is_empirical_bayes_:
            raise UndefinedError("the default prior is scaled to the data, for estimation")
        return self.log_evidence_, ""

    def _merge_unfitted_parts(self, parts: Sequence[Self]) -> Self:
        """Account for other partitions, in which no row counted. May modify `self`."""
        return self

    @available_if(validate_reference_posterior)
    def merge(self, other: Self) -> Self:
        """Combine two fitted models into the model of all their rows.

        Not available for the lasso and robust regression.

        Parameters
        ----------
        other : Model
            A fitted model of the same class and settings.

        Returns
        -------
        Model
            A new model. Neither input is modified.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> first, second = bm.BetaBernoulli().fit([1, 0]), bm.BetaBernoulli().fit([1, 1, 1])
        >>> float(first.merge(second).trials_)
        5.0
        """
        if type(other) is not type(self):
            raise TypeError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        self._validate_mergeable()
        settings.validate_mergeable(self._fit.settings, other._fit.settings)
        row_arguments = combine_row_arguments(self._fit.row_arguments, other._fit.row_arguments)
        return self._copy_with_fitted_settings()._set_fit(
            self._fit.statistics + other._fit.statistics, row_arguments
        )

    @classmethod
    def merge_parts(cls, parts: Sequence[Self]) -> Self:
        """Merge the models of several partitions into a new one. An empty one's is unfitted."""
        validate_reference_posterior(cls)
        first, *others = sorted(parts, key=lambda part: not part.__sklearn_is_fitted__())
        merged = copy.copy(first)
        for other in filter(cls.__sklearn_is_fitted__, others):
            merged = merged.merge(other)
        return merged._merge_unfitted_parts(
            [part for part in others if not part.__sklearn_is_fitted__()]
        )

    def fit_parts(self, parts: Parts) -> Self:
        """Return a new model of all the parts, for `fit_partitions`; unfitted without rows."""
        return parts.reduce(
            lambda _, *data, **keywords: clone(self).partial_fit(*data, **keywords),
            type(self).merge_parts,
        )

    def clone_unfitted(self) -> Self:
        """Validate the settings, and return an unfitted model that has them."""
        self._validate_settings()
        return clone(self)

    def _copy_with_fitted_settings(self) -> Self:
        """Return a copy with the settings of the fit, ignoring any later `set_params`."""
        model = copy.copy(self)
        model.__dict__.update(copy.deepcopy(self._fit.settings))
        return model

    def estimate(self, kind: PointEstimate) -> xr.Dataset:
        """Return a point estimate of every variable.

        Parameters
        ----------
        kind : {"mle", "map", "mean"}
            The maximum likelihood estimate, the maximum a posteriori estimate (the joint mode of
            the declared variables), or the posterior mean.

        Returns
        -------
        xarray.Dataset
            A labelled array for each variable.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli(alpha=2, beta=2).fit([1, 1, 1])
        >>> [round(model.estimate(kind)["rate"].item(), 3) for kind in ("mle", "map", "mean")]
        [1.0, 0.8, 0.714]
        """
        point = self._posterior.compute_estimate(
            settings.validate_choice(kind, "kind", POINT_ESTIMATES)
        )
        return self.layout_.build_dataset(point | self.layout_.constants).copy(deep=True)

    def summary(
        self, prob: float = 0.95, interval: Literal["equal", "hdi"] = "equal"
    ) -> pd.DataFrame:
        """Tabulate the point estimates and credible intervals of the parameters.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the credible intervals.
        interval : {"equal", "hdi"}, default "equal"
            Equal-tailed intervals, or highest-density intervals, which are the shortest.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter, with the columns `mle`, `map`, `mean`, `sd`, `lower` and
            `upper`. `mle` is NaN where it is not unique. The header states the interval, as
            "95% ETI" (equal-tailed) or "95% HDI", and so do `attrs`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 0, 1, 1]).summary().round(2)
        95% ETI   mle   map  mean    sd  lower  upper
        rate     0.75  0.75  0.67  0.18   0.28   0.95
        """
        return build_summary(self._posterior, self._marginals, self.layout_, prob, interval)

    @cache_per_fit
    def _marginals(self) -> dict[str, Marginals]:
        return self._posterior.build_marginals()

    def marginal(self, parameter: str) -> Marginals:
        """Return the marginal posterior distribution of one parameter.

        Parameters
        ----------
        parameter : str
            A row label of `summary`, such as "coef[height]".

        Returns
        -------
        distribution
            An object with SciPy's methods `pdf`, `cdf`, `ppf`, `mean` and `std`. It prints its
            family and parameters, or, if it has no standard family, its mean and sd.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli().fit([1, 1, 1])
        >>> model.marginal("rate")
        Beta(4, 1)
        >>> round(float(model.marginal("rate").cdf(0.5)), 4)
        0.0625
        """
        variable, index = self.layout_.locate_parameter(parameter)
        return self._marginals[variable].select_entry(index)

    def prior_marginal(self, parameter: str) -> Marginals | None:
        """Return the marginal prior distribution of one parameter.

        Parameters
        ----------
        parameter : str
            A row label of `summary`, such as "rate".

        Returns
        -------
        distribution or None
            As in `marginal`, or None if it has no closed form; `sample_prior` then gives draws.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli(alpha=1, beta=3).fit([1, 1, 1])
        >>> float(model.prior_marginal("rate").mean())
        0.25
        """
        variable, index = self.layout_.locate_parameter(parameter)
        prior = self._posterior.build_prior_marginals().get(variable)
        return None if prior is None else prior.select_entry(index)

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether the scale of the prior was estimated from the data."""
        return False

    def _create_placeholders(
        self, X: InputData, y: VectorLike | None
    ) -> tuple[InputData, VectorLike | None]:
        """Turn the arguments of `sample_prior` into placeholder arguments for `fit`."""
        return X, y

    def _fit_placeholders(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> Self:
        """Return a copy fitted to placeholders, which fixes its variables and their shapes."""
        X, y = self._create_placeholders(X, y)
        return copy.copy(self).fit(*((X,) if y is None else (X, y)), **keywords)

    def _resolve_prior(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> Self:
        """Return the fitted model or, before `fit`, a copy whose specified prior can be read."""
        if self.__sklearn_is_fitted__():
            return self
        self._validate_settings()
        if (model := self._fit_placeholders(X, y, **keywords)).is_empirical_bayes_:
            raise create_unspecified_prior_error(self, "its priors")
        return model

    def to_latex(
        self, X: InputData = None, y: VectorLike | None = None, **keywords: RowArgument | None
    ) -> str:
        r"""Write the likelihood, the prior and, where it has a name, the posterior in LaTeX.

        A notebook displays the same for a model that ends a cell. Before `fit`, the prior must be
        specified, and there is no posterior.

        Parameters
        ----------
        X, y, **keywords : optional
            Only before `fit`: as in `sample_prior`, to give the features or the groups.

        Returns
        -------
        str
            A formula without the enclosing dollar signs. Long lists show their first six entries.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> r"\operatorname{Beta}(6, 3)" in bm.BetaBernoulli(2, 2).fit([1, 1, 0, 1, 1]).to_latex()
        True
        """
        model, title = self._resolve_prior(X, y, **keywords), type(self).__name__
        equations = model._build_equations()
        if model is not self:
            return equations.to_latex(f"{title}, before any data")
        settings.validate_unused("a fitted model", X=X, y=y, **keywords)
        title += f", fitted to {format_count(equations.observation_count, 'observation')}"
        title += ", with a prior scaled to the data" * self.is_empirical_bayes_
        return equations.to_latex(title, has_posterior=True)

    def _export_declaration(
        self, X: InputData, y: VectorLike | None, keywords: RowKeywords
    ) -> pm.Model:
        """Implement `to_pymc`. Before `fit` and without outcomes, declare the prior alone."""
        model = self._resolve_prior(X, y, **keywords)
        equations = model._build_equations()
        if model is not self and (X is None or isinstance(X, Number)):
            declaration = model._declare_rows(*model._create_placeholders(X, y))
            latex = dataclasses.replace(equations, likelihood=()).to_latex()
            return exports.attach_display(exports.remove_observations(declaration), latex)
        X, y, keywords = model._expand_rows(X, y, keywords)
        return exports.attach_display(model._declare_rows(X, y, **keywords), equations.to_latex())

    def _build_unobserved_rows(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> observations.Observations:
        """Describe rows to simulate, whose observed outcomes are not used."""
        return self._build_observations(*self._create_placeholders(X, y), **keywords)

    def sample_prior(
        self,
        X: InputData = None,
        y: VectorLike | None = None,
        *,
        draws: int = 1000,
        random_seed: Seed = None,
        **keywords: RowArgument | None,
    ) -> xr.DataTree:
        """Draw from the prior and, given rows, from the prior predictive distribution.

        The prior must be proper. Before `fit` it must also be specified, since a default that
        takes its scale from the data does not exist yet.

        Parameters
        ----------
        X : table, array-like or int, optional
            The first argument of `fit`. Where that holds the outcomes, their count is enough.
        y : array-like, optional
            The second argument of `fit`, where it gives groups or naive Bayes's classes.
        draws : int, default 1000
            The number of draws.
        random_seed : int or numpy.random.Generator, optional
            The same seed gives the same result.
        **keywords : array-like, float or str
            Row arguments of `fit` that the outcomes depend on, such as `exposure`.

        Returns
        -------
        xarray.DataTree
            The group `prior` and, given rows, `prior_predictive` and `constant_data`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.BetaBernoulli(alpha=2, beta=5).sample_prior(10, draws=200, random_seed=0)
        >>> idata["prior_predictive"]["outcome"].shape
        (1, 200, 10)
        """
        if X is None and y is None:
            settings.validate_unused("a call without the rows X", **keywords)
        else:
            names = self._row_arguments.keys() - {"sample_weight", *self._response_keywords}
            keywords = self._resolve_row_arguments(X, keywords, names)
        model, rng = self._resolve_prior(X, y, **keywords), np.random.default_rng(random_seed)
        model._validate_draw_memory(settings.validate_integer(draws, "draws"), 0)
        if (values := model._posterior.draw_prior(draws, rng)) is None:
            raise UndefinedError("A flat prior has no draws. Set finite prior scales.")
        tree = xr.DataTree.from_dict({"prior": model.layout_.build_dataset(values, (1, draws))})
        if X is None and y is None:
            return tree
        rows = model._build_unobserved_rows(X, y, **keywords)
        return observations.attach_prior(tree, rows, model.layout_, rng)

    def _validate_free_variables(self) -> None:
        if not self.layout_.unknowns:
            raise UndefinedError(
                "The model has no unknown parameter, so there is nothing to infer."
            )

    def find_map(self) -> xr.Dataset:
        """Find the maximum a posteriori estimate numerically, with `pymc.find_MAP`.

        Returns
        -------
        xarray.Dataset
            The same variables as `estimate("map")`.

        Raises
        ------
        RuntimeError
            If the optimiser does not converge.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli(alpha=2, beta=2).fit([1, 1, 1])
        >>> round(model.find_map()["rate"].item(), 3)
        0.8
        """
        self._validate_free_variables()
        limits.MAP_PARAMETERS.enforce(
            self.layout_.count_parameters(),
            "This model",
            'Use estimate("map"), or choose fewer features.',
        )
        return self.layout_.build_dataset(self._declaration.find_map() | self.layout_.constants)

    def _validate_draw_memory(self, draws: int, chains: int) -> None:
        size = self.layout_.count_parameters()
        limits.DRAW_BYTES.enforce(
            8 * size * (chains + 1) * draws,
            f"Storing {max(chains, 1)} x {draws} draws of {size:,} parameters",
            "Take fewer draws or chains, or choose fewer features.",
        )

    def _run_nuts(
        self, draws: int, chains: int, rng: np.random.Generator, progressbar: bool | None = None
    ) -> Chains:
        layout = self.layout_
        limits.NUTS_PARAMETERS.enforce(
            layout.count_parameters(layout.sampled),
            "This model",
            'Choose fewer features, or, if it has a closed form, method="exact" with fewer draws.',
        )
        self._validate_draw_memory(draws, chains)
        shows_progress = is_interactive() if progressbar is None else bool(progressbar)
        result = self._declaration.sample(draws, chains, rng, progressbar=shows_progress)
        warn_of_nonconvergence(result.values, result.statistics, layout)
        return result

    def sample(
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        method: Literal["nuts", "exact"] = "nuts",
        random_seed: Seed = None,
        progressbar: bool | None = None,
    ) -> xr.DataTree:
        """Draw from the posterior, for use with ArviZ.

        Parameters
        ----------
        draws : int, default 1000
            The number of draws in each chain, after tuning.
        chains : int, default 4
            The number of chains.
        method : {"nuts", "exact"}, default "nuts"
            "nuts" runs MCMC on the PyMC model: the No-U-Turn Sampler, or a Gibbs step for finite
            hypotheses. "exact" draws from the reference posterior, which is computed without
            PyMC; the lasso and robust regression have none.
        random_seed : int or numpy.random.Generator, optional
            The same seed gives the same result.
        progressbar : bool, optional
            Whether to show progress. By default, only in a terminal or a notebook.

        Returns
        -------
        xarray.DataTree
            The groups `posterior`, `sample_stats` and, if the prior is proper, `prior`. Under
            "exact", `posterior.attrs["algorithm"]` names the algorithm.

        Warns
        -----
        UserWarning
            If MCMC has divergences, a high R-hat or a low effective sample size.

        See Also
        --------
        attach_data : Add the groups for predictive checks and `arviz.loo`.
        check : Test the draws against the reference posterior.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli().fit([1, 0, 1, 1])
        >>> rate = model.sample(random_seed=0)["posterior"]["rate"]
        >>> rate.shape
        (4, 1000)
        >>> round(rate.mean().item(), 1)
        0.7
        """
        shape = (
            settings.validate_integer(chains, "chains"),
            settings.validate_integer(draws, "draws"),
        )
        settings.validate_choice(method, "method", ("nuts", "exact"))
        self._validate_free_variables()
        rng = np.random.default_rng(random_seed)
        if method == "nuts":
            result = self._run_nuts(draws, chains, rng, progressbar)
        else:
            self._validate_draw_memory(draws, chains)
            result = self._reference_posterior.draw_chains(chains, draws, rng)
        return build_tree(result, self._posterior.draw_prior(draws, rng), self.layout_, shape)

    def attach_data(
        self,
        idata: xr.DataTree,
        X: InputData = None,
        y: VectorLike | None = None,
        *,
        random_seed: Seed = 0,
        **keywords: RowArgument | None,
    ) -> xr.DataTree:
        """Add the groups that ArviZ needs to evaluate the model on some rows.

        A row with an integer `sample_weight` becomes that many observations.

        Parameters
        ----------
        idata : xarray.DataTree
            The result of `sample`. It is not modified.
        X : table or array-like, optional
            The first argument of `fit`. Models of 0/1 outcomes and of finite hypotheses default
            to rows with the fitted counts.
        y : array-like, optional
            As in `loo`.
        random_seed : int or numpy.random.Generator, default 0
            Seeds the posterior predictive draws.
        **keywords : array-like, float or str
            As in `loo`.

        Returns
        -------
        xarray.DataTree
            A copy of `idata` with `observed_data`, `constant_data`, `log_likelihood`,
            `log_prior`, `posterior_predictive` and, if it has a `prior`, `prior_predictive`. A
            regression's draws gain `mu`, each row's expected outcome.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli().fit([1, 0], sample_weight=[7, 3])
        >>> idata = model.sample(100, method="exact", random_seed=0)
        >>> idata = model.attach_data(idata, [1, 0], sample_weight=[7, 3])
        >>> idata["log_likelihood"]["outcome"].shape
        (4, 100, 10)
        """
        X, y, keywords = self._expand_rows(X, y, keywords)
        rows, rng = self._build_observations(X, y, **keywords), np.random.default_rng(random_seed)
        return observations.attach_observations(idata, rows, self._posterior, self.layout_, rng)

    @property
    def log_evidence_(self) -> float:
        """The log marginal likelihood of the fitted rows.

        It needs a proper prior, and is not available for the lasso and robust regression.
        """
        return self._reference_posterior.compute_log_evidence()

    @available_if(validate_reference_posterior)
    def check(self, idata: xr.DataTree | None = None) -> checks.CheckReport:
        """Test PyMC's density, mode and draws against the reference posterior.

        The reference posterior is computed without PyMC, so this detects chains that agree with
        each other but are wrong. Not available for the lasso and robust regression.

        Parameters
        ----------
        idata : xarray.DataTree, optional
            The draws to test. By default, `sample(random_seed=0)`.

        Returns
        -------
        CheckReport
            The largest error of each comparison. It is truthy if all passed.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 0, 1, 1]).check().passed
        True
        """
        posterior, layout = self._reference_posterior, self.layout_
        draws = layout.read_draws(self.sample(random_seed=0) if idata is None else idata)
        mode = self.find_map()
        return checks.run_checks(posterior, self._declaration, mode, draws, layout)

    @available_if(_validate_diagnosable)
    def diagnose_fit(
        self,
        X: InputData,
        y: VectorLike | None = None,
        *,
        random_seed: Seed = 0,
        **keywords: RowArgument | None,
    ) -> FitReport:
        """Test whether the model describes the data, and say which model or term would.

        The tests cover leave-one-out calibration; dispersion, zeros, skew, tails and range; trends
        and unequal variance along the columns; interactions; influential rows; and sensitivity to
        the prior. A test is flagged if the misfit is both evident and large enough to matter.

        Parameters
        ----------
        X, y : table or array-like
            The arguments of `fit`: the fitted rows, or held-out ones. Columns of `X` that the model
            does not use are tested as omitted predictors and groups. Of more than 20,000 rows, a
            random sample is tested.
        random_seed : int or numpy.random.Generator, default 0
            The same seed gives the same report.
        **keywords : array-like, float or str
            Row arguments of `fit`, such as `sample_weight` or `exposure`. A column that `fit`
            named is the default. A row with an integer weight counts as that many rows.

        Returns
        -------
        FitReport
            Print it for the advice. Its `table` has a row for each test.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> rows = {"y": [0, 1, 1, 0, 1] * 20}
        >>> report = bm.LinearRegression(formula="y ~ 1").fit(rows).diagnose_fit(rows)
        >>> report.table["advice"].iloc[0]
        'y has only the values 0 and 1, but the model is continuous. Use LogisticRegression.'
        """
        return build_report(Residuals.from_model(self, X, y, keywords, random_seed))

    def _validate_fitted_rows(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> None:
        if not self.is_fitted_to(X, y, **keywords):
            raise ValueError(
                "Leave-one-out needs exactly the rows that the model was fitted to, with their "
                "weights, and these are other rows. To score new rows, use log_predictive."
            )

    @available_if(validate_reference_posterior)
    def log_predictive_loo(
        self, X: InputData = None, y: VectorLike | None = None, **keywords: RowArgument | None
    ) -> Array:
        """Compute the log predictive of each fitted row, given all the others.

        These are the terms of `loo`, without importing ArviZ.

        Parameters
        ----------
        X : table or array-like, optional
            The first argument of `fit`: exactly the fitted rows.
        y, **keywords
            As in `loo`.

        Returns
        -------
        ndarray of shape (observations,)
            A log probability or density for each row, repeated by its `sample_weight`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 1, 0]).log_predictive_loo([1, 1, 0]).round(2)
        array([-0.69, -0.69, -1.39])
        """
        X, y, keywords = self._expand_rows(X, y, keywords)
        self._validate_fitted_rows(X, y, **keywords)
        return self._compute_loo(X, y, **keywords).log_predictive

    @available_if(validate_reference_posterior)
    def loo(
        self, X: InputData = None, y: VectorLike | None = None, **keywords: RowArgument | None
    ) -> "az.ELPDData":  # noqa: UP037
        """Estimate the expected log predictive density by leave-one-out cross-validation.

        The prior stays as fitted. A conjugate model removes each row's statistics in turn, which
        is exact; a generalised linear model reweights its draws. A row with an integer
        `sample_weight` is that many observations, each left out alone. For the lasso and robust
        regression, use `arviz.loo` after `attach_data`.

        Parameters
        ----------
        X : table or array-like, optional
            The first argument of `fit`: exactly the fitted rows. Models of 0/1 outcomes and of
            finite hypotheses default to rows with the fitted counts.
        y : array-like, optional
            The second argument of `fit`, where it takes one.
        **keywords : array-like, float or str
            Row arguments of `fit`, such as `sample_weight` or `exposure`. A column that `fit`
            named is the default; one that `fit` got as an array is required.

        Returns
        -------
        arviz.ELPDData
            A result for `arviz.compare`. Where draws were reweighted, `pareto_k` and `warning`
            report its reliability.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(bm.BetaBernoulli().fit([1, 1, 0]).loo([1, 1, 0]).elpd, 2)
        -2.77
        """
        X, y, keywords = self._expand_rows(X, y, keywords)
        self._validate_fitted_rows(X, y, **keywords)
        return build_elpd_data(
            self._compute_loo(X, y, **keywords),
            self.log_predictive(X, y, **keywords),
            self._read_observed_values(X, y, **keywords),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a data file, which `bayesmodels.load` reads.

        The write is atomic: if it fails, an existing file is left unchanged.

        Parameters
        ----------
        path : str or path-like
            The file to write, in an existing directory. A leading `~` is expanded.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     bm.BetaBernoulli(alpha=2).fit([1, 0, 1]).save(f"{directory}/coin.bm")
        ...     bm.load(f"{directory}/coin.bm")
        BetaBernoulli(alpha=2)
        """
        fit, name = self._fit, _find_library_class(type(self)).__name__
        content = {"model": name, "settings": fit.settings, "statistics": fit.statistics}
        storage.write_archive(path, content | {"row_arguments": fit.row_arguments})


def create_unspecified_prior_error(model: object, names: str) -> UndefinedError:
    """Create the error for sampling a data-dependent prior before `fit`."""
    return UndefinedError(
        f"This {type(model).__name__} takes its prior's scale from the data, and has seen none. "
        f"State {names}, or call fit first."
    )


def _find_library_class(model: type) -> type:
    """Return the nearest class of this library among a model class and its ancestors."""
    return next(kind for kind in model.__mro__ if kind.__module__.startswith("bayesmodels."))


@functools.cache
def _list_setting_names(model: type) -> list[str]:
    """List the constructor's arguments, which `get_params` would inspect again for each chunk."""
    return list(inspect.signature(model).parameters)
