import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import bayesmodels as bm
from tests.samples import SAMPLES


def test_risks_with_a_costly_class_and_abstention():
    loss = [[0, 1, 10], [1, 0, 10], [1, 1, 0]]
    np.testing.assert_allclose(bm.expected_risk([0.5, 0.3, 0.2], loss), [2.3, 2.5, 0.8])
    assert bm.decide([0.5, 0.3, 0.2], loss) == 2
    assert (
        bm.decide([0.5, 0.3, 0.2], pd.DataFrame([*loss, [0.5] * 3], index=[*"abc", "abstain"]))
        == "abstain"
    )


def test_mail_is_flagged_only_above_five_sixths():
    spam = np.array([0.5, 5 / 6 - 1e-9, 5 / 6 + 1e-9])
    proba = pd.DataFrame({"valid": 1 - spam, "spam": spam})
    assert bm.decide(proba, [[0, 1], [5, 0]]).tolist() == ["valid", "valid", "spam"]
    reordered = pd.DataFrame({"spam": [0, 1], "valid": [5, 0]}, index=["flag", "keep"])
    assert bm.decide(proba, reordered).tolist() == ["keep", "keep", "flag"]


def test_zero_one_loss_gives_the_most_probable_class_of_any_classifier():
    X, y = load_iris(return_X_y=True)
    sklearn_model = LogisticRegression(max_iter=500).fit(X, y)
    assert (
        bm.decide(sklearn_model.predict_proba(X), 1 - np.eye(3)) == sklearn_model.predict(X)
    ).all()
    model, X = SAMPLES["mixed"].fit(), SAMPLES["mixed"].X
    assert (model.predict(X, loss=1 - np.eye(3)) == model.predict(X)).all()


def test_a_classifier_abstains_at_low_confidence():
    model, X = SAMPLES["gaussian"].fit(), SAMPLES["gaussian"].X
    loss = pd.DataFrame(1 - np.eye(3), index=["oak", "ash", "elm"], columns=["oak", "ash", "elm"])
    loss.loc["ask"] = 0.3
    expected = np.where(model.predict_proba(X).max(axis=1) < 0.7, "ask", model.predict(X))
    assert 0 < (expected == "ask").mean() < 1
    assert (model.predict(X, loss=loss) == expected).all()


@pytest.mark.parametrize(
    ("proba", "loss", "message"),
    [
        ([0.5, 0.6], np.eye(2), "sum 1"),
        ([0.5, 0.5], np.eye(3), "shapes"),
        ([0.5, 0.5], [[0, np.nan], [1, 0]], "loss must be finite"),
        (pd.Series({"a": 0.5, "b": 0.5}), pd.DataFrame({"a": [0], "c": [1]}), "lacks 'b'"),
    ],
)
def test_invalid_tables_name_the_cause(proba, loss, message):
    with pytest.raises(ValueError, match=message):
        bm.decide(proba, loss)


def test_regression_losses_against_simulated_outcomes():
    model, X = SAMPLES["regression"].fit(), SAMPLES["regression"].X[:3]
    idata = model.attach_data(model.sample(25_000, method="exact", random_seed=0), X, np.zeros(3))
    outcomes = idata["posterior_predictive"]["y"].values.reshape(-1, 3)
    for loss, quantile in (("absolute", 0.5), (bm.Pinball(0.9), 0.9)):
        below = (outcomes < model.predict(X, loss=loss)).mean(axis=0)
        np.testing.assert_allclose(
            below, quantile, atol=4 * np.sqrt(quantile * (1 - quantile) / len(outcomes))
        )


def test_a_custom_loss_is_minimized():
    model, X = SAMPLES["regression"].fit(), SAMPLES["regression"].X[:3]
    np.testing.assert_allclose(
        model.predict(X, loss=lambda a, y: (a - y) ** 2), model.predict(X), atol=1e-5
    )
    newsvendor = model.predict(X, loss=lambda a, y: np.where(y > a, 9 * (y - a), a - y))
    np.testing.assert_allclose(newsvendor, model.predict(X, loss=bm.Pinball(0.9)), atol=0.01)
    # Under a Gaussian, the linex loss has its minimum at mean - variance / 2.
    mean, sd = model.predict(X, return_std=True, estimate="map")
    linex = model.predict(X, estimate="map", loss=lambda a, y: np.exp(a - y) - (a - y))
    np.testing.assert_allclose(linex, mean - sd**2 / 2, atol=1e-4)
    with pytest.raises(ValueError, match="Pinball"):
        model.predict(X, loss="huber")


@pytest.mark.parametrize(
    "loss",
    [
        *(lambda a, y, w=w: abs(a - y) > w for w in (1e-6, 0.001, 0.04, 0.3, 2)),
        lambda a, y: a != y,
        lambda a, y: np.minimum(abs(a - y), 0.001),
    ],
)
def test_a_window_of_any_width_is_centred_on_the_mode(loss):
    model, X = SAMPLES["regression"].fit(), SAMPLES["regression"].X[:3]
    mode, sd = model.predict(X, return_std=True, estimate="map")
    assert abs((model.predict(X, estimate="map", loss=loss) - mode) / sd).max() < 0.01


def test_an_offset_window_shifts_the_action():
    model, X = SAMPLES["regression"].fit(), SAMPLES["regression"].X[:3]
    best = model.predict(X, estimate="map", loss=lambda a, y: (y < a) | (y > a + 1))
    np.testing.assert_allclose(best, model.predict(X, estimate="map") - 0.5, atol=0.01)


@pytest.mark.parametrize("axes", [("true", "predicted"), ("Actual class", None), (None, "y_pred")])
def test_a_loss_table_is_read_by_the_names_of_its_axes(axes):
    loss = pd.DataFrame([[0, 5], [1, 0]], ["valid", "spam"], ["valid", "spam"])
    loss = loss.rename_axis(index=axes[0], columns=axes[1])
    for table in (loss, loss.T):
        risk = bm.expected_risk(pd.Series({"valid": 0.2, "spam": 0.8}), table)
        assert risk.to_dict() == pytest.approx({"valid": 0.8, "spam": 1.0})


def test_boolean_classes_are_labels_and_not_a_mask():
    loss = pd.DataFrame({True: [1, 0], False: [0, 5]}, ["keep", "flag"])
    proba = pd.DataFrame([[0.2, 0.8], [0.1, 0.9]], columns=[False, True])
    assert bm.decide(proba, loss).tolist() == ["keep", "flag"]


def test_polars_probabilities_align_by_label():
    loss = pd.DataFrame({"spam": [1, 0], "valid": [0, 5]}, ["keep", "flag"])
    risk = bm.expected_risk(pl.DataFrame({"valid": [0.2], "spam": [0.8]}), loss)
    assert risk.iloc[0].to_dict() == pytest.approx({"keep": 0.8, "flag": 1.0})
    both = bm.expected_risk(pl.DataFrame({"valid": [0.2], "spam": [0.8]}), pl.from_pandas(loss))
    assert both.iloc[0].tolist() == pytest.approx([0.8, 1.0])


def test_the_best_action_may_lie_far_from_every_likely_outcome():
    x = np.random.default_rng(0).normal(size=(30, 2))
    model, row = bm.LinearRegression().fit(x[:, :1], 100 + x @ [5, 1]), [[0.0], [2.0]]
    for fraction in (-3, 0.1, 1.2, 1000):
        best = model.predict(row, loss=lambda a, y, fraction=fraction: (a - fraction * y) ** 2)
        np.testing.assert_allclose(best, fraction * model.predict(row), rtol=1e-5)
    with pytest.raises(ValueError, match="no minimum"):
        model.predict(row, loss=lambda a, y: np.maximum(y - a, 0))
