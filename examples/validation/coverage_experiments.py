"""The coverage grid of the models of rates and means, and of their comparisons.

Every comparison is of arm B with the baseline A, and a false win is `prob_best` of B above 0.95.
Unequal arms appear in both orders, so false wins of the small and of the large arm both count.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import bayesmodels as bm
from examples.validation.coverage_cells import Cell, Replicate

type Interval = tuple[float, float]

_Z = stats.norm.ppf(0.975)
_ARMS = ("A", "B", "C")


class Amounts(NamedTuple):
    """A distribution of values, with its true mean."""

    mean: float
    draw: Callable[[np.random.Generator, int], np.ndarray]


AMOUNTS = {
    "normal": Amounts(10, lambda rng, size: rng.normal(10, 2, size)),
    "normal with sd x5": Amounts(10, lambda rng, size: rng.normal(10, 10, size)),
    "normal with sd /100": Amounts(10, lambda rng, size: rng.normal(10, 0.02, size)),
    "exponential": Amounts(10, lambda rng, size: rng.exponential(10, size)),
    "lognormal(0, 1)": Amounts(np.exp(0.5), lambda rng, size: rng.lognormal(0, 1, size)),
    "5% pay 50": Amounts(2.5, lambda rng, size: 50.0 * (rng.random(size) < 0.05)),
    "5% pay lognormal(3, 1)": Amounts(
        0.05 * np.exp(3.5), lambda rng, size: (rng.random(size) < 0.05) * rng.lognormal(3, 1, size)
    ),
    "1% pay 0.1": Amounts(0.001, lambda rng, size: 0.1 * (rng.random(size) < 0.01)),
}


def get_interval(row: pd.Series, prefix: str = "") -> Interval:
    """Get the interval from a row of `summary` or of a comparison."""
    return row[f"{prefix}lower"], row[f"{prefix}upper"]


def compute_wilson_interval(successes: int, trials: int) -> Interval:
    """Compute Wilson's score interval of a proportion."""
    return tuple(stats.binomtest(successes, trials).proportion_ci(method="wilson"))


def compute_t_interval(values: np.ndarray) -> Interval:
    """Compute Student's interval of a mean."""
    margin = stats.t.ppf(0.975, values.size - 1) * values.std(ddof=1) / np.sqrt(values.size)
    return values.mean() - margin, values.mean() + margin


def compute_lift_interval(ratio: float, log_variance: float) -> Interval:
    """Compute the Wald interval of a lift on the log scale."""
    return tuple(ratio * np.exp(np.array([-_Z, _Z]) * np.sqrt(log_variance)) - 1)


def estimate_quasi_poisson(counts: np.ndarray, exposure: np.ndarray) -> tuple[float, float]:
    """Estimate a rate and the variance of its log, with half an event added."""
    expected = (counts.sum() + 0.5) / exposure.sum() * exposure
    dispersion = max(((counts - expected) ** 2 / expected).sum() / (counts.size - 1), 1)
    return expected.sum() / exposure.sum(), dispersion / expected.sum()


def draw_counts(
    rng: np.random.Generator, size: int, rate: float, shape: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draw counts and exposures. Each row's rate is Gamma with this `shape`; inf is Poisson."""
    exposure = rng.uniform(0.5, 1.5, size)
    rates = rate * (rng.gamma(shape, 1 / shape, size) if shape < np.inf else 1)
    return rng.poisson(rates * exposure), exposure


def label_by_arm(values: Sequence[float]) -> dict[str, float]:
    """Label values by arm."""
    return dict(zip(_ARMS, values, strict=False))


def repeat_arms(sizes: Sequence[int]) -> pd.Categorical:
    """Create the arm of each row."""
    return pd.Categorical.from_codes(np.repeat(range(len(sizes)), sizes), _ARMS[: len(sizes)])


def simulate_coin(rng: np.random.Generator, trials: int, rate: float) -> Replicate:
    """Estimate one rate."""
    successes = rng.binomial(trials, rate)
    row = bm.BetaBernoulli().fit_counts(successes, trials).summary().loc["rate"]
    return Replicate(rate, get_interval(row), compute_wilson_interval(successes, trials))


def simulate_labelled_coin(
    rng: np.random.Generator, trials: Sequence[int], rates: Sequence[float]
) -> Replicate:
    """Estimate the rate of B, fitted together with other labels."""
    successes = rng.binomial(trials, rates)
    row = (
        bm.BetaBernoulli()
        .fit_counts(label_by_arm(successes), label_by_arm(trials))
        .summary()
        .loc["rate[B]"]
    )
    return Replicate(rates[1], get_interval(row), compute_wilson_interval(successes[1], trials[1]))


def simulate_pooled_rates(
    rng: np.random.Generator, group_count: int, trials: int, rate: float, log_odds_sd: float
) -> Replicate:
    """Estimate the rate of the first of several groups whose log odds are normal."""
    odds = rate / (1 - rate) * rng.lognormal(0, log_odds_sd, group_count)
    rates = odds / (1 + odds)
    successes = rng.binomial(trials, rates)
    model = bm.HierarchicalBetaBernoulli().fit_counts(pd.Series(successes), trials)
    interval = model.marginal("rate[0]").ppf(np.array([[0.025], [0.975]])).ravel()
    return Replicate(rates[0], tuple(interval), compute_wilson_interval(successes[0], trials))


def simulate_event_rate(
    rng: np.random.Generator, size: int, rate: float, shape: float
) -> Replicate:
    """Estimate one event rate, beside the quasi-Poisson interval."""
    counts, exposure = draw_counts(rng, size, rate, shape)
    row = bm.GammaPoisson().fit(counts, exposure=exposure).summary().loc["rate"]
    classical = np.add(compute_lift_interval(*estimate_quasi_poisson(counts, exposure)), 1)
    return Replicate(rate, get_interval(row), tuple(classical))


def simulate_mean(rng: np.random.Generator, size: int, name: str) -> Replicate:
    """Estimate one mean, beside Student's interval."""
    values = AMOUNTS[name].draw(rng, size)
    row = bm.NormalMean().fit(values).summary().loc["mean"]
    return Replicate(AMOUNTS[name].mean, get_interval(row), compute_t_interval(values))


def create_replicate(
    table: pd.DataFrame, column: str, truth: float, classical: Interval, classical_p_value: float
) -> Replicate:
    """Create the replicate of a comparison, with verdicts if `truth` is 0."""
    row = table.loc["B"]
    verdicts = (row["prob_best"] > 0.95, classical_p_value < 0.05) if truth == 0 else ()
    return Replicate(truth, get_interval(row, f"{column}_"), classical, *verdicts)


def simulate_conversion_test(
    rng: np.random.Generator, trials: Sequence[int], rates: Sequence[float]
) -> Replicate:
    """Compare conversion rates, beside Katz's interval and Fisher's exact test."""
    successes = rng.binomial(trials, rates)
    table = bm.compare_rates(
        bm.BetaBernoulli().fit_counts(label_by_arm(successes), label_by_arm(trials))
    )
    counts, sizes = successes[:2] + 0.5, np.add(trials[:2], 0.5)
    ratio = counts[1] / sizes[1] / (counts[0] / sizes[0])
    classical = compute_lift_interval(ratio, (1 / counts - 1 / sizes).sum())
    p_value = stats.hypergeom.sf(successes[1] - 1, sum(trials[:2]), sum(successes[:2]), trials[1])
    return create_replicate(table, "lift", rates[1] / rates[0] - 1, classical, p_value)


def simulate_event_test(
    rng: np.random.Generator, sizes: Sequence[int], rates: Sequence[float], shape: float
) -> Replicate:
    """Compare event rates, beside the quasi-Poisson Wald interval and test."""
    arms = [draw_counts(rng, size, rate, shape) for size, rate in zip(sizes, rates, strict=True)]
    counts, exposure = map(np.concatenate, zip(*arms, strict=True))
    table = bm.compare_rates(bm.GammaPoisson().fit(counts, repeat_arms(sizes), exposure=exposure))
    estimates, variances = np.transpose([estimate_quasi_poisson(*arm) for arm in arms[:2]])
    ratio = estimates[1] / estimates[0]
    classical = compute_lift_interval(ratio, variances.sum())
    p_value = stats.norm.sf(np.log(ratio) / np.sqrt(variances.sum()))
    return create_replicate(table, "lift", rates[1] / rates[0] - 1, classical, p_value)


def simulate_mean_test(
    rng: np.random.Generator, sizes: Sequence[int], names: Sequence[str], factor: float
) -> Replicate:
    """Compare means, beside Welch's interval and test. B's values are multiplied by `factor`."""
    arms = [AMOUNTS[name].draw(rng, size) for size, name in zip(sizes, names, strict=True)]
    arms[1] *= factor
    table = bm.compare_means(bm.NormalMean().fit(np.concatenate(arms), repeat_arms(sizes)))
    variances = np.array([arm.var(ddof=1) / arm.size for arm in arms[:2]])
    df = variances.sum() ** 2 / (variances**2 / np.subtract(sizes[:2], 1)).sum()
    welch = stats.t(df, arms[1].mean() - arms[0].mean(), np.sqrt(variances.sum()))
    truth = factor * AMOUNTS[names[1]].mean - AMOUNTS[names[0]].mean
    return create_replicate(table, "difference", truth, welch.interval(0.95), welch.cdf(0))


def create_cell(model: str, simulate: Callable[..., Replicate], **parameters: object) -> Cell:
    """Create a cell whose scenario lists its parameters."""

    def format_value(value: object) -> str:
        if isinstance(value, tuple):
            return " | ".join(map(format_value, value if len(set(value)) > 1 else value[:1]))
        return value if isinstance(value, str) else f"{value:g}"

    scenario = ", ".join(f"{name}={format_value(value)}" for name, value in parameters.items())
    return Cell(model, scenario, functools.partial(simulate, **parameters))


def generate_estimation_cells() -> Iterator[Cell]:
    """Generate the cells of single rates and means."""
    for trials, rate in itertools.product((20, 200, 20_000), (0.005, 0.05, 0.5)):
        yield create_cell("BetaBernoulli", simulate_coin, trials=trials, rate=rate)
    for rate in (0.0002, 0.002, 0.02, 0.5):
        parameters = {"trials": (100_000, 200), "rates": (0.0002, rate)}
        yield create_cell("BetaBernoulli", simulate_labelled_coin, **parameters)
    for (group_count, trials, rate), log_odds_sd in itertools.product(
        ((5, 8, 0.3), (30, 50, 0.1), (10, 1000, 0.001)), (0, 0.5, 2)
    ):
        parameters = {"group_count": group_count, "trials": trials, "rate": rate}
        yield create_cell(
            "HierarchicalBetaBernoulli",
            simulate_pooled_rates,
            **parameters,
            log_odds_sd=log_odds_sd,
        )._replace(replicate_count=100)  # each fit integrates over a grid
    for (size, rate), shape in itertools.product(
        ((8, 5), (70, 20), (500, 0.01), (2000, 1)), (np.inf, 2, 0.3)
    ):
        yield create_cell("GammaPoisson", simulate_event_rate, size=size, rate=rate, shape=shape)
    for size, name in itertools.product((3, 20, 500), ("normal", "exponential", "lognormal(0, 1)")):
        yield create_cell("NormalMean", simulate_mean, size=size, name=name)
    for name in ("5% pay 50", "5% pay lognormal(3, 1)"):
        yield create_cell("NormalMean", simulate_mean, size=500, name=name)


def generate_rate_comparison_cells() -> Iterator[Cell]:
    """Generate the cells of `compare_rates`."""
    conversions = functools.partial(create_cell, "compare_rates", simulate_conversion_test)
    for (trials, rate), factor in itertools.product(
        (((20, 20), 0.2), ((1000, 1000), 0.03), ((100_000, 100_000), 0.00005)), (1, 1.2, 3)
    ):
        yield conversions(trials=trials, rates=(rate, factor * rate))
    for small_size in (200, 1500, 5000, 10_000, 25_000):  # 0.04 to 5 expected events
        yield conversions(trials=(100_000, small_size), rates=(0.0002, 0.0002))
        yield conversions(trials=(small_size, 100_000), rates=(0.0002, 0.0002))
    for factor in (0.1, 3, 30):
        yield conversions(trials=(100_000, 1500), rates=(0.0002, factor * 0.0002))
    for trials in ((100_000, 200), (200, 100_000)):
        yield conversions(trials=trials, rates=(0.9998, 0.9998))
    for third_rate in (0.00001, 0.0002, 0.3):
        yield conversions(trials=(100_000, 1500, 100_000), rates=(0.0002, 0.0002, third_rate))

    events = functools.partial(create_cell, "compare_rates", simulate_event_test)
    designs = (((10, 10), 5), ((500, 500), 1), ((2000, 20), 2), ((20, 2000), 2))
    for (sizes, rate), shape, factor in itertools.product(designs, (np.inf, 0.3), (1, 2)):
        yield events(sizes=sizes, rates=(rate, factor * rate), shape=shape)
    for small_size in (4, 30, 200):  # 0.04 to 2 expected events
        yield events(sizes=(5000, small_size), rates=(0.01, 0.01), shape=np.inf)
        yield events(sizes=(small_size, 5000), rates=(0.01, 0.01), shape=np.inf)
    for sizes in ((2000, 20), (20, 2000), (20, 2000, 2000)):  # 5% of rows hold most events
        yield events(sizes=sizes, rates=(2, 2, 0.1)[: len(sizes)], shape=0.02)


def generate_mean_comparison_cells() -> Iterator[Cell]:
    """Generate the cells of `compare_means`."""
    means = functools.partial(create_cell, "compare_means", simulate_mean_test)
    for sizes, factor in itertools.product(((3, 3), (30, 30), (500, 10)), (1, 1.1, 3)):
        yield means(sizes=sizes, names=("normal", "normal"), factor=factor)
    for sizes in ((10, 10), (500, 10), (10, 500)):
        yield means(sizes=sizes, names=("normal", "normal with sd x5"), factor=1)
    for name in ("exponential", "lognormal(0, 1)"):
        for sizes, factor in itertools.product(((30, 30), (1000, 20), (20, 1000)), (1, 2)):
            yield means(sizes=sizes, names=(name, name), factor=factor)
    for name in ("5% pay 50", "5% pay lognormal(3, 1)"):
        for sizes in ((1000, 1000), (2000, 20), (20, 2000), (100, 2000), (400, 4000)):
            yield means(sizes=sizes, names=(name, name), factor=1)
        yield means(sizes=(2000, 100), names=(name, name), factor=2)
        for third_name in ("1% pay 0.1", name):
            yield means(sizes=(20, 2000, 2000), names=(name, name, third_name), factor=1)
    yield means(sizes=(5, 30, 30), names=("normal", "normal", "normal with sd /100"), factor=1)


_QUICK_SCENARIOS = {
    "trials=200, rate=0.05",
    "group_count=5, trials=8, rate=0.3, log_odds_sd=0.5",
    "size=70, rate=20, shape=2",
    "size=20, name=normal",
    "trials=100000 | 1500, rates=0.0002",
    "sizes=5000 | 30, rates=0.01, shape=inf",
    "sizes=20 | 2000, rates=2, shape=0.02",
    "sizes=100 | 2000, names=5% pay lognormal(3, 1), factor=1",
}
CELLS = [
    cell._replace(is_quick=cell.scenario in _QUICK_SCENARIOS)
    for cell in itertools.chain(
        generate_estimation_cells(),
        generate_rate_comparison_cells(),
        generate_mean_comparison_cells(),
    )
]
