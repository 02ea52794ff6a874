"""The statistics and priors from which both posteriors of a multilevel regression start."""

import dataclasses
import functools

import numpy as np

from bayesmodels.core.posterior import UndefinedError
from bayesmodels.regression.priors.groups import GroupPrior
from bayesmodels.regression.priors.linear import RegressionPrior
from bayesmodels.regression.statistics.group_system import GroupSystem, InitialScales
from bayesmodels.regression.statistics.multilevel import MultilevelStatistics
from bayesmodels.runtime.arrays import Array


@dataclasses.dataclass(frozen=True)
class MultilevelInputs:
    """The rows as a system, measured from where the priors apply, and the priors."""

    system: GroupSystem
    prior: RegressionPrior
    groups: GroupPrior

    @classmethod
    def from_statistics(
        cls, statistics: MultilevelStatistics, prior: RegressionPrior, groups: GroupPrior
    ) -> MultilevelInputs:
        """Center the rows at the origins of the priors."""
        pooled = statistics.ungrouped.create_system(prior.centering)
        return cls(GroupSystem(statistics.used, pooled, groups.origin), prior, groups)

    @functools.cached_property
    def prior_rows(self) -> Array:
        """The weights' prior as rows of a least-squares system; a flat prior is a row of zeros."""
        mean, sd = self.prior.mean, self.prior.scale
        return np.column_stack([np.eye(mean.size), mean]) / sd[:, None]

    @functools.cached_property
    def starts(self) -> list[InitialScales]:
        """The initial scales near each mode. Raises `UndefinedError` for an improper posterior."""
        is_flat, noise = np.isinf(self.prior.scale), self.prior.noise
        self.system.pooled.validate_identified(
            is_flat, "The posterior under a flat prior is improper"
        )
        if not noise.is_proper and self.system.row_count <= is_flat.sum() + 1:
            raise UndefinedError(
                f"The posterior is improper: {self.system.row_count:g} rows are too few for flat "
                f"priors on sigma and {is_flat.sum()} weights. Add rows, or set finite scales."
            )
        return self.system.estimate_scales(self.prior_rows, noise.fixed_sigma)
