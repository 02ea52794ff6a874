"""The fast paths of linear regression, against dense algebra on the rows."""

import numpy as np
import pytest
from scipy import special, stats

import bayesmodels as bm
from tests.regression.test_regression import simulate_rows
from tests.samples import assert_same_model


def compute_dense_posterior(X, y, sds):
    """Weight a grid of sigma under a half-t(3, 2), and compute the coefficients given each."""
    sigmas = np.exp(np.linspace(-24, 6, 600) if len(X) < 100 else np.linspace(-1, 2, 1500))
    precisions = X.T @ X + sigmas[:, None, None] ** 2 * np.diag(sds**-2.0)
    if len(X) < sds.size:  # in the dual form, where a tiny sigma loses no precision
        cross_covariance = X * sds**2
        kernels = cross_covariance @ X.T + sigmas[:, None, None] ** 2 * np.eye(len(X))
        gains = np.linalg.solve(kernels, cross_covariance[None]).mT
        means, covariances = gains @ y, np.diag(sds**2) - gains @ cross_covariance
        logs = -(np.linalg.slogdet(kernels)[1] + np.linalg.solve(kernels, y) @ y) / 2
    else:
        means = np.linalg.solve(precisions, X.T @ y)
        covariances = sigmas[:, None, None] ** 2 * np.linalg.inv(precisions)
        logs = (sds.size - len(X)) * np.log(sigmas) - np.linalg.slogdet(precisions)[1] / 2
        logs -= (y @ y - means @ (X.T @ y)) / (2 * sigmas**2)
    weights = special.softmax(logs + stats.t.logpdf(sigmas, 3, 0, 2) + np.log(sigmas))
    return weights, sigmas, means, covariances


@pytest.mark.parametrize(
    ("row_count", "column_count", "scale"),
    [
        (10, 30, 1.0),
        (20, 3, 1.0),
        (40, 3, 0.3),
        (40, 3, 3.0),
        (150, 4, 0.1),
        (150, 4, 10.0),
        (5000, 4, 0.01),
        (5000, 4, 10.0),
    ],
)
def test_intervals_and_densities_match_dense_algebra(row_count, column_count, scale):
    X, y = simulate_rows(row_count + 12, column_count)
    (X, new), (y, outcomes) = np.split(X, [row_count]), np.split(y, [row_count])
    new[-3:] *= 30
    outcomes[:6] += np.arange(6) * 2
    settings = {"prior_scale": scale, "intercept_prior": (0, 4), "noise_prior": (3, 2)}
    model = bm.LinearRegression(**settings).fit(X, y)
    sds, rows = np.append(4, np.full(column_count, scale)), np.insert(new, 0, 1, axis=1)
    weights, sigmas, means, covariances = compute_dense_posterior(
        np.insert(X, 0, 1, axis=1), y, sds
    )

    def create_conditionals(rows, noise=0):
        variances = np.einsum("ij,kjl,il->ik", rows, covariances, rows) + noise**2
        return stats.norm(rows @ means.T, np.sqrt(variances))

    outcome = create_conditionals(rows, sigmas)
    for bounds, normals in [
        (model.predict_interval(new, 0.9), outcome),
        (model.predict_interval(new, 0.9, of="mean"), create_conditionals(rows)),
        (model.summary(0.9)[["lower", "upper"]][:-1], create_conditionals(np.eye(sds.size))),
    ]:
        probabilities = normals.cdf(bounds.to_numpy().T[..., None]) @ weights
        np.testing.assert_allclose(probabilities - [[0.05], [0.95]], 0, atol=1e-8)
    logs = np.log(outcome.pdf(outcomes[:, None]) @ weights)
    np.testing.assert_allclose(model.log_predictive(new, outcomes), logs, rtol=0, atol=1e-8)


def test_wide_draws_have_the_dense_covariance_under_some_flat_priors():
    X, y = simulate_rows(5, 12)
    sds = np.append(np.inf, np.linspace(0.5, 3, 11))
    model = bm.LinearRegression(prior_scale=sds, noise_scale=0.5, fit_intercept=False).fit(X, y)
    covariance = np.linalg.inv(X.T @ X / 0.25 + np.diag(sds**-2.0))
    np.testing.assert_allclose(model.summary()["sd"], np.sqrt(np.diag(covariance)), rtol=1e-10)
    draws = model.sample(10_000, method="exact", random_seed=0).posterior["coef"].to_numpy()
    errors = draws.reshape(-1, 12) - covariance @ X.T @ y / 0.25
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), errors.T)
    np.testing.assert_allclose(
        whitened @ whitened.T / 40_000, np.eye(12), atol=5 * np.sqrt(2 / 40_000)
    )


def test_wide_chunks_keep_no_more_rows_than_they_had():
    X, y = simulate_rows(30, 80)
    chunked = bm.LinearRegression()
    for rows in np.split(np.arange(30), [1, 2, 9, 11, 12, 26]):
        chunked.partial_fit(X[rows], y[rows])
    assert_same_model(chunked, bm.LinearRegression().fit(X, y))
    assert len(chunked._fit.statistics.scatter.factor) < 30


def test_many_columns_fit_an_exact_line_to_rounding_error():
    X, _ = simulate_rows(300, 100)
    X, coef = X * np.logspace(0, 1.5, 100), np.linspace(1, 2, 100)
    model = bm.LinearRegression(prior_scale=3, fit_intercept=False).fit(X, X @ coef)
    np.testing.assert_allclose(model.coef_, coef, rtol=1e-13)


@pytest.mark.parametrize(
    ("row_count", "column_count", "intercept_prior"),
    [(10, 30, "auto"), (20, 100, "auto"), (10, 40, (0, np.inf))],
)
@pytest.mark.slow
def test_pymc_agrees_on_a_wide_table_whose_mode_is_an_exact_fit(
    row_count, column_count, intercept_prior
):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((row_count, column_count))
    y = 1 + X @ rng.standard_normal(column_count) + rng.standard_normal(row_count)
    report = bm.LinearRegression(intercept_prior=intercept_prior).fit(X, y).check()
    assert report.passed, report
