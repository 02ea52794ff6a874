"""The estimator base class under subclassing, threads and interactive use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import bayesmodels as bm
from bayesmodels.core.loo import LeaveOneOut
from tests.samples import EXACT, N_ROWS, SAMPLES, assert_same_model


class FixedArgumentNB(bm.MultinomialNB):
    def __init__(self):
        super().__init__(alpha=5)


class ExtraArgumentNB(bm.MultinomialNB):
    def __init__(self, alpha=5, note="trial"):
        super().__init__(alpha=alpha)
        self.note = note


@pytest.mark.parametrize("subclass", [FixedArgumentNB, ExtraArgumentNB])
def test_a_subclass_that_fixes_or_adds_an_argument_fits_merges_and_saves(subclass, tmp_path):
    sample = SAMPLES["multinomial"]
    expected = bm.MultinomialNB(alpha=5).fit(*sample.get_data())
    first, second = (
        subclass().fit(*sample.get_data(rows)) for rows in (range(20), range(20, N_ROWS))
    )
    merged = first.merge(second)
    assert type(merged) is subclass
    merged.save(tmp_path / "model.bm")
    for model in (subclass().fit(*sample.get_data()), merged, bm.load(tmp_path / "model.bm")):
        assert_same_model(model, expected)


@pytest.mark.parametrize("name", ["coins", "regression", "mixed"])
def test_every_row_counts_when_threads_add_to_one_model(name):
    sample = SAMPLES[name]
    model = clone(sample.model)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: model.partial_fit(*sample.get_data()), range(64)))
    assert_same_model(model, sample.fit(sample_weight=np.full(N_ROWS, 64)))


def test_dir_and_the_notebook_display_compute_no_posterior():
    model = bm.LinearRegression().fit([[1.0], [2.0]], [3.0, 3.0])  # a constant y has no posterior
    assert "coef_" in dir(model)
    for shown in (model, make_pipeline(model)):
        assert "LinearRegression" in estimator_html_repr(shown)
    assert not model._fit.cache


def test_a_parameters_marginal_and_prior_match_scipy():
    coins = bm.BetaBernoulli(2, 3).fit_counts({"a": 1, "b": 7}, 10)
    assert coins.marginal("rate[b]").cdf(0.6) == pytest.approx(stats.beta.cdf(0.6, 9, 6))
    assert coins.prior_marginal("rate[b]").pdf(0.6) == pytest.approx(stats.beta.pdf(0.6, 2, 3))
    with pytest.raises(ValueError, match=r"no parameter 'rate\[c\]'"):
        coins.marginal("rate[c]")


@pytest.mark.parametrize("name", [name for name in EXACT if name not in ("finite", "number game")])
def test_each_marginal_is_its_row_of_the_summary(name):
    model = SAMPLES[name].fit()
    for parameter, upper in (
        model.summary()["upper"].iloc[[0, -2 % len(model.summary()), -1]].items()
    ):
        assert model.marginal(parameter).ppf(0.975) == pytest.approx(upper, rel=1e-4)


@pytest.mark.parametrize("fitted_count", [0, 1, 2])
def test_merge_parts_does_not_modify_its_parts(fitted_count):
    complete = pd.DataFrame({"x": [1.0, 2, 4], "y": [1.0, 3, 2]})
    tables = [complete.assign(x=np.nan)] * 2 + [complete] * fitted_count
    model = bm.LinearRegression(formula="y ~ x", missing="drop")
    parts = [clone(model).partial_fit(table) for table in tables]
    for _ in range(2):
        assert type(model).merge_parts(parts).partial_fit(complete).n_dropped_ == 6


@pytest.mark.parametrize(("max_k", "has_warning"), [(0.6, False), (0.8, True)])
def test_loo_reports_pareto_k(max_k, has_warning):
    class ReweightedCoin(bm.BetaBernoulli):
        def _compute_loo(self, X, y):
            exact = super()._compute_loo(X, y)
            return LeaveOneOut(exact.log_predictive, np.array([0.1, max_k, 0.2]), 4000)

    result = ReweightedCoin().fit([0, 1, 1]).loo()
    assert (result.warning, result.good_k) == (has_warning, 0.7)
    assert result.pareto_k.max() == max_k
    assert "Pareto k" in str(result)
    assert bm.BetaBernoulli().fit([0, 1, 1]).loo().pareto_k is None
