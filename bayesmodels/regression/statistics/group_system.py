"""The generalized least-squares system that a multilevel regression's rows reduce to."""

import functools
from typing import NamedTuple

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.triangular import triangularize
from bayesmodels.regression.statistics.group_scatter import GroupScatter
from bayesmodels.regression.statistics.least_squares import LeastSquares, project_target
from bayesmodels.runtime.arrays import ROUNDING, Array

_EXACT_FIT_TOLERANCE = 1e-9
_NO_POOLING_RATIO = 1e4  # an `InitialScales.ratios` entry at which shrinkage is negligible
_MOMENT_ITERATIONS = 3


class GroupBlocks(NamedTuple):
    """Independent blocks with one observation for each of a group's effects.

    In each, `rows @ [-weights, 1] = loadings @ effects + Normal(0, σ)`. The weights are the
    fixed-effect coefficients, the effects are the group's random effects, and the loadings are
    their design matrix. The last column of `rows` is the response.

    Attributes
    ----------
    rows
        Shape (blocks, effects, weights + 1).
    loadings
        Upper triangular, with shape (blocks, effects, effects).
    counts
        The number of groups that each block represents.
    """

    rows: Array
    loadings: Array
    counts: Array


class InitialScales(NamedTuple):
    """Initial values for the optimizer: σ, and each effect's sd / σ in `GroupSystem.units`."""

    sigma: float
    ratios: Array


def find_run_starts(loadings: Array) -> Array:
    """Find the first index of each run of blocks with equal loadings."""
    return np.flatnonzero(np.append(True, np.diff(loadings, axis=0).any(axis=(1, 2))))


def _merge_equal_blocks(groups: GroupBlocks) -> GroupBlocks:
    """Replace the rows of groups with equal loadings by the triangular factor of their scatter."""
    group_count, effect_count, width = groups.rows.shape
    order = np.lexsort(groups.loadings.reshape(group_count, -1).T)
    starts = find_run_starts(groups.loadings[order])
    lengths, max_rank = np.diff(starts, append=group_count), effect_count * width
    rows, counts = groups.rows[order], groups.counts[order]
    for start, length in zip(starts[lengths > max_rank], lengths[lengths > max_rank], strict=True):
        run, selected = slice(start, start + length), slice(start, start + max_rank)
        factor = triangularize(rows[run].reshape(length, max_rank).copy())
        rows[selected] = factor.reshape(max_rank, effect_count, width)
        counts[selected] = counts[run].sum() / max_rank
    is_selected = np.arange(group_count) - np.repeat(starts, lengths) < max_rank
    return GroupBlocks(rows[is_selected], groups.loadings[order[is_selected]], counts[is_selected])


class GroupSystem:
    """A multilevel regression's data as `GroupBlocks`.

    The weights are parameterized as in `pooled`, the least-squares problem that ignores the groups.
    A group's effects are its intercept at z = `origin`, then its slope on z, where z is the
    predictor whose slope varies by group, if there is one.

    Attributes
    ----------
    units
        Each effect's unit: its standard error in an average group at σ = 1.
    groups
        A block for each group: its mean, then its slope.
    blocks
        The fewest blocks with the same likelihood. The first `between_count` come from `groups`.
        The others hold the scatter within groups, and have no loadings.
    measured_counts
        For each effect, the number of groups whose data identify it (a nonzero diagonal loading).
    """

    def __init__(self, scatter: GroupScatter, pooled: LeastSquares, origin: float) -> None:
        self.scatter, self.pooled, self.origin, self.row_count = scatter, pooled, origin, pooled.n
        self.effect_count = k = scatter.slope_count + 1
        self.group_count, sqrt_n = int(np.count_nonzero(scatter.n)), np.sqrt(scatter.n)
        padding = [(0, 0), (int(pooled.centering.origin is not None), 0)]  # for the intercept
        means = pooled.centering.transform(scatter.means[:, k - 1 : -1])
        rows = [sqrt_n[:, None] * np.column_stack([means, scatter.means[:, -1]])]
        loadings = np.zeros((sqrt_n.size, k, k))
        loadings[:, 0, 0] = sqrt_n
        if scatter.slopes is not None:
            rows.append(np.pad(scatter.slopes[:, 1:], padding))
            loadings[:, 0, 1] = sqrt_n * (scatter.means[:, 0] - origin)
            loadings[:, 1, 1] = scatter.slopes[:, 0]
        self.units = np.sqrt(self.group_count) / np.hypot.reduce(loadings.reshape(-1, k))
        self.groups = GroupBlocks(np.stack(rows, axis=1), loadings * self.units, np.sign(sqrt_n))
        self.measured_counts = np.count_nonzero(loadings.diagonal(axis1=1, axis2=2), axis=0)

        self._within = np.pad(scatter.within[:, k - 1 :], padding)
        merged = _merge_equal_blocks(self.groups)
        zeros = (np.zeros((len(self._within), *part.shape[1:])) for part in merged)
        self.blocks = GroupBlocks(*map(np.concatenate, zip(merged, zeros, strict=True)))
        self.between_count = len(merged.rows)
        self.blocks.rows[self.between_count :, 0] = self._within

    @functools.cached_property
    def within_sd(self) -> float | None:
        """σ by least squares within groups, or None if no degree of freedom is left."""
        projection = project_target(self._within, self.pooled.rounding)
        scatter = self.pooled.scatter
        if (df := self.row_count - self.measured_counts.sum() - projection.rank) < 0.5:
            return None
        sd = projection.residual_norm / np.sqrt(df)
        rounding = _EXACT_FIT_TOLERANCE * scatter.compute_sds(centered=True) + ROUNDING * abs(
            scatter.means
        )
        if sd <= rounding[-1] * self.pooled.noise_unit:
            raise UndefinedError(
                "Within each group y is constant, or an exact function of the columns, so sigma "
                "would be 0. Keep one row for each group, set noise_scale, or pass standard_error."
            )
        return float(sd)

    def whiten_rows(self, scales: InitialScales) -> Array:
        """Make the blocks' rows independent with unit variance, by the Gram-Schmidt process."""
        rows, loadings, _ = self.blocks
        k, noise = self.effect_count, np.broadcast_to(np.eye(self.effect_count), loadings.shape)
        augmented = np.concatenate([loadings * scales.ratios, noise, rows / scales.sigma], axis=-1)
        roots = augmented[..., : 2 * k]  # a view of each block's covariance root
        for j in range(k):
            augmented[:, j] /= np.sqrt(np.einsum("bi,bi->b", roots[:, j], roots[:, j]))[:, None]
            covariances = np.einsum("bri,bi->br", roots[:, j + 1 :], roots[:, j])
            augmented[:, j + 1 :] -= covariances[..., None] * augmented[:, j, None]
        return augmented[..., 2 * k :]

    def solve_weights(self, scales: InitialScales, prior_rows: Array) -> tuple[Array, Array]:
        """Compute the weights' posterior mean given `scales`, and a root of their covariance.

        `prior_rows` is the weights' normal prior as whitened pseudo-observations.
        """
        rows = self.whiten_rows(scales).reshape(-1, prior_rows.shape[1])
        factor = triangularize(np.vstack([rows, prior_rows]))[: prior_rows.shape[1] - 1]
        root = np.linalg.inv(factor[:, :-1])
        return root @ factor[:, -1], root

    def estimate_scales(self, prior_rows: Array, noise: float | None) -> list[InitialScales]:
        """Estimate the scales by the method of moments, from strong pooling and from no pooling.

        `noise` is σ if it is known. The two estimates differ where the group effects can replace
        weights that the prior shrinks; otherwise only the first is returned.
        """
        y_sd = self.pooled.scatter.compute_sds(centered=True)[-1] or 1.0
        sigma = noise or self.within_sd or y_sd * self.pooled.noise_unit / np.sqrt(2)
        min_ratio = (2 / self.group_count) ** 0.25 / 2  # the smallest distinguishable from 0
        squared_loadings = (self.groups.loadings.diagonal(axis1=1, axis2=2) ** 2).sum(axis=0)
        between_rows, results = self.blocks.rows[: self.between_count], []
        for ratio in (1.0, _NO_POOLING_RATIO):
            scales = InitialScales(sigma, np.full(self.effect_count, ratio))
            for _ in range(_MOMENT_ITERATIONS):
                weights = np.append(-self.solve_weights(scales, prior_rows)[0], 1)
                excess = ((between_rows @ weights / sigma) ** 2).sum(axis=0) - self.measured_counts
                variances = excess / np.maximum(squared_loadings, ROUNDING)
                scales = InitialScales(sigma, np.sqrt(np.maximum(variances, min_ratio**2)))
            results.append(scales)
        distance = np.abs(np.arcsinh(results[0].ratios) - np.arcsinh(results[1].ratios)).max()
        return results if distance > 1 else results[:1]
