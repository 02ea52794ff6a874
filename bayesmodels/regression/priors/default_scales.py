"""Data-dependent scales of a regression's default priors.

Every scale is equivariant under a change of units and depends on the rows only through their
scatter, so a fit in chunks gets the prior of the batch fit.
"""

import functools
from collections.abc import Callable

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.triangular import (
    invert_factor,
    project_on_singular_vectors,
    triangularize,
)
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.runtime.arrays import EPSILON, ROUNDING, Array

WEAK_SDS = 2.5
PINNED = 1e-8  # the prior sd of a constant column's effect, which repeats the intercept

type ScaleRule = Callable[[Array, Array, Array, float], Array]
"""Maps (columns, target, rounding, y_unit) to prior scales in standardized units.

`columns` (each of norm 1) and `target` (of norm at most 1) form a triangular factor. `rounding` is
each column's rounding error, and `y_unit` is the value of y that the target was divided by.
"""


def compute_inflations(columns: Array, rounding: Array) -> Array:
    """Compute sd(x) / sd(x given the other columns), the root of each variance inflation factor.

    The columns have norm 1 and the errors `rounding`. Exact collinearity inflates nothing.
    """
    size = columns.shape[1]
    if np.tril(columns, -1).any():
        columns = triangularize(columns.copy())
    if len(columns) >= size:  # much faster than the SVD
        inverse, is_singular = invert_factor(columns[:size])
        if not is_singular and (rounding @ np.abs(inverse)).sum() < 1:
            return np.linalg.norm(inverse, axis=1)
    _, values, right = project_on_singular_vectors(columns, np.zeros(len(columns)))
    is_resolved = values > np.minimum(np.abs(right) @ rounding, values[0] / 2)
    return np.maximum(np.linalg.norm(right[is_resolved].T / values[is_resolved], axis=1), 1)


def compute_weak_scales(columns: Array, _target: Array, rounding: Array, _y_unit: float) -> Array:
    """Compute the weakly informative `ScaleRule`: 2.5 sd(y) / sd(x given the other columns)."""
    return WEAK_SDS * compute_inflations(columns, rounding)


class Standardization:
    """The sds of the columns of [X y], about their means if `centered` and else about 0."""

    def __init__(
        self, statistics: RegressionStatistics, noise: float | None, *, centered: bool
    ) -> None:
        scatter, design = statistics.used, statistics.design
        self.statistics, self.scatter, self.centered = statistics, scatter, centered
        self._noise = noise
        self._sds = scatter.compute_sds(centered=centered)
        rounding = ROUNDING * np.abs(scatter.means)
        self.is_varying = (self._sds > rounding)[:-1]
        if design.has_level_means:  # these make a constant redundant, as an intercept does
            is_level = [feature.is_indicator for feature in design.features]
            self.is_varying &= (scatter.compute_sds(centered=True) > rounding)[:-1] | is_level

    @functools.cached_property
    def y_scale(self) -> float:
        """The sd of y. Raises `UndefinedError` if it is 0."""
        if self._noise:  # rows that agree by chance must not narrow the prior below their error
            return max(float(self._sds[-1]), self._noise / np.sqrt(self.scatter.n))
        if self._sds[-1] <= EPSILON * abs(self.scatter.means[-1]):
            cause = (
                "there is only 1 sample"
                if self.statistics.count_rows()[1] == 1
                else "y is constant"
            )
            raise UndefinedError(
                f"The default priors take their scale from the sd of y, but {cause}. Add "
                "rows, or set prior_scale, intercept_prior and noise_prior (or noise_scale)."
            )
        return float(self._sds[-1])

    def compute_unit_scales(self) -> Array:
        """Compute sd(y) / sd(x) for each column."""
        magnitudes = np.abs(self.scatter.means[:-1])
        # A constant column repeats the intercept, so its coefficient is pinned. A column of zeros
        # is treated as an indicator that has not been set yet.
        placeholders = np.where(magnitudes > 0, magnitudes / PINNED, 1)
        return self.y_scale / np.where(self.is_varying, self._sds[:-1], placeholders)

    def compute_scales(self, rule: ScaleRule, coef_mean: Array) -> Array:
        """Apply `rule` to the varying columns, and convert its scales to the data's units."""
        scales, is_varying, scatter = self.compute_unit_scales(), self.is_varying, self.scatter
        if not is_varying.any():
            return WEAK_SDS * scales
        factor = scatter.compute_factor(centered=self.centered) / np.sqrt(scatter.n)
        target, sds = factor[:, -1] - factor[:, :-1] @ coef_mean, self._sds[:-1][is_varying]
        unit = max(self.y_scale, np.hypot.reduce(target))
        rounding = ROUNDING * np.hypot(1, scatter.means[:-1][is_varying] / sds)
        multiples = rule(factor[:, :-1][:, is_varying] / sds, target / unit, rounding, unit)
        scales *= min(np.median(multiples), WEAK_SDS)  # a column of zeros is treated as typical
        scales[is_varying] = multiples * unit / sds
        return scales
