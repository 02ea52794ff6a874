"""Loops that run in Python until their total work justifies importing Numba.

Small inputs therefore need no compilation, and both paths run the same source.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmodels.runtime.caches import prepare_cache, redirect_if_home_is_unwritable

_COMPILATION_THRESHOLD = 200_000


class CompiledLoop:
    """A loop, called as `loop(step_count, *arguments)` with an estimate of its step count."""

    _total_step_count = 0  # of all loops, because once Numba is imported each further loop is cheap

    def __init__(self, loop: Callable[..., object]) -> None:
        self._loop = loop

    @functools.cached_property
    def _compiled(self) -> Callable[..., object]:
        redirect_if_home_is_unwritable()
        import numba

        import bayesmodels.runtime.compiled_lanes  # noqa: F401

        return numba.njit(
            self._loop, cache=prepare_cache(self._loop), nogil=True, error_model="numpy"
        )

    def __call__(self, step_count: int, *arguments: object) -> Any:
        """Run the loop, compiled if the total step count exceeds the threshold."""
        CompiledLoop._total_step_count += step_count
        if CompiledLoop._total_step_count > _COMPILATION_THRESHOLD:
            return self._compiled(*arguments)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._loop(*arguments)
