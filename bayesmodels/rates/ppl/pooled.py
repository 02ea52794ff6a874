"""Many rates that share a learned Beta prior, in PyMC.

The rates are integrated out, so NUTS moves in two dimensions however many groups there are, and
meets no funnel between the rates and their concentration.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels.core.declaration import Chains
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.grouped import build_grouped_model, index_by_row
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor
from bayesmodels.rates.ppl.pooled_rows import SoftCeiling, declare_rate_log_odds
from bayesmodels.runtime.arrays import EPSILON, Array, Values
from bayesmodels.tables.groups import GroupedRows

if TYPE_CHECKING:
    from bayesmodels.rates.priors import Hyperprior

_SCAN_STEP = 1.5
_MIN_SCANNED_LOG_CONCENTRATION = -15.0
_STIRLING_THRESHOLD = 1e4


class CountFrequencies(NamedTuple):
    """Each distinct count above 0, and the number of groups that have it."""

    counts: Array
    frequencies: Array


class PooledScales(NamedTuple):
    """The constants of the reparameterizations.

    Attributes
    ----------
    successes, failures : ndarray
        The totals of the groups that have each distinct number of trials.
    step : float
        The approximate posterior sd of the log concentration.
    gap : float
        The initial distance of the log concentration below its ceiling.
    """

    successes: Array
    failures: Array
    step: float
    gap: float


class PooledData(NamedTuple):
    """The prior, and the groups' counts."""

    prior: Hyperprior
    successes: CountFrequencies
    failures: CountFrequencies
    trials: CountFrequencies
    scales: PooledScales = PooledScales(np.zeros(0), np.zeros(0), 0.0, 0.0)

    @classmethod
    def from_counts(cls, prior: Hyperprior, counts: Array) -> PooledData:
        """Tabulate a row of (successes, failures) for each group."""
        successes, failures, trials = (
            CountFrequencies(*np.unique(column[column > 0], return_counts=True))
            for column in (*counts.T, counts.sum(axis=1))
        )
        return cls(prior, successes, failures, trials)


def declare_prior(prior: Hyperprior, **transform: Transform) -> tuple[Tensor, Tensor, Tensor]:
    """Declare the hyperparameters, and return alpha, beta and their sum."""
    log_odds = pm.Logistic("log_odds", *prior.log_odds)
    uncut = pm.Logistic.dist(*prior.log_concentration)
    log_concentration = pm.Truncated("log_concentration", uncut, upper=prior.ceiling, **transform)
    concentration = pt.exp(log_concentration)
    alpha = pm.Deterministic("alpha", concentration * pt.sigmoid(log_odds))
    beta = pm.Deterministic("beta", concentration * pt.sigmoid(-log_odds))
    return alpha, beta, concentration


def _compute_log_rising(start: Tensor, count: Tensor) -> Tensor:
    """Compute log Γ(start + count) - log Γ(start), by Stirling's series for a large start."""
    end = start + count
    large = pt.switch(start < _STIRLING_THRESHOLD, _STIRLING_THRESHOLD, start)
    series = (large - 0.5) * pt.log1p(count / large) + count * (pt.log(end) - 1)
    series += (1 / (large + count) - 1 / large) / 12
    return pt.switch(start < _STIRLING_THRESHOLD, pt.gammaln(end) - pt.gammaln(start), series)


def declare(data: PooledData) -> None:
    """Declare the model on the counts, with the rates integrated out."""
    alpha, beta, concentration = declare_prior(data.prior)

    def sum_log_rising(start: Tensor, table: CountFrequencies) -> Tensor:
        return (_compute_log_rising(start, table.counts) * table.frequencies).sum()

    numerator = sum_log_rising(alpha, data.successes) + sum_log_rising(beta, data.failures)
    pm.Potential("likelihood", numerator - sum_log_rising(concentration, data.trials))


def declare_rows(data: PooledData, rows: GroupedRows) -> None:
    """Declare the model row by row, with a variable for the rates."""
    alpha, beta, _ = declare_prior(data.prior, default_transform=SoftCeiling(data.prior.ceiling))
    failures, successes = rows.count_values(2).T
    log_odds = declare_rate_log_odds(alpha, beta, successes, failures)
    outcomes = rows.values.astype(int)
    pm.Bernoulli("outcome", logit_p=index_by_row(log_odds, rows), observed=outcomes, dims="row")


def _compute_log_odds(
    position: Tensor, log_concentration: Tensor, data: PooledData
) -> tuple[Tensor, Tensor]:
    """Return the log odds at a standardized `position`, and their approximate sd.

    Both depend on the concentration: the lower it is, the less a group informs the common mean.
    """
    concentration = pt.exp(log_concentration)
    design_effect = (concentration + pt.maximum(data.trials.counts, 1)) / (concentration + 1)
    successes, failures = (1 + (counts / design_effect).sum() for counts in data.scales[:2])
    sd = pt.sqrt(1 / successes + 1 / failures)
    return pt.log(successes / failures) + sd * position, sd


def reparameterize(position: Tensor, data: PooledData) -> Reparameterization:
    """Map a position to the hyperparameters for NUTS, with the ceiling at infinity."""
    gap = data.scales.gap - data.scales.step * position[1]
    log_concentration = data.prior.ceiling - pt.softplus(gap)
    log_odds, sd = _compute_log_odds(position[0], log_concentration, data)
    values = {"log_odds": log_odds, "log_concentration": log_concentration}
    return Reparameterization(values, pt.log(sd) - pt.softplus(-gap))


def reparameterize_for_mode(position: Tensor, data: PooledData) -> Reparameterization:
    """Map a position for the optimizer, reflecting at the ceiling so a mode there is smooth."""
    root = pt.sqrt(data.scales.gap)
    gap = (root - data.scales.step * position[1] / (1 + 2 * root)) ** 2
    log_concentration = data.prior.ceiling - gap
    log_odds, _ = _compute_log_odds(position[0], log_concentration, data)
    return Reparameterization(
        {"log_odds": log_odds, "log_concentration": log_concentration}, pt.constant(0.0)
    )


def create_problems(prior: Hyperprior, counts: Array, *, for_mode: bool) -> list[Problem]:
    """Create a problem for each mode in a scan of concentrations; for NUTS, the highest."""
    data, observed = PooledData.from_counts(prior, counts), counts[counts.any(axis=1)]
    trials = observed.sum(axis=1)
    trial_indices = data.trials.counts.searchsorted(trials)
    successes, failures = (np.bincount(trial_indices, side) for side in observed.T)
    step = 2 / np.sqrt(1 + (trials > 1).sum())

    def create_problem(gap: float) -> Problem:
        # The likelihood and its gradient are small differences of terms of about these sizes.
        size = len(counts) * _STIRLING_THRESHOLD + counts.sum()
        terms = np.minimum(trials + _STIRLING_THRESHOLD, np.exp(prior.ceiling - gap + 1))
        rounding = 64 * EPSILON * step * terms.sum()
        scaled_data = data._replace(scales=PooledScales(successes, failures, step, gap))
        return Problem(
            declare,
            reparameterize_for_mode if for_mode else reparameterize,
            scaled_data,
            2,
            10 * size,
            rounding,
        )

    scan = [
        create_problem(gap)
        for gap in np.arange(0.5, prior.ceiling - _MIN_SCANNED_LOG_CONCENTRATION, _SCAN_STEP)
    ]
    log_densities = np.array(
        [problem.compute_density(np.zeros(2), jacobian=True)[0] for problem in scan]
    )
    if not for_mode:
        return [scan[log_densities.argmax()]]
    padded = np.pad(log_densities, 1, constant_values=-np.inf)
    return [
        scan[index]
        for index in np.flatnonzero(log_densities >= np.maximum(padded[:-2], padded[2:]))
    ]


@dataclass(frozen=True)
class PooledDeclaration(ContinuousDeclaration):
    """The declaration. `counts` has a row of (successes, failures) for each group."""

    prior: Hyperprior
    counts: Array

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        return create_problems(self.prior, self.counts, for_mode=for_mode)

    def find_map(self) -> Values:
        """Find the mode of the hyperparameters, and each rate's conditional mean."""
        mode = super().find_map()
        total = mode["alpha"] + mode["beta"] + self.counts.sum(axis=1)
        return mode | {"rate": (mode["alpha"] + self.counts[:, 0]) / total}

    def sample(
        self, draws: int, chains: int, rng: np.random.Generator, *, progressbar: bool
    ) -> Chains:
        """Sample the hyperparameters, then draw the rates given each draw."""
        run = super().sample(draws, chains, rng, progressbar=progressbar)
        successes, failures = self.counts.T
        rates = np.empty((chains, draws, len(self.counts)))
        for chain_rates, alpha, beta in zip(
            rates, run.values["alpha"], run.values["beta"], strict=True
        ):
            chain_rates[:] = rng.beta(alpha[:, None] + successes, beta[:, None] + failures)
        return run._replace(values=run.values | {"rate": rates})

    def to_pymc(self, coords: Mapping[str, Array], rows: GroupedRows | None) -> pm.Model:
        """Build the model on the counts, or on `rows`."""
        data = PooledData.from_counts(self.prior, self.counts)
        return build_grouped_model(declare, declare_rows, data, coords, rows)
