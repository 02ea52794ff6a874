"""The least-squares system that a regression's rows reduce to."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.triangular import invert_factor
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime.arrays import ROUNDING, Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import format_labels

if TYPE_CHECKING:
    from bayesmodels.regression.statistics.noise_weights import NoiseWeights


class Projection(NamedTuple):
    """A target in an orthonormal basis of X. `coordinates @ inverse` solves least squares."""

    coordinates: Array
    inverse: Array
    residual_norm: float

    @property
    def rank(self) -> int:
        """The numerical rank of X."""
        return self.coordinates.size


def project_target(rows: Array, rounding: Array) -> Projection:
    """Project the last column on the others, ignoring directions within their `rounding` errors."""
    left, values, right = linalg.svd(rows[:, :-1] / rounding, full_matrices=False)
    left, right, values = left[:, values > 1], right[values > 1], values[values > 1]
    coordinates = rows[:, -1] @ left
    residual_norm = np.hypot.reduce(rows[:, -1] - left @ coordinates, initial=0)
    return Projection(coordinates, right / values[:, None] / rounding, residual_norm)


class LeastSquares:
    """The rows' weighted squared error is `|target - matrix @ weights|² + residual_sum`.

    Attributes
    ----------
    matrix
        Upper triangular, with no more rows than the data. Its weights are those of `centering`.
    n
        The number of observations: the sum of the frequency weights.
    noise_unit
        The ratio of σ to the noise sd of a row of average precision.
    log_jacobian
        The constant that the rows' precisions add to the log likelihood.
    rounding
        For each column, the norm below which its contribution is rounding error.
    """

    def __init__(
        self,
        scatter: Scatter,
        centering: Centering,
        features: Sequence[Label],
        noise_weights: NoiseWeights | None = None,
    ) -> None:
        self.scatter, self.centering, self.features = scatter, centering, features
        self.n = noise_weights.target.n if noise_weights else scatter.n
        self.log_jacobian = noise_weights.log_sum / 2 if noise_weights else 0.0
        self.noise_unit, self.rounding = np.sqrt(scatter.n / self.n), scatter.compute_rounding()
        system = scatter.compute_factor(centered=centering.origin is not None)
        root = np.sqrt(scatter.n)
        if centering.origin is not None:
            mean_row = np.append(centering.transform(scatter.means[None, :-1]), scatter.means[-1])
            system = np.vstack([root * mean_row, np.pad(system, [(0, 0), (1, 0)])])
            self.rounding = np.append(ROUNDING * root, self.rounding)
        size = self.rounding.size
        self.matrix, self.target = system[:size, :-1], system[:size, -1]
        self.residual_sum = float(np.sum(system[size:, -1] ** 2))

    def validate_identified(self, columns: Array, consequence: str) -> None:
        """Raise `UndefinedError`, naming the redundant columns, unless these have full rank."""
        if not columns.any():
            return
        matrix = self.matrix[:, columns] / self.rounding[columns]
        if columns.all() and len(matrix) == columns.size:  # much faster than pivoting
            inverse, is_singular = invert_factor(matrix)
            if not is_singular and lapack.dlange("F", inverse) < 1:
                return
        triangle, order = linalg.qr(matrix, mode="r", pivoting=True)
        redundant = np.delete(order, np.flatnonzero(np.abs(np.diag(triangle)) >= 1))
        if redundant.size:
            weights = ["intercept"] * (self.centering.origin is not None) + list(self.features)
            names = [weights[j] for j in np.flatnonzero(columns)[np.sort(redundant)]]
            cause = f"{format_labels(names)} is constant or collinear with the other columns"
            if self.n < columns.sum():
                cause = f"there are more weights ({columns.sum()}) than rows ({self.n:g})"
            raise UndefinedError(f"{consequence}: {cause}.")

    @functools.cached_property
    def solution(self) -> Array:
        """The weights of least squared error."""
        self.validate_identified(np.ones(self.rounding.size, dtype=bool), "There is no unique MLE")
        return linalg.solve_triangular(self.matrix, self.target)
