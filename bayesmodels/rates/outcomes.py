"""The base class of the models of binary outcomes."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Self, override

import numpy as np
import pandas as pd
import scipy
from scipy import special

from bayesmodels import targets
from bayesmodels.core import settings
from bayesmodels.core.grouped import GroupedModel
from bayesmodels.core.observations import Observations, expand_counts
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.core.target import Fingerprint, InputData, Totals
from bayesmodels.distributions.arms import ByLabel
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.rates.inputs import convert_to_outcomes, read_counts
from bayesmodels.rates.statistics import TrialCounts
from bayesmodels.runtime.arrays import ESTIMATES, Array, Values
from bayesmodels.runtime.types import Estimate, RowArgument, VectorLike
from bayesmodels.tables.groups import GroupedRows, read_grouped_rows
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import validate_has_rows

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.rates.ppl.coin import CoinDeclaration
    from bayesmodels.rates.ppl.pooled import PooledDeclaration


def compute_log_likelihood(successes: Array, failures: Array, rate: Array) -> Array:
    """Compute the log probability of a sequence of outcomes with these counts."""
    return special.xlogy(successes, rate) + special.xlog1py(failures, -rate)


class OutcomeModel(GroupedModel[TrialCounts]):
    """A model of binary outcomes, with one rate or a rate for each label."""

    target = targets.Binary()

    @property
    @abstractmethod
    def _declaration(self) -> CoinDeclaration | PooledDeclaration: ...

    @abstractmethod
    def _build_predictive(self, trials: int) -> FrozenDistribution:
        """Build the posterior predictive distribution of the successes in `trials` trials."""

    def _read_rows(
        self,
        values: VectorLike | None,
        groups: VectorLike | None,
        sample_weight: RowArgument | None = None,
        labels: Levels | None = None,
    ) -> GroupedRows:
        return read_grouped_rows(
            values, groups, sample_weight, labels, "outcomes", convert_to_outcomes
        )

    def _reduce(self, rows: GroupedRows) -> TrialCounts:
        return TrialCounts.from_rows(rows)

    def fit(
        self,
        outcomes: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Fit the success rate, or a rate for each label, to binary outcomes.

        Parameters
        ----------
        outcomes : array-like of shape (rows,)
            0 and 1, or booleans.
        groups : array-like of shape (rows,), optional
            The label of each row.
        sample_weight : array-like of shape (rows,), optional
            The frequency of each row.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli().fit([1, 0, 1, 1], ["a", "a", "b", "b"])
        >>> model.successes_.to_dict()
        {'a': 1.0, 'b': 2.0}
        """
        statistics = self._compute_statistics(outcomes, groups, sample_weight)
        return self._set_fit(
            validate_has_rows(statistics, sample_weight),
            record_row_arguments(sample_weight=sample_weight),
        )

    def partial_fit(
        self,
        outcomes: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Update the model with more outcomes.

        Parameters
        ----------
        outcomes, groups, sample_weight
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> float(bm.BetaBernoulli().fit([1, 0]).partial_fit([1]).trials_)
        3.0
        """
        statistics = self._compute_statistics(outcomes, groups, sample_weight)
        return self._add_statistics(statistics, record_row_arguments(sample_weight=sample_weight))

    def fit_counts(self, successes: ByLabel, trials: ByLabel) -> Self:
        """Fit the model to total numbers of successes and trials.

        Parameters
        ----------
        successes, trials : float, mapping or pandas.Series
            Two numbers for one rate, or totals by label for a rate for each label.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BetaBernoulli().fit_counts({"A": 10, "B": 15}, 100)
        >>> model.summary()["mle"].tolist()
        [0.1, 0.15]
        """
        self._validate_settings()
        return self._set_fit(TrialCounts.from_totals(read_counts(successes, trials)))

    def partial_fit_counts(self, successes: ByLabel, trials: ByLabel) -> Self:
        """Update the model with more totals, such as those of one day.

        Parameters
        ----------
        successes, trials
            As in `fit_counts`.

        Returns
        -------
        self
        """
        self._validate_settings()
        return self._add_statistics(TrialCounts.from_totals(read_counts(successes, trials)))

    @override
    def is_fitted_to(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> bool:
        return X is None or super().is_fitted_to(X, y, **keywords)

    @override
    def compute_fingerprint(self) -> Fingerprint:
        return Fingerprint(Totals("outcomes", self._fit.statistics.table.sum(axis=0)))

    @property
    def _counts(self) -> Array:
        """Successes and failures on the last axis, after any axis of labels."""
        return self._squeeze_groups(self._fit.statistics.table)

    @property
    def successes_(self) -> float | pd.Series:
        """The number of successes, in all or by label."""
        return self._index_by_label(self._fit.statistics.table[:, 0])

    @property
    def trials_(self) -> float | pd.Series:
        """The number of trials, in all or by label."""
        return self._index_by_label(self._fit.statistics.table.sum(axis=1))

    def _read_scored_rows(
        self, values: VectorLike | None, groups: VectorLike | None, **keywords: RowArgument | None
    ) -> GroupedRows:
        """Read the rows or, if `values` is None, expand the fitted counts to rows."""
        if values is not None:
            return super()._read_scored_rows(values, groups, **keywords)
        labels, counts = self._fit.statistics.labels, self._fit.statistics.table.ravel()
        cells = expand_counts(counts, "trial", "Work with a sample of the outcomes.")
        is_selected = np.ones(cells.size, dtype=bool)
        return GroupedRows(1.0 - cells % 2, cells // 2, labels, {}, None, is_selected, {})

    def _build_observations(self, X: InputData, y: VectorLike | None) -> Observations:
        rows = self._read_scored_rows(X, y)
        outcomes = rows.values.astype(int)

        def simulate(draws: Values, rng: np.random.Generator) -> tuple[Array, Array]:
            rates = draws["rate"]
            return compute_log_likelihood(outcomes, 1 - outcomes, rates), rng.random(
                rates.shape
            ) < rates

        return self._build_group_observations(
            "outcome", rows._replace(values=outcomes), simulate, "rate"
        )

    def to_pymc(
        self,
        outcomes: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        sample_weight: RowArgument | None = None,
    ) -> "pm.Model":  # noqa: UP037
        """Build the PyMC model, on the fitted counts or with an observed variable of rows.

        On the counts, pooled rates are integrated out.

        Before `fit`, the prior must be specified. Without rows, it is then declared alone.

        Parameters
        ----------
        outcomes, groups, sample_weight : optional
            The rows to observe, as in `fit`. By default, the fitted counts are a potential.

        Returns
        -------
        pymc.Model
            A new model with the fitted prior.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 0, 1]).to_pymc([1, 0, 1]).observed_RVs
        [outcome]
        """
        return self._export_declaration(outcomes, groups, {"sample_weight": sample_weight})

    def log_predictive(
        self,
        outcomes: VectorLike,
        groups: VectorLike | None = None,
        *,
        estimate: Estimate = "bayes",
    ) -> Array:
        """Compute the log probability of each outcome as a new observation.

        Parameters
        ----------
        outcomes : array-like of shape (rows,)
            0 and 1, or booleans.
        groups : array-like of shape (rows,), optional
            The label of each row.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            The posterior predictive distribution, or the point estimate to plug in.
            Under "mle", a group without trials has the rate 1/2.

        Returns
        -------
        ndarray of shape (rows,)
            The log probabilities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 1]).log_predictive([1, 0]).round(2).tolist()
        [-0.29, -1.39]
        """
        settings.validate_choice(estimate, "estimate", ESTIMATES)
        rows = self._read_scored_rows(outcomes, groups)
        rates = self._posterior.compute_estimate("mean" if estimate == "bayes" else estimate)[
            "rate"
        ]
        rates = np.nan_to_num(rates, nan=0.5).ravel()[rows.group_indices]
        return compute_log_likelihood(rows.values, 1 - rows.values, rates)

    def predictive(self, trials: int = 1, *, estimate: Estimate = "bayes") -> FrozenDistribution:
        """Return the distribution of the number of successes in future trials.

        Parameters
        ----------
        trials : int, default=1
            The number of future trials.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            The posterior predictive distribution, or the point estimate to plug in.

        Returns
        -------
        frozen SciPy distribution
            Binomial under a point estimate. Under "bayes" it is beta-binomial or, for pooled
            rates, a mixture of those. With labels, it has an entry for each of `labels_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> float(bm.BetaBernoulli().fit([1, 1]).predictive(20).mean())
        15.0
        """
        trials = settings.validate_integer(trials, "trials", minimum=0)
        if settings.validate_choice(estimate, "estimate", ESTIMATES) == "bayes":
            return self._build_predictive(trials)
        return scipy.stats.binom(trials, self._posterior.compute_estimate(estimate)["rate"].copy())
