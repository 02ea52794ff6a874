"""Tables as people save and type them give a clean table's result, or a message with the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier

import bayesmodels as bm
from tests.samples import assert_same_model

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "town": ["Bern", "Łódź", "a/b"] * 8,
        "mass": rng.normal(40, 3, 24).round(1),
        "wet": rng.random(24) < 0.5,
        "y": np.arange(24) // 2 % 2,
    }
)
MODELS = {
    "regression": (bm.LinearRegression(), ["town", "mass", "wet"]),
    "mixed": (bm.NaiveBayes(), ["town", "mass", "wet"]),
    "categorical": (bm.CategoricalNB(), ["town", "mass", "wet"]),
    "gaussian": (bm.GaussianNB(), ["mass", "wet"]),
    "bernoulli": (bm.BernoulliNB(binarize=0.5), ["mass", "wet"]),
    "multinomial": (bm.MultinomialNB(), ["mass", "wet"]),
}
WITH_TEXT = ["regression", "mixed", "categorical"]
parametrize_all_models = pytest.mark.parametrize("name", MODELS)
parametrize_text_models = pytest.mark.parametrize("name", WITH_TEXT)


def fit_model(name, table):
    model, columns = MODELS[name]
    return clone(model).fit(table[columns], table["y"])


def predict_outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def replace_value(column, value, row=0):
    table = CLEAN.astype({column: object})
    table.loc[row, column] = value
    return table


def round_trip_csv(table, extra=""):
    return pd.read_csv(io.StringIO(table.to_csv(index=False) + extra))


FORMS = {
    "object": lambda t: t.astype(object),
    "category": lambda t: t.astype({"town": "category"}),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "spaces": lambda t: t.assign(
        town=[" " * (i % 2) + f"{v}\u00a0" for i, v in enumerate(t["town"])]
    ),
    "decomposed accents": lambda t: t.assign(town=t["town"].str.normalize("NFD")),
}


@parametrize_all_models
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(name, form):
    model, clean = fit_model(name, FORMS[form](CLEAN)), fit_model(name, CLEAN)
    np.testing.assert_allclose(
        predict_outputs(model, FORMS[form](CLEAN)), predict_outputs(clean, CLEAN), rtol=1e-12
    )


@parametrize_all_models
@pytest.mark.parametrize("blank_row", [",,,\n", " , , , \n"])
def test_empty_rows_are_ignored(name, blank_row):
    table = round_trip_csv(CLEAN.astype({"wet": int}), blank_row * 2)
    model, columns = fit_model(name, table), MODELS[name][1]
    np.testing.assert_allclose(
        predict_outputs(model, CLEAN), predict_outputs(fit_model(name, CLEAN), CLEAN), rtol=1e-12
    )
    assert model.score(table[columns], table["y"]) == pytest.approx(model.score(CLEAN, CLEAN["y"]))


@parametrize_all_models
def test_columns_are_matched_by_name(name):
    model = fit_model(name, CLEAN)
    shuffled = CLEAN[["wet", "y", "mass", "town"]].assign(day=pd.Timestamp("2020-01-01"))
    assert (predict_outputs(model, shuffled) == predict_outputs(model, CLEAN)).all()
    assert_same_model(
        clone(model).fit(CLEAN[MODELS[name][1][::-1]], CLEAN["y"]).merge(model),
        model.partial_fit(shuffled, CLEAN["y"]),
    )
    with pytest.raises(ValueError, match=r"lacks.*'mass'"):
        model.predict(CLEAN.drop(columns="mass"))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "  "], ids=repr)
@pytest.mark.parametrize("column", ["town", "mass"])
def test_every_spelling_of_missing(column, missing):
    expected = fit_model("mixed", round_trip_csv(replace_value(column, None)))
    assert_same_model(fit_model("mixed", replace_value(column, missing)), expected)
    with pytest.raises(ValueError, match=f"'{column}' is missing .* 1 row"):
        fit_model("regression", replace_value(column, missing))


@parametrize_all_models
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (replace_value("y", None, [0, 5]), "'y'.* missing .* 2 rows"),
        (round_trip_csv(replace_value("mass", "?")), r"'mass'.*'\?'"),
        (round_trip_csv(replace_value("mass", "39,1")), "'mass'.*'39,1'"),
        (round_trip_csv(replace_value("mass", "1 200")), "'mass'.*'1 200'"),
        (CLEAN.assign(mass=CLEAN["mass"].astype(str) + "%"), "'mass'.*%"),
        (CLEAN.assign(mass=CLEAN["mass"].astype(str) + " kg/m²"), "'mass'.* kg/m²"),
        (CLEAN.assign(mass=CLEAN["mass"].astype(str) + "°C"), "'mass'.*°C"),
        (CLEAN.assign(mass="EUR " + CLEAN["mass"].astype(str)), "'mass'.*EUR"),
        (CLEAN.assign(mass=pd.date_range("2020-01-01", periods=24)), "'mass' holds dates"),
        (
            round_trip_csv(CLEAN.assign(mass=pd.date_range("2020-01-01", periods=24))),
            "'mass'.*2020-01-01",
        ),
        (round_trip_csv(replace_value("mass", np.inf)), "'mass' contains infinity"),
        (pd.concat([CLEAN, CLEAN["mass"]], axis=1), "duplicate column names: 'mass'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_tables_are_rejected_with_the_cause(name, table, message):
    with pytest.raises(ValueError, match=message):
        fit_model(name, table)


def test_kinds_or_a_categorical_dtype_make_numbers_levels():
    table = round_trip_csv(replace_value("mass", "?"))
    specified = bm.NaiveBayes(kinds={"mass": "categorical"}).fit(table[["mass"]], table["y"])
    assert_same_model(
        specified, bm.NaiveBayes().fit(table[["mass"]].astype("category"), table["y"])
    )


@pytest.mark.parametrize(
    "levels", [["36 months", "60 months"] * 12, [f"{grade}th" for grade in range(4, 16)] * 2]
)
def test_a_few_quantities_and_ordinals_are_levels(levels):
    model = bm.NaiveBayes().fit(pd.DataFrame({"term": levels}), CLEAN["y"])
    assert model.kinds_ == {"term": "categorical"}


def test_full_width_letters_are_another_spelling():
    table = replace_value("town", "Ｂｅｒｎ")
    with pytest.raises(ValueError, match="'Bern' and 'Ｂｅｒｎ'"):
        fit_model("mixed", table)
    model = fit_model("mixed", CLEAN)
    assert (predict_outputs(model, table) == predict_outputs(model, CLEAN)).all()


@parametrize_text_models
def test_levels_that_differ_in_case(name):
    table = replace_value("town", "BERN")
    with pytest.raises(
        ValueError, match=r"'town' holds both 'BERN' and 'Bern'.*Unify.*categorical"
    ):
        fit_model(name, table)
    model = fit_model(name, CLEAN)
    assert (predict_outputs(model, table) == predict_outputs(model, CLEAN)).all()
    with pytest.raises(ValueError, match="'BERN' and 'Bern'"):
        model.partial_fit(table[:1], table["y"][:1])
    assert (
        fit_model(name, table.astype({"town": "category"}))
        .summary()
        .index.str.contains("Bern")
        .any()
    )


@pytest.mark.parametrize("variant", ["Yes ", "yes"])
def test_class_labels_are_returned_as_given_or_rejected(variant):
    y = pd.Series(["Yes", " No", variant] * 8)
    with pytest.raises(ValueError, match=f"'Yes' and '{variant}'"):
        bm.NaiveBayes().fit(CLEAN[["town"]], y)
    assert (
        bm.NaiveBayes().fit(CLEAN[["town"]], y.astype("category")).predict(CLEAN).tolist()
        == y.tolist()
    )


@parametrize_all_models
def test_rows_are_never_mispaired(name):
    model, columns = MODELS[name]
    with pytest.raises(ValueError, match="lengths are 24 and 23"):
        clone(model).fit(CLEAN[columns], CLEAN["y"][1:])
    with pytest.raises(ValueError, match="different order"):
        clone(model).fit(CLEAN[columns], CLEAN["y"][::-1])
    with pytest.raises(ValueError, match="different order"):
        fit_model(name, CLEAN).score(CLEAN, CLEAN["y"][::-1])


def test_beta_bernoulli_rejects_misaligned_rows():
    with pytest.raises(ValueError, match="different order"):
        bm.BetaBernoulli().fit(CLEAN["y"], CLEAN["town"][::-1])


@parametrize_text_models
def test_unnamed_csv_columns(name):
    model = clone(MODELS[name][0])
    trailing = pd.read_csv(io.StringIO(CLEAN.to_csv(index=False).replace("\n", ",\n")))
    assert_same_model(model.fit(trailing.drop(columns="y"), trailing["y"]), fit_model(name, CLEAN))
    indexed = pd.read_csv(io.StringIO(CLEAN.to_csv()))
    with pytest.raises(ValueError, match="index_col=0"):
        model.fit(indexed.drop(columns="y"), indexed["y"])


@parametrize_text_models
def test_chunks_of_a_sorted_file_equal_one_fit(name):
    text = CLEAN.sort_values(["y", "town"], ascending=False).to_csv(index=False)
    model = clone(MODELS[name][0])
    for chunk in pd.read_csv(io.StringIO(text), chunksize=3):
        model.partial_fit(chunk.drop(columns="y"), chunk["y"])
    assert_same_model(model, fit_model(name, CLEAN))


def test_a_chunk_of_only_digits_in_a_text_column():
    text, model = "doors,y\n2,a\n4,b\n2,a\nmore,b\n", bm.NaiveBayes(kinds="categorical")
    for chunk in pd.read_csv(io.StringIO(text), chunksize=2):
        model.partial_fit(chunk[["doors"]], chunk["y"])
    unchunked = pd.read_csv(io.StringIO(text))
    assert_same_model(model, clone(model).fit(unchunked[["doors"]], unchunked["y"]))


@parametrize_all_models
def test_the_input_is_neither_mutated_nor_referenced(name):
    X, y = np.asfortranarray(CLEAN[["mass", "wet"]], dtype=float), CLEAN["y"].to_numpy(copy=True)
    model = clone(MODELS[name][0]).fit(X, y)
    assert (CLEAN[["mass", "wet"]].to_numpy() == X).all()
    expected = clone(model).fit(X.copy(), y.copy())
    X[:], y[:] = 0, 0
    assert_same_model(model, expected, tolerance=0)


def test_a_level_typed_with_a_full_stop_is_not_a_new_level():
    X, y = pd.DataFrame({"island": ["Dream", "Dream", "Biscoe", "Biscoe."]}), [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"'Biscoe' and 'Biscoe\.'.*final punctuation"):
        bm.NaiveBayes().fit(X, y)
    clean, typed = bm.NaiveBayes().fit(X[:3], y[:3]).predict_proba(X[2:])
    assert (clean == typed).all()


@parametrize_text_models
def test_rows_can_be_dicts_or_a_series(name):
    model, X = fit_model(name, CLEAN), CLEAN.drop(columns="y")
    for container in (X.to_dict("list"), X.to_dict("records")):
        assert (predict_outputs(model, container) == predict_outputs(model, X)).all()
    for row in (X.iloc[2], X.iloc[2].to_dict()):
        assert (predict_outputs(model, row) == predict_outputs(model, X[2:3])).all()


def test_a_one_column_model_predicts_from_a_flat_list():
    line = bm.LinearRegression().fit(pd.Series([0, 1, 2, 3], name="x"), [1, 3, 5, 7])
    assert line.predict([10, 20], estimate="mle") == pytest.approx([21, 41])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.NaiveBayes().fit(CLEAN, "y"), r"pass table\['y'\]"),
        (lambda: fit_model("regression", CLEAN).loo(), "keeps no rows"),
        (lambda: bm.BetaBernoulli().fit(["no", "yes"]), "outcomes == 'yes'"),
    ],
)
def test_common_mistakes_name_the_correction(call, message):
    with pytest.raises(ValueError, match=message):
        call()
