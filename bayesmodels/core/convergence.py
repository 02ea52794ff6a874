"""R-hat and effective sample size as in ArviZ (Vehtari et al. 2021), vectorised over parameters.

Every `sample` needs them, and importing ArviZ would take many times as long as NUTS.
"""

import functools

import numpy as np
from scipy import special

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks

_MIN_DRAWS = 4


def _split_chains(draws: Array) -> Array:
    """Reshape axes (chain, draw, parameter) to (parameter, half chain, draw)."""
    half, series = draws.shape[1] // 2, draws.transpose(2, 0, 1)
    halves = np.empty((len(series), 2 * len(draws), half))  # in C order, unlike `series`
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1, out=halves)


@functools.lru_cache(maxsize=4)
def _compute_scores(draw_count: int) -> Array:
    """Return the normal quantile of each rank and half rank, by twice its zero-based value."""
    return special.ndtri((np.arange(2, 2 * draw_count + 1) / 2 - 3 / 8) / (draw_count + 1 / 4))


def _assign_scores(ascending: Array, flat_indices: Array) -> Array:
    """Return the normal quantiles of sorted rows, at `flat_indices`. Ties get their mean rank."""
    draw_count, result = ascending.shape[1], np.empty(ascending.size)
    scores = _compute_scores(draw_count)
    result[flat_indices] = scores[::2]
    is_repeat = np.zeros(ascending.shape, bool)
    np.equal(ascending[:, 1:], ascending[:, :-1], out=is_repeat[:, 1:])
    if (repeats := np.flatnonzero(is_repeat)).size:
        starts = np.flatnonzero(np.diff(repeats, prepend=-1) > 1)
        counts, firsts = np.diff(starts, append=repeats.size), repeats[starts] - 1
        tied_scores = scores[2 * (firsts % draw_count) + counts]
        result[flat_indices.ravel()[firsts]] = tied_scores
        result[flat_indices.ravel()[repeats]] = tied_scores.repeat(counts)
    return result


def _rank_normalize(halves: Array) -> tuple[Array, Array]:
    """Convert to normal quantiles the ranks of the draws, and of their distances to the median."""
    series = halves.reshape(len(halves), -1)
    offsets, middle = series.shape[1] * np.arange(len(series))[:, None], series.shape[1] // 2
    indices = series.argsort() + offsets
    ascending = series.take(indices)
    distances = np.abs(ascending - ascending[:, middle - 1 : middle + 1].mean(1, keepdims=True))
    order = distances.argsort(kind="stable") + offsets  # merges two runs, in linear time
    bulk = _assign_scores(ascending, indices).reshape(halves.shape)
    tail = _assign_scores(distances.take(order), indices.take(order)).reshape(halves.shape)
    is_missing = np.isnan(ascending[:, -1])
    bulk[is_missing] = tail[is_missing] = np.nan
    return bulk, tail


def _center_chains(halves: Array) -> tuple[Array, Array, Array]:
    """Return the deviations, their variance, and the total that adds the between-chain variance."""
    _, chain_count, draw_count = halves.shape
    means = halves.mean(axis=2)
    deviations = halves - means[..., None]
    within = np.einsum("ijk,ijk->i", deviations, deviations) / (chain_count * (draw_count - 1))
    return deviations, within, within * (1 - 1 / draw_count) + means.var(axis=1, ddof=1)


def _compute_rhat(halves: Array) -> Array:
    _, within, total = _center_chains(halves)
    return np.sqrt(total / within)


def _compute_ess(halves: Array) -> Array:
    """Compute the ESS by Geyer's initial monotone sequence of paired autocorrelations."""
    _, chain_count, draw_count = halves.shape
    deviations, *variances = _center_chains(halves)
    parts = np.fft.rfft(deviations, 2 * draw_count).view(float)
    squares = np.einsum("ijk,ijk->ik", parts, parts)
    covariances = np.fft.irfft(squares[:, ::2] + squares[:, 1::2]) / (chain_count * draw_count)
    within, total = (variance[:, None] for variance in variances)
    correlations = 1 - (within - covariances[:, : 2 * max((draw_count - 1) // 2, 1)]) / total
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    is_summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    autocorrelation_time = (
        2 * np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=is_summed) - 1
    )
    first_omitted = np.arange(len(pairs)), is_summed.sum(axis=1)
    autocorrelation_time += np.maximum(
        correlations[:, ::2][first_omitted], np.where(pairs[first_omitted] < 0, 0, -np.inf)
    )
    size = (
        chain_count
        * draw_count
        / np.maximum(autocorrelation_time, 1 / np.log10(chain_count * draw_count))
    )
    return np.select([total[:, 0] > 0, total[:, 0] == 0], [size, chain_count * draw_count], np.nan)


@np.errstate(all="ignore")
def compute_ess(draws: Array) -> float:
    """Compute the ESS of the mean of one parameter's draws, with axes (chain, draw)."""
    return (
        np.nan
        if draws.shape[1] < _MIN_DRAWS
        else float(_compute_ess(_split_chains(draws[..., None]))[0])
    )


@np.errstate(all="ignore")
def compute_rhat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Compute rank R-hat (NaN for one chain) and bulk ESS from axes (chain, draw, parameter)."""
    rhat, size = np.full((2, draws.shape[2]), np.nan)

    def compute_block(parameters: slice) -> Array:
        bulk, tail = _rank_normalize(_split_chains(draws[..., parameters]))
        return np.column_stack(
            [np.fmax(_compute_rhat(bulk), _compute_rhat(tail)), _compute_ess(bulk)]
        )

    if draws.shape[1] >= _MIN_DRAWS:
        rhat, size = stack_blocks(compute_block, (size.size, 2), 8 * draws[..., :1].size).T
    return rhat if len(draws) > 1 else np.full_like(rhat, np.nan), size
