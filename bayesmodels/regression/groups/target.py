"""The posterior of a regression with group terms, in the coordinates of its samplers.

Given the hyperparameters, a linearized likelihood makes the effects and the fixed weights normal.
That nested Laplace approximation maps standard normal noise to them. The samplers move the
hyperparameters and the noise under the exact density, so the map affects only their efficiency.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from bayesmodels.distributions.importance import Proposal, WeightedPoints
from bayesmodels.regression.groups.design import multiply_roots
from bayesmodels.regression.groups.model import Coordinates, Linearization
from bayesmodels.regression.groups.modes import MAX_DENSE_EFFECTS, Approximation
from bayesmodels.regression.groups.rows import RowBlocks
from bayesmodels.regression.groups.skew import SkewMap
from bayesmodels.regression.groups.system import Factor, System
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks

_MIN_REFIT_DRAWS, _REFIT_CELLS = 128, 2**19
_SKEW_PAIR_COUNT = 128
_BLOCK_DRAW_RANGE, _BLOCK_CELLS = (8, 32), 2**23
_MIN_FLOAT32_ROW_COUNT, _FLOAT32_TOLERANCE = 256, 0.02  # the latter in nats


class Given(NamedTuple):
    """Values of the hyperparameters, with their log prior and the map of the noise at each."""

    values: Array
    log_prior: Array
    factor: Factor


@dataclasses.dataclass(frozen=True)
class Target:
    """The posterior as a density of the hyperparameters and the noise.

    A state is a row of [hyperparameters, fixed weights of η, standardized effects].
    """

    linearization: Linearization
    system: System
    coordinates: Coordinates
    rows: RowBlocks

    @classmethod
    def from_approximation(cls, local: Approximation) -> Target:
        """Create the target with its rows in float64."""
        rows = RowBlocks(local.linearization.model, np.float64)
        return cls(local.linearization, local.system, local.coordinates, rows)

    def lower_precision(self, values: Array, rng: np.random.Generator) -> Target:
        """Sum the rows in float32, if that is accurate at some of these hyperparameters."""
        if self.linearization.weights.size < _MIN_FLOAT32_ROW_COUNT:
            return self
        given = self.condition(values[: self._min_block_size])
        noise = rng.standard_normal((self._min_block_size, self.system.size))
        lowered = dataclasses.replace(self, rows=RowBlocks(self.linearization.model, np.float32))
        errors = lowered.evaluate(given, noise)[0] - self.evaluate(given, noise)[0]
        return lowered if np.abs(errors).max() < _FLOAT32_TOLERANCE else self

    @functools.cached_property
    def _ends(self) -> list[int]:
        model, prior = self.linearization.model, self.coordinates.prior
        sizes = self.linearization.slopes.size, prior.scales.size + prior.shapes.size
        return np.cumsum([*sizes, model.weight_count]).tolist()

    @property
    def cost(self) -> int:
        """About the number of floats that a draw takes."""
        coupling = self.system.stages[-1].coupling
        return self.linearization.weights.size // 2 + coupling.size + 2 * self.system.dense.size

    @property
    def _min_block_size(self) -> int:
        """Enough draws for efficient matrix products, unless they would take too much memory."""
        return int(np.clip(_BLOCK_CELLS // self.cost, *_BLOCK_DRAW_RANGE))

    def decode(self, states: Array) -> tuple[Array, Array, Array]:
        """Return the points, the roots of the covariance and the standardized effects."""
        others, values, weights, standardized = np.split(states, self._ends, axis=1)
        return np.hstack([weights, others]), self.coordinates.evaluate(values)[0], standardized

    def condition(self, values: Array) -> Given:
        """Factorize the system at these hyperparameters."""
        roots, log_prior = self.coordinates.evaluate(values[:, self._ends[0] :])
        factor = self.linearization.factorize(self.system, values[:, : self._ends[0]], roots)
        return Given(values, log_prior, factor)

    def _transform(self, given: Given, noise: Array) -> tuple[Array, Array, Array]:
        linearization, model = self.linearization, self.linearization.model
        unknowns, count = given.factor.transform(noise), model.design.effect_count
        weights = (
            linearization.point[: model.weight_count] + unknowns[:, count:] @ linearization.basis.T
        )
        points, standardized = (
            np.hstack([weights, given.values[:, : self._ends[0]]]),
            unknowns[:, :count],
        )
        effects = multiply_roots(model.design.groupings, given.factor.roots, standardized)
        return points, standardized, effects

    def evaluate(self, given: Given, noise: Array) -> tuple[Array, Array]:
        """Return the joint log density less that of standard normal noise, and the states."""
        model, basis = self.linearization.model, self.linearization.basis
        points, standardized, effects = self._transform(given, noise)
        logs = self.rows.compute_log_likelihoods(points, effects) + given.factor.log_determinant
        logs += model.compute_log_prior(points, jacobian=True) + given.log_prior
        logs += (np.vecdot(noise, noise) - np.vecdot(standardized, standardized)) / 2
        logs += np.log(np.sqrt(2 * np.pi) * np.abs(basis.diagonal())).sum()
        states = np.hstack([given.values, points[:, : len(basis)], standardized])
        return np.fmax(logs, -np.inf), states  # NaN counts as zero density

    def compute_gradients(self, given: Given, noise: Array) -> Array:
        """Differentiate the log density of `evaluate` by the noise."""
        model = self.linearization.model
        points, standardized, effects = self._transform(given, noise)
        mean, sd = (moment[: model.weight_count] for moment in model.weight_moments)
        scores, fixed = self.rows.compute_gradients(points, effects)
        fixed = ((mean - points[:, : mean.size]) / sd / sd + fixed) @ self.linearization.basis
        effects = (
            multiply_roots(model.design.groupings, given.factor.roots.mT, scores) - standardized
        )
        return given.factor.pull_back(np.hstack([effects, fixed])) + noise

    def evaluate_blocks(
        self, values: Array, rng: np.random.Generator | None, skew: SkewMap | None = None
    ) -> Array:
        """Return rows of [log density over the noise's, state]. Without `rng`, the noise is 0."""
        seed = int(rng.integers(2**63)) if rng else 0

        @np.errstate(all="ignore")
        def evaluate_block(block: slice) -> Array:
            noise = np.zeros((block.stop - block.start, self.system.size))
            if rng:  # blocks run in threads, so each has a generator of its own
                np.random.default_rng([seed, block.start]).standard_normal(out=noise)
            noise, log_ratios = skew.transform(noise) if skew else (noise, 0.0)
            logs, states = self.evaluate(self.condition(values[block]), noise)
            return np.column_stack([logs + log_ratios, states])

        shape = len(values), 1 + values.shape[1] + self.system.size
        return stack_blocks(evaluate_block, shape, self.cost / 2, self._min_block_size)

    def propose(
        self, proposal: Proposal, size: int, rng: np.random.Generator, skew: SkewMap | None = None
    ) -> WeightedPoints:
        """Draw weighted states from the approximation."""
        values, log_pdf = proposal.draw(size, rng)
        table = self.evaluate_blocks(values, rng, skew)
        return WeightedPoints(table[:, 1:], table[:, 0] - log_pdf)

    def fit_skew(self, values: Array, rng: np.random.Generator) -> SkewMap | None:
        """Fit the noise's proposal at draws of the hyperparameters, unless the noise is normal."""
        if self.linearization.model.likelihood.family.is_linear:
            return None
        noise = rng.standard_normal((_SKEW_PAIR_COUNT, self.system.size))
        pairs = np.stack([noise, -noise], axis=1)

        @np.errstate(all="ignore")
        def compute_block(block: slice) -> Array:
            given = self.condition(values[block])
            return np.stack(
                [self.compute_gradients(given, z) for z in pairs[block].swapaxes(0, 1)], 1
            )

        gradients = stack_blocks(compute_block, pairs.shape, self.cost / 2, self._min_block_size)
        return SkewMap.from_gradients(np.concatenate(pairs), np.concatenate(gradients))

    def refit(self, states: Array) -> Target:
        """Fit the linearization to these posterior draws."""
        count = max(_REFIT_CELLS // self.linearization.weights.size, _MIN_REFIT_DRAWS)
        points, roots, standardized = self.decode(states[:: max(len(states) // count, 1)])
        linearization = self.linearization.regress(points, roots, standardized)
        system = linearization.build_system(roots.mean(axis=0), MAX_DENSE_EFFECTS)
        return dataclasses.replace(self, linearization=linearization, system=system)

    def whiten(self, given: Given, states: Array) -> Array:
        """Return the noise that maps to these states."""
        basis, (_, _, weights, standardized) = (
            self.linearization.basis,
            np.split(states, self._ends, axis=1),
        )
        fixed = np.linalg.solve(basis, (weights - self.linearization.point[: len(basis)]).T).T
        return given.factor.whiten(np.hstack([standardized, fixed]))

    def scale_eta(self, states: Array, factors: Array) -> tuple[Array, Array]:
        """Multiply the group sds and the fixed weights; return the states and the log Jacobian."""
        scaled, (first, start, stop) = states.copy(), self._ends
        sds = slice(first, first + self.coordinates.units.size)
        scaled[:, sds] = np.arcsinh(factors * np.sinh(states[:, sds]))
        scaled[:, start:stop] *= factors
        log_jacobian = np.log(factors * np.cosh(states[:, sds]) / np.cosh(scaled[:, sds])).sum(
            axis=1
        )
        return scaled, log_jacobian + (stop - start) * np.log(factors[:, 0])
