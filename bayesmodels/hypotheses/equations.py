"""The mathematics of the models with a finite set of hypotheses."""

import numpy as np

from bayesmodels.core.equations import (
    GIVEN_DATA,
    Equation,
    Equations,
    define_symbol,
    format_name,
    format_text,
    format_value,
    truncate_equations,
)
from bayesmodels.hypotheses.exact import FinitePosterior
from bayesmodels.runtime.arrays import Array


def build_hypothesis_equations(posterior: FinitePosterior) -> Equations:
    """Describe a model by its most probable hypotheses, before and after the data."""
    space = posterior.space

    def list_probabilities(probabilities: Array, condition: str) -> list[Equation]:
        equations = (
            define_symbol(
                f"P(h = {format_name(space.names[index])}{condition})",
                format_value(probabilities[index]),
            )
            for index in np.argsort(-probabilities, kind="stable")
        )
        return truncate_equations(equations, probabilities.size)

    right, note = format_text("likelihood") + "[h, y_i]", ""
    if space.table.dtype == bool:  # each hypothesis is a set
        right, note = "1 / |h|", "if h contains the example, and otherwise 0"
    return Equations(
        posterior.counts.sum(),
        [define_symbol(r"P(y_i \mid h)", right, note)],
        list_probabilities(space.prior, ""),
        list_probabilities(posterior.probability, GIVEN_DATA),
    )
