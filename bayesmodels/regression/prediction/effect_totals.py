"""The expected outcome, and changes in it, summed over a block of weighted rows.

A total has the effect on its first axis. Totals add, and are then stacked along a second axis of
segments. `to_marginals` and `to_draws` give their distributions.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.regression.families.base import Parameters, RowData
from bayesmodels.regression.groups.posterior import GroupPosterior
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.prediction.draws import DrawsPosterior
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.row_sample import sample_rows
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.blocks import map_blocks
from bayesmodels.tables.csr import Block as Matrix
from bayesmodels.tables.csr import to_dense

_CACHE_CELLS = 2**15
_ETA_STEP = 1e-3
_TRIAL_DRAW_COUNT, _TOLERANCE = 16, 0.1  # in sds of the effect, at any one of those draws
_ROWS_PER_VARIANCE, _MIN_SAMPLE_SIZE, _MIN_BLOCK_SAMPLE_SIZE = 2500, 128, 16
_MIN_SHIFTED_SAMPLE_SIZE = 48
_SAMPLE_FACTORS = (1, 5)


class EffectTotals(ABC):
    """How one kind of posterior sums over rows with the frequencies `weights`.

    By default, a total is `draws` with the axes (effect, class, draw).
    """

    accepts_shifts = False
    """Whether `sum_shifts` is available."""

    @abstractmethod
    def sum_means(self, block: Block, weights: Array) -> Values:
        """Sum the expected outcome."""

    @abstractmethod
    def sum_feature_slopes(self, block: Block, features: Array, weights: Array) -> Values:
        """Sum the derivative by each of these features, with the others held fixed."""

    def sum_slopes(self, block: Block, high: Block, low: Block, weights: Array) -> Values:
        """Sum the change from `low` to `high`, to first order about `block`."""
        return self.sum_pairs([high], low, weights, is_ratio=False)

    def sum_pairs(
        self, blocks: Iterable[Block], reference: Block, weights: Array, *, is_ratio: bool
    ) -> Values:
        """Sum each block's change from `reference` or, for a ratio, both of their means."""
        low, totals = self.sum_means(reference, weights), list[Values]()
        for high in (self.sum_means(block, weights) for block in blocks):
            totals += [high, low] if is_ratio else [{name: high[name] - low[name] for name in low}]
        return _concatenate(totals)

    def sum_shifts(
        self, blocks: Iterable[Block], reference: Block, weights: Array, *, is_ratio: bool
    ) -> Values:
        """Return `sum_pairs`, given only the first row of `blocks` whose rows all change alike."""
        return self.sum_pairs(blocks, reference, weights, is_ratio=is_ratio)

    def to_draws(self, totals: Values) -> Array:
        """Return draws with the axes (effect, segment, class, draw)."""
        return totals["draws"]

    def to_marginals(self, totals: Values) -> Marginals:
        """Return the distribution of each (effect, segment, class), flattened."""
        draws = self.to_draws(totals)
        return Empirical(draws.reshape(-1, draws.shape[-1]).T)


def _concatenate(totals: list[Values]) -> Values:
    return {name: np.concatenate([total[name] for total in totals]) for name in totals[0]}


def _subtract_pair(sums: Array) -> Array:
    return sums[:1] - sums[1:]


def _list_comparisons(sums: Array) -> Array:
    """Return a pair of sums, with their difference and their log ratio."""
    return np.concatenate([sums, _subtract_pair(sums), _subtract_pair(np.log(sums))])


@dataclasses.dataclass(frozen=True)
class LinearTotals(EffectTotals):
    """Under the identity link, a total is the loading of each variable."""

    posterior: RegressionPosterior

    @override
    def sum_means(self, block: Block, weights: Array) -> Values:
        totals = self.posterior.sum_loadings(block, weights)
        totals |= {"intercept": weights.sum()} if self.posterior.prior.first_coef_index else {}
        return {name: np.array([total]) for name, total in totals.items()}

    @override
    def sum_feature_slopes(self, block: Block, features: Array, weights: Array) -> Values:
        return {"coef": weights.sum() * (features[:, None] == np.arange(block.design.shape[1]))}

    @override
    def sum_pairs(
        self, blocks: Iterable[Block], reference: Block, weights: Array, *, is_ratio: bool
    ) -> Values:
        if is_ratio:
            return super().sum_pairs(blocks, reference, weights, is_ratio=True)
        return _concatenate([self._sum_differences(block, reference, weights) for block in blocks])

    def _sum_differences(self, high: Block, low: Block, weights: Array) -> Values:
        # Rows are subtracted before they are summed, or a large offset would absorb the change.
        change = self.posterior.sum_loadings(
            Block(high.design - low.design, high.row_data), weights
        )
        base = self.posterior.sum_loadings(Block(0 * low.design, low.row_data), weights)
        return {name: (change[name] - base[name])[None] for name in change}

    @override
    def to_draws(self, totals: Values) -> Array:
        draws = self.posterior.cached_draws
        terms = (
            np.tensordot(total, np.moveaxis(draws[name], 0, -1), total.ndim - 2)
            for name, total in totals.items()
        )
        return sum(terms, np.zeros(()))[:, :, None]

    @override
    def to_marginals(self, totals: Values) -> Marginals:
        return self.posterior.combine_variables(
            {name: np.concatenate(total) for name, total in totals.items()}
        )


type _RowFunction = Callable[[Array, Parameters, RowData], Array]
"""Maps η with the axes (point, row) and the rest to a value, with any class on a first axis."""

type _Combination = Callable[[Array], Array]
"""Maps sums to the effects whose accuracy matters. Both have the axes (entry, class, draw)."""


class _Rows(NamedTuple):
    """A block as the design of each predictor, its first row, and a mask of its varying columns."""

    designs: list[Matrix]
    first_rows: list[Array]
    masks: list[Array]
    row_data: RowData


def _find_varying_columns(design: Matrix) -> Array:
    if not sparse.issparse(design):
        return (design != design[0]).any(axis=0)
    mask = np.bincount(design.indices, minlength=design.shape[1]) > 0
    mask[mask] = _find_varying_columns(to_dense(design[:, mask]))
    return mask


class _Space(NamedTuple):
    """Draws of some weights, and for each block the designs that multiply them and its row data.

    `points` are the weights and any log parameters that the mean depends on. The first
    `shift_count` columns of each design shift all its rows alike.
    """

    draws: Draws
    points: Draws
    designs: list[list[Array]]
    row_data: list[RowData]
    shift_count: int = 0


class NonlinearTotals(EffectTotals):
    """Under any other link, a total has a value at each draw. `row_count` covers all blocks."""

    accepts_shifts = True

    def __init__(self, posterior: DrawsPosterior, row_count: int) -> None:
        self._family, self._prior, self._row_count = posterior.family, posterior.prior, row_count
        self._draws, self._coef = posterior.get_draws(), posterior.cached_draws["coef"].T
        self._points = self._add_parameters(self._draws)

    def _add_parameters(self, draws: Draws) -> Draws:
        if self._family.has_simple_mean:
            return draws
        return Draws(np.hstack([draws.weights, np.log(draws.parameters)]), draws.parameters)

    def _differentiate_mean(self, eta: Array, parameters: Parameters, row_data: RowData) -> Array:
        if self._family.has_simple_mean:
            return self._family.get_size(row_data) * self._family.link.differentiate(eta)
        high, low = (
            self._family.compute_mean(eta + k * _ETA_STEP, parameters, row_data) for k in (1, -1)
        )
        return (high - low) / (2 * _ETA_STEP)

    @override
    def sum_means(self, block: Block, weights: Array) -> Values:
        space, function = self._create_space(self._read_rows(block)), self._family.compute_mean
        return {"draws": self._sum(function, weights[:, None], space, np.asarray)}

    @override
    def sum_pairs(
        self, blocks: Iterable[Block], reference: Block, weights: Array, *, is_ratio: bool
    ) -> Values:
        low, function, totals = self._read_rows(reference), self._family.compute_mean, []
        for block in blocks:
            space = self._create_space(self._read_rows(block), low)
            combine = _list_comparisons if is_ratio else _subtract_pair
            sums = self._sum(function, weights[:, None], space, combine)
            totals.append(sums if is_ratio else _subtract_pair(sums))
        return {"draws": np.concatenate(totals)}

    @override
    def sum_feature_slopes(self, block: Block, features: Array, weights: Array) -> Values:
        def combine(sums: Array) -> Array:
            return sums * self._coef[features, None]

        return self._sum_derivatives(block, weights[:, None], combine)

    @override
    def sum_slopes(self, block: Block, high: Block, low: Block, weights: Array) -> Values:
        if self._prior.splits:
            return super().sum_slopes(block, high, low, weights)
        changes = high.design - low.design
        features = np.flatnonzero(changes.any(axis=0))

        def combine(sums: Array) -> Array:
            return (sums * self._coef[features, None]).sum(axis=0, keepdims=True)

        return self._sum_derivatives(block, weights[:, None] * changes[:, features], combine)

    def _sum_derivatives(self, block: Block, loadings: Array, combine: _Combination) -> Values:
        space = self._create_space(self._read_rows(block))
        return {"draws": combine(self._sum(self._differentiate_mean, loadings, space, combine))}

    def _read_rows(self, block: Block) -> _Rows:
        designs = self._prior.build_designs(block)
        first_rows = [to_dense(design[:1])[0] for design in designs]
        return _Rows(designs, first_rows, list(map(_find_varying_columns, designs)), block.row_data)

    def _create_space(self, *blocks: _Rows) -> _Space:
        """Merge the columns that are constant in each block, as are those of a factor that is set.

        The work for one level then does not grow with the number of levels.
        """
        draws, reference = self._draws, blocks[-1]
        row_count = reference.designs[0].shape[0]
        masks = [np.any(masks, axis=0) for masks in zip(*(b.masks for b in blocks), strict=True)]
        sources = [b if b.designs[0].shape[0] == row_count else reference for b in blocks]
        row_data = [source.row_data for source in sources]
        is_narrow = 2 * sum(len(blocks) + mask.sum() for mask in masks) <= draws.weights.shape[1]
        if not is_narrow and sources[0] is blocks[0]:
            designs = [list(map(to_dense, block.designs)) for block in blocks]
            return _Space(draws, self._points, designs, row_data)
        parts = []
        for index, (part, mask) in enumerate(zip(draws.predictors, masks, strict=True)):
            constants = np.array([block.first_rows[index] * ~mask for block in blocks])
            used = constants.any(axis=0)
            shifts = part.weights[:, used] @ constants[:, used].T
            parts.append(np.hstack([shifts, part.weights[:, mask]]))
        indicators = np.repeat(np.eye(len(blocks))[:, None], row_count, axis=1)
        designs = [
            [
                np.hstack([ones, to_dense(x[:, mask])])
                for x, mask in zip(source.designs, masks, strict=True)
            ]
            for ones, source in zip(indicators, sources, strict=True)
        ]
        splits = tuple(np.cumsum([part.shape[1] for part in parts[:-1]]))
        draws = Draws(np.hstack(parts), draws.parameters, splits)
        return _Space(draws, self._add_parameters(draws), designs, row_data, len(blocks))

    @np.errstate(all="ignore")
    def _sum(
        self,
        function: _RowFunction,
        loadings: Array,
        space: _Space,
        combine: _Combination,
    ) -> Array:
        """Return `loadings.T @ function(η)`, with the axes (block and loading, class, draw).

        A weighted sample of the rows is evaluated at every draw. The remainder is smooth, so it is
        interpolated from all rows at one sd along each axis of the posterior. If `combine` of the
        result is inaccurate at some trial draws, as where terms nearly cancel, a larger sample
        is tried, and then all rows.
        """
        row_count, blocks = len(loadings), list(zip(space.designs, space.row_data, strict=True))
        points, class_count = space.points.weights, max(self._family.class_count, 1)

        def sum_rows(multipliers: Array, points: Array) -> Array:
            weights, logs = np.split(points, [space.draws.weights.shape[1]], axis=1)
            parts, parameters = np.split(weights, space.draws.splits, axis=1), np.exp(logs.T)
            totals = np.zeros((len(blocks), class_count, len(points), loadings.shape[1]))
            rows, step = np.flatnonzero(multipliers), max(_CACHE_CELLS // len(points), 1)
            for chunk in np.split(rows, range(step, rows.size, step)):
                for total, (matrices, all_row_data) in zip(totals, blocks, strict=True):
                    eta, *others = (
                        (x[chunk] @ w.T).T for w, x in zip(parts, matrices, strict=True)
                    )
                    row_data = {name: column[chunk] for name, column in all_row_data.items()}
                    values = function(eta, [*others, *parameters[..., None]], row_data)
                    total += values @ (multipliers[chunk, None] * loadings[chunk])
            return np.moveaxis(totals, 3, 1).reshape(-1, class_count, len(points))

        trial = slice(None, None, len(points) // _TRIAL_DRAW_COUNT)
        tolerance = _TOLERANCE * np.sqrt(self._row_count / row_count)
        sizes = np.reshape(self._family.get_size(space.row_data[0]), (-1, 1))
        for factor in _SAMPLE_FACTORS:
            if ((multipliers := self._sample_rows(space, loadings * sizes, factor)) == 1).all():
                break
            axes, whitened = space.points.root.T, space.points.whitened
            probes = space.points.mean + np.vstack([0 * axes[:1], axes, -axes])
            remainder = sum_rows(1 - multipliers, np.vstack([probes, points[trial]]))
            center, up, down, exact = np.split(remainder, [1, 1 + len(axes), len(probes)], axis=2)
            sample = sum_rows(multipliers, points)
            sums = sample + center + (up - down) / 2 @ whitened
            sums += ((up + down) / 2 - center) @ whitened**2
            corrected, effects = sums.copy(), combine(sums)
            corrected[..., trial] = sample[..., trial] + exact
            errors = np.abs(combine(corrected) - effects).max(axis=2)
            if (errors <= tolerance * effects.std(axis=2)).all():
                return sums
        return sum_rows(np.ones(row_count), points)

    def _sample_rows(self, space: _Space, loadings: Array, factor: int) -> Array:
        """Return the sample's weights. The more uncertain the predictors, the larger the sample."""
        predictors, variances = space.draws.predictors, np.zeros(len(loadings))
        for block in space.designs:
            # A shift of all rows leaves the sample as representative as it was.
            masks = (np.arange(x.shape[1]) >= space.shift_count for x in block)
            rows = map(np.multiply, block, masks, strict=True)
            variances = np.maximum(
                variances, sum(map(Draws.compute_variances, predictors, rows, strict=True))
            )
        etas = [block[0] @ predictors[0].mean for block in space.designs]
        shares = np.abs(loadings) @ (1 / np.abs(loadings).sum(axis=0))
        if not self._family.class_count:
            shares *= sum(map(self._family.link.differentiate, etas))
        min_count = _MIN_SHIFTED_SAMPLE_SIZE if space.shift_count else _MIN_SAMPLE_SIZE
        count = np.fmax(_ROWS_PER_VARIANCE * (shares @ variances) / shares.sum(), min_count)
        count = factor * max(count * shares.size / self._row_count, _MIN_BLOCK_SAMPLE_SIZE)
        if 2 * count > shares.size:
            return np.ones(shares.size)
        return sample_rows(shares * variances, count, etas[0], variances)


@dataclasses.dataclass(frozen=True)
class GroupTotals(EffectTotals):
    """With group terms and a nonlinear link, every distinct row is evaluated at every draw."""

    posterior: GroupPosterior
    accepts_shifts = True

    def _sum_shifted(
        self, block: Block, weights: Array, shifts: Sequence[Sequence[Array]]
    ) -> Array:
        """Sum the expected outcome under each list of additions to the linear predictors."""
        # Rows that differ only in their new groups are evaluated once.
        row_data = block.row_data | {"group": np.maximum(block.row_data["group"], -1)}
        cells = np.column_stack([to_dense(block.design), *row_data.values()])
        _, firsts, indices = np.unique(cells, return_index=True, return_inverse=True, axis=0)
        block, weights = block.take(firsts), np.bincount(indices, weights)

        def sum_block(rows: slice) -> Array:
            part, sums = block.take(rows), []
            predictors = self.posterior.compute_draw_predictors(part)
            if not predictors.variances.any():  # no new groups, so skip the arithmetic on zeros
                predictors = predictors._replace(variances=np.zeros((1, 1)))
            for shift in shifts:
                pairs = zip_longest(
                    [predictors.eta, *predictors.others], shift, fillvalue=np.zeros(())
                )
                eta, *others = (predictor + offset for predictor, offset in pairs)
                shifted = predictors._replace(eta=eta, others=others)
                means = shifted.compute_means(self.posterior.family, part.row_data)
                sums.append(np.atleast_2d(means @ weights[rows]))
            return np.array(sums)

        # Small blocks stay in the cache while they are shifted many times.
        floats_per_row = self.posterior.min_floats_per_row * min(len(shifts), 8)
        return reduce(np.add, map_blocks(sum_block, weights.size, floats_per_row))

    @override
    def sum_means(self, block: Block, weights: Array) -> Values:
        return {"draws": self._sum_shifted(block, weights, [[]])}

    @override
    def sum_shifts(
        self, blocks: Iterable[Block], reference: Block, weights: Array, *, is_ratio: bool
    ) -> Values:
        predict = self.posterior.compute_draw_predictors
        origin, rows = predict(reference.take(slice(1))), map(predict, blocks)
        shifts = [
            [row.eta - origin.eta, *map(np.subtract, row.others, origin.others, strict=True)]
            for row in rows
        ]
        low, *highs = self._sum_shifted(reference, weights, [[], *shifts])
        pairs = ([high, low] if is_ratio else [high - low] for high in highs)
        return {"draws": np.concatenate(list(pairs))}

    @override
    def sum_feature_slopes(self, block: Block, features: Array, weights: Array) -> Values:
        step = np.array(_ETA_STEP)
        change = _subtract_pair(self._sum_shifted(block, weights, [[step], [-step]]))
        coef = self.posterior.cached_draws["coef"].T[features, None]
        return {"draws": change / (2 * _ETA_STEP) * coef}


def create_totals(posterior: RegressionPosterior, row_count: int) -> EffectTotals:
    """Return the way to sum over `row_count` rows under this posterior."""
    if posterior.family.is_linear:
        return LinearTotals(posterior)
    if isinstance(posterior, GroupPosterior):
        return GroupTotals(posterior)
    assert isinstance(posterior, DrawsPosterior)
    return NonlinearTotals(posterior, row_count)
