"""The conjugate posterior of the Beta-Bernoulli model."""

from typing import override

import numpy as np

from bayesmodels.distributions.dirichlet import Beta
from bayesmodels.runtime.arrays import Array, Values


class CoinPosterior(Beta):
    """The posterior of independent rates. A rate without trials has no MLE."""

    def __init__(self, prior: Array | float, counts: Array) -> None:
        super().__init__("rate", prior, counts)

    @override
    def compute_estimate(self, kind: str) -> Values:
        point = super().compute_estimate(kind)
        if kind == "mle":
            return {"rate": np.where(self.counts.any(axis=-1), point["rate"], np.nan)}
        return point

    def log_predictive_loo(self, outcomes: Array, group_indices: Array) -> Array:
        """Compute the log probability of each fitted outcome, given the others of its group."""
        concentration = self.concentration.reshape(-1, 2)[group_indices]
        observed_side = np.where(outcomes == 1, concentration[:, 0], concentration[:, 1])
        return np.log((observed_side - 1) / (concentration.sum(axis=1) - 1))
