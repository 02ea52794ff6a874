"""Linear regression with Laplace priors on the coefficients, in PyMC. The intercept's is normal."""

from collections.abc import Callable
from typing import TYPE_CHECKING, override

import numpy as np
import pymc as pm

from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem
from bayesmodels.regression.ppl import linear, modes, nonsmooth, reparameterization
from bayesmodels.regression.ppl.linear import LinearData
from bayesmodels.regression.ppl.priors import NoiseData
from bayesmodels.regression.ppl.reparameterization import Axes
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.priors.densities import Prior
    from bayesmodels.regression.priors.linear import RegressionPrior
    from bayesmodels.regression.statistics.least_squares import LeastSquares

_MAX_ITERATIONS = 30
_RELATIVE_TOLERANCE = 0.02
_ACCEPTED_GRADIENT = 1e-6


def declare(data: LinearData) -> None:
    """Declare the model on sufficient statistics."""
    linear.declare(data, power=1)


def _compute_penalties(prior: Prior) -> Array:
    """Compute the L1 penalty of each weight, which is 0 for the intercept and for a flat prior."""
    return (np.arange(prior.scale.size) >= prior.first_coef_index) / prior.scale


def _approximate(data: LinearData, prior: Prior, axes: Axes, sigma: float) -> modes.Approximation:
    """Reweight each coefficient's Gaussian prior until it shrinks as the Laplace prior does."""
    sd, scale, is_laplace = prior.scale, prior.scale, _compute_penalties(prior) > 0
    for _ in range(_MAX_ITERATIONS):
        weights, axis_sds = axes.compute_posterior(sigma)
        rms = np.sqrt((weights - prior.mean) ** 2 + axes.basis**2 @ axis_sds**2)
        loss = (
            data.system.compute_squared_error(weights)
            + ((axes.singular_values * axis_sds) ** 2).sum()
        )
        previous = np.append(sd[is_laplace], sigma)
        sd = np.where(is_laplace, scale * np.sqrt(0.5 + rms / scale), scale)
        sigma = modes.optimize_sigma(data, lambda value: loss / value**2, jacobian=True)  # noqa: B023
        axes = reparameterization.compute_principal_axes(data.system, prior.mean, sd)
        if np.allclose(np.append(sd[is_laplace], sigma), previous, _RELATIVE_TOLERANCE, atol=0):
            break
    return modes.Approximation(declare, data, axes, sigma)


def _validate_optimality(problem: Problem, position: Array, prior: Prior) -> None:
    """Raise RuntimeError unless 0 is a subgradient of the declaration at `position`."""
    system, weights, sigma = problem.data.system, position[:-1], position[-1]
    gradient = np.abs(problem.compute_density(position, jacobian=False)[1])
    excess = gradient[:-1] - _compute_penalties(prior) * (weights == prior.mean)
    inverse_sds = np.hypot(np.linalg.norm(system.matrix, axis=0) / sigma, 1 / prior.scale)
    error = (excess / inverse_sds).max()
    if sigma > (problem.data.prior.noise.floor or np.inf):
        error = max(error, gradient[-1] * sigma / np.sqrt(2 * system.n))
    rounding = system.estimate_gradient_error(np.abs(weights) + np.abs(prior.mean), sigma)
    if not error <= _ACCEPTED_GRADIENT + 32 * rounding:
        raise RuntimeError(
            f"The optimiser did not reach the mode: the gradient is still {error:.2g} per "
            "posterior sd."
        )


def _find_map(data: LinearData, prior: Prior) -> Values:
    """Find the joint mode, with exact zeros."""
    system, penalties = data.system, _compute_penalties(prior)
    target = np.append(system.target - system.matrix @ prior.mean, 0)
    # The intercept's normal prior is one more row of the system.
    prior_row = np.where(penalties > 0, 0, 1 / prior.scale)

    def solve(sigma: float) -> tuple[Array, float]:
        matrix = np.vstack([system.matrix, sigma * prior_row])
        weights = prior.mean + nonsmooth.solve_lasso(matrix, target, sigma**2 * penalties)
        return weights, system.compute_squared_error(weights)

    problem = modes.create_untransformed_problem(declare, data)
    position = modes.find_joint_mode(problem, solve, 2, system.compute_squared_error(prior.mean))
    _validate_optimality(problem, position, prior)
    return problem.evaluate_variables(position)[1]


class LassoDeclaration(ContinuousDeclaration):
    """The lasso, whose MAP needs a solver for a density that is not differentiable.

    Parameters
    ----------
    system : LeastSquares
        The rows.
    prior : RegressionPrior
        The prior of the system's weights and of σ.
    validate_proper : callable
        Raises if the posterior is improper.
    mode_sigma : float or None
        The σ at which to find the mode, if the joint density has none.
    """

    def __init__(
        self,
        system: LeastSquares,
        prior: RegressionPrior,
        validate_proper: Callable[[], None],
        mode_sigma: float | None,
    ) -> None:
        self._data, self._prior = LinearData.from_system(system, prior), prior
        self._validate_proper, self._mode_sigma = validate_proper, mode_sigma

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        self._validate_proper()
        data, prior, floor = self._data, self._prior, self._data.prior.noise.floor or 0
        axes = reparameterization.compute_principal_axes(data.system, prior.mean, prior.scale)
        sigmas = reparameterization.compute_initial_sigmas(data, axes, for_mode=False)
        candidates = [_approximate(data, prior, axes, max(sigma, floor)) for sigma in sigmas]
        main = max(candidates, key=modes.Approximation.compute_log_mass)
        return [modes.create_sampling_problem(main, candidates)]

    @override
    def find_map(self) -> Values:
        if self._mode_sigma is None:
            return _find_map(self._data, self._prior)
        prior_data = self._data.prior._replace(noise=NoiseData(fixed_sigma=self._mode_sigma))
        mode = _find_map(self._data._replace(prior=prior_data), self._prior)
        return mode | {"sigma": np.asarray(self._mode_sigma)}

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Build the model on sufficient statistics, or with an observed variable for `rows`."""
        return linear.build_labeled_model(self._data, 1, coords, rows)
