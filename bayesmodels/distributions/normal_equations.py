"""The mathematics of a normal distribution whose mean and variance are both unknown."""

import numpy as np

from bayesmodels.core.equations import (
    GIVEN_DATA,
    Equation,
    format_call,
    format_symbol,
    format_value,
    list_entries,
)
from bayesmodels.core.layout import Layout
from bayesmodels.distributions.normal_inverse_gamma import NormalPosterior


def format_normal(mean: str, variance: str) -> str:
    """Typeset the normal distribution of this mean and variance, by its sd."""
    return format_call("Normal", mean, rf"\sqrt{{{variance}}}")


def list_normal_priors(layout: Layout, posterior: NormalPosterior) -> list[Equation]:
    """State the prior of the variance, and that of the mean given the variance."""
    (mean, variance), prior = posterior.names, posterior.prior

    def format_conditional(subscript: str, center: float, strength: float) -> str:
        ratio = f"{format_symbol(variance)}{subscript} / {format_value(strength)}"
        return format_normal(format_value(center), ratio)

    return [
        *list_entries(layout, variance, "InverseGamma", prior.shape, prior.rate),
        *list_entries(layout, mean, format_conditional, prior.centre, prior.strength),
    ]


def list_normal_posteriors(layout: Layout, posterior: NormalPosterior) -> list[Equation]:
    """State the marginal posteriors of the mean and of the variance."""
    (mean, variance), (center, strength, shape, rate) = posterior.names, posterior.updated
    t_parameters = 2 * shape, center, np.sqrt(rate / (shape * strength))
    return [
        *list_entries(layout, mean, "StudentT", *t_parameters, condition=GIVEN_DATA),
        *list_entries(layout, variance, "InverseGamma", shape, rate, condition=GIVEN_DATA),
    ]
