"""A center for a posterior whose joint mode lies in the neck of a funnel.

If the weights can interpolate every row, the joint density peaks where a noise scale is nearly 0.
That peak holds almost no mass, so neither the evidence nor a sampler can be based on it.
"""

import numpy as np

from bayesmodels.regression.laplace.likelihood import Expansion
from bayesmodels.regression.laplace.newton import LOOSE_TOLERANCE, Mode, Penalty, find_mode

_MAX_PRIOR_Z_SCORE = 1.5  # one interpolated row moves a default scale parameter this far


@np.errstate(all="ignore")
def select_center(mode: Mode) -> Mode:
    """Return `mode`, or the mode with the auxiliary parameters held near their prior medians.

    The latter is returned if it has more evidence. Its `penalty` is the one that holds them.
    """
    likelihood, (mean, sd) = mode.expansion.likelihood, mode.penalty
    auxiliary = slice(mean.size - len(likelihood.family.parameter_names), None)
    if (np.abs(mode.point - mean) < _MAX_PRIOR_Z_SCORE * sd)[auxiliary].all():
        return mode
    narrow_sd = sd.copy()
    narrow_sd[auxiliary] = 0.5 / np.sqrt(likelihood.outcomes.weights.sum())
    held = find_mode(Expansion(likelihood, mean), Penalty(mean, narrow_sd), LOOSE_TOLERANCE)
    has_converged = mode.decrement < 1  # else rounding stopped the search, and voids its evidence
    is_better = held.approximate_log_evidence() > mode.approximate_log_evidence()
    return held if is_better or not has_converged else mode
