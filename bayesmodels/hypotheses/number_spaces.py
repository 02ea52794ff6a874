"""The hypothesis spaces of the number game: generated rules, intervals and user-defined sets."""

import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesmodels.hypotheses.inputs import (
    find_number_indices,
    read_numbers,
    read_prior,
    validate_table_size,
)
from bayesmodels.hypotheses.priors import HypothesisSpace
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, format_labels, to_python_scalar

type Rules = Mapping[Any, Collection[int]]

_INTERVAL_SCALE = 10
_TEXTBOOK_EXCLUDED = ("cubes", "primes", "mult of 11", "mult of 12", "ends in 0")
_TEXTBOOK_WEIGHTS = {"even": 0.5, "odd": 0.5}
_TEXTBOOK_DEFAULT_WEIGHT, _TEXTBOOK_UNNATURAL_WEIGHT = 0.1, 0.001


def _list_primes(max_number: int) -> list[int]:
    is_prime = np.arange(max_number + 1) >= 2
    for factor in range(2, math.isqrt(max_number) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime).tolist()


def build_default_rules(max_number: int) -> dict[str, list[int]]:
    """Build the 34 mathematical rules on 1 to `max_number`, omitting any that are empty."""
    roots, exponents = range(1, math.isqrt(max_number) + 1), range(1, max_number.bit_length())
    candidates = {
        "even": range(2, max_number + 1, 2),
        "odd": range(1, max_number + 1, 2),
        "squares": [root**2 for root in roots],
        "cubes": [root**3 for root in roots],
        "primes": _list_primes(max_number),
        **{f"mult of {step}": range(step, max_number + 1, step) for step in range(3, 13)},
        **{f"powers of {base}": [base**e for e in exponents] for base in range(2, 11)},
        **{f"ends in {digit}": range(digit or 10, max_number + 1, 10) for digit in range(10)},
    }
    in_range = {
        name: [n for n in members if n <= max_number] for name, members in candidates.items()
    }
    return {name: members for name, members in in_range.items() if members}


def build_textbook_space(extra_rules: Rules | None) -> tuple[Rules, dict[Label, float]]:
    """Return the hypotheses of Murphy (2012, section 3.2) and `extra_rules`, and their weights."""
    natural = {
        name: m for name, m in build_default_rules(100).items() if name not in _TEXTBOOK_EXCLUDED
    }
    natural["all"] = list(range(1, 101))
    powers = set(natural["powers of 2"])
    unnatural = {
        "powers of 2 + {37}": sorted(powers | {37}),
        "powers of 2 - {32}": sorted(powers - {32}),
    }
    hypotheses = add_extra_rules(natural | unnatural, extra_rules)
    weights = dict.fromkeys(hypotheses, _TEXTBOOK_DEFAULT_WEIGHT) | _TEXTBOOK_WEIGHTS
    return hypotheses, weights | dict.fromkeys(unnatural, _TEXTBOOK_UNNATURAL_WEIGHT)


def _validate_mapping(hypotheses: object, name: str) -> None:
    if not isinstance(hypotheses, Mapping):
        raise TypeError(
            f'{name} must map names to their numbers, such as {{"small": [1, 2, 3]}}; got a '
            f"{type(hypotheses).__name__}."
        )


def add_extra_rules(hypotheses: Rules, extra_rules: Rules | None) -> Rules:
    """Return `hypotheses` followed by `extra_rules`."""
    _validate_mapping(hypotheses, "hypotheses")
    if extra_rules is None:
        return hypotheses
    _validate_mapping(extra_rules, "extra_rules")
    _validate_unique_names(hypotheses, extra_rules)
    return {**hypotheses, **extra_rules}


def _validate_unique_names(names: Collection[Label], extra_rules: Rules) -> None:
    if repeated := [name for name in names if name in extra_rules]:
        raise ValueError(f"extra_rules repeats the names {format_labels(repeated)}. Rename them.")


def _build_membership_table(hypotheses: Rules, max_number: int) -> Array:
    table = np.zeros((len(hypotheses), max_number), dtype=bool)
    for row, (name, members) in zip(table, hypotheses.items(), strict=True):
        display_name = f"Hypothesis {name!r}"
        if isinstance(members, str) or not isinstance(members, Collection):
            raise TypeError(
                f"{display_name} must be a list, set or range of numbers; got {members!r}. For a "
                f"function, pass [n for n in range(1, {max_number + 1}) if rule(n)]."
            )
        if not len(members):
            raise ValueError(f"{display_name} is empty, so every example would be impossible.")
        if isinstance(members, range):  # it may be too long to list, so validate its ends first
            find_number_indices(
                np.array([members[0], members[-1]], dtype=float), max_number, display_name
            )
        has_only_ints = isinstance(members, list | range) and all(type(n) is int for n in members)
        numbers = (
            np.array(members, dtype=float) if has_only_ints else read_numbers(members, display_name)
        )
        row[find_number_indices(numbers, max_number, display_name)] = True
    return table


def _build_number_levels(max_number: int) -> Levels:
    return Levels(tuple(range(1, max_number + 1)), declared=True)


def build_uniform_space(hypotheses: Rules, max_number: int) -> HypothesisSpace:
    """Build a space of exactly these hypotheses, with a uniform prior."""
    if not hypotheses:
        raise ValueError("hypotheses is empty. Pass None for the default hypotheses.")
    validate_table_size(
        len(hypotheses), max_number, "hypotheses", "Use fewer, or a smaller max_number."
    )
    names = tuple(map(to_python_scalar, hypotheses))
    table = _build_membership_table(hypotheses, max_number)
    sizes = 1.0 * table.sum(axis=1)
    return HypothesisSpace(
        names, _build_number_levels(max_number), table, sizes, read_prior(None, names)
    )


@functools.lru_cache(maxsize=2)
def _list_intervals(max_number: int) -> tuple[tuple[str, ...], Array, Array]:
    """Return every interval's name, and the indices of its first and last member."""
    first, last = np.triu_indices(max_number)
    ends = zip((first + 1).tolist(), (last + 1).tolist(), strict=True)
    return tuple(f"interval {low}-{high}" for low, high in ends), first, last


def build_mixture_space(
    max_number: int, extra_rules: Rules | None, rule_mass: float
) -> HypothesisSpace:
    """Build a space of rules with total mass `rule_mass`, and intervals of modal length 10."""
    interval_count = max_number * (max_number + 1) // 2
    cause, remedy = f"max_number={max_number}", "Lower it, or pass hypotheses of your own."
    validate_table_size(interval_count, max_number, cause, remedy)
    hypotheses = add_extra_rules(build_default_rules(max_number), extra_rules)
    rule_count = len(hypotheses)
    validate_table_size(rule_count + interval_count, max_number, cause, remedy)
    names, first, last = _list_intervals(max_number)
    _validate_unique_names(names, extra_rules or {})
    rule_space, lengths = build_uniform_space(hypotheses, max_number), last - first + 1.0
    table = np.empty((rule_count + interval_count, max_number), dtype=bool)
    table[:rule_count] = rule_space.table
    lower_triangle = np.tri(max_number, dtype=bool)
    for low, start in enumerate(rule_count + np.flatnonzero(first == last)):
        table[start : start + max_number - low] = lower_triangle[low:] & lower_triangle[:, low]
    weights = lengths * np.exp(-lengths / _INTERVAL_SCALE)
    prior = np.append(rule_mass * rule_space.prior, (1 - rule_mass) * weights / weights.sum())
    sizes = np.append(rule_space.sizes, lengths)
    return HypothesisSpace((*rule_space.names, *names), rule_space.outcomes, table, sizes, prior)
