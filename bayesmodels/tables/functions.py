"""The functions that a formula may call, which docs/formulas.md lists."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.runtime.arrays import Array
from bayesmodels.tables import transforms


class Elementwise(NamedTuple):
    """A function of `argument_count` numbers from the same row."""

    function: Callable[..., Array]
    argument_count: int


def apply_predicate(predicate: Callable[..., Array], *values: Array) -> Array:
    """Apply a comparison or a logical function, returning 0, 1, or NaN where an input is NaN."""
    return np.where(
        functools.reduce(np.logical_or, map(np.isnan, values)), np.nan, predicate(*values)
    )


def _select_where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))


def _create_centering(center: bool | float = True) -> transforms.Scale:
    return transforms.Scale(center, scale=False)


_UFUNCS = [
    *(np.log, np.log2, np.log10, np.log1p, np.exp, np.expm1, special.logit, special.expit),
    *(np.sqrt, np.cbrt, np.square, np.power, np.sign, np.floor, np.ceil, np.minimum, np.maximum),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.tanh, np.arcsinh),
]
ELEMENTWISE = {ufunc.__name__: Elementwise(ufunc, ufunc.nin) for ufunc in _UFUNCS} | {
    "I": Elementwise(np.positive, 1),
    "abs": Elementwise(np.abs, 1),
    "round": Elementwise(np.rint, 1),
    "clip": Elementwise(np.clip, 3),
    "where": Elementwise(_select_where, 3),
}

TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    "center": _create_centering,
    "scale": transforms.Scale,
    "standardize": functools.partial(transforms.Scale, ddof=0),
    "poly": transforms.Polynomial,
    "bs": transforms.BSpline,
    "ns": transforms.NaturalSpline,
    "cr": transforms.RegressionSpline,
}

SYNONYMS = {
    "factor": "C",
    "relevel": "C",
    "ifelse": "where",
    "pmin": "minimum",
    "pmax": "maximum",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
}
"""The supported function for each R name."""

_HINTS = {
    r"\b(cbind|trials|prop|proportion)\s*\(|^\s*[cp]\s*\(": (
        'For successes out of trials, use "k ~ x" with LogisticRegression.fit(table, trials="n").'
    ),
    r"\b(Surv|censored|cens)\s*\(": (
        'For censored times, use "time ~ x" with SurvivalRegression.fit(table, event="status").'
    ),
    r"\boffset\s*\(": (
        'For offset(log(t)), use fit(table, exposure="t"); in a linear model, y - t ~ x.'
    ),
    r"\w::\w": "Call a function without its package, as in ns(x, 3).",
    r"Boundary\.knots|\bintercept\s*=": (
        "Splines take df, knots, lower_bound and upper_bound; bs also degree and include_intercept."
    ),
    r"\bas\.(numeric|double|integer)\s*\(": "Use I(x) for a number, or floor(x) for an integer.",
    r"\b(as\.character|as\.ordered|ordered)\s*\(": "Use C(g), or C(g, levels=[...]) for an order.",
    r"\binteraction\s*\(": "Use a:b for an interaction.",
    r"\blog\s*\([^()]*,": "For another base, use log2 or log10.",
    r"!(?!=)|&&|%%|%/%": "R's operators ! && %% %/% are ~ & % // here, inside I().",
}


def find_spelling_hint(text: str) -> str | None:
    """Return the supported spelling of an R, brms or Bambi construct in `text`, if it has one."""
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, text)), None)
