"""The conjugate posterior of each group's mean and variance, and its predictions."""

from typing import override

import numpy as np
import scipy

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.frozen import FrozenDistribution
from bayesmodels.distributions.normal_inverse_gamma import NormalPosterior
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Estimate


class MeansPosterior(NormalPosterior):
    """The posterior of `mean` and `variance`, by label or as scalars.

    A group without rows has no MLE.
    """

    def __init__(self, moments: Moments, prior: NormalPrior) -> None:
        super().__init__(("mean", "variance"), moments, prior)

    @override
    def compute_estimate(self, kind: str) -> Values:
        if kind != "mle":
            return super().compute_estimate(kind)
        size, mean, squares = self.moments
        variance = squares / np.where(size > 0, size, np.nan)
        return {"mean": np.where(size > 0, mean, np.nan), "variance": variance}

    def get_mean_t_parameters(self) -> Array:
        """Return the (df, location, scale) of each group's mean, as a row."""
        center, strength, shape, rate = self.updated
        return np.column_stack([2 * shape, center, np.sqrt(rate / (shape * strength))])

    def build_predictive(self, group_indices: Array, estimate: Estimate) -> FrozenDistribution:
        """Build the distribution of new values of the indexed groups."""
        if estimate == "bayes":
            noise, scale = self.updated.build_predictive()
            parameters = noise.df, self.updated.centre, scale
            return scipy.stats.t(*(np.take(parameter, group_indices) for parameter in parameters))
        mean, variance = (
            np.take(value, group_indices) for value in self.compute_estimate(estimate).values()
        )
        if not ((variance > 0) & (variance < np.inf)).all():
            raise UndefinedError(
                f"Under {estimate!r}, a group of too few distinct values has no variance to "
                'predict with. Use "bayes".'
            )
        return scipy.stats.norm(mean, np.sqrt(variance))

    @override
    def log_predictive_loo(self, values: Array, groups: Array) -> Array:
        moments = Moments(*np.atleast_1d(*self.moments))
        by_label = NormalPosterior(self.names, moments, NormalPrior(*np.atleast_1d(*self.prior)))
        return by_label.log_predictive_loo(values, groups)
