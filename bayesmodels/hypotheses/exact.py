"""Bayes' rule over a finite table of hypotheses by outcomes."""

import functools
from collections.abc import Callable
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels.core.posterior import (
    Marginals,
    ReferencePosterior,
    UndefinedError,
    format_distribution,
)
from bayesmodels.hypotheses.priors import HypothesisSpace, find_max_indices
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import map_blocks, stack_blocks
from bayesmodels.tables.labels import format_labels


def _compute_log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)


class _IndexMarginal(Marginals):
    """The distribution of the true hypothesis's index."""

    def __init__(self, probability: Array) -> None:
        self._probability, self._cumulative = probability, np.append(0, np.cumsum(probability))

    def __repr__(self) -> str:
        return format_distribution("Categorical", self._probability)

    def mean(self) -> Array:
        return np.asarray(self._probability @ np.arange(self._probability.size))

    def std(self) -> Array:
        return np.sqrt(self._probability @ (np.arange(self._probability.size) - self.mean()) ** 2)

    def pdf(self, x: ArrayLike) -> Array:
        return self.cdf(x) - self.cdf(np.ceil(x) - 1)

    def cdf(self, x: ArrayLike) -> Array:
        return self._cumulative[np.clip(np.floor(x) + 1, 0, self._probability.size).astype(int)]

    def ppf(self, q: ArrayLike) -> Array:
        return np.searchsorted(self._cumulative[1:], np.asarray(q) * self._cumulative[-1])


class FinitePosterior(ReferencePosterior):
    """The posterior of `hypothesis`, the index of the true one in the table.

    The constructor raises `UndefinedError` if every hypothesis has probability 0.
    """

    def __init__(self, space: HypothesisSpace, observed_indices: Array, counts: Array) -> None:
        self.space, self.observed_indices, self.counts = space, observed_indices, counts
        self._finite_logs, self._impossible_counts = stack_blocks(
            self._score_block, (len(space.names), 2), observed_indices.size
        ).T
        self.log_likelihood = np.where(self._impossible_counts > 0, -np.inf, self._finite_logs)
        self._log_prior = _compute_log(space.prior)
        self.log_joint = self._log_prior + self.log_likelihood
        if np.isneginf(self.log_joint).all():
            examples = (space.outcomes.values[index] for index in observed_indices)
            shown = format_labels(examples, max_count=10)
            raise UndefinedError(
                f"No hypothesis allows all the examples ({shown}): each has likelihood or prior "
                "zero. Correct the examples, or add a hypothesis that covers them."
            )
        self.probability = special.softmax(self.log_joint)

    def _compute_log_terms(self, hypotheses: slice) -> tuple[Array, Array]:
        """Return each observed outcome's log probability, 0 if impossible, and that mask."""
        probabilities = self.space.get_probabilities(hypotheses, self.observed_indices)
        impossible = probabilities == 0
        return np.log(probabilities + impossible), impossible

    def _score_block(self, hypotheses: slice) -> Array:
        return np.column_stack([term @ self.counts for term in self._compute_log_terms(hypotheses)])

    @property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        tie_count = find_max_indices(self.log_joint).size
        return (
            f"{tie_count} hypotheses tie for the mode, and the first is taken."
            if tie_count > 1
            else ""
        )

    def find_best_index(self, kind: str) -> int:
        """Return the index of the "mle" or "map" hypothesis, or the first if several tie."""
        return int(find_max_indices(self.log_likelihood if kind == "mle" else self.log_joint)[0])

    def get_weights(self, estimate: str) -> Array:
        """Return the weight of each hypothesis in a prediction."""
        if estimate in ("mean", "bayes"):
            return self.probability
        return 1.0 * (np.arange(self.probability.size) == self.find_best_index(estimate))

    def compute_predictive(self, estimate: str) -> Array:
        """Return the probability of each outcome as the next example."""
        return self.space.sum_weighted_rows(self.get_weights(estimate) / self.space.sizes)

    def compute_log_predictive(self, outcomes: Array, estimate: str) -> Array:
        """Return the log probability of `outcomes`, finite even if the probability underflows."""
        if estimate in ("mle", "map"):
            return _compute_log(self.compute_predictive(estimate)[outcomes])
        distinct, indices = np.unique(outcomes, return_inverse=True)
        log_posterior = special.log_softmax(self.log_joint)

        def compute_log_joint(rows: slice) -> Array:
            return log_posterior[rows, None] + _compute_log(
                self.space.get_probabilities(rows, distinct)
            )

        return self._sum_over_hypotheses(compute_log_joint, distinct.size)[indices]

    def compute_loo(self) -> Array:
        """Return each observed outcome's log predictive, with one example of it removed."""
        max_log_joint = self.log_joint.max()

        def compute_log_joint(rows: slice) -> Array:
            logs, impossible = self._compute_log_terms(rows)
            # A hypothesis that only this example rules out is possible without it.
            allowed = self._impossible_counts[rows, None] == impossible
            log_joint = self._log_prior[rows] + self._finite_logs[rows] - max_log_joint
            return np.where(allowed, log_joint[:, None] - logs, -np.inf)

        log_evidences = self._sum_over_hypotheses(compute_log_joint, self.observed_indices.size)
        return special.logsumexp(self.log_joint - max_log_joint) - log_evidences

    def _sum_over_hypotheses(self, compute_logs: Callable[[slice], Array], width: int) -> Array:
        """Compute a log-sum-exp over the hypotheses, in blocks."""
        parts = map_blocks(
            lambda rows: special.logsumexp(compute_logs(rows), axis=0), self.probability.size, width
        )
        return functools.reduce(np.logaddexp, parts)

    @override
    def compute_estimate(self, kind: str) -> Values:
        index = (
            _IndexMarginal(self.probability).mean()
            if kind == "mean"
            else self.find_best_index(kind)
        )
        return {"hypothesis": np.asarray(index)}

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return {"hypothesis": _IndexMarginal(self.probability)}

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return {"hypothesis": rng.choice(self.probability.size, size, p=self.probability)}

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        return {"hypothesis": rng.choice(self.probability.size, size, p=self.space.prior)}

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return {"hypothesis": self._log_prior[draws["hypothesis"]]}

    @override
    def compute_log_density(self, point: Values) -> float:
        return float(self.log_joint[point["hypothesis"]])

    @override
    def compute_log_evidence(self) -> float:
        return float(special.logsumexp(self.log_joint))
