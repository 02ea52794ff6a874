"""Simulated inputs."""

import numpy as np
import pandas as pd
from scipy import sparse


def simulate_regression(row_count, column_count, seed=0):
    """Return normal features and a linear outcome."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count))
    return X, 1 + X @ rng.standard_normal(column_count) + rng.standard_normal(row_count)


def simulate_categories(row_count, column_count=20, level_count=8, class_count=5):
    """Return integer-coded features and their classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    X = rng.integers(level_count, size=(row_count, column_count))
    return np.where(rng.random(X.shape) < 0.1, y[:, None] % level_count, X), y


def simulate_gaussian_classes(row_count, column_count=20, class_count=5):
    """Return normal features and their classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    return rng.standard_normal((row_count, column_count)) + 0.3 * y[:, None], y


def simulate_documents(
    row_count, word_count=50_000, words_per_row=50, class_count=20, *, zipf=False
):
    """Return sparse word counts and classes; uniform words are the worst case for CPU caches."""
    rng = np.random.default_rng(0)
    size = row_count * words_per_row
    parts = (
        rng.geometric(0.7, size).astype(float),
        rng.integers(word_count, size=size, dtype=np.int32),
    )
    if zipf:
        ranks = (word_count ** rng.random(size)).astype(int) - 1
        parts = np.ones(size, dtype=int), rng.permutation(word_count).astype(np.int32)[ranks]
    X = sparse.csr_array(
        (*parts, np.arange(0, size + 1, words_per_row, dtype=np.int32)), (row_count, word_count)
    )
    X.sum_duplicates()
    return X, rng.integers(class_count, size=row_count)


def simulate_mixed_table(row_count, text_column_count=5, numeric_column_count=5):
    """Return a DataFrame of text and numeric features, and their classes."""
    codes, y = simulate_categories(row_count, text_column_count)
    words = np.array([f"level {code}" for code in range(8)], dtype=object)
    text = pd.DataFrame(words[codes], columns=[f"text{j}" for j in range(text_column_count)])
    return text.join(
        pd.DataFrame(simulate_gaussian_classes(row_count, numeric_column_count)[0]).add_prefix(
            "number"
        )
    ), y
