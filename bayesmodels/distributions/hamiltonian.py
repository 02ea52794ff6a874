"""Hamiltonian Monte Carlo vectorized over chains, so that each gradient is one matrix product."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress

type LogDensity = Callable[[Array], Array]
type Gradient = Callable[[Array], Array]

_CHAIN_COUNT = 64
_WARM_UP_WINDOWS = (10, 10, 15, 15)  # transitions between updates of the mass matrix
_TARGET_ACCEPTANCE = 0.8
_MAX_LEAPFROG_STEPS = 64
_MAX_THINNING = 8
_TARGET_ESS_FRACTION = 0.6
_MIN_ESS = 400
_MAX_FLOAT32_CONDITION = 1e3


class ChainResult(NamedTuple):
    """Draws, with the mean and the covariance factor that the warm-up estimated."""

    draws: Array
    effective_size: float
    center: Array
    axes: Array


def estimate_moments(points: Array, weights: Array, axes: Array) -> tuple[Array, Array]:
    """Return the weighted mean and a covariance factor.

    With few effective points, the covariance is shrunk to its diagonal in the basis `axes`.
    """
    center = weights @ points
    whitened = np.linalg.solve(axes, (points - center).T)
    covariance = (whitened * weights) @ whitened.T
    sample_fraction = 1 / (1 + 3 * center.size * (weights @ weights))
    diagonal = np.diag(np.diag(covariance) + 1e-6)
    covariance = sample_fraction * covariance + (1 - sample_fraction) * diagonal
    return center, axes @ np.linalg.cholesky(covariance)


def create_numerical_gradient(log_density: LogDensity, factor: Array) -> Gradient:
    """Return a gradient function that takes central differences along the columns of `factor`."""
    steps, size = 1e-4 * factor.T, len(factor)
    offsets = np.vstack([steps, -steps])

    def compute_gradients(points: Array) -> Array:
        shifted = (offsets[:, None] + points).reshape(-1, size)
        log_densities = log_density(shifted).reshape(len(offsets), -1)
        return np.linalg.solve(2 * steps, log_densities[:size] - log_densities[size:]).T

    return compute_gradients


def cast_axes(axes: Array) -> Array:
    """Round `axes` to float32 if that loses little. Rounding affects only the chains' speed."""
    lengths, pivots = np.linalg.norm(axes, axis=1), np.abs(axes.diagonal())
    is_safe = (np.abs(np.log10(lengths)) < 15) & (lengths < _MAX_FLOAT32_CONDITION * pivots)
    return axes.astype(np.float32) if is_safe.all() else axes


class Chains:
    """The state of each chain. `axes @ axes.T` is the inverse of the mass matrix."""

    def __init__(
        self, log_density: LogDensity, gradient: Gradient, points: Array, axes: Array
    ) -> None:
        self._log_density, self._gradient = log_density, gradient
        self.points, self.axes = points, axes
        self._log_densities, self._gradients = log_density(points), gradient(points)
        self.step_size = len(axes) ** -0.25

    def run_transition(self, rng: np.random.Generator) -> float:
        """Run one transition of every chain, and return the mean acceptance probability.

        The trajectory lasts about a quarter of the period of a standard normal target.
        """
        # Jitter lets a chain leave a region whose curvature is too high for the tuned step size.
        steps = self.step_size * rng.uniform(0.3, 1.3, (len(self.points), 1))
        momenta = rng.standard_normal(self.points.shape)
        points, gradients, dtype = self.points, self._gradients, self.axes.dtype
        initial_log_joint = self._log_densities - (momenta**2).sum(axis=1) / 2
        for step_index in range(min(math.ceil(2 / self.step_size), _MAX_LEAPFROG_STEPS)):
            momenta += (steps if step_index else steps / 2) * (gradients.astype(dtype) @ self.axes)
            points = points + (steps * momenta).astype(dtype) @ self.axes.T
            gradients = self._gradient(points)
        log_densities = self._log_density(points)
        momenta += steps / 2 * (gradients.astype(dtype) @ self.axes)
        log_joint = log_densities - (momenta**2).sum(axis=1) / 2
        acceptance = np.exp(np.minimum(log_joint - initial_log_joint, 0))
        is_accepted = rng.random(len(points)) < acceptance
        self.points = np.where(is_accepted[:, None], points, self.points)
        self._log_densities[is_accepted] = log_densities[is_accepted]
        self._gradients[is_accepted] = gradients[is_accepted]
        return float(np.nan_to_num(acceptance).mean())

    def warm_up(self, transitions: int, rng: np.random.Generator) -> Array:
        """Tune the step size, and return the points of the last two thirds of the transitions."""
        visited = []
        for _ in range(transitions):
            self.step_size *= np.exp(self.run_transition(rng) - _TARGET_ACCEPTANCE)
            visited.append(self.points)
        return np.vstack(visited[transitions // 3 :])

    def restart_stuck(self, previous_points: Array) -> None:
        """Move each chain that is still at its previous point to that of one that has left it."""
        is_stuck = (self.points == previous_points).all(axis=1)
        if not is_stuck.all():
            sources = np.arange(is_stuck.size)
            sources[is_stuck] = np.resize(sources[~is_stuck], is_stuck.sum())
            self.points, self._gradients = self.points[sources], self._gradients[sources]
            self._log_densities = self._log_densities[sources]

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, float]:
        """Return `size` draws, thinned until they are nearly independent, and their ESS."""
        history, draws_per_chain = [], max(math.ceil(size / len(self.points)), 8)
        for thinning in range(1, _MAX_THINNING + 1):
            for _ in track_progress(
                range(draws_per_chain), draws_per_chain, "Drawing from the posterior"
            ):
                self.run_transition(rng)
                history.append(self.points)
            draws = np.array(history[::thinning])
            if (ess := min(_estimate_ess(draws), size)) >= _TARGET_ESS_FRACTION * size:
                break
        if ess < min(_MIN_ESS, _TARGET_ESS_FRACTION * size):
            warnings.warn(
                f"The posterior is hard to explore: the effective sample size of its {size} draws "
                f"is only {ess:.0f}. Narrower priors, or fewer columns, would help.",
                stacklevel=2,
            )
        # Chains are concatenated, so that their autocorrelation stays visible to ArviZ.
        return draws.swapaxes(0, 1).reshape(-1, len(self.axes))[:size], ess


def _estimate_ess(draws: Array) -> float:
    """Estimate the minimum effective sample size from the variance of the chain means.

    `draws` has shape (transitions, chains, variables). The result is corrected for the selection
    bias of a minimum over noisy estimates.
    """
    ratios = draws.mean(axis=0).var(axis=0, ddof=1) / draws.var(axis=(0, 1))
    correction = 1 + 2 * np.sqrt(np.log(ratios.size) / draws.shape[1])
    return float(np.nan_to_num(draws.shape[1] * correction / ratios.max()))


def run_chains(
    log_density: LogDensity,
    gradient: Gradient,
    initial_points: Array,
    axes: Array,
    size: int,
    rng: np.random.Generator,
) -> ChainResult:
    """Return `size` draws, thinned until they are nearly independent.

    `axes @ axes.T` is an initial estimate of the covariance.
    """
    points = np.resize(initial_points, (_CHAIN_COUNT, len(axes)))
    chains = Chains(log_density, gradient, points, axes)
    for transitions in track_progress(_WARM_UP_WINDOWS, len(_WARM_UP_WINDOWS), "Tuning the chains"):
        chains.axes = axes  # the final estimate is unused: the step size is not tuned for it
        visited = chains.warm_up(transitions, rng)
        center, axes = estimate_moments(visited, np.full(len(visited), 1 / len(visited)), axes)
    return ChainResult(*chains.draw(size, rng), center, axes)
