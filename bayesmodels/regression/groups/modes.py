"""The modes of a regression whose group effects are integrated out by Laplace's method.

The method is exact for normal noise, and is that of lme4 and glmmTMB for the other families.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels.regression.groups.model import Coordinates, GroupModel, Linearization, RowExpansion
from bayesmodels.regression.groups.system import Factor, System
from bayesmodels.runtime.arrays import Array

type Objective = Literal["mle", "map", "unconstrained"]
"""The likelihood, the density of the variables, or the density of the samplers' coordinates."""

MAX_DENSE_EFFECTS = 128
"""The number of dense unknowns up to which a system is factorized exactly for every draw."""

_MAX_NEWTON_STEPS, _MAX_HALVINGS, _NEWTON_TOLERANCE = 100, 40, 1e-9
_STALL_TOLERANCE = 1e-3  # in nats
_MAX_RESTARTS, _MAX_ITERATIONS = 12, 40
_GRADIENT_TOLERANCES = {"mle": 1e-4, "map": 1e-4, "unconstrained": 0.02}  # per posterior sd
_ZERO_TOLERANCE = 0.02  # in posterior sds
_DIFFERENCE_STEP = 1e-4
_MAX_STEP = 8.0  # in log units


class ConditionalMode:
    """The mode of the standardized effects, given a point and the root of their covariance."""

    def __init__(self, model: GroupModel, point: Array, root: Array, start: Array) -> None:
        self.model, self.point, self.root = model, point, root
        self._frequencies, self._weights = model.likelihood.outcomes.weights, np.zeros(0)
        self._offsets = model.fixed @ point[: model.weight_count]
        self.standardized, self.expansion = start, self._expand(start)
        if not np.isfinite(self.expansion.value):
            self.standardized, self.expansion = 0 * start, self._expand(0 * start)
        decrement = np.inf
        for _ in range(_MAX_NEWTON_STEPS):
            self._factorize()
            gradient = self._sum_scores(self.expansion.scores) - self.standardized
            self._step = self._solve(gradient)
            previous, decrement = decrement, gradient @ self._step
            has_stalled = 0.9 * previous < decrement < _STALL_TOLERANCE  # at the rounding error
            if has_stalled or not (
                decrement > _NEWTON_TOLERANCE
                and self._search_line(is_near=decrement < _STALL_TOLERANCE)
            ):
                break

    def _compute_eta(self, standardized: Array) -> Array:
        return self.model.design.compute_eta(self.root[None], standardized[None])[0]

    def _sum_scores(self, scores: Array) -> Array:
        weighted = self._frequencies * scores[: self.model.predictor_count]
        return self.model.design.sum_scores(self.root[None], weighted.reshape(1, -1))[0]

    def _solve(self, gradient: Array) -> Array:
        return self._factor.transform(self._factor.pull_back(gradient[None]))[0]

    def _expand(self, standardized: Array) -> RowExpansion:
        return RowExpansion(self.model, self.point, self._offsets + self._compute_eta(standardized))

    def _factorize(self) -> None:
        weights = self.expansion.compute_weights(clip=False)
        if np.array_equal(weights, self._weights):  # as for normal noise
            return
        empty = np.zeros((self._offsets.size, 0))
        # Away from the mode, a likelihood that is not log-concave can make the system indefinite.
        for clip in (False, True):
            self._weights = self.expansion.compute_weights(clip=clip)
            system = System.from_rows(
                self.model.design, self._weights, empty, empty, np.zeros((0, 1))
            )
            self._factor = Factor(system, self.root[None], np.ones(1), empty[:1])
            if np.isfinite(self._factor.log_determinant[0]):
                return

    def _search_line(self, *, is_near: bool) -> bool:
        """Halve the step until the density rises. Near the mode, rounding can hide a rise."""
        current = self.expansion.value - self.standardized @ self.standardized / 2
        for halving_count in range(_MAX_HALVINGS):
            expansion = self._expand(trial := self.standardized + self._step / 2**halving_count)
            if is_near or expansion.value - trial @ trial / 2 > current:
                self.standardized, self.expansion = trial, expansion
                return True
        return False

    @functools.cached_property
    def marginal(self) -> tuple[float, Array, Array]:
        """The log likelihood with the effects integrated out, and its gradient by point and root.

        The determinant depends on the mode of the effects, whose share of the gradient one more
        solve gives (Kristensen et al., 2016).
        """
        design, expansion, standardized = self.model.design, self.expansion, self.standardized
        count, predictors, sources = self.model.predictor_count, design.predictors, design.sources
        is_same = predictors[:, None] == predictors
        loadings = (is_same * self.root[np.ix_(sources, sources)]).T @ design.z
        indicators = np.eye(count)[predictors]
        # The covariances of each row's linear predictors with its effects, then with each other.
        covariances = self._factor.compute_covariances(design.indices)
        covariances = np.einsum(
            "abn,bqn->aqn", covariances, loadings[:, None] * indicators[..., None]
        )
        variances = np.tensordot(indicators.T, loadings[:, None] * covariances, 1)
        changes = np.einsum("jpqn,pqn->jn", expansion.differentiate_information(), variances) / -2
        adjoint = self._solve(determinant_gradient := self._sum_scores(changes))
        shifts, information = self._compute_eta(adjoint).reshape(count, -1), expansion.information
        scores = expansion.scores + changes - np.einsum("jqn,qn->jn", information, shifts)
        rows = scores[predictors] * standardized[design.indices]
        rows += expansion.scores[predictors] * adjoint[design.indices]
        rows -= np.einsum("aqn,aqn->an", information[predictors], covariances)
        selection = np.eye(len(self.root))[sources]
        value = expansion.value - standardized @ standardized / 2 + self._factor.log_determinant[0]
        return (
            float(value + determinant_gradient @ self._step),
            self.model.likelihood.sum_scores(list(scores)),
            selection.T @ (is_same * (self._frequencies * design.z @ rows.T)) @ selection,
        )


class Approximation(NamedTuple):
    """Local scales of the posterior about a conditional mode.

    Attributes
    ----------
    center
        The hyperparameters at the mode.
    axes
        A rough square root of their covariance.
    weight_axes
        A square root of the covariance of the fixed weights of η.
    """

    linearization: Linearization
    system: System
    coordinates: Coordinates
    center: Array
    axes: Array
    weight_axes: Array

    @classmethod
    def from_mode(cls, mode: ConditionalMode) -> Approximation:
        """Linearize the likelihood at the mode."""
        model, first, prior = mode.model, mode.model.weight_count, mode.model.covariance
        linearization = Linearization.from_expansion(mode.expansion)
        counts = model.design.group_counts
        totals = (model.design.z**2 @ linearization.diagonal.mean(axis=0))[
            model.design.predictors == 0
        ]
        units = np.fmin((totals / counts) ** -0.5, prior.scales)
        [sds], [partials] = prior.split_roots(mode.root[None])
        values = np.append(np.arcsinh(sds / units), np.arctanh(partials.clip(-0.999, 0.999)))
        # An sd can be distinguished from 0 from about this many units.
        resolution = (2 / counts) ** 0.25 / 2
        steps = np.minimum(1 / np.tanh(values[: sds.size]) / np.sqrt(2 * counts), resolution)
        steps = np.append(steps, (2 / (counts[prior.pairs[0]] + 2)) ** 0.5)
        information = model.likelihood.sum_auxiliary_information(mode.expansion.triangle)
        scales = 1 / model.units
        curvatures, vectors = np.linalg.eigh(information[first:, first:] * np.outer(scales, scales))
        axes = np.diag(np.append(scales, steps))
        axes[: scales.size, : scales.size] @= vectors / np.sqrt(np.abs(curvatures) + 1)
        system = linearization.build_system(mode.root, MAX_DENSE_EFFECTS)
        factor = linearization.factorize(system, mode.point[None, first:], mode.root[None])
        weight_axes = linearization.basis @ factor.get_weight_roots(first)[0].T
        coordinates = Coordinates(prior, units, resolution / 3)
        center = np.append(mode.point[first:], values)
        return cls(linearization, system, coordinates, center, axes, weight_axes)


type _Decoder = Callable[[Array], tuple[Array, Array, Array]]
"""Maps whitened positions to the points, the covariance roots and the log prior."""


def _create_decoder(mode: ConditionalMode, local: Approximation, objective: Objective) -> _Decoder:
    model, coordinates, first = mode.model, local.coordinates, mode.model.weight_count
    prior, split = model.covariance, mode.point.size - first

    def decode(positions: Array) -> tuple[Array, Array, Array]:
        changes = (positions[:, first:] @ local.axes.T).clip(-_MAX_STEP, _MAX_STEP)
        weights = mode.point[:first] + positions[:, :first] @ local.weight_axes.T
        others, values = np.split(local.center + changes, [split], axis=1)
        points = np.hstack([weights, others])
        if objective == "unconstrained":
            roots, logs = coordinates.evaluate(values)
            return points, roots, logs + model.compute_log_prior(points, jacobian=True)
        sds, partials = coordinates.to_scales(values)
        if objective == "map":
            logs = prior.compute_sd_log_pdf(np.abs(sds)) + prior.compute_correlation_log_pdf(
                partials
            )
            logs += model.compute_log_prior(points, jacobian=False)
            return points, prior.build_roots(sds, partials), logs
        # The entries of the Cholesky factor are free, so that a correlation can reach ±1.
        (row_indices, column_indices), count = prior.pairs, sds.shape[1]
        row_scales = coordinates.units * np.cosh(local.center[split : split + count])
        roots = np.tile(mode.root, (len(points), 1, 1))
        roots[:, row_indices, column_indices] += (
            row_scales[row_indices] * changes[:, split + count :]
        )
        starts = np.arcsinh(mode.root.diagonal() / row_scales)
        diagonal = row_scales * np.sinh(starts + changes[:, split : split + count])
        np.einsum("sii->si", roots)[:] = diagonal
        return points, roots, np.zeros(len(points))

    return decode


def _maximize(
    mode: ConditionalMode, local: Approximation, objective: Objective
) -> tuple[ConditionalMode, bool, Array]:
    """Run BFGS in whitened coordinates. Return the mode, convergence and the position."""
    decode, size = _create_decoder(mode, local, objective), len(local.weight_axes) + len(local.axes)
    offsets = _DIFFERENCE_STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    best, values = mode, list[float]()

    def compute_loss(position: Array) -> tuple[float, Array]:
        nonlocal best
        points, roots, logs = decode(position + offsets)
        is_start = np.array_equal(points[0], mode.point) and np.allclose(
            roots[0], mode.root, 1e-12, 0
        )
        trial = (
            mode
            if is_start
            else ConditionalMode(mode.model, points[0], roots[0], best.standardized)
        )
        value, point_gradient, root_gradient = trial.marginal
        if not np.isfinite(value := value + logs[0]):
            return np.inf, np.zeros(size)
        if value > max(values, default=-np.inf):
            best = trial
        values.append(value)
        linear = logs + (points - points[0]) @ point_gradient + np.tensordot(roots, root_gradient)
        above, below = linear[1:].reshape(2, size)
        return -value, (below - above) / (2 * _DIFFERENCE_STEP)

    options = {"gtol": _GRADIENT_TOLERANCES[objective], "maxiter": _MAX_ITERATIONS}
    result = optimize.minimize(compute_loss, np.zeros(size), jac=True, options=options)
    return best, result.success or max(values) - values[0] < _STALL_TOLERANCE, result.x


@np.errstate(all="ignore")
def find_center(model: GroupModel, point: Array) -> tuple[ConditionalMode, Approximation]:
    """Find the mode in the samplers' coordinates, from a point that fits without group effects."""
    root = np.diag(model.covariance.scales / 5)
    mode = ConditionalMode(model, point, root, np.zeros(model.design.effect_count))
    local = Approximation.from_mode(mode)
    for _ in range(_MAX_RESTARTS):
        mode, has_converged, position = _maximize(mode, local, "unconstrained")
        previous, local = local, Approximation.from_mode(mode)
        unit_changes = np.abs(np.log(local.coordinates.units / previous.coordinates.units))
        if has_converged and (unit_changes.max() < 0.5 or not position.any()):
            break
    return mode, local


@np.errstate(all="ignore")
def find_mode(mode: ConditionalMode, local: Approximation, objective: Objective) -> ConditionalMode:
    """Find the MLE or the MAP from the result of `find_center`. An sd of 0 is exact."""
    for _ in range(_MAX_RESTARTS):
        mode, has_converged, _ = _maximize(mode, local, objective)
        if has_converged:
            break
        local = Approximation.from_mode(mode)
    coordinates = local.coordinates
    is_zero = (
        np.linalg.norm(mode.root, axis=1) < _ZERO_TOLERANCE * coordinates.units * coordinates.folds
    )
    if is_zero.any():
        return ConditionalMode(
            mode.model, mode.point, mode.root * ~is_zero[:, None], mode.standardized
        )
    return mode
