"""Expansion of a formula's text into terms by formulaic, which evaluates nothing.

Where R's algebra would silently drop what was probably meant as arithmetic, this raises. The module
is imported only when a formula is used.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, Term, Token

from bayesmodels.runtime import limits
from bayesmodels.tables.expressions import get_column_names
from bayesmodels.tables.factor_parser import parse_factor
from bayesmodels.tables.formula import Formula, GroupTerm
from bayesmodels.tables.functions import find_spelling_hint
from bayesmodels.tables.quoting import Placeholders

type Terms = Any
"""An ordered set of formulaic terms."""

_GROUP_TERM = "_group_term_"
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_PLACEHOLDER_COLUMNS = ("one column", "another column")
_ARITHMETIC_HINT = "Arithmetic in a formula goes inside I(), as in I(1 / x)."
_QUOTING_HINT = "Put an unusual column name in `backticks`, and arithmetic in I()."


@functools.lru_cache(maxsize=64)
def parse_formula(
    text: str, columns: tuple[str, ...] | None = None, excluded: tuple[str, ...] = ()
) -> Formula:
    """Parse a formula.

    Parameters
    ----------
    text
        For example "log(y) ~ a * b".
    columns
        The table's columns, which `.` expands to. With None, only the text is validated.
    excluded
        Columns with another role, such as weights, which `.` omits.
    """
    placeholders = Placeholders()
    try:
        left, tilde, right = placeholders.hide(text).partition("~")
        if not (tilde and right.strip()):
            raise ValueError(f"A formula has the form 'y ~ x', 'y ~ 1' or '~ x'; got {text!r}.")
        _validate_brackets(left)
        _validate_brackets(right)
        right, group_texts = _extract_group_terms(right)
        response = placeholders.restore(left).strip() or None
        group_algebra = _TermAlgebra(placeholders=placeholders, columns=(), excluded=())
        groupings = [group_algebra.parse_terms(group.grouping)[0] for group in group_texts]
        for side in filter(None, (response, *(f for g in groupings for term in g for f in term))):
            excluded += tuple(get_column_names(parse_factor(side, {}).node))
        algebra = _TermAlgebra(placeholders=placeholders, columns=columns, excluded=excluded)
        terms, intercept = algebra.parse_terms(right)
        slopes = [Formula(text, None, *algebra.parse_terms(group.slopes)) for group in group_texts]
    except (FormulaicError, SyntaxError, RecursionError) as error:
        cause = placeholders.restore(getattr(error, "msg", str(error)).partition("\n")[0])
        cause = cause.partition(" This may be due to")[
            0
        ]  # drops advice about formulaic's feature flags
        hint = find_spelling_hint(text) or _QUOTING_HINT
        raise ValueError(
            f"Cannot read the formula {text!r}: {cause.rstrip('.?')}. {hint}"
        ) from None
    added = {(f"{_GROUP_TERM}{index}",) for index in range(len(group_texts))}
    if {term for term in terms if any(_GROUP_TERM in factor for factor in term)} != added:
        raise ValueError("A group term can only be added, as in y ~ x + (1 | g).")
    if not all(groupings):
        raise ValueError("A group term needs a column after its bar, as in y ~ x + (1 | g).")
    terms = tuple(term for term in terms if term not in added)
    if (response,) in terms:
        raise ValueError(f"The formula has {response} on both sides.")
    group_terms = tuple(
        GroupTerm(factors, formula, group.is_correlated)
        for group, grouping, formula in zip(group_texts, groupings, slopes, strict=True)
        for factors in grouping
    )
    return Formula(text, response, terms, intercept, group_terms)


def _validate_brackets(side: str) -> None:
    """Raise SyntaxError for an unmatched bracket, on which formulaic fails with other errors."""
    expected: list[str] = []
    for character in side:
        if character in _CLOSING_BRACKETS:
            expected.append(_CLOSING_BRACKETS[character])
        elif character in _CLOSING_BRACKETS.values() and expected[-1:] != [character]:
            raise SyntaxError(f"the bracket {character!r} has no matching opening bracket")
        elif character in _CLOSING_BRACKETS.values():
            expected.pop()
    if expected:
        raise SyntaxError(f"a closing {expected[-1]!r} is missing")


class _GroupText(NamedTuple):
    slopes: str
    grouping: str
    is_correlated: bool


def _extract_group_terms(right: str) -> tuple[str, list[_GroupText]]:
    """Replace each `(slopes | grouping)`, which formulaic does not support, with a placeholder."""
    open_indices: list[int] = []
    closing: dict[int, int] = {}
    bars: list[tuple[int, int]] = []
    for token in DefaultFormulaParser(include_intercept=False).get_tokens(right):
        index = token.source_start or 0
        if token.kind is Token.Kind.OPERATOR and "|" in token.token:
            if not open_indices:
                raise ValueError("A group term needs parentheses, as in y ~ x + (1 | g).")
            bars.append((open_indices[-1], right.index("|", index)))
        elif token.kind is Token.Kind.CONTEXT and token.token == "(":
            open_indices.append(index)
        elif token.kind is Token.Kind.CONTEXT and open_indices:
            closing[open_indices.pop()] = index
    groups, remainder, position = list[_GroupText](), "", 0
    for start, bar in bars:
        is_correlated = not right.startswith("||", bar)
        slopes, grouping = right[start + 1 : bar], right[bar + 2 - is_correlated : closing[start]]
        if start < position or grouping.lstrip().startswith("|"):
            raise ValueError("A group term has one | or ||, as in y ~ x + (1 | a) + (1 + x || b).")
        remainder += f"{right[position:start]} {_GROUP_TERM}{len(groups)} "
        position = closing[start] + 1
        groups.append(_GroupText(slopes, grouping, is_correlated))
    return remainder + right[position:], groups


@dataclass(kw_only=True)
class _TermAlgebra(DefaultOperatorResolver):
    """The operators of formulaic, with validation of those that can drop or multiply terms."""

    placeholders: Placeholders
    columns: tuple[str, ...] | None
    excluded: tuple[str, ...]

    def parse_terms(self, side: str) -> tuple[tuple[tuple[str, ...], ...], bool]:
        """Return the terms, main effects first, and whether there is an intercept."""
        names = _PLACEHOLDER_COLUMNS if self.columns is None else self.columns
        available = [self.placeholders.column(name) for name in names if name not in self.excluded]
        parser = DefaultFormulaParser(operator_resolver=self, feature_flags=set())
        context = {"__formulaic_variables_available__": available}
        parsed = parser.get_terms(f"~ {side}", context=context).root
        terms = [self._get_factor_texts(term) for term in parsed]
        return tuple(sorted(filter(None, terms), key=len)), () in terms

    def _get_factor_texts(self, term: Term) -> tuple[str, ...]:
        factors = [factor for factor in term.factors if factor.expr != "1"]
        if any(factor.eval_method is Factor.EvalMethod.LITERAL for factor in factors):
            raise ValueError(_ARITHMETIC_HINT)
        return tuple(self.placeholders.restore(factor.expr) for factor in factors)

    def _format_terms(self, terms: Iterable[Term]) -> list[str]:
        return [":".join(texts) for term in terms if (texts := self._get_factor_texts(term))]

    @property
    def operators(self) -> list[Operator]:
        default_operators = super().operators
        binary = {op.symbol: op.to_terms for op in default_operators if op.arity == 2}
        validated: dict[str, Callable[..., Terms]] = {
            symbol: functools.partial(self._multiply, binary[symbol]) for symbol in ("*", ":", "/")
        }
        validated["**"] = functools.partial(self._exponentiate, validated[":"])
        validated["-"] = self._subtract
        return [
            Operator(
                op.symbol,
                arity=2,
                precedence=op.precedence,
                associativity=op.associativity,
                to_terms=validated[op.symbol],
            )
            if op.arity == 2 and op.symbol in validated
            else op
            for op in default_operators
        ]

    def _multiply(self, multiply: Callable[..., Terms], left: Terms, right: Terms) -> Terms:
        limits.FORMULA_TERMS.enforce(len(left) * len(right), "The formula", "Choose fewer terms.")
        if not all(any(term.degree for term in side) for side in (left, right)):
            raise ValueError(_ARITHMETIC_HINT)
        if len(left) == 1 and list(left) == list(right):
            raise _create_power_error(self._format_terms(left)[0], "2")
        return multiply(left, right)

    def _exponentiate(self, multiply: Callable[..., Terms], base: Terms, exponent: Terms) -> Terms:
        power = self.placeholders.restore(" + ".join(map(str, exponent)))
        terms = [term for term in base if term.degree]
        if len(terms) < 2 or not power.isdecimal():
            raise _create_power_error(
                self._format_terms(terms)[0] if len(terms) == 1 else "x", power or "2"
            )
        return functools.reduce(multiply, [base] * min(int(power), len(terms)))

    def _subtract(self, left: Terms, right: Terms) -> Terms:
        excluded = [self.placeholders.column(name) for name in self.excluded]
        absent = self._format_terms(
            term for term in right if term not in left and str(term) not in excluded
        )
        if absent and self.columns is not None:
            raise ValueError(
                f"The formula removes {absent[0]}, which is not among the terms before it. For a "
                "difference of columns, write I(a - b)."
            )
        return left - right


def _create_power_error(base: str, power: str) -> ValueError:
    return ValueError(
        f"In a formula, powers and products are interactions, and that of {base} with itself is "
        f"just {base}. For the arithmetic, write I({base}**{power})."
    )
