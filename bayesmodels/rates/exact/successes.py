"""The posterior predictive distribution of pooled rates, as a SciPy distribution."""

import numpy as np
from scipy import stats

from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.rates.exact.beta_mixture import PooledRates
from bayesmodels.runtime.arrays import Array


def create_successes_distribution(rates: PooledRates, trials: int) -> FrozenDistribution:
    """Create the distribution of each group's successes in `trials` future trials."""
    frozen = _BetaBinomialMixture(b=trials, name="pooled_betabinom", shapes="group")(
        np.arange(rates.mean().size)
    )
    # Freezing rebuilds the distribution from its constructor arguments, so set these afterwards.
    frozen.dist.rates, frozen.dist.trials = rates, trials
    return frozen


class _BetaBinomialMixture(stats.rv_discrete):
    """A mixture of beta-binomials, whose shape parameter is the group index."""

    rates: PooledRates
    trials: int

    def _argcheck(self, group: Array) -> Array:
        return group >= 0

    def _pmf(self, k: Array, group: Array) -> Array:
        return self.rates.compute_successes_pmf(k, self.trials, np.asarray(group, dtype=int))

    def _ppf(self, q: Array, group: Array) -> Array:
        return np.vectorize(self._compute_quantile, otypes=[float])(q, group)

    def _compute_quantile(self, q: float, group: int) -> float:
        """Compute the `q` quantile by summing the pmf from the end of the support nearer the mean.

        SciPy's generic bisection would sum the pmf over half of the support.
        """
        mean, variance, *_ = self._stats(np.asarray(group))
        starts_at_zero = 2 * mean <= self.trials
        mean_distance, tail_probability = (
            (mean, q) if starts_at_zero else (self.trials - mean, 1 - q)
        )
        # Cantelli's inequality bounds the quantile's distance from that end.
        max_offset = mean_distance + np.sqrt(
            variance * tail_probability / (1 - q if starts_at_zero else q)
        )
        offsets = np.arange(int(min(max_offset + 1, self.trials)) + 1)
        counts = offsets if starts_at_zero else self.trials - offsets
        cumulative_mass = self._pmf(counts, np.asarray(group)).cumsum()
        return counts[
            min(
                cumulative_mass.searchsorted(
                    tail_probability, "left" if starts_at_zero else "right"
                ),
                offsets[-1],
            )
        ]

    def _stats(self, group: Array) -> tuple[Array, Array, None, None]:
        indices, n = np.asarray(group, dtype=int), self.trials
        mean, sd = self.rates.mean()[indices], self.rates.std()[indices]
        return n * mean, n * mean * (1 - mean) + n * (n - 1) * sd**2, None, None

    def _rvs(self, group: Array, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return random_state.binomial(self.trials, self.rates.draw(group, size, random_state))
