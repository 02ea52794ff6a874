import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import QuantileRegressor

import bayesmodels as bm
from bayesmodels import RobustRegression


def create_line(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    return x, 1 + 2 * x + 0.5 * rng.normal(size=200)


def create_tied_table():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(120, 4)).astype(float)
    return X, X.sum(axis=1) + rng.integers(-2, 3, size=120)


@pytest.mark.parametrize(
    "data", [load_diabetes(return_X_y=True, scaled=False), create_tied_table()]
)
def test_the_laplace_mle_is_median_regression(data):
    X, y = data
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    model = RobustRegression("laplace", random_state=0).fit(X, y, weights)
    min_loss = weights @ np.abs(y - QuantileRegressor(alpha=0).fit(X, y, weights).predict(X))
    assert weights @ np.abs(y - model.predict(X, estimate="mle")) == pytest.approx(
        min_loss, rel=1e-10
    )
    assert model.estimate("mle")["sigma"].item() == pytest.approx(min_loss / weights.sum())


def test_the_laplace_map_solves_its_quadratic_program():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 3))
    y = X @ [2, -1, 0.5] + rng.laplace(size=25)
    model = RobustRegression("laplace", prior_scale=0.3, random_state=0, intercept_prior=(0, 0.3))
    mode = model.fit(X, y).find_map()
    rows, sigma = np.column_stack([np.ones(25), X]), mode["sigma"].item()
    # The dual is smooth, with a bound for each row.
    dual = optimize.minimize(
        lambda a: (0.09 * (a @ rows) @ (a @ rows) / 2 - a @ y, 0.09 * rows @ (a @ rows) - y),
        np.zeros(25),
        jac=True,
        bounds=[(-1 / sigma, 1 / sigma)] * 25,
        options={"ftol": 0, "gtol": 1e-12},
    )
    actual = np.append(mode["intercept"], mode["coef"])
    np.testing.assert_allclose(actual, 0.09 * dual.x @ rows, atol=1e-6)


@pytest.mark.parametrize("leverage", [0, 10, 100])
@pytest.mark.slow
def test_student_t_recovers_a_slope_that_outliers_bias(leverage):
    x, y = create_line()
    clean = RobustRegression(random_state=0).fit(x[10:, None], y[10:]).summary().iloc[1]
    assert clean["lower"] < 2 < clean["upper"]
    x[:10], y[:10] = np.abs(x[:10]) + 1 + leverage, -40
    assert bm.LinearRegression().fit(x[:, None], y).coef_[0] < 0.5
    model = RobustRegression(drop_gross_errors=False, random_state=0)
    slope = model.fit(x[:, None], y).summary().iloc[1]
    assert slope["sd"] < 0.06
    # Outliers retain some influence, so the slope need only be in the clean rows' interval.
    assert clean["lower"] < slope["mean"] < clean["upper"]
    assert slope["mean"] == pytest.approx(slope["map"], abs=4 * slope["sd"] / np.sqrt(1000))
    reference = optimize.minimize(
        lambda p: -stats.t.logpdf(y, 4, p[0] + p[1] * x, np.exp(p[2])).sum(), [1, 2, np.log(0.5)]
    )
    assert slope["mle"] == pytest.approx(reference.x[1], abs=1e-5)


@pytest.mark.filterwarnings("ignore:The draws may not represent")
@pytest.mark.parametrize(
    ("noise", "zeros"), [("student_t", 158), ("student_t", 180), ("laplace", 158)]
)
def test_a_y_of_mostly_zeros_raises(noise, zeros):
    x, y = create_line()
    with pytest.raises(ValueError, match=f"y is 0 in {zeros // 2}% of the rows"):
        RobustRegression(noise, random_state=0).fit(x[:, None], y * (np.arange(200) >= zeros))


def test_an_exact_line_is_found_among_outliers():
    x = create_line()[0]
    y = np.where(np.arange(200) < 10, 30, 1 + 2 * x)
    with pytest.warns(UserWarning, match="intervals have no width"):
        model = RobustRegression(random_state=0).fit(x[:, None], y)
    np.testing.assert_allclose(model.summary()[["map", "mean"]].T, [[1, 2, 0]] * 2, atol=1e-9)


@pytest.mark.slow
def test_either_of_a_rare_levels_two_rows_may_be_the_outlier():
    """Under a wide prior each level's two modes are mirror images, and the levels independent."""
    rng = np.random.default_rng(0)
    levels, y = ["a"] * 100 + list("bbcc"), rng.normal(size=104)
    y[[100, 102]] += 100
    model = RobustRegression(
        prior_scale=1e4, intercept_prior=(0, np.inf), draws=500, chains=1, random_state=0
    )
    with pytest.warns(UserWarning, match="several modes"):
        draws = model.fit({"g": levels}, y).sample(random_seed=0)["posterior"]["coef"].values
    fractions = np.bincount(((draws > 50) @ [1, 2]).ravel()) / 4000
    np.testing.assert_allclose(fractions, 1 / 4, atol=4 * np.sqrt(3 / 16 / 4000))


def test_the_laplace_mle_ignores_the_scale_of_the_weights():
    x, y = create_line()
    unweighted, normalized = (
        RobustRegression("laplace", random_state=0).fit(x[:41, None], y[:41], weight)
        for weight in (1, 1 / 41)
    )
    np.testing.assert_allclose(normalized.summary()["mle"], unweighted.summary()["mle"], rtol=1e-6)


@pytest.mark.slow
def test_multiple_modes_give_a_warning():
    """Two mirrored lines give two modes of equal mass."""
    x, y = create_line()
    x, y = np.tile(x[:40], 2), np.concatenate([y[:40] - 1 + 8 * x[:40], 1 - y[:40] - 8 * x[:40]])
    with pytest.warns(UserWarning, match="several modes"):
        RobustRegression(noise_df=0.5, random_state=0).fit(x[:, None], y)


def test_rows_in_any_order_give_the_same_draws():
    x, y = create_line()
    forward, backward = (
        RobustRegression(random_state=0).fit(x[::s, None], y[::s]) for s in (1, -1)
    )
    assert forward.summary().equals(backward.summary())


@pytest.mark.parametrize("df", [1.5, 7])
@pytest.mark.slow
def test_noise_df_matches_scipy(df):
    x, y = create_line()
    model = RobustRegression(noise_df=df, random_state=0).fit(x[:, None], y)
    intercept, coef, sigma = model.summary()["mle"]
    location, scale = stats.t.fit(y - coef * x, fdf=df)[1:]
    np.testing.assert_allclose([intercept, sigma], [location, scale], atol=2e-4)  # SciPy's xtol
    noise = stats.t(df, intercept, sigma)
    bounds = model.predict_interval([[0]], estimate="mle").iloc[0]
    np.testing.assert_allclose(bounds, noise.interval(0.95))
    assert model.predict([[0]], True, estimate="mle")[1][0] == pytest.approx(noise.std())


@pytest.mark.parametrize("settings", [{"noise": "cauchy"}, {"noise_df": 0}, {"noise_df": np.inf}])
def test_an_invalid_noise_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        RobustRegression(**settings).fit([[0], [1], [2]], [1, 3, 2])
