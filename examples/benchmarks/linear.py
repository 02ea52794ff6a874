"""Linear regression's intervals, wide tables and held-out scores, against its usual peers."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import cross_val_score

import bayesmodels as bm
from examples.benchmarks import data
from examples.benchmarks.timing import (
    compare_timings,
    create_tolerance_check,
    print_comparison_header,
)


def benchmark_intervals(X, y):
    """Time intervals and log densities of many rows."""
    design = sm.add_constant(X)
    model, peer = bm.LinearRegression().fit(X, y), sm.OLS(y, design).fit()

    def compute_peer_intervals(of):
        return peer.get_prediction(design).conf_int(obs=of == "outcome")

    def compute_peer_log_densities():
        new = peer.get_prediction(design)
        return stats.t.logpdf(y, new.df, new.predicted_mean, new.se_obs)

    for of in ("outcome", "mean"):
        runs = partial(model.predict_interval, X, of=of), partial(compute_peer_intervals, of)
        compare_timings(
            f'`predict_interval`, "{of}", 1e6 x 20; statsmodels',
            *runs,
            create_tolerance_check(1e-4),
            2,
        )
    runs = partial(model.log_predictive, X, y), compute_peer_log_densities
    compare_timings(
        "`log_predictive`, the same; statsmodels and SciPy", *runs, create_tolerance_check(1e-3), 2
    )


def benchmark_small_fit_intervals(new):
    """Time the intervals of the rows `new` from a fit to 100 rows."""
    X, y = data.simulate_regression(100, new.shape[1])
    model, peer = bm.LinearRegression().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    design = sm.add_constant(new)
    compare_timings(
        "`predict_interval`, 1e6 x 20, from a fit to 100 rows; statsmodels",
        partial(model.predict_interval, new),
        lambda: peer.get_prediction(design).conf_int(obs=True),
        create_tolerance_check(0.5),  # the prior matters here
        1,
    )


def benchmark_cross_validation(X, y):
    """Time cross-validated scores."""

    def run_library():
        return bm.compare_estimates(bm.LinearRegression(), X, y).loc["bayes", "rmse"]

    def run_peer():
        return -cross_val_score(BayesianRidge(), X, y, scoring="neg_root_mean_squared_error").mean()

    title = "`compare_estimates`, regression, 1e6 x 20; `cross_val_score(BayesianRidge())`"
    compare_timings(title, run_library, run_peer, create_tolerance_check(1e-3), 4, repeats=3)


def benchmark_fit_and_predict(row_count, column_count, target):
    """Time a fit followed by predictions with sds."""
    X, y = data.simulate_regression(row_count, column_count)

    def fit_and_predict(model):
        return model.fit(X, y).predict(X, return_std=True)[0]

    def check_correlation(actual, expected):  # the priors differ, and matter here
        assert np.corrcoef(actual, expected)[0, 1] > 0.95

    title = (
        f"Regression fit and prediction with sd, {row_count:,} x {column_count:,}; BayesianRidge"
    )
    compare_timings(
        title,
        partial(fit_and_predict, bm.LinearRegression()),
        partial(fit_and_predict, BayesianRidge()),
        check_correlation,
        target,
    )


def main():
    """Run the benchmarks and print their table."""
    print_comparison_header()
    X, y = data.simulate_regression(10**6, 20)
    benchmark_intervals(X, y)
    benchmark_small_fit_intervals(X)
    benchmark_cross_validation(X, y)
    benchmark_fit_and_predict(50, 3000, 2)
    benchmark_fit_and_predict(1500, 500, 1)
    benchmark_fit_and_predict(30, 10, 1)
