"""A time to an event as the outcome, which the row argument `event` may mark as censored."""

from typing import TYPE_CHECKING, override

import numpy as np

from bayesmodels.core.target import CalibrationCurve, Dataset, Loss
from bayesmodels.runtime.arrays import TINY, Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.targets.base import BaseTarget
from bayesmodels.targets.real import NOMINAL, Real, build_coverage_curve

if TYPE_CHECKING:
    from bayesmodels.core.model import Model


def _sum_lower_ranks(ranks: Array, weights: Array) -> Array:
    """For each entry, sum the weights of the previous entries of strictly lower rank."""
    totals = np.zeros(ranks.size)
    # Two ranks first differ in one bit, where the lower has a 0 and the higher a 1.
    for bit in range(int(ranks.max()).bit_length()):
        order = np.argsort(ranks >> (bit + 1), kind="stable")
        prefixes, is_set = ranks[order] >> (bit + 1), ranks[order] >> bit & 1
        cumulative = np.append(0, np.cumsum(weights[order] * (1 - is_set)))
        totals[order] += is_set * (cumulative[1:] - cumulative[prefixes.searchsorted(prefixes)])
    return totals


def compute_concordance(times: Array, events: Array, predictions: Array, weights: Array) -> float:
    """Return the fraction of comparable pairs that `predictions` order correctly; ties count half.

    A pair is comparable if one row's event precedes the other's time, or ties with its censoring.
    """
    ranks = np.unique(predictions, return_inverse=True)[1]
    positions = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)

    def sum_ordered_pairs(ranks: Array) -> float:
        order = np.lexsort((-ranks, positions))  # so that no pair of tied times counts
        return float(weights[order] @ _sum_lower_ranks(ranks[order], (weights * events)[order]))

    if not (total := sum_ordered_pairs(positions)):
        raise ValueError("The concordance index needs an event before another row's time.")
    return 0.5 + (sum_ordered_pairs(ranks) - sum_ordered_pairs(ranks.max() - ranks)) / (2 * total)


class SurvivalTime(Real):
    """A time, scored as a real number. A censored time counts for each value that it may have."""

    @override
    def score(
        self, model: Model, dataset: Dataset, estimate: str, loss: Loss | None, prob: float
    ) -> Values:
        """Compute each row's log score, and the probability that its interval covers its time."""
        terms = BaseTarget.score(self, model, dataset, estimate, loss, prob)
        return terms | {"coverage": self._compute_coverage(model, dataset, estimate, [prob])[0]}

    @override
    def list_score_names(self, loss: Loss | None) -> list[str]:
        if loss is not None:
            raise ValueError("A censored time has no observed loss. Use predict(X, loss=...).")
        return ["coverage"]

    @staticmethod
    def _compute_coverage(
        model: Model, dataset: Dataset, estimate: str, probabilities: Array | list[float]
    ) -> Array:
        """Return a row for each probability. A censored row's cdf is uniform above its value."""
        cdf = model.predictive_cdf(dataset.X, dataset.y, estimate=estimate, **dataset.row_data)
        high = (1 + np.array(probabilities)[:, None]) / 2
        overlap = np.maximum(high - np.maximum(1 - high, cdf), 0) / np.maximum(1 - cdf, TINY)
        return np.where(
            dataset.row_data.get("event", 1), (1 - high <= cdf) & (cdf <= high), overlap
        )

    @override
    def compute_calibration(
        self, model: Model, dataset: Dataset, estimate: str, label: Label | None, bins: int
    ) -> CalibrationCurve:
        covered = self._compute_coverage(model, dataset, estimate, NOMINAL)
        return build_coverage_curve(covered.sum(axis=1), covered.shape[1])
