"""The declaration of a regression with group terms, in coordinates where NUTS has no funnel.

Given the hyperparameters, the position is standard normal noise, which is mapped to the fixed
weights, and then to each grouping's effects given those and the smaller groupings'. The map's
numbers come from the Laplace approximation. They cannot change the distribution of the draws.
"""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor, build_model
from bayesmodels.regression.ppl import glm, groups
from bayesmodels.regression.ppl.glm_priors import GlmPriorData
from bayesmodels.regression.ppl.group_laplace import LaplaceProblem
from bayesmodels.regression.ppl.groups import Entries, GroupData, sum_products
from bayesmodels.regression.ppl.priors import PriorData
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.groups.design import Grouping
    from bayesmodels.regression.groups.model import GroupModel
    from bayesmodels.regression.groups.modes import Approximation
    from bayesmodels.regression.groups.terms import GroupTerms
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.priors.glm_density import GlmPrior

_SD_CHANGE = 0.01


class StageData(NamedTuple):
    """The arrays of a `Stage`, split by varying column."""

    rotation: Tensor
    blocks: tuple[tuple[Tensor, ...], ...]
    coupling: tuple[Tensor, ...]


class WeightMap(NamedTuple):
    """The whitened fixed weights are `means @ loadings + axes @ (sds * noise)`.

    Their variances are `variances @ [1 / precision, squared group sds]`.
    """

    means: Tensor
    axes: Tensor
    variances: Tensor


class MappedData(NamedTuple):
    """The data with the numbers of the map; see `Linearization` and `Coordinates`."""

    data: GroupData
    center: Tensor
    axes: Tensor
    units: Tensor
    folds: Tensor
    point: Tensor
    slopes: Tensor
    bounds: Tensor
    basis: Tensor
    weights: WeightMap
    stages: tuple[StageData, ...]


def _declare_model(mapped: MappedData) -> None:
    groups.declare(mapped.data)


def _map_stage(
    stage: StageData, root: Entries, precision: Tensor, multipliers: Tensor, noise: list[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Return a grouping's standardized effects by column, and the log Jacobian."""
    size, factor, whitened = len(root), list[list[Tensor]](), list[Tensor]()
    columns = [[row[j] if j < len(row) else 0 for row in root] for j in range(size)]
    scores = [precision * (coupling @ multipliers) for coupling in stage.coupling]
    for i, column in enumerate(columns):  # a Cholesky factorization and a forward substitution
        factor.append(row := list[Tensor]())
        weighted = [precision * sum_products(column, block) for block in stage.blocks]
        for j in range(i + 1):
            entry = sum_products(weighted, columns[j]) - sum_products(row, factor[j][:j])
            row.append(pt.sqrt(1 + entry) if i == j else entry / factor[j][j])
        whitened.append((sum_products(column, scores) - sum_products(row[:i], whitened)) / row[i])
    effects: list[Tensor] = []
    for i in reversed(range(size)):
        later = sum_products((row[i] for row in factor[i + 1 :]), effects)
        effects.insert(0, (whitened[i] + noise[i] - later) / factor[i][i])
    if stage.rotation is not None:
        effects = [stage.rotation @ effect for effect in effects]
    return effects, -sum(pt.log(factor[i][i]).sum() for i in range(size))


def reparameterize(position: Tensor, mapped: MappedData) -> Reparameterization:
    """Map [effects' noise, weights' noise, hyperparameters] to the free variables."""
    structure, weight_count = mapped.data.terms.structure, mapped.basis.shape[0]
    groupings: list[Grouping] = sorted(structure.groupings, key=lambda g: g.effects.start)
    effect_count, other_count = groupings[-1].effects.stop, mapped.slopes.shape[0]
    hyperparameters = mapped.center + mapped.axes @ position[effect_count + weight_count :]
    others, coordinates = hyperparameters[:other_count], hyperparameters[other_count:]
    folded, partials = (
        coordinates[: structure.column_count],
        pt.tanh(coordinates[structure.column_count :]),
    )
    rising, falling = pt.expm1(folded), pt.expm1(-folded)
    sds = mapped.units * abs(rising - falling) / 2
    log_jacobian = (pt.log(2 + rising + falling) - pt.softplus(-folded / mapped.folds)).sum()
    log_jacobian += pt.log1p(-(partials**2)).sum()
    changes, root = (
        others - mapped.point[weight_count:],
        groups.build_root(structure, sds, partials),
    )
    if mapped.bounds is not None:
        changes = mapped.bounds * pt.tanh(changes / mapped.bounds)
    precision, loadings = pt.exp((changes * mapped.slopes).sum()), pt.concatenate([[1.0], changes])

    means, axes, variances = mapped.weights
    weight_sds = pt.sqrt(variances @ pt.concatenate([[1 / precision], sds**2]))
    whitened = means @ loadings + axes @ (weight_sds * position[effect_count:][:weight_count])
    log_jacobian += pt.log(weight_sds).sum()
    later, standardized = [whitened], list[Tensor]()
    for grouping, stage in reversed([*zip(groupings, mapped.stages, strict=True)]):
        multipliers = pt.concatenate([-pt.concatenate(later), loadings])
        own_root = groups.select_root(root, grouping)
        noise = groups.split_columns(grouping, position)
        effects, log_determinant = _map_stage(stage, own_root, precision, multipliers, noise)
        later, standardized = (
            groups.multiply_root(root, grouping, effects) + later,
            effects + standardized,
        )
        log_jacobian += log_determinant

    point = pt.concatenate([mapped.point[:weight_count] + mapped.basis @ whitened, others])
    values, fixed_jacobian, *_ = glm.name_point(point, mapped.data.fixed)
    values |= groups.name_variables(structure, pt.concatenate(standardized), sds, partials)
    return Reparameterization(values, log_jacobian + fixed_jacobian)


def _fit_weight_map(local: Approximation, sds: Array, root: Array) -> WeightMap:
    """Split the fixed weights' covariance into the parts that each varying column adds."""
    linearization, count = local.linearization, len(local.weight_axes)
    others = linearization.point[count:]
    # The first value is the center. Then each sd changes in turn, and then each other parameter.
    changes = _SD_CHANGE * np.eye(1 + sds.size + others.size)[:, 1:]
    roots = root * np.sqrt(1 + changes[:, : sds.size, None])
    system = linearization.build_system(root, sys.maxsize)
    factor = linearization.factorize(system, others + changes[:, sds.size :], roots)
    means = factor.transform(np.zeros((len(roots), system.size)))[:, system.size - count :]
    inverses = factor.get_weight_roots(count)[: 1 + sds.size]
    ratios = inverses[1:] @ np.linalg.inv(inverses[0])
    parts = (ratios.mT @ ratios - np.eye(count)) / _SD_CHANGE
    # The directions of each part get a distinct eigenvalue.
    rotation = np.linalg.eigh(np.tensordot(1 + np.arange(sds.size), parts, 1))[1]
    fractions = np.einsum("ij,kil,lj->jk", rotation, parts, rotation).clip(0, 1)
    fractions /= np.maximum(fractions.sum(axis=1, keepdims=True) / 0.999, 1)
    slopes = (means[1 + sds.size :] - means[0]) / _SD_CHANGE
    variances = np.column_stack([1 - fractions.sum(axis=1), fractions / sds**2])
    return WeightMap(np.vstack([means[0], slopes]).T, inverses[0].T @ rotation, variances)


class GroupDeclaration(ContinuousDeclaration):
    """`approximate` returns the numbers of the map, or raises if the posterior is improper."""

    def __init__(
        self,
        model: GroupModel,
        terms: GroupTerms,
        approximate: Callable[[], Approximation],
    ) -> None:
        covariance, likelihood, layout = model.covariance, model.likelihood, terms.layout
        self._approximate, self._design = approximate, model.design
        outcomes, count = likelihood.outcomes, likelihood.family.predictor_count
        designs = [
            np.broadcast_to(x, (outcomes.y.size, x.shape[1])) for x in likelihood.designs[:count]
        ]
        rows = outcomes.y, tuple(outcomes.row_data.items()), outcomes.weights
        if (noise := getattr(model.prior, "noise", None)) is None:
            prior = GlmPriorData.from_prior(cast("GlmPrior", model.prior))
        else:
            prior = GlmPriorData(PriorData.from_prior(model.prior, noise), None, ())
        fixed = glm.GlmData(likelihood.family, prior, tuple(designs), *rows, None, None)
        pairs = tuple(zip(*(part.tolist() for part in covariance.pairs), strict=True))
        structure = groups.TermStructure(
            tuple(terms.groupings),
            pairs,
            tuple({**layout.dims, **layout.free_dims}.items()),
            layout.get_shape("group_effect"),
        )
        df = covariance.df if covariance.df < np.inf else None
        numbers = covariance.scales, covariance.shapes, covariance.origin, covariance.shift
        term_data = groups.TermData(structure, df, *numbers, terms.order, terms.mixing)
        self._data = GroupData(fixed, term_data, terms.codes, terms.z)

    @property
    @override
    def sampler_options(self) -> dict[str, float]:
        # Few groups give the sds heavy tails, along which the map is less accurate.
        return {"target_accept": max(0.9, 1 - 0.006 * self._design.group_counts.min())}

    @functools.cached_property
    def _problem(self) -> Problem:
        local = self._approximate()
        linearization, coordinates = local.linearization, local.coordinates
        values = local.center[None, linearization.slopes.size :]
        [sds], [root] = coordinates.to_scales(values)[0], coordinates.evaluate(values)[0]
        system = linearization.build_system(root, 0)
        stages = tuple(
            StageData(
                stage.rotation, tuple(map(tuple, stage.blocks)), tuple(stage.split_coupling())
            )
            for stage in system.stages
        )
        mapped = MappedData(
            self._data,
            *(local.center, local.axes, coordinates.units, coordinates.folds),
            *(linearization.point, linearization.slopes, linearization.bounds, linearization.basis),
            _fit_weight_map(local, sds, root),
            stages,
        )
        fixed = self._data.fixed
        # Log-gamma terms and residuals cancel in proportion to the size of y.
        is_discrete = fixed.family.is_discrete
        sizes = np.abs(fixed.y) * (
            fixed.weights if is_discrete else np.sqrt(linearization.diagonal[0])
        )
        total = fixed.weights.sum() * np.exp(
            np.abs(local.center[: -values.size]).sum() * is_discrete
        )
        total += (is_discrete or fixed.family.is_linear) * 16 * sizes.sum()
        return Problem(
            _declare_model, reparameterize, mapped, system.size + local.center.size, total
        )

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        if not for_mode:
            return [self._problem]
        magnitude = self._problem.total_weight / len(self._data.z)
        problem = LaplaceProblem(self._data, self._design, self._approximate(), magnitude)
        return [cast("Problem", problem)]

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Return the model on the distinct rows, or on these rows and their y."""
        if rows is None:
            return build_model(groups.declare, coords, self._data)
        return build_model(groups.declare_rows, coords, self._data, *rows)
