"""The MAP of the declaration with group terms, with the effects integrated out by Laplace's method.

The declaration is built with one group for each row. The rows' effects are then separate inputs, so
a few differences of PyMC's gradient give every row's Hessian, and the determinant's derivative.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import linalg, sparse

from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.regression.ppl import glm, groups
from bayesmodels.regression.ppl.groups import GroupData
from bayesmodels.runtime.arrays import EPSILON, Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.groups.design import GroupDesign
    from bayesmodels.regression.groups.modes import Approximation

_GRADIENT_ERROR, _ACCEPTED_GRADIENT = 1e-6, 1e-4  # per posterior sd
_MAX_NEWTON_STEPS, _MAX_HALVINGS = 100, 40
_NEWTON_TOLERANCE, _FULL_STEP_DECREMENT = 1e-13, 1e-3  # in nats
_HESSIAN_STEP, _DETERMINANT_STEP = 2.0**-13, 2.0**-8  # in prior sds, and in posterior sds
_ZERO_TOLERANCE = 0.02  # in posterior sds
_LKJ_SHAPE = 2.0


class _RowwiseData(NamedTuple):
    data: GroupData
    units: Tensor


def _declare_model(rowwise: _RowwiseData) -> None:
    groups.declare(rowwise.data)


def _name_position(position: Tensor, rowwise: _RowwiseData) -> Reparameterization:
    """Map [the rows' effects, the point, signed sds, partial correlations] to free variables."""
    terms, structure = rowwise.data.terms, rowwise.data.terms.structure
    effect_count = max(grouping.effects.stop for grouping in structure.groupings)
    scale_count = structure.column_count + len(structure.pairs)
    effects, scales = position[:effect_count], position[-scale_count:]
    sds = rowwise.units * pt.sinh(scales[: structure.column_count])
    partials = pt.tanh(scales[structure.column_count :])
    correction = effects @ effects / 2  # cancels the rows' prior; the caller adds the groups'
    if structure.pairs:
        # The MAP is that of the correlation matrix, so the partials' Jacobian is removed.
        correction -= pt.log1p(-(partials**2)) @ (terms.shapes - _LKJ_SHAPE)
        # With these signs, the covariance is smooth where an sd passes through 0.
        partials *= pt.sign(pt.stack([sds[i] * sds[j] for i, j in structure.pairs]))
    values = glm.name_point(position[effect_count:-scale_count], rowwise.data.fixed).values
    values |= groups.name_variables(structure, effects, abs(sds), partials)
    return Reparameterization(values, 0.0, correction)


class _Precision:
    """The negative Hessian of the standardized effects, with its first grouping eliminated.

    `hessians` are those of the rows, with the axes (column, column, row). Raises LinAlgError unless
    the matrix is positive definite.
    """

    def __init__(self, design: GroupDesign, hessians: Array) -> None:
        self._design, size = design, design.effect_count
        self._first = first = min(design.groupings, key=lambda grouping: grouping.effects.start)
        split, own = first.effects.stop, first.repeated_columns
        cells = np.broadcast_arrays(design.indices[:, None], design.indices)
        matrix = sparse.csr_array((hessians.ravel(), tuple(map(np.ravel, cells))), (size, size))
        blocks = np.tile(np.eye(first.column_count), (first.group_count, 1, 1))
        np.add.at(blocks, design.indices[own.start], hessians[own, own].T)
        pivots = np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2)
        self._blocks, members = np.linalg.inv(blocks), first.select(np.arange(split)).T
        cells = np.broadcast_arrays(members[..., None], members[:, None])
        self._inverse = sparse.csr_array((self._blocks.ravel(), tuple(map(np.ravel, cells))))
        self._slopes = self._inverse @ matrix[:split, split:]
        schur = (matrix[split:, split:] - matrix[split:, :split] @ self._slopes).toarray()
        self._factor = np.linalg.cholesky(schur + np.eye(size - split)), True
        self.log_determinant = 2 * (np.log(pivots).sum() + np.log(self._factor[0].diagonal()).sum())

    def solve(self, values: Array) -> Array:
        """Multiply a vector by the inverse of the matrix."""
        own, others = np.split(values, [self._first.effects.stop])
        others = linalg.cho_solve(self._factor, others - own @ self._slopes, check_finite=False)
        return np.append(self._inverse @ own - self._slopes @ others, others)

    def compute_row_covariances(self) -> Array:
        """Return the inverse's entries for each row's effects, with axes (row, column, column)."""
        first, indices = self._first, self._design.indices.T
        dense = linalg.cho_solve(self._factor, np.eye(len(self._factor[0])))
        mixed, own = -(self._slopes @ dense), first.repeated_columns
        by_group = first.select(mixed.T), first.select(self._slopes.toarray().T)
        blocks = self._blocks - np.einsum("mag,mbg->gab", *by_group)
        others = np.r_[: own.start, own.stop : indices.shape[1]]
        columns = indices[:, None, others] - first.effects.stop
        result = np.empty((*indices.shape, indices.shape[1]))
        result[:, :, others] = np.vstack([mixed, dense])[indices[..., None], columns]
        result[:, others] = result[:, :, others].mT
        result[:, own, own] = blocks[indices[:, own.start]]
        return result


class _Point(NamedTuple):
    """The joint log density, with its gradients by the rows' effects and by the parameters."""

    effects: Array
    value: float
    row_gradients: Array
    gradient: Array


class LaplaceProblem:
    """The density with the effects integrated out, with the interface that the optimizer uses.

    `local` only centers and scales its coordinates. `magnitude` is that of a row's terms.
    """

    def __init__(
        self, data: GroupData, design: GroupDesign, local: Approximation, magnitude: float
    ) -> None:
        self.rounding = _ACCEPTED_GRADIENT + EPSILON * magnitude / _DETERMINANT_STEP**2
        self._design, self._local, self._effects = design, local, np.zeros(design.effect_count)
        self._center = np.append(local.linearization.point[: len(local.weight_axes)], local.center)
        self._axes, self.size = linalg.block_diag(local.weight_axes, local.axes), self._center.size
        structure, row_count = data.terms.structure, design.indices.shape[1]
        groupings = tuple(
            g._replace(
                effects=slice(
                    g.repeated_columns.start * row_count, g.repeated_columns.stop * row_count
                ),
                group_count=row_count,
            )
            for g in structure.groupings
        )
        # `group_effect` takes each group's value from its first row.
        terms = data.terms._replace(
            structure=dataclasses.replace(structure, groupings=groupings),
            order=np.unique(design.indices, return_index=True)[1][data.terms.order],
        )
        codes = np.repeat(np.arange(row_count)[:, None], len(groupings), axis=1)
        rowwise = _RowwiseData(data._replace(terms=terms, codes=codes), local.coordinates.units)
        self._problem = Problem(_declare_model, _name_position, rowwise, 0, 0)

    def _evaluate(self, parameters: Array, effects: Array, shifts: Array | float = 0.0) -> _Point:
        rows = effects[self._design.indices] + shifts
        value, gradient = self._problem.compute_density(np.append(rows, parameters), jacobian=False)
        row_gradients = gradient[: rows.size].reshape(rows.shape)
        return _Point(effects, value - effects @ effects / 2, row_gradients, gradient[rows.size :])

    def _sum_rows(self, values: Array) -> Array:
        return np.bincount(self._design.indices.ravel(), values.ravel())

    def _factorize(self, evaluate: Callable[[Array], _Point]) -> _Precision:
        steps = _HESSIAN_STEP * np.eye(len(self._design.indices))[..., None]
        changes = np.array([evaluate(-s).row_gradients - evaluate(s).row_gradients for s in steps])
        hessians = (changes + changes.swapaxes(0, 1)) / (4 * _HESSIAN_STEP)
        try:
            return _Precision(self._design, hessians)
        except np.linalg.LinAlgError:  # away from the mode, if the likelihood is not log-concave
            return _Precision(self._design, hessians * np.sign(np.trace(hessians)))

    def _find_effects(self, parameters: Array) -> tuple[_Point, _Precision]:
        """Find the conditional mode of the effects by Newton's method."""
        point, decrement = self._evaluate(parameters, self._effects), np.inf
        for _ in range(_MAX_NEWTON_STEPS):
            precision = self._factorize(
                functools.partial(self._evaluate, parameters, point.effects)
            )
            step = precision.solve(gradient := self._sum_rows(point.row_gradients) - point.effects)
            previous, decrement = decrement, step @ gradient
            is_near = decrement < _FULL_STEP_DECREMENT
            if not decrement > _NEWTON_TOLERANCE or (is_near and decrement > previous / 2):
                break
            for length in 0.5 ** np.arange(_MAX_HALVINGS):
                trial = self._evaluate(parameters, point.effects + length * step)
                if is_near or trial.value > point.value:
                    break
            point = trial
        return point, precision

    def _integrate_effects(self, parameters: Array) -> tuple[float, Array]:
        """Return the log density and its gradient (Kristensen et al., 2016)."""
        point, precision = self._find_effects(parameters)
        evaluate = functools.partial(self._evaluate, parameters, point.effects)
        # The log determinant changes as the rows' curvatures along the axes of their covariances.
        variances, axes = np.linalg.eigh(precision.compute_row_covariances())
        steps = _DETERMINANT_STEP * (axes * np.sqrt(np.abs(variances))[:, None]).T
        row_changes, changes = 0 * point.row_gradients, 0 * point.gradient
        for shifted in map(evaluate, np.concatenate([steps, -steps])):
            row_changes += (shifted.row_gradients - point.row_gradients) / 2 / _DETERMINANT_STEP**2
            changes += (shifted.gradient - point.gradient) / 2 / _DETERMINANT_STEP**2
        # It also depends on the parameters through the mode of the effects.
        adjoint = precision.solve(self._sum_rows(row_changes))
        step = _DETERMINANT_STEP * adjoint[self._design.indices]
        changes += (evaluate(step).gradient - evaluate(-step).gradient) / 2 / _DETERMINANT_STEP
        value = point.value - precision.log_determinant / 2
        if np.isfinite(value):
            self._effects = point.effects
        return value, point.gradient + changes

    @np.errstate(all="ignore")
    def compute_density(self, position: Array, *, jacobian: bool) -> tuple[float, Array]:
        """Return the log density, and its gradient, which is 0 if it is within its own error."""
        assert not jacobian
        try:
            value, gradient = self._integrate_effects(self._center + self._axes @ position)
        except np.linalg.LinAlgError:
            return -np.inf, np.full(self.size, np.nan)
        gradient = gradient @ self._axes
        return value, gradient * (np.abs(gradient).max() > _GRADIENT_ERROR)

    @np.errstate(all="ignore")
    def evaluate_variables(self, position: Array) -> tuple[float, Values]:
        """Evaluate the variables, with the effects at their mode. An sd of 0 is exact."""
        parameters, folds = self._center + self._axes @ position, self._local.coordinates.folds
        sds = parameters[self._local.linearization.point.size :][: folds.size]
        sds *= np.abs(sds) > _ZERO_TOLERANCE * folds
        rows = self._find_effects(parameters)[0].effects[self._design.indices]
        return self._problem.evaluate_variables(np.append(rows, parameters))
