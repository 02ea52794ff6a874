"""The interface of one kind of feature in a naive Bayes classifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from bayesmodels.core.posterior import ReferencePosterior
from bayesmodels.naive_bayes.exact.scores import Scores
from bayesmodels.naive_bayes.parts import Cells
from bayesmodels.runtime.arrays import Array, Values

type Scorer = Callable[[Cells], Scores]
"""Scores by row and class."""
type TermScorer = Callable[[Cells, Array], Scores]
"""Given a class for each row, scores by row and term. A term is a column, or a joint group."""


def create_linear_scorer(
    create_accumulator: Callable[[Array], Callable[[Cells], Array]], log: Array, order: Array
) -> Scorer:
    """Create a scorer whose scores are sums of table entries, by `create_accumulator(table)`."""
    sum_logs = create_accumulator(log)
    if not order.any():
        return lambda cells: Scores(sum_logs(cells))
    sum_orders = create_accumulator(np.asarray(order, dtype=float))
    return lambda cells: Scores(sum_logs(cells), sum_orders(cells))


class Likelihood[P: ReferencePosterior](ABC):
    """The features of one of the `Parts`. It reads that part's field of the `Cells`."""

    posterior: P

    @abstractmethod
    def create_scorer(self, estimate: str) -> Scorer:
        """Create the scorer of a point estimate, or of the posterior predictive."""

    @abstractmethod
    def create_draw_scorer(self, draws: Values) -> Scorer:
        """Create a scorer with a column for every (draw, class)."""

    @abstractmethod
    def create_term_scorer(self, estimate: str) -> TermScorer:
        """Create a scorer of the terms that sum to the scores of `create_scorer`."""

    @abstractmethod
    def compute_loo_scores(self, cells: Cells, classes: Array) -> Array:
        """Return each row's log predictive under its class, with the row's statistics removed."""
