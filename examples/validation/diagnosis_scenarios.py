"""Simulated tables for `diagnose_fit`: from correct models, and with one planted misfit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import bayesmodels as bm


class Scenario(NamedTuple):
    """A model, and a function of (table, η, generator) that draws y.

    `advice` is the text that the first flag must hold. The `settings` go to the constructor, and
    each of `keywords` names a column. `columns` are passed although the model does not use them.
    """

    estimator: str
    draw: Callable
    advice: str = ""
    terms: str = "x + z + arm"
    settings: dict = {}  # noqa: RUF012
    keywords: tuple = ()
    columns: tuple = ()


def draw_table(row_count, rng):
    """Return predictors, row arguments, and groups of 10 rows with the effects `u`."""
    groups = np.arange(row_count) // 10
    return pd.DataFrame(
        {
            "x": rng.normal(size=row_count),
            "z": rng.uniform(-1.7, 1.7, row_count),
            "arm": rng.choice(["a", "b", "c"], row_count),
            "site": [f"s{group}" for group in groups],
            "u": rng.normal(size=groups.max() + 1)[groups],
            "pair": np.arange(row_count) // 2,
            "v": rng.normal(size=row_count)[np.arange(row_count) // 2],
            "trials": rng.integers(5, 40, row_count),
            "exposure": rng.uniform(0.5, 2, row_count),
        }
    )


def diagnose(scenario, row_count, seed):
    rng = np.random.default_rng(seed)
    table = draw_table(row_count, rng)
    eta = (0.5 * table["x"] - 0.3 * table["z"] + 0.4 * (table["arm"] == "b")).to_numpy()
    table["y"] = scenario.draw(table, eta, rng)
    keywords = {name: name for name in scenario.keywords}
    model = getattr(bm, scenario.estimator)(**scenario.settings)
    if "formula" not in model.get_params():
        X = table[scenario.terms.split(" + ")]
        return model.fit(X, table["y"]).diagnose_fit(X, table["y"])
    model.set_params(formula=f"y ~ {scenario.terms}").fit(table, **keywords)
    used = dict.fromkeys(["y", *model.feature_names_in_, *keywords, *scenario.columns])
    return model.diagnose_fit(table[list(used)])


def draw_normal(table, eta, rng):
    return rng.normal(eta)


def draw_binary(table, eta, rng):
    return (rng.random(eta.size) < expit(eta)).astype(int)


def draw_negative_binomial(table, eta, rng):
    return rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2))


def draw_poisson(table, eta, rng):
    return rng.poisson(np.exp(1 + eta))


def draw_gamma(table, eta, rng):
    return rng.gamma(3, np.exp(eta) / 3)


def draw_lognormal(table, eta, rng):
    return rng.lognormal(eta, 0.8)


def draw_weibull(table, eta, rng):
    return np.exp(eta) * rng.weibull(1.5, eta.size)


def draw_beta_binomial(table, eta, rng):
    return rng.binomial(table["trials"], rng.beta(8 * expit(eta), 8 * expit(-eta)))


def draw_ordinal(table, eta, rng):
    return np.digitize(eta + rng.logistic(size=eta.size), [-1, 0.3, 1.5])


def draw_multiclass(table, eta, rng):
    cumulative = softmax([0 * eta, 2 * eta, table["z"]], axis=0).cumsum(axis=0)
    return np.array(list("pqr"))[(cumulative[:2] < rng.random(eta.size)).sum(axis=0)]


def draw_independent_features(table, eta, rng):
    y = rng.integers(3, size=eta.size)
    table["x"], table["z"] = rng.normal(y), rng.normal(y == 1)
    return y


def censor(draw):
    def draw_censored(table, eta, rng):
        times, limits = draw(table, eta, rng), rng.exponential(3, eta.size)
        table["event"] = times <= limits
        return np.minimum(times, limits)

    return draw_censored


def add_zeros(draw):
    return lambda table, eta, rng: draw(table, eta, rng) * (rng.random(eta.size) > 0.25)


def add_term(draw, term):
    return lambda table, eta, rng: draw(table, eta + table.eval(term).to_numpy(float), rng)


def draw_with_typing_error(table, eta, rng):
    table.loc[7, "x"] = 99
    return rng.normal(eta)


def draw_with_repeated_feature(table, eta, rng):
    y = rng.integers(2, size=eta.size)
    table["x"] = rng.normal(1.5 * y)
    table["z"], table["u"] = rng.normal(table["x"], 0.2), rng.normal(table["x"], 0.2)
    return y


POISSON, GROUPED = {"noise": "poisson"}, "x + z + arm + (1 | site)"
SEEDED = {"random_state": 0}

CORRECT = {
    "linear": Scenario("LinearRegression", draw_normal),
    "lasso": Scenario("LassoRegression", draw_normal, settings=SEEDED),
    "robust": Scenario(
        "RobustRegression", lambda t, eta, rng: eta + rng.standard_t(4, eta.size), settings=SEEDED
    ),
    "multilevel": Scenario("MultilevelRegression", add_term(draw_normal, "u"), terms=GROUPED),
    "multilevel, pairs": Scenario(
        "MultilevelRegression", add_term(draw_normal, "2 * v"), terms="x + z + arm + (1 | pair)"
    ),
    "logistic": Scenario("LogisticRegression", draw_binary),
    "logistic, rare": Scenario("LogisticRegression", add_term(draw_binary, "0 * x - 3")),
    "binomial": Scenario(
        "LogisticRegression",
        lambda t, eta, rng: rng.binomial(t["trials"], expit(eta)),
        keywords=("trials",),
    ),
    "Poisson": Scenario(
        "CountRegression",
        add_term(draw_poisson, "log(exposure)"),
        settings=POISSON,
        keywords=("exposure",),
    ),
    "negative binomial": Scenario("CountRegression", draw_negative_binomial),
    "gamma": Scenario("GammaRegression", draw_gamma),
    "lognormal": Scenario("LogNormalRegression", draw_lognormal),
    "hurdle": Scenario("GammaRegression", add_zeros(draw_gamma)),
    "zero-inflated": Scenario(
        "CountRegression", add_zeros(draw_negative_binomial), settings={"zero_formula": "~ 1"}
    ),
    "beta-binomial": Scenario("LogisticRegression", draw_beta_binomial, keywords=("trials",)),
    "ordinal": Scenario("OrdinalRegression", draw_ordinal),
    "multiclass": Scenario("LogisticRegression", draw_multiclass),
    "Weibull": Scenario("SurvivalRegression", censor(draw_weibull), keywords=("event",)),
    "logistic, groups": Scenario("LogisticRegression", add_term(draw_binary, "u"), terms=GROUPED),
    "Poisson, groups": Scenario(
        "CountRegression", add_term(draw_poisson, "0.5 * u"), terms=GROUPED, settings=POISSON
    ),
    "ordinal, groups": Scenario("OrdinalRegression", add_term(draw_ordinal, "u"), terms=GROUPED),
    "gamma, groups": Scenario("GammaRegression", add_term(draw_gamma, "0.5 * u"), terms=GROUPED),
    "nested groups": Scenario(
        "MultilevelRegression", add_term(draw_normal, "u + v"), terms=f"{GROUPED} + (1 | pair)"
    ),
    "naive Bayes": Scenario("GaussianNB", draw_independent_features, terms="x + z"),
}

PLANTED = {
    "curvature": Scenario("LinearRegression", add_term(draw_normal, "0.4 * z**2"), "ns(z"),
    "curvature, logistic": Scenario(
        "LogisticRegression", add_term(draw_binary, "0.9 * z**2 - 1"), "ns(z"
    ),
    "interaction": Scenario("LinearRegression", add_term(draw_normal, "0.4 * x * z"), "x:z"),
    "unequal variance": Scenario(
        "LinearRegression",
        lambda t, eta, rng: rng.normal(eta, np.exp(0.35 * t["z"])),
        "variance_weight",
    ),
    "heavy tails": Scenario(
        "LinearRegression",
        lambda t, eta, rng: eta + rng.standard_t(3, eta.size),
        "Use RobustRegression",
    ),
    "skew": Scenario("LinearRegression", draw_lognormal, "Use LogNormal"),
    "overdispersion": Scenario(
        "CountRegression", draw_negative_binomial, "Use CountRegression with neg", settings=POISSON
    ),
    "excess zeros, Poisson": Scenario(
        "CountRegression", add_zeros(draw_poisson), "Use CountRegression(zero_f", settings=POISSON
    ),
    "excess zeros, negative binomial": Scenario(
        "CountRegression", add_zeros(add_term(draw_negative_binomial, "1 + 0 * x")), "zero_formula"
    ),
    "overdispersed trials": Scenario(
        "LogisticRegression",
        draw_beta_binomial,
        "beta_binomial",
        settings={"noise": "binomial"},
        keywords=("trials",),
    ),
    "omitted groups": Scenario(
        "LinearRegression", add_term(draw_normal, "0.6 * u"), "(1 | site)", columns=("site",)
    ),
    "omitted groups, Poisson": Scenario(
        "CountRegression",
        add_term(draw_poisson, "0.5 * u"),
        "(1 | site)",
        settings=POISSON,
        columns=("site",),
    ),
    "curvature, multiclass": Scenario(
        "LogisticRegression", add_term(draw_multiclass, "0.5 * x**2 - 0.5"), "ns(x"
    ),
    "curvature, ordinal": Scenario(
        "OrdinalRegression", add_term(draw_ordinal, "0.7 * z**2 - 0.7"), "ns(z"
    ),
    "zeros in amounts": Scenario("LinearRegression", add_zeros(draw_gamma), "hurdle"),
    "rating scale": Scenario(
        "LinearRegression", lambda *arguments: 1 + draw_ordinal(*arguments), "Ordinal"
    ),
    "survival distribution": Scenario(
        "SurvivalRegression", censor(draw_lognormal), '"lognormal"', keywords=("event",)
    ),
    "curvature, groups": Scenario(
        "LogisticRegression", add_term(draw_binary, "u + z**2 - 1"), "ns(z", GROUPED
    ),
    "varying slopes": Scenario(
        "MultilevelRegression", add_term(draw_normal, "0.6 * u * x"), "(1 + x | site)", GROUPED
    ),
    "typing error": Scenario("LinearRegression", draw_with_typing_error, "row 7."),
    "narrow prior": Scenario(
        "LinearRegression", draw_normal, "widen the prior", settings={"prior_scale": 0.03}
    ),
    "0/1 outcome": Scenario("MultilevelRegression", draw_binary, "LogisticRegression", GROUPED),
    "dependent features": Scenario(
        "GaussianNB", draw_with_repeated_feature, "LogisticRegression", "x + z + u"
    ),
}
