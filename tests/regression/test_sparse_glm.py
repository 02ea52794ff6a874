"""Generalized linear models of sparse and of very many columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special, stats
from sklearn import linear_model, metrics

import bayesmodels as bm
from bayesmodels.runtime.limits import Limit
from bayesmodels.tables import csr


def simulate_words(row_count, column_count, coef_sd=0.5):
    """Return counts of 20 words in each row, with Zipf's frequencies, and a linear predictor."""
    rng = np.random.default_rng(0)
    frequencies = special.softmax(-np.log(np.arange(column_count) + 20))
    words = rng.choice(column_count, (row_count, 20), p=frequencies)
    coordinates = np.arange(row_count).repeat(20), words.ravel()
    X = sparse.csr_array((np.ones(words.size), coordinates), (row_count, column_count))
    eta = X @ rng.normal(0, coef_sd, column_count)
    return X, eta - eta.mean(), rng


def draw_outcomes(eta, rng):
    """Return a model and a y for each family."""
    latent = eta + rng.logistic(size=eta.size)
    counts = rng.poisson(np.exp(eta / 3) * rng.gamma(2, 0.5, eta.size))
    return {
        "binary": (bm.LogisticRegression(), latent > 0),
        "classes": (bm.LogisticRegression(), np.digitize(latent, [-1, 1])),
        "ordinal": (bm.OrdinalRegression(), np.digitize(latent, [-1, 1])),
        "counts": (bm.CountRegression(), counts),
        "hurdle": (
            bm.GammaRegression(),
            (latent > -1) * np.exp(eta / 3) * rng.gamma(2, 1, eta.size),
        ),
    }


FAMILIES = ["binary", "classes", "ordinal", "counts", "hurdle"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_compressed_columns_give_the_dense_prior_and_mode(family, monkeypatch):
    X, eta, rng = simulate_words(4300, 300)
    X = sparse.hstack([X[:, 230:], rng.normal(5, 1, (eta.size, 1)), np.zeros((eta.size, 1))], "csr")
    (model, y), weights = draw_outcomes(eta, rng)[family], rng.integers(1, 4, eta.size)

    def fit_and_predict(table):
        model.fit(table, y, weights)
        scores = model.log_predictive(table[:50], y[:50], estimate="map")
        sds = model._fit.statistics.compute_feature_sds()
        return np.concatenate(
            [model.prior_scale_, model.estimate("map")["coef"].values.flat, scores, sds]
        )

    actual = fit_and_predict(X)
    assert model._fit.statistics.distinct.compressed is not None
    monkeypatch.setattr(csr, "_MAX_DENSITY", -1)
    np.testing.assert_allclose(actual, fit_and_predict(X.toarray()), rtol=1e-6, atol=1e-7)
    assert model._fit.statistics.distinct.compressed is None


def test_the_map_of_a_vocabulary_matches_scikit_learn():
    X, eta, rng = simulate_words(1000, 20_000)
    y = draw_outcomes(eta, rng)["binary"][1]
    model = bm.LogisticRegression(prior_scale=0.5, intercept_prior=(0, np.inf)).fit(X, y)
    peer = linear_model.LogisticRegression(alpha=4, tol=1e-10, solver="newton-cg").fit(X, y)
    np.testing.assert_allclose(model.estimate("map")["coef"], peer.coef_[0], atol=1e-4)
    np.testing.assert_allclose(
        model.predict_proba(X, estimate="map"), peer.predict_proba(X), atol=1e-4
    )


@pytest.mark.parametrize("coef_sd", [0, 0.2, 1])
def test_the_default_prior_of_a_vocabulary_predicts_as_well_as_a_tuned_penalty(coef_sd):
    X, eta, rng = simulate_words(6000, 3000, coef_sd)
    y = draw_outcomes(eta, rng)["binary"][1]
    model = bm.LogisticRegression().fit(X[:2000], y[:2000])
    peers = [
        linear_model.LogisticRegression(alpha=alpha).fit(X[:2000], y[:2000])
        for alpha in (1e4, 25, 1)
    ]
    best = min(metrics.log_loss(y[2000:], peer.predict_proba(X[2000:])) for peer in peers)
    assert -model.log_predictive(X[2000:], y[2000:], estimate="map").mean() < best + 0.01


def test_a_clear_effect_is_not_shrunk_with_a_vocabulary_of_noise():
    X, eta, rng = simulate_words(3000, 2000)
    is_treated = rng.random(eta.size) < 0.5
    y = rng.random(eta.size) < special.expit(is_treated - 0.5)
    model = bm.LogisticRegression().fit(sparse.hstack([is_treated[:, None], X]), y)
    expected = np.diff([special.logit(y[is_treated == arm].mean()) for arm in (False, True)])[0]
    assert model.estimate("map")["coef"][0] == pytest.approx(expected, abs=0.04)  # half an sd


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_conjugate_gradients_find_the_mode_of_the_direct_solver(family, monkeypatch):
    X, eta, rng = simulate_words(600, 150)
    model, y = draw_outcomes(eta, rng)[family]
    model.set_params(prior_scale=0.4)
    if family == "hurdle":
        model.set_params(zero_prior_scale=0.4)
    expected = model.fit(X, y).estimate("map")
    monkeypatch.setattr("bayesmodels.runtime.limits.GLM_COLUMNS", Limit(100, "design columns"))
    actual = model.fit(X, y).estimate("map")
    assert model._posterior.mode.expansion.likelihood.is_wide
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-3)


@pytest.mark.parametrize("level_count", [150, 1100])
@pytest.mark.slow
def test_the_posterior_of_many_skewed_coefficients_matches_quadrature(level_count):
    """Without an intercept, each level's posterior is an integral in one dimension."""
    successes, grid = np.arange(level_count) % 3, np.linspace(-14, 6, 2001)
    model = bm.LogisticRegression("binomial", prior_scale=2.0, fit_intercept=False)
    model.fit(sparse.eye_array(level_count), successes, trials=20)
    joint = stats.binom.pmf(successes[:, None], 20, special.expit(grid)) * stats.norm.pdf(
        grid, 0, 2
    )
    evidences = integrate.trapezoid(joint, grid)
    weights = joint / joint.sum(axis=1, keepdims=True)
    means, summary = weights @ grid, model.summary()
    sds = np.sqrt(weights @ grid**2 - means**2)
    assert model.sampler_ == "Hamiltonian Monte Carlo"
    errors = (summary["mean"] - means) / sds * np.sqrt(model.effective_draws_)
    assert np.abs(errors).max() < 4.5
    assert abs(errors.mean()) < 4 / np.sqrt(level_count)
    assert (summary["sd"] / sds).mean() == pytest.approx(1, abs=0.01)
    predictions = model.predict_proba(sparse.eye_array(level_count))[:, 1]
    np.testing.assert_allclose(predictions, weights @ special.expit(grid), atol=0.015)
    if level_count < 1000:
        error = model._sample.evidence_error
        assert model.log_evidence_ == pytest.approx(np.log(evidences).sum(), abs=4 * error)


def test_chunks_dense_rows_and_a_saved_file_give_the_same_vocabulary_fit(tmp_path):
    X, eta, rng = simulate_words(300, 1500)
    X, y = sparse.vstack([X, X[:40]]), np.resize(draw_outcomes(eta, rng)["binary"][1], 340)
    model, chunked = bm.LogisticRegression().fit(X, y), bm.LogisticRegression()
    chunked.partial_fit(X[:100], y[:100]).partial_fit(X[100:200].toarray(), y[100:200])
    model.save(tmp_path / "model.bm")
    assert (tmp_path / "model.bm").stat().st_size < 200_000  # 3.6 MB if dense
    for other in (
        chunked.merge(bm.LogisticRegression().fit(sparse.coo_matrix(X[200:]), y[200:])),
        bm.LogisticRegression().fit(X.toarray(), y),
        bm.load(tmp_path / "model.bm"),
    ):
        assert other.is_fitted_to(X, y)
        np.testing.assert_allclose(
            other.predict_proba(X.toarray(), estimate="map"), model.predict_proba(X, estimate="map")
        )


def test_chunks_may_bring_new_levels_of_a_compressed_factor():
    rng = np.random.default_rng(0)
    levels = np.sort(rng.integers(100, size=1000))[::-1]
    frame = pd.DataFrame({"g": [f"g{k}" for k in levels], "x": rng.integers(3, size=1000)})
    y, chunked = rng.poisson(2, 1000), bm.CountRegression()
    for rows in (slice(0, 100), slice(100, 900), slice(900, None)):
        chunked.partial_fit(frame[rows], y[rows])
    expected = bm.CountRegression().fit(frame, y).estimate("map")
    np.testing.assert_allclose(chunked.estimate("map")["coef"], expected["coef"], atol=1e-9)


def test_fit_leaves_unsorted_and_duplicate_entries_of_the_input_unchanged():
    indices, y = np.tile([70, 3, 70], 50) + np.arange(50).repeat(3) % 5, np.arange(50) % 2
    X = sparse.csr_array((np.ones(150), indices.copy(), np.arange(0, 151, 3)), (50, 80))
    actual = bm.LogisticRegression().fit(X, y).estimate("map")
    np.testing.assert_array_equal(X.indices, indices)
    assert actual.equals(bm.LogisticRegression().fit(X.toarray(), y).estimate("map"))


@pytest.mark.parametrize(
    ("column_count", "call", "pattern"),
    [
        (200_001, lambda model, X: None, "200,001 design columns, and the limit is 200,000"),
        (5001, lambda model, X: model.predict(X), 'limit is 5,000.*estimate="map"'),
        (5001, lambda model, X: model.sample(method="exact"), "limit is 5,000"),
        (1001, lambda model, X: model.sample(), 'limit is 1,000.*method="exact"'),
        (1002, lambda model, X: model.estimate("mle"), "at most 1,000 coefficients"),
    ],
)
def test_a_refusal_names_the_limit_that_applies(column_count, call, pattern):
    X = sparse.eye_array(40, column_count)
    with pytest.raises(ValueError, match=pattern):
        call(bm.LogisticRegression().fit(X, np.arange(40) % 2), X)


def test_a_sample_of_each_level_gives_the_posterior_of_all_rows():
    """Under a known slope and no intercept, each level's posterior is an integral on a grid."""
    rng, level_count, grid = np.random.default_rng(0), 70, np.linspace(-16, 0, 161)
    levels, x = np.arange(21_000) % level_count, rng.normal(size=21_000)
    y = rng.random(x.size) < special.expit(x - 5.5)
    X = sparse.hstack([x[:, None], sparse.eye_array(level_count, format="csr")[levels]])
    means, scales = np.array([[1, 1e-6]] + [[-5, 2]] * level_count).T
    model = bm.LogisticRegression(prior_mean=means, prior_scale=scales, fit_intercept=False)
    draws = model.fit(X, y).sample(256, chains=4, method="exact", random_seed=0)
    draws = draws["posterior"]["coef"].values.reshape(-1, 1 + level_count)[:, 1:]
    logs = special.log_expit((2 * y - 1)[:, None] * (x[:, None] + grid))
    logs = logs.reshape(-1, level_count, grid.size).sum(axis=0) + stats.norm.logpdf(grid, -5, 2)
    weights = special.softmax(logs, axis=1)
    sds = np.sqrt(weights @ grid**2 - (weights @ grid) ** 2)
    errors = (draws.mean(axis=0) - weights @ grid) / sds * np.sqrt(0.6 * len(draws))
    assert np.abs(errors).max() < 4
    assert abs(errors.mean()) < 4 / np.sqrt(level_count)
    assert (draws.std(axis=0) / sds).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("zero_formula", ["~ 1", "~ x"])
def test_a_compressed_factor_takes_a_zero_formula(zero_formula, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": [f"g{k % 70}" for k in range(700)], "x": rng.normal(size=700)})
    frame["y"] = rng.poisson(4, 700) * (rng.random(700) < 0.7)
    model = bm.CountRegression(formula="y ~ x + g", zero_formula=zero_formula)
    actual = model.fit(frame).predict(frame, estimate="map")
    monkeypatch.setattr(csr, "_MAX_DENSITY", -1)
    np.testing.assert_allclose(actual, model.fit(frame).predict(frame, estimate="map"), rtol=1e-5)
