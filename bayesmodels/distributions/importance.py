"""Draws and the evidence of a unimodal posterior, by adaptive importance sampling.

The proposal is a mixture. Its first component lies at the mode, and each further one is fitted to
the weighted draws so far, while their effective sample size (ESS) is too small (Cornuet, Marin,
Mira and Robert, 2012). If it stays too small, the fallback is Hamiltonian Monte Carlo.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from bayesmodels.distributions import hamiltonian
from bayesmodels.distributions.hamiltonian import Gradient, LogDensity
from bayesmodels.runtime.arrays import Array

IMPORTANCE, HAMILTONIAN = "importance sampling", "Hamiltonian Monte Carlo"

_PROBE_DISTANCES = np.array([1.5, 4.0])  # in sds
_TARGET_ESS_FRACTION = 0.7
_MAX_COMPONENTS = 8
_MIN_ESS_FRACTION = 0.02  # of the weights alone, from the third component on
_MIN_TAIL_ESS_FRACTION = 0.2  # above it, the bulk is covered, and a component goes to the tails
_MAX_TEMPERED_FRACTION, _FITTED_POINTS_PER_VARIABLE = 0.08, 20
_MAX_STRATIFIED_DIMENSION = 4
_BRIDGE_STEPS = 50
_Z_SCORES = np.linspace(-6.5, 6.5, 2049)


@functools.cache
def _tabulate_chi_square_roots(df: float) -> Array:
    """Tabulate the cube roots of upper χ² quantiles, which are nearly linear in `_Z_SCORES`."""
    return np.cbrt(special.chdtri(df, special.ndtr(_Z_SCORES)))


class Sample(NamedTuple):
    """Equally weighted draws, shape (draws, d), with the log evidence and estimates of accuracy.

    They were resampled from `points`, whose `weights` sum to 1 and give averages of lower variance.
    """

    draws: Array
    log_evidence: float
    evidence_error: float
    effective_size: float
    method: str
    points: Array
    weights: Array


@dataclass(frozen=True)
class Proposal:
    """A split Student-t. `side_scales`, shape (2, d), scales each side of each of its axes."""

    center: Array
    axes: Array
    side_scales: Array
    df: float

    @classmethod
    def from_mode(cls, log_density: LogDensity, mode: Array, factor: Array) -> Proposal:
        """Fit Geweke's (1989) split t, at least as wide as the density at each probe distance."""
        sds = np.linalg.norm(factor, axis=1)
        # A symmetric root keeps each axis near one variable, which is where skew tends to lie.
        left, values, _ = np.linalg.svd(factor / sds[:, None])
        axes = sds[:, None] * (left * values) @ left.T
        distances = np.outer([-1, 1], _PROBE_DISTANCES)
        steps = np.multiply.outer(distances, axes.T).reshape(-1, mode.size)
        log_densities = log_density(np.vstack([mode, mode + steps]))
        decreases = np.maximum(log_densities[0] - log_densities[1:], 0.1).reshape(
            *distances.shape, -1
        )
        side_scales = (_PROBE_DISTANCES[:, None] / np.sqrt(2 * decreases)).max(axis=1)
        return cls(mode, axes, np.maximum(side_scales, 0.1), 10 + 5 * mode.size)

    @classmethod
    def from_moments(cls, center: Array, axes: Array) -> Proposal:
        """Create a proposal with this mean, and a covariance slightly above `axes @ axes.T`."""
        return cls(center, axes, np.ones((2, center.size)), 4 + center.size)

    def _compute_standardized_log_pdf(self, standardized: Array) -> Array:
        df, size = self.df, self.center.size
        constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2)
        constant -= size / 2 * np.log(df * np.pi) + np.linalg.slogdet(self.axes)[1]
        constant -= np.log(self.side_scales.mean(axis=0)).sum()
        squared_norms = np.einsum("ij,ij->i", standardized, standardized)
        return constant - (df + size) / 2 * np.log1p(squared_norms / df)

    def log_pdf(self, points: Array) -> Array:
        """Return the log density of each point."""
        coordinates = np.linalg.solve(self.axes, (points - self.center).T).T
        scales = np.where(coordinates < 0, *self.side_scales)
        return self._compute_standardized_log_pdf(coordinates / scales)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return quasi-random points, and the log density of each."""
        sequence = scipy.stats.qmc.Sobol(self.center.size + 1, seed=rng)
        sobol = sequence.random_base2(math.ceil(math.log2(size)))
        sobol += 2.0**-31  # avoids 0, whose normal quantile is infinite
        negative_mass = self.side_scales[0] / self.side_scales.sum(axis=0)
        offsets = sobol[:, 1:] - negative_mass
        scales = self.side_scales[1] + (offsets < 0) * (self.side_scales[0] - self.side_scales[1])
        standardized = special.ndtri(0.5 + offsets * (self.side_scales.mean(axis=0) / scales))
        if self.center.size <= _MAX_STRATIFIED_DIMENSION:  # stratified radii help only there
            cube_roots = _tabulate_chi_square_roots(self.df)
            squares = np.interp(special.ndtri(sobol[:, :1]), _Z_SCORES, cube_roots) ** 3
        else:
            squares = rng.chisquare(self.df, (len(standardized), 1))
        standardized /= np.sqrt(squares / self.df)
        points = self.center + (standardized * scales) @ self.axes.T
        return points, self._compute_standardized_log_pdf(standardized)


@dataclass(frozen=True)
class WeightedPoints:
    """Points on the first axis, with the logs of their unnormalized importance weights."""

    points: Array
    log_weights: Array

    @classmethod
    def from_proposal(
        cls, log_density: LogDensity, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> WeightedPoints:
        """Draw at least `size` points from the proposal, and weight them."""
        points, log_pdf = proposal.draw(size, rng)
        return cls(points, log_density(points) - log_pdf)

    def __add__(self, other: WeightedPoints) -> WeightedPoints:
        points = np.vstack([self.points, other.points])
        return WeightedPoints(points, np.append(self.log_weights, other.log_weights))

    def estimate_ess(self) -> float:
        """Return the minimum ESS over the means and variances of all variables.

        Kish's ESS of the weights alone would miss an undersampled tail of a single variable.
        """
        weights = special.softmax(self.log_weights)
        squares = (self.points - weights @ self.points) ** 2
        errors = (squares / (weights @ squares) - 1) ** 2
        sizes = [weights @ terms / (weights**2 @ terms) for terms in (squares, errors)]
        return float(np.nan_to_num(min(np.min(sizes), 1 / (weights @ weights))))

    def temper(self, min_size: float = np.inf) -> WeightedPoints:
        """Flatten degenerate weights, until enough points are effective to estimate moments."""
        logs = self.log_weights
        min_size = min(min_size, _MAX_TEMPERED_FRACTION * np.isfinite(logs).sum())
        while 1 / np.sum(special.softmax(logs) ** 2) < min_size:
            logs = 0.8 * logs
        return WeightedPoints(self.points, logs)

    def refit_proposal(self, axes: Array, min_size: float = np.inf) -> Proposal:
        """Return the proposal with the tempered moments of the first `len(axes)` variables."""
        weights = special.softmax(self.temper(min_size).log_weights)
        return Proposal.from_moments(
            *hamiltonian.estimate_moments(self.points[:, : len(axes)], weights, axes)
        )

    def resample(self, size: int, rng: np.random.Generator) -> Array:
        """Return `size` points by systematic resampling, which adds little variance."""
        cumulative_weights = np.cumsum(special.softmax(self.log_weights))
        indices = np.searchsorted(cumulative_weights[:-1], (np.arange(size) + rng.random()) / size)
        return self.points[rng.permutation(indices)]

    def to_sample(self, size: int, ess: float, rng: np.random.Generator) -> Sample:
        """Resample the points, and estimate the evidence."""
        count, weights = self.log_weights.size, special.softmax(self.log_weights)
        log_evidence = float(special.logsumexp(self.log_weights) - np.log(count))
        error = float(np.linalg.norm(weights - 1 / count))
        draws = self.resample(size, rng)
        return Sample(draws, log_evidence, error, min(ess, size), IMPORTANCE, self.points, weights)


def _generate_mixtures(
    log_density: LogDensity, proposal: Proposal, size: int, rng: np.random.Generator
) -> Iterator[WeightedPoints]:
    """Yield the points of ever more components, weighted as draws of their equal mixture."""
    components: list[Proposal] = []
    points, log_densities, log_sums = np.zeros((0, proposal.center.size)), np.zeros(0), np.zeros(0)
    for count in range(1, _MAX_COMPONENTS + 1):
        added, log_pdf = proposal.draw(size, rng)
        added_sums = np.logaddexp.reduce([log_pdf, *(c.log_pdf(added) for c in components)])
        log_sums = np.append(np.logaddexp(log_sums, proposal.log_pdf(points)), added_sums)
        points, log_densities = (
            np.vstack([points, added]),
            np.append(log_densities, log_density(added)),
        )
        components.append(proposal)
        yield WeightedPoints(points, log_weights := log_densities - log_sums + np.log(count))
        fraction = 1 / np.sum(special.softmax(log_weights) ** 2) / len(points)
        if count >= 3 and not fraction > _MIN_ESS_FRACTION:
            return
        # Squared weights select the regions where the proposal is too thin.
        fitted = WeightedPoints(
            points, (2 if fraction > _MIN_TAIL_ESS_FRACTION else 1) * log_weights
        )
        axes = components[0].axes
        proposal = fitted.refit_proposal(axes, _FITTED_POINTS_PER_VARIABLE * len(axes))


def sample_posterior(
    log_density: LogDensity,
    mode: Array,
    factor: Array,
    rng: np.random.Generator,
    size: int = 4096,
    gradient: Gradient | None = None,
) -> Sample:
    """Return nearly independent draws, and the log of the density's integral.

    Parameters
    ----------
    log_density
        Maps points of an unconstrained space, shape (draws, d), to shape (draws,).
    mode
        The maximizer of `log_density`.
    factor
        `factor @ factor.T` is the inverse of the negative Hessian at `mode`.
    rng
        The random generator.
    size
        The number of draws.
    gradient
        The gradient of `log_density`, which may be approximate. By default, central differences.
    """

    def compute_log_density(points: Array) -> Array:
        return np.fmax(log_density(points), -np.inf)  # NaN counts as zero density

    with np.errstate(all="ignore"):
        proposal = Proposal.from_mode(compute_log_density, mode, factor)
        for weighted in _generate_mixtures(compute_log_density, proposal, size, rng):
            if (ess := weighted.estimate_ess()) >= _TARGET_ESS_FRACTION * size:
                return weighted.to_sample(size, ess, rng)
        proposal = weighted.refit_proposal(proposal.axes)
        gradient = gradient or hamiltonian.create_numerical_gradient(compute_log_density, factor)
        result = hamiltonian.run_chains(
            compute_log_density, gradient, weighted.resample(size, rng), proposal.axes, size, rng
        )
        evidence = _estimate_bridge_evidence(compute_log_density, result, rng)
        weights = np.full(size, 1 / size)
        return Sample(
            result.draws, *evidence, result.effective_size, HAMILTONIAN, result.draws, weights
        )


def _estimate_bridge_evidence(
    log_density: LogDensity, result: hamiltonian.ChainResult, rng: np.random.Generator
) -> tuple[float, float]:
    proposal = Proposal.from_moments(result.center, result.axes)
    proposed = WeightedPoints.from_proposal(log_density, proposal, len(result.draws), rng)
    log_ratios = log_density(result.draws) - proposal.log_pdf(result.draws)
    return solve_bridge(log_ratios, proposed.log_weights, result.effective_size)


def solve_bridge(log_ratios: Array, log_weights: Array, ess: float) -> tuple[float, float]:
    """Estimate the log evidence and its standard error by bridge sampling (Meng and Wong, 1996).

    The log of the density over the proposal is `log_ratios` at posterior draws, whose effective
    sample size is `ess`, and `log_weights` at draws from the proposal.
    """
    log_evidence = np.median(log_ratios)
    for _ in range(_BRIDGE_STEPS):
        numerator = special.expit(log_weights - log_evidence)
        denominator = special.expit(log_evidence - log_ratios)
        log_evidence += np.log(numerator.mean() / denominator.mean()) / 2
    variance = numerator.var() / numerator.mean() ** 2 / numerator.size
    variance += denominator.var() / denominator.mean() ** 2 / ess
    return float(log_evidence), float(np.sqrt(variance))
