"""The prior of a regression with additive noise, from its settings and the scatter of its rows."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.settings import equals_string
from bayesmodels.regression.gaussian.diagonal import diagonalize
from bayesmodels.regression.gaussian.noise import NoisePosterior
from bayesmodels.regression.priors.default_scales import (
    WEAK_SDS,
    Standardization,
    compute_weak_scales,
)
from bayesmodels.regression.priors.densities import NoisePrior, Prior
from bayesmodels.regression.priors.evidence_scale import maximize_evidence
from bayesmodels.regression.priors.settings import (
    MAX_Y_MAGNITUDE,
    MIN_Y_MAGNITUDE,
    NOISE_DF,
    needs_shrinkage,
    read_coef_means,
    read_coef_scales,
    resolve_settings,
    validate_has_features,
)
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.linear import RegressionStatistics
from bayesmodels.regression.statistics.noise_weights import NoiseWeights
from bayesmodels.regression.weights import Centering
from bayesmodels.runtime.arrays import EPSILON, Array, Values

_RELATIVE_NOISE_FLOOR = 1e-12


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegressionPrior(Prior):
    """A `Prior` whose only further parameter is the noise scale, which may be known."""

    noise: NoisePrior

    @property
    def coef_mean(self) -> Array:
        """The prior means of the coefficients."""
        return self.mean[self.first_coef_index :]

    def to_weight_loadings(self, loadings: Values) -> Array:
        """Convert multipliers of `intercept` and `coef` to rows of multipliers of the weights."""
        rows = np.zeros((len(next(iter(loadings.values()))), self.mean.size))
        rows[:, self.first_coef_index :] = loadings.get("coef", 0)
        if self.centering.origin is not None and "intercept" in loadings:
            rows += np.outer(loadings["intercept"], np.append(1, -self.centering.origin))
        return rows

    def fill_scales(self, coef_scale: Array, *, is_shrinkage: bool) -> Self:
        """Return a copy that takes each unspecified (NaN) scale from `coef_scale`."""
        defaults = np.append(self.scale[: self.first_coef_index], coef_scale)
        scale = np.where(np.isnan(self.scale), defaults, self.scale)
        return dataclasses.replace(self, scale=scale, is_shrinkage=is_shrinkage)


def uses_shrinkage(settings: Settings, standardization: Standardization) -> bool:
    """Return whether the unspecified coefficient scales are to maximize the evidence."""
    # Fractional weights do not change which coefficients the rows identify.
    row_count = max(standardization.statistics.count_rows())
    is_requested = equals_string(settings["prior_scale"], "evidence")
    return is_requested or needs_shrinkage(row_count, int(standardization.is_varying.sum()))


def fill_normal_scales(
    prior: RegressionPrior, settings: Settings, standardization: Standardization
) -> RegressionPrior:
    """Fill in the weakly informative scales, or the shrinkage scales of highest evidence."""
    if not uses_shrinkage(settings, standardization):
        scales = standardization.compute_scales(compute_weak_scales, prior.coef_mean)
        return prior.fill_scales(scales, is_shrinkage=False)
    scales = standardization.compute_unit_scales()
    system = standardization.statistics.create_system(prior.centering)
    flat_intercept = np.full(prior.first_coef_index, np.inf)
    spectrum, _ = diagonalize(system, prior.mean, np.append(flat_intercept, scales))

    def compute_log_evidence(multiple: float) -> float:
        values = spectrum.singular_values * np.where(spectrum.is_penalized, multiple, 1)
        scaled = dataclasses.replace(spectrum, singular_values=values)
        return NoisePosterior(scaled, prior.noise).log_evidence

    multiple = maximize_evidence(compute_log_evidence, system.n, scales.size)
    return prior.fill_scales(multiple * scales, is_shrinkage=True)


def create_regression_prior(
    settings: Settings,
    statistics: RegressionStatistics,
    fill_scales: Callable[
        [RegressionPrior, Settings, Standardization], RegressionPrior
    ] = fill_normal_scales,
) -> RegressionPrior:
    """Create the prior. `fill_scales` chooses the coefficient scales that the settings omit."""
    validate_has_features(design := statistics.design)
    settings = resolve_settings(settings, design)
    standardization = Standardization(
        statistics, settings["noise_scale"], centered=settings["fit_intercept"]
    )
    noise, origin = _create_noise_prior(settings, standardization), None
    mean = read_coef_means(settings, design)
    scale = read_coef_scales(settings, design, lambda: np.full(design.feature_indices.size, np.nan))
    if settings["fit_intercept"]:
        origin, intercept_mean, intercept_sd = _resolve_intercept_prior(settings, standardization)
        mean, scale = np.append(intercept_mean, mean), np.append(intercept_sd, scale)
    prior = RegressionPrior(Centering(origin), mean, scale, noise.parameters, noise=noise)
    return fill_scales(prior, settings, standardization) if np.isnan(scale).any() else prior


def create_intercept_only_prior(
    settings: Settings, statistics: RegressionStatistics
) -> RegressionPrior:
    """Create the prior of the model without features."""
    standardization = Standardization(statistics, settings["noise_scale"], centered=True)
    noise = _create_noise_prior(settings, standardization)
    mean, sd = np.reshape(_resolve_intercept_prior(settings, standardization)[1:], (2, 1))
    return RegressionPrior(Centering(np.zeros(0)), mean, sd, noise.parameters, noise=noise)


def resolve_noise_settings(settings: Settings, noise_weights: NoiseWeights | None) -> Settings:
    """Fix σ at 1 if the rows have standard errors, and raise if the settings contradict that."""
    if noise_weights is None or noise_weights.argument != "standard_error":
        return settings
    for name in ("noise_scale", "noise_prior"):
        if not isinstance(settings[name], str | None):
            raise ValueError(
                f"standard_error fixes the noise, which contradicts {name}={settings[name]!r}. "
                f"Leave {name} unset, or pass variance_weight=1 / standard_error**2."
            )
    return {**settings, "noise_scale": 1.0}


def _resolve_intercept_prior(
    settings: Settings, standardization: Standardization
) -> tuple[Array, float, float]:
    """Return the x at which the intercept's prior applies, and its mean and sd."""
    setting, means = settings["intercept_prior"], standardization.scatter.means
    if isinstance(setting, str):
        return means[:-1], means[-1], WEAK_SDS * standardization.y_scale
    if setting[1] == np.inf:
        return means[:-1], means[-1], np.inf
    return np.zeros(means.size - 1), setting[0], setting[1]


def _create_noise_prior(settings: Settings, standardization: Standardization) -> NoisePrior:
    statistics, scatter = standardization.statistics, standardization.scatter
    sd, mean = scatter.compute_sds(centered=standardization.centered)[-1], abs(scatter.means[-1])
    unit = np.sqrt(statistics.scatter.n / statistics.count_rows()[1])  # σ per unit of y
    for name, factor in [("y", 1), ("The weighted y", unit)]:
        if (
            magnitude := factor * max(sd, mean)
        ) and not MIN_Y_MAGNITUDE < magnitude < MAX_Y_MAGNITUDE:
            raise UndefinedError(
                f"{name} is about {magnitude:.0e} in size, and a regression needs it between "
                f"{MIN_Y_MAGNITUDE:g} and {MAX_Y_MAGNITUDE:g} to square its errors. Change its "
                "units."
            )
    if (known := settings["noise_scale"]) is not None:
        return NoisePrior(float(known), np.inf, np.inf, 0.0)
    setting = settings["noise_prior"]
    is_default = isinstance(setting, str)
    df, scale = (NOISE_DF, unit * standardization.y_scale) if is_default else map(float, setting)
    floor = float(unit * (_RELATIVE_NOISE_FLOOR * sd + 4 * EPSILON * mean))
    return NoisePrior(None, df, scale, floor or _RELATIVE_NOISE_FLOOR * min(scale, 1))
