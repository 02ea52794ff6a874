"""The base class of models whose data are a table X and a target y."""

from abc import abstractmethod
from typing import override

import numpy as np
from sklearn.utils import Tags

from bayesmodels.core.model import Model
from bayesmodels.core.statistics_sum import Statistics
from bayesmodels.core.target import Dataset, InputData
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import RowArgument, VectorLike
from bayesmodels.tables.labels import Columns, normalize_name
from bayesmodels.tables.named_columns import NamedColumns
from bayesmodels.tables.rows import Rows, read_rows
from bayesmodels.tables.table import Table


class TabularModel[S: Statistics](Model[S]):
    """A model that is fitted to named or numbered columns."""

    @property
    @abstractmethod
    def _columns(self) -> Columns: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = False, True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return len(self._columns.names)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X. Defined only if all are strings."""
        if not all(isinstance(name, str) for name in self._columns.names):
            raise AttributeError("The model was fitted to columns without text names.")
        return np.array(self._columns.names, dtype=object)

    @override
    def read_dataset(
        self, X: InputData, y: VectorLike | None, *, sample_weight: RowArgument | None = None
    ) -> Dataset:
        fitted = getattr(self, "_columns", None)  # NotFittedError is an AttributeError
        return self.target.read_dataset(self._read_rows(X, y, sample_weight, fitted))

    def _read_rows(
        self,
        X: InputData,
        y: VectorLike | None,
        sample_weight: RowArgument | None,
        columns: Columns | None,
    ) -> Rows:
        """Read rows. `sample_weight` may name a column of `X`, which is then not a feature."""
        if isinstance(sample_weight, str):
            source = NamedColumns(X, columns, "sample_weight as text")
            excluded = (normalize_name(sample_weight), *source.excluded_names)
            sample_weight = source.get_series(sample_weight)
            if columns is None:
                X = source.select_columns(name for name in source.names if name not in excluded)
        return read_rows(X, y, sample_weight, columns, type(self).__name__)

    def _read_table(self, X: InputData) -> Table:
        return Table.read(X, self._columns, type(self).__name__)

    def _read_scored_rows(
        self, X: InputData, y: VectorLike | None, sample_weight: RowArgument | None = None
    ) -> Rows:
        return self._read_rows(X, y, sample_weight, self._columns)

    def _read_training_rows(
        self,
        X: InputData,
        y: VectorLike | None,
        sample_weight: RowArgument | None,
        previous_columns: Columns | None,
    ) -> Rows:
        rows = self._read_rows(X, y, sample_weight, previous_columns)
        if not rows.table.columns.names:
            raise ValueError(
                f"X has 0 feature(s) (shape=({rows.table.row_count}, 0)) while a minimum of 1 "
                "is required."
            )
        return rows
