"""A generalized linear model of any family, in PyMC."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from scipy import linalg

from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor, build_model
from bayesmodels.regression.ppl.glm_priors import GlmPriorData
from bayesmodels.regression.ppl.priors import PriorData, declare_predictor
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import EPSILON, Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.families.base import Family
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.priors.glm_density import GlmPrior
    from bayesmodels.regression.statistics.glm import GlmStatistics

_MAX_SCORING_STEPS, _MAX_HALVINGS, _SCORING_TOLERANCE = 100, 60, 0.05
_MAX_LOG_STEP = 2.0
_MIN_RELATIVE_CURVATURE = 1e-4  # of a direction, over that of its predictor alone
_MAX_NORMAL_ETA_SD = 0.7
_NEARLY_NORMAL_OPTIONS = {"target_accept": 0.75, "tune": 150}
_SKEWED_OPTIONS = {"target_accept": 0.95, "tune": 400}


class GlmData(NamedTuple):
    """The prior and the distinct rows. A position maps to the point `center + axes @ position`."""

    family: Family
    prior: GlmPriorData
    designs: tuple[Tensor, ...]
    y: Tensor
    row_data: tuple[tuple[str, Tensor], ...]
    weights: Tensor
    center: Tensor
    axes: Tensor


def compute_log_likelihood(
    family: Family, y: Tensor, inputs: Sequence[Tensor], row_data: dict[str, Tensor]
) -> Tensor:
    """Return PyMC's log density of each y. `inputs` are η and the family's parameters."""
    # Deriving a logp may clone its graph, and with it any free variables.
    eta, *parameters = placeholders = [value.type() for value in inputs]
    distribution, arguments = family.create_pymc_distribution(
        pm, eta, parameters, row_data | {"y": y}
    )
    logp = pm.logp(distribution.dist(**arguments), y.astype("int64") if family.class_count else y)
    return graph_replace(logp, dict(zip(placeholders, inputs, strict=True)), strict=False)


def _compute_predictors(
    designs: Sequence[Tensor], weights: Sequence[Tensor], offsets: Sequence[Tensor]
) -> list[Tensor]:
    """Return the linear predictors. Any `offsets`, such as group effects, add to the first ones."""
    predictors = [design @ part for design, part in zip(designs, weights, strict=True)]
    for index, offset in enumerate(offsets):
        predictors[index] += offset
    return predictors


def declare(data: GlmData, offsets: Sequence[Tensor] = ()) -> None:
    """Declare the model on the distinct rows, each weighted by its frequency."""
    weights, parameters = data.family.declare_pymc_variables(pm, data.prior, free_intercept=False)
    predictors = _compute_predictors(data.designs, weights, offsets)
    inputs, y = [*predictors, *parameters], pt.as_tensor(data.y)
    logp = compute_log_likelihood(data.family, y, inputs, dict(data.row_data))
    pm.Potential("likelihood", data.weights @ logp)


def _declare_design(prior: PriorData, design: Array, prefix: str) -> Tensor:
    """Declare the rows that multiply a predictor's weights, which `pm.set_data` can replace."""
    x = pm.Data(f"{prefix}x", design, dims=("row", f"{prefix}feature"))
    if prior.origin is None:
        return x
    return pt.concatenate([pt.ones((x.shape[0], 1)), x - prior.origin], axis=1)


def declare_rows(
    data: GlmData, block: Block, y: Array | None, offsets: Sequence[Tensor] = ()
) -> None:
    """Declare the model with one observed value for each row."""
    family, prior = data.family, data.prior
    weights, parameters = family.declare_pymc_variables(pm, prior, free_intercept=True)
    designs = [_declare_design(prior.main, block.design, "")] * family.mean_multipliers.size
    designs += [_declare_design(prior.zero, block.zero_design, "zero_")] if prior.zero else []
    eta, *others = _compute_predictors(designs, weights, offsets)
    names = block.row_data.keys() & family.row_arguments
    row_data = {name: pm.Data(name, block.row_data[name], dims="row") for name in names}
    if y is None:
        for name, value in family.name_pymc_predictors(pm, eta, others).items():
            declare_predictor(value, name)
        return
    distribution, arguments = family.create_pymc_distribution(
        pm, eta, [*others, *parameters], row_data | {"y": y}
    )
    distribution("y", **arguments, observed=y, dims="row", shape=eta.shape)


def _split_point(point: Tensor, data: GlmData) -> tuple[list[Tensor], list[Tensor]]:
    """Return the weights of each linear predictor, and the log of each auxiliary parameter."""
    ends = list(itertools.accumulate((design.shape[1] for design in data.designs), initial=0))
    logs = [point[index] for index in range(-len(data.family.parameter_names), 0)]
    return [point[start:end] for start, end in itertools.pairwise(ends)], logs


def reparameterize(position: Tensor, data: GlmData) -> Reparameterization:
    """Map a position linearly to the weights and the logs of the auxiliary parameters."""
    return name_point(data.center + data.axes @ position, data)


def name_point(point: Tensor, data: GlmData) -> Reparameterization:
    """Split a point into the free variables."""
    weights, logs = _split_point(point, data)
    values = data.family.name_pymc_variables(pm, data.prior, weights, list(map(pt.exp, logs)))
    return Reparameterization(values, sum(logs, pt.constant(0.0)))


class GlmDeclaration(ContinuousDeclaration):
    """`validate_proper` raises if the posterior is improper, and so has no mode and no draws."""

    def __init__(
        self, prior: GlmPrior, statistics: GlmStatistics, validate_proper: Callable[[], None]
    ) -> None:
        limits.GLM_COLUMNS.enforce(
            statistics.count_coefficients(prior.family),
            "This regression in PyMC",
            'Use estimate("map"), or sample with method="exact". Or choose fewer columns.',
        )
        self._prior, self._validate_proper = prior, validate_proper
        outcomes = self._outcomes = statistics.get_outcomes(prior.family)
        self._prior_sd = prior.stack_normal_moments()[1]
        self._data = GlmData(
            prior.family,
            GlmPriorData.from_prior(prior),
            tuple(prior.build_designs(statistics.block)),
            outcomes.y,
            tuple(outcomes.row_data.items()),
            outcomes.weights,
            np.zeros(self._prior_sd.size),
            np.eye(self._prior_sd.size),
        )

    def _compute_axes(self, point: Array) -> Array:
        """Return an approximate root of the posterior covariance, which only preconditions."""
        data, (weights, logs) = self._data, _split_point(point, self._data)
        eta, *others = map(np.matmul, data.designs, weights, strict=True)
        parameters = [*others, *np.exp(logs)[:, None]]
        information = data.family.compute_information(self._outcomes, eta, parameters)
        designs = [*data.designs, *[np.ones((eta.size, 1))] * len(logs)]
        # A QR for each predictor alone copes with collinear columns.
        axes, rotated = [], []
        prior_sds = np.split(self._prior_sd, np.cumsum([d.shape[1] for d in designs[:-1]]))
        for design, row, sd in zip(designs, information, prior_sds, strict=True):
            rows = np.sqrt(data.weights * np.abs(row[-1]))[:, None] * design
            root = np.linalg.qr(np.vstack([rows, np.diag(1 / sd)]), mode="r")
            axes.append(linalg.solve_triangular(root, np.eye(sd.size)))
            rotated.append(design @ axes[-1] if len(designs) > 1 else design)
        if len(designs) == 1:
            return axes[0]
        joint = linalg.block_diag(*axes)
        blocks = [
            [
                left.T * (data.weights * information[max(j, k)][min(j, k)]) @ right
                for k, right in enumerate(rotated)
            ]
            for j, left in enumerate(rotated)
        ]
        prior_root = joint / self._prior_sd[:, None]
        curvatures, vectors = np.linalg.eigh(np.block(blocks) + prior_root.T @ prior_root)
        scales = np.maximum(np.abs(curvatures), _MIN_RELATIVE_CURVATURE) ** -0.5
        return joint @ (vectors * scales) @ vectors.T

    @functools.cached_property
    @np.errstate(all="ignore")
    def _centered_data(self) -> GlmData:
        """The data, centered by preconditioned gradient ascent on PyMC's own density."""
        self._validate_proper()
        mean_eta = self._data.family.estimate_intercept(self._outcomes)
        point = self._prior.create_initial_point(self._data.designs[0], mean_eta)
        problem = Problem(declare, reparameterize, self._data, point.size, 0)
        value, gradient = problem.compute_density(point, jacobian=True)
        for _ in range(_MAX_SCORING_STEPS):
            axes = self._compute_axes(point)
            step = axes @ (gradient @ axes)
            if step @ gradient < _SCORING_TOLERANCE:
                break
            # At extreme auxiliary parameters, PyMC's log gamma terms are mostly rounding error.
            step /= (
                np.abs(step[self._prior.weight_count :]).max(initial=_MAX_LOG_STEP) / _MAX_LOG_STEP
            )
            for length in 0.5 ** np.arange(_MAX_HALVINGS):
                trial = problem.compute_density(point + length * step, jacobian=True)
                if trial[0] > value:
                    point, (value, gradient) = point + length * step, trial
                    break
            else:
                break
        return self._data._replace(center=point, axes=axes)

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        # The size of the summed terms bounds the rounding errors of the density and its gradient.
        data, width = self._centered_data, self._prior.weight_count
        abs_design, log_sds = np.abs(np.hstack(data.designs)), np.abs(data.axes[width:]).sum(axis=1)
        magnitudes = 1 + data.y * data.family.is_discrete
        terms = data.weights * magnitudes * (1 + abs_design @ np.abs(data.center[:width]))
        rounding = (terms @ abs_design @ np.abs(data.axes[:width])).max(initial=0)
        # Log-gamma terms cancel where an auxiliary parameter, or its inverse, is large.
        extremes = np.exp(2 * log_sds + abs(data.center[width:]))
        total = terms.sum() + data.weights.sum() * extremes.sum()
        rounding = 64 * EPSILON * (rounding / np.sqrt(len(terms)) + total * log_sds.sum())
        return [Problem(declare, reparameterize, data, data.center.size, total, rounding)]

    @property
    @override
    def sampler_options(self) -> dict[str, float]:
        """Long steps are safe unless a predictor or a log parameter is so uncertain as to skew."""
        data = self._centered_data
        weight_axes, log_axes = _split_point(data.axes, data)
        loadings = [*map(np.matmul, data.designs, weight_axes, strict=True), *log_axes]
        max_sd = max(np.linalg.norm(rows, axis=-1).max() for rows in loadings)
        return _NEARLY_NORMAL_OPTIONS if max_sd < _MAX_NORMAL_ETA_SD else _SKEWED_OPTIONS

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Return the model on the distinct rows, or on these rows and their y."""
        if rows is None:
            return build_model(declare, coords, self._data)
        return build_model(declare_rows, coords, self._data, *rows)
