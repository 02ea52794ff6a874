"""The models of introductory Bayesian machine learning, in PyMC, checked against closed forms."""

import importlib
from types import ModuleType

from bayesmodels import datasets
from bayesmodels.comparison import compare_estimates, compare_models, learning_curve
from bayesmodels.comparison.explanations import explain
from bayesmodels.core.checks import CheckReport
from bayesmodels.decisions import Pinball, decide, expected_risk
from bayesmodels.diagnosis.report import FitReport
from bayesmodels.distributed import fit_partitions
from bayesmodels.experiments.adjusted import compare_arms
from bayesmodels.experiments.compare import compare_means, compare_rates
from bayesmodels.experiments.planning import Plan, plan_test
from bayesmodels.hypotheses.finite import FiniteHypotheses
from bayesmodels.hypotheses.number_game import NumberGame
from bayesmodels.loading import load
from bayesmodels.means.normal_mean import NormalMean
from bayesmodels.naive_bayes.estimators import (
    BernoulliNB,
    CategoricalNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)
from bayesmodels.rates.coin import BetaBernoulli
from bayesmodels.rates.events.gamma_poisson import GammaPoisson
from bayesmodels.rates.pooled import HierarchicalBetaBernoulli
from bayesmodels.regression.estimators.count import CountRegression
from bayesmodels.regression.estimators.gamma import GammaRegression
from bayesmodels.regression.estimators.lasso import LassoRegression
from bayesmodels.regression.estimators.linear import LinearRegression
from bayesmodels.regression.estimators.logistic import LogisticRegression
from bayesmodels.regression.estimators.lognormal import LogNormalRegression
from bayesmodels.regression.estimators.multilevel import MultilevelRegression
from bayesmodels.regression.estimators.ordinal import OrdinalRegression
from bayesmodels.regression.estimators.robust import RobustRegression
from bayesmodels.regression.estimators.survival import SurvivalRegression

__version__ = "0.3.0"

__all__ = [
    "BernoulliNB",
    "BetaBernoulli",
    "CategoricalNB",
    "CheckReport",
    "CountRegression",
    "FiniteHypotheses",
    "FitReport",
    "GammaPoisson",
    "GammaRegression",
    "GaussianNB",
    "HierarchicalBetaBernoulli",
    "LassoRegression",
    "LinearRegression",
    "LogNormalRegression",
    "LogisticRegression",
    "MultilevelRegression",
    "MultinomialNB",
    "NaiveBayes",
    "NormalMean",
    "NumberGame",
    "OrdinalRegression",
    "Pinball",
    "Plan",
    "RobustRegression",
    "SurvivalRegression",
    "compare_arms",
    "compare_estimates",
    "compare_means",
    "compare_models",
    "compare_rates",
    "datasets",
    "decide",
    "expected_risk",
    "explain",
    "fit_partitions",
    "learning_curve",
    "load",
    "plan_test",
]


def __getattr__(name: str) -> ModuleType:
    """Import `bm.plots` on first use, because it needs Matplotlib and ArviZ."""
    if name != "plots":
        raise AttributeError(f"module 'bayesmodels' has no attribute {name!r}")
    return importlib.import_module("bayesmodels.plots")
