"""The behaviour that several kinds of outcome share."""

import numpy as np
import pandas as pd

from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import format_labels
from bayesmodels.tables.rows import Rows

CALIBRATION_BINS = 10


class BaseTarget:
    """A numeric outcome, scored by its log predictive."""

    def read_dataset(self, rows: Rows) -> Dataset:
        """Convert a table's rows to a dataset with a numeric outcome and one stratum."""
        target = rows.get_numeric_target()
        strata = np.zeros(target.size, dtype=int)
        return Dataset(rows.table, target, target, strata, rows.is_selected, weights=rows.weights)

    def fit(self, model: Model, dataset: Dataset) -> None:
        """Fit an unfitted model to `dataset`."""
        arguments = [dataset.X] if dataset.y is None else [dataset.X, dataset.y]
        model.fit(*arguments, **dataset.row_data)

    def list_score_names(self, loss: Loss | None) -> list[str]:
        """List the scores other than the log score: none. Raise if `loss` is given."""
        if loss is not None:
            raise ValueError("loss applies to classifiers and to models that predict a number.")
        return []

    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        """Compute each row's log score."""
        logs = model.log_predictive(dataset.X, dataset.y, estimate=estimate, **dataset.row_data)
        return {"log_score": logs}


def compute_bin_indices(probabilities: Array, bin_count: int) -> Array:
    """Return the index of each probability among `bin_count` bins of equal width."""
    return np.minimum((probabilities * bin_count).astype(int), bin_count - 1)


def build_calibration_curve(
    display_name: str,
    probabilities: Array,
    events: Array,
    bin_count: int,
    trials: Array | None = None,
) -> CalibrationCurve:
    """Build a calibration curve over the non-empty bins. A row has one trial, or `trials`."""
    bins = compute_bin_indices(probabilities, bin_count)
    counts = np.bincount(bins, trials)
    predicted = np.bincount(bins, probabilities if trials is None else probabilities * trials)
    is_used = counts > 0
    return CalibrationCurve(
        display_name, counts[is_used], predicted[is_used], np.bincount(bins, events)[is_used]
    )


def find_group_index(labels: pd.Index | None, label: Label | None) -> int:
    """Return the index of `label` among a model's groups."""
    if labels is None:
        if label is not None:
            raise ValueError(f"label must be None for a model without groups; got {label!r}.")
        return 0
    known = labels.tolist()
    if label is None:
        raise ValueError(
            f"The model has groups. Choose one with label=, of {format_labels(known)}."
        )
    if label not in known:
        raise ValueError(f"label must be one of {format_labels(known)}; got {label!r}.")
    return known.index(label)
