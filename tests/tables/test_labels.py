"""Labels keep their identity, their spelling and their declared order."""

import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesmodels as bm
from tests.samples import assert_same_model

DOSES = ["placebo", "low", "high"]
DOSE = pd.Series(pd.Categorical(["high"] * 4 + ["low"] * 4 + ["placebo"] * 4, DOSES), name="dose")
RESPONSE = np.repeat([9.0, 5, 1], 4) + np.tile([-0.2, -0.1, 0.1, 0.2], 3)
CURED = RESPONSE > 5
DICTIONARY = pa.array(DOSE)
DECLARED = {
    "pandas": DOSE.to_frame(),
    "ordered": DOSE.cat.as_ordered().to_frame(),
    "polars": pl.DataFrame({"dose": pl.Series(DOSE.tolist(), dtype=pl.Enum(DOSES))}),
    "arrow": pa.table({"dose": DICTIONARY}),
    "arrow in pandas": pd.DataFrame({"dose": pd.arrays.ArrowExtensionArray(DICTIONARY)}),
}


def get_coefficient_names(model):
    return [name for name in model.summary().index if name.startswith("coef")]


@pytest.mark.parametrize("form", DECLARED)
def test_the_first_declared_level_is_the_reference(form, tmp_path):
    X = DECLARED[form]
    unchunked, chunked = bm.LinearRegression().fit(X, RESPONSE), bm.LinearRegression()
    assert get_coefficient_names(unchunked) == ["coef[dose=low]", "coef[dose=high]"]
    assert unchunked.estimate("mle")["coef"].to_numpy() == pytest.approx([4, 8])
    for rows in (slice(0, 4), slice(8, 12), slice(4, 8)):
        chunked.partial_fit(X[rows], RESPONSE[rows]).save(tmp_path / "model.bm")
        chunked = bm.load(tmp_path / "model.bm")
    assert get_coefficient_names(chunked) == get_coefficient_names(unchunked)
    assert_same_model(chunked, unchunked)
    assert bm.BetaBernoulli().fit(CURED, X["dose"]).labels_.tolist() == DOSES


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (["high", "extra"], [*DOSES, "extra"]),
        (pd.Categorical(["high", "low"], ["low", "high"]), DOSES),
        (pd.Categorical(["high", "low"], ["high", "low"]), sorted(DOSES)),
    ],
    ids=["text", "a part of the order", "a conflicting order"],
)
def test_merging_orders_is_commutative(other, expected):
    first, second = bm.BetaBernoulli().fit(CURED, DOSE), bm.BetaBernoulli().fit([1, 0], other)
    for merged in (first.merge(second), second.merge(first)):
        assert merged.labels_.tolist() == expected
        assert merged.successes_["high"] == 5


def test_a_polars_categorical_declares_no_order():
    groups = pl.Series(["b", "c", "a"], dtype=pl.Categorical)
    assert bm.BetaBernoulli().fit([1, 0, 1], groups).labels_.tolist() == ["a", "b", "c"]


def test_an_arrow_dictionary_of_numbers_holds_levels():
    codes = pd.arrays.ArrowExtensionArray(pa.array([10, 20, 35] * 4).dictionary_encode())
    assert bm.NaiveBayes().fit(pd.DataFrame({"zip": codes}), CURED).kinds_ == {"zip": "categorical"}


def test_text_that_spells_the_same_number_is_another_level():
    X = pd.DataFrame({"python": pd.Categorical(["3.1"] * 6 + ["3.9"] * 6)})
    model = bm.LinearRegression().fit(X, RESPONSE)
    for unseen in ("3.10", "03.9"):
        with pytest.raises(ValueError, match="not fitted to"):
            model.predict({"python": unseen})
    assert model.predict({"python": 3.1}) == model.predict({"python": "3.1"})
    classifier = bm.NaiveBayes().fit(X, CURED)
    unseen, missing = classifier.predict_proba({"python": ["3.10", None]})
    assert (unseen == missing).all()


@pytest.mark.parametrize("others", [[], [1], [-1]])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_long_integers_stay_distinct(container, others):
    labels = [*others, 2**63 + 1, 2**63 + 2]
    y, X = container(labels * 2), pd.DataFrame({"x": list("abc")[: len(labels)] * 2})
    assert bm.CategoricalNB().fit(X, y).predict(X).tolist() == labels * 2
    coin = bm.BetaBernoulli().fit([1] * len(y), y)
    assert coin.labels_.tolist() == labels
    assert list(map(int, coin.estimate("mean")["category"].to_numpy())) == labels
    assert bm.BetaBernoulli().fit_counts(dict.fromkeys(labels, 1), 2).labels_.tolist() == labels


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
def test_long_integers_beside_a_null_stay_distinct(container):
    table = container({"id": [2**53, 2**53 + 1, None], "won": [1, 0, None]})
    coin = bm.BetaBernoulli().fit(table["won"], table["id"])
    assert coin.successes_.to_dict() == {2**53: 1, 2**53 + 1: 0}
    X = table.select(["id"])
    assert bm.CategoricalNB().fit(X, ["a", "b", "b"]).predict(X).tolist() == ["a", "b", "b"]


def test_a_row_that_lacks_the_only_column_is_rejected():
    table = pd.DataFrame({"x": RESPONSE, "u": 1.0, "v": 2.0})
    model = bm.LinearRegression().fit(table[["x"]], RESPONSE)
    for row in (table[["u", "v"]].iloc[3], pd.Series({"u": 1.0})):
        with pytest.raises(ValueError, match=r"lacks.*'x'"):
            model.predict(row)
    assert model.predict(table.iloc[3]).shape == (1,)
    assert model.predict(table["x"].rename(str)).shape == (12,)


RATE_MODELS = pytest.mark.parametrize("kind", [bm.BetaBernoulli, bm.HierarchicalBetaBernoulli])


@RATE_MODELS
def test_rate_labels_are_returned_as_given(kind, tmp_path):
    rows = pd.DataFrame({"shop": [" north", "e\u0301ast ", "west"] * 4, "won": CURED})
    won = rows.groupby("shop")["won"]
    chunked = kind().fit(CURED[:2], rows["shop"][:2]).partial_fit(CURED[2:], rows["shop"][2:])
    chunked.save(tmp_path / "model.bm")
    for model in (bm.load(tmp_path / "model.bm"), kind().fit_counts(won.sum(), won.size())):
        assert rows.join(model.trials_.rename("n"), on="shop")["n"].tolist() == [4] * 12
        assert set(model.estimate("mean")["category"].to_numpy()) == set(rows["shop"])
        assert model.log_predictive([1], ["north"]) == model.log_predictive([1], [" north"])


@pytest.mark.parametrize("other", ["a", "a "])
def test_a_label_spaced_in_two_ways_is_one_trimmed_label(other):
    first, second = (bm.BetaBernoulli().fit([1], [label]) for label in (" a", other))
    for model in (
        first.merge(second),
        second.merge(first),
        bm.BetaBernoulli().fit([1, 1], [" a", other]),
    ):
        assert model.trials_.to_dict() == {"a": 2}


@RATE_MODELS
def test_a_group_without_trials_has_no_mle(kind):
    model = kind().fit_counts({"a": 1, "new": 0}, {"a": 4, "new": 0})
    np.testing.assert_array_equal(model.summary()["mle"].iloc[-2:], [0.25, np.nan])


@RATE_MODELS
def test_mutating_results_leaves_a_rate_model_unchanged(kind):
    model = kind().fit(CURED, DOSE)
    before = model.summary()
    arrays = [
        a for e in ("mle", "map", "mean", "bayes") for a in model.predictive(3, estimate=e).args
    ]
    arrays += [model.predictive(3).mean(), model.labels_.array, model.successes_.array]
    arrays += [model.trials_.array, getattr(model, "rates_", model.trials_).array]
    arrays += [v.data for e in ("map", "mean") for v in model.estimate(e).data_vars.values()]
    for array in arrays:
        if np.ndim(array):
            with contextlib.suppress(ValueError):  # read-only
                array[:] = array[0]
    pd.testing.assert_frame_equal(model.summary(), before)


TABLE = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60.0) ** 2})
NESTED = TABLE.set_axis(pd.MultiIndex.from_product([range(6), range(10)]))


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (TABLE[:59], TABLE[1:].sample(frac=1, random_state=0)),
        (TABLE.drop(5), TABLE.drop(30)),
        (NESTED, NESTED.swaplevel().sort_index()),
        (TABLE, TABLE.groupby(TABLE["x"] % 2).apply(lambda rows: rows)),
    ],
    ids=["shuffled", "other rows dropped", "swapped levels", "grouped"],
)
def test_misaligned_indexes_are_rejected(X, y):
    with pytest.raises(ValueError, match="mispaired"):
        bm.LinearRegression().fit(X[["x"]], y["y"])


@pytest.mark.parametrize(
    ("X", "y"),
    [(TABLE[:-1], TABLE[1:]), (TABLE.drop(5).reset_index(), TABLE.drop(5))],
    ids=["lagged", "renumbered"],
)
def test_a_shift_or_a_renumbering_pairs_by_position(X, y):
    shuffle = np.random.default_rng(0).permutation(59)[:40]
    X, y = X[["x"]].iloc[shuffle], y["y"].iloc[shuffle]
    assert_same_model(bm.LinearRegression().fit(X, y), bm.LinearRegression().fit(X, y.to_numpy()))


def test_a_row_of_totals_is_rejected():
    counts = pd.crosstab(DOSE.astype(str), CURED, margins=True)
    with pytest.raises(ValueError, match="'All' are the total"):
        bm.BetaBernoulli().fit_counts(counts[True], counts["All"])
    for model in (bm.LinearRegression(), bm.NaiveBayes()):
        with pytest.raises(ValueError, match="last row holds the total"):
            model.fit({"dose": [*DOSE, "Total"]}, [*CURED.astype(int), CURED.sum()])


@pytest.mark.parametrize("variant", ["new  page", "new\tpage", "new\npage"])
def test_other_spacing_inside_a_label_makes_no_new_label(variant):
    with pytest.raises(ValueError, match="differ only in spaces"):
        bm.BetaBernoulli().fit([1, 0], ["new page", variant])


def test_numpy_text_gives_the_labels_that_a_list_does():
    labels = np.array(["b", "né", "", "a ", "b", "日本", "a "] * 4)[::2]
    flips = np.arange(labels.size) % 3 == 0
    known = labels != ""
    actual, expected = (
        bm.BetaBernoulli().fit(flips[known], groups).summary()
        for groups in (labels[known], labels[known].tolist())
    )
    pd.testing.assert_frame_equal(actual, expected)
    X = np.arange(2.0 * labels.size).reshape(-1, 2)[::-1]
    with pytest.raises(ValueError, match="missing"):
        bm.GaussianNB().fit(X, labels[::-1])
