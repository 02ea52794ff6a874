"""A reparameterization of any number of concatenated simplexes.

Each cell has a positive size, and its probability is its fraction of the simplex's total. The
totals are auxiliary variables, whose density makes the cells nearly independent. A size is a
squared softplus: quadratic for large coordinates and exponential for negative ones, so that the
curvature is moderate for any count from 0 to 1e12.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesmodels.engine.problem import Tensor
from bayesmodels.runtime.arrays import Array

_PINNED = -1e4  # a log size whose exp is exactly 0


class Cells(NamedTuple):
    """The prior concentration, the count and the simplex index of each cell."""

    alpha: Array
    counts: Array
    simplex: Array

    @classmethod
    def from_counts(
        cls, alpha: float | Array, counts: Array, sizes: list[int] | Array | None = None
    ) -> Cells:
        """Create from counts whose last axis holds simplexes of `sizes`, or one if it is None."""
        sizes = np.tile(
            counts.shape[-1:] if sizes is None else sizes, counts.size // counts.shape[-1]
        )
        simplex = np.repeat(np.arange(sizes.size), sizes).reshape(counts.shape)
        return cls(np.broadcast_to(alpha, counts.shape).astype(float), counts, simplex)

    def restrict_to_mode_face(self) -> tuple[Cells, Array]:
        """Fix the cells whose mode is 0; return the remaining problem and the mask of those cells.

        An optimizer converges slowly to a boundary, and diverges where the density is unbounded. If
        a simplex has no positive exponent, the cells with the largest exponent get equal mass.
        """
        exponent = self.counts + (self.alpha - 1)
        max_exponent = np.full(self.simplex.max() + 1, -np.inf)
        np.maximum.at(max_exponent, self.simplex, exponent)
        max_exponent = max_exponent[self.simplex]
        is_tied = (max_exponent <= 0) & (exponent == max_exponent)
        is_positive = exponent > 0
        alpha = np.where(is_positive, self.alpha, 1.0 + is_tied)
        return Cells(alpha, self.counts * is_positive, self.simplex), ~is_positive & ~is_tied


class Scales(NamedTuple):
    """A cell's log size is 2 log softplus(root + step * coordinate) + pin."""

    root: Tensor
    step: Tensor
    pin: Tensor
    simplex: Tensor
    expected_total: Tensor


def build_reparameterization_data(
    parts: list[Cells], *, for_mode: bool
) -> tuple[list[Cells], Scales]:
    """Return the cells to declare, and the scales that `compute_log_probabilities` takes."""
    pins = [np.zeros(part.counts.shape, dtype=bool) for part in parts]
    if for_mode:
        parts, pins = map(list, zip(*(part.restrict_to_mode_face() for part in parts), strict=True))
    offsets = np.cumsum([0] + [part.simplex.max() + 1 for part in parts])
    simplex = np.concatenate(
        [part.simplex.ravel() + offset for part, offset in zip(parts, offsets, strict=False)]
    )
    size = np.concatenate([(part.alpha + part.counts).ravel() for part in parts])
    pinned = np.concatenate([pin.ravel() for pin in pins])
    exponent = size - for_mode
    # The origin is at the smoothed counts, and a unit step is about one posterior sd.
    root = np.sqrt(size)
    step = ~pinned * 0.5 / np.sqrt(np.clip(exponent, 0.01, 1))
    return parts, Scales(
        root + np.log(-np.expm1(-root)),
        step,
        _PINNED * pinned,
        simplex,
        np.bincount(simplex, exponent),
    )


def compute_log_probabilities(position: Tensor, scales: Scales) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's log probability, the log Jacobian, and the totals' log density."""
    root, step, pin, simplex, expected_total = scales
    simplex = simplex.astype("int64")
    argument = root + step * position
    softplus = pt.softplus(argument)
    log_softplus = pt.log(softplus)
    log_size = 2 * log_softplus + pin
    total = pt.zeros_like(expected_total)[simplex].inc(pt.exp(log_size))
    log_total = pt.log(total)
    # Rounding would put the only cell of a simplex above 1, where PyMC's density is 0.
    log_probability = pt.minimum(log_size - log_total[simplex], 0)
    # The log of sigmoid(argument) is argument - softplus.
    log_jacobian = (log_probability + (argument - softplus) - log_softplus).sum()
    log_totals = (expected_total * (log_total - pt.log(expected_total) + 1) - total).sum()
    return log_probability, log_jacobian, log_totals


def compute_bernoulli_log_likelihood(rate: Tensor, successes: Tensor, failures: Tensor) -> Tensor:
    """Return a sequence's log likelihood. `pm.Binomial` truncates counts, and wraps at 2**31."""
    return (successes * pt.log(rate) + failures * pt.log1p(-rate)).sum()
