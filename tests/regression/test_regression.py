import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import bayesmodels as bm
from tests.samples import assert_same_model

X5, Y5 = np.arange(10.0, 15)[:, None], np.array([1.0, 3, 2, 5, 4])
FLAT = {"prior_scale": np.inf, "intercept_prior": (0, np.inf), "noise_prior": (4, np.inf)}
FIXED = {"prior_scale": 1.5, "intercept_prior": (0, 4), "noise_prior": (3, 2)}


def simulate_rows(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    return X, 1 + X @ rng.normal(size=column_count) + rng.normal(size=row_count)


def integrate_log_evidence(X, y):
    """Integrate the joint normal density of y under FIXED over sigma, by QUADPACK."""
    scales, axes = np.linalg.eigh(16 + 1.5**2 * X @ X.T)

    def compute_log_joint(log_sigma):
        sigma = np.exp(log_sigma)
        likelihood = stats.norm.logpdf(y @ axes, 0, np.sqrt(scales.clip(0) + sigma**2)).sum()
        return likelihood + np.log(2) + stats.t.logpdf(sigma, 3, 0, 2) + log_sigma

    grid = np.linspace(-25, 15, 81)
    maximum = max(map(compute_log_joint, grid))
    area = integrate.quad(
        lambda t: np.exp(compute_log_joint(t) - maximum),
        -25,
        15,
        points=grid[1:-1],
        limit=500,
        epsrel=1e-10,
    )
    return maximum + np.log(area[0])


def test_mle_is_least_squares():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    mle, expected = (
        bm.LinearRegression().fit(X, y).estimate("mle"),
        linear_model.LinearRegression().fit(X, y),
    )
    np.testing.assert_allclose(mle["coef"], expected.coef_, rtol=1e-9)
    assert float(mle["intercept"]) == pytest.approx(expected.intercept_, rel=1e-9)
    assert float(mle["sigma"]) == pytest.approx(np.std(y - expected.predict(X)), rel=1e-9)


def test_known_noise_map_is_ridge_by_the_closed_form_and_by_pymc():
    X, y = load_diabetes(return_X_y=True)
    model = bm.LinearRegression(prior_scale=100, noise_scale=50, intercept_prior=(0, np.inf)).fit(
        X, y
    )
    ridge = linear_model.Ridge(alpha=50**2 / 100**2).fit(X, y)
    for point in (model.estimate("map"), model.find_map()):
        np.testing.assert_allclose(point["coef"], ridge.coef_, rtol=1e-7)
        assert float(point["intercept"]) == pytest.approx(ridge.intercept_, rel=1e-7)


def test_unknown_noise_map_is_the_mode_of_the_textbook_density():
    X, y = simulate_rows(12, 2)

    def compute_loss(p):
        prior = stats.norm.logpdf(p[:3], 0, [4, 1.5, 1.5]).sum() + stats.t.logpdf(p[3], 3, 0, 2)
        return -prior - stats.norm.logpdf(y, p[0] + X @ p[1:3], p[3]).sum()

    mode = optimize.minimize(
        compute_loss,
        [0, 0, 0, 1],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-13, "maxfev": 5000},
    )
    np.testing.assert_allclose(
        bm.LinearRegression(**FIXED).fit(X, y).summary()["map"], mode.x, atol=1e-6
    )


@pytest.mark.parametrize("prior_scale", ["auto", 1.0, np.inf, [1, np.inf, 1, np.inf, 1]], ids=str)
def test_find_map_holds_with_columns_from_1e_minus_8_to_1e8(prior_scale):
    X, y = simulate_rows(200, 5)
    model = bm.LinearRegression(prior_scale=prior_scale).fit(X * np.logspace(-8, 8, 5), y)
    summary, actual = model.summary(), model.find_map()
    errors = np.concatenate([np.ravel(v) for v in actual.values()]) - summary["map"]
    assert (errors.abs() <= 1e-6 * np.maximum(summary["map"].abs(), summary["sd"])).all()


@pytest.mark.parametrize("unit", [1e-9, 1e7, 1e9])
def test_every_estimate_scales_with_y(unit):
    baseline, scaled = bm.LinearRegression().fit(X5, Y5), bm.LinearRegression().fit(X5, unit * Y5)
    units = np.where(baseline.summary().columns == "prob_positive", 1, unit)
    np.testing.assert_allclose(scaled.summary() / units, baseline.summary(), rtol=1e-7)
    assert scaled.find_map()["coef"].item() / unit == pytest.approx(
        baseline.estimate("map")["coef"].item(), rel=1e-6
    )
    assert scaled.check().passed


def test_flat_priors_give_the_classical_student_t():
    X, y = simulate_rows(12, 2)
    model, design = bm.LinearRegression(**FLAT).fit(X, y), np.c_[np.ones(12), X]
    weights, [squares] = np.linalg.lstsq(design, y)[:2]
    df = 12 - 3 - 1  # flat in sigma, not in its logarithm
    covariance = np.linalg.inv(design.T @ design) * squares / df
    marginal, summary = stats.t(df, weights, np.sqrt(np.diag(covariance))), model.summary()
    np.testing.assert_allclose(
        summary[["sd", "lower"]][:3].T, [marginal.std(), marginal.ppf(0.025)], rtol=1e-8
    )
    assert summary.loc["sigma", "upper"] ** 2 == pytest.approx(
        squares / stats.chi2.ppf(0.025, df), rel=1e-8
    )
    predictive = stats.t(
        df,
        design @ weights,
        np.sqrt(squares / df + (design @ covariance * design).sum(1)),
    )
    np.testing.assert_allclose(
        model.predict_interval(X, 0.9)["upper"], predictive.ppf(0.95), rtol=1e-8
    )
    np.testing.assert_allclose(model.predict(X, return_std=True)[1], predictive.std(), rtol=1e-8)
    outliers = y + np.logspace(-1, 12, 12)
    np.testing.assert_allclose(
        model.log_predictive(X, outliers), predictive.logpdf(outliers), rtol=1e-8
    )
    with pytest.raises(ValueError, match="improper"):
        model.log_evidence_  # noqa: B018
    assert "prior" not in model.sample(method="exact").children


@pytest.mark.parametrize("shape", [(20, 3), (4, 9), (1, 1)])
def test_evidence_against_brute_force(shape):
    X, y = simulate_rows(*shape)
    assert bm.LinearRegression(**FIXED).fit(X, y).log_evidence_ == pytest.approx(
        integrate_log_evidence(X, y), abs=1e-8
    )


@pytest.mark.parametrize(
    ("shape", "outlier"),
    [
        ((6, 10), 0),
        ((40, 2), 1e4),
        ((25, 2), 99_999_999),
        ((6, 10), 1e4),
        ((3, 1), 0),
        ((12, 10), 0),
    ],
)
def test_loo_equals_refitting_with_many_columns_or_a_gross_outlier(shape, outlier):
    X, y = simulate_rows(*shape)
    y[0] += outlier
    model = bm.LinearRegression(**FIXED)
    refitted = [
        model.fit(np.delete(X, i, 0), np.delete(y, i)).log_predictive(X[[i]], y[[i]])[0]
        for i in range(len(y))
    ]
    np.testing.assert_allclose(model.fit(X, y).loo(X, y).elpd_i, refitted, atol=1e-7, rtol=0)


def test_loo_under_the_default_prior_where_one_row_prevents_an_exact_fit():
    x, y = np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 3, 5])
    model = bm.LinearRegression().fit(x[:, None], y)
    design = np.c_[np.ones(4), x - x.mean()] * [2.5 * y.std(), model.prior_scale_.item()]
    floor = 1e-12 * y.std() + 4 * np.finfo(float).eps * y.mean()
    sigma = np.geomspace(floor, 1e4, 20_001)

    def compute_log_evidence(rows):  # by the rows' joint Gaussian, diagonalized
        axes, values, _ = np.linalg.svd(design[rows])
        projections = ((y - y.mean())[rows] @ axes).round(13)
        variances = np.pad(values**2, (0, len(rows) - 2)) + sigma[:, None] ** 2
        likelihood = stats.norm.pdf(projections, 0, np.sqrt(variances)).prod(axis=1)
        prior = stats.t.pdf(sigma, 4, scale=y.std())
        return np.log(integrate.simpson(likelihood * prior * sigma, x=np.log(sigma)))

    indices = np.arange(4)
    expected = [
        compute_log_evidence(indices) - compute_log_evidence(np.delete(indices, i))
        for i in range(4)
    ]
    actual = model.loo(x[:, None], y).elpd_i
    np.testing.assert_allclose(actual, expected, atol=1e-7, rtol=0)


def test_a_row_a_trillion_sds_out_scores_what_it_adds_to_the_evidence():
    X, y = simulate_rows(2000, 2)
    y[0] = 1e12
    batch, others = (bm.LinearRegression(**FIXED).fit(X[k:], y[k:]) for k in (0, 1))
    added = batch.log_evidence_ - others.log_evidence_
    assert others.log_predictive(X[:1], y[:1])[0] == pytest.approx(added, rel=1e-9)


def test_a_prior_in_conflict_with_the_data_gives_two_noise_modes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 1))
    y = 21 * X[:, 0] + 0.12 * rng.normal(size=20)
    model = bm.LinearRegression(**FIXED).fit(X, y)
    assert model.log_evidence_ == pytest.approx(integrate_log_evidence(X, y), abs=1e-8)
    sigma = model.sample(method="exact", random_seed=0)["posterior"]["sigma"].values
    assert (sigma < 1).mean() > 0.01 and (sigma > 5).mean() > 0.01
    assert model.check(model.sample(method="exact", random_seed=1)).passed
    with pytest.warns(UserWarning) as records:
        model.sample(random_seed=0)
    assert "several modes" in str(records[0].message)


@pytest.mark.parametrize("slope", [15, 40])
def test_nuts_finds_whichever_noise_mode_dominates(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 1))
    report = (
        bm.LinearRegression(**FIXED).fit(X, slope * X[:, 0] + 0.1 * rng.normal(size=40)).check()
    )
    assert report.passed, report


def test_predictive_sd_is_smallest_at_the_mean_and_exceeds_the_noise():
    model = bm.LinearRegression().fit(X5, Y5)
    grid = np.linspace(8, 16, 81)
    sd = model.predict(grid[:, None], return_std=True)[1]
    assert grid[sd.argmin()] == 12
    assert sd.min() > model.estimate("mean")["sigma"]


def test_group_means_without_an_intercept():
    X = np.eye(2)[np.arange(60) % 2]
    y = 100 + np.random.default_rng(0).normal(size=60)
    model = bm.LinearRegression(fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, [y[::2].mean(), y[1::2].mean()], atol=0.01)
    assert float(model.estimate("mean")["sigma"]) == pytest.approx(y.std(), rel=0.05)


def test_default_priors_follow_weights_and_chunks():
    X, y = np.repeat(X5, 3, axis=0), np.repeat(Y5, 3)
    batch = bm.LinearRegression().fit(X, y)
    assert_same_model(bm.LinearRegression().fit(X5, Y5, sample_weight=3), batch)
    assert_same_model(
        bm.LinearRegression().partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:]), batch
    )


@pytest.mark.parametrize(
    ("X", "y", "reason"),
    [
        ([[1, 0, 2], [0, 1, 1]], [1, 2], "more weights"),
        (np.c_[X5, X5], Y5, "collinear"),
        (np.c_[X5, np.full(5, 0.1)], Y5, "'x1' is constant"),
    ],
    ids=["wide", "duplicate", "constant"],
)
def test_without_a_unique_mle_everything_bayesian_works(X, y, reason):
    model = bm.LinearRegression().fit(X, y)
    summary = model.summary()
    assert summary["mle"].isna().all()
    assert np.isfinite(summary.drop(columns="mle")).all(axis=None)
    with pytest.raises(ValueError, match=reason):
        model.predict(X, estimate="mle")
    report = model.check()
    assert report.passed, report
    with pytest.raises(ValueError, match="improper"):
        bm.LinearRegression(**FLAT).fit(X, y).sample()


def test_an_exact_fit_has_its_mode_on_the_floor_and_interpolates():
    model = bm.LinearRegression().fit(X5, 3 + 2 * X5[:, 0])
    for point in (model.estimate("map"), model.find_map()):
        assert point["coef"].item() == pytest.approx(2, rel=1e-10)
        assert point["sigma"] < 1e-10
    report = model.check()
    assert report.passed, report
    assert "floor" in report.note


@pytest.mark.parametrize(
    ("X", "y", "cause"), [(X5, np.full(5, 0.1), "y is constant"), ([[1]], [2], "only 1 sample")]
)
def test_constant_y_raises_on_prediction_and_not_on_partial_fit(X, y, cause):
    model = bm.LinearRegression().partial_fit(X, y)
    with pytest.raises(ValueError, match=cause):
        model.predict(X)
    assert np.isfinite(model.partial_fit(X5, Y5).predict(X)).all()
    assert np.isfinite(bm.LinearRegression(**FIXED).fit(X, y).predict_interval(X)).all(axis=None)


@pytest.mark.slow
def test_small_sample_intervals_cover():
    covered = []
    for seed in range(300):
        X, y = simulate_rows(48, 3, seed)
        bounds = bm.LinearRegression().fit(X[:8], y[:8]).predict_interval(X[8:])
        covered.append(((bounds["lower"] < y[8:]) & (y[8:] < bounds["upper"])).mean())
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("shape", [(60, 5), (30, 60)])
def test_evidence_prior_predicts_as_well_as_bayesian_ridge(shape):
    differences = []
    for seed in range(12):
        X, y = simulate_rows(shape[0] + 100, shape[1], seed)
        train, test = slice(shape[0]), slice(shape[0], None)
        actual = bm.LinearRegression(prior_scale="evidence").fit(X[train], y[train])
        expected = (
            linear_model.BayesianRidge().fit(X[train], y[train]).predict(X[test], return_std=True)
        )
        differences.append(
            np.mean(actual.log_predictive(X[test], y[test]) - stats.norm.logpdf(y[test], *expected))
        )
    assert np.mean(differences) > -2 * stats.sem(differences)


def test_evidence_prior_is_the_best_scale_and_is_positive():
    X, y = simulate_rows(60, 5)
    best = bm.LinearRegression(prior_scale="evidence").fit(X, y)
    for factor in (0.95, 1.05):
        assert (
            bm.LinearRegression(prior_scale=factor * best.prior_scale_).fit(X, y).log_evidence_
            < best.log_evidence_
        )
    unrelated = y - linear_model.LinearRegression().fit(X, y).predict(X)
    assert (
        bm.LinearRegression(prior_scale="evidence").fit(X, unrelated).summary()["sd"].min() > 0.01
    )


def test_text_columns_equal_indicators_against_the_first_sorted_level():
    X, y = simulate_rows(30, 1)
    frame = pd.DataFrame({"town": list("cab") * 10, "x": X[:, 0]})
    indicators = pd.get_dummies(frame, prefix_sep="=", drop_first=True, dtype=float)
    model = bm.LinearRegression().fit(frame, y)
    assert_same_model(model, bm.LinearRegression().fit(indicators, y))
    with pytest.raises(ValueError, match="'town' holds 'd'"):
        model.predict(frame.assign(town="d"))


@pytest.mark.parametrize(
    "setting",
    [
        {"prior_scale": 0},
        {"prior_scale": "wide"},
        {"prior_mean": np.nan},
        {"noise_scale": -1},
        {"intercept_prior": 3},
        {"noise_prior": (0, 1)},
        {"prior_scale": [1, 2]},
    ],
    ids=str,
)
def test_invalid_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        bm.LinearRegression(**setting).fit(X5, Y5)
