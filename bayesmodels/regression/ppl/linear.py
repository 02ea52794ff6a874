"""Linear regression with Gaussian priors, in PyMC."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, override

import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, Tensor, build_model
from bayesmodels.regression.families.base import NOISE_ARGUMENTS, get_noise_factor
from bayesmodels.regression.ppl import reparameterization
from bayesmodels.regression.ppl.priors import (
    PriorData,
    declare_linear_predictor,
    declare_predictor,
    declare_prior,
    join_weights,
)
from bayesmodels.regression.ppl.reparameterization import Axes, System
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.regression.inputs import Block
    from bayesmodels.regression.priors.linear import RegressionPrior
    from bayesmodels.regression.statistics.least_squares import LeastSquares


class LinearData(NamedTuple):
    """The prior, and the least-squares system that the rows reduce to."""

    prior: PriorData
    system: System

    @classmethod
    def from_system(cls, system: LeastSquares, prior: RegressionPrior) -> LinearData:
        """Collect the numbers of this system and its prior."""
        return cls(PriorData.from_prior(prior, prior.noise), System.from_least_squares(system))


def declare(data: LinearData, power: int = 2) -> None:
    """Declare the model on sufficient statistics: the rows after an orthogonal transformation."""
    intercept, coef, sigma = declare_prior(data.prior, power=power)
    matrix, target, residual_sum, row_count = data.system
    reduced = pm.logp(pm.Normal.dist(matrix @ join_weights(intercept, coef), sigma), target)
    # The other transformed rows have mean 0, so only their number and their squares matter.
    residual = -(row_count - target.shape[0]) * pt.log(sigma) - residual_sum / (2 * sigma**2)
    pm.Potential("likelihood", reduced.sum() + residual)


def declare_normal_rows(mean: Tensor, sigma: Tensor, block: Block, y: Array | None) -> None:
    """Declare any noise argument of the rows as data, then y or, without it, the predictor."""
    names = block.row_data.keys() & NOISE_ARGUMENTS
    row_data = {name: pm.Data(name, block.row_data[name], dims="row") for name in names}
    if y is None:
        declare_predictor(mean)
    else:
        sd = sigma * get_noise_factor(row_data) if row_data else sigma
        pm.Normal("y", mean, sd, observed=y, dims="row")


def declare_rows(prior: PriorData, block: Block, y: Array | None, power: int = 2) -> None:
    """Declare the model row by row."""
    intercept, coef, sigma = declare_prior(prior, power=power, free_intercept=True)
    mean = declare_linear_predictor(prior, intercept, coef, block.design)
    declare_normal_rows(mean, sigma, block, y)


def build_labeled_model(
    data: LinearData, power: int, coords: Values, rows: tuple[Block, Array | None] | None
) -> pm.Model:
    """Build the model of `to_pymc`, whose penalty has this power."""
    if rows is None:
        return build_model(declare, coords, data, power)
    return build_model(declare_rows, coords, data.prior, *rows, power)


class LinearDeclaration(ContinuousDeclaration):
    """`validate_proper` raises if the posterior is improper, and so has no mode and no draws."""

    def __init__(
        self, system: LeastSquares, prior: RegressionPrior, validate_proper: Callable[[], None]
    ) -> None:
        self._data, self._prior = LinearData.from_system(system, prior), prior
        self._validate_proper = validate_proper

    @functools.cached_property
    def _axes(self) -> Axes:
        self._validate_proper()
        return reparameterization.compute_row_space_axes(
            self._data.system, self._prior.mean, self._prior.scale
        )

    @property
    @override
    def sampler_options(self) -> dict[str, float]:
        return {"tune": 150}  # the reparameterization is exact given σ, so tuning is short

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        return [
            reparameterization.create_problem(
                declare, self._data, self._axes, sigma, for_mode=for_mode
            )
            for sigma in reparameterization.compute_initial_sigmas(
                self._data, self._axes, for_mode=for_mode
            )
        ]

    def to_pymc(self, coords: Values, rows: tuple[Block, Array | None] | None) -> pm.Model:
        """Build the model on sufficient statistics, or on these rows and their y."""
        return build_labeled_model(self._data, 2, coords, rows)
