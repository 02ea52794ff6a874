import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels.rates.ppl import coin
from tests.samples import assert_same_model

FLIPS = [1, 1, 0, 1, 1]


def test_five_flips():
    uniform, informed = bm.BetaBernoulli().fit(FLIPS), bm.BetaBernoulli(2, 2).fit(FLIPS)
    np.testing.assert_allclose(np.exp(uniform.log_likelihood([0.5, 0.2])), [0.03125, 0.00128])
    assert informed.summary().loc["rate", ["mle", "map", "mean"]].tolist() == pytest.approx(
        [0.8, 5 / 7, 2 / 3]
    )
    assert float(informed.find_map()["rate"]) == pytest.approx(5 / 7, rel=1e-7)
    assert np.exp(uniform.log_evidence_) == pytest.approx(1 / 30)
    assert uniform.bayes_factor() == pytest.approx(32 / 30)
    assert uniform.confidence_interval() == pytest.approx((0.8 - 5**-0.5, 1))


def test_summary_and_predictive_against_numerical_integration():
    model = bm.BetaBernoulli(2.5, 0.7).fit(FLIPS)

    def compute_expectation(function, upper=1):
        compute_joint_density = lambda r: stats.beta.pdf(r, 2.5, 0.7) * r**4 * (1 - r)  # noqa: E731
        return (
            integrate.quad(lambda r: function(r) * compute_joint_density(r), 0, upper)[0]
            / integrate.quad(compute_joint_density, 0, 1)[0]
        )

    row = model.summary(0.9).loc["rate"]
    assert row["sd"] == pytest.approx(compute_expectation(lambda r: (r - row["mean"]) ** 2) ** 0.5)
    assert compute_expectation(lambda r: 1, row["lower"]) == pytest.approx(0.05)
    assert model.predictive(10).pmf(3) == pytest.approx(
        compute_expectation(lambda r: stats.binom.pmf(3, 10, r))
    )
    assert model.predictive(10, estimate="map").var() < model.predictive(10).var()


def test_after_three_heads_only_the_mle_rules_out_tails():
    model = bm.BetaBernoulli(2, 2).fit([True] * 3)
    tails = [model.predictive(estimate=e).pmf(0) for e in ("mle", "map", "mean", "bayes")]
    assert tails == pytest.approx([0, 1 / 5, 2 / 7, 2 / 7])
    assert model.log_predictive([0], estimate="mle")[0] == -np.inf


@pytest.mark.parametrize(
    ("prior", "successes", "trials", "mode", "note"),
    [
        (1, 5, 5, 1.0, "boundary"),
        (0.5, 5, 5, 1.0, "unbounded"),
        (0.5, 0, 5, 0.0, "unbounded"),
        (1, 0, 0, 0.5, "flat"),
    ],
)
def test_boundary_modes_are_exact_and_noted(prior, successes, trials, mode, note):
    model = bm.BetaBernoulli(prior, prior).fit_counts(successes, trials)
    assert model.estimate("map")["rate"] == mode
    assert float(model.find_map()["rate"]) == (pytest.approx(mode) if note == "flat" else mode)
    report = model.check()
    assert report.passed, report
    assert note in report.note


@pytest.mark.parametrize(("successes", "trials"), [(3e9, 1e10), (1e12 - 3, 1e12), (0, 1e12)])
def test_check_and_map_agree_on_huge_counts(successes, trials):
    model = bm.BetaBernoulli().fit_counts(successes, trials)
    assert float(model.find_map()["rate"]) == pytest.approx(successes / trials, rel=1e-9)
    assert model.check().passed


def test_counts_by_label_equal_rows_by_label():
    rows = bm.BetaBernoulli().fit(FLIPS, ["b", " a", "a", "b ", "a"])
    assert_same_model(
        rows, bm.BetaBernoulli().fit_counts({"b": 2, "a": 2}, pd.Series({"a": 3, "b": 2}))
    )
    assert rows.trials_.to_dict() == {"a": 3, "b": 2}
    uniform = bm.BetaBernoulli(1, 1).fit(FLIPS, list("baaba"))
    assert uniform.bayes_factor().to_dict() == pytest.approx({"a": 8 / 12, "b": 4 / 3})
    assert rows.loo().elpd == pytest.approx(rows.loo(FLIPS, list("baaba")).elpd)


def test_check_fails_on_a_wrong_likelihood(monkeypatch):
    model, declare = bm.BetaBernoulli(2, 3).fit(FLIPS), coin.declare
    monkeypatch.setattr(coin, "declare", lambda d: declare(d._replace(failures=1.001 * d.failures)))
    passed = model.check(model.sample(method="exact", random_seed=0)).table["passed"]
    assert set(passed.index[~passed]) == {"density", "mode"}


def test_a_prior_for_each_label_equals_a_model_for_each():
    alpha, beta = {"a": 2, "b": 30, "later": 1}, pd.Series({"b": 70, " a": 5})
    model = bm.BetaBernoulli(alpha, beta).fit_counts({"a": 1, "b": 7}, 10)
    for label, single_model in (("a", (2, 5, 1)), ("b", (30, 70, 7))):
        single_model = bm.BetaBernoulli(*single_model[:2]).fit_counts(single_model[2], 10)
        np.testing.assert_allclose(
            model.summary().loc[f"rate[{label}]"], single_model.summary().iloc[0]
        )
        assert model.bayes_factor()[label] == pytest.approx(single_model.bayes_factor())
    assert model.check().passed
    with pytest.raises(ValueError, match="alpha has no value for 'c'"):
        model.partial_fit([1], ["c"])
    assert model.trials_.to_dict() == {"a": 10, "b": 10}


def test_default_coins_are_compared_under_the_uniform_prior():
    models = {
        "one": bm.BetaBernoulli().fit(FLIPS),
        "two": bm.BetaBernoulli().fit(FLIPS, list("baaba")),
    }
    log_evidence = bm.compare_models(models)["log_evidence"]
    assert np.exp(log_evidence).to_dict() == pytest.approx({"one": 1 / 30, "two": 1 / 12 / 3})


def test_daily_totals_add():
    model = bm.BetaBernoulli().partial_fit_counts({"a": 1}, {"a": 4})
    model.partial_fit_counts({"b": 7, "a": 2}, {"a": 6, "b": 10})
    assert_same_model(model, bm.BetaBernoulli().fit_counts({"a": 3, "b": 7}, 10), tolerance=0)


def test_a_long_column_of_text_is_counted_as_pandas_counts_it():
    rng = np.random.default_rng(0)
    late = np.where(np.arange(600_000) > 500_000, rng.integers(300, size=600_000), 0)
    groups = pd.Series(late + rng.integers(2, size=late.size)).astype("str")
    outcomes = pd.Series(rng.integers(2, size=late.size), dtype=float)
    groups[[5, 400_000]], outcomes[[5, 400_000]] = None, np.nan
    model = bm.BetaBernoulli().fit(outcomes, groups)
    assert model.successes_.to_dict() == outcomes.groupby(groups).sum().to_dict()


DAYS = pd.Series(pd.to_datetime(["2024-03-02", "2024-03-01"] * 2 + ["2024-04-01"]))


@pytest.mark.parametrize(
    "groups",
    [
        pd.cut(pd.Series([3, 70, 8, 15, 9]), [0, 5, 10, 100]),
        DAYS,
        DAYS.astype("category"),
        DAYS.dt.date,
        DAYS.dt.to_period("M"),
        DAYS.dt.tz_localize("Europe/Paris"),
        DAYS - DAYS.min(),
    ],
)
def test_interval_and_date_labels_keep_their_types(groups, tmp_path):
    outcomes = pd.Series(FLIPS)
    by_group = outcomes.groupby(groups)
    parts = bm.BetaBernoulli().fit(outcomes[:2], groups[:2]).partial_fit(outcomes[2:], groups[2:])
    parts.save(tmp_path / "model.bm")
    totals = bm.BetaBernoulli().fit_counts(by_group.sum(), by_group.size())
    for model in (parts, totals, bm.load(tmp_path / "model.bm")):
        assert groups.map(model.successes_).tolist() == by_group.transform("sum").tolist()
        assert model.loo(outcomes, groups).elpd == pytest.approx(model.loo().elpd)


def test_outcomes_as_they_are_read_from_files():
    for outcomes in (["TRUE", " true", "False", "True", "True", ""], [1.0, 1, 0, 1, 1, np.nan]):
        assert_same_model(
            bm.BetaBernoulli().fit(pd.Series(outcomes)), bm.BetaBernoulli().fit(FLIPS)
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit_counts(7, 5), "7 successes in 5 trials"),
        (lambda m: m.fit_counts({"a": -1}, {"a": 5}), "-1 for 'a'"),
        (lambda m: m.fit_counts({"a": 1}, {"b": 5}), "share their labels"),
        (lambda m: m.fit([0, 1, 2]), "holds 2"),
        (lambda m: m.fit(["yes", "no"]), "'yes'"),
        (lambda m: m.fit([0, 1], ["a"]), "lengths"),
        (lambda m: m.fit([0, 1], ["a", None]), "missing .* 1 row"),
        (lambda m: m.fit([0, None], ["a", "b"]), "missing .* 1 row"),
        (lambda m: m.fit([0, 1], ["a", "A"]), "'A' and 'a'"),
        (lambda m: m.set_params(alpha=0).fit([1]), "alpha"),
        (lambda m: m.fit([1]).partial_fit([1], ["a"]), "without groups"),
        (lambda m: m.fit([1]).merge(bm.BetaBernoulli(2).fit([1])), "alpha is None in one and 2"),
    ],
)
def test_invalid_input_error_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(bm.BetaBernoulli())
