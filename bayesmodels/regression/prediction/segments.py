"""The rows that an average is taken over, divided into the segments of `by`."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Inputs, drop_incomplete_rows
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.runtime.types import Label, TableLike, VectorLike
from bayesmodels.tables.named_columns import NamedColumns
from bayesmodels.tables.rows import read_vector, validate_paired, validate_weights
from bayesmodels.tables.table import Table

type By = Label | list[Label] | VectorLike | None
"""A column of X, a list of columns, or a label for each row."""

_MIN_BLOCK_ROWS = 256  # a block must amortize the reading of its columns
_BYTES_PER_SEGMENT = 8 * 4096


def _read_keys(by: By, X: TableLike, table: Table) -> pd.DataFrame:
    if pd.api.types.is_hashable(by) or isinstance(by, list):
        names: list = by if isinstance(by, list) else [by]
        source = NamedColumns(X, table.columns, "by")
        if not names or len(set(names)) < len(names):
            raise ValueError(
                "A list for by must name distinct columns. Pass a label for each row as an array "
                "or a Series."
            )
        columns = [source.get_series(name) for name in names]
    else:
        columns = [read_vector(by, "by").rename(getattr(by, "name", None) or "segment")]
        index = table.index if isinstance(by, pd.Series) else None
        validate_paired(index, table.row_count, columns[0], "by", "X")
    return pd.concat([column.reset_index(drop=True) for column in columns], axis=1)


@dataclass(frozen=True)
class Segments:
    """Rows in the order of their segments, with weights that sum to 1 in each.

    Rows count by their `sample_weight` and their trials, so an average is that of expanded rows.

    Attributes
    ----------
    edges
        The index of each segment's first row, then the number of rows.
    labels
        Each segment's label, or None without `by`.
    counts
        The number of observations in each row.
    """

    inputs: Inputs
    edges: Array
    labels: pd.Index | None
    weights: Array
    counts: Array

    @classmethod
    def from_inputs(
        cls, inputs: Inputs, X: TableLike, by: By, family: Family, *, drops_incomplete: bool
    ) -> Segments:
        """Group the rows of `X`. A missing label is a segment, and one without weight is not."""
        codes, labels = np.zeros(inputs.row_count, int), None
        if by is not None:
            keys = _read_keys(by, X, inputs.table)
            groups = keys.groupby(list(keys), observed=True, dropna=False)
            codes, labels = groups.ngroup().to_numpy(), groups.size().index
        if drops_incomplete:
            coded = dataclasses.replace(inputs, row_data=inputs.row_data | {"segment": codes})
            inputs = drop_incomplete_rows(coded, X)
            codes = inputs.row_data.pop("segment")
        family.validate_row_data(inputs.row_data)
        validate_weights(weights := inputs.row_data.get("sample_weight", np.ones(codes.size)))
        counts = weights * family.count_observations(inputs.row_data)
        if not (totals := np.bincount(codes, counts)).any():
            raise ValueError("X has no rows to average over.")
        if labels is not None:
            limits.DRAW_BYTES.enforce(
                _BYTES_PER_SEGMENT * int(np.count_nonzero(totals)), "by", "Choose fewer segments."
            )
            order = np.flatnonzero(totals[codes] > 0)
            order = order[np.argsort(codes[order], kind="stable")]
            row_data = {name: values[order] for name, values in inputs.row_data.items()}
            inputs = Inputs(inputs.table.take_rows(order), inputs.design, row_data)
            codes, weights, counts = codes[order], weights[order], counts[order]
            labels = labels[np.flatnonzero(totals)]
        edges = np.flatnonzero(np.diff(codes, prepend=-1, append=-1))
        return cls(inputs, edges, labels, weights / totals[codes], counts)

    def average(
        self, sum_block: Callable[[slice, Array], Values], min_block_rows: int = _MIN_BLOCK_ROWS
    ) -> Values:
        """Add `sum_block(rows, weights)` within each segment, and stack those on a second axis."""

        def run(start: int, block: slice) -> Values:
            rows = slice(start + block.start, start + block.stop)
            return sum_block(rows, self.weights[rows])

        totals, width = [], self.inputs.design.feature_indices.size
        for start, size in zip(self.edges, np.diff(self.edges), strict=False):
            total: Values = {}
            for part in map_blocks(functools.partial(run, start), size, width, min_block_rows):
                total = {name: total.get(name, 0) + value for name, value in part.items()}
            totals.append(total)
        return {name: np.stack([total[name] for total in totals], axis=1) for name in totals[0]}

    def repeat(self, total: Values) -> Values:
        """Return a total that is the same in every segment, in the form of `average`."""
        return {n: np.repeat(v[:, None], self.edges.size - 1, axis=1) for n, v in total.items()}
