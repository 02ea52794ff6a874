"""What every regression requires of its statistics and its declaration, and its argument types."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol

from bayesmodels.core.declaration import Declaration
from bayesmodels.core.statistics_sum import Statistics
from bayesmodels.core.target import Totals
from bayesmodels.regression.inputs import Block
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.tables.design import Design

if TYPE_CHECKING:
    import pymc as pm

type Settings = Mapping[str, Any]
"""An estimator's constructor arguments."""

type NumericLoss = Literal["squared", "absolute"] | Callable[[Array, Array], Array]
"""The name of a loss, a `Pinball`, or a function of the action and the outcome."""

type Comparison = Literal["difference", "ratio", "odds_ratio"]
"""How an effect compares two average outcomes."""


class DesignStatistics(Statistics, Protocol):
    """What the shared methods need of a regression's statistics."""

    @property
    def design(self) -> Design:
        """The mapping from the table's columns to the features."""

    def compute_totals(self) -> Totals:
        """Return totals of y."""

    def compute_feature_means(self) -> Array:
        """Return the mean of each feature."""

    def compute_feature_sds(self) -> Array:
        """Return the sd of each feature."""

    def count_rows(self) -> tuple[int, float]:
        """Return the number of rows, and their total weight."""


class RegressionDeclaration(Declaration, Protocol):
    """A regression in PyMC."""

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Return the model on its statistics, or on these rows: with y, or else up to `eta`."""
