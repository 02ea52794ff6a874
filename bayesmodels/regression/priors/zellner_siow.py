"""The scale of Zellner and Siow's prior, which replaces a default prior in a Bayes factor."""

from collections import Counter

from bayesmodels.tables.design import Design

_LEVEL_VARIANCE = 0.25  # of a level's effect, over that of the noise, as in R's BayesFactor


def compute_squared_cauchy_scale(design: Design) -> float:
    """Return the squared scale of each whitened coefficient: 1/8 where all terms are numeric.

    A term of d features has the variance of d + 1 levels' effects about their mean. Without that,
    the prior of a factor would widen with its levels, and favor the model that omits it.
    """
    widths = Counter(feature.term for feature in design.features)
    if design.has_level_means:  # one of these levels stands for the intercept
        widths[next(feature.term for feature in design.features if feature.is_indicator)] -= 1
    total = sum(_LEVEL_VARIANCE * width / (width + 1) for width in widths.values())
    return total / widths.total() if total else _LEVEL_VARIANCE / 2
