"""A formula's factor, such as `log(x + 1)` or `C(g)`, as a tree of columns and functions."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.columns import normalize_level
from bayesmodels.tables.labels import Levels, format_labels
from bayesmodels.tables.transforms import Basis


class Lookup(NamedTuple):
    """A reference to a column."""

    column: Any


class Membership(NamedTuple):
    """A test of whether a column's value is one of `labels`."""

    column: str
    labels: tuple[Label, ...]


class Call(NamedTuple):
    """A call of a supported function or operator."""

    function: Callable[..., Array]
    arguments: tuple[Node, ...]
    text: str


type Node = float | Lookup | Membership | Call


class Coding(NamedTuple):
    """The arguments of `C()`, which control a factor's levels."""

    reference: Label = None
    levels: tuple[Label, ...] = ()
    is_ambiguous: bool = False
    """Whether the reference is a number that R would read as a position or a count of levels."""

    def validate_levels(self, labels: Iterable[Label], display_name: str) -> None:
        """Raise if `levels` is specified and omits one of `labels`."""
        listed = Levels(self.levels, declared=True)
        if self.levels and (unlisted := [v for v in labels if listed.find_level(v) is None]):
            raise ValueError(
                f"{display_name} holds {unlisted[0]!r}, which is not among the formula's levels "
                f"{format_labels(self.levels)}."
            )

    def order_classes(self, classes: Levels, display_name: str) -> Levels:
        """Return a response's classes with the reference first. A chunk may hold only one."""
        self.validate_levels(classes.values, display_name)
        if self.reference is None:
            order = self.levels
        elif len(classes) > 1 and classes.find_level(self.reference) is None:
            raise ValueError(
                f"{display_name} does not hold the reference level {self.reference!r}. Its "
                f"classes are {format_labels(classes.values)}."
            )
        else:
            order = (self.reference, *self.levels)
        return (
            Levels.from_values(classes.values, display_name, declared=True, order=order)
            if order
            else classes
        )


class Factor(NamedTuple):
    """One multiplicand of a term.

    Attributes
    ----------
    name
        The column name if the factor is only a column, otherwise its formula text.
    title
        Its text in feature names, without `C()`.
    coding
        The arguments of `C()`, if the formula declares the factor categorical.
    """

    name: Any
    title: Any
    node: Node
    coding: Coding | None = None

    @property
    def is_column(self) -> bool:
        """Whether it is an untransformed column, whose dtype decides if it is categorical."""
        return self.coding is None and isinstance(self.node, Lookup)

    @property
    def is_column_sum(self) -> bool:
        """Whether it adds two expressions of columns, as `successes + failures` does."""
        node = self.node
        if self.coding is not None or not isinstance(node, Call):
            return False
        return node.function is np.add and all(map(get_column_names, node.arguments))

    @property
    def basis(self) -> Basis | None:
        """Its function, if that returns several columns."""
        function = self.node.function if isinstance(self.node, Call) else None
        return function if isinstance(function, Basis) else None


def walk_nodes(node: Node) -> Iterator[Node]:
    """Yield the nodes of a tree in post-order."""
    for argument in node.arguments if isinstance(node, Call) else ():
        yield from walk_nodes(argument)
    yield node


def get_column_names(node: Node) -> list[str]:
    """Return the names of the columns that a tree reads."""
    return list(
        dict.fromkeys(n.column for n in walk_nodes(node) if isinstance(n, Lookup | Membership))
    )


_STEP_FUNCTIONS = (np.floor, np.ceil, np.rint, np.sign, np.floor_divide, np.mod)


def is_condition(node: Node) -> bool:
    """Return whether a tree's value is boolean."""
    if not isinstance(node, Call):
        return isinstance(node, Membership)
    if node.function is np.positive:
        return is_condition(node.arguments[0])
    return _get_predicate(node) is not None


def _get_predicate(call: Call) -> Callable[..., Array] | None:
    """Return the NumPy comparison or logical function that `call` applies, if any."""
    function = call.function
    return function.args[0] if isinstance(function, functools.partial) else None


def is_step_function(call: Call) -> bool:
    """Return whether a rounding error in an argument can change the value by a finite step."""
    return call.function in _STEP_FUNCTIONS or _get_predicate(call) is not None


def get_compared_numbers(node: Node) -> list[tuple[str, Label]]:
    """Return the column and the number of each test such as `s == 70` in a condition."""
    pairs = []
    for call in walk_nodes(node) if is_condition(node) else ():
        if isinstance(call, Call) and _get_predicate(call) in (np.equal, np.not_equal):
            match call.arguments:
                case (Lookup(column), float() as number) | (float() as number, Lookup(column)):
                    pairs.append((column, normalize_level(number)))
    return pairs
