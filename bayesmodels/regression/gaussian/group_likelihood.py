"""The likelihood of a multilevel regression's scales, for many values of them at once."""

from typing import NamedTuple

import numpy as np

from bayesmodels.regression.gaussian.group_algebra import (
    expand_covariance,
    expand_determinant,
    expand_quadratic_form,
)
from bayesmodels.regression.statistics.group_system import (
    GroupSystem,
    InitialScales,
    find_run_starts,
)
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import EPSILON, Array
from bayesmodels.runtime.blocks import stack_blocks

MIN_BATCH_SIZE = 32
"""The number of values of the scales from which a matrix product is efficient."""


class GroupScales(NamedTuple):
    """Values of σ, and lower triangular roots of Λ in the system's units, along the first axis."""

    sigma: Array
    root: Array

    def take(self, indices: Array | slice) -> GroupScales:
        """Select some of the values."""
        return GroupScales(self.sigma[indices], self.root[indices])

    def to_data_units(self, system: GroupSystem) -> Array:
        """Return the roots of the effects' covariance in the data's units."""
        return self.sigma[:, None, None] * system.units[:, None] * self.root


class GroupLikelihood:
    """The likelihood with the effects integrated out, times the weights' normal prior.

    The weights are whitened at the scales `initial`, so precision depends on the distance from
    those, and not on the design's condition number.
    """

    def __init__(self, system: GroupSystem, prior_rows: Array, initial: InitialScales) -> None:
        self.system, self.initial, self._width = system, initial, prior_rows.shape[1]
        rows, loadings, counts = system.blocks
        starts, cell_count = find_run_starts(loadings), (system.effect_count * self._width) ** 2
        limits.GROUP_CELLS.enforce(
            starts.size * cell_count,
            f"A model of {system.group_count:,} groups and {self._width - 1:,} weights",
            "Choose fewer columns.",
        )
        self._center, self._basis = system.solve_weights(initial, prior_rows)
        transform = np.eye(self._width)
        transform[:-1] = np.column_stack([self._basis, -self._center])
        rows, prior_rows = rows @ transform, prior_rows @ transform
        self._prior_form = prior_rows.T @ prior_rows
        self._prior_form[-1, -1] += 1  # keeps an exact fit positive definite
        self._determinant_terms = expand_determinant(loadings[starts])
        self._counts = np.add.reduceat(counts, starts)
        self._form_terms = np.empty((starts.size, cell_count))
        lengths = np.diff(starts, append=len(rows))
        for length in np.unique(lengths):  # runs of one length form one array
            selected = starts[lengths == length]
            terms = expand_quadratic_form(
                rows[selected[:, None] + range(length)], loadings[selected]
            )
            self._form_terms[lengths == length] = terms.reshape(-1, cell_count)
        self.log_constant = np.log(np.sqrt(2 * np.pi) * np.abs(self._basis.diagonal())).sum()
        """What the integrated log density lacks, besides the prior's normalizing constant."""
        self.log_constant -= system.row_count * np.log(np.sqrt(2 * np.pi) * initial.sigma)
        self.cost = (starts.size + cell_count + 2 * self._width**2) // 4
        """A quarter of the floats for each value of the scales, since threads need long blocks."""

    def compute_log_determinant(self, root: Array) -> Array:
        """Sum log det(I + AΛA') over the groups."""
        terms, counts = expand_covariance(root), self._counts

        def compute_block(block: slice) -> Array:
            return np.log(terms[block] @ self._determinant_terms) @ counts

        return stack_blocks(compute_block, (len(root),), counts.size)

    def _factorize(self, scales: GroupScales) -> Array:
        """Compute the Cholesky factor of the quadratic form in (whitened weights, -1)."""
        terms, size, width = expand_covariance(scales.root), scales.sigma.size, self._width
        sums = 1 / (terms @ self._determinant_terms) @ self._form_terms
        sums = sums.reshape(size, -1, width**2)
        form = np.einsum("st,stc->sc", terms[:, : sums.shape[1]] / scales.sigma[:, None] ** 2, sums)
        form += self._prior_form.ravel()
        form[:, :: width + 1] *= 1 + 4 * width * EPSILON
        return np.linalg.cholesky(form.reshape(size, width, width))

    def compute_log_density(
        self, scales: GroupScales, log_determinant: Array, *, integrated: bool
    ) -> Array:
        """Maximize or integrate over the weights, up to a constant; see `log_constant`."""

        def compute_block(block: slice) -> Array:
            pivots = self._factorize(scales.take(block)).diagonal(axis1=1, axis2=2).T.copy()
            logs = (1 - pivots[-1] ** 2) / 2
            return logs - np.log(pivots[:-1]).sum(axis=0) if integrated else logs

        logs = stack_blocks(compute_block, scales.sigma.shape, self.cost, MIN_BATCH_SIZE)
        logs -= self.system.row_count * np.log(scales.sigma / self.initial.sigma)
        return logs - log_determinant / 2

    def compute_weight_moments(self, scales: GroupScales) -> tuple[Array, Array]:
        """Compute the weights' posterior means, and square roots of their covariances."""
        factor = self._factorize(scales)
        roots = self._basis @ np.linalg.inv(factor[:, :-1, :-1]).mT
        return self._center + np.einsum("sij,sj->si", roots, factor[:, -1, :-1]), roots
