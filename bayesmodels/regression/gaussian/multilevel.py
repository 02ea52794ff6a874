"""The posterior of a multilevel regression: normal given its scales, and a mixture over those."""

import functools
from typing import override

import numpy as np

from bayesmodels.core.posterior import Marginals, ReferencePosterior
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.distributions.mixture import Mixture, compute_normal_log_pdf
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.families.base import get_noise_factor
from bayesmodels.regression.gaussian.group_effects import LinearFunctions
from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
from bayesmodels.regression.gaussian.group_likelihood import GroupScales
from bayesmodels.regression.gaussian.group_mixture import GroupMixture, Parameters
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.priors.groups import compute_covariance_root, shift_origin
from bayesmodels.regression.priors.linear import RegressionPrior
from bayesmodels.regression.statistics.multilevel import MultilevelStatistics
from bayesmodels.runtime.arrays import Array, Values

_QUANTILE_LEVELS = (np.arange(4096) + 0.5) / 4096
_MIN_EFFECTIVE_FRACTION = 0.7
_LEVERAGE_TOLERANCE = 1e-10


class MultilevelPosterior(RegressionPosterior, ReferencePosterior):
    """The posterior of a linear regression's variables, the group effects and their covariance.

    A block's `row_data` has `z`, if slopes vary, and `group`: the index of a fitted group, or a
    negative number for each new one.
    """

    prior: RegressionPrior
    draw_efficiency = 0.5

    def __init__(self, inputs: MultilevelInputs) -> None:
        self._system, self._groups, self.prior = inputs.system, inputs.groups, inputs.prior
        self._mixture = GroupMixture(inputs)
        self.family = AdditiveNoise(NORMAL, inputs.prior.noise.fixed_sigma)
        self._group_count, self._effect_count = inputs.system.groups.rows.shape[:2]
        self._effect_shape = (self._group_count, 2)[: self._effect_count]
        self._z_at_zero = shift_origin(np.eye(self._effect_count), -inputs.groups.origin).T
        """A row of multipliers of the effects at the origin, for each effect at z = 0."""

    def _to_scale_variables(self, sigma: Array, root: Array) -> Values:
        return dict.fromkeys(self.family.parameter_names, sigma) | self._groups.to_variables(root)

    def _to_variables(self, parameters: Parameters) -> Values:
        effects = shift_origin(parameters.effects, -self._groups.origin)
        variables = self.prior.centering.to_variables(parameters.weights)
        variables |= self._to_scale_variables(parameters.sigma, parameters.root)
        return variables | {"group_effect": effects.reshape(-1, *self._effect_shape)}

    @override
    def compute_estimate(self, kind: str) -> Values:
        variables = self._to_variables(self._mixture.get_estimate(kind))
        values = {name: np.asarray(v[0] + 0.0) for name, v in variables.items()}  # no -0.0
        if kind == "mean":  # the sds at z = 0 are not linear in those at the origin
            values |= {name: np.asarray(m.mean()) for name, m in self._scale_marginals.items()}
        return values

    @override
    def prepare(self, estimate: str) -> None:
        self._mixture.get_estimate("mean" if estimate == "bayes" else estimate)

    @property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        if self._mixture.get_estimate("map").root[0].any(axis=1).all():
            return ""
        return "The mode is on the boundary: an sd of the groups is 0 there."

    @functools.cached_property
    def _scale_marginals(self) -> dict[str, Marginals]:
        weights, scales = self._mixture.sample.weights, self._mixture.scales
        values = self._to_scale_variables(scales.sigma, scales.to_data_units(self._system))
        return {
            name: Empirical(
                np.quantile(
                    value, _QUANTILE_LEVELS, axis=0, weights=weights, method="inverted_cdf"
                ),
                (-1.0, 1.0) if name == "group_correlation" else (0.0, np.inf),
            )
            for name, value in values.items()
        }

    def _mix_nodes(self, means: Array, variances: Array) -> Mixture:
        return Mixture(self._mixture.nodes.probabilities, means, np.sqrt(variances))

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        nodes, to_variables = self._mixture.nodes, self.prior.centering.to_variables
        marginals: dict[str, Marginals] = {
            name: self._mix_nodes(to_variables(nodes.means)[name].T, (loadings**2).sum(axis=1).T)
            for name, loadings in to_variables(nodes.roots.mT).items()
        }
        indices = np.repeat(np.arange(self._group_count), self._effect_count)
        x = np.zeros((indices.size, self.prior.mean.size))
        functions = LinearFunctions(x, np.tile(self._z_at_zero, (self._group_count, 1)), indices)
        moments = self._mixture.compute_moments(functions)
        effects = self._mix_nodes(*(part.reshape(*self._effect_shape, -1) for part in moments))
        return marginals | self._scale_marginals | {"group_effect": effects}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        parameters = self._mixture.draw(size, rng)
        return self._to_variables(parameters) | self._groups.to_free_variables(parameters.root)

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values | None:
        draws = super().draw_prior(size, rng)
        return draws and draws | self._groups.draw(size, self._group_count, rng)

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return super().compute_log_prior(draws) | self._groups.compute_log_density(draws)

    @override
    def compute_log_density(self, point: Values) -> float:
        """Evaluate the density with the effects integrated out, up to a constant."""
        sigma = np.atleast_1d(self.prior.noise.fixed_sigma or point["sigma"])
        root = compute_covariance_root(self._groups.to_origin(point))
        scales = GroupScales(sigma, root[None] / self._system.units[:, None] / sigma)
        likelihood = self._mixture.space.likelihood
        log_determinant = likelihood.compute_log_determinant(scales.root)
        [profile] = likelihood.compute_log_density(scales, log_determinant, integrated=False)
        [mean], [weight_root] = likelihood.compute_weight_moments(scales)
        offsets = np.linalg.solve(weight_root, self.prior.centering.to_weights(point) - mean)
        logs = [
            v
            for name, v in self.compute_log_prior(point).items()
            if name not in ("intercept", "coef")
        ]
        return float(profile - offsets @ offsets / 2 + sum(logs))

    @override
    def compute_log_evidence(self) -> float:
        self.prior.validate_proper()
        constant = (
            compute_normal_log_pdf(0.0, self.prior.scale).sum() + self._system.pooled.log_jacobian
        )
        constant += self._mixture.space.likelihood.log_constant
        return float(self._mixture.sample.log_evidence + constant)

    def _read_z(self, block: Block, origin: float) -> Array:
        ones = np.ones((block.design.shape[0], 1))
        return ones if self._effect_count == 1 else np.c_[ones, block.row_data["z"] - origin]

    def _read_functions(self, block: Block) -> LinearFunctions:
        x = self.prior.centering.transform(block.design)
        z = self._read_z(block, self._groups.origin)
        return LinearFunctions(x, z, np.maximum(block.row_data["group"], -1))

    @override
    def compute_predictors(
        self, block: Block, draws: Values, rng: np.random.Generator
    ) -> list[Array]:
        (eta,), z = super().compute_predictors(block, draws, rng), self._read_z(block, 0.0)
        groups, indices = np.unique(block.row_data["group"], return_inverse=True)
        fitted = draws["group_effect"].reshape(len(eta), -1, z.shape[1])[:, groups[groups >= 0]]
        noise = rng.standard_normal((len(eta), (groups < 0).sum(), z.shape[1]))
        effects = np.concatenate([noise @ compute_covariance_root(draws).mT, fitted], axis=1)
        return [eta + np.einsum("drk,rk->dr", effects[:, indices], z)]

    @override
    def sum_loadings(self, block: Block, weights: Array) -> Values:
        groups, z = block.row_data["group"], weights[:, None] * self._read_z(block, 0.0)
        totals = np.zeros((self._group_count, self._effect_count))
        np.add.at(totals, groups[groups >= 0], z[groups >= 0])
        effects = {"group_effect": totals.reshape(self._effect_shape)}
        return super().sum_loadings(block, weights) | effects

    @override
    def combine_variables(self, loadings: Values) -> Marginals:
        if not loadings.keys() <= {"intercept", "coef", "group_effect"}:
            return super().combine_variables(loadings)
        x, mixture = self.prior.to_weight_loadings(loadings), self._mixture
        z = loadings.get("group_effect", np.zeros((len(x), *self._effect_shape)))
        z = z.reshape(len(x), -1, self._effect_count) @ self._z_at_zero
        moments = [
            mixture.effects.compute_sum_moments(*row, mixture.nodes)
            for row in zip(x, z, strict=True)
        ]
        return self._mix_nodes(*np.swapaxes(moments, 0, 1))

    @override
    def predict_mean(self, block: Block, estimate: str) -> Array:
        point = self._mixture.get_estimate("mean" if estimate == "bayes" else estimate)
        x, z, indices = self._read_functions(block)
        return x @ point.weights[0] + (indices >= 0) * (z * point.effects[0, indices]).sum(axis=1)

    def _compute_noise_sds(self, block: Block) -> Array:
        """Compute the noise sds, which broadcast to (row, node)."""
        return np.outer(get_noise_factor(block.row_data), self._mixture.nodes.scales.sigma)

    @override
    def predict_distribution(self, block: Block, estimate: str) -> Mixture:
        functions = self._read_functions(block)
        if estimate == "bayes":
            means, variances = self._mixture.compute_moments(functions)
            return self._mix_nodes(means, variances + self._compute_noise_sds(block) ** 2)
        point, is_new = self._mixture.get_estimate(estimate), functions.group_indices < 0
        group_sds = is_new * np.linalg.norm(functions.z @ point.root[0], axis=1)
        sds = np.hypot(point.sigma * get_noise_factor(block.row_data), group_sds)
        return Mixture.from_normals(self.predict_mean(block, estimate), sds)

    @override
    def compute_mean_quantiles(self, block: Block, q: Array) -> Array:
        moments = self._mixture.compute_moments(self._read_functions(block))
        return self._mix_nodes(*moments).ppf(q[:, None])

    def compute_loo(self, block: Block, y: Array) -> Array:
        """Compute the log density of each fitted row's y, given the other rows.

        It is NaN for a row that moves the scales too far for their nodes to be reweighted.
        """
        probabilities, sds = self._mixture.nodes.probabilities, self._compute_noise_sds(block)
        means, variances = self._mixture.compute_moments(self._read_functions(block))
        with np.errstate(all="ignore"):
            complement = 1 - variances / sds**2  # of the leverage
            losses = -compute_normal_log_pdf(
                (y[:, None] - means) / complement, sds / np.sqrt(complement)
            )
            ratios = np.exp(losses - losses.max(axis=1, keepdims=True))
            average = ratios @ probabilities
            is_reliable = average**2 > _MIN_EFFECTIVE_FRACTION * (ratios**2 @ probabilities)
            is_reliable &= complement.min(axis=1) > _LEVERAGE_TOLERANCE
        return np.where(is_reliable, -np.log(average) - losses.max(axis=1), np.nan)

    def score_held_out(self, statistics: MultilevelStatistics, block: Block, y: Array) -> float:
        """Return the log predictive of one row, under this prior and the other rows' statistics."""
        others = MultilevelInputs.from_statistics(statistics, self.prior, self._groups)
        return MultilevelPosterior(others).predict_distribution(block, "bayes").log_pdf(y)[0]

    def compare_pooling(self, effect: int) -> tuple[Array, Array, Mixture]:
        """Return each group's unpooled mean (0) or slope (1), its standard error and posterior.

        The unpooled slope of a group in which z is constant is NaN.
        """
        rows = self._system.groups.rows[:, effect]
        loadings = self._system.groups.loadings[:, effect] / self._system.units
        is_absent = loadings[:, effect] <= 0
        norms = np.where(is_absent, np.nan, loadings[:, effect])
        x, z = rows[:, :-1] / norms[:, None], loadings / norms[:, None]
        x[is_absent] = rows[:, :-1].T @ loadings[:, effect] / (loadings[:, effect] ** 2).sum()
        z[is_absent] = np.eye(self._effect_count)[effect]
        moments = self._mixture.compute_moments(LinearFunctions(x, z, np.arange(len(x))))
        sigma = self._mixture.get_estimate("mean").sigma
        return rows[:, -1] / norms, sigma / norms, self._mix_nodes(*moments)
