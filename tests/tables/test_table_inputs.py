"""Label dtypes, stray characters in labels, unnamed columns, and files of older formats."""

import io
import json
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import assert_same_model

SAVED = Path(__file__).parents[1] / "saved"
VALUES = pd.Series([1.0, 5, 2, 6, 3, 7])
GROUPS = {
    "boolean": pd.array([True, False], dtype="boolean"),
    "arrow boolean": pd.array([True, False], dtype="bool[pyarrow]"),
    "object boolean": np.array([True, False], dtype=object),
    "large decimal": [Decimal(2**60 + 1), Decimal(2**60 + 2)],
    "fractional decimal": [Decimal("0.1"), Decimal("0.20")],
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "Int64": pd.array([7, 3], dtype="Int64"),
    "Float32": pd.array([0.1, 0.2], dtype="Float32"),
}


@pytest.mark.parametrize("dtype", GROUPS)
def test_results_by_group_join_to_the_table(dtype, tmp_path):
    arm = pd.concat([pd.Series(GROUPS[dtype])] * 3, ignore_index=True)
    bm.NormalMean().fit(VALUES, arm).save(tmp_path / "model.bm")
    means = arm.map(bm.load(tmp_path / "model.bm").means_)
    assert means.tolist() == pytest.approx([2, 6] * 3, abs=0.5)
    counts = (VALUES > 4).groupby(arm)
    rates = bm.BetaBernoulli().fit_counts(counts.sum(), counts.size())
    assert arm.map(rates.successes_).tolist() == [0, 3] * 3
    multilevel = bm.MultilevelRegression(formula="y ~ (1 | arm)").fit({"y": VALUES, "arm": arm})
    assert arm.map(pd.Series(1, multilevel.labels_)).sum() == 6


def test_boolean_groups_keep_their_type_beside_an_empty_row():
    arm = pd.Series([True, False, True, False, None], dtype="boolean")
    assert bm.NormalMean().fit([1, 5, 2, 6, np.nan], arm).labels_.dtype == bool


@pytest.mark.parametrize("ids", [[Decimal(2**60 + 1), Decimal(2**60 + 2)], [2**60, 2**60 + 1, 0.5]])
def test_large_identifiers_are_distinct_levels(ids):
    X, y = pd.DataFrame({"id": pd.Series(ids, dtype=object)}), list("abc")[: len(ids)]
    assert bm.CategoricalNB().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize(
    "variant",
    [
        *("Dream\0", "Dream\u200b", "\ufeffDream", "\x1b[32mDream\x1b[0m"),
        *("<b>Dream</b>&nbsp;", "**Dream**", "Dream\tmore", "Dream\nsecond line"),
    ],
)
def test_stray_characters_make_no_new_level(variant):
    island = pd.Series(["Dream", "Biscoe"] * 2 + [variant, "Biscoe"], name="island")
    with pytest.raises(ValueError, match=r"'island' holds both .*Unify"):
        bm.LinearRegression().fit(island, VALUES)
    with pytest.raises(ValueError, match="holds both"):
        bm.NormalMean().fit(VALUES[:4], island[:4]).partial_fit(VALUES[4:], island[4:])
    assert len(bm.NormalMean().fit(VALUES, island.astype("category")).labels_) == 3


def test_symbols_that_are_not_markup_distinguish_levels():
    labels = ["A", "A*", "<5", "5", "<b>", "<i>", "R&D", "*", "**", "a\tb", "a\tc"]
    assert len(bm.BetaBernoulli().fit([1] * len(labels), labels).labels_) == len(labels)


@pytest.mark.parametrize("kind", [bm.LinearRegression, bm.NaiveBayes])
@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_a_file_read_as_one_column_names_the_separator(kind, separator):
    table = pd.read_csv(io.StringIO("x,y\n1,0\n2,1\n".replace(",", separator)))
    with pytest.raises(ValueError, match="read_csv's sep="):
        kind().fit(table.iloc[:, :-1], table.iloc[:, -1])


FRAME = pd.DataFrame({"a": [0, 1, 1, 0, 1, 0], "b": [1, 1, 0, 0, 1, 1]})
TABULAR_MODELS = [
    *(bm.LinearRegression(), bm.LinearRegression(formula="~ a + b"), bm.LogisticRegression()),
    *(bm.CountRegression(), bm.NaiveBayes(), bm.GaussianNB(), bm.CategoricalNB()),
    *(bm.BernoulliNB(), bm.MultinomialNB()),
]


@pytest.mark.parametrize("model", TABULAR_MODELS, ids=repr)
def test_matching_by_position_gives_scikit_learns_warning(model):
    y, name = [0, 1, 0, 1, 1, 0], type(model).__name__
    named = clone(model).fit(FRAME, y)
    for X in (FRAME.to_numpy(), FRAME.to_numpy().tolist(), pd.DataFrame(FRAME.to_numpy())):
        with pytest.warns(UserWarning, match=f"valid feature names, but {name} was") as records:
            assert (named.predict(X) == named.predict(FRAME)).all()
        assert [record.filename for record in records] == [__file__]
    if getattr(model, "formula", None) is None:
        with pytest.warns(UserWarning, match=f"X has feature names, but {name} was fitted without"):
            clone(model).fit(FRAME.to_numpy(), y).predict(FRAME)


def rewrite_document(source, target, update):
    with zipfile.ZipFile(source) as archive:
        document, numbers = json.loads(archive.read("model.json")), archive.read("numbers.bin")
    update(document)
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("numbers.bin", numbers)
    return target


def get_design_fields(document):
    return document["statistics"]["record"][1]["design"]["record"][1]


@pytest.mark.parametrize("version", [1, 2])
def test_a_format_1_design_keeps_its_features_and_ignored_prior_keys(version, tmp_path):
    source = SAVED / "format-1-indicators" / "no-intercept.bm"

    def update(document):
        keys = ["dose=low", "dose=placebo", "sigma", "intercept"]
        document["settings"]["dict"][1][0] = {"dict": [keys, [3, 4, 0.01, 0.01]]}
        if version == 2:  # as format 2 saved a model that it had opened from format 1
            document["version"], get_design_fields(document)["intercept"] = 2, None

    model = bm.load(rewrite_document(source, tmp_path / "old.bm", update))
    assert model.prior_scale_.to_dict() == {"dose=low": 3, "dose=placebo": 4}
    model.save(tmp_path / "new.bm")
    assert_same_model(bm.load(tmp_path / "new.bm"), bm.load(source))


def test_a_format_2_spline_with_knots_0_keeps_its_columns(tmp_path):
    frame = pd.DataFrame({"x": np.linspace(-1, 1, 6), "y": VALUES})
    model = bm.LinearRegression(formula="y ~ bs(x, knots=[])").fit(frame)
    model.save(tmp_path / "new.bm")

    def update(document):
        text = json.dumps(document).replace("knots=[]", "knots=0")
        document.update(json.loads(text.replace('[{"list": []}, -1.0', "[0, -1.0")), version=2)

    old = bm.load(rewrite_document(tmp_path / "new.bm", tmp_path / "old.bm", update))
    np.testing.assert_array_equal(old.predict(frame), model.predict(frame))


def test_partial_fit_rejects_a_change_of_fit_intercept():
    model = bm.LinearRegression().fit(FRAME, VALUES).set_params(fit_intercept=False)
    with pytest.raises(ValueError, match="fit_intercept has changed"):
        model.partial_fit(FRAME, VALUES)
