"""Linear regression with Student-t or Laplace noise, in PyMC."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pymc as pm

from bayesmodels.engine import optimizer
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, Tensor, build_model
from bayesmodels.regression.ppl import modes, nonsmooth, reparameterization
from bayesmodels.regression.ppl.modes import Approximation
from bayesmodels.regression.ppl.priors import (
    PriorData,
    declare_linear_predictor,
    declare_predictor,
    declare_prior,
    join_weights,
)
from bayesmodels.regression.ppl.reparameterization import System
from bayesmodels.regression.ppl.resistant_starts import compute_starts
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.priors.linear import RegressionPrior
    from bayesmodels.regression.statistics.least_squares import LeastSquares

_MAX_ITERATIONS = 50
_TOLERANCE_SDS = 0.01
_MIN_OUTLIER_SCORE, _MIN_LEVERAGE, _MAX_NEIGHBOURS = 6.0, 0.15, 8


class RobustData(NamedTuple):
    """The prior and the distinct rows. The noise is Student-t, or Laplace if `noise_df` is None.

    `rows` multiply the weights. `system` is a Gaussian approximation, for the reparameterization.
    """

    prior: PriorData
    system: System
    rows: Tensor
    y: Tensor
    counts: Tensor
    noise_df: Tensor


def _select_distribution(
    data: RobustData, mean: Tensor, sigma: Tensor
) -> tuple[type[pm.Continuous], dict[str, Tensor]]:
    if data.noise_df is not None:
        return pm.StudentT, {"nu": data.noise_df, "mu": mean, "sigma": sigma}
    return pm.Laplace, {"mu": mean, "b": sigma}


def declare(data: RobustData) -> None:
    """Declare the model on the distinct rows, each weighted by its count."""
    intercept, coef, sigma = declare_prior(data.prior)
    distribution, parameters = _select_distribution(data, 0.0, sigma)
    residuals = data.y - pm.math.dot(data.rows, join_weights(intercept, coef))
    log_likelihoods = pm.logp(distribution.dist(**parameters), residuals)
    pm.Potential("likelihood", (data.counts * log_likelihoods).sum())


def declare_rows(data: RobustData, design: Array, y: Array | None) -> None:
    """Declare the model with an observed variable."""
    intercept, coef, sigma = declare_prior(data.prior, free_intercept=True)
    mean = declare_linear_predictor(data.prior, intercept, coef, design)
    if y is None:
        declare_predictor(mean)
        return
    distribution, parameters = _select_distribution(data, mean, sigma)
    distribution("y", **parameters, observed=y, dims="row")


def _compute_irls_weights(data: RobustData, squared_scores: Array) -> Array:
    """Compute the row weights under which least squares has this noise's influence function."""
    if data.noise_df is not None:
        return data.counts * (data.noise_df + 1) / (data.noise_df + squared_scores)
    return data.counts / np.sqrt(0.25 + squared_scores)  # smoothed to the posterior's curvature


def _create_system(data: RobustData, row_weights: Array) -> System:
    """Reduce the weighted rows to a least-squares system."""
    table = np.column_stack([data.rows, data.y]) * np.sqrt(row_weights)[:, None]
    factor = np.zeros((table.shape[1],) * 2)
    factor[: len(table)] = np.linalg.qr(table, mode="r")
    return System(factor[:-1, :-1], factor[:-1, -1], factor[-1, -1] ** 2, data.system.n)


@dataclasses.dataclass(frozen=True)
class _ModeSearch:
    """A search for the modes of the density (`for_mode`), or for the regions of posterior mass."""

    data: RobustData
    prior_mean: Array
    prior_sd: Array
    for_mode: bool

    def run_irls(self, weights: Array) -> Approximation:
        """Iterate reweighted least squares from `weights`.

        Unless `for_mode`, a squared residual includes the variance of the fit. That keeps σ from
        collapsing on rows that the weights can interpolate.
        """
        data, rows = self.data, self.data.rows
        squares, sigma = (data.y - rows @ weights) ** 2, np.inf

        def compute_loss(scale: float) -> float:
            return _compute_irls_weights(data, squares / scale**2) @ squares / scale**2

        for _ in range(_MAX_ITERATIONS * (10 if self.for_mode else 1)):
            previous_weights, previous_sigma = weights, sigma
            sigma = modes.optimize_sigma(data, compute_loss, jacobian=not self.for_mode)
            system = _create_system(data, _compute_irls_weights(data, squares / sigma**2))
            axes = reparameterization.compute_principal_axes(system, self.prior_mean, self.prior_sd)
            weights, axis_sds = axes.compute_posterior(sigma)
            squares = (data.y - rows @ weights) ** 2
            if not self.for_mode:
                squares += (rows @ axes.basis) ** 2 @ axis_sds**2
            change = np.linalg.norm(system.matrix @ (weights - previous_weights)) / sigma
            change += abs(previous_sigma / sigma - 1) * np.sqrt(system.n)
            if change < _TOLERANCE_SDS + system.estimate_gradient_error(np.abs(weights), sigma):
                break
        return Approximation(declare, data._replace(system=system), axes, sigma)

    def find_modes(self) -> list[Approximation]:
        """Search from ridge regression, and from fits to subsets of the rows."""
        data = self.data
        axes = reparameterization.compute_principal_axes(
            data.system, self.prior_mean, self.prior_sd
        )
        sigmas = reparameterization.compute_initial_sigmas(data, axes, for_mode=False)
        starts = [
            axes.compute_posterior(max(sigma, data.prior.noise.floor or 0))[0] for sigma in sigmas
        ]
        # Given σ, Laplace noise has one mode. With few rows a subset interpolates, and has no mass.
        if data.noise_df is not None and (self.for_mode or data.system.n >= 2 * axes.centre.size):
            starts += compute_starts(data.rows, data.y, data.counts)
        return list(map(self.run_irls, starts))

    def find_neighbours(self, mode: Approximation) -> list[Approximation]:
        """Search from fits that pass through one high-leverage outlier of `mode`.

        Of the two rows of a rare level, for example, either can be the outlier.
        """
        data, residuals = self.data, self.data.y - self.data.rows @ mode.weights
        outliers = np.flatnonzero(np.abs(residuals) > _MIN_OUTLIER_SCORE * mode.sigma)
        axes = reparameterization.compute_principal_axes(
            data.system, self.prior_mean, self.prior_sd
        )
        basis = axes.basis * axes.compute_posterior(mode.sigma)[1] / mode.sigma
        loadings = data.rows[outliers] @ basis
        variances = (loadings**2).sum(axis=1)
        leverages = variances * data.counts[outliers]
        residuals = residuals[outliers]
        return [
            self.run_irls(mode.weights + basis @ loadings[k] * residuals[k] / variances[k])
            for k in np.argsort(-leverages)[:_MAX_NEIGHBOURS]
            if leverages[k] > _MIN_LEVERAGE and data.noise_df is not None
        ]


def _find_laplace_map(data: RobustData, prior_mean: Array, prior_sd: Array) -> Values:
    """Find the mode under Laplace noise, in the coordinates of a Gaussian approximation."""
    approximation = _ModeSearch(data, prior_mean, prior_sd, for_mode=False).find_modes()[0]
    start, axes = approximation.weights, approximation.axes

    def compute_loss(weights: Array) -> float:
        return data.counts @ np.abs(data.y - data.rows @ weights)

    unit = max(compute_loss(start) / data.system.n, approximation.sigma)
    residuals = (data.y - data.rows @ start) / unit
    prior_offset = np.linalg.solve(axes.basis, prior_mean - start) / unit

    def solve(sigma: float) -> tuple[Array, float]:
        precision = axes.is_penalised * sigma * unit
        lengths = np.sqrt(axes.singular_values**2 + precision)
        basis, mean = axes.basis / lengths, prior_offset * lengths
        step = nonsmooth.solve_least_absolute(
            data.rows @ basis, residuals, data.counts, precision / lengths**2, mean
        )
        weights = start + unit * basis @ step
        return weights, compute_loss(weights)

    problem = modes.create_untransformed_problem(declare, data)
    return problem.evaluate_variables(
        modes.find_joint_mode(problem, solve, 1, compute_loss(prior_mean))
    )[1]


def _find_map(data: RobustData, prior_mean: Array, prior_sd: Array) -> Values:
    """Find the highest mode. Raise RuntimeError if the optimiser does not converge."""
    if data.noise_df is None:
        return _find_laplace_map(data, prior_mean, prior_sd)
    search = _ModeSearch(data, prior_mean, prior_sd, for_mode=True)
    candidates = search.find_modes()
    candidates += search.find_neighbours(min(candidates, key=lambda mode: mode.sigma))
    best = max(candidates, key=lambda mode: mode.compute_log_density(for_mode=True))
    return optimizer.find_map([best.create_problem(for_mode=True)])


class RobustDeclaration(ContinuousDeclaration):
    """Robust regression, whose density is multimodal or not differentiable.

    Parameters
    ----------
    system : LeastSquares
        The rows without their gross errors, from which the searches start.
    prior : RegressionPrior
        The prior of the system's weights and of σ.
    validate_proper : callable
        Raises if the posterior is improper.
    table : ndarray
        The distinct rows of [design, y, count].
    noise_df : float or None
        None for Laplace noise.
    """

    def __init__(
        self,
        system: LeastSquares,
        prior: RegressionPrior,
        validate_proper: Callable[[], None],
        table: Array,
        noise_df: float | None,
    ) -> None:
        self._system, self._prior, self._validate_proper = system, prior, validate_proper
        rows, y, counts = prior.centering.transform(table[:, :-2]), table[:, -2], table[:, -1]
        initial = System.from_least_squares(system)._replace(n=counts.sum())
        self._data = RobustData(
            PriorData.from_prior(prior, prior.noise), initial, rows, y, counts, noise_df
        )

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        self._validate_proper()
        search = _ModeSearch(self._data, self._prior.mean, self._prior.scale, for_mode=False)
        candidates = search.find_modes()
        main = max(candidates, key=Approximation.compute_log_mass)
        return [modes.create_sampling_problem(main, search.find_neighbours(main) + candidates)]

    @override
    def find_map(self) -> Values:
        return _find_map(self._data, self._prior.mean, self._prior.scale)

    def find_mle(self) -> Values:
        """Find the highest mode under flat priors. Raise if a weight is not identified."""
        data, start = self._data, self._system.solution
        noise = data.prior.noise._replace(scale=None, df=None)
        flat = PriorData(data.prior.coef_mean, None, None, data.prior.origin, None, None, noise)
        # The MLE is invariant to the scale of the counts, but the search needs n > len(weights).
        matrix, target, residual_sum, n = data.system
        factor = max(data.y.size / n, 1)
        system = System(
            matrix * factor**0.5, target * factor**0.5, residual_sum * factor, n * factor
        )
        data = data._replace(prior=flat, system=system, counts=data.counts * factor)
        return _find_map(data, start, np.full(start.size, np.inf))

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Build the model on the distinct fitted rows, or with an observed variable for `rows`."""
        if rows is None:
            return build_model(declare, coords, self._data)
        return build_model(declare_rows, coords, self._data, rows[0].design, rows[1])
