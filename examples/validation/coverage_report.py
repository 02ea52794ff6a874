"""Coverage of default 95% intervals and false win rates, beside the classical methods.

Run `python -m examples.validation.coverage_report [--model NAME] [--replicates COUNT]`.
"""

# This file cannot be named coverage.py: Numba imports `coverage`, and would get this module in
# every script that runs from this directory.

import argparse
import sys

import pandas as pd

from examples.validation import (
    coverage_experiments,
    coverage_families,
    coverage_groups,
    coverage_regression,
)
from examples.validation.coverage_cells import evaluate_cell

CELLS = [
    *coverage_experiments.CELLS,
    *coverage_regression.CELLS,
    *coverage_families.CELLS,
    *coverage_groups.CELLS,
]
_WORST_CELL_COUNT = 8


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print rows of the report under a title."""
    if not table.empty:
        print(f"{title}\n{table.to_string(index=False, na_rep='', float_format='%.3f')}\n")


def main() -> int:
    """Print every cell and the worst ones. Return 1 if a cell misses its target."""
    parser = argparse.ArgumentParser(description=__doc__)
    models = list(dict.fromkeys(cell.model for cell in CELLS))
    parser.add_argument("--model", action="append", choices=models, help="by default, all")
    parser.add_argument("--replicates", type=int, help="by default, each cell's own count")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.replicates is not None and arguments.replicates < 1:
        parser.error(f"--replicates must be at least 1; got {arguments.replicates}")

    table = pd.DataFrame(
        evaluate_cell(cell, arguments.replicates or cell.replicate_count, arguments.seed)
        for cell in CELLS
        if cell.model in (arguments.model or models)
    )
    targeted = table[table["has_target"]]
    print_table("All cells", table)
    print_table("Lowest coverage", targeted.nsmallest(_WORST_CELL_COUNT, "coverage"))
    null_cells = targeted.dropna(subset="false_win_rate")
    print_table("Most false wins", null_cells.nlargest(_WORST_CELL_COUNT, "false_win_rate"))
    print_table("Failed", table[~table["passed"]])
    print(f"{targeted['passed'].sum()} of {len(targeted)} cells meet their targets.")
    return int(not table["passed"].all())


if __name__ == "__main__":
    sys.exit(main())
