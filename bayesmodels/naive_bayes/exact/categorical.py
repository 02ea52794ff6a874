"""Categorical features: a Dirichlet for each class and each column, or group of joint columns."""

import functools
from collections.abc import Callable
from typing import override

import numpy as np

from bayesmodels.distributions.dirichlet import Dirichlet, compute_log_limit
from bayesmodels.naive_bayes.exact.likelihood import (
    Likelihood,
    Scorer,
    TermScorer,
    create_linear_scorer,
)
from bayesmodels.naive_bayes.exact.scores import Scores, remove_padding
from bayesmodels.naive_bayes.parts import Cells, LevelPart
from bayesmodels.naive_bayes.statistics.levels import compute_table_sizes
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.compiled_loop import CompiledLoop
from bayesmodels.runtime.lanes import (
    LANES,
    broadcast_scalar,
    load_vector,
    pad_and_align,
    store_vector,
)


@CompiledLoop
def _sum_cells(
    codes: Array, starts: Array, offsets: Array, closes: Array, table: Array, scores: Array
) -> None:
    """Sum the rows of `table` at each row's slots; see `CellIndex`."""
    width = table.shape[1]
    for i in range(codes.shape[0]):
        for k in range(0, width, LANES):
            total, cell = broadcast_scalar(0.0), 0
            for j in range(codes.shape[1]):
                cell += offsets[np.uint64(starts[j] + codes[i, j])]
                if closes[j]:
                    total, cell = total + load_vector(table, cell * width + k), 0
            store_vector(scores, i * width + k, total)


def _create_accumulator(table: Array) -> Callable[[Cells], Array]:
    rows = pad_and_align(table)

    def accumulate(cells: Cells) -> Array:
        (codes, index), scores = cells.levels, np.empty((cells.row_count, rows.shape[1]))
        _sum_cells(codes.size * rows.shape[1], codes, *index, rows, scores)
        return remove_padding(scores, table.shape[1])

    return accumulate


class CategoricalLikelihood(Likelihood[Dirichlet]):
    """`level_prob`: for each class and table, a Dirichlet over the table's cells."""

    def __init__(self, part: LevelPart) -> None:
        self._tables = part.tables
        self.posterior = Dirichlet("level_prob", part.alpha, part.tables.counts, part.tables.sizes)

    def _add_margins(self, weights: Array) -> tuple[Array, Array]:
        """Return weights by slot and class, with marginals in the missing slots, and the totals."""
        sizes = compute_table_sizes(self._tables.axes, 1)
        ends, slots = np.cumsum(sizes), np.zeros((sum(sizes), len(weights)))
        slots[self._tables.padded_indices] = weights.T
        totals = np.add.reduceat(weights, self.posterior.starts, axis=1).T
        for group_axes, size, end in zip(
            self._tables.axes.values(), sizes, ends.tolist(), strict=True
        ):
            if len(group_axes) > 1:
                table = slots[end - size : end].reshape(*(len(axis) + 1 for axis in group_axes), -1)
                for axis in range(len(group_axes)):
                    table.swapaxes(0, axis)[-1] = table.swapaxes(0, axis).sum(axis=0)
        slots[ends - 1] = totals
        return slots, np.repeat(totals, sizes, axis=0)

    def _create_plug_in_scorer(self, weights: Array) -> Scorer:
        return create_linear_scorer(
            _create_accumulator, *compute_log_limit(*self._add_margins(weights))
        )

    @override
    def create_scorer(self, estimate: str) -> Scorer:
        return self._create_plug_in_scorer(self.posterior.compute_weights(estimate))

    @override
    def create_draw_scorer(self, draws: Values) -> Scorer:
        return self._create_plug_in_scorer(np.concatenate(draws["level_prob"]))

    @override
    def create_term_scorer(self, estimate: str) -> TermScorer:
        log, order = compute_log_limit(*self._add_margins(self.posterior.compute_weights(estimate)))
        has_zeros = order.any()

        def score(cells: Cells, classes: Array) -> Scores:
            flat_indices = cells.levels.find_slots() * log.shape[1] + classes[:, None]
            return Scores(log.take(flat_indices), order.take(flat_indices) if has_zeros else None)

        return score

    @functools.cached_property
    def _loo_logs(self) -> Array:
        weights, totals = self._add_margins(self.posterior.concentration)
        # A row with a missing value was not counted in that table, and no row reads an empty cell.
        is_counted = (self._tables.cell_by_slot >= 0)[:, None] & (weights > 1)
        return np.log((weights - is_counted) / (totals - is_counted))

    @override
    def compute_loo_scores(self, cells: Cells, classes: Array) -> Array:
        return self._loo_logs[cells.levels.find_slots(), classes[:, None]].sum(axis=1)
