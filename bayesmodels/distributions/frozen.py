"""Marginal distributions from SciPy's families."""

from typing import override

import numpy as np
import scipy

from bayesmodels.core.posterior import Marginals, format_distribution
from bayesmodels.runtime.arrays import Array

type FrozenDistribution = scipy.stats.distributions.rv_frozen
"""A SciPy distribution with fixed parameters."""


class FrozenMarginals(Marginals):
    """SciPy's t, gamma or invgamma, whose `parameters` broadcast to the variable's shape."""

    def __init__(self, family: scipy.stats.rv_continuous, *parameters: Array | float) -> None:
        self._family, self._parameters = family, np.broadcast_arrays(*parameters)

    def __repr__(self) -> str:
        first, location, scale = self._parameters
        if self._family.name == "t":
            return format_distribution("StudentT", df=first, location=location, scale=scale)
        if self._family.name == "gamma":
            return format_distribution("Gamma", shape=first, rate=1 / scale)
        return format_distribution("InverseGamma", shape=first, scale=scale)

    @override
    def mean(self) -> Array:
        return self._family.mean(*self._parameters)

    @override
    def std(self) -> Array:
        return self._family.std(*self._parameters)

    @override
    def pdf(self, x: Array | float) -> Array:
        return self._family.pdf(x, *self._parameters)

    @override
    def cdf(self, x: Array | float) -> Array:
        return self._family.cdf(x, *self._parameters)

    @override
    def ppf(self, q: Array | float) -> Array:
        return self._family.ppf(q, *self._parameters)

    @override
    def select_entry(self, index: int) -> FrozenMarginals:
        return FrozenMarginals(
            self._family, *(parameter.flat[index] for parameter in self._parameters)
        )
