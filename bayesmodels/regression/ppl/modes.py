"""The modes of a regression whose prior or noise is not Gaussian.

Laplace and Student-t densities are scale mixtures of Gaussians. Near a mode, the model is therefore
a Gaussian regression with reweighted rows or prior sds, whose reparameterization it can use.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.regression.ppl import reparameterization
from bayesmodels.regression.ppl.priors import split_weights
from bayesmodels.regression.ppl.reparameterization import AdditiveData, Axes, ReparameterizedData
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.progress import track_progress

_LOG_SIGMA_STEP = 0.2
_MAX_LOG_MASS_DEFICIT = 5.0
_MIN_SEPARATION_SDS = 6.0
_SHEAR = 0.1


def _reparameterize_with_shear(position: Tensor, model: ReparameterizedData) -> Reparameterization:
    """Add a fraction of the mean coordinate to each, so that no gradient entry is exactly 0.

    Laplace terms can cancel exactly along an axis, and nutpie then panics.
    """
    return reparameterization.reparameterize(position + _SHEAR * position.mean(), model)


class Approximation[D: AdditiveData](NamedTuple):
    """The Gaussian regression that approximates a declaration near one of its modes."""

    declare: Callable[[D], None]
    data: D
    axes: Axes
    sigma: float

    @property
    def weights(self) -> Array:
        """The weights at the mode."""
        return self.axes.compute_posterior(self.sigma)[0]

    @property
    def covariance_factor(self) -> Array:
        """A square root of the weights' covariance."""
        return self.axes.basis * self.axes.compute_posterior(self.sigma)[1]

    def create_problem(self, *, for_mode: bool) -> Problem:
        """Express the declaration in this regression's coordinates."""
        problem = reparameterization.create_problem(*self, for_mode=for_mode)
        return dataclasses.replace(problem, reparameterize=_reparameterize_with_shear)

    def compute_log_density(self, *, for_mode: bool) -> float:
        """Evaluate the declaration's log density at the mode."""
        problem = self.create_problem(for_mode=for_mode)
        return problem.evaluate_variables(np.zeros(problem.size))[0]

    def compute_log_mass(self) -> float:
        """Approximate the log posterior mass of the mode, up to a constant."""
        log_volume = np.linalg.slogdet(self.covariance_factor)[1] + np.log(self.sigma)
        return self.compute_log_density(for_mode=False) + log_volume

    def compute_offset(self, other: Approximation) -> Array:
        """Locate the weights of `other` along these axes, in posterior sds."""
        return np.linalg.solve(self.covariance_factor, other.weights - self.weights)


def create_sampling_problem(main: Approximation, candidates: Sequence[Approximation]) -> Problem:
    """Create a problem for NUTS at the `main` mode, whose draws then jump to the other modes."""
    selected, min_log_mass = [main], main.compute_log_mass() - _MAX_LOG_MASS_DEFICIT
    for mode in candidates:
        if _is_new(mode, selected) and mode.compute_log_mass() > min_log_mass:
            selected.append(mode)
    problem = main.create_problem(for_mode=False)
    if len(selected) == 1:
        return problem
    warnings.warn(
        "The posterior has several modes, because rows conflict with each other or with the prior. "
        "The draws cover them, and the posterior mean may lie between them.",
        stacklevel=2,
    )
    locations = np.array([np.append(mode.weights, np.log(mode.sigma)) for mode in selected])
    untransformed = create_untransformed_problem(main.declare, main.data)
    jump = functools.partial(_jump, untransformed, locations[1:] - locations[0])
    return dataclasses.replace(problem, jump=jump)


def _is_new(mode: Approximation, selected: list[Approximation]) -> bool:
    """Test whether no combination of the shifts from `selected[0]` to the others reaches `mode`."""
    if any(np.abs(other.compute_offset(mode)).max() <= _MIN_SEPARATION_SDS for other in selected):
        return False
    *shifts, offset = map(selected[0].compute_offset, [*selected, mode])
    combination = np.linalg.lstsq(np.transpose(shifts), offset)[0].round().clip(0, 1)
    return bool(np.abs(offset - combination @ shifts).max() > _MIN_SEPARATION_SDS)


def _jump(problem: Problem, shifts: Array, draws: Values, rng: np.random.Generator) -> Values:
    """Run Gibbs steps on whether each draw takes each shift of [weights, log σ]."""

    def evaluate(location: Array) -> tuple[float, Values]:
        log_density, variables = problem.evaluate_variables(
            np.append(location[:-1], np.exp(location[-1]))
        )
        return log_density + location[-1], variables

    shape, result = draws["coef"].shape[:2], {name: value.copy() for name, value in draws.items()}
    sigma = draws.get("sigma", np.full(shape, problem.data.prior.noise.fixed_sigma))
    intercept = [draws["centred_intercept"]] if "centred_intercept" in draws else []
    locations = np.dstack([*intercept, draws["coef"], np.log(sigma)])
    for draw in track_progress(np.ndindex(shape), sigma.size, "Weighing the modes"):
        location, signs = locations[draw], np.ones(len(shifts))
        current = evaluate(location)
        for k in np.tile(rng.permutation(len(shifts)), min(len(shifts), 2)):
            proposed = evaluate(proposal := location + signs[k] * shifts[k])
            if rng.logistic() < proposed[0] - current[0]:
                location, current, signs[k] = proposal, proposed, -signs[k]
        for name, value in current[1].items():
            result[name][draw] = value
    return result


def optimize_sigma(
    data: AdditiveData, compute_loss: Callable[[float], float], *, jacobian: bool = False
) -> float:
    """Find the mode of σ for fixed weights; with `jacobian`, that of log σ.

    `compute_loss(σ) - n` is the derivative of the log likelihood in log σ, and decreases with σ.
    """
    noise = data.prior.noise
    if noise.fixed_sigma:
        return noise.fixed_sigma
    df, scale = noise.df or np.inf, noise.scale or np.inf

    def compute_derivative(log_sigma: float) -> float:
        square = (np.exp(log_sigma) / scale) ** 2
        prior_derivative = -square * (1 + 1 / df) / (1 + square / df)
        return compute_loss(np.exp(log_sigma)) - data.system.n + jacobian + prior_derivative

    lower, upper = np.log(noise.floor), np.log(noise.floor) + 30
    if compute_derivative(lower) <= 0:
        return noise.floor
    while compute_derivative(upper) > 0:
        lower, upper = upper, upper + 10
    return float(np.exp(optimize.brentq(compute_derivative, lower, upper, xtol=1e-14)))


def _split_position(position: Tensor, data: AdditiveData) -> Reparameterization:
    return Reparameterization(
        split_weights(data.prior, position[:-1]) | {"sigma": position[-1]}, 0.0
    )


def create_untransformed_problem[D: AdditiveData](declare: Callable[[D], None], data: D) -> Problem:
    """Create a problem whose position is [weights, σ]."""
    return Problem(declare, _split_position, data, data.system.matrix.shape[1] + 1, data.system.n)


def find_joint_mode(
    problem: Problem, solve: Callable[[float], tuple[Array, float]], power: int, max_loss: float
) -> Array:
    """Find the global mode of a density that is unimodal given σ, by a scan over σ.

    Parameters
    ----------
    problem : Problem
        From `create_untransformed_problem`.
    solve : callable
        Maps σ to the mode of the weights, and to their loss.
    power : int
        The loss is the sum of the absolute residuals to this power.
    max_loss : float
        The loss at the prior mean.
    """
    noise, solve = problem.data.prior.noise, functools.cache(solve)
    if noise.fixed_sigma:
        return np.append(solve(noise.fixed_sigma)[0], noise.fixed_sigma)

    def compute_sigma(loss: float) -> float:
        return optimize_sigma(problem.data, lambda sigma: loss / sigma**power)

    def compute_log_ratio(sigma: float) -> float:
        return np.log(compute_sigma(solve(sigma)[1]) / sigma)

    min_sigma = compute_sigma(solve(noise.floor)[1])
    sigmas = [min_sigma] if compute_log_ratio(min_sigma) <= 0 else []
    upper = compute_sigma(max_loss) * np.exp(_LOG_SIGMA_STEP)
    while upper > min_sigma:
        # The loss increases with σ, so no mode lies between a σ and the optimal σ for its weights.
        lower = max(upper * np.exp(min(compute_log_ratio(upper), -_LOG_SIGMA_STEP)), min_sigma)
        if compute_log_ratio(upper) <= 0 < compute_log_ratio(lower):
            sigmas.append(optimize.brentq(compute_log_ratio, lower, upper, xtol=1e-12 * lower))
        upper = lower
    positions = [np.append(solve(sigma)[0], sigma) for sigma in sigmas]
    return max(positions, key=lambda position: problem.evaluate_variables(position)[0])
