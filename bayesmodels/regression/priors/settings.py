"""Validation and resolution of the settings that all regressions share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmodels.core import settings
from bayesmodels.regression.priors.by_term import (
    NON_FEATURE_KEYS,
    broadcast_to_features,
    match_to_features,
)
from bayesmodels.regression.protocols import Settings
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.design import Design

NOISE_DF = 4.0
_LOGNORMAL_SETTINGS = {"dispersion_prior", "shape_prior", "sigma_prior", "gap_prior"}
MIN_Y_MAGNITUDE, MAX_Y_MAGNITUDE = 1e-130, 1e120  # keeps σ² at the quadrature nodes in float range


def needs_shrinkage(row_count: float, column_count: int) -> bool:
    """Return whether `row_count` is too small to identify `column_count` coefficients."""
    return row_count <= max(1.25 * column_count - 1, column_count)


def validate_regression_settings(arguments: Settings, scale_options: tuple[str, ...]) -> None:
    """Raise if a shared setting is invalid. `scale_options` are the strings for `prior_scale`."""
    _validate_formula(arguments)
    _validate_random_state(arguments.get("random_state"))
    _validate_parameter_priors(arguments)
    if "zero_formula" in arguments:
        _validate_zero_settings(arguments)
    settings.validate_choice(arguments["missing"], "missing", ("error", "drop"))
    settings.validate_choice(arguments.get("fit_intercept", True), "fit_intercept", (True, False))
    if isinstance(arguments["prior_scale"], str):
        settings.validate_choice(arguments["prior_scale"], "prior_scale", scale_options)
    else:
        for scale in _list_values(arguments["prior_scale"]):
            settings.validate_number(scale, "prior_scale", above=0, infinite=True)
    for mean in _list_values(arguments.get("prior_mean", 0)):
        settings.validate_number(mean, "prior_mean")
    if arguments.get("noise_scale") is not None:
        settings.validate_number(arguments["noise_scale"], "noise_scale", above=MIN_Y_MAGNITUDE)
    if not settings.equals_string(arguments["intercept_prior"], "auto"):
        mean, sd = settings.validate_pair(
            arguments["intercept_prior"], "intercept_prior", "(mean, sd)"
        )
        settings.validate_number(mean, "intercept_prior's mean")
        settings.validate_number(sd, "intercept_prior's sd", above=0, infinite=True)
    if not settings.equals_string(arguments.get("noise_prior", "auto"), "auto"):
        df, scale = settings.validate_pair(arguments["noise_prior"], "noise_prior", "(df, scale)")
        settings.validate_number(df, "noise_prior's df", above=0, infinite=True)
        settings.validate_number(scale, "noise_prior's scale", above=MIN_Y_MAGNITUDE, infinite=True)


def get_zero_settings(arguments: Settings) -> Settings:
    """Return the settings of a zero part, as those of a logistic regression."""
    priors = {name: arguments[f"zero_{name}"] for name in ("prior_scale", "intercept_prior")}
    formula = arguments["zero_formula"]
    return {"formula": formula, "missing": "error", "prior_mean": 0, "fit_intercept": True} | priors


def _validate_zero_settings(arguments: Settings) -> None:
    try:
        validate_regression_settings(get_zero_settings(arguments), ("auto", "evidence"))
    except (TypeError, ValueError) as error:
        error.add_note("This is in zero_formula, zero_prior_scale or zero_intercept_prior.")
        raise
    if (text := arguments["zero_formula"]) is not None and not text.lstrip().startswith("~"):
        raise ValueError(f"zero_formula takes no response, as in '~ 1' or '~ x'; got {text!r}.")


def _validate_parameter_priors(arguments: Settings) -> None:
    """Raise if the lognormal prior of an auxiliary parameter is invalid."""
    for setting in arguments.keys() & _LOGNORMAL_SETTINGS:
        median, log_sd = settings.validate_pair(arguments[setting], setting, "(median, log sd)")
        settings.validate_number(median, f"{setting}'s median", above=0)
        settings.validate_number(log_sd, f"{setting}'s log sd", above=0)


def _validate_random_state(value: object) -> None:
    """Raise unless `value` is a non-negative integer, a NumPy generator or None."""
    if not isinstance(value, np.random.Generator | np.random.RandomState | None):
        settings.validate_integer(value, "random_state", 0)


def _list_values(value: Any) -> list[object]:
    values = list(dict(value).values()) if hasattr(value, "keys") else value
    return np.asarray(values, dtype=object).ravel().tolist()


def _validate_formula(arguments: Settings) -> None:
    groups, group_prior = [], arguments.get("group_prior", "auto")
    if (text := arguments["formula"]) is not None:
        if not isinstance(text, str):
            raise TypeError(f"formula must be text such as 'y ~ x', or None; got {text!r}.")
        from bayesmodels.tables.parsing import parse_formula

        groups = parse_formula(text).grouping_factors
    if groups and "group_prior" not in arguments:
        raise ValueError(
            f"The formula has a group term for {groups[0]}, which this model does not support. "
            "For a y with normal noise, use MultilevelRegression."
        )
    validate_group_prior(group_prior)
    if not (groups or isinstance(group_prior, str)):
        raise ValueError(
            "group_prior needs a formula with a group term, such as 'y ~ x + (1 | g)'."
        )


def validate_group_prior(prior: object, sd_count: int | None = None) -> None:
    """Raise if the setting `group_prior` is invalid, or does not suit this number of sds."""
    if settings.equals_string(prior, "auto"):
        return
    df, scale = settings.validate_pair(prior, "group_prior", "(df, scale)")
    settings.validate_number(df, "group_prior's df", above=0, infinite=True)
    scales = np.asarray(scale, dtype=object).ravel()
    if scales.size not in (1, sd_count or scales.size or 1):
        raise ValueError(
            "group_prior's scale must be a number, or have one for each entry of group_sd; got "
            f"{scale!r}."
        )
    for value in scales:
        settings.validate_number(value, "group_prior's scale", above=0)


def resolve_settings(arguments: Settings, design: Design) -> Settings:
    """Return the settings, with the intercept and sigma options that other settings imply.

    The formula may remove the intercept. The keys "intercept" and "sigma" of `prior_mean` and
    `prior_scale` become `intercept_prior` and `noise_prior`.
    """
    has_intercept = arguments.get("fit_intercept", True) and (
        not design.formula or design.formula.intercept
    )
    means, scales = (
        match_to_features(arguments[name], name, design)[1]
        if hasattr(arguments[name], "keys")
        else {}
        for name in ("prior_mean", "prior_scale")
    )
    result = {**arguments, "fit_intercept": has_intercept}
    for key, setting in zip(NON_FEATURE_KEYS, ("intercept_prior", "noise_prior"), strict=True):
        if key not in means | scales:
            continue
        if key not in scales or not settings.equals_string(arguments.get(setting), "auto"):
            raise ValueError(f"State the prior of {key} once: in prior_scale, or as {setting}.")
        mean, scale = means.get(key, 0), scales[key]
        # A half-Student-t has no location, so its scale is the root mean square of sigma.
        result[setting] = (mean, scale) if key == "intercept" else (NOISE_DF, np.hypot(mean, scale))
    return result


def read_coef_means(arguments: Settings, design: Design) -> Array:
    """Return each coefficient's prior mean."""
    return broadcast_to_features(arguments["prior_mean"], "prior_mean", design, float)


def read_coef_scales(arguments: Settings, design: Design, default: Callable[[], Array]) -> Array:
    """Return each coefficient's prior scale, from `default()` where it is unspecified."""
    if isinstance(arguments["prior_scale"], str):
        return default()
    return broadcast_to_features(arguments["prior_scale"], "prior_scale", design, default)


def validate_feature_priors(arguments: Settings, design: Design) -> None:
    """Raise if `prior_mean` or `prior_scale` does not match the features of `design`."""
    design.validate_compared_labels()
    read_coef_means(resolve_settings(arguments, design), design)
    read_coef_scales(arguments, design, lambda: np.ones(1))


def validate_has_features(design: Design) -> None:
    """Raise if `design` has no feature because every column has a single level."""
    design.validate_compared_labels()
    if design.lacks_features:
        raise ValueError("Every column of X holds one level only, so there is no feature to fit.")


def list_unspecified_priors(arguments: Settings, design: Design) -> list[str]:
    """List the prior settings that are wholly or partly derived from the data."""
    arguments = resolve_settings(arguments, design)
    names = ["group_prior"] * bool(design.formula and design.formula.group_terms)
    names += ["intercept_prior"] * arguments["fit_intercept"]
    names += ["noise_prior"] * (arguments.get("noise_scale") is None)
    scales = read_coef_scales(
        arguments, design, lambda: np.full(design.feature_indices.size, np.nan)
    )
    unspecified = [name for name in names if isinstance(arguments.get(name), str)]
    return ["prior_scale"] * bool(np.isnan(scales).any()) + unspecified
