"""PyMC's own distributions run on the compiled interpreter, with PyMC's density and gradient."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

from bayesmodels.engine.compiled.lowering import lower_problem
from bayesmodels.engine.numpy_backend import create_numpy_function
from bayesmodels.engine.problem import Problem, Reparameterization
from tests.engine.helpers import run_program

PREDICTOR = np.random.default_rng(0).normal(size=8)
COUNTS = np.array([0, 1, 2, 1, 0, 2, 3, 0.0])
AMOUNTS = COUNTS + 0.5


def get_censored_parameters(distribution):
    return {"dist": distribution, "lower": 0.5, "upper": 2.5}


def get_gamma_parameters(eta, theta):
    return {"alpha": pt.exp(theta[0]), "beta": pt.exp(theta[0] - eta)}


# The response, and the parameters as a function of the linear predictor and of a 3-vector.
LIKELIHOODS = {
    "Bernoulli": (COUNTS % 2, lambda eta, theta: {"logit_p": eta}),
    "Binomial": (COUNTS, lambda eta, theta: {"n": 5, "logit_p": eta}),
    "BetaBinomial": (
        COUNTS,
        lambda eta, theta: {"n": 5, "alpha": pt.exp(eta), "beta": pt.exp(theta[0])},
    ),
    "Poisson": (COUNTS, lambda eta, theta: {"mu": pt.exp(eta)}),
    "NegativeBinomial": (COUNTS, lambda eta, theta: {"mu": pt.exp(eta), "alpha": pt.exp(theta[0])}),
    "Gamma": (AMOUNTS, get_gamma_parameters),
    "LogNormal": (AMOUNTS, lambda eta, theta: {"mu": eta, "sigma": pt.exp(theta[0])}),
    "Weibull": (AMOUNTS, lambda eta, theta: {"alpha": pt.exp(theta[0]), "beta": pt.exp(eta)}),
    "StudentT": (AMOUNTS, lambda eta, theta: {"nu": pt.exp(theta[0]), "mu": eta}),
    "Laplace": (AMOUNTS, lambda eta, theta: {"mu": eta, "b": pt.exp(theta[0])}),
    "Categorical": (COUNTS % 3, lambda eta, theta: {"logit_p": eta[:, None] * theta}),
    "OrderedLogistic": (
        COUNTS,
        lambda eta, theta: {"eta": eta, "cutpoints": transforms.ordered.backward(theta)},
    ),
    "OrderedProbit": (
        COUNTS,
        lambda eta, theta: {"eta": eta, "cutpoints": transforms.ordered.backward(theta)},
    ),
    "ZeroInflatedPoisson": (COUNTS, lambda eta, theta: {"psi": pt.sigmoid(eta), "mu": pt.exp(eta)}),
    "ZeroInflatedNegativeBinomial": (
        COUNTS,
        lambda eta, theta: {"psi": pt.sigmoid(eta), "mu": pt.exp(eta), "alpha": pt.exp(theta[0])},
    ),
    "HurdleGamma": (
        COUNTS,
        lambda eta, theta: {"psi": pt.sigmoid(eta), **get_gamma_parameters(eta, theta)},
    ),
    "HurdleLogNormal": (
        COUNTS,
        lambda eta, theta: {"psi": pt.sigmoid(eta), "mu": eta, "sigma": pt.exp(theta[0])},
    ),
    "Censored Normal": (
        AMOUNTS.clip(0.5, 2.5),
        lambda eta, theta: get_censored_parameters(pm.Normal.dist(eta, pt.exp(theta[0]))),
    ),
    "Censored LogNormal": (
        AMOUNTS.clip(0.5, 2.5),
        lambda eta, theta: get_censored_parameters(pm.LogNormal.dist(eta, pt.exp(theta[0]))),
    ),
    "Censored Weibull": (
        AMOUNTS.clip(0.5, 2.5),
        lambda eta, theta: get_censored_parameters(pm.Weibull.dist(pt.exp(theta[0]), pt.exp(eta))),
    ),
}


def assert_matches_pymc(problem):
    """Compare with the model on concrete data, whose one value variable is the position."""
    with pm.Model() as model:
        problem.declare(problem.data)
    reference = create_numpy_function(model.value_vars, [model.logp(), model.dlogp()])
    program = lower_problem(problem).density
    for position in np.random.default_rng(1).normal(size=(3, problem.size)) / 2:
        expected_value, expected_gradient = reference(position)
        value, gradient = np.empty(1), np.empty(problem.size)
        assert run_program(program, position, gradient, value) == 0
        assert value[0] == pytest.approx(expected_value, rel=1e-10)
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_observed_distribution_matches_pymc(name):
    response, get_parameters = LIKELIHOODS[name]

    def declare(data):
        x = pm.Normal("x", shape=5)
        parameters = get_parameters(x[0] + x[1] * data[0], x[2:])
        getattr(pm, name.split()[0])("y", **parameters, observed=data[1])

    def reparameterize(position, _):
        return Reparameterization({"x": position}, 0.0)

    assert_matches_pymc(Problem(declare, reparameterize, (PREDICTOR, response), 5, 8))


def test_lkj_prior_of_a_multivariate_normal_matches_pymc():
    def declare(data):
        factor, _, _ = pm.LKJCholeskyCov("packed", n=3, eta=2.0, sd_dist=pm.HalfNormal.dist(1.0))
        pm.MvNormal("y", chol=factor, observed=data[0])

    def reparameterize(position, _):
        transform = transforms.CholeskyCovPacked(3)
        return Reparameterization(
            {"packed": transform.backward(position)}, transform.log_jac_det(position)
        )

    observations = np.random.default_rng(0).normal(size=(5, 3))
    assert_matches_pymc(Problem(declare, reparameterize, (observations,), 6, 5))
