"""Triangular factors of tall matrices, by Householder reflections."""

import numpy as np
from scipy.linalg import lapack

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import limit_blas_threads


def _choose_panel_width(column_count: int) -> int:
    return min(max(column_count // 8, 8), 48, column_count)


def triangularize(rows: Array) -> Array:
    """Compute the R of a QR decomposition, with no more rows than columns. May overwrite `rows`."""
    from bayesmodels.distributions.lapack_capsule import (
        factorize_in_place,  # deferred: slow to import
    )

    size = min(rows.shape)
    if size == 0:
        return rows[:0]
    rows = np.require(rows, float, ["F", "A", "W"])
    with limit_blas_threads(rows):
        factorize_in_place(rows, _choose_panel_width(size))
    return np.triu(rows[:size])


def update_square_factor(factor: Array, rows: Array) -> Array:
    """Compute the square triangular factor of `factor` stacked on `rows`."""
    size = factor.shape[1]
    square = np.zeros((size, size), order="F")
    square[: len(factor)] = factor
    with limit_blas_threads(square):
        return lapack.dtpqrt(0, _choose_panel_width(size), square, rows, overwrite_a=True)[0]


def update_factor(factor: Array, rows: Array) -> Array:
    """Update the factor, but to no more rows than `factor` and `rows` have together."""
    size = len(factor)
    if size + len(rows) >= factor.shape[1]:
        return update_square_factor(factor, rows)
    if size <= len(rows):
        return triangularize(np.vstack([factor, rows]))
    with limit_blas_threads(factor):
        panel_width = _choose_panel_width(size)
        corner, *reflectors, _ = lapack.dtpqrt(0, panel_width, factor[:, :size], rows[:, :size])
        upper, lower, _ = lapack.dtpmqrt(
            0, *reflectors, factor[:, size:], rows[:, size:], trans="T"
        )
    return np.block([[corner, upper], [np.zeros((len(rows), size)), triangularize(lower)]])


def invert_factor(factor: Array) -> tuple[Array, int]:
    """Invert a square factor, and report whether it is singular."""
    with limit_blas_threads(factor):
        return lapack.dtrtri(factor)


def project_on_singular_vectors(factor: Array, target: Array) -> tuple[Array, Array, Array]:
    """Compute `U' target`, S and V' of a triangular factor's thin SVD, U S V'."""
    left, values, right = np.linalg.svd(factor, full_matrices=False)
    return target @ left, values, right
