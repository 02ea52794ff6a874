"""Ranking of dependent rates by draws from their joint posterior."""

from collections.abc import Sequence

import numpy as np

from bayesmodels.distributions.arms import Joint
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.runtime.blocks import map_blocks, stack_blocks

_MAX_CELLS = 10_000_000
_MIN_DRAWS, _MAX_DRAWS = 2_000, 100_000


def count_draws(arm_count: int) -> int:
    """Return the number of draws that fits the budget of `_MAX_CELLS`."""
    return int(np.clip(_MAX_CELLS // arm_count, _MIN_DRAWS, _MAX_DRAWS))


def rank_arms(
    posterior: Joint,
    has_data: Array,
    baseline: int,
    levels: Sequence[float],
    higher_is_better: bool,
) -> tuple[Array, Array, Array, Array]:
    """Estimate each arm's `prob_best`, expected loss, and quantiles of lift and of rank."""
    arm_count, size = int(has_data.sum()), count_draws(has_data.size)
    rates, ranks = np.empty((arm_count, size)), np.empty((arm_count, size), dtype=np.int32)

    def rank_block(draws: slice) -> Array:
        rng = np.random.default_rng(draws.start)
        drawn = posterior.draw(draws.stop - draws.start, rng)[:, has_data]
        scores = drawn if higher_is_better else -drawn
        shuffled = rng.permutation(arm_count)  # draws that round to 0 or 1 tie
        order = shuffled[np.argsort(-scores[:, shuffled], axis=1)]
        np.put_along_axis(ranks[:, draws].T, order, np.arange(1, arm_count + 1), axis=1)
        rates[:, draws] = drawn.T
        highest = scores.max(axis=1, keepdims=True)
        wins = scores == highest
        return np.array([wins / wins.sum(axis=1, keepdims=True), highest - scores]).sum(axis=1)

    def compute_quantiles(arms: slice) -> Array:
        ratios = np.maximum(rates[arms], TINY) / np.maximum(rates[baseline], TINY)
        results = [
            np.quantile(x, levels, axis=1, method="inverted_cdf") for x in (ratios, ranks[arms])
        ]
        return np.transpose(results, (2, 0, 1))

    prob_best, loss = np.sum(list(map_blocks(rank_block, size, has_data.size)), axis=0) / size
    quantiles = stack_blocks(compute_quantiles, (arm_count, 2, len(levels)), size)
    return prob_best, loss, quantiles[:, 0] - 1, quantiles[:, 1].astype(int)
