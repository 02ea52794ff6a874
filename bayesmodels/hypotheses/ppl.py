"""A finite set of hypotheses in PyMC."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.core.declaration import Chains, Densities
from bayesmodels.engine.problem import Tensor, build_model
from bayesmodels.hypotheses.priors import find_max_indices
from bayesmodels.ppl.finite import EnumeratedCategorical, EnumeratedGibbs
from bayesmodels.runtime.arrays import EPSILON, Array, Values


def declare_prior(prior: Array, sizes: Array, table: Array) -> Tensor:
    """Add `hypothesis` to the model, and return its probability of each column of `table`."""
    hypothesis = EnumeratedCategorical("hypothesis", prior.copy())
    return pt.as_tensor(table)[hypothesis] / pt.as_tensor(sizes.copy())[hypothesis]


def declare(prior: Array, sizes: Array, table: Array, counts: Array) -> None:
    """Declare the model on counts. `table` has a column for each observed outcome."""
    probabilities = declare_prior(prior, sizes, table)
    pm.Potential("likelihood", (pt.as_tensor(counts.copy()) * pt.log(probabilities)).sum())


def declare_rows(prior: Array, sizes: Array, table: Array, indices: Array) -> None:
    """Declare the model on examples. An extra category has the unlisted outcomes' probability."""
    probabilities = declare_prior(prior, sizes, table.copy())
    unlisted = pt.maximum(1 - probabilities.sum(keepdims=True), 0)
    pm.Categorical(
        "example", pt.concatenate([probabilities, unlisted]), observed=indices, dims="row"
    )


@dataclass(frozen=True)
class FiniteDeclaration:
    """The arrays of a `HypothesisSpace`, and the `counts` of the outcomes at `observed_indices`."""

    prior: Array
    sizes: Array
    table: Array
    observed_indices: Array
    counts: Array

    def to_pymc(self, indices: Array | None = None) -> pm.Model:
        """Build the model on the examples with these outcome `indices`, or on the counts."""
        if indices is None:
            table = self.table[:, self.observed_indices]
            return build_model(declare, {}, self.prior, self.sizes, table, self.counts)
        coords = {"row": np.arange(indices.size)}
        return build_model(declare_rows, coords, self.prior, self.sizes, self.table, indices)

    def _create_step(self, rng: np.random.Generator | None = None) -> EnumeratedGibbs:
        model = self.to_pymc()
        return EnumeratedGibbs([model["hypothesis"]], model=model, rng=rng)

    def find_map(self) -> Values:
        """Return the hypothesis with the highest log density."""
        return {
            "hypothesis": np.asarray(
                find_max_indices(self._create_step().compute_conditional_logs())[0]
            )
        }

    def estimate_mode_rounding(self) -> float:
        """Return 0, because enumeration finds the mode exactly."""
        return 0.0

    def sample(
        self, draws: int, chains: int, rng: np.random.Generator, *, progressbar: bool
    ) -> Chains:
        """Run the Gibbs step directly, because `pm.sample` returns partial draws after Ctrl-C."""
        step, indices = self._create_step(rng), np.empty((chains, draws), dtype=int)
        point: Values = {}
        for draw_index in np.ndindex(indices.shape):
            point, _ = step.step(point)
            indices[draw_index] = point["hypothesis"]
        statistics = {"diverging": np.zeros(indices.shape, bool), "logp": step.conditional[indices]}
        return Chains({"hypothesis": indices}, statistics)

    def compute_log_densities(self) -> Densities:
        """Evaluate the joint log density at every hypothesis."""
        joint = self._create_step().compute_conditional_logs()
        rounding = 256 * EPSILON * np.abs(joint[np.isfinite(joint)]).max(initial=0)
        points = [(log, {"hypothesis": np.asarray(index)}) for index, log in enumerate(joint)]
        return Densities(points, rounding)
