"""The simulations that calibrate the outcome families with several predictors or parameters.

Each function returns a fitted model and its true parameters. A data set that the model refuses, or
fits by another family, is drawn again: selecting on the data leaves each posterior as it is.
"""

import numpy as np

import bayesmodels as bm
from examples.validation import family_likelihoods as likelihoods

ROW_COUNTS = (8, 30, 100)
PRIORS = {"prior_scale": 1.0, "intercept_prior": (0, 1)}
ZERO_PRIORS = {"zero_formula": "~ .", "zero_prior_scale": 1.0, "zero_intercept_prior": (0, 1)}
PARAMETER_PRIOR = (0.7, 0.5)


def draw_predictors(rng, mixing=((1,),)):
    """Draw a column, and weights of shape (predictors, 2) that are `mixing` times normals."""
    X = rng.normal(0.5, 1, (rng.choice(ROW_COUNTS), 1))
    weights = mixing @ rng.normal(size=(np.shape(mixing)[1], 2))
    return X, weights, weights[:, :1] + weights[:, 1:] * X.T


def draw_parameters(rng, count):
    """Draw positive parameters from the lognormal `PARAMETER_PRIOR`."""
    return rng.lognormal(np.log(PARAMETER_PRIOR[0]), PARAMETER_PRIOR[1], count)


def simulate_ordinal(rng):
    """Simulate `OrdinalRegression` with four classes, of which few rows leave some empty."""
    (X, [(intercept, coef)], predictors), gaps = draw_predictors(rng), draw_parameters(rng, 2)
    y = likelihoods.Ordinal(4).draw(predictors, gaps, rng)
    model = bm.OrdinalRegression(**PRIORS, gap_prior=PARAMETER_PRIOR).fit(X, y, classes=range(4))
    return model, {"coef": coef, "threshold": -intercept, ("threshold", 2): gaps.sum() - intercept}


def simulate_multiclass(rng):
    """Simulate `LogisticRegression` with three classes, whose weights are independent."""
    X, weights, predictors = draw_predictors(rng, np.array([[-1, 0, 1], [-1, 1, 0]]) / np.sqrt(2))
    y = likelihoods.Multinomial(3).draw(predictors, (), rng)
    model = bm.LogisticRegression(**PRIORS).fit(X, y, classes=range(3))
    return model, {"intercept": weights[1, 0], "coef": weights[1, 1], ("coef", 1): weights[0, 1]}


def simulate_beta_binomial(rng):
    """Simulate `LogisticRegression` with unequal trials."""
    (X, [(intercept, coef)], predictors), dispersion = draw_predictors(rng), draw_parameters(rng, 1)
    trials = rng.integers(1, 20, len(X))
    y = likelihoods.BetaBinomial().draw(predictors, dispersion, rng, trials)
    model = bm.LogisticRegression("beta_binomial", **PRIORS, dispersion_prior=PARAMETER_PRIOR)
    truth = {"intercept": intercept, "coef": coef, "dispersion": dispersion.item()}
    return model.fit(X, y, trials=trials), truth


def simulate_zeros(rng, model, base, parameter_name=None):
    """Simulate zero inflation or a hurdle on the distribution `base`."""
    while True:
        X, weights, predictors = draw_predictors(rng, np.eye(2))
        parameters = draw_parameters(rng, base.parameter_count)
        dispersions = 1 / parameters if parameter_name == "shape" else parameters
        if (y := likelihoods.WithZeros(base).draw(predictors, dispersions, rng)).any():
            break
    names = ["intercept", "coef", "zero_intercept", "zero_coef"]
    truth = dict(zip(names, weights.flat, strict=True))
    if parameter_name:
        truth[parameter_name] = parameters.item()
        model.set_params(**{f"{parameter_name}_prior": PARAMETER_PRIOR})
    return model.set_params(**PRIORS, **ZERO_PRIORS).fit(X, y), truth


def simulate_inflated_poisson(rng):
    """Simulate `CountRegression` with Poisson noise and zero inflation."""
    return simulate_zeros(rng, bm.CountRegression("poisson"), likelihoods.Counts(0))


def simulate_inflated_counts(rng):
    """Simulate `CountRegression` with negative binomial noise and zero inflation."""
    return simulate_zeros(rng, bm.CountRegression(), likelihoods.Counts(1), "dispersion")


def simulate_gamma_hurdle(rng):
    """Simulate `GammaRegression` with zeros."""
    return simulate_zeros(rng, bm.GammaRegression(), likelihoods.Gamma(), "shape")


def simulate_lognormal_hurdle(rng):
    """Simulate `LogNormalRegression` with zeros."""
    base = likelihoods.LogLinear("lognormal")
    return simulate_zeros(rng, bm.LogNormalRegression(), base, "sigma")


def draw_times(rng, name):
    """Draw a column, uncensored times and the true parameters."""
    distribution = likelihoods.LogLinear(name)
    X, [(intercept, coef)], predictors = draw_predictors(rng)
    sigmas = draw_parameters(rng, distribution.parameter_count)
    truth = {"intercept": intercept, "coef": coef} | dict(zip(["sigma"], sigmas, strict=False))
    return X, distribution.draw(predictors, sigmas, rng), truth


def simulate_lognormal(rng):
    """Simulate `LogNormalRegression` without zeros."""
    X, y, truth = draw_times(rng, "lognormal")
    return bm.LogNormalRegression(**PRIORS, sigma_prior=PARAMETER_PRIOR).fit(X, y), truth


def simulate_survival(rng, name):
    """Simulate `SurvivalRegression` with independent censoring times."""
    while True:
        X, times, truth = draw_times(rng, name)
        ends = rng.exponential(2, len(X))
        if (event := times <= ends).any():
            model = bm.SurvivalRegression(name, **PRIORS, sigma_prior=PARAMETER_PRIOR)
            return model.fit(X, np.minimum(times, ends), event=event), truth


def simulate_weibull_times(rng):
    """Simulate censored Weibull times."""
    return simulate_survival(rng, "weibull")


def simulate_lognormal_times(rng):
    """Simulate censored lognormal times."""
    return simulate_survival(rng, "lognormal")


def simulate_exponential_times(rng):
    """Simulate censored exponential times."""
    return simulate_survival(rng, "exponential")


SIMULATIONS = [
    simulate_ordinal,
    simulate_multiclass,
    simulate_beta_binomial,
    simulate_inflated_poisson,
    simulate_inflated_counts,
    simulate_lognormal,
    simulate_gamma_hurdle,
    simulate_lognormal_hurdle,
    simulate_weibull_times,
    simulate_lognormal_times,
    simulate_exponential_times,
]
