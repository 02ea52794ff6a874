"""The posterior predictive probability of each class, on the log scale."""

import numpy as np

from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.runtime.arrays import Array

_MIN_ACCURATE_COMPLEMENT = 1e-6  # below it, 1 - p has lost too many digits


def predict_log_probabilities(posterior: RegressionPosterior, block: Block, estimate: str) -> Array:
    """Return the log probabilities of one trial, with the axes (row, class)."""
    block = Block(block.design, {k: v for k, v in block.row_data.items() if k != "trials"})
    probabilities = posterior.predict_mean(block, estimate)
    if not posterior.family.class_count:
        complement = 1 - probabilities
        probabilities = np.array(
            [complement * (complement > _MIN_ACCURATE_COMPLEMENT), probabilities]
        )
    with np.errstate(divide="ignore"):
        logs = np.log(probabilities)
    for index, is_lost in enumerate(probabilities == 0):
        if is_lost.any():
            predictive = posterior.predict_distribution(block.take(is_lost), estimate)
            logs[index, is_lost] = predictive.log_pdf(np.full(is_lost.sum(), index))
    return logs.T
