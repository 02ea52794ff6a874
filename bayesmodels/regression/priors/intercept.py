"""The default prior of a generalized linear model that has only an intercept."""

import numpy as np

from bayesmodels.regression.families.base import Family, Outcomes
from bayesmodels.regression.priors.densities import LogNormalPrior, Prior
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.weights import Centering

_INTERCEPT_SD = 10.0
_ZERO_INTERCEPT_SD = 2.5  # a wider tail towards no zero inflation would hold most of the mass


def create_intercept_prior(settings: Settings, outcomes: Outcomes, family: Family) -> GlmPrior:
    """Return the default prior of the intercept, and that of each auxiliary parameter."""
    parameters = {
        name: LogNormalPrior(*settings[f"{name.partition('[')[0]}_prior"])
        for name in family.parameter_names
    }
    mean, scale = np.array([[family.estimate_intercept(outcomes)], [_INTERCEPT_SD]])
    return GlmPrior(Centering(np.zeros(0)), mean, scale, parameters=parameters, family=family)


def create_zero_intercept_prior(outcomes: Outcomes) -> Prior:
    """Return the default prior of a zero part's intercept, about the log odds that y is 0."""
    zero_count = outcomes.weights @ (outcomes.y == 0)
    log_odds = np.log((zero_count + 0.5) / (outcomes.weights.sum() - zero_count + 0.5))
    return Prior(Centering(np.zeros(0)), np.array([log_odds]), np.array([_ZERO_INTERCEPT_SD]))
