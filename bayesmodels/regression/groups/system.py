"""The penalized least-squares system of the effects, solved by block elimination.

The unknowns are the standardized effects u, whose prior is Normal(0, I), then any fixed weights.
The largest grouping's block of the normal equations is block diagonal, so it is eliminated in
linear time, and leaves a dense Schur complement (Bates et al., 2015).
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayesmodels.regression.groups.design import (
    GroupDesign,
    Grouping,
    multiply_roots,
    multiply_rows,
)
from bayesmodels.runtime.arrays import EPSILON, Array

type Matrix = Array | sparse.csr_array

_MIN_SPARSE_WIDTH, _MAX_SPARSE_DENSITY = 256, 0.04
_MAX_VECTORIZED_SIZE, _MIN_VECTORIZED_COUNT = 8, 32


def _to_dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _choose_format(matrix: Matrix) -> Matrix:
    """Return the matrix as sparse or as dense, whichever makes products with it faster."""
    row_count, width = matrix.shape
    is_sparse = width >= _MIN_SPARSE_WIDTH and (
        (matrix != 0).sum() < _MAX_SPARSE_DENSITY * row_count * width
    )
    return sparse.csr_array(matrix) if is_sparse else _to_dense(matrix)


def _eliminate_rows(matrices: Array) -> Array:
    """Return the inverse Cholesky factors of matrices with the axes (draw, row, column, ...)."""
    width = matrices.shape[1]
    identity = np.broadcast_to(np.eye(width)[..., None], matrices.shape)
    rows = np.concatenate([matrices, identity], axis=2)
    for j in range(width):
        rows[:, j] /= np.sqrt(rows[:, j, j, None])
        rows[:, j + 1 :] -= rows[:, j, j + 1 : width, None] * rows[:, j, None]
    return rows[:, :, width:]


def _invert_cholesky(matrices: Array) -> Array:
    """Return each inverse Cholesky factor, or NaN if none exists. May overwrite `matrices`."""
    count, size, _ = matrices.shape
    if size <= _MAX_VECTORIZED_SIZE and count >= _MIN_VECTORIZED_COUNT:  # LAPACK's calls are slow
        return _eliminate_rows(matrices.T[None].copy())[0].transpose(2, 0, 1).copy()
    # The transpose has Fortran order, so LAPACK replaces each matrix with its lower factor.
    for matrix in (matrices := np.ascontiguousarray(matrices)) if size else ():
        if lapack.dpotrf(matrix.T, overwrite_a=True)[1]:
            matrix[:] = np.nan
        lapack.dtrtri(matrix.T, overwrite_c=True)
    return matrices


class Stage(NamedTuple):
    """A grouping whose groups are independent given the later unknowns.

    Attributes
    ----------
    rotation
        The basis of the groups in which that holds, or None for the groups themselves.
    blocks
        Each group's Z'WZ, with the axes (column, column, group).
    coupling
        Its products with the later unknowns and the targets, with a row for each effect.
    """

    grouping: Grouping
    rotation: Array | None
    blocks: Array
    coupling: Matrix

    def factorize(self, roots: Array, precisions: Array) -> tuple[Array, Array]:
        """Return F and FΛ', where F'F inverts I + precision Λ'Z'WZΛ.

        Both have the axes (draw, column, column, group).
        """
        root, width = self.grouping.select_root(roots), len(self.blocks)
        products = np.einsum("s,sac,sbd->scdab", precisions, root, root).reshape(-1, width**2)
        matrices = (products @ self.blocks.reshape(width**2, -1)).reshape(-1, *self.blocks.shape)
        inverses = _eliminate_rows(matrices + np.eye(width)[..., None])
        return inverses, np.einsum("sabg,scb->sacg", inverses, root)

    def multiply_coupling(self, blocks: Array) -> Matrix:
        """Multiply each group's rows of `coupling` by its matrix (column, column, group)."""
        if isinstance(self.coupling, np.ndarray):
            rows = np.einsum("acg,cgm->agm", blocks, self.split_coupling())
            return rows.reshape(self.coupling.shape)
        matrix = sparse.block_array([[sparse.diags_array(d) for d in row] for row in blocks])
        return matrix.tocsr() @ self.coupling

    def split_coupling(self) -> Array:
        """Return `coupling` as an array with the axes (column, group, later)."""
        return _to_dense(self.coupling).reshape(*self.blocks.shape[1:], -1)

    def compute_explained(self, gains: Array) -> Array:
        """Return the part of the later unknowns' cross-products that this grouping explains."""
        if sparse.issparse(self.coupling):
            return np.array([_to_dense(r.T @ r) for r in map(self.multiply_coupling, gains)])
        rows = np.einsum("sacg,cgm->sagm", gains, self.split_coupling())
        rows = rows.reshape(len(rows), *self.coupling.shape)
        return rows.mT @ rows


@dataclasses.dataclass(frozen=True)
class System:
    """The normal equations of `target' η - η' W η / 2`, for any combination of several targets.

    Attributes
    ----------
    stages
        The groupings that are eliminated, largest first.
    dense
        The cross-products of the other unknowns with themselves, then with each target.
    penalty
        The prior precision of the fixed weights, then its product with their prior mean.
    """

    groupings: list[Grouping]
    stages: list[Stage]
    dense: Array
    penalty: Array

    @classmethod
    def from_rows(
        cls, design: GroupDesign, weights: Array, fixed: Array, targets: Array, penalty: Array
    ) -> System:
        """Sum the rows. `fixed` is X, and `targets` has a column for each target.

        `weights` is W, with the axes (predictor, predictor, row).
        """
        first = min(design.groupings, key=lambda grouping: grouping.effects.start)
        split, effect_count = first.effects.stop, design.effect_count
        right = np.column_stack([multiply_rows(weights, fixed.T).T, targets])
        products = np.vstack([design.transposed @ right, fixed.T @ right])

        def weight_products(column: int, others: slice) -> Array:
            selected = weights[design.predictors[others], design.predictors[column]]
            return selected * design.z[others] * design.z[column]

        own = first.repeated_columns
        coupling, dense = products[:split], products[split:]
        if (others := np.r_[: own.start, own.stop : len(design.z)]).size:
            values = np.ravel([weight_products(column, slice(None)) for column in others])
            cells = np.broadcast_arrays(design.indices, design.indices[others, None] - split)
            crossed = sparse.csr_array((values, tuple(map(np.ravel, cells))))
            coupling = _choose_format(sparse.hstack([crossed[:split], sparse.csr_array(coupling)]))
            mixed = dense[: effect_count - split, : fixed.shape[1]].T
            dense = np.hstack([np.vstack([crossed[split:].toarray(), mixed]), dense])
        groups = design.indices[own.start]
        blocks = [
            [
                np.bincount(groups, terms, first.group_count)
                for terms in weight_products(column, own)
            ]
            for column in range(own.start, own.stop)
        ]
        stage = Stage(first, None, np.array(blocks), coupling)
        return cls(design.groupings, [stage], dense, penalty)

    @property
    def offset(self) -> int:
        """The index of the first unknown of the dense part."""
        return self.stages[-1].grouping.effects.stop

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.offset + len(self.dense)

    def eliminate_further(self, root: Array, max_dense_effects: int) -> System:
        """Approximate the system by one with few dense unknowns, which is cheap to factorize.

        The Schur complement is fixed at the covariance `root @ root.T`. The next grouping's block
        of it is diagonal in its eigenvectors, which leave that grouping's prior unchanged.
        """
        remaining = [g for g in self.groupings if g.effects.start >= self.offset]
        if len(self.dense) - len(self.penalty) <= max_dense_effects:
            return self
        last, grouping = self.stages[-1], min(remaining, key=lambda g: g.effects.start)
        explained = last.compute_explained(last.factorize(root[None], np.ones(1))[1])[0]
        schur, size = self.dense - explained[: len(self.dense)], grouping.effects.stop - self.offset
        rows = schur[:size].reshape(grouping.column_count, grouping.group_count, -1)
        own, own_root = grouping.select(rows, self.offset), grouping.select_root(root)
        rotation = np.linalg.eigh(np.einsum("agbh,ab->gh", own, own_root @ own_root.T))[1]
        rows = rotation.T @ rows
        blocks = np.einsum("agbh,hg->abg", grouping.select(rows, self.offset), rotation)
        stages = [*self.stages, Stage(grouping, rotation, blocks, np.concatenate(rows[..., size:]))]
        system = System(self.groupings, stages, schur[size:, size:], self.penalty)
        return system.eliminate_further(root, max_dense_effects)


class Factor:
    """The normal distribution of the unknowns, as a linear map of a standard normal vector.

    Every array has a first axis over values of the covariance. The map is NaN where the system is
    not positive definite.

    Parameters
    ----------
    roots
        Λ, the Cholesky factor of the covariance of the effects.
    precisions
        A multiplier of W and of the targets.
    loadings
        The multiplier of each target.
    """

    def __init__(self, system: System, roots: Array, precisions: Array, loadings: Array) -> None:
        self._system, self.roots, self._precisions = system, roots, precisions[:, None]
        self._loadings, size = loadings, len(system.dense)
        parts = [stage.factorize(roots, precisions) for stage in system.stages]
        self._inverses, self._gains = map(list, zip(*parts, strict=True))
        schur = system.stages[-1].compute_explained(self._gains[-1])[:, :size]
        schur *= -precisions[:, None, None]
        schur += system.dense
        schur *= precisions[:, None, None]
        linear = np.matvec(schur[..., size:], loadings)
        matrices = self._multiply_dense(self._multiply_dense(schur[..., :size]).mT)
        linear, first_weight = self._multiply_dense(linear), size - len(system.penalty)
        matrices[:, first_weight:, first_weight:] += system.penalty[:, :-1]
        linear[:, first_weight:] += system.penalty[:, -1]
        diagonals = np.einsum("sii->si", matrices)
        diagonals[:, :first_weight] += 1
        diagonals *= 1 + size * EPSILON
        self._inverse = _invert_cholesky(matrices)
        self._shifts = np.matvec(self._inverse, linear)
        self.log_determinant = np.log(np.einsum("sii->si", self._inverse)).sum(axis=1)
        """The log determinant of the map."""
        for inverse in self._inverses:
            self.log_determinant += np.log(np.einsum("saag->sag", inverse)).sum(axis=(1, 2))

    def _multiply_dense(self, values: Array) -> Array:
        return multiply_roots(self._system.groupings, self.roots.mT, values, self._system.offset)

    def assign(self, mask: Array, other: Factor) -> None:
        """Replace the distributions that `mask` selects with those of `other`."""
        for name, value in vars(self).items():
            if name != "_system":
                source = getattr(other, name)
                is_list = isinstance(value, list)
                for old, new in zip(value, source, strict=True) if is_list else [(value, source)]:
                    old[mask] = new[mask]

    def _compute_stage_shifts(self, index: int, unknowns: Array) -> Array:
        """Return the whitened mean of a stage's effects, given the later unknowns."""
        system, stage = self._system, self._system.stages[index]
        stop, gains = stage.grouping.effects.stop, self._gains[index]
        later = multiply_roots(system.groupings, self.roots, unknowns[:, stop:], stop)
        scores = self._precisions * np.hstack([-later, self._loadings]) @ stage.coupling.T
        return np.einsum("sacg,scg->sag", gains, scores.reshape(gains[:, 0].shape))

    def transform(self, noise: Array) -> Array:
        """Map standard normal vectors to draws of the unknowns, and zeros to their mean."""
        offset, unknowns = self._system.offset, np.empty(noise.shape)
        unknowns[:, offset:] = np.vecmat(noise[:, offset:] + self._shifts, self._inverse)
        for index, stage in reversed([*enumerate(self._system.stages)]):
            grouping, rotation = stage.grouping, stage.rotation
            whitened = self._compute_stage_shifts(index, unknowns) + grouping.select(noise)
            effects = np.einsum("sabg,sag->sbg", self._inverses[index], whitened)
            grouping.select(unknowns)[:] = _rotate(
                effects, None if rotation is None else rotation.T
            )
        return unknowns

    def whiten(self, unknowns: Array) -> Array:
        """Invert `transform`."""
        offset, noise = self._system.offset, np.empty(unknowns.shape)
        whitened = np.linalg.solve(self._inverse.mT, unknowns[:, offset:, None])[..., 0]
        noise[:, offset:] = whitened - self._shifts
        for index, stage in enumerate(self._system.stages):
            grouping, rotation = stage.grouping, stage.rotation
            own, inverse = (
                _rotate(grouping.select(unknowns), rotation).copy(),
                self._inverses[index],
            )
            for j in reversed(range(grouping.column_count)):
                own[:, j] /= inverse[:, j, j]
                own[:, :j] -= inverse[:, j, :j] * own[:, j, None]
            grouping.select(noise)[:] = own - self._compute_stage_shifts(index, unknowns)
        return noise

    def pull_back(self, gradients: Array) -> Array:
        """Convert gradients by the unknowns to gradients by the argument of `transform`."""
        system, result = self._system, gradients.copy()
        for index, stage in enumerate(system.stages):
            stop, own = stage.grouping.effects.stop, stage.grouping.select(result)
            own[:] = np.einsum("sabg,sbg->sag", self._inverses[index], _rotate(own, stage.rotation))
            scores = np.einsum("sacg,sag->scg", self._gains[index], own).reshape(len(own), -1)
            later = self._precisions * (scores @ stage.coupling)[:, : result.shape[1] - stop]
            result[:, stop:] -= multiply_roots(system.groupings, self.roots.mT, later, stop)
        dense = result[:, system.offset :]
        dense[:] = np.matvec(self._inverse, dense)
        return result

    def compute_covariances(self, indices: Array) -> Array:
        """Return the covariances among each row's effects, with the axes (column, column, row).

        This needs one covariance, a precision of 1, and a system of one stage without weights.
        """
        stage, inverse, system = self._system.stages[0], self._inverses[0][0], self._system
        own, columns = np.einsum("abg,acg->bcg", inverse, inverse), stage.grouping.repeated_columns
        covariances = np.empty((len(indices), *indices.shape))
        if system.dense.size:
            dense, count = self._inverse[0].T @ self._inverse[0], stage.grouping.group_count
            slopes = stage.multiply_coupling(np.einsum("abg,acg->bcg", inverse, self._gains[0][0]))
            scaled = multiply_roots(system.groupings, self.roots, dense[None], system.offset)[0]
            mixed = slopes @ np.negative(scaled.T, order="C")
            scaled = multiply_roots(system.groupings, self.roots, mixed[None], system.offset)[0]
            for b, c in np.ndindex(own.shape[:2]):
                own[b, c] -= (slopes[c * count :][:count] * scaled[b * count :][:count]).sum(axis=1)
            others = np.r_[: columns.start, columns.stop : len(indices)]
            positions = indices[others] - system.offset
            covariances[np.ix_(others, others)] = dense[positions[:, None], positions]
            covariances[columns, others] = values = mixed[indices[columns, None], positions]
            covariances[others, columns] = values.swapaxes(0, 1)
        covariances[columns, columns] = own[..., indices[columns.start]]
        return covariances

    def get_weight_roots(self, weight_count: int) -> Array:
        """Return the inverse Cholesky factor of the precision of the fixed weights."""
        first = self._inverse.shape[1] - weight_count
        return self._inverse[:, first:, first:]


def _rotate(effects: Array, rotation: Array | None) -> Array:
    return effects if rotation is None else np.tensordot(effects, rotation, 1)
