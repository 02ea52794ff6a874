"""The negative Hessian of a log posterior, as a product with vectors, for too many columns to form.

Conjugate gradients give both its solutions and, through the Lanczos matrix that their coefficients
define, an estimate of its log determinant (Ubaru, Chen and Saad, 2017).
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesmodels.regression.laplace.likelihood import Expansion
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.runtime.blocks import map_blocks

_MAX_ITERATIONS = 500
_BLOCK_SIZE_FACTOR = 4  # each block's product is as long as a point, so blocks are few
_DETERMINANT_TOLERANCE = 1e-4


class _Iteration(NamedTuple):
    """One step of conjugate gradients. `decay` is the ratio of consecutive squared residuals."""

    direction: Array
    length: float
    decay: float


class Hessian:
    """The negative Hessian at `expansion`, under normal priors with the sds `prior_sd`."""

    def __init__(self, expansion: Expansion, prior_sd: Array) -> None:
        self._likelihood, self._information = expansion.likelihood, expansion.information
        self._precision = prior_sd**-2.0

    @functools.cached_property
    def diagonal(self) -> Array:
        """The diagonal, without any row's negative curvature. It is the preconditioner."""
        curvatures = [np.maximum(row[-1], 0) for row in self._information]
        return self._likelihood.sum_squares(curvatures) + self._precision + TINY

    def multiply(self, vector: Array) -> Array:
        """Return the product with a vector."""
        indices, information = range(len(self._information)), self._information

        def multiply_block(rows: slice) -> Array:
            block = self._likelihood.take_cached(rows)
            changes = [block.compute_eta(vector, k) for k in indices]
            scores = np.zeros((len(indices), block.row_count))
            for j, k in itertools.product(indices, indices):
                scores[j] += information[max(j, k)][min(j, k)][rows] * changes[k]
            return block.sum_scores(list(scores))

        row_count, cell_count = self._likelihood.row_count, self._likelihood.design.size
        products = map_blocks(
            multiply_block, row_count, cell_count / row_count / _BLOCK_SIZE_FACTOR
        )
        return sum(products, self._precision * vector)

    def _iterate(self, residual: Array, tolerance: float) -> Iterator[_Iteration]:
        """Iterate until the squared residual has shrunk by `tolerance`, or concavity ends."""
        direction = residual / self.diagonal
        square = initial_square = float(direction @ residual)
        for _ in range(_MAX_ITERATIONS):
            product = self.multiply(direction)
            if not (curvature := float(direction @ product)) > 0:
                return
            residual = residual - square / curvature * product
            preconditioned = residual / self.diagonal
            decay = float(preconditioned @ residual) / square
            yield _Iteration(direction, square / curvature, decay)
            if (square := decay * square) < tolerance * initial_square:
                return
            direction = preconditioned + decay * direction

    def solve(self, gradient: Array, tolerance: float) -> Array:
        """Return the Newton step, or an ascent direction where the density is not concave."""
        step = np.zeros(gradient.size)
        for iteration in self._iterate(gradient, tolerance):
            step += iteration.length * iteration.direction
        return step if step.any() else gradient / self.diagonal

    def estimate_log_determinant(self) -> float:
        """Estimate the log determinant. The probe is fixed, so errors cancel in comparisons."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.diagonal.size)
        iterations = self._iterate(signs * np.sqrt(self.diagonal), _DETERMINANT_TOLERANCE)
        lengths, decays = np.array([iteration[1:] for iteration in iterations] or [(1, 0)]).T
        values, vectors = linalg.eigh_tridiagonal(
            1 / lengths + np.append(0, (decays / lengths)[:-1]), (np.sqrt(decays) / lengths)[:-1]
        )
        logs = np.log(np.maximum(values, TINY))
        return float(np.log(self.diagonal).sum() + signs.size * vectors[0] ** 2 @ logs)
