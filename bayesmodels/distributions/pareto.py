"""The Pareto k diagnostic of importance ratios, for many sets of ratios at once."""

import numpy as np
from scipy import special

from bayesmodels.runtime.arrays import Array

_PRIOR_COUNT, _PRIOR_K = 10, 0.5  # the regularization of Vehtari et al. (2024)


@np.errstate(all="ignore")
def estimate_pareto_k(log_ratios: Array) -> Array:
    """Fit a generalized Pareto tail to each column, by Zhang and Stephens' (2009) method.

    ArviZ fits one column at a time, which takes minutes on a tall table. The result is 0 for a
    column whose tail is constant.
    """
    tail_count = int(min(len(log_ratios) / 5, 3 * np.sqrt(len(log_ratios))))
    tail = np.sort(log_ratios.T, axis=1)[:, -tail_count - 1 :]
    excess = np.exp(tail[:, 1:] - tail[:, -1:]) - np.exp(tail[:, :1] - tail[:, -1:])
    excess = (excess / excess[:, -1:]).astype(np.float32)
    grid_size = 30 + int(np.sqrt(tail_count))
    grid = 1 - np.sqrt(grid_size / (np.arange(grid_size, dtype=np.float32) + 0.5))
    thetas = 1 + grid / (3 * excess[:, int(tail_count / 4 + 0.5) - 1, None])
    shapes = np.log(1 - thetas[..., None] * excess[:, None]).mean(axis=2)
    profile = tail_count * (np.log(-thetas / shapes) - shapes - 1)
    theta = (special.softmax(np.nan_to_num(profile, nan=-np.inf), axis=1) * thetas).sum(axis=1)
    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return np.nan_to_num(
        (tail_count * shape + _PRIOR_COUNT * _PRIOR_K) / (tail_count + _PRIOR_COUNT)
    )
