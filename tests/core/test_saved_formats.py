"""Files that released versions wrote must always load completely. Never rewrite them.

`answers.json` holds what each model gave for `log_predictive` of its own rows when it was saved.
The models in `format-1-stated` have no default prior, so their answers may never change.
"""

import json
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import SAMPLES, assert_same_model

FORMAT_1 = Path(__file__).parents[1] / "saved" / "format-1"
DAYS = bm.datasets.tennis()
WEATHER, PLAYED = DAYS.iloc[:, :4], DAYS["PlayTennis"]
COUNTS = pd.DataFrame({"balls": np.arange(14) % 5, "rackets": np.arange(14) ** 2 % 3})
MIXED = WEATHER.join(COUNTS).assign(indoors=np.arange(14) % 3 == 0)
DESIGN, HOURS = MIXED[["Wind", "balls"]], np.arange(14) % 5 + np.arange(14) % 4 / 2
SEASONS = {"wet": {"Sunny": 0.2, "Overcast": 0.3, "Rain": 0.5}, "dry": {"Sunny": 0.6, "Rain": 0.1}}
SAMPLING = {"draws": 300, "chains": 2, "random_state": 0}
CASES = [
    (bm.BetaBernoulli(2, 3), PLAYED == "Yes", DAYS["Wind"]),
    (bm.HierarchicalBetaBernoulli(), PLAYED == "Yes", DAYS["Outlook"]),
    (bm.LinearRegression(prior_scale={"Wind": np.inf, "balls": 2}), DESIGN, HOURS),
    (bm.LassoRegression(**SAMPLING), DESIGN, HOURS),
    (bm.RobustRegression(**SAMPLING), DESIGN, HOURS),
    (bm.NaiveBayes(joint=[("Humidity", "Wind")], kinds={"rackets": "multinomial"}), MIXED, PLAYED),
    (bm.CategoricalNB(2), WEATHER, PLAYED == "Yes"),
    (bm.BernoulliNB(binarize=1), COUNTS.to_numpy(), np.arange(14) % 3),
    (bm.MultinomialNB(class_prior={"No": 0.4, "Yes": 0.6}), COUNTS, PLAYED),
    (bm.GaussianNB(), COUNTS, PLAYED),
    (bm.FiniteHypotheses(SEASONS, {"wet": 1, "dry": 3}), DAYS["Outlook"]),
    (bm.NumberGame(max_number=30, extra_rules={"mine": {2, 8, 16, 21}}), [16, 8, 2]),
]
BY_NAME = {type(model).__name__: (model, rows) for model, *rows in CASES}
FORMER_DEFAULTS = {
    "HierarchicalBetaBernoulli": {
        "log_odds_prior": (0, 1),
        "log_concentration_prior": (0, 2),
        "max_concentration": 1e6,
    }
}
CHANGED_DEFAULTS = {
    "GaussianNB",
    "LassoRegression",
    "LinearRegression",
    "NaiveBayes",
    "RobustRegression",
}
FORMAT_1_SPECIFIED = FORMAT_1.with_name("format-1-stated")
FORMAT_2 = FORMAT_1.with_name("format-2")
SINCE_FORMAT_2 = [
    (bm.GammaPoisson(), COUNTS["balls"], DAYS["Wind"]),
    (bm.NormalMean(), HOURS, DAYS["Outlook"]),
    (bm.LogisticRegression(formula="~ Wind + log1p(balls)"), MIXED, PLAYED),
    (
        bm.CountRegression(formula="~ C(Outlook, reference='Rain') + indoors"),
        MIXED,
        COUNTS["balls"],
    ),
    (bm.MultilevelRegression(formula="~ balls + (1 + balls | Outlook)"), MIXED, HOURS),
]
EVERY_MODEL = BY_NAME | {type(model).__name__: (model, rows) for model, *rows in SINCE_FORMAT_2}
FORMAT_3 = FORMAT_1.with_name("format-3")
WEIGHTED = MIXED.assign(hours=HOURS, n=5 + np.arange(14) % 3, se=1 + np.arange(14) % 3 / 2)
FORMAT_3_CASES = {name: (model, rows, {}) for name, (model, rows) in EVERY_MODEL.items()} | {
    "GammaRegression": (bm.GammaRegression(formula="~ Wind"), [MIXED, HOURS + 1], {}),
    "LogNormalRegression": (bm.LogNormalRegression(formula="~ Wind"), [MIXED, HOURS], {}),
    "OrdinalRegression": (bm.OrdinalRegression(formula="rackets ~ Wind"), [MIXED], {}),
    "SurvivalRegression": (
        bm.SurvivalRegression(formula="n ~ Wind"),
        [WEIGHTED],
        {"event": "indoors"},
    ),
    "multiclass": (bm.LogisticRegression(formula="Outlook ~ balls"), [MIXED], {}),
    "zero_formula": (bm.CountRegression(formula="balls ~ 1", zero_formula="~ Wind"), [MIXED], {}),
    "trials": (
        bm.LogisticRegression(formula="balls ~ Wind"),
        [WEIGHTED],
        {"trials": "n", "sample_weight": "rackets"},
    ),
    "variance_weight": (
        bm.LinearRegression(formula="hours ~ balls"),
        [WEIGHTED],
        {"variance_weight": "n"},
    ),
    "standard_error": (
        bm.MultilevelRegression(formula="hours ~ 1 + (1 | Outlook)"),
        [WEIGHTED],
        {"standard_error": "se"},
    ),
    "crossed_groups": (
        bm.MultilevelRegression(formula="hours ~ 1 + (1 | Outlook) + (1 | n)"),
        [WEIGHTED],
        {},
    ),
    "grouped_counts": (
        bm.CountRegression("poisson", formula="balls ~ 1 + (1 | Outlook)"),
        [MIXED],
        {},
    ),
}
FORMAT_4 = FORMAT_1.with_name("format-4")
SPARSE_ROWS = [np.tile(np.eye(70), (2, 1)), np.arange(140) % 3 == 0]
FORMAT_4_CASES = FORMAT_3_CASES | {"sparse": (bm.LogisticRegression(), SPARSE_ROWS, {})}
MONTE_CARLO_MODELS = {
    "CountRegression",
    "GammaRegression",
    "LassoRegression",
    "LogisticRegression",
    "LogNormalRegression",
    "MultilevelRegression",
    "OrdinalRegression",
    "SurvivalRegression",
}
FORMAT_2_PRIOR_SCALES = {
    "LogisticRegression": [0.678689, 0.979142],
    "CountRegression": [1.441076, 1.484267, 1.420153],
}
"""`prior_scale_` of these files in the release that wrote them, whose default prior shrank."""


def list_leaves(path):
    """List every number and label of a file's statistics, read without the library."""
    with zipfile.ZipFile(path) as archive:
        document, numbers = json.loads(archive.read("model.json")), archive.read("numbers.bin")

    def walk(node):
        match node:
            case {"array": [dtype, offset, shape]}:
                yield from np.frombuffer(numbers, dtype, int(np.prod(shape)), offset).tolist()
            case {"record": [_, fields]}:
                yield from walk(list(fields.values()))
            case dict() | list():
                for item in node.values() if isinstance(node, dict) else node:
                    yield from walk(item)
            case _:
                yield node

    return list(map(repr, walk(document["statistics"])))


@pytest.mark.parametrize("name", BY_NAME)
def test_format_1_keeps_its_statistics_draws_and_settings(name, tmp_path):
    loaded = bm.load(FORMAT_1 / f"{name}.bm")
    assert type(loaded) is type(BY_NAME[name][0])
    assert loaded.get_params() == BY_NAME[name][0].get_params() | FORMER_DEFAULTS.get(name, {})
    loaded.save(tmp_path / "again.bm")
    before, after = list_leaves(FORMAT_1 / f"{name}.bm"), list_leaves(tmp_path / "again.bm")
    if name in ("NaiveBayes", "CategoricalNB"):  # their tables of counts are now one array
        before, after = sorted(before), sorted(after)
    remaining = iter(after)
    assert all(leaf in remaining for leaf in before)  # in their order
    rows = BY_NAME[name][1]
    np.testing.assert_array_equal(
        bm.load(tmp_path / "again.bm").log_predictive(*rows), loaded.log_predictive(*rows)
    )


@pytest.mark.parametrize("name", BY_NAME)
def test_format_1_predicts_and_continues_fitting(name):
    (model, rows), loaded = BY_NAME[name], bm.load(FORMAT_1 / f"{name}.bm")
    expected = json.loads((FORMAT_1 / "answers.json").read_text())[name]
    if name in CHANGED_DEFAULTS:  # another weak prior on 14 rows
        assert loaded.log_predictive(*rows).mean() == pytest.approx(np.mean(expected), abs=0.25)
    else:
        np.testing.assert_allclose(loaded.log_predictive(*rows), expected, rtol=1e-8)
    if hasattr(model, "merge"):
        model = clone(model).set_params(**FORMER_DEFAULTS.get(name, {}))
        once = clone(model).fit(*rows)
        if name == "NaiveBayes":  # the file has only the moments of balls, so it stays Gaussian
            model = clone(model).set_params(kinds=model.kinds | {"balls": "gaussian"})
        twice = clone(model).fit(*rows).partial_fit(*rows)
        assert_same_model(loaded.merge(once), twice)
        assert_same_model(loaded.partial_fit(*rows), twice)
    else:
        assert loaded.sample(random_seed=1)["posterior"]["coef"].shape == (4, 1000, 2)


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1_SPECIFIED.glob("*.bm")))
def test_format_1_under_specified_priors_answers_as_it_did(name):
    before, after = json.loads((FORMAT_1_SPECIFIED / "answers.json").read_text())[name]
    loaded, rows = bm.load(FORMAT_1_SPECIFIED / f"{name}.bm"), SAMPLES[name].get_data()
    np.testing.assert_allclose(loaded.log_predictive(*rows), before, rtol=1e-8)
    merged = loaded.merge(clone(loaded).fit(*rows))
    for model in (merged, loaded.partial_fit(*rows)):
        np.testing.assert_allclose(model.log_predictive(*rows), after, rtol=1e-8)


def test_every_model_has_a_file_in_the_current_format():
    models = {name for name in bm.__all__ if hasattr(getattr(bm, name), "fit")}
    assert EVERY_MODEL.keys() == {path.stem for path in FORMAT_2.glob("*.bm")}
    assert models <= FORMAT_3_CASES.keys() == {path.stem for path in FORMAT_3.glob("*.bm")}


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_format_2_loads_completely_predicts_and_continues_fitting(name, tmp_path):
    (model, rows), loaded = EVERY_MODEL[name], bm.load(FORMAT_2 / f"{name}.bm")
    former = {"drop_gross_errors": True} if name == "RobustRegression" else {}
    assert loaded.get_params() == model.get_params() | former
    loaded.save(tmp_path / "again.bm")
    before = Counter(list_leaves(FORMAT_2 / f"{name}.bm"))
    after = Counter(list_leaves(tmp_path / "again.bm"))
    assert set(before - after) <= {"None"}  # a formula without a group term had two empty fields
    assert set(after - before) <= {"None", "nan", "True", "False"}  # fields that format 2 lacked
    expected = json.loads((FORMAT_2 / "answers.json").read_text())[name]
    error = 0.05 if name in MONTE_CARLO_MODELS else 1e-7  # three Monte Carlo errors of 4,000 draws
    as_released = loaded
    if name == "GammaPoisson":  # its rows are slightly overdispersed; adding no rows refits it
        as_released = bm.load(FORMAT_2 / f"{name}.bm").set_params(dispersion=1)
        as_released.partial_fit_counts({"Weak": 0}, 0)
    if name in FORMAT_2_PRIOR_SCALES:
        assert_same_model(loaded, clone(model).fit(*rows))
        as_released = clone(model).set_params(prior_scale=FORMAT_2_PRIOR_SCALES[name]).fit(*rows)
    np.testing.assert_allclose(as_released.log_predictive(*rows), expected, atol=error)
    if hasattr(model, "merge"):
        twice = clone(model).fit(*rows).partial_fit(*rows)
        for updated in (loaded.merge(clone(model).fit(*rows)), loaded.partial_fit(*rows)):
            np.testing.assert_allclose(
                updated.log_predictive(*rows), twice.log_predictive(*rows), atol=error
            )


@pytest.mark.parametrize(
    ("directory", "name"),
    [(FORMAT_3, name) for name in FORMAT_3_CASES] + [(FORMAT_4, name) for name in FORMAT_4_CASES],
    ids=lambda value: getattr(value, "name", value),
)
def test_formats_3_and_4_load_completely_predict_and_continue_fitting(directory, name, tmp_path):
    (model, rows, keywords), loaded = FORMAT_4_CASES[name], bm.load(directory / f"{name}.bm")
    assert loaded.get_params() == model.get_params()
    loaded.save(tmp_path / "again.bm")
    before, after = list_leaves(directory / f"{name}.bm"), list_leaves(tmp_path / "again.bm")
    remaining = iter(after)
    assert all(leaf in remaining for leaf in before)  # in their order
    added_leaves = {"None", "False"} if directory == FORMAT_3 else set()  # the new fields' defaults
    assert set(Counter(after) - Counter(before)) <= added_leaves
    expected = json.loads((directory / "answers.json").read_text())[name]
    error = 0.05 if type(model).__name__ in MONTE_CARLO_MODELS else 1e-7
    np.testing.assert_allclose(loaded.log_predictive(*rows), expected, atol=error)
    if hasattr(model, "merge"):  # the file, not the call, names the columns of the row arguments
        twice = clone(model).fit(*rows, **keywords).partial_fit(*rows, **keywords)
        np.testing.assert_allclose(
            loaded.partial_fit(*rows).log_predictive(*rows), twice.log_predictive(*rows), atol=error
        )
