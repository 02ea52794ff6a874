"""The rows of a generalized linear model before they are reduced, read a block at a time."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Observed
from bayesmodels.regression.statistics.distinct_rows import DistinctRows
from bayesmodels.regression.statistics.glm import (
    GlmStatistics,
    count_columns,
    list_design_parts,
    merge_rows,
)
from bayesmodels.regression.statistics.groups import GroupColumns
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.tables.csr import stack_columns
from bayesmodels.tables.labels import Levels
from bayesmodels.tables.table import Reader

_BLOCK_SIZE_FACTOR = 16  # duplicates are merged sooner in large blocks


class GlmRows(NamedTuple):
    """A table's rows in the layout of `GlmStatistics`.

    Attributes
    ----------
    header
        The table's statistics, without any distinct row.
    read
        A thread-safe function that returns the informative ones among consecutive rows, with
        their duplicates. A row with no trials or exposure is uninformative.
    read_compact
        The same, but with X as a CSR array if it is known to be mostly zeros.
    row_size
        About how many values `read_compact` returns for each row.
    """

    header: GlmStatistics
    row_count: int
    read: Callable[[slice], DistinctRows]
    read_compact: Callable[[slice], DistinctRows]
    row_size: float

    @classmethod
    def from_observed(
        cls, observed: Observed, y: Array, family: Family, seed: int, classes: Levels | None = None
    ) -> GlmRows:
        """Prepare to read the rows, whose response has been validated and coded as `y`."""
        design, width = observed.design, count_columns(observed.design) + 2
        sizes = next((v for k, v in observed.row_data.items() if k in family.row_arguments), None)
        is_informative = sizes > 0 if sizes is not None and family.size_argument else None
        table, groups, group_readers = observed.table, None, []
        if design.formula and design.formula.group_terms:
            groups, read_groups = GroupColumns.from_table(design.formula, table)
            group_readers, width = [read_groups], width + groups.width

        @functools.cache
        def list_readers(as_csr: bool) -> list[Reader]:
            parts = list_design_parts(design)
            readers = [part.create_reader(table, references=True, as_csr=as_csr) for part in parts]
            return readers + group_readers

        def read(rows: slice, as_csr: bool = False) -> DistinctRows:
            cells = np.empty((rows.stop - rows.start, 2 if as_csr else width))
            columns = [read(rows) for read in list_readers(as_csr)]
            if not as_csr:
                np.concatenate(columns, axis=1, out=cells[:, :-2])
            cells[:, -2] = y[rows]
            cells[:, -1] = 1 if sizes is None else sizes[rows]
            weights = np.array(observed.rows.get_weights(rows), dtype=float)
            block = DistinctRows(cells, weights, stack_columns(columns) if as_csr else None)
            if is_informative is None:
                return block
            return block.take(np.flatnonzero(is_informative[rows]))

        count = y.size if is_informative is None else int(np.count_nonzero(is_informative))
        no_rows = DistinctRows(np.empty((0, width)), np.empty(0))
        header = GlmStatistics(design, no_rows, count, sizes is not None, classes, seed, groups)
        is_sparse = design.is_sparse(table)
        row_size = design.estimate_row_size(table) + 2 if is_sparse else width
        return cls(header, y.size, read, functools.partial(read, as_csr=is_sparse), row_size)

    def read_aligned(self, rows: slice, header: GlmStatistics) -> DistinctRows:
        """Read rows in the layout of `header`, which describes a table that includes this one."""
        if header is self.header:
            return self.read(rows)
        block = dataclasses.replace(self.header, distinct=self.read(rows))
        return block.align_rows(header.design, header.classes, header.groups)

    def reduce(self) -> GlmStatistics:
        """Merge the duplicate rows, or raise a LimitError if too many are distinct."""

        def reduce_block(rows: slice) -> DistinctRows:
            return self.read_compact(rows).deduplicate()

        parts = []
        for part in map_blocks(reduce_block, self.row_count, self.row_size / _BLOCK_SIZE_FACTOR):
            parts.append(part)
            if (
                sum(part.weights.size for part in parts) > 1.1 * limits.GLM_ROWS.maximum
                or sum(part.X.size for part in parts) > 1.1 * limits.GLM_CELLS.maximum
            ):
                parts = [merge_rows(parts)]
        return dataclasses.replace(self.header, distinct=merge_rows(parts))
