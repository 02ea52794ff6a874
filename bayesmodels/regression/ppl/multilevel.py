"""A multilevel regression's declaration with its data, and the effects given PyMC's results."""

from typing import TYPE_CHECKING, override

import numpy as np
import pymc as pm

from bayesmodels.core.declaration import Chains
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, build_model
from bayesmodels.regression.ppl.group_model import (
    BlockCovariance,
    MultilevelData,
    create_covariance_root,
    declare,
    declare_rows,
    split_blocks,
)
from bayesmodels.regression.ppl.group_reparameterization import create_problem
from bayesmodels.regression.ppl.groups import sum_products
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import stack_blocks

if TYPE_CHECKING:
    from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
    from bayesmodels.regression.inputs import Block

_RIDGE_SDS = 0.02


class MultilevelDeclaration(ContinuousDeclaration):
    """The optimizer and NUTS work on the model whose effects are integrated out."""

    def __init__(self, inputs: MultilevelInputs) -> None:
        self._inputs, self._data = inputs, MultilevelData.from_inputs(inputs)

    @property
    @override
    def sampler_options(self) -> dict[str, float]:
        # Few groups give the sds heavy tails, along which the weights' covariance changes.
        return {"target_accept": max(0.85, 1 - 0.008 * self._inputs.system.group_count)}

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        data, inputs = self._data, self._inputs
        return [create_problem(data, inputs, start, for_mode=for_mode) for start in inputs.starts]

    @override
    def estimate_mode_rounding(self) -> float:
        # Without degrees of freedom within groups, the mode may be the end of a ridge at σ = 0.
        is_ridge = (
            not self._inputs.prior.noise.fixed_sigma and self._inputs.system.within_sd is None
        )
        return super().estimate_mode_rounding() + _RIDGE_SDS * is_ridge

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Build the model on the groups' statistics, or on these rows and their y."""
        if rows is None:
            return build_model(declare, coords, self._data)
        return build_model(declare_rows, coords, self._data, *rows)

    def _add_effects(self, values: Values, rng: np.random.Generator | None) -> Values:
        """Add draws of the effects given the other variables or, without `rng`, their means.

        By Matheron's rule, a prior draw plus the kriged error of its rows is a posterior draw.
        """
        system, prior, k = self._inputs.system, self._inputs.prior, len(self._data.rows)
        rows = split_blocks(system.groups, system.units)
        weights = prior.centering.to_weights(values)
        draw_shape, group_count = weights.shape[:-1], len(system.groups.rows)
        shape = (int(np.prod(draw_shape)), group_count, k)
        weights = weights.reshape(shape[0], weights.shape[-1])
        scales = {n: v.reshape(-1, 1) for n, v in values.items() if np.shape(v) == draw_shape}
        seed = int(rng.integers(2**63)) if rng else 0

        def compute_block(block: slice) -> Array:
            selected = {name: value[block] for name, value in scales.items()}
            sigma = prior.noise.fixed_sigma or selected["sigma"]
            root = create_covariance_root(selected)
            errors = [(row.target - weights[block] @ row.matrix.T) / sigma for row in rows]
            normals = np.zeros((2 * k, *errors[0].shape))
            if rng:  # blocks run in threads, so each has a generator of its own
                np.random.default_rng([seed, block.start]).standard_normal(out=normals)
            covariance = BlockCovariance(rows, root, sigma)
            for i, loadings in enumerate(covariance.loadings):
                errors[i] -= sum_products(loadings, normals[:k]) + normals[k + i]
            units, adjugated = normals[:k], covariance.apply_adjugate(errors)
            for j, column in enumerate(zip(*covariance.loadings, strict=True)):
                score = sum_products(column, errors) + covariance.minor * adjugated[j]
                units[j] += score / covariance.determinant
            effects = [sum_products(row, units) for row in root]
            effects[0] -= system.origin * effects[-1]  # the origin is 0 without a slope
            return np.stack(effects, axis=-1)

        effects = stack_blocks(compute_block, shape, 8 * group_count * k)
        return values | {"group_effect": effects.reshape(*draw_shape, *shape[1 : 1 + k])}

    @override
    def find_map(self) -> Values:
        return self._add_effects(super().find_map(), None)

    @override
    def sample(
        self, draws: int, chains: int, rng: np.random.Generator, *, progressbar: bool
    ) -> Chains:
        run = super().sample(draws, chains, rng, progressbar=progressbar)
        return run._replace(values=self._add_effects(run.values, rng))
