"""Decisions for an amount that is 0 with a positive probability, and continuous otherwise."""

from typing import Any

import numpy as np

from bayesmodels import decisions
from bayesmodels.core.target import Loss
from bayesmodels.runtime.arrays import TINY, Array


class _PositivePart:
    """A predictive distribution, given that y is not 0."""

    def __init__(self, predictive: Any) -> None:
        self._predictive, self.zero_probability = predictive, predictive.cdf(0.0)

    def ppf(self, q: Array | float) -> Array:
        return self._predictive.ppf(q + (1 - q) * self.zero_probability)

    def pdf(self, x: Array) -> Array:
        return self._predictive.pdf(np.maximum(x, TINY))


def choose_best_amount(predictive: Any, loss: Loss) -> Array:
    """Return each row's prediction of lowest expected loss, which may be 0."""
    if not callable(loss) or isinstance(loss, decisions.Pinball):
        return decisions.compute_best_prediction(predictive, loss)
    positive: Any = _PositivePart(predictive)
    odds = positive.zero_probability / (1 - positive.zero_probability)

    def compute_loss(action: Array, y: Array) -> Array:
        return loss(action, y) + odds * loss(action, 0 * y)

    best = decisions.compute_best_prediction(positive, compute_loss)
    # The search can miss an isolated minimum at 0, so the quantiles compare its result with that.
    outcomes = positive.ppf(
        (np.arange(decisions.OUTCOME_POINTS)[:, None] + 0.5) / decisions.OUTCOME_POINTS
    )
    risks = [np.mean(compute_loss(action, outcomes), axis=0) for action in (0 * best, best)]
    return np.where(risks[0] < risks[1], 0, best)
