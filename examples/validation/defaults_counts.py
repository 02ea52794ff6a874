"""`CountRegression` on held-out rows of real, overdispersed tables, beside two peers.

The peers are negative binomial plug-in predictions from standardized columns: statsmodels' MLE,
and scikit-learn's ridge-penalized Poisson means with the dispersion that best fits them.
"""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.preprocessing import StandardScaler

import bayesmodels as bm
from examples.validation import defaults_glm

MIN_COVERAGE = 0.9
TABLES = {
    "MASS::quine": ["Days"],
    "datasets::warpbreaks": ["breaks"],
    "AER::NMES1988": ["visits", "nvisits", "ovisits", "novisits", "emergency"],
    "pscl::bioChemists": ["art"],
    "AER::RecreationDemand": ["trips"],
    "AER::DoctorVisits": ["visits"],
    "MASS::epil": ["y", "subject", "base", "age"],
    "carData::Ornstein": ["interlocks"],
}
UNSEEN = list(TABLES)[3:]
QUICK = ["datasets::warpbreaks"]


def compute_log_score(y, means, dispersion):
    """Return the mean negative binomial log probability of `y`."""
    return stats.nbinom.logpmf(y, 1 / dispersion, 1 / (1 + dispersion * means)).mean()


def score_peers(X, y, new_X, new_y):
    """Return each peer's mean log probability of the held-out counts; NaN if the MLE fails."""
    scaler = StandardScaler().fit(X)
    X, new_X = (scaler.transform(rows)[:, scaler.var_ > 0] for rows in (X, new_X))
    ridge = PoissonRegressor().fit(X, y)
    means = ridge.predict(X)
    log_dispersion = optimize.minimize_scalar(
        lambda log_value: -compute_log_score(y, means, np.exp(log_value)), bounds=(-10, 5)
    ).x
    with warnings.catch_warnings(action="ignore"):  # on few rows, the MLE may not exist
        model = sm.NegativeBinomial(y, sm.add_constant(X))
        start = [ridge.intercept_, *ridge.coef_, np.exp(log_dispersion)]
        intercept, *coef, dispersion = model.fit(start, maxiter=500, disp=False).params
        mle_means = np.exp(intercept + new_X @ coef)
        return {
            "MLE": compute_log_score(new_y, mle_means, max(dispersion, 1e-8)),
            "ridge": compute_log_score(new_y, ridge.predict(new_X), np.exp(log_dispersion)),
        }


def score_split(X, y, new_X, new_y):
    """Return each model's mean log score, and the coverage of the default's 95% intervals."""
    default = bm.CountRegression().fit(X, y)
    evidence = bm.CountRegression(prior_scale="evidence").fit(X, y)
    bounds = default.predict_interval(new_X)
    return {
        "default": default.log_predictive(new_X, new_y).mean(),
        "evidence": evidence.log_predictive(new_X, new_y).mean(),
        **score_peers(X, y, new_X, new_y),
        "coverage": np.mean((bounds["lower"] <= new_y) & (new_y <= bounds["upper"])),
    }


def compute_scores(tables):
    """Return the mean held-out scores of each of these names of `TABLES`."""
    datasets = {name: defaults_glm.load_table(name, *TABLES[name]) for name in tables}
    table = defaults_glm.score_tables(datasets, score_split, KFold, ShuffleSplit)
    return table.assign(met=table["met"] & (table["coverage"] >= MIN_COVERAGE))
