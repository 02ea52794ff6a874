"""The kinds, bins and priors of a classifier's numeric columns, and their encoding."""

import functools
from typing import Any

import numpy as np

from bayesmodels.core.moments import Moments, NormalPrior
from bayesmodels.naive_bayes.column_spec import INFERRED
from bayesmodels.naive_bayes.parts import NormalPart
from bayesmodels.naive_bayes.priors import kinds
from bayesmodels.naive_bayes.priors.bins import Bins
from bayesmodels.naive_bayes.priors.gaussian import (
    build_automatic_prior,
    build_weak_prior,
    read_gaussian_prior,
)
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics, find_name_indices
from bayesmodels.naive_bayes.statistics.levels import Axes, LevelCounts
from bayesmodels.naive_bayes.statistics.shapes import compute_log_magnitudes
from bayesmodels.naive_bayes.statistics.value_counts import truncate_values
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels

_SIGNS = {"-1": "negative", "0": "0", "1": "positive"}


class NumberColumns:
    """The columns of `statistics.numbers`, given the specified kinds of all columns.

    Attributes
    ----------
    positions : ndarray
        Their indices among all columns.
    kinds : ndarray
        Their kinds, specified or inferred.
    part : NormalPart
        Those that have a normal likelihood.
    binned_indices : ndarray
        The indices, among these, of the columns that have several ranges or signs.
    depends_on_data : bool
        Whether a prior or bin edges were estimated from the rows.
    """

    def __init__(self, statistics: ClassStatistics, specified: Array, gaussian_prior: Any) -> None:
        self._names, self._shapes = statistics.numbers.names, statistics.get_known_shapes()
        self.positions = find_name_indices(self._names, statistics.columns.names)
        self._signs, logs = kinds.count_signs(self._shapes), Moments(*self._shapes.logs)
        mean, sd = read_gaussian_prior(gaussian_prior, self._names)
        self.kinds = self._infer_kinds(statistics, specified[self.positions], np.isnan(sd))

        is_log, is_binned = self.kinds == "lognormal", self.kinds == "binned"
        self._bins = Bins.from_signs(self._signs * is_log)
        if is_binned.any():
            self._bins = self._bins.merge_columns(
                Bins.from_values(self._shapes, np.flatnonzero(is_binned))
            )
        has_bins = np.bincount(self._bins.columns, minlength=is_log.size) > 1
        self._bins = self._bins.select_columns(has_bins)
        self.binned_indices = np.flatnonzero(has_bins)
        self._dropped_bits = (self._shapes.dropped_bits * is_binned)[has_bins]

        normal = Moments(*np.where(is_log, logs, statistics.moments))
        used = self._is_normal = (is_log | (self.kinds == "gaussian")) & (
            normal.has_pooled_variance() | ~np.isnan(sd)
        )
        normal, is_automatic = Moments(*np.compress(used, normal, axis=2)), np.isnan(sd[used])
        specified_prior = build_weak_prior(normal, mean[used], sd[used] ** 2)
        prior = NormalPrior(*np.where(is_automatic, build_automatic_prior(normal), specified_prior))
        self.part = NormalPart(self.positions[used], normal, prior, is_log[used])
        self.depends_on_data = bool(is_automatic.any() or is_binned.any())

    def _infer_kinds(
        self, statistics: ClassStatistics, specified: Array, is_automatic: Array
    ) -> Array:
        result, is_inferred, moments = specified.copy(), specified == INFERRED, statistics.moments
        result[is_inferred] = "gaussian"
        result[is_inferred & statistics.is_binary()] = "bernoulli"
        result[is_inferred & ~moments.size.any(axis=0)] = "categorical"
        is_undecided = is_inferred & is_automatic & ~statistics.is_binary() & self._shapes.is_known
        if is_undecided.any():
            is_undecided = is_undecided & moments.has_pooled_variance()
            logs = Moments(*self._shapes.logs)
            is_log = is_undecided & kinds.prefers_lognormal(moments, logs, self._signs)
            normal = Moments(*np.where(is_log, logs, moments))
            result[is_log] = "lognormal"
            is_binned = kinds.prefers_bins(self._shapes, normal, self._signs, is_undecided, is_log)
            result[is_binned] = "binned"
        return result

    def build_bin_counts(self) -> LevelCounts:
        """Build a table for each of `binned_indices`, with the levels of `encode_bins`."""
        codes = functools.cache(lambda size: (Levels(tuple(range(size)), declared=True),))
        sizes = np.bincount(self._bins.columns).tolist()
        axes: Axes = {(self._names[j],): codes(sizes[j]) for j in self.binned_indices.tolist()}
        return LevelCounts(axes, self._bins.counts)

    def format_bin_names(self) -> dict[Label, list[str]]:
        """Format, by column name, the ranges of a binned column or the signs of a lognormal one."""
        names = {}
        for j in self.binned_indices.tolist():
            ranges = self._bins.format_ranges(j)
            names[self._names[j]] = (
                ranges if self.kinds[j] == "binned" else [_SIGNS[n] for n in ranges]
            )
        return names

    def encode_bins(self, block: Array) -> Array:
        """Return the bin of each value of the columns `binned_indices`, or -1 if it is missing."""
        return self._bins.digitize(truncate_values(block, self._dropped_bits), self.binned_indices)

    @functools.cached_property
    def _unseen_signs(self) -> tuple[Array, Array]:
        """The mask of unobserved signs by lognormal column, and the log of a small value."""
        mean, variance = self.part.moments.select_entries(np.s_[:, self.part.is_log]).pool_groups()
        signs = self._signs[..., np.flatnonzero(self._is_normal)[self.part.is_log]]
        return ~signs.any(axis=1), mean - 3 * np.sqrt(variance)

    def encode_normal(self, block: Array) -> Array:
        """Encode a block of the columns of `part`, with logarithms where `is_log`."""
        if not (is_log := self.part.is_log).any():
            return block
        (unseen, small), cells, block = self._unseen_signs, block[:, is_log], block.copy()
        # A value with an unobserved sign is scored as a very small magnitude.
        is_new = (unseen[0] & (cells < 0)) | (unseen[2] & (cells > 0)) | (cells == 0)
        block[:, is_log] = np.where(
            is_new, np.where(unseen[1], small, np.nan), compute_log_magnitudes(cells)
        )
        return block
