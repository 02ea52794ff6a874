"""A weighted sample of rows whose sum estimates the sum over all rows."""

import numpy as np

from bayesmodels.runtime.arrays import Array

_MAX_SAMPLED_VARIANCE = 0.25
_MIN_STRATUM_SAMPLE = 32


def _raise_stratum_probabilities(probabilities: Array, strata: Array) -> Array:
    """Scale up the probabilities of each stratum that would have too few rows in the sample."""
    factors = np.maximum(_MIN_STRATUM_SAMPLE / np.bincount(strata, probabilities), 1)
    factors[np.bincount(strata) <= _MIN_STRATUM_SAMPLE] = np.inf
    return np.fmin(factors[strata] * probabilities, 1)


def sample_rows(
    magnitudes: Array, count: float, means: Array, variances: Array, strata: Array | None = None
) -> Array:
    """Return each row's inverse inclusion probability, or 0 if it is not selected.

    The sample is systematic along η, so it does not depend on the order of the rows.

    Parameters
    ----------
    magnitudes
        The approximate size of each row's term, to which its probability is proportional.
    count
        The approximate number of rows to select.
    means, variances
        The posterior moments of each row's η. A row with a large variance is always selected,
        because no low-order polynomial approximates its term.
    strata
        An index for each row, shared by rows whose η vary together, such as those of one level.
        Each stratum, uncertain or not, then gets its own sample, weighted to its exact magnitude.
    """
    with np.errstate(all="ignore"):
        proportional = np.fmin(count * magnitudes / magnitudes.sum(), 1)
        if strata is None:
            probabilities = np.where(variances < _MAX_SAMPLED_VARIANCE, proportional, 1)
        else:
            probabilities = _raise_stratum_probabilities(proportional, strata)
    order = means.argsort() if strata is None else np.lexsort((means, strata))
    multipliers = np.zeros(magnitudes.size)
    selected = order[np.diff(np.floor(0.5 + probabilities[order].cumsum()), prepend=0) > 0]
    multipliers[selected] = 1 / probabilities[selected]
    if strata is not None:
        terms = magnitudes * (probabilities < 1)
        random = np.flatnonzero(multipliers * terms)
        totals, estimates = np.bincount(strata, terms), np.bincount(strata, multipliers * terms)
        multipliers[random] *= totals[strata[random]] / estimates[strata[random]]
    return multipliers
