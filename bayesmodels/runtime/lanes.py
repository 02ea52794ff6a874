"""SIMD vectors of four floats for a `CompiledLoop`: arrays in Python, registers when compiled.

They support +, -, * and / with each other and with scalars. `compiled_lanes` has the compiled
forms.
"""

import numpy as np
from scipy import special

from bayesmodels.runtime.arrays import Array

LANES = 4
_CACHE_LINE = 64  # bytes


def pad_and_align(table: Array) -> Array:
    """Copy `table` to cache-aligned memory, with each row padded by 1s to a multiple of LANES."""
    width = -(-table.shape[1] // LANES) * LANES
    buffer = np.empty(len(table) * width + _CACHE_LINE // 8)
    rows = buffer[-buffer.ctypes.data % _CACHE_LINE // 8 :][: len(table) * width].reshape(-1, width)
    rows[:, : table.shape[1]], rows[:, table.shape[1] :] = table, 1
    return rows


def broadcast_scalar(value: float) -> Array:
    """Return a vector with `value` in every lane."""
    return np.full(LANES, value, dtype=float)


def load_vector(floats: Array, index: int) -> Array:
    """Load the vector that starts at the flat `index` of a contiguous array."""
    return floats.ravel()[index : index + LANES].copy()


def store_vector(floats: Array, index: int, lanes: Array) -> None:
    """Store a vector at the flat `index` of a contiguous array."""
    floats.ravel()[index : index + LANES] = lanes


def load_four_scalars(vector: Array, index: int) -> tuple[float, ...]:
    """Load the four scalars that start at `index`."""
    return tuple(vector[index : index + 4])


def prefetch(floats: Array, index: int) -> None:
    """Hint to the processor that the flat `index` will soon be loaded."""


def compute_log(lanes: Array) -> Array:
    """Return the logarithms of positive, finite, normal floats."""
    return np.log(lanes)


def apply_log_gamma(floats: Array, size: int) -> None:
    """Replace the first `size` positive floats by their log Γ. Long runs are the fastest."""
    special.gammaln(floats[:size], out=floats[:size])
