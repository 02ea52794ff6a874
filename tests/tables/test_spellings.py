"""One name, level or row in several spellings, as pandas reads different files or chunks."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesmodels as bm
from tests.samples import assert_same_model


def read_csv_text(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def fit_in_chunks(model, text, **options):
    with read_csv_text(text, chunksize=2, **options) as chunks:
        for chunk in chunks:
            model.partial_fit(chunk[["g"]], chunk["y"])
    return model


def test_numbered_columns_are_matched_by_number():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    y, reordered = X @ [1, 2, 3], X[[2, 1, 0]]
    for first, second in ((X, reordered), (reordered, X)):
        model = bm.LinearRegression().fit(first, y).partial_fit(second, y)
        np.testing.assert_allclose(model.predict(second, estimate="mle"), y, atol=1e-12)
    with pytest.raises(ValueError, match=r"lacks columns.*2"):
        bm.LinearRegression().fit(X[[1, 2]], y).predict(X[[0, 1]])


def test_column_names_are_normalized_in_tables_and_settings():
    X, y = pd.DataFrame({" caf\u00e9 ": [1, 2, 2, 3]}), [0, 0, 1, 1]
    model = bm.NaiveBayes(kinds=dict.fromkeys(X, "categorical")).fit(X, y)
    assert model.predict({"cafe\u0301": [1, 3]}).tolist() == [0, 1]
    line = bm.LinearRegression(prior_scale=pd.Series(3.0, X.columns)).fit(X, y)
    assert line.prior_scale_.to_dict() == {"caf\u00e9": 3}


def test_true_is_one_level_as_text_boolean_or_number():
    X = read_csv_text("f,g\nTRUE,u\nFALSE,u\nTRUE,u\nFALSE,u\nunsure,u\nunsure,u\n")
    model = bm.NaiveBayes().fit(X, list("ababab"))
    with_missing = model.predict_proba(read_csv_text("f,g\nTRUE,u\nFALSE,u\n,u\n"))
    assert with_missing[:, 0] == pytest.approx([3 / 4, 1 / 4, 1 / 2])
    assert (model.predict_proba(read_csv_text("f,g\nTRUE,u\nFALSE,u\n")) == with_missing[:2]).all()


def test_a_float32_level_is_the_number_that_was_typed():
    model = bm.CategoricalNB().fit(np.float32([[0.2], [0.9]]), [0, 1])
    assert model.predict_proba([[0.2]])[0] == pytest.approx([2 / 3, 1 / 3])


def test_large_identifiers_stay_distinct():
    groups = pd.Series([2**60, 2**60 + 1], dtype="Int64")
    assert bm.BetaBernoulli().fit([1, 0], groups).successes_.to_dict() == {2**60: 1, 2**60 + 1: 0}
    times = pd.DataFrame({"t": 2**60 + 10**12 * np.arange(4)})
    assert_same_model(
        *(bm.LinearRegression().fit(t, [1, 3, 2, 5]) for t in (times, times.astype("Int64")))
    )


def test_a_number_that_fits_two_text_levels_is_rejected():
    coin = bm.BetaBernoulli().fit([1, 1], [1.1, 1.1])
    with pytest.raises(ValueError, match=r"number 1\.1.*several spellings"):
        coin.partial_fit([0, 0, 0], ["1.1", "1.10", "control"])
    assert coin.successes_.to_dict() == {1.1: 2}


@pytest.mark.parametrize("kind", [bm.NaiveBayes, bm.LinearRegression])
@pytest.mark.parametrize(
    ("rows", "dtype"),
    [
        ("A,0 1,1 1,0 2,1 B,1 2,0", str),
        ("A,0 1,1 1,0 2,1 B,1 2,0", "category"),
        ("1,0 2,1 A,0 1,1 B,1 2,0", "category"),
    ],
)
def test_a_chunk_of_a_text_column_may_hold_only_digits(kind, rows, dtype):
    text = "\n".join(["g,y", *rows.split()])
    table, chunked = (
        read_csv_text(text, dtype={"g": "category"}),
        fit_in_chunks(kind(), text, dtype={"g": dtype}),
    )
    expected = kind().fit(table[["g"]], table["y"]).log_predictive(table, table["y"])
    np.testing.assert_allclose(chunked.log_predictive(table, table["y"]), expected, rtol=1e-9)


def test_every_fold_keeps_the_column_kinds_of_the_full_table():
    y, spaced = [0, 1] * 3, pd.DataFrame({"x": ["1.5", "2.5", " ", "4", "5", "6"]})
    clean = pd.DataFrame({"x": [1.5, 2.5, np.nan, 4, 5, 6]})
    pd.testing.assert_frame_equal(
        *(bm.compare_estimates(bm.NaiveBayes(), X, y) for X in (spaced, clean))
    )
    grades, y = pd.DataFrame({"grade": ["K", "PK"] + ["1", "2"] * 9}), [0, 1] * 10
    assert bm.learning_curve(bm.NaiveBayes(), grades, y)["log_score"].notna().all()
    table = read_csv_text("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n , \n")
    model = bm.LinearRegression().fit(table[["x"]], table["y"])
    compared = bm.compare_models({"line": model}, table[["x"]], table["y"])
    assert compared["elpd_loo"].item() == pytest.approx(model.loo(table, table["y"]).elpd)


def test_shuffled_groups_and_weights_are_rejected():
    y = pd.Series([1, 1, 0, 0])
    with pytest.raises(ValueError, match="mispaired"):
        bm.BetaBernoulli().fit(y, pd.DataFrame({"g": list("aabb")})[::-1])
    with pytest.raises(ValueError, match="y and sample_weight"):
        bm.LinearRegression().fit(np.eye(4), y, pd.Series([1, 2, 3, 4])[::-1])


def test_unrelated_indexes_pair_by_position():
    X, y = pd.DataFrame({"x": [1, 2, 4]}, [list("aab"), [1, 2, 1]]), pd.Series([2, 4, 8])
    assert bm.LinearRegression().fit(X, y).estimate("mle")["coef"].item() == pytest.approx(2)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        *(
            (form, "dates or times")
            for form in ("%d-%b-%Y", "%d %b %y", "%B %d, %Y", "%a, %d %b %Y %H:%M", "%H:%M:%S")
        ),
        *((form, "looks like numbers") for form in ("₹%j", "R$ %j,50", "%j ₽")),
    ],
)
def test_dates_and_prices_as_text_are_not_levels(form, cause):
    X = pd.DataFrame({"when": pd.date_range("2020", periods=40, freq="1447min").strftime(form)})
    with pytest.raises(ValueError, match=f"'when'.*{cause}"):
        bm.NaiveBayes().fit(X, [0, 1] * 20)


def test_months_and_a_few_times_are_levels():
    X = pd.DataFrame({"month": ["Jan 2020", "May 2020"], "slot": ["9:00", "14:30"]})
    assert set(bm.NaiveBayes().fit(X, [0, 1]).kinds_.values()) == {"categorical"}


def test_a_number_and_its_text_in_one_column_lose_no_rows():
    groups = pd.Series([1, 1, "01", "x"])
    with pytest.raises(ValueError, match="both '01' and 1"):
        bm.BetaBernoulli().fit([1] * 4, groups)
    declared = bm.BetaBernoulli().fit([1] * 4, groups.astype("category")).partial_fit([0], ["w"])
    assert declared.trials_.to_dict() == {"01": 1, 1: 2, "w": 1, "x": 1}


def test_a_level_read_as_a_number_does_not_become_the_reference():
    text = "g,y\na,1\n1,3\n1,5\n2,9\nb,2\n1,6"
    table = read_csv_text(text, dtype={"g": "category"})
    chunked = bm.LinearRegression().fit(table[["g"]][:2], table["y"][:2])
    chunked.partial_fit({"g": pd.Categorical([1, 2])}, [5, 9])
    chunked.partial_fit(table[["g"]][4:], table["y"][4:])
    expected = bm.LinearRegression().fit(table[["g"]], table["y"])
    pd.testing.assert_frame_equal(chunked.summary(), expected.summary())
    assert chunked.loo(table, table["y"]).elpd == pytest.approx(
        expected.loo(table, table["y"]).elpd
    )


@pytest.mark.parametrize("kind", [bm.NaiveBayes, bm.LinearRegression])
def test_numbers_as_text_are_detected_across_small_chunks(kind):
    with pytest.raises(ValueError, match="looks like numbers"):
        fit_in_chunks(kind(), "g,y\n" + "".join(f"{size} mm,{size % 2}\n" for size in range(30)))
    with pytest.raises(ValueError, match="looks like numbers"):
        bm.CategoricalNB().fit({"g": [1200, 5]}, [0, 1]).predict({"g": "1 200"})


def test_shuffled_numbered_columns_are_rejected_for_an_array_fit():
    X = np.random.default_rng(0).normal(size=(10, 2))
    y, reordered = X @ [1, 10], pd.DataFrame(X)[[1, 0]]
    model, other = bm.LinearRegression().fit(X, y), bm.LinearRegression().fit(reordered, y)
    for call in (
        lambda: model.predict(reordered),
        lambda: model.predict({"x1": 0, "x0": 1}),
        lambda: model.merge(other),
        lambda: other.merge(model),
    ):
        with pytest.raises(ValueError, match="no names to match"):
            call()
    assert model.predict(pd.DataFrame(X).iloc[3], estimate="mle") == pytest.approx(y[3])


def test_rows_as_series_are_matched_by_name():
    X = pd.DataFrame({"a": [1, 2, 4, 0], "b": [0, 1, 1, 5]})
    model = bm.LinearRegression().fit(X, X @ [1, 10])
    assert model.predict([X[["b", "a"]].iloc[1]], estimate="mle") == pytest.approx([12])
    with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
        model.predict(X[["a"]].iloc[1])


def test_a_table_with_no_index_pairs_with_a_shuffled_y_by_position():
    rows = pd.DataFrame({"x": [1, 2, 4], "y": [2, 4, 8]})[::-1]
    for X in (pl.from_pandas(rows[["x"]]), rows[["x"]].to_dict("records")):
        assert bm.LinearRegression().fit(X, rows["y"]).predict(
            [3], estimate="mle"
        ) == pytest.approx(6)


def test_swapped_index_levels_are_not_mispaired():
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "day"])
    y = pd.Series([1, 2, 3, 5], index).swaplevel().sort_index()
    with pytest.raises(ValueError, match="mispaired"):
        bm.LinearRegression().fit(pd.DataFrame({"x": range(4)}, index), y)


def test_counts_without_labels_pair_by_position_and_empty_rows_are_ignored():
    counts = read_csv_text("s,n\n1,5\n,\n4,90\n")[::-1]
    for successes in (counts["s"], counts["s"].to_numpy()):
        coin = bm.BetaBernoulli().fit_counts(successes, counts["n"])
        assert coin.estimate("mle")["rate"].values == pytest.approx([1 / 5, 4 / 90])


def test_likelihood_table_labels_are_normalized():
    with pytest.raises(ValueError, match="'Red', 'red'"):
        bm.FiniteHypotheses({"h1": {"Red": 0.9}, "h2": {"red": 0.2}}).fit(["Red"])
    saved = read_csv_text("h,Red,Blue,\nh1,0.9,0.1,\nh2,0.2,0.8,\n,,,\n", index_col=0)
    for table in ({"h1": {"Red": 0.9}, "h2": {"Red ": 0.2}}, saved):
        assert bm.FiniteHypotheses(table).fit(["Red"]).posterior_["h2"] == pytest.approx(2 / 11)
