"""Each family against SciPy's distributions, and its overrides against the interface's defaults."""

import ast
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.regression.estimator import Regression
from bayesmodels.regression.families.base import Family, Outcomes
from bayesmodels.regression.families.beta_binomial import BetaBinomial
from bayesmodels.regression.families.binomial import Binomial
from bayesmodels.regression.families.gamma import Gamma
from bayesmodels.regression.families.log_location_scale import LogNormal, Weibull
from bayesmodels.regression.families.multinomial import Multinomial
from bayesmodels.regression.families.negative_binomial import NegativeBinomial
from bayesmodels.regression.families.ordinal import Ordinal
from bayesmodels.regression.families.poisson import Poisson
from bayesmodels.regression.families.zeros import Hurdle, ZeroInflated

ETA, SIZES = np.linspace(-3, 3, 7), np.arange(10.0, 17)
Y, CLASSES = np.array([0.0, 1, 0, 3, 5, 8, 13]), np.array([0.0, 1, 2, 3, 1, 2, 0])
MEANS, P, ZERO = SIZES * np.exp(ETA), special.expit(ETA), np.linspace(1, -1, 7)
EVENTS = np.array([1.0, 0, 1, 1, 0, 0, 1])


class WithZeros(NamedTuple):
    """A SciPy distribution mixed with a point mass at 0."""

    base: object

    def logpmf(self, y):
        is_discrete = hasattr(self.base, "pmf")
        density = self.base.pmf(y) if is_discrete else self.base.pdf(y) * (y > 0)
        return np.log(special.expit(ZERO) * (y == 0) + special.expit(-ZERO) * density)

    def cdf(self, y):
        return 1 - special.expit(-ZERO) * self.base.sf(y)

    def mean(self):
        return special.expit(-ZERO) * self.base.mean()

    def var(self):
        return special.expit(-ZERO) * (self.base.var() + self.base.mean() ** 2) - self.mean() ** 2


class Classes(NamedTuple):
    """A categorical distribution, with the axes (class, row)."""

    probabilities: np.ndarray

    def logpmf(self, y):
        return np.log(np.choose(y.astype(int), self.probabilities))

    def cdf(self, y):
        return np.choose(y.astype(int), self.probabilities.cumsum(axis=0))

    def mean(self):
        return self.probabilities

    def var(self):
        return stats.bernoulli.var(self.probabilities)


NEGATIVE_BINOMIAL, GAMMA = stats.nbinom(2, 2 / (2 + MEANS)), stats.gamma(3, scale=np.exp(ETA) / 3)
LOGNORMAL, WEIBULL = stats.lognorm(2, scale=np.exp(ETA)), stats.weibull_min(0.5, scale=np.exp(ETA))
LOG_ODDS = Multinomial(4).mixing @ [ETA, ZERO, P]
THRESHOLDS = np.array([-np.inf, 0, 0.5, 2.5, np.inf])[:, None]
CASES = {
    "binomial": (Binomial(), [], Y, stats.binom(SIZES, P)),
    "beta-binomial": (BetaBinomial(), [0.1], Y, stats.betabinom(SIZES, 10 * P, 10 * (1 - P))),
    "poisson": (Poisson(), [], Y, stats.poisson(MEANS)),
    "negative binomial": (NegativeBinomial(), [0.5], Y, NEGATIVE_BINOMIAL),
    "zero-inflated poisson": (ZeroInflated(Poisson()), [ZERO], Y, WithZeros(stats.poisson(MEANS))),
    "zero-inflated": (
        ZeroInflated(NegativeBinomial()),
        [ZERO, 0.5],
        Y,
        WithZeros(NEGATIVE_BINOMIAL),
    ),
    "gamma": (Gamma(), [3], Y + 0.5, GAMMA),
    "gamma hurdle": (Hurdle(Gamma()), [ZERO, 3], Y, WithZeros(GAMMA)),
    "lognormal hurdle": (
        Hurdle(LogNormal()),
        [ZERO, 2],
        Y,
        WithZeros(stats.lognorm(2, -1e-300, np.exp(ETA))),
    ),
    "lognormal": (LogNormal(), [2], Y + 0.5, LOGNORMAL),
    "weibull": (Weibull(), [2], Y + 0.5, WEIBULL),
    "exponential": (Weibull(has_sigma=False), [], Y + 0.5, stats.expon(scale=np.exp(ETA))),
    "ordinal": (
        Ordinal(4),
        [0.5, 2],
        CLASSES,
        Classes(np.diff(stats.logistic.cdf(THRESHOLDS, ETA), axis=0)),
    ),
    "multinomial": (
        Multinomial(4),
        [ZERO, P],
        CLASSES,
        Classes(special.softmax([0 * ETA, *LOG_ODDS], axis=0)),
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    family, parameters, y, distribution = CASES[request.param]
    row_data = {name: EVENTS if name == "event" else SIZES for name in family.row_arguments}
    outcomes = Outcomes(y, row_data, np.arange(1.0, 8))
    return family, outcomes, [np.atleast_1d(1.0 * value) for value in parameters], distribution


def test_a_family_is_scipys_distribution(case):
    family, outcomes, parameters, expected = case
    y, arguments, mean = outcomes.y, (ETA, parameters, outcomes.row_data), expected.mean()
    logs = (getattr(expected, "logpmf", None) or expected.logpdf)(y)
    if "event" in outcomes.row_data:
        logs = np.where(EVENTS, logs, expected.logsf(y))
    np.testing.assert_allclose(family.compute_log_likelihood(y, *arguments), logs)
    np.testing.assert_allclose(family.compute_cdf(y, *arguments), expected.cdf(y))
    np.testing.assert_allclose(family.compute_mean(*arguments), mean)
    np.testing.assert_allclose(family.compute_variance(mean, *arguments[1:]), expected.var())
    total = family.sum_log_kernel(outcomes, ETA.copy(), parameters)
    total += family.sum_log_normalizer(outcomes, parameters[family.predictor_count - 1 :])
    assert total == pytest.approx(outcomes.weights @ logs)


def test_draws_follow_scipys_distribution(case):
    family, outcomes, parameters, expected = case
    eta, rng = np.tile(ETA, (10_000, 1)), np.random.default_rng(0)
    draws = family.draw_outcomes(eta, parameters, outcomes.row_data, rng)
    fractions = (draws <= outcomes.y).mean(axis=0)
    np.testing.assert_allclose(fractions, expected.cdf(outcomes.y), atol=4 * 0.5 / 100)


def test_analytic_derivatives_equal_the_numerical_ones(case):
    family, outcomes, parameters, _ = case
    arguments = outcomes, ETA, parameters
    expected = Family.compute_scores(family, *arguments)
    np.testing.assert_allclose(family.compute_scores(*arguments), expected, atol=1e-8)
    actual = family.compute_information(*arguments)
    expected = Family.compute_information(family, *arguments)
    np.testing.assert_allclose(np.concatenate(actual), np.concatenate(expected), 1e-5, 1e-5)


@pytest.mark.parametrize("dispersion", [1e-12, 1e-4, 0.02, 3])
@pytest.mark.parametrize("probability", [0.002, 0.3, 0.99])
def test_the_beta_binomial_cdf_of_many_trials_is_the_sum_of_its_probabilities(
    dispersion, probability
):
    y, shapes = np.arange(2001.0), np.array([probability, 1 - probability]) / dispersion
    expected = (
        stats.betabinom(2000, *shapes) if dispersion > 1e-9 else stats.binom(2000, probability)
    )
    arguments = special.logit([probability]), [np.array([dispersion])], {"trials": 2000.0}
    actual = BetaBinomial().compute_cdf(y, *arguments)
    np.testing.assert_allclose(actual, expected.pmf(y).cumsum(), atol=2e-4)


@pytest.mark.parametrize("name", [name for name in bm.__all__ if name.endswith("Regression")])
def test_a_regression_has_at_most_four_ancestors_in_the_library(name):
    ancestors = [c for c in getattr(bm, name).__mro__[1:] if c.__module__.startswith("bayesmodels")]
    assert Regression in ancestors and len(ancestors) <= 4


def test_shared_code_imports_no_particular_family():
    package = Path(bm.__file__).parent
    general = {"base", "links", "additive"}
    for path in package.rglob("*.py"):
        if path.parent.name not in ("families", "estimators"):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            assert {m.rpartition(".")[2] for m in modules if ".families." in m} <= general, path


def test_the_negative_binomial_cdf_is_that_of_scipy_for_small_and_large_counts():
    y = np.array([7.0, 0, 100, 101, 1, 40, 3, 5000])
    mean, dispersion = np.geomspace(1e-3, 3000, y.size), np.array([[1e-7], [0.02], [1], [300]])
    eta = np.log(mean) + 0 * dispersion
    actual = NegativeBinomial().compute_cdf(y, eta, [dispersion], {})
    expected = stats.nbinom.cdf(y, 1 / dispersion, 1 / (1 + dispersion * mean))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-100)
