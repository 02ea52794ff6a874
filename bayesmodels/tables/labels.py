"""Column names, class labels and levels, in an order that does not depend on the row order."""

import contextlib
import difflib
import functools
import html
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label

LABEL_DIM = "category"
"""The dimension of classes and groups. `az.summary` fails on any dimension named "label"."""
BOOLEAN_TEXT = {"true": 1, "false": 0}
_TOTAL_LABELS = {"total", "totals", "grand total", "sum", "all", "overall"}
MAX_EXACT_INTEGER = 2**53
"""The magnitude above which a float64 cannot represent every integer."""
_MARKUP_START = re.compile(r"[<&*`]")
_PAIRED_MARKUP = re.compile(r"<(\w+)\b[^<>]*>(.*?)</\1>|(\*\*|[*`])([^*`]+)\3")
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
_FIELD_BREAK = re.compile(r"[\t\r\n]")


def to_python_scalar(label: Any) -> Any:
    """Convert a NumPy scalar, or a tuple of them, to the Python equivalent."""
    if isinstance(label, tuple):
        return tuple(map(to_python_scalar, label))
    return label.item() if isinstance(label, np.generic) else label


def normalize_name(name: Label) -> Any:
    """Trim text and compose its accents (NFC); return any other name unchanged."""
    return (
        unicodedata.normalize("NFC", name).strip()
        if isinstance(name, str)
        else to_python_scalar(name)
    )


def fold_label(label: Hashable) -> str:
    """Return a label's comparison key, without markup, spacing, final punctuation or case."""
    text = str(label)
    if not text.isprintable() or _MARKUP_START.search(text):
        text = _strip_markup(text) or text
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return text.removesuffix(" 00:00:00").rstrip(".,; ") or text  # a date equals its midnight


def _strip_markup(text: str) -> str:
    """Remove control characters, color codes, HTML entities, and enclosing HTML or Markdown."""
    text = _INVISIBLE.sub("", html.unescape(text)).strip()
    while match := _PAIRED_MARKUP.fullmatch(text):
        text = match[2] or match[4] or ""
    return text


def is_total_label(label: Label) -> bool:
    """Return whether `label` is a name that spreadsheets or pandas give to a row of totals."""
    return isinstance(label, str) and fold_label(label).rstrip(":") in _TOTAL_LABELS


def _get_spelling_key(label: Hashable) -> Label:
    """Return a key that is equal for "Red" and "red", 2.5 and "2.50", or True and "TRUE"."""
    text = fold_label(label)
    with contextlib.suppress(ValueError):
        return int(BOOLEAN_TEXT.get(text, text))
    with contextlib.suppress(ValueError):
        number = float(text)
        return (
            number if number.is_integer() else float(np.float32(number))
        )  # equal for 0.2 in any precision
    return text


def get_sort_key(label: Label) -> tuple[str, Any]:
    """Return a key that orders labels of mixed types."""
    if isinstance(label, tuple):
        return "tuple", tuple(map(get_sort_key, label))
    return "number" if isinstance(label, Real) else type(label).__name__, label


def format_suggestion(name: Label, choices: Iterable[Label]) -> str:
    """Return a "Did you mean" sentence if one of `choices` is close to `name`, otherwise ""."""
    folded = {fold_label(choice): choice for choice in choices}
    matches = difflib.get_close_matches(fold_label(name), folded, n=1, cutoff=0.7)
    return f" Did you mean {to_python_scalar(folded[matches[0]])!r}?" if matches else ""


def shorten_label(label: object, max_length: int) -> str:
    """Format a label on one line, and elide its middle if it is longer than `max_length`."""
    text, half = " ".join(str(label).split()), max_length // 2
    return f"{text[:half]}…{text[1 + half - max_length :]}" if len(text) > max_length else text


def format_labels(labels: Iterable[Label], max_count: int = 5) -> str:
    """Format the first few labels for a message."""
    formatted = [repr(to_python_scalar(label)) for label in labels]
    return ", ".join(formatted[:max_count]) + (
        f" and {len(formatted) - max_count} more" if len(formatted) > max_count else ""
    )


def get_class_index(classes: list[Label], label: Label) -> int:
    """Return the index of `label` in `classes`."""
    if label not in classes:
        raise ValueError(f"{label!r} is not one of the classes {format_labels(classes)}.")
    return classes.index(label)


def get_class_pair_indices(classes: list[Label], label: Label, against: Label) -> tuple[int, int]:
    """Return the indices of two classes to contrast; by default the second and the first."""
    label_index, against_index = (
        None if c is None else get_class_index(classes, c) for c in (label, against)
    )
    if len(classes) < 2 or (label_index is not None and label_index == against_index):
        raise ValueError(f"This needs two different classes, of {format_labels(classes)}.")
    label_index = int(against_index != 1) if label_index is None else label_index
    return label_index, int(label_index == 0) if against_index is None else against_index


def create_label_array(labels: Sequence[Any]) -> Array:
    """Create a 1-D array in which every label keeps its type."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}, {int, float}):
        is_unsigned = all(type(label) is int and 0 <= label < 2**64 for label in labels)
        array = np.array(labels, dtype=np.uint64 if is_unsigned and max(labels) >= 2**63 else None)
        if array.dtype.kind != "f" or array.tolist() == list(labels):  # floats round long integers
            return array
    return np.fromiter(labels, dtype=object, count=len(labels))


def scatter_along_axis(
    array: Array, positions: Sequence[int] | Array, size: int, axis: int = 0
) -> Array:
    """Scatter the slices of `array` along `axis` to `positions` in a zero array of `size`."""
    if len(positions) == size and list(positions) == list(range(size)):
        return array
    result = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]))
    result[(slice(None),) * axis + (np.asarray(positions, dtype=int),)] = array
    return result


def _create_near_duplicate_error(
    display_name: str, first: Label, second: Label, difference: str
) -> ValueError:
    return ValueError(
        f"{display_name} holds both {first!r} and {second!r}, which differ only in {difference}. "
        'Unify them, or, if they do differ, declare a categorical dtype with .astype("category").'
    )


@dataclass(frozen=True)
class Levels:
    """The values of a categorical column or target: those in `order` first, the rest sorted.

    Attributes
    ----------
    declared
        Whether a categorical dtype listed them, so that near-duplicates are intended.
    order
        That dtype's levels, unused ones included. Declared levels without an order stay sorted in
        any union.
    """

    values: tuple[Any, ...]
    declared: bool = False
    order: tuple[Label, ...] = ()

    @classmethod
    def from_values(
        cls,
        values: Iterable[Label],
        display_name: str,
        *,
        declared: bool = False,
        order: Sequence[Label] = (),
    ) -> Levels:
        """Order the distinct `values`, and raise if two are probably spellings of one value."""
        distinct = set(values)
        if declared and order:
            unlisted = cls.from_values(distinct.difference(order), display_name, declared=True)
            listed = (v if v in distinct else unlisted.find_level(v) for v in order)
            ordered = dict.fromkeys([*(v for v in listed if v is not None), *unlisted.values])
            return cls(tuple(ordered), declared, tuple(order))
        types = set(map(type, distinct))
        if types in ({int}, {str}):
            levels = cls(tuple(sorted(distinct)), declared)
            if declared or types == {int} or len(levels.spelling_keys) == len(levels):
                return levels
        texts = [value for value in distinct if isinstance(value, str)]
        # Among text, a number sorts as its string, so the order is independent of chunk dtypes.
        key = (lambda value: (str(value), get_sort_key(value))) if texts else get_sort_key
        levels = cls(tuple(sorted(distinct, key=key)), declared)
        get_key = _get_spelling_key if 0 < len(texts) < len(distinct) else fold_label
        first_spelling: dict[Label, Label] = {}
        for value in () if declared else levels.values:
            other = first_spelling.setdefault(get_key(value), value)
            if other is not value:
                difference = "spaces, markup, final punctuation, letter case or type"
                raise _create_near_duplicate_error(display_name, other, value, difference)
        for text in () if declared else filter(_FIELD_BREAK.search, texts):
            if (first_field := _FIELD_BREAK.split(text)[0]) in distinct:
                raise _create_near_duplicate_error(
                    display_name, first_field, text, "a further field or line"
                )
        return levels

    @functools.cached_property
    def types(self) -> frozenset[type]:
        """The types of the values."""
        return frozenset(map(type, self.values))

    @functools.cached_property
    def spelling_keys(self) -> frozenset[Label]:
        """Comparison keys. They are fewer than the values if one may be a spelling of another."""
        texts = itertools.filterfalse(_FIELD_BREAK.search, map(str, self.values))
        return frozenset(map(fold_label, texts))

    @functools.cached_property
    def has_text(self) -> bool:
        """Whether any value is a string."""
        return any(issubclass(kind, str) for kind in self.types)

    def __len__(self) -> int:
        return len(self.values)

    @functools.cached_property
    def index_by_value(self) -> dict[Label, int]:
        """The index of each value."""
        return {value: index for index, value in enumerate(self.values)}

    @functools.cached_property
    def _index_by_key(self) -> dict[tuple[str, Label], int]:
        indices: dict[tuple[str, Label], int] = {}
        for index, value in enumerate(self.values):
            spelling_key = _get_spelling_key(value)
            as_text = (
                ("text", fold_label(value)) if isinstance(value, str) else ("number", spelling_key)
            )
            for key in (as_text, ("any", spelling_key)):
                indices[key] = -1 if key in indices else index
        return indices

    def _find_variant(self, value: Label) -> int:
        """Return the index of another spelling of `value`, or -1.

        A number has lost its spelling and text has not: "3.10" matches 3.1, but not "3.1".
        """
        indices, spelling_key = self._index_by_key, _get_spelling_key(value)
        if isinstance(value, str):
            return indices.get(
                ("text", fold_label(value)), indices.get(("number", spelling_key), -1)
            )
        return indices.get(("any", spelling_key), -1)

    def find_indices(self, values: Iterable[Label]) -> list[int]:
        """Return the index of each value, in any spelling that matches only one level, or -1."""
        exact = self.index_by_value
        return [exact[v] if v in exact else self._find_variant(v) for v in values]

    def find_level(self, value: Label) -> Label:
        """Return the level that `value` spells, or None."""
        index = self.find_indices([value])[0] if self.values else -1
        return None if index < 0 else self.values[index]

    def _find_numbers_held_as_text(self, other: Levels, display_name: str) -> set[Label]:
        """Return the numeric values that `other` holds as text.

        pandas reads a chunk of a text column as numbers if it has only digits.
        """
        if not other.has_text or self.types == {str}:
            return set()
        texts = Counter(_get_spelling_key(v) for v in other.values if isinstance(v, str))
        key_counts, numbers = Counter(map(_get_spelling_key, self.values)), set()
        for number in (v for v in self.values if not isinstance(v, str)):
            if number in other.index_by_value or not texts[key := _get_spelling_key(number)]:
                continue
            if texts[key] > 1 or key_counts[key] > 1:
                raise ValueError(
                    f"{display_name} holds the number {number!r} in some rows, and several "
                    "spellings of it in others. Read it with dtype=str throughout."
                )
            numbers.add(number)
        return numbers

    def _merge_orders(self, other: Levels) -> tuple[Label, ...]:
        """Return the declared order that contains the other, or () if they conflict."""
        if self.order == other.order or not (self.declared and other.declared):
            return self.order or other.order
        shorter, longer = sorted((self.order, other.order), key=len)
        remaining = iter(longer)
        return longer if shorter and all(value in remaining for value in shorter) else ()

    def union(self, other: Levels, display_name: str) -> Levels:
        """Return the levels of both."""
        declared, order = self.declared or other.declared, self._merge_orders(other)
        has_same_order = (declared, order) == (self.declared, self.order)
        if has_same_order and self.index_by_value.keys() >= set(other.values):
            return self
        if self.types == other.types == {str} and not order:
            # Both runs are sorted and have their keys already, so this takes few comparisons.
            added = itertools.filterfalse(self.index_by_value.__contains__, other.values)
            merged = Levels(tuple(sorted([*self.values, *added])), declared)
            if declared:
                return merged
            vars(merged)["spelling_keys"] = self.spelling_keys | other.spelling_keys
            if len(merged.spelling_keys) == len(merged):
                return merged
        values = {*self.values, *other.values}
        values -= self._find_numbers_held_as_text(
            other, display_name
        ) | other._find_numbers_held_as_text(self, display_name)
        return Levels.from_values(values, display_name, declared=declared, order=order)


class SpellingIndex:
    """A growing set of labels, which finds in constant time whether one may spell another."""

    def __init__(self, levels: Levels) -> None:
        self._types = levels.types
        self._values, self._keys = set(levels.values), set(levels.spelling_keys)

    def insert(self, levels: Levels) -> bool:
        """Insert `levels`, and return whether `Levels.union` would keep all labels as they are."""
        self._types |= levels.types
        self._values.update(levels.values)
        self._keys.update(levels.spelling_keys)
        is_mixed = str in self._types and len(self._types) > 1
        return not is_mixed and len(self._keys) == len(self._values)


@dataclass(frozen=True)
class Columns:
    """The columns of the table that a model was fitted to; unnamed ones are 0, 1, 2..."""

    names: tuple[Any, ...]
    named: bool

    def get_names_at(self, positions: Array) -> tuple[Label, ...]:
        """Return the names at `positions`, which must ascend."""
        if len(positions) == len(self.names):
            return self.names
        return tuple(self.names[position] for position in positions)

    def get_display_names(self) -> list[Any]:
        """Return the display names: x0, x1... for unnamed columns."""
        return list(self.names) if self.named else [f"x{name}" for name in self.names]

    def validate_order(self, other: Columns) -> None:
        """Raise if these columns are unnamed and the names of `other` imply another order."""
        for names in (
            () if self.named or not other.named else (self.names, tuple(self.get_display_names()))
        ):
            if other.names != names and set(other.names) == set(names):
                raise ValueError(
                    f"The columns are in the order {format_labels(other.names)}, but an array's "
                    "have no names to match them to. Sort them, or use frames throughout."
                )

    def validate_same_names(self, other: Columns) -> None:
        """Raise unless `other` has the same columns, in any order."""
        self.validate_order(other)
        other.validate_order(self)
        if self != other and (unshared := set(self.names) ^ set(other.names)):
            raise ValueError(
                "The models were fitted to different columns: only one has "
                f"{format_labels(sorted(unshared, key=get_sort_key))}."
            )
