"""The lasso's default Laplace scales, learned from the rows by empirical Bayes.

One scale cannot both leave a large coefficient unshrunk and shrink many null ones. So the columns
form two groups: the selected ones get a weakly informative prior, and the others share one scale.
The groups and that scale maximize the evidence of a Gaussian model with the same variances.
"""

import numpy as np
from scipy import linalg, special

from bayesmodels.regression.priors.default_scales import (
    WEAK_SDS,
    Standardization,
    compute_inflations,
)
from bayesmodels.regression.priors.linear import RegressionPrior
from bayesmodels.regression.protocols import Settings
from bayesmodels.runtime.arrays import Array

_RANK_TOLERANCE = 1e-10
_MIN_SIGMA = 1e-12
_LOG_RATIO_STEP = 0.5
_MAX_SIGNAL_TO_NOISE = 100.0


def fill_laplace_scales(
    prior: RegressionPrior, _settings: Settings, standardization: Standardization
) -> RegressionPrior:
    """Fill in the unspecified coefficient scales."""
    n, sigma = standardization.scatter.n, prior.noise.fixed_sigma
    df = max(n - standardization.centered, 1)

    def compute_scales(columns: Array, target: Array, rounding: Array, y_unit: float) -> Array:
        table = np.pad(np.column_stack([columns, target]), [(0, 1), (0, 0)]) * np.sqrt(n)
        selected, shared_sd = _select_columns(table, df, sigma and sigma / y_unit)
        scales = np.full(columns.shape[1], shared_sd / np.sqrt(2))
        if selected.size:
            scales[selected] = WEAK_SDS * compute_inflations(
                columns[:, selected], rounding[selected]
            )
        return scales

    scales = standardization.compute_scales(compute_scales, prior.coef_mean)
    return prior.fill_scales(scales, is_shrinkage=True)


def _select_columns(table: Array, df: float, known_sigma: float | None) -> tuple[Array, float]:
    """Return the indices of the selected columns of [X y], and the prior sd of the others."""
    column_count = table.shape[1] - 1
    left, singular, right = linalg.svd(table[:, :-1])
    singular *= singular > _RANK_TOLERANCE * singular[0]
    table, singular = left.T @ table, np.pad(singular, (0, len(table) - singular.size))
    rank = int(np.count_nonzero(singular))
    max_count = int(min(rank, df - 1 if column_count < df else df / 2))
    # Forward selection misses columns that predict y only jointly, such as a start and an end.
    inverse = right[:rank].T / singular[:rank]
    t_values = np.abs(inverse @ table[:rank, -1]) / np.linalg.norm(inverse, axis=1)
    orders = _select_forward(table, max_count), np.argsort(-t_values, kind="stable")[:max_count]
    # The shared sd is at least about one standard error, so that no interval collapses.
    min_log_ratio = -0.5 * np.log(2 * (df + column_count))
    max_log_ratio = np.log(_MAX_SIGNAL_TO_NOISE / min(known_sigma or 1, 1))
    candidates = []
    for ratio in np.exp(np.arange(min_log_ratio, max_log_ratio, _LOG_RATIO_STEP)):
        row_sds = np.hypot(1, ratio * singular)  # `ratio` is the shared sd over σ
        log_weight = -np.log(row_sds).sum() - 0.5 * np.log1p(column_count * ratio**2)
        for order in orders:
            whitened = table[:, [*order, -1]] / row_sds[:, None]
            scores, sigmas = _compute_nested_evidence(whitened, df, known_sigma)
            counts = np.arange(scores.size)
            scores += special.betaln(counts + 1, column_count - counts + 1)  # a uniform count
            best = scores.argmax()
            candidates.append((scores[best] + log_weight, order[:best], ratio * sigmas[best]))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _select_forward(table: Array, max_count: int) -> Array:
    """Return column indices of [X y] in the order of forward selection."""
    residuals, order = table.copy(), []
    min_length = _RANK_TOLERANCE * np.linalg.norm(table[:, :-1], axis=0).max()
    for _ in range(max_count):
        lengths = np.linalg.norm(residuals[:, :-1], axis=0)
        if not (indices := np.flatnonzero(lengths > min_length)).size:
            break
        best = indices[(np.abs(residuals[:, -1] @ residuals)[indices] / lengths[indices]).argmax()]
        direction = residuals[:, best] / lengths[best]
        residuals -= np.outer(direction, direction @ residuals)
        order.append(best)
    return np.array(order, dtype=int)


def _compute_nested_evidence(
    table: Array, df: float, known_sigma: float | None
) -> tuple[Array, Array]:
    """Compute the log evidence and σ of y on the first 0, 1, 2... columns, under a wide prior."""
    squares = np.linalg.qr(table, mode="r")[:, -1] ** 2
    residual_sums = np.cumsum(squares[::-1])[::-1] + df * _MIN_SIGMA**2
    counts, variance = np.arange(squares.size), (known_sigma or 0) ** 2
    residual_df = df - counts
    log_prior = -counts / 2 * np.log(2 * np.pi * (residual_sums[0] + variance))
    if known_sigma:
        deviance = residual_sums / variance + residual_df * np.log(2 * np.pi * variance)
        return log_prior - deviance / 2, np.full(counts.size, known_sigma)
    deviance = residual_df * np.log(np.pi * residual_sums) - 2 * special.gammaln(residual_df / 2)
    return log_prior - deviance / 2, np.sqrt(residual_sums / residual_df)
