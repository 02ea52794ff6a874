"""Ordered classes, by cumulative logits: P(y <= k) = expit(threshold[k] - coef·x).

The first threshold is minus the intercept of η. The auxiliary parameters are the gaps between
consecutive thresholds, so that any positive values keep them in order.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, override

import numpy as np
from scipy import special

from bayesmodels.core.equations import format_call, format_symbol
from bayesmodels.regression.families.base import Outcomes, Parameters, PymcDistribution, RowData
from bayesmodels.regression.families.categorical import Categorical
from bayesmodels.regression.families.links import compute_softplus
from bayesmodels.runtime.arrays import Array, Values

if TYPE_CHECKING:
    from bayesmodels.engine.problem import Tensor
    from bayesmodels.regression.ppl.glm_priors import GlmPriorData

_MAX_LOG_ODDS = 80  # exp of it is finite in float32


def _draw_thresholds(
    mean: Array,
    sd: Array,
    gap_mean: Array,
    gap_sd: Array,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> Array:
    steps = rng.lognormal(gap_mean, gap_sd, (*(size or ()), mean.shape[-1]))
    steps[..., 0] = rng.normal(mean[..., 0], sd, size)
    return steps.cumsum(axis=-1)


@dataclass(frozen=True)
class Ordinal(Categorical):
    """y is the number of thresholds below η plus standard logistic noise."""

    predictor_name = "the log odds of a higher class"

    @property
    @override
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"gap[{index}]" for index in range(1, self.size - 1))

    @override
    def get_dims(self, has_intercept: bool) -> dict[str, tuple[str, ...]]:
        return {"threshold": ("cutpoint",), "coef": ("feature",)}

    @override
    def get_variable_name(self, name: str) -> str:
        return name if name == "coef" else "threshold"

    @override
    def to_variables(self, predictors: Sequence[Values], parameters: Parameters) -> Values:
        steps = np.stack([-predictors[0]["intercept"], *parameters], axis=-1)
        return {"threshold": steps.cumsum(axis=-1), "coef": predictors[0]["coef"]}

    @override
    def get_predictors(self, values: Values) -> list[Values]:
        names = (prefix for prefix in ("", "centred_") if f"{prefix}threshold" in values)
        intercepts = {f"{p}intercept": -values[f"{p}threshold"][..., 0] for p in names}
        return [intercepts | {"coef": values["coef"]}]

    @override
    def get_parameters(self, values: Values) -> list[Array]:
        thresholds = values.get("centred_threshold", values["threshold"])
        return list(np.moveaxis(np.diff(thresholds), -1, 0))

    @override
    def declare_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, free_intercept: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        def compute_logp(value: Tensor, mean: Tensor, sd: Tensor, *gap_prior: Tensor) -> Tensor:
            gaps = pm.logp(pm.LogNormal.dist(*gap_prior), value[1:] - value[:-1]).sum()
            return pm.logp(pm.Normal.dist(mean[0], sd), value[0]) + gaps

        main = prior.main
        [coef] = prior._replace(main=main._replace(origin=None)).declare_weights(free_intercept)
        shift = (main.origin * coef).sum()
        thresholds = pm.CustomDist(
            "threshold" if free_intercept else "centred_threshold",
            np.arange(self.size - 1) - main.intercept_mean + (shift if free_intercept else 0),
            main.intercept_sd,
            *(prior.parameters[0] if prior.parameters else (0.0, 1.0)),
            logp=compute_logp,
            random=_draw_thresholds,
            class_name="NormalWithLogNormalGaps",
            support_point=lambda _rv, _size, mean, *_: mean,
            signature="(m),(),(),()->(m)",
            default_transform=pm.distributions.transforms.ordered,
            shape=self.size - 1,
            dims="cutpoint",
        )
        if free_intercept:
            thresholds = thresholds - shift
        else:
            pm.Deterministic("threshold", thresholds + shift, dims="cutpoint")
        gaps = [thresholds[index + 1] - thresholds[index] for index in range(self.size - 2)]
        return [pm.math.concatenate([-thresholds[:1], coef])], gaps

    @override
    def name_pymc_variables(
        self, pm: ModuleType, prior: GlmPriorData, weights: list[Tensor], parameters: list[Tensor]
    ) -> dict[str, Tensor]:
        thresholds = pm.math.cumsum(pm.math.stack([-weights[0][0], *parameters]))
        return {"centred_threshold": thresholds, "coef": weights[0][1:]}

    @override
    def estimate_intercept(self, outcomes: Outcomes) -> float:
        counts = self._count_classes(outcomes)
        return float(np.log((counts[1:].sum() + 0.5) / (counts[0] + 0.5)))

    @staticmethod
    def _compute_edges(eta: Array, parameters: Parameters) -> Array:
        """Return -inf, the thresholds of η and inf on a new first axis, to broadcast against η."""
        zero = np.zeros((1,) * eta.ndim, eta.dtype)
        steps = np.array(np.broadcast_arrays(zero, *parameters), eta.dtype)
        return np.concatenate([steps[:1] - np.inf, steps.cumsum(axis=0), steps[:1] + np.inf])

    def _select_edges(self, y: Array, eta: Array, parameters: Parameters) -> list[Array]:
        """Return the lower and the upper threshold of each row's class."""
        edges, indices = self._compute_edges(eta, parameters), np.asarray(y, int)
        if edges.shape[-1] == 1:
            return [np.moveaxis(edges[indices + side, ..., 0], 0, -1) for side in (0, 1)]
        return [edges[indices + side, ..., np.arange(indices.size)].T for side in (0, 1)]

    @override
    def compute_log_likelihood(
        self, y: Array, eta: Array, parameters: Parameters, row_data: RowData
    ) -> Array:
        # expit(a) - expit(b) = expit(a) * expit(-b) * (1 - exp(b - a)), which does not cancel.
        low, high = self._select_edges(y, eta, parameters)
        log_gap = np.log(-np.expm1(low - high))
        return log_gap - compute_softplus(eta - high) - compute_softplus(low - eta)

    @override
    def format_distribution(self, arguments: Collection[str]) -> str:
        return format_call("OrderedLogistic", r"\eta_i", format_symbol("threshold"))

    @override
    def create_pymc_distribution(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor], row_data: dict[str, Tensor]
    ) -> PymcDistribution:
        cutpoints = pm.math.cumsum(pm.math.stack([0.0, *parameters]))
        return pm.OrderedLogistic, {"eta": eta, "cutpoints": cutpoints}

    @override
    def name_pymc_predictors(
        self, pm: ModuleType, eta: Tensor, parameters: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        return {"eta": eta + pm.modelcontext(None)["threshold"][0]}

    @override
    def compute_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        # One class at a time stays in the cache. Odds of 0 and inf give exact results.
        with np.errstate(over="ignore", divide="ignore"):
            odds = np.exp(eta)
            probabilities, threshold = [1 / (1 + odds)], np.zeros((), eta.dtype)
            for gap in parameters:
                above, threshold = -np.expm1(-gap) / (1 + 1 / odds), threshold + gap
                odds = np.exp(eta - threshold)
                probabilities.append(above / (1 + odds))
            return np.stack(np.broadcast_arrays(*probabilities, 1 / (1 + 1 / odds)))

    @override
    def compute_cdf(self, y: Array, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        _, high = self._select_edges(np.clip(y, 0, self.size - 1), eta, parameters)
        return special.expit(high - eta) * (y >= 0)

    def _differentiate(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> tuple[Array, Array, list[Array]]:
        """Return the probabilities below and above each row's class, and the scores."""
        y, (low, high) = outcomes.y, self._select_edges(outcomes.y, eta, parameters)
        below, above = special.expit(low - eta), special.expit(eta - high)
        gap_scores = [
            gap * (above * (k <= y) - below * (k < y) + (k == y) / np.expm1(gap))
            for k, gap in enumerate(parameters, 1)
        ]
        return below, above, [below - above, *gap_scores]

    @override
    def compute_scores(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> list[Array]:
        return self._differentiate(outcomes, eta, parameters)[2]

    @override
    def compute_information(
        self, outcomes: Outcomes, eta: Array, parameters: Parameters
    ) -> list[list[Array]]:
        (below, above, scores), y = self._differentiate(outcomes, eta, parameters), outcomes.y
        low_variance, high_variance = below * (1 - below), above * (1 - above)
        information = [[low_variance + high_variance]]
        for k, gap in enumerate(parameters, 1):
            shared = gap * (high_variance * (k <= y) + low_variance * (k < y))
            row = [-shared, *(other * shared for other in parameters[:k])]
            row[-1] = row[-1] + (k == y) * (gap / (2 * np.sinh(gap / 2))) ** 2 - scores[k]
            information.append(row)
        return information

    @override
    def sum_log_kernel(self, outcomes: Outcomes, eta: Array, parameters: Parameters) -> Array:
        low, high = self._select_edges(outcomes.y, eta, parameters)
        above, below = eta - high, np.subtract(low, eta, out=eta)
        if eta.dtype == float or max(above.max(), below.max()) > _MAX_LOG_ODDS:
            return -(compute_softplus(above) + compute_softplus(below)) @ outcomes.weights
        for terms in (above, below):  # less precise than log1p, but one vectorized log for both
            np.add(np.exp(terms, out=terms), 1, out=terms)
        return -np.log(np.multiply(above, below, out=eta), out=eta) @ outcomes.weights

    @override
    def sum_log_normalizer(self, outcomes: Outcomes, parameters: Parameters) -> Array | float:
        counts = zip(self._count_classes(outcomes)[1:-1], parameters, strict=True)
        return sum(count * np.log(-np.expm1(-gap[..., 0])) for count, gap in counts if count)
