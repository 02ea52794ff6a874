"""The base class of models whose data are (values, groups)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from numbers import Number
from typing import TYPE_CHECKING, Any, cast, override

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels.core import settings
from bayesmodels.core.equations import format_count, format_symbol
from bayesmodels.core.fit import Fit
from bayesmodels.core.group_statistics import GroupStatistics
from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.core.model import Model
from bayesmodels.core.observations import Observations
from bayesmodels.core.target import Dataset, InputData
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import RowArgument, VectorLike
from bayesmodels.tables.groups import GroupedRows, broadcast_setting, read_group_indices
from bayesmodels.tables.labels import LABEL_DIM, Levels

if TYPE_CHECKING:
    import pymc as pm


def format_row_symbol(layout: Layout, variable: str) -> str:
    """Typeset the entry of `variable` that applies to observation i."""
    return format_symbol(variable, *["k[i]"] * (LABEL_DIM in layout.coords))


def describe_groups(layout: Layout) -> str:
    """Explain the index k[i], if there are groups."""
    labels = layout.coords.get(LABEL_DIM)
    return "" if labels is None else f"k[i] is one of {format_count(labels.size, 'group')}"


class GroupedModel[S: GroupStatistics](Model[S], ABC):
    """A model of one value for each row, with one set of parameters or a set for each label."""

    @abstractmethod
    def _read_rows(
        self,
        values: VectorLike | None,
        groups: VectorLike | None,
        sample_weight: RowArgument | None = None,
        labels: Levels | None = None,
    ) -> GroupedRows:
        """Read the arguments of `fit`. If `labels` is given, the groups must be among them."""

    @abstractmethod
    def _reduce(self, rows: GroupedRows) -> S: ...

    def _compute_statistics(
        self,
        values: VectorLike | None,
        groups: VectorLike | None,
        sample_weight: RowArgument | None = None,
        **keywords: Any,
    ) -> S | None:
        """Reduce the arguments of `fit` to statistics, or to None if no row counts."""
        self._validate_settings()
        rows = self._read_rows(values, groups, sample_weight, **keywords)
        return self._reduce(rows) if rows.values.size else None

    @override
    def _validate_fit(self, fit: Fit[S]) -> None:
        for name, setting in fit.settings.items():
            if hasattr(setting, "keys"):
                broadcast_setting(setting, fit.statistics.labels, name)

    def _create_placeholders(
        self, X: InputData, y: VectorLike | None
    ) -> tuple[InputData, VectorLike | None]:
        if X is not None and not isinstance(X, Number):
            return X, y
        if X is None and y is None:  # a prior by label names the groups
            by_label = (value for value in self._get_settings().values() if hasattr(value, "keys"))
            y = list(next(by_label, {}).keys()) or None
        if X is None:
            X = 2 if y is None else len(cast("Sized", y))
        return np.arange(settings.validate_integer(X, "The number of rows")) % 2, y

    def _declare_rows(self, X: InputData, y: VectorLike | None, **keywords: Any) -> pm.Model:
        rows = None if X is None else self._read_scored_rows(X, y, **keywords)
        return cast("Any", self._declaration).to_pymc(self.layout_.coords, rows)

    def _validate_groups(self, groups: VectorLike | None) -> Levels | None:
        """Return the fitted labels, or raise if `groups` is inconsistent with the fit."""
        labels = self._fit.statistics.labels
        if (groups is None) != (labels is None):
            preposition = "without" if labels is None else "with"
            raise ValueError(
                f"The model was fitted {preposition} groups, so call this {preposition} groups too."
            )
        return labels

    def _read_scored_rows(
        self, values: VectorLike | None, groups: VectorLike | None, **keywords: Any
    ) -> GroupedRows:
        """Read rows whose groups are among the fitted ones."""
        labels = None if values is None else self._validate_groups(groups)
        return self._read_rows(values, groups, None, labels, **keywords)

    def _find_group_indices(self, groups: VectorLike | None) -> tuple[Array, pd.Index | None]:
        """Return each row's group index and the pandas index. None means one row for each group."""
        labels = None if groups is None else self._validate_groups(groups)
        if labels is None:
            return np.arange(len(self._fit.statistics.table)), self.labels_
        return read_group_indices(groups, labels)

    @override
    def is_fitted_to(self, X: InputData, y: VectorLike | None, **keywords: Any) -> bool:
        rows = self._read_rows(X, y, **keywords)
        return rows.values.size > 0 and self._fit.statistics.matches(self._reduce(rows))

    @override
    def read_dataset(self, X: InputData, y: VectorLike | None, **keywords: Any) -> Dataset:
        rows = (self._read_scored_rows if X is None else self._read_rows)(X, y, **keywords)
        values, groups = rows.values, None
        if rows.labels is not None:
            # Declared labels keep their prior in a fold that has none of their rows.
            labels = pd.Index(rows.labels.values, dtype=object, tupleize_cols=False)
            groups = pd.Categorical.from_codes(rows.group_indices, labels)
        return Dataset(
            values,
            groups,
            values,
            rows.group_indices,
            rows.is_selected,
            rows.keywords,
            is_grouped=True,
            weights=rows.weights,
        )

    @property
    def labels_(self) -> pd.Index | None:
        """The labels of the groups in their original spelling, or None without groups."""
        if self._fit.statistics.labels is None:
            return None
        return pd.Index(self._fit.statistics.original_labels, name="label", tupleize_cols=False)

    def _index_by_label(self, values: Array) -> float | pd.Series:
        """Return a Series of `values` by label or, without groups, the single value."""
        labels = self.labels_
        return values.flat[0] if labels is None else pd.Series(values, labels, copy=True)

    def _squeeze_groups(self, rows: Array) -> Array:
        """Drop the leading group axis of `rows` if the model has no labels."""
        return rows[0, ...] if self._fit.statistics.labels is None else rows

    @property
    def _all_group_indices(self) -> Array:
        """The indices of all groups, in the shape of their parameters."""
        return self._squeeze_groups(np.arange(len(self._fit.statistics.table)))

    def _build_layout(self, *variables: str) -> Layout:
        """Build the layout of `variables`, each with an entry for each group."""
        statistics = self._fit.statistics
        if statistics.labels is None:
            return Layout(dict.fromkeys(variables, ()), {})
        coords = {LABEL_DIM: build_coordinate(statistics.original_labels)}
        return Layout(dict.fromkeys(variables, (LABEL_DIM,)), coords)

    def _build_group_observations(
        self,
        name: str,
        rows: GroupedRows,
        simulate: Callable[[Values, np.random.Generator], tuple[Array, Array]],
        *variables: str,
    ) -> Observations:
        """Build observations whose `simulate` gets draws of `variables` with axes (draw, row)."""

        def simulate_rows(
            draws: Values, size: int, rng: np.random.Generator
        ) -> tuple[Array, Array]:
            return simulate({name: rows.select_draws(draws[name]) for name in variables}, rng)

        constants = {keyword: ("row", values) for keyword, values in rows.keywords.items()}
        if rows.labels is not None:
            constants["row_label"] = "row", self.layout_.coords[LABEL_DIM][rows.group_indices]
        return Observations(
            name, rows.values, xr.Dataset(constants), simulate_rows, 4 * rows.values.size
        )
