"""Predictive distributions of rows in fitted groups, in new ones, or in some of each."""

import functools
from typing import NamedTuple, override

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from bayesmodels.regression.families.base import Family, Parameters, RowData
from bayesmodels.regression.families.links import LOGIT
from bayesmodels.regression.prediction.mixture import PredictiveMixture
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime.arrays import Array

_PLUG_IN_COMPONENTS = 1024
_MAX_NODE_COUNT = 96
_MAX_LOG_ODDS = 700  # exp of it is finite
_MULTIVARIATE_NODE_COUNT = 128


@functools.cache
def _create_quadrature(count: int) -> tuple[Array, Array]:
    nodes, weights = hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@functools.cache
def _create_noise(count: int, width: int) -> Array:
    """Return whitened normal quantiles, of which any evenly spaced subset is stratified too.

    Their order is that of a Kronecker sequence, in the powers of a generalized golden ratio.
    """
    ratio = np.roots([1, *[0] * (width - 1), -1, -1]).real.max()
    sequence = np.outer(np.arange(count), ratio ** -np.arange(1.0, 1 + width)) % 1
    quantiles = special.ndtri((sequence.argsort(axis=0).argsort(axis=0) + 0.5) / count)
    return np.linalg.solve(np.linalg.cholesky(quantiles.T @ quantiles / count), quantiles.T).T


class _RowDraws(Draws):
    """Draws of linear predictors themselves, whose design is the identity matrix."""

    @functools.cached_property
    def predictors(self) -> list[Draws]:
        parts = np.split(self.weights, self.splits, axis=1)
        return [_RowDraws(part, self.parameters) for part in parts]

    @override
    def compute_variances(self, rows: Array) -> Array:
        return rows @ self.weights.var(axis=0)

    @override
    def compute_quantiles(self, rows: Array, q: Array) -> Array:
        return np.quantile(self.weights[:, rows.argmax(axis=1)], q, axis=0)


class Predictors(NamedTuple):
    """Draws at some rows.

    Attributes
    ----------
    eta
        η without the effects of new groups, with the axes (draw, row).
    variances
        The variance of those effects, likewise.
    others
        Any further linear predictors, likewise.
    auxiliary
        The auxiliary parameters, with the axes (draw, parameter).
    """

    eta: Array
    variances: Array
    others: list[Array]
    auxiliary: Array

    @property
    def parameters(self) -> Parameters:
        """The family's parameters, which broadcast against η."""
        return [*self.others, *self.auxiliary.T[..., None]]

    def shift(self, noise: Array) -> Predictors:
        """Add effects of the new groups, from standard normal values for each linear predictor."""
        eta, *others = (
            predictor + np.sqrt(self.variances) * noise[index] if index < len(noise) else predictor
            for index, predictor in enumerate([self.eta, *self.others])
        )
        return self._replace(eta=eta, others=others)

    def center_on_mean(self, family: Family) -> Predictors:
        """Under a log or an identity link, return the η of the new groups' mean outcome."""
        shifted = self.eta + family.link.uses_median * self.variances / 2
        return self._replace(eta=shifted, variances=0 * self.variances)

    @np.errstate(over="ignore")
    def _average_logistic(self, nodes: Array, weights: Array) -> Array:
        """Apply the quadrature. Rows that have the same variance share each node's exponential."""
        is_shared = (self.variances == self.variances[:, :1]).all()
        sds = np.sqrt(self.variances[:, :1] if is_shared else self.variances)
        odds = np.exp(-self.eta.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        total, terms = np.zeros(odds.shape), np.empty(odds.shape)
        for node, weight in zip(nodes, weights, strict=True):
            np.multiply(odds, np.exp(node * sds), out=terms)
            total += np.divide(weight, np.add(terms, 1, out=terms), out=terms)
        return total

    def compute_means(self, family: Family, row_data: RowData) -> Array:
        """Return the expected outcome at each draw, averaged over the effects of new groups."""
        if family.is_linear or family.link.uses_median or not self.variances.any():
            return family.compute_mean(self.center_on_mean(family).eta, self.parameters, row_data)
        # The error is about 1e-4 for a logistic curve, whose poles are π / sd from the axis.
        count = int(min(4 + 4 * np.quantile(self.variances.max(axis=1), 0.9), _MAX_NODE_COUNT))
        nodes, weights = _create_quadrature(count)
        if family.link is LOGIT and family.has_simple_mean:
            return family.get_size(row_data) * self._average_logistic(nodes, weights)
        if (width := family.mean_multipliers.size) > 1:
            nodes = _create_noise(_MULTIVARIATE_NODE_COUNT, width)
            weights = np.full(len(nodes), 1 / len(nodes))
        shifted = (self.shift(np.atleast_1d(node)) for node in nodes)
        means = (family.compute_mean(part.eta, part.parameters, row_data) for part in shifted)
        return functools.reduce(np.add, map(np.multiply, weights, means, strict=True))


class GroupMixture(PredictiveMixture):
    """Each component has one posterior draw, and one draw of the effects of any new groups."""

    def __init__(self, family: Family, predictors: Predictors, row_data: RowData) -> None:
        self._group_predictors, self._has_new_groups = predictors, predictors.variances.any()
        if self._has_new_groups:
            count = max(len(predictors.eta), _PLUG_IN_COMPONENTS)
            predictors = predictors.shift(
                _create_noise(count, family.mean_multipliers.size).T[..., None]
            )
        eta, _, others, auxiliary = predictors
        values = np.hstack(np.broadcast_arrays(eta, *others))
        splits = tuple(eta.shape[1] * np.arange(1, 1 + len(others)))
        draws = _RowDraws(
            values, np.broadcast_to(auxiliary, (len(eta), auxiliary.shape[1])), splits
        )
        super().__init__(family, draws, [np.eye(eta.shape[1])] * (1 + len(others)), row_data)

    @functools.cached_property
    def _population(self) -> GroupMixture:
        centered = self._group_predictors.center_on_mean(self._family)
        return GroupMixture(self._family, centered, self._row_data)

    @override
    def mean(self) -> Array:
        if self._has_new_groups and (self._family.is_linear or self._family.link.uses_median):
            return self._population.mean()
        return super().mean()

    @override
    def std(self) -> Array:
        if not (self._has_new_groups and self._family.link.uses_median):
            return super().std()
        # Add the variance among groups, at its posterior median, to the delta method's.
        variances, mean = np.median(self._group_predictors.variances, axis=0), self.mean()
        nodes, weights = _create_quadrature(_MAX_NODE_COUNT // 3)
        means = mean * np.exp(np.sqrt(variances) * nodes[:, None] - variances / 2)
        noise, average_noise = (
            self._family.compute_variance(value, self._typical_parameters, self._row_data)
            for value in (means, mean)
        )
        excess = weights @ noise - average_noise + mean**2 * np.expm1(variances)
        return np.sqrt(self._population.std() ** 2 + excess)
