"""Leave-one-out cross-validation of a regression that has a reference posterior."""

import dataclasses
from collections.abc import Callable
from typing import Protocol, cast

import numpy as np

from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.regression.inputs import Block, Observed
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress


class _LooPosterior[S](Protocol):
    def compute_loo(self, block: Block, y: Array) -> Array:
        """Return each fitted row's log predictive given the others; NaN if it needs a refit."""

    def score_held_out(self, statistics: S, block: Block, y: Array) -> float:
        """Return the log predictive of one row, under this prior and the other rows' statistics."""


def compute_loo[S](
    posterior: RegressionPosterior, observed: Observed, y: Array, reduce: Callable[[Observed], S]
) -> LeaveOneOut:
    """Score each fitted row given the others, with a refit for any row that dominates the fit."""
    scorer, column_count = cast("_LooPosterior[S]", posterior), 2 * posterior.has_pareto_k
    results = posterior.map_blocks(
        observed, "bayes", lambda block, rows: scorer.compute_loo(block, y[rows]), column_count
    )
    logs, pareto_k = results.T if posterior.has_pareto_k else (results, None)
    dominant = np.flatnonzero(np.isnan(logs))
    for index in track_progress(dominant, dominant.size, "Refitting without dominant rows"):
        others = observed.rows._replace(weights=(np.arange(y.size) != index).astype(float))
        statistics = reduce(dataclasses.replace(observed, rows=others))
        row = slice(index, index + 1)
        logs[index] = scorer.score_held_out(statistics, observed.read_block(row), y[row])
    return LeaveOneOut(logs, pareto_k)
