"""Linear regression with a factor of many levels, against dense algebra on the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesmodels as bm


def simulate_levels(row_count, level_count, offset=0.0):
    """Return a frame with the factors g and h, and with x and z about `offset`."""
    rng = np.random.default_rng(0)
    g, h = rng.permutation(row_count) % level_count, rng.integers(3, size=row_count)
    x, z = rng.normal(size=(2, row_count))
    y = x + h + rng.normal(size=level_count)[g] + rng.normal(size=row_count)
    labels = {"g": [f"g{k:03}" for k in g], "h": np.array(list("abc"))[h]}
    return pd.DataFrame({"x": x + offset, **labels, "z": z + offset, "y": y})


def expand_indicators(frame, names):
    return pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", dtype=float)[names]


@pytest.mark.parametrize("formula", ["y ~ x + g + h + z", "y ~ 0 + g + x"])
def test_many_levels_match_the_normal_equations(formula):
    frame, weights = simulate_levels(1500, 300), np.arange(1500) % 3 + 0.5
    model = bm.LinearRegression(formula=formula, noise_scale=1.0, intercept_prior=(0, 4))
    summary = model.fit(frame, sample_weight=weights).summary()
    X, sds = expand_indicators(frame, model.feature_names_).to_numpy(), model.prior_scale_
    if "intercept" in summary.index:
        X, sds = np.column_stack([np.ones(len(X)), X]), np.append(4, sds)
    gram, products = X.T * weights @ X, X.T * weights @ frame["y"]
    covariance = np.linalg.inv(gram + np.diag(sds**-2.0))
    np.testing.assert_allclose(summary["mle"], np.linalg.solve(gram, products), atol=1e-10)
    np.testing.assert_allclose(summary["mean"], covariance @ products, atol=1e-9)
    np.testing.assert_allclose(summary["sd"], np.sqrt(np.diag(covariance)), rtol=1e-9)


def test_many_levels_lose_no_accuracy_on_ill_conditioned_columns():
    frame = simulate_levels(1500, 300)
    grid = np.round(frame[["x", "z"]] * 1024) / 1024  # so that the sums below are exact
    easy = frame.assign(x=grid["x"], z=grid["z"])
    hard = frame.assign(x=grid["x"] + 2.0**16, z=grid["x"] + grid["z"] / 2**20 + 2.0**16)
    expected, actual = (
        bm.LinearRegression(formula="y ~ x + z + g", prior_scale=np.inf).fit(rows).summary()
        for rows in (easy, hard)
    )
    columns = ["mle", "mean", "sd"]
    np.testing.assert_allclose(
        actual.loc["coef[z]", columns] / 2**20, expected.loc["coef[z]", columns], atol=1e-6
    )
    np.testing.assert_allclose(actual[columns][3:], expected[columns][3:], atol=1e-5)


@pytest.mark.parametrize("noise_density", [0, 0.01])
def test_sparse_and_dense_indicators_give_the_same_posterior(noise_density):
    frame = simulate_levels(600, 80, offset=1e6)
    X = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
    X = X + sparse.random_array(X.shape, density=noise_density, rng=0)
    expected = bm.LinearRegression().fit(X, frame["y"]).summary()
    chunked = bm.LinearRegression()
    for rows in (slice(0, 30), slice(30, 600)):
        chunked.partial_fit(sparse.csr_array(X[rows]), frame["y"][rows])
    pd.testing.assert_frame_equal(chunked.summary(), expected, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize(("value", "phrase"), [(np.nan, "missing"), (np.inf, "infinit")])
def test_a_nonfinite_sparse_entry_names_its_column(value, phrase):
    X = sparse.eye_array(100, format="lil")
    X[40, 7] = value
    with pytest.raises(ValueError, match=f"Column 7.*{phrase}"):
        bm.LinearRegression().fit(X, np.arange(100))
