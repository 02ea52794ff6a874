"""The posterior of a regression without a reference posterior: the draws of NUTS."""

from collections.abc import Callable
from typing import override

import numpy as np

from bayesmodels.regression.families.base import Family
from bayesmodels.regression.prediction.draws import DrawsPosterior
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime.arrays import Array, Values


def pack_draws(values: Values, prior: Prior, family: Family) -> Array:
    """Return chains as a table with a row of [weights, sigma] for each draw, as a file holds it."""
    weights = prior.centering.to_weights(values)
    weights = weights.reshape(-1, weights.shape[-1])
    return np.column_stack([weights, np.resize(family.get_parameters(values)[0], len(weights))])


class SampledPosterior(DrawsPosterior):
    """The draws of `pack_draws`, with a function that finds the "mle" or the "map"."""

    def __init__(
        self, prior: Prior, family: Family, table: Array, mode_finder: Callable[[str], Values]
    ) -> None:
        super().__init__(prior, family)
        self._table, self._mode_finder = table, mode_finder

    @override
    def find_draws(self) -> Draws:
        return Draws(self._table[:, :-1], self._table[:, -1:])

    @override
    def find_mode(self, kind: str) -> Values:
        return self._mode_finder(kind)
