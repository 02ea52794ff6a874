"""The Gamma-Poisson model of event rates."""

from typing import TYPE_CHECKING, Literal, Self, cast, override

import numpy as np
import pandas as pd

from bayesmodels import targets
from bayesmodels.core import settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.grouped import GroupedModel
from bayesmodels.core.layout import Layout
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.observations import Observations
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.core.target import Dataset, Fingerprint, InputData, Loss, Totals
from bayesmodels.diagnosis.predictions import Predictions
from bayesmodels.distributions.arms import Arms, ByLabel, Independent
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.rates import priors
from bayesmodels.rates.equations import build_event_equations
from bayesmodels.rates.events import inputs
from bayesmodels.rates.events.exact import GammaPosterior, create_count_distribution
from bayesmodels.rates.events.priors import create_gamma_prior, estimate_dispersion
from bayesmodels.rates.events.statistics import EventCounts
from bayesmodels.runtime.arrays import ESTIMATES, Array, Values
from bayesmodels.runtime.types import Estimate, RowArgument, VectorLike
from bayesmodels.tables.groups import GroupedRows, broadcast_setting
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import validate_has_rows
from bayesmodels.targets.count import choose_best_count

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.rates.events.ppl import EventDeclaration

_MAX_EXPECTED_COUNT = 1e15  # NumPy cannot draw much larger counts


class GammaPoisson(GroupedModel[EventCounts]):
    """The rate of events per unit of exposure, overall or for each label.

    The model is

        rate ~ Gamma(alpha, beta)
        count ~ Poisson(rate * exposure)

    For overdispersed rows, the log likelihood is divided by the dispersion (quasi-Poisson), and
    new counts are negative binomial.

    Parameters
    ----------
    alpha : float or mapping by label, optional
        The prior's pseudo-count of events. By default 1/2; but beside other labels, one that is
        small or has no events gets a count with which it cannot win or lose on its prior.
    beta : float or mapping by label, optional
        The prior's exposure. By default the prior mean is ten times the group's rate, which is
        nearly Jeffreys's prior, in any units. If only `alpha` is specified, it is the overall rate.
    dispersion : "auto", float or mapping by label, default="auto"
        The variance of a count relative to a Poisson's. "auto" estimates it for each group from
        the rows; 1 is the Poisson model.

    Attributes
    ----------
    rates_ : float or pandas.Series
        The posterior mean of the rate, overall or by label.
    events_, exposure_ : float or pandas.Series
        The fitted totals.
    dispersion_ : float or pandas.Series
        The variance of the rows relative to a Poisson's; NaN from totals.
    variance_inflation_ : float or pandas.Series
        The dispersion that the posterior uses.
    labels_ : pandas.Index or None
        The labels of the groups.

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, section 2.6.

    Wedderburn (1974). Quasi-likelihood functions, generalized linear models, and the Gauss-Newton
    method. Biometrika 61.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.GammaPoisson().fit_counts({"north": 4, "south": 9}, {"north": 12, "south": 11})
    >>> model.rates_.round(2).to_dict()
    {'north': 0.37, 'south': 0.86}
    """

    target = targets.Count()

    def __init__(
        self,
        alpha: ByLabel | None = None,
        beta: ByLabel | None = None,
        *,
        dispersion: ByLabel | Literal["auto"] = "auto",
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.dispersion = dispersion

    def _validate_settings(self) -> None:
        priors.validate_prior_settings({"alpha": self.alpha, "beta": self.beta})
        if not settings.equals_string(self.dispersion, "auto"):
            for value in settings.list_values(self.dispersion):
                settings.validate_number(value, 'dispersion, unless "auto",', minimum=1)

    def _read_rows(
        self,
        values: VectorLike | None,
        groups: VectorLike | None,
        sample_weight: RowArgument | None = None,
        labels: Levels | None = None,
        exposure: RowArgument | None = None,
    ) -> GroupedRows:
        return inputs.read_events(values, groups, sample_weight, labels, exposure)

    def _reduce(self, rows: GroupedRows) -> EventCounts:
        return EventCounts.from_rows(rows)

    def fit(
        self,
        counts: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        exposure: RowArgument | None = None,
    ) -> Self:
        """Fit the event rate, or a rate for each label, to rows of counts.

        Parameters
        ----------
        counts : array-like of shape (rows,)
            The number of events in each row.
        groups : array-like of shape (rows,), optional
            The label of each row.
        sample_weight : array-like of shape (rows,), optional
            The frequency of each row.
        exposure : float or array-like of shape (rows,), optional
            The time or amount for which each row was observed, in any unit. By default 1.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson().fit([2, 9, 1], exposure=[7, 30, 12])
        >>> round(float(model.rates_), 2)
        0.25
        """
        statistics = self._compute_statistics(counts, groups, sample_weight, exposure=exposure)
        return self._set_fit(
            validate_has_rows(statistics, sample_weight),
            record_row_arguments(sample_weight=sample_weight),
        )

    def partial_fit(
        self,
        counts: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        exposure: RowArgument | None = None,
    ) -> Self:
        """Update the model with more rows.

        Parameters
        ----------
        counts, groups, sample_weight, exposure
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> float(bm.GammaPoisson().fit([2, 1]).partial_fit([4]).events_)
        7.0
        """
        self._validate_exposure(exposure)
        statistics = self._compute_statistics(counts, groups, sample_weight, exposure=exposure)
        return self._add_statistics(statistics, record_row_arguments(sample_weight=sample_weight))

    def fit_counts(self, events: ByLabel, exposure: ByLabel) -> Self:
        """Fit the model to total events and exposure, which cannot show overdispersion.

        Parameters
        ----------
        events, exposure : float, mapping or pandas.Series
            Two numbers for one rate, or totals by label for a rate for each label.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> float(bm.GammaPoisson(1, 2).fit_counts(4, 8).rates_)
        0.5
        """
        self._validate_settings()
        return self._set_fit(EventCounts.from_totals(inputs.read_event_totals(events, exposure)))

    def partial_fit_counts(self, events: ByLabel, exposure: ByLabel) -> Self:
        """Update the model with more totals, such as those of one day.

        Parameters
        ----------
        events, exposure
            As in `fit_counts`.

        Returns
        -------
        self
        """
        self._validate_settings()
        return self._add_statistics(
            EventCounts.from_totals(inputs.read_event_totals(events, exposure))
        )

    @property
    @override
    def fitted_keywords_(self) -> tuple[str, ...]:
        parts = self._fit.chunks.parts
        has_totals = any(part.sums.totals.any() for part in parts)
        return () if has_totals or all(part.has_unit_exposures for part in parts) else ("exposure",)

    def _validate_exposure(self, exposure: RowArgument | None) -> None:
        self._resolve_row_arguments(None, {"exposure": exposure}, ["exposure"])

    def _read_scored_rows(
        self, values: VectorLike | None, groups: VectorLike | None, **keywords: RowArgument | None
    ) -> GroupedRows:
        rows = super()._read_scored_rows(values, groups, **keywords)
        self._validate_exposure(keywords.get("exposure"))
        return rows

    @override
    def compute_fingerprint(self) -> Fingerprint:
        sums = self._fit.statistics.sums
        row_count = sums.rows.sum() or 1
        mean = sums.events.sum() / row_count
        sd = np.sqrt(max(sums.yy.sum() / row_count - mean**2, 0))
        return Fingerprint(Totals.from_moments(row_count, mean, sd))

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether the prior's `beta` is scaled to the data."""
        return self._fit.settings["beta"] is None

    def _compute_comparison_evidence(self) -> tuple[float, str]:
        if self._fit.settings["beta"] is not None:
            return super()._compute_comparison_evidence()
        if self._fit.settings["alpha"] is not None:
            return self.log_evidence_, "prior mean at the overall rate"
        model = self._copy_with_fitted_settings()
        model.alpha = 1
        return model._set_fit(self._fit.statistics).log_evidence_, "prior of one event"

    @cache_per_fit
    def _dispersion(self) -> Array:
        return estimate_dispersion(self._fit.settings, self._fit.statistics)

    @cache_per_fit
    def _prior(self) -> tuple[Array, Array]:
        alpha, beta = create_gamma_prior(self._fit.settings, self._fit.statistics, self._dispersion)
        return self._squeeze_groups(alpha), self._squeeze_groups(beta)

    @cache_per_fit
    def _posterior(self) -> GammaPosterior:
        return GammaPosterior(
            self._prior, self._fit.statistics, self._squeeze_groups(self._dispersion)
        )

    @property
    def _declaration(self) -> EventDeclaration:
        from bayesmodels.rates.events.ppl import EventData, EventDeclaration

        sums = self._fit.statistics.sums
        by_group = map(self._squeeze_groups, (sums.events, sums.exposure, self._dispersion))
        return EventDeclaration(EventData(*self._prior, *by_group))

    @cache_per_fit
    @override
    def layout_(self) -> Layout:
        return self._build_layout("rate")

    @property
    def events_(self) -> float | pd.Series:
        """The number of events, in all or by label."""
        return self._index_by_label(self._fit.statistics.sums.events)

    @property
    def exposure_(self) -> float | pd.Series:
        """The total exposure, in all or by label."""
        return self._index_by_label(self._fit.statistics.sums.exposure)

    @property
    def rates_(self) -> float | pd.Series:
        """The posterior mean of the rate, in all or by label."""
        return self._index_by_label(self._posterior.compute_estimate("mean")["rate"])

    @property
    def dispersion_(self) -> float | pd.Series:
        """The variance of the rows relative to a Poisson's; NaN from totals."""
        ratio, df = self._fit.statistics.compute_dispersion()
        return self._index_by_label(np.where(df > 0, ratio, np.nan))

    @property
    def variance_inflation_(self) -> float | pd.Series:
        """The dispersion that the posterior uses: at least 1, and allowing for its own error."""
        return self._index_by_label(self._dispersion)

    def _build_equations(self) -> Equations:
        return build_event_equations(self.layout_, self._posterior)

    def build_arms(self) -> Arms:
        """Build the posteriors of the groups for `compare_rates`."""
        statistics, posterior = self._fit.statistics, self._posterior
        sums, prior = statistics.sums, priors.format_prior("Gamma", np.column_stack(self._prior))
        return Arms(
            "rate",
            statistics.labels,
            sums.exposure if sums.totals.any() else sums.rows,
            "default" if self.is_empirical_bayes_ else prior,
            Independent("gamma", np.column_stack([posterior.alpha, posterior.beta])),
        )

    def _build_predictive(
        self, group_indices: Array, exposure: Array | float, estimate: Estimate
    ) -> FrozenDistribution:
        settings.validate_choice(estimate, "estimate", ESTIMATES)
        return self._posterior.build_predictive(group_indices, exposure, estimate)

    def predictive(
        self, exposure: float = 1, *, estimate: Estimate = "bayes"
    ) -> FrozenDistribution:
        """Return the distribution of the number of events in a future exposure.

        Parameters
        ----------
        exposure : float, default=1
            The future exposure.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            The posterior predictive distribution, or the point estimate to plug in.

        Returns
        -------
        frozen SciPy distribution
            Negative binomial, or Poisson under a point estimate with a dispersion of 1. With
            labels, it has an entry for each of `labels_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson(2, 1).fit([3, 4, 3])
        >>> round(float(model.predictive(10).mean()))
        30
        """
        group_indices = self._all_group_indices
        return self._build_predictive(
            group_indices, settings.validate_number(exposure, "exposure", minimum=0), estimate
        )

    def _build_row_predictive(
        self, groups: VectorLike | None, exposure: RowArgument | None, estimate: Estimate
    ) -> tuple[FrozenDistribution, Array, pd.Index | None]:
        """Build the predictive of the distinct (group, exposure) pairs.

        Also return each row's index among those pairs, and the pandas index of the rows.
        """
        group_indices, index = self._find_group_indices(groups)
        labels = self._fit.statistics.labels
        if groups is None and labels is not None:
            if hasattr(exposure, "keys"):
                exposure = broadcast_setting(exposure, labels, "exposure")
        else:
            self._validate_exposure(exposure)
            if np.ndim(cast("Array", groups)) == 0 and np.ndim(cast("Array", exposure)):
                group_indices, index = group_indices.repeat(len(cast("Array", exposure))), None
        amounts = inputs.read_exposure(
            exposure, {"groups": groups}, np.ones(group_indices.size, bool)
        )
        rows, pairs = pd.factorize(group_indices + 1j * amounts)
        return (
            self._build_validated_predictive(pairs.real.astype(int), pairs.imag, estimate),
            rows,
            index,
        )

    def _build_validated_predictive(
        self, group_indices: Array, exposure: Array | float, estimate: Estimate
    ) -> FrozenDistribution:
        if estimate == "mle" and not self._fit.statistics.sums.exposure[group_indices].all():
            raise UndefinedError('A group with no exposure has no MLE. Use "map" or "bayes".')
        return self._build_predictive(group_indices, exposure, estimate)

    def predict(
        self,
        groups: VectorLike | None = None,
        *,
        exposure: RowArgument | None = None,
        estimate: Estimate = "bayes",
        loss: Loss = "squared",
    ) -> Array:
        """Predict each row's count with the least expected loss: by default, its mean.

        Parameters
        ----------
        groups : array-like, optional
            The label of each row. By default, one row for each of `labels_`.
        exposure : float, array-like or mapping, optional
            The exposure of all rows or of each; without `groups`, it may be by label.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.
        loss : {"squared", "absolute"}, Pinball or callable, default="squared"
            The loss to minimize. A callable has the signature `loss(action, y)`.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson(2, 1).fit([3, 4, 3])
        >>> model.predict(exposure=[1, 10]).round(1).tolist()
        [3.0, 30.0]
        """
        predictive, rows, _ = self._build_row_predictive(groups, exposure, estimate)
        return choose_best_count(predictive, loss)[rows]

    def predict_interval(
        self,
        groups: VectorLike | None = None,
        prob: float = 0.95,
        *,
        exposure: RowArgument | None = None,
        estimate: Estimate = "bayes",
    ) -> pd.DataFrame:
        """Compute the prediction interval of a new count for each row.

        Parameters
        ----------
        groups : array-like, optional
            As in `predict`.
        prob : float, default=0.95
            The minimum probability of the interval, which has equal tails.
        exposure : float, array-like or mapping, optional
            As in `predict`.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        pandas.DataFrame
            The columns `lower` and `upper`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson(2, 1).fit([3, 4, 3])
        >>> model.predict_interval().iloc[0].tolist()
        [0.0, 7.0]
        """
        predictive, rows, index = self._build_row_predictive(groups, exposure, estimate)
        bounds = predictive.ppf(np.array(settings.compute_tail_levels(prob))[:, None])
        return pd.DataFrame(bounds.T.take(rows, axis=0), index, ["lower", "upper"])

    def _build_scored_predictive(
        self,
        counts: VectorLike,
        groups: VectorLike | None,
        exposure: RowArgument | None,
        estimate: Estimate,
    ) -> tuple[FrozenDistribution, Array]:
        rows = self._read_scored_rows(counts, groups, exposure=exposure)
        amounts = rows.keywords.get("exposure", 1.0)
        return self._build_validated_predictive(rows.group_indices, amounts, estimate), rows.values

    def log_predictive(
        self,
        counts: VectorLike,
        groups: VectorLike | None = None,
        *,
        exposure: RowArgument | None = None,
        estimate: Estimate = "bayes",
    ) -> Array:
        """Compute the log probability of each count as a new observation.

        Parameters
        ----------
        counts, groups, exposure
            New rows, as in `fit`.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            The log probabilities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson(2, 1).fit([3, 4, 3])
        >>> model.log_predictive([0]).round(2).tolist()
        [-2.68]
        """
        predictive, values = self._build_scored_predictive(counts, groups, exposure, estimate)
        return predictive.logpmf(values)

    def predictive_cdf(
        self,
        counts: VectorLike,
        groups: VectorLike | None = None,
        *,
        exposure: RowArgument | None = None,
        estimate: Estimate = "bayes",
    ) -> Array:
        """Compute the probability that a new count is at most each of `counts`.

        Parameters
        ----------
        counts, groups, exposure
            New rows, as in `fit`.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            The cumulative probabilities.
        """
        predictive, values = self._build_scored_predictive(counts, groups, exposure, estimate)
        return predictive.cdf(values)

    def _compute_loo(
        self, X: InputData, y: VectorLike | None, exposure: RowArgument | None = None
    ) -> LeaveOneOut:
        rows = self._read_scored_rows(X, y, exposure=exposure)
        amounts = rows.keywords.get("exposure", 1.0)
        return LeaveOneOut(
            self._posterior.log_predictive_loo(rows.values, rows.group_indices, amounts)
        )

    def _create_row_distribution(self, rows: GroupedRows, rates: Array) -> FrozenDistribution:
        expected = np.minimum(rates * rows.keywords.get("exposure", 1), _MAX_EXPECTED_COUNT)
        return create_count_distribution(expected, self._dispersion[rows.group_indices])

    @override
    def _predict_at_draws(
        self, dataset: Dataset, draws: Values, rng: np.random.Generator, *, is_fitted: bool
    ) -> Predictions:
        rows = self._read_scored_rows(dataset.X, dataset.y, **dataset.row_data)
        distribution = self._create_row_distribution(rows, rows.select_draws(draws["rate"]))
        return Predictions.from_distribution(rows.values, distribution, rng)

    def _build_observations(
        self, X: InputData, y: VectorLike | None, exposure: RowArgument | None = None
    ) -> Observations:
        rows = self._read_scored_rows(X, y, exposure=exposure)
        counts = rows.values.astype(np.int64)

        def simulate(draws: Values, rng: np.random.Generator) -> tuple[Array, Array]:
            distribution = self._create_row_distribution(rows, draws["rate"])
            return distribution.logpmf(counts), distribution.rvs(draws["rate"].shape, rng)

        return self._build_group_observations(
            "count", rows._replace(values=counts), simulate, "rate"
        )

    def to_pymc(
        self,
        counts: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        sample_weight: RowArgument | None = None,
        exposure: RowArgument | None = None,
    ) -> "pm.Model":  # noqa: UP037
        """Build the PyMC model, on the fitted totals or with an observed variable of rows.

        Before `fit`, the prior must be specified. Without rows, it is then declared alone.

        Parameters
        ----------
        counts, groups, sample_weight, exposure : optional
            The rows to observe, as in `fit`. By default, the fitted totals are a potential.

        Returns
        -------
        pymc.Model
            A new model with the fitted prior.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.GammaPoisson(2, 1).fit([3, 4, 3])
        >>> model.to_pymc([3, 4, 3]).observed_RVs
        [count]
        """
        keywords = {"sample_weight": sample_weight, "exposure": exposure}
        return self._export_declaration(counts, groups, keywords)
