"""An A/B test from a million rows, against bayesian-testing; and plans and rankings."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from bayesian_testing.experiments import BinaryDataTest, NormalDataTest, PoissonDataTest

import bayesmodels as bm
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    format_duration,
    measure_seconds,
    print_comparison_header,
    print_header,
    print_row,
)

ROW_COUNT = 1_000_000
METRICS = (
    ("converted", bm.BetaBernoulli, bm.compare_rates, BinaryDataTest),
    ("revenue", bm.NormalMean, bm.compare_means, NormalDataTest),
    ("clicks", bm.GammaPoisson, bm.compare_rates, PoissonDataTest),
)


def run_library(model, compare, frame, column):
    """Return each arm's probability of being best."""
    return compare(model().fit(frame[column], frame["arm"]))["prob_best"].tolist()


def run_peer(test_class, frame, column):
    """Return the same from the peer's default of 20,000 simulations; it requires lists."""
    test = test_class()
    for arm, values in frame.groupby("arm")[column]:
        test.add_variant_data(arm, values.tolist())
    return [variant["prob_being_best"] for variant in test.evaluate(seed=0)]


def main():
    """Run the benchmarks and print their table."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": pd.Series(["A", "B"]).iloc[rng.integers(2, size=ROW_COUNT)].array})
    frame["converted"] = rng.binomial(1, 0.05, ROW_COUNT)
    frame["revenue"] = frame["converted"] * rng.lognormal(3, 1, ROW_COUNT)
    frame["clicks"] = rng.poisson(0.3, ROW_COUNT)
    print_comparison_header()
    for dtype, (column, model, compare, test_class) in product(("str", "category"), METRICS):
        frame["arm"] = frame["arm"].astype(dtype)
        compare_timings(
            f"`{model.__name__}` and its comparison, 1e6 rows, arms as {dtype}; "
            f"`{test_class.__name__}`",
            partial(run_library, model, compare, frame, column),
            partial(run_peer, test_class, frame, column),
            create_tolerance_check(0.015),
            3,
        )

    print()
    print_header("Operation", "Time")
    for name, arms in (
        ("rates", {"rates": [0.05, 0.055]}),
        ("means", {"means": [9, 10], "sd": 50}),
    ):
        seconds, _ = measure_seconds(partial(bm.plan_test, **arms, users=20_000, looks=20))
        print_row(
            f"`plan_test` of {name}, 10,000 experiments of 20 looks", format_duration(seconds)
        )
    trials = pd.Series(rng.integers(1, 500, 5_000))
    successes = pd.Series(rng.binomial(trials, rng.beta(5, 45, trials.size)))
    pooled = bm.HierarchicalBetaBernoulli().fit_counts(successes, trials)
    print_row(
        "Ranking 5,000 pooled rates",
        format_duration(measure_seconds(partial(bm.compare_rates, pooled))[0]),
    )
