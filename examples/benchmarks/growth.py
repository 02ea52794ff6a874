"""How time grows with the levels, the chunks, the refits and the parameters."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

import bayesmodels as bm
from examples.benchmarks import data, linear
from examples.benchmarks.methods import render_plot
from examples.benchmarks.timing import (
    format_duration,
    measure_seconds,
    print_comparison_header,
    print_header,
    print_row,
)

CHUNK_SIZE = 5000


def simulate_stream(chunk_count, chunk_size=CHUNK_SIZE, rows_per_group=2):
    """Return rows in which each chunk has new text ids, and outcomes for every model."""
    row_count, rng = chunk_count * chunk_size, np.random.default_rng(1)
    X, y = data.simulate_regression(row_count, 3)
    ids = rng.permutation(row_count)[np.arange(row_count) // rows_per_group]
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            id=[f"user{number}" for number in ids],
            store=[f"store{number}" for number in np.arange(row_count) // 100],
            y=y,
            is_positive=y > rng.logistic(size=row_count),
            count=rng.poisson(np.exp(y / 4)),
            amount=np.exp(y / 4),
            grade=np.digitize(y + rng.logistic(size=row_count), [-1, 1, 3]),
        )
    )


FEATURES = "x0 + x1 + x2"
STREAMS = {
    "NormalMean": (bm.NormalMean(), "y", "id"),
    "BetaBernoulli": (bm.BetaBernoulli(), "is_positive", "id"),
    "GammaPoisson": (bm.GammaPoisson(), "count", "id"),
    "Multilevel": (bm.MultilevelRegression(formula=f"y ~ {FEATURES} + (1 | id)"), slice(None)),
    "Logistic": (bm.LogisticRegression(formula=f"is_positive ~ {FEATURES}"), slice(None)),
    "Count with groups": (bm.CountRegression(formula="count ~ x0 + (1 | store)"), slice(None)),
    "Gamma": (bm.GammaRegression(formula=f"amount ~ {FEATURES}"), slice(None)),
    "Ordinal": (bm.OrdinalRegression(formula=f"grade ~ {FEATURES}"), slice(None)),
    "CategoricalNB": (bm.CategoricalNB(), ["id", "store"], "grade"),
    "NaiveBayes": (bm.NaiveBayes(), ["x0", "x1", "store"], "grade"),
}


def print_ratio(title, seconds, max_ratio):
    """Print some times, and the ratio of the last to the first."""
    ratio = seconds[-1] / seconds[0]
    verdict = f"at most {max_ratio}" + " (missed)" * (ratio > max_ratio)
    print_row(title, *map(format_duration, seconds), f"{ratio:.1f}", verdict)


def simulate_levels(level_count, row_count=5000):
    """Return a factor, a number, groups, and outcomes that depend on them."""
    rng = np.random.default_rng(0)
    levels, groups = rng.integers([level_count, 10], size=(row_count, 2)).T
    eta = 0.5 * (x := rng.normal(size=row_count)) + 0.5 * np.sin(levels) + 0.3 * np.cos(groups)
    return pd.DataFrame({"g": [f"level {level}" for level in levels], "x": x}).assign(
        group=groups,
        y=rng.normal(eta),
        is_positive=eta > rng.logistic(size=row_count),
        count=rng.poisson(np.exp(eta)),
    )


def benchmark_effects():
    """Time `effects` of a factor at 500 rows, after a fit to equally many rows for each level."""
    print_header("`effects` of a factor", "25 levels", "100 levels", "Ratio", "Target")
    for model in (
        bm.LogisticRegression(formula="is_positive ~ g + x"),
        bm.LogisticRegression(formula="is_positive ~ g * x"),
        bm.LinearRegression(formula="y ~ g * x"),
        bm.CountRegression("poisson", formula="count ~ g + x + (1 | group)"),
    ):
        seconds, rows_per_level = [], 20 if "|" in model.formula else 100
        for level_count in (25, 100):
            model.fit(rows := simulate_levels(level_count, rows_per_level * level_count)).summary()
            seconds.append(measure_seconds(partial(model.effects, rows[:500], "g"))[0])
        print_ratio(f"{type(model).__name__}, `{model.formula}`", seconds, 5)


def fit_chunks(model, chunks):
    """Fit a clone to each chunk in turn, and compute totals that need all of them."""
    model = clone(model)
    add_rows = model.fit if len(chunks) == 1 else model.partial_fit
    for chunk in chunks:
        add_rows(*chunk)
    model.compute_fingerprint()
    return model


def benchmark_chunks(chunk_count=40):
    """Time `partial_fit` against `fit`, alone and followed by the posterior mean."""
    title = f"{chunk_count} chunks of {CHUNK_SIZE:,} rows"
    print_header(title, "`fit`", "`partial_fit`", "Ratio", "Target")
    frame = simulate_stream(chunk_count)
    for name, (model, *columns) in STREAMS.items():
        rows = [frame[column] for column in columns]
        starts = range(0, len(frame), CHUNK_SIZE)
        chunks = [[part[start : start + CHUNK_SIZE] for part in rows] for start in starts]
        fit_chunks(model, chunks[:2])  # imports
        seconds = [measure_seconds(partial(fit_chunks, model, c))[0] for c in ([rows], chunks)]
        print_ratio(name, seconds, 3)
        if name in ("Logistic", "Gamma", "Ordinal"):  # whose `fit` defers nearly all the work
            rest = measure_seconds(partial(fit_chunks(model, chunks).estimate, "mean"))[0]
            print_ratio(f"{name}, with the posterior", [value + rest for value in seconds], 3)


def benchmark_count_intervals():
    """Time prediction intervals of counts, with and without overdispersion."""
    print_header("Count intervals", "Overdispersed", "Poisson", "Ratio", "Target")
    rng, X = np.random.default_rng(1), data.simulate_regression(9000, 4)[0]
    for mean in (3, 300):
        means, seconds = mean * np.exp(0.2 * X.sum(axis=1)), []
        for factors in (rng.gamma(3, 1 / 3, len(X)), 1):
            model = bm.CountRegression().fit(X, rng.poisson(means * factors))
            model.summary()
            seconds.append(measure_seconds(partial(model.predict_interval, X), 3)[0])
        print_ratio(f"9,000 rows, counts near {mean}", seconds, 1.5)


def benchmark_refits_and_plots():
    """Time learning curves, and the diagnostics of many parameters."""
    print_header("Operation", "Time")
    frame = simulate_levels(3, 300)
    for model in (
        bm.MultilevelRegression(formula="y ~ g + x + (1 + x | group)"),
        bm.RobustRegression(formula="y ~ g + x"),
        bm.LassoRegression(formula="y ~ g + x"),
        bm.CountRegression(formula="count ~ g + x"),
    ):
        bm.learning_curve(model, frame, train_sizes=[100], cv=2)  # imports and compilation
        seconds = measure_seconds(partial(bm.learning_curve, model, frame))[0]
        print_row(f"`learning_curve`, {type(model).__name__}, 300 rows", format_duration(seconds))
    draws = np.random.default_rng(0).standard_normal((4, 250, 20_000))
    posterior = xr.Dataset({"coef": (("chain", "draw", "feature"), draws)})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    seconds = measure_seconds(partial(render_plot, bm.plots.diagnostics, idata))[0]
    print_row("`plots.diagnostics`, 20,000 parameters, 4 x 250 draws", format_duration(seconds))


def benchmark_small_fits():
    """Time a linear regression of few rows against its peers."""
    print_comparison_header()
    linear.benchmark_small_fit_intervals(data.simulate_regression(10**6, 20)[0])
    linear.benchmark_fit_and_predict(30, 10, 1)


def main():
    """Run the benchmarks and print their tables."""
    warnings.simplefilter("ignore", UserWarning)  # fits to five rows warn
    for benchmark in (
        benchmark_effects,
        benchmark_chunks,
        benchmark_count_intervals,
        benchmark_small_fits,
        benchmark_refits_and_plots,
    ):
        benchmark()
        print()
