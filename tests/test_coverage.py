import numpy as np
import pytest

from examples.validation.coverage_cells import Cell, Replicate, evaluate_cell
from examples.validation.coverage_report import CELLS

pytestmark = pytest.mark.slow

REPLICATE_COUNT = 100


@pytest.mark.parametrize(
    "cell",
    [cell for cell in CELLS if cell.is_quick],
    ids=lambda cell: f"{cell.model}: {cell.scenario}",
)
def test_quick_cell_meets_targets(cell):
    result = evaluate_cell(cell, REPLICATE_COUNT)
    assert result.passed, result


def test_cell_names_are_unique():
    assert len({(cell.model, cell.scenario) for cell in CELLS}) == len(CELLS)


@pytest.mark.parametrize(
    ("margin", "classical_margin", "critical_value", "expected"),
    [
        (1.96, 1.96, 1.645, True),
        (1.0, 1.96, 1.645, False),
        (1.0, 1.0, 1.645, True),
        (np.nan, 1.96, 1.645, False),
        (1.96, 1.96, 0.5, False),
    ],
)
def test_evaluation_detects_undercoverage_and_false_wins(
    margin, classical_margin, critical_value, expected
):
    def simulate(rng):
        z = rng.normal()
        intervals = [(z - width, z + width) for width in (margin, classical_margin)]
        return Replicate(0, *intervals, z > critical_value, z > 1.645)

    cell = Cell("z", "planted", simulate)
    assert evaluate_cell(cell, 400).passed == expected
    assert evaluate_cell(cell._replace(has_target=False), 400).passed
