"""A regression's weights: the intercept at some origin, then the coefficients."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import stack_columns

_CACHE_CELLS = 2**17


class Centering(NamedTuple):
    """The intercept is taken at x = `origin`. Where that is None, there is no intercept.

    With an origin near the data, columns with large offsets lose no precision, and the
    intercept's prior does not depend on those offsets.
    """

    origin: Array | None

    def transform(self, design: Matrix) -> Matrix:
        """Return design rows as multipliers of the weights.

        CSR rows remain CSR. That suits an origin at the medians, which is 0 in a sparse column.
        """
        if sparse.issparse(design):
            if self.origin is None:
                return design
            ones = sparse.csr_array(np.ones((design.shape[0], 1)))
            if self.origin.any():
                design = design - ones @ sparse.csr_array(self.origin[None])
            return stack_columns([ones, design])
        if self.origin is None:
            return np.asarray(design, dtype=float)
        rows = np.empty((len(design), self.origin.size + 1))
        rows[:, 0] = 1
        np.subtract(design, self.origin, out=rows[:, 1:])
        return rows

    def to_variables(self, weights: Array) -> Values:
        """Return the intercept at x = 0 and the coefficients, from weights on the last axis."""
        if self.origin is None:
            return {"coef": weights}
        coef = weights[..., 1:]
        return {"intercept": weights[..., 0] - coef @ self.origin, "coef": coef}

    def to_weights(self, variables: Values) -> Array:
        """Invert `to_variables`."""
        coef = variables["coef"]
        if self.origin is None:
            return coef
        centered = variables.get("centred_intercept", variables["intercept"] + coef @ self.origin)
        return np.concatenate([centered[..., None], coef], axis=-1)


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws of the weights and of a family's parameters. A plug-in is one draw.

    Both arrays have the draw on the first axis.
    """

    weights: Array
    parameters: Array
    splits: tuple[int, ...] = ()
    """The indices at which the weights of further linear predictors start."""

    @functools.cached_property
    def predictors(self) -> list[Draws]:
        """The draws of each linear predictor's weights."""
        parts = np.split(self.weights, self.splits, axis=1)
        return [Draws(part, self.parameters) for part in parts] if self.splits else [self]

    @functools.cached_property
    def mean(self) -> Array:
        """The mean of the weights."""
        return self.weights.mean(axis=0)

    @functools.cached_property
    def root(self) -> Array:
        """A square root of the covariance of the weights."""
        factor = np.linalg.qr(self.weights - self.mean, mode="r")
        return np.divide(factor.T, np.sqrt(len(self.weights)), order="C")  # as CSR rows need

    @functools.cached_property
    def whitened(self) -> Array:
        """The draws with the covariance I: the weights are `mean + (root @ whitened).T`."""
        orthonormal = np.linalg.qr(self.weights - self.mean)[0]
        return np.ascontiguousarray(np.sqrt(len(self.weights)) * orthonormal.T)

    @functools.cached_property
    def median_parameters(self) -> Array:
        """The median of each parameter."""
        return np.median(self.parameters, axis=0)

    @functools.cached_property
    def log_parameter_sds(self) -> Array:
        """The sd of the log of each parameter."""
        return np.log(self.parameters).std(axis=0)

    @functools.cached_property
    def _order(self) -> Array:
        return np.argsort(self.parameters[:, :1].sum(axis=1), kind="stable")

    @functools.cached_property
    def _thinned(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def thin(self, max_count: float) -> tuple[Array, Array]:
        """Select draws stratified by the first parameter; return centered weights, parameters."""
        count = int(min(max_count, len(self.weights)))
        if count not in self._thinned:
            ranks = ((np.arange(count) + 0.5) * len(self.weights) / count).astype(int)
            weights = np.asfortranarray(self.weights[indices := self._order[ranks]])
            self._thinned[count] = weights - weights.mean(axis=0), self.parameters[indices]
        return self._thinned[count]

    def compute_variances(self, rows: Array) -> Array:
        """Return the variance of `rows @ weights` over the draws."""
        loadings = rows @ self.root
        return np.einsum("ij,ij->i", loadings, loadings)

    def compute_quantiles(self, rows: Array, q: Array) -> Array:
        """Return NumPy's quantiles of `rows @ weights`, with the axes (quantile, row)."""
        loadings, last = rows @ self.root, len(self.weights) - 1
        scales = np.abs(loadings).max(axis=1, initial=TINY)
        # After whitening, float32 is accurate to a millionth of an sd.
        units, whitened = (
            a.astype(np.float32) for a in (loadings / scales[:, None], self.whitened)
        )
        quantiles, step = np.empty((q.size, scales.size)), max(_CACHE_CELLS // (last + 1), 1)
        ranks = np.minimum((q * last).astype(int), last - 1)
        for start in range(0, scales.size, step):
            values = units[start : start + step] @ whitened
            for k, (rank, fraction) in enumerate(zip(ranks, q * last - ranks, strict=True)):
                values.partition(rank)  # vectorized only for one rank at a time
                low, high = values[:, rank], values[:, rank + 1 :].min(axis=1)
                quantiles[k, start : start + step] = low + fraction * (high - low)
        return rows @ self.mean + scales * quantiles

    def compute_normal_quantiles(self, rows: Array, q: Array) -> Array:
        """Return the quantiles of the normal distribution with the same mean and variance."""
        return rows @ self.mean + special.ndtri(q)[:, None] * np.sqrt(self.compute_variances(rows))
