"""A regression's predictive distribution of observed rows at single draws, for `diagnose_fit`."""

import numpy as np

from bayesmodels.diagnosis.predictions import Predictions
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.runtime.arrays import Array, Values


@np.errstate(over="ignore", divide="ignore")
def predict_outcomes(
    posterior: RegressionPosterior,
    block: Block,
    y: Array,
    draws: Values,
    rng: np.random.Generator,
    *,
    has_classes: bool,
) -> Predictions:
    """Evaluate the family at each draw and row. With `has_classes`, y holds class indices."""
    family, row_data = posterior.family, block.row_data
    eta, *parameters = posterior.compute_predictors(block, draws, rng)
    parameters += [value.reshape(-1, 1) for value in family.get_parameters(draws)]
    if has_classes:
        means = family.compute_mean(eta, parameters, row_data)
        return Predictions.from_classes(
            y, means if family.class_count else np.array([1 - means, means])
        )
    logs = family.compute_log_likelihood(y, eta, parameters, row_data)
    cdf = family.compute_cdf(y, eta, parameters, row_data)
    masses = np.exp(logs) if family.is_discrete else 0
    # 0 is the smallest value of any family that can give it a positive probability.
    is_minimum = (y == 0) & (family.is_discrete or family.has_zero_part)
    lower = np.where(is_minimum, 0, np.maximum(cdf - masses, 0))
    upper = np.where(row_data.get("event", True), cdf, 1)
    replicates = family.draw_outcomes(eta, parameters, row_data, rng)
    return Predictions(y, lower, upper, eta, logs, replicates)
