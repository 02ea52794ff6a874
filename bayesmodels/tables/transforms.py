"""The formula functions that learn from the rows: scaling, polynomials and splines.

Learning sets the arguments that were not specified. Weights are frequencies.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, override

import numpy as np
from scipy import interpolate, linalg

from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array

LEARNED_ARGUMENTS = frozenset({"recurrence", "means"})
"""The fields that only `learn` sets."""


class Transform(ABC):
    """A function of one numeric column. Its fields are its other arguments."""

    @property
    @abstractmethod
    def is_specified(self) -> bool:
        """Whether every argument is specified or learned."""

    @abstractmethod
    def learn(self, x: Array, weights: Array) -> dict[str, Any]:
        """Return the arguments estimated from these rows, as Python numbers."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Return the transformed values of `x`."""


class Basis(Transform):
    """A transform that returns several columns."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @property
    def spans_intercept(self) -> bool:
        """Whether the columns sum to one, as a categorical column's indicators do."""
        return False


def _validate_integer(value: Any, name: str, minimum: int) -> None:
    if type(value) is not int or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}")
    limits.DESIGN_COLUMNS.enforce(value, name, "Choose a smaller one")


def _validate_finite(*values: object) -> None:
    for value in values:
        if not (isinstance(value, int | float) and math.isfinite(value)):
            raise ValueError(f"{value!r} is not a finite number")


def _validate_distinct_count(x: Array, minimum: int) -> None:
    if (x.min() == x.max()) if minimum == 2 else (np.unique(x).size < minimum):
        raise ValueError(f"it needs at least {minimum} distinct values")


@dataclass(frozen=True)
class Scale(Transform):
    """`(x - center) / scale`. True learns the mean or the sd, and False skips that step."""

    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    def __post_init__(self) -> None:
        _validate_finite(self.center, self.scale, self.ddof)

    @property
    @override
    def is_specified(self) -> bool:
        return self.center is not True and self.scale is not True

    @override
    def learn(self, x: Array, weights: Array) -> dict[str, Any]:
        center = float(np.average(x, weights=weights) if self.center is True else self.center)
        if self.scale is not True:
            return {"center": center}
        _validate_distinct_count(x, 2)
        variance = weights @ (x - center) ** 2 / (weights.sum() - self.ddof)
        return {"center": center, "scale": float(np.sqrt(variance))}

    @override
    def __call__(self, x: Array) -> Array:
        return (x - self.center) / (1 if self.scale is False else self.scale)


@dataclass(frozen=True)
class Polynomial(Basis):
    """Raw powers, or R's polynomials that are orthonormal over the rows.

    Attributes
    ----------
    recurrence
        For each degree from 0, the polynomial's norm before normalization, and the mean of x
        weighted by its square.
    """

    degree: int = 1
    raw: bool = False
    recurrence: Sequence[tuple[float, float]] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        _validate_integer(self.degree, "degree", 1)

    @property
    @override
    def is_specified(self) -> bool:
        return bool(self.raw or self.recurrence)

    @property
    @override
    def width(self) -> int:
        return self.degree

    @override
    def learn(self, x: Array, weights: Array) -> dict[str, Any]:
        _validate_distinct_count(x, self.degree + 1)
        recurrence, previous, current = [], np.zeros(1), np.ones_like(x)
        for _ in range(self.degree + 1):
            norm = float(np.sqrt(weights @ current**2))
            current = current / norm
            mean = float(weights @ (x * current**2))
            recurrence.append((norm, mean))
            previous, current = current, (x - mean) * current - norm * previous
        return {"recurrence": recurrence}

    @override
    def __call__(self, x: Array) -> Array:
        if self.raw:
            return np.vander(x, self.degree + 1, increasing=True)[:, 1:]
        columns, current = [np.zeros(1)], np.ones_like(x)
        for norm, mean in self.recurrence:
            columns.append(current / norm)
            current = (x - mean) * columns[-1] - norm * columns[-2]
        return np.array(columns[2:]).T


def _compute_weighted_quantiles(x: Array, weights: Array, probabilities: Array) -> Array:
    """Compute `np.quantile` of `x` with frequency weights."""
    order = np.argsort(x)
    ends = np.cumsum(weights[order])
    positions = probabilities * (ends[-1] - 1)
    ranks = np.searchsorted(ends, np.floor(positions) + np.array([[0], [1]]), side="right")
    below, above = x[order[np.minimum(ranks, x.size - 1)]]
    return below + (above - below) * (positions % 1)


@dataclass(frozen=True)
class Spline(Basis):
    """Piecewise polynomials between two bounds, extrapolated linearly beyond them."""

    df: int | None = None
    knots: Sequence[float] | None = None
    lower_bound: float | None = field(default=None, kw_only=True)
    upper_bound: float | None = field(default=None, kw_only=True)

    @property
    def _bounds(self) -> tuple[Any, Any]:
        return self.lower_bound, self.upper_bound

    @property
    @abstractmethod
    def _width_without_knots(self) -> int: ...

    @abstractmethod
    def _create_spline(self, knots: Array) -> Callable[..., Array]:
        """Create a SciPy spline with one output for each column. `knots` include the bounds."""

    def __post_init__(self) -> None:
        if isinstance(self.knots, int | float):  # R's vector of length 1
            object.__setattr__(self, "knots", [self.knots])
        _validate_finite(*(b for b in self._bounds if b is not None), *(self.knots or ()))
        if not (self.df or self.width):
            raise ValueError("with degree=0 it has no columns; give df or knots")
        if self.df is not None:
            _validate_integer(self.df, "df", max(self._width_without_knots, 1))
            if self.knots is not None and self.df != self._width_without_knots + len(self.knots):
                raise ValueError("df and knots disagree; state only one of them")
        lower, upper = self._bounds
        breakpoints = [p for p in (lower, *sorted(self.knots or ()), upper) if p is not None]
        if (np.diff(breakpoints) <= 0).any():
            raise ValueError(
                f"its bounds and the knots between them must rise; they are {breakpoints}"
            )

    @property
    @override
    def width(self) -> int:
        return self.df or self._width_without_knots + len(self.knots or ())

    @property
    @override
    def is_specified(self) -> bool:
        knot_count = self.width - self._width_without_knots
        return None not in self._bounds and knot_count == len(self.knots or ())

    def _compute_inner_knots(self, x: Array, weights: Array, probabilities: Array) -> Array:
        knots = _compute_weighted_quantiles(x, weights, probabilities)
        are_tied = (np.diff([x.min(), *knots, x.max()]) <= 0).any()
        return np.quantile(np.unique(x), probabilities) if are_tied else knots

    @override
    def learn(self, x: Array, weights: Array) -> dict[str, Any]:
        lower, upper = (
            float(observed if specified is None else specified)
            for specified, observed in zip(self._bounds, (x.min(), x.max()), strict=True)
        )
        if (knots := self.knots) is None:
            inside = (x >= lower) & (x <= upper)
            _validate_distinct_count(x[inside] if inside.any() else x[:1], 2)
            probabilities = np.linspace(0, 1, self.width - self._width_without_knots + 2)[1:-1]
            knots = self._compute_inner_knots(x[inside], weights[inside], probabilities).tolist()
        return {"knots": knots, "lower_bound": lower, "upper_bound": upper}

    @override
    def __call__(self, x: Array) -> Array:
        lower, upper = self._bounds
        spline = self._create_spline(
            np.array([lower, *sorted(self.knots or ()), upper], dtype=float)
        )
        nearest = np.clip(x, lower, upper)
        columns = spline(nearest)
        if (beyond := x != nearest).any():
            columns[beyond] += (x - nearest)[beyond, None] * spline(nearest[beyond], 1)
        return columns


@dataclass(frozen=True)
class BSpline(Spline):
    """The B-splines of R's and patsy's `bs`, with knots at quantiles."""

    degree: int = 3
    include_intercept: bool = False

    def __post_init__(self) -> None:
        _validate_integer(self.degree, "degree", 0)
        super().__post_init__()

    @property
    def _width_without_knots(self) -> int:
        return self.degree + bool(self.include_intercept)

    @property
    @override
    def spans_intercept(self) -> bool:
        return bool(self.include_intercept)

    def _create_spline(self, knots: Array) -> Callable[..., Array]:
        coefficients = np.eye(knots.size + self.degree - 1)[:, -self.width :]
        ends = [knots[0]] * self.degree, [knots[-1]] * self.degree
        return interpolate.BSpline([*ends[0], *knots, *ends[1]], coefficients, self.degree)


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """R's natural cubic splines `ns`, as values at the knots relative to the lower bound."""

    @property
    def _width_without_knots(self) -> int:
        return 1

    def _create_spline(self, knots: Array) -> Callable[..., Array]:
        knot_values = np.eye(knots.size)[:, -self.width :]
        return interpolate.CubicSpline(knots, knot_values, bc_type="natural")


@dataclass(frozen=True)
class RegressionSpline(NaturalSpline):
    """Patsy's `cr`: values at all the knots, which are quantiles of the distinct values.

    Attributes
    ----------
    constraints
        "center" restricts the basis to the combinations whose mean over the rows is zero.
    means
        The column means that this constraint uses.
    """

    constraints: str | None = None
    means: Sequence[float] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if self.constraints not in (None, "center"):
            raise ValueError(f"constraints can only be 'center'; got {self.constraints!r}")
        super().__post_init__()

    @property
    def _width_without_knots(self) -> int:
        return 1 if self.constraints else 2

    @property
    @override
    def spans_intercept(self) -> bool:
        return not self.constraints

    @property
    @override
    def is_specified(self) -> bool:
        return super().is_specified and bool(self.means or not self.constraints)

    def _compute_inner_knots(self, x: Array, weights: Array, probabilities: Array) -> Array:
        return np.quantile(np.unique(x), probabilities)

    @override
    def learn(self, x: Array, weights: Array) -> dict[str, Any]:
        arguments = super().learn(x, weights)
        if not self.constraints:
            return arguments
        means = np.average(RegressionSpline(**arguments)(x), axis=0, weights=weights)
        return arguments | {"means": means.tolist()}

    @override
    def __call__(self, x: Array) -> Array:
        if not self.constraints:
            return super().__call__(x)
        unconstrained = replace(self, df=None, constraints=None)
        return unconstrained(x) @ linalg.qr(np.array(self.means)[:, None])[0][:, 1:]
