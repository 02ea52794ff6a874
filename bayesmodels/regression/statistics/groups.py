"""The columns that group terms add to a regression's distinct rows."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.columns import CodedColumn
from bayesmodels.tables.design import Design
from bayesmodels.tables.evaluation import read_factor_labels
from bayesmodels.tables.formula import Formula
from bayesmodels.tables.groups import Spellings, find_spellings, merge_spellings
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.rows import get_observed_levels
from bayesmodels.tables.table import Reader, Table


def encode_groups(column: CodedColumn, levels: Levels) -> Array:
    """Return each row's index in `levels`. Each new label, and each missing one, is negative."""
    indices = np.array([*levels.find_indices(column.levels), -1])[column.codes]
    new = np.where(column.codes < 0, len(column.levels) + np.arange(indices.size), column.codes)
    return np.where(indices < 0, -1 - new, indices)


@dataclass(frozen=True)
class GroupColumns:
    """All the columns of each group term's slopes, then the index of each factor's level.

    `levels` and `spellings` are keyed by the text of the factors to the right of the bars.
    """

    slopes: tuple[Design, ...]
    levels: dict[str, Levels]
    spellings: dict[str, Spellings]

    @classmethod
    def from_table(cls, formula: Formula, table: Table) -> tuple[GroupColumns, Reader]:
        """Find the levels in a table, and return a reader of its rows too."""
        slopes = tuple(Design.from_table(table, formula=part) for part in formula.slopes)
        readers = [design.create_reader(table, references=True) for design in slopes]
        levels, spellings, codes = {}, {}, []
        for text in formula.grouping_factors:
            column, display_name = read_factor_labels(formula.factors[text], table)
            levels[text], indices = get_observed_levels(column, display_name)
            spellings[text] = find_spellings(column.raw_labels)
            codes.append(indices)

        def read(rows: slice) -> Array:
            return np.column_stack([*(read(rows) for read in readers), *(c[rows] for c in codes)])

        return cls(slopes, levels, spellings), read

    @functools.cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(len(design.keys) for design in self.slopes)]).tolist()

    @property
    def width(self) -> int:
        """The number of columns."""
        return self._starts[-1] + len(self.levels)

    def union(self, other: GroupColumns) -> GroupColumns:
        """Return the columns with the levels of both."""
        levels = {k: v.union(other.levels[k], f"Column {k!r}") for k, v in self.levels.items()}
        spellings = {
            text: merge_spellings(*((p.levels[text], p.spellings[text]) for p in (self, other)))
            for text in levels
        }
        slopes = tuple(map(Design.union, self.slopes, other.slopes, strict=True))
        return dataclasses.replace(self, slopes=slopes, levels=levels, spellings=spellings)

    def align(self, cells: Array, union: GroupColumns) -> Array:
        """Convert rows of these columns to those of `union`, which contains their levels."""
        aligned, first_code = np.zeros((len(cells), union.width)), self._starts[-1]
        parts = zip(self.slopes, union.slopes, union._starts, strict=False)
        indices = [start + k for own, full, start in parts for k in own.get_indices_in(full)]
        aligned[:, indices] = cells[:, :first_code]
        for k, (text, levels) in enumerate(self.levels.items()):
            recoded = np.array(union.levels[text].find_indices(levels.values))
            aligned[:, union._starts[-1] + k] = recoded[cells[:, first_code + k].astype(int)]
        return aligned

    def split(self, cells: Array) -> tuple[list[Array], dict[str, Array]]:
        """Return the features of each term's slopes, and the level indices of each factor."""
        parts = zip(self.slopes, self._starts, strict=False)
        features = [cells[:, start + design.feature_indices] for design, start in parts]
        return features, dict(
            zip(self.levels, cells[:, self._starts[-1] :].T.astype(int), strict=True)
        )

    def read(self, formula: Formula, table: Table) -> tuple[list[Array], dict[str, Array]]:
        """Return the same as `split` for new rows; see `encode_groups`."""
        features = [d.create_reader(table)(slice(0, table.row_count)) for d in self.slopes]
        return features, {
            text: encode_groups(read_factor_labels(formula.factors[text], table)[0], levels)
            for text, levels in self.levels.items()
        }

    def get_labels(self, text: str, indices: Array) -> list[Label]:
        """Return these levels of a factor, in their original spelling."""
        values, spellings = self.levels[text].values, self.spellings[text]
        return [spellings.get(values[index], values[index]) for index in indices]
