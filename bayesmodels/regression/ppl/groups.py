"""A regression with group terms of any family, in PyMC."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine.problem import Tensor
from bayesmodels.regression.ppl import glm
from bayesmodels.runtime.arrays import Array

if TYPE_CHECKING:
    from bayesmodels.regression.groups.design import Grouping
    from bayesmodels.regression.inputs import Block

type Entries = list[list[Tensor]]
"""A small matrix as rows of entries. Each entry is a scalar, or a vector over groups."""


@dataclasses.dataclass(frozen=True)
class TermStructure:
    """What selects the graph: the groupings, the correlated columns and the variables' dims."""

    groupings: tuple[Grouping, ...]
    pairs: tuple[tuple[int, int], ...]
    dims: tuple[tuple[str, tuple[str, ...]], ...]
    effect_shape: tuple[int, ...]

    @property
    def column_count(self) -> int:
        """The number of varying columns."""
        return self.groupings[-1].columns.stop


class TermData(NamedTuple):
    """The prior of the covariance. A `df` of None is half-normal; see `CovariancePrior`."""

    structure: TermStructure
    df: Tensor
    scales: Tensor
    shapes: Tensor
    origin: Tensor
    shift: Tensor
    order: Tensor
    mixing: Tensor
    """With `order`, the map from all effects to `group_effect`; see `GroupTerms`."""


class GroupData(NamedTuple):
    """The fixed part and the distinct rows, with their groups and their varying columns."""

    fixed: glm.GlmData
    terms: TermData
    codes: Tensor
    z: Tensor


def sum_products(left: Iterable[Tensor], right: Iterable[Tensor]) -> Tensor:
    """Compute an inner product of entries."""
    return functools.reduce(operator.add, map(operator.mul, left, right, strict=True), 0)


def build_root(structure: TermStructure, sds: Tensor, partials: Tensor) -> Entries:
    """Return the lower triangle of the Cholesky factor of the effects' covariance."""
    root: Entries = []
    for row in range(structure.column_count):
        entries, remainder = [0] * row, sds[row]
        for index, (pair_row, column) in enumerate(structure.pairs):
            if pair_row == row:
                entries[column] = remainder * partials[index]
                remainder = remainder * pt.sqrt(1 - partials[index] ** 2)
        root.append([*entries, remainder])
    return root


def select_root(root: Entries, grouping: Grouping) -> Entries:
    """Return a grouping's block of `root`, repeated along the diagonal for each predictor."""
    rows = [row[grouping.columns] for row in root[grouping.columns]]
    return [[0] * (k * len(rows)) + row for k in range(grouping.predictor_count) for row in rows]


def multiply_root(root: Entries, grouping: Grouping, values: Sequence[Tensor]) -> list[Tensor]:
    """Return a grouping's effects by column, from its standardized effects by column."""
    return [sum_products(row, values[: len(row)]) for row in select_root(root, grouping)]


def split_columns(grouping: Grouping, values: Tensor) -> list[Tensor]:
    """Select a grouping's part of a vector of all effects, by column."""
    starts = range(grouping.effects.start, grouping.effects.stop, grouping.group_count)
    return [values[start : start + grouping.group_count] for start in starts]


def name_variables(
    structure: TermStructure, standardized: Tensor, sds: Tensor, partials: Tensor
) -> dict[str, Tensor]:
    """Return the free variables of the group terms by name."""
    values = {"standardized_effect": standardized}
    if structure.pairs:
        return values | {"centred_group_sd": sds, "unit_partial_correlation": (1 + partials) / 2}
    return values | {"group_sd": sds if dict(structure.dims)["group_sd"] else sds[0]}


def select_sd_prior(df: Tensor) -> Callable[..., Tensor]:
    """Return the half-Student-t distribution, or the half-normal if `df` is None."""
    return pm.HalfNormal if df is None else functools.partial(pm.HalfStudentT, nu=df)


def validate_fitted_groups(block: Block) -> None:
    """Raise a ValueError if a row's group has no effect in the model."""
    if (block.row_data["group"] < 0).any():
        raise ValueError("to_pymc takes rows of the fitted groups only. Fit these rows first.")


def _get_dims(data: TermData, name: str) -> tuple[str, ...] | None:
    has_coords = "effect_index" in pm.modelcontext(None).coords  # not when the graph is compiled
    return dict(data.structure.dims)[name] if has_coords else None


def _declare_covariance(data: TermData) -> Entries:
    """Declare the sds and the correlations, and return the covariance's root at the origin."""
    structure, count = data.structure, data.structure.column_count
    distribution = select_sd_prior(data.df)
    name, dims = "centred_group_sd" if structure.pairs else "group_sd", dict(structure.dims)
    scale, shape = (data.scales, count) if dims["group_sd"] else (data.scales[0], ())
    sds = pt.atleast_1d(distribution(name, sigma=scale, shape=shape, dims=_get_dims(data, name)))
    if not structure.pairs:
        return build_root(structure, sds, None)
    name, shape = "unit_partial_correlation", len(structure.pairs)
    units = pm.Beta(name, data.shapes, data.shapes, shape=shape, dims=_get_dims(data, name))
    root = build_root(structure, sds, 2 * units - 1)
    matrix = data.shift @ pt.stack([pt.stack([*row, *[0.0] * (count - len(row))]) for row in root])
    sds = pt.sqrt((matrix**2).sum(axis=1))
    pm.Deterministic("group_sd", sds, dims=_get_dims(data, "group_sd"))
    rows = matrix / pt.switch(sds > 0, sds, 1)[:, None]  # if an sd is 0, so is a correlation
    values = [(rows[i] * rows[j]).sum() for i, j in structure.pairs]
    correlations = pt.stack(values) if dims["group_correlation"] else values[0]
    pm.Deterministic("group_correlation", correlations, dims=_get_dims(data, "group_correlation"))
    return root


def _declare_offsets(data: TermData, codes: Tensor, z: Tensor) -> list[Tensor]:
    """Declare the group terms' variables, and return what they add to each linear predictor."""
    groupings, root, name = (
        data.structure.groupings,
        _declare_covariance(data),
        "standardized_effect",
    )
    size = max(grouping.effects.stop for grouping in groupings)
    standardized = pm.Normal(name, shape=size, dims=_get_dims(data, name))
    offsets, at_zero = [0] * groupings[0].predictor_count, dict[int, list[Tensor]]()
    for index, grouping in enumerate(groupings):
        effects = multiply_root(root, grouping, split_columns(grouping, standardized))
        columns, groups = range(grouping.columns.start, grouping.columns.stop), codes[:, index]
        reported = at_zero[grouping.effects.start] = []
        for predictor, own in enumerate(itertools.batched(effects, len(columns), strict=True)):
            selected = (effect[groups] for effect in own)
            offsets[predictor] += sum_products(
                selected, (z[:, j] - data.origin[j] for j in columns)
            )
            reported += [sum_products((data.shift[i, j] for j in columns), own) for i in columns]
    flat = pt.concatenate([part for start in sorted(at_zero) for part in at_zero[start]])
    values = flat[pt.as_tensor(data.order).astype("int64")] @ data.mixing.T
    values = values.reshape(data.structure.effect_shape)
    pm.Deterministic("group_effect", values, dims=_get_dims(data, "group_effect"))
    return offsets


def declare(data: GroupData) -> None:
    """Declare the model on the distinct rows, each weighted by its frequency."""
    codes = pt.as_tensor(data.codes).astype("int64")
    glm.declare(data.fixed, _declare_offsets(data.terms, codes, data.z))


def declare_rows(data: GroupData, block: Block, y: Array | None) -> None:
    """Declare the model with one observed value for each row."""
    validate_fitted_groups(block)
    codes, z = (pm.Data(name, block.row_data[name]) for name in ("group", "z"))
    glm.declare_rows(data.fixed, block, y, _declare_offsets(data.terms, codes, z))
