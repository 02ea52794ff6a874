"""Vectorized simulation of experiments, each analyzed at every look until it stops."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import numpy as np
from scipy import linalg, special

from bayesmodels.distributions.arms import Independent
from bayesmodels.experiments.integrals import compute_win_masses
from bayesmodels.means.normal_mean import NormalMean
from bayesmodels.rates.priors import compute_default_beta_prior
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import stack_blocks
from bayesmodels.runtime.progress import track_progress

_TAIL_SCALES = 10
_UNIFORM_SCALES = 3
_STEP = 0.12


class Posteriors(Protocol):
    """The posteriors of each arm (axis 0) and experiment (axis 1), on an unbounded scale."""

    @property
    def centers(self) -> Array:
        """The modes."""

    @property
    def scales(self) -> Array:
        """The approximate sds near the modes."""

    @property
    def tail_scales(self) -> Array:
        """The scales of the tails, which can exceed `scales`."""

    def compute_log_kernels(self, nodes: Array, experiments: Array) -> Array:
        """Compute log densities that are 0 at the mode, with `nodes` on the last axis."""

    def compute_values(self, nodes: Array) -> Array:
        """Convert `nodes` to rates or means."""


class _BetaPosteriors(NamedTuple):
    a: Array
    b: Array

    @property
    def centers(self) -> Array:
        return np.log(self.a / self.b)

    @property
    def scales(self) -> Array:
        return np.sqrt(1 / self.a + 1 / self.b)

    @property
    def tail_scales(self) -> Array:
        return np.maximum(self.scales, 1 / np.minimum(self.a, self.b))

    def compute_log_kernels(self, nodes: Array, experiments: Array) -> Array:
        shapes = np.stack([self.a[:, experiments], self.b[:, experiments]], axis=-1)
        log_densities = shapes @ special.log_expit(np.array([nodes, -nodes]))
        modal_log_densities = special.xlogy(shapes, shapes / shapes.sum(axis=-1, keepdims=True))
        return log_densities - modal_log_densities.sum(axis=-1, keepdims=True)

    def compute_values(self, nodes: Array) -> Array:
        return special.expit(nodes)


class _TPosteriors(NamedTuple):
    df: Array
    centers: Array
    scales: Array

    @property
    def tail_scales(self) -> Array:
        return self.scales

    def compute_log_kernels(self, nodes: Array, experiments: Array) -> Array:
        z = (nodes - self.centers[:, experiments, None]) / self.scales[:, experiments, None]
        df = self.df[..., None]
        return -(df + 1) / 2 * np.log1p(z**2 / df)

    def compute_values(self, nodes: Array) -> Array:
        return nodes


@dataclass(frozen=True)
class Conversions:
    """Arms of binary outcomes with the rates `truth`, analyzed by a `BetaBernoulli`."""

    truth: Array
    prior: tuple[float, float] | None
    min_users = 1

    @property
    def variances(self) -> Array:
        """The variance of one outcome in each arm."""
        return self.truth * (1 - self.truth)

    def simulate_looks(
        self, sizes: Array, experiment_count: int, rng: np.random.Generator
    ) -> Iterator[Posteriors]:
        """Yield the experiments' posteriors at each row of the cumulative `sizes`."""
        successes = np.zeros((self.truth.size, experiment_count))
        for size, added in zip(sizes, np.diff(sizes, axis=0, prepend=0), strict=True):
            successes += rng.binomial(added[:, None], self.truth[:, None], successes.shape)
            trials = size[:, None]
            alpha, beta = self.prior or compute_default_beta_prior(successes, trials)
            yield _BetaPosteriors(alpha + successes, beta + (trials - successes))


@dataclass(frozen=True)
class Amounts:
    """Arms of normal outcomes with the means `truth`, analyzed by a default `NormalMean`."""

    truth: Array
    variances: Array
    min_users = 5

    def simulate_looks(
        self, sizes: Array, experiment_count: int, rng: np.random.Generator
    ) -> Iterator[Posteriors]:
        """Yield the experiments' posteriors at each row of the cumulative `sizes`."""
        sums, squares = np.zeros((2, self.truth.size, experiment_count))  # of standardised outcomes
        differences, sds = (self.truth - self.truth[0])[:, None], np.sqrt(self.variances)[:, None]
        steps = np.diff(sizes, axis=0, prepend=0)
        for n, added in zip(sizes[..., None], steps[..., None], strict=True):
            z = rng.standard_normal(sums.shape) * (added > 0)
            sums += np.sqrt(added) * z
            squares += z**2 + 2 * rng.standard_gamma(np.maximum(added - 1, 0) / 2, sums.shape)
            sample_sds = sds * np.sqrt((squares - sums**2 / n) / (n - 1))
            df, scale = np.transpose([_compute_unit_posterior(int(size)) for size in n.flat])[
                ..., None
            ]
            yield _TPosteriors(df, differences + sds * sums / n, scale * sample_sds)


@functools.lru_cache(maxsize=64)
def _compute_unit_posterior(n: int) -> tuple[float, float]:
    """Compute the df and scale of the mean of `n` rows with sd 1 under the default prior."""
    ((df, _, scale),) = cast(
        Independent, NormalMean().fit_moments(n, 0, 1).build_arms().posterior
    ).parameters
    return df, scale


def _create_nodes(posteriors: Posteriors, experiments: Array) -> tuple[Array, Array]:
    """Create nodes and weights for all experiments: uniform near each arm, sparse in the tails."""
    centers, scales = posteriors.centers[:, experiments], posteriors.scales[:, experiments]
    tails = _TAIL_SCALES * posteriors.tail_scales[:, experiments]
    medians = np.median(centers, axis=1)
    widths = _UNIFORM_SCALES * np.quantile(scales, 0.05, axis=1)
    bounds = np.array([(centers - tails).min(), (centers + tails).max()])

    def transform(x: Array) -> Array:
        return np.arcsinh((x[:, None] - medians) / widths)

    low, high = transform(bounds)
    fine = np.unique(medians + widths * np.sinh(np.linspace(low, high, 1000)))
    transformed = transform(fine).sum(axis=1)
    uniform = np.arange(transformed[0], transformed[-1], _STEP * np.sqrt(medians.size))
    nodes = np.interp(uniform, transformed, fine)
    return nodes, 1 / (1 / np.hypot(widths, nodes[:, None] - medians)).sum(axis=1)


def analyze_look(posteriors: Posteriors, experiments: Array, higher_is_better: bool) -> Array:
    """Compute `prob_best` and `expected_loss`, with shape (2, experiments, arms)."""
    nodes, weights = _create_nodes(posteriors, experiments)
    values = posteriors.compute_values(nodes)
    # Sinc quadrature: one product turns masses at even nodes into the CDF there.
    beyond = special.sici(np.pi * np.arange(nodes.size))[0] / np.pi
    cumulate = linalg.toeplitz(0.5 - beyond, 0.5 + beyond)

    def analyze_block(rows: slice) -> Array:
        masses = (
            np.exp(np.maximum(posteriors.compute_log_kernels(nodes, experiments[rows]), -200))
            * weights
        )
        masses /= masses.sum(axis=-1, keepdims=True)
        wins = compute_win_masses(masses, masses @ cumulate, higher_is_better)
        prob_best = wins.sum(axis=-1)
        total = prob_best.sum(axis=0)
        differences = (wins @ values).sum(axis=0) / total - masses @ values
        return np.transpose(
            [prob_best / total, differences if higher_is_better else -differences], (2, 0, 1)
        )

    arm_count = len(posteriors.centers)
    results = stack_blocks(
        analyze_block, (experiments.size, 2, arm_count), 8 * arm_count * nodes.size
    )
    return results.swapaxes(0, 1)


class Rule(NamedTuple):
    """A stopping rule: `prob_best` above `threshold`, or `expected_loss` below it."""

    column: str
    threshold: float
    higher_is_better: bool

    def choose_arms(self, prob_best: Array, losses: Array) -> Array:
        """Return the index of the arm that each experiment chooses, or -1."""
        margins = (
            prob_best - self.threshold if self.column == "prob_best" else self.threshold - losses
        )
        return np.where(margins.max(axis=1) > 0, margins.argmax(axis=1), -1)


def simulate_experiments(
    metric: Conversions | Amounts, sizes: Array, rule: Rule, experiment_count: int, seed: int
) -> tuple[Array, Array]:
    """Return each experiment's chosen arm, or -1, and the index of its last look."""
    chosen, last_looks = np.full(experiment_count, -1), np.zeros(experiment_count, dtype=int)
    looks = metric.simulate_looks(sizes, experiment_count, np.random.default_rng(seed))
    for look, posteriors in enumerate(track_progress(looks, len(sizes), "Simulating the looks")):
        if not (running := np.flatnonzero(chosen < 0)).size:
            break
        chosen[running] = rule.choose_arms(
            *analyze_look(posteriors, running, rule.higher_is_better)
        )
        last_looks[running] = look
    return chosen, last_looks
