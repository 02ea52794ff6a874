"""The mathematics of a naive Bayes classifier."""

import itertools
from collections.abc import Sequence

import numpy as np

from bayesmodels.core.equations import (
    GIVEN_DATA,
    MAX_ENTRIES,
    Equation,
    Equations,
    define_symbol,
    format_call,
    format_name,
    format_symbol,
    format_value,
    list_entries,
    truncate_equations,
)
from bayesmodels.core.layout import Layout
from bayesmodels.distributions import normal_equations
from bayesmodels.distributions.normal_inverse_gamma import NormalPosterior
from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES, ClassPart, CountPart, LevelPart, Parts
from bayesmodels.tables.labels import LABEL_DIM, format_labels

type _Sections = tuple[Equation, Sequence[Equation], Sequence[Equation]]
"""One part's likelihood, priors and posteriors."""


def _state_symmetric_prior(symbol: str, alpha: float) -> list[Equation]:
    return [Equation(symbol, format_call("Dirichlet", alpha, r"\dots", alpha))]


def _describe_classes(layout: Layout, part: ClassPart) -> _Sections:
    symbol = format_symbol("class_prob")
    note = "classes " + format_labels(layout.coords[LABEL_DIM].tolist(), max_count=3)
    likelihood = Equation("y_i", format_call("Categorical", symbol), note)
    if part.constant is not None:
        return likelihood, [define_symbol(symbol, f"({format_value(part.constant)})")], []
    prior = format_call("Dirichlet", np.full(part.counts.size, part.alpha))
    posterior = format_call("Dirichlet", part.alpha + part.counts)
    return likelihood, [Equation(symbol, prior)], [Equation(symbol + GIVEN_DATA, posterior)]


def _describe_levels(layout: Layout, part: LevelPart) -> _Sections:
    tables, classes = part.tables, layout.coords[LABEL_DIM]
    bounds = itertools.pairwise(itertools.accumulate(tables.sizes, initial=0))
    posteriors = (
        Equation(
            format_symbol("level_prob", format_name(label), format_name(", ".join(map(str, group))))
            + GIVEN_DATA,
            format_call("Dirichlet", part.alpha + counts[start:end]),
        )
        for group, (start, end) in zip(tables.axes, bounds, strict=True)
        for label, counts in zip(classes, tables.counts, strict=True)
    )
    distribution = format_call("Categorical", format_symbol("level_prob", "y_i", "j"))
    return (
        Equation(r"x_{ij} \mid y_i", distribution, "categorical columns j"),
        _state_symmetric_prior(format_symbol("level_prob", "k", "j"), part.alpha),
        truncate_equations(posteriors, len(tables.sizes) * classes.size),
    )


def _describe_flags(layout: Layout, part: CountPart) -> _Sections:
    distribution = format_call("Bernoulli", format_symbol("flag_prob", "y_i", "j"))
    shapes = np.moveaxis(part.alpha + part.counts, -1, 0)
    return (
        Equation(r"x_{ij} \mid y_i", distribution, "binary columns j"),
        list_entries(layout, "flag_prob", "Beta", part.alpha, part.alpha),
        list_entries(layout, "flag_prob", "Beta", *shapes, condition=GIVEN_DATA),
    )


def _describe_words(layout: Layout, part: CountPart) -> _Sections:
    posteriors = (
        Equation(
            format_symbol("word_prob", format_name(label)) + GIVEN_DATA,
            format_call("Dirichlet", part.alpha + counts[: MAX_ENTRIES + 1]),
        )
        for label, counts in zip(layout.coords[LABEL_DIM], part.counts, strict=True)
    )
    distribution = format_call("Multinomial", r"\sum_j x_{ij}", format_symbol("word_prob", "y_i"))
    return (
        Equation(r"x_i \mid y_i", distribution, "count columns j"),
        _state_symmetric_prior(format_symbol("word_prob", "k"), part.alpha),
        truncate_equations(posteriors, len(part.counts)),
    )


def _describe_numbers(layout: Layout, posterior: NormalPosterior) -> _Sections:
    symbols = (format_symbol(name, "y_i", "j") for name in NORMAL_VARIABLES)
    return (
        Equation(r"x_{ij} \mid y_i", normal_equations.format_normal(*symbols), "numeric columns j"),
        normal_equations.list_normal_priors(layout, posterior),
        normal_equations.list_normal_posteriors(layout, posterior),
    )


def build_classifier_equations(layout: Layout, parts: Parts) -> Equations:
    """Describe the classes, and each kind of column that is in use."""
    classes, levels, flags, words, numbers = parts
    sections = [_describe_classes(layout, classes)]
    if levels.positions.size:
        sections.append(_describe_levels(layout, levels))
    if flags.positions.size:
        sections.append(_describe_flags(layout, flags))
    if words.positions.size:
        sections.append(_describe_words(layout, words))
    if numbers.positions.size:
        posterior = NormalPosterior(NORMAL_VARIABLES, numbers.moments, numbers.prior)
        sections.append(_describe_numbers(layout, posterior))
    likelihood, priors, posteriors = zip(*sections, strict=True)
    notes = [
        "The columns are independent given the class.",
        "A column named log(x) is the log magnitude of x." * bool(numbers.is_log.any()),
    ]
    prior, updated = ([*itertools.chain(*lists)] for lists in (priors, posteriors))
    return Equations(classes.counts.sum(), likelihood, prior, updated, notes)
