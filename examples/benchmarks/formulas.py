"""Formulas against statsmodels."""

import numpy as np
import statsmodels.formula.api as smf

import bayesmodels as bm
from examples.benchmarks import data
from examples.benchmarks.closed_form import RowPredictor
from examples.benchmarks.scaling import measure_extra_memory
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    print_comparison_header,
    print_row,
)

FORMULAS = {
    "3 columns": "y ~ number0 + number1 + I(number1**2)",
    "interactions": "y ~ text0 * number0 + text1 * text2 + np.exp(number1)",
    "a spline": "y ~ text0 + bs(number0, df=6) + center(number1)",
}


def benchmark_formula(title, formula, table):
    """Compare the time and the memory of a fit, and the time to predict one row."""
    model = bm.LinearRegression(formula=formula)

    def run_library():
        return model.fit(table).summary()  # which includes the solve

    def run_peer():
        return smf.ols(formula, table).fit()

    def check_same_fit(summary, results):
        create_tolerance_check(1e-8)(np.sort(summary["mle"].drop("sigma")), np.sort(results.params))

    compare_timings(
        f"Formula fit, 1e6 rows, {title}; statsmodels",
        run_library,
        run_peer,
        check_same_fit,
        3,
        repeats=3,
    )
    peaks = [measure_extra_memory(function) / 2**20 for function in (run_library, run_peer)]
    ratio = peaks[1] / peaks[0]
    sizes = [f"{peak:.0f} MiB" for peak in peaks]
    print_row(
        "Its peak memory", *sizes, f"{ratio:.1f}x", "3x" + ("" if ratio >= 3 else " (missed)")
    )
    rows = [table[i : i + 1] for i in range(100)]
    runs = [RowPredictor(fitted.predict, rows) for fitted in (model, run_peer())]
    compare_timings("One row from it", *runs, create_tolerance_check(1e-3), 1, call_count=100)


def main():
    """Run the benchmarks and print their table."""
    print_comparison_header()
    table, labels = data.simulate_mixed_table(10**6, text_column_count=3, numeric_column_count=2)
    table["y"] = labels + table["number0"] ** 2
    for title, formula in FORMULAS.items():
        benchmark_formula(title, formula, table)
