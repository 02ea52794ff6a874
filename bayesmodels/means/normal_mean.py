"""The normal model of each group's mean and variance."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, override

import numpy as np
import pandas as pd
import scipy

from bayesmodels import decisions, targets
from bayesmodels.core import settings
from bayesmodels.core.equations import Equation, Equations
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.grouped import GroupedModel, describe_groups, format_row_symbol
from bayesmodels.core.layout import Layout
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.core.observations import Observations
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.core.target import Dataset, Fingerprint, InputData, Loss, Totals
from bayesmodels.diagnosis.predictions import Predictions
from bayesmodels.distributions import normal_equations
from bayesmodels.distributions.arms import Arms, ByLabel, Independent
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.means import priors
from bayesmodels.means.exact import MeansPosterior
from bayesmodels.means.statistics import GroupMoments
from bayesmodels.runtime.arrays import ESTIMATES, Array, Values
from bayesmodels.runtime.types import Estimate, Label, RowArgument, VectorLike
from bayesmodels.tables.groups import GroupedRows, broadcast_setting, read_grouped_rows
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import validate_has_rows

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.means.ppl import MeansDeclaration


class NormalMean(GroupedModel[GroupMoments]):
    """The mean and the variance of numeric values, overall or for each label.

    The model is

        variance ~ InverseGamma(shape, rate)
        mean ~ Normal(center, √(variance / strength))
        value ~ Normal(mean, √variance)

    Parameters
    ----------
    prior : "auto", (mean, sd), (mean, sd, n) or mapping by label, default="auto"
        "auto" is vague and scaled to each group's rows, so the mean's interval is Student's; a
        constant or a small skewed group borrows variance from the others. (mean, sd) is a weakly
        informative guess at the mean and sd of the values. (mean, sd, n) counts as n previous rows.

    Attributes
    ----------
    means_ : float or pandas.Series
        The posterior mean of the mean, overall or by label.
    n_ : float or pandas.Series
        The number of rows.
    labels_ : pandas.Index or None
        The labels of the groups.

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, section 3.3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
    >>> model.summary().loc["mean[a]", ["mean", "lower", "upper"]].round(1).tolist()
    [5.0, 2.5, 7.5]
    """

    target = targets.Real()

    def __init__(
        self, prior: priors.GroupPrior | Mapping[Label, priors.GroupPrior] = "auto"
    ) -> None:
        self.prior = prior

    def _validate_settings(self) -> None:
        for prior in settings.list_values(self.prior):
            priors.parse_prior(prior)

    def _read_rows(
        self,
        values: VectorLike | None,
        groups: VectorLike | None,
        sample_weight: RowArgument | None = None,
        labels: Levels | None = None,
    ) -> GroupedRows:
        return read_grouped_rows(values, groups, sample_weight, labels, "values")

    def _reduce(self, rows: GroupedRows) -> GroupMoments:
        return GroupMoments.from_rows(rows)

    def fit(
        self,
        values: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Fit the mean and the variance, overall or for each label, to rows of values.

        Parameters
        ----------
        values : array-like of shape (rows,)
            A number for each row, such as a user's revenue, zeros included.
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
        >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
        >>> model.means_.to_dict()
        {'a': 5.0, 'b': 2.0}
        """
        statistics = self._compute_statistics(values, groups, sample_weight)
        return self._set_fit(
            validate_has_rows(statistics, sample_weight),
            record_row_arguments(sample_weight=sample_weight),
        )

    def partial_fit(
        self,
        values: VectorLike,
        groups: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Update the model with more values.

        Parameters
        ----------
        values, groups, sample_weight
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> float(bm.NormalMean().fit([1, 2]).partial_fit([6]).means_)
        3.0
        """
        statistics = self._compute_statistics(values, groups, sample_weight)
        return self._add_statistics(statistics, record_row_arguments(sample_weight=sample_weight))

    def fit_moments(self, n: ByLabel, mean: ByLabel, sd: ByLabel) -> Self:
        """Fit the model to summary statistics: three numbers, or three by label.

        Parameters
        ----------
        n : float, mapping or pandas.Series
            The number of rows.
        mean : float, mapping or pandas.Series
            Their mean.
        sd : float, mapping or pandas.Series
            Their sample standard deviation, which divides by n - 1, as in pandas and SQL.

        Returns
        -------
        self

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.NormalMean().fit_moments(n=100, mean=2.5, sd=10)
        >>> round(float(model.marginal("mean").std()), 1)
        1.0
        """
        self._validate_settings()
        return self._set_fit(GroupMoments.from_summaries(n, mean, sd))

    def partial_fit_moments(self, n: ByLabel, mean: ByLabel, sd: ByLabel) -> Self:
        """Update the model with the summary statistics of more rows, such as those of one day.

        Parameters
        ----------
        n, mean, sd
            As in `fit_moments`.

        Returns
        -------
        self
        """
        self._validate_settings()
        return self._add_statistics(GroupMoments.from_summaries(n, mean, sd))

    @override
    def compute_fingerprint(self) -> Fingerprint:
        moments = self._fit.statistics.moments
        mean, variance = map(float, moments.pool_groups())
        return Fingerprint(Totals.from_moments(moments.size.sum(), mean, variance**0.5))

    @cache_per_fit
    def _prior_settings(self) -> list[priors.GroupPrior]:
        return broadcast_setting(self._fit.settings["prior"], self._fit.statistics.labels, "prior")

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether any group has the "auto" prior, which is scaled to the data."""
        return any(settings.equals_string(prior, "auto") for prior in self._prior_settings)

    def _compute_comparison_evidence(self) -> tuple[float, str]:
        statistics = self._fit.statistics
        if not settings.equals_string(self._fit.settings["prior"], "auto"):
            return super()._compute_comparison_evidence()
        prior = NormalPrior(*map(self._squeeze_groups, priors.create_testing_prior(statistics)))
        return MeansPosterior(self._moments, prior).compute_log_evidence(), "unit-information prior"

    @property
    def _moments(self) -> Moments:
        return Moments(*map(self._squeeze_groups, self._fit.statistics.moments))

    @cache_per_fit
    def _prior(self) -> NormalPrior:
        prior = priors.create_normal_prior(self._prior_settings, self._fit.statistics)
        return NormalPrior(*map(self._squeeze_groups, prior))

    @cache_per_fit
    def _posterior(self) -> MeansPosterior:
        return MeansPosterior(self._moments, self._prior)

    @property
    def _declaration(self) -> MeansDeclaration:
        from bayesmodels.means.ppl import MeansDeclaration

        return MeansDeclaration(self._moments, self._prior)

    @cache_per_fit
    @override
    def layout_(self) -> Layout:
        return self._build_layout("mean", "variance")

    @property
    def n_(self) -> float | pd.Series:
        """The number of rows, in all or by label."""
        return self._index_by_label(self._fit.statistics.moments.size)

    @property
    def means_(self) -> float | pd.Series:
        """The posterior mean of the mean, in all or by label."""
        return self._index_by_label(self._posterior.compute_estimate("mean")["mean"])

    def _build_equations(self) -> Equations:
        layout, posterior = self.layout_, self._posterior
        symbols = (format_row_symbol(layout, name) for name in posterior.names)
        return Equations(
            self._moments.size.sum(),
            [Equation("y_i", normal_equations.format_normal(*symbols), describe_groups(layout))],
            normal_equations.list_normal_priors(layout, posterior),
            normal_equations.list_normal_posteriors(layout, posterior),
        )

    def build_arms(self) -> Arms:
        """Build the posteriors of the groups for `compare_means`."""
        statistics, prior_setting = self._fit.statistics, self._fit.settings["prior"]
        prior = "by label" if hasattr(prior_setting, "keys") else str(prior_setting)
        posterior = Independent("t", self._posterior.get_mean_t_parameters())
        return Arms("mean", statistics.labels, statistics.moments.size.copy(), prior, posterior)

    def _build_predictive(self, group_indices: Array, estimate: Estimate) -> FrozenDistribution:
        return self._posterior.build_predictive(
            group_indices, settings.validate_choice(estimate, "estimate", ESTIMATES)
        )

    def predictive(self, *, estimate: Estimate = "bayes") -> FrozenDistribution:
        """Return the distribution of a new value.

        Parameters
        ----------
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            The posterior predictive distribution, or the point estimate to plug in.

        Returns
        -------
        frozen SciPy distribution
            Student's t under "bayes", and normal otherwise. With labels, it has an entry for each
            of `labels_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
        >>> model.predictive().mean().tolist()
        [5.0, 2.0]
        """
        return self._build_predictive(self._all_group_indices, estimate)

    def predict(
        self,
        groups: VectorLike | None = None,
        *,
        estimate: Estimate = "bayes",
        loss: Loss = "squared",
    ) -> Array:
        """Predict each row's value with the least expected loss: by default, its group's mean.

        Parameters
        ----------
        groups : array-like, optional
            The label of each row. By default, one row for each of `labels_`.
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
        >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
        >>> model.predict(["b", "a"]).tolist()
        [2.0, 5.0]
        """
        rows, distinct_indices = pd.factorize(self._find_group_indices(groups)[0])
        return decisions.compute_best_prediction(
            self._build_predictive(distinct_indices, estimate), loss
        )[rows]

    def predict_interval(
        self, groups: VectorLike | None = None, prob: float = 0.95, *, estimate: Estimate = "bayes"
    ) -> pd.DataFrame:
        """Compute the prediction interval of a new value for each row.

        Parameters
        ----------
        groups : array-like, optional
            As in `predict`.
        prob : float, default=0.95
            The probability of the interval, which has equal tails.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        pandas.DataFrame
            The columns `lower` and `upper`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
        >>> model.predict_interval().loc["a"].round().tolist()
        [0.0, 10.0]
        """
        group_indices, index = self._find_group_indices(groups)
        rows, distinct_indices = pd.factorize(group_indices)
        bounds = self._build_predictive(distinct_indices, estimate).ppf(
            np.array(settings.compute_tail_levels(prob))[:, None]
        )
        return pd.DataFrame(bounds.T.take(rows, axis=0), index, ["lower", "upper"])

    def log_predictive(
        self, values: VectorLike, groups: VectorLike | None = None, *, estimate: Estimate = "bayes"
    ) -> Array:
        """Compute the log density of each value as a new observation.

        Parameters
        ----------
        values, groups
            New rows, as in `fit`.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            The log densities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.NormalMean().fit([4, 5, 6, 1, 2, 3], list("aaabbb"))
        >>> model.log_predictive([5], ["a"]).round(1).tolist()
        [-1.5]
        """
        rows = self._read_scored_rows(values, groups)
        return self._build_predictive(rows.group_indices, estimate).logpdf(rows.values)

    def predictive_cdf(
        self, values: VectorLike, groups: VectorLike | None = None, *, estimate: Estimate = "bayes"
    ) -> Array:
        """Compute the probability that a new value is at most each of `values`.

        Parameters
        ----------
        values, groups
            New rows, as in `fit`.
        estimate : {"bayes", "mean", "map", "mle"}, default="bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            The cumulative probabilities.
        """
        rows = self._read_scored_rows(values, groups)
        return self._build_predictive(rows.group_indices, estimate).cdf(rows.values)

    def _compute_loo(self, X: InputData, y: VectorLike | None) -> LeaveOneOut:
        rows = self._read_scored_rows(X, y)
        return LeaveOneOut(self._posterior.log_predictive_loo(rows.values, rows.group_indices))

    @override
    def _predict_at_draws(
        self, dataset: Dataset, draws: Values, rng: np.random.Generator, *, is_fitted: bool
    ) -> Predictions:
        rows = self._read_scored_rows(dataset.X, dataset.y)
        mean, variance = (rows.select_draws(draws[name]) for name in ("mean", "variance"))
        distribution = scipy.stats.norm(mean, np.sqrt(variance))
        return Predictions.from_distribution(rows.values, distribution, rng)

    def _build_observations(self, X: InputData, y: VectorLike | None) -> Observations:
        rows = self._read_scored_rows(X, y)

        def simulate(draws: Values, rng: np.random.Generator) -> tuple[Array, Array]:
            mean, sd = draws["mean"], np.sqrt(draws["variance"])
            return NORMAL.compute_scaled_log_pdf(rows.values - mean, sd), rng.normal(mean, sd)

        return self._build_group_observations("value", rows, simulate, "mean", "variance")

    def to_pymc(
        self,
        values: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        sample_weight: RowArgument | None = None,
    ) -> "pm.Model":  # noqa: UP037
        """Build the PyMC model, on the fitted moments or with an observed variable of rows.

        Before `fit`, the prior must be specified. Without rows, it is then declared alone.

        Parameters
        ----------
        values, groups, sample_weight : optional
            The rows to observe, as in `fit`. By default, the fitted moments are a potential.

        Returns
        -------
        pymc.Model
            A new model with the fitted prior.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NormalMean().fit([4, 5, 7]).to_pymc().free_RVs
        [variance, mean]
        """
        return self._export_declaration(values, groups, {"sample_weight": sample_weight})
