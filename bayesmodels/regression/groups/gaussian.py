"""Group terms with normal noise, for which the linearization of the likelihood is exact."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.distributions.modes import find_mode
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.families.base import (
    NOISE_ARGUMENTS,
    Outcomes,
    Parameters,
    RowData,
    get_noise_factor,
)
from bayesmodels.regression.groups import modes
from bayesmodels.regression.groups.posterior import GroupPosterior
from bayesmodels.regression.groups.target import Target
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.statistics.crossed import CrossedStatistics
from bayesmodels.runtime.arrays import Array

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor
    from bayesmodels.regression.ppl.glm_priors import GlmPriorData

_MIN_NOISE_RATIO = 1e-7  # of sigma to its initial value; the Schur complement has no digit left


@dataclass(frozen=True)
class NormalNoise(AdditiveNoise):
    """Normal noise, with derivatives that suit y in any units. A known sigma may be omitted."""

    row_arguments = NOISE_ARGUMENTS

    def _get_sds(self, parameters: Parameters, row_data: RowData) -> Array:
        return (self.known_sigma or parameters[0]) * np.asarray(get_noise_factor(row_data))

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        return self.noise.compute_scaled_log_pdf(y - eta, self._get_sds(parameters, row_data))

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        factors, sigma = get_noise_factor(outcomes.row_data), self._get_sds(parameters, {})
        errors = np.divide(np.subtract(eta, outcomes.y, out=eta), sigma, out=eta)
        return np.square(errors, out=errors) @ (outcomes.weights / factors**2) / -2

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        sigma = self.known_sigma or parameters[0][..., 0]
        log_factor = np.sum(outcomes.weights * np.log(get_noise_factor(outcomes.row_data)))
        return -outcomes.weights.sum() * np.log(np.sqrt(2 * np.pi) * sigma) - log_factor

    @override
    def declare_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, free_intercept: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        weights = prior.declare_weights(free_intercept)  # and sigma, unless it is known
        return weights, [pm.math.as_tensor(self.known_sigma or pm.modelcontext(None)["sigma"])]

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        errors = (outcomes.y - eta) / (sds := self._get_sds(parameters, outcomes.row_data))
        return [errors / sds, errors**2 - 1][: 1 + len(self.parameter_names)]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        errors = (outcomes.y - eta) / (sds := self._get_sds(parameters, outcomes.row_data))
        rows = [[np.broadcast_to(sds**-2, eta.shape)], [2 * errors / sds, 2 * errors**2]]
        return rows[: 1 + len(self.parameter_names)]


class GaussianGroupPosterior(GroupPosterior):
    """The effects and the fixed weights are integrated out exactly."""

    _statistics: CrossedStatistics

    def _validate_identified(self, is_flat: Array, consequence: str) -> None:
        system = self._statistics.ungrouped.create_system(self.prior.centering)
        system.validate_identified(is_flat, consequence)

    @override
    def _find_center(self) -> tuple[modes.ConditionalMode, modes.Approximation]:
        prior, likelihood = self.prior, self.model.likelihood
        self._validate_identified(
            np.isinf(prior.scale), "The posterior under a flat prior is improper"
        )
        statistics = self._statistics.ungrouped
        y_sd = statistics.scatter.compute_sds(centered=True)[-1] or 1.0
        sigma = y_sd * np.sqrt(statistics.scatter.n / likelihood.outcomes.weights.sum())
        point = np.append(prior.mean, [np.log(sigma)] * len(prior.parameters))
        mode, local = modes.find_center(self.model, point)
        if prior.parameters and mode.point[-1] < np.log(_MIN_NOISE_RATIO * sigma):
            raise UndefinedError(
                "y is an exact function of the groups and the columns, so sigma would be 0. Keep "
                "one row for each group, set noise_scale, or pass standard_error."
            )
        return mode, local

    @np.errstate(all="ignore")
    def approximate_weights(self, prior: Prior) -> tuple[Array, Array]:
        """Return the weights' mean and covariance root at the scales' mode under another prior."""
        (mode, local), count = self.center, self.model.weight_count
        linearization = replace(local.linearization, model=replace(self.model, prior=prior))
        system = linearization.build_system(mode.root, modes.MAX_DENSE_EFFECTS)
        target = Target.from_approximation(
            local._replace(linearization=linearization, system=system)
        )

        def evaluate(positions: Array) -> Array:
            return target.evaluate_blocks(local.center + positions @ local.axes.T, None)

        position = find_mode(lambda p: evaluate(p)[:, 0], np.zeros(local.center.size)).point
        values, mean, _ = np.split(
            evaluate(position[None])[0, 1:], position.size + np.array([0, count])
        )
        roots = target.condition(values[None]).factor.get_weight_roots(count)
        return mean, linearization.basis @ roots[0].T

    @override
    def _validate_mle(self) -> None:
        self._validate_identified(np.ones(self.prior.mean.size, bool), "There is no unique MLE")
        row_count = self.model.likelihood.outcomes.weights.sum()
        largest = max(g.column_count * g.group_count for g in self.terms.groupings)
        if self.prior.parameters and row_count <= largest:
            raise UndefinedError(
                "There is no unique MLE: sigma and group_sd are not identifiable, since a grouping "
                "has as many effects as there are rows. Set noise_scale, or pass standard_error."
            )
