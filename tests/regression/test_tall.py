"""Tables of more rows than a model keeps, under limits that are lowered to keep the tests quick."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.base import clone

import bayesmodels as bm
from bayesmodels.regression.laplace import tall
from bayesmodels.regression.laplace.likelihood import Expansion
from bayesmodels.regression.laplace.newton import find_mode
from bayesmodels.runtime import limits

ROW_COUNT, SAMPLE_ROW_COUNT = 40_000, 5_000
# A sample's sum of squares has a relative error of about sqrt(2 / n), and an sd has half of that.
SD_TOLERANCE = 4 * np.sqrt(2 / SAMPLE_ROW_COUNT) / 2


def create_table():
    """Return rows with a level, a class and a hurdle's zeros that a uniform sample would miss."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": 1e3 + rng.normal(size=ROW_COUNT), "b": rng.exponential(size=ROW_COUNT)}
    )
    table["town"] = rng.choice(["Bern", "Oslo"], ROW_COUNT)
    table.loc[ROW_COUNT - 12 :, "town"] = "Rome"
    eta = 0.5 * (table["a"] - 1e3) - 0.3 * table["b"] + 0.4 * (table["town"] == "Oslo")
    latent, amount = eta + rng.logistic(size=ROW_COUNT), np.exp(eta) * rng.gamma(2, 0.5, ROW_COUNT)
    days = rng.integers(1, 6, ROW_COUNT)
    return table.assign(
        won=latent > 0,
        rare=latent > 7,
        grade=np.digitize(latent, [-1, 0, 1, 8]),
        amount=amount,
        spent=amount * (np.arange(ROW_COUNT) % 15_000 > 0),
        days=days,
        visits=rng.poisson(days * amount),
        inflated=rng.poisson(3 * np.exp(eta)) * (rng.random(ROW_COUNT) < 0.7),
        successes=rng.binomial(days, amount / (1 + amount)),
        died=rng.random(ROW_COUNT) < 0.7,
        weight=rng.integers(1, 4, ROW_COUNT),
    )


TABLE = create_table()
CASES = {
    "logistic": (bm.LogisticRegression(), "won", {}),
    "rare events": (bm.LogisticRegression(), "rare", {"sample_weight": "weight"}),
    "multiclass": (bm.LogisticRegression(), "grade", {}),
    "beta-binomial": (bm.LogisticRegression(), "successes", {"trials": "days"}),
    "ordinal": (bm.OrdinalRegression(), "grade", {}),
    "counts": (bm.CountRegression(), "visits", {"exposure": "days"}),
    "zero inflation": (bm.CountRegression("poisson", zero_formula="~ b"), "inflated", {}),
    "hurdle": (bm.GammaRegression(), "spent", {}),
    "lognormal": (bm.LogNormalRegression(), "amount", {}),
    "survival": (bm.SurvivalRegression(), "amount", {"event": "died"}),
}


def create_model(name):
    model, response, keywords = CASES[name]
    return clone(model).set_params(formula=f"{response} ~ a + b + town"), keywords


@pytest.fixture
def lower_limits(monkeypatch):
    def apply():
        monkeypatch.setattr(limits, "GLM_ROWS", limits.Limit(ROW_COUNT / 2, "distinct rows"))
        monkeypatch.setattr(tall, "SAMPLE_ROW_COUNT", SAMPLE_ROW_COUNT)

    return apply


def get_laplace_moments(model):
    """Return the mean and sd of each variable under Laplace's approximation, by common draws."""
    mode, prior = model._posterior.mode, model._posterior.prior
    # The search may have reused the curvature of a previous point.
    mode = find_mode(Expansion(mode.expansion.likelihood, mode.point), mode.penalty)
    normals = np.vstack([np.eye(mode.point.size), -np.eye(mode.point.size)]) / 100
    draws = prior.from_points(mode.point + normals @ mode.covariance_root.T)
    values = np.hstack([value.reshape(len(normals), -1) for value in draws.values()])
    return values.mean(axis=0), 100 * np.sqrt(mode.point.size) * values.std(axis=0)


@pytest.mark.parametrize("name", CASES)
def test_sample_has_the_posterior_of_all_rows(name, lower_limits):
    model, keywords = create_model(name)
    full = clone(model).fit(TABLE, **keywords)
    expected_mean, expected_sd = get_laplace_moments(full)
    lower_limits()
    mean, sd = get_laplace_moments(model.fit(TABLE, **keywords))
    assert len(model._fit.statistics.distinct.rows) < 1.2 * SAMPLE_ROW_COUNT
    np.testing.assert_allclose(sd, expected_sd, rtol=SD_TOLERANCE)
    np.testing.assert_allclose((mean - expected_mean) / expected_sd, 0, atol=2 * SD_TOLERANCE)
    assert model.compute_fingerprint().target.matches(full.compute_fingerprint().target)


def test_logistic_mle_and_standard_errors_match_statsmodels(lower_limits):
    lower_limits()
    model = bm.LogisticRegression().fit(TABLE[["a", "b"]], TABLE["won"])
    expected = sm.Logit(TABLE["won"], sm.add_constant(TABLE[["a", "b"]])).fit(disp=0)
    summary = model.summary()
    errors = (summary["mle"].to_numpy() - expected.params) / expected.bse
    np.testing.assert_allclose(errors, 0, atol=SD_TOLERANCE)
    draw_error = 4 / np.sqrt(2 * model.effective_draws_)
    np.testing.assert_allclose(summary["sd"], expected.bse, rtol=np.hypot(SD_TOLERANCE, draw_error))
    assert "weights count as" not in str(summary)


@pytest.mark.parametrize("name", ["rare events", "multiclass", "counts"])
@pytest.mark.slow
def test_partitions_equal_the_fit_in_memory(name, lower_limits):
    lower_limits()
    model, keywords = create_model(name)
    table = TABLE.assign(b=TABLE["b"].mask(TABLE.index < 9_000))  # empties the first partition
    model.set_params(missing="drop")
    with dask.config.set(scheduler="synchronous"):
        fitted = bm.fit_partitions(model, dd.from_pandas(table, npartitions=5), **keywords)
    expected = model.fit(table, **keywords)
    assert fitted.n_dropped_ == expected.n_dropped_ == 9_000
    assert fitted._row_arguments == expected._row_arguments
    np.testing.assert_allclose(
        get_laplace_moments(fitted), get_laplace_moments(expected), rtol=1e-6
    )


@pytest.mark.parametrize(
    "parts",
    [[TABLE[:15_000], TABLE[15_000:16_000]], [pd.concat([TABLE[:9_000]] * 3)] * 3],
    ids=["uneven", "repeated"],
)
def test_partitions_keep_distinct_rows_that_are_within_the_limit(parts, lower_limits):
    lower_limits()
    model = create_model("logistic")[0]
    with dask.config.set(scheduler="synchronous"):
        fitted = bm.fit_partitions(model, dd.from_map(parts.__getitem__, range(len(parts))))
    assert fitted.is_fitted_to(pd.concat(parts))


def test_factor_of_many_levels(lower_limits):
    table = TABLE.assign(shop=pd.Categorical(np.arange(ROW_COUNT) % 70))
    model = bm.LogisticRegression(formula="won ~ b + shop")
    expected_mean, expected_sd = get_laplace_moments(model.fit(table))
    lower_limits()
    mean, sd = get_laplace_moments(model.fit(table))
    assert model._fit.statistics.distinct.compressed is not None
    np.testing.assert_allclose(sd, expected_sd, rtol=SD_TOLERANCE)
    np.testing.assert_allclose((mean - expected_mean) / expected_sd, 0, atol=2 * SD_TOLERANCE)


def test_saved_sample_predicts_alike_and_refuses_what_needs_the_rows(lower_limits, tmp_path):
    lower_limits()
    model = create_model("logistic")[0].fit(TABLE)
    model.save(tmp_path / "tall.bm")
    loaded = bm.load(tmp_path / "tall.bm")
    np.testing.assert_array_equal(loaded.predict_proba(TABLE[:5]), model.predict_proba(TABLE[:5]))
    with pytest.raises(ValueError, match="cannot take more"):
        loaded.partial_fit(TABLE[:5])
    with pytest.raises(ValueError, match="no leave-one-out"):
        loaded.loo(TABLE)


@pytest.mark.slow
def test_sample_gives_the_bayes_factor_and_effects_of_all_rows_and_passes_check(lower_limits):
    def analyze():
        formulas = {"with": "won ~ a + b + days", "without": "won ~ a + b"}
        models = {name: bm.LogisticRegression(formula=f).fit(TABLE) for name, f in formulas.items()}
        evidences = bm.compare_models(models)["log_evidence"]
        return models["with"], evidences["with"] - evidences["without"]

    full, expected = analyze()
    lower_limits()
    model, log_bayes_factor = analyze()
    # Each evidence has a Monte Carlo error of about 0.01, and one of SD_TOLERANCE / 4 for each sd.
    assert log_bayes_factor == pytest.approx(expected, abs=4 * 0.02 + SD_TOLERANCE)
    effects, expected_effects = (fit.effects(TABLE[:500]) for fit in (model, full))
    errors = (effects["mean"] - expected_effects["mean"]) / expected_effects["sd"]
    np.testing.assert_allclose(errors, 0, atol=4 * np.sqrt(2 / full.effective_draws_))
    assert model.check().passed


def test_refusals_name_the_limit(lower_limits, monkeypatch):
    lower_limits()
    with pytest.raises(ValueError, match=r"limit is 20,000\. Without group terms"):
        bm.LogisticRegression(formula="won ~ a + (1 | town)").fit(TABLE)
    monkeypatch.setattr(limits, "TALL_PARAMETERS", limits.Limit(3, "coefficients"))
    with pytest.raises(ValueError, match=r"40,000 rows.* 4 coefficients, and the limit is 3"):
        create_model("logistic")[0].fit(TABLE)
