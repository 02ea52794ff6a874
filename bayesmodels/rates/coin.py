"""The Beta-Bernoulli model."""

import copy
from typing import TYPE_CHECKING, Self, override

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from bayesmodels.core import settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.layout import Layout
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.target import InputData
from bayesmodels.distributions.arms import Arms, ByLabel, Independent
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.rates import priors
from bayesmodels.rates.equations import build_coin_equations
from bayesmodels.rates.exact.coin import CoinPosterior
from bayesmodels.rates.outcomes import OutcomeModel, compute_log_likelihood
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import RowArgument, VectorLike

if TYPE_CHECKING:
    from bayesmodels.rates.ppl.coin import CoinDeclaration


class BetaBernoulli(OutcomeModel):
    """The success probability of binary outcomes, overall or for each label.

    The model is

        rate ~ Beta(alpha, beta)
        outcome ~ Bernoulli(rate)

    Parameters
    ----------
    alpha, beta : float or mapping by label, optional
        The prior's pseudo-counts of successes and of failures. By default both are 1, which is
        uniform; but beside other labels, one that expects fewer than 10 successes or failures gets
        a smaller pseudo-count, so that it cannot win or lose a comparison on its prior. If only one
        is specified, the other is 1.

    Attributes
    ----------
    successes_, trials_ : float or pandas.Series
        The fitted totals, overall or by label.
    labels_ : pandas.Index or None
        The labels of the groups.
    log_evidence_ : float
        The log marginal likelihood of the sequence of outcomes.

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapter 2.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coin = bm.BetaBernoulli(alpha=2, beta=2).fit([1, 1, 0, 1, 1])
    >>> coin.summary().round(2)
    95% ETI  mle   map  mean    sd  lower  upper
    rate     0.8  0.71  0.67  0.15   0.35   0.91
    """

    def __init__(self, alpha: ByLabel | None = None, beta: ByLabel | None = None) -> None:
        self.alpha = alpha
        self.beta = beta

    def _validate_settings(self) -> None:
        priors.validate_prior_settings(self._get_settings())

    @cache_per_fit
    def _prior(self) -> Array:
        """Create a row of (alpha, beta) for each group."""
        statistics = self._fit.statistics
        return priors.create_beta_prior(self._fit.settings, statistics.table, statistics.labels)

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether the default prior of some label was adapted to the other labels."""
        is_default = all(value is None for value in self._fit.settings.values())
        return is_default and bool((self._prior != 1).any())

    def _compute_comparison_evidence(self) -> tuple[float, str]:
        if not self.is_empirical_bayes_:
            return super()._compute_comparison_evidence()
        return CoinPosterior(1.0, self._counts).compute_log_evidence(), "uniform prior"

    def _fit_placeholders(
        self, X: InputData, y: VectorLike | None, **keywords: RowArgument | None
    ) -> Self:
        model = copy.copy(self)
        if model.alpha is None:  # with no outcomes to adapt to, the default prior is uniform
            model.alpha = 1
        return super(BetaBernoulli, model)._fit_placeholders(X, y, **keywords)

    @cache_per_fit
    def _posterior(self) -> CoinPosterior:
        return CoinPosterior(self._squeeze_groups(self._prior), self._counts)

    @cache_per_fit
    @override
    def layout_(self) -> Layout:
        return self._build_layout("rate")

    @property
    def _declaration(self) -> CoinDeclaration:
        from bayesmodels.rates.ppl.coin import CoinDeclaration

        return CoinDeclaration(self._squeeze_groups(self._prior), self._counts)

    def _compute_loo(self, X: InputData, y: VectorLike | None) -> LeaveOneOut:
        rows = self._read_scored_rows(X, y)
        return LeaveOneOut(self._posterior.log_predictive_loo(rows.values, rows.group_indices))

    def _build_predictive(self, trials: int) -> FrozenDistribution:
        return scipy.stats.betabinom(trials, *self._posterior.concentration.T.copy())

    def _build_equations(self) -> Equations:
        return build_coin_equations(self.layout_, self._posterior)

    def build_arms(self) -> Arms:
        """Build the posteriors of the groups for `compare_rates`."""
        statistics = self._fit.statistics
        prior = "default" if self.is_empirical_bayes_ else priors.format_prior("Beta", self._prior)
        posterior = Independent("beta", self._posterior.concentration.reshape(-1, 2))
        return Arms("rate", statistics.labels, statistics.table.sum(axis=1), prior, posterior)

    def log_likelihood(self, rate: ArrayLike) -> float | pd.Series | Array:
        """Compute the log probability of the fitted sequence of outcomes at a fixed rate.

        Parameters
        ----------
        rate : float or array-like
            One or more rates between 0 and 1.

        Returns
        -------
        float, pandas.Series or ndarray
            With labels, a Series for one rate, or else an array whose last axis is the label.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit([1, 0]).log_likelihood([0.5, 0.1]).round(2).tolist()
        [-1.39, -2.41]
        """
        rates = np.asarray(rate, dtype=float)
        if not ((rates >= 0) & (rates <= 1)).all():
            raise ValueError(f"rate must be between 0 and 1; got {rate!s}.")
        broadcast_rates = rates if self.labels_ is None else rates[..., None]
        log_likelihoods = np.asarray(
            compute_log_likelihood(self._counts[..., 0], self._counts[..., 1], broadcast_rates)
        )
        return log_likelihoods if rates.ndim else self._index_by_label(log_likelihoods)

    def bayes_factor(self, rate: float = 0.5) -> float | pd.Series:
        """Compute the Bayes factor of an unknown rate against a fixed one.

        Parameters
        ----------
        rate : float, default=0.5
            The rate under the null hypothesis.

        Returns
        -------
        float or pandas.Series
            The evidence divided by the likelihood at `rate`, overall or by label.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(float(bm.BetaBernoulli().fit([1] * 7).bayes_factor()), 1)
        16.0
        """
        coins = zip(self._prior, self._fit.statistics.table, strict=True)
        evidence = [CoinPosterior(prior, counts).compute_log_evidence() for prior, counts in coins]
        fixed = self.log_likelihood(settings.validate_number(rate, "rate"))
        with np.errstate(over="ignore"):
            return np.exp(np.reshape(evidence, np.shape(fixed)) - fixed)

    def confidence_interval(self) -> tuple[float, float] | pd.DataFrame:
        """Compute the frequentist interval MLE ± 1/√trials, of about 95% confidence or more.

        Returns
        -------
        tuple or pandas.DataFrame
            (lower, upper) clipped to [0, 1] or, with labels, a table with those columns.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.BetaBernoulli().fit_counts(50, 100).confidence_interval()
        (0.4, 0.6)
        """
        with np.errstate(divide="ignore"):
            margin = 1 / np.sqrt(self._counts.sum(axis=-1))
        frequency = np.nan_to_num(self._posterior.compute_estimate("mle")["rate"])
        lower, upper = np.clip([frequency - margin, frequency + margin], 0, 1)
        if self.labels_ is None:
            return float(lower), float(upper)
        return pd.DataFrame({"lower": lower, "upper": upper}, self.labels_)
