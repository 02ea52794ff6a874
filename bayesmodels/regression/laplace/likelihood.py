"""The log likelihood of weighted rows under a family, and its derivatives at one point.

A point holds the weights of each linear predictor, then those of the log of each auxiliary
parameter. Each has a design matrix, dense or CSR. That of a constant is a single 1, which
broadcasts.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayesmodels.distributions.triangular import triangularize, update_factor
from bayesmodels.regression.families.base import Family, Outcomes
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.blocks import limit_blas_threads
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import find_max_magnitudes, scale_rows, to_dense

TALL_ROW_COUNT = 2**14
_MIN_PIVOT_RATIO = 1e-4
_MAX_CHANGE, _MAX_TALL_ETA_CHANGE = 0.05, 0.3  # the changes of many rows cancel
_CACHE_CELLS, _QR_CELLS = 2**15, 2**24


def _compute_cross_products(left: Matrix, weights: Array, right: Matrix) -> Array:
    if sparse.issparse(left) and sparse.issparse(right):
        return (scale_rows(left, weights).T.tocsr() @ right).toarray()
    return scale_rows(left, weights).T @ right


def compute_gram(design: Matrix, weights: Array) -> Array:
    """Return design' diag(weights) design. Few of the weights should be negative."""
    if sparse.issparse(design):
        return _compute_cross_products(design, weights, design)
    scales, width = np.sqrt(np.maximum(weights, 0))[:, None], design.shape[1]
    step, negative = max(_CACHE_CELLS // max(width, 1), 4 * width), np.flatnonzero(weights < 0)
    gram = design[negative].T * weights[negative] @ design[negative]
    for start in range(0, len(design), step):
        block = design[start : start + step] * scales[start : start + step]
        gram += block.T @ block
    return gram


def factorize_gram(gram: Array) -> Array | None:
    """Return the upper Cholesky factor, or None if `gram` is too nearly singular for one."""
    with limit_blas_threads(gram):
        root, failed = lapack.dpotrf(gram)
    is_accurate = not failed and (root.diagonal() > _MIN_PIVOT_RATIO * gram.diagonal() ** 0.5).all()
    return root if is_accurate else None


def compute_gram_root(design: Matrix, weights: Array, gram: Array | None = None) -> Array:
    """Return the square upper triangular R such that R'R is `gram`, from `compute_gram`."""
    gram, width = compute_gram(design, weights) if gram is None else gram, design.shape[1]
    if (root := factorize_gram(gram)) is None:
        # QR is slower, but does not square the condition number.
        scaled, step = scale_rows(design, np.sqrt(np.maximum(weights, 0))), _QR_CELLS // width
        blocks = (to_dense(scaled[start : start + step]) for start in range(0, weights.size, step))
        root = functools.reduce(update_factor, map(triangularize, blocks))
    return np.pad(root, [(0, width - len(root)), (0, 0)]) if len(root) < width else root


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """Weighted rows under a family, with a design matrix for each predictor."""

    family: Family
    designs: Sequence[Matrix]
    outcomes: Outcomes

    @classmethod
    def from_designs(cls, family: Family, designs: list[Matrix], outcomes: Outcomes) -> Likelihood:
        """Create the likelihood of these linear predictors and constant auxiliary parameters."""
        narrow = [to_dense(d) if 1 in d.shape else d for d in designs]
        others = [d[:1] if d.shape[1] == 1 and not np.ptp(d) else d for d in narrow[1:]]
        constants = [np.ones((1, 1)) for _ in family.parameter_names]
        return cls(family, [narrow[0], *others, *constants], outcomes)

    @property
    def design(self) -> Matrix:
        """The design matrix of η."""
        return self.designs[0]

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.design.shape[0]

    @functools.cached_property
    def is_wide(self) -> bool:
        """Whether the coefficients are too many for Newton's method to form the Hessian."""
        column_count = max(design.shape[1] for design in self.designs) - 1
        return column_count * self.family.mean_multipliers.size > limits.GLM_COLUMNS.maximum

    @functools.cached_property
    def slices(self) -> list[slice]:
        """The part of a point that belongs to each predictor."""
        ends = itertools.accumulate((design.shape[1] for design in self.designs), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def take(self, rows: slice | Array) -> Likelihood:
        """Select rows."""
        designs = self.map_designs(lambda d: d[rows] if d is self.design or d.shape[0] > 1 else d)
        return Likelihood(self.family, designs, self.outcomes.take(rows))

    @functools.cached_property
    def _blocks(self) -> dict[tuple[int, int], Likelihood]:
        return {}

    def take_cached(self, rows: slice) -> Likelihood:
        """Select consecutive rows for repeated use. Slicing a CSR array would copy it each time."""
        if (key := (rows.start, rows.stop)) not in self._blocks:
            self._blocks[key] = self.take(rows)
        return self._blocks[key]

    def map_designs(self, function: Callable[[Matrix], Matrix]) -> list[Matrix]:
        """Apply `function` to each design, but only once to one that predictors share."""
        results = {key: function(d) for key, d in {id(d): d for d in self.designs}.items()}
        return [results[id(design)] for design in self.designs]

    def reweight(self, weights: Array) -> Likelihood:
        """Return the likelihood of the same rows with other frequency weights."""
        outcomes = dataclasses.replace(self.outcomes, weights=weights)
        return dataclasses.replace(self, outcomes=outcomes)

    def compute_eta(self, points: Array, index: int = 0) -> Array:
        """Return one predictor at points on the last axis, which becomes the row."""
        design, weights = self.designs[index], points[..., self.slices[index]]
        return weights * design[0] if design.shape == (1, 1) else (design @ weights.T).T

    def _compute_auxiliary_parameters(self, points: Array) -> list[Array]:
        indices = range(self.family.predictor_count, len(self.designs))
        return [np.exp(self.compute_eta(points, index)) for index in indices]

    def compute_parameters(self, points: Array) -> list[Array]:
        """Return the further predictors and the auxiliary parameters, to broadcast against η."""
        others = [self.compute_eta(points, k) for k in range(1, self.family.predictor_count)]
        return others + self._compute_auxiliary_parameters(points)

    @functools.cached_property
    def units(self) -> Array:
        """For each entry of a point after η's, the largest change in its predictor per unit."""
        units = np.concatenate([[], *map(find_max_magnitudes, self.designs[1:])])
        return np.where(units > 0, units, 1)

    def sum_log_normalizer(self, points: Array) -> Array | float:
        """Sum the terms that depend on no linear predictor."""
        if not self.family.parameter_names:
            return self._constant_normalizer
        parameters = self._compute_auxiliary_parameters(points)
        return self.family.sum_log_normalizer(self.outcomes, parameters)

    @functools.cached_property
    def _constant_normalizer(self) -> Array | float:
        return self.family.sum_log_normalizer(self.outcomes, ())

    @functools.cached_property
    def _full_designs(self) -> list[Matrix]:
        row_count = self.row_count
        return [d if d.shape[0] == row_count else d.repeat(row_count, 0) for d in self.designs]

    @functools.cached_property
    def _squared_designs(self) -> list[Matrix]:
        return self.map_designs(
            lambda d: d**2 if d.shape[0] > 1 else d.repeat(self.row_count, 0) ** 2
        )

    def sum_squares(self, curvatures: Sequence[Array]) -> Array:
        """Return the Hessian's diagonal, from each row's second derivative by each predictor."""
        pairs = zip(curvatures, self._squared_designs, strict=True)
        return np.concatenate([(self.outcomes.weights * c) @ squares for c, squares in pairs])

    def sum_scores(self, scores: Sequence[Array]) -> Array:
        """Return the gradient by the point, from each row's derivative by each predictor."""
        weights = self.outcomes.weights
        parts = [(weights * score) @ self._full_designs[j] for j, score in enumerate(scores)]
        return np.concatenate(parts, axis=-1)

    def sum_auxiliary_information(self, information: Sequence[Sequence[Array]]) -> Array:
        """Return the negative Hessian, with zeros in the block that belongs to η alone."""
        matrix = np.zeros((self.slices[-1].stop,) * 2)
        for j in range(1, len(self.designs)):
            for k, values in enumerate(information[j]):
                block = matrix[self.slices[j], self.slices[k]] = _compute_cross_products(
                    self._full_designs[j], self.outcomes.weights * values, self._full_designs[k]
                )
                matrix[self.slices[k], self.slices[j]] = block.T
        return matrix


class Expansion:
    """The log likelihood at one point, with derivatives on demand.

    Parameters
    ----------
    previous
        An expansion whose curvature is reused if no predictor has changed much.
    shift
        An offset of each row's η.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        point: Array,
        previous: Expansion | None = None,
        shift: Array | float = 0.0,
    ) -> None:
        self.likelihood, self.point = likelihood, point
        self.eta = likelihood.compute_eta(point) + shift
        self._arguments = likelihood.outcomes, self.eta, likelihood.compute_parameters(point)
        self.curvature_source: Expansion | None = None
        if previous is not None and self._is_near(source := previous.curvature_source or previous):
            self.curvature_source = source

    def _is_near(self, other: Expansion) -> bool:
        max_change = _MAX_TALL_ETA_CHANGE if self.eta.size > TALL_ROW_COUNT else _MAX_CHANGE
        auxiliary_changes = (self.point - other.point)[self.likelihood.slices[0].stop :]
        return bool(
            np.abs(auxiliary_changes) @ self.likelihood.units < _MAX_CHANGE
            and np.abs(self.eta - other.eta).max() < max_change
        )

    @functools.cached_property
    def value(self) -> float:
        """The log likelihood."""
        outcomes, eta, parameters = self._arguments
        kernel = self.likelihood.family.sum_log_kernel(outcomes, eta.copy(), parameters)
        return float(kernel + self.likelihood.sum_log_normalizer(self.point))

    @functools.cached_property
    def scores(self) -> list[Array]:
        """Each row's derivative by each predictor, for a weight of 1."""
        return self.likelihood.family.compute_scores(*self._arguments)

    @functools.cached_property
    def information(self) -> list[list[Array]]:
        """The lower triangle of each row's negative Hessian by the predictors, likewise."""
        if self.curvature_source:
            return self.curvature_source.information
        return self.likelihood.family.compute_information(*self._arguments)

    @functools.cached_property
    def gradient(self) -> Array:
        """The derivative by the point."""
        return self.likelihood.sum_scores(self.scores)

    @functools.cached_property
    def gram(self) -> Array:
        """The negative Hessian by the weights of η."""
        if self.curvature_source:
            return self.curvature_source.gram
        weights = self.likelihood.outcomes.weights * self.information[0][0]
        return compute_gram(self.likelihood.design, weights)

    @functools.cached_property
    def root(self) -> Array:
        """The triangular root of `gram`."""
        if self.curvature_source:
            return self.curvature_source.root
        weights = self.likelihood.outcomes.weights * self.information[0][0]
        return compute_gram_root(self.likelihood.design, weights, self.gram)
