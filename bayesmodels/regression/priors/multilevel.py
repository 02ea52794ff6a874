"""The priors of a multilevel regression, from its settings and the scatter of its groups."""

import dataclasses
from collections.abc import Callable
from typing import cast

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.settings import equals_string
from bayesmodels.distributions.triangular import triangularize
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.gaussian.group_inputs import MultilevelInputs
from bayesmodels.regression.gaussian.group_scales import ScaleSpace
from bayesmodels.regression.groups.covariance import CovariancePrior
from bayesmodels.regression.groups.gaussian import GaussianGroupPosterior
from bayesmodels.regression.groups.terms import GroupTerms
from bayesmodels.regression.priors.default_scales import (
    WEAK_SDS,
    Standardization,
    compute_inflations,
    compute_weak_scales,
)
from bayesmodels.regression.priors.evidence_scale import maximize_evidence
from bayesmodels.regression.priors.group_spread import estimate_between_sd
from bayesmodels.regression.priors.groups import GroupPrior
from bayesmodels.regression.priors.linear import (
    RegressionPrior,
    create_regression_prior,
    fill_normal_scales,
    uses_shrinkage,
)
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.crossed import CrossedStatistics
from bayesmodels.regression.statistics.group_scatter import GroupScatter
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.regression.statistics.multilevel import MultilevelStatistics
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime.arrays import ROUNDING, Array

_SD_TOLERANCE = 1e-6  # the rounding error between sd(y) and the sd of groups of one row
_MAX_EVIDENCE_ROUNDS, _EVIDENCE_TOLERANCE = 20, 1e-3  # the latter in the log of the scale


def create_multilevel_priors(
    settings: Settings, statistics: MultilevelStatistics
) -> tuple[RegressionPrior, GroupPrior]:
    """Create the prior of the weights and the noise, and the prior of the group covariance."""
    scatter, first = statistics.used, statistics.used.slope_count
    pooled = _create_prior_statistics(statistics.ungrouped, [scatter], settings["noise_scale"])
    sizes = np.append(1, scatter.pooled.compute_sds(centered=True)[:first])
    origin, blocks = np.append(0, scatter.pooled.means[:first]), np.zeros(1 + first, int)

    def create_group_prior() -> GroupPrior:
        unit = _compute_y_sd(settings, pooled.used)
        setting = settings["group_prior"]
        return GroupPrior(CovariancePrior.from_setting(setting, unit, sizes, origin, blocks))

    def fill_shrinkage_scales(prior: RegressionPrior, columns: Standardization) -> RegressionPrior:
        inputs = MultilevelInputs.from_statistics(statistics, prior, create_group_prior())
        return _maximize_integrated_evidence(inputs, columns.compute_unit_scales())

    return _create_prior(settings, pooled, [scatter], fill_shrinkage_scales), create_group_prior()


def create_crossed_priors(
    settings: Settings, statistics: CrossedStatistics, terms: GroupTerms, family: Family
) -> tuple[RegressionPrior, CovariancePrior]:
    """Create the same priors for any group terms, from the scatter of each varying column."""
    rows, scatters = np.column_stack([statistics.features, statistics.get_outcomes().y]), []
    for z, column in zip(terms.z.T, terms.columns, strict=True):
        has_slope, codes = column.feature is not None, terms.codes[:, column.grouping]
        cells = np.column_stack([z, rows] if has_slope else [rows])
        scatters.append(
            GroupScatter.from_rows(
                cells, codes, statistics.precisions, codes.max() + 1, slopes=has_slope
            )
        )
    pooled = _create_prior_statistics(statistics.ungrouped, scatters, settings["noise_scale"])

    def create_group_prior() -> CovariancePrior:
        unit = _compute_y_sd(settings, pooled.used)
        return terms.create_prior(settings["group_prior"], unit, statistics.precisions)

    def fill_shrinkage_scales(prior: RegressionPrior, columns: Standardization) -> RegressionPrior:
        ungrouped = fill_normal_scales(prior, settings, columns)
        priors = ungrouped, create_group_prior()
        posterior = GaussianGroupPosterior(statistics, terms, family, *priors)
        return _alternate_evidence(
            posterior, prior, columns.compute_unit_scales(), pooled.count_rows()[1]
        )

    return _create_prior(settings, pooled, scatters, fill_shrinkage_scales), create_group_prior()


def _create_prior(
    settings: Settings,
    pooled: RegressionStatistics,
    scatters: list[GroupScatter],
    fill_shrinkage_scales: Callable[[RegressionPrior, Standardization], RegressionPrior],
) -> RegressionPrior:
    def fill_scales(
        prior: RegressionPrior, settings: Settings, standardization: Standardization
    ) -> RegressionPrior:
        if uses_shrinkage(settings, standardization):
            return fill_shrinkage_scales(prior, standardization)
        between = standardization.compute_scales(compute_weak_scales, prior.coef_mean)
        within = [_compute_within_scales(scatter, prior.coef_mean) for scatter in scatters]
        return prior.fill_scales(np.max([between, *within], axis=0), is_shrinkage=False)

    return create_regression_prior(settings, pooled, fill_scales)


def _alternate_evidence(
    posterior: GaussianGroupPosterior, prior: RegressionPrior, unit_scales: Array, row_count: float
) -> RegressionPrior:
    """Maximize the evidence over the prior's scale, and over sigma and the group sds, in turn."""
    is_default, current = np.isnan(prior.scale), cast("RegressionPrior", posterior.prior)
    units = prior.fill_scales(unit_scales, is_shrinkage=True).scale[is_default]

    def compute_log_ratio(multiple: float) -> float:
        """Average the ratio of the new prior to the current one over the normal posterior."""
        change = (previous / multiple) ** 2 - 1
        precisions = np.abs(1 + change * singular_values**2)
        return (
            float(np.sum(np.log1p(change) - np.log(precisions) - change * offsets**2 / precisions))
            / 2
        )

    for _ in range(_MAX_EVIDENCE_ROUNDS):
        (mean, root), sds = posterior.approximate_weights(current), current.scale[is_default]
        axes, singular_values, _ = np.linalg.svd(root[is_default] / sds[:, None], False)
        offsets, previous = (mean - prior.mean)[is_default] / sds @ axes, sds[0] / units[0]
        multiple = maximize_evidence(compute_log_ratio, row_count, unit_scales.size)
        current = prior.fill_scales(multiple * unit_scales, is_shrinkage=True)
        if abs(np.log(multiple / previous)) < _EVIDENCE_TOLERANCE:
            break
    return current


def _maximize_integrated_evidence(inputs: MultilevelInputs, unit_scales: Array) -> RegressionPrior:
    """Maximize the evidence, with Laplace's approximation of the integral over the scales."""

    def compute_log_evidence(multiple: float) -> float:
        prior = inputs.prior.fill_scales(multiple * unit_scales, is_shrinkage=True)
        space = ScaleSpace(dataclasses.replace(inputs, prior=prior))
        return space.approximate_log_integral() - default_count * np.log(multiple)

    default_count = np.isnan(inputs.prior.scale).sum()
    multiple = maximize_evidence(compute_log_evidence, inputs.system.row_count, unit_scales.size)
    return inputs.prior.fill_scales(multiple * unit_scales, is_shrinkage=True)


def _compute_within_scales(scatter: GroupScatter, coef_mean: Array) -> Array:
    """Compute the weakly informative scales from the deviations from the group means.

    A column that is constant within groups gets 0.
    """
    columns, scales = scatter.deviations[:, :-1], np.zeros_like(coef_mean)
    norms = np.hypot.reduce(np.abs(columns), axis=0)
    rounding = scatter.ungrouped.compute_rounding()
    if (varies := norms > rounding).any():
        y, norms = scatter.deviations[:, -1], norms[varies]
        y_norm = np.hypot.reduce(np.abs([y, y - columns @ coef_mean]), axis=1).max()
        inflation = compute_inflations(columns[:, varies] / norms, rounding[varies] / norms)
        scales[varies] = WEAK_SDS * inflation * y_norm / norms
    return scales


def _create_prior_statistics(
    ungrouped: RegressionStatistics, scatters: list[GroupScatter], noise: float | None
) -> RegressionStatistics:
    """Drop the groups, and raise sd(y) to the sd between them if that is larger."""
    pooled, row_count = ungrouped.scatter, ungrouped.count_rows()[1]
    y_sd = pooled.compute_sds(centered=True)[-1]
    between_sd = max(estimate_between_sd(scatter, row_count, noise) for scatter in scatters)
    # Studies that agree by chance say nothing about the scale of y, but their standard errors do.
    standard_error = (noise or 0) * np.sqrt(max(s.n.size for s in scatters) / pooled.n)
    excess = max(standard_error, np.sqrt(max(between_sd**2 - y_sd**2, 0)))
    if excess <= _SD_TOLERANCE * y_sd:
        return ungrouped
    row = np.eye(pooled.means.size)[-1] * excess * np.sqrt(pooled.n)
    pooled = dataclasses.replace(pooled, factor=triangularize(np.vstack([pooled.factor, row])))
    return dataclasses.replace(ungrouped, scatter=pooled)


def _compute_y_sd(settings: Settings, pooled: Scatter) -> float:
    y_sd = pooled.compute_sds(centered=True)[-1]
    if equals_string(settings["group_prior"], "auto") and y_sd <= ROUNDING * abs(pooled.means[-1]):
        raise UndefinedError(
            "The default group_prior takes its scale from the sd of y, but y is constant. Add "
            "rows, or set group_prior."
        )
    return float(y_sd)
