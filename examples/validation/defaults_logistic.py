"""`LogisticRegression` on held-out rows of real tables, beside two peers.

The peers are scikit-learn's fits to standardized columns: the MLE, and the default ridge penalty.
"""

import warnings

import numpy as np
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesmodels as bm
from examples.validation import defaults_glm

# Each table's target, then the columns to drop: identifiers, dates and copies of the target.
TABLES = {
    "sklearn::breast_cancer": ["target"],
    "openintro::email": ["spam", "time"],
    "MASS::Pima.tr": ["type"],
    "datasets::mtcars": ["am"],
    "MASS::birthwt": ["low", "bwt"],
    "MASS::crabs": ["sex", "index"],
    "AER::HMDA": ["deny"],
    "AER::CreditCard": ["card"],
    "ISLR::OJ": ["Purchase"],
    "carData::Mroz": ["lfp"],
    "ISLR::Default": ["default"],
    "modeldata::credit_data": ["Status"],
    "modeldata::attrition": ["Attrition"],
    "carData::Cowles": ["volunteer"],
    "ISLR::Caravan": ["Purchase"],
}
UNSEEN = list(TABLES)[9:]
QUICK = ["MASS::Pima.tr", "MASS::crabs"]


def score_split(X, y, new_X, new_y):
    """Return each model's mean log probability of the held-out classes."""
    models = {
        "default": bm.LogisticRegression(),
        "evidence": bm.LogisticRegression(prior_scale="evidence"),
    }
    for name, C in [("MLE", np.inf), ("ridge", 1)]:
        peer = linear_model.LogisticRegression(C=C, max_iter=10_000)
        models[name] = make_pipeline(StandardScaler(), peer)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'C' was deprecated")  # older versions have no alpha
        return {
            name: -log_loss(new_y, model.fit(X, y).predict_proba(new_X))
            for name, model in models.items()
        }


def compute_scores(tables):
    """Return the mean held-out log scores of each of these names of `TABLES`."""
    datasets = {name: defaults_glm.load_table(name, *TABLES[name]) for name in tables}
    return defaults_glm.score_tables(datasets, score_split, StratifiedKFold, StratifiedShuffleSplit)
