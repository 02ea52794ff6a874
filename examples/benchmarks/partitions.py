"""Fifty million rows from Parquet files, on two Dask workers."""

import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayesmodels as bm
from examples.benchmarks.timing import (
    create_tolerance_check,
    format_duration,
    measure_seconds,
    print_header,
    print_row,
)

FILE_COUNT, ROWS_PER_FILE = 100, 500_000
SLOPES = [1.0, -2.0, 0.5, 0.0]
CLUSTER_OPTIONS = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
}


def write_file(path, seed):
    """Write one Parquet file of simulated rows."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((ROWS_PER_FILE, len(SLOPES)))
    frame = pd.DataFrame(X).add_prefix("x")
    frame["town"] = pd.Series(["Bern", "Oslo", "Rome"]).iloc[rng.integers(3, size=len(X))].array
    frame["y"] = X @ SLOPES + rng.standard_normal(len(X))
    frame["high"] = frame["y"] > 0
    frame.to_parquet(path)


def get_peak_bytes():
    """Return the peak resident memory from /proc; getrusage would include the parent's peak."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main():
    """Run the benchmarks and print their table."""
    print_header("Model, 5e7 rows x 5 columns", "Time", "Peak resident memory of a worker")
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(**CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        client.gather(
            client.map(
                write_file,
                [Path(directory, f"{k:03}.parquet") for k in range(FILE_COUNT)],
                range(FILE_COUNT),
            )
        )
        frame = dd.read_parquet(directory)
        for model, target, unused in (
            (bm.LinearRegression(), "y", "high"),
            (bm.NaiveBayes(), "high", "y"),
        ):
            seconds, fitted = measure_seconds(
                partial(bm.fit_partitions, model, frame.drop(columns=unused), target)
            )
            if target == "y":
                create_tolerance_check(1e-3)(fitted.coef_[:4], SLOPES)
            else:
                assert fitted.class_count_.sum() == FILE_COUNT * ROWS_PER_FILE
            print_row(
                type(model).__name__,
                format_duration(seconds),
                f"{max(client.run(get_peak_bytes).values()) / 1e6:.0f} MB",
            )
