"""Checks of how far the posterior depends on single rows, and on the prior."""

import inspect
import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.diagnosis.findings import MIN_LOG_BAYES_FACTOR, Finding, convert_p_value
from bayesmodels.diagnosis.predictions import Residuals, select_draws
from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.tables.labels import format_labels

if TYPE_CHECKING:
    from bayesmodels.core.model import Model
    from bayesmodels.core.target import Dataset

_MIN_SUSPECT_VARIANCE, _MAX_SUSPECTS = 0.35, 5  # a row of leverage 1 has a variance of 0.5
_ROWS_PER_SUSPECT = 8
_MAX_DISTANCE = 1.0
_POWER = 1.01
_MAX_SENSITIVITY = 0.2  # about 0.5 sd for a doubled power; ArviZ's 0.05 flags most small samples
_MAX_PRIOR_FRACTION = 0.75  # of a parameter's precision; a dominant prior has a sensitivity of 0.1
_MAX_SCALED_PARAMETERS = 3
_LOCATION_SUFFIXES = ("intercept", "coef", "threshold", "mean", "rate")


def _stack_locations(residuals: Residuals) -> tuple[list[str], list[str], Array]:
    """Return the variables that locate y, their entries' names, and the draws of those."""
    layout = residuals.model.layout_
    variables = [name for name in layout.unknowns if name.endswith(_LOCATION_SUFFIXES)]
    names = [entry for name in variables for entry in layout.list_parameter_names(name)]
    return variables, names, _stack_variables(residuals.draws, variables)


def _stack_variables(draws: Values, variables: list[str]) -> Array:
    return np.hstack([draws[name].reshape(len(draws[name]), -1) for name in variables])


def _refit_without(residuals: Residuals, rows: Array) -> Model:
    model, dataset = (
        residuals.model._copy_with_fitted_settings().clone_unfitted(),
        residuals.dataset,
    )
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=int(residuals.rng.integers(2**31)))
    model.target.fit(model, dataset.take(np.delete(np.arange(dataset.target.size), rows)))
    return model


def _compute_tail_probabilities(model: Model, dataset: Dataset, rng: np.random.Generator) -> Array:
    """Return the two-sided posterior predictive p-value of each row."""
    draws = select_draws(model._get_diagnostic_draws(), dataset.target.size, rng)
    predictions = model._predict_at_draws(dataset, draws, rng, is_fitted=False)
    return 2 * np.minimum(predictions.upper.mean(axis=0), 1 - predictions.lower.mean(axis=0))


def check_influence(residuals: Residuals) -> Finding:
    """Refit without the rows of most influence, and test whether that fit makes them outliers.

    The statistic is the distance by which those rows move the fit, in posterior sds.
    """
    model, dataset, rows = residuals.model, residuals.dataset, residuals.rows
    variances = np.maximum(residuals.predictions.log_likelihood, -1e100).var(axis=0)
    count = np.clip(rows.size // _ROWS_PER_SUSPECT, 1, _MAX_SUSPECTS)
    order = np.argsort(-variances)[:count]
    suspects = rows[order[variances[order] > _MIN_SUSPECT_VARIANCE]]
    if not suspects.size:  # the variance approximates the squared distance
        return Finding("influence", math.sqrt(variances.max()), 0.0, is_large=False)
    others = dataset.take(np.setdiff1d(rows, suspects))
    try:
        refit = _refit_without(residuals, suspects)
        suspects = suspects[
            np.ones(suspects.size, bool) & refit.can_predict(dataset.take(suspects).X)
        ]
        tails = _compute_tail_probabilities(refit, dataset.take(suspects), residuals.rng)
        other_tails = _compute_tail_probabilities(refit, others, residuals.rng)
        after, before = (
            fit.log_predictive(others.X, others.y, **others.row_data).sum()
            for fit in (refit, model)
        )
    except ValueError:  # the other rows cannot be fitted alone, as when one class is left
        return Finding("influence", np.nan, 0.0, is_large=False)
    # Bonferroni's correction, and one for the noise that the refit lacks without the extreme rows.
    evidence = np.array([convert_p_value(rows.size * suspects.size**2 * tail) for tail in tails])
    distance = math.sqrt(2 * abs(after - before))
    labels = residuals.labels[suspects[evidence >= MIN_LOG_BAYES_FACTOR]].unique().tolist()
    description = (
        f"Outliers move the fit by {distance:.1f} posterior sd: "
        f"row{'s' * (len(labels) > 1)} {format_labels(labels)}."
    )
    # Where many other rows are extreme too, the distribution is at fault, and not these rows.
    is_large = distance > _MAX_DISTANCE and np.sum(rows.size * other_tails < 0.05) <= _MAX_SUSPECTS
    return Finding(
        "influence",
        distance,
        evidence.max(initial=0),
        bool(is_large),
        "outliers",
        description,
        abs(after - before),
    )


def check_prior(residuals: Residuals) -> Finding:
    """Measure the sensitivity to scaling the prior by a power (Kallioinen et al., 2023)."""
    from arviz_stats.base import array_stats

    variables, names, draws = _stack_locations(residuals)
    posterior = residuals.model._posterior
    logs = posterior.compute_log_prior(residuals.draws)
    log_prior = _stack_variables(logs, [name for name in variables if name in logs]).sum(axis=1)
    log_prior -= log_prior.mean()
    standard = (draws - draws.mean(axis=0)) / np.maximum(draws.std(axis=0), TINY)
    # ArviZ takes milliseconds for each parameter, so find the largest changes of moments first.
    shifts, fractions = (-log_prior @ standard**k / log_prior.size for k in (1, 2))
    changes = np.abs(shifts) + np.abs(fractions) / 2
    candidates = np.argsort(-changes)[:_MAX_SCALED_PARAMETERS]
    powers = 1 / _POWER, _POWER
    weights = [np.exp((power - 1) * log_prior)[None] for power in powers]
    sensitivities = [
        float(array_stats.power_scale_sense(standard[None, :, index], *weights, *powers))
        for index in candidates
    ]
    largest, name = max(sensitivities), names[candidates[np.argmax(sensitivities)]]
    description = f"The posterior of {name} depends on the prior (sensitivity {largest:.2f})."
    if getattr(getattr(posterior, "prior", None), "is_shrinkage", False):
        return Finding("prior", largest, np.nan, is_large=False)  # its influence is its purpose
    is_large = largest > _MAX_SENSITIVITY or fractions.max() > _MAX_PRIOR_FRACTION
    if not _has_specified_prior(residuals.model):
        return Finding("prior", largest, np.nan, is_large, "default prior", description)
    # A prior that conflicts with the data causes other misfits, so it comes before them.
    first = sys.float_info.max
    return Finding("prior", largest, np.nan, is_large, "specified prior", description, first)


def _has_specified_prior(model: Model) -> bool:
    defaults = inspect.signature(type(model)).parameters
    return any(
        repr(value) != repr(defaults[name].default)
        for name, value in model._fit.settings.items()
        if "prior" in name and name in defaults
    )
