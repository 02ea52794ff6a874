import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.power import NormalIndPower, TTestIndPower
from statsmodels.stats.proportion import proportion_effectsize

import bayesmodels as bm
from bayesmodels.distributions.smooth import LogitBeta, ScaledT
from bayesmodels.experiments import integrals, simulation


def assert_near(plan, row, expected):
    estimate, error = plan.summary.loc[row]
    assert estimate == pytest.approx(expected, abs=4 * error)


def test_twenty_looks_give_four_times_the_false_wins_of_one():
    assert_near(bm.plan_test(rates=[0.05, 0.05], users=20_000, looks=20), "false wins", 0.21)
    assert_near(bm.plan_test(rates=[0.05, 0.06], users=20_000), "false wins", 0.05)


def test_looks_at_means_match_pococks_boundary():
    """Five looks at a nominal two-sided 0.0158 spend 5% in all (Pocock, 1977)."""
    plan = bm.plan_test(means=[3, 3], sd=2, users=5_000, looks=5, prob_best=1 - 0.0158 / 2)
    assert_near(plan, "no decision", 0.95)


@pytest.mark.parametrize("ratio", [1, 4])
def test_fixed_sizes_have_the_power_that_statsmodels_gives(ratio):
    design = {"users": 2_000 * (1 + ratio), "split": [1, ratio]}
    test = {"nobs1": 2_000, "alpha": 0.05, "ratio": ratio, "alternative": "larger"}
    power = NormalIndPower().power(proportion_effectsize(0.23, 0.2), **test)
    assert_near(bm.plan_test(rates=[0.2, 0.23], **design), "choose B", power)
    plan = bm.plan_test(means={"old": -5, "new": -7}, sd=30, higher_is_better=False, **design)
    assert_near(plan, "choose new", power := TTestIndPower().power(2 / 30, **test))
    assert_near(plan, "expected loss", 2 * (1 - power))


def test_the_users_found_are_those_of_statsmodels():
    """Four standard errors of a power of 0.8 are 4.6% of the users."""
    test = {"alpha": 0.025, "power": 0.8, "alternative": "larger"}
    users_per_arm = NormalIndPower().solve_power(proportion_effectsize(0.06, 0.05), **test)
    plan = bm.plan_test(rates=[0.05, 0.06], prob_best=0.975)
    assert plan.sizes.tolist() == pytest.approx([users_per_arm, users_per_arm], rel=0.046)
    plan = bm.plan_test(means=[10, 11], sd=20, prob_best=0.975)
    assert plan.users == pytest.approx(2 * TTestIndPower().solve_power(0.05, **test), rel=0.046)
    assert bm.plan_test(means=[0, 100], sd=1).users == 10


def test_a_tiny_test_that_stops_on_expected_loss_matches_every_path_through_compare_rates():
    rates, prior = np.array([0.2, 0.5]), (0.5, 2)
    paths = {(0, 0): 1.0}
    chosen, users = {"A": 0.0, "B": 0.0}, 0.0
    for size in (2, 4):
        users += 4 * sum(paths.values())
        reached = {}
        for (before, probability), new in itertools.product(paths.items(), np.ndindex(3, 3)):
            successes = tuple(np.add(before, new).tolist())
            reached[successes] = (
                reached.get(successes, 0) + probability * stats.binom.pmf(new, 2, rates).prod()
            )
        paths = {}
        for successes, probability in reached.items():
            coin = bm.BetaBernoulli(*prior).fit_counts(
                dict(zip("AB", successes, strict=True)), size
            )
            if (losses := bm.compare_rates(coin)["expected_loss"]).min() < 0.03:
                chosen[losses.idxmin()] += probability
            else:
                paths[successes] = probability
    plan = bm.plan_test(rates=rates, users=8, looks=2, expected_loss=0.03, prior=prior)
    assert_near(plan, "choose A", chosen["A"])
    assert_near(plan, "choose B", chosen["B"])
    assert_near(plan, "expected users", users)
    assert_near(plan, "expected loss", 0.3 * (1 - chosen["B"]))
    assert plan.by_look.index.tolist() == [4, 8]
    pd.testing.assert_series_equal(
        plan.by_look.iloc[-1], plan.summary["estimate"].iloc[:4], check_names=False
    )


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize(
    ("metric", "sizes"),
    [
        (simulation.Conversions(np.array([0.01, 0.02]), (1, 1)), [50, 50]),
        (simulation.Conversions(np.array([0.01, 0.02]), None), [50, 50]),
        (simulation.Conversions(np.array([2e-4, 2e-4, 0.9]), None), [100_000, 200, 1]),
        (simulation.Conversions(np.array([1e-5, 1e-5]), None), [1_000_000, 3]),
        (simulation.Conversions(np.array([0.3, 0.31, 0.9]), (0.5, 0.5)), [100_000, 300, 3]),
        (simulation.Conversions(np.array([0.5, 0.50001]), None), [10**10, 10**10]),
        (simulation.Amounts(np.array([1.0, 2.0]), np.array([1.0, 100.0])), [400, 10]),
        (simulation.Amounts(np.arange(6) / 10, np.ones(6)), [20] * 6),
    ],
)
def test_each_look_is_analysed_as_a_comparison_would(metric, sizes, higher_is_better):
    (look,) = metric.simulate_looks(np.array([sizes]), 1000, np.random.default_rng(0))
    probabilities, losses = simulation.analyze_look(look, np.arange(1000), higher_is_better)
    family = LogitBeta if isinstance(metric, simulation.Conversions) else ScaledT
    for index, parameters in enumerate(np.transpose(np.broadcast_arrays(*look))[:10]):
        exact = integrals.compute_best([family(*row) for row in parameters], higher_is_better)
        np.testing.assert_allclose(probabilities[index], exact[0], atol=1e-3)
        np.testing.assert_allclose(losses[index], exact[1], atol=1e-3 * exact[1].max())


def test_a_plan_of_five_users_an_arm_matches_compare_means_on_simulated_rows():
    """The t statistic of the rows themselves, against the threshold that `compare_means` has."""
    rows = np.random.default_rng(0).normal([[0], [2]], [[1e-3], [2]], (200_000, 2, 5))
    unit = bm.NormalMean().fit_moments({"A": 5, "B": 5}, {"A": 0, "B": 0}, {"A": 1e-3, "B": 5**0.5})
    threshold = bm.compare_means(unit, prob=0.9).loc["B", "difference_upper"]
    power = np.mean(stats.ttest_ind(rows[:, 1], rows[:, 0], axis=1).statistic > threshold)
    assert_near(bm.plan_test(means=[0, 2], sd=[1e-3, 2], users=10), "choose B", power)


def test_the_seed_fixes_the_plan_and_the_error_is_the_sd_between_seeds():
    plans = [
        bm.plan_test(rates=[0.1, 0.12], users=2_000, experiments=200, random_seed=seed)
        for seed in [0, *range(60)]
    ]
    assert repr(plans[0]) == repr(plans[1]) != repr(plans[2])
    estimates, errors = np.transpose([plan.summary.loc["choose B"] for plan in plans[1:]])
    assert estimates.std(ddof=1) == pytest.approx(errors.mean(), rel=4 / np.sqrt(2 * 59))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either rates, or means with sd"),
        ({"means": [1, 2]}, "means with sd"),
        ({"rates": 0.05}, "two arms or more"),
        ({"rates": [5, 6]}, "between 0 and 1"),
        ({"rates": [0.1, 0.1]}, "all alike"),
        ({"rates": [0.1, 0.1 + 1e-9], "experiments": 100}, "differ too little"),
        ({"rates": [0.1, 0.2], "users": 100, "power": 0.9}, "not both"),
        ({"rates": [0.1, 0.2], "prob_best": 0.9, "expected_loss": 0.1}, "not both"),
        ({"rates": [0.1, 0.2], "split": {"A": 1, "C": 1}}, "must name the arms 'A', 'B'"),
        ({"rates": [0.1, 0.2], "looks": 10**6}, "the limit is"),
        ({"means": [1, 2], "sd": 1, "users": 50, "looks": 10}, "from 100"),
        ({"means": [1, 2], "sd": [1, 0]}, "greater than 0"),
    ],
)
def test_invalid_plan_error_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        bm.plan_test(**arguments)
