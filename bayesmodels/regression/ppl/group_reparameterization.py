"""Coordinates in which a multilevel regression's posterior is nearly isotropic."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.regression.ppl import priors
from bayesmodels.regression.ppl.group_model import MultilevelData, declare
from bayesmodels.runtime.arrays import EPSILON, Array

if TYPE_CHECKING:
    from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
    from bayesmodels.regression.statistics.group_system import InitialScales

_ZERO_TOLERANCE = 1e-6


class Fold(NamedTuple):
    """An sd is σ·unit·|sinh(start + step·x)|, or 0 if that argument is within `tolerance`."""

    unit: float
    start: float
    step: float
    tolerance: float


class WeightAxes(NamedTuple):
    """Directions in which the weights are nearly independent.

    The last axis of `precisions` and of `shifts`, the precisions times the means, has the terms of
    the prior, the scatter within groups, the group means and the group slopes.
    """

    center: Array
    axes: Array
    precisions: Array
    shifts: Array


class ReparameterizedData(NamedTuple):
    """The data with the constants of the reparameterization.

    Attributes
    ----------
    mean_log_sd, log_sd_step
        The log of the rows' geometric mean sd at the origin, and its change per unit of position.
    power
        Half the fraction of the rows that an effect's variance adds to.
    within_fraction
        The fraction of the information about the slopes that lies within groups.
    """

    data: MultilevelData
    axes: WeightAxes
    folds: tuple[Fold, ...]
    mean_log_sd: float
    log_sd_step: float
    power: float
    within_fraction: float
    correlation_step: float


def _declare_model(constants: ReparameterizedData) -> None:
    declare(constants.data)


def _compute_average_block(
    ratios: Tensor, correlation: Tensor, within_fraction: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Compute the variances over σ² of an average group's mean and slope, and the determinant."""
    intercept = 1 + ratios[0] ** 2
    if len(ratios) == 1:
        return [intercept], intercept
    slope = ratios[1] ** 2
    determinant = intercept + slope * (1 + within_fraction * (intercept - 1) * (1 - correlation**2))
    return [intercept + (1 - within_fraction) * slope, 1 + within_fraction * slope], determinant


def reparameterize(position: Tensor, constants: ReparameterizedData) -> Reparameterization:
    """Map a position, whose last entries are the scales, to the variables.

    The weights are non-centered, so there is no funnel. An sd folds at 0, so its density is smooth
    there. σ decreases as the sds increase, following the ridge that groups of one row create.
    """
    data, axes, values = constants.data, constants.axes, {}
    ratios, log_jacobian, scale_count = [], 0.0, 0
    for scale_count, fold in enumerate(constants.folds, 1):
        offset = fold.start + fold.step * position[-scale_count]
        positive, negative = pt.expm1(offset), pt.expm1(-offset)
        ratios.append((positive - negative) / 2 * (abs(offset) > fold.tolerance))
        log_jacobian += pt.log(2 + positive + negative)
    correlation = 0.0
    if len(ratios) == 2:
        scale_count += 1
        correlation = pt.tanh(constants.correlation_step * position[-scale_count])
        values["unit_correlation"] = (1 + pt.sign(ratios[0] * ratios[1]) * correlation) / 2
        log_jacobian += pt.log1p(-(correlation**2))
    variances, determinant = _compute_average_block(ratios, correlation, constants.within_fraction)
    if data.prior.noise.fixed_sigma is not None:
        sigma = data.prior.noise.fixed_sigma
    else:
        scale_count += 1
        mean_log_sd = constants.mean_log_sd + constants.log_sd_step * position[-scale_count]
        log_sigma = mean_log_sd - constants.power * pt.log(determinant)
        sigma = values["sigma"] = pt.exp(log_sigma)
        log_jacobian += (1 + len(ratios)) * log_sigma
    names = ["group_sd"] if len(ratios) == 1 else ["centred_intercept_sd", "slope_sd"]
    for name, fold, ratio in zip(names, constants.folds, ratios, strict=True):
        values[name] = sigma * fold.unit * abs(ratio)
    parts = pt.stack([1.0, *(1 / (sigma**2 * variance) for variance in (1, *variances))])
    precisions = axes.precisions @ parts
    coordinates = axes.shifts @ parts / precisions + position[:-scale_count] / pt.sqrt(precisions)
    values |= priors.split_weights(data.prior, axes.center + axes.axes @ coordinates)
    return Reparameterization(values, log_jacobian - pt.log(precisions).sum() / 2)


def _compute_axes(
    inputs: MultilevelInputs, initial: InitialScales, variances: list[float]
) -> WeightAxes:
    system, prior_rows = inputs.system, inputs.prior_rows
    center, root = system.solve_weights(initial, prior_rows)
    whitened, split = system.whiten_rows(initial), system.between_count
    parts = [prior_rows, whitened[split:, 0], *whitened[:split].swapaxes(0, 1)]
    matrices = [part[:, :-1] @ root for part in parts]
    # The directions of each part get a distinct eigenvalue.
    mixed = sum(index * matrix.T @ matrix for index, matrix in enumerate(matrices))
    rotation = np.linalg.eigh(mixed)[1]
    factors = [1, *(initial.sigma**2 * variance for variance in (1, *variances))]
    precisions, shifts = [], []
    for part, matrix, factor in zip(parts, matrices, factors, strict=True):
        precisions.append(factor * ((matrix @ rotation) ** 2).sum(axis=0))
        shifts.append(factor * (part[:, -1] - part[:, :-1] @ center) @ matrix @ rotation)
    return WeightAxes(center, root @ rotation, np.transpose(precisions), np.transpose(shifts))


def create_problem(
    data: MultilevelData, inputs: MultilevelInputs, initial: InitialScales, *, for_mode: bool
) -> Problem:
    """Reparameterize the declaration about these initial scales."""
    system, ratios = inputs.system, initial.ratios
    within_fraction = float((system.groups.loadings[:, -1, -1] ** 2).sum() / system.group_count)
    variances, determinant = _compute_average_block(ratios, 0.0, within_fraction)
    starts = np.arcsinh(ratios)
    steps = 1 / np.tanh(starts) / np.sqrt(2 * system.group_count + 4)
    measured_count = system.measured_counts.sum()
    power = measured_count / system.effect_count / max(system.row_count, measured_count) / 2
    constants = ReparameterizedData(
        data,
        axes := _compute_axes(inputs, initial, variances),
        tuple(
            map(Fold, system.units, starts, steps, for_mode * _ZERO_TOLERANCE * steps, strict=True)
        ),
        np.log(initial.sigma) + power * np.log(determinant),
        (2 * system.row_count + 4) ** -0.5,
        power,
        within_fraction,
        (system.group_count + 2) ** -0.5,
    )
    size = axes.center.size + 2 * system.effect_count - 1 + (inputs.prior.noise.fixed_sigma is None)
    magnitudes = np.abs(system.whiten_rows(initial)) @ np.append(np.abs(axes.center), 1)
    rounding = 8 * EPSILON * float(np.linalg.norm(magnitudes))
    return Problem(_declare_model, reparameterize, constants, size, system.row_count, rounding)
