"""Regressions of sparse columns and of factors with many levels, beside Bambi and scikit-learn."""

import logging
import warnings

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bayesmodels as bm
from examples.benchmarks.timing import (
    format_duration,
    measure_seconds,
    print_comparison,
    print_comparison_header,
    print_header,
    print_row,
)

TOPIC_COUNT, TEST_ROW_COUNT = 20, 4000


def simulate_documents(row_count, word_count, mean_length):
    """Return word counts with Zipf's frequencies, which a topic and a binary class both tilt."""
    rng = np.random.default_rng(0)
    tilts = rng.normal(0, 0.8, (TOPIC_COUNT, word_count))
    tilts = tilts + rng.laplace(0, 0.2, (2, 1, word_count)) - np.log(np.arange(word_count) + 10)
    y, topics = rng.integers(2, size=row_count), rng.integers(TOPIC_COUNT, size=row_count)
    lengths = np.ceil(mean_length * rng.lognormal(-0.25, 0.7, row_count)).astype(int)
    rows = np.arange(row_count, dtype=np.int32).repeat(lengths)
    words, sources = np.empty_like(rows), (y * TOPIC_COUNT + topics)[rows]
    for source, logits in enumerate(tilts.reshape(-1, word_count)):
        indices = np.flatnonzero(sources == source)
        words[indices] = rng.choice(word_count, indices.size, p=special.softmax(logits))
    return sparse.csr_array((np.ones(rows.size), (rows, words)), (row_count, word_count)), y


def simulate_factor(row_count, level_count):
    """Return a frame with a factor and two numeric columns, and a linear predictor."""
    rng = np.random.default_rng(0)
    levels, (x, z) = rng.integers(level_count, size=row_count), rng.normal(size=(2, row_count))
    frame = pd.DataFrame({"g": [f"g{level}" for level in levels], "x": x, "z": z})
    return frame, 0.5 * x + rng.normal(0, 0.5, level_count)[levels], rng


def benchmark_sampler(row_count, column_count):
    """Compare our least effective size with Bambi's median, of a short run without compiling."""
    import arviz as az
    import bambi as bmb

    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((row_count, column_count)) < 0.02, dtype=float)
    y = 1 * (rng.random(row_count) < special.expit(X @ rng.normal(0, 0.4, column_count)))
    model = bm.LogisticRegression()
    seconds, _ = measure_seconds(lambda: model.fit(X, y).predict_proba(X))
    # One matrix term is Bambi's fastest form.
    term = "read_rows(row)"
    priors = {term: bmb.Prior("Normal", mu=0, sigma=model.prior_scale_.to_numpy())}
    data = pd.DataFrame({"y": y, "row": np.arange(row_count)})
    namespace = {"read_rows": lambda rows: X[rows.to_numpy()].toarray()}
    peer = bmb.Model(
        f"y ~ {term}", data, family="bernoulli", priors=priors, extra_namespace=namespace
    )
    options = {"draws": 150, "tune": 150, "chains": 2, "cores": 2, "progressbar": False}
    posterior = peer.fit(inference_method="nutpie", random_seed=0, **options)["posterior"]
    draws, peer_seconds = posterior[term], posterior.attrs["sampling_time"]
    errors = (draws.mean(["chain", "draw"]) - model.coef_) / draws.std(["chain", "draw"])
    np.testing.assert_allclose(errors, 0, atol=0.4)
    peer_rate = np.median(az.ess(draws.to_dataset())[term]) / peer_seconds
    print_comparison(
        f"Logistic, sparse {row_count:,} x {column_count}: effective draws per second; Bambi",
        seconds,
        peer_seconds,
        10,
        model.effective_draws_ / seconds / peer_rate,
    )


def benchmark_vocabulary(title, X, y):
    """Time a fit and its held-out predictions at the MAP, under each library's default prior."""
    train, test = slice(-TEST_ROW_COUNT), slice(-TEST_ROW_COUNT, None)
    arguments, new = (X[train], y[train]), X[test]
    runs = (
        lambda: bm.LogisticRegression().fit(*arguments).predict_proba(new, estimate="map"),
        lambda: LogisticRegression().fit(*arguments).predict_proba(new),
    )
    results = [[measure_seconds(run) for run in runs] for _ in range(3)]
    losses = [f"{log_loss(y[test], probabilities):.3f}" for _, probabilities in results[0]]
    print_comparison(
        f"Logistic MAP, {len(y[train]):,} x {X.shape[1]:,} {title}, with a held-out log loss of "
        f"{losses[0]}; scikit-learn, {losses[1]}",
        *np.median([[seconds for seconds, _ in pair] for pair in results], axis=0),
        1,
    )


def print_summary_time(title, model, X, y):
    """Time `fit` and `summary`."""
    seconds, _ = measure_seconds(lambda: model.fit(X, y).summary())
    size = getattr(model, "effective_draws_", None)
    print_row(title, format_duration(seconds), f"{size:,.0f}" if size else "closed form")


def main():
    """Run the benchmarks and print their tables."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # raised by the peers
    frame, eta, _ = simulate_factor(100, 3)
    bm.LogisticRegression().fit(frame, eta > 0).summary()  # loads the modules
    print_header("Fit and `summary`", "Time", "Effective draws")
    frame, eta, rng = simulate_factor(100_000, 2000)
    title = "Linear, 100,000 rows, a factor of 2,000 levels"
    print_summary_time(title, bm.LinearRegression(), frame, rng.normal(eta))
    frame, eta, rng = simulate_factor(100_000, 200)
    title = "Logistic, 100,000 rows, 0.9% events, a factor of 200 levels"
    print_summary_time(title, bm.LogisticRegression(), frame, rng.logistic(eta) > 5)
    title = "Logistic, 5,000 x 5,000 word counts"
    print_summary_time(title, bm.LogisticRegression(), *simulate_documents(5000, 5000, 80))
    print()
    print_comparison_header()
    X, y = simulate_documents(20_000 + TEST_ROW_COUNT, 100_000, 150)
    benchmark_vocabulary("word counts", X, y)
    benchmark_vocabulary("tf-idf", TfidfTransformer().fit_transform(X), y)
    benchmark_sampler(5000, 900)
