"""What the regressions without a reference posterior share: the draws of NUTS are their fit."""

import copy
import dataclasses
from collections.abc import Callable

import numpy as np

from bayesmodels.core import settings
from bayesmodels.regression.estimator import Regression
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.prediction.sampled import SampledPosterior, pack_draws
from bayesmodels.regression.priors.linear import RegressionPrior
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.statistics.linear import SampledStatistics
from bayesmodels.runtime.arrays import Values

_MIN_DRAW_COUNT = 4  # R-hat and the ESS need that many


def validate_sampler_settings(values: Settings) -> None:
    """Raise if `draws` or `chains` is invalid."""
    settings.validate_integer(values["draws"], "draws", _MIN_DRAW_COUNT)
    settings.validate_integer(values["chains"], "chains")


def attach_draws(
    model: Regression[SampledStatistics], statistics: SampledStatistics
) -> SampledStatistics:
    """Run NUTS on a copy of the model, so that a failure leaves the model unchanged."""
    model, values = copy.copy(model)._set_fit(statistics), model.get_params()
    rng = np.random.default_rng(values["random_state"])
    chains = model._run_nuts(values["draws"], values["chains"], rng)
    return dataclasses.replace(
        statistics, draws=pack_draws(chains.values, model._prior, model._family)
    )


def create_sampled_posterior[M: Regression[SampledStatistics]](
    model: M, find_mle: Callable[[M], Values]
) -> SampledPosterior:
    """Return the posterior of the fitted draws. Its modes are found when they are first needed."""
    model, table = copy.copy(model), model._fit.statistics.draws  # unaffected by a later fit
    table = np.zeros((0, 0)) if table is None else table  # before any data, for `sample_prior`

    def find_mode(kind: str) -> Values:
        return find_mle(model) if kind == "mle" else model._declaration.find_map()

    return SampledPosterior(model._prior, model._family, table, find_mode)


def require_proper(system: LeastSquares, prior: RegressionPrior) -> None:
    """Raise for flat priors that leave the Gaussian model improper, and with it the others."""
    if not prior.is_proper:
        LinearPosterior(system, prior).prepare("bayes")
