"""Log likelihoods that may be infinite, and the class probabilities that follow from them."""

from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array

_SHORT_ROW = 32


class Scores(NamedTuple):
    """Log likelihoods by row and class, as `log + order * log ε` for a vanishing smoothing ε.

    `order` is None if the plug-in estimate has no zeros. It breaks the tie between classes that all
    give a row likelihood 0.
    """

    log: Array
    order: Array | None = None

    def add(self, other: Scores) -> Scores:
        """Add the scores of an independent part."""
        orders = [part.order for part in (self, other) if part.order is not None]
        return Scores(self.log + other.log, sum(orders[1:], orders[0]) if orders else None)

    def subtract(self, other: Scores) -> Scores:
        """Return the log ratio to other scores of the same part."""
        if self.order is None or other.order is None:
            return Scores(self.log - other.log)
        return Scores(self.log - other.log, np.subtract(self.order, other.order, dtype=float))

    def compute_limit(self) -> Array:
        """Return the scores at ε = 0, which may be infinite."""
        if self.order is None:
            return self.log
        return np.where(self.order == 0, self.log, np.copysign(np.inf, -self.order))

    def compute_relative_limit(self) -> Array:
        """Return the limit at ε = 0, up to a constant in each row."""
        if self.order is None:
            return self.log
        order = np.broadcast_to(self.order, self.log.shape)
        return np.where(order > order.min(axis=1, keepdims=True), -np.inf, self.log)


def remove_padding(scores: Array, class_count: int) -> Array:
    """Drop the SIMD padding, and use the memory order in which `normalize_scores` is fastest."""
    unpadded_scores = scores[:, :class_count]
    return np.asfortranarray(unpadded_scores) if class_count < _SHORT_ROW else unpadded_scores


def _validate_finite(max_scores: Array) -> Array:
    if not np.isfinite(max_scores).all():
        raise ValueError("A row holds a number too large to score. Check X for a wrong value.")
    return max_scores


def find_best_classes(scores: Array) -> Array:
    """Return the index of each row's highest log joint score."""
    best = scores.argmax(axis=1)
    _validate_finite(scores[np.arange(best.size), best])
    return best


def normalize_scores(scores: Array, *, log: bool) -> Array:
    """Convert log joint scores to class probabilities, or to their logs, in place."""
    # NumPy reduces along a short last axis many times slower than across it.
    by_class = (
        np.ascontiguousarray(scores.T) if scores.shape[1] < _SHORT_ROW < len(scores) else scores.T
    )
    by_class -= _validate_finite(by_class.max(axis=0))
    if not log:
        np.exp(by_class, out=by_class)
        by_class /= by_class.sum(axis=0)
        return by_class.T
    # Keep the best class's small distance from certainty, which log(1 + x) would round away.
    is_best = by_class == 0
    by_class -= np.log1p((np.exp(by_class) * ~is_best).sum(axis=0) + (is_best.sum(axis=0) - 1))
    return by_class.T
