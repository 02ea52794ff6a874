"""The protocol of a model's PyMC declaration."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from bayesmodels.runtime.arrays import Values


class Chains(NamedTuple):
    """The draws of the variables and the sampler's statistics, with axes (chain, draw, ...)."""

    values: Values
    statistics: Values
    attrs: Mapping[str, str | float] = {}
    """Attributes of the `posterior` group, such as "algorithm"."""


class Densities(NamedTuple):
    """The joint log density at several points, and a bound on its rounding error."""

    points: list[tuple[float, Values]]
    rounding: float


class Declaration(Protocol):
    """A PyMC model that is built from the statistics and the prior alone.

    Each also has a `to_pymc` method, whose arguments depend on the kind of model.
    """

    def find_map(self) -> Values:
        """Return the variables at the global mode."""

    def estimate_mode_rounding(self) -> float:
        """Return a bound on the mode's rounding error, in posterior sds."""

    def sample(
        self, draws: int, chains: int, rng: np.random.Generator, *, progressbar: bool
    ) -> Chains:
        """Draw every variable by MCMC."""

    def compute_log_densities(self) -> Densities:
        """Evaluate the joint log density at random points, for `check`."""
