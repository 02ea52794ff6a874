"""The prior of the covariance of a multilevel regression's group effects."""

import dataclasses

import numpy as np

from bayesmodels.regression.groups.covariance import CovariancePrior
from bayesmodels.runtime.arrays import Array, Values

FREE_COVARIANCE_VARIABLES = ("centred_intercept_sd", "slope_sd", "unit_correlation")
"""The free variables of the PyMC model of varying slopes, which apply at the prior's origin."""


def shift_origin(effects: Array, distance: float) -> Array:
    """Move the intercept of the effects on the last axis by `distance` along z."""
    k = effects.shape[-1]
    matrix = np.eye(k) + distance * np.eye(k, k=-1)
    return effects if k == 1 else (effects.reshape(-1, k) @ matrix).reshape(effects.shape)


def compute_sds_and_correlation(root: Array) -> Values:
    """Convert the covariance `root @ root.T` to variables. If an sd is 0, so is the correlation."""
    sds = np.hypot.reduce(np.abs(root), axis=-1)
    if root.shape[-1] == 1:
        return {"group_sd": sds[..., 0]}
    rows = root / np.where(sds > 0, sds, 1)[..., None]
    return {"group_sd": sds, "group_correlation": rows.prod(axis=-2).sum(axis=-1).clip(-1, 1)}


def compute_covariance_root(values: Values) -> Array:
    """Invert `compute_sds_and_correlation`, giving a lower triangular root."""
    sds = values["group_sd"]
    if (correlation := values.get("group_correlation")) is None:
        return np.asarray(sds)[..., None, None]
    root = sds[..., None] * np.eye(2)
    root[..., 1, :] = sds[..., 1:] * np.stack([correlation, np.sqrt(1 - correlation**2)], axis=-1)
    return root


@dataclasses.dataclass(frozen=True)
class GroupPrior:
    """The prior of one term, in the variables of its closed form."""

    covariance: CovariancePrior

    @property
    def origin(self) -> float:
        """The z at which the prior applies."""
        return float(self.covariance.origin[-1])

    def to_origin(self, values: Values) -> Values:
        """Convert `group_sd` and any `group_correlation` from z = 0 to z = `origin`."""
        if "slope_sd" in values:  # PyMC's free variables have lost no precision
            sds = np.stack([values["centred_intercept_sd"], values["slope_sd"]], axis=-1)
            return {"group_sd": sds, "group_correlation": 2 * values["unit_correlation"] - 1}
        columns = shift_origin(compute_covariance_root(values).mT, self.origin)
        return compute_sds_and_correlation(columns.mT)

    def to_variables(self, root: Array) -> Values:
        """Convert covariance roots at the origin to `group_sd` and any correlation at z = 0."""
        return compute_sds_and_correlation(self.covariance.shift @ root)

    def to_free_variables(self, root: Array) -> Values:
        """Convert covariance roots at the origin to any `FREE_COVARIANCE_VARIABLES`."""
        if root.shape[-1] == 1:
            return {}
        sds, correlation = compute_sds_and_correlation(root).values()
        return dict(zip(FREE_COVARIANCE_VARIABLES, (*sds.T, (1 + correlation) / 2), strict=True))

    def compute_log_density(self, values: Values) -> Values:
        """Compute the log density of `group_sd` and of any `group_correlation`."""
        local, prior = self.to_origin(values), self.covariance
        if prior.scales.size == 1:
            return {"group_sd": prior.compute_sd_log_pdf(local["group_sd"][..., None])}
        return {
            "group_sd": prior.compute_sd_log_pdf(local["group_sd"]),
            "group_correlation": prior.compute_partial_log_pdf(
                local["group_correlation"][..., None]
            ),
        }

    def draw(self, size: int, group_count: int, rng: np.random.Generator) -> Values:
        """Draw the covariance, and the effects of `group_count` groups."""
        root = self.covariance.build_roots(*self.covariance.draw(size, rng))
        k = root.shape[-1]
        effects = rng.standard_normal((size, group_count, k)) @ shift_origin(root.mT, -self.origin)
        covariance = self.to_variables(root) | self.to_free_variables(root)
        return covariance | {"group_effect": effects if k == 2 else effects[..., 0]}
