"""The mapping from a table to a regression's design matrix.

Without a formula, each column is a term.
"""

import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.coding import (
    FactorProduct,
    Term,
    find_factors_without_margin,
    generate_products,
)
from bayesmodels.tables.csr import is_worth_compressing
from bayesmodels.tables.design_matrix import DesignMatrix
from bayesmodels.tables.evaluation import create_finite_reader, is_boolean, read_factor_labels
from bayesmodels.tables.expressions import Factor, Lookup, get_column_names
from bayesmodels.tables.formula import Formula
from bayesmodels.tables.labels import Columns, Levels, format_labels, normalize_name
from bayesmodels.tables.rows import get_observed_levels
from bayesmodels.tables.table import Reader, Table

_MAX_SHOWN_REFERENCES = 4

type ColumnKey = tuple[tuple[Label, Label], ...]
"""For each factor of a design column: its name, and its level, its basis index or None."""


class Feature(NamedTuple):
    """A design column that has a coefficient.

    Attributes
    ----------
    name
        For example `x`, `g=a`, `x:g=a` or `poly(x, 2)[1]`.
    term
        For example `x`, `g`, `x:g` or `poly(x, 2)`.
    title
        The term without any `C()`.
    columns
        The table columns that it is computed from.
    is_indicator
        Whether it indicates a level or a combination of levels.
    """

    name: Label
    term: Label
    title: Label
    columns: tuple[Label, ...]
    is_indicator: bool


@dataclass(frozen=True)
class Design:
    """The mapping from a table's columns to design columns.

    Statistics keep a column for every level and combination, because a later chunk may introduce a
    new reference level. The model omits the references that other columns make redundant: without
    an intercept, the first categorical term keeps all its levels, which replace the intercept.
    """

    columns: Columns
    levels: dict[Label, Levels]
    """The levels of each categorical factor, keyed by its column name or its formula text."""
    intercept: bool
    """Whether the features are coded against an intercept, which omits every reference."""
    formula: Formula | None = None
    n_dropped: int = dataclasses.field(default=0, compare=False)
    """The number of rows that were dropped for a missing value."""
    absent_labels: tuple[tuple[Label, Label], ...] = dataclasses.field(default=(), compare=False)
    """The column and label of each comparison such as `g == "a"` that no row has matched."""
    zero: Design | None = None
    """The design of `zero_formula`, which predicts whether y is 0 from the same table."""
    limit: dataclasses.InitVar[limits.Limit] = limits.GLM_MAP_COLUMNS
    """The model's limit on `width`. The default is the highest of any model."""

    def __post_init__(self, limit: limits.Limit) -> None:
        if self.formula and (unknown := {*self.formula.columns} - {*map(str, self.columns.names)}):
            raise ValueError(f"The formula names {format_labels(unknown)}, which is not a column.")
        cause, advice = "The formula" if self.formula else "X", "Choose fewer columns."
        if self.levels:
            name = max(self.levels, key=lambda name: len(self.levels[name]))
            cause += f", whose column {name!r} has {len(self.levels[name]):,} levels,"
            advice = "Drop that column if it is an identifier, or group its rare levels."
        limit.enforce(self.width, cause, advice)

    @classmethod
    def from_table(
        cls,
        table: Table,
        *,
        intercept: bool = True,
        formula: Formula | None = None,
        n_dropped: int = 0,
        previous: Design | None = None,
        zero_formula: Formula | None = None,
        limit: limits.Limit = limits.DESIGN_COLUMNS,
    ) -> Design:
        """Create the design from the levels in `table`. `formula` must already be learned.

        If `previous` is equal to the result, it is returned instead, with its cached properties.
        """
        columns, levels = table.columns, {}
        if formula is not None:
            formula.validate_references()
            used_names = {*formula.columns, *(zero_formula.columns if zero_formula else ())}
            columns = Columns(
                tuple(name for name in columns.names if str(name) in used_names), True
            )
        intercept = bool(intercept) and (formula is None or formula.intercept)
        terms = _get_terms(columns, formula) if formula or table.matrix is None else []
        if formula and not (terms or intercept or formula.group_terms):
            raise ValueError(
                f"The formula {formula.text!r} has no term and no intercept, so there is nothing "
                "to fit. For an intercept alone, use 'y ~ 1' with fit_intercept=True."
            )
        # Coded as 0 and 1, a boolean without its marginal term would fix the False rows at zero.
        without_margin_names = find_factors_without_margin(terms, intercept) if formula else set()
        for factor in _get_factors(terms):
            if (
                factor.coding
                or (factor.name in without_margin_names and is_boolean(factor, table))
                or (factor.is_column and table.is_text(table.get_position(factor.name)))
            ):
                column, display_name = read_factor_labels(factor, table)
                min(limit, limits.DESIGN_COLUMNS).enforce(
                    int(np.count_nonzero(np.bincount(column.codes[column.codes >= 0]))),
                    f"{display_name}, with an indicator for each level,",
                    "Drop it if it is an identifier, or group its rare levels.",
                )
                levels[factor.name] = get_observed_levels(column, display_name)[0]
        absent = formula.find_absent_labels(table) if formula else ()
        zero = cls.from_table(table, formula=zero_formula) if zero_formula else None
        fields = columns, levels, intercept, formula, n_dropped, absent, zero
        if previous and fields == tuple(getattr(previous, f.name) for f in dataclasses.fields(cls)):
            return previous
        return cls(*fields, limit)

    @property
    def is_plain(self) -> bool:
        """Whether the features are the table's columns, so that no term need be built for each."""
        return self.formula is None and not self.levels

    @property
    def width(self) -> int:
        """The number of columns of the statistics, reference levels included."""
        return len(self.columns.names) if self.is_plain else self._starts[-1]

    @functools.cached_property
    def terms(self) -> list[Term]:
        """The terms other than the intercept."""
        return _get_terms(self.columns, self.formula)

    @functools.cached_property
    def _products(self) -> list[FactorProduct]:
        bases = [f.name for f in _get_factors(self.terms) if f.basis and f.basis.spans_intercept]
        return list(generate_products(self.terms, {*self.levels, *bases}, self.intercept))

    def _get_components(self, factor: Factor) -> Sequence[Label]:
        """Return the levels or basis indices that distinguish a factor's columns."""
        if factor.name in self.levels:
            return self.levels[factor.name].values
        return range(1, factor.basis.width + 1) if factor.basis else (None,)

    @functools.cached_property
    def _starts(self) -> list[int]:
        """The index of each product's first column, followed by the total column count."""
        widths = (
            math.prod(len(self._get_components(f)) for f in p.factors) for p in self._products
        )
        return [0, *itertools.accumulate(widths)]

    def _get_keys(self, product: FactorProduct) -> list[ColumnKey]:
        """Return the keys of a product's columns. The first factor varies fastest, as in R."""
        choices = [
            [(f.name, component) for component in self._get_components(f)]
            for f in product.factors[::-1]
        ]
        return [key[::-1] for key in itertools.product(*choices)]

    @functools.cached_property
    def keys(self) -> list[ColumnKey]:
        """The key of each column of the statistics, reference levels included."""
        return [key for product in self._products for key in self._get_keys(product)]

    @property
    def formulas(self) -> list[Formula]:
        """The formula and that of the zero part, as far as there are any."""
        return [part.formula for part in (self, self.zero) if part and part.formula]

    @property
    def formula_columns(self) -> list[str]:
        """The columns that the right sides of the formulas read, in their order."""
        return list(dict.fromkeys(name for formula in self.formulas for name in formula.columns))

    @property
    def has_level_means(self) -> bool:
        """Whether one term's levels replace the intercept."""
        return not (self.intercept or self.is_plain) and any(
            all(factor.name in self.levels for factor in term) for term in self.terms
        )

    def _get_reference(self, factor: Factor) -> Label:
        if factor.coding is None or factor.coding.reference is None:
            return self._get_components(factor)[0]
        levels = self.levels[factor.name]
        if (index := levels.find_indices([factor.coding.reference])[0]) < 0:
            raise ValueError(
                f"No fitted row has the reference level of {factor.name}. The levels are "
                f"{format_labels(levels.values)}."
            )
        return levels.values[index]

    def describe_references(self) -> str:
        """Name the first few reference levels, as in "vs g=a"; empty if there are none."""
        contrasted = (f for p in self._products for f in p.factors if f.name in p.contrasted)
        titles = dict.fromkeys(
            str(self._format_title(factor, self._get_reference(factor)))
            for factor in contrasted
            if factor.name in self.levels
        )
        shown = [*titles][:_MAX_SHOWN_REFERENCES] + ["..."] * (len(titles) > _MAX_SHOWN_REFERENCES)
        return f"vs {', '.join(shown)}" if shown else ""

    @functools.cached_property
    def _used_columns(self) -> list[tuple[int, FactorProduct]]:
        used = []
        for product, (start, end) in zip(
            self._products, itertools.pairwise(self._starts), strict=True
        ):
            contrasted = (f for f in product.factors if f.name in product.contrasted)
            references = {(factor.name, self._get_reference(factor)) for factor in contrasted}
            used += [(j, product) for j in range(start, end) if references.isdisjoint(self.keys[j])]
        return used

    @functools.cached_property
    def feature_indices(self) -> Array:
        """The indices in `keys` of the model's features."""
        if self.is_plain:
            return np.arange(self.width)
        return np.array([position for position, _ in self._used_columns], dtype=int)

    def _format_title(self, factor: Factor, component: Label) -> Label:
        if factor.name in self.levels:
            return f"{factor.title}={component}"
        return factor.title if component is None else f"{factor.title}[{component}]"

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The model's features, in the order of its coefficients."""
        features = []
        for position, (term, factors, _) in self._used_columns:
            components = [component for _, component in self.keys[position]]
            columns = (column for factor in factors for column in get_column_names(factor.node))
            features.append(
                Feature(
                    _join_names(list(map(self._format_title, factors, components, strict=True))),
                    _join_names([factor.name for factor in term]),
                    _join_names([factor.title for factor in term]),
                    tuple(dict.fromkeys(columns)),
                    all(factor.name in self.levels for factor in factors),
                )
            )
        if self.formula:
            for name, count in Counter(feature.name for feature in features).items():
                if count > 1:
                    raise ValueError(f"Two of the formula's terms give {name!r}. Remove one.")
        return features

    def get_feature_names(self) -> list[Label]:
        """Return the feature names: `column`, `column=level`, or several joined by colons."""
        if self.is_plain:
            return self.columns.get_display_names()
        return [feature.name for feature in self.features]

    def get_term_names(self) -> list[Label]:
        """Return the term names: a column name, or the factors' text joined by colons."""
        return [_join_names([factor.name for factor in term]) for term in self.terms]

    @property
    def lacks_features(self) -> bool:
        """Whether there are terms but each has only one level. False for `y ~ 1`."""
        return not self.feature_indices.size and bool(self.terms)

    def validate_compared_labels(self) -> None:
        """Raise if the formula compares a column with a label that no row holds."""
        for column, label in self.absent_labels:
            raise ValueError(
                f"The formula compares column {column!r} with {label!r}, which no row holds. Check "
                "its spelling. If it is right, remove it, or list it in a categorical dtype."
            )

    def is_group_column(self, column: Label) -> bool:
        """Return whether `column` defines the groups of a group term, and is in no other term."""
        formula, name = self.formula, str(normalize_name(column))
        if not formula or Lookup(name) not in (
            formula.factors[f].node for f in formula.grouping_factors
        ):
            return False
        return not any(name in feature.columns for feature in self.features)

    @functools.cached_property
    def _categorical_factors(self) -> list[Factor]:
        factors = _get_factors(self.terms) if self.levels else []
        return [factor for factor in factors if factor.name in self.levels]

    def get_column_levels(self, column: Label) -> list[Label] | None:
        """Return a column's levels with the reference first, or None for a numeric column."""
        for factor in self._categorical_factors:
            if factor.node in (Lookup(column), Lookup(str(column))):
                return list(
                    dict.fromkeys([self._get_reference(factor), *self._get_components(factor)])
                )
        return self.zero.get_column_levels(column) if self.zero else None

    def get_known_level_mask(self, table: Table) -> Array:
        """Return the mask of the rows with no unseen level. A missing value is not unseen."""
        is_known = np.ones(table.row_count, dtype=bool)
        if self.zero:
            is_known = self.zero.get_known_level_mask(table)
        for factor in self._categorical_factors:
            column = read_factor_labels(factor, table)[0]
            indices = self.levels[factor.name].find_indices(column.levels)
            is_known &= np.array([*indices, 0])[column.codes] >= 0
        return is_known

    def union(self, other: Design, limit: limits.Limit = limits.DESIGN_COLUMNS) -> Design:
        """Return a design with the levels of both designs, whose `width` is within `limit`."""
        n_dropped = self.n_dropped + other.n_dropped
        absent = tuple(pair for pair in self.absent_labels if pair in other.absent_labels)
        diagnostics: dict[str, Any] = {"n_dropped": n_dropped, "absent_labels": absent}
        if self == other:
            is_same = not other.n_dropped and absent == self.absent_labels
            return self if is_same else dataclasses.replace(self, **diagnostics)
        self.columns.validate_same_names(other.columns)
        for name in self.levels.keys() ^ other.levels.keys():
            raise ValueError(
                f"Column {name!r} holds numbers in some rows and text or categories in others, so "
                "the column kinds differ. Give it one dtype throughout."
            )
        merged = {n: v.union(other.levels[n], f"Column {n!r}") for n, v in self.levels.items()}
        intercept = self.intercept or other.intercept  # an omitted reference stays omitted
        zero = self.zero and other.zero and self.zero.union(other.zero)
        return dataclasses.replace(
            self, levels=merged, intercept=intercept, zero=zero, limit=limit, **diagnostics
        )

    def get_indices_in(self, union: Design) -> list[int]:
        """Return the index of each of `keys` in `union`, a design that contains this one."""
        if self == union:
            return list(range(self.width))
        position = {frozenset(key): index for index, key in enumerate(union.keys)}
        renamed = {  # a level read as a number here may be text there
            (name, level): (name, union.levels[name].values[index])
            for name, levels in self.levels.items()
            for level, index in zip(
                levels.values, union.levels[name].find_indices(levels.values), strict=True
            )
        }
        return [
            position[frozenset(renamed.get(component, component) for component in key)]
            for key in self.keys
        ]

    @functools.cached_property
    def _matrix(self) -> DesignMatrix:
        return DesignMatrix([p.factors for p in self._products], self._starts, self.levels)

    def estimate_row_size(self, table: Table) -> float:
        """Return about how many entries a row of the design matrix has in CSR format."""
        if self.is_plain:
            return table.estimate_row_size(self.columns.names)
        return sum(
            math.prod(len(self._get_components(f)) for f in p.factors if f.name not in self.levels)
            for p in self._products
        )

    def is_sparse(self, table: Table) -> bool:
        """Return whether the design matrix of `table` is known to be mostly zeros."""
        return is_worth_compressing(self.estimate_row_size(table), self.width)

    def create_reader(
        self, table: Table, *, references: bool = False, as_csr: bool = False
    ) -> Reader:
        """Create a reader of finite design matrix blocks, with reference columns on request."""
        if self.is_plain and self.width and self.columns.names == table.columns.names:
            return create_finite_reader(table, range(self.width), as_csr=as_csr)
        read = self._matrix.create_reader(table, as_csr=as_csr)
        if references or self.feature_indices.size == self.width:
            return read
        return lambda rows: read(rows)[:, self.feature_indices]


def _get_terms(columns: Columns, formula: Formula | None) -> list[Term]:
    if formula is not None:
        return [tuple(formula.factors[text] for text in term) for term in formula.terms]
    named = zip(columns.names, columns.get_display_names(), strict=True)
    return [(Factor(name, title, Lookup(name)),) for name, title in named]


def _get_factors(terms: list[Term]) -> list[Factor]:
    return list({factor.name: factor for term in terms for factor in term}.values())


def _join_names(names: list[Label]) -> Label:
    return names[0] if len(names) == 1 else ":".join(map(str, names))
