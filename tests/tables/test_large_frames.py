import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesmodels as bm
from bayesmodels.tables import columns
from bayesmodels.tables.containers import to_pandas
from bayesmodels.tables.table import Table


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Float32, pl.Float64, pl.Boolean])
def test_a_polars_frame_of_one_dtype_keeps_its_values(dtype):
    frame = pl.DataFrame({"b": [0, 1, 1], "a": [1, 1, 0]}).cast(dtype)
    pd.testing.assert_frame_equal(to_pandas(frame), frame.to_pandas())


def test_long_integers_beside_a_null_stay_exact():
    assert to_pandas(pl.DataFrame({"id": [2**60 + 1, None]}))["id"][0] == 2**60 + 1


@pytest.mark.parametrize("kind", [bm.MultinomialNB, bm.CategoricalNB, bm.GaussianNB])
def test_zero_copy_and_columnwise_reads_agree(kind):
    rng = np.random.default_rng(0)
    homogeneous, y = (
        pd.DataFrame(rng.poisson(1, (9000, 30))).add_prefix("x"),
        rng.integers(3, size=9000),
    )
    mixed = homogeneous.astype({"x3": float})
    assert np.shares_memory(Table.read(homogeneous).matrix, homogeneous["x0"].to_numpy())
    assert Table.read(mixed).matrix is None
    actual, expected = (kind().fit(X, y).predict_proba(X) for X in (homogeneous, mixed))
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("late_value", [None, "z"])
def test_parallel_factorization_matches_pandas(late_value):
    values = np.random.default_rng(0).choice(["b", "a", "é", None], 300_000).tolist()
    parts = [None] * 200_000, values, [late_value] * 100_000, [f"n{index}" for index in range(200)]
    series = pd.concat([pd.Series(part, dtype="string[pyarrow]") for part in parts])
    coded, (codes, levels) = columns.read_column(series, "x"), pd.factorize(series)
    assert coded.levels == levels.tolist()
    np.testing.assert_array_equal(coded.codes, codes)
