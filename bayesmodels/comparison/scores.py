"""The scores of held-out rows, averaged from their terms."""

from typing import Any, NamedTuple

import numpy as np

from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.targets.base import CALIBRATION_BINS, compute_bin_indices


class ScoreTotals(NamedTuple):
    """The terms by row of the scores that are compared in pairs, and the sums of all terms."""

    terms: Values
    sums: Values

    @classmethod
    def from_terms(cls, terms: Values) -> ScoreTotals:
        """Sum the terms of one split."""
        # A row of several trials counts once in the log score, and once a trial in the others.
        weights = terms.get("trial_count", 1.0)
        sums: dict[str, Any] = {
            name: np.sum(values * weights) for name, values in terms.items() if name != "log_score"
        }
        sums["trial_count"] = np.sum(terms.get("trial_count", terms["log_score"].size))
        if (confidence := terms.get("confidence")) is not None:
            bins = compute_bin_indices(confidence, CALIBRATION_BINS)
            excess = confidence - terms["accuracy"]
            sums["calibration_error"] = np.bincount(bins, excess * weights, CALIBRATION_BINS)
        paired = ["log_score", *(("cost", "trial_count") if "cost" in terms else ())]
        return cls({name: np.array(terms[name], float) for name in paired if name in terms}, sums)

    @classmethod
    def from_parts(cls, parts: list[ScoreTotals]) -> ScoreTotals:
        """Pool several splits."""
        sums = {name: np.sum([part.sums[name] for part in parts], 0) for name in parts[0].sums}
        terms = {n: np.concatenate([part.terms[n] for part in parts]) for n in parts[0].terms}
        return cls(terms, sums)


@np.errstate(invalid="ignore")  # an impossible row leaves no standard error
def _compare_pairs(
    differences: Array, weights: Array | float, rows: Array, test_counts: Array
) -> tuple[float, float]:
    """Return the weighted mean of `differences` and its standard error, counting each row once."""
    weights, is_tested = np.broadcast_to(weights, differences.shape), test_counts > 0
    mean = np.average(differences, weights=weights)
    deviations, sizes = (
        np.bincount(rows, values)[is_tested] / test_counts[is_tested]
        for values in (weights * (differences - mean), weights)
    )
    if sizes.size < 2:
        return mean, np.nan
    return mean, deviations.std(ddof=1) / np.sqrt(sizes.size) / sizes.mean()


def average_scores(
    totals: ScoreTotals, bayes: ScoreTotals | None, rows: Array, test_counts: Array
) -> dict[str, float]:
    """Average the terms. `rows` has each term's row index, and `test_counts` is its bincount."""
    logs = totals.terms["log_score"]
    scores: dict[str, Any] = {
        name: total / totals.sums["trial_count"] for name, total in totals.sums.items()
    }
    scores["log_score"] = logs.mean()
    scores["n_zero"] = np.unique(rows[logs == -np.inf]).size
    pairs = [("log_score", "", 1.0), ("cost", "cost_", totals.terms.get("trial_count", 1.0))]
    for name, prefix, weights in pairs:
        if bayes is not None and name in totals.terms:
            with np.errstate(invalid="ignore"):
                differences = totals.terms[name] - bayes.terms[name]
            differences = np.zeros(logs.size) if totals is bayes else differences
            mean, error = _compare_pairs(differences, weights, rows, test_counts)
            scores |= {f"{prefix}difference": mean, f"{prefix}difference_se": error}
    if "squared_error" in scores:
        scores["rmse"] = scores["squared_error"] ** 0.5
    if "calibration_error" in scores:
        scores["calibration_error"] = np.abs(scores["calibration_error"]).sum()
    return {name: float(score) for name, score in scores.items()}
