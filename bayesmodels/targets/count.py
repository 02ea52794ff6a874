"""A count as the outcome: a non-negative integer."""

from typing import Any, override

import numpy as np
import pandas as pd

from bayesmodels import decisions
from bayesmodels.core.model import Model
from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.rows import Rows
from bayesmodels.targets.base import find_group_index
from bayesmodels.targets.real import NOMINAL, Real, build_coverage_curve

_TAIL = 1e-9
_MAX_OUTCOMES = 400


def validate_counts(values: Array, display_name: str) -> Array:
    """Return `values`, or raise ValueError unless all are non-negative integers."""
    is_invalid = values < 0
    if values.dtype.kind == "f":
        is_invalid |= values != np.floor(values)
    if is_invalid.any():
        raise ValueError(
            f"{display_name} must hold counts, which are non-negative integers, but holds "
            f"{values[is_invalid][0]:g}. For a rate, pass the count, and its denominator as "
            "exposure."
        )
    return values


def choose_best_count(predictive: Any, loss: Loss) -> Array:
    """Return each row's prediction of lowest expected loss: a count, if `loss` is a function."""
    if not callable(loss) or isinstance(loss, decisions.Pinball):
        return decisions.compute_best_prediction(predictive, loss)
    low, high = predictive.ppf(_TAIL), predictive.ppf(1 - _TAIL)
    size = int(min(np.max(high - low, initial=0) + 1, _MAX_OUTCOMES))
    limits.POINTWISE_BYTES.enforce(32 * size * low.size, "This loss", "Predict fewer rows at once.")
    # Each outcome represents a bin of counts, of width 1 unless their range is large.
    bin_width = np.ceil((high - low + 1) / size)
    ends = low - 1 + bin_width * np.arange(size + 1)[:, None]
    outcomes, probabilities = ends[1:] - bin_width // 2, np.diff(predictive.cdf(ends), axis=0)
    risks = np.array([(probabilities * loss(action, outcomes)).sum(axis=0) for action in outcomes])
    if np.isnan(risks).any():
        raise ValueError("The loss function returned NaN for some action and outcome.")
    return np.take_along_axis(outcomes, risks.argmin(axis=0)[None], axis=0)[0]


class Count(Real):
    """A count, with the scores of a real number."""

    @override
    def read_dataset(self, rows: Rows) -> Dataset:
        dataset = super().read_dataset(rows)
        validate_counts(dataset.target, rows.display_name)
        return dataset

    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        """Compute interval coverage by the non-randomised probability integral transform.

        A discrete interval exceeds its nominal probability, so a count on its boundary is covered
        only in part (Czado, Gneiting and Held, 2009).
        """
        keywords = {"estimate": estimate, **dataset.row_data}
        upper = model.predictive_cdf(dataset.X, dataset.y, **keywords)
        mass = np.maximum(np.exp(model.log_predictive(dataset.X, dataset.y, **keywords)), _TAIL)

        def count_above(level: float) -> float:
            return np.clip((upper - level) / mass, 0, 1).sum()

        covered = np.array([count_above((1 - p) / 2) - count_above((1 + p) / 2) for p in NOMINAL])
        return build_coverage_curve(covered, upper.size)

    @override
    def compute_forecast(
        self, model: Model, estimate: str, label: Label | None, trials: int
    ) -> pd.Series:
        group_index = find_group_index(model.labels_, label)
        ends = model.predictive(trials).ppf(np.array([[1e-4], [1 - 1e-4]]))
        low, high = ends[:, group_index].astype(int)
        limits.POINTWISE_BYTES.enforce(
            100.0 * (high - low) * ends.shape[1], "A bar for every count", "Lower trials."
        )
        counts = pd.RangeIndex(low, high + 1, name=f"events in the next exposure of {trials}")
        probabilities = model.predictive(trials, estimate=estimate).pmf(counts.to_numpy()[:, None])
        return pd.Series(probabilities[:, group_index], counts, name="probability")
