"""Draws of a regression with group terms: by importance sampling, or else by MCMC."""

from typing import NamedTuple

import numpy as np

from bayesmodels.distributions import importance
from bayesmodels.distributions.importance import Proposal, WeightedPoints
from bayesmodels.distributions.modes import compute_derivatives
from bayesmodels.distributions.pareto import estimate_pareto_k
from bayesmodels.regression.groups.chains import run_chains
from bayesmodels.regression.groups.modes import Approximation
from bayesmodels.regression.groups.target import Target
from bayesmodels.runtime.arrays import Array

_PILOT_SIZE = 512
_MIN_ESS_FRACTIONS = (0.65, 0.35, 0.25)  # of a pilot: for the first proposal, then for each refit
_PILOT_OPTIMISM = 1.5  # a pilot misses the largest weights
_HOPELESS_ESS_FRACTION = 0.12
_TARGET_ESS_FRACTION = 0.7
_MAX_PARETO_K = 0.5
_DIAGNOSED_EFFECT_COUNT = 64  # a single effect's tail matters only where there are few


class Sample(NamedTuple):
    """Equally weighted states, with the log evidence and the diagnostics of their sampler.

    `pareto_k` is that of the last importance weights. `r_hat` is NaN if no chain ran.
    """

    states: Array
    target: Target
    method: str
    log_evidence: float
    evidence_error: float
    effective_size: float
    pareto_k: float
    r_hat: float = np.nan
    divergences: int = 0


@np.errstate(all="ignore")
def fit_proposal(local: Approximation) -> Proposal:
    """Fit a skewed Student-t to the hyperparameters' density, with the effects at their mode."""
    target = Target.from_approximation(local)

    def compute_log_density(values: Array) -> Array:
        return target.evaluate_blocks(values, None)[:, 0]

    _, gradient, hessian = compute_derivatives(
        lambda positions: compute_log_density(local.center + positions @ local.axes.T),
        np.zeros(local.center.size),
    )
    curvatures, axes = np.linalg.eigh(np.nan_to_num(-hessian, posinf=0, neginf=0))
    # The linearization is fixed, so this density's mode differs from the nested Laplace mode.
    slope = np.linalg.solve(local.axes.T, np.nan_to_num(gradient, posinf=0, neginf=0))
    return Proposal.from_mode(
        lambda values: compute_log_density(values) - (values - local.center) @ slope,
        local.center,
        local.axes @ axes / np.sqrt(np.maximum(np.abs(curvatures), 0.01)),
    )


def _sample_chains(
    target: Target, proposal: Proposal, size: int, pareto_k: float, rng: np.random.Generator
) -> Sample:
    states, logs, target, proposal, ess, r_hat, divergences = run_chains(
        target, proposal, size, rng
    )
    log_ratios = logs - proposal.log_pdf(states[:, : proposal.center.size])
    proposed = target.propose(proposal, _PILOT_SIZE, rng).log_weights
    log_evidence, error = importance.solve_bridge(log_ratios, proposed, ess)
    return Sample(
        states,
        target,
        importance.HAMILTONIAN,
        log_evidence,
        error,
        ess,
        pareto_k,
        r_hat,
        divergences,
    )


@np.errstate(all="ignore")
def draw_sample(
    local: Approximation, proposal: Proposal, size: int, rng: np.random.Generator
) -> Sample:
    """Draw by importance sampling or, if Pareto k or the ESS rejects its weights, by MCMC."""
    target = Target.from_approximation(local)
    values = proposal.draw(_PILOT_SIZE, rng)[0]
    target = target.lower_precision(values, rng)
    leading = local.center.size + local.weight_axes.shape[0] + _DIAGNOSED_EFFECT_COUNT

    def diagnose_weights(weighted: WeightedPoints) -> tuple[float, float]:
        ess = WeightedPoints(weighted.points[:, :leading], weighted.log_weights).estimate_ess()
        return ess, float(estimate_pareto_k(weighted.log_weights[:, None])[0])

    for attempt, min_fraction in enumerate(_MIN_ESS_FRACTIONS):
        skew = target.fit_skew(values, rng)
        weighted = target.propose(proposal, _PILOT_SIZE, rng, skew)
        min_ess = min_fraction * _PILOT_SIZE
        while (result := diagnose_weights(weighted))[0] >= min_ess:
            (ess, pareto_k), count = result, len(weighted.points)
            if (shortfall := _TARGET_ESS_FRACTION * size / ess - 1) > 0:
                added_count = int(np.clip(shortfall * count, _PILOT_SIZE, size // 2))
                weighted += target.propose(proposal, added_count, rng, skew)
                min_ess = min_fraction / _PILOT_OPTIMISM * len(weighted.points)
            elif pareto_k < _MAX_PARETO_K:
                sample = weighted.to_sample(size, ess, rng)
                evidence = sample.log_evidence, sample.evidence_error
                return Sample(sample.draws, target, sample.method, *evidence, ess, pareto_k)
            else:
                break
        if attempt and result[0] < _HOPELESS_ESS_FRACTION * len(weighted.points):
            break
        proposal = weighted.refit_proposal(proposal.axes)
        states = weighted.temper().resample(_PILOT_SIZE, rng)
        target, values = target.refit(states), states[:, : local.center.size]
    return _sample_chains(target, proposal, size, result[1], rng)
