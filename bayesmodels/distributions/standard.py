"""Symmetric distributions with location 0 and scale 1, for noise and for priors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels.runtime.arrays import Array

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


class StandardDistribution(ABC):
    """A standardized distribution, without the slow argument checks of SciPy's."""

    @property
    @abstractmethod
    def variance(self) -> float:
        """The variance."""

    @abstractmethod
    def log_pdf(self, z: Array | float) -> Array:
        """Evaluate the log density."""

    @abstractmethod
    def cdf(self, z: Array | float) -> Array:
        """Evaluate the cumulative distribution function."""

    @abstractmethod
    def ppf(self, q: Array | float) -> Array:
        """Return the quantiles at the probabilities `q`."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draw an array of independent values."""

    def pdf(self, z: Array | float) -> Array:
        """Evaluate the density."""
        return np.exp(self.log_pdf(z))

    def compute_scaled_log_pdf(self, residual: Array | float, scale: Array | float) -> Array:
        """Evaluate the log density of `residual` under the distribution times `scale`."""
        return self.log_pdf(residual / scale) - np.log(scale)


class Normal(StandardDistribution):
    """The standard normal distribution, whose negative log density is the squared loss."""

    variance = 1.0

    @override
    def log_pdf(self, z: Array | float) -> Array:
        return -0.5 * z**2 - _LOG_ROOT_2PI

    @override
    def cdf(self, z: Array | float) -> Array:
        return special.ndtr(z)

    @override
    def ppf(self, q: Array | float) -> Array:
        return special.ndtri(q)

    @override
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)


class Laplace(StandardDistribution):
    """The standard Laplace distribution, whose negative log density is the absolute loss."""

    variance = 2.0

    @override
    def log_pdf(self, z: Array | float) -> Array:
        return -np.abs(z) - np.log(2)

    @override
    def cdf(self, z: Array | float) -> Array:
        tail = self.pdf(z)
        return np.where(z < 0, tail, 1 - tail)

    @override
    def ppf(self, q: Array | float) -> Array:
        with np.errstate(divide="ignore"):
            return np.sign(0.5 - q) * np.log(2 * np.clip(np.minimum(q, 1 - q), 0, None))

    @override
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.laplace(size=shape)


def _compute_t_log_normalizer(df: Array | float) -> Array:
    """Compute the slow log normalizer once for each distinct `df`."""
    codes, distinct = pd.factorize(np.ravel(df), use_na_sentinel=False) if np.ndim(df) else (0, df)
    constants = special.betaln(0.5, distinct / 2) + 0.5 * np.log(distinct)
    return np.take(constants, codes).reshape(np.shape(df))


@dataclass(frozen=True)
class StudentT(StandardDistribution):
    """Student's t distribution, whose negative log density grows as the log of the error."""

    df: Any  # one number, or for `log_pdf` an array

    @property
    @override
    def variance(self) -> float:
        return float(self.df / (self.df - 2)) if self.df > 2 else np.inf

    @override
    def log_pdf(self, z: Array | float) -> Array:
        constant = _compute_t_log_normalizer(self.df)
        return -(self.df + 1) / 2 * np.log1p(z**2 / self.df) - constant

    @override
    def pdf(self, z: Array | float) -> Array:
        if np.any(self.df != 4):
            return super().pdf(z)
        inverse = 1 / (4 + z**2)
        return 12 * inverse**2 * np.sqrt(inverse)

    @override
    def cdf(self, z: Array | float) -> Array:
        if np.any(self.df != 4):
            return special.stdtr(self.df, z)
        # The default has an algebraic form, many times faster than the incomplete beta function.
        root = np.sqrt(4 + z**2)
        distance = 4 / (root * (root + np.abs(z)))
        tail = distance**2 * (3 - distance) / 4
        return np.where(z < 0, tail, 1 - tail)

    @override
    def ppf(self, q: Array | float) -> Array:
        return special.stdtrit(self.df, q)

    @override
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_t(self.df, shape)


NORMAL, LAPLACE = Normal(), Laplace()
