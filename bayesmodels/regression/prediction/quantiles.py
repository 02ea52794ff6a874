"""Quantiles of equally weighted mixtures of a family, one mixture for each row."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.families.base import Family, Parameters, RowData
from bayesmodels.runtime.arrays import Array

_MAX_COUNT = 2.0**52
_MAX_ITERATIONS = 200
_Z_TOLERANCE = 1e-4  # the error after a Newton step is about its square

type _Components = Callable[[Array], tuple[Array, Parameters, RowData]]


@np.errstate(all="ignore")
def find_quantiles(
    family: Family, q: Array, eta: Array, parameters: Parameters, row_data: RowData
) -> Array:
    """Return the quantile `q` of each row's mixture, for η with the axes (component, row)."""

    def select(rows: Array) -> tuple[Array, Parameters, RowData]:
        selected = [value if value.shape[1] == 1 else value[:, rows] for value in parameters]
        return eta[:, rows], selected, {name: values[rows] for name, values in row_data.items()}

    center, variance = eta.mean(axis=0), eta.var(axis=0)
    typical = [values[len(values) // 2] for values in parameters]
    if family.is_discrete:
        mean = family.compute_mean(center, typical, row_data)
        derivative = family.get_size(row_data) * family.link.differentiate(center)
        sd = np.sqrt(family.compute_variance(mean, typical, row_data) + derivative**2 * variance)
        return _search_counts(family, select, q, mean, sd)
    if family.has_zero_part:  # the quantiles within the point mass are those of probability 0
        q = q * (q > family.compute_cdf(0 * q, eta, parameters, row_data).mean(axis=0))
    # The density at the center measures the noise's width even where its variance is infinite.
    density = np.exp(
        family.compute_log_likelihood(family.link.invert(center), center, typical, row_data)
    )
    width = NORMAL.pdf(0.0) / (density * family.link.differentiate(center))
    return _solve_on_link_scale(family, select, q, center, np.sqrt(width**2 + variance))


def _search_counts(family: Family, select: _Components, q: Array, mean: Array, sd: Array) -> Array:
    """Start at Wilson and Hilferty's approximation, and double the step until it brackets."""
    ratio = sd / mean / 3
    guess = mean * np.maximum(1 - ratio**2 + special.ndtri(q) * ratio, 0) ** 3
    trial = np.round(np.clip(np.nan_to_num(guess), 0, _MAX_COUNT))
    step = np.ceil(np.fmin(0.01 * sd, 0.1 * trial) + 0.01)
    low, high = np.full(q.size, -1.0), np.full(q.size, _MAX_COUNT)
    while (active := np.flatnonzero(high - low > 1)).size:
        is_above = family.compute_cdf(trial[active], *select(active)).mean(axis=0) >= q[active]
        high[active[is_above]] = trial[active[is_above]]
        low[active[~is_above]] = trial[active[~is_above]]
        middle = np.floor((low + high) / 2)
        trial = np.where(
            trial == high, np.maximum(high - step, middle), np.minimum(low + step, middle)
        )
        step *= 2
    return np.where(high < _MAX_COUNT, high, np.inf)


def _solve_on_link_scale(
    family: Family, select: _Components, q: Array, center: Array, sd: Array
) -> Array:
    """Run Newton's method on the z-score of the CDF, with bisection as a safeguard."""
    link, target = family.link, special.ndtri(q)
    position, active = center + target * sd, np.flatnonzero(np.isfinite(target))
    low, high = np.full(q.size, -np.inf), np.full(q.size, np.inf)
    for iteration in range(_MAX_ITERATIONS):
        if not active.size:
            break
        current, components = position[active], select(active)
        y = link.invert(current)
        z_score = special.ndtri(family.compute_cdf(y, *components).mean(axis=0))
        density = np.exp(family.compute_log_likelihood(y, *components)).mean(axis=0)
        error = z_score - target[active]
        lower = low[active] = np.where(error < 0, current, low[active])
        upper = high[active] = np.where(error > 0, current, high[active])
        newton = current - error * NORMAL.pdf(z_score) / (density * link.differentiate(current))
        expanded = current - np.sign(error) * sd[active] * 2.0**iteration
        fallback = np.where(np.isfinite(upper - lower), (lower + upper) / 2, expanded)
        is_bracketed = np.isfinite(newton) & (lower <= newton) & (newton <= upper)
        position[active] = np.where(is_bracketed, newton, fallback)
        is_converged = is_bracketed & (np.abs(error) < _Z_TOLERANCE)
        active = active[~is_converged & (position[active] != current)]
    return link.invert(position)
