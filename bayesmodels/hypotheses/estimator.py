"""The base class of the models with a finite set of hypotheses."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Sized
from numbers import Number
from typing import TYPE_CHECKING, Any, Literal, Self, cast, override

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels import targets
from bayesmodels.core import settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.model import Model
from bayesmodels.core.observations import Observations, expand_counts
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.core.summary import INTERVALS, label_interval
from bayesmodels.core.target import Dataset, Fingerprint, InputData, Totals
from bayesmodels.hypotheses.equations import build_hypothesis_equations
from bayesmodels.hypotheses.exact import FinitePosterior
from bayesmodels.hypotheses.inputs import read_examples
from bayesmodels.hypotheses.priors import HypothesisSpace
from bayesmodels.hypotheses.statistics import ExampleCounts
from bayesmodels.runtime.arrays import ESTIMATES, POINT_ESTIMATES, Array, Values
from bayesmodels.runtime.types import Estimate, Label, PointEstimate, RowArgument, VectorLike
from bayesmodels.tables import columns as column_types
from bayesmodels.tables.labels import create_label_array, format_labels
from bayesmodels.tables.rows import Rows, create_missing_error, validate_has_rows

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.hypotheses.ppl import FiniteDeclaration

_MAX_LOO_ERROR = 0.5  # nats


class HypothesisModel(Model[ExampleCounts]):
    """A model whose only variable, `hypothesis`, is the true hypothesis's index in `posterior_`."""

    target = targets.Examples()

    _first_code = 0
    """The code of the first outcome in ArviZ's groups."""

    @abstractmethod
    def _read_space(self) -> HypothesisSpace:
        """Build the hypothesis space from the settings."""

    @abstractmethod
    def _find_outcome_indices(self, rows: Rows, space: HypothesisSpace) -> Array:
        """Return each example's index among the outcomes."""

    def _validate_settings(self) -> None:
        self._read_space()

    def fit(self, examples: VectorLike, sample_weight: RowArgument | None = None) -> Self:
        """Compute the posterior probability of each hypothesis.

        Parameters
        ----------
        examples : array-like of shape (rows,)
            The observed outcomes. Missing values are skipped.
        sample_weight : array-like of shape (rows,) or float, optional
            The frequency of each example.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If every hypothesis has posterior probability 0. The model is then unchanged.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame().fit([16, 8, 2, 64]).best_hypothesis()
        'powers of 2'
        """
        statistics = validate_has_rows(self._count_examples(examples, sample_weight), sample_weight)
        candidate = copy.copy(self)._set_fit(
            statistics, record_row_arguments(sample_weight=sample_weight)
        )
        candidate._posterior.compute_log_evidence()  # raises before `self` is modified
        self._fitted = candidate._fit
        return self

    def partial_fit(self, examples: VectorLike, sample_weight: RowArgument | None = None) -> Self:
        """Update the posterior with more examples.

        If they rule out every hypothesis, the next method that needs the posterior raises.

        Parameters
        ----------
        examples : array-like of shape (rows,)
            The additional outcomes.
        sample_weight : array-like of shape (rows,) or float, optional
            The frequency of each example.

        Returns
        -------
        self
            The updated model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame().fit([16]).partial_fit([8, 2]).best_hypothesis()
        'powers of 2'
        """
        statistics = self._count_examples(examples, sample_weight)
        return self._add_statistics(statistics, record_row_arguments(sample_weight=sample_weight))

    def _count_examples(
        self, examples: VectorLike | None, sample_weight: RowArgument | None
    ) -> ExampleCounts | None:
        space, rows = self._read_space(), read_examples(examples, sample_weight)
        if not rows.table.row_count:
            return None
        return ExampleCounts.from_indices(
            space.outcomes.values, self._find_outcome_indices(rows, space), rows.weights
        )

    @cache_per_fit
    def _space(self) -> HypothesisSpace:
        return self._copy_with_fitted_settings()._read_space()

    @cache_per_fit
    def _posterior(self) -> FinitePosterior:
        statistics = self._fit.statistics
        observed_indices = np.array(
            self._space.outcomes.find_indices(statistics.outcomes.values), dtype=int
        )
        if (observed_indices < 0).any():
            unknown = [
                outcome
                for outcome, index in zip(statistics.outcomes.values, observed_indices, strict=True)
                if index < 0
            ]
            raise ValueError(
                f"No hypothesis allows the previously fitted examples {format_labels(unknown)}."
            )
        return FinitePosterior(self._space, observed_indices, statistics.counts)

    @property
    @override
    def layout_(self) -> Layout:
        return Layout({"hypothesis": ()}, {})

    @cache_per_fit
    def _names(self) -> pd.Index:
        return pd.Index(self._space.names, name="hypothesis", tupleize_cols=False)

    def _build_series(self, values: Array, series_name: str) -> pd.Series:
        return pd.Series(values, self._names.copy(deep=True), name=series_name, copy=True)

    @property
    def prior_(self) -> pd.Series:
        """The prior probability of each hypothesis, by name."""
        return self._build_series(self._space.prior, "prior")

    @property
    def log_likelihood_(self) -> pd.Series:
        """The log likelihood of each hypothesis, by name; -inf if an example is impossible."""
        return self._build_series(self._posterior.log_likelihood, "log_likelihood")

    @property
    def posterior_(self) -> pd.Series:
        """The posterior probability of each hypothesis, by name."""
        return self._build_series(self._posterior.probability, "posterior")

    def best_hypothesis(self, kind: Literal["map", "mle"] = "map") -> Label:
        """Return the name of the most probable hypothesis, or of the first if several tie.

        Parameters
        ----------
        kind : {"map", "mle"}, default "map"
            Whether to maximize the posterior probability or the likelihood.

        Returns
        -------
        hashable
            A label of `posterior_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> game = bm.NumberGame().fit([16])
        >>> game.best_hypothesis(), game.best_hypothesis("mle")
        ('powers of 4', 'interval 16-16')
        """
        settings.validate_choice(kind, "kind", ("mle", "map"))
        return self._space.names[self._posterior.find_best_index(kind)]

    def _assign_name(self, point: xr.Dataset) -> xr.Dataset:
        name = self._space.names[point["hypothesis"].item()]
        return point.assign_coords(name=build_coordinate([name])[0])

    def estimate(self, kind: PointEstimate) -> xr.Dataset:
        """Return a point estimate of the hypothesis.

        Parameters
        ----------
        kind : {"mle", "map", "mean"}
            The estimator.

        Returns
        -------
        xarray.Dataset
            For "mle" and "map", the index `hypothesis`, with its `name` as a coordinate. For
            "mean", the mean of each hypothesis's indicator: its `probability`, by `name`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame().fit([16]).estimate("map")["name"].item()
        'powers of 4'
        """
        if settings.validate_choice(kind, "kind", POINT_ESTIMATES) != "mean":
            return self._assign_name(super().estimate(kind))
        probability = self._posterior.probability.copy()
        return xr.Dataset(
            {"probability": ("name", probability)}, {"name": build_coordinate(self._space.names)}
        )

    def summary(
        self, prob: float = 0.95, interval: Literal["equal", "hdi"] = "equal"
    ) -> pd.DataFrame:
        """Summarize, for each hypothesis, the 0/1 indicator that it is the true one.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the credible interval.
        interval : {"equal", "hdi"}, default "equal"
            An equal-tailed interval, or the highest-density one.

        Returns
        -------
        pandas.DataFrame
            A row for each hypothesis. `mle` and `map` are 1 for one hypothesis each, `mean` is the
            posterior probability, and `sd`, `lower` and `upper` describe the indicator.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> game = bm.NumberGame({"small": [1, 2], "large": [1, 2, 3, 4]}).fit([1, 2])
        >>> game.summary()["mean"].round(2).to_dict()
        {'small': 0.8, 'large': 0.2}
        """
        low, high = settings.compute_tail_levels(prob)
        table: Values = {kind: self._posterior.get_weights(kind) for kind in POINT_ESTIMATES}
        mean = table["mean"]
        table["sd"] = np.sqrt(mean * (1 - mean))
        if settings.validate_choice(interval, "interval", INTERVALS) == "hdi":
            low = min(1 - prob, 0.5)
            high = max(prob, 0.5)
        table["lower"], table["upper"] = 1.0 * (1 - mean < low), 1.0 * (1 - mean < high)
        return label_interval(pd.DataFrame(table, self._names.copy(deep=True)), prob, interval)

    def predictive(self, *, estimate: Estimate = "bayes") -> pd.Series:
        """Compute the probability of each outcome as the next example.

        Parameters
        ----------
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            "bayes" and "mean" average over the posterior; the others use one hypothesis.

        Returns
        -------
        pandas.Series
            The probabilities, by outcome.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> game = bm.NumberGame({"small": [1, 2], "large": [1, 2, 3, 4]}, 4).fit([1, 2])
        >>> game.predictive().round(2).tolist()
        [0.45, 0.45, 0.05, 0.05]
        """
        probabilities = self._posterior.compute_predictive(
            settings.validate_choice(estimate, "estimate", ESTIMATES)
        )
        outcomes = pd.Index(self._space.outcomes.values, name="outcome", tupleize_cols=False)
        return pd.Series(probabilities, outcomes, name="predictive")

    def log_predictive(
        self, examples: VectorLike, y: None = None, *, estimate: Estimate = "bayes"
    ) -> Array:
        """Compute the log probability of each of `examples` as the next example.

        Parameters
        ----------
        examples : array-like of shape (rows,)
            The outcomes to score.
        y : None
            Not used.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            The log probabilities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame({"small": [1, 2]}).fit([1]).log_predictive([2]).round(2)
        array([-0.69])
        """
        settings.validate_choice(estimate, "estimate", ESTIMATES)
        return self._posterior.compute_log_predictive(
            self._read_example_indices(examples), estimate
        )

    def _read_query_indices(self, outcomes: VectorLike | None, name: str) -> Array | slice:
        if outcomes is None:
            return slice(None)
        rows = read_examples(outcomes, name=name)
        if rows.selected_indices is not None:
            raise create_missing_error(
                name, len(cast(Sized, outcomes)) - rows.selected_indices.size
            )
        return self._find_outcome_indices(rows, self._space)

    def _create_placeholders(
        self, X: InputData, y: VectorLike | None
    ) -> tuple[InputData, VectorLike | None]:
        if X is not None and not isinstance(X, Number):
            return X, y
        space = self._space if self.__sklearn_is_fitted__() else self._read_space()
        placeholder = space.outcomes.values[
            space.get_probabilities(space.prior.argmax()[None]).argmax()
        ]
        return [placeholder] * settings.validate_integer(
            1 if X is None else X, "The number of examples"
        ), y

    def _read_example_indices(self, examples: VectorLike | None) -> Array:
        """Return the outcome indices of `examples`, or of the fitted counts if it is None."""
        if examples is not None:
            return self._find_outcome_indices(read_examples(examples), self._space)
        observed_indices, counts = self._posterior.observed_indices, self._posterior.counts
        return observed_indices[expand_counts(counts, "example", "Pass a sample of the examples.")]

    @override
    def is_fitted_to(self, examples: VectorLike | None, y: None = None) -> bool:
        if examples is None:
            return True
        statistics = self._copy_with_fitted_settings()._count_examples(examples, None)
        return statistics is not None and self._fit.statistics.matches(statistics)

    @override
    def compute_fingerprint(self) -> Fingerprint:
        statistics = self._fit.statistics
        return Fingerprint(Totals(("examples", statistics.outcomes.values), statistics.counts))

    @override
    def read_dataset(
        self,
        examples: VectorLike | None,
        y: None = None,
        *,
        sample_weight: RowArgument | None = None,
    ) -> Dataset:
        if examples is None:
            raise ValueError(f"{type(self).__name__} stores no rows, so X is required; got None.")
        if y is not None:
            raise ValueError(f"{type(self).__name__} takes the examples as X, and no y.")
        rows = read_examples(examples, sample_weight)
        coded = column_types.convert_to_coded(rows.target, rows.display_name)
        values = create_label_array(coded.levels)[coded.codes]
        strata = np.zeros(values.size, dtype=int)
        return Dataset(values, None, values, strata, rows.is_selected, weights=rows.weights)

    def _compute_loo(self, X: InputData, y: VectorLike | None) -> LeaveOneOut:
        by_outcome = np.zeros(len(self._space.outcomes))
        by_outcome[self._posterior.observed_indices] = self._posterior.compute_loo()
        return LeaveOneOut(by_outcome[self._read_example_indices(X)])

    def _build_observations(self, X: InputData, y: VectorLike | None) -> Observations:
        indices, space = self._read_example_indices(X), self._space

        def simulate(draws: Values, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
            probabilities = space.get_probabilities(draws["hypothesis"])
            replicates = [
                cumulative.searchsorted(rng.random(indices.size), "right")
                for cumulative in probabilities.cumsum(axis=1)
            ]
            with np.errstate(divide="ignore"):
                return np.log(probabilities[:, indices]), np.array(replicates) + self._first_code

        constant_data = xr.Dataset(
            {"row_outcome": ("row", build_coordinate(space.outcomes.values)[indices])}
        )
        cost = 3 * indices.size + 2 * len(space.outcomes)
        return Observations("example", indices + self._first_code, constant_data, simulate, cost)

    def attach_data(
        self,
        idata: xr.DataTree,
        X: InputData = None,
        y: VectorLike | None = None,
        *,
        sample_weight: RowArgument | None = None,
        **options: Any,
    ) -> xr.DataTree:
        """Add the groups that ArviZ needs to evaluate the model on some examples.

        No draw visits a hypothesis that one example rules out, so `az.loo` can be far too high.
        If it would be, this warns and omits `log_likelihood`; `loo` is exact.

        Parameters
        ----------
        idata : xarray.DataTree
            The result of `sample`. It is not modified.
        X : array-like of shape (rows,), optional
            The examples. By default, examples with the fitted counts.
        y : None
            Not used.
        sample_weight : array-like of shape (rows,) or float, optional
            The integer frequency of each example.
        **options
            `random_seed`, which seeds the posterior predictive draws.

        Returns
        -------
        xarray.DataTree
            A copy of `idata` with the groups that `Model.attach_data` lists.
        """
        X, y, _ = self._expand_rows(X, y, {"sample_weight": sample_weight})
        tree = super().attach_data(idata, X, y, sample_weight=1, **options)
        indices = self._read_example_indices(X)
        if not self._fit.statistics.matches(
            ExampleCounts.from_indices(self._space.outcomes.values, indices, None)
        ):
            return tree
        logs = tree["log_likelihood"]["example"].to_numpy().reshape(-1, indices.size)
        sampled = (np.log(len(logs)) - special.logsumexp(-logs, axis=0)).sum()
        if sampled - (exact := self._compute_loo(X, y).log_predictive.sum()) > _MAX_LOO_ERROR:
            del tree["log_likelihood"]
            warnings.warn(
                "The DataTree has no log_likelihood: an example rules out hypotheses that the "
                f"others favor, so az.loo would give about {sampled:.1f} for {exact:.1f}. "
                "Use model.loo().",
                stacklevel=2,
            )
        return tree

    @property
    def _declaration(self) -> FiniteDeclaration:
        from bayesmodels.hypotheses.ppl import FiniteDeclaration

        space, counts = self._space, self._fit.statistics.counts
        return FiniteDeclaration(
            space.prior, space.sizes, space.table, self._posterior.observed_indices, counts
        )

    def to_pymc(
        self,
        examples: VectorLike | None = None,
        y: None = None,
        *,
        sample_weight: RowArgument | None = None,
    ) -> "pm.Model":  # noqa: UP037
        """Export the model to PyMC. `pm.sample` assigns it the step `EnumeratedGibbs`.

        Before `fit`, the prior must be specified. Without rows, it is then declared alone.

        Parameters
        ----------
        examples : array-like of shape (rows,), optional
            The values of the observed variable `example`. By default, the likelihood is a potential
            of the fitted counts.
        y : None
            Not used.
        sample_weight : array-like of shape (rows,) or float, optional
            The integer frequency of each example.

        Returns
        -------
        pymc.Model
            A new model, whose variable `hypothesis` indexes `posterior_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame.textbook().fit([16]).to_pymc().free_RVs
        [hypothesis]
        """
        return self._export_declaration(examples, y, {"sample_weight": sample_weight})

    def _declare_rows(self, X: InputData, y: VectorLike | None) -> pm.Model:
        return self._declaration.to_pymc(None if X is None else self._read_example_indices(X))

    def _build_equations(self) -> Equations:
        return build_hypothesis_equations(self._posterior)

    def find_map(self) -> xr.Dataset:
        """Find the MAP by evaluating the PyMC model's log density at every hypothesis.

        Returns
        -------
        xarray.Dataset
            The same layout as `estimate("map")`.
        """
        return self._assign_name(super().find_map())
