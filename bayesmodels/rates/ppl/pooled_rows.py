"""The rates of the pooled row model, reparameterized so that NUTS meets no funnel.

Each rate is a function of one free variable, `rate_standardized`, whose conditional posterior
given alpha and beta has a scale near 1: at any concentration, and with few trials or many.
"""

from types import ModuleType
from typing import override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy.optimize import elementwise

from bayesmodels.engine.problem import Tensor
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import LABEL_DIM


class SoftCeiling(Transform):
    """Map the real line below `ceiling`, leaving values far below it unchanged."""

    name = "softplus"
    ndim_supp = 0

    def __init__(self, ceiling: float) -> None:
        self.ceiling = ceiling

    @override
    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value - pt.log1mexp(value - self.ceiling)

    @override
    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.ceiling - pt.softplus(self.ceiling - value)

    @override
    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.softplus(value - self.ceiling)


def _compute_log_odds(z: Tensor, a: Tensor, b: Tensor, xp: ModuleType = pt) -> Tensor:
    """Approximate the quantile function of logit(Beta(a, b)), with NumPy or PyTensor as `xp`.

    The tails of that distribution are exponential, with the scales 1 / a and 1 / b.
    """
    bulk = xp.log((a + 1) / (b + 1)) + z * xp.sqrt(1 / (a + 1) + 1 / (b + 1))
    return bulk - xp.logaddexp(0, -z) / a + xp.logaddexp(0, z) / b


def _compute_logp(z: Tensor, alpha: Tensor, beta: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Compute the log density of `z` under which the rate is Beta(alpha, beta)."""
    log_odds = _compute_log_odds(z, a, b)
    derivative = pt.sqrt(1 / (a + 1) + 1 / (b + 1)) + pt.sigmoid(-z) / a + pt.sigmoid(z) / b
    log_kernel = -alpha * pt.softplus(-log_odds) - beta * pt.softplus(log_odds)
    log_normalizer = pt.gammaln(alpha) + pt.gammaln(beta) - pt.gammaln(alpha + beta)
    return log_kernel - log_normalizer + pt.log(derivative)


def _draw_standardized(
    alpha: Array, beta: Array, a: Array, b: Array, rng: np.random.Generator, size: tuple[int, ...]
) -> Array:
    """Draw `z` from its prior. Gamma draws of a small shape would underflow, so use their logs."""
    log_success, log_failure = (
        np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape
        for shape in (alpha, beta)
    )

    def compute_residual(z: Array, log_odds: Array, a: Array, b: Array) -> Array:
        return _compute_log_odds(z, a, b, np) - log_odds

    arguments = log_success - log_failure, a, b
    return elementwise.find_root(compute_residual, (-1e100, 1e100), args=arguments).x


def declare_rate_log_odds(alpha: Tensor, beta: Tensor, successes: Array, failures: Array) -> Tensor:
    """Declare `rate` ~ Beta(alpha, beta), and return its log odds, which never round to ±inf."""
    a, b = alpha + successes, beta + failures
    z = pm.CustomDist(
        "rate_standardized",
        *(alpha, beta, a, b),
        class_name="StandardizedBeta",
        logp=_compute_logp,
        random=_draw_standardized,
        dims=LABEL_DIM,
    )
    log_odds = _compute_log_odds(z, a, b)
    pm.Deterministic("rate", pt.sigmoid(log_odds), dims=LABEL_DIM)
    return log_odds
