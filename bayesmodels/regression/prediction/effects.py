"""Average marginal effects of a regression's columns on the expected outcome."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.distributions.arms import ArmDraws
from bayesmodels.regression.families.base import Family, RowData
from bayesmodels.regression.families.links import LOGIT
from bayesmodels.regression.inputs import Inputs
from bayesmodels.regression.prediction.effect_tables import Averages
from bayesmodels.regression.prediction.effect_totals import EffectTotals, create_totals
from bayesmodels.regression.prediction.perturbation import Perturbation
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.prediction.segments import Segments
from bayesmodels.regression.protocols import DesignStatistics
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.columns import normalize_level
from bayesmodels.tables.csr import to_dense
from bayesmodels.tables.design import Design
from bayesmodels.tables.expressions import Call, get_column_names, is_condition, walk_nodes
from bayesmodels.tables.labels import Levels, format_labels, format_suggestion, normalize_name

_LEVEL_BLOCK_ROWS = 8192
_OTHER_LABEL = "(any other label)"
_STEP_FUNCTIONS = (np.floor, np.ceil, np.round, np.rint, np.trunc, np.sign, np.floor_divide)


class _ColumnEffects(NamedTuple):
    """The names and the mean totals of one column's effects, and a note for the table's header."""

    names: list[Label]
    totals: Values
    note: str = ""


@dataclass(frozen=True)
class AverageEffects:
    """The expected outcome averaged over segments of rows, and how it changes with a column.

    Attributes
    ----------
    complete_row_data
        Returns the `row_data` of changed rows.
    statistics
        Those of the fitted rows.
    exposure_column
        The column that holds the exposure. If it is also a feature, its effect includes both roles.
    outcome
        The name of the expected outcome.
    """

    posterior: RegressionPosterior
    segments: Segments
    complete_row_data: Callable[[Inputs], RowData]
    statistics: DesignStatistics
    exposure_column: str | None
    outcome: str

    def average_predictions(self) -> Averages:
        """Return the expected outcome in each segment."""
        read_block, sum_means = self.inputs.read_block, self._totals.sum_means
        totals = self.segments.average(lambda rows, weights: sum_means(read_block(rows), weights))
        return self._label_totals(totals, None, None)

    def average_effects(self, columns: Label | list[Label] | None, comparison: str) -> Averages:
        """Return the effects of a column, of a list of them or, given None, of all."""
        settings.validate_choice(comparison, "comparison", ("difference", "ratio", "odds_ratio"))
        if comparison == "odds_ratio" and self.posterior.family.link is not LOGIT:
            raise ValueError(
                f'comparison="odds_ratio" needs a model of probabilities, and this one predicts '
                f'{self.outcome}. Use "ratio".'
            )
        selected: Any = self._list_columns() if columns is None else columns
        is_sequence = pd.api.types.is_list_like(selected) and not isinstance(selected, tuple)
        positions = list(map(self._find_position, selected if is_sequence else [selected]))
        if not positions:
            raise ValueError("column must name at least one column, or be None for all.")
        is_ratio = comparison != "difference"
        slopes = {} if is_ratio else self._average_feature_slopes(positions)
        effects = [slopes.get(j) or self._average_column(j, is_ratio=is_ratio) for j in positions]
        shapes = {name: total.shape[1:] for e in effects for name, total in e.totals.items()}
        stacked = {
            name: np.concatenate(
                [e.totals.get(name, np.zeros((len(e.names), *shape))) for e in effects]
            )
            for name, shape in shapes.items()
        }
        notes = ", ".join(dict.fromkeys(filter(None, (effect.note for effect in effects))))
        names = [name for effect in effects for name in effect.names]
        title = f"effect {notes.replace(', vs ', ', ')}".strip()
        index = pd.Index(names, name=title, tupleize_cols=False)
        return self._label_totals(stacked, comparison, index)

    def draw_arms(self, column: Label) -> ArmDraws:
        """Return the average outcome if every row had each level of a column."""
        position, table = self._find_position(column), self.inputs.table
        levels = self._get_levels(position) or list(self._find_two_values(position) or ())
        if len(levels) < 2:
            raise ValueError(
                f"{table.get_display_name(position)} must have two values, or be categorical with "
                f"two levels or more, to hold arms. For numeric codes, fit C({column})."
            )
        totals = self._average_pairs(self._create_perturbation(position), levels, is_ratio=True)
        pairs = self._totals.to_draws(totals)[:, 0]
        highs, lows = pairs[::2], pairs[1::2]
        # Pairs approximate the reference by different samples of the rows, so remove that error.
        factors = np.divide(lows[0], lows, out=np.ones(lows.shape), where=lows != 0)
        labels = Levels(tuple(map(normalize_level, levels)))
        observed = table.get_labels(position)
        indices = np.array([*labels.find_indices(observed.levels), -1])[observed.codes]
        sizes = np.bincount(indices + 1, self.segments.counts, len(levels) + 1)[1:]
        draws = np.concatenate([lows[:1], highs * factors])
        uses_median = self.posterior.family.link.uses_median
        return ArmDraws(labels.values, sizes, draws, self._classes, self.outcome, uses_median)

    def _label_totals(
        self, totals: Values, comparison: str | None, effects: pd.Index | None
    ) -> Averages:
        axes, link = (effects, self.segments.labels, self._classes), self.posterior.family.link
        return Averages(self._totals, totals, comparison, *axes, self.outcome, link.uses_median)

    @functools.cached_property
    def inputs(self) -> Inputs:
        """The rows, with all that the model needs of each."""
        inputs = self.segments.inputs
        return dataclasses.replace(inputs, row_data=self.complete_row_data(inputs))

    @functools.cached_property
    def _totals(self) -> EffectTotals:
        return create_totals(self.posterior, int(np.diff(self.segments.edges).max()))

    @property
    def _classes(self) -> pd.Index | None:
        if not self.posterior.family.class_count:
            return None
        classes = cast("GlmStatistics", self.statistics).classes
        return pd.Index(classes.values if classes else (), name="class", tupleize_cols=False)

    @functools.cached_property
    def _titles(self) -> list[Label]:
        return list(self.inputs.table.columns.get_display_names())

    @functools.cached_property
    def _boolean_positions(self) -> set[int]:
        dtypes = () if self.inputs.table.frame is None else self.inputs.table.frame.dtypes
        return {position for position, dtype in enumerate(dtypes) if dtype.kind == "b"}

    @functools.cached_property
    def _feature_indices(self) -> dict[Label, int]:
        """For each numeric column that is itself a feature, the index of that feature."""
        design = self.inputs.design
        columns = {term[0].name for term in design.terms if len(term) == 1 and term[0].is_column}
        return {
            feature.term: index
            for index, feature in enumerate(design.features)
            if feature.term in columns and not feature.is_indicator
        }

    def _list_columns(self) -> list[Label]:
        """Return all columns that have an effect: groups have none, nor has a single level."""
        design = self.inputs.design
        titles = [
            title
            for name, title in zip(
                design.columns.names, design.columns.get_display_names(), strict=True
            )
            if not design.is_group_column(name) and len(design.get_column_levels(name) or ()) != 1
        ]
        if not titles:
            raise ValueError("The model has no features, only an intercept.")
        return titles

    def _find_position(self, column: Label) -> int:
        columns = self.inputs.table.columns
        for names in (columns.names, self._titles):
            if normalize_name(column) in names:
                position = names.index(normalize_name(column))
                if self.inputs.design.is_group_column(columns.names[position]):
                    raise ValueError(f"{column!r} holds the groups; see group_effect in summary.")
                return position
        raise ValueError(
            f"column must be one of the model's: {format_labels(columns.get_display_names(), 10)}; "
            f"got {column!r}.{format_suggestion(column, columns.get_display_names())}"
        )

    def _is_exposure(self, position: int) -> bool:
        return self.inputs.table.columns.names[position] == normalize_name(self.exposure_column)

    def _get_levels(self, position: int) -> list[Label] | None:
        """Return a column's levels with the reference first, or None for a numeric column."""
        table, formula = self.inputs.table, self.inputs.design.formula
        levels = self.inputs.design.get_column_levels(name := table.columns.names[position])
        if levels is None and formula and table.is_text(position):
            compared = [label for column, label in formula.compared_labels if column == str(name)]
            levels = [_OTHER_LABEL, *compared] if compared else None
        return [False, True] if levels is None and position in self._boolean_positions else levels

    def _find_two_values(self, position: int) -> tuple[float, float] | None:
        """Return the values of a numeric column that has only two, between which is no slope."""
        table = self.inputs.table
        index = self._feature_indices.get(table.columns.names[position])
        if index is None:  # the statistics hold only its transforms, so use the passed rows
            values = np.unique(self._read_numbers(position))
            return (0.0, 1.0) if values.tolist() == [0, 1] else None
        if not isinstance(self.statistics, GlmStatistics):  # a linear slope is that difference
            return None
        x = to_dense(self.statistics.distinct.X[:, self.inputs.design.feature_indices[index]])
        if np.unique(x[:16]).size > 2:  # the rows are in random order, so a few usually decide
            return None
        low, high = x.min(), x.max()
        return (low, high) if low < high and ((x == low) | (x == high)).all() else None

    def _average_feature_slopes(self, positions: list[int]) -> dict[int, _ColumnEffects]:
        """Return the slopes of the columns that enter only as themselves, in one pass."""
        design, names = self.inputs.design, self.inputs.table.columns.names
        use_counts = Counter(column for feature in design.features for column in feature.columns)
        for slopes in design.formula.slopes if design.formula else ():
            use_counts.update(slopes.columns)
        selected = [
            position
            for position in sorted(set(positions) - self._boolean_positions)
            if not self.posterior.prior.splits
            and names[position] in self._feature_indices
            and use_counts[names[position]] == 1
            and not self._is_exposure(position)
            and not self._find_two_values(position)
        ]
        if not selected:
            return {}
        features = np.array([self._feature_indices[names[position]] for position in selected])
        read_block, sum_slopes = self.inputs.read_block, self._totals.sum_feature_slopes
        means = self.segments.average(
            lambda rows, weights: sum_slopes(read_block(rows), features, weights)
        )
        return {
            position: _ColumnEffects(
                [self._titles[position]], {n: v[[k]] for n, v in means.items()}
            )
            for k, position in enumerate(selected)
        }

    def _create_perturbation(self, position: int) -> Perturbation:
        is_exposure = self._is_exposure(position)
        return Perturbation(self.inputs, position, self.complete_row_data, is_exposure)

    def _read_numbers(self, position: int) -> Array:
        return self.inputs.table.create_dense_reader([position])(slice(0, self.inputs.row_count))[
            :, 0
        ]

    def _average_column(self, position: int, *, is_ratio: bool) -> _ColumnEffects:
        title, perturbation = self._titles[position], self._create_perturbation(position)
        if (levels := self._get_levels(position)) is not None:
            if len(levels) == 1:
                subject = self.inputs.table.get_display_name(position)
                raise ValueError(f"{subject} has one level only, so none to compare.")
            totals = self._average_pairs(perturbation, levels, is_ratio=is_ratio)
            return _ColumnEffects(
                [f"{title}={level}" for level in levels[1:]], totals, f"vs {title}={levels[0]}"
            )
        if values := self._find_two_values(position):
            totals = self._average_pairs(perturbation, list(values), is_ratio=is_ratio)
            if is_ratio:
                return _ColumnEffects([title], totals, f"{title}={values[1]:g} vs {values[0]:g}")
            return _ColumnEffects([title], {n: v / np.ptp(values) for n, v in totals.items()})
        if not is_ratio:
            return self._average_slope(perturbation, title)
        x = self._read_numbers(position)

        def sum_block(rows: slice, weights: Array) -> Values:
            high, low = (perturbation.build_block(rows, x[rows] + step) for step in (1, 0))
            return self._totals.sum_pairs([high], low, weights, is_ratio=True)

        return _ColumnEffects([title], self.segments.average(sum_block), "per unit")

    def _average_pairs(
        self, perturbation: Perturbation, levels: list[Label], *, is_ratio: bool
    ) -> Values:
        """Return each level's difference from the first or, for a ratio, both of their means."""
        column = self.inputs.table.columns.names[perturbation.position]
        is_shift = not perturbation.is_exposure and _is_additive(self.inputs.design, column)
        is_shortened = is_shift and self._totals.accepts_shifts
        is_sparse = self.inputs.design.is_sparse(self.inputs.table)

        def sum_block(rows: slice, weights: Array) -> Values:
            build_block = functools.partial(perturbation.build_block, rows, as_csr=is_sparse)
            reference, sum_pairs = build_block(levels[0]), self._totals.sum_pairs
            if is_shortened:
                first_row = slice(rows.start, rows.start + 1)
                build_block = functools.partial(perturbation.build_block, first_row)
                sum_pairs = self._totals.sum_shifts
            return sum_pairs(map(build_block, levels[1:]), reference, weights, is_ratio=is_ratio)

        if is_shift and self.posterior.family.is_linear and not is_ratio:
            return self.segments.repeat(sum_block(slice(0, 1), np.ones(1)))
        if is_shortened or is_sparse:  # each level costs a call for each block, whatever its width
            return self.segments.average(sum_block, _LEVEL_BLOCK_ROWS)
        return self.segments.average(sum_block)

    def _average_slope(self, perturbation: Perturbation, title: Label) -> _ColumnEffects:
        table, feature_sds = self.inputs.table, self.statistics.compute_feature_sds()
        x = self._read_numbers(perturbation.position)
        x_sd = np.std(np.nan_to_num(x)) or 0.01 * np.abs(np.nan_to_num(x)).max() or 1.0

        def sum_block(rows: slice, weights: Array) -> Values:
            high, low, steps = perturbation.find_steps(rows, x[rows], x_sd, feature_sds)
            if perturbation.is_exposure:
                return self._totals.sum_pairs([high], low, weights / (2 * steps), is_ratio=False)
            block = perturbation.build_block(rows, x[rows])
            return self._totals.sum_slopes(block, high, low, weights / (2 * steps))

        totals = self.segments.average(sum_block)
        column = table.columns.names[perturbation.position]
        factors = ", ".join(_find_step_factors(self.inputs.design, column))
        if factors and not any(total.any() for total in totals.values()):
            raise ValueError(
                f"The model depends on {title!r} through the step in {factors}, which has no slope."
                " Use contrast for the size of the step, or compare predictions at two values."
            )
        return _ColumnEffects([title], totals, f"without any step in {factors}" * bool(factors))


def _is_additive(design: Design, column: Label) -> bool:
    """Return whether `column` shares no term with another column, or with a group."""
    return (
        not (design.formula and str(column) in design.formula.group_columns)
        and all(len(f.columns) == 1 for f in design.features if str(column) in map(str, f.columns))
        and (design.zero is None or _is_additive(design.zero, column))
    )


def _find_step_factors(design: Design, column: Label) -> list[str]:
    """Return the names of the factors that apply a discontinuous function to this column."""
    factors = {factor.name: factor.node for term in design.terms for factor in term}
    return [
        name
        for name, root in factors.items()
        if any(
            str(column) in get_column_names(node)
            and (is_condition(node) or node.function in _STEP_FUNCTIONS)
            for node in walk_nodes(root)
            if isinstance(node, Call)
        )
    ]


def has_constant_effects(family: Family, design: Design) -> bool:
    """Return whether each column changes the mean by the same amount in every row."""
    varies_by_group = design.formula and not all(
        map(design.is_group_column, design.formula.group_columns)
    )
    return (
        family.is_linear
        and not varies_by_group
        and all(
            len(term) == 1 and (term[0].is_column or term[0].name in design.levels)
            for term in design.terms
        )
    )
