"""Validation and comparison of the values that users pass as settings."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd


def validate_number(
    value: object,
    name: str,
    *,
    above: float | None = None,
    minimum: float | None = None,
    infinite: bool = False,
) -> float:
    """Validate a real number and its bounds. It must be finite unless `infinite` is true."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    result = float(value)
    if np.isnan(result) or (np.isinf(result) and not infinite):
        raise ValueError(f"{name} must be finite; got {result}.")
    if above is not None and result <= above:
        raise ValueError(f"{name} must be greater than {above:g}; got {result:g}.")
    if minimum is not None and result < minimum:
        raise ValueError(f"{name} must be at least {minimum:g}; got {result:g}.")
    return result


def validate_integer(value: object, name: str, minimum: int = 1) -> int:
    """Validate an integer and its lower bound."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    return int(validate_number(value, name, minimum=minimum))


def validate_pair(value: Any, name: str, form: str) -> tuple[Any, Any]:
    """Validate and unpack a setting of two parts, such as (mean, sd)."""
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f'{name} must be "auto" or {form}; got {value!r}.')
    first, second = value
    return first, second


def validate_choice[T](value: T, name: str, options: Sequence[object]) -> T:
    """Validate that `value` is one of `options`."""
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def compute_tail_levels(prob: float) -> tuple[float, float]:
    """Return the quantile levels that bound an equal-tailed interval of probability `prob`."""
    if not 0 < validate_number(prob, "prob") < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.95; got {prob}.")
    return (1 - prob) / 2, (1 + prob) / 2


def equals_string(value: object, word: str) -> bool:
    """Return whether `value`, which may be an array, is the string `word`."""
    return isinstance(value, str) and value == word


def list_values(setting: Any) -> list[Any]:
    """List the values of a mapping by label, or else the setting itself."""
    return [value for _, value in setting.items()] if hasattr(setting, "keys") else [setting]


def are_equal(left: Any, right: Any) -> bool:
    """Return whether two values of a setting are equivalent."""
    if isinstance(left, pd.Series | pd.DataFrame) and left.equals(right):
        return True
    if all(isinstance(value, np.ndarray) and value.dtype != object for value in (left, right)):
        return np.array_equal(left, right)
    if hasattr(left, "keys") and hasattr(right, "keys"):
        left, right = dict(left), dict(right)
        return left.keys() == right.keys() and all(are_equal(left[key], right[key]) for key in left)
    if all(
        np.iterable(value) and not isinstance(value, str | set | frozenset)
        for value in (left, right)
    ):
        return len(left) == len(right) and all(map(are_equal, left, right, strict=True))
    return bool(np.array_equal(left, right))


def validate_mergeable(left: Mapping[str, object], right: Mapping[str, object]) -> None:
    """Raise ValueError unless the settings of two models are equal."""
    for name in left:
        if not are_equal(left[name], right[name]):
            raise ValueError(
                f"Models with different priors or settings cannot be merged: {name} is "
                f"{left[name]!r} in one and {right[name]!r} in the other."
            )


def validate_unused(display_name: str, **keywords: object) -> None:
    """Raise TypeError for any of `keywords` that is not None: none applies to `display_name`."""
    if names := [name for name, value in keywords.items() if value is not None]:
        raise TypeError(f"The argument {names[0]!r} does not apply to {display_name}.")
