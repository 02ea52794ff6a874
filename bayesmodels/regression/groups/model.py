"""A regression with group terms, and the normal approximation of its likelihood in η.

A point holds the fixed weights of η, then the family's other parameters, as in `laplace`. The
hyperparameters are those other parameters, then the coordinates of the effects' covariance.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.distributions.standard import NORMAL
from bayesmodels.distributions.triangular import invert_factor, update_square_factor
from bayesmodels.regression.groups.covariance import CovariancePrior
from bayesmodels.regression.groups.design import GroupDesign, multiply_roots, multiply_rows
from bayesmodels.regression.groups.system import Factor, System
from bayesmodels.regression.laplace.likelihood import Likelihood, compute_gram_root
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import map_blocks

_DIFFERENCE_STEP = 2.0**-9


@dataclasses.dataclass(frozen=True)
class GroupModel:
    """The rows and the priors. The columns of `design` are measured from the prior's origin."""

    likelihood: Likelihood
    design: GroupDesign
    prior: Prior
    covariance: CovariancePrior

    @property
    def predictor_count(self) -> int:
        """The number of linear predictors in η."""
        return self.design.groupings[0].predictor_count

    @functools.cached_property
    def fixed(self) -> Array:
        """X, the design matrix of the fixed weights of η."""
        design, count = self.likelihood.design, self.predictor_count
        return design if count == 1 else np.kron(np.eye(count, dtype=design.dtype), design)

    @property
    def weight_count(self) -> int:
        """The number of fixed weights of η."""
        return self.fixed.shape[1]

    @functools.cached_property
    def units(self) -> Array:
        """For each of the other parameters, the largest change in its predictor per unit."""
        return self.likelihood.units[self.weight_count - self.prior.mean.size :]

    @functools.cached_property
    def weight_moments(self) -> tuple[Array, Array]:
        """The prior mean and sd of the weights of all linear predictors."""
        means, sds = zip(*((p.mean, p.scale) for p in self.prior.predictors), strict=True)
        return np.concatenate(means), np.concatenate(sds)

    def compute_log_prior(self, points: Array, *, jacobian: bool) -> Array:
        """Return the log prior density of the points, or else of the variables at them."""
        mean, sd = self.weight_moments
        offsets, is_proper = points[:, : mean.size] - mean, sd < np.inf
        total = NORMAL.compute_scaled_log_pdf(offsets[:, is_proper], sd[is_proper]).sum(axis=1)
        logs = points[:, mean.size :].T
        for prior, log in zip(self.prior.parameters.values(), logs, strict=True):
            total += prior.log_pdf(np.exp(log)) + jacobian * log
        return total

    def compute_eta(self, points: Array, roots: Array, standardized: Array) -> Array:
        """Return η with the axes (draw, row)."""
        return self.add_effects(points, multiply_roots(self.design.groupings, roots, standardized))

    def add_effects(self, points: Array, effects: Array) -> Array:
        """Return η from the effects themselves."""
        eta = (self.design.matrix @ effects.T).T
        eta += (self.fixed @ points[:, : self.weight_count].T).T
        return eta

    def split_eta(self, points: Array, eta: Array) -> tuple[Array, list[Array]]:
        """Return the first linear predictor, and the family's parameters."""
        first, *others = np.split(eta, self.predictor_count, axis=-1)
        return first, others + self.likelihood.compute_parameters(points)[len(others) :]

    def sum_log_kernel(self, points: Array, eta: Array) -> Array:
        """Sum the terms of the log likelihood that depend on η. May overwrite `eta`."""
        likelihood = self.likelihood
        return likelihood.family.sum_log_kernel(likelihood.outcomes, *self.split_eta(points, eta))

    def compute_log_likelihoods(self, points: Array, eta: Array) -> Array:
        """Return the log likelihood of each draw. May overwrite `eta`."""
        return self.sum_log_kernel(points, eta) + self.likelihood.sum_log_normalizer(points)

    def compute_scores(self, points: Array, eta: Array) -> Array:
        """Return the derivative of the log likelihood by η, at each draw."""
        family, outcomes = self.likelihood.family, self.likelihood.outcomes
        scores = family.compute_scores(outcomes, *self.split_eta(points, eta))
        weighted = [score * outcomes.weights for score in scores[: self.predictor_count]]
        return np.concatenate(weighted, axis=-1) if weighted[1:] else weighted[0]


class RowExpansion:
    """The log likelihood at one point and η. Derivatives are those of a row of frequency 1."""

    def __init__(self, model: GroupModel, point: Array, eta: Array) -> None:
        self.model, self.point, self.eta = model, point, eta
        self._family, self._outcomes = model.likelihood.family, model.likelihood.outcomes
        first, parameters = model.split_eta(point, eta)
        self._inputs = [first, *parameters]

    @functools.cached_property
    def value(self) -> float:
        """The log likelihood."""
        return float(self.model.compute_log_likelihoods(self.point, self.eta.copy()))

    @functools.cached_property
    def scores(self) -> Array:
        """The derivative by each predictor and log parameter, with the axes (predictor, row)."""
        return np.array(
            self._family.compute_scores(self._outcomes, self._inputs[0], self._inputs[1:])
        )

    @functools.cached_property
    def triangle(self) -> list[list[Array]]:
        """The lower triangle of each row's negative Hessian."""
        return self._family.compute_information(self._outcomes, self._inputs[0], self._inputs[1:])

    def _select_columns(self, triangle: list[list[Array]], row_count: int) -> Array:
        columns = range(self.model.predictor_count)
        return np.array(
            [[triangle[max(j, k)][min(j, k)] for k in columns] for j in range(row_count)]
        )

    @functools.cached_property
    def information(self) -> Array:
        """The negative Hessian's columns for η, with the axes (predictor, predictor of η, row)."""
        return self._select_columns(self.triangle, len(self._inputs))

    def compute_weights(self, *, clip: bool) -> Array:
        """Return W, the information about η times the frequencies, with `clip` not negative."""
        weights = self._outcomes.weights * self.information[: self.model.predictor_count]
        return weights * (np.trace(weights) > 0) if clip else weights

    def differentiate_information(self) -> Array:
        """Return the derivative of the information about η by each predictor, on a new axis."""

        def compute_shifted(index: int, step: float) -> Array:
            inputs, is_linear = self._inputs.copy(), index < self._family.predictor_count
            inputs[index] = inputs[index] + step if is_linear else inputs[index] * np.exp(step)
            triangle = self._family.compute_information(self._outcomes, inputs[0], inputs[1:])
            return self._select_columns(triangle, self.model.predictor_count)

        step, indices = _DIFFERENCE_STEP, range(len(self._inputs))
        return np.array([compute_shifted(j, step) - compute_shifted(j, -step) for j in indices]) / (
            2 * step
        )


class Coordinates(NamedTuple):
    """Unconstrained coordinates of the covariance: an sd is `unit * |sinh(v)|`.

    They are linear where the data cannot distinguish an sd from 0, and logarithmic beyond. A
    partial correlation is tanh(v). `folds` is the width of a smooth partition of the two signs of
    v, under which the density has no edge at 0.
    """

    prior: CovariancePrior
    units: Array
    folds: Array

    def to_scales(self, values: Array) -> tuple[Array, Array]:
        """Return the signed sds and the partial correlations."""
        count = self.units.size
        return self.units * np.sinh(values[:, :count]), np.tanh(values[:, count:])

    def evaluate(self, values: Array) -> tuple[Array, Array]:
        """Return the Cholesky factors of the covariances, and the coordinates' log prior."""
        (sds, partials), leading = self.to_scales(values), values[:, : self.units.size]
        logs = self.prior.compute_sd_log_pdf(np.abs(sds))
        logs += self.prior.compute_partial_log_pdf(partials) + np.log1p(-(partials**2)).sum(axis=1)
        sides = special.log_expit(leading / self.folds)
        logs += (np.log(self.units * np.cosh(leading)) + sides).sum(axis=1)
        return self.prior.build_roots(np.abs(sds), partials), logs


@dataclasses.dataclass(frozen=True)
class Linearization:
    """A log likelihood `precision * (targets @ loadings * e - weights * e**2 / 2)` of each row.

    Here e is η less the fixed part at `point`. With d the change of the family's other parameters
    from `point`, the precision is `exp(d @ slopes)`, and the loadings are about (1, d). That is
    exact for normal noise. The loadings saturate as the precision grows, since each row's mode then
    has a limit. See `bounds` for a discrete y.
    """

    model: GroupModel
    point: Array
    weights: Array
    targets: Array
    slopes: Array

    @classmethod
    def from_expansion(cls, expansion: RowExpansion) -> Linearization:
        """Expand the log likelihood to second order."""
        model, point, weights = (
            expansion.model,
            expansion.point,
            expansion.compute_weights(clip=True),
        )
        likelihood, count = model.likelihood, model.predictor_count
        changes = likelihood.sum_scores(
            list(np.trace(expansion.differentiate_information(), 0, 1, 2))
        )
        slopes = changes[model.weight_count :] / (np.trace(weights).sum() or 1)
        frequencies = likelihood.outcomes.weights
        scores = (frequencies * expansion.scores[:count]).ravel()
        offsets = expansion.eta - model.fixed @ point[: model.weight_count]
        others = zip(expansion.information[count:], likelihood.designs[count:], strict=True)
        mixed = [-(frequencies * row).reshape(-1, 1) * design for row, design in others]
        targets = np.column_stack([scores + multiply_rows(weights, offsets), *mixed])
        targets[:, 1:] -= np.outer(scores, slopes)
        return cls(model, point, weights, targets, slopes)

    @property
    def diagonal(self) -> Array:
        """The diagonal of W, with the axes (predictor, row)."""
        return np.einsum("ppn->pn", self.weights)

    @property
    def bounds(self) -> Array | None:
        """For a discrete y, the limits at which d saturates, as `bounds * tanh(d / bounds)`.

        A dispersion or a probability of zeros stops mattering as its log tends to minus infinity.
        """
        return 1 / self.model.units if self.model.likelihood.family.is_discrete else None

    def _compute_loadings(self, others: Array) -> tuple[Array, Array]:
        """Return the precisions, and the loadings after the first."""
        changes, bounds = others - self.point[self.model.weight_count :], self.bounds
        changes = changes if bounds is None else bounds * np.tanh(changes / bounds)
        logs = changes @ self.slopes
        return np.exp(logs), changes * special.exprel(-logs)[:, None]

    def regress(self, points: Array, roots: Array, standardized: Array) -> Linearization:
        """Fit each row's score by a line in η over these posterior draws, not at one point.

        By Stein's identity, the approximation then has about the posterior's mean and variance.
        """
        model, traces = self.model, np.trace(self.weights)
        # Among several predictors, W keeps its shape and only its size is fitted.
        shapes = np.where(
            traces > 0, self.weights / traces, np.eye(model.predictor_count)[..., None]
        )
        precisions, loadings = self._compute_loadings(points[:, model.weight_count :])
        # An error in a score costs in proportion to the precision, and the intercept varies by it.
        fractions, inverses = precisions / precisions.sum(), loadings @ self.slopes
        deviations = inverses - (mean_inverse := fractions @ inverses)
        contrasts = deviations / (norm := np.sqrt(fractions @ deviations**2) or 1.0)
        projections = fractions * np.array([np.ones(len(points)), contrasts])
        [first] = model.compute_eta(points[:1], roots[:1], standardized[:1])

        def sum_block(block: slice) -> Array:
            eta = model.compute_eta(points[block], roots[block], standardized[block])
            scores = model.compute_scores(points[block], eta)
            scores = scores / precisions[block, None] - loadings[block] @ self.targets[:, 1:].T
            eta -= first
            products = -eta * scores, eta * multiply_rows(shapes, eta)
            sums = [projections[:, block] @ terms for terms in (eta, scores)]
            return np.vstack([*sums, *(fractions[block] @ terms for terms in products)])

        totals = functools.reduce(np.add, map_blocks(sum_block, len(points), 4 * first.size))
        means, scores, moments = np.split(totals, 3)
        moments += np.sum([means * scores, -means * multiply_rows(shapes, means)], axis=1)
        covariances, variances = moments.reshape(2, -1, traces.size).sum(axis=1)
        weights = shapes * np.where(variances > 0, np.maximum(covariances / variances, 0), traces)
        means[0] += first - model.fixed @ self.point[: model.weight_count]
        constant, trend = scores + multiply_rows(weights, means)
        targets = self.targets + np.outer(trend / norm, np.append(0, self.slopes))
        targets[:, 0] = constant - trend / norm * mean_inverse
        return dataclasses.replace(self, weights=weights, targets=targets)

    @functools.cached_property
    def basis(self) -> Array:
        """The fixed weights are those of `point`, plus this matrix times the system's unknowns."""
        if not self.model.weight_count:
            return np.zeros((0, 0))
        root = compute_gram_root(self.model.fixed, self.diagonal.ravel())
        sds = self.model.weight_moments[1][: len(root)]
        return invert_factor(update_square_factor(root, np.diag(1 / sds)))[0]

    def build_system(self, root: Array, max_dense_effects: int) -> System:
        """Sum the normal equations of the effects and the fixed weights; see `System`."""
        model, count = self.model, self.model.weight_count
        mean, sd = (moment[:count, None] for moment in model.weight_moments)
        rows = np.hstack([self.basis, mean - self.point[:count, None]]) / sd
        fixed, penalty = model.fixed @ self.basis, rows[:, :-1].T @ rows
        system = System.from_rows(model.design, self.weights, fixed, self.targets, penalty)
        return system.eliminate_further(root, max_dense_effects)

    def factorize(self, system: System, others: Array, roots: Array) -> Factor:
        """Return the distribution of the unknowns given the other parameters and the covariance."""
        precisions, loadings = self._compute_loadings(others)
        return Factor(system, roots, precisions, np.column_stack([np.ones(len(others)), loadings]))
