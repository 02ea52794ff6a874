"""MCMC for a regression with group terms, vectorized over chains."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from bayesmodels.core.convergence import compute_rhat_and_ess
from bayesmodels.distributions.hamiltonian import estimate_moments
from bayesmodels.distributions.importance import Proposal
from bayesmodels.regression.groups.target import Given, Target
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress

_CHAIN_COUNTS, _COST_EDGES = (64, 32, 16), (2_000, 8_000)
_WARM_UP_WINDOWS, _TUNING_STEPS = (8, 8, 16), 10
_MIN_ACCEPTANCE, _TARGET_WALK_ACCEPTANCE = 0.7, 0.35
_MIN_INDEPENDENT_ACCEPTANCE = 0.5  # below it, random walks supplement the independent proposal
_MAX_LEAPFROG_STEPS, _DIVERGENT_ENERGY = 24, 1000
_MAX_ROUNDS, _MAX_THINNING = 3, 10
_TARGET_ESS_FRACTION, _MIN_ESS_FRACTION, _MIN_ESS = 0.5, 0.25, 400
_MAX_R_HAT, _MAX_DIVERGENT_FRACTION = 1.01, 0.001
_POOLED_CHAIN_COUNT, _RANKED_EFFECT_COUNT = 4, 16


class ChainResult(NamedTuple):
    """States and their log densities, chain after chain, with the approximation that they used."""

    states: Array
    log_densities: Array
    target: Target
    proposal: Proposal
    effective_size: float
    r_hat: float
    divergences: int


class _Chains:
    """Chains that alternate Hamiltonian moves of the noise with Metropolis moves of the rest.

    `division_count` is the number of leapfrog steps in a quarter period. Tuning only raises it,
    and a refit lowers it.
    """

    def __init__(
        self, target: Target, proposal: Proposal, values: Array, rng: np.random.Generator
    ) -> None:
        self.target, self.proposal, self._given, self._rng = (
            target,
            proposal,
            target.condition(values),
            rng,
        )
        self._noise = np.zeros((len(values), target.system.size))
        self._logs, self._states = target.evaluate(self._given, self._noise)
        self.division_count, self._walk_sizes = 2, np.array([0.7, 0.1])
        self._independent_acceptance, self.divergences = 0.0, 0

    def _accept(self, given: Given, noise: Array, log_correction: Array | float) -> Array:
        """Apply the Metropolis test to a proposal, and return its log acceptance ratios."""
        logs, states = self.target.evaluate(given, noise)
        log_ratios = np.fmax(logs - self._logs + log_correction, -np.inf)
        mask = -self._rng.standard_exponential(logs.size) < log_ratios
        self._logs[mask], self._states[mask], self._noise[mask] = (
            logs[mask],
            states[mask],
            noise[mask],
        )
        if given is not self._given:
            self._given.values[mask], self._given.log_prior[mask] = (
                given.values[mask],
                given.log_prior[mask],
            )
            self._given.factor.assign(mask, given.factor)
        return log_ratios

    def _move_noise(self) -> Array:
        """Integrate the standard normal part exactly, as a rotation (Beskos et al., 2011)."""
        jitter = self._rng.uniform(0.8, 1.2, (self._logs.size, 1))
        steps = np.pi / 2 / self.division_count * jitter
        phase = self._noise + 1j * self._rng.standard_normal(self._noise.shape)
        initial, half_turn = np.vecdot(phase, phase).real, np.exp(-0.5j * steps)
        for _ in range(min(self.division_count, _MAX_LEAPFROG_STEPS)):
            phase *= half_turn
            phase.imag += steps * self.target.compute_gradients(self._given, phase.real.copy())
            phase *= half_turn
        correction = (initial - np.vecdot(phase, phase).real) / 2
        log_ratios = self._accept(self._given, phase.real.copy(), correction)
        self.divergences += int(np.count_nonzero(log_ratios < -_DIVERGENT_ENERGY))
        return log_ratios

    def _move_independently(self, values: Array) -> Array:
        correction = self.proposal.log_pdf(self._given.values) - self.proposal.log_pdf(values)
        return self._accept(self.target.condition(values), self._noise, correction)

    def _move_randomly(self) -> Array:
        steps = self._rng.standard_normal(self._given.values.shape) @ self.proposal.axes.T
        given = self.target.condition(self._given.values + self._walk_sizes[0] * steps)
        return self._accept(given, self._noise, 0.0)

    def _move_scale(self) -> Array:
        """Multiply η as a whole, which changes little where the groups separate the outcomes."""
        factors = np.exp(self._walk_sizes[1] * self._rng.standard_normal((self._logs.size, 1)))
        states, log_jacobian = self.target.scale_eta(self._states, factors)
        given = self.target.condition(states[:, : self.proposal.center.size])
        noise = self.target.whiten(given, states)
        correction = (np.vecdot(self._noise, self._noise) - np.vecdot(noise, noise)) / 2
        correction += self._given.factor.log_determinant - given.factor.log_determinant
        return self._accept(given, noise, correction + log_jacobian)

    def run(self, count: int, thinning: int = 1, *, tune: bool = True) -> tuple[Array, Array]:
        """Return the log densities and the states, with the axes (chain, draw)."""
        total, (chain_count, width) = count * thinning, self._states.shape
        logs, states = np.empty((chain_count, count)), np.empty((chain_count, count, width))
        candidates = self._rng.permutation(self.proposal.draw(total * chain_count, self._rng)[0])
        description = "Tuning the chains" if tune else "Drawing from the posterior"
        for index in track_progress(range(total), total, description):
            values = candidates[index * chain_count :][:chain_count]
            log_ratios = [self._move_noise(), self._move_independently(values)]
            if self._independent_acceptance < _MIN_INDEPENDENT_ACCEPTANCE:
                log_ratios += [self._move_randomly(), self._move_scale()]
            if tune:
                self._tune(*np.exp(np.minimum(log_ratios, 0)).mean(axis=1))
            logs[:, index // thinning], states[:, index // thinning] = self._logs, self._states
        return logs, states

    def _tune(self, hamiltonian: float, independent: float, *walks: float) -> None:
        if hamiltonian < _MIN_ACCEPTANCE:
            self.division_count = math.ceil(1.3 * self.division_count)
        self._independent_acceptance += (independent - self._independent_acceptance) / 3
        self._walk_sizes[: len(walks)] *= np.exp(np.array(walks) - _TARGET_WALK_ACCEPTANCE)

    def refit(self, states: Array) -> None:
        """Fit the approximation to these draws, with the axes (chain, draw, state)."""
        flat = states.reshape(-1, states.shape[-1])
        values, weights = flat[:, : self.proposal.center.size], np.full(len(flat), 1 / len(flat))
        self.proposal = Proposal.from_moments(
            *estimate_moments(values, weights, self.proposal.axes)
        )
        self.target, self.division_count = self.target.refit(flat), max(self.division_count // 2, 1)
        self._given = self.target.condition(self._given.values)
        self._noise = self.target.whiten(self._given, self._states)
        self._logs, self._states = self.target.evaluate(self._given, self._noise)


def _diagnose_chains(states: Array, effect_count: int) -> tuple[float, float]:
    """Return the worst R-hat and bulk ESS. Of the effects, only the least mixed are ranked.

    Many short chains are joined into a few, as in nested R-hat (Margossian et al., 2024).
    """
    effects, leading = states[..., -effect_count:], states.shape[-1] - effect_count
    ratios = effects.mean(axis=1).var(axis=0) / effects.var(axis=(0, 1))
    columns = np.append(np.arange(leading), leading + np.argsort(-ratios)[:_RANKED_EFFECT_COUNT])
    r_hats, sizes = compute_rhat_and_ess(
        states[..., columns].reshape(_POOLED_CHAIN_COUNT, -1, columns.size)
    )
    return float(np.nan_to_num(r_hats.max(), nan=np.inf)), float(np.fmax(sizes.min(), 1))


def run_chains(
    target: Target, proposal: Proposal, size: int, rng: np.random.Generator
) -> ChainResult:
    """Run chains with more thinning until they converge. A round that fails counts as warm-up."""
    chain_count = _CHAIN_COUNTS[
        np.searchsorted(_COST_EDGES, target.linearization.weights.size + target.system.dense.size)
    ]
    starts = (proposal.center + proposal.draw(chain_count, rng)[0]) / 2
    chains, thinning = _Chains(target, proposal, starts, rng), 1
    for count in _WARM_UP_WINDOWS:
        chains.refit(chains.run(count)[1][:, count // 3 :])
    chains.run(_TUNING_STEPS)
    for round_index in range(1, _MAX_ROUNDS + 1):
        chains.divergences = 0
        logs, states = chains.run(size // chain_count, thinning, tune=False)
        r_hat, ess = _diagnose_chains(states, target.linearization.model.design.effect_count)
        is_divergent = chains.divergences > _MAX_DIVERGENT_FRACTION * size * thinning
        is_valid = r_hat < _MAX_R_HAT and ess > _MIN_ESS and not is_divergent
        if (is_valid and ess > _MIN_ESS_FRACTION * size) or round_index == _MAX_ROUNDS:
            break
        if is_divergent:
            chains.division_count *= 2
        else:
            chains.refit(states)
            chains.run(_TUNING_STEPS)
        thinning = min(
            math.ceil(thinning * max(_TARGET_ESS_FRACTION * size / ess, 1)), _MAX_THINNING
        )
    if not is_valid:
        warnings.warn(
            f"The chains may not have converged: R-hat is {r_hat:.3f}, the effective sample size "
            f"is {ess:.0f}, and {chains.divergences} transitions diverged. A narrower group_prior, "
            "or fewer group terms, would help.",
            stacklevel=2,
        )
    draws = states.reshape(size, -1), logs.ravel()
    return ChainResult(
        *draws, chains.target, chains.proposal, min(ess, size), r_hat, chains.divergences
    )
