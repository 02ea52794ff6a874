import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import assert_same_model

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "town": rng.choice(["Bern", "Oslo", "Rome"], 600),
        "mass": rng.gamma(9, size=600),
        "visits": rng.poisson(0.3, 600),
        "weight": rng.random(600),
        "y": rng.integers(2, size=600),
    }
).sort_values(["y", "town", "visits"], ignore_index=True)


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    """Parquet files sorted so that most lack a class or a level; two are empty."""
    directory = tmp_path_factory.mktemp("parquet")
    boundaries = [0, 0, 40, 100, 100, 180, 250, 330, 400, 470, 540, 600]
    for index in range(len(boundaries) - 1):
        ROWS[boundaries[index] : boundaries[index + 1]].to_parquet(
            directory / f"{index:02}.parquet", index=False
        )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        yield dd.read_parquet(directory)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (bm.LinearRegression(), ["town", "mass", "visits"]),
        (bm.NaiveBayes(kinds={"mass": "gaussian"}), ["town", "mass", "visits"]),
        (bm.MultilevelRegression(formula="~ mass + (1 | visits)"), ["visits", "mass"]),
        (bm.MultinomialNB(), ["mass", "visits"]),
    ],
)
@pytest.mark.slow
def test_partitions_equal_the_fit_in_memory(frame, model, columns):
    assert (frame.map_partitions(len).compute() == 0).sum() == 2
    fitted = bm.fit_partitions(model, frame[[*columns, "y", "weight"]], "y", sample_weight="weight")
    assert_same_model(fitted, clone(model).fit(ROWS[columns], ROWS["y"], ROWS["weight"]))


@pytest.mark.parametrize("kind", [bm.BetaBernoulli, bm.HierarchicalBetaBernoulli])
def test_rates_by_label(frame, kind):
    fitted = bm.fit_partitions(kind(), frame[["town", "y"]], "y")
    assert_same_model(fitted, kind().fit(ROWS["y"], ROWS["town"]))


def test_means_and_event_rates_by_label(frame):
    means = bm.fit_partitions(bm.NormalMean(), frame[["town", "mass"]], "mass")
    assert_same_model(means, bm.NormalMean().fit(ROWS["mass"], ROWS["town"]))
    columns = frame[["town", "visits", "mass"]]
    rates = bm.fit_partitions(bm.GammaPoisson(), columns, "visits", exposure="mass")
    expected = bm.GammaPoisson().fit(ROWS["visits"], ROWS["town"], exposure=ROWS["mass"])
    assert_same_model(rates, expected)
    np.testing.assert_allclose(rates.dispersion_, expected.dispersion_)


def test_finite_hypotheses(frame):
    probabilities = pd.DataFrame(
        [[0.34, 0.33, 0.33], [0.3, 0.35, 0.35]], columns=["Bern", "Oslo", "Rome"]
    )
    fitted = bm.fit_partitions(bm.FiniteHypotheses(probabilities), frame[["town"]], "town")
    assert_same_model(fitted, bm.FiniteHypotheses(probabilities).fit(ROWS["town"]))


def test_invalid_frames_name_the_cause(frame):
    with pytest.raises(ValueError, match="no column 'label'"):
        bm.fit_partitions(bm.NaiveBayes(), frame, "label")
    with pytest.raises(ValueError, match="every partition is empty"):
        bm.fit_partitions(bm.NaiveBayes(), frame[frame["mass"] < 0], "y")
    with pytest.raises(TypeError, match="use fit"):
        bm.fit_partitions(bm.NaiveBayes(), ROWS, "y")


def test_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    with pytest.raises(ImportError, match="dask extra"):
        bm.fit_partitions(bm.NaiveBayes(), ROWS, "y")


def test_booleans_with_missing_values_stay_booleans(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(
        "wet,note,y\n" + "True,True,True\n,,\nFalse,False,False\n" * 4 + "True,?!,True\n"
    )
    rows = pd.read_csv(path).dropna()
    partitioned = bm.fit_partitions(bm.NaiveBayes(), dd.from_pandas(rows, npartitions=3), "y")
    from_file = bm.fit_partitions(bm.NaiveBayes(), dd.read_csv(path).dropna(), "y")
    for model in (partitioned, from_file):
        assert model.classes_.tolist() == [False, True]
        assert_same_model(model, bm.NaiveBayes().fit(rows[["wet", "note"]], rows["y"]))


@pytest.mark.parametrize("formula", ["y ~ mass + town", "y ~ . - note"])
@pytest.mark.parametrize("first_note", [None, "True"])
@pytest.mark.slow
def test_each_partition_is_read_once(formula, first_note):
    rows = ROWS[["mass", "town", "y"]].assign(note=[first_note] * 150 + ["checked"] * 450)
    rows, reads = rows.astype({"note": "string"}), []

    def read_partition(index):
        reads.append(index)
        return rows[150 * index : 150 * (index + 1)]

    partitions = dd.from_map(read_partition, range(4), meta=rows[:0])
    with dask.config.set(scheduler="synchronous"):
        fitted = bm.fit_partitions(bm.LinearRegression(formula=formula), partitions)
    assert sorted(reads) == [0, 1, 2, 3]
    assert_same_model(fitted, bm.LinearRegression(formula=formula).fit(rows))
