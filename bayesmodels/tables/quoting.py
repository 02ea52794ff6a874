"""Replacement of column names and quoted text in a formula by placeholder identifiers.

Neither Python's parser nor formulaic's then sees `unit price`, Petal.Length, yield or "(a".
"""

import ast
import re

from bayesmodels.tables.labels import normalize_name

_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|`(?P<quoted>(?:[^`]|``)*)`"
    rf"|(?<![\w.])(?P<word>{_WORD})(?:\s*(?P<opens>\(|=(?!=)))?"
)
_PLACEHOLDER = re.compile(r"\b_\d+_\b")
_KEYWORDS = {word: word for word in ("and", "or", "not", "in", "True", "False", "None")}
_KEYWORDS |= {"TRUE": "True", "FALSE": "False", "np.pi": "np.pi"}


def quote_name(name: str) -> str:
    """Return a column name as a formula spells it, in backticks if necessary."""
    is_identifier = re.fullmatch(_WORD, name) and name not in _KEYWORDS
    return name if is_identifier else f"`{name.replace('`', '``')}`"


class Placeholders:
    """The placeholder identifiers of column names and of quoted text."""

    def __init__(self) -> None:
        self.columns: dict[str, str] = {}
        self.texts: dict[str, str] = {}
        self._by_spelling: dict[str, str] = {}
        self._spellings: dict[str, str] = {}

    def _add_placeholder(self, spelling: str, value: str, values: dict[str, str]) -> str:
        placeholder = self._by_spelling.setdefault(spelling, f"_{len(self._by_spelling)}_")
        self._spellings[placeholder], values[placeholder] = spelling, value
        return placeholder

    def column(self, name: str) -> str:
        """Return the placeholder of a column."""
        return self._add_placeholder(quote_name(name), name, self.columns)

    def _replace_token(self, match: re.Match[str]) -> str:
        if match["text"]:
            text = ast.literal_eval(match["text"])
            return self._add_placeholder(repr(text), text, self.texts)
        if (word := match["word"]) is None:
            return self.column(normalize_name(match["quoted"].replace("``", "`")))
        if word in _KEYWORDS:
            return f"{_KEYWORDS[word]} {match['opens'] or ''}"
        return word + match["opens"] if match["opens"] else self.column(word)

    def hide(self, text: str) -> str:
        """Substitute the placeholders, and convert R's ^, %in% and as.factor to Python syntax."""
        substituted = _TOKEN.sub(self._replace_token, normalize_name(text))
        substituted = substituted.replace("as.factor(", "factor(")  # `as` is a Python keyword
        return " ".join(substituted.replace("^", "**").replace("%in %", " in ").split())

    def restore(self, text: str) -> str:
        """Replace the placeholders in `text` with the original column names and quoted text."""
        return _PLACEHOLDER.sub(lambda match: self._spellings.get(match[0], match[0]), text)
