"""Bernoulli and multinomial features. Their blocks are dense or sparse, and sparse ones stay so."""

import functools
from collections.abc import Callable
from typing import override

import numpy as np
from scipy import sparse

from bayesmodels.distributions.dirichlet import Beta, Dirichlet, compute_log_limit
from bayesmodels.naive_bayes.exact.likelihood import (
    Likelihood,
    Scorer,
    TermScorer,
    create_linear_scorer,
)
from bayesmodels.naive_bayes.exact.row_sums import (
    compute_log_rising,
    create_dirichlet_multinomial_scorer,
    create_multiplier,
)
from bayesmodels.naive_bayes.exact.scores import Scores
from bayesmodels.naive_bayes.parts import Cells, CountPart
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.tables.csr import to_dense


def _create_flag_accumulator(table: Array) -> Callable[[Cells], Array]:
    """Create a function that scores all flags as 0, then corrects the set and missing ones."""
    when_set, unset = table.T
    multiply_set, baseline = create_multiplier(when_set - unset), unset.sum(axis=0)
    get_missing_multiplier = functools.cache(lambda: create_multiplier(unset))

    def accumulate(cells: Cells) -> Array:
        is_set, is_missing = cells.flags
        scores = multiply_set(is_set) + baseline
        return scores if is_missing is None else scores - get_missing_multiplier()(is_missing)

    return accumulate


class BernoulliLikelihood(Likelihood[Dirichlet]):
    """`flag_prob`: for each class and column, a Beta over the probability that the flag is set."""

    def __init__(self, part: CountPart) -> None:
        self.posterior = Beta("flag_prob", part.alpha, part.counts)

    @staticmethod
    def _compute_logs(weights: Array) -> tuple[Array, Array]:
        return compute_log_limit(weights, weights[..., :1] + weights[..., 1:])

    @override
    def create_scorer(self, estimate: str) -> Scorer:
        return create_linear_scorer(
            _create_flag_accumulator, *self._compute_logs(self.posterior.compute_weights(estimate))
        )

    @override
    def create_draw_scorer(self, draws: Values) -> Scorer:
        weights = self.posterior.expand_cells(np.concatenate(draws["flag_prob"]))
        return create_linear_scorer(_create_flag_accumulator, *self._compute_logs(weights))

    @override
    def create_term_scorer(self, estimate: str) -> TermScorer:
        log, order = self._compute_logs(self.posterior.compute_weights(estimate))
        tables = (log, order) if order.any() else (log,)

        def score(cells: Cells, classes: Array) -> Scores:
            is_set, is_missing = to_dense(cells.flags.is_set), cells.flags.is_missing
            present = 1 if is_missing is None else 1 - to_dense(is_missing)
            return Scores(
                *(
                    present * np.where(is_set, table[classes, :, 0], table[classes, :, 1])
                    for table in tables
                )
            )

        return score

    @functools.cached_property
    def _loo_accumulator(self) -> Callable[[Cells], Array]:
        counts, prior = self.posterior.counts, self.posterior.prior
        # No row of the class reads an outcome with count 0, so its value is arbitrary.
        totals = np.maximum(counts.sum(axis=-1) - 1, 0) + prior.sum(axis=-1)
        return _create_flag_accumulator(
            np.log((np.maximum(counts - 1, 0) + prior) / totals[..., None])
        )

    @override
    def compute_loo_scores(self, cells: Cells, classes: Array) -> Array:
        return self._loo_accumulator(cells)[np.arange(cells.row_count), classes]


def _create_word_accumulator(table: Array) -> Callable[[Cells], Array]:
    multiply = create_multiplier(table.T)
    return lambda cells: cells.words.reduce_validated(multiply)


def _list_word_entries(cells: Cells) -> tuple[Array, Array, Array, Array]:
    """Return the row, column and count of each nonzero entry, and each row's total count."""
    entries = sparse.coo_array(cells.words.get_validated_block())
    counts = entries.data.astype(float)
    return entries.row, entries.col, counts, np.bincount(entries.row, counts, cells.row_count)


class MultinomialLikelihood(Likelihood[Dirichlet]):
    """`word_prob`: for each class, one Dirichlet over all the count columns.

    A row is scored as the sequence of its words, so the multinomial coefficient, which is the same
    for every class, is omitted.
    """

    def __init__(self, part: CountPart) -> None:
        self.posterior = Dirichlet("word_prob", part.alpha, part.counts)

    @staticmethod
    def _create_plug_in_scorer(weights: Array) -> Scorer:
        return create_linear_scorer(
            _create_word_accumulator, *compute_log_limit(weights, weights.sum(axis=1)[:, None])
        )

    @override
    def create_scorer(self, estimate: str) -> Scorer:
        if estimate != "bayes":
            return self._create_plug_in_scorer(self.posterior.compute_weights(estimate))
        score = create_dirichlet_multinomial_scorer(self.posterior.concentration)
        return lambda cells: Scores(cells.words.reduce_validated(score, is_linear=False))

    @override
    def create_draw_scorer(self, draws: Values) -> Scorer:
        return self._create_plug_in_scorer(np.concatenate(draws["word_prob"]))

    @override
    def create_term_scorer(self, estimate: str) -> TermScorer:
        weights = self.posterior.compute_weights(estimate)
        totals = weights.sum(axis=1)

        def score(cells: Cells, classes: Array) -> Scores:
            rows, words, counts, lengths = _list_word_entries(cells)
            word_weights = weights[classes[rows], words]
            if estimate == "bayes":
                # The term for the document's length is allocated in proportion to the counts.
                length_terms = compute_log_rising(totals[classes], lengths)
                per_word = length_terms / np.where(lengths > 0, lengths, 1)
                terms = [compute_log_rising(word_weights, counts) - counts * per_word[rows]]
            else:
                terms = [
                    counts * part for part in compute_log_limit(word_weights, totals[classes[rows]])
                ]
            scores = np.zeros((len(terms), *cells.words.block.shape))
            scores[:, rows, words] = terms
            return Scores(*scores)

        return score

    @functools.cached_property
    def _totals(self) -> Array:
        return self.posterior.concentration.sum(axis=1)

    @override
    def compute_loo_scores(self, cells: Cells, classes: Array) -> Array:
        rows, words, counts, lengths = _list_word_entries(cells)
        held_out = self.posterior.concentration[classes[rows], words] - counts
        word_logs = np.bincount(rows, compute_log_rising(held_out, counts), cells.row_count)
        return word_logs - compute_log_rising(self._totals[classes] - lengths, lengths)
