"""Logistic regression of more rows than a model keeps, in memory and on Dask workers."""

import os
import tempfile
import threading
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import statsmodels.api as sm
from distributed import Client, LocalCluster

import bayesmodels as bm
from examples.benchmarks.partitions import CLUSTER_OPTIONS, get_peak_bytes
from examples.benchmarks.timing import (
    create_tolerance_check,
    format_duration,
    measure_seconds,
    print_comparison,
    print_comparison_header,
    print_row,
)

MEMORY_ROW_COUNT, FILE_COUNT, ROWS_PER_FILE = 20_000_000, 100, 500_000
SLOPES = np.linspace(-0.5, 0.5, 10)


def simulate_rows(row_count, seed):
    """Return X and y."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, SLOPES.size))
    return X, rng.logistic(size=row_count) < X @ SLOPES


def benchmark_memory():
    """Time the posterior against statsmodels' MLE, and measure the extra memory."""
    X, y = simulate_rows(MEMORY_ROW_COUNT, 0)
    tracemalloc.start()
    bm.LogisticRegression().fit(X, y).summary()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds, summary = measure_seconds(lambda: bm.LogisticRegression().fit(X, y).summary())
    design = sm.add_constant(X)
    peer_seconds, peer = measure_seconds(lambda: sm.Logit(y, design).fit(disp=0))
    create_tolerance_check(0.01)((summary["mle"] - peer.params) / peer.bse, 0)
    create_tolerance_check(0.1)(summary["sd"] / peer.bse, 1)
    title = "Logistic, 2e7 x 10: fit and `summary`; statsmodels' MLE"
    print_comparison(title, seconds, peer_seconds, 2)
    print_row("Its extra memory", f"{peak_bytes / X.nbytes:.0%} of X", "", "", "")


def write_file(path, seed):
    """Write one Parquet file of simulated rows."""
    X, y = simulate_rows(ROWS_PER_FILE, seed)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(path)


def benchmark_partitions():
    """Fit on two workers, then again while one is killed, then in memory."""
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(**CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        paths = [Path(directory, f"{index:03}.parquet") for index in range(FILE_COUNT)]
        client.gather(client.map(write_file, paths, range(FILE_COUNT)))

        def summarize():
            return bm.fit_partitions(
                bm.LogisticRegression(), dd.read_parquet(directory), "y"
            ).summary()

        seconds, summary = measure_seconds(summarize)
        peak = f"{max(client.run(get_peak_bytes).values()) / 1e6:.0f} MB a worker"
        print_row("Logistic, 5e7 x 10 from Parquet", format_duration(seconds), "", peak, "")
        process_ids = set(client.run(os.getpid).values())
        threading.Timer(seconds / 2, os.kill, [min(process_ids), 9]).start()
        seconds, after_kill = measure_seconds(summarize)
        assert min(process_ids) not in client.run(os.getpid).values()
        pd.testing.assert_frame_equal(after_kill, summary)
        print_row("The same, with a worker killed", format_duration(seconds), "", "", "")
        table = pd.read_parquet(directory)
    in_memory = bm.LogisticRegression().fit(table.drop(columns="y"), table["y"]).summary()
    columns = ["map", "mean", "lower", "upper"]
    errors = (summary - in_memory)[columns].div(summary["sd"], axis=0).abs().max(axis=None)
    create_tolerance_check(0.01)(errors, 0)
    print_row("Its largest difference from the fit in memory", f"{errors:.0e} sd", "", "", "")


def main():
    """Run the benchmarks and print their table."""
    print_comparison_header()
    benchmark_memory()
    benchmark_partitions()
