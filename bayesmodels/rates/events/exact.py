"""The conjugate update of Poisson rates under Gamma priors."""

from typing import override

import numpy as np
import scipy
from scipy import special

from bayesmodels.core.posterior import Marginals, ReferencePosterior, UndefinedError
from bayesmodels.distributions.frozen import FrozenDistribution, FrozenMarginals
from bayesmodels.rates.events.statistics import EventCounts
from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.runtime.types import Estimate


def _compute_log_normalizer(alpha: Array, beta: Array) -> Array:
    return special.gammaln(alpha) - alpha * np.log(beta)


def _compute_log_pdf(rate: Array, alpha: Array, beta: Array) -> Array:
    log_rate = np.log(np.maximum(rate, TINY))  # a draw may have rounded to 0
    return (alpha - 1) * log_rate - beta * rate - _compute_log_normalizer(alpha, beta)


def _create_predictive(
    alpha: Array, beta: Array, exposure: Array | float, dispersion: Array
) -> FrozenDistribution:
    """Create the negative binomial with the mean and variance of a count of a Gamma rate."""
    relative_exposure = exposure / beta
    excess = relative_exposure + (dispersion - 1) * (relative_exposure > 0)
    rate_fraction = np.maximum(relative_exposure, TINY) / np.maximum(excess, TINY)
    return scipy.stats.nbinom(alpha * rate_fraction, 1 / (1 + excess))


def create_count_distribution(mean: Array, dispersion: Array) -> FrozenDistribution:
    """Create the distribution of counts with this mean and the variance `dispersion * mean`."""
    if (dispersion == 1).all():
        return scipy.stats.poisson(mean)
    # Poisson groups get the smallest excess variance that SciPy evaluates accurately.
    excess = np.maximum(dispersion - 1, 1e-7 * np.sqrt(1 + mean))
    size = np.where(mean > 0, np.maximum(mean / excess, TINY), 1)
    return scipy.stats.nbinom(size, np.where(mean > 0, 1 / (1 + excess), 1))


def _compute_log_constant(statistics: EventCounts, dispersion: Array) -> float:
    """Compute the constant that makes the quasi-likelihood negative binomial at the MLE."""
    sums, is_overdispersed = statistics.sums, dispersion > 1
    if not is_overdispersed.any():
        return sums.log_constant.sum()
    if statistics.histogram is None:
        raise UndefinedError(
            "The evidence of overdispersed counts needs their histogram, which a file of format 2 "
            "lacks. Fit the rows again."
        )
    events, rate = sums.events, sums.events / np.maximum(sums.exposure, TINY)
    excess = np.where(is_overdispersed, dispersion - 1, np.inf)
    by_group = (1 - 1 / dispersion) * (special.xlogy(events, rate) - events)
    by_group += is_overdispersed * events * (1 - (1 + 1 / excess) * np.log(dispersion))
    group_indices = statistics.histogram[:, 0].astype(int)
    selected = (is_overdispersed & (events > 0))[group_indices]
    _, counts, exposure, weights = statistics.histogram[selected].T
    size = (rate / excess)[group_indices[selected]] * exposure
    by_cell = special.gammaln(counts) - special.betaln(counts, size) - counts * np.log(size)
    return sums.log_constant.sum() + by_group.sum() + weights @ by_cell


class GammaPosterior(ReferencePosterior):
    """Independent rates, each Gamma(alpha + events / dispersion, beta + exposure / dispersion).

    That is the update by the quasi-Poisson likelihood, which is exact for a dispersion of 1.
    """

    def __init__(
        self, prior: tuple[Array, Array], statistics: EventCounts, dispersion: Array
    ) -> None:
        self.prior, self.statistics, self.dispersion = prior, statistics, dispersion
        self.events = statistics.sums.events.reshape(dispersion.shape)
        self.exposure = statistics.sums.exposure.reshape(dispersion.shape)
        self.alpha = np.asarray(prior[0] + self.events / dispersion)
        self.beta = np.asarray(prior[1] + self.exposure / dispersion)
        if (self.alpha < 1).any():
            self.mode_note = "The density of rate is unbounded, and its mode is at 0."
        elif (self.alpha == 1).any():
            self.mode_note = "The density of rate has its mode on the boundary."

    @override
    def compute_estimate(self, kind: str) -> Values:
        if kind == "mle":
            return {"rate": self.events / np.where(self.exposure > 0, self.exposure, np.nan)}
        return {"rate": np.maximum(self.alpha - (kind == "map"), 0) / self.beta}

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return {"rate": FrozenMarginals(scipy.stats.gamma, self.alpha, 0, 1 / self.beta)}

    @override
    def build_prior_marginals(self) -> dict[str, Marginals]:
        return {"rate": FrozenMarginals(scipy.stats.gamma, self.prior[0], 0, 1 / self.prior[1])}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return {"rate": rng.gamma(self.alpha, 1 / self.beta, (size, *self.alpha.shape))}

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        return {"rate": rng.gamma(self.prior[0], 1 / self.prior[1], (size, *self.alpha.shape))}

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return {"rate": _compute_log_pdf(draws["rate"], *self.prior)}

    @override
    def compute_log_density(self, point: Values) -> float:
        return float(_compute_log_pdf(point["rate"], self.alpha, self.beta).sum())

    @override
    def compute_log_evidence(self) -> float:
        ratio = _compute_log_normalizer(self.alpha, self.beta) - _compute_log_normalizer(
            *self.prior
        )
        return float(ratio.sum() + _compute_log_constant(self.statistics, self.dispersion.ravel()))

    def build_predictive(
        self, group_indices: Array, exposure: Array | float, estimate: Estimate
    ) -> FrozenDistribution:
        """Build the distribution of new counts of the indexed groups."""
        dispersion = self.dispersion.take(group_indices)
        if estimate == "bayes":
            alpha, beta = self.alpha.take(group_indices), self.beta.take(group_indices)
            return _create_predictive(alpha, beta, exposure, dispersion)
        mean = self.compute_estimate(estimate)["rate"].take(group_indices) * exposure
        return create_count_distribution(mean, dispersion)

    def log_predictive_loo(
        self, counts: Array, group_indices: Array, exposure: Array | float
    ) -> Array:
        """Compute the log probability of each fitted count, given the others of its group."""
        dispersion = self.dispersion.take(group_indices)
        alpha = (
            self.prior[0].take(group_indices)
            + (self.events.take(group_indices) - counts) / dispersion
        )
        other_exposure = np.maximum(self.exposure.take(group_indices) - exposure, 0)
        beta = self.prior[1].take(group_indices) + other_exposure / dispersion
        return _create_predictive(alpha, beta, exposure, dispersion).logpmf(counts)
