"""An outcome from a finite set."""

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset
from bayesmodels.runtime.types import Label
from bayesmodels.targets.base import BaseTarget, build_calibration_curve


class Examples(BaseTarget):
    """An example of a finite hypothesis, scored only by its log predictive."""

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute the calibration curve of the outcomes' predicted probabilities."""
        probabilities = model.predictive(estimate=estimate)
        counts = pd.Series(dataset.target).value_counts().reindex(probabilities.index, fill_value=0)
        frequencies = counts.to_numpy() / dataset.target.size
        curve = build_calibration_curve(
            "predicted probability of an outcome", probabilities.to_numpy(), frequencies, bins
        )
        return CalibrationCurve(curve.display_name, *np.multiply(curve[1:], dataset.target.size))

    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        """Return the distribution of the next example."""
        settings.validate_unused("a model without groups", label=label)
        probabilities = model.predictive(estimate=estimate)
        return probabilities.rename_axis("next example").rename("probability")
