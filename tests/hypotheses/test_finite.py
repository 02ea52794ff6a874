import contextlib
import itertools
import time
from fractions import Fraction

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.hypotheses import ppl
from bayesmodels.hypotheses.finite import FiniteHypotheses
from bayesmodels.ppl import finite
from tests.samples import SAMPLES

BAGS = pd.DataFrame(
    [[0.5, 0.5, 0.0], [0.2, 0.3, 0.5], [0.1, 0.1, 0.8], [0.6, 0.3, 0.1]],
    index=["no lime", "mixed", "limey", "$10_$20/é"],
    columns=["cherry", "apple", "lime"],
)
WEIGHTS = [4, 3, 2, 1]
SWEETS = ["cherry", "apple", "cherry", "lime", "apple", "cherry"]


def create_bags_model():
    return FiniteHypotheses(BAGS, WEIGHTS)


def test_cookie_problem_matches_manual_calculation():
    bowls = {"one": {"vanilla": 0.75, "chocolate": 0.25}, "two": {"vanilla": 0.5, "chocolate": 0.5}}
    model = FiniteHypotheses(bowls).fit(["vanilla"])
    assert model.posterior_.to_dict() == pytest.approx({"one": 3 / 5, "two": 2 / 5})
    assert model.prior_.tolist() == [0.5, 0.5]
    assert np.exp(model.log_likelihood_).tolist() == pytest.approx([0.75, 0.5])
    assert np.exp(model.log_evidence_) == pytest.approx(5 / 8)
    assert model.predictive()["vanilla"] == pytest.approx(13 / 20)
    assert model.predict_proba(["chocolate"], estimate="map") == pytest.approx([0.25])
    assert model.estimate("mean")["probability"].sel(name="one") == pytest.approx(3 / 5)
    assert model.summary().loc["one"].tolist() == pytest.approx([1, 1, 0.6, 0.24**0.5, 0, 1])


def test_base_rates_separate_mle_and_map():
    table = pd.DataFrame({"seen": [1, 45 / 7000]}, index=["rare", "common"])
    model = FiniteHypotheses(table, {"common": 7e9 - 450, "rare": 450}).fit("seen")
    assert (model.best_hypothesis("mle"), model.best_hypothesis("map")) == ("rare", "common")
    odds = 450 / ((7 * 10**9 - 450) * Fraction(45, 7000))
    assert model.posterior_["rare"] == pytest.approx(float(odds / (1 + odds)), rel=1e-12)
    assert model.find_map()["name"] == "common"


def test_uniform_prior_over_functions_does_not_generalize():
    inputs = list(itertools.product([0, 1], repeat=2))
    functions = {
        outputs: {(*x, y): 1 / 4 for x, y in zip(inputs, outputs, strict=True)}
        for outputs in itertools.product([0, 1], repeat=4)
    }
    model = FiniteHypotheses(functions).fit([(0, 0, 0), (0, 1, 1), (1, 0, 1)])
    fourth = model.predict_proba([(1, 1, 0), (1, 1, 1)])
    assert fourth / fourth.sum() == pytest.approx([0.5, 0.5])
    assert model.best_hypothesis() == (0, 1, 1, 0)
    report = model.check()
    assert report.passed
    assert "2 hypotheses tie" in report.note


def test_merge_matches_outcomes_by_name_and_rejects_other_priors():
    reordered = FiniteHypotheses(BAGS.iloc[:, ::-1], WEIGHTS).fit(SWEETS[2:])
    merged = create_bags_model().fit(SWEETS[:2]).merge(reordered)
    pd.testing.assert_series_equal(merged.posterior_, create_bags_model().fit(SWEETS).posterior_)
    with pytest.raises(ValueError, match="different priors"):
        merged.merge(FiniteHypotheses(BAGS).fit(SWEETS))


def test_loo_equals_refitting_also_where_one_example_rules_a_hypothesis_out():
    refits = [
        create_bags_model().fit(SWEETS[:i] + SWEETS[i + 1 :]).log_predictive([sweet])[0]
        for i, sweet in enumerate(SWEETS)
    ]
    model = create_bags_model().fit(SWEETS)
    np.testing.assert_allclose(model.loo(SWEETS).elpd_i, refits)
    assert model.loo().elpd == pytest.approx(sum(refits))
    with pytest.raises(ValueError, match="other rows"):
        model.loo(SWEETS[1:])


def test_log_predictive_is_finite_when_the_probability_underflows():
    model = FiniteHypotheses([[1, 0], [0.5, 0.5]]).fit([0], sample_weight=[5000])
    assert model.log_predictive([1]) == pytest.approx([5001 * np.log(0.5)])
    assert model.log_predictive([1], estimate="mle") == [-np.inf]


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_draws_follow_the_posterior_and_their_seed(method):
    model = create_bags_model().fit(SWEETS)
    state = np.random.get_bit_generator().state["state"]["key"].copy()
    idata = model.sample(method=method, random_seed=1)
    counts = np.bincount(idata["posterior"]["hypothesis"].to_numpy().ravel(), minlength=4)
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], 4000 * model.posterior_.iloc[1:]).pvalue > 1e-3
    assert model.check(idata).passed
    assert idata.equals(model.sample(method=method, random_seed=1))
    assert np.array_equal(state, np.random.get_bit_generator().state["state"]["key"])


def test_check_fails_on_other_draws_and_on_a_wrong_declaration(monkeypatch):
    model = create_bags_model().fit(SWEETS)
    assert not model.check(create_bags_model().fit(SWEETS[1:]).sample(random_seed=0)).passed
    declare = ppl.declare
    monkeypatch.setattr(ppl, "declare", lambda *data: declare(*data[:3], data[3] * 1.001))
    assert not model.check().table.loc["density", "passed"]


def test_both_pymc_forms_have_the_same_density():
    model = FiniteHypotheses(BAGS * 0.9, WEIGHTS).fit(SWEETS)
    expected = 0.3 * np.prod([0.9 * BAGS.loc["mixed", sweet] for sweet in SWEETS])
    for declared in (model.to_pymc(), model.to_pymc(SWEETS)):
        logp = declared.compile_logp(mode="FAST_COMPILE")
        assert logp({"hypothesis": 1}) == pytest.approx(np.log(expected))


def test_the_gibbs_step_follows_other_variables_in_an_extended_model():
    with FiniteHypotheses([[1.0], [1.0]]).fit([0]).to_pymc() as declared:
        pm.Normal("x", 10 * declared["hypothesis"])
        step = finite.EnumeratedGibbs([declared["hypothesis"]], rng=0)
    for x in (0.0, 10.0, 0.0):
        point, _ = step.step({"hypothesis": np.array(0), "x": np.array(x)})
        assert point["hypothesis"] == x / 10


def test_pm_sample_runs_the_gibbs_step_beside_another():
    model = create_bags_model().fit(SWEETS)
    with model.to_pymc(SWEETS) as declared:
        extra = pm.Normal("extra")
        options = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
        steps = [finite.EnumeratedGibbs([declared["hypothesis"]]), pm.Slice([extra], **options)]
        idata = pm.sample(
            200, tune=0, chains=2, cores=1, step=steps, quiet=True, random_seed=0, **options
        )
    assert model.check(idata).passed


def test_arviz_reads_the_attached_groups():
    model = create_bags_model().fit(SWEETS * 2)
    tree = model.attach_data(model.sample(random_seed=0), SWEETS)
    probabilities = np.exp(tree["log_likelihood"]["example"]).mean(["chain", "draw"])
    error = 4 * 0.5 / np.sqrt(4000)
    np.testing.assert_allclose(probabilities, model.predict_proba(SWEETS), atol=error)
    replicates = tree["posterior_predictive"]["example"].to_numpy().ravel()
    np.testing.assert_allclose(np.bincount(replicates) / 24000, model.predictive(), atol=error)
    assert tree["constant_data"]["row_outcome"].to_numpy().tolist() == SWEETS
    assert az.summary(tree).loc["hypothesis", "r_hat"] < 1.01


@pytest.mark.parametrize(
    "likelihood", [BAGS, BAGS.to_dict("index"), BAGS.convert_dtypes(), BAGS.T.to_dict("series")]
)
def test_loaded_model_supports_merge_and_partial_fit(likelihood, tmp_path):
    model = FiniteHypotheses(likelihood, pd.Series(WEIGHTS, BAGS.index)).fit(SWEETS[:3])
    model.save(tmp_path / "bags")
    loaded = bm.load(tmp_path / "bags")
    pd.testing.assert_series_equal(loaded.merge(model).prior_, model.prior_)
    loaded.partial_fit(SWEETS[3:])
    pd.testing.assert_series_equal(loaded.posterior_, create_bags_model().fit(SWEETS).posterior_)


@pytest.mark.parametrize(
    "examples",
    [
        [" cherry", "APPLE", None, "lime ", ""],
        pd.Series(["cherry", pd.NA, "apple", "lime"], dtype="string"),
        pd.Series(["cherry", "apple", "lime"], dtype=pd.CategoricalDtype([*BAGS.columns, "fig"])),
        pd.DataFrame({"sweet": ["cherry", "apple", np.nan, "lime"]}),
        pl.Series(["cherry", "apple", None, "lime"]),
        {"cherry", "apple", "lime"},
    ],
)
def test_examples_are_normalized(examples):
    expected = create_bags_model().fit(["cherry", "apple", "lime"])
    pd.testing.assert_series_equal(
        create_bags_model().fit(examples).posterior_, expected.posterior_
    )


@pytest.mark.parametrize(
    ("examples", "weights", "message"),
    [
        (["fig"], None, "No hypothesis allows 'fig'"),
        ([], None, "no rows"),
        (["lime"], [-1], "not negative"),
        (["lime"], [1, 2], "lengths"),
        (pd.Series(["lime", "apple"]), pd.Series([1, 2], [1, 0]), "different order"),
        (pd.to_datetime(["2020-01-01"]), None, "dates"),
        ([["lime", "apple"]], None, "1d"),
    ],
)
def test_invalid_examples_leave_the_fit_unchanged(examples, weights, message):
    model = create_bags_model().fit(SWEETS)
    with pytest.raises(ValueError, match=message):
        model.fit(examples, weights)
    assert model.log_evidence_ == create_bags_model().fit(SWEETS).log_evidence_


@pytest.mark.parametrize(
    ("likelihood", "prior", "message"),
    [
        (BAGS.T, None, "transpose"),
        (-BAGS, None, "probabilities"),
        (BAGS.replace(0.0, np.nan), None, "nan for hypothesis 'no lime' and outcome 'lime'"),
        (BAGS.astype(str).replace("0.8", "80%"), None, "80%"),
        (BAGS.set_axis(list("abca")), None, "repeat 'a'"),
        ([0.5, 0.5], None, "a row for each hypothesis"),
        (BAGS, [1, 2], "2 weights for 4"),
        (BAGS, {"mixed": 1}, "share their names"),
        (BAGS, [1, 1, -1, 1], "-1 for 'limey'"),
        (BAGS, [0, 0, 0, 0], "zero for every"),
        (BAGS, [1, 0, 0, 0], "No hypothesis allows all"),
    ],
)
def test_invalid_settings_are_named(likelihood, prior, message):
    with pytest.raises(ValueError, match=message):
        FiniteHypotheses(likelihood, prior).fit(SWEETS)


@pytest.mark.parametrize("shape", [(2_000_000, 2), (100_000, 100_000)])
def test_oversized_table_is_rejected_quickly(shape):
    start_time = time.process_time()
    with pytest.raises(ValueError, match="the limit is"):
        FiniteHypotheses(np.broadcast_to(1e-9, shape)).fit([0])
    assert time.process_time() - start_time < 1


@pytest.mark.parametrize("name", ["finite", "number game"])
def test_writing_into_results_leaves_the_model_unchanged(name):
    model, [examples] = SAMPLES[name].fit(), SAMPLES[name].get_data()

    def iterate_result_arrays():
        tables = [model.prior_, model.posterior_, model.log_likelihood_, model.predictive()]
        for table in [*tables, model.summary()]:
            yield from (table.index.values, table.values)
        for kind in ("map", "mean"):
            yield from (variable.values for variable in model.estimate(kind).variables.values())
        yield from (model.predict_proba(), model.log_predictive(examples))
        yield model.loo().elpd_i.values

    before = [np.array(array) for array in iterate_result_arrays()]
    for array in iterate_result_arrays():
        with contextlib.suppress(ValueError):  # some are read-only
            if array.ndim:
                array[0] = array[-1]
    for actual, expected in zip(iterate_result_arrays(), before, strict=True):
        np.testing.assert_array_equal(actual, expected)
