"""The group terms of fitted rows: their groups, their varying columns and their variables."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.groups.covariance import CovariancePrior
from bayesmodels.regression.groups.design import GroupDesign, create_groupings, multiply_roots
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import LABEL_DIM
from bayesmodels.tables.table import Table


class VaryingColumn(NamedTuple):
    """A column whose effect varies by group: a feature of a term, or else its intercept."""

    grouping: int
    term: int
    feature: int | None
    name: str


def _number_combinations(codes: list[Array]) -> Array:
    """Return each row's rank among the distinct combinations of the codes."""
    numbers = np.zeros(codes[0].size, int)
    for column in codes:
        ranks = np.unique(column, return_inverse=True)[1]
        numbers = np.unique(numbers * (ranks.max() + 1) + ranks, return_inverse=True)[1]
    return numbers


class GroupTerms:
    """Terms that share their groups form one grouping.

    Attributes
    ----------
    names
        The name of each grouping, such as "a:b", in the order of the formula.
    columns
        The varying columns, by grouping.
    mixing
        The matrix that maps the linear predictors' effects to those of `group_effect`.
    codes, z
        The group of each distinct row in each grouping, and its value in each varying column.
    """

    def __init__(self, statistics: GlmStatistics, family: Family) -> None:
        assert statistics.groups is not None and statistics.design.formula is not None
        self._source, self._formula = statistics.groups, statistics.design.formula
        terms, self._classes = self._formula.group_terms, statistics.classes
        self.mixing = family.mixing
        keys = [frozenset(term.grouping) for term in terms]
        distinct = list(dict.fromkeys(keys))
        self._factors = [terms[keys.index(key)].grouping for key in distinct]
        self.names = [":".join(self._formula.factors[f].title for f in fs) for fs in self._factors]
        self.columns = sorted(
            (
                VaryingColumn(distinct.index(keys[index]), index, feature, str(name))
                for index, design in enumerate(self._source.slopes)
                for feature, name in [(None, "intercept")] * design.intercept
                + [*enumerate(design.get_feature_names())]
            ),
            key=lambda column: column.grouping,
        )
        features, levels = self._source.split(statistics.group_cells)
        self.z = self._stack_z(features)
        self.codes = np.column_stack(
            [_number_combinations([levels[f] for f in factors]) for factors in self._factors]
        )
        firsts = [np.unique(codes, return_index=True)[1] for codes in self.codes.T]
        self._members = [
            [levels[f][first] for f in factors]
            for factors, first in zip(self._factors, firsts, strict=True)
        ]
        widths = np.bincount([column.grouping for column in self.columns]).tolist()
        self.groupings = create_groupings(
            widths, [first.size for first in firsts], len(self.mixing)
        )
        self._validate_size(len(self.mixing) * statistics.design.feature_indices.size)

    def _validate_size(self, feature_count: int) -> None:
        *others, largest = sorted(g.effects.stop - g.effects.start for g in self.groupings)
        cause, advice = "The formula", "Choose fewer group terms or slopes, or fit fewer groups."
        limits.VARYING_COLUMNS.enforce(len(self.mixing) * len(self.columns), cause, advice)
        limits.GROUP_EFFECTS.enforce(largest + sum(others), cause, advice)
        limits.DENSE_EFFECTS.enforce(sum(others), cause, advice)
        limits.COUPLING_CELLS.enforce(largest * (sum(others) + feature_count), cause, advice)

    def _stack_z(self, features: list[Array]) -> Array:
        z = np.ones((len(features[0]), len(self.columns)))
        for index, column in enumerate(self.columns):
            if column.feature is not None:
                z[:, index] = features[column.term][:, column.feature]
        return z

    def read_row_data(self, table: Table) -> Values:
        """Read `group` and `z`, like `codes` and `z`. Each new group has its own negative code."""
        features, levels = self._source.read(self._formula, table)
        codes = np.empty((table.row_count, len(self.names)), int)
        for index, (factors, members) in enumerate(zip(self._factors, self._members, strict=True)):
            pairs = zip(members, (levels[f] for f in factors), strict=True)
            numbers, count = _number_combinations([np.append(*p) for p in pairs]), members[0].size
            lookup = -1 - np.arange(numbers.max() + 1)
            lookup[numbers[:count]] = np.arange(count)
            codes[:, index] = lookup[numbers[count:]]
        return {"group": codes, "z": self._stack_z(features)}

    def get_labels(self, grouping: int) -> list[Label]:
        """Return the label of each group: a level, or the levels of `a:b` joined by colons."""
        pairs = zip(self._factors[grouping], self._members[grouping], strict=True)
        parts = [self._source.get_labels(*pair) for pair in pairs]
        if len(parts) == 1:
            return parts[0]
        return [":".join(map(str, levels)) for levels in zip(*parts, strict=True)]

    @functools.cached_property
    def blocks(self) -> Array:
        """For each column, the first column that it is correlated with, or else itself."""
        terms = [column.term for column in self.columns]
        is_correlated = [self._formula.group_terms[term].is_correlated for term in terms]
        return np.where(is_correlated, list(map(terms.index, terms)), np.arange(len(terms)))

    def create_prior(self, setting: object, unit: float, weights: Array) -> CovariancePrior:
        """Create the prior from `group_prior`. `unit` is a typical difference between two η."""
        is_intercept = np.array([column.feature is None for column in self.columns])
        means = np.average(self.z, axis=0, weights=weights)
        origin = means * (is_intercept[self.blocks] & ~is_intercept)
        sizes = np.hypot.reduce(np.abs(self.z - origin) * np.sqrt(weights / weights.sum())[:, None])
        return CovariancePrior.from_setting(setting, unit, sizes, origin, self.blocks)

    def create_design(self, origin: Array) -> GroupDesign:
        """Return the design of the fitted rows, with z measured from `origin`."""
        return GroupDesign.from_codes(self.groupings, self.codes, self.z - origin)

    @property
    def _is_one_term(self) -> bool:
        return not self.blocks.any() and len(self.mixing) == 1

    @functools.cached_property
    def order(self) -> Array:
        """The index in the solver's vector of each `group_effect` (rows) of each predictor."""
        indices = np.arange(max(grouping.effects.stop for grouping in self.groupings))
        if self._is_one_term:
            return self.groupings[0].select(indices).T.reshape(-1, 1)
        parts = [indices[g.effects].reshape(len(self.mixing), -1) for g in self.groupings]
        return np.hstack(parts).T

    @property
    def _is_scalar(self) -> bool:
        return [column.feature for column in self.columns] == [None] and self._is_one_term

    @functools.cached_property
    def layout(self) -> Layout:
        """The variables of the terms, and the further ones that PyMC's model samples."""
        names = [column.name for column in self.columns]
        row_indices, column_indices = np.nonzero(np.triu(self.blocks[:, None] == self.blocks, 1))[
            ::-1
        ]
        pairs = [
            f"{names[j]}, {names[i]}" for i, j in zip(row_indices, column_indices, strict=True)
        ]
        coords: dict[str, Sequence[Label]]
        if self._is_one_term:
            coords = {LABEL_DIM: self.get_labels(0), "term": names, "effect": names}
            effect_dims = (LABEL_DIM, "effect")[: 2 - self._is_scalar]
        else:
            groups = [self.names[column.grouping] for column in self.columns]
            suffixes = ["" if c.feature is None else f": {c.name}" for c in self.columns]
            labels = [self.get_labels(index) for index in range(len(self.names))]
            effects = [
                f"{group}={label}{suffix}"
                for column, group, suffix in zip(self.columns, groups, suffixes, strict=True)
                for label in labels[column.grouping]
            ]
            coords = {
                "term": list(map(str.__add__, groups, suffixes, strict=True)),
                "effect": effects,
            }
            pairs = [f"{groups[i]}: {pair}" for i, pair in zip(row_indices, pairs, strict=True)]
            effect_dims = ("effect",)
        if self._classes and len(self.mixing) > 1:
            coords[LABEL_DIM], effect_dims = self._classes.values[1:], ("effect", LABEL_DIM)
        dims = {"group_sd": () if self._is_scalar else ("term",)}
        free: dict[str, tuple[str, ...]] = {"standardized_effect": ("effect_index",)}
        if pairs:
            coords["pair"] = pairs
            dims["group_correlation"] = () if self._is_one_term and len(pairs) == 1 else ("pair",)
            free |= {"centred_group_sd": ("term",), "unit_partial_correlation": ("pair",)}
        arrays = {dim: build_coordinate(values) for dim, values in coords.items()}
        arrays["effect_index"] = np.arange(self.order.size)
        return Layout(dims | {"group_effect": effect_dims}, arrays, free_dims=free)

    def to_variables(self, prior: CovariancePrior, roots: Array, standardized: Array) -> Values:
        """Return the variables of `layout.dims`, for draws on the first axis."""
        sds, correlations = prior.describe_roots(roots)
        effects = multiply_roots(self.groupings, prior.shift @ roots, standardized)
        effects = np.einsum("sep,cp->sec", effects[:, self.order], self.mixing)
        values = {"group_sd": sds, "group_correlation": correlations, "group_effect": effects}
        return {
            name: values[name].reshape(len(roots), *self.layout.get_shape(name))
            for name in self.layout.dims
        }

    def to_solver_effects(self, effects: Array) -> Array:
        """Convert draws of `group_effect` to the solver's order, with the axes (effect, draw)."""
        result, draws = (
            np.empty((self.order.size, len(effects))),
            effects.reshape(-1, *self.order.shape),
        )
        result[self.order] = np.einsum("pc,sec->eps", np.linalg.inv(self.mixing), draws)
        return result

    def to_free_variables(
        self, prior: CovariancePrior, roots: Array, standardized: Array
    ) -> Values:
        """Return the variables of `layout.free_dims`."""
        values = {"standardized_effect": standardized}
        if prior.shapes.size:
            sds, partials = prior.split_roots(roots)
            values |= {"centred_group_sd": sds, "unit_partial_correlation": (1 + partials) / 2}
        return values

    @staticmethod
    def read_scales(prior: CovariancePrior, values: Values) -> tuple[Array, Array]:
        """Return the sds and the partial correlations at the origin, a row for each draw."""
        width, pair_count = prior.scales.size, prior.shapes.size
        sds = values.get("centred_group_sd", values["group_sd"]).reshape(-1, width)
        if not pair_count:
            return sds, sds[:, :0]
        if "centred_group_sd" in values:  # PyMC's free variables have lost no precision
            return sds, 2 * values["unit_partial_correlation"].reshape(-1, pair_count) - 1
        return prior.invert_description(sds, values["group_correlation"].reshape(-1, pair_count))
