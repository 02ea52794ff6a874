"""A parsed formula, stored as the text and numbers that a saved model holds."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.evaluation import create_value_reader, has_label
from bayesmodels.tables.expressions import (
    Call,
    Factor,
    Lookup,
    Membership,
    get_column_names,
    get_compared_numbers,
    walk_nodes,
)
from bayesmodels.tables.factor_parser import parse_factor
from bayesmodels.tables.table import Table
from bayesmodels.tables.transforms import Polynomial, Transform

_EXAMPLE_ARGUMENTS = {"center": "5.0"} | dict.fromkeys(
    ("scale", "standardize"), "center=5.0, scale=2.0"
)


@dataclass(frozen=True)
class GroupTerm:
    """A term `(slopes | grouping)`. The term `(1 | a/b)` is two: `(1 | a)` and `(1 | a:b)`.

    Attributes
    ----------
    grouping
        The text of each factor whose combinations of levels are the groups.
    slopes
        The formula of what varies by group.
    is_correlated
        False for a term with `||`.
    """

    grouping: tuple[str, ...]
    slopes: Formula
    is_correlated: bool = True


@dataclass(frozen=True)
class Formula:
    """A parsed formula of the form `response ~ terms + group terms`.

    Attributes
    ----------
    text
        The formula as the user wrote it.
    response
        The text of the left side, or None.
    terms
        For each term other than the intercept, the text of its factors.
    group_terms
        The terms such as `(1 + x | g)`.
    learned
        The arguments that a call such as `center(x)` learned from the rows, keyed by its text.
    """

    text: str
    response: str | None
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    group_terms: tuple[GroupTerm, ...] = ()
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.response is not None and self.factors[self.response].basis:
            raise ValueError(f"The response must be one column, and {self.response} is several.")
        for text in self.grouping_factors:
            if self.factors[text].basis or len(get_column_names(self.factors[text].node)) > 1:
                raise ValueError(f"The groups must come from one column, or a:b; got {text}.")
        self._validate_group_terms()
        self.factors  # noqa: B018  (validates the text of a saved formula on loading)

    def _validate_group_terms(self) -> None:
        seen = set()
        for group in self.group_terms:
            name, varying = ":".join(group.grouping), group.slopes.terms
            if not (varying := ((),) * group.slopes.intercept + varying):
                raise ValueError(f"Nothing varies in the group term of {name}. Write (1 | {name}).")
            for term in varying:
                if (key := (frozenset(group.grouping), frozenset(term))) in seen:
                    raise ValueError(
                        f"Two group terms let {':'.join(term) or 'the intercept'} vary by {name}. "
                        f"Remove one; (0 + x | {name}) is a slope without an intercept."
                    )
                seen.add(key)

    @property
    def grouping_factors(self) -> list[str]:
        """The text of each distinct factor to the right of a bar."""
        return list(dict.fromkeys(text for term in self.group_terms for text in term.grouping))

    @property
    def slopes(self) -> list[Formula]:
        """The formula to the left of each bar."""
        return [term.slopes for term in self.group_terms]

    @functools.cached_property
    def factors(self) -> dict[str, Factor]:
        """Each factor keyed by its text, those of the response and the groups included."""
        texts = [self.response, *itertools.chain(*self.terms, self.grouping_factors)]
        return {t: parse_factor(t, self.learned) for t in dict.fromkeys(texts) if t is not None}

    @property
    def response_columns(self) -> list[str]:
        """The columns that the left side reads."""
        return [] if self.response is None else get_column_names(self.factors[self.response].node)

    @property
    def response_factor(self) -> Factor | None:
        """The left side, if there is one."""
        return None if self.response is None else self.factors[self.response]

    @property
    def response_title(self) -> str | None:
        """The left side as a figure label, without backticks around a column name."""
        return self.response and self.factors[self.response].title

    @property
    def response_is_column(self) -> bool:
        """Whether the left side is an untransformed column."""
        return self.response is not None and isinstance(self.factors[self.response].node, Lookup)

    @property
    def learns_response(self) -> bool:
        """Whether the left side depends on the fitted rows, as `scale(y)` does."""
        nodes = () if self.response is None else walk_nodes(self.factors[self.response].node)
        return any(isinstance(node, Call) and node.text in self.learned for node in nodes)

    @property
    def columns(self) -> list[str]:
        """The columns that the right side reads, those of the group terms included."""
        texts = itertools.chain(*self.terms, self.grouping_factors)
        columns = [column for text in texts for column in get_column_names(self.factors[text].node)]
        return list(dict.fromkeys(itertools.chain(columns, *(s.columns for s in self.slopes))))

    @property
    def group_columns(self) -> list[str]:
        """The columns that the group terms read, on either side of their bars."""
        return dataclasses.replace(self, terms=()).columns

    def _find_nodes[N](self, kind: type[N]) -> list[N]:
        return [n for f in self.factors.values() for n in walk_nodes(f.node) if isinstance(n, kind)]

    @functools.cached_property
    def compared_labels(self) -> list[tuple[Label, Label]]:
        """The column and label of each comparison such as `g == "a"`."""
        pairs = [
            (node.column, label) for node in self._find_nodes(Membership) for label in node.labels
        ]
        return list(
            dict.fromkeys(itertools.chain(pairs, *(s.compared_labels for s in self.slopes)))
        )

    @property
    def _compared_numbers(self) -> list[tuple[Label, Label]]:
        pairs = [pair for f in self.factors.values() for pair in get_compared_numbers(f.node)]
        return pairs + [pair for slopes in self.slopes for pair in slopes._compared_numbers]

    def find_absent_labels(self, table: Table) -> tuple[tuple[Label, Label], ...]:
        """Return the compared labels and numbers that their column does not hold or declare."""
        names = set(map(str, table.columns.names))  # an array has no column for the response
        return tuple(
            (column, label)
            for column, label in dict.fromkeys(self.compared_labels + self._compared_numbers)
            if column in names and not has_label(table, column, label)
        )

    def validate_references(self) -> None:
        """Raise for a reference level that R and formulaic would read differently."""
        for slopes in self.slopes:
            slopes.validate_references()
        for factor in self.factors.values():
            if factor.coding is not None and factor.coding.is_ambiguous:
                number = factor.coding.reference
                raise ValueError(
                    f"In R, the {number} in {factor.name} is a position or a count of levels, not "
                    f"a level. Name the reference level, as in C(g, reference={number}), or write "
                    "C(g) for the first level."
                )

    def _find_unlearned_calls(self) -> list[Call]:
        """Return the calls that still have arguments to learn, innermost first."""
        calls = self._find_nodes(Call)
        return [
            c for c in calls if isinstance(c.function, Transform) and not c.function.is_specified
        ]

    def learn(self, table: Table, weights: Array | None = None) -> Formula:
        """Return the formula with any unspecified centers, scales and knots learned from rows."""
        group_terms = tuple(
            dataclasses.replace(term, slopes=term.slopes.learn(table, weights))
            for term in self.group_terms
        )
        is_unchanged = group_terms == self.group_terms
        formula = self if is_unchanged else dataclasses.replace(self, group_terms=group_terms)
        while calls := formula._find_unlearned_calls():
            (transform, (argument,), text), row_count = calls[0], table.row_count
            assert isinstance(transform, Transform)
            x = np.broadcast_to(
                create_value_reader(argument, table)(slice(0, row_count)), row_count
            )
            # Quantiles need counts of at least 1, so fractional weights are scaled up.
            counts = np.ones(row_count) if weights is None else weights / min(weights.min(), 1)
            try:
                with np.errstate(all="ignore"):  # a result that is not finite raises below
                    learned = formula.learned | {text: transform.learn(x, counts)}
            except ValueError as error:
                raise ValueError(f"The formula cannot use {text} on these rows: {error}.") from None
            formula = dataclasses.replace(formula, learned=learned)
        return formula

    def validate_specified(self) -> None:
        """Raise if the formula's columns would differ between chunks of the rows."""
        for slopes in self.slopes:
            slopes.validate_specified()
        unlearned = dataclasses.replace(self, learned={}) if self.learned else self
        for call in unlearned._find_unlearned_calls():
            name = call.text.partition("(")[0]
            example = (
                f"{call.function.degree}, raw=True"
                if isinstance(call.function, Polynomial)
                else _EXAMPLE_ARGUMENTS.get(name, "knots=[2, 5], lower_bound=0, upper_bound=9")
            )
            raise ValueError(
                f"{call.text} learns from all the rows at once, so they cannot be fitted in parts "
                f"or merged. State its values, as in {name}(x, {example}), or use fit."
            )
