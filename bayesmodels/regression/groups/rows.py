"""The log likelihood at many draws, summed over blocks of rows that fit in the cache."""

import dataclasses

import numpy as np

from bayesmodels.regression.groups.model import GroupModel
from bayesmodels.regression.laplace.batches import cast_to_float32
from bayesmodels.runtime.arrays import Array

_MIN_BLOCK_ROWS = 2048


class RowBlocks:
    """The rows of a model in `dtype`. The blocks' sums are added in float64.

    The methods take points and effects with the draw on the first axis.
    """

    def __init__(self, model: GroupModel, dtype: type[np.floating]) -> None:
        self._model, self._dtype, design = model, dtype, model.design
        likelihood = cast_to_float32(model.likelihood) if dtype is np.float32 else model.likelihood
        design = dataclasses.replace(design, z=design.z.astype(dtype))
        step = max(_MIN_BLOCK_ROWS, 2 * design.effect_count)  # a block's gradient has every effect
        self._blocks = [
            dataclasses.replace(model, likelihood=likelihood.take(rows), design=design.take(rows))
            for rows in (slice(start, start + step) for start in range(0, design.z.shape[1], step))
        ]

    def _cast(self, points: Array, effects: Array) -> tuple[Array, Array]:
        return points.astype(self._dtype), np.asfortranarray(effects, self._dtype)

    def compute_log_likelihoods(self, points: Array, effects: Array) -> Array:
        """Return the log likelihood of each draw."""
        totals = np.zeros(len(points)) + self._model.likelihood.sum_log_normalizer(points)
        points, effects = self._cast(points, effects)
        for block in self._blocks:
            totals += block.sum_log_kernel(points, block.add_effects(points, effects))
        return totals

    def compute_gradients(self, points: Array, effects: Array) -> tuple[Array, Array]:
        """Return its gradients by the effects and by the fixed weights of η."""
        by_effects = np.zeros(effects.shape)
        by_weights = np.zeros((len(points), self._model.weight_count))
        points, effects = self._cast(points, effects)
        for block in self._blocks:
            scores = block.compute_scores(points, block.add_effects(points, effects))
            by_effects += (block.design.transposed @ scores.T).T
            by_weights += scores @ block.fixed
        return by_effects, by_weights
