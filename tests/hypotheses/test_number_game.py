import json
import math
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.core import storage
from bayesmodels.hypotheses.number_game import NumberGame

FIBONACCI = {"Fibonacci": [1, 2, 3, 5, 8, 13, 21, 34, 55, 89]}


def test_size_principle_matches_manual_calculation():
    game = NumberGame({"small": [1, 2], "large": range(1, 5), "other": {3}}, 5).fit([1, 2])
    assert game.posterior_.tolist() == pytest.approx([4 / 5, 1 / 5, 0])
    assert game.predict_proba() == pytest.approx([1, 1, 1 / 5, 1 / 5, 0])
    assert game.predict_proba([4, 1], estimate="map").tolist() == [0, 1]
    assert game.predictive().tolist() == pytest.approx([0.45, 0.45, 0.05, 0.05, 0])
    assert np.exp(game.log_evidence_) == pytest.approx((1 / 4 + 1 / 16) / 3)


def test_default_space_matches_a_reference_loop():
    sets = [set(members) for members in NumberGame.rules(30).values()]
    prior = [2 / 3 / len(sets)] * len(sets)
    intervals = [set(range(a, b + 1)) for a in range(1, 31) for b in range(a, 31)]
    lengths = stats.gamma(2, scale=10).pdf([len(interval) for interval in intervals])
    joint = [
        (members, weight / len(members) ** 2)
        for members, weight in zip(
            sets + intervals, [*prior, *lengths / lengths.sum() / 3], strict=True
        )
        if {12, 18} <= members
    ]
    total = sum(weight for _, weight in joint)
    expected = [sum(w for members, w in joint if n in members) / total for n in range(1, 31)]
    game = NumberGame(max_number=30).fit([12, 18])
    assert game.predict_proba() == pytest.approx(expected)
    assert game.log_evidence_ == pytest.approx(math.log(total))


def test_rules_have_the_expected_members():
    rules, numbers = NumberGame.rules(1000), range(1, 1001)
    assert len(rules) == 34
    assert len(rules["primes"]) == 168
    assert rules["cubes"][-2:] == [729, 1000]
    assert rules["powers of 2"][-1] == 512
    assert rules["powers of 10"] == [10, 100, 1000]
    assert rules["squares"] == [n for n in numbers if math.isqrt(n) ** 2 == n]
    for digit in range(10):
        assert rules[f"ends in {digit}"] == [n for n in numbers if str(n)[-1] == str(digit)]
    assert NumberGame(max_number=1).fit([1]).predict_proba() == pytest.approx([1])


def test_standard_examples_select_the_expected_hypotheses():
    single_example = NumberGame().fit([16])
    assert len(single_example.posterior_) == 5084
    assert single_example.posterior_.max() < 0.4
    assert single_example.best_hypothesis("mle") == "interval 16-16"
    assert NumberGame().fit({16, 8, 2, 64}).posterior_["powers of 2"] > 0.99
    interval_game = NumberGame().fit([16, 23, 19, 20])
    assert interval_game.members(interval_game.best_hypothesis()) == list(range(16, 24))


def test_unnatural_rule_becomes_the_map_only_with_many_examples():
    game = NumberGame.textbook().fit([16, 8, 2, 64])
    assert len(game.prior_) == 32
    assert game.best_hypothesis("mle") == "powers of 2 - {32}"
    assert game.best_hypothesis("map") == "powers of 2"
    assert game.partial_fit([16, 8, 2, 64], 10).best_hypothesis() == "powers of 2 - {32}"


@pytest.mark.parametrize("create_game", [NumberGame, NumberGame.textbook])
def test_extra_rule_gets_the_posterior_mass(create_game):
    game = create_game(extra_rules=FIBONACCI).fit([5, 34, 2, 89, 1, 13])
    assert game.posterior_["Fibonacci"] > 0.999
    assert game.prior_["Fibonacci"] == game.prior_["squares"]


def test_ten_thousand_examples_do_not_underflow():
    game = NumberGame().fit(np.random.default_rng(0).choice(np.arange(7, 101, 7), 10_000))
    assert game.posterior_["mult of 7"] == 1
    assert game.log_evidence_ == pytest.approx(np.log(2 / 3 / 34) - 10_000 * np.log(14))
    assert game.loo().elpd == pytest.approx(-10_000 * np.log(14))
    assert game.check().passed


def test_the_sampler_mixes_over_the_default_space():
    game = NumberGame().fit([16, 20])
    idata = game.sample(random_seed=0)
    indices = idata["posterior"]["hypothesis"].to_numpy()
    is_rule, expected = indices < 34, game.posterior_.iloc[:34].sum()
    assert abs(is_rule.mean() - expected) < 4 * np.sqrt(expected * (1 - expected) / 4000)
    assert (np.diff(is_rule, axis=1).mean(axis=1) > expected * (1 - expected)).all()
    assert game.check(idata).passed
    assert not NumberGame().fit([16, 20, 18]).check(idata).passed
    assert game.find_map().identical(game.estimate("map"))
    with pytest.warns(UserWarning, match="no log_likelihood"):
        tree = game.attach_data(idata, [16, 20])
    assert tree["observed_data"]["example"].to_numpy().tolist() == [16, 20]
    replicates = tree["posterior_predictive"]["example"].to_numpy()[0]
    for index, numbers in zip(indices[0, :50], replicates, strict=False):
        assert set(numbers) <= set(game.members(game.posterior_.index[index]))


def test_loo_equals_refitting():
    examples = [16, 8, 2, 64, 37, 16]
    refits = [
        NumberGame().fit(np.delete(examples, i)).log_predictive([number])[0]
        for i, number in enumerate(examples)
    ]
    np.testing.assert_allclose(NumberGame().fit(examples).loo(examples).elpd_i, refits)


@pytest.mark.parametrize("create_game", [NumberGame, NumberGame.textbook])
def test_loaded_game_supports_merge_and_partial_fit(create_game, tmp_path):
    rules = {"tens": range(10, 101, 10), ("few", 2): {10, 20}, "array": np.array([10, 20, 40])}
    game = create_game(extra_rules=rules).fit([10])
    game.save(tmp_path / "game")
    merged = bm.load(tmp_path / "game").partial_fit([20]).merge(game)
    batch = create_game(extra_rules=rules).fit([10, 20], sample_weight=[2, 1])
    pd.testing.assert_series_equal(merged.posterior_, batch.posterior_)


def test_strings_floats_and_missing_values_are_parsed():
    expected = NumberGame.textbook().fit([16, 8]).posterior_
    for examples in (["16", " 8 ", ""], [16.0, np.nan, 8.0], pd.array([16, None, 8], "Int64")):
        pd.testing.assert_series_equal(NumberGame.textbook().fit(examples).posterior_, expected)


@pytest.mark.parametrize(
    ("examples", "message"),
    [([101], "101"), ([0], "whole numbers"), ([2.5], "2.5"), (["1 2"], "'1 2'"), ([np.inf], "inf")],
)
def test_invalid_numbers_are_named(examples, message):
    game = NumberGame.textbook().fit([16])
    for call in (game.fit, game.partial_fit, game.predict_proba, game.log_predictive):
        with pytest.raises(ValueError, match=message):
            call(examples)
    with pytest.raises(ValueError, match="missing"):
        game.predict_proba([4, None])


def test_examples_that_no_hypothesis_allows():
    game = NumberGame({"low": [1, 2], "high": [3, 4]}).fit([1])
    with pytest.raises(ValueError, match=r"No hypothesis allows all the examples \(1, 3\)"):
        game.fit([1, 3])
    assert game.best_hypothesis() == "low"
    game.partial_fit([3])
    with pytest.raises(ValueError, match="No hypothesis allows"):
        game.predict_proba()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"hypotheses": [[1, 2]]}, TypeError, "must map names"),
        ({"hypotheses": {}}, ValueError, "empty"),
        ({"hypotheses": {"none": []}}, ValueError, "'none' is empty"),
        ({"hypotheses": {"f": math.isfinite}}, TypeError, "For a function"),
        ({"hypotheses": {"far": range(1, 10**12)}}, ValueError, "'far' must hold"),
        ({"extra_rules": {"zero": [0, 1]}}, ValueError, "'zero' must hold"),
        ({"extra_rules": {"even": [2]}}, ValueError, "repeats the names 'even'"),
        ({"extra_rules": {"interval 1-2": [2]}}, ValueError, "repeats the names"),
        ({"rule_mass": 2}, ValueError, "between 0 and 1"),
        ({"max_number": 10.5}, TypeError, "whole number"),
    ],
)
def test_invalid_settings_are_named(options, error, message):
    with pytest.raises(error, match=message):
        NumberGame(**options).fit([1])


@pytest.mark.parametrize(
    "options",
    [
        {"max_number": 1000},
        {"max_number": 10**6},
        {"max_number": 10**30},
        {"max_number": 10**8, "hypotheses": {"one": [1]}},
        {"max_number": 10**6, "hypotheses": {n: [n] for n in range(1, 1000)}},
    ],
)
def test_oversized_space_is_rejected_quickly_by_fit_and_load(options, tmp_path):
    statistics = NumberGame().fit([1])._fit.statistics
    content = {"model": "NumberGame", "settings": options, "statistics": statistics}
    storage.write_archive(tmp_path / "game", content)
    for call in (lambda: NumberGame(**options).fit([1]), lambda: bm.load(tmp_path / "game")):
        start_time = time.process_time()
        with pytest.raises(ValueError, match="the limit is"):
            call()
        assert time.process_time() - start_time < 1


def test_spaces_match_the_published_definitions(reference):
    book = json.loads((reference / "number_game" / "murphy_32.json").read_text())
    for case in book["recomputed"]:
        game = NumberGame.textbook().fit(case["examples"])
        assert game.posterior_[game.posterior_ > 0].to_dict() == pytest.approx(case["posterior"])
        assert game.predict_proba() == pytest.approx(case["predictive"])
    for hypothesis in book["hypotheses"]:
        assert game.members(hypothesis["name"]) == hypothesis["members"]
        assert game.prior_[hypothesis["name"]] == pytest.approx(hypothesis["weight"] / 3.802)
    mixture = json.loads((reference / "number_game" / "mixture_prior.json").read_text())
    assert NumberGame.rules() == {rule["name"]: rule["members"] for rule in mixture["rules"]}


def test_the_default_agrees_with_human_ratings(reference):
    ratings = pd.read_csv(reference / "number_game" / "tenenbaum_ratings.csv")
    predicted = ratings.groupby("examples")["target"].transform(
        lambda targets: NumberGame().fit(targets.name.split()).predict_proba(targets)
    )
    assert predicted.corr(ratings["mean_rating"]) == pytest.approx(0.945801, abs=1e-6)
