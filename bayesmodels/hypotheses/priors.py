"""A hypothesis space, with its prior and its likelihood table."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import EPSILON, Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels


class HypothesisSpace(NamedTuple):
    """Hypotheses and their prior. P(outcome k | hypothesis h) is `table[h, k] / sizes[h]`.

    Sets of numbers therefore need only a boolean table, which takes an eighth of the memory.
    """

    names: Sequence[Label]
    outcomes: Levels
    table: Array
    sizes: Array
    prior: Array

    def get_probabilities(
        self, hypotheses: slice | Array, outcomes: slice | Array = slice(None)
    ) -> Array:
        """Return the probabilities of `outcomes` under `hypotheses`."""
        return self.table[hypotheses][:, outcomes] / self.sizes[hypotheses, None]

    def sum_weighted_rows(self, weights: Array) -> Array:
        """Return `weights @ table`, computed in blocks."""
        nonzero = np.flatnonzero(weights)
        width = self.table.shape[1]
        parts = map_blocks(
            lambda block: weights[nonzero[block]] @ self.table[nonzero[block]], nonzero.size, width
        )
        return functools.reduce(np.add, parts)


def find_max_indices(logs: Array) -> Array:
    """Return the indices of the values that equal the maximum, up to rounding."""
    return np.flatnonzero(logs >= logs.max() - 32 * EPSILON * (1 + abs(logs.max())))
