"""The conjugate prior, likelihood and reparameterization of an unknown mean and variance."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.engine.problem import Reparameterization, Tensor
from bayesmodels.runtime.arrays import EPSILON, Array


class NormalData(NamedTuple):
    """Moments and a prior of the same shape, with the names and dims of the two variables."""

    names: tuple[str, str]
    dims: tuple[str, ...]
    moments: Moments
    prior: NormalPrior


def declare_prior(data: NormalData) -> tuple[Tensor, Tensor]:
    """Add the mean and the variance to the current model, and return them."""
    prior, layout = data.prior, {"shape": data.moments.size.shape, "dims": data.dims}
    variance = pm.InverseGamma(data.names[1], prior.shape, prior.rate, **layout)
    mean = pm.Normal(data.names[0], prior.centre, pt.sqrt(variance / prior.strength), **layout)
    return mean, variance


def compute_log_likelihood(moments: Moments, mean: Tensor, variance: Tensor) -> Tensor:
    """Return the log likelihood of the rows that `moments` summarizes, up to a constant."""
    squares = moments.squares + moments.size * (moments.mean - mean) ** 2
    return -(moments.size * pt.log(variance) + squares / variance).sum() / 2


class NormalScales(NamedTuple):
    """Approximate posterior locations and scales. `mean_step` is in units of the noise sd."""

    mean: Array
    mean_step: Array
    log_variance: Array
    log_variance_step: Array

    @classmethod
    def from_data(cls, data: NormalData) -> NormalScales:
        """Approximate them from the sample mean and variance, without a conjugate update."""
        (size, mean, squares), prior = data.moments, data.prior
        mean = np.where(size > 0, mean, prior.centre)
        distance = prior.strength * (mean - prior.centre) ** 2
        variance = (squares + 2 * prior.rate + distance) / (size + 2)
        return cls(mean, (size + prior.strength) ** -0.5, np.log(variance), (size / 2 + 2) ** -0.5)

    @property
    def coordinate_count(self) -> int:
        """The length of a position."""
        return 2 * self.mean.size

    @property
    def rounding(self) -> float:
        """The gradient's rounding error, large where a mean is many standard errors from 0."""
        error = self.mean_step * np.exp(self.log_variance / 2)
        return float(8 * EPSILON * np.max(np.abs(self.mean) / error))


def reparameterize(
    position: Tensor, names: tuple[str, str], scales: NormalScales
) -> Reparameterization:
    """Map a position to log variances, and to means in units of their standard errors."""
    coordinates = position.reshape((2, *scales.mean.shape))
    mean_coordinates, variance_coordinates = coordinates[0], coordinates[1]
    log_variance = scales.log_variance + variance_coordinates * scales.log_variance_step
    mean = scales.mean + mean_coordinates * scales.mean_step * pt.exp(log_variance / 2)
    return Reparameterization(
        {names[0]: mean, names[1]: pt.exp(log_variance)}, 1.5 * log_variance.sum()
    )
