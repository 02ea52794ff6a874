"""A class label as the outcome."""

import numpy as np
import pandas as pd

from bayesmodels import decisions
from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, create_label_array, get_class_index
from bayesmodels.tables.rows import Rows
from bayesmodels.targets.base import build_calibration_curve


class Classes:
    """A class label, scored by accuracy, Brier score and calibration. It stratifies folds."""

    def read_dataset(self, rows: Rows, encoded: tuple[Levels, Array] | None = None) -> Dataset:
        """Convert a table's rows to a dataset whose target is the class index, as `encoded`."""
        labels, indices = encoded or rows.encode_classes()
        classes = create_label_array(labels.values)
        y = pd.Categorical.from_codes(indices, classes) if labels.declared else classes[indices]
        return Dataset(
            rows.table, y, indices, indices, rows.is_selected, classes=classes, weights=rows.weights
        )

    def fit(self, model: Model, dataset: Dataset) -> None:
        """Fit an unfitted classifier to `dataset`, declaring every class."""
        # A class with no training row keeps its prior mass.
        model.partial_fit(dataset.X, dataset.y, classes=dataset.classes, **dataset.row_data)

    def list_score_names(self, loss: Loss | None) -> list[str]:
        """List the scores other than the log score."""
        return ["accuracy", "brier", "calibration_error", *["cost"] * (loss is not None)]

    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        """Compute each row's scores, and the confidence that the calibration error needs."""
        logs, indices = model.predict_log_proba(dataset.X, estimate=estimate), dataset.target
        proba, true_cells = np.exp(logs), (np.arange(indices.size), indices)
        squares = np.einsum("ij,ij->i", proba, proba) - 2 * proba[true_cells] + 1
        terms = {
            "log_score": logs[true_cells],
            "accuracy": proba.argmax(axis=1) == indices,
            # By convention, the binary Brier score counts the error of one class.
            "brier": squares / 2 if proba.shape[1] == 2 else squares,
            "confidence": proba.max(axis=1),
        }
        if loss is not None:
            # The risks under certainty are the loss table, in the order of the classes.
            classes = pd.Index(model.classes_, tupleize_cols=False)
            certain = pd.DataFrame(np.eye(classes.size), columns=classes)
            costs = decisions.expected_risk(certain, loss).to_numpy()
            terms["cost"] = costs[indices, (proba @ costs).argmin(axis=1)]
        return terms

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute the calibration curve of the class `label`."""
        proba = model.predict_proba(dataset.X, estimate=estimate)
        return compute_class_calibration(proba, model.classes_.tolist(), dataset, label, bins)

    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        """Raise TypeError: a classifier needs features to predict."""
        raise TypeError(
            "A classifier has no predictive band. See plots.calibration and plots.features."
        )


def compute_class_calibration(
    proba: Array, classes: list[Label], dataset: Dataset, label: Label | None, bins: int
) -> CalibrationCurve:
    """Compute the calibration curve of `proba`, whose columns are in the order of `classes`."""
    dataset_classes = [] if dataset.classes is None else dataset.classes.tolist()
    indices = np.array(Levels(tuple(classes)).find_indices(dataset_classes))[dataset.target]
    if label is None and len(classes) != 2:
        is_correct = proba.argmax(axis=1) == indices
        return build_calibration_curve(
            "probability of the predicted class", proba.max(axis=1), is_correct, bins
        )
    class_index = 1 if label is None else get_class_index(classes, label)
    display_name = f"predicted probability of {classes[class_index]}"
    return build_calibration_curve(
        display_name, proba[:, class_index], indices == class_index, bins
    )
