"""The naive Bayes classifiers against scikit-learn's."""

from functools import partial

import numpy as np
from scipy import special, stats
from sklearn import naive_bayes
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OrdinalEncoder

import bayesmodels as bm
from examples.benchmarks import data
from examples.benchmarks.closed_form import benchmark_single_row
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    print_comparison_header,
)


def benchmark_classifier(name, X, y, size, targets, estimate="mean", tolerance=1e-9):
    """Time the fit and the predictions of the classifier `name`, and return both models."""
    model, peer = getattr(bm, name)(class_alpha=0), getattr(naive_bayes, name)()

    def check_same_fit(*_):
        create_tolerance_check(tolerance)(
            model.predict_proba(X[:100], estimate=estimate), peer.predict_proba(X[:100])
        )

    compare_timings(
        f"{name} fit, {size}; scikit-learn",
        partial(model.fit, X, y),
        partial(peer.fit, X, y),
        check_same_fit,
        targets[0],
    )
    predictions = partial(model.predict_proba, X, estimate=estimate), partial(peer.predict_proba, X)
    compare_timings(
        f'{name} `predict_proba`, "{estimate}"',
        *predictions,
        create_tolerance_check(tolerance),
        targets[1],
    )
    return model, peer


def benchmark_text(X, y, words):
    """Time `MultinomialNB` on word counts."""
    size = f"{X.shape[0]:,} x {X.shape[1]:,}, {X.nnz / 1e6:.0f} million entries"
    size += f", {y.max() + 1} classes, {words}"
    model, peer = benchmark_classifier("MultinomialNB", X, y, size, (4, 3))

    def check_dirichlet_multinomial(actual, _):
        first = X[[0]].toarray()[0]
        log_likelihoods = stats.dirichlet_multinomial.logpmf(
            first, peer.feature_count_ + 1, first.sum()
        )
        create_tolerance_check(1e-7)(
            actual[0], special.softmax(log_likelihoods + peer.class_log_prior_)
        )

    predictions = [partial(fitted.predict_proba, X) for fitted in (model, peer)]
    compare_timings(
        "Dirichlet-multinomial `predict_proba`; the plug-in",
        *predictions,
        check_dirichlet_multinomial,
        2,
    )


def benchmark_fractional_counts():
    """Time `MultinomialNB` on tf-idf features."""
    counts, y = data.simulate_documents(30_000, 30_000, 80, 8, zipf=True)
    X = TfidfTransformer().fit_transform(counts)
    model, peer = bm.MultinomialNB(class_alpha=0).fit(X, y), naive_bayes.MultinomialNB().fit(X, y)

    def check_gamma_ratio(actual, _):
        first, a = X[[0]].toarray()[0], peer.feature_count_ + 1
        log_likelihoods = np.log(special.poch(a, first)).sum(axis=1)
        log_likelihoods -= np.log(special.poch(a.sum(axis=1), first.sum()))
        create_tolerance_check(1e-7)(
            actual[0], special.softmax(log_likelihoods + peer.class_log_prior_)
        )

    compare_timings(
        "Dirichlet-multinomial `predict_proba`, tf-idf, 30,000 x 30,000, 8 classes; the plug-in",
        *(partial(fitted.predict_proba, X) for fitted in (model, peer)),
        check_gamma_ratio,
        1,
    )


def benchmark_small_chunks():
    """Time `partial_fit` on ten rows."""
    X, y = data.simulate_categories(1000, 2000)
    models = bm.CategoricalNB(class_alpha=0).fit(X, y), naive_bayes.CategoricalNB().fit(X, y)
    compare_timings(
        "Ten-row `partial_fit`, 2,000 categorical columns; scikit-learn",
        *(partial(model.partial_fit, X[:10], y[:10]) for model in models),
        lambda *fitted: create_tolerance_check(1e-7)(
            *(model.predict_joint_log_proba(X[:5]) for model in fitted)
        ),
        2,
    )


def benchmark_wide_table():
    """Time `NaiveBayes` on many columns."""
    X, y = data.simulate_gaussian_classes(100, 5000)
    compare_timings(
        "NaiveBayes, 100 x 5,000: fit, choose kinds and predict; GaussianNB",
        *(
            lambda estimator=estimator: estimator().fit(X, y).predict(X)
            for estimator in (bm.NaiveBayes, naive_bayes.GaussianNB)
        ),
        np.testing.assert_array_equal,
        1,
    )


class MixedPeer:
    """OrdinalEncoder with CategoricalNB for the text, and GaussianNB for the numbers."""

    def fit(self, X, y):
        """Fit both classifiers."""
        self.numbers = X.select_dtypes("number").columns
        self.text = X.columns.difference(self.numbers)
        self.encoder = OrdinalEncoder(dtype=int)
        self.levels = naive_bayes.CategoricalNB().fit(self.encoder.fit_transform(X[self.text]), y)
        self.gaussian = naive_bayes.GaussianNB().fit(X[self.numbers], y)
        return self

    def predict_proba(self, X):
        """Multiply the likelihoods of both classifiers."""
        joint = self.levels.predict_joint_log_proba(self.encoder.transform(X[self.text]))
        joint += self.gaussian.predict_joint_log_proba(X[self.numbers])
        return special.softmax(joint - self.levels.class_log_prior_, axis=1)


def benchmark_mixed_table():
    """Time `NaiveBayes` on text and numeric columns."""
    X, y = data.simulate_mixed_table(10**6)
    runs = [
        lambda model=model: model.fit(X, y).predict_proba(X)
        for model in (bm.NaiveBayes(), MixedPeer())
    ]
    compare_timings(
        "Mixed DataFrame, 1e6 x 10: fit and predict; scikit-learn",
        *runs,
        create_tolerance_check(1e-3),
        5,
        repeats=3,
    )


def benchmark_single_rows():
    """Time each classifier's prediction of one row."""
    for name in ("CategoricalNB", "BernoulliNB", "MultinomialNB", "GaussianNB"):
        rows = (
            data.simulate_gaussian_classes if name == "GaussianNB" else data.simulate_categories
        )(20_000)
        benchmark_single_row(
            name, (getattr(bm, name)(), getattr(naive_bayes, name)()), *rows, "predict_proba"
        )
    benchmark_single_row(
        "NaiveBayes",
        (bm.NaiveBayes(), MixedPeer()),
        *data.simulate_mixed_table(20_000),
        "predict_proba",
    )


def main():
    """Run the benchmarks and print their table."""
    print_comparison_header()
    benchmark_classifier(
        "CategoricalNB", *data.simulate_categories(10**6), "1e6 x 20, 8 levels, 5 classes", (8, 6)
    )
    benchmark_classifier(
        "GaussianNB",
        *data.simulate_gaussian_classes(10**6),
        "1e6 x 20, 5 classes",
        (4, 4),
        "bayes",
        2e-3,
    )
    X, y = data.simulate_documents(200_000)
    benchmark_classifier("BernoulliNB", X, y, "200,000 x 50,000, 1e7 entries, 20 classes", (2, 2))
    benchmark_text(X, y, "even words")
    benchmark_text(*data.simulate_documents(300_000, 20_000, 15, 2, zipf=True), "Zipf's law")
    benchmark_text(*data.simulate_documents(30_000, 100_000, 150, 8, zipf=True), "Zipf's law")
    benchmark_text(*data.simulate_documents(20_000, 30_000, 400, 2, zipf=True), "Zipf's law")
    benchmark_fractional_counts()
    benchmark_small_chunks()
    benchmark_mixed_table()
    benchmark_wide_table()
    benchmark_single_rows()
