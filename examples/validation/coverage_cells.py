"""Cells of the coverage validation, and their evaluation against the targets."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

MIN_COVERAGE = 0.90
MAX_FALSE_WIN_RATE = 0.10  # twice the nominal 5%
_SIGNIFICANCE_LEVEL = 0.01  # a smaller shortfall is within Monte Carlo error


class Replicate(NamedTuple):
    """The result of one simulated data set: 95% intervals, and verdicts at 95%.

    The verdicts are set only where the true difference is 0.
    """

    truth: float
    interval: tuple[float, float]
    classical_interval: tuple[float, float]
    is_false_win: bool | None = None
    is_classical_false_win: bool | None = None


class Cell(NamedTuple):
    """One point of the grid. `simulate(rng)` runs one replicate; the tests run `is_quick` cells."""

    model: str
    scenario: str
    simulate: Callable[[np.random.Generator], Replicate]
    has_target: bool = True
    is_quick: bool = False
    replicate_count: int = 200  # the report's default


class CellResult(NamedTuple):
    """One row of the report. False win rates are NaN where the true difference is not 0."""

    model: str
    scenario: str
    replicate_count: int
    coverage: float
    classical_coverage: float
    false_win_rate: float
    classical_false_win_rate: float
    has_target: bool
    passed: bool


def _exceeds_rate(count: int, trial_count: int, rate: float) -> bool:
    """Test whether `count` is significantly above `rate * trial_count`."""
    return bool(stats.binom.sf(count - 1, trial_count, rate) < _SIGNIFICANCE_LEVEL)


def evaluate_cell(cell: Cell, replicate_count: int, seed: int = 0) -> CellResult:
    """Simulate a cell and test it against the targets.

    A cell fails if its coverage is below both `MIN_COVERAGE` and the classical coverage, or its
    false win rate is above `MAX_FALSE_WIN_RATE`, by more than Monte Carlo error. Each cell has
    its own random stream, so its result does not depend on the other cells.
    """
    rng = np.random.default_rng([seed, zlib.crc32(f"{cell.model} {cell.scenario}".encode())])
    replicates = [cell.simulate(rng) for _ in range(replicate_count)]
    truth, intervals, classical_intervals, false_wins, classical_false_wins = (
        np.array(column, dtype=float) for column in zip(*replicates, strict=True)
    )
    is_covered, is_classically_covered = (
        (lower <= truth) & (truth <= upper) for lower, upper in (intervals.T, classical_intervals.T)
    )
    # A paired sign test, on the replicates that only one of the two intervals covers.
    is_below_classical = _exceeds_rate(
        (is_classically_covered & ~is_covered).sum(),
        (is_classically_covered != is_covered).sum(),
        0.5,
    )
    is_below_target = _exceeds_rate((~is_covered).sum(), replicate_count, 1 - MIN_COVERAGE)
    has_excess_false_wins = _exceeds_rate(
        np.nansum(false_wins), replicate_count, MAX_FALSE_WIN_RATE
    )
    misses_target = (is_below_target and is_below_classical) or has_excess_false_wins
    return CellResult(
        cell.model,
        cell.scenario,
        replicate_count,
        is_covered.mean(),
        is_classically_covered.mean(),
        false_wins.mean(),
        classical_false_wins.mean(),
        cell.has_target,
        passed=not (cell.has_target and misses_target),
    )
