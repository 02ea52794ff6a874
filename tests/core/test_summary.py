"""Shortest intervals, and draws before any data, for every model."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import N_ROWS, SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_the_hdi_holds_its_probability_and_is_no_wider(name):
    model = SAMPLES[name].fit()
    equal, shortest = model.summary(0.9), model.summary(0.9, "hdi")
    widths = [table.upper - table.lower for table in (shortest, equal)]
    assert (widths[0] <= widths[1] + 0.02 * equal.sd).all()  # draws make the widths uneven
    if not hasattr(model, "best_hypothesis"):
        for parameter, row in shortest[shortest.sd > 0].iloc[[0, -1]].iterrows():
            cdf = [model.marginal(parameter).cdf(x).item() for x in (row.lower, row.upper)]
            assert cdf[1] - cdf[0] == pytest.approx(0.9, abs=2e-3)


@pytest.mark.parametrize("name", ["coin", "finite", "ridge"])
def test_summary_states_its_interval(name):
    model = SAMPLES[name].fit()
    assert str(model.summary()).startswith("95% ETI")
    table = model.summary(0.995, "hdi")
    assert str(table).startswith("99.5% HDI")
    assert table.attrs == {"prob": 0.995, "interval": "hdi"}


@pytest.mark.parametrize(
    ("name", "parameter", "family"),
    [
        ("coins", "rate[elm]", "Beta"),
        ("event rate", "rate", "Gamma"),
        ("mean", "mean", "StudentT"),
        ("means", "variance[oak]", "InverseGamma"),
        ("ridge", "coef[a]", "Normal"),
    ],
)
def test_a_marginal_prints_a_distribution_with_its_quantiles(name, parameter, family):
    families = {
        "Beta": stats.beta,
        "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "StudentT": lambda df, location, scale: stats.t(df, location, scale),
        "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
        "Normal": lambda mean, sd: stats.norm(mean, sd),
    }
    marginal, levels = SAMPLES[name].fit().marginal(parameter), np.array([0.1, 0.5, 0.9])
    printed = eval(repr(marginal), {family: families[family]})
    np.testing.assert_allclose(printed.ppf(levels), marginal.ppf(levels), rtol=2e-3)


def test_a_marginal_prints_large_counts_in_full():
    coin = bm.BetaBernoulli(0.5, 1).fit_counts(123_456, 1_000_000)
    assert repr(coin.marginal("rate")) == "Beta(123456.5, 876545)"


def test_a_coins_hdi_has_equal_density_at_its_ends_or_ends_at_a_bound():
    coins = bm.BetaBernoulli(1, 1).fit_counts({"few": 2, "none": 0, "all": 9}, 9)
    bounds, skewed = coins.summary(interval="hdi")[["lower", "upper"]], stats.beta(3, 8)
    lower = optimize.brentq(
        lambda x: skewed.pdf(x) - skewed.pdf(skewed.ppf(skewed.cdf(x) + 0.95)), 1e-3, 0.08
    )
    assert bounds.lower["rate[few]"] == pytest.approx(lower, abs=1e-6)
    np.testing.assert_allclose(bounds.loc["rate[none]"], [0, 1 - 0.05**0.1])
    np.testing.assert_allclose(bounds.loc["rate[all]"], [0.05**0.1, 1], rtol=1e-6)


@pytest.mark.parametrize("name", SAMPLES)
def test_prior_draws_are_the_same_before_and_after_fit(name):
    sample, options = SAMPLES[name], {"draws": 50, "random_seed": 0}
    fitted, unfitted = sample.fit(), clone(sample.model)
    if "event" in sample.keywords:  # censoring belongs to the observed y, and not to new outcomes
        sample = sample._replace(keywords={})
    expected = sample.call(fitted.sample_prior, **options)
    actual = sample.call(unfitted.sample_prior, **options)
    assert not unfitted.__sklearn_is_fitted__()
    assert actual["prior_predictive"].sizes["row"] == N_ROWS
    for group in ("prior", "prior_predictive"):
        for variable, values in actual[group].items():
            np.testing.assert_allclose(values, expected[group][variable], atol=1e-8)


def test_an_unfitted_ordinal_model_takes_its_classes_from_the_response():
    table = {"x": [0.0, 1, 2, 3], "rating": [1, 2, 3, 4]}
    model = bm.OrdinalRegression(formula="rating ~ x", prior_scale=1, intercept_prior=(0, 2))
    assert model.sample_prior(table, draws=5)["prior"].sizes["cutpoint"] == 3
    with pytest.raises(ValueError, match="needs y, to know its classes"):
        model.sample_prior({"x": table["x"]})


def test_an_unfitted_classifier_takes_its_classes_from_a_transformed_response():
    table = {"x": [0.0, 1, 2, 3], "a~b": [1, 2, 3, 4]}
    model = bm.OrdinalRegression(formula="I(2 * `a~b`) ~ x", prior_scale=1, intercept_prior=(0, 2))
    assert model.sample_prior(table, draws=5)["prior"]["cutpoint"][0] == "2.0|4.0"


def test_the_prior_of_counts_in_trials_has_the_dispersion_of_their_fit():
    model = bm.LogisticRegression(prior_scale=1, intercept_prior=(0, 2))
    assert "dispersion" in model.sample_prior([[0], [1], [2]], trials=9, draws=5)["prior"]


def test_a_coins_prior_predictive_is_beta_binomial():
    tree = bm.BetaBernoulli(2, 5).sample_prior(6, draws=20_000, random_seed=0)
    counts = np.bincount(tree["prior_predictive"]["outcome"].sum("row").to_numpy()[0])
    assert stats.chisquare(counts, 20_000 * stats.betabinom(6, 2, 5).pmf(range(7))).pvalue > 1e-3
    assert list(bm.BetaBernoulli().sample_prior().children) == ["prior"]


def test_sample_prior_accepts_an_example_count():
    tree = bm.NumberGame().sample_prior(3, draws=5)
    assert tree["prior_predictive"]["example"].shape == (1, 5, 3)


def test_a_data_dependent_prior_has_no_draws_before_fit():
    with pytest.raises(ValueError, match="State its priors, or call fit"):
        bm.HierarchicalBetaBernoulli().sample_prior(4, list("aabb"))
