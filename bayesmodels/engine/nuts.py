"""Sample the posterior of a `Problem` with nutpie's No-U-Turn Sampler (NUTS)."""

import math
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow

from bayesmodels.engine.compiled import interpreter
from bayesmodels.engine.compiled.lowering import lower_problem
from bayesmodels.engine.nutpie_model import VARIABLES, start_chains
from bayesmodels.engine.optimizer import find_modes
from bayesmodels.engine.problem import COMPILE_LOCK, Problem
from bayesmodels.runtime import progress
from bayesmodels.runtime.arrays import Array, Values

_TUNING_STEPS = 300
_COMPETING_MODE_NATS = 8.0  # warn of another mode whose log density is this close to the highest
_SAMPLER_STATISTICS = (
    "diverging",
    "energy",
    "logp",
    "depth",
    "maxdepth_reached",
    "n_steps",
    "step_size",
    "mean_tree_accept",
)


def _choose_initial_point(problems: Sequence[Problem]) -> tuple[Problem, Array]:
    """Return the problem to sample, and its initial position in unconstrained coordinates.

    A single problem starts at 0. Of several, the one with the highest mode starts at that mode,
    because NUTS rarely moves between modes.
    """
    if len(problems) == 1:
        return problems[0], np.zeros(problems[0].size)
    modes = find_modes(problems, jacobian=True)
    best = max(modes, key=lambda mode: mode.log_density)
    tolerance = 1e-6 + best.problem.estimate_density_rounding(best.log_density)
    if any(
        tolerance < best.log_density - mode.log_density < _COMPETING_MODE_NATS for mode in modes
    ):
        warnings.warn(
            "The prior and the data conflict, so the posterior has several modes, and NUTS may "
            'miss one. Use method="exact".',
            stacklevel=5,
        )
    return best.problem, best.position


def sample(
    problems: Sequence[Problem],
    draws: int,
    chains: int,
    rng: np.random.Generator,
    *,
    progressbar: bool,
    target_accept: float = 0.85,
    tune: int = _TUNING_STEPS,
) -> tuple[Values, Values]:
    """Return the draws and the sampler statistics, each with axes (chain, draw, ...)."""
    problem, start = _choose_initial_point(problems)
    with (
        progress.show_status("Compiling the sampler", show=progressbar),
        COMPILE_LOCK,
        ThreadPoolExecutor(1) as pool,
    ):
        compilation = pool.submit(interpreter.compile_interpreter)
        programs = lower_problem(problem)
    finished_fraction = 0.0

    def draw_initial_position(seed: int) -> Array:
        return start + np.random.default_rng(seed).uniform(-1, 1, start.size)

    def report_progress(chain_states: Sequence[Any]) -> None:
        nonlocal finished_fraction
        finished_draws = float(np.mean([state.finished_draws for state in chain_states]))
        finished_fraction = finished_draws / (tune + draws)

    sampler = start_chains(
        compilation.result().address,
        programs,
        draw_initial_position,
        report_progress if progressbar else None,
        int(rng.integers(2**63)),
        num_draws=draws,
        num_tune=tune,
        num_chains=chains,
        target_accept=target_accept,
    )
    try:
        with progress.show_status("Sampling", lambda: finished_fraction, show=progressbar):
            sampler.wait(None)
        draw_tables, statistic_tables = sampler.take_results().get_arrow_trace()
    except BaseException as error:  # a Rust panic in nutpie does not derive from Exception
        if re.search(rf"error ?code.{interpreter.OUT_OF_MEMORY}\b", str(error), re.IGNORECASE):
            raise MemoryError(
                f"NUTS could not allocate scratch memory for chains={chains}. Use fewer chains."
            ) from error
        raise
    finally:
        if not sampler.is_empty(ignore_error=True):  # still running, as after Ctrl-C
            sampler.abort()
    statistics = {
        name: np.stack([table[name].to_numpy()[tune:] for table in statistic_tables])
        for name in _SAMPLER_STATISTICS
    }
    statistics["reached_max_treedepth"] = statistics["maxdepth_reached"]  # ArviZ's name for it
    flat_draws = np.stack(
        [pyarrow.array(table[VARIABLES])[tune:].flatten().to_numpy() for table in draw_tables]
    )
    end_offsets = np.cumsum([math.prod(shape) for shape in programs.shapes.values()])
    columns = np.split(flat_draws.reshape(chains, draws, -1), end_offsets[:-1], axis=2)
    values = {
        name: column.reshape(chains, draws, *shape)
        for (name, shape), column in zip(programs.shapes.items(), columns, strict=True)
    }
    if problem.jump is not None:
        values = problem.jump(values, rng)
    return values, statistics
