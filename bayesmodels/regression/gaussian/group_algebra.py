"""Closed forms for groups with one or two effects, at many values of their covariance at once.

With Λ the effects' covariance over σ², a block of rows with loadings A has covariance σ²(I + AΛA').
Its determinant and its adjugate are linear in the terms of `expand_covariance`, so a sum over all
blocks, for all values of Λ, is one matrix product.
"""

import numpy as np

from bayesmodels.runtime.arrays import Array


def expand_covariance(root: Array) -> Array:
    """Return (1, Λ), or (1, Λ00, Λ01, Λ11, det Λ), for each lower triangular root of Λ."""
    a = root[:, 0, 0]
    if root.shape[1] == 1:
        return np.array([np.ones_like(a), a**2]).T
    b, c = root[:, 1, 0], root[:, 1, 1]
    return np.array([np.ones_like(a), a**2, a * b, b**2 + c**2, (a * c) ** 2]).T


def expand_determinant(loadings: Array) -> Array:
    """Return the coefficient of each term of Λ in det(I + AΛA'), with axes (term, block)."""
    terms = expand_covariance(loadings.mT)
    return (terms * [1, 1, 2, 1, 1][: terms.shape[1]]).T


def expand_quadratic_form(rows: Array, loadings: Array) -> Array:
    """Return the coefficients of the leading terms of Λ in the sum of R' adj(I + AΛA') R.

    `rows` has axes (run, block, effect, column), and the blocks of a run share their loadings.
    """
    stacked = rows.reshape(len(rows), -1, rows.shape[-1])
    products = [stacked.mT @ stacked]
    if loadings.shape[1] == 2:
        a = loadings[..., None, None]
        first = a[:, 1, 1] * rows[:, :, 0] - a[:, 0, 1] * rows[:, :, 1]
        second = a[:, 0, 0] * rows[:, :, 1]
        mixed = first.mT @ second
        products += [second.mT @ second, -mixed - mixed.mT, first.mT @ first]
    return np.stack(products, axis=1)


def compute_effect_covariances(root: Array, determinant_terms: Array) -> Array:
    """Compute (Λ⁻¹ + A'A)⁻¹, with axes (effect, effect, value of Λ, block)."""
    terms, numerator = expand_covariance(root), np.einsum("sik,sjk->ijs", root, root)[..., None]
    if root.shape[1] == 2:
        _, first, mixed, second, _ = determinant_terms[:, None]
        numerator = numerator + terms[:, -1:] * [[second, -mixed / 2], [-mixed / 2, first]]
    return numerator / (terms @ determinant_terms)
