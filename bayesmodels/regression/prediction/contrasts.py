"""Weighted sums of a regression's parameters: their notation and their summary table."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.layout import Layout
from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.runtime.arrays import Values

type Contrast = Mapping[str, float]
"""A weight for each of some rows of `summary`."""


def summarize_marginals(
    marginals: Marginals, names: pd.Index, prob: float, *, uses_median: bool = False
) -> pd.DataFrame:
    """Return a row for each distribution.

    With `uses_median`, `mean` is the median and `sd` is the interquartile range over 1.349. They
    equal the mean and the sd of a normal distribution, but do not depend on a heavy tail.
    """
    low, high = settings.compute_tail_levels(prob)
    if uses_median:
        center, scale = marginals.ppf(0.5), marginals.ppf(0.75) - marginals.ppf(0.25)
        scale /= 2 * NORMAL.ppf(0.75)
    else:
        center, scale = marginals.mean(), marginals.std()
    columns = {
        "mean": center,
        "sd": scale,
        "lower": marginals.ppf(low),
        "upper": marginals.ppf(high),
    }
    return pd.DataFrame(columns | {"prob_positive": np.clip(1 - marginals.cdf(0.0), 0, 1)}, names)


def read_contrasts(
    weights: Contrast | Mapping[Hashable, Contrast], layout: Layout
) -> tuple[pd.Index, Values]:
    """Return the contrasts' names, and each variable's loadings with the axes (contrast, ...)."""
    if not hasattr(weights, "keys") or not len(weights):
        raise TypeError(
            'A contrast maps rows of summary to weights, as in {"coef[a]": 1, "coef[b]": -1}; got '
            f"weights={weights!r}."
        )
    contrasts: dict = dict(weights)
    if not all(hasattr(value, "keys") for value in contrasts.values()):
        contrasts = {_format_contrast(contrasts): contrasts}
    loadings: Values = {}
    for row, (title, contrast) in enumerate(contrasts.items()):
        for parameter, weight in dict(contrast).items():
            variable, index = layout.locate_parameter(parameter)
            if number := settings.validate_number(weight, f"The weight of {parameter}"):
                zeros = np.zeros((len(contrasts), *layout.get_shape(variable)))
                loadings.setdefault(variable, zeros).reshape(len(contrasts), -1)[row, index] = (
                    number
                )
        if not any(loading[row].any() for loading in loadings.values()):
            raise ValueError(f"The contrast {title!r} has no weight other than 0.")
    return pd.Index(list(contrasts), name="contrast", tupleize_cols=False), loadings


def _format_contrast(contrast: Contrast) -> str:
    terms = []
    for parameter, weight in contrast.items():
        number = settings.validate_number(weight, f"The weight of {parameter}")
        factor = "" if abs(number) == 1 else f"{abs(number):g} "
        terms.append(f"{'-' if number < 0 else '+'} {factor}{parameter}")
    return " ".join(terms).removeprefix("+ ")
