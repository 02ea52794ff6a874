"""The hierarchical Beta-Bernoulli model."""

from typing import TYPE_CHECKING, Self, override

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import Fit, cache_per_fit
from bayesmodels.core.layout import Layout
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.target import InputData
from bayesmodels.distributions.arms import Arms, Joint
from bayesmodels.distributions.dirichlet import BetaMarginals
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.rates import priors
from bayesmodels.rates.equations import build_pooled_equations
from bayesmodels.rates.exact.pooled import HYPERPARAMETERS, PooledPosterior
from bayesmodels.rates.outcomes import OutcomeModel
from bayesmodels.rates.statistics import TrialCounts
from bayesmodels.runtime.types import VectorLike
from bayesmodels.tables.labels import LABEL_DIM

if TYPE_CHECKING:
    from bayesmodels.rates.ppl.pooled import PooledDeclaration


class HierarchicalBetaBernoulli(OutcomeModel):
    """A success probability for each group, with partial pooling towards the other groups.

    The model is

        log_odds = log(alpha / beta) ~ Logistic(log_odds_prior)
        log_concentration = log(alpha + beta) ~ Logistic(log_concentration_prior), truncated
        rate[group] ~ Beta(alpha, beta)
        outcome ~ Bernoulli(rate[group])

    The MAP is that of `log_odds` and `log_concentration`, with the rates integrated out; its `rate`
    is each group's conditional mean. The MLE of a rate is the group's frequency, and the
    hyperparameters have none (NaN).

    The default priors are scaled by the typical rate p of the data, so rare events pool as common
    ones do. Their unit of concentration is u = 1 / (4 p (1 - p)) trials.

    Parameters
    ----------
    log_odds_prior : (location, scale), optional
        By default (logit p, 1).
    log_concentration_prior : (location, scale), optional
        By default (log u, 2). Its density in alpha + beta falls as the power -3/2, like that of
        Gelman et al., but is proper.
    max_concentration : float, optional
        The upper bound of alpha + beta: by default 1e6 u, or 1e6 if `log_concentration_prior` is
        specified. Without a bound, alpha and beta would have infinite means.

    Attributes
    ----------
    rates_ : pandas.Series
        The posterior mean of each rate.
    successes_, trials_ : pandas.Series
        The fitted totals.
    labels_ : pandas.Index
        The labels of the groups.

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, section 5.3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> returns, orders = {"a": 1, "b": 14, "c": 31}, {"a": 2, "b": 90, "c": 400}
    >>> model = bm.HierarchicalBetaBernoulli().fit_counts(returns, orders)
    >>> bool(model.rates_["a"] < 1 / 2)
    True
    """

    def __init__(
        self,
        *,
        log_odds_prior: tuple[float, float] | None = None,
        log_concentration_prior: tuple[float, float] | None = None,
        max_concentration: float | None = None,
    ) -> None:
        self.log_odds_prior = log_odds_prior
        self.log_concentration_prior = log_concentration_prior
        self.max_concentration = max_concentration

    @classmethod
    def textbook(cls) -> Self:
        """Create a model with the hyperprior (alpha + beta)^(-5/2) of Gelman et al.

        That prior is improper at 0. This one matches it to 1e-4 for alpha + beta from 1e-4 to
        exp(10), and is proper, but its evidence and prior draws are not meaningful.

        Returns
        -------
        HierarchicalBetaBernoulli
            An unfitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.HierarchicalBetaBernoulli.textbook().log_concentration_prior
        (-30, 2)
        """
        return cls(
            log_odds_prior=(0, 1),
            log_concentration_prior=(-30, 2),
            max_concentration=float(np.exp(10)),
        )

    def _validate_settings(self) -> None:
        priors.create_hyperprior(self._get_settings())

    def _validate_fit(self, fit: Fit[TrialCounts]) -> None:
        if not fit.chunks.parts[0].labels:
            raise ValueError(
                "HierarchicalBetaBernoulli pools groups: pass groups, or give fit_counts a count "
                "for each label. For a single rate, use BetaBernoulli."
            )
        super()._validate_fit(fit)

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether a hyperprior is scaled to the data."""
        fitted_settings = self._fit.settings
        return (
            fitted_settings["log_odds_prior"] is None
            or fitted_settings["log_concentration_prior"] is None
        )

    @cache_per_fit
    def _prior(self) -> priors.Hyperprior:
        return priors.create_hyperprior(
            self._fit.settings, priors.estimate_typical_log_odds(self._counts)
        )

    @cache_per_fit
    def _posterior(self) -> PooledPosterior:
        return PooledPosterior(self._prior, self._counts)

    @cache_per_fit
    @override
    def layout_(self) -> Layout:
        dims = dict.fromkeys(HYPERPARAMETERS, ()) | {"rate": (LABEL_DIM,)}
        return Layout(dims, self._build_layout("rate").coords, integrated_out=("rate",))

    @property
    def rates_(self) -> pd.Series:
        """The posterior mean of each rate, by label."""
        return self._index_by_label(self._posterior.rates.mean())

    @property
    def _declaration(self) -> PooledDeclaration:
        from bayesmodels.rates.ppl.pooled import PooledDeclaration

        return PooledDeclaration(self._prior, self._counts)

    def _compute_loo(self, X: InputData, y: VectorLike | None) -> LeaveOneOut:
        outcomes, group_indices, *_ = self._read_scored_rows(X, y)
        log_probabilities = np.zeros(self._counts.shape)
        for column, shape in enumerate(("alpha", "beta")):
            if (is_observed := self._counts[:, column] > 0).any():
                same_count = self._counts[is_observed, column]
                other_count = self._counts[is_observed, 1 - column]
                log_probabilities[is_observed, column] = self._posterior.compute_loo(
                    same_count, other_count, shape
                )
        return LeaveOneOut(log_probabilities[group_indices, (outcomes == 0).astype(int)])

    def _build_predictive(self, trials: int) -> FrozenDistribution:
        from bayesmodels.rates.exact.successes import (
            create_successes_distribution,  # imports scipy.stats
        )

        return create_successes_distribution(self._posterior.rates, trials)

    def _build_equations(self) -> Equations:
        return build_pooled_equations(self.layout_, self._prior, self._counts)

    def build_arms(self) -> Arms:
        """Build the joint posterior of the groups for `compare_rates`."""
        posterior = Joint(lambda size, rng: self._posterior.draw(size, rng)["rate"])
        labels, trials = self._fit.statistics.labels, self._counts.sum(axis=1)
        return Arms("rate", labels, trials, "pooled", posterior)

    def shrinkage(self, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate each group's frequency beside its pooled rate, as `plots.shrinkage` draws it.

        Parameters
        ----------
        prob : float, default=0.95
            The probability of the interval, which has equal tails.

        Returns
        -------
        pandas.DataFrame
            By label: the trials as `size`; the frequency `own`, with Jeffreys's interval
            `own_lower` and `own_upper`; and the posterior mean `pooled`, with `lower` and `upper`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.HierarchicalBetaBernoulli().fit_counts({"a": 1, "b": 6}, 10)
        >>> model.shrinkage()["own"].to_dict()
        {'a': 0.1, 'b': 0.6}
        """
        tails, rates = np.array(settings.compute_tail_levels(prob))[:, None], self._posterior.rates
        frequency = self._posterior.compute_estimate("mle")["rate"]
        (own_lower, own_upper), (lower, upper) = (
            marginals.ppf(tails) for marginals in (BetaMarginals(*self._counts.T + 0.5), rates)
        )
        columns = {
            "size": self._counts.sum(axis=1),
            "own": frequency,
            "own_lower": np.minimum(own_lower, frequency),
            "own_upper": np.maximum(own_upper, frequency),
            "pooled": rates.mean(),
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns, self.labels_).rename_axis(columns="rate")
