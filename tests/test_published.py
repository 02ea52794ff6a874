"""Comparisons with published results. These skip where the reference data are absent."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import bayesmodels as bm
from examples.validation import published

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", published.NIST)
def test_nist(reference, name):
    digits = published.compute_nist_digits(reference, name)
    min_digits = max(digits["Householder QR"] - 1.5, {"Filip": 6, "Longley": 10}.get(name, 0))
    assert min(digits["one batch"], digits["three chunks"]) >= min_digits, digits


@pytest.mark.parametrize("name", published.POSTERIORDB)
def test_posteriordb(reference, name):
    errors = published.compute_posteriordb_errors(reference, name)
    for method in ("closed form", "NUTS"):
        assert errors[method, "mean"] < 0.1 and errors[method, "sd"] < 0.05, errors
    assert errors.get(("default prior", "mean"), 0) < 0.15, errors
    assert errors.get(("default prior", "sd"), 0) < 0.1, errors


@pytest.mark.parametrize(
    ("model", "key"), [(bm.MultinomialNB, "multinomial"), (bm.BernoulliNB, "bernoulli")]
)
def test_manning_table_13_1(reference, model, key):
    dataset = json.loads((reference / "worked/manning_table_13_1.json").read_text())
    train = pd.DataFrame(dataset["train"])
    fitted = make_pipeline(CountVectorizer(), model(class_alpha=0)).fit(
        train["text"], train["label"]
    )
    test = dataset["test"]["text"] if isinstance(dataset["test"], dict) else dataset["test"]
    expected = [dataset[key]["recomputed"]["posterior"][label] for label in fitted.classes_]
    np.testing.assert_allclose(
        fitted.predict_proba([test], estimate="mean")[0], expected, rtol=1e-12
    )


@pytest.mark.parametrize("name", ["nominal", "numeric"])
def test_weather(reference, name):
    dataset = json.loads((reference / f"worked/weather_{name}.json").read_text())
    table = pd.DataFrame(dataset["rows"], columns=dataset["columns"])
    model = bm.NaiveBayes().fit(table.drop(columns=dataset["target"]), table[dataset["target"]])
    actual = model.predict_proba(
        pd.DataFrame([c["query"] for c in dataset["cases"]]), estimate="mle"
    )[:, 1]
    # The book's numeric case divides by n - 1, which the MLE does not.
    expected = (
        [0.19355]
        if name == "numeric"
        else [c["recomputed"]["posterior"]["yes"] for c in dataset["cases"]]
    )
    np.testing.assert_allclose(actual, expected, atol=5e-6 if name == "numeric" else 1e-12)


def read_classification_table(reference, name):
    table = pd.read_csv(reference / f"classification/{name}.csv")
    target = {"penguins": "species", "titanic": "survived"}.get(name, table.columns[-1])
    return table.drop(columns=target), table[target]


@pytest.mark.parametrize(
    "name", ["house_votes_84", "mushroom", "soybean_large", "penguins", "titanic"]
)
def test_raw_tables_fit_and_beat_the_majority_class(reference, name):
    X, y = read_classification_table(reference, name)
    error = (
        1
        - cross_val_score(
            bm.NaiveBayes(), X, y, cv=StratifiedKFold(shuffle=True, random_state=0)
        ).mean()
    )
    assert error < 0.75 * (1 - y.value_counts(normalize=True).max())


@pytest.mark.parametrize("vectorizer", [CountVectorizer(), TfidfVectorizer()])
def test_sms_text_in_a_pipeline(reference, vectorizer):
    sms = pd.read_csv(reference / "classification/sms_spam.csv")
    pipeline = make_pipeline(clone(vectorizer), bm.MultinomialNB(0.1))
    assert cross_val_score(pipeline, sms["text"], sms["label"], cv=3).mean() > 0.97


def test_soybean_samples_and_checks(reference):
    report = bm.NaiveBayes().fit(*read_classification_table(reference, "soybean_large")).check()
    assert report.passed, report
