"""The group effects, which are normal given the scales and the weights."""

from typing import NamedTuple

import numpy as np

from bayesmodels.regression.gaussian.group_algebra import (
    compute_effect_covariances,
    expand_determinant,
)
from bayesmodels.regression.gaussian.group_likelihood import GroupScales
from bayesmodels.regression.statistics.group_system import GroupSystem
from bayesmodels.runtime.arrays import TINY, Array


class LinearFunctions(NamedTuple):
    """Linear functions `x @ weights + z @ effects[group_indices]`. The index -1 is a new group."""

    x: Array
    z: Array
    group_indices: Array

    def take(self, rows: Array | slice) -> LinearFunctions:
        """Select some of the functions."""
        return LinearFunctions(self.x[rows], self.z[rows], self.group_indices[rows])


class Nodes(NamedTuple):
    """Weighted values of the scales, with the weights' mean and covariance root at each."""

    probabilities: Array
    scales: GroupScales
    means: Array
    roots: Array


class GroupEffects:
    """The conditional posterior of the effects. An extra last group has no rows."""

    def __init__(self, system: GroupSystem) -> None:
        rows, loadings = (np.concatenate([part, 0 * part[:1]]) for part in system.groups[:2])
        self._units, self._determinant_terms = system.units, expand_determinant(loadings)
        self._cross_products = loadings.mT @ rows  # Z'[X y] of each group

    def _multiply_covariances(self, root: Array, indices: Array, z: Array) -> Array:
        """Multiply each group's covariance over σ² by its z, with axes (effect, node, group)."""
        covariances = compute_effect_covariances(root, self._determinant_terms[:, indices])
        return np.einsum("ijsg,jg->isg", covariances, z.T.copy())

    def compute_moments(self, functions: LinearFunctions, nodes: Nodes) -> tuple[Array, Array]:
        """Compute the functions' means and variances, with axes (function, node)."""
        z, indices = functions.z * self._units, functions.group_indices
        cross_products = self._cross_products[indices]
        node_count, weight_count = nodes.means.shape
        # One product gives each function's value at the mean and along every axis of the root.
        axes = np.concatenate([nodes.means[:, None], nodes.roots.mT], axis=1)
        axes = axes.reshape(node_count * (weight_count + 1), weight_count)
        values = (axes @ functions.x.T).reshape(node_count, -1, len(z))
        variances = np.zeros((node_count, len(z)))
        for j, gain in enumerate(self._multiply_covariances(nodes.scales.root, indices, z)):
            values -= gain[:, None] * (axes @ cross_products[:, j, :-1].T).reshape(values.shape)
            values[:, 0] += gain * cross_products[:, j, -1]
            variances += gain * z[:, j]
        variances *= nodes.scales.sigma[:, None] ** 2
        variances += np.einsum("sir,sir->sr", values[:, 1:], values[:, 1:])
        return values[:, 0].T, np.maximum(variances, 0).T

    def compute_sum_moments(self, x: Array, z: Array, nodes: Nodes) -> tuple[Array, Array]:
        """Compute the moments of `x @ weights + (z * effects).sum()`; z has a row per group."""
        indices = np.flatnonzero(z.any(axis=1))
        z = z[indices] * self._units
        gains = np.moveaxis(self._multiply_covariances(nodes.scales.root, indices, z), 0, -1)
        explained = np.tensordot(gains, self._cross_products[indices])
        loadings = x - explained[:, :-1]
        variances = nodes.scales.sigma**2 * np.tensordot(gains, z)
        variances += (np.einsum("si,sij->sj", loadings, nodes.roots) ** 2).sum(axis=1)
        return (loadings * nodes.means).sum(axis=1) + explained[:, -1], variances

    def compute_effects(
        self, scales: GroupScales, weights: Array, noise: Array | None = None
    ) -> Array:
        """Compute the effects in the data's units, with axes (scales, group, effect).

        They are the means, or the draws that standard normal `noise` of that shape maps to.
        """
        covariances = compute_effect_covariances(scales.root, self._determinant_terms[:, :-1])
        cross_products = self._cross_products[:-1].transpose(1, 2, 0)
        scores = cross_products[:, -1:] - weights @ cross_products[:, :-1]
        effects = np.einsum("ijsg,jsg->isg", covariances, scores)
        for j, unit in enumerate([] if noise is None else np.moveaxis(noise, -1, 0)):
            # The Cholesky factor, a column at a time.
            np.maximum(covariances[0, 0], TINY, out=covariances[0, 0])
            column = covariances[:, 0] / np.sqrt(covariances[0, 0])
            effects[j:] += column * (unit * scales.sigma[:, None])
            covariances = covariances[1:, 1:] - column[1:, None] * column[1:]
        return np.moveaxis(effects * self._units[:, None, None], 0, -1)
