"""Linear combinations of a linear regression's weights, with or without a new row's noise.

Each is a mixture of normals, one for each of σ's nodes. Where the data dominate the prior, or σ is
well determined, all the mixtures have one shape, so one quantile search serves every row.
"""

import functools
from typing import NamedTuple, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.mixture import Mixture, compute_normal_log_pdf
from bayesmodels.regression.gaussian.noise import NoisePosterior
from bayesmodels.runtime.arrays import TINY, Array

_MIN_SD = 1e-300  # replaces an sd of 0
_QUANTILE_TOLERANCE = 1e-7  # in sds
_NEGLIGIBLE_WEIGHT = 1e-12


class _QuantileExpansion(NamedTuple):
    """The posterior of u, given that a new row's noise is at some quantiles, which informs σ.

    Attributes
    ----------
    noise
        Those quantiles, as a column.
    linear
        The means of u, and their leading variation with σ. Axes: (term, quantile, u).
    quadratic
        The variances of u over σ², their sd as σ varies, and a bound on the squares of the means'
        remaining variation, with the same axes.
    is_accurate
        Whether the first order suffices for all loadings that are orthogonal to the null space.
    """

    noise: Array
    linear: Array
    quadratic: Array
    is_accurate: bool


@functools.lru_cache(maxsize=32)
def _expand_quantiles(posterior: NoisePosterior, levels: tuple[float, ...]) -> _QuantileExpansion:
    sigma, q = posterior.nodes, np.array(levels)[:, None]
    noise = Mixture(posterior.weights, np.zeros(sigma.size), sigma).ppf(q)
    if np.isclose(q[0], 1 - q[-1], rtol=1e-9, atol=0):  # opposite tails inform σ equally
        q = q[:1]
    weights = special.softmax(
        posterior.log_weights + compute_normal_log_pdf(noise[: len(q)], sigma), axis=1
    )
    means, variances = posterior.spectrum.compute_moments(sigma)
    ratios, growth = variances / sigma[:, None] ** 2, 1 + np.abs(special.ndtri(q))
    mean, ratio, roots = weights @ means, weights @ ratios, np.sqrt(growth * weights)[..., None]
    offsets = roots / sigma[:, None] * (means - mean[:, None])
    # A prior's shrinkage is nearly proportional to σ², so one direction explains most offsets.
    direction = roots[..., 0] / sigma * (sigma**2 - (weights @ sigma**2)[:, None])
    direction /= np.linalg.norm(direction, axis=1, keepdims=True) + TINY
    leading = direction[:, None] @ offsets
    residual = mean.shape[1] * ((offsets - direction[..., None] * leading) ** 2).sum(axis=1)
    ratio_sd = growth * ratio * np.linalg.norm(roots * (ratios / ratio[:, None] - 1), axis=1)
    bound = (leading[:, 0] ** 2 / ratio)[:, :-1].sum() + (residual / ratio)[:, :-1].max(initial=0)
    is_accurate = bound + (ratio_sd / ratio)[:, :-1].max(initial=0) ** 2 <= _QUANTILE_TOLERANCE
    linear, quadratic = np.array([mean, leading[:, 0]]), np.array([ratio, ratio_sd, residual])
    return _QuantileExpansion(noise, linear, quadratic, is_accurate)


class Combinations(Marginals):
    """The distribution of each entry of `base + loadings @ u + Normal(0, noise_factor * σ)`."""

    def __init__(
        self,
        posterior: NoisePosterior,
        base: Array,
        loadings: Array,
        noise_factor: Array | float = 0.0,
    ) -> None:
        self._posterior, self._noise_factor = posterior, noise_factor
        self._base, self._loadings = np.asarray(base), loadings

    def __repr__(self) -> str:
        return repr(self._mixture)

    def _select(self, indices: Array | slice | tuple[np.intp, ...]) -> Combinations:
        factor = np.broadcast_to(self._noise_factor, self._base.shape)[indices]
        return Combinations(self._posterior, self._base[indices], self._loadings[indices], factor)

    @override
    def select_entry(self, flat_index: int) -> Combinations:
        return self._select(np.unravel_index(flat_index, self._base.shape))

    @functools.cached_property
    def _squares(self) -> Array:
        return self._loadings**2

    def _compute_moments(self, sigma: Array) -> tuple[Array, Array]:
        """Compute the means less `base`, and the variances, with σ on the first axis."""
        means, variances = self._posterior.spectrum.compute_moments(sigma)
        variances = variances @ self._squares.T
        variances += (sigma[:, None] if variances.ndim > 1 else sigma) ** 2 * self._noise_factor**2
        return means @ self._loadings.T, variances

    @functools.cached_property
    def _mixture(self) -> Mixture:
        posterior = self._posterior
        influence = posterior.weights * np.maximum(posterior.nodes / posterior.median_node, 1) ** 2
        is_used = influence > _NEGLIGIBLE_WEIGHT
        shifts, variances = self._compute_moments(posterior.nodes[is_used])
        is_flat = self._loadings[..., ~posterior.spectrum.is_penalized].any(axis=-1)
        return Mixture(
            posterior.weights[is_used] / posterior.weights[is_used].sum(),
            (self._base + shifts).T,
            np.maximum(np.sqrt(variances), _MIN_SD).T,
            (posterior.moment_bound <= 2) & (is_flat | (self._noise_factor > 0)),
        )

    @override
    def mean(self) -> Array:
        return self._base + self._loadings @ self._posterior.mean_coordinates

    @override
    def std(self) -> Array:
        return self._mixture.std()

    @override
    def pdf(self, x: ArrayLike) -> Array:
        return self._mixture.pdf(x)

    @override
    def cdf(self, x: ArrayLike) -> Array:
        return self._mixture.cdf(x)

    def log_pdf(self, y: Array) -> Array:
        """Compute the log density of one y for each entry, accurately in the far tails too."""
        residuals = y - self._base

        def compute_log_terms(sigma: Array, rows: Array | slice) -> Array:
            selected = self if isinstance(rows, slice) else self._select(rows)
            shifts, variances = selected._compute_moments(sigma)
            squares = (residuals[rows] - shifts) ** 2 / variances
            return -0.5 * (squares + np.log(2 * np.pi * variances))

        return self._posterior.compute_log_expectations(compute_log_terms)

    @override
    def ppf(self, q: ArrayLike) -> Array:
        q = np.asarray(q)
        is_shared = self._base.ndim == 1 and q.shape[-1:] in [(), (1,)] and q.size <= 2
        if not (is_shared and ((q > 0) & (q < 1)).all()):
            return self._mixture.ppf(q)
        noise, linear, quadratic, is_accurate = _expand_quantiles(self._posterior, tuple(q.flat))
        loadings, squares = self._loadings.T, self._squares.T
        ratio = quadratic[0] @ squares + self._noise_factor**2
        quantiles = self._base + linear[0] @ loadings + noise * np.sqrt(ratio)
        if not is_accurate or loadings[-1].any():
            # That is first order in what varies with σ. These tests bound the second order.
            fails = quadratic[1] @ squares > _QUANTILE_TOLERANCE**0.5 * ratio
            mean_error = (linear[1] @ loadings) ** 2 + quadratic[2] @ squares
            fails |= mean_error > _QUANTILE_TOLERANCE * ratio
            if (rows := np.flatnonzero(fails.any(axis=0))).size:
                mixture = self._select(rows)._mixture
                quantiles[:, rows] = mixture.ppf(q.reshape(-1, 1), quantiles[:, rows])
        return quantiles.reshape(*q.shape[:-1], self._base.size)
