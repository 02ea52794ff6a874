"""Multilevel regression in PyMC.

The group effects are integrated out, so NUTS samples the weights and a few scales for any number of
groups, and there is no funnel between the effects and their sd.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from bayesmodels.engine.problem import Tensor
from bayesmodels.regression.ppl import priors
from bayesmodels.regression.ppl.groups import (
    Entries,
    select_sd_prior,
    sum_products,
    validate_fitted_groups,
)
from bayesmodels.regression.ppl.linear import declare_normal_rows
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import LABEL_DIM

if TYPE_CHECKING:
    from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.statistics.group_system import GroupBlocks


class BlockRow(NamedTuple):
    """Row i of every block. `loadings` are those of effect i and of the later effects."""

    matrix: Array
    target: Array
    loadings: tuple[Array, ...]


def split_blocks(blocks: GroupBlocks, units: Array) -> tuple[BlockRow, ...]:
    """Split the blocks by row, with loadings in the data's units."""
    rows, loadings = blocks.rows.swapaxes(0, 1), np.moveaxis(blocks.loadings / units, 0, -1)
    return tuple(BlockRow(r[:, :-1], r[:, -1], tuple(loadings[i, i:])) for i, r in enumerate(rows))


class MultilevelData(NamedTuple):
    """The priors, and the blocks of a `GroupSystem`. A `group_df` of None is half-normal."""

    prior: priors.PriorData
    group_df: float | None
    group_scales: tuple[float, ...]
    origin: float
    row_count: float
    counts: Array
    rows: tuple[BlockRow, ...]

    @classmethod
    def from_inputs(cls, inputs: MultilevelInputs) -> MultilevelData:
        """Collect the numbers of these rows and priors."""
        system, groups = inputs.system, inputs.groups.covariance
        return cls(
            priors.PriorData.from_prior(inputs.prior, inputs.prior.noise),
            groups.df if groups.df < np.inf else None,
            tuple(groups.scales),
            system.origin,
            system.row_count,
            system.blocks.counts,
            split_blocks(system.blocks, system.units),
        )


def create_covariance_root(variables: dict[str, Tensor]) -> Entries:
    """Create the lower triangular root of the effects' covariance from the free variables."""
    if "slope_sd" not in variables:
        return [[variables["group_sd"]]]
    slope, correlation = variables["slope_sd"], 2 * variables["unit_correlation"] - 1
    return [
        [variables["centred_intercept_sd"], 0],
        [slope * correlation, slope * np.sqrt(1 - correlation**2)],
    ]


class BlockCovariance:
    """The covariance over σ² of each block's rows, I + BB', for one or two effects.

    Attributes
    ----------
    loadings
        B, the rows' loadings on the standardized effects.
    minor
        det(B) for two effects, and 0 for one.
    determinant
        det(I + BB'), as a sum of squares.
    """

    def __init__(self, rows: Sequence[BlockRow], root: Entries, sigma: Tensor) -> None:
        ratios = [[entry / sigma for entry in row] for row in root]
        self.loadings = [
            [sum_products(row.loadings, column) for column in zip(*ratios[i:], strict=True)]
            for i, row in enumerate(rows)
        ]
        self.minor = 0
        if len(rows) == 2:
            self.minor = rows[0].loadings[0] * ratios[0][0] * self.loadings[1][1]
        self.determinant = 1 + sum(b**2 for row in self.loadings for b in row) + self.minor**2

    def apply_adjugate(self, errors: Sequence[Tensor]) -> list[Tensor]:
        """Return adj(B) @ errors for two effects, and 0 for one."""
        if len(errors) == 1:
            return [0]
        (a, b), (c, d) = self.loadings
        return [d * errors[0] - b * errors[1], a * errors[1] - c * errors[0]]


def _declare_covariance(data: MultilevelData) -> Entries:
    """Declare the effects' covariance at the origin, and return its root."""
    names = ["group_sd"] if len(data.rows) == 1 else ["centred_intercept_sd", "slope_sd"]
    distribution = select_sd_prior(data.group_df)
    variables = {n: distribution(n, sigma=s) for n, s in zip(names, data.group_scales, strict=True)}
    if len(data.rows) == 1:
        return create_covariance_root(variables)
    variables["unit_correlation"] = pm.Beta("unit_correlation", 2, 2)  # LKJ(2)
    intercept_sd, slope_sd, unit_correlation = variables.values()
    correlation = 2 * unit_correlation - 1
    parallel = intercept_sd * correlation - data.origin * slope_sd
    sd_at_zero = pt.sqrt(parallel**2 + intercept_sd**2 * (1 - correlation**2))
    dims = "term" if pm.modelcontext(None).coords.get("term") else None  # none when compiled
    pm.Deterministic("group_sd", pt.stack([sd_at_zero, slope_sd]), dims=dims)
    correlation_at_zero = pt.switch(slope_sd * sd_at_zero > 0, parallel / sd_at_zero, 0)
    pm.Deterministic("group_correlation", correlation_at_zero)
    return create_covariance_root(variables)


def declare(data: MultilevelData) -> None:
    """Declare the model on the groups' statistics.

    Each block is multivariate normal. Its density is written out, because its determinant counts
    once for each group that it represents and its quadratic form only once.
    """
    intercept, coef, sigma = priors.declare_prior(data.prior)
    covariance = BlockCovariance(data.rows, _declare_covariance(data), sigma)
    weights = priors.join_weights(intercept, coef)
    errors = [(row.target - row.matrix @ weights) / sigma for row in data.rows]
    squares = sum(error**2 for error in (*errors, *covariance.apply_adjugate(errors)))
    misfit = (data.counts * pt.log(covariance.determinant) + squares / covariance.determinant).sum()
    pm.Potential("likelihood", -data.row_count * pt.log(sigma) - misfit / 2)


class _NonCentered(Transform):
    """Samplers move standard normals, while the free variable is the effect that draws hold.

    Its inputs end with the sd of an intercept or, for pairs, with the arguments of `_mix_normals`.
    """

    name = "noncentred"
    ndim_supp = 0

    @override
    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        if value.ndim == 1:
            return value / inputs[-1]
        intercept_sd, cross_term, slope_sd, origin = inputs[-4:]
        first = (value[:, 0, None] + origin * value[:, 1, None]) / intercept_sd
        return pt.concatenate([first, (value[:, 1, None] - cross_term * first) / slope_sd], axis=1)

    @override
    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value * inputs[-1] if value.ndim == 1 else _mix_normals(value, *inputs[-4:])

    @override
    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        sds = inputs[-1] if value.ndim == 1 else pt.where([True, False], inputs[-4], inputs[-2])
        return pt.zeros_like(value) + pt.log(sds)


def _mix_normals(
    unit: Tensor, intercept_sd: Tensor, cross_term: Tensor, slope_sd: Tensor, origin: Tensor
) -> Tensor:
    """Map two standard normals to an intercept at z = 0 and a slope, by a Cholesky factor."""
    slopes = cross_term * unit[..., 0, None] + slope_sd * unit[..., 1, None]
    intercepts = intercept_sd * unit[..., 0, None] - origin * slopes
    return intercepts * np.array([1, 0]) + slopes * np.array([0, 1])


def _compute_pair_log_density(value: Tensor, *parameters: Tensor) -> Tensor:
    units = _NonCentered().forward(value, *parameters)
    return pm.logp(pm.Normal.dist(), units) - _NonCentered().log_jac_det(value, *parameters)


def _draw_pairs(*parameters: Array, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    return np.asarray(_mix_normals(rng.standard_normal(size), *parameters))


def declare_rows(data: MultilevelData, block: Block, y: Array | None) -> None:
    """Declare the model row by row, with effects that samplers move in non-centered form."""
    validate_fitted_groups(block)
    intercept, coef, sigma = priors.declare_prior(data.prior, free_intercept=True)
    root, options = _declare_covariance(data), {"default_transform": _NonCentered()}
    mean = priors.declare_linear_predictor(data.prior, intercept, coef, block.design)
    group = pm.Data("group", block.row_data["group"], dims="row")
    if len(root) == 1:
        mean += pm.Normal("group_effect", 0, root[0][0], dims=LABEL_DIM, **options)[group]
    else:
        effect = pm.CustomDist(
            "group_effect",
            *(root[0][0], *root[1], data.origin),
            logp=_compute_pair_log_density,
            random=_draw_pairs,
            class_name="MvNormal",
            dims=(LABEL_DIM, "effect"),
            **options,
        )
        mean += effect[group, 0] + effect[group, 1] * pm.Data("z", block.row_data["z"], dims="row")
    declare_normal_rows(mean, sigma, block, y)
