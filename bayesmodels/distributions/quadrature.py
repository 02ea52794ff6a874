"""Integrals of a smooth one-dimensional density that may be very narrow or have several modes."""

import functools
from collections.abc import Callable
from typing import cast

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicHermiteSpline

from bayesmodels.runtime.arrays import EPSILON, Array

_FIRST_STEP = 0.2
_NEGLIGIBLE_NATS = 45.0
_RESOLVED_CURVATURE = 0.6  # a step of 0.77 sd, where the trapezoid rule errs by 1e-14
_MAX_HALVINGS = 28
_CDF_SUBDIVISIONS = 16
_GAUSS_ERROR = 1e-11


class Quadrature:
    """The trapezoid rule on a uniform lattice, refined until it resolves every mode.

    Nodes of negligible weight are dropped, unless they contribute to the expectation of
    exp(tilt * t).

    Attributes
    ----------
    nodes : ndarray
        Ascending values of t.
    log_weights : ndarray
        Their normalized log probabilities.
    log_integral : float
        The log integral of the unnormalized density.
    is_at_edge : ndarray of bool
        Which nodes are adjacent to a dropped part of the lattice.
    """

    def __init__(
        self, log_density: Callable[[Array], Array], low: float, high: float, tilt: float = 0.0
    ) -> None:
        self._log_density, self.step = log_density, _FIRST_STEP
        lattice = np.arange(int((high - low) / self.step) + 2)
        for _ in range(_MAX_HALVINGS):
            self.nodes = low + self.step * lattice
            log_values = log_density(self.nodes)
            tilted = log_values + tilt * self.nodes
            log_drop = np.minimum(log_values.max() - log_values, tilted.max() - tilted)
            interior = lattice[2:] - lattice[:-2] == 2
            curvature = np.where(
                interior, 2 * log_values[1:-1] - log_values[2:] - log_values[:-2], 0
            )
            is_mode = (
                interior
                & (log_values[1:-1] >= log_values[2:])
                & (log_values[1:-1] >= log_values[:-2])
            )
            # Between nodes, an unresolved mode can be higher by a fraction of its curvature.
            log_drop[1:-1] -= np.where(is_mode, curvature, 0)
            is_selected = log_drop < _NEGLIGIBLE_NATS
            rounding = 8 * EPSILON * abs(log_values.max())  # no finer step removes this
            if not (curvature[log_drop[1:-1] < 3] > _RESOLVED_CURVATURE + rounding).any():
                break
            lattice = np.unique(2 * lattice[is_selected, None] + np.arange(-2, 3))
            self.step /= 2
        self.nodes, log_values = self.nodes[is_selected], log_values[is_selected]
        gaps = np.diff(self.nodes, prepend=-np.inf, append=np.inf) > 1.5 * self.step
        self.is_at_edge = gaps[1:] | gaps[:-1]
        self._max_log_density = log_values.max()
        log_total = np.log(np.exp(log_values - self._max_log_density).sum())
        self.log_weights = log_values - self._max_log_density - log_total
        self.log_integral = float(self._max_log_density + log_total + np.log(self.step))

    def pdf(self, t: Array | float) -> Array:
        """Evaluate the normalized density."""
        return np.exp(self._log_density(np.ravel(t)) - self.log_integral).reshape(np.shape(t))

    @functools.cached_property
    def _cumulative(self) -> tuple[Array, Array, CubicHermiteSpline]:
        width = self.step / _CDF_SUBDIVISIONS
        points = (self.nodes[:, None] + width * np.arange(_CDF_SUBDIVISIONS)).ravel()
        ends, middles = self.pdf(points), self.pdf(points[:-1] + width / 2)
        simpson = np.cumsum((ends[:-1] + 4 * middles + ends[1:]) * width / 6)
        cdf = np.append(0, simpson / simpson[-1])
        return points, cdf, CubicHermiteSpline(points, cdf, ends / simpson[-1])

    def cdf(self, t: Array | float) -> Array:
        """Evaluate the cumulative distribution function."""
        points, _, spline = self._cumulative
        return np.clip(spline(np.clip(t, points[0], points[-1])), 0, 1)

    def ppf(self, q: Array | float) -> Array:
        """Return the quantiles at the probabilities `q`."""
        points, cdf, spline = self._cumulative
        t, width = np.interp(q, cdf, points), self.step / _CDF_SUBDIVISIONS
        for _ in range(2):
            t = t - np.clip((spline(t) - q) / np.maximum(spline(t, 1), 1e-300), -width, width)
        return cast("Array", t)


class GaussRule:
    """A Gaussian quadrature rule with `size` nodes for a discrete distribution.

    Attributes
    ----------
    nodes : ndarray
        Ascending values.
    weights : ndarray
        Their probabilities.
    """

    def __init__(self, values: Array, weights: Array, size: int) -> None:
        center = weights @ values
        sd = np.sqrt(weights @ (values - center) ** 2)
        standard = (values - center) / sd
        powers = np.polynomial.hermite_e.hermevander(standard, size - 1)
        polynomials = np.linalg.qr(np.sqrt(weights)[:, None] * powers)[0]
        nodes, vectors = linalg.eigh(polynomials.T * standard @ polynomials)
        self.nodes, self.weights = center + sd * nodes, vectors[0] ** 2
        self._highest_terms = vectors[-2:] * vectors[0]
        # A smooth function's terms fall geometrically, and the rule's error is term 2 * size.
        self._term_tolerances = _GAUSS_ERROR ** (np.array([[size - 2], [size - 1]]) / (2 * size))

    def compute_log_expectations(self, log_values: Array) -> tuple[Array, Array]:
        """Return log E[exp(f)] from f at the nodes (axis 0), and a mask of inaccurate results."""
        middle = log_values[len(log_values) // 2]
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = np.exp(log_values - middle)
            totals = self.weights @ ratios
            is_small = np.abs(self._highest_terms @ ratios) < self._term_tolerances * totals
        return middle + np.log(totals), ~is_small.all(axis=0)
