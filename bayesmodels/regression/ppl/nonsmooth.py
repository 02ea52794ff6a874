"""Solvers for objectives with absolute values, on which L-BFGS does not converge."""

import numpy as np
from scipy import linalg, optimize

from bayesmodels.runtime.arrays import EPSILON, Array

_ROUNDING = 256 * EPSILON
_MIN_RELATIVE_PENALTY = 1e-6
_TARGET_GAP = 1e-13
_ACCEPTED_GAP = 1e-9
_MAX_ITERATIONS = 100
_BOUNDARY_FRACTION = 0.995


def _solve_lasso_dual(matrix: Array, target: Array, penalty: Array) -> Array:
    """Solve the lasso's dual, a least-distance problem, by non-negative least squares.

    Penalties that rounding would absorb are raised, so the result is then only a starting point.
    """
    signed, unit = np.hstack([matrix, -matrix]), np.linalg.norm(target) or 1
    penalty = penalty * max(1, _MIN_RELATIVE_PENALTY * unit / (penalty.max() or 1))
    bounds = (target @ signed - np.tile(penalty, 2)) / unit
    parts = optimize.nnls(np.vstack([signed, bounds]), np.append(np.zeros(target.size), 1))[0]
    return unit * np.subtract(*parts.reshape(2, -1)) / (1 - bounds @ parts)


def solve_lasso(matrix: Array, target: Array, penalty: Array) -> Array:
    """Minimize `|target - matrix @ w|² / 2 + penalty @ |w|` by an active-set method.

    Given the signs, the problem is linear. Each step moves towards that solution until a weight
    reaches 0, or else activates the weight that most violates optimality. scikit-learn's LARS
    misses the minimum on duplicated columns and on tied correlations, as in a factorial design.
    """
    lengths = np.where(matrix.any(axis=0), np.linalg.norm(matrix, axis=0), 1)
    matrix, penalty = matrix / lengths, penalty / lengths
    weights = _solve_lasso_dual(matrix, target, penalty)
    signs, visited = np.sign(weights) * (penalty > 0), set()
    while True:
        active = np.flatnonzero((signs != 0) | (penalty == 0))
        basis, factor, order = linalg.qr(matrix[:, active], mode="economic", pivoting=True)
        active, rank = active[order], int((np.abs(np.diag(factor)) > _ROUNDING).sum())
        penalty_gradient, step = (penalty * signs)[active], np.zeros_like(weights)
        if rank < active.size:  # move along a null vector, so that only the penalty changes
            null_vector = linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank])
            step[active[: rank + 1]] = np.append(null_vector, -1)
            step *= -1 if penalty_gradient @ step[active] > 0 else 1
        else:
            shrinkage = linalg.solve_triangular(factor, penalty_gradient, trans="T")
            solution = linalg.solve_triangular(factor, target @ basis - shrinkage)
            step[active] = solution - weights[active]
        decreasing = np.flatnonzero(step * signs < 0)
        step_sizes = -weights[decreasing] / step[decreasing]
        if rank < active.size or step_sizes.min(initial=np.inf) <= 1:
            weights += step_sizes.min() * step
            blocking = decreasing[step_sizes.argmin()]
            weights[blocking] = signs[blocking] = 0
            continue
        weights += step
        # The residual is formed in two parts, so that rounding does not absorb a tiny penalty.
        orthogonal = target - basis @ (target @ basis)
        orthogonal -= basis @ (orthogonal @ basis)
        orthogonal *= np.linalg.norm(orthogonal) > _ROUNDING * np.linalg.norm(target)
        correlations = (orthogonal + basis @ shrinkage) @ matrix
        bounds = penalty * (1 + 1e-10) + _ROUNDING * np.linalg.norm(orthogonal)
        excess = np.abs(correlations) - bounds
        excess[active] = 0
        # The objective decreases at each step, so only rounding can repeat a pattern of signs.
        if excess.max() <= 0 or signs.tobytes() in visited:
            return weights / lengths
        visited.add(signs.tobytes())
        signs[excess.argmax()] = np.sign(correlations[excess.argmax()])


def solve_least_absolute(
    rows: Array, y: Array, counts: Array, precision: Array, mean: Array
) -> Array:
    """Minimize `counts @ |y - rows @ w| + precision @ (w - mean)² / 2`, for y of order 1.

    This is a primal-dual interior-point method; SciPy has no solver for a quadratic program. Each
    residual is a positive minus a negative part, and each part has a dual slack.

    Raises
    ------
    RuntimeError
        If the duality gap does not prove that the result is the minimum.
    """
    weights, signs = np.zeros(rows.shape[1]), np.array([[1.0], [-1.0]])
    parts, slacks = np.maximum(signs * y, 0) + 1, np.ones((2, y.size))
    fractions = counts / counts.sum()
    gradient_scale = np.sqrt(counts.sum() * (counts @ rows**2)) + precision * (1 + np.abs(mean))
    best_weights, min_error = weights, np.inf
    for _ in range(_MAX_ITERATIONS):
        residuals, dual = y - rows @ weights, (slacks[1] - slacks[0]) / 2
        gradient = (counts * dual) @ rows - precision * (weights - mean)
        mean_loss = fractions @ np.abs(residuals)
        gap = fractions @ (np.abs(residuals) - dual * residuals) / (1 + mean_loss)
        if (error := max(gap, (np.abs(gradient) / gradient_scale).max())) < min_error:
            best_weights, min_error = weights, error
        barrier = (parts * slacks).mean(axis=0) @ fractions
        if error < _TARGET_GAP or barrier < _TARGET_GAP**1.5:
            break
        ratios = (parts / slacks).sum(axis=0)
        stacked = np.vstack([rows * np.sqrt(counts / ratios)[:, None], np.diag(np.sqrt(precision))])
        factor, centering = np.linalg.qr(stacked, mode="r"), np.zeros_like(parts)
        for _ in range(2):  # Mehrotra's predictor and corrector
            target = residuals - (signs * centering / slacks).sum(axis=0)
            step = linalg.cho_solve((factor, False), gradient + (counts * target / ratios) @ rows)
            slack_step = signs * (rows @ step - target) / ratios
            part_step = (centering - parts * slack_step) / slacks - parts
            max_decrease = -min((part_step / parts).min(), (slack_step / slacks).min())
            step_size = _BOUNDARY_FRACTION / max(max_decrease, _BOUNDARY_FRACTION)
            updated = parts + step_size * part_step, slacks + step_size * slack_step
            new_barrier = (updated[0] * updated[1]).mean(axis=0) @ fractions
            centering = barrier * (new_barrier / barrier) ** 3 - step_size * part_step * slack_step
        weights, (parts, slacks) = weights + step_size * step, updated
    if not min_error <= _ACCEPTED_GAP:
        raise RuntimeError(
            f"The optimiser did not reach the mode: the duality gap is still {min_error:.2g}."
        )
    return best_weights
