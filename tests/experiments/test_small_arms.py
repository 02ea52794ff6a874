"""An arm that is too small to show a difference neither wins nor loses with confidence."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm

RATE_MODELS = [bm.BetaBernoulli, bm.GammaPoisson]
ORDERS = [50.0] * 100 + [0.0] * 1900


def label_by_arm(values):
    return dict(zip("ABC", values, strict=False))


def compare_totals(model, events, sizes, **options):
    return bm.compare_rates(model.fit_counts(label_by_arm(events), label_by_arm(sizes)), **options)


def fit_rows(model, *arms):
    return model.fit(np.concatenate(arms), np.repeat(list("ABC")[: len(arms)], [*map(len, arms)]))


def fit_summaries(model, *arms):
    statistics = len, np.mean, lambda values: pd.Series(values).std()
    return model.fit_moments(*(label_by_arm(map(statistic, arms)) for statistic in statistics))


@pytest.mark.parametrize("model_class", RATE_MODELS)
@pytest.mark.parametrize("large_arm", [(20, 1e5), (0, 1e5), (3, 1e9), (500, 1e6)])
@pytest.mark.parametrize("small_size", [1, 20, 200])
def test_a_small_arm_without_events_is_undecided(model_class, large_arm, small_size):
    events, size = large_arm
    row = compare_totals(model_class(), [events, 0], [size, small_size]).loc["B"]
    assert 0.3 < row["prob_best"] < 0.6
    assert row["lift_lower"] < 0 < row["lift_upper"]


def test_a_small_arm_without_failures_is_undecided():
    table = compare_totals(bm.BetaBernoulli(), [99_980, 200], [100_000, 200])
    assert 0.4 < table.loc["B", "prob_best"] < 0.7


@pytest.mark.parametrize("model_class", RATE_MODELS)
@pytest.mark.parametrize("third_arm", [(5e4, 1e5), (1, 2), (0, 10), (0, 1e7), (1, 1e7)])
def test_a_third_arm_does_not_decide_between_two_rates(model_class, third_arm):
    model = model_class()
    table = compare_totals(model, *zip((20, 1e5), (0, 200), third_arm, strict=True))
    assert table.loc["B", "prob_best"] < 0.6
    assert 0.3 < model.marginal("rate[B]").cdf(20 / 1e5) < 0.9


@pytest.mark.parametrize("model_class", RATE_MODELS)
def test_a_small_arm_wins_or_loses_on_real_evidence(model_class):
    winner = compare_totals(model_class(), [20, 50], [1e5, 100]).loc["B"]
    assert winner["prob_best"] > 0.999
    assert winner["mean"] == pytest.approx(0.5, abs=0.01)
    assert compare_totals(model_class(), [5000, 0], [1e5, 200]).loc["B", "prob_best"] < 0.001


def test_the_prior_is_uniform_for_one_coin_for_ample_arms_and_if_specified():
    for model, arguments in [
        (bm.BetaBernoulli(), (0, 200)),
        (bm.BetaBernoulli(), ({"A": 0, "B": 0}, {"A": 200, "B": 0})),
        (bm.BetaBernoulli(), ({"A": 30, "B": 50}, 1000)),
        (bm.BetaBernoulli(1, 1), ({"A": 20, "B": 0}, {"A": 1e5, "B": 200})),
        (bm.BetaBernoulli(beta=1), ({"A": 20, "B": 0}, {"A": 1e5, "B": 200})),
    ]:
        means = model.fit_counts(*arguments).summary()["mean"]
        np.testing.assert_allclose(means, (model.successes_ + 1) / (model.trials_ + 2))
        assert not model.is_empirical_bayes_
    prior = bm.BetaBernoulli().sample_prior(4, list("aabb"), random_seed=0)["prior"]["rate"]
    assert stats.kstest(prior.to_numpy().ravel(), "uniform").pvalue > 0.001


@pytest.mark.parametrize("model_class", RATE_MODELS)
def test_check_passes_under_the_adapted_prior(model_class):
    model = model_class().fit_counts({"A": 20, "B": 0, "C": 0}, {"A": 1e5, "B": 200, "C": 2})
    assert model.is_empirical_bayes_
    report = model.check()
    assert report.passed, report


def test_a_plan_has_the_false_wins_of_the_comparison():
    sizes, rate = np.array([20_000, 200]), 0.0002
    expected = sum(
        stats.binom.pmf(events, sizes, rate).prod()
        * (compare_totals(bm.BetaBernoulli(), events, sizes).loc["B", "prob_best"] > 0.95)
        for events in np.ndindex(14, 3)
    )
    plan = bm.plan_test(rates=[rate, rate], users=int(sizes.sum()), split=sizes)
    estimate, error = plan.summary.loc["false wins"]
    assert estimate == pytest.approx(expected, abs=4 * error)
    assert estimate < 0.05


@pytest.mark.parametrize("fit", [fit_rows, fit_summaries])
@pytest.mark.parametrize("third_arm", [[], [[0, 0.01] * 50], [[-1.0] * 5], [[0.0] * 10_000]])
@pytest.mark.parametrize("small_arm", [[0.0] * 20, [0.0] * 3, [0.0], [0.0] * 19 + [0.5]])
def test_a_small_arm_without_large_orders_is_undecided(fit, small_arm, third_arm):
    table = bm.compare_means(fit(bm.NormalMean(), small_arm, ORDERS, *third_arm))
    assert table.loc["B", "prob_best"] < 0.9
    assert table.loc["B", "difference_lower"] < 0 < table.loc["B", "difference_upper"]


@pytest.mark.parametrize("third_arm", [[], [[0, 1] * 5000]])
def test_a_small_arm_without_events_borrows_the_dispersion(third_arm):
    table = bm.compare_rates(fit_rows(bm.GammaPoisson(), [0] * 20, ORDERS, *third_arm))
    assert table.loc["B", "prob_best"] < 0.95


def test_a_large_constant_arm_loses():
    table = bm.compare_means(fit_rows(bm.NormalMean(), [0.0] * 500, ORDERS))
    assert table.loc["B", "prob_best"] > 0.999


def test_a_low_variance_third_arm_does_not_decide_between_two_constant_arms():
    table = bm.compare_means(fit_rows(bm.NormalMean(), [0, 0], [1, 1], [0.5, 0.501] * 500))
    assert table.loc["B", "difference_lower"] < 0


def test_a_small_symmetric_arm_keeps_students_interval_beside_a_skewed_one():
    values = [1.0, 2, 3, 4, 5]
    row = fit_rows(bm.NormalMean(), values, ORDERS).summary().loc["mean[A]"]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert [row["lower"], row["upper"]] == pytest.approx(expected, rel=1e-3)


def test_chunks_keep_the_skewness():
    rng = np.random.default_rng(0)
    values, groups = 1e3 + rng.lognormal(0, 1, 1000), np.repeat(["A", "B"], [900, 100])
    values[groups == "B"] -= (values[groups == "B"] - 1e3) * 0.9
    chunked = bm.NormalMean()
    for rows in np.array_split(np.argsort(values), 9):
        chunked.partial_fit(values[rows], groups[rows])
    summary = bm.NormalMean().fit(values, groups).summary()
    np.testing.assert_allclose(chunked.summary(), summary)
    assert summary.loc["mean[B]", "sd"] > 1.2 * stats.sem(values[900:])


@pytest.mark.parametrize(
    ("model", "compare"),
    [
        (bm.NormalMean(), bm.compare_means),
        (bm.BetaBernoulli(), bm.compare_rates),
        (bm.GammaPoisson(), bm.compare_rates),
        (bm.HierarchicalBetaBernoulli(), bm.compare_rates),
    ],
)
def test_every_output_names_its_baseline(model, compare):
    table = compare(model.fit([1, 1, 1, 0, 0, 0, 0, 1], np.repeat(["cash", "control"], 4)))
    assert table.attrs["baseline"] == "control"
    for output in (table, table.loc["cash"], table[["lift"]].round(2), table.T):
        assert "baseline control" in repr(output)
    assert "baseline control" in table.to_html()
