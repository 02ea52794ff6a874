"""Parsing of a factor's text into an expression tree.

Python's parser reads the text and nothing executes it: syntax without a node type is rejected.
"""

import ast
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.columns import normalize_level
from bayesmodels.tables.expressions import (
    Call,
    Coding,
    Factor,
    Lookup,
    Membership,
    Node,
    get_column_names,
)
from bayesmodels.tables.functions import (
    ELEMENTWISE,
    SYNONYMS,
    TRANSFORMS,
    apply_predicate,
    find_spelling_hint,
)
from bayesmodels.tables.labels import MAX_EXACT_INTEGER, format_labels, normalize_name
from bayesmodels.tables.quoting import Placeholders
from bayesmodels.tables.transforms import LEARNED_ARGUMENTS, Basis

type Learned = Mapping[str, Mapping[str, Any]]
"""The arguments that each call learned from the rows, keyed by the call's text."""


_ARITHMETIC: dict[type, Callable[..., Array]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power},
    **{ast.USub: np.negative, ast.UAdd: np.positive},
}
_PREDICATES: dict[type, Callable[..., Array]] = {
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **dict.fromkeys((ast.And, ast.BitAnd), np.logical_and),
    **dict.fromkeys((ast.Or, ast.BitOr), np.logical_or),
    **dict.fromkeys((ast.Not, ast.Invert), np.logical_not),
}
_OPERATORS = _ARITHMETIC | {
    op: functools.partial(apply_predicate, test) for op, test in _PREDICATES.items()
}
_TREATMENT = ("Treatment", "contr.treatment")
_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff", "contr.")


def parse_factor(text: str, learned: Learned) -> Factor:
    """Validate a factor's text and build its expression tree."""
    placeholders = Placeholders()
    try:
        tree = ast.parse(placeholders.hide(text), mode="eval").body
        return _FactorParser(placeholders, learned).parse(tree)
    except SyntaxError, RecursionError, OverflowError:
        hint = find_spelling_hint(text) or "Put an unusual column name in `backticks`."
        raise ValueError(f"Cannot read {text!r} in the formula. {hint}") from None


class _FactorParser(NamedTuple):
    placeholders: Placeholders
    learned: Learned

    def unparse(self, tree: ast.expr) -> str:
        return self.placeholders.restore(ast.unparse(tree))

    def create_error(self, tree: ast.expr, cause: str, advice: str = "") -> ValueError:
        text = self.unparse(tree)
        hint = find_spelling_hint(text) or advice
        return ValueError(f"The formula cannot use {text}: {cause}. {hint}".rstrip())

    def parse(self, tree: ast.expr) -> Factor:
        inner, coding = tree, None
        calls = []
        while isinstance(inner, ast.Call) and _get_function_name(inner) == "C" and inner.args:
            calls.append(inner)
            inner = inner.args[0]
        for call in reversed(calls):  # as in relevel(factor(g), ref="a")
            coding = self.parse_coding(call, coding or Coding())
        node = self.parse_node(inner, may_be_basis=coding is None)
        if not get_column_names(node):
            raise self.create_error(tree, "it reads no column")
        title = node.column if isinstance(node, Lookup) else self.unparse(inner)
        if coding is not None and isinstance(inner, ast.Compare):
            title = f"({title})"  # avoids the feature name x > 3=True
        return Factor(title if coding is None else self.unparse(tree), title, node, coding)

    def parse_coding(self, call: ast.Call, coding: Coding) -> Coding:
        """Update `coding` from the arguments of a call of `C`, `factor` or `relevel`."""
        spelling = ast.unparse(call.func)
        named = [(str(keyword.arg), keyword.value) for keyword in call.keywords]
        for name, tree in [(None, argument) for argument in call.args[1:]] + named:
            if name is None:
                is_list = self.unparse(tree).startswith(("c(", "[", "("))
                name = "levels" if is_list and spelling == "factor" else "reference"
            if isinstance(tree, ast.Call) and (contrast := _get_function_name(tree)) in _TREATMENT:
                for reference_tree in [*tree.args, *(keyword.value for keyword in tree.keywords)]:
                    coding = self.set_reference(
                        coding, reference_tree, is_r_spelling=contrast != "Treatment"
                    )
            elif name == "levels" and not self.unparse(tree).startswith(_CONTRASTS):
                coding = coding._replace(levels=tuple(dict.fromkeys(self.parse_labels(tree))))
            elif name in ("reference", "ref") and not self.unparse(tree).startswith(_CONTRASTS):
                coding = self.set_reference(coding, tree, is_r_spelling=spelling == "relevel")
            elif self.unparse(tree) not in _TREATMENT:
                raise self.create_error(
                    call, "only reference='a' and levels=['a', 'b'] are supported"
                )
        return coding

    def set_reference(self, coding: Coding, tree: ast.expr, *, is_r_spelling: bool) -> Coding:
        reference = self.parse_labels(tree)[0]
        return coding._replace(
            reference=reference, is_ambiguous=is_r_spelling and type(reference) is int
        )

    def parse_literal(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(value=None | bool() | int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return -value
            case ast.Name(id=name) if name in self.placeholders.texts:
                return self.placeholders.texts[name]
            case ast.Name(id=name) if self.placeholders.columns.get(name) in ("T", "F"):
                return self.placeholders.columns[name] == "T"
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Call(ast.Name("c"), items, []):
                return [self.parse_literal(item) for item in items]
        raise self.create_error(
            tree, "a number, quoted text or a list of them must be written out here"
        )

    def parse_labels(self, tree: ast.expr) -> tuple[Label, ...]:
        value = self.parse_literal(tree)
        values = value if isinstance(value, list) else [value]
        if not values or any(isinstance(item, list) for item in values):
            raise self.create_error(tree, "a label, or a list of at least one, is expected here")
        return tuple(map(normalize_level, values))

    def parse_node(self, tree: ast.expr, *, may_be_basis: bool = False) -> Node:
        match tree:
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
                return -float(value)
            case ast.Attribute(ast.Name("np"), "pi"):
                return np.pi
            case ast.Name(id=name) if name in self.placeholders.columns:
                return Lookup(self.placeholders.columns[name])
            case ast.UnaryOp(op, operand):
                return self.apply_operator(tree, op, self.parse_node(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self.apply_operator(tree, op, self.parse_node(left), self.parse_node(right))
            case ast.BoolOp(op, values):
                nodes = map(self.parse_node, values)
                return functools.reduce(functools.partial(self.apply_operator, tree, op), nodes)
            case ast.Compare():
                return self.parse_comparison(tree)
            case ast.Call():
                return self.parse_call(tree, may_be_basis)
        raise self.create_error(
            tree, "only columns, numbers, operators and listed functions are evaluated"
        )

    def apply_operator(self, tree: ast.expr, operator: ast.AST, *arguments: Node) -> Node:
        return Call(_OPERATORS[type(operator)], arguments, self.unparse(tree))

    def parse_comparison(self, tree: ast.Compare) -> Node:
        sides = [tree.left, *tree.comparators]
        if any(isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr) for side in sides):
            raise self.create_error(tree, "put each comparison beside & or | in parentheses")
        predicates = [
            self.parse_predicate(tree, *parts)
            for parts in zip(sides, tree.ops, sides[1:], strict=False)
        ]
        return functools.reduce(functools.partial(self.apply_operator, tree, ast.And()), predicates)

    def is_label(self, tree: ast.expr) -> bool:
        """Return whether it is quoted text, or an integer that a float would round."""
        if isinstance(tree, ast.Constant) and isinstance(tree.value, int):
            return tree.value >= MAX_EXACT_INTEGER
        return isinstance(tree, ast.Name) and tree.id in self.placeholders.texts

    def parse_predicate(
        self, tree: ast.expr, left: ast.expr, op: ast.cmpop, right: ast.expr
    ) -> Node:
        is_equality = isinstance(op, ast.Eq | ast.NotEq)
        if is_equality and self.is_label(left):
            left, right = right, left
        has_text = getattr(right, "id", None) in self.placeholders.texts
        if type(op) in _PREDICATES and not (self.is_label(right) if is_equality else has_text):
            return self.apply_operator(tree, op, self.parse_node(left), self.parse_node(right))
        column = self.parse_node(left)
        if not (isinstance(column, Lookup) and type(op) in (ast.Eq, ast.NotEq, ast.In, ast.NotIn)):
            raise self.create_error(
                tree, "compare a column with labels as in g == 'a' or g in ['a', 'b']"
            )
        membership = Membership(column.column, self.parse_labels(right))
        return (
            membership
            if isinstance(op, ast.Eq | ast.In)
            else self.apply_operator(tree, ast.Not(), membership)
        )

    def parse_call(self, tree: ast.Call, may_be_basis: bool) -> Node:
        name, text = _get_function_name(tree), self.unparse(tree)
        if name == "Q":
            if len(tree.args) != 1:
                raise self.create_error(tree, "Q takes one quoted column name")
            return Lookup(normalize_name(str(self.parse_literal(tree.args[0]))))
        if name in ELEMENTWISE:
            function, argument_count = ELEMENTWISE[name]
            if tree.keywords or len(tree.args) != argument_count:
                raise self.create_error(tree, f"{name} takes {argument_count} unnamed argument(s)")
            return Call(function, tuple(map(self.parse_node, tree.args)), text)
        if name not in TRANSFORMS and name != "C":
            raise self.create_error(
                tree,
                f"{self.placeholders.restore(name)} is not among its functions",
                f"Compute it as a column of the table, or use one of C, "
                f"{', '.join([*TRANSFORMS, *ELEMENTWISE])}.",
            )
        if not tree.args:
            raise self.create_error(tree, "it reads no column")
        if name == "C":
            raise self.create_error(
                tree, "it gives several columns, so nothing can be computed from it"
            )
        positional = [self.parse_literal(argument) for argument in tree.args[1:]]
        named = {str(keyword.arg): self.parse_literal(keyword.value) for keyword in tree.keywords}
        if learned_names := LEARNED_ARGUMENTS.intersection(named):
            raise self.create_error(
                tree, f"{name} takes no argument {format_labels(learned_names)}"
            )
        try:
            transform: Any = TRANSFORMS[name](*positional, **named)
            transform = dataclasses.replace(transform, **self.learned.get(text, {}))
        except (TypeError, ValueError) as error:
            raise self.create_error(tree, str(error).rpartition("() ")[2]) from None
        if isinstance(transform, Basis) and not may_be_basis:
            raise self.create_error(
                tree, "it gives several columns, so nothing can be computed from it"
            )
        return Call(transform, (self.parse_node(tree.args[0]),), text)


def _get_function_name(call: ast.Call) -> str:
    name = ast.unparse(call.func).removeprefix("np.").removeprefix("numpy.")
    return SYNONYMS.get(name, name)
