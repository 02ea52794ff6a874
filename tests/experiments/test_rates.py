import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from bayesmodels import BetaBernoulli, LinearRegression
from bayesmodels.experiments.compare import compare_rates

LIFTS = ["lift_lower", "lift", "lift_upper"]
LEVELS = [0.025, 0.5, 0.975]


def fit_coins(successes, trials, prior=(1, 1)):
    trials = np.broadcast_to(trials, len(successes))
    return BetaBernoulli(*prior).fit_counts(pd.Series(successes), pd.Series(trials))


@pytest.mark.parametrize(
    ("successes", "trials", "probability"),
    [([10, 15], 100, 0.853284), ([40, 0], [100, 1], 0.359985), ([50_000, 50_500], 1e6, 0.947210)],
)
def test_known_prob_best_values(successes, trials, probability):
    table = compare_rates(fit_coins(successes, trials))
    assert table["prob_best"].tolist() == pytest.approx([1 - probability, probability], abs=1e-6)


def test_known_losses():
    losses = compare_rates(fit_coins([10, 15], 100))["expected_loss"]
    assert losses.tolist() == pytest.approx([0.052598, 0.003578], abs=1e-6)


@pytest.mark.parametrize("arm_count", [2, 7, 100])
@pytest.mark.parametrize("alpha", [0.01, 0.5, 1])
def test_arms_that_never_fail_have_power_law_answers(arm_count, alpha):
    """Beta(a, 1) has the CDF x^a, so the highest of several is Beta(sum of a, 1)."""
    successes = np.arange(arm_count) % 5 + 1e-3
    table, a = compare_rates(fit_coins(successes, successes, (alpha, 1))), alpha + successes
    np.testing.assert_allclose(table["prob_best"], a / a.sum(), atol=1e-9)
    losses = a.sum() / (a.sum() + 1) - a / (a + 1)
    np.testing.assert_allclose(table["expected_loss"], losses, atol=1e-9)


def test_the_ratio_of_two_uniform_rates():
    table = compare_rates(fit_coins([1, 1], 2, (1e-12, 1e-12)), prob=0.9)
    assert table.loc[1, LIFTS].tolist() == pytest.approx([0.1 - 1, 0, 10 - 1], abs=1e-8)
    assert table.loc[0, LIFTS].tolist() == [0, 0, 0]
    assert table.loc[0, ["lower", "mean", "upper"]].tolist() == pytest.approx([0.05, 0.5, 0.95])


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5)])
@pytest.mark.parametrize(
    ("successes", "trials"),
    [
        ([0, 0], [1, 1]),
        ([0, 3], [7, 3]),
        ([5, 1], [5, 1]),
        ([0, 300], [1, 1000]),
        ([12, 0], [90, 2]),
    ],
)
def test_two_arms_against_adaptive_quadrature(successes, trials, prior):
    table = compare_rates(fit_coins(successes, trials, prior))
    one, two = np.add(prior, np.column_stack([successes, np.subtract(trials, successes)]))

    def compute_ratio_cdf(ratio):
        def integrand(u):
            return special.betainc(*two, min(ratio * special.betaincinv(*one, u), 1))

        breakpoints = special.betainc(*one, np.minimum([0.25 / ratio, 0.35 / ratio, 1 / ratio], 1))
        return integrate.quad(integrand, 0, 1, points=breakpoints, epsabs=1e-10, limit=200)[0]

    assert table.loc[0, "prob_best"] == pytest.approx(compute_ratio_cdf(1), abs=1e-7)
    assert [compute_ratio_cdf(1 + lift) for lift in table.loc[1, LIFTS]] == pytest.approx(
        LEVELS, abs=1e-7
    )


def test_ten_billion_trials_reach_the_normal_limit():
    successes = 5e9 + np.array([0, 6e4])
    table, sd = compare_rates(fit_coins(successes, 1e10)), np.sqrt(2 * 0.25 / 1e10)
    z = 6e-6 / sd
    assert table.loc[1, "prob_best"] == pytest.approx(special.ndtr(z), abs=1e-8)
    loss = sd * (stats.norm.pdf(z) + z * special.ndtr(z))
    assert table.loc[0, "expected_loss"] == pytest.approx(loss, rel=1e-6)
    lifts = (6e-6 + sd * special.ndtri(LEVELS)) / 0.5
    assert table.loc[1, LIFTS].tolist() == pytest.approx(lifts, abs=2e-9)


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_rare_events_in_ten_billion_trials_reach_the_gamma_limit(alpha):
    probability = special.betainc(alpha, 3 + alpha, 0.5)
    rare = compare_rates(fit_coins([0, 3], 1e10, (alpha, alpha)))
    common = compare_rates(fit_coins([1e10, 1e10 - 3], 1e10, (alpha, alpha)))
    assert [rare.loc[1, "prob_best"], common.loc[0, "prob_best"]] == pytest.approx(
        [probability] * 2
    )
    ratios = stats.betaprime(3 + alpha, alpha).ppf(LEVELS)
    assert (1 + rare.loc[1, LIFTS]).tolist() == pytest.approx(ratios, rel=1e-7)


def test_a_uniform_arm_beside_a_concentrated_one():
    table = compare_rates(fit_coins([3e9, 1], [1e10, 2], (1e-12, 1e-12)))
    assert table["prob_best"].tolist() == pytest.approx([0.3, 0.7], abs=1e-8)
    assert table["expected_loss"].tolist() == pytest.approx([0.7**2 / 2, 0.3**2 / 2], abs=1e-8)


def test_a_hundred_unequal_arms_against_simulation():
    rng = np.random.default_rng(0)
    trials = np.round(10 ** rng.uniform(3, 10, 100))
    successes = rng.binomial(trials.astype(int), 0.2)
    table = compare_rates(fit_coins(successes, trials, (0.5, 0.5)))
    draws = rng.beta(successes + 0.5, trials - successes + 0.5, (20_000, 100))
    wins = np.bincount(draws.argmax(axis=1), minlength=100)
    low, high = stats.binom.interval(1 - 1e-5, 20_000, table["prob_best"])
    assert ((low <= wins) & (wins <= high)).all()
    losses = draws.max(axis=1, keepdims=True) - draws
    assert (abs(losses.mean(axis=0) - table["expected_loss"]) < 4.5 * stats.sem(losses)).all()


def test_the_result_names_its_prior_and_its_baseline():
    model = BetaBernoulli(0.5, 2).fit([1, 0, 1, 1, 0], ["old", "old", "new", "new", "new"])
    table = compare_rates(model, baseline="old")
    assert "Beta(0.5, 2)" in repr(table)
    assert "Beta(0.5, 2)" in table.to_html()
    assert table.attrs == {"prior": "Beta(0.5, 2)", "baseline": "old", "prob": 0.95}
    assert "baseline old" in repr(table)
    reverse = compare_rates(model, baseline="new")
    assert 1 + table.loc["new", "lift_lower"] == pytest.approx(
        1 / (1 + reverse.loc["old", "lift_upper"])
    )


@pytest.mark.parametrize(
    ("arms", "baseline"),
    [
        (["challenger", "control"], "control"),
        (["B variant", "Control group"], "Control group"),
        (pd.Categorical(["challenger", "control"]), "control"),
        (pd.Categorical(["high", "none"], ["none", "low", "high"]), "none"),
        ([" B", "A"], "A"),
    ],
)
def test_the_default_baseline(arms, baseline):
    rows = pd.DataFrame({"arm": arms, "won": [1, 0]})
    successes = rows.groupby("arm", observed=False)["won"]
    from_counts = BetaBernoulli().fit_counts(successes.sum(), successes.size())
    for model in (BetaBernoulli().fit(rows["won"], rows["arm"]), from_counts):
        table = compare_rates(model)
        assert table.attrs["baseline"] == baseline
        assert table["lift"].drop(baseline).item() > 0


def test_an_arm_whose_rows_were_filtered_out_does_not_win():
    arms = pd.Categorical(["A", "A", "B", "B"], ["C", "A", "B"])
    model = BetaBernoulli().fit([1, 0, 1, 0], arms, [30, 970, 50, 950])
    assert compare_rates(model)["prob_best"].to_dict() == pytest.approx(
        {"A": 0.011, "B": 0.989}, abs=1e-3
    )
    with pytest.raises(ValueError, match="no trials for 'C', 'B'"):
        compare_rates(BetaBernoulli().fit([1, 0], arms[:2]))


def test_a_label_with_no_trials_does_not_win_on_its_prior():
    model = BetaBernoulli().fit_counts({"A": 0, "B": 30, "C": 50}, {"A": 0, "B": 1000, "C": 1000})
    table = compare_rates(model)
    assert table["prob_best"].to_dict() == pytest.approx({"B": 0.011, "C": 0.989}, abs=1e-3)
    assert "no data for 'A'" in repr(table)
    with pytest.raises(ValueError, match="baseline 'A' has no data"):
        compare_rates(model, "A")


def test_lower_is_better_mirrors_the_failures():
    table = compare_rates(fit_coins([30, 20, 25], 500), higher_is_better=False)
    assert table["prob_best"].tolist() == pytest.approx([0.044, 0.745, 0.211], abs=1e-3)
    columns = ["prob_best", "expected_loss"]
    np.testing.assert_allclose(
        table[columns], compare_rates(fit_coins([470, 480, 475], 500))[columns]
    )
    assert table.loc[1, "lift"] < 0
    assert "lower is better" in repr(table)


def test_a_split_that_fits_has_scipys_p_value():
    table = compare_rates(fit_coins([5, 5], [880, 120]), split={1: 0.1, 0: 0.9})
    tail = stats.binomtest(120, 1000, 0.1, alternative="greater").pvalue
    assert table.attrs["split_p_value"] == pytest.approx(2 * tail)
    table = compare_rates(fit_coins([5, 5, 5], [480, 260, 260]), split=[2, 1, 1])
    expected = stats.chisquare([480, 260, 260], [500, 250, 250]).pvalue
    assert table.attrs["split_p_value"] == pytest.approx(expected)
    assert "split" not in repr(table)


@pytest.mark.parametrize(
    ("trials", "split", "message"),
    [
        ([50_000, 48_000], "equal", "50,000 of 98,000, where 49,000"),
        ([100, 100, 0], "equal", "2 has 0 of 200"),
        ([100, 100], {0: 1, 1: 1, "lost": 1}, "'lost' has 0 of 200"),
    ],
)
def test_sizes_that_contradict_the_split_are_reported(trials, split, message):
    with pytest.warns(UserWarning, match=message):
        table = compare_rates(fit_coins([0] * len(trials), trials), split=split)
    assert "sizes contradict the split" in repr(table)


def test_one_of_two_arms_empty_is_a_broken_split():
    with pytest.warns(UserWarning, match="split"), pytest.raises(ValueError, match="1 has 0 of 90"):
        compare_rates(fit_coins([5, 0], [90, 0]), split="equal")


@pytest.mark.parametrize(
    ("split", "message"),
    [(0.5, "must map each"), ([1, 0], "greater than 0"), ({0: 1, "b": 1}, "no share for 1")],
)
def test_invalid_split_error_names_the_cause(split, message):
    with pytest.raises(ValueError, match=message):
        compare_rates(fit_coins([1, 2], 5), split=split)


def test_invalid_comparison_error_names_the_cause():
    for single_model in (BetaBernoulli().fit([1]), fit_coins([1], 2)):
        with pytest.raises(ValueError, match="two rates or more"):
            compare_rates(single_model)
    for baseline in ("C", [0]):
        with pytest.raises(ValueError, match="baseline must be one of"):
            compare_rates(fit_coins([1, 2], 5), baseline)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        compare_rates(fit_coins([1] * 1001, 5))
    with pytest.raises(ValueError, match="not fitted"):
        compare_rates(BetaBernoulli())
    with pytest.raises(TypeError, match="needs a BetaBernoulli"):
        compare_rates(LinearRegression())
    with pytest.raises(ValueError, match="higher_is_better must be"):
        compare_rates(fit_coins([1, 2], 5), higher_is_better="no")


def test_cookie_cats(reference):
    rows = pd.read_csv(reference / "binomial" / "cookie_cats_rows.csv")
    totals = pd.read_csv(reference / "binomial" / "cookie_cats.csv", index_col="version")
    from_rows = compare_rates(BetaBernoulli().fit(rows["retention_7"], rows["version"]))
    counted = BetaBernoulli().fit_counts(totals["retained_day_7"], totals["players"])
    pd.testing.assert_frame_equal(from_rows, compare_rates(counted))
    assert from_rows.loc["gate_30", "prob_best"] == pytest.approx(0.999223, abs=1e-6)
