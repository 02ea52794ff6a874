"""Find a declaration's mode by `pm.find_MAP`, with a separate convergence test."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from scipy import optimize

from bayesmodels.engine.numpy_backend import NUMPY_MODE
from bayesmodels.engine.problem import COMPILE_LOCK, Problem, Tensor
from bayesmodels.runtime.arrays import Array, Values

type Objective = Callable[[Array], tuple[float, Array]]

# A unit of position is about one posterior sd, so the gradient approximates the distance in sds.
_ACCEPTED_GRADIENT = 1e-7
_TARGET_GRADIENT = 1e-9
_FUNCTION_TOLERANCE = 1e-14
_OPTIONS = {"ftol": 0.0, "gtol": _TARGET_GRADIENT, "maxiter": 2000}
_MAX_RESTARTS = 6
_INITIAL_COORDINATE = 0.25


class Maximum(NamedTuple):
    """The end point of an optimization, with the log density and its gradient there."""

    problem: Problem
    position: Array
    log_density: float
    gradient: Array

    @property
    def max_gradient(self) -> float:
        """The largest absolute entry of the gradient."""
        return float(np.abs(self.gradient).max())

    def has_converged(self, rounding: float) -> bool:
        """Return whether the gradient is 0, within the tolerance plus `rounding`."""
        return self.max_gradient <= _ACCEPTED_GRADIENT + rounding


class _Density(Op):
    """Wraps a prebuilt density function, so that `find_MAP` does not rebuild it on every call."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def make_node(self, position: Tensor) -> Apply:
        return Apply(self, [position], [pt.dscalar(), position.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        value, outputs[1][0] = self.objective(inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]
    ) -> list[Tensor]:
        return [cotangents[0] * outputs[1]]


def maximize_objective(objective: Objective, start: Array, **options: float) -> Array:
    """Run `pm.find_MAP` once on a log density and its gradient; `options` go to L-BFGS-B."""
    with COMPILE_LOCK, warnings.catch_warnings(), pm.Model(model=None) as model:
        # Its convergence flag has false positives and negatives, so callers test the gradient.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        warnings.filterwarnings("ignore", "`find_MAP` will return", FutureWarning)
        position = pm.Flat("position", shape=start.size)
        pm.Potential("log_density", _Density(objective)(position)[0])
        result = pm.find_MAP(
            model=model,
            initvals={"position": start},
            jitter=False,
            random_seed=0,
            progressbar=False,
            return_inferencedata=False,  # a DataTree would format a name for every coordinate
            compile_kwargs={"mode": NUMPY_MODE},
            **_OPTIONS | options,
        )
    return result["position"]


def _resume_search(objective: Objective, start: Array) -> Array:
    """Run the L-BFGS-B of `pm.find_MAP` again, without the time that it takes to compile."""

    def compute_loss(position: Array) -> tuple[float, Array]:
        value, gradient = objective(position)
        return -value, -gradient

    return optimize.minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=_OPTIONS).x


def _build_integrated_objective(
    objective: Objective, start: Array, gradient_at_start: Array
) -> Objective:
    """Build an objective that integrates the gradient from `start` by the trapezoidal rule.

    Near the mode, differences of the log density are lost to rounding, but the gradient is not.
    """

    def compute_increase(position: Array) -> tuple[float, Array]:
        gradient = objective(position)[1]
        return float((gradient + gradient_at_start) @ (position - start)) / 2, gradient

    return compute_increase


def _maximize_problem(problem: Problem, jacobian: bool) -> Maximum:
    """Maximize the density, starting near the origin of the reparameterization."""

    def objective(position: Array) -> tuple[float, Array]:
        return problem.compute_density(position, jacobian=jacobian)

    def evaluate(position: Array) -> Maximum:
        return Maximum(problem, position, *objective(position))

    def restart(start: Maximum) -> Maximum:
        position, is_near_mode = start.position, start.max_gradient < 0.1
        integrated = _build_integrated_objective(objective, position, start.gradient)
        return evaluate(_resume_search(integrated if is_near_mode else objective, position))

    # `ftol` stops the line search once the increases are at the level of rounding error.
    initial = np.full(problem.size, _INITIAL_COORDINATE)
    result = evaluate(maximize_objective(objective, initial, ftol=_FUNCTION_TOLERANCE))
    if result.max_gradient > 10 * _TARGET_GRADIENT and result.has_converged(0):
        # An estimate near 0 needs more digits of a posterior sd for the same relative error.
        return min(result, restart(result), key=lambda maximum: maximum.max_gradient)
    for _ in range(_MAX_RESTARTS):
        if result.has_converged(problem.rounding):
            break
        result = restart(result)
    return result


def find_modes(problems: Sequence[Problem], *, jacobian: bool) -> list[Maximum]:
    """Find each problem's mode. Raise RuntimeError if an optimization does not converge."""
    results = [_maximize_problem(problem, jacobian) for problem in problems]
    modes = [result for result in results if result.has_converged(result.problem.rounding)]
    # A run that ends at another problem's mode, such as an exact fit, has that mode's rounding.
    rounding = max((mode.problem.rounding for mode in modes), default=0)
    for result in results:
        if not result.has_converged(rounding):
            raise RuntimeError(
                f"PyMC's optimizer did not reach the mode: the gradient is still "
                f"{result.max_gradient:.2g} per posterior sd. Where the model has a closed form, "
                'estimate("map") gives the mode.'
            )
    return modes


def find_map(problems: Sequence[Problem]) -> Values:
    """Return the variables at the highest of the problems' modes."""
    best = max(find_modes(problems, jacobian=False), key=lambda mode: mode.log_density)
    return best.problem.evaluate_variables(best.position)[1]
