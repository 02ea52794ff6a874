"""Bayes' rule over a table of hypotheses by outcomes."""

import numpy as np

from bayesmodels.hypotheses.estimator import HypothesisModel
from bayesmodels.hypotheses.inputs import (
    LikelihoodTable,
    find_outcome_indices,
    read_likelihood,
    read_prior,
)
from bayesmodels.hypotheses.priors import HypothesisSpace
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate, PriorSetting, VectorLike
from bayesmodels.tables.rows import Rows


class FiniteHypotheses(HypothesisModel):
    """Bayes' rule over a table of hypotheses by outcomes.

    The model is::

        hypothesis ~ Categorical(prior)
        example ~ Categorical(likelihood[hypothesis])

    Parameters
    ----------
    likelihood : DataFrame, array-like or mapping
        The probability of each outcome (a column) under each hypothesis (a row), or a mapping
        {hypothesis: {outcome: probability}}. If a row sums to less than 1, the remainder is the
        probability of unlisted outcomes.
    prior : mapping or array-like, optional
        Weights by name or in row order, which need not sum to 1. By default, uniform.

    Attributes
    ----------
    prior_, posterior_ : pandas.Series
        The probability of each hypothesis, by name.
    log_likelihood_ : pandas.Series
        The log likelihood of each hypothesis, by name.
    log_evidence_ : float
        The log marginal likelihood of the examples.

    References
    ----------
    Murphy, K. P. (2012). Machine Learning: A Probabilistic Perspective, section 3.2. MIT Press.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> test = {"ill": {"positive": 0.9}, "well": {"positive": 0.05}}
    >>> model = bm.FiniteHypotheses(test, prior={"ill": 1, "well": 999}).fit(["positive"])
    >>> model.posterior_.round(3).to_dict()
    {'ill': 0.018, 'well': 0.982}
    """

    def __init__(self, likelihood: LikelihoodTable, prior: PriorSetting | None = None) -> None:
        self.likelihood = likelihood
        self.prior = prior

    def _read_space(self) -> HypothesisSpace:
        names, outcomes, table = read_likelihood(self.likelihood)
        prior = read_prior(self.prior, names)
        return HypothesisSpace(names, outcomes, table, np.ones(len(names)), prior)

    def _find_outcome_indices(self, rows: Rows, space: HypothesisSpace) -> Array:
        return find_outcome_indices(rows, space.outcomes)

    def predict_proba(
        self, outcomes: VectorLike | None = None, *, estimate: Estimate = "bayes"
    ) -> Array:
        """Compute the probability that the next example is each of `outcomes`.

        Parameters
        ----------
        outcomes : array-like, optional
            By default, all outcomes of `likelihood`.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (outcomes,)
            The probabilities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> coins = {"fair": {"H": 0.5, "T": 0.5}, "two-headed": {"H": 1.0}}
        >>> bm.FiniteHypotheses(coins).fit(["H"]).predict_proba(["H"]).round(2)
        array([0.83])
        """
        probabilities = self.predictive(estimate=estimate).to_numpy(copy=True)
        return probabilities[self._read_query_indices(outcomes, "outcomes")]
