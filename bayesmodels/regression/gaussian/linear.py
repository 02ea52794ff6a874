"""The posterior of a linear regression with independent normal or flat priors on its weights.

Given σ it is normal. One thin SVD makes that normal diagonal for every σ at once, so what remains
is a one-dimensional integral whose nodes each cost O(rank).
"""

import functools
from typing import override

import numpy as np

from bayesmodels.core.posterior import Marginals, ReferencePosterior, UndefinedError
from bayesmodels.distributions.mixture import Mixture, compute_normal_log_pdf
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.distributions.triangular import update_square_factor
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.families.base import get_noise_factor
from bayesmodels.regression.gaussian.combinations import Combinations
from bayesmodels.regression.gaussian.diagonal import Basis, diagonalize
from bayesmodels.regression.gaussian.noise import NoisePosterior, Spectrum
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.posterior import (
    MIXTURE_FLOATS_PER_ROW,
    Predictive,
    RegressionPosterior,
)
from bayesmodels.regression.priors.linear import RegressionPrior
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.runtime.arrays import Array, Values

_LEVERAGE_TOLERANCE = 1e-11
_MAX_CANCELLATION = 1e5
_GAUSS_RULE_CELLS = 8


class LinearPosterior(RegressionPosterior, ReferencePosterior):
    """The posterior of `intercept`, `coef` and, unless it is known, `sigma`."""

    prior: RegressionPrior

    def __init__(self, system: LeastSquares, prior: RegressionPrior) -> None:
        self.system, self.prior = system, prior
        self.family = AdditiveNoise(NORMAL, prior.noise.fixed_sigma)
        self._estimates: dict[str, tuple[Array, float]] = {}

    @functools.cached_property
    def _diagonal(self) -> tuple[Spectrum, Basis]:
        return diagonalize(self.system, self.prior.mean, self.prior.scale)

    @functools.cached_property
    def noise(self) -> NoisePosterior:
        """The marginal posterior of σ."""
        return NoisePosterior(self._diagonal[0], self.prior.noise)

    @property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        if self.noise.joint_mode > self.prior.noise.floor:
            return ""
        return "The fit can be exact, so the mode is on the boundary: sigma is on its floor."

    def _add_sigma[T](self, variables: dict[str, T], sigma: T) -> dict[str, T]:
        return variables if self.prior.noise.fixed_sigma else variables | {"sigma": sigma}

    def _get_estimate(self, estimate: str) -> tuple[Array, float]:
        """Return the weights and σ of a point estimate; "bayes" gives the posterior mean."""
        if estimate not in self._estimates:
            self._estimates[estimate] = self._compute_estimate(estimate)
        return self._estimates[estimate]

    def _compute_estimate(self, estimate: str) -> tuple[Array, float]:
        if estimate == "mle":
            rms = max(np.sqrt(self.system.residual_sum / self.system.n), self.prior.noise.floor)
            return self.system.solution, self.prior.noise.fixed_sigma or rms
        spectrum, basis = self._diagonal
        if estimate == "map":
            sigma = self.noise.joint_mode
            u = spectrum.compute_moments(np.array([sigma]))[0][0]
        else:
            sigma, u = float(self.noise.mean()), self.noise.mean_coordinates
        return self.prior.mean + basis.matrix @ u, sigma

    @override
    def prepare(self, estimate: str) -> None:
        self._get_estimate(estimate)

    @override
    def compute_estimate(self, kind: str) -> Values:
        weights, sigma = self._get_estimate(kind)
        return self._add_sigma(self.prior.centering.to_variables(weights), np.asarray(sigma))

    def _combine_weights(self, rows: Array) -> Combinations:
        """Return the distribution of `rows @ weights`."""
        loadings = self._diagonal[1].compute_loadings(rows)
        return Combinations(self.noise, rows @ self.prior.mean, loadings)

    @functools.cached_property
    def _has_small_offsets(self) -> bool:
        """Whether centering the columns would gain no more than two digits."""
        scatter = self.system.scatter
        return bool((np.abs(scatter.means) <= 100 * scatter.compute_sds(centered=True))[:-1].all())

    def _multiply(self, design: Array, weights: Array) -> Array:
        """Compute `centering.transform(design) @ weights` without a copy, in column-major order."""
        if (origin := self.prior.centering.origin) is None:
            return (weights.T @ design.T).T
        if self._has_small_offsets:
            constant = weights[0] - origin @ weights[1:]
        else:
            constant, design = weights[0], design - origin
        product = (weights[1:].T @ design.T).T
        product += constant
        return product

    def _compute_null_sd(self, design: Array) -> Array | float:
        if not (basis := self._diagonal[1]).has_null_space:
            return 0.0
        return basis.compute_null_sd(self.prior.centering.transform(design))

    @functools.cached_property
    def _basis_and_mean(self) -> Array:
        return np.column_stack([self._diagonal[1].matrix, self.prior.mean])

    def _project_rows(self, design: Array) -> tuple[Array, Array]:
        """Compute the rows' predictions at the prior mean, and their loadings on u."""
        product = self._multiply(design, self._basis_and_mean)
        product[:, -2] = self._compute_null_sd(design)
        return product[:, -1], product[:, :-1]

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        first, loadings = self.prior.first_coef_index, self._diagonal[1].compute_weight_loadings()
        coef = Combinations(self.noise, self.prior.mean[first:], loadings[first:])
        marginals: dict[str, Marginals] = {"coef": coef}
        if (origin := self.prior.centering.origin) is not None:
            marginals = {"intercept": self._combine_weights(np.append(1, -origin))} | marginals
        return self._add_sigma(marginals, self.noise)

    @override
    def combine_variables(self, loadings: Values) -> Marginals:
        if "sigma" in loadings:
            return super().combine_variables(loadings)
        return self._combine_weights(self.prior.to_weight_loadings(loadings))

    @override
    def compute_mean_quantiles(self, block: Block, q: Array) -> Array:
        return Combinations(self.noise, *self._project_rows(block.design)).ppf(q[:, None])

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        spectrum, basis = self._diagonal
        sigma = self.noise.draw(size, rng)
        means, variances = spectrum.compute_moments(sigma)
        weights = basis.draw(means + np.sqrt(variances) * rng.standard_normal(means.shape), rng)
        weights += self.prior.mean
        return self._add_sigma(self.prior.centering.to_variables(weights), sigma)

    @override
    def compute_log_density(self, point: Values) -> float:
        (spectrum, basis), noise = self._diagonal, self.prior.noise
        sigma = np.atleast_1d(noise.fixed_sigma or point["sigma"])
        u = basis.to_coordinates(self.prior.centering.to_weights(point) - self.prior.mean)
        means, variances = spectrum.compute_moments(sigma)
        log_density = compute_normal_log_pdf(u - means, np.sqrt(variances)).sum()
        if noise.fixed_sigma is None:
            log_density += (spectrum.compute_log_marginal(sigma) + noise.log_pdf(sigma))[0]
        return float(log_density)

    @override
    def compute_log_evidence(self) -> float:
        self.prior.validate_proper()
        return self.noise.log_evidence + self.system.log_jacobian

    @functools.cached_property
    def _covariance_root(self) -> Array:
        """A square root of the weights' posterior covariance, outside the null space."""
        (spectrum, basis), weights = self._diagonal, self.noise.weights
        means, variances = spectrum.compute_moments(self.noise.nodes)
        between = np.sqrt(weights)[:, None] * (means - weights @ means)
        return basis.matrix @ update_square_factor(np.diag(np.sqrt(weights @ variances)), between).T

    @override
    def predict_mean(self, block: Block, estimate: str) -> Array:
        return self._multiply(block.design, self._get_estimate(estimate)[0])

    @override
    def predict_sd(self, block: Block, estimate: str) -> Array:
        rows, factor = block.design, get_noise_factor(block.row_data)
        if estimate != "bayes":
            return np.full(len(rows), self._get_estimate(estimate)[1] * factor)
        if self.noise.moment_bound <= 2:
            return np.full(len(rows), np.inf)
        loadings = self._multiply(rows, self._covariance_root)
        variance = self.noise.weights @ self.noise.nodes**2 * factor**2
        variance += self._compute_null_sd(rows) ** 2
        return np.sqrt(variance + np.einsum("ij,ij->i", loadings, loadings))

    @override
    def count_predictive_cells(self, estimate: str) -> int:
        has_few_nodes = estimate != "bayes" or self.prior.noise.fixed_sigma or self.noise.gauss_rule
        return _GAUSS_RULE_CELLS if has_few_nodes else MIXTURE_FLOATS_PER_ROW

    @override
    def predict_distribution(self, block: Block, estimate: str) -> Predictive:
        if estimate != "bayes":
            means, sds = self.predict_mean(block, estimate), self.predict_sd(block, estimate)
            return Mixture.from_normals(means, sds)
        factor = get_noise_factor(block.row_data)
        return Combinations(self.noise, *self._project_rows(block.design), factor)

    def compute_loo(self, block: Block, y: Array) -> Array:
        """Compute the log density of each fitted row's y, given the other rows.

        It is NaN for a row that holds nearly all the squared error, such as a gross outlier or a
        row whose removal leaves an exact fit. The other rows' error is then lost in rounding.
        """
        spectrum, factor = self._diagonal[0], get_noise_factor(block.row_data)
        base, loadings = self._project_rows(block.design)
        values = np.where(spectrum.singular_values > 0, spectrum.singular_values, np.inf)
        vectors = loadings / values / np.reshape(factor, (-1, 1))  # the left singular vectors
        # The least-squares terms are kept apart from the prior's. Otherwise, as σ falls,
        # 1 - leverage would be lost in rounding wherever the row can be fitted exactly.
        squares, residual = vectors**2, (y - base) / factor - vectors @ spectrum.projections
        complement = 1 - squares.sum(axis=1)
        residual, complement = np.where(complement > _LEVERAGE_TOLERANCE, [residual, complement], 0)
        is_essential = complement + squares @ spectrum.is_penalized < _LEVERAGE_TOLERANCE
        if is_essential.any() or self.noise.moment_bound <= 1:
            raise UndefinedError(
                f"Without row {is_essential.argmax()} the posterior under a flat prior is "
                "improper, so leave-one-out is undefined. Give finite prior scales."
            )

        def compute_errors(sigma: Array, rows: Array | slice) -> tuple[Array, Array]:
            """Compute each row's leave-one-out error, and the sd of that error."""
            shrinkage = spectrum.compute_shrinkage(sigma)
            divisor = complement[rows] + shrinkage @ squares[rows].T
            error = residual[rows] + (shrinkage * spectrum.projections) @ vectors[rows].T
            return error / divisor, sigma[:, None] / np.sqrt(divisor)

        selected = np.arange(y.size)
        if self.prior.noise.fixed_sigma is None and spectrum.row_count > 1:
            sigma = np.array([self.prior.noise.floor, self.noise.nodes[0]])
            row_errors = np.divide(*compute_errors(sigma, slice(None))) ** 2
            total = (spectrum.compute_squared_error(sigma) / sigma**2)[:, None]
            is_stable = row_errors < _MAX_CANCELLATION * np.maximum(total - row_errors, 1)
            selected = selected[is_stable.all(axis=0)]
        logs = np.full(y.size, np.nan)
        logs[selected] = -self.noise.compute_log_expectations(
            lambda sigma, rows: -compute_normal_log_pdf(*compute_errors(sigma, selected[rows]))
        )
        return logs - np.log(factor)

    def score_held_out(self, statistics: RegressionStatistics, block: Block, y: Array) -> float:
        """Return the log predictive of one row, under this prior and the other rows' statistics."""
        others = LinearPosterior(statistics.create_system(self.prior.centering), self.prior)
        return others.predict_distribution(block, "bayes").log_pdf(y)[0]
