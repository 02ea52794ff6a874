"""The dataset and outcome types through which the comparisons and plots use a model."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from bayesmodels.core.row_arguments import repeat_row_indices
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label, TableLike, VectorLike
from bayesmodels.tables.rows import Rows
from bayesmodels.tables.table import Table

if TYPE_CHECKING:
    from bayesmodels.core.model import Model

type InputData = TableLike | VectorLike | None
"""The first argument of `fit`: a table or, for a model without features, the outcomes."""

type Loss = str | Callable[[Array, Array], Array] | pd.DataFrame | ArrayLike
"""The name of a loss, a function `loss(action, y)`, or a table of actions by classes."""

_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Dataset:
    """The validated arguments of `fit`, without blank rows, which can be split by row index.

    Attributes
    ----------
    X : table or array-like
        The first argument. A `Table` keeps the column kinds of the full data in each subset.
    y : array-like or None
        The second argument.
    target : ndarray of shape (rows,)
        Each row's outcome: a number, an example, or the index of its class.
    strata : ndarray of shape (rows,)
        The integer codes by which default folds are stratified.
    is_kept : ndarray of bool
        For each row of the user's input, whether it is included.
    row_data : dict of ndarray
        The row arguments other than `sample_weight`, such as `exposure`.
    classes : ndarray or None
        A classifier's labels.
    is_grouped : bool
        Whether X holds the outcomes and y their groups, instead of a table and the outcomes.
    weights : ndarray or None
        The frequency of each row.
    source_indices : ndarray or None
        After `expand_weights`, each row's index among the included rows of the input.
    """

    X: InputData
    y: Array | pd.Categorical | None
    target: Array
    strata: Array
    is_kept: Array
    row_data: Values = field(default_factory=dict)
    classes: Array | None = None
    is_grouped: bool = False
    weights: Array | None = None
    source_indices: Array | None = None

    @property
    def predictors(self) -> InputData:
        """The predictors: the table, or the groups."""
        return self.y if self.is_grouped else self.X

    @property
    def container(self) -> Any:
        """X as a frame or an array."""
        if not isinstance(self.X, Table):
            return self.X
        return self.X.matrix if self.X.frame is None else self.X.frame

    def replace_inputs(self, X: InputData) -> Self:
        """Return the same rows with `X` replaced."""
        return dataclasses.replace(self, X=X)

    def take(self, rows: Array) -> Self:
        """Select the rows at these indices."""
        return dataclasses.replace(
            self,
            X=self.X.take_rows(rows) if isinstance(self.X, Table) else _safe_indexing(self.X, rows),
            y=None if self.y is None else self.y[rows],
            target=self.target[rows],
            strata=self.strata[rows],
            is_kept=np.ones(len(rows), dtype=bool),
            row_data={name: values[rows] for name, values in self.row_data.items()},
            weights=None if self.weights is None else self.weights[rows],
            source_indices=None,
        )

    def expand_weights(self) -> Self:
        """Repeat each row as often as its weight, which must be an integer."""
        if self.weights is None:
            return self
        indices = repeat_row_indices(self.weights, self.container)
        unweighted = dataclasses.replace(self, weights=None).take(indices)
        return dataclasses.replace(unweighted, is_kept=self.is_kept, source_indices=indices)


def compute_count_scale(total: float) -> float:
    """Return the `Totals.scale` of a sum of weights, whose rounding error grows with it."""
    return max(1e-3 * total, 1.0)


class Totals(NamedTuple):
    """Sums that are equal for equal data, up to rounding error in proportion to `scale`."""

    labels: object
    values: Array
    scale: Array | float = 1.0

    def matches(self, other: Totals) -> bool:
        """Return whether both could come from the same data."""
        return (
            self.labels == other.labels
            and self.values.shape == other.values.shape
            and bool((np.abs(self.values - other.values) <= _TOLERANCE * self.scale).all())
        )

    @classmethod
    def from_moments(cls, n: float, mean: float, sd: float) -> Totals:
        """Build the totals of real numbers from their count, mean and sd."""
        scale = sd + _TOLERANCE * abs(mean)
        return cls(
            "numbers", np.array([n, mean, sd]), np.array([compute_count_scale(n), scale, scale])
        )


class Fingerprint(NamedTuple):
    """A digest of the data whose probability a model's evidence is.

    Attributes
    ----------
    target : Totals
        Totals of y.
    kinds : mapping
        The kind of each column, if the model describes X too.
    features : Totals
        Totals of those columns.
    """

    target: Totals
    kinds: Mapping[Label, str] = {}
    features: Totals = Totals(None, np.zeros(0))


class CalibrationCurve(NamedTuple):
    """A calibration curve: by bin, the row count, total predicted probability and event count."""

    display_name: str
    row_counts: Array
    predicted: Array
    events: Array


class Target(Protocol):
    """A kind of outcome. It uses only a model's public methods."""

    def read_dataset(self, rows: Rows) -> Dataset:
        """Convert a table's rows to a dataset, reading y as this kind of outcome."""

    def fit(self, model: Model, dataset: Dataset) -> None:
        """Fit an unfitted model to a subset of the rows."""

    def list_score_names(self, loss: Loss | None) -> list[str]:
        """List the scores other than the log score. Raise if `loss` does not apply."""

    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        """Compute the terms of the log score and of the other scores, each of shape (rows,)."""

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute the calibration curve of predicted probabilities against frequencies."""

    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        """Return the next outcome's distribution, for a model without features.

        The name of the index describes the outcome.
        """
