"""A regression's class label, or the number of successes in a row's `trials`."""

import dataclasses
from typing import override

import numpy as np

from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, get_class_index
from bayesmodels.tables.rows import Rows
from bayesmodels.targets.base import build_calibration_curve
from bayesmodels.targets.classes import Classes


class RegressionClasses(Classes):
    """Classes. With `trials`, the log score is by row, and the other scores by trial."""

    @override
    def fit(self, model: Model, dataset: Dataset) -> None:
        model.fit(dataset.X, dataset.y, classes=dataset.classes, **dataset.row_data)

    @override
    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        if "trials" not in dataset.row_data:
            return super().score(model, dataset, estimate, loss, prob)
        success_fraction = dataset.target / np.maximum(dataset.row_data["trials"], 1)
        outcomes = (
            dataclasses.replace(dataset, target=np.full(success_fraction.size, k)) for k in (0, 1)
        )
        failed, succeeded = (Classes().score(model, o, estimate, loss, prob) for o in outcomes)
        terms = {
            name: (1 - success_fraction) * failed[name] + success_fraction * succeeded[name]
            for name in failed
            if name != "log_score"
        }
        logs = model.log_predictive(dataset.X, dataset.y, estimate=estimate, **dataset.row_data)
        return terms | {"log_score": logs, "trial_count": dataset.row_data["trials"]}

    @override
    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        if "trials" not in dataset.row_data:
            return super().compute_calibration(model, dataset, estimate, label, bins)
        probabilities = model.predict_proba(dataset.X, estimate=estimate)[:, 1]
        trials = dataset.row_data["trials"]
        if label is not None and get_class_index(model.classes_.tolist(), label) == 0:
            failures = trials - dataset.target
            return build_calibration_curve(
                "predicted probability of a failure", 1 - probabilities, failures, bins, trials
            )
        return build_calibration_curve(
            "predicted probability of a success", probabilities, dataset.target, bins, trials
        )


class OrderedClasses(RegressionClasses):
    """Classes whose order the dtype or their numbers give."""

    @override
    def read_dataset(self, rows: Rows, encoded: tuple[Levels, Array] | None = None) -> Dataset:
        return super().read_dataset(rows, encoded or rows.encode_ordered_classes())
