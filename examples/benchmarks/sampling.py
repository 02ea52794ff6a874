"""NUTS against rstanarm, Bambi and the same model declared directly in PyMC.

Calls fit new data, unless a title says otherwise. Bambi keeps its own default priors, which nearly
equal the library's.
"""

import itertools
import logging
import os
import warnings

import numpy as np
import pandas as pd

from examples.benchmarks import data, r_peer
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    measure_seconds,
    print_comparison,
    print_comparison_header,
)

PEER_OPTIONS = {
    "draws": 1000,
    "chains": 4,
    "cores": os.cpu_count(),
    "random_seed": 0,
    "quiet": True,
}


def run_library(X, y, method="nuts"):
    """Return the library's coefficient draws."""
    import bayesmodels as bm

    return (
        bm.LinearRegression()
        .fit(X, y)
        .sample(method=method, random_seed=0)["posterior"]["coef"]
        .values
    )


def run_bambi(X, y):
    """Return Bambi's coefficient draws."""
    import bambi as bmb

    frame = pd.DataFrame(X).add_prefix("x")
    model = bmb.Model("y ~ " + " + ".join(frame), frame.assign(y=y))
    posterior = model.fit(inference_method="nutpie", **PEER_OPTIONS)["posterior"]
    return np.stack([posterior[name].values for name in frame], axis=-1)


def create_pymc_model(X, y):
    """Declare the same regression directly in PyMC."""
    import pymc as pm

    with pm.Model() as model:
        intercept = pm.Normal("intercept", y.mean(), 2.5 * y.std())
        coef = pm.Normal("coef", 0, 2.5 * y.std() / X.std(axis=0))
        sigma = pm.HalfStudentT("sigma", nu=4, sigma=y.std())
        pm.Normal("y", intercept + (X - X.mean(axis=0)) @ coef, sigma, observed=y)
    return model


def run_pymc(X, y):
    """Return the coefficient draws of that declaration."""
    import pymc as pm

    return pm.sample(model=create_pymc_model(X, y), **PEER_OPTIONS)["posterior"]["coef"].values


def find_library_map(X, y):
    """Return the coefficients of the library's `find_map`."""
    import bayesmodels as bm

    return bm.LinearRegression().fit(X, y).find_map()["coef"].values


def find_pymc_map(X, y):
    """Return the coefficients of `pm.find_MAP`."""
    import pymc as pm

    result = pm.find_MAP(
        model=create_pymc_model(X, y), return_inferencedata=True, jitter=False, progressbar=False
    )
    return result["posterior"]["coef"].values[0, 0]


def bind_new_datasets(row_count, *runs, dataset_count=6):
    """Bind `runs` to unseeded datasets, which the peers cannot find in their compilation caches."""
    datasets = [data.simulate_regression(row_count, 10, seed=None) for _ in range(dataset_count)]
    iterators = [itertools.cycle(datasets) for _ in runs]
    return [
        lambda run=run, iterator=iterator: run(*next(iterator))
        for run, iterator in zip(runs, iterators, strict=True)
    ]


def compute_min_ess(draws):
    """Return the minimum effective sample size over the last axis."""
    import arviz as az

    return float(az.ess(az.convert_to_dataset(draws))["x"].min())


def check_same_posterior(actual, expected):
    """Assert that means and sds agree within about five Monte Carlo errors."""
    sd = expected.std(axis=(0, 1))
    create_tolerance_check(0.12)(actual.mean(axis=(0, 1)) / sd, expected.mean(axis=(0, 1)) / sd)
    create_tolerance_check(0.1)(actual.std(axis=(0, 1)) / sd, 1)


def benchmark_rstanarm(repeats=3):
    """Compare effective draws per second with rstanarm."""
    X, y = data.simulate_regression(500, 10)
    frame = pd.DataFrame(X).add_prefix("x")
    call = "stan_glm(y ~ ., data = data, refresh = 0)"
    fit = r_peer.fit_in_r(call, frame.assign(y=y), repeats=repeats)
    peer_draws = np.stack([fit.draws[name] for name in frame], axis=-1)
    times, draws = zip(
        *(measure_seconds(lambda: run_library(X, y)) for _ in range(1 + repeats)), strict=True
    )
    check_same_posterior(draws[0], peer_draws)
    seconds = np.median(times[1:])
    ratio = compute_min_ess(draws[0]) / seconds / (compute_min_ess(peer_draws) / fit.seconds)
    title = "Fit and NUTS, 500 x 10, effective draws per second; rstanarm"
    print_comparison(title, seconds, fit.seconds, 30, ratio)


def main():
    """Run the benchmarks and print their table."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # raised by the peers
    print_comparison_header()
    if r_peer.has_package("rstanarm"):
        benchmark_rstanarm()
    for row_count, targets in ((500, (30, 10)), (20_000, (60, 25))):
        for peer, title, target in zip(
            (run_bambi, run_pymc), ("Bambi", "PyMC"), targets, strict=True
        ):
            runs = bind_new_datasets(row_count, run_library, peer)
            compare_timings(
                f"Fit and NUTS, {row_count:,} x 10, effective draws per second; {title}",
                *runs,
                check_same_posterior,
                target,
                repeats=3,
                count_output=compute_min_ess,
            )
    compare_timings(
        "Fit and NUTS, 500 x 10, on data that the peer has compiled before; Bambi",
        *bind_new_datasets(500, run_library, run_bambi, dataset_count=1),
        check_same_posterior,
        2,
        repeats=3,
        count_output=compute_min_ess,
    )
    runs = bind_new_datasets(500, lambda X, y: run_library(X, y, "exact"), run_bambi)
    compare_timings(
        "Fit and exact draws, 500 x 10; Bambi", *runs, check_same_posterior, 300, repeats=3
    )
    for row_count, target in ((200_000, 2), (500, 1)):
        compare_timings(
            f"Fit and `find_map`, {row_count:,} x 10; `pm.find_MAP`",
            *bind_new_datasets(row_count, find_library_map, find_pymc_map),
            create_tolerance_check(1e-3),
            target,
        )
