"""A proposal for the noise that follows the skewness of each effect.

Each effect's small departure from normality adds to the variance of the log importance weights, so
without this correction they degenerate at about a hundred groups.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array

# The hinge is h(z) = hypot(z - 1.5, 1.5). It bends on the long side, where a tail becomes normal.
_HINGE_CENTER = _HINGE_WIDTH = 1.5
_HINGE_MEAN, _HINGE_SLOPE, _HINGE_CURVATURE = 2.257, -0.600, 0.144  # its Hermite coefficients
_MAX_SKEW, _MAX_LOG_SCALE = 2.0, 1.0


class SkewMap(NamedTuple):
    """The increasing map `shift + slope * z + skew * h(sign(skew) * z)` of each entry."""

    shift: Array
    slope: Array
    skew: Array

    @classmethod
    def from_gradients(cls, z: Array, gradients: Array) -> SkewMap:
        """Fit the map that transports Normal(0, I) to it times exp(f), to first order in f.

        `gradients` are those of f at antithetic standard normal draws `z`. A displacement by the
        Hermite polynomial He_k(z) changes them by (k + 1) He_k(z).
        """
        squares = z * z - (variances := (z * z).mean(axis=0))
        curvatures = (gradients * squares).sum(axis=0) / (squares**2).sum(axis=0)
        constants = gradients.mean(axis=0) - curvatures * (variances - 1)
        moments = constants, (gradients * z).mean(axis=0) / variances / 2, curvatures / 3
        shift, log_scale, quadratic = np.nan_to_num(moments, posinf=0, neginf=0)
        scale = np.exp(log_scale.clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE))
        skew = scale * (quadratic / _HINGE_CURVATURE).clip(-_MAX_SKEW, _MAX_SKEW)
        return cls(shift - skew * _HINGE_MEAN, scale - np.abs(skew) * _HINGE_SLOPE, skew)

    def transform(self, z: Array) -> tuple[Array, Array]:
        """Return the mapped rows, and the log of their standard normal density over their own."""
        offsets = z - np.sign(self.skew) * _HINGE_CENTER
        hinges = np.sqrt(offsets * offsets + _HINGE_WIDTH**2)
        values = self.shift + self.slope * z + self.skew * hinges
        log_jacobian = np.log(self.slope + self.skew * offsets / hinges).sum(axis=1)
        return values, log_jacobian + (np.vecdot(z, z) - np.vecdot(values, values)) / 2
