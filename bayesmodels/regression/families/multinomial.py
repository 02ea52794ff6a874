"""Three or more unordered classes, by the softmax of their log odds against the first."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np

from bayesmodels.core.equations import format_call
from bayesmodels.regression.families.base import Outcomes, Parameters, PymcDistribution, RowData
from bayesmodels.regression.families.categorical import Categorical
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.tables.labels import LABEL_DIM

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor
    from bayesmodels.regression.ppl.glm_priors import GlmPriorData

_MAX_LOGIT = 80  # exp of it is finite in float32


@dataclass(frozen=True)
class Multinomial(Categorical):
    """The log odds against the first class are `mixing` times the linear predictors.

    Under independent and equal priors of the predictors, the log odds between any two classes
    then have that same prior. So no result depends on which class is first.
    """

    predictor_name = "the log odds"

    @functools.cached_property
    @override
    def mixing(self) -> Array:
        """The Cholesky factor of the correlation matrix whose other entries are all 1/2."""
        return np.linalg.cholesky((np.eye(self.size - 1) + 1) / 2)

    @functools.cached_property
    def _class_loadings(self) -> Array:
        """`mixing`, after a row of zeros for the first class."""
        return np.vstack([np.zeros(self.size - 1), self.mixing])

    @override
    def get_dims(self, has_intercept: bool) -> dict[str, tuple[str, ...]]:
        return {name: (*dims, LABEL_DIM) for name, dims in super().get_dims(has_intercept).items()}

    @override
    def to_variables(self, predictors: Sequence[Values], parameters: Parameters) -> Values:
        stacks = {name: [part[name] for part in predictors] for name in predictors[0]}
        return {name: np.stack(parts, axis=-1) @ self.mixing.T for name, parts in stacks.items()}

    @override
    def get_predictors(self, values: Values) -> list[Values]:
        names = values.keys() & {"intercept", "centred_intercept", "coef"}
        return [{name: values[name] @ row for name in names} for row in np.linalg.inv(self.mixing)]

    def _declare_log_odds(
        self, pm: ModuleType, name: str, mean: Tensor, sd: Tensor, *dims: str
    ) -> Tensor:
        options = {"shape": mean.shape, "dims": (*dims, LABEL_DIM)}
        if sd is None:
            return pm.Flat(name, **options)
        return pm.MvNormal(
            name, mean, chol=pm.math.as_tensor(sd)[..., None, None] * self.mixing, **options
        )

    @override
    def declare_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, free_intercept: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        main, ones, unmixing = prior.main, pm.math.ones(self.size - 1), np.linalg.inv(self.mixing)
        weights = mean = main.coef_mean[:, None] * ones
        if not free_intercept or main.coef_mean.size:  # the draws of y ~ 1 have no `coef`
            weights = self._declare_log_odds(pm, "coef", mean, main.coef_scale, "feature")
        if main.coef_inverse_scale is not None:
            deviations = main.coef_inverse_scale[:, None] * (weights - mean) @ unmixing.T
            pm.Potential("coef_prior", -(deviations**2).sum() / 2)
        if main.origin is not None:
            shift, sd = pm.math.dot(main.origin, weights), main.intercept_sd
            mean = ones * (0 if sd is None else main.intercept_mean)
            if free_intercept:
                centered = self._declare_log_odds(pm, "intercept", mean - shift, sd) + shift
            else:
                centered = self._declare_log_odds(pm, "centred_intercept", mean, sd)
                pm.Deterministic("intercept", centered - shift, dims=LABEL_DIM)
            weights = pm.math.concatenate([centered[None], weights])
        return [weights @ row for row in unmixing], []

    @override
    def name_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, weights: list[Tensor], parameters: list[Tensor]
    ) -> dict[str, Tensor]:
        return prior.name_weights([pm.math.stack(weights, axis=1) @ self.mixing.T])

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        return 0.0  # the only prior mean that treats all classes alike

    def _compute_logits(self, eta: Array, parameters: Parameters) -> Array:
        """Return the log odds of each class against the first, on a new first axis."""
        predictors = np.array(np.broadcast_arrays(eta, *parameters))
        logits = self._class_loadings.astype(eta.dtype) @ predictors.reshape(self.size - 1, -1)
        return logits.reshape(self.size, *predictors.shape[1:])

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        logits = self._compute_logits(eta, parameters)
        logits -= logits.max(axis=0)
        is_observed = (np.arange(self.size)[:, None] == y).astype(eta.dtype)
        observed = np.einsum("k...i,ki->...i", logits, is_observed)
        return observed - np.log(np.exp(logits, out=logits).sum(axis=0))

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        return format_call("Categorical", format_call("softmax", 0, r"\eta_i"))

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        logits = pm.math.stack([eta, *parameters], axis=-1) @ self._class_loadings.T
        return pm.Categorical, {"logit_p": logits}

    @override
    def name_pymc_predictors(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        return {"eta": pm.math.stack([eta, *parameters], axis=-1) @ self.mixing.T}

    @override
    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        logits = self._compute_logits(eta, parameters)
        logits -= logits.max(axis=0)
        odds = np.exp(logits, out=logits)
        return np.divide(odds, odds.sum(axis=0), out=odds)

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        probabilities = self.compute_mean(eta, parameters, {})[1:]
        residuals = [(outcomes.y == k) - p for k, p in enumerate(probabilities, 1)]
        return list(np.tensordot(self.mixing.T.astype(eta.dtype), residuals, 1))

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        """Return the covariances of the rows of `mixing`, under the class probabilities."""
        probabilities = self.compute_mean(eta, parameters, {})
        columns = self._class_loadings.T
        # Centering first keeps the precision of rows whose class is nearly certain.
        deviations = [column[:, None] - column @ probabilities for column in columns]
        return [
            [np.einsum("ki,ki,ki->i", probabilities, left, right) for right in deviations[: j + 1]]
            for j, left in enumerate(deviations)
        ]

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        # Transposed, since the predictors of many draws are in Fortran order.
        logits = self._compute_logits(eta.T, [np.broadcast_to(p, eta.shape).T for p in parameters])[
            1:
        ]
        if logits.max() > _MAX_LOGIT:
            return super().sum_log_kernel(outcomes, eta, parameters)
        counts = outcomes.weights * (outcomes.y == np.arange(1, self.size)[:, None])
        total = counts.ravel() @ logits.reshape(counts.size, *logits.shape[2:])
        sums = np.exp(logits, out=logits).sum(axis=0, initial=1)
        return total - outcomes.weights @ np.log(sums, out=sums)
