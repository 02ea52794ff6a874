"""Rows with one column changed, and the step sizes that differentiate a design by that column."""

import dataclasses
from collections.abc import Callable

import numpy as np

from bayesmodels.regression.families.base import RowData
from bayesmodels.regression.inputs import Block, Inputs
from bayesmodels.runtime.arrays import EPSILON, Array
from bayesmodels.tables.table import Table

_INITIAL_STEP, _MIN_INITIAL_STEP = 1e-5, 1e-9  # as fractions of the column's sd
_STEP_RATIO, _MAX_REFINEMENTS = 32, 8
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-4, 1e-6


@dataclasses.dataclass(frozen=True)
class Perturbation:
    """Builds the design of some rows for other values of the column at `position`.

    Attributes
    ----------
    complete_row_data
        Returns the `row_data` of changed rows, which may depend on the column.
    is_exposure
        Whether the column is also the exposure, which then changes with it.
    """

    inputs: Inputs
    position: int
    complete_row_data: Callable[[Inputs], RowData]
    is_exposure: bool

    def build_block(self, rows: slice, values: object, *, as_csr: bool = False) -> Block:
        """Return these rows with `values` in the column."""
        table = self.inputs.table
        if table.frame is None:
            data = table.create_dense_reader(range(len(table.columns.names)))(rows).copy()
            data[:, self.position] = values
        else:
            data = table.frame.iloc[rows].copy(deep=False)
            data.isetitem(self.position, values)
        row_data = {name: column[rows] for name, column in self.inputs.row_data.items()}
        if self.is_exposure:
            row_data["exposure"] = np.full(len(data), values, float)
        inputs = Inputs(Table(data, table.columns, None), self.inputs.design, row_data)
        # A row stays in its group: in (1 | block:arm), another arm's group is another unit, whose
        # effect is noise and not part of the arm's effect.
        groups = {"group": row_data["group"]} if "group" in row_data else {}
        inputs = dataclasses.replace(inputs, row_data=self.complete_row_data(inputs) | groups)
        return inputs.create_block_reader(as_csr=as_csr)(slice(0, inputs.row_count))

    def find_steps(
        self, rows: slice, x: Array, x_sd: float, feature_sds: Array
    ) -> tuple[Block, Block, Array]:
        """Return the rows at x + step and x - step, with each row's step.

        A step shrinks until the central difference no longer depends on it. Steps are powers of
        2, which add to x without rounding.
        """
        magnitudes = np.abs(x)
        min_steps = 4 * _STEP_RATIO * np.spacing(magnitudes)
        steps = _INITIAL_STEP * np.where(magnitudes > 0, np.minimum(magnitudes, x_sd), x_sd)
        steps = 2.0 ** np.ceil(
            np.log2(np.max([steps, min_steps, 0 * x + _MIN_INITIAL_STEP * x_sd], 0))
        )
        for refinement in range(_MAX_REFINEMENTS):
            try:
                high, low, near_high, near_low = (
                    self.build_block(rows, x + k * steps)
                    for k in (1, -1, 1 / _STEP_RATIO, -1 / _STEP_RATIO)
                )
            except ValueError:  # a step left the domain of a function, as in log(x + 1) at 0
                if refinement == _MAX_REFINEMENTS - 1:
                    raise
                steps = np.where(steps > magnitudes, steps / _STEP_RATIO, steps)
                continue
            change = high.design - low.design
            errors = np.abs(change - _STEP_RATIO * (near_high.design - near_low.design))
            errors -= _RELATIVE_TOLERANCE * np.abs(change)
            errors -= 16 * _STEP_RATIO * EPSILON * (np.abs(high.design) + feature_sds)
            is_inaccurate = errors > _ABSOLUTE_TOLERANCE * np.outer(steps / x_sd, feature_sds)
            if not is_inaccurate.any():
                return high, low, steps
            steps = np.where(
                is_inaccurate.any(axis=1) & (steps > _STEP_RATIO * min_steps),
                steps / _STEP_RATIO,
                steps,
            )
        row, feature = np.argwhere(is_inaccurate)[0]
        raise ValueError(
            f"{self.inputs.design.get_feature_names()[feature]} jumps at {x[row]:g}, so there is "
            "no slope there. Use contrast, or compare predictions at two values."
        )
