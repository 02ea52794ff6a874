"""The `log_likelihood` group serves both `az.psense` and `az.loo`."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import SAMPLES

TENNIS = bm.datasets.tennis()
WEATHER, PLAYED = TENNIS.drop(columns="PlayTennis"), TENNIS["PlayTennis"]
INCOMPLETE_WEATHER = WEATHER.assign(Wind=WEATHER["Wind"].mask(WEATHER.index % 4 == 0))
DATASETS = {
    **{
        name: (SAMPLES[name].model, *SAMPLES[name].get_data())
        for name in ("categorical", "bernoulli", "gaussian", "mixed")
    },
    "multinomial": (bm.MultinomialNB(), np.arange(42).reshape(14, 3) % 5, PLAYED),
    "fixed class prior": (bm.NaiveBayes(class_prior=[0.3, 0.7]), WEATHER, PLAYED),
    "incomplete joint group": (
        bm.NaiveBayes(joint=[("Humidity", "Wind")]),
        INCOMPLETE_WEATHER,
        PLAYED,
    ),
}


@pytest.mark.parametrize("name", DATASETS)
def test_total_is_the_joint_log_likelihood_of_the_pymc_model(name):
    model, X, y = DATASETS[name]
    model = clone(model).fit(X, y)
    tree = model.attach_data(model.sample(10, chains=2, method="exact", random_seed=0), X, y)
    expected = pm.compute_log_likelihood(
        tree,
        model=model.to_pymc(X, y),
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    expected_total = sum(logs.values.reshape(2, 10, -1).sum(axis=2) for logs in expected.values())
    total = tree["log_likelihood"]["y"].sum("row").to_numpy()
    assert np.ptp(total - expected_total) < 1e-7 < np.ptp(total)


@pytest.mark.parametrize("weight", [1, 3])
def test_power_scaling_matches_a_refit_with_scaled_weights(weight):
    def fit_model(scale):
        return bm.NaiveBayes().fit(WEATHER, PLAYED, [scale * weight] * 14)

    model = fit_model(1)
    draws = model.sample(5000, method="exact", random_seed=0)
    tree = model.attach_data(draws, WEATHER, PLAYED, sample_weight=[weight] * 14)
    importance = np.exp(0.3 * tree["log_likelihood"]["y"].sum("row"))
    importance = importance / importance.sum()
    probabilities = tree["posterior"]["level_prob"]
    actual = (importance * probabilities).sum(("chain", "draw"))
    error = np.sqrt((importance**2 * (probabilities - actual) ** 2).sum(("chain", "draw")))
    expected = fit_model(1.3).estimate("mean")["level_prob"].to_numpy()
    assert (np.abs(actual - expected) < 4 * error).all()
    assert (np.abs(probabilities.mean(("chain", "draw")) - expected) > 4 * error).any()


def test_loo_is_the_conditional_predictive_of_the_class():
    model = bm.NaiveBayes().fit(WEATHER, PLAYED)
    tree = model.attach_data(model.sample(5000, method="exact", random_seed=0), WEATHER, PLAYED)
    importance = np.exp(-tree["log_likelihood"]["y"])
    error = (importance / importance.mean(("chain", "draw"))).std(("chain", "draw")) / 20_000**0.5
    actual = az.loo(tree, pointwise=True).elpd_i.to_numpy()
    assert (np.abs(actual - model.loo(WEATHER, PLAYED).elpd_i.to_numpy()) < 4 * error).all()


def test_held_out_rows_have_the_conditional_log_likelihood():
    model = bm.NaiveBayes().fit(WEATHER[["Wind"]][:10], PLAYED[:10])
    draws = model.sample(10, method="exact", random_seed=0)
    tree = model.attach_data(draws, WEATHER[["Wind"]][13:], PLAYED[13:])
    posterior = draws["posterior"]
    joint = posterior["class_prob"] * posterior["level_prob"].sel(level="Wind=Strong")
    expected = np.log(joint.sel(category="No") / joint.sum("category"))
    np.testing.assert_allclose(tree["log_likelihood"]["y"].squeeze("row"), expected)
