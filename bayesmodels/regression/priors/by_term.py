"""Settings with a value for each feature: a scalar, a sequence, or a mapping by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.design import Design
from bayesmodels.tables.labels import format_labels, normalize_name

NON_FEATURE_KEYS = ("intercept", "sigma")
"""The rows of `summary` that a mapping may name besides the coefficients'."""


def _normalize_key(key: Label) -> frozenset[str]:
    """Return a canonical form of `key`, equal for "b : np.log(`a`^2)" and "log(a ** 2):b"."""
    text = re.sub(r"[\s`]|\bnp\.", "", str(key)).replace("^", "**").replace('"', "'")
    return frozenset(text.split(":"))


def _index_features(design: Design) -> list[Mapping[Hashable, list[int]]]:
    """Return two mappings to feature indices: from feature names, and from term names."""
    by_name: dict[Hashable, list[int]] = defaultdict(list)
    by_term: dict[Hashable, list[int]] = defaultdict(list)
    for index, feature in enumerate(design.features):
        for keys, lookup in (([feature.name], by_name), ([feature.term, feature.title], by_term)):
            for key in {*keys, *map(_normalize_key, keys if design.formula else ())}:
                lookup[key].append(index)
    return [by_name, by_term]


def match_to_features(value: Any, name: str, design: Design) -> tuple[Array, dict[Label, float]]:
    """Return each feature's value, NaN if unspecified, and the entries that match no feature."""
    feature_count = design.feature_indices.size
    if not hasattr(value, "keys"):
        if np.ndim(value) == 0 or np.shape(value) == (feature_count,):
            return np.broadcast_to(np.asarray(value, dtype=float), feature_count), {}
        if np.shape(value) != (len(design.terms),):
            unit = "terms" if design.formula else "columns"
            raise ValueError(f"{name} has shape {np.shape(value)}, for {len(design.terms)} {unit}.")
        by_term = dict(zip(design.get_term_names(), value, strict=True))
        return np.array([by_term[feature.term] for feature in design.features], dtype=float), {}
    values = np.full(feature_count, np.nan)
    unmatched = {normalize_name(k): v for k, v in dict(value).items()}
    entries = list(unmatched.items())
    for lookup in reversed(_index_features(design)):
        for key, entry in entries:
            name_key = re.sub(r"^coef\[(.*)\]$", r"\1", key) if isinstance(key, str) else key
            if (
                indices := lookup.get(key)
                or lookup.get(name_key)
                or lookup.get(_normalize_key(name_key))
            ):
                values[indices] = entry
                unmatched.pop(key, None)
    return values, {key: v for key, v in unmatched.items() if key not in design.get_term_names()}


def broadcast_to_features(
    value: Any, name: str, design: Design, default: Callable[[], Array | float] | None = None
) -> Array:
    """Return one value for each feature. `default()` supplies those that a mapping omits."""
    values, unmatched = match_to_features(value, name, design)
    if not (omitted := np.isnan(values)).any():
        return values
    # A complete mapping, returned above, may have extra keys for levels of a later `partial_fit`.
    if unknown := [key for key in unmatched if key not in NON_FEATURE_KEYS]:
        raise ValueError(
            f"{name} names {format_labels(unknown)}, which is neither a term nor a feature. The "
            f"features are {format_labels(design.get_feature_names(), 20)}."
        )
    if default is None:
        absent = [design.features[index].name for index in np.flatnonzero(omitted)]
        raise ValueError(f"{name} has no value for {format_labels(absent)}.")
    return np.where(omitted, default(), values)
