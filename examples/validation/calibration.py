"""Simulation-based calibration: python -m examples.validation.calibration [SIMULATIONS].

Draw parameters from the prior and rows from the likelihood, here in plain NumPy, and fit. If the
posterior is right, the true value's rank among its draws is uniform.
"""

import itertools
import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesmodels as bm
from examples.validation import calibration_families

ROW_COUNT, RANKED_DRAW_COUNT, THINNING, BIN_COUNT = 12, 19, 5, 5
LINEAR_PRIORS = {"prior_scale": 1.0, "intercept_prior": (0, 2), "noise_prior": (4, 1)}


def simulate_coin(rng, fitted_alpha=2):
    """Return a fitted `BetaBernoulli` and its true parameters, like each function below."""
    rate = rng.beta(2, 3)
    return bm.BetaBernoulli(fitted_alpha, 3).fit(rng.random(ROW_COUNT) < rate), {"rate": rate}


def simulate_event_rate(rng):
    """Simulate `GammaPoisson` with unequal exposures."""
    rate, exposure = rng.gamma(0.8, 1 / 2), rng.uniform(0.1, 1, ROW_COUNT)
    model = bm.GammaPoisson(0.8, 2, dispersion=1)
    model.fit(rng.poisson(rate * exposure), exposure=exposure)
    return model, {"rate": rate}


def simulate_normal_mean(rng):
    """Simulate `NormalMean`, whose prior is that of three rows with a mean of 1 and an sd of 2."""
    variance = stats.invgamma.rvs(1 + 3 / 2, scale=3 * 2**2 / 2, random_state=rng)
    mean = rng.normal(1, np.sqrt(variance / 3))
    model = bm.NormalMean((1, 2, 3)).fit(rng.normal(mean, np.sqrt(variance), ROW_COUNT))
    return model, {"mean": mean, "variance": variance}


def fit_additive_model(rng, model, coef, noise):
    """Fit `model` to rows with the coefficients `coef` and the standardized `noise`."""
    X, intercept, sigma = rng.normal(1, 1, (ROW_COUNT, 2)), rng.normal(0, 2), abs(rng.standard_t(4))
    model.fit(X, intercept + X @ coef + sigma * noise)
    return model, {"intercept": intercept, "coef": coef[0], "sigma": sigma}


def simulate_linear(rng):
    """Simulate `LinearRegression`."""
    return fit_additive_model(
        rng, bm.LinearRegression(**LINEAR_PRIORS), rng.normal(size=2), rng.normal(size=ROW_COUNT)
    )


def create_sampled_model(model, *arguments):
    """Create a model whose `fit` takes few draws, since those are not the ones ranked."""
    return model(*arguments, **LINEAR_PRIORS, draws=4, chains=1, random_state=0)


def simulate_lasso(rng):
    """Simulate `LassoRegression`."""
    return fit_additive_model(
        rng,
        create_sampled_model(bm.LassoRegression),
        rng.laplace(size=2),
        rng.normal(size=ROW_COUNT),
    )


def simulate_student_t_noise(rng):
    """Simulate `RobustRegression` with Student-t noise."""
    return fit_additive_model(
        rng,
        create_sampled_model(bm.RobustRegression, "student_t"),
        rng.normal(size=2),
        rng.standard_t(4, ROW_COUNT),
    )


def simulate_laplace_noise(rng):
    """Simulate `RobustRegression` with Laplace noise."""
    return fit_additive_model(
        rng,
        create_sampled_model(bm.RobustRegression, "laplace"),
        rng.normal(size=2),
        rng.laplace(size=ROW_COUNT),
    )


def simulate_multilevel(rng, has_slopes=False):
    """Simulate `MultilevelRegression` on five groups, one of them of a single row."""
    group, x = np.repeat(np.arange(5), [1, 2, 2, 3, 4]), rng.normal(1, 1, ROW_COUNT)
    intercept, coef, sigma = rng.normal(0, 2), rng.normal(), abs(rng.standard_t(4))
    sds, correlation = abs(rng.standard_t(4, 2)) * [1, has_slopes], 2 * rng.beta(2, 2) - 1
    effects = sds * rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 5)
    y = (
        intercept
        + effects[group, 0]
        + (coef + effects[group, 1]) * x
        + rng.normal(0, sigma, ROW_COUNT)
    )
    formula = "y ~ x + (1 + x | group)" if has_slopes else "y ~ x + (1 | group)"
    model = bm.MultilevelRegression(formula=formula, group_prior=(4, 1), **LINEAR_PRIORS)
    truth = {"intercept": intercept, "coef": coef, "sigma": sigma}
    truth |= {"group_sd": sds[0], "group_effect": effects[0, 0]}
    if has_slopes:
        truth |= {("group_sd", 1): sds[1], ("group_effect", 9): effects[4, 1]}
        truth["group_correlation"] = correlation
    return model.fit(pd.DataFrame({"x": x, "y": y, "group": group})), truth


def simulate_varying_slopes(rng):
    """Simulate `MultilevelRegression` with correlated intercepts and slopes."""
    return simulate_multilevel(rng, has_slopes=True)


def simulate_group_terms(rng, model, draw_outcomes):
    """Simulate correlated intercepts and slopes of five groups, crossed with three others."""
    a, b = np.repeat(np.arange(5), [1, 3, 4, 6, 10]), np.arange(24) % 3
    x, intercept, coef = rng.normal(0.5, 1, 24), rng.normal(), rng.normal()
    sds, correlation = 0.6 * abs(rng.standard_t(8, 3)), 2 * rng.beta(2, 2) - 1
    effects = sds[:2] * rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 5)
    eta = intercept + effects[a, 0] + (coef + effects[a, 1]) * x + rng.normal(0, sds[2], 3)[b]
    priors = {"prior_scale": 1.0, "intercept_prior": (0, 1), "group_prior": (8, 0.6)}
    model.set_params(formula="y ~ x + (1 + x | a) + (1 | b)", **priors)
    y, keywords, truth = draw_outcomes(eta)
    truth |= {"intercept": intercept, "coef": coef, "group_correlation": correlation}
    truth |= {("group_sd", index): sd for index, sd in enumerate(sds)}
    truth |= {("group_effect", 0): effects[0, 0], ("group_effect", 9): effects[4, 1]}
    return model.fit({"y": y, "x": x, "a": a, "b": b}, **keywords), truth


def simulate_crossed_groups(rng):
    """Simulate `MultilevelRegression` with two group terms."""
    sigma, model = abs(rng.standard_t(4)), bm.MultilevelRegression(noise_prior=(4, 1))
    return simulate_group_terms(
        rng, model, lambda eta: (rng.normal(eta, sigma), {}, {"sigma": sigma})
    )


def simulate_grouped_successes(rng):
    """Simulate `LogisticRegression` with two group terms."""
    return simulate_group_terms(
        rng,
        bm.LogisticRegression("binomial"),
        lambda eta: (rng.binomial(3, special.expit(eta)), {"trials": 3}, {}),
    )


def simulate_glm(rng, model, row_count):
    """Simulate a generalized linear model; few rows give skewed posteriors and separation."""
    X, intercept, coef = rng.normal(0.5, 1, (row_count, 2)), rng.normal(0, 1), rng.normal(0, 1.5, 2)
    eta, truth = intercept + X @ coef, {"intercept": intercept, "coef": coef[0]}
    model.set_params(prior_scale=1.5, intercept_prior=(0, 1))
    if isinstance(model, bm.LogisticRegression):
        return model.fit(
            X, rng.random(row_count) < special.expit(eta), classes=[False, True]
        ), truth
    if isinstance(model, bm.GammaRegression):
        shape = truth["shape"] = rng.lognormal(np.log(4), 1)
        model.set_params(shape_prior=(4, 1))  # a smaller shape's amounts can underflow to 0
        return model.fit(X, rng.gamma(shape, np.exp(eta) / shape)), truth
    exposure = rng.uniform(0.5, 2, row_count)
    mean = exposure * np.exp(eta)
    if model.noise == "negative_binomial":
        dispersion = truth["dispersion"] = rng.lognormal(np.log(0.5), 2)
        mean *= rng.gamma(1 / dispersion, dispersion, row_count)
    return model.fit(X, rng.poisson(mean), exposure=exposure), truth


def simulate_logistic(rng):
    """Simulate `LogisticRegression`."""
    return simulate_glm(rng, bm.LogisticRegression(), rng.choice([4, ROW_COUNT, 100]))


def simulate_poisson(rng):
    """Simulate `CountRegression` with Poisson noise."""
    return simulate_glm(rng, bm.CountRegression("poisson"), rng.choice([4, ROW_COUNT, 100]))


def simulate_negative_binomial(rng):
    """Simulate `CountRegression` with negative binomial noise."""
    return simulate_glm(rng, bm.CountRegression(), rng.choice([4, ROW_COUNT, 100]))


def simulate_gamma(rng):
    """Simulate `GammaRegression`."""
    return simulate_glm(rng, bm.GammaRegression(), rng.choice([4, ROW_COUNT, 100]))


def simulate_naive_bayes(rng):
    """Simulate `NaiveBayes` with a column of each kind, which covers the one-kind classifiers."""
    class_prob, flag_prob = rng.dirichlet([1, 1]), rng.beta(1, 1, 2)
    level_prob, word_prob = rng.dirichlet([1, 1, 1], 2), rng.dirichlet([1, 1], 2)
    variance = stats.invgamma.rvs(1.5, scale=2**2 / 2, size=2, random_state=rng)
    mean = rng.normal(0, 10 * np.sqrt(variance))
    y = rng.choice(2, ROW_COUNT, p=class_prob)
    X = pd.DataFrame(rng.multinomial(4, word_prob[y]), columns=["cat", "dog"]).assign(
        level=pd.Categorical(rng.multinomial(1, level_prob[y]).argmax(axis=1), range(3)),
        flag=rng.random(ROW_COUNT) < flag_prob[y],
        number=rng.normal(mean[y], np.sqrt(variance[y])),
    )
    model = bm.NaiveBayes(kinds={"cat": "multinomial", "dog": "multinomial"}, gaussian_prior=(0, 2))
    return model.partial_fit(X, y, classes=[0, 1]), {
        "class_prob": class_prob[0],
        "level_prob": level_prob[0, 0],
        "flag_prob": flag_prob[0],
        "word_prob": word_prob[0, 0],
        "feature_mean": mean[0],
        "feature_variance": variance[0],
    }


def simulate_numeric_kinds(rng):
    """Simulate `NaiveBayes` with a binned column and a lognormal one that has zeros.

    Signs and bins exist only once they are seen, so a data set that lacks one is drawn again.
    Selecting on the data leaves each posterior as it is.
    """
    while True:
        class_prob, zero_prob = rng.dirichlet([1, 1]), rng.beta(1, 1, 2)
        bin_prob = rng.dirichlet([1, 1, 1], 2)
        variance = stats.invgamma.rvs(1.5, scale=0.5**2 / 2, size=2, random_state=rng)
        mean = rng.normal(0, 10 * np.sqrt(variance))
        y = rng.choice(2, ROW_COUNT, p=class_prob)
        is_zero, count = rng.random(ROW_COUNT) < zero_prob[y], rng.multinomial(1, bin_prob[y])
        if 0 < is_zero.sum() < ROW_COUNT and count.sum(axis=0).min() >= 2:
            break
    amount = ~is_zero * rng.lognormal(mean[y], np.sqrt(variance[y]))
    X = pd.DataFrame({"amount": amount, "count": count.argmax(axis=1)})
    model = bm.NaiveBayes(kinds={"amount": "lognormal", "count": "binned"}, gaussian_prior=(0, 0.5))
    return model.partial_fit(X, y, classes=[0, 1]), {
        ("level_prob", 0): zero_prob[0],
        ("level_prob", 2): bin_prob[0, 0],
        "feature_mean": mean[0],
        "feature_variance": variance[0],
    }


def simulate_finite_hypotheses(rng):
    """Simulate `FiniteHypotheses`."""
    table, prior = np.array([[0.5, 0.3, 0.2], [0.3, 0.3, 0.4], [0.1, 0.6, 0.3]]), [0.5, 0.3, 0.2]
    true = rng.choice(3, p=prior)
    return bm.FiniteHypotheses(table, prior).fit(rng.choice(3, 4, p=table[true])), {
        "hypothesis": true
    }


def simulate_number_game(rng):
    """Simulate `NumberGame`."""
    concepts = {"all": range(1, 13), "even": range(2, 13, 2), "small": range(1, 5)}
    true = rng.integers(3)
    return bm.NumberGame(concepts, 12).fit(rng.choice(list(concepts.values())[true], 2)), {
        "hypothesis": true
    }


def simulate_hierarchical(rng):
    """Simulate `HierarchicalBetaBernoulli`."""
    log_odds, log_concentration = rng.logistic(-1, 0.3), rng.logistic(2, 0.3)
    rates = rng.beta(*np.exp(log_concentration) * special.expit([log_odds, -log_odds]), 6)
    model = bm.HierarchicalBetaBernoulli(log_odds_prior=(-1, 0.3), log_concentration_prior=(2, 0.3))
    model.fit_counts(pd.Series(rng.binomial(20, rates)), 20)
    return model, {"log_odds": log_odds, "log_concentration": log_concentration, "rate": rates[0]}


WITH_REFERENCE_POSTERIOR = [
    simulate_coin,
    simulate_event_rate,
    simulate_normal_mean,
    simulate_linear,
    simulate_logistic,
    simulate_poisson,
    simulate_negative_binomial,
    simulate_gamma,
    simulate_multilevel,
    simulate_varying_slopes,
    simulate_naive_bayes,
    simulate_numeric_kinds,
    simulate_finite_hypotheses,
    simulate_number_game,
    simulate_hierarchical,
]
RUNS = [(simulate, method) for simulate in WITH_REFERENCE_POSTERIOR for method in ("exact", "nuts")]
RUNS += [
    (simulate, "nuts")
    for simulate in (simulate_lasso, simulate_student_t_noise, simulate_laplace_noise)
]


SLOW_RUNS = [
    (simulate, method)
    for simulate in (simulate_crossed_groups, simulate_grouped_successes)
    for method in ("exact", "nuts")
]
"""The runs that take too long for the tests, and get a twentieth of the simulations."""


def simulate_wrong_prior(rng):
    """Fit under Beta(6, 3), although the rates come from Beta(2, 3)."""
    return simulate_coin(rng, fitted_alpha=6)


def compute_uniformity_p_value(simulate, method, simulation_count):
    """Return the smallest chi-squared p-value of the ranks, times the number of parameters."""
    rng, ranks = np.random.default_rng(0), []
    for _ in range(simulation_count):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The draws may not represent")  # short chains
            warnings.filterwarnings("ignore", "The prior and the data conflict")
            model, truth = simulate(rng)
            draws = model.sample(
                RANKED_DRAW_COUNT * THINNING, chains=1, method=method, random_seed=rng
            )["posterior"]
        entries = [key if isinstance(key, tuple) else (key, 0) for key in truth]
        thinned_draws = np.array(
            [draws[name].values.reshape(RANKED_DRAW_COUNT, -1)[:, i] for name, i in entries]
        )
        true = np.array(list(truth.values()))[:, None]
        ranks.append(
            (thinned_draws < true).sum(axis=1)
            + rng.integers((thinned_draws == true).sum(axis=1) + 1)
        )
    bins = np.array(ranks).T * BIN_COUNT // (RANKED_DRAW_COUNT + 1)
    return min(
        1,
        len(bins) * min(stats.chisquare(np.bincount(b, minlength=BIN_COUNT)).pvalue for b in bins),
    )


if __name__ == "__main__":
    simulation_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    for simulate, method in [
        *RUNS,
        *itertools.product(calibration_families.SIMULATIONS, ("exact", "nuts")),
        *SLOW_RUNS,
        (simulate_wrong_prior, "exact"),
        (simulate_wrong_prior, "nuts"),
    ]:
        count = simulation_count // 20 if (simulate, method) in SLOW_RUNS else simulation_count
        print(
            f"{simulate.__name__:27} {method:6}",
            f"p = {compute_uniformity_p_value(simulate, method, count):.2g}",
        )
