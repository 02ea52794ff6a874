"""The prior of a generalized linear model in PyMC."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesmodels.engine.problem import Tensor
from bayesmodels.regression.ppl.priors import PriorData, declare_prior, join_weights, split_weights

if TYPE_CHECKING:
    from bayesmodels.regression.priors.glm_density import GlmPrior


class GlmPriorData(NamedTuple):
    """The hyperparameters of the main terms, of any zero part, and of the auxiliary parameters."""

    main: PriorData
    zero: PriorData | None
    parameters: tuple[tuple[Tensor, Tensor], ...]
    """The mean and the sd of the log of each auxiliary parameter."""

    @classmethod
    def from_prior(cls, prior: GlmPrior) -> GlmPriorData:
        """Extract the hyperparameters of `prior`."""
        parameters = tuple((np.log(p.median), p.log_sd) for p in prior.parameters.values())
        zero = PriorData.from_prior(prior.zero) if prior.zero else None
        main = PriorData.from_prior(prior)
        if not main.coef_mean.size:  # PyTensor cannot batch a multivariate density over no feature
            main = main._replace(coef_scale=None)
        return cls(main, zero, parameters)

    @property
    def parts(self) -> dict[str, PriorData]:
        """The priors of the main terms and of any zero part, by their variables' prefix."""
        return {"": self.main} | ({"zero_": self.zero} if self.zero else {})

    def declare_weights(self, free_intercept: bool) -> list[Tensor]:
        """Declare each part's variables, and return its weights, with the intercept at `origin`."""
        return [
            join_weights(*declare_prior(part, free_intercept=free_intercept, prefix=prefix)[:2])
            for prefix, part in self.parts.items()
        ]

    def name_weights(self, weights: list[Tensor]) -> dict[str, Tensor]:
        """Invert `declare_weights` without `free_intercept`."""
        return {
            prefix + name: value
            for (prefix, part), values in zip(self.parts.items(), weights, strict=True)
            for name, value in split_weights(part, values).items()
        }
