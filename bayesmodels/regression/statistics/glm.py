"""The statistics of a generalized linear model: its distinct rows, under a design."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayesmodels.core.statistics_sum import Schema
from bayesmodels.core.target import Totals, compute_count_scale
from bayesmodels.regression.families.base import Family, Outcomes
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.statistics.distinct_rows import DistinctRows
from bayesmodels.regression.statistics.groups import GroupColumns
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import stack_columns, to_dense
from bayesmodels.tables.design import Design
from bayesmodels.tables.labels import Levels

_ADVICE = (
    "Without group terms, fit and fit_partitions take any number of rows. Or round or bin the "
    "columns, so that more rows are equal."
)


def list_design_parts(design: Design) -> list[Design]:
    """Return the design of the main terms, and that of any zero part."""
    return [design, design.zero] if design.zero else [design]


def count_columns(design: Design) -> int:
    """Count the columns of all parts of the design, reference indicators included."""
    return sum(part.width for part in list_design_parts(design))


def _expand_columns(X: Matrix) -> Array:
    cause = "This method, which needs the sparse columns as a dense array,"
    limits.GLM_CELLS.enforce(X.shape[0] * X.shape[1], cause, "Choose fewer rows or columns.")
    return to_dense(X)


def merge_rows(parts: list[DistinctRows]) -> DistinctRows:
    """Merge the distinct rows of the parts, or raise a LimitError if they are too many."""
    distinct = parts[0] if len(parts) == 1 else DistinctRows.concatenate(parts)
    limits.GLM_ROWS.enforce(len(distinct.rows), "This regression", _ADVICE)
    limits.GLM_CELLS.enforce(distinct.X.size, "This regression", _ADVICE)
    return distinct


@dataclass(frozen=True)
class GlmStatistics:
    """The distinct rows of all the design's columns, reference indicators included.

    `distinct.rows` has those of any zero design and of any `groups` next, then y, then the row
    argument or else 1.

    Attributes
    ----------
    n_rows
        The number of informative rows, before duplicates were merged.
    has_sizes
        Whether they came with a row argument, such as trials or exposure.
    classes
        The labels whose indices y holds, or None if y is a number.
    seed
        The seed of the posterior's draws.
    is_sample
        Whether `distinct` is only a weighted sample of the rows, with their posterior.
    """

    design: Design
    distinct: DistinctRows
    n_rows: int
    has_sizes: bool
    classes: Levels | None
    seed: int
    groups: GroupColumns | None = None
    is_sample: bool = False

    def __post_init__(self) -> None:
        width = count_columns(self.design) + (self.groups.width if self.groups else 0)
        if self.distinct.X.shape[1] != width:
            raise ValueError("The statistics do not match the columns.")

    def align_rows(
        self, design: Design, classes: Levels | None, groups: GroupColumns | None
    ) -> DistinctRows:
        """Return the rows under a design, classes and groups that include their own."""
        indices = self.design.get_indices_in(design)
        if self.design.zero and design.zero:
            indices += [design.width + k for k in self.design.zero.get_indices_in(design.zero)]
        aligned, width = self.distinct, count_columns(design)
        if self.groups and groups:
            parts = aligned.X[:, : len(indices)], self.groups.align(self.group_cells, groups)
            aligned = aligned.replace_columns(stack_columns(parts))
            indices, width = [*indices, *range(width, width + groups.width)], width + groups.width
        aligned = aligned.insert_columns(indices, width)
        if classes is None or self.classes is None or classes == self.classes:
            return aligned
        rows = aligned.rows.copy()
        rows[:, -2] = np.array(classes.find_indices(self.classes.values))[rows[:, -2].astype(int)]
        return dataclasses.replace(aligned, rows=rows)

    def __add__(self, other: GlmStatistics) -> GlmStatistics:
        if self.is_sample or other.is_sample:
            raise ValueError(
                "A model of more rows than it can keep cannot take more by partial_fit or merge. "
                "Fit all the rows again, by fit or fit_partitions."
            )
        if self.has_sizes != other.has_sizes:
            raise ValueError("Some rows came with trials or exposure, and others without.")
        design, classes = self.design.union(other.design, limits.GLM_MAP_COLUMNS), self.classes
        if classes is not None and other.classes is not None:
            classes = classes.union(other.classes, "y")
        groups = self.groups and other.groups and self.groups.union(other.groups)
        distinct = merge_rows([part.align_rows(design, classes, groups) for part in (self, other)])
        row_count = self.n_rows + other.n_rows
        return dataclasses.replace(
            other,
            design=design,
            distinct=distinct,
            n_rows=row_count,
            classes=classes,
            groups=groups,
        )

    @property
    def entry_count(self) -> int:
        """The number of distinct rows."""
        return self.distinct.weights.size

    def extract_schema(self) -> Schema[Self]:
        """Return these statistics without any row or group, and the labels of the groups."""
        distinct = DistinctRows(np.empty((0, self.distinct.X.shape[1] + 2)), np.empty(0))
        groups, labels = self.groups, self.groups.levels if self.groups else {}
        groups = groups and dataclasses.replace(
            groups,
            levels=dict.fromkeys(labels, Levels(())),
            spellings={name: {} for name in labels},
        )
        statistics = dataclasses.replace(self, distinct=distinct, groups=groups)
        max_rows = min(limits.GLM_ROWS.maximum, limits.GLM_CELLS.maximum / distinct.rows.shape[1])
        return Schema(statistics, labels, max_rows)

    def matches(self, other: GlmStatistics) -> bool:
        """Return whether both could come from the same rows, up to a Pipeline's rounding."""
        if self.design.levels.keys() != other.design.levels.keys():
            return False
        design = self.design.union(other.design, limits.GLM_MAP_COLUMNS)
        if not count_columns(design) == count_columns(self.design) == count_columns(other.design):
            return False

        groups = self.groups and other.groups and self.groups.union(other.groups)

        def sum_products(statistics: GlmStatistics) -> tuple[Array, Array]:
            aligned = statistics.align_rows(design, self.classes, groups)
            factors = aligned.weights * [np.ones(len(aligned.rows)), *aligned.rows[:, -2:].T]
            rows = stack_columns([aligned.X, aligned.rows[:, -2:]])
            return factors @ rows, np.abs(factors) @ abs(rows)

        (left, scale), (right, _) = sum_products(self), sum_products(other)
        return bool((np.abs(left - right) <= 1e-10 * scale).all())

    @property
    def features(self) -> Array:
        """The distinct rows of the model's features, as a dense array."""
        return _expand_columns(self._select_features(self.design, 0))

    def _select_features(self, part: Design, start: int) -> Matrix:
        X, used = self.distinct.X, part.feature_indices
        if used.size < part.width:
            return X[:, start + used]
        return X if used.size == X.shape[1] else X[:, start : start + used.size]

    @property
    def compact_block(self) -> Block:
        """The distinct rows of the features of every linear predictor, as CSR if so stored."""
        features = self._select_features(self.design, 0)
        if not (zero := self.design.zero):
            return Block(features, {})
        return Block(features, {"zero_design": self._select_features(zero, self.design.width)})

    @property
    def block(self) -> Block:
        """`compact_block`, with dense arrays."""
        features, row_data = self.compact_block
        return Block(
            _expand_columns(features), {k: _expand_columns(v) for k, v in row_data.items()}
        )

    def count_coefficients(self, family: Family) -> int:
        """Count the coefficients of the main terms, for each class if `family` has several."""
        return self.design.feature_indices.size * family.mean_multipliers.size

    @property
    def group_cells(self) -> Array:
        """The distinct rows of the columns of `groups`."""
        return to_dense(self.distinct.X[:, count_columns(self.design) :])

    @property
    def has_zeros(self) -> bool:
        """Whether any y is 0."""
        return not self.distinct.rows[:, -2].all()

    @property
    def zero_statistics(self) -> GlmStatistics:
        """The statistics of a logistic regression of whether y is 0, on the zero part's terms."""
        rows, design = self.distinct.rows, self.design.zero or self.design
        end = count_columns(self.design)
        X = self.distinct.X[:, end - design.width : end]
        outcomes = np.column_stack([rows[:, -2] == 0, np.ones(len(rows))])
        distinct = (
            DistinctRows(outcomes, self.distinct.weights.copy()).replace_columns(X).deduplicate()
        )
        return GlmStatistics(design, distinct, self.n_rows, False, None, self.seed)

    @functools.cached_property
    def _outcome_columns(self) -> Array:
        return self.distinct.rows[:, -2:].T.copy()

    def get_outcomes(self, family: Family) -> Outcomes:
        """Return the response, the row argument and the weight of each distinct row."""
        y, sizes = self._outcome_columns
        row_data = dict.fromkeys(family.row_arguments * self.has_sizes, sizes)
        return Outcomes(y, row_data, self.distinct.weights)

    @functools.cached_property
    def scatter(self) -> Scatter:
        """The scatter of the features and y."""
        X, y, weights = self.compact_block.design, self.distinct.rows[:, -2], self.distinct.weights
        if sparse.issparse(X):
            return Scatter.from_csr(X, y, weights)
        return Scatter.from_blocks(X.__getitem__, X.shape[1], y, weights)

    def compute_totals(self) -> Totals:
        """Return the count of each class, or else the count, mean and sd of y."""
        y, weights = self.distinct.rows[:, -2], self.distinct.weights
        if self.classes is None:
            mean = np.average(y, weights=weights)
            sd = np.sqrt(np.average((y - mean) ** 2, weights=weights))
            return Totals.from_moments(weights.sum(), mean, sd)
        counts = np.bincount(y.astype(int), weights, len(self.classes))
        seen = itertools.compress(self.classes.values, counts)
        labels = list(Levels.from_values(seen, "y", declared=True).values)  # in sorted order
        counts = counts[self.classes.find_indices(labels)]
        return Totals(("classes", labels), counts, compute_count_scale(counts.sum()))

    def list_empty_classes(self) -> list[Label]:
        """Return the classes that no row holds."""
        labels = self.classes.values if self.classes else ()
        is_empty = ~np.isin(np.arange(len(labels)), self.distinct.rows[:, -2])
        return list(itertools.compress(labels, is_empty))

    def compute_feature_means(self) -> Array:
        """Return the mean of each feature."""
        return self.distinct.weights @ self.compact_block.design / self.distinct.weights.sum()

    def compute_feature_sds(self) -> Array:
        """Return the sd of each feature."""
        X, weights = self.compact_block.design, self.distinct.weights / self.distinct.weights.sum()
        if not sparse.issparse(X):
            return self.scatter.compute_sds(centered=True)[:-1]
        means, entries = weights @ X, sparse.coo_array(X)
        squares = weights[entries.row] * (entries.data - means[entries.col]) ** 2
        zero_fractions = np.maximum(
            1 - np.bincount(entries.col, weights[entries.row], means.size), 0
        )
        return np.sqrt(np.bincount(entries.col, squares, means.size) + zero_fractions * means**2)

    def count_rows(self) -> tuple[int, float]:
        """Return the number of rows, and their total weight."""
        return self.n_rows, float(self.distinct.weights.sum())
