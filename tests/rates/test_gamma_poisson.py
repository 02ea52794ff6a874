import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels.rates.events import ppl
from tests.samples import SAMPLES, assert_same_model

COUNTS, DAYS = np.array([3, 0, 7, 2, 0]), np.array([2, 0.5, 4, 1, 0])


def test_evidence_summary_and_predictive_against_numerical_integration():
    model = bm.GammaPoisson(2.5, 0.7, dispersion=1).fit(COUNTS, exposure=DAYS)

    def compute_integral(function, upper=30):
        def compute_joint_density(r):
            return (
                stats.gamma.pdf(r, 2.5, scale=1 / 0.7) * stats.poisson.pmf(COUNTS, r * DAYS).prod()
            )

        return integrate.quad(lambda r: function(r) * compute_joint_density(r), 0, upper, epsabs=0)[
            0
        ]

    row, evidence = model.summary(0.9).loc["rate"], compute_integral(lambda r: 1)
    assert model.log_evidence_ == pytest.approx(np.log(evidence))
    assert row["mean"] == pytest.approx(compute_integral(lambda r: r) / evidence)
    assert compute_integral(lambda r: 1, row["lower"]) / evidence == pytest.approx(0.05)
    probability = compute_integral(lambda r: stats.poisson.pmf(4, 3 * r)) / evidence
    assert model.predictive(3).pmf(4) == pytest.approx(probability)


def test_the_mle_and_its_error_are_those_of_a_poisson_regression():
    rng = np.random.default_rng(0)
    days = rng.uniform(1, 9, 500)
    counts = rng.poisson(0.4 * days)
    glm = sm.GLM(counts, np.ones(500), sm.families.Poisson(), exposure=days).fit()
    row = bm.GammaPoisson(dispersion=1).fit(counts, exposure=days).summary().loc["rate"]
    assert row["mle"] == pytest.approx(np.exp(glm.params[0]))
    assert row["sd"] / row["mean"] == pytest.approx(glm.bse[0], rel=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 86_400e3])
def test_the_default_prior_is_free_of_units_and_near_jeffreys(unit):
    events, exposure = pd.Series({"a": 0, "b": 3, "c": 1e6}), pd.Series({"a": 2, "b": 1e9, "c": 5})
    table = bm.GammaPoisson().fit_counts(events, exposure * unit).summary() * unit
    np.testing.assert_allclose(table, bm.GammaPoisson().fit_counts(events, exposure).summary())
    for label in events.index:
        alone = bm.GammaPoisson().fit_counts(events[label], exposure[label]).summary()
        jeffreys = stats.gamma.ppf(0.975, events[label] + 0.5) / exposure[label]
        assert alone["upper"].item() == pytest.approx(jeffreys, rel=0.05)


def test_totals_and_daily_totals_equal_rows():
    counts, groups = np.arange(60) % 4, np.arange(60) % 3 // 2
    rows, by_group = bm.GammaPoisson().fit(counts, groups), pd.Series(counts).groupby(groups)
    days = bm.GammaPoisson().fit_counts(by_group.sum() - 5, by_group.size() - 2)
    assert_same_model(days.partial_fit_counts({0: 5, 1: 5}, 2), rows)
    assert days.dispersion_.isna().all()
    ones = bm.GammaPoisson().fit(counts, groups, exposure=1)
    assert ones.log_evidence_ == pytest.approx(rows.log_evidence_)
    np.testing.assert_allclose(rows.dispersion_, by_group.var() / by_group.mean())


def test_a_prior_for_each_label():
    model = bm.GammaPoisson({"a": 1, "b": 20}, {"a": 2, "b": 5}).fit_counts({"a": 3, "b": 4}, 1)
    assert model.rates_.to_dict() == pytest.approx({"a": 4 / 3, "b": 4})
    assert model.predict(exposure=pd.Series({"b": 1, "a": 3})).tolist() == pytest.approx([4, 4])
    assert model.predict("b", exposure=[1, 2]).tolist() == pytest.approx([4, 8])


@pytest.mark.parametrize(
    ("model", "events", "note"),
    [
        (bm.GammaPoisson(0.5), 0, "unbounded"),
        (bm.GammaPoisson(), 0, "boundary"),
        (bm.GammaPoisson(1, 1), 0, "boundary"),
        (bm.GammaPoisson(), 1e12, ""),
    ],
)
def test_check_passes_with_zero_and_very_many_events(model, events, note):
    report = model.fit_counts({"a": events, "b": 3}, {"a": 1e7, "b": 1e-3}).check()
    assert report.passed, report
    assert note in report.note


def test_check_fails_on_a_wrong_likelihood(monkeypatch):
    model, declare = SAMPLES["event rates"].fit(), ppl.declare
    monkeypatch.setattr(ppl, "declare", lambda d: declare(d._replace(exposure=1.001 * d.exposure)))
    passed = model.check(model.sample(method="exact", random_seed=0)).table["passed"]
    assert set(passed.index[~passed]) == {"density", "mode"}


def test_predictions_minimise_their_loss():
    model, days = bm.GammaPoisson().fit(COUNTS, exposure=DAYS), [0, 1, 10]
    np.testing.assert_allclose(model.predict(exposure=days), model.rates_ * np.array(days))
    quantile = bm.Pinball(0.8)
    numerical = model.predict(exposure=days, loss=lambda action, y: quantile(action, y))
    assert numerical.tolist() == model.predict(exposure=days, loss=quantile).tolist()


def test_held_out_scores_and_calibration_of_a_true_model():
    rng = np.random.default_rng(0)
    groups, days = rng.integers(2, size=4000), rng.uniform(0.5, 2, 4000)
    counts = rng.poisson((0.3 + groups) * days)
    model = bm.GammaPoisson().fit(counts, groups, exposure=days)
    scores = bm.compare_estimates(model, counts, groups, exposure=days)
    assert scores["rmse"].to_numpy() == pytest.approx(counts.mean() ** 0.5, rel=0.05)
    dataset = model.read_dataset(counts, groups, exposure=days)
    _, rows, nominal, covered = model.target.compute_calibration(model, dataset, "bayes", None, 10)
    assert (np.abs(covered - nominal) < 4 * np.sqrt(nominal * (1 - nominal / rows))).all()
    models = {"one": bm.GammaPoisson().fit(counts, exposure=days), "two": model}
    assert bm.compare_models(models, counts, groups, exposure=days).index[0] == "two"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit([1, 0.5]), "holds 0.5"),
        (lambda m: m.fit([1, -1]), "holds -1"),
        (lambda m: m.fit([1, 2], exposure=[1, 0]), "2 events in an exposure of 0"),
        (lambda m: m.fit([1, 2], exposure=[1, -3]), "got -3"),
        (lambda m: m.fit([1, 2], exposure=[1, None]), "exposure is missing"),
        (lambda m: m.fit([1, 2], exposure=[1]), "lengths"),
        (lambda m: m.fit([1, 2], exposure="days"), r"pass table\['days'\]"),
        (lambda m: m.fit(pd.Series([1, 2]), exposure=pd.Series([1, 2], [1, 0])), "mispaired"),
        (lambda m: m.fit([1], exposure=3).partial_fit([1]), "fitted with exposure"),
        (lambda m: m.fit([1], exposure=3).log_predictive([1]), "fitted with exposure"),
        (lambda m: m.fit_counts({"a": 2}, {"a": 0}), "2 events in no exposure for 'a'"),
        (lambda m: m.fit_counts(0, 0).summary(), "no unit"),
        (lambda m: m.fit_counts(3, 5).loo(), "pass counts"),
        (lambda m: m.set_params(beta=0).fit([1]), "beta"),
        (lambda m: m.set_params(dispersion=0.5).fit([1]), "dispersion.* at least 1; got 0.5"),
    ],
)
def test_invalid_input_error_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(bm.GammaPoisson())
