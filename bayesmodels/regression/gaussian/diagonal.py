"""Coordinates in which a linear regression's posterior is diagonal, for every σ at once.

The rows inform no more directions than there are rows. A thin SVD finds those. In the other
directions, the null space, the posterior is the prior.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.distributions.triangular import project_on_singular_vectors, triangularize
from bayesmodels.regression.gaussian.noise import Spectrum
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.runtime.arrays import Array

_MIN_NULL_FRACTION = 1e-4  # below this, 1 minus a sum of squares loses too much precision
_MIN_GRAM_SIZE = 256
_MAX_CONDITION_NUMBER = 2000  # its square leaves 9 digits


@dataclass(frozen=True)
class Basis:
    """The weights, less their prior mean, are `matrix @ u` plus their part in the null space.

    A linear combination of the weights projects on a single direction of the null space. So the
    last entry of u, which no row informs, represents all of it. Its column of `matrix` is zero.

    Attributes
    ----------
    matrix
        Shape (weights, u).
    scale
        The weights' prior sds, and 0 where they are flat.
    row_space
        Orthonormal rows that span the complement of the null space, in units of `scale`.
    flat
        The indices of the flat weights.
    offsets
        The change in those that compensates for each other weight, in units of `scale`.
    flat_rows
        The map from the weights to the flat entries of u.
    """

    matrix: Array
    scale: Array
    row_space: Array
    flat: Array
    offsets: Array
    flat_rows: Array

    @property
    def has_null_space(self) -> bool:
        """Whether there are more weights than the rows can inform."""
        return self.flat.size + len(self.row_space) < self.scale.size

    def _project_on_null_space(self, standard: Array) -> Array:
        return standard - standard @ self.row_space.T @ self.row_space

    def compute_null_sd(self, rows: Array) -> Array | float:
        """Compute the sd that the null space adds to `rows @ weights`."""
        if not self.has_null_space:
            return 0.0
        null_part = self._project_on_null_space(
            rows * self.scale + rows[..., self.flat] @ self.offsets
        )
        return np.sqrt(np.einsum("...j,...j->...", null_part, null_part))

    def compute_loadings(self, rows: Array) -> Array:
        """Convert multipliers of the weights to multipliers of u."""
        loadings = rows @ self.matrix
        loadings[..., -1] = self.compute_null_sd(rows)
        return loadings

    def compute_weight_loadings(self) -> Array:
        """Compute the loadings of the identity matrix, without forming it."""
        loadings = self.matrix.copy()
        if self.has_null_space:
            fraction = (self.scale > 0) * (1 - (self.row_space**2).sum(axis=0))
            loadings[:, -1] = self.scale * np.sqrt(np.abs(fraction))
            imprecise = np.flatnonzero(fraction < _MIN_NULL_FRACTION)
            loadings[imprecise, -1] = self.compute_null_sd(
                imprecise[:, None] == np.arange(fraction.size)
            )
        return loadings

    def draw(self, u: Array, rng: np.random.Generator) -> Array:
        """Map each row of u to weights, with a draw of their part in the null space."""
        if not self.has_null_space:
            return u @ self.matrix.T
        standard = rng.standard_normal((len(u), self.scale.size))
        null_part = self._project_on_null_space(standard)
        weights = np.multiply(null_part, self.scale, out=standard)
        weights[:, self.flat] = null_part @ self.offsets.T
        weights += np.matmul(u, self.matrix.T, out=null_part)
        return weights

    def to_coordinates(self, weights: Array) -> Array:
        """Map weights to u, whose last entry is the norm of their part in the null space."""
        standard = np.divide(weights, self.scale, out=np.zeros_like(weights), where=self.scale > 0)
        distance = (
            np.linalg.norm(self._project_on_null_space(standard)) if self.has_null_space else 0
        )
        return np.concatenate([self.flat_rows @ weights, self.row_space @ standard, [distance]])


def _decompose_gram(matrix: Array, target: Array) -> tuple[Array, Array, Array] | None:
    """Compute `project_on_singular_vectors` from the eigenvectors of `matrix.T @ matrix`.

    That is four times as fast as an SVD, but squares the condition number. So return None unless
    the triangular `matrix` is large, square and well conditioned.
    """
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < _MIN_GRAM_SIZE:
        return None
    pivots = np.abs(np.diag(matrix))  # their range bounds the condition number from below
    if not pivots.max() < _MAX_CONDITION_NUMBER * pivots.min():
        return None
    scaled = matrix / pivots.max()  # squares could overflow
    squares, vectors = np.linalg.eigh(scaled.T @ scaled)
    if not squares[-1] < _MAX_CONDITION_NUMBER**2 * squares[0]:
        return None
    return target @ scaled @ vectors / np.sqrt(squares), pivots.max() * np.sqrt(squares), vectors.T


def diagonalize(system: LeastSquares, mean: Array, sd: Array) -> tuple[Spectrum, Basis]:
    """Return the regression in the coordinates u, and the map from those to the weights."""
    is_flat = np.isinf(sd)
    system.validate_identified(is_flat, "The posterior under a flat prior is improper")
    scale, flat_count = np.where(is_flat, 1.0, sd), int(is_flat.sum())
    scaled = system.matrix * scale
    factor = np.column_stack([scaled, system.target - system.matrix @ mean])
    order, penalized_block = np.arange(sd.size), np.s_[flat_count:, flat_count:-1]
    decomposition = None
    if is_flat[:flat_count].all():
        decomposition = _decompose_gram(factor[penalized_block], factor[flat_count:, -1])
    if decomposition is None:
        # Largest columns first, or the SVD loses the small ones in the rounding of the large.
        order = np.lexsort((-np.abs(scaled).max(axis=0, initial=0), ~is_flat))
        factor = triangularize(factor[:, [*order, -1]])
        decomposition = project_on_singular_vectors(
            factor[penalized_block], factor[flat_count:, -1]
        )
    flat, penalized = order[:flat_count], order[flat_count:]
    projections, singular_values, right = decomposition
    # Collinear columns leave singular values of rounding error, which a tiny σ would magnify.
    singular_values *= singular_values > np.abs(right) @ (system.rounding * scale)[penalized]
    spectrum = Spectrum(
        row_count=system.n,
        singular_values=np.concatenate([np.ones(flat_count), singular_values, [0]]),
        projections=np.concatenate([factor[:flat_count, -1], projections, [0]]),
        is_penalized=np.arange(len(factor) + 1) >= flat_count,
        residual_sum=system.residual_sum,
    )

    inverse = np.linalg.inv(factor[:flat_count, :flat_count])
    row_space, offsets = np.zeros((len(right), sd.size)), np.zeros((flat_count, sd.size))
    row_space[:, penalized] = right
    offsets[:, penalized] = -inverse @ factor[:flat_count, flat_count:-1]
    to_weights = np.zeros((sd.size, len(factor) + 1))
    to_weights[:, flat_count:-1] = (row_space * scale).T
    to_weights[flat, :-1] = np.hstack([inverse, offsets @ row_space.T])
    flat_rows = factor[:flat_count, np.argsort(order)] / scale
    return spectrum, Basis(to_weights, scale * ~is_flat, row_space, flat, offsets, flat_rows)
