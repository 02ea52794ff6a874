"""The statistics of a multilevel regression, with the designs and the labels that they refer to."""

import functools
import operator
from dataclasses import dataclass, field

import numpy as np

from bayesmodels.core.statistics_sum import Schema
from bayesmodels.core.target import Totals
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.statistics.group_scatter import GroupScatter
from bayesmodels.regression.statistics.groups import encode_groups
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.regression.statistics.noise_weights import (
    NoiseWeights,
    add_noise_weights,
    read_row_weights,
)
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.types import Label
from bayesmodels.tables.columns import CodedColumn
from bayesmodels.tables.design import Design
from bayesmodels.tables.evaluation import read_factor_labels
from bayesmodels.tables.groups import Spellings, find_spellings, merge_spellings
from bayesmodels.tables.labels import Levels, scatter_along_axis
from bayesmodels.tables.rows import get_observed_levels
from bayesmodels.tables.table import Table


def _read_group_column(design: Design, table: Table) -> tuple[CodedColumn, str]:
    assert design.formula is not None
    return read_factor_labels(design.formula.factors[design.formula.grouping_factors[0]], table)


def is_simple_term(slopes: Design) -> bool:
    """Return whether a term is an intercept and at most one number or two-level factor."""
    is_factor = bool(slopes.levels) and [len(term) for term in slopes.terms] == [1]
    return slopes.intercept and len(slopes.keys) <= (2 if is_factor else not slopes.levels)


def create_slope_levels_error() -> ValueError:
    """Create the error for parts of the rows of which only some reduce to statistics by group."""
    return ValueError(
        "The factor whose slope varies by group has more than two levels, but some rows were "
        "fitted with at most two. Fit all rows at once, or start with a chunk of three levels."
    )


def _validate_slopes(slopes: Design) -> None:
    if not is_simple_term(slopes):
        raise create_slope_levels_error()


def _validate_column_count(design: Design) -> None:
    """Enforce the limit: each point of the integral over the scales is cubic in the columns."""
    advice = "Choose fewer columns, or group rare levels."
    limits.MULTILEVEL_COLUMNS.enforce(len(design.keys), "A multilevel regression", advice)


@dataclass(frozen=True)
class MultilevelStatistics:
    """The rows of [z X y] by group. X has all the design's columns, references included.

    z is the last of the columns of `slopes`, if that has any.
    """

    design: Design
    slopes: Design
    groups: Levels
    scatter: GroupScatter
    spellings: Spellings = field(default_factory=dict)
    noise_weights: NoiseWeights | None = None
    frequencies: Array | None = None
    """With `noise_weights`, the number of observations in each group."""

    def __post_init__(self) -> None:
        _validate_slopes(self.slopes)
        _validate_column_count(self.design)
        width = bool(self.slopes.keys) + len(self.design.keys) + 1
        if self.scatter.means.shape != (len(self.groups), width):
            raise ValueError("The statistics do not match the columns and the groups.")

    @classmethod
    def from_rows(cls, observed: Observed) -> MultilevelStatistics | None:
        """Reduce the rows, a block at a time. Return None unless there is one simple term."""
        design, table = observed.design, observed.table
        assert design.formula is not None
        _validate_column_count(design)
        term, *others = design.formula.group_terms
        if others or len(term.grouping) > 1 or (term.slopes.terms and not term.is_correlated):
            return None
        if not is_simple_term(slopes := Design.from_table(table, formula=term.slopes)):
            return None
        column, display_name = _read_group_column(design, table)
        groups, indices = get_observed_levels(column, display_name)
        y, slope_count = observed.rows.get_numeric_target(), int(bool(slopes.keys))
        width = slope_count + len(design.keys) + 1
        weights, noise_weights = read_row_weights(observed, y)
        frequencies = np.bincount(indices, observed.rows.weights) * 1.0 if noise_weights else None
        limits.TABLE_CELLS.enforce(
            len(groups) * width,
            f"Keeping {width:,} columns' means for each of {len(groups):,} groups",
            "Choose fewer columns.",
        )
        read_x, read_z = (part.create_reader(table, references=True) for part in (design, slopes))

        def reduce_block(block: slice) -> GroupScatter:
            rows = np.empty((block.stop - block.start, width))
            rows[:, :slope_count] = read_z(block)[:, -1:]
            rows[:, slope_count:-1], rows[:, -1] = read_x(block), y[block]
            block_weights = None if weights is None else weights[block]
            return GroupScatter.from_rows(
                rows, indices[block], block_weights, len(groups), slopes=bool(slope_count)
            )

        # A block must be tall for reducing it to cost more than merging it.
        scatters = map_blocks(
            reduce_block, y.size, 2 * width, min_block_rows=8 * max(width, len(groups))
        )
        scatter = functools.reduce(operator.add, scatters)
        return cls(
            design,
            slopes,
            groups,
            scatter,
            find_spellings(column.raw_labels),
            noise_weights,
            frequencies,
        )

    def _align_scatter(self, design: Design, slopes: Design, groups: Levels) -> GroupScatter:
        scatter = self.scatter
        if slopes.keys and self.slopes.get_indices_in(slopes)[-1] < len(slopes.keys) - 1:
            scatter = scatter.complement_z()
        positions = self.design.get_indices_in(design)
        indices = groups.find_indices(self.groups.values)
        return scatter.insert_zeros(positions, len(design.keys), indices, len(groups))

    def __add__(self, other: object) -> MultilevelStatistics:
        if not isinstance(other, MultilevelStatistics):
            raise create_slope_levels_error()
        design, slopes = self.design.union(other.design), self.slopes.union(other.slopes)
        _validate_slopes(slopes)
        labels = design, slopes, self.groups.union(other.groups, "The column of groups")
        spellings = merge_spellings((self.groups, self.spellings), (other.groups, other.spellings))
        scatter = self._align_scatter(*labels) + other._align_scatter(*labels)
        noise_weights = add_noise_weights(self.noise_weights, other.noise_weights)
        frequencies = None
        if noise_weights:
            frequencies = self._align_sizes(labels[2]) + other._align_sizes(labels[2])
        return MultilevelStatistics(*labels, scatter, spellings, noise_weights, frequencies)

    @property
    def entry_count(self) -> int:
        """The number of groups."""
        return len(self.groups)

    def extract_schema(self) -> Schema[MultilevelStatistics]:
        """Return these statistics without any group, and the labels of the groups."""
        empty = self.scatter.means[:0].copy()
        scatter = GroupScatter(np.empty(0), empty, empty if self.slopes.keys else None, empty, 0)
        statistics = MultilevelStatistics(
            self.design, self.slopes, Levels(()), scatter, {}, self.noise_weights
        )
        return Schema(statistics, {"groups": self.groups})

    def _align_sizes(self, groups: Levels) -> Array:
        return scatter_along_axis(
            self.group_sizes, groups.find_indices(self.groups.values), len(groups)
        )

    @property
    def group_sizes(self) -> Array:
        """The number of observations in each group."""
        return self.scatter.n if self.frequencies is None else self.frequencies

    @property
    def original_labels(self) -> list[Label]:
        """The groups' labels in their original spelling."""
        return [self.spellings.get(label, label) for label in self.groups.values]

    @functools.cached_property
    def ungrouped(self) -> RegressionStatistics:
        """The statistics of the rows without their groups."""
        return RegressionStatistics(
            self.design, self.scatter.ungrouped, noise_weights=self.noise_weights
        )

    def matches(self, other: object) -> bool:
        """Return whether both could come from the same rows."""
        if not isinstance(other, MultilevelStatistics):
            return False
        indices = self.groups.find_indices(other.groups.values)
        if sorted(indices) != list(range(len(self.groups))):
            return False
        left, right = self.scatter, other.scatter
        tolerance = 1e-9 * left.pooled.compute_sds(centered=False)[-1]
        return (
            np.allclose(left.n[indices], right.n, rtol=1e-12, atol=0)
            and np.allclose(left.means[indices, -1], right.means[:, -1], rtol=0, atol=tolerance)
            and self.ungrouped.matches(other.ungrouped)
        )

    @functools.cached_property
    def used(self) -> GroupScatter:
        """The scatter of the model's features and y."""
        scatter = self.scatter.select_columns(self.design.feature_indices)
        is_reference = len(self.slopes.keys) == 2 and self.slopes.feature_indices[0] == 0
        return scatter.complement_z() if is_reference else scatter

    def read_row_data(self, table: Table) -> Values:
        """Read each row's `group`, and its `z` if slopes vary.

        Each new group has a distinct negative index, as has each row whose group is missing.
        """
        column = _read_group_column(self.design, table)[0]
        row_data = {"group": encode_groups(column, self.groups)}
        if self.slopes.feature_indices.size:
            row_data["z"] = self.slopes.create_reader(table)(slice(0, table.row_count))[:, 0]
        return row_data

    def compute_totals(self) -> Totals:
        """Return the count, mean and sd of y."""
        return self.ungrouped.compute_totals()

    def compute_feature_means(self) -> Array:
        """Return the mean of each feature."""
        return self.ungrouped.compute_feature_means()

    def compute_feature_sds(self) -> Array:
        """Return the sd of each feature."""
        return self.ungrouped.compute_feature_sds()

    def count_rows(self) -> tuple[int, float]:
        """Return the number of rows, and their total weight."""
        return self.ungrouped.count_rows()
