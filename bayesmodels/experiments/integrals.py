"""Comparison of independent arms by deterministic integration."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from bayesmodels.distributions.smooth import ScaledT, Smooth, SmoothRate, create_quadrature_rule
from bayesmodels.runtime.arrays import Array

type Transform = Callable[[Array], Array]

_TINY = np.finfo(float).tiny


def _find_shared_knots(arms: Sequence[Smooth], higher_is_better: bool) -> Array:
    """Find knots that resolve every arm, over the range of the best value."""
    extreme = max if higher_is_better else min
    knots = np.array([extreme(arm.knots[end] for arm in arms) for end in (0, -1)])
    while True:
        is_unresolved = np.any([np.diff(arm.knots.searchsorted(knots)) > 1 for arm in arms], axis=0)
        refined = np.union1d(knots, ((knots[:-1] + knots[1:]) / 2)[is_unresolved])
        if refined.size == knots.size:
            return knots
        knots = refined


def compute_win_masses(masses: Array, cdfs: Array, higher_is_better: bool) -> Array:
    """Compute the probability that an arm (axis 0) is at a node and beats all the others."""
    prob_beaten = np.maximum(cdfs if higher_is_better else 1 - cdfs, _TINY)
    return masses * (prob_beaten.prod(axis=0) / prob_beaten)


def compute_best(arms: Sequence[Smooth], higher_is_better: bool) -> tuple[Array, Array]:
    """Compute each arm's probability of being the best, and its expected loss."""
    nodes, weights = map(
        np.ravel, create_quadrature_rule(_find_shared_knots(arms, higher_is_better))
    )
    masses, cdfs = weights * [arm.pdf(nodes) for arm in arms], [arm.cdf(nodes) for arm in arms]
    wins = compute_win_masses(masses, np.array(cdfs), higher_is_better)
    wins /= wins.sum()
    means, prob_best = np.array([arm.mean for arm in arms]), wins.sum(axis=1)
    origin = means[prob_best.argmax()]  # avoids cancellation under a large common offset
    losses = wins.sum(axis=0) @ (arms[0].to_variable(nodes) - origin) - (means - origin)
    return prob_best, np.maximum(losses if higher_is_better else -losses, 0)


def _integrate_cdf(arm: Smooth, baseline: Smooth, forward: Transform, inverse: Transform) -> float:
    """Integrate P(arm <= forward(baseline)) on panels that resolve both distributions."""
    low, high = baseline.knots[[0, -1]]
    nodes, weights = create_quadrature_rule(
        np.union1d(baseline.knots, inverse(arm.knots).clip(low, high))
    )
    masses = weights * baseline.pdf(nodes)
    return float((masses * arm.cdf(forward(nodes))).sum() / masses.sum())


def _invert_cdf(cdf: Callable[[float], float], bounds: Array, levels: Sequence[float]) -> Array:
    def compute_normal_score(probability: float) -> float:  # nearly linear, so Brent is fast
        return special.ndtri(np.clip(probability, 1e-13, 1 - 1e-13))

    def compute_residual(x: float, target: float) -> float:
        return compute_normal_score(cached(x)) - target

    low, high, cached = bounds.min(), bounds.max(), functools.cache(cdf)
    tolerance = 1e-10 * min(high - low, 1)
    return np.array(
        [
            optimize.brentq(
                compute_residual, low, high, (compute_normal_score(q),), tolerance, maxiter=500
            )
            for q in levels
        ]
    )


def compute_rate_lifts(arm: SmoothRate, baseline: SmoothRate, levels: Sequence[float]) -> Array:
    """Compute quantiles of arm / baseline - 1."""

    def cdf(log_ratio: float) -> float:
        return _integrate_cdf(
            arm,
            baseline,
            lambda t: arm.scale_variable(t, log_ratio),
            lambda t: arm.scale_variable(t, -log_ratio),
        )

    bounds = arm.find_log_range(min(levels) / 4) - baseline.find_log_range(min(levels) / 4)[::-1]
    with np.errstate(over="ignore"):
        return np.expm1(_invert_cdf(cdf, bounds, levels))


def _find_bounds(arm: ScaledT, baseline: ScaledT, levels: Sequence[float]) -> tuple[Array, Array]:
    """Find a range of each, jointly exceeded with half the probability of either tail."""
    tail = min(levels) / 8
    tail_levels = np.array([tail, 1 - tail])
    return arm.ppf(tail_levels)[:, None], baseline.ppf(tail_levels)


def compute_differences(arm: ScaledT, baseline: ScaledT, levels: Sequence[float]) -> Array:
    """Compute the mean and the symmetric interval of arm - baseline."""

    def cdf(difference: float) -> float:
        return _integrate_cdf(arm, baseline, lambda t: t + difference, lambda t: t - difference)

    center, tail = arm.mean - baseline.mean, min(levels)
    (lower,) = _invert_cdf(cdf, np.subtract(*_find_bounds(arm, baseline, levels)), [tail])
    return np.array([center, lower, 2 * center - lower])


def compute_mean_lifts(arm: ScaledT, baseline: ScaledT, levels: Sequence[float]) -> Array:
    """Compute quantiles of arm / baseline - 1, for a baseline that is almost surely positive."""

    def cdf(ratio: float) -> float:
        return _integrate_cdf(arm, baseline, lambda t: t * ratio, lambda t: t / (ratio or 1))

    return _invert_cdf(cdf, np.divide(*_find_bounds(arm, baseline, levels)), levels) - 1
