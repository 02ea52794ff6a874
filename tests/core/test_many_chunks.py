"""`partial_fit` defers additions, and must still behave as if it made each at once."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesmodels as bm
from bayesmodels.runtime import limits
from examples.benchmarks.growth import STREAMS, simulate_stream


@pytest.fixture(autouse=True)
def defer_small_totals(monkeypatch):
    monkeypatch.setattr("bayesmodels.core.statistics_sum._MIN_DEFERRED_SIZE", 1)


def fit_in_chunks(model, *arguments, size=100):
    for start in range(0, len(arguments[0]), size):
        model.partial_fit(*(argument.iloc[start : start + size] for argument in arguments))
    return model


def fit_ids(chunk_count=11):
    frame = simulate_stream(chunk_count, 100)
    model = fit_in_chunks(bm.NormalMean(), frame["y"], frame["id"])
    assert len(model._fit.chunks.parts) > 1
    return model, frame


@pytest.mark.parametrize("name", STREAMS)
def test_chunks_equal_one_fit(name):
    model, *columns = STREAMS[name]
    frame = simulate_stream(11, 100)
    arguments = [frame[column] for column in columns]
    chunked, whole = fit_in_chunks(clone(model), *arguments), clone(model).fit(*arguments)
    assert len(chunked._fit.chunks.parts) > 1
    assert pickle.loads(pickle.dumps(chunked))._fit.statistics.matches(whole._fit.statistics)
    assert chunked.layout_.count_parameters() == whole.layout_.count_parameters()


def test_group_means_equal_those_of_pandas():
    model, frame = fit_ids()
    expected = frame.groupby("id")["y"].mean()
    assert model.labels_.tolist() == expected.index.tolist()
    np.testing.assert_allclose(model._fit.statistics.moments.mean, expected)


def test_copied_entries_grow_about_linearly(monkeypatch):
    statistics_type, sizes = type(fit_ids()[0]._fit.statistics), []
    add = statistics_type.__add__
    monkeypatch.setattr(
        statistics_type, "__add__", lambda a, b: sizes.append(len(a.table)) or add(a, b)
    )
    assert len(fit_ids(63)[0].labels_) == 3150
    assert sum(sizes) < 6 * 3150  # one total would copy 31 times its final size


@pytest.mark.parametrize("index", [0, -1])
@pytest.mark.parametrize("respell", [str.upper, "{}\tmore".format])
def test_another_spelling_raises_at_its_chunk_and_leaves_the_fit(index, respell):
    model, frame = fit_ids()
    with pytest.raises(ValueError, match="differ only in"):
        model.partial_fit([1.0, 2.0], ["new", respell(frame["id"].iloc[index])])
    with pytest.raises(ValueError, match="without groups"):
        model.partial_fit([1.0])
    assert len(model.partial_fit([1.0], ["NEW"]).labels_) == 551


def test_copies_do_not_share_later_chunks():
    model, _ = fit_ids()
    other = copy.copy(model).partial_fit([1.0], ["Red"])
    assert {*model.partial_fit([1.0], ["red"]).labels_} ^ {*other.labels_} == {"Red", "red"}


def test_levels_that_the_first_chunk_declares_stay_distinct():
    frame = simulate_stream(11, 100).assign(color=np.repeat(["red"] * 10 + ["Red"], 100))
    model = bm.LogisticRegression(formula="is_positive ~ x0 + color")
    model.partial_fit(frame[:900].astype({"color": "category"}))
    assert fit_in_chunks(model, frame[900:]).design_.levels["color"].values == ("red", "Red")


def test_a_limit_raises_at_the_chunk_that_exceeds_it(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", limits.Limit(2 * 530, "table cells"))
    frame, model = simulate_stream(11, 100), bm.CategoricalNB()
    fit_in_chunks(model, frame[["id"]][:1000], frame["is_positive"][:1000])
    with pytest.raises(ValueError, match="the limit is 1,060"):
        model.partial_fit(frame[["id"]][1000:], frame["is_positive"][1000:])
    assert model.class_count_.sum() == 1000


def test_a_column_of_another_kind_raises_at_its_chunk():
    frame, model = simulate_stream(11, 100), clone(STREAMS["Logistic"][0])
    fit_in_chunks(model, frame)
    with pytest.raises(ValueError, match="column kinds differ"):
        model.partial_fit(frame[:2].assign(x0=pd.Categorical(["a", "b"])))
    assert model.is_fitted_to(frame)
