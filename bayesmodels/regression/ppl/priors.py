"""The priors of a regression's weights and noise, in PyMC.

The weights are the intercept at `origin`, if any, then `coef`.
"""

from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, Transform

from bayesmodels.engine.problem import Tensor
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import LABEL_DIM

if TYPE_CHECKING:
    from bayesmodels.regression.priors.densities import NoisePrior, Prior


class NoiseData(NamedTuple):
    """The hyperparameters of σ, which is fixed at `fixed_sigma` or has the lower bound `floor`.

    The prior is half-Student-t, half-normal if `df` is None, or flat if `scale` is None.
    """

    fixed_sigma: Tensor = None
    floor: Tensor = None
    scale: Tensor = None
    df: Tensor = None

    @classmethod
    def from_prior(cls, prior: NoisePrior) -> NoiseData:
        """Extract the hyperparameters of `prior`."""
        if prior.fixed_sigma:
            return cls(fixed_sigma=prior.fixed_sigma)
        if not prior.is_proper:
            return cls(floor=prior.floor)
        return cls(None, prior.floor, prior.scale, prior.df if prior.df < np.inf else None)


class PriorData(NamedTuple):
    """The hyperparameters of a regression's prior. A scale of None gives a flat prior.

    `coef_inverse_scale` replaces `coef_scale` if only some coefficients have a flat prior.
    """

    coef_mean: Tensor
    coef_scale: Tensor
    coef_inverse_scale: Tensor
    origin: Tensor
    intercept_mean: Tensor
    intercept_sd: Tensor
    noise: NoiseData
    """Every field is None if the model has no σ."""

    @classmethod
    def from_prior(cls, prior: Prior, noise: NoisePrior | None = None) -> PriorData:
        """Extract the hyperparameters of `prior` and `noise`."""
        first = prior.first_coef_index
        scale = prior.scale[first:]
        is_proper, has_intercept_prior = np.isfinite(scale), first and prior.scale[0] < np.inf
        return cls(
            prior.mean[first:],
            scale if is_proper.all() else None,
            1 / scale if is_proper.any() and not is_proper.all() else None,
            prior.centering.origin,
            prior.mean[0] if has_intercept_prior else None,
            prior.scale[0] if has_intercept_prior else None,
            NoiseData() if noise is None else NoiseData.from_prior(noise),
        )


class _MeanCenteringTransform(Transform):
    """Subtract the intercept's conditional prior mean, to decorrelate it from `coef`."""

    name = "centred"
    ndim_supp = 0

    @override
    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value - inputs[2]

    @override
    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value + inputs[2]

    @override
    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value)


def _compute_flat_log_density(value: Tensor, _center: Tensor) -> Tensor:
    return pt.zeros_like(value)


def _declare_free_intercept(data: PriorData, coef: Tensor, prefix: str) -> Tensor:
    """Declare `intercept` as a free variable, which PyMC can then read from the draws."""
    # At an origin of 0, the graph should show no dependence on `coef`.
    shift = (data.origin * coef).sum() if data.origin.any() else 0.0
    options = {"default_transform": _MeanCenteringTransform()}
    if data.intercept_sd is None:
        intercept = pm.CustomDist(
            f"{prefix}intercept",
            -shift,
            logp=_compute_flat_log_density,
            class_name="Flat",
            **options,
        )
    else:
        mean = data.intercept_mean - shift
        intercept = pm.Normal(f"{prefix}intercept", mean, data.intercept_sd, **options)
    return pm.Deterministic(f"{prefix}centred_intercept", intercept + shift)


def _declare_intercept(data: PriorData, coef: Tensor, prefix: str) -> Tensor:
    """Declare the intercept at `origin`, and derive `intercept`, its value at x = 0."""
    if data.intercept_sd is None:
        centered = pm.Flat(f"{prefix}centred_intercept")
    else:
        centered = pm.Normal(f"{prefix}centred_intercept", data.intercept_mean, data.intercept_sd)
    pm.Deterministic(f"{prefix}intercept", centered - (data.origin * coef).sum())
    return centered


def _declare_noise(noise: NoiseData) -> Tensor:
    if noise.floor is None:
        return noise.fixed_sigma
    options = {"default_transform": Interval(bounds_fn=lambda *_: (noise.floor, None))}
    if noise.df is not None:
        return pm.HalfStudentT("sigma", nu=noise.df, sigma=noise.scale, **options)
    if noise.scale is not None:
        return pm.HalfNormal("sigma", noise.scale, **options)
    return pm.HalfFlat("sigma", **options)


def declare_prior(
    data: PriorData, *, power: int = 2, free_intercept: bool = False, prefix: str = ""
) -> tuple[Tensor, Tensor, Tensor]:
    """Declare and return the intercept at `origin`, the coefficients and σ, each None if absent.

    Parameters
    ----------
    data
        The hyperparameters.
    power
        The exponent of the coefficients' penalty: 2 for a Gaussian prior, 1 for a Laplace prior.
    free_intercept
        Whether `intercept` is the free variable, as `pm.sample_posterior_predictive` requires.
    prefix
        The start of the names of the intercept, the coefficients and their dimension.
    """
    mean, family = data.coef_mean, pm.Normal if power == 2 else pm.Laplace
    if free_intercept and not mean.size:  # y ~ 1, whose draws have no `coef` for PyMC to find
        coef = pt.zeros(0)
    elif data.coef_scale is not None:
        coef = family(
            f"{prefix}coef", mean, data.coef_scale, shape=mean.shape, dims=f"{prefix}feature"
        )
    else:
        coef = pm.Flat(f"{prefix}coef", shape=mean.shape, dims=f"{prefix}feature")
        if data.coef_inverse_scale is not None:
            deviations = abs(coef - mean) * data.coef_inverse_scale
            pm.Potential(f"{prefix}coef_prior", -(deviations**power).sum() / power)
    declare_intercept = _declare_free_intercept if free_intercept else _declare_intercept
    intercept = None if data.origin is None else declare_intercept(data, coef, prefix)
    return intercept, coef, _declare_noise(data.noise)


def join_weights(intercept: Tensor, coef: Tensor) -> Tensor:
    """Concatenate the intercept, if there is one, and the coefficients."""
    return coef if intercept is None else pt.concatenate([intercept[None], coef])


def split_weights(data: PriorData, weights: Tensor) -> dict[str, Tensor]:
    """Split `weights` into the declared variables, by name."""
    if data.origin is not None:
        return {"centred_intercept": weights[0], "coef": weights[1:]}
    return {"coef": weights}


def declare_predictor(eta: Tensor, name: str = "eta") -> None:
    """Name a linear predictor, which has an axis of classes if y is multinomial."""
    pm.Deterministic(name, eta, dims=("row", LABEL_DIM)[: eta.ndim])


def declare_linear_predictor(
    data: PriorData, intercept: Tensor, coef: Tensor, design: Array
) -> Tensor:
    """Declare η for each row of `design`, which users can replace with `pm.set_data`."""
    x = pm.Data("x", design, dims=("row", "feature"))
    return x @ coef if intercept is None else intercept + (x - data.origin) @ coef
