"""The joint likelihood of the classes and the features, which ArviZ's power scaling needs."""

import numpy as np
from scipy import special

from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES, Parts
from bayesmodels.runtime.arrays import TINY, Array, Values


def compute_joint_log_likelihood(parts: Parts, draws: Values) -> Array:
    """Compute log p(X, y | parameters) of the fitted rows up to a constant, by chain and draw."""

    def sum_logs(counts: Array, probabilities: Array) -> Array:
        return np.tensordot(np.log(np.maximum(probabilities, TINY)), counts, counts.ndim)

    total = np.zeros(next(iter(draws.values())).shape[:2])
    if parts.classes.constant is None:
        total += sum_logs(parts.classes.counts, draws["class_prob"])
    if parts.levels.positions.size:
        total += sum_logs(parts.levels.tables.counts, draws["level_prob"])
    if parts.words.positions.size:
        total += sum_logs(parts.words.counts, draws["word_prob"])
    if parts.flags.positions.size:
        total += sum_logs(parts.flags.counts[..., 0], draws["flag_prob"])
        total += sum_logs(parts.flags.counts[..., 1], 1 - draws["flag_prob"])
    if parts.numbers.positions.size:
        moments, (mean, variance) = parts.numbers.moments, map(draws.__getitem__, NORMAL_VARIABLES)
        squares = moments.squares + moments.size * (moments.mean - mean) ** 2
        total -= (moments.size * np.log(variance) + squares / variance).sum(axis=(2, 3)) / 2
    return total


def distribute_feature_likelihood(conditional: Array, joint: Array) -> Array:
    """Add an equal fraction of log p(X | parameters) to each row's log p(y | x, parameters).

    ArviZ reads one array for two purposes. `psense` scales its sum over the rows, which must be
    the joint log likelihood, up to a constant. `loo` estimates each row's predictive density by
    the harmonic mean over the draws, which a constant for each row keeps at that of `conditional`.

    Parameters
    ----------
    conditional : ndarray of shape (chain, draw, row)
        The log probability of each row's class given its features.
    joint : ndarray of shape (chain, draw)
        The joint log likelihood of the same rows.
    """
    features = joint - conditional.sum(axis=2)
    pointwise = conditional + (features - features.mean())[..., None] / conditional.shape[2]
    log_weight_sums = [special.logsumexp(-logs, axis=(0, 1)) for logs in (pointwise, conditional)]
    return pointwise + (log_weight_sums[0] - log_weight_sums[1])
