"""Regression's fitting and prediction against scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import BayesianRidge

import bayesmodels as bm
from examples.benchmarks import data
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    print_comparison_header,
)


def benchmark_regression():
    """Time a fit and a prediction on a million rows."""
    X, y = data.simulate_regression(10**6, 50)
    library_model, peer = bm.LinearRegression(), BayesianRidge()
    # `fit` defers the solve, so the timing includes reading the coefficients.
    fits = [lambda model=model: model.fit(X, y).coef_ for model in (library_model, peer)]
    compare_timings(
        "Regression fit, 1e6 x 50; BayesianRidge", *fits, create_tolerance_check(1e-5), 8
    )
    predictions = [partial(model.predict, X, return_std=True) for model in (library_model, peer)]
    compare_timings(
        "Regression prediction with sd, the same", *predictions, create_tolerance_check(1e-3), 2
    )


def benchmark_single_row(name, models, X, y, method):
    """Time `method` of both models on one row of each container type."""
    containers = (
        {"DataFrame": X}
        if isinstance(X, pd.DataFrame)
        else {"DataFrame": pd.DataFrame(X).add_prefix("column"), "array": X}
    )
    for container, table in containers.items():
        rows = [table[i : i + 1] for i in range(100)]
        runs = [RowPredictor(getattr(model.fit(table, y), method), rows) for model in models]
        compare_timings(
            f"One row, {name}, {container}", *runs, create_tolerance_check(0.02), 2, call_count=300
        )


class RowPredictor:
    """A callable that predicts the next of `rows` on each call."""

    def __init__(self, predict, rows):
        self.predict, self.rows, self.call_count = predict, rows, 0

    def __call__(self):
        """Predict the next row."""
        self.call_count += 1
        return np.asarray(self.predict(self.rows[self.call_count % len(self.rows)]))


def main():
    """Run the benchmarks and print their table."""
    print_comparison_header()
    benchmark_regression()
    models = bm.LinearRegression(), BayesianRidge()
    benchmark_single_row(
        "LinearRegression", models, *data.simulate_regression(20_000, 20), "predict"
    )
