"""The modes of a log density of a few variables that is cheap for many points at once."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.distributions.importance import Sample, sample_posterior
from bayesmodels.runtime.arrays import Array

_DIFFERENCE_STEP = 0.02
_MIN_CURVATURE = 1e-6
_MAX_ITERATIONS = 200
_STALL_ITERATIONS, _STALL_NATS = 10, 1e-7
_STEP_LENGTHS = 2.0 ** np.arange(2, -20, -1)
_SAME_MODE_SDS = 1.0
_NEGLIGIBLE_NATS = 12.0


class Mode(NamedTuple):
    """A local maximum, and a square root of the covariance of the normal that fits it there."""

    point: Array
    root: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation of the log integral, up to a constant."""
        return self.log_density + np.linalg.slogdet(self.root)[1]

    def compute_distances(self, points: Array) -> Array:
        """Compute the Mahalanobis distance of each point."""
        return np.linalg.norm(np.linalg.solve(self.root, (points - self.point).T), axis=0)


@functools.cache
def _create_stencil(size: int) -> Array:
    """Create the offsets ±(e_i + e_j), with axes (sign, i, j). The last e_j is 0."""
    axes = np.eye(size + 1, size)
    return _DIFFERENCE_STEP * np.multiply.outer([1, -1], axes[:, None] + axes)


def compute_derivatives(
    function: Callable[[Array], Array], point: Array
) -> tuple[float, Array, Array]:
    """Compute the value, the gradient to fourth order, and the Hessian."""
    offsets = _create_stencil(point.size)
    values = function(point + offsets.reshape(-1, point.size)).reshape(offsets.shape[:-1])
    center = values[0, -1, -1]
    odd, even = values[0] - values[1], (values - center).sum(axis=0)
    gradient = (8 * odd[-1] - odd.diagonal()) / (12 * _DIFFERENCE_STEP)
    hessian = (even - even[-1] - even[-1, :, None]) / (2 * _DIFFERENCE_STEP**2)
    return center, gradient[:-1], hessian[:-1, :-1]


def find_mode(function: Callable[[Array], Array], start: Array) -> Mode:
    """Apply Newton's method to a log density of rows of points, whose sds are about 1 or more."""
    point, root, history = start, np.eye(start.size), [-np.inf] * _STALL_ITERATIONS
    for _ in range(_MAX_ITERATIONS):
        with np.errstate(invalid="ignore"):
            value, gradient, hessian = compute_derivatives(function, point)
        if not np.isfinite(hessian).all():  # at the edge of the function's domain
            break
        history.append(value)
        if abs(value - history[-1 - _STALL_ITERATIONS]) < _STALL_NATS:  # on a level ridge
            break
        curvatures, axes = np.linalg.eigh(-hessian)
        root = (axes / np.sqrt(np.maximum(np.abs(curvatures), _MIN_CURVATURE))) @ axes.T
        step = root @ root @ gradient
        if curvatures[0] < -_MIN_CURVATURE:  # the gradient is 0 at a saddle point
            step += np.copysign(0.5, step @ axes[:, 0]) * axes[:, 0]
        elif curvatures[0] > 0 and np.abs(step).max() < 0.1:
            point = point + step
            if gradient @ step < 1e-12:
                break
            continue
        values = function(point + _STEP_LENGTHS[:, None] * step)
        if values.max() <= value:
            break
        point = point + _STEP_LENGTHS[values.argmax()] * step
    return Mode(point, root, value)


def sample_modes(
    log_density: Callable[[Array], Array], modes: list[Mode], rng: np.random.Generator, size: int
) -> Sample:
    """Apply `sample_posterior` at each mode, with a partition of unity among the modes."""
    best, *others = sorted(modes, key=lambda mode: -mode.log_mass)
    candidates = [mode for mode in others if mode.log_mass > best.log_mass - _NEGLIGIBLE_NATS]
    modes = [
        best,
        *(mode for mode in candidates if best.compute_distances(mode.point) > _SAME_MODE_SDS),
    ]
    if len(modes) == 1:
        return sample_posterior(log_density, best.point, best.root, rng, size)

    def compute_part_density(index: int, points: Array) -> Array:
        log_weights = [mode.log_density - mode.compute_distances(points) ** 2 / 2 for mode in modes]
        return log_density(points) + special.log_softmax(log_weights, axis=0)[index]

    parts = [
        sample_posterior(
            functools.partial(compute_part_density, index), mode.point, mode.root, rng, size
        )
        for index, mode in enumerate(modes)
    ]
    logs = [part.log_evidence for part in parts]
    masses = special.softmax(logs)
    return Sample(
        np.array([part.draws for part in parts])[
            rng.choice(len(parts), size, p=masses), range(size)
        ],
        float(special.logsumexp(logs)),
        float(masses @ [part.evidence_error for part in parts]),
        min(part.effective_size for part in parts),
        parts[0].method,
        np.vstack([part.points for part in parts]),
        np.concatenate([mass * part.weights for mass, part in zip(masses, parts, strict=True)]),
    )
