"""A model's likelihood, prior and posterior as LaTeX that MathJax, KaTeX and amsmath all accept."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.layout import Layout
from bayesmodels.core.posterior import format_number
from bayesmodels.tables.labels import LABEL_DIM, shorten_label

MAX_ENTRIES = 6
GIVEN_DATA = r" \mid \mathcal{D}"

# MathJax interprets no escape inside \text, so these characters are set in math mode.
_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"{\backslash}",
    "^": r"{\hat{\ }}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    "|": "{|}",
}
_SPECIAL_CHARACTER = re.compile(f"([{re.escape(''.join(_ESCAPES))}])")
# The distributions whose parameters have more than one convention.
_SIGNATURES = {
    "Normal": "mean, sd",
    "MvNormal": "mean, covariance",
    "LogNormal": "mean of log, sd of log",
    "StudentT": "df, location, scale",
    "HalfStudentT": "df, scale",
    "Laplace": "location, scale",
    "Logistic": "location, scale",
    "TruncatedLogistic": "location, scale, maximum",
    "Gamma": "shape, rate",
    "InverseGamma": "shape, scale",
    "Weibull": "shape, scale",
    "Exponential": "rate",
    "NegativeBinomial": "mean, size",
    "QuasiPoisson": "mean, variance / mean",
    "ZeroInflated": "probability of an extra 0, counts",
    "Hurdle": "probability of 0, positive values",
}
_SIGNATURES_PER_LINE = 3


def format_text(text: object) -> str:
    """Typeset any text literally."""
    parts = _SPECIAL_CHARACTER.split(str(text))
    return "".join(_ESCAPES.get(part) or rf"\text{{{part}}}" for part in parts if part) or "{}"


def format_name(label: object) -> str:
    """Typeset a user's label literally, on one line, and shortened if it is long."""
    return format_text(shorten_label(label, 32))


def format_value(value: ArrayLike | str) -> str:
    """Typeset a number, or the first entries of a vector. Return LaTeX unchanged."""
    if isinstance(value, str):
        return value
    numbers = np.ravel(value)
    shown = [
        re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", format_number(number))
        for number in numbers[:MAX_ENTRIES]
    ]
    return ", ".join(shown + [r"\dots"] * (numbers.size > MAX_ENTRIES)).replace("inf", r"\infty")


def format_call(name: str, *arguments: ArrayLike | str) -> str:
    """Typeset a distribution or a function with its arguments."""
    return rf"\operatorname{{{name}}}({', '.join(map(format_value, arguments))})"


def format_count(count: float, noun: str) -> str:
    """Format a count, which may be a sum of fractional weights, with its noun."""
    number = f"{count:,.0f}" if abs(count - round(count)) < 1e-6 else format_number(count)
    return f"{number} {noun}{'s' * (number != '1')}"


class Equation(NamedTuple):
    """One line. `note` is plain text, and the other fields are LaTeX."""

    left: str
    right: str
    note: str = ""
    relation: str = r"\sim"


def define_symbol(left: str, right: str, note: str = "") -> Equation:
    """Create an equality."""
    return Equation(left, right, note, "=")


def truncate_equations(equations: Iterable[Equation], total_count: int) -> list[Equation]:
    """Keep the first equations, and count the rest of `total_count` without evaluating them."""
    shown = [equation for _, equation in zip(range(MAX_ENTRIES), equations, strict=False)]
    omitted_count = total_count - len(shown)
    return shown + [Equation("", "", f"{omitted_count:,} more", r"\vdots")] * (omitted_count > 0)


def format_symbol(variable: str, *indices: str) -> str:
    """Typeset a variable of `summary` with these subscripts."""
    return format_text(variable) + (f"_{{{', '.join(indices)}}}" if indices else "")


def list_entries(
    layout: Layout,
    variable: str,
    distribution: str | Callable[..., str],
    *parameters: ArrayLike,
    condition: str = "",
) -> list[Equation]:
    """State the distribution of each entry of a variable, or once if all entries share it.

    `distribution` is a name, or a function of an entry's subscript and parameters to LaTeX.
    """
    dims, shape = layout.dims[variable], layout.get_shape(variable)
    arrays = [np.broadcast_to(parameter, shape) for parameter in parameters]

    def state_entry(index: tuple[int, ...], subscripts: Iterable[str]) -> Equation:
        symbol, values = format_symbol(variable, *subscripts), [array[index] for array in arrays]
        if isinstance(distribution, str):
            return Equation(symbol + condition, format_call(distribution, *values))
        return Equation(symbol, distribution(symbol.removeprefix(format_text(variable)), *values))

    if not condition and arrays[0].size > 1 and all((a == a.flat[0]).all() for a in arrays):
        return [state_entry((0,) * len(dims), ("k" if d == LABEL_DIM else "j" for d in dims))]
    equations = (
        state_entry(
            index, (format_name(layout.coords[d][i]) for d, i in zip(dims, index, strict=True))
        )
        for index in np.ndindex(shape)
    )
    return truncate_equations(equations, arrays[0].size)


@dataclasses.dataclass(frozen=True)
class Equations:
    """A model's mathematics. `posterior` is empty unless it has a name, and may be lazy."""

    observation_count: float
    likelihood: Sequence[Equation]
    prior: Sequence[Equation]
    posterior: Iterable[Equation] = ()
    notes: Sequence[str] = ()

    def to_latex(self, title: str = "", *, has_posterior: bool = False) -> str:
        """Typeset a table of the equations, followed by the notes and the parameterizations."""
        sections = {"Likelihood": self.likelihood, "Prior": self.prior}
        if has_posterior:
            unnamed = Equation("", format_text("no standard form; see summary()"), relation="")
            sections["Posterior"] = [*self.posterior] or [unnamed]
        table = "\\\\[1ex]\n".join(
            "\\\\\n".join(
                f"{format_text(heading * (index == 0))} & {left} & {relation} & {right} & "
                rf"{{\scriptstyle {format_text(note)}}} "
                for index, (left, right, note, relation) in enumerate(equations)
            )
            for heading, equations in sections.items()
            if equations
        )
        used = dict.fromkeys(re.findall(r"\\operatorname\{(\w+)\}", table))
        signatures = [f"{name}({_SIGNATURES[name]})" for name in used if name in _SIGNATURES]
        notes = [*filter(None, self.notes)] + [
            "; ".join(signatures[start : start + _SIGNATURES_PER_LINE]) + "."
            for start in range(0, len(signatures), _SIGNATURES_PER_LINE)
        ]
        lines = [format_text(title)] * bool(title)
        lines.append(f"\\begin{{array}}{{lrcll}}\n{table}\n\\end{{array}}")
        footer = " \\\\\n".join(rf"{{\scriptstyle {format_text(note)}}}" for note in notes)
        body = " \\\\[1.5ex]\n".join([*lines, footer] if footer else lines)
        return f"\\begin{{array}}{{l}}\n{body}\n\\end{{array}}"
