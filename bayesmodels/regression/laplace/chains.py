"""Hamiltonian Monte Carlo for a posterior of hundreds or thousands of variables.

A warm-up has too few draws to estimate their covariance. The mass matrix is instead the negative
Hessian, averaged over the chains, which a few points determine.
"""

import numpy as np
from scipy import linalg

from bayesmodels.distributions import hamiltonian
from bayesmodels.distributions.hamiltonian import Gradient, LogDensity
from bayesmodels.distributions.importance import HAMILTONIAN, Sample, solve_bridge
from bayesmodels.distributions.triangular import invert_factor
from bayesmodels.regression.laplace.likelihood import Expansion, compute_gram, factorize_gram
from bayesmodels.regression.laplace.newton import Mode
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress

_CHAIN_COUNTS, _DRAWS_PER_CHAIN = (32, 64), 64
_FIRST_WINDOW, _WINDOW, _MAX_WINDOW_COUNT = 6, 10, 5  # the first two count transitions
_MAX_WHITENED_SD = 1.4


def _factorize_mean_hessian(mode: Mode, points: Array) -> Array:
    """Return the triangular root of the negative Hessian, averaged over the points."""
    likelihood, precision = mode.expansion.likelihood, mode.penalty.sd**-2.0
    information = [
        [np.zeros(likelihood.row_count) for _ in row] for row in mode.expansion.information
    ]
    for point in points:
        for totals, row in zip(information, Expansion(likelihood, point).information, strict=True):
            for total, values in zip(totals, row, strict=True):
                total += np.nan_to_num(values) / len(points)
    matrix, main = likelihood.sum_auxiliary_information(information), likelihood.slices[0]
    matrix[main, main] = compute_gram(
        likelihood.design, likelihood.outcomes.weights * information[0][0]
    )
    matrix[np.diag_indices_from(matrix)] += precision
    # Collinear columns, or a density that is not concave, need more weight on the diagonal.
    diagonal = np.maximum(np.abs(matrix.diagonal()), precision)
    for jitter in np.logspace(-7, 6, 14):
        if (root := factorize_gram(matrix)) is not None:
            return root
        matrix[np.diag_indices_from(matrix)] += jitter * diagonal
    return np.diag(np.sqrt(diagonal))


def _estimate_evidence(
    log_density: LogDensity, draws: Array, root: Array, ess: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Bridge from the draws to a normal distribution with the precision `root.T @ root`."""
    # A mean that included the bridged draws would bias their density under the proposal.
    fitted, draws = np.array_split(draws, 2)
    center, noise = fitted.mean(axis=0), rng.standard_normal(draws.shape)
    constant = np.log(root.diagonal() / np.sqrt(2 * np.pi)).sum()
    log_ratios = log_density(draws) + np.sum(((draws - center) @ root.T) ** 2, axis=1) / 2
    proposed = center + linalg.solve_triangular(root, noise.T, check_finite=False).T
    log_weights = log_density(proposed) + np.sum(noise**2, axis=1) / 2
    return solve_bridge(log_ratios - constant, log_weights - constant, ess / 2)


def sample_by_curvature(
    mode: Mode, log_density: LogDensity, gradient: Gradient, size: int, rng: np.random.Generator
) -> Sample:
    """Run chains from the Laplace approximation at `mode`, and estimate the evidence."""
    axes = invert_factor(_factorize_mean_hessian(mode, mode.point[None]))[0]
    chain_count = np.clip(size // _DRAWS_PER_CHAIN, *_CHAIN_COUNTS)
    points = mode.point + rng.standard_normal((chain_count, len(axes))) @ axes.T
    chains = hamiltonian.Chains(log_density, gradient, points, hamiltonian.cast_axes(axes))
    chains.warm_up(_FIRST_WINDOW, rng)
    chains.restart_stuck(points)  # a normal draw may lie where the curvature is far higher
    axes = invert_factor(root := _factorize_mean_hessian(mode, chains.points))[0]
    sds = np.ones(len(axes))
    for _ in track_progress(range(_MAX_WINDOW_COUNT), _MAX_WINDOW_COUNT, "Tuning the chains"):
        # A direction such as a noise scale's is wider than its curvature implies.
        root /= sds[:, None]
        axes *= sds
        points, chains.axes = chains.points, hamiltonian.cast_axes(axes)
        visited = chains.warm_up(_WINDOW, rng)
        chains.restart_stuck(points)
        sds = np.maximum(((visited - mode.point) @ root.T).std(axis=0), 1)
        if sds.max() < _MAX_WHITENED_SD:
            break
    draws, ess = chains.draw(size, rng)
    evidence = _estimate_evidence(log_density, draws, root, ess, rng)
    return Sample(draws, *evidence, ess, HAMILTONIAN, draws, np.full(size, 1 / size))
