"""The evidence as a function of a prior scale that coefficients share."""

import numpy as np

from bayesmodels.regression.laplace.funnel import select_center
from bayesmodels.regression.laplace.likelihood import Likelihood
from bayesmodels.regression.laplace.newton import (
    LOOSE_TOLERANCE,
    Mode,
    Penalty,
    find_mode,
    start_search,
)
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.runtime.arrays import Array

_SEARCH_TOLERANCE = 1.0  # a squared distance from the mode, in sds, summed over thousands of axes


def rescale_penalty(penalty: Penalty, indices: Array, log_scale: float) -> Penalty:
    """Multiply the prior sds at `indices` by exp(`log_scale`)."""
    sd = penalty.sd.copy()
    sd[indices] *= np.exp(log_scale)
    return penalty._replace(sd=sd)


def profile_shared_scale(
    likelihood: Likelihood, prior: GlmPrior, indices: Array, log_scales: Array
) -> Array:
    """Return Laplace's log evidence with the prior sds at `indices` multiplied by each scale."""
    (expansion, penalty), log_evidences = start_search(likelihood, prior), []
    for log_scale in log_scales:
        mode = find_mode(expansion, rescale_penalty(penalty, indices, log_scale), LOOSE_TOLERANCE)
        mode = select_center(mode)
        expansion = mode.expansion
        log_evidences.append(mode.approximate_log_evidence())
    return np.array(log_evidences)


def maximize_shared_scale(
    likelihood: Likelihood, prior: GlmPrior, indices: Array, log_scales: Array
) -> tuple[float, Mode]:
    """Return the most probable log scale under a standard normal prior, and a mode near it.

    This searches the evenly spaced `log_scales` outward from their middle, and then interpolates.
    """
    (expansion, penalty), modes, log_densities = start_search(likelihood, prior), {}, {}
    index = best = log_scales.size // 2 - 1
    while True:
        rescaled = rescale_penalty(penalty, indices, log_scales[index])
        modes[index] = mode = select_center(find_mode(expansion, rescaled, _SEARCH_TOLERANCE))
        log_densities[index] = mode.approximate_log_evidence() - log_scales[index] ** 2 / 2
        best = index if log_densities[index] > log_densities[best] else best
        if best in (0, log_scales.size - 1):
            return log_scales[best], modes[best]
        if not (untried := {best - 1, best + 1} - log_densities.keys()):
            break
        index, expansion = max(untried), modes[best].expansion
    below, above = (
        log_densities[best] - log_densities[best - 1],
        log_densities[best] - log_densities[best + 1],
    )
    offset = np.nan_to_num((below - above) / (below + above) / 2)
    return log_scales[best] + offset * (log_scales[1] - log_scales[0]), modes[best]
