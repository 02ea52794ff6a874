"""The conjugate update of a normal distribution whose mean and variance are both unknown."""

from typing import NamedTuple, override

import numpy as np
import scipy
from scipy import special

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.core.posterior import Marginals, ReferencePosterior
from bayesmodels.distributions.frozen import FrozenMarginals
from bayesmodels.distributions.standard import NORMAL, StudentT
from bayesmodels.runtime.arrays import Array, Values


class NormalInverseGamma(NamedTuple):
    """variance ~ InverseGamma(shape, rate), and mean ~ Normal(centre, √(variance / strength))."""

    centre: Array
    strength: Array
    shape: Array
    rate: Array

    @classmethod
    def from_moments(cls, prior: NormalPrior, moments: Moments) -> NormalInverseGamma:
        """Return the posterior, given rows with these `moments`."""
        size, mean, squares = moments
        strength, difference = prior.strength + size, mean - prior.centre
        rate = prior.rate + (squares + difference**2 * prior.strength * size / strength) / 2
        return cls(
            mean - difference * prior.strength / strength, strength, prior.shape + size / 2, rate
        )

    def select_entries(self, index: object) -> NormalInverseGamma:
        """Index all four parameters."""
        return NormalInverseGamma(*(part[index] for part in self))  # type: ignore[call-overload]

    def build_predictive(self) -> tuple[StudentT, Array]:
        """Return the standard t and the scale of the posterior predictive about `centre`."""
        return StudentT(2 * self.shape), np.sqrt(self.rate / self.shape * (1 + 1 / self.strength))

    def log_predictive(self, values: Array) -> Array:
        """Evaluate the log predictive density of `values`; 0 for missing ones."""
        noise, scale = self.build_predictive()
        return np.where(
            np.isnan(values), 0, noise.compute_scaled_log_pdf(values - self.centre, scale)
        )

    def compute_log_normalizer(self) -> Array:
        """Compute the log integral of the density's kernel."""
        log_gamma = special.gammaln(self.shape) - self.shape * np.log(self.rate)
        return log_gamma + 0.5 * np.log(2 * np.pi / self.strength)

    def log_pdf(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Evaluate the log density of the mean given the variance, and of the variance."""
        return (
            NORMAL.compute_scaled_log_pdf(mean - self.centre, np.sqrt(variance / self.strength)),
            scipy.stats.invgamma.logpdf(variance, self.shape, scale=self.rate),
        )

    def build_marginals(self) -> tuple[Marginals, Marginals]:
        """Return the marginal distributions of the mean and of the variance."""
        centre, strength, shape, rate = self
        mean = FrozenMarginals(scipy.stats.t, 2 * shape, centre, np.sqrt(rate / (shape * strength)))
        return mean, FrozenMarginals(scipy.stats.invgamma, shape, 0, rate)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw `size` independent pairs of the mean and the variance."""
        variance = self.rate / rng.standard_gamma(self.shape, (size, *self.shape.shape))
        return rng.normal(self.centre, np.sqrt(variance / self.strength)), variance


class NormalPosterior(ReferencePosterior):
    """The posterior of a mean and a variance, named `names`, for each entry of `moments`."""

    def __init__(self, names: tuple[str, str], moments: Moments, prior: NormalPrior) -> None:
        self.names, self.moments, self.prior = names, moments, NormalInverseGamma(*prior)
        self.updated = NormalInverseGamma.from_moments(prior, moments)

    def _key_by_name[T](self, pair: tuple[T, T]) -> dict[str, T]:
        return dict(zip(self.names, pair, strict=True))

    @override
    def compute_estimate(self, kind: str) -> Values:
        if kind != "mle":
            shape = self.updated.shape + (1.5 if kind == "map" else -1)
            with np.errstate(divide="ignore"):  # under a shape of 1 or less, the mean is infinite
                return self._key_by_name(
                    (self.updated.centre, self.updated.rate / np.maximum(shape, 0))
                )
        # A group with no rows takes the mean and variance of all groups.
        (size, mean, squares), (centre, pooled_variance) = self.moments, self.moments.pool_groups()
        has_rows = size > 0
        variance = np.where(has_rows, squares / np.where(has_rows, size, 1), pooled_variance)
        return self._key_by_name((np.where(has_rows, mean, centre), variance))

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return self._key_by_name(self.updated.build_marginals())

    @override
    def build_prior_marginals(self) -> dict[str, Marginals]:
        return self._key_by_name(self.prior.build_marginals())

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return self._key_by_name(self.updated.draw(size, rng))

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        return self._key_by_name(self.prior.draw(size, rng))

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return self._key_by_name(self.prior.log_pdf(*(draws[name] for name in self.names)))

    @override
    def compute_log_density(self, point: Values) -> float:
        return float(np.sum(self.updated.log_pdf(*(point[name] for name in self.names))))

    @override
    def compute_log_evidence(self) -> float:
        ratio = self.updated.compute_log_normalizer() - self.prior.compute_log_normalizer()
        return float((ratio - self.moments.size * np.log(2 * np.pi) / 2).sum())

    def log_predictive_loo(self, values: Array, groups: Array) -> Array:
        """Evaluate the log density of each fitted value, given the others of its group."""
        prior = NormalPrior(*self.prior.select_entries(groups))
        others = self.moments.select_entries(groups)
        return NormalInverseGamma.from_moments(
            prior, others.remove_observation(1, values)
        ).log_predictive(values)
