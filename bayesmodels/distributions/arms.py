"""The posteriors of a model's groups, in the form that a comparison reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels

type ByLabel = float | Mapping[Label, float] | pd.Series
"""One number, or a number for each label."""

type ByArm = Mapping[Label, float] | pd.Series | Sequence[float]
"""A number for each arm, by label or in the order of the arms."""


@dataclass(frozen=True)
class Independent:
    """Independent posteriors of one family, with a row of `parameters` for each arm.

    The families are "beta" (a, b), "gamma" (shape, rate) and "t" (df, location, scale).
    """

    family: Literal["beta", "gamma", "t"]
    parameters: Array


@dataclass(frozen=True)
class Joint:
    """A joint posterior of dependent arms. `draw(size, rng)` has shape (size, arms)."""

    draw: Callable[[int, np.random.Generator], Array]


@dataclass(frozen=True)
class Arms:
    """A model's groups, in the order of its `labels_`.

    Attributes
    ----------
    variable : {"rate", "mean"}
        The compared variable.
    labels : Levels or None
        None if the model was fitted without groups.
    sizes : ndarray
        The number of units, such as users, in each arm; 0 if it has no data.
    prior : str
        A short description of the prior.
    posterior : Independent or Joint
        The posterior of `variable`.
    """

    variable: Literal["rate", "mean"]
    labels: Levels | None
    sizes: Array
    prior: str
    posterior: Independent | Joint


class ArmDraws(NamedTuple):
    """Posterior draws of a regression's average outcome under each arm.

    Attributes
    ----------
    labels
        The arms, with the formula's reference first.
    sizes
        The number of observations in each.
    draws
        With the axes (arm, class, draw), where only a categorical outcome has several `classes`.
    outcome
        The name of the expected outcome.
    uses_median
        Whether the posterior median is the point estimate.
    """

    labels: tuple[Label, ...]
    sizes: Array
    draws: Array
    classes: pd.Index | None
    outcome: str
    uses_median: bool
