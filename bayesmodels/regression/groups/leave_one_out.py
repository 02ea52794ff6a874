"""Leave-one-out for a row that dominates its group's effect, without a refit."""

import dataclasses

import numpy as np
from scipy import special

from bayesmodels.distributions.pareto import estimate_pareto_k
from bayesmodels.regression.families.base import Outcomes
from bayesmodels.regression.groups.design import GroupDesign
from bayesmodels.regression.groups.sampling import Sample
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.laplace.likelihood import Likelihood
from bayesmodels.runtime.arrays import Array

_DRAW_COUNT, _PRIOR_SDS = 1024, 8.0
_GRID = np.linspace(-1, 1, 41)


@np.errstate(all="ignore")
def integrate_own_effect(
    sample: Sample, block: Block, y: Array, min_effective_fraction: float
) -> tuple[float, float]:
    """Return one fitted row's log predictive given the others, or NaN, and its Pareto k.

    The first standardized effect of its group in the largest grouping is integrated out by
    quadrature, which leaves importance ratios that vary far less (Merkle et al., 2019).
    """
    linearization, states = sample.target.linearization, sample.states
    model, grouping = linearization.model, sample.target.system.stages[0].grouping
    family, design, first = model.likelihood.family, model.design, grouping.repeated_columns.start
    points, roots, standardized = sample.target.decode(states[:: len(states) // _DRAW_COUNT])
    z = block.row_data["z"] - model.covariance.origin
    own_design = GroupDesign.from_codes(design.groupings, block.row_data["group"], z)
    own_outcomes, index = Outcomes(y, block.row_data, np.ones(1)), own_design.indices[first, 0]
    own = Likelihood.from_designs(family, model.prior.build_designs(block), own_outcomes)
    members = np.flatnonzero(design.indices[first] == index)
    direction = np.broadcast_to(np.arange(design.effect_count) == index, standardized.shape) * 1.0
    # The nodes are dense where the group's likelihood peaks, and reach across the prior.
    group_design = design.take(members)
    loadings = group_design.compute_eta(roots, direction)
    sds = (1 + loadings**2 @ linearization.diagonal[:, members].ravel()) ** -0.5
    positions = np.outer(_GRID, np.arcsinh(_PRIOR_SDS / sds))
    shifts = sds * np.sinh(positions)

    def evaluate_nodes(likelihood: Likelihood, rows: GroupDesign) -> Array:
        part = dataclasses.replace(model, likelihood=likelihood, design=rows)
        eta, step = (
            part.compute_eta(points, roots, standardized),
            rows.compute_eta(roots, direction),
        )
        return np.array(
            [part.compute_log_likelihoods(points, eta + s[:, None] * step) for s in shifts]
        )

    joint = evaluate_nodes(model.likelihood.take(members), group_design)
    joint -= (standardized[:, index] + shifts) ** 2 / 2
    held_out = evaluate_nodes(own, own_design)
    joint += np.log(np.cosh(positions))
    log_ratios = special.logsumexp(np.fmax(joint - held_out, -np.inf), axis=0)
    log_ratios -= special.logsumexp(np.fmax(joint, -np.inf), axis=0)
    weights, pareto_k = special.softmax(log_ratios), estimate_pareto_k(log_ratios[:, None])[0]
    if not weights.size * (weights @ weights) < 1 / min_effective_fraction:
        return np.nan, pareto_k
    return np.log(weights.size) - special.logsumexp(log_ratios), pareto_k
