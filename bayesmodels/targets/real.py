"""A real number as the outcome."""

from typing import override

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.targets.base import BaseTarget, find_group_index

NOMINAL = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_FORECAST_POINTS = 200


def build_coverage_curve(covered: Array, row_count: int) -> CalibrationCurve:
    """Build a calibration curve from the row count within each `NOMINAL` interval."""
    display_name = "probability of the predictive interval"
    return CalibrationCurve(
        display_name, np.full(NOMINAL.size, row_count), NOMINAL * row_count, covered
    )


class Real(BaseTarget):
    """A real number, scored by its error and by the coverage and width of its intervals.

    The model must have `predictive_cdf`.
    """

    @override
    def list_score_names(self, loss: Loss | None) -> list[str]:
        return ["rmse", "coverage", "width", *["cost"] * (loss is not None)]

    @override
    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        if dataset.y is None and not dataset.is_grouped:  # scale(y) depends on the training rows
            dataset = model.read_dataset(dataset.X, None, **dataset.row_data)
        y, keywords = dataset.target, {"estimate": estimate, **dataset.row_data}
        if dataset.is_grouped:
            logs = super().score(model, dataset, estimate, loss, prob)["log_score"]
            means = model.predict(dataset.predictors, **keywords)
            lower, upper = model.predict_interval(dataset.predictors, prob, **keywords).to_numpy().T
        else:
            logs, means, lower, upper = model.assess(dataset.X, dataset.y, prob, **keywords)
        terms = {
            "log_score": logs,
            "squared_error": (means - y) ** 2,
            "coverage": (lower <= y) & (y <= upper),
            "width": upper - lower + np.zeros(y.size),
        }
        if settings.equals_string(loss, "squared"):
            terms["cost"] = terms["squared_error"]
        elif loss is not None:
            actions = model.predict(dataset.predictors, loss=loss, **keywords)
            terms["cost"] = loss(actions, y) if callable(loss) else np.abs(actions - y)
        return terms

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute the coverage of central predictive intervals."""
        cdf = model.predictive_cdf(dataset.X, dataset.y, estimate=estimate, **dataset.row_data)
        covered = [np.count_nonzero(np.abs(2 * cdf - 1) <= prob) for prob in NOMINAL]
        return build_coverage_curve(np.array(covered), cdf.size)

    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        """Return the density of the next value, on a grid."""
        group_index = find_group_index(model.labels_, label)
        low, high = model.predictive().ppf(np.array([[0.002], [0.998]]))[:, group_index]
        values = np.linspace(low, high, _FORECAST_POINTS)
        density = model.predictive(estimate=estimate).pdf(values[:, None])[:, group_index]
        return pd.Series(density, pd.Index(values, name="next value"), name="density")
