"""The remedies for each misfit, which depend on the kind of values that y holds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesmodels.diagnosis.findings import Finding
from bayesmodels.diagnosis.predictions import Residuals
from bayesmodels.tables.quoting import quote_name

_MAX_REMEDIES = 2
_MAX_RATING_LEVELS = 7
_MAX_SMALLEST_COUNT = 5  # integers that stay far from 0 are amounts, such as prices
_MIN_RELATIVE_SD = 0.25  # a positive y that varies less is not constrained by 0


class _Remedy(NamedTuple):
    """An imperative phrase. It is omitted for a model that it would not change.

    Attributes
    ----------
    estimator, settings
        The class and the settings that the remedy results in.
    variable
        A variable that the remedy adds.
    changed_setting
        A setting that the remedy changes, which the model must have.
    """

    text: str
    estimator: str = ""
    settings: Mapping[str, object] = {}
    variable: str = ""
    changed_setting: str = ""


def _use(estimator: str, suffix: str = "", **settings: object) -> _Remedy:
    arguments = ", ".join(f'{name}="{value}"' for name, value in settings.items())
    call = f"{estimator}({arguments})" if arguments else estimator
    return _Remedy(f"use {call} {suffix}".strip(), estimator, settings)


_LINEAR, _ROBUST = _use("LinearRegression"), _use("RobustRegression")
_GAMMA, _LOGNORMAL = _use("GammaRegression"), _use("LogNormalRegression")
_LOGISTIC, _ORDINAL = _use("LogisticRegression"), _use("OrdinalRegression")
_UNORDERED = _use("LogisticRegression", "for classes without an order")
_COUNT = _Remedy("use CountRegression with negative binomial noise", variable="dispersion")
_INFLATED = _Remedy('use CountRegression(zero_formula="~ 1")', variable="zero_intercept")
_HURDLE = _Remedy(
    "use GammaRegression or LogNormalRegression, which add a hurdle for zeros",
    variable="zero_intercept",
)
_BETA_BINOMIAL = _Remedy('use LogisticRegression(noise="beta_binomial")', variable="dispersion")
_TIMES = tuple(_use("SurvivalRegression", distribution=name) for name in ("weibull", "lognormal"))
_ZERO_TERMS = _Remedy("add predictors to zero_formula", changed_setting="zero_formula")
_FREE_NOISE = _Remedy("leave noise_scale unset", changed_setting="noise_scale")
_WEIGHTS = _Remedy(
    "give LinearRegression or MultilevelRegression each row's precision as variance_weight"
)
_TERMS = _Remedy("look for a missing predictor or group term")
_COMPRESS = _Remedy("transform the columns in which those rows are extreme")
_CUSTOM = _Remedy("write another likelihood on to_pymc(X, include_likelihood=False)")

_BY_OUTCOME: dict[str, tuple[_Remedy, ...]] = {
    "classes": (_LOGISTIC, _TERMS),
    "ordered classes": (_UNORDERED,),
    "trials": (_BETA_BINOMIAL, _TERMS),
    "times": _TIMES,
    "estimates": (
        _Remedy("give each study a group effect in MultilevelRegression", variable="group_sd"),
        _TERMS,
    ),
    "two values": (_LOGISTIC,),
    "ratings": (_ORDINAL,),
    "counts": (_COUNT, _INFLATED, _ZERO_TERMS, _TERMS),
    "amounts with zeros": (_HURDLE, _GAMMA, _LOGNORMAL),
    "amounts": (_LOGNORMAL, _GAMMA),
    "numbers": (_TERMS,),
}
"""The remedies for a wrong distribution, unless `_BY_MISFIT` has more specific ones."""

_BY_MISFIT: dict[tuple[str, str], tuple[_Remedy, ...]] = {
    ("numbers", "overdispersion"): (_FREE_NOISE, _TERMS),
    ("numbers", "underdispersion"): (_FREE_NOISE, _ROBUST, _LINEAR),
    ("numbers", "heavy tails"): (_ROBUST, _Remedy("lower noise_df", changed_setting="noise_df")),
    ("numbers", "light tails"): (_LINEAR, _TERMS),
    ("numbers", "right skew"): (_Remedy("transform y, as in arcsinh(y)"), _ROBUST),
    ("numbers", "left skew"): (_Remedy("transform y"), _ROBUST),
    ("numbers", "rising variance"): (_WEIGHTS,),
    ("numbers", "unequal variance"): (_WEIGHTS,),
    ("numbers", "outliers"): (_ROBUST,),
    ("amounts", "overdispersion"): (_FREE_NOISE, _LOGNORMAL, _GAMMA),
    ("amounts", "underdispersion"): (_FREE_NOISE, _LOGNORMAL, _GAMMA),
    ("amounts", "heavy tails"): (_ROBUST, _LOGNORMAL),
    ("amounts", "outliers"): (_ROBUST, _LOGNORMAL),
    ("amounts", "left skew"): (_GAMMA, _LINEAR),
    ("amounts", "unequal variance"): (_WEIGHTS,),
    ("classes", "outliers"): (_COMPRESS,),
    ("ordered classes", "outliers"): (_COMPRESS,),
    ("counts", "excess zeros"): (_INFLATED, _ZERO_TERMS),
    ("counts", "few zeros"): (_Remedy("if y cannot be 0, model y - 1"), _COUNT),
    ("counts", "underdispersion"): (_ORDINAL, _LINEAR),
    ("trials", "underdispersion"): (
        _Remedy("check the trials, or model the rate by LinearRegression"),
    ),
}

_TERM_ADVICE = {
    "trend": "Add a spline to the formula: ns({0}, df=4).",
    "trend by level": "Let the formula give each level of {0} its own effect: C({0}).",
    "interaction": "Add the interaction {0}:{1} to the formula.",
    "interaction by group": "Let the effect vary by group: (1 + {0} | {1}).",
    "omitted": "If it is known before y, add {0} to the model.",
    "omitted by group": "Add the group term (1 | {0}) to the formula.",
    "specified prior": "Unless that is intended, widen the prior, or return to the default one.",
    "default prior": (
        "The rows say little about it: add rows, merge or drop sparse or collinear columns, or "
        "state a prior that you believe."
    ),
}


def classify_outcome(residuals: Residuals) -> str:
    """Return the key in `_BY_OUTCOME` that describes the values of y."""
    dataset, predictions = residuals.dataset, residuals.predictions
    y = predictions.y
    if "trials" in dataset.row_data:
        return "trials"
    if "standard_error" in dataset.row_data:
        return "estimates"
    if dataset.classes is not None:
        return "ordered classes" if predictions.class_probabilities is None else "classes"
    if hasattr(residuals.model, "predict_survival"):
        return "times"
    is_discrete = predictions.replicates is not None and predictions.replicates.dtype.kind in "iu"
    is_integer, level_count = bool((y % 1 == 0).all()), np.unique(y).size
    if level_count == 2 and not is_discrete:
        return "two values"
    if is_integer and level_count <= _MAX_RATING_LEVELS and y.min() != 0 and not is_discrete:
        return "ratings"
    if is_discrete or (
        is_integer and y.min() >= 0 and y[y > 0].min(initial=np.inf) <= _MAX_SMALLEST_COUNT
    ):
        return "counts"
    if y.min() == 0:
        return "amounts with zeros"
    return "amounts" if y.min() > 0 and y.std() > _MIN_RELATIVE_SD * y.mean() else "numbers"


def _list_remedies(residuals: Residuals, outcome: str, misfit: str) -> list[str]:
    model = residuals.model
    class_names = {kind.__name__ for kind in type(model).__mro__}
    has_groups = "group_sd" in model.layout_.dims

    def is_excluded(remedy: _Remedy) -> bool:
        if remedy in (_LINEAR, _ROBUST) and has_groups:  # they would drop the group terms
            return True
        if remedy.changed_setting:
            return model._fit.settings.get(remedy.changed_setting) is None
        has_settings = all(model._fit.settings.get(k) == v for k, v in remedy.settings.items())
        has_variable = remedy.variable in model.layout_.dims
        return has_variable or (remedy.estimator in class_names and has_settings)

    remedies = _BY_MISFIT.get((outcome, misfit), _BY_OUTCOME[outcome])
    return [remedy.text for remedy in remedies if not is_excluded(remedy)] or [_CUSTOM.text]


def write_remedy(residuals: Residuals, finding: Finding) -> str:
    """Return a sentence that names the model or the term that mends a misfit."""
    outcome, misfit = classify_outcome(residuals), finding.misfit
    columns = sorted(finding.columns, key=lambda column: column.is_grouping)
    names = [quote_name(str(column.name)) for column in columns]
    if misfit.startswith("trend") and columns[0].levels is not None:
        misfit = "trend by level"
    model_settings = residuals.model._fit.settings
    has_formula = "formula" in model_settings
    if misfit in _TERM_ADVICE and (has_formula or misfit.endswith(("omitted", "prior"))):
        lacks_groups = misfit.endswith("group") and "group_prior" not in model_settings
        suffix = " That requires MultilevelRegression." if lacks_groups else ""
        return _TERM_ADVICE[misfit].format(*names) + suffix
    remedies = _list_remedies(residuals, outcome, misfit)[:_MAX_REMEDIES]
    if misfit == "outliers":
        remedies = [f"check for errors in the data; if there are none, {remedies[0]}"]
    elif misfit == "link" and has_formula:
        remedies = ["add splines or interactions", *remedies[:1]]
    elif misfit in _TERM_ADVICE:
        remedies = [f"{remedies[0]}, whose formula can have a term for {' and '.join(names)}"]
    text = ", or ".join(remedies)
    return f"{text[0].upper()}{text[1:]}."
