"""The statistics of regressions with additive noise, whose default priors need the scatter."""

import functools
import operator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayesmodels.core.target import Totals
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.statistics.noise_weights import (
    NoiseWeights,
    add_noise_weights,
    read_row_weights,
)
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime.arrays import TINY, Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.tables.design import Design

_SPARSE_BLOCK_FACTOR = 16  # each block costs a factorization, however few its entries


@dataclass(frozen=True)
class RegressionStatistics:
    """The scatter of y and of all the design's columns, reference indicators included.

    It weights each row by its frequency times any precision; see `NoiseWeights`.
    """

    design: Design
    scatter: Scatter
    noise_weights: NoiseWeights | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.scatter.means.size != self.design.width + 1:
            raise ValueError("The statistics do not match the columns.")

    @classmethod
    def from_rows(cls, observed: Observed) -> RegressionStatistics:
        """Reduce the rows, a block at a time."""
        design, y = observed.design, observed.rows.get_numeric_target()
        weights, noise_weights = read_row_weights(observed, y)
        is_sparse = design.is_sparse(table := observed.table)
        read = design.create_reader(table, references=True, as_csr=is_sparse)
        if not is_sparse:
            scatter = Scatter.from_blocks(read, design.width, y, weights)
            return cls(design, scatter, noise_weights=noise_weights)

        def reduce_block(rows: slice) -> Scatter:
            return Scatter.from_csr(read(rows), y[rows], None if weights is None else weights[rows])

        row_size = design.estimate_row_size(table) / _SPARSE_BLOCK_FACTOR
        scatters = map_blocks(reduce_block, y.size, row_size, min_block_rows=16 * design.width)
        return cls(design, functools.reduce(operator.add, scatters), noise_weights=noise_weights)

    def _align_scatter(self, design: Design) -> Scatter:
        return self.scatter.insert_zeros(self.design.get_indices_in(design), len(design.keys))

    def __add__(self, other: Self) -> Self:
        design = self.design.union(other.design)
        noise_weights = add_noise_weights(self.noise_weights, other.noise_weights)
        scatter = self._align_scatter(design) + other._align_scatter(design)
        return type(self)(design, scatter, noise_weights=noise_weights)

    def matches(self, other: RegressionStatistics) -> bool:
        """Return whether both could come from the same rows."""
        if self.design.levels.keys() != other.design.levels.keys() or not np.isclose(
            self.scatter.n, other.scatter.n, rtol=1e-12, atol=0
        ):
            return False
        design = self.design.union(other.design)
        if not len(design.keys) == len(self.design.keys) == len(other.design.keys):
            return False
        scatters = [side._align_scatter(design) for side in (self, other)]
        magnitudes = scatters[0].compute_sds(centered=False) + TINY
        left, right = (scatter.compute_factor(centered=False) / magnitudes for scatter in scatters)
        return np.allclose(
            left[:, -1] @ left, right[:, -1] @ right, atol=1e-9 * self.scatter.n, rtol=0
        )

    @functools.cached_property
    def used(self) -> Scatter:
        """The scatter of the model's features and y."""
        return self.scatter.select_columns(self.design.feature_indices)

    def create_system(self, centering: Centering) -> LeastSquares:
        """Create the least-squares system of the weights of `centering`."""
        return LeastSquares(
            self.used, centering, self.design.get_feature_names(), self.noise_weights
        )

    def compute_totals(self) -> Totals:
        """Return the count, mean and sd of y."""
        scatter = self.noise_weights.target if self.noise_weights else self.scatter
        return Totals.from_moments(
            scatter.n, scatter.means[-1], scatter.compute_sds(centered=True)[-1]
        )

    def compute_feature_means(self) -> Array:
        """Return the mean of each feature."""
        return self.used.means[:-1]

    def compute_feature_sds(self) -> Array:
        """Return the sd of each feature."""
        return self.used.compute_sds(centered=True)[:-1]

    def count_rows(self) -> tuple[int, float]:
        """Return the number of rows, and their total weight."""
        scatter = self.noise_weights.target if self.noise_weights else self.scatter
        return scatter.n_rows, scatter.n


@dataclass(frozen=True)
class SampledStatistics(RegressionStatistics):
    """A regression's statistics, with the further state of a model that has no closed form.

    Attributes
    ----------
    rows
        The distinct fitted rows of [design, y, count], if no statistic is sufficient.
    draws
        The posterior: a row of [weights, σ] for each draw.
    is_gross_error
        For each of `rows`, whether the default priors ignore it; None if none.
    """

    rows: Array | None = None
    draws: Array | None = None
    is_gross_error: Array | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        width = self.design.feature_indices.size
        if self.rows is not None and self.rows.shape[1:] != (width + 2,):
            raise ValueError("The rows do not match the columns.")
        if self.draws is not None and self.draws.shape[1:] not in [(width + 1,), (width + 2,)]:
            raise ValueError("The draws do not match the columns.")

    @functools.cached_property
    def used(self) -> Scatter:
        """The scatter of the model's features and y, without the rows that hold gross errors."""
        rows = self.rows if self.is_gross_error is None else self.kept_rows[~self.is_gross_error]
        if rows is None or np.isclose(rows[:, -1].sum(), self.scatter.n, rtol=1e-12, atol=0):
            return self.scatter.select_columns(self.design.feature_indices)
        return Scatter.from_rows(rows[:, :-2], rows[:, -2], rows[:, -1])

    @property
    def kept_rows(self) -> Array:
        """`rows`, for a model that stores them."""
        assert self.rows is not None
        return self.rows
