"""How time grows with the rows, and the memory needed beyond input and output."""

import statistics
import tracemalloc
from functools import partial

import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

import bayesmodels as bm
from examples.benchmarks import data
from examples.benchmarks.timing import measure_seconds, print_header, print_row

BENCHMARKS = [
    (bm.LinearRegression(), partial(data.simulate_regression, column_count=50)),
    (bm.CategoricalNB(), data.simulate_categories),
    (bm.GaussianNB(), data.simulate_gaussian_classes),
    (bm.MultinomialNB(), data.simulate_documents),
    (bm.BernoulliNB(), data.simulate_documents),
    (bm.NaiveBayes(), data.simulate_mixed_table),
]


def count_bytes(value):
    """Return the size of a table or an array."""
    if isinstance(value, pd.DataFrame):
        return value.memory_usage(deep=True).sum()
    return (
        value.data.nbytes + value.indices.nbytes
        if sparse.issparse(value)
        else getattr(value, "nbytes", 0)
    )


def measure_extra_memory(function):
    """Return the peak of NumPy's and Python's allocations, minus the size of the result."""
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - count_bytes(result)


def main():
    """Run the benchmarks and print their table."""
    print_header("Operation", "Time for 2e6 rows / for 2e5", "Extra memory / input, 2e6 rows")
    for model, simulate in BENCHMARKS:
        small, large = simulate(200_000), simulate(2_000_000)
        predict = model.predict_proba if is_classifier(model) else model.predict
        for name, function in (
            ("fit", model.fit),
            ("predict", lambda X, y, predict=predict: predict(X)),
        ):
            seconds = [
                statistics.median(measure_seconds(partial(function, *rows))[0] for _ in range(5))
                for rows in (small, large)
            ]
            memory_ratio = measure_extra_memory(partial(function, *large)) / count_bytes(large[0])
            print_row(
                f"{type(model).__name__} {name}",
                f"{seconds[1] / seconds[0]:.1f}",
                f"{memory_ratio:.2f}",
            )
