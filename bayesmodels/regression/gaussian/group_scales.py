"""The one to four scales of a multilevel regression: their modes, and the integral over them."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import special

from bayesmodels.distributions.importance import Sample
from bayesmodels.distributions.modes import Mode, find_mode, sample_modes
from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
from bayesmodels.regression.gaussian.group_likelihood import GroupLikelihood, GroupScales
from bayesmodels.regression.statistics.group_system import InitialScales
from bayesmodels.runtime.arrays import Array

_MAX_LOG_DISTANCE = 13.0  # further from the initial scales, the quadratic form loses all precision
_ZERO_TOLERANCE = 1e-5
_LOG_VARIANCE_GRID = np.array([-9, -5, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 4])


class ScaleSpace:
    """Coordinates in which the scales' density is smooth and nearly isotropic.

    An effect's sd over its standard error is |sinh(u)|. That is logarithmic far from 0 and folds at
    0, so a mode there is an interior one. The correlation is tanh(2 sinh(v / 2)), which gives v
    light tails. Unless σ is known, the last coordinate moves the geometric mean of the rows'
    variances, which is identified even where σ and the group sds are not.

    With `is_flat` the scales have no prior, and 2 sinh(v / 2) is the off-diagonal entry of the
    Cholesky factor, so that the MLE can reach a correlation of ±1.
    """

    def __init__(self, inputs: MultilevelInputs, *, is_flat: bool = False) -> None:
        system, initial = inputs.system, inputs.starts[-1]
        self.likelihood = GroupLikelihood(system, inputs.prior_rows, initial)
        self._inputs, self._noise, self._is_flat = inputs, inputs.prior.noise, is_flat
        self._effect_count, has_slope = system.effect_count, system.effect_count == 2
        self._power = 0.5 / max(system.row_count, system.measured_counts.sum())
        steps = np.append(np.array([0.5, 0.5, 1]) / system.group_count, self._power) ** 0.5
        self._steps = steps[[True, has_slope, has_slope, self._noise.fixed_sigma is None]]
        self._bounds = np.full(self._steps.size, _MAX_LOG_DISTANCE)
        self._bounds[: system.effect_count] += np.arcsinh(initial.ratios)
        if has_slope:
            self._bounds[2] = 2 * (self._bounds[1] if is_flat else np.arcsinh(self._bounds[2] / 2))
        self._initial_log_sd = self._compute_mean_log_sd(initial)

    def _compute_mean_log_sd(self, scales: InitialScales) -> float:
        log_determinant = self.likelihood.compute_log_determinant(np.diag(scales.ratios)[None])[0]
        return float(np.log(scales.sigma) + self._power * log_determinant)

    def to_scales(self, points: Array) -> tuple[GroupScales, Array]:
        """Return the scales at these points, and their log determinants."""
        k = self._effect_count
        root = np.zeros((len(points), k, k), order="F")
        root[:, range(k), range(k)] = np.sinh(points[:, :k])
        if k == 2:
            root[:, 1, 0] = fisher_z = 2 * np.sinh(points[:, 2] / 2)
            if not self._is_flat:
                root[:, 1, 0] = root[:, 1, 1] * np.tanh(fisher_z)
                root[:, 1, 1] /= np.cosh(fisher_z)
        log_determinant = self.likelihood.compute_log_determinant(root)
        if self._noise.fixed_sigma:
            sigma = np.full(len(points), self._noise.fixed_sigma)
        else:
            sigma = np.exp(self._initial_log_sd + points[:, -1] - self._power * log_determinant)
        return GroupScales(sigma, root), log_determinant

    def _compute_log_density(self, points: Array, *, integrated: bool = False) -> Array:
        """Evaluate the profile density of the scales, or the marginal density of the points."""
        points = np.asfortranarray(points)  # several times faster for so few columns
        is_inside = (np.abs(points) <= self._bounds).all(axis=1)
        points = points.clip(-self._bounds, self._bounds)
        prior = self._inputs.groups.covariance
        k = self._effect_count
        scales, log_determinant = self.to_scales(points)
        logs = self.likelihood.compute_log_density(scales, log_determinant, integrated=integrated)
        if not self._is_flat:
            units = np.outer(self._inputs.system.units, scales.sigma).T
            logs += prior.compute_sd_log_pdf(units * np.abs(np.sinh(points[:, :k])))
            logs += integrated * np.log(units * np.cosh(points[:, :k])).sum(axis=1)
            if k == 2:
                fisher_z = 2 * np.sinh(points[:, 2] / 2)
                logs += prior.compute_partial_log_pdf(np.tanh(fisher_z)[:, None])
                logs += integrated * np.log(np.cosh(points[:, 2] / 2) / np.cosh(fisher_z) ** 2)
            if not self._noise.fixed_sigma:
                logs += self._noise.log_pdf(scales.sigma) + integrated * np.log(scales.sigma)
        return np.where(is_inside, logs, -np.inf)

    def _fold_points(self, points: Array) -> Array:
        return np.where(np.arange(points.shape[1]) < self._effect_count, np.abs(points), points)

    def _compute_log_marginal(self, points: Array) -> Array:
        # Since Φ(u) + Φ(-u) = 1, this counts each fold once, and leaves no edge at 0.
        width = (2 / self._inputs.system.group_count) ** 0.25 / 4
        sides = sum(special.log_ndtr(points[:, j] / width) for j in range(self._effect_count))
        return self._compute_log_density(self._fold_points(points), integrated=True) + sides

    def _find_modes(self, log_density: Callable[[Array], Array]) -> list[Mode]:
        """Find a mode near each initial value, in units of `_steps`. The first grid is wide."""
        modes, k = list[Mode](), self._effect_count
        for initial in self._inputs.starts:
            factors = np.ones(1) if modes else np.exp(_LOG_VARIANCE_GRID[::k] / 2)
            axes = [np.arcsinh(ratio * factors) for ratio in initial.ratios]
            axes += [np.array([-1.0, 0.1, 1.0])] * (k - 1)
            if not self._noise.fixed_sigma:
                axes.append(np.array([self._compute_mean_log_sd(initial) - self._initial_log_sd]))
            grid = np.array(list(itertools.product(*axes)))
            start = grid[log_density(grid).argmax()] / self._steps
            modes.append(find_mode(lambda points: log_density(points * self._steps), start))
        return modes

    def find_joint_mode(self) -> GroupScales:
        """Find the scales of the joint mode with the weights. An sd of 0 is exact."""
        point = max(self._find_modes(self._compute_log_density), key=lambda m: m.log_density).point
        point = point * (np.abs(point) > _ZERO_TOLERANCE) * self._steps
        return self.to_scales(point[None])[0]

    def approximate_log_integral(self) -> float:
        """Apply Laplace's method to the marginal density of the scales, up to a constant."""
        modes = self._find_modes(self._compute_log_marginal)
        return max(mode.log_mass for mode in modes) + self.likelihood.log_constant

    def create_sampler(self) -> Callable[[np.random.Generator, int], Sample]:
        """Create a function that draws a number of points from the scales' marginal posterior."""

        def round_values(values: Array) -> Array:
            """Round, so that a fit in chunks gets the same points as the batch fit."""
            return (256 * values).round() / 256

        modes = [
            Mode(
                round_values(point) * self._steps, round_values(root) * self._steps[:, None], value
            )
            for point, root, value in self._find_modes(self._compute_log_marginal)
        ]

        def draw(rng: np.random.Generator, size: int) -> Sample:
            sample = sample_modes(self._compute_log_marginal, modes, rng, size)
            draws, points = self._fold_points(sample.draws), self._fold_points(sample.points)
            return sample._replace(draws=draws, points=points)

        return draw
