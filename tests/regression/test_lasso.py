import itertools

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, LassoCV

from bayesmodels import LassoRegression


def create_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 50)) + rng.normal(size=(20, 1))
    return X, X[:, :3] @ [3, -2, 1] + rng.normal(size=20)


def load_raw_diabetes():
    return load_diabetes(return_X_y=True, scaled=False)


def create_equivalent_lasso(alpha, n_rows, noise_scale):
    return LassoRegression(
        noise_scale=noise_scale,
        prior_scale=noise_scale**2 / (n_rows * alpha),
        intercept_prior=(0, np.inf),
        random_state=0,
    )


@pytest.mark.parametrize(
    ("data", "alpha", "noise_scale"),
    [
        (load_raw_diabetes, 5, 50),
        (load_raw_diabetes, 60, 50),
        (load_raw_diabetes, 1e4, 50),
        (create_wide_table, 0.3, 1),
        (create_wide_table, 0.02, 1),
    ],
)
def test_map_is_scikit_learns_lasso(data, alpha, noise_scale):
    X, y = data()
    actual = create_equivalent_lasso(alpha, len(y), noise_scale).fit(X, y).find_map()
    expected = Lasso(alpha, tol=1e-13, max_iter=10**6).fit(X, y)
    assert (expected.coef_ == 0).any()
    np.testing.assert_allclose(actual["coef"], expected.coef_, rtol=1e-7)  # so zeros are exact
    assert actual["intercept"].item() == pytest.approx(expected.intercept_, rel=1e-7)


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 0, 1, 2, 2]], ids=["tied", "duplicated"])
def test_map_is_optimal_for_a_factorial_design(columns):
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))[:, columns]
    y = X[:, 0] + X[:, 2] + X[:, 3] + X[:, 0] * X[:, 3]
    actual = create_equivalent_lasso(0.25, len(y), 1).fit(X, y).find_map()["coef"].to_numpy()
    expected = Lasso(0.25, tol=1e-13).fit(X, y).coef_
    np.testing.assert_allclose(X @ actual, X @ expected, atol=1e-9)
    assert np.abs(actual).sum() == pytest.approx(np.abs(expected).sum())


def test_with_unknown_noise_the_map_is_a_lasso_at_the_map_of_sigma():
    X, y = load_raw_diabetes()
    model = LassoRegression(prior_scale=0.3, intercept_prior=(0, 1e9), random_state=0).fit(X, y)
    mode = model.find_map()
    alpha = mode["sigma"].item() ** 2 / (len(y) * 0.3)
    expected = Lasso(alpha, tol=1e-13, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(mode["coef"], expected.coef_, rtol=1e-7)
    assert (mode["coef"] == 0).any()
    assert (model.coef_ != 0).all()


def test_an_interpolating_map_has_the_minimum_l1_norm():
    X, y = create_wide_table()
    mode = LassoRegression(prior_scale=10 / X.std(axis=0), random_state=0).fit(X, y).find_map()
    standardized = (X - X.mean(axis=0)) / X.std(axis=0)
    basis_pursuit = optimize.linprog(
        np.ones(100), A_eq=np.hstack([standardized, -standardized]), b_eq=y - y.mean()
    )
    expected = np.subtract(*basis_pursuit.x.reshape(2, -1))
    np.testing.assert_allclose(mode["coef"] * X.std(axis=0), expected, atol=1e-7)
    assert mode["sigma"] < 1e-10


@pytest.mark.parametrize(("scale", "is_signal"), [(0.07, True), (0.035, False)])
def test_the_map_and_the_draws_select_the_higher_of_two_modes(scale, is_signal):
    """A prior that conflicts with the slope gives two modes: the slope is signal, or noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    x -= x.mean()
    y = 10 * x + 0.05 * rng.normal(size=40)
    slopes, sigmas = np.linspace(0, 10.5, 2101)[:, None], np.geomspace(0.01, 30, 400)
    squares = ((y - y.mean() - slopes * x) ** 2).sum(axis=1, keepdims=True)
    density = -40 * np.log(sigmas) - squares / (2 * sigmas**2) - slopes / scale
    profile = (density + stats.t.logpdf(sigmas / y.std(), 4)).max(axis=1)
    assert profile[0] > profile[1] and profile[1950:].argmax() > 0  # both modes exist
    best = slopes[profile.argmax(), 0]
    assert (best > 9) == is_signal
    model = LassoRegression(prior_scale=scale, random_state=0).fit(x[:, None], y)
    assert model.find_map()["coef"].item() == pytest.approx(best, abs=0.005)
    assert model.coef_[0] == pytest.approx(best, abs=0.1)


def test_a_flat_column_is_not_shrunk_and_the_others_equal_their_prior_mean():
    X, y = load_raw_diabetes()
    model = LassoRegression(
        prior_scale=[1e-3, 1e-3, np.inf],
        prior_mean=[0.3, -7, 0],
        fit_intercept=False,
        random_state=0,
    )
    coef = model.fit(X[:, :3], y).find_map()["coef"].to_numpy()
    assert coef[:2].tolist() == [0.3, -7]
    remaining_coef = np.linalg.lstsq(X[:, [2]], y - X[:, :2] @ [0.3, -7])[0]
    assert coef[2] == pytest.approx(remaining_coef[0], rel=1e-9)


@pytest.mark.slow
def test_sampling_handles_a_gradient_entry_of_exactly_zero():
    X, y = [[1, 0, 2], [0, 1, 1]], [1, 2]
    for seed in range(25):
        assert np.isfinite(LassoRegression(random_state=seed).fit(X, y).coef_).all()


@pytest.mark.filterwarnings("ignore:The draws may not represent")  # they are few, to save time
@pytest.mark.slow
def test_the_learned_penalty_predicts_a_wide_table_as_cross_validation_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2050, 200))
    y = 3 * X[:, 0] + rng.normal(size=2050)
    model = LassoRegression(draws=200, chains=1, random_state=0).fit(X[:50], y[:50])
    expected = LassoCV().fit(X[:50], y[:50]).score(X[50:], y[50:])
    for estimate in "bayes", "map":
        assert (
            1 - np.var(model.predict(X[50:], estimate=estimate) - y[50:]) / y[50:].var()
            > expected - 0.02
        )
    mode = model.find_map()
    assert mode["coef"][0] > 2.5 and (mode["coef"] == 0).sum() > 190
    assert 0.5 < mode["sigma"] < 1.5
