"""The prior of the covariance of the group effects, for terms of any number and size."""

import dataclasses
import functools
from typing import cast

import numpy as np
from scipy import special

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.settings import equals_string
from bayesmodels.regression.priors.default_scales import WEAK_SDS
from bayesmodels.regression.priors.densities import NoisePrior
from bayesmodels.regression.priors.settings import validate_group_prior
from bayesmodels.runtime.arrays import ROUNDING, Array

_DEFAULT_DF = 4.0
LKJ_SHAPE = 2.0


@dataclasses.dataclass(frozen=True)
class CovariancePrior:
    """Half-Student-t sds of the varying columns, and LKJ(2) correlations within each block.

    The correlations are described by their canonical partial correlations, which are independent
    (Lewandowski, Kurowicka and Joe, 2009). Both apply to the effects of the columns `z - origin`.

    Attributes
    ----------
    df, scales
        The parameters of the sds' priors.
    origin
        Nonzero only for a slope that is correlated with an intercept.
    blocks
        For each column, the index of the first column that it is correlated with, or its own.
    """

    df: float
    scales: Array
    origin: Array
    blocks: Array

    @classmethod
    def from_setting(
        cls, setting: object, unit: float, sizes: Array, origin: Array, blocks: Array
    ) -> CovariancePrior:
        """Create the prior from `group_prior`. `unit` is a typical difference between two η.

        `sizes` are the root mean squares of the varying columns about `origin`.
        """
        if (sizes <= ROUNDING * np.abs(origin)).any():
            raise UndefinedError(
                "The column whose slope varies by group is constant. Add rows, or use (1 | group)."
            )
        if equals_string(setting, "auto"):
            return cls(_DEFAULT_DF, WEAK_SDS * unit / sizes, origin, blocks)
        validate_group_prior(setting, sizes.size)
        df, scale = cast("tuple[float, Array]", setting)
        return cls(float(df), np.resize(scale, sizes.size) * 1.0, 0 * origin, blocks)

    @functools.cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The row and the column of each correlation in the lower triangle."""
        column_indices, row_indices = np.nonzero(np.triu(self.blocks[:, None] == self.blocks, 1))
        return row_indices, column_indices

    @functools.cached_property
    def shapes(self) -> Array:
        """For each partial correlation p, the a in (1 + p) / 2 ~ Beta(a, a)."""
        column_indices = self.pairs[1]
        remaining = np.bincount(column_indices, minlength=self.blocks.size)[column_indices]
        return LKJ_SHAPE + (remaining - 1) / 2

    @functools.cached_property
    def shift(self) -> Array:
        """The matrix that maps effects at the origin to those at z = 0."""
        matrix = np.eye(self.blocks.size)
        matrix[self.blocks, np.arange(self.blocks.size)] -= self.origin
        return matrix

    def build_roots(self, sds: Array, partials: Array) -> Array:
        """Return the Cholesky factors of the covariances, along the first axis."""
        factors = np.tile(np.eye(self.blocks.size), (len(sds), 1, 1))
        factors[:, *self.pairs] = partials
        factors[..., 1:] *= np.sqrt(np.cumprod(1 - factors[..., :-1] ** 2, axis=-1))
        return sds[..., None] * factors

    def describe_roots(self, roots: Array) -> tuple[Array, Array]:
        """Return the sds and the correlations at z = 0. If an sd is 0, so is a correlation."""
        sds = np.hypot.reduce(np.abs(shifted := self.shift @ roots), axis=-1)
        rows = shifted / np.where(sds > 0, sds, 1)[..., None]
        return sds, (rows @ rows.mT)[:, *self.pairs].clip(-1, 1)

    def invert_description(self, sds: Array, correlations: Array) -> tuple[Array, Array]:
        """Convert the result of `describe_roots` to the arguments of `build_roots`."""
        matrices = np.tile(np.eye(self.blocks.size), (len(sds), 1, 1))
        matrices[:, *self.pairs] = correlations
        values, axes = np.linalg.eigh(matrices)
        roots = np.linalg.solve(self.shift, sds[..., None] * axes * np.abs(values[:, None]) ** 0.5)
        return self.split_roots(roots)

    def split_roots(self, roots: Array) -> tuple[Array, Array]:
        """Return the sds and the partial correlations of any square roots of covariances."""
        factors = np.linalg.qr(roots.mT, mode="r").mT
        factors *= np.where(factors.diagonal(axis1=1, axis2=2) < 0, -1, 1)[:, None]
        norms = np.hypot.accumulate(np.abs(factors[..., ::-1]), axis=-1)[..., ::-1]
        return norms[..., 0], (factors / np.where(norms > 0, norms, 1))[:, *self.pairs]

    @property
    def _standard(self) -> NoisePrior:
        return NoisePrior(None, self.df, 1.0, 0.0)

    def compute_sd_log_pdf(self, sds: Array) -> Array:
        """Compute the joint log density of the sds on the last axis."""
        return (self._standard.log_pdf(sds / self.scales) - np.log(self.scales)).sum(axis=-1)

    def compute_partial_log_pdf(self, partials: Array) -> Array:
        """Compute the joint log density of the partial correlations on the last axis."""
        constant = special.betaln(0.5, self.shapes).sum()
        return np.log1p(-(partials**2)) @ (self.shapes - 1) - constant

    def compute_correlation_log_pdf(self, partials: Array) -> Array:
        """Compute the log density of the correlation matrix that has these partial correlations."""
        log_jacobian = np.log1p(-(partials**2)) @ (self.shapes - LKJ_SHAPE)
        return self.compute_partial_log_pdf(partials) - log_jacobian

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the sds and the partial correlations."""
        sds = self.scales * self._standard.draw(size * self.scales.size, rng).reshape(size, -1)
        return sds, 2 * rng.beta(self.shapes, self.shapes, (size, self.shapes.size)) - 1
