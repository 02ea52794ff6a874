"""The default coefficient prior of generalized linear models. test_coverage.py has its coverage."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import bayesmodels as bm


def test_grouped_weighted_and_expanded_rows_have_the_same_prior():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(12, 5)), rng.integers(1, 9, 12)
    successes = rng.binomial(trials, special.expit(2 * X[:, 0]))
    both, y, weights = (
        np.vstack([X, X]),
        np.repeat([1, 0], 12),
        np.r_[successes, trials - successes],
    )
    expanded = bm.LogisticRegression().fit(both.repeat(weights, axis=0), y.repeat(weights))
    grouped = bm.LogisticRegression("binomial").fit(X, successes, trials=trials)
    weighted = bm.LogisticRegression().fit(both, y, weights)
    for model in (grouped, weighted):
        np.testing.assert_allclose(model.prior_scale_, expanded.prior_scale_, rtol=1e-9)


@pytest.mark.parametrize("coef", [0.3, 3, 10])
def test_the_map_of_many_rows_is_near_the_mle_for_any_coefficient(coef):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = rng.random(len(X)) < special.expit(coef * X[:, 0])
    mle = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    actual = bm.LogisticRegression().fit(X, y).estimate("map")["coef"].values
    np.testing.assert_array_less(np.abs(actual - mle.params[1:]), 0.25 * mle.bse[1:])


@pytest.mark.parametrize("model", [bm.LogisticRegression(), bm.CountRegression("poisson")])
def test_the_prior_stays_finite_under_separation(model):
    x = np.array([[0], [1]])
    scales = [model.fit(x, [0, 1], [count, count]).prior_scale_.item() for count in (3, 1e3, 1e6)]
    empirical_log_odds_ratio = 2 * np.log((1e6 + 0.5) / 0.5)
    assert 1 < min(scales) < max(scales) < empirical_log_odds_ratio


def test_the_prior_of_a_count_does_not_depend_on_the_unit_of_exposure():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(30, 3)), rng.uniform(1, 2, 30)
    y = rng.poisson(exposure * np.exp(X[:, 0]))
    days, seconds = (bm.CountRegression().fit(X, y, exposure=exposure * k) for k in (1, 86_400))
    np.testing.assert_allclose(days.prior_scale_, seconds.prior_scale_, rtol=1e-9)


@pytest.mark.parametrize("model", [bm.LogNormalRegression(), bm.SurvivalRegression()])
@pytest.mark.slow
def test_more_columns_than_rows_predict_like_linear_regression_of_log_y(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12))
    log_y = X[:, 0] + rng.normal(size=200)
    linear = bm.LinearRegression().fit(X[:10], log_y[:10])
    expected = linear.log_predictive(X[10:], log_y[10:]) - log_y[10:]
    actual = model.fit(X[:10], np.exp(log_y[:10])).log_predictive(X[10:], np.exp(log_y[10:]))
    assert actual.mean() > expected.mean() - 0.15


def test_the_zeros_of_a_hurdle_do_not_count_as_rows_that_identify_the_amounts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12))
    y = np.exp(X[:, 0] + rng.normal(size=200))
    for nonzero_count in (10, 100):
        hurdle = bm.LogNormalRegression(zero_formula="~ 1")
        hurdle.fit(X, y * (np.arange(200) < nonzero_count))
        amounts = bm.LogNormalRegression().fit(X[:nonzero_count], y[:nonzero_count])
        ratio = np.median(hurdle.prior_scale_ / amounts.prior_scale_)
        assert ratio == pytest.approx(1, abs=0.3)  # the columns' steps come from all rows
