"""Newton's method for the likelihood of any family, under a normal or a flat prior."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
from scipy.linalg import lapack

from bayesmodels.distributions.triangular import invert_factor, update_square_factor
from bayesmodels.regression.laplace.hessian import Hessian
from bayesmodels.regression.laplace.likelihood import (
    TALL_ROW_COUNT,
    Expansion,
    Likelihood,
    compute_gram,
    factorize_gram,
)
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.statistics.distinct_rows import SAMPLE_SIZE
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks
from bayesmodels.tables.csr import find_max_magnitudes

TIGHT_TOLERANCE, LOOSE_TOLERANCE = 1e-12, 0.01
"""Squared distances from the mode, in posterior sds, within which the last step is accepted."""

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 60
_MIN_WIDE_TOLERANCE = 1e-6  # conjugate gradients converge only linearly
_SOLVER_TOLERANCE = 0.01  # of a squared residual; Newton's next step corrects the rest
_MAX_AUXILIARY_STEP = 2.0
_DIVERGENT_STEP = 0.1  # in a predictor: the steps towards a maximum at infinity do not shrink
_MIN_SAMPLE_ROWS_PER_COLUMN = 50


class Penalty(NamedTuple):
    """Independent normal priors of the entries of a point. An infinite sd is flat."""

    mean: Array
    sd: Array

    def compute_log_kernel(self, points: Array) -> Array:
        """Return the log density without its normalizing constant."""
        z_scores = (points - self.mean) / self.sd
        return -np.einsum("...i,...i->...", z_scores, z_scores) / 2

    def compute_gradient(self, points: Array) -> Array:
        """Return the derivative of the log density."""
        return (self.mean - points) / self.sd / self.sd


@dataclass(frozen=True)
class Mode:
    """The result of Newton's method, and the Laplace approximation there.

    Attributes
    ----------
    expansion
        The last expansion, from which another search can start.
    step
        The Newton step from there to the mode.
    root
        The triangular root of the negative Hessian of the log posterior.
    """

    expansion: Expansion
    penalty: Penalty
    step: Array
    root: Array

    @property
    def point(self) -> Array:
        """The position of the mode."""
        return self.expansion.point + self.step

    @functools.cached_property
    def covariance_root(self) -> Array:
        """A square root of the covariance of the Laplace approximation."""
        return invert_factor(self.root)[0]

    @functools.cached_property
    def variances(self) -> list[Array]:
        """The approximate variance of each predictor in each row."""
        likelihood, factor = self.expansion.likelihood, self.covariance_root

        def compute_block(design: Array, columns: slice, rows: slice) -> Array:
            loadings = design[rows] @ factor[columns]
            return np.einsum("ij,ij->i", loadings, loadings)

        return [
            stack_blocks(
                functools.partial(compute_block, design, columns), design.shape[:1], len(factor)
            )
            for design, columns in zip(likelihood.designs, likelihood.slices, strict=True)
        ]

    def bound_skewness(self) -> float:
        """Bound the skewness of any combination of the weights of η.

        Under a log or a logit link, a row's information bounds its third derivative.
        """
        likelihood = self.expansion.likelihood
        factor = self.covariance_root[likelihood.slices[0]]
        changes = self.expansion.information[0][0] * np.sqrt(sum(self.variances))
        gram = compute_gram(likelihood.design, likelihood.outcomes.weights * changes)
        return float(np.linalg.norm(factor.T @ gram @ factor, 2))

    @property
    def decrement(self) -> float:
        """The squared length of the step, in posterior sds."""
        return float(np.sum((self.root @ self.step) ** 2))

    def find_divergent_entries(self) -> Array:
        """Return the indices of the entries along which the density levels off with no maximum."""
        likelihood = self.expansion.likelihood
        steps = (likelihood.compute_eta(self.step, k) for k in range(len(likelihood.designs)))
        if all(np.abs(step).max() < _DIVERGENT_STEP for step in steps):
            return np.zeros(0, int)
        changes = np.abs(self.step) * np.append(
            find_max_magnitudes(likelihood.design), likelihood.units
        )
        return np.flatnonzero(~(changes < 0.01 * changes.max()))

    def approximate_log_evidence(self) -> float:
        """Return the Laplace approximation. A flat prior contributes a density of 1/√(2π)."""
        expansion, sd = self.expansion, self.penalty.sd
        log_density = expansion.value + self.penalty.compute_log_kernel(expansion.point)
        log_volume = np.log(sd[sd < np.inf]).sum() + self._compute_log_determinant() / 2
        return float(log_density + self.decrement / 2 - log_volume)

    def _compute_log_determinant(self) -> float:
        return 2 * np.log(np.abs(np.diag(self.root))).sum()


@dataclass(frozen=True)
class WideMode(Mode):
    """A mode of too many variables for a `root`, which is empty. The step is approximate."""

    hessian: Hessian
    gradient: Array

    @classmethod
    def from_expansion(cls, expansion: Expansion, penalty: Penalty) -> WideMode:
        """Find the Newton step by conjugate gradients."""
        gradient = expansion.gradient + penalty.compute_gradient(expansion.point)
        hessian, count = (
            Hessian(expansion, penalty.sd),
            len(expansion.likelihood.family.parameter_names),
        )
        step = hessian.solve(gradient, _SOLVER_TOLERANCE)
        step /= np.abs(step[step.size - count :] / _MAX_AUXILIARY_STEP).max(initial=1)
        return cls(expansion, penalty, step, np.empty((0, 0)), hessian, gradient)

    @property
    @override
    def decrement(self) -> float:
        return float(self.step @ self.gradient)

    @override
    def bound_skewness(self) -> float:
        return np.inf

    @override
    def _compute_log_determinant(self) -> float:
        return self.hessian.estimate_log_determinant()


def _compute_step(expansion: Expansion, penalty: Penalty) -> Mode:
    if expansion.likelihood.is_wide:
        return WideMode.from_expansion(expansion, penalty)
    likelihood, precision_root = expansion.likelihood, np.diag(1 / penalty.sd)
    gradient = expansion.gradient + penalty.compute_gradient(expansion.point)
    root, width = np.zeros(precision_root.shape), likelihood.design.shape[1]
    main = factorize_gram(expansion.gram + precision_root[:width, :width] ** 2)
    if main is None:
        main = update_square_factor(expansion.root, precision_root[:width, :width])
    root[:width, :width] = main
    if width < gradient.size:
        information = likelihood.sum_auxiliary_information(expansion.information)[width:]
        # Several columns at once would start SciPy's BLAS threads, which contend with NumPy's.
        columns = (*information[:, :width], gradient[:width])
        solved = np.array([lapack.dtrtrs(main, column, trans=1)[0] for column in columns])
        units = likelihood.units
        schur = information[:, width:] + precision_root[width:, width:] ** 2
        schur = (schur - solved[:-1] @ solved[:-1].T) / units / units[:, None]
        curvatures, axes, _ = lapack.dsyevd(np.where(np.isfinite(schur), schur, 0), lower=True)
        # Far from the mode, the density need not be concave in the other predictors.
        reduced_gradient = (gradient[width:] - solved[:-1] @ solved[-1]) / units @ axes
        curvatures = np.maximum(curvatures, np.abs(reduced_gradient) / _MAX_AUXILIARY_STEP)
        root[:width, width:] = solved[:-1].T
        rows = np.sqrt(curvatures)[:, None] * axes.T * units
        root[width:, width:] = update_square_factor(rows[:0], rows)
    return Mode(expansion, penalty, lapack.dpotrs(root, gradient)[0], root)


def _search_line(mode: Mode) -> Expansion | None:
    """Halve the step until the density does not fall."""
    start, log_prior = mode.expansion, mode.penalty.compute_log_kernel
    for halving_count in range(_MAX_HALVINGS):
        trial = Expansion(start.likelihood, start.point + mode.step / 2**halving_count, start)
        if trial.curvature_source:  # so close that the likelihood between them is quadratic
            return trial
        increase = trial.value - start.value + log_prior(trial.point) - log_prior(start.point)
        if increase > -1e-9 * (1 + abs(start.value)):
            return trial
    return None


@np.errstate(all="ignore")
def find_mode(start: Expansion, penalty: Penalty, tolerance: float = TIGHT_TOLERANCE) -> Mode:
    """Maximize the penalized likelihood."""
    expansion, previous_decrement = start, np.inf
    tolerance = max(tolerance, _MIN_WIDE_TOLERANCE * start.likelihood.is_wide)
    for _ in range(_MAX_ITERATIONS):
        mode = _compute_step(expansion, penalty)
        decrement = mode.decrement
        has_stalled = 0.9 * previous_decrement < decrement < 1e-6
        if has_stalled or decrement < tolerance or not (accepted := _search_line(mode)):
            break
        expansion, previous_decrement = accepted, decrement
    return mode


@np.errstate(all="ignore")
def start_search(likelihood: Likelihood, prior: GlmPrior) -> tuple[Expansion, Penalty]:
    """Return the arguments of `find_mode`. A tall table starts near the mode of a sample."""
    penalty, (row_count, width) = Penalty(*prior.stack_normal_moments()), likelihood.design.shape
    mean_eta = likelihood.family.estimate_intercept(likelihood.outcomes)
    initial_point = prior.create_initial_point(likelihood.design, mean_eta)
    is_wide = width * _MIN_SAMPLE_ROWS_PER_COLUMN > SAMPLE_SIZE
    is_flat = np.isinf(prior.scale[prior.first_coef_index :]).any()  # a sample may be separated
    if row_count <= TALL_ROW_COUNT or is_wide or is_flat:
        return Expansion(likelihood, initial_point), penalty
    start = Expansion(likelihood.take(slice(SAMPLE_SIZE)), initial_point)
    sample_mode = find_mode(start, penalty, tolerance=1)
    fraction = start.likelihood.outcomes.weights.sum() / likelihood.outcomes.weights.sum()
    point, factor = sample_mode.point, sample_mode.covariance_root
    point += fraction * factor @ (Expansion(likelihood, point).gradient @ factor)
    improved = Expansion(likelihood, point)
    is_better = fraction * improved.value > start.value
    return improved if is_better else Expansion(likelihood, initial_point), penalty
