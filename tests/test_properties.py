"""Invariants that must hold for any table, tested on generated edge cases."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier

import bayesmodels as bm

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
ESTIMATES = ["mle", "map", "mean", "bayes"]
COLUMNS = {
    bm.LinearRegression: ["number", "count", "level"],
    bm.NaiveBayes: ["number", "count", "flag", "level"],
    bm.CategoricalNB: ["count", "level"],
    bm.BernoulliNB: ["count", "flag"],
    bm.MultinomialNB: ["count", "flag"],
    bm.GaussianNB: ["number", "count"],
}


@st.composite
def generate_problems(draw, models=tuple(COLUMNS)):
    """Generate a model and rows, with one-row classes, missing cells and weights up to 1e12."""
    model = draw(st.sampled_from(models))()
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = draw(st.integers(1 if is_classifier(model) else 8, 25))
    X = pd.DataFrame(
        {
            "number": rng.normal(size=row_count),
            "count": rng.poisson(draw(st.sampled_from([0.1, 1, 20])), row_count),
            "flag": rng.integers(2, size=row_count),
            "level": rng.choice(list("pqr"), row_count),
        }
    )[COLUMNS[type(model)]]
    weights = rng.integers(1, 4, row_count) * draw(st.sampled_from([1, 0.37, 1e12]))
    if not is_classifier(model):
        return model, X, X["number"].to_numpy() + rng.normal(size=row_count), weights
    X = X.mask(rng.random(X.shape) < draw(st.sampled_from([0, 0.3])))
    return model, X, rng.integers(draw(st.integers(1, 5)), size=row_count), weights


def predict_outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict_interval(X).to_numpy()


def assert_close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@seeded
@given(generate_problems(), st.data())
@pytest.mark.slow
def test_any_order_split_and_merge_tree_gives_the_same_model(problem, data):
    model, X, y, weights = problem

    def fit_tree(rows):
        if len(rows) == 1 or data.draw(st.integers(0, 3)) == 0:
            return clone(model).partial_fit(X.iloc[rows], y[rows], sample_weight=weights[rows])
        cut = data.draw(st.integers(1, len(rows) - 1))
        return fit_tree(rows[:cut]).merge(fit_tree(rows[cut:]))

    merged, batch = fit_tree(data.draw(st.permutations(range(len(y))))), model.fit(X, y, weights)
    assert merged.summary().index.equals(batch.summary().index)
    assert_close(merged.summary()["mean"], batch.summary()["mean"])
    assert_close(predict_outputs(merged, X), predict_outputs(batch, X))


@seeded
@given(
    generate_problems((bm.LinearRegression, bm.NaiveBayes, bm.GaussianNB)),
    st.integers(-9, 9),
    st.sampled_from([0, 1e9]),
)
def test_units_and_offsets_change_nothing(problem, exponent, offset):
    model, X, y, weights = problem
    # On a grid of 1/1024, the numbers survive the offset exactly.
    X = X.assign(number=(X["number"] * 1024).round() / 1024 + 2**-11)
    rescaled = X.assign(number=(X["number"] + offset) * 8.0**exponent)
    original, refitted = clone(model).fit(X, y, weights), model.fit(rescaled, y, weights)
    if offset and is_classifier(model):  # a lognormal column is defined relative to its origin
        assume("lognormal" not in (original.kinds_["number"], refitted.kinds_["number"]))
    expected = predict_outputs(original, X)
    assert_close(
        predict_outputs(refitted, rescaled),
        expected,
        1e-4 if offset else 1e-8,
    )


@seeded
@given(generate_problems(), st.randoms(use_true_random=False))
def test_column_order_and_label_names_change_nothing(problem, random):
    model, X, y, weights = problem
    expected = predict_outputs(clone(model).fit(X, y, weights), X)
    shuffled = X[random.sample(list(X), X.shape[1])].add_prefix("$/é ")
    if is_classifier(model):
        y, expected = np.array(["π", "z", "b/c", "a b", "$1_$2"])[y], expected[:, ::-1]
    assert_close(predict_outputs(model.fit(shuffled, y, weights), shuffled), expected)


@seeded
@given(generate_problems(tuple(COLUMNS)[1:]), st.sampled_from(ESTIMATES), st.sampled_from([0, 1]))
def test_probabilities_are_finite_and_sum_to_one(problem, estimate, class_alpha):
    model, X, y, weights = problem
    model.set_params(class_alpha=class_alpha).fit(X, y, weights)
    extreme = X.apply(lambda column: column.sample(frac=1, random_state=len(column.name)).array)
    extreme = extreme.assign(
        **{name: extreme[name] * 1e6 for name in ("number", "count") if name in X}
    )
    for table in (X, extreme):
        proba = model.predict_proba(table, estimate=estimate)
        assert (proba >= 0).all()
        assert_close(proba.sum(axis=1), 1, 1e-12)
        assert_close(np.exp(model.predict_log_proba(table, estimate=estimate)), proba, 1e-12)


@seeded
@given(generate_problems())
def test_a_saved_model_loads_equal(tmp_path_factory, problem):
    model, X, y, weights = problem
    path = tmp_path_factory.mktemp("saved") / "model"
    model.fit(X, y, weights).save(path)
    pd.testing.assert_frame_equal(bm.load(path).summary(), model.summary(), check_exact=True)
    assert (predict_outputs(bm.load(path), X) == predict_outputs(model, X)).all()


@settings(seeded, max_examples=25)
@given(generate_problems())
@pytest.mark.slow
def test_pymcs_density_and_mode_agree_with_the_closed_form(problem):
    model, X, y, weights = problem
    report = model.fit(X, y, weights).check(model.sample(10, method="exact", random_seed=0))
    assert report.table["passed"][["density", "mode"]].all(), report


@pytest.mark.parametrize("model", [bm.BernoulliNB(), bm.MultinomialNB(), bm.GaussianNB()], ids=repr)
@pytest.mark.slow
def test_a_hundred_thousand_features(model):
    X, y = sparse.random_array((12, 100_000), density=0.2, rng=0, format="csr"), np.arange(12) % 3
    merged = clone(model).fit(X[:5], y[:5]).merge(clone(model).fit(X[5:], y[5:]))
    for estimate in ESTIMATES:
        assert (merged.predict(X, estimate=estimate) == y).all()
    assert_close(merged.predict_joint_log_proba(X), model.fit(X, y).predict_joint_log_proba(X))
