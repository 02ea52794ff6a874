"""A regression's posterior that is known through draws, for any family."""

import functools
from abc import abstractmethod
from typing import override

import numpy as np

from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.mixture import PredictiveMixture
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime.arrays import Array, Values


class DrawsPosterior(RegressionPosterior):
    """Summaries and predictions from the draws and the modes that a subclass finds."""

    def __init__(self, prior: Prior, family: Family) -> None:
        self.prior, self.family = prior, family
        self._draws: dict[str, Draws] = {}
        self._points: dict[str, Values] = {}

    @abstractmethod
    def find_draws(self) -> Draws:
        """Return the posterior draws. This is called once."""

    @abstractmethod
    def find_mode(self, kind: str) -> Values:
        """Return the variables at the "mle" or the "map". This is called once for each."""

    def get_draws(self, estimate: str = "bayes") -> Draws:
        """Return all the draws, or a point estimate as a single one."""
        if estimate not in self._draws:
            if estimate == "bayes":
                self._draws[estimate] = self.find_draws()
            else:
                point = self._get_point(estimate)
                weights = self.prior.to_weights(point)
                parameters = self.family.get_parameters(point)
                self._draws[estimate] = Draws(
                    weights[None], np.array([parameters]), self.prior.splits
                )
        return self._draws[estimate]

    @functools.cached_property
    def cached_draws(self) -> Values:
        """The draws of each variable."""
        draws = self.get_draws()
        parameters = draws.parameters.T[: len(self.family.parameter_names)]
        return self.prior.to_variables(draws.weights, list(parameters))

    def _get_point(self, kind: str) -> Values:
        if kind not in self._points:
            if kind == "mean":
                means = {name: draws.mean(axis=0) for name, draws in self.cached_draws.items()}
                self._points[kind] = means
            else:
                self._points[kind] = self.find_mode(kind)
        return self._points[kind]

    @override
    def compute_estimate(self, kind: str) -> Values:
        point = self._get_point(kind)
        names = self.family.get_dims(bool(self.prior.first_coef_index))
        return {name: np.asarray(point[name]) for name in names if name in point}

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return {name: Empirical(draws) for name, draws in self.cached_draws.items()}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        """Return the draws in a random order. They repeat only if `size` exceeds their number."""
        indices = np.resize(rng.permutation(len(self.get_draws().weights)), size)
        return {name: draws[indices] for name, draws in self.cached_draws.items()}

    @override
    def prepare(self, estimate: str) -> None:
        self.get_draws(estimate)

    @override
    def predict_distribution(self, block: Block, estimate: str) -> PredictiveMixture:
        designs = self.prior.build_designs(block)
        return PredictiveMixture(self.family, self.get_draws(estimate), designs, block.row_data)

    def compute_eta_quantiles(self, rows: Array, q: Array) -> Array:
        """Return quantiles of η, for rows that multiply the weights."""
        return self.get_draws().compute_quantiles(rows, q)

    @override
    def compute_mean_quantiles(self, block: Block, q: Array) -> Array:
        if not self.family.has_simple_mean:
            return self.predict_distribution(block, "bayes").compute_mean_quantiles(q)
        eta = self.compute_eta_quantiles(self.prior.centering.transform(block.design), q)
        return self.family.compute_mean(eta, (), block.row_data)
