"""The priors of rates, from the settings and the counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.core import settings
from bayesmodels.distributions.arms import ByLabel
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.groups import broadcast_setting
from bayesmodels.tables.labels import Levels

# Beyond these, alpha or beta leaves the range or the precision of floating point.
_LOCATION_RANGE, _SCALE_RANGE, _MAX_CONCENTRATION_RANGE = (-30, 30), (0.01, 5), (1, 1e20)
_AMPLE_EVENT_COUNT = 10  # the usual minimum for a normal approximation


def validate_prior_settings(prior_settings: Mapping[str, ByLabel | None]) -> None:
    """Require each setting to be None, a positive number, or a mapping to positive numbers."""
    for name, setting in prior_settings.items():
        for value in () if setting is None else settings.list_values(setting):
            settings.validate_number(value, name, above=0)


def compute_pseudocounts(events: Array, sizes: Array, dispersion: Array | float = 1.0) -> Array:
    """Compute each group's default prior count of events, in (0, 1]. Groups are on axis 0.

    One prior event would outweigh the data of a group that is too small to expect any, and make
    it look better than the others. So the count is such that zero events leave the group's
    posterior median near the others' rate: Gamma(a) has a median of about 2^(-1/a). It is 1 for a
    group that expects `_AMPLE_EVENT_COUNT` events, has no data, or has no other group beside it.
    """
    has_data = sizes > 0
    if (other_count := np.count_nonzero(has_data) - 1) < 1:
        return np.ones(events.shape)
    pooled_rate = np.maximum(events.sum(axis=0), 0.5) / sizes.sum()
    rates = np.where(events > 0, events / np.where(has_data, sizes, 1), pooled_rate)
    # A power mean that leans to the lowest rates, which the prior could most easily exceed.
    powers = has_data / np.sqrt(rates)
    inverse_other_rate = ((powers.sum(axis=0) - powers) / other_count) ** 2
    inverse_expected = dispersion * inverse_other_rate / np.where(has_data, sizes, np.inf)
    return 1 / np.log2(2 + np.maximum(inverse_expected - 1 / _AMPLE_EVENT_COUNT, 0))


def compute_default_beta_prior(successes: Array, trials: Array) -> tuple[Array, Array]:
    """Compute each group's default alpha and beta, treating successes and failures alike."""
    return compute_pseudocounts(successes, trials), compute_pseudocounts(trials - successes, trials)


def create_beta_prior(
    prior_settings: Mapping[str, ByLabel | None], counts: Array, labels: Levels | None
) -> Array:
    """Create a row of (alpha, beta) for each group. If only one is specified, the other is 1."""
    specified = {name: value for name, value in prior_settings.items() if value is not None}
    if not specified:
        return np.column_stack(compute_default_beta_prior(counts[:, 0], counts.sum(axis=1)))
    parameters = {"alpha": 1, "beta": 1} | specified
    return np.column_stack([broadcast_by_group(parameters, name, labels) for name in parameters])


def broadcast_by_group(
    model_settings: Mapping[str, object], name: str, labels: Levels | None
) -> Array:
    """Return the value of the setting `name` for each group."""
    return np.array(broadcast_setting(model_settings[name], labels, name), dtype=float)


def format_prior(family: str, parameters: Array) -> str:
    """Format a prior, such as "Beta(1, 1)", from a row of two parameters for each group."""
    if len(distinct := np.unique(parameters, axis=0)) != 1:
        return f"{family} by label"
    return "{}({:g}, {:g})".format(family, *distinct[0])


class Hyperprior(NamedTuple):
    """Logistic (location, scale) priors. The log concentration is truncated at `ceiling`."""

    log_odds: tuple[float, float]
    log_concentration: tuple[float, float]
    ceiling: float


def _validate_range(value: float, name: str, bounds: tuple[float, float]) -> float:
    if not bounds[0] <= (number := settings.validate_number(value, name)) <= bounds[1]:
        raise ValueError(f"{name} must be from {bounds[0]:g} to {bounds[1]:g}; got {number:g}.")
    return number


def _parse_logistic_prior(value: tuple[float, float], name: str) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a logistic prior's (location, scale); got {value!r}.")
    location, scale = value
    return (
        _validate_range(location, f"The location of {name}", _LOCATION_RANGE),
        _validate_range(scale, f"The scale of {name}", _SCALE_RANGE),
    )


def estimate_typical_log_odds(counts: Array) -> float:
    """Estimate the log odds of all trials or of the average group, whichever is nearer to 0.

    One huge group can make the first extreme, and many tiny groups the second.
    """
    observed = counts[counts.any(axis=1)]
    fractions = (observed / observed.sum(axis=1, keepdims=True)).sum(axis=0) / max(len(observed), 1)
    successes, failures = 1 + np.column_stack([observed.sum(axis=0), fractions * observed.sum()])
    return float(min(np.log(successes / failures), key=abs))


def create_hyperprior(
    model_settings: Mapping[str, Any], typical_log_odds: float = 0.0
) -> Hyperprior:
    """Create the specified hyperprior, with defaults scaled to `typical_log_odds`."""
    log_odds, log_concentration, max_concentration = (typical_log_odds, 1.0), (0.0, 2.0), 1e6
    if model_settings["log_odds_prior"] is not None:
        log_odds = _parse_logistic_prior(model_settings["log_odds_prior"], "log_odds_prior")
    if model_settings["log_concentration_prior"] is not None:
        log_concentration = _parse_logistic_prior(
            model_settings["log_concentration_prior"], "log_concentration_prior"
        )
    else:
        # 1 / (4 p (1 - p)) trials at the rate p vary as much as one trial at even odds.
        unit = np.cosh(typical_log_odds / 2) ** 2
        log_concentration, max_concentration = (np.log(unit), 2.0), max_concentration * unit
    if model_settings["max_concentration"] is not None:
        max_concentration = _validate_range(
            model_settings["max_concentration"], "max_concentration", _MAX_CONCENTRATION_RANGE
        )
    # PyTensor would store a plain float such as 2.0 in single precision.
    first, second = (tuple(pair) for pair in np.array([log_odds, log_concentration]))
    return Hyperprior(first, second, np.log(max_concentration))
