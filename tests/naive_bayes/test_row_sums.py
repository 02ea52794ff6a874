import numpy as np
import pytest
from scipy import sparse, special

import bayesmodels as bm
from bayesmodels.naive_bayes.exact.row_sums import (
    create_dirichlet_multinomial_scorer,
    create_multiplier,
)
from bayesmodels.runtime import compiled_loop

rng = np.random.default_rng(0)
SHAPE = (12, 90)
COUNTS = {
    "small": rng.poisson(0.5, SHAPE),
    "mixed sizes": rng.geometric(0.1, SHAPE) - 1,
    "fractions": rng.lognormal(0, 4, SHAPE) * rng.integers(2, size=SHAPE),
    "halves": rng.poisson(2, SHAPE) / 2,
    "none": np.zeros(SHAPE),
}


@pytest.fixture(params=[0, np.inf], ids=["compiled", "interpreted"], autouse=True)
def _set_compilation_threshold(request, monkeypatch):
    monkeypatch.setattr(compiled_loop, "_COMPILATION_THRESHOLD", request.param)


@pytest.mark.parametrize("n_classes", [1, 4, 9])
@pytest.mark.parametrize("counts", COUNTS)
def test_sums_agree_with_scipy(counts, n_classes):
    X = COUNTS[counts] * (np.arange(SHAPE[0]) > 0)[:, None]
    a = 10 ** np.random.default_rng(1).uniform(-12, 5, (n_classes, SHAPE[1]))
    totals, lengths = a.sum(axis=1), X.sum(axis=1, keepdims=True)
    expected = (special.gammaln(a + X[:, None]) - special.gammaln(a)).sum(axis=2)
    expected -= special.gammaln(totals + lengths) - special.gammaln(totals)
    for block in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(
            create_dirichlet_multinomial_scorer(a)(block), expected, 1e-12, 1e-8
        )
        np.testing.assert_allclose(create_multiplier(a.T)(block), X @ a.T, 1e-13)


def test_fractional_count_is_accurate_at_any_concentration():
    a = np.stack([np.geomspace(1e-200, 30, 400), np.ones(400)], axis=1)
    actual = create_dirichlet_multinomial_scorer(a)(np.array([[0.3, 0]]))[0]
    expected = np.log(special.poch(a[:, 0], 0.3) / special.poch(a.sum(axis=1), 0.3))
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-13)


def iterate_calls(X):
    """Yield calls that fit to X, and calls that predict X from a fit to valid counts."""
    y = np.arange(SHAPE[0]) % 2
    clean = bm.MultinomialNB().fit(COUNTS["small"], y)
    yield lambda: bm.MultinomialNB().fit(X, y).predict_proba(COUNTS["small"])
    for estimate in ("bayes", "mean", "mle"):
        yield lambda estimate=estimate: clean.predict_proba(X, estimate=estimate)


@pytest.mark.parametrize("entry", [0, 2, 5, -1])
@pytest.mark.parametrize(("cell", "cause"), [(-1, "Negative"), (np.inf, "inf"), (np.nan, None)])
def test_invalid_sparse_count_is_detected_at_any_index(entry, cell, cause):
    X, without = (sparse.csr_array(COUNTS["small"], dtype=float) for _ in range(2))
    X.data[entry], without.data[entry] = cell, 0
    for actual, expected in zip(iterate_calls(X), iterate_calls(without.toarray()), strict=True):
        if cause:
            with pytest.raises(ValueError, match=cause):
                actual()
        else:
            np.testing.assert_allclose(actual(), expected())


def test_duplicate_entries_are_summed():
    X = sparse.csr_array(COUNTS["small"])
    parts = np.column_stack([X.data - 2, np.full(X.nnz, 2)]).ravel()
    split = sparse.csr_array((parts, X.indices.repeat(2), 2 * X.indptr), SHAPE)
    for actual, expected in zip(iterate_calls(split), iterate_calls(X.toarray()), strict=True):
        np.testing.assert_allclose(actual(), expected())
