"""A binary outcome: a success or a failure."""

from typing import override

import numpy as np
import pandas as pd

from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Values
from bayesmodels.runtime.types import Label
from bayesmodels.targets.base import BaseTarget, build_calibration_curve, find_group_index


class Binary(BaseTarget):
    """A 0/1 outcome, scored also by the Brier score."""

    @override
    def list_score_names(self, loss: Loss | None) -> list[str]:
        return [*super().list_score_names(loss), "brier"]

    @override
    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        terms = super().score(model, dataset, estimate, loss, prob)
        return terms | {"brier": np.expm1(terms["log_score"]) ** 2}

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute the calibration curve of the predicted rates."""
        logs = model.log_predictive(np.ones(dataset.target.size), dataset.y, estimate=estimate)
        return build_calibration_curve("predicted rate", np.exp(logs), dataset.target, bins)

    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        """Return the distribution of the number of successes in future `trials`."""
        group_index = find_group_index(model.labels_, label)
        distribution = model.predictive(trials, estimate=estimate)
        limits.POINTWISE_BYTES.enforce(
            100 * trials * np.size(model.trials_), "A bar for every count", "Lower trials."
        )
        counts = pd.RangeIndex(trials + 1, name=f"successes in the next {trials} trials")
        probabilities = distribution.pmf(counts.to_numpy()[:, None])[:, group_index]
        return pd.Series(probabilities, counts, name="probability")
