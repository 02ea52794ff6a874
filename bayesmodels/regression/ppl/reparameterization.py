"""Coordinates for a regression: the principal axes of its least-squares system under its prior."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from scipy import linalg

from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.regression.ppl.priors import PriorData, split_weights
from bayesmodels.runtime.arrays import EPSILON, Array

if TYPE_CHECKING:
    from bayesmodels.regression.statistics.least_squares import LeastSquares

_LOG_ZERO = -1e3  # exp underflows to exactly 0
_MAX_COLUMNS_PER_ROW = 3  # above this, axes for the row space alone are faster


class System(NamedTuple):
    """The least-squares system `matrix @ weights ≈ target` of `n` rows, and its `residual_sum`."""

    matrix: Tensor
    target: Tensor
    residual_sum: Tensor
    n: Tensor

    @classmethod
    def from_least_squares(cls, system: LeastSquares) -> System:
        """Extract the numbers that PyMC receives."""
        return cls(system.matrix, system.target, system.residual_sum, system.n)

    def compute_squared_error(self, weights: Tensor) -> Tensor:
        """Compute the sum of the rows' squared residuals."""
        return ((self.target - self.matrix @ weights) ** 2).sum() + self.residual_sum

    def estimate_gradient_error(self, magnitudes: Array, sigma: float) -> float:
        """Bound the gradient's rounding error per posterior sd, for weights of these magnitudes."""
        cancelled = np.linalg.norm(np.abs(self.matrix) @ magnitudes + np.abs(self.target))
        return float(8 * EPSILON * cancelled / sigma)


class AdditiveData(Protocol):
    """The data of any declaration with additive noise."""

    @property
    def prior(self) -> PriorData:
        """The prior of the weights and of σ."""

    @property
    def system(self) -> System:
        """The rows as a least-squares system."""


class Axes(NamedTuple):
    """`weights = centre + basis @ u`, where the entries of u are independent given σ.

    Attributes
    ----------
    centre
        The weights' prior means.
    basis
        An axis in each column.
    singular_values
        The design's length along each axis.
    is_penalised
        Whether the prior of each u is standard normal; else it is flat.
    projections
        The target's projections on the axes.
    cross_products
        `projections * singular_values`: X'y along the axes.
    span
        If there are fewer axes than weights, orthonormal rows that select u's coordinates from a
        position. The data do not identify the orthogonal complement.
    scale
        The prior sds, which scale that complement.
    """

    centre: Tensor
    basis: Tensor
    singular_values: Tensor
    is_penalised: Tensor
    projections: Tensor
    cross_products: Tensor
    span: Tensor = None
    scale: Tensor = None

    def compute_squared_lengths(self, sigma: Tensor) -> Tensor:
        """Compute σ² times the posterior precision of each u."""
        return self.singular_values**2 + self.is_penalised * sigma**2

    def compute_posterior(self, sigma: float) -> tuple[Array, Array]:
        """Compute the weights' posterior mean given σ, and the posterior sd along each axis."""
        squares = self.compute_squared_lengths(sigma)
        return self.centre + self.basis @ (self.cross_products / squares), sigma / np.sqrt(squares)


def compute_principal_axes(system: System, centre: Array, prior_sd: Array) -> Axes:
    """Compute the axes under the prior means `centre` and the sds `prior_sd` of all weights."""
    is_flat, matrix, target = np.isinf(prior_sd), system.matrix, system.target
    if padding := centre.size - len(matrix):
        matrix, target = np.pad(matrix, [(0, padding), (0, 0)]), np.pad(target, (0, padding))
    scale = np.where(is_flat, 1.0, prior_sd)
    order = np.lexsort((-np.linalg.norm(matrix * scale, axis=0), ~is_flat))
    rotation, factor = np.linalg.qr((matrix * scale)[:, order])
    flat_count, size = is_flat.sum(), is_flat.size
    left, singular, right = linalg.svd(factor[flat_count:, flat_count:])
    # A flat axis moves one row of the factor by 1, and the other axes leave those rows unchanged.
    units, axes = np.vstack([factor[:flat_count], np.eye(size)[flat_count:]]), np.eye(size)
    axes[flat_count:, flat_count:] = right.T
    basis = np.empty((size, size))
    basis[order] = linalg.solve_triangular(units, axes)
    singular = np.concatenate([np.ones(flat_count), singular])
    projections = rotation.T @ (target - matrix @ centre)
    projections[flat_count:] = projections[flat_count:] @ left
    is_penalised, basis = np.arange(size) >= flat_count, scale[:, None] * basis
    return Axes(centre, basis, singular, is_penalised, projections, singular * projections)


def compute_row_space_axes(system: System, centre: Array, prior_sd: Array) -> Axes:
    """Compute the principal axes; for a wide system, only those in its row space."""
    is_flat = np.isinf(prior_sd)
    if (~is_flat).sum() <= _MAX_COLUMNS_PER_ROW * len(system.matrix):
        return compute_principal_axes(system, centre, prior_sd)
    scale, flat_count = np.where(is_flat, 1.0, prior_sd), is_flat.sum()
    scaled = system.matrix * scale
    order = np.lexsort((-np.linalg.norm(scaled, axis=0), ~is_flat))
    span = np.zeros((flat_count + len(scaled), is_flat.size))
    span[np.arange(flat_count), order[:flat_count]] = 1
    span[flat_count:, order[flat_count:]] = np.linalg.qr(scaled[:, order[flat_count:]].T)[0].T
    reduced = system._replace(matrix=scaled @ span.T, target=system.target - system.matrix @ centre)
    sds = np.where(np.arange(len(span)) < flat_count, np.inf, 1)
    axes = compute_principal_axes(reduced, np.zeros(len(span)), sds)
    return axes._replace(centre=centre, basis=(span * scale).T @ axes.basis, span=span, scale=scale)


def compute_initial_sigmas(data: AdditiveData, axes: Axes, *, for_mode: bool) -> list[float]:
    """Compute a σ near each possible mode.

    The first is that of least squares. Where least squares lies far outside the prior, the
    posterior can attribute that part of the signal to noise, which gives further modes.
    """
    noise, n = data.prior.noise, data.system.n
    if noise.fixed_sigma:
        return [noise.fixed_sigma]
    singular, squares = axes.singular_values, axes.projections**2
    is_fitted = (singular > noise.floor) | ~axes.is_penalised
    residual_sum = data.system.residual_sum + squares[~is_fitted].sum()
    df = n - (0 if for_mode else is_fitted.sum())
    if df < 0.5:  # no residual measures the noise
        return [(noise.scale or np.sqrt(squares.sum() / n) + noise.floor) / 2]
    conflicts = squares[is_fitted & axes.is_penalised & (squares > 9 * singular**2)][::-1]
    sigmas = [np.sqrt(residual_sum / df)]
    for sigma in np.sqrt((residual_sum + np.cumsum(conflicts)) / n):
        if sigma > 2 * sigmas[-1]:
            sigmas.append(sigma)
    return sigmas


class ReparameterizedData[D: AdditiveData](NamedTuple):
    """A declaration with its data and axes and, unless σ is known, log σ's location and scale."""

    declare: Callable[[D], None]
    data: D
    axes: Axes
    log_sigma_location: Tensor
    log_sigma_scale: Tensor


def _declare(model: ReparameterizedData) -> None:
    model.declare(model.data)


def reparameterize(position: Tensor, model: ReparameterizedData) -> Reparameterization:
    """Map a position to non-centred weights along the axes, so that σ creates no funnel."""
    prior, axes = model.data.prior, model.axes
    values, log_jacobian, sigma = {}, pt.constant(0.0), prior.noise.fixed_sigma
    if sigma is None:
        log_excess = model.log_sigma_location + model.log_sigma_scale * position[-1]
        sigma = values["sigma"] = prior.noise.floor + pt.exp(log_excess)
        position, log_jacobian = position[:-1], log_excess
    length, centre = pt.sqrt(axes.compute_squared_lengths(sigma)), axes.centre
    if axes.span is not None:
        full_position, position = position, axes.span @ position
        centre += axes.scale * (full_position - position @ axes.span)
    weights = centre + axes.basis @ ((axes.cross_products / length + sigma * position) / length)
    values |= split_weights(prior, weights)
    return Reparameterization(values, log_jacobian + pt.log(sigma / length).sum())


def create_problem[D: AdditiveData](
    declare: Callable[[D], None], data: D, axes: Axes, sigma: float, *, for_mode: bool
) -> Problem[ReparameterizedData[D]]:
    """Express a declaration along `axes`, with the origin of the position at `sigma`."""
    floor, n, size = data.prior.noise.floor, data.system.n, axes.centre.size
    location = scale = None
    if floor is not None:
        if sigma > floor:
            location, scale = np.log(sigma), (2 * n + 1) ** -0.5
        elif for_mode:
            location, scale = _LOG_ZERO, 0.0
        else:
            location, scale = np.log(floor / n), 1.0
        sigma, size = max(sigma, floor), size + 1
    coordinates = np.abs(axes.cross_products / axes.compute_squared_lengths(sigma))
    magnitudes = np.abs(axes.centre) + np.abs(axes.basis) @ coordinates
    model = ReparameterizedData(declare, data, axes, location, scale)
    error = data.system.estimate_gradient_error(magnitudes, sigma)
    return Problem(_declare, reparameterize, model, size, n, error)
