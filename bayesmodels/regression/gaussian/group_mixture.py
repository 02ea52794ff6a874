"""A multilevel regression's weights and effects, averaged over its scales or taken at a mode."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.importance import Sample
from bayesmodels.regression.gaussian.group_effects import GroupEffects, LinearFunctions, Nodes
from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
from bayesmodels.regression.gaussian.group_likelihood import (
    MIN_BATCH_SIZE,
    GroupScales,
)
from bayesmodels.regression.gaussian.group_scales import ScaleSpace
from bayesmodels.regression.priors.groups import (
    compute_covariance_root,
    compute_sds_and_correlation,
    shift_origin,
)
from bayesmodels.regression.statistics.group_system import GroupSystem
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks

_POINT_COUNT, _STRATUM_COUNT = 4096, 128
_DEGREES = {1: 12, 2: 7, 3: 5, 4: 4}
"""By the number of scales, the highest moment that the nodes are calibrated to."""
_MAX_ITERATIONS = 100 * _STRATUM_COUNT  # SciPy's default factor of 3 is sometimes too low
_NARROW_RELATIVE_SD, _NARROW_DEGREE = 0.05, 3


class Parameters(NamedTuple):
    """Values along a first axis. `root` is that of the effects' covariance, in the data's units.

    A group's first effect is its intercept at the origin of the groups' prior.
    """

    weights: Array
    sigma: Array
    root: Array
    effects: Array


def _select_nodes(sample: Sample, sds: Array) -> tuple[Array, Array]:
    """Select a stratified subsample, and calibrate its weights to the moments of `sample`.

    Returns the indices and the probabilities of the points whose calibrated weight is not 0.
    """
    weights, offsets = sample.weights, sample.points - sample.weights @ sample.points
    sds = sds / (weights @ sds)
    is_narrow = (weights @ (sds - 1) ** 2).max() < _NARROW_RELATIVE_SD**2
    degree = _NARROW_DEGREE if is_narrow else _DEGREES[offsets.shape[1]]
    scores = np.arcsinh(offsets / np.sqrt(weights @ offsets**2) / 2).T.copy()  # with lighter tails
    products = [(0, np.ones(weights.size))]  # each monomial, after the index of its last factor
    for _ in range(degree):
        products = [products[0]] + [
            (k, product * scores[k]) for last, product in products for k in range(last, len(scores))
        ]
    moments = np.array([*(product for _, product in products), *sds.T**2])
    norms = np.sqrt((squares := moments**2) @ weights)
    # The strata are narrower in the tails, which dominate the moments.
    order = np.argsort((sds**2).sum(axis=1), kind="stable")
    totals = np.cumsum((weights * np.sqrt(norms**-2 @ squares))[order])
    indices = order[
        totals.searchsorted(np.arange(0.5, _STRATUM_COUNT) / _STRATUM_COUNT * totals[-1])
    ]
    matrix, expected = moments[:, indices] / norms[:, None], moments @ weights / norms
    calibrated = optimize.nnls(matrix, expected, maxiter=_MAX_ITERATIONS)[0]
    return indices[calibrated > 0], calibrated[calibrated > 0] / calibrated.sum()


class GroupMixture:
    """The posterior as a mixture over the scales. Each part is computed on first use."""

    def __init__(self, inputs: MultilevelInputs) -> None:
        self._inputs, self._system = inputs, inputs.system
        self.effects, self._estimates = GroupEffects(inputs.system), dict[str, Parameters]()

    @functools.cached_property
    def space(self) -> ScaleSpace:
        """The scales' posterior density."""
        return ScaleSpace(self._inputs)

    @functools.cached_property
    def _sampler(self) -> Callable[[np.random.Generator, int], Sample]:
        return self.space.create_sampler()

    @functools.cached_property
    def sample(self) -> Sample:
        """Weighted points of the scales' posterior, which are the same for the same rows."""
        return self._sampler(np.random.default_rng(0), _POINT_COUNT)

    @functools.cached_property
    def scales(self) -> GroupScales:
        """The scales at the points of `sample`."""
        return self.space.to_scales(self.sample.points)[0]

    @functools.cached_property
    def nodes(self) -> Nodes:
        """The components of the mixture: a few dozen of those points."""
        sds = np.hypot.reduce(np.abs(self.scales.to_data_units(self._system)), axis=-1)
        indices, probabilities = _select_nodes(self.sample, np.c_[sds, self.scales.sigma])
        scales = self.scales.take(indices)
        return Nodes(probabilities, scales, *self.space.likelihood.compute_weight_moments(scales))

    def compute_moments(self, functions: LinearFunctions) -> tuple[Array, Array]:
        """Compute the functions' means and variances, with axes (function, node)."""
        nodes, node_count = self.nodes, len(self.nodes.means)

        def compute_block(rows: slice) -> Array:
            return np.stack(self.effects.compute_moments(functions.take(rows), nodes), axis=1)

        shape = len(functions.x), 2, node_count
        moments = stack_blocks(compute_block, shape, 2 * nodes.means.size + 8 * node_count)
        return moments[:, 0], moments[:, 1]

    def draw(self, size: int, rng: np.random.Generator) -> Parameters:
        """Draw the scales, then the weights given those, then the effects."""
        # Even a few draws come from enough points for the sampler to diagnose their weights.
        points = self._sampler(rng, max(size, _POINT_COUNT // 4)).draws[:size]
        scales, likelihood = self.space.to_scales(points)[0], self.space.likelihood
        noise = rng.standard_normal((size, self._inputs.prior.scale.size))
        effects = rng.standard_normal((size, *self._system.groups.rows.shape[:2]))

        def draw_block(block: slice) -> Array:
            means, roots = likelihood.compute_weight_moments(selected := scales.take(block))
            weights = means + np.einsum("sij,sj->si", roots, noise[block])
            effects[block] = self.effects.compute_effects(selected, weights, effects[block])
            return weights

        cost = likelihood.cost + effects[0].size
        weights = stack_blocks(draw_block, noise.shape, cost, MIN_BATCH_SIZE)
        return Parameters(weights, scales.sigma, scales.to_data_units(self._system), effects)

    def get_estimate(self, kind: str) -> Parameters:
        """Return the "mle", "map" or "mean". At a mode, the effects are their conditional means."""
        if kind not in self._estimates:
            if kind == "mean":
                self._estimates[kind] = self._compute_mean()
            else:
                self._estimates[kind] = self._find_mode(
                    self.space if kind == "map" else self._mle_space
                )
        return self._estimates[kind]

    def _find_mode(self, space: ScaleSpace) -> Parameters:
        system, scales = space.likelihood.system, space.find_joint_mode()
        weights = space.likelihood.compute_weight_moments(scales)[0]
        effects = GroupEffects(system).compute_effects(scales, weights)
        distance = self._system.origin - system.origin
        root = shift_origin(scales.to_data_units(system).mT, distance).mT
        return Parameters(weights, scales.sigma, root, shift_origin(effects, distance))

    @property
    def _mle_space(self) -> ScaleSpace:
        system, prior = self._system, self._inputs.prior
        system.pooled.validate_identified(np.ones(prior.scale.size, bool), "There is no unique MLE")
        if not prior.noise.fixed_sigma and system.within_sd is None:
            raise UndefinedError(
                "There is no unique MLE: sigma and group_sd are not identifiable, since no group "
                "has more rows than effects. Set noise_scale, or pass standard_error."
            )
        if system.effect_count == 2 and not system.origin:  # the MLE is best conditioned here
            system = GroupSystem(system.scatter, system.pooled, system.scatter.pooled.means[0])
        flat = dataclasses.replace(prior, scale=np.full(prior.scale.size, np.inf))
        return ScaleSpace(MultilevelInputs(system, flat, self._inputs.groups), is_flat=True)

    def _compute_mean(self) -> Parameters:
        (probabilities, scales, means, _), weights = self.nodes, self.sample.weights
        variables = compute_sds_and_correlation(self.scales.to_data_units(self._system))
        parts = (
            probabilities @ means,
            self._inputs.prior.noise.fixed_sigma or weights @ self.scales.sigma,
            compute_covariance_root({name: weights @ value for name, value in variables.items()}),
            np.tensordot(probabilities, self.effects.compute_effects(scales, means), 1),
        )
        return Parameters(*(np.asarray(part)[None] for part in parts))
