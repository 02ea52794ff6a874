"""Array operations composed of existing instructions, so that they add no compilation time."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayesmodels.engine.compiled.arithmetic import ArithmeticBuilder
from bayesmodels.engine.compiled.program import (
    Value,
    View,
    broadcast,
    get_entries,
    is_uniform,
    replace_entries,
)
from bayesmodels.runtime.arrays import Array

_MIN_REPEAT_COUNT = 4  # below it, gathering the results costs about as much as it saves


def rearrange(value: Value, function: Callable[..., Array], *arguments: object) -> Value:
    """Apply a NumPy function that only moves entries. This emits no instruction."""
    return replace_entries(value, np.asarray(function(get_entries(value), *arguments)))


def get_item(value: Value, *key: object) -> Value:
    """Return `value[key]`."""
    return rearrange(value, np.ndarray.__getitem__, key)


def enumerate_entries(parts: Sequence[Value]) -> list[Array]:
    """Give the entries of all parts consecutive indices, in arrays of the parts' shapes."""
    starts = np.cumsum([0, *(get_entries(part).size for part in parts)])
    return [
        np.arange(start, end).reshape(part.shape)
        for part, start, end in zip(parts, starts, starts[1:], strict=False)
    ]


def gather(builder: ArithmeticBuilder, parts: Sequence[Value], indices: Array) -> Value:
    """Select entries from several values, by the indices of `enumerate_entries(parts)`."""
    result: Value = np.zeros(indices.shape)
    flat_indices, start = indices.ravel(), 0
    for part in parts:
        end = start + get_entries(part).size
        targets = np.flatnonzero((start <= flat_indices) & (flat_indices < end))
        selected = rearrange(part, np.take, flat_indices[targets] - start)
        result = builder.add(result, builder.scatter(selected, targets, indices.shape))
        start = end
    return result


def concatenate(builder: ArithmeticBuilder, parts: Sequence[Value], axis: int) -> Value:
    """Join values along an existing axis."""
    return gather(builder, parts, np.concatenate(enumerate_entries(parts), axis))


def accumulate(
    builder: ArithmeticBuilder, combine: Callable[[Value, Value], Value], value: Value, axis: int
) -> Value:
    """Compute a cumulative sum or product in log2(length) passes (the Hillis-Steele scan)."""
    result, offset = rearrange(value, np.moveaxis, axis, 0), 1
    while offset < result.shape[0]:
        tail = combine(get_item(result, np.s_[:-offset]), get_item(result, np.s_[offset:]))
        result = concatenate(builder, [get_item(result, np.s_[:offset]), tail], 0)
        offset *= 2
    return rearrange(result, np.moveaxis, 0, axis)


def solve_triangular(
    builder: ArithmeticBuilder, matrix: Value, right_side: Value, *, lower: bool
) -> Value:
    """Solve stacks of triangular systems by substitution. Both operands end in two axes."""
    batch_shape = np.broadcast_shapes(matrix.shape[:-2], right_side.shape[:-2])
    residual = broadcast(right_side, (*batch_shape, *right_side.shape[-2:]))
    order = np.s_[:] if lower else np.s_[::-1]  # reversing both axes makes it lower triangular
    matrix, residual = get_item(matrix, ..., order, order), get_item(residual, ..., order, np.s_[:])
    rows = []
    for index in range(matrix.shape[-1]):
        column = get_item(matrix, ..., np.s_[index:], np.s_[index : index + 1])
        (diagonal, below), (row, residual) = _split_first_row(column), _split_first_row(residual)
        rows.append(builder.divide(row, diagonal))
        residual = builder.subtract(residual, builder.multiply(below, rows[-1]))
    return concatenate(builder, rows[order], -2)


def _split_first_row(value: Value) -> tuple[Value, Value]:
    return get_item(value, ..., np.s_[:1], np.s_[:]), get_item(value, ..., np.s_[1:], np.s_[:])


def apply_to_distinct(function: Callable[..., Value], inputs: list[Value]) -> Value:
    """Apply an elementwise function once to each distinct combination of its operands.

    So a term such as `gammaln(counts + shape)` costs one evaluation for each distinct count.
    """
    shape = np.broadcast_shapes(*(value.shape for value in inputs))
    size = math.prod(shape)
    if size < _MIN_REPEAT_COUNT or any(
        isinstance(value, View)
        and value.instruction.size * _MIN_REPEAT_COUNT > size
        and not is_uniform(value)
        for value in inputs
    ):
        return function(*inputs)
    operands = [rearrange(broadcast(value, shape), np.ravel) for value in inputs]
    codes = np.zeros(size, int)
    for operand in itertools.filterfalse(is_uniform, operands):
        operand_codes, distinct = pd.factorize(get_entries(operand).astype(float).view(np.int64))
        codes = pd.factorize(codes * len(distinct) + operand_codes)[0]
    if not 0 < codes.max() < size / _MIN_REPEAT_COUNT:
        return function(*inputs)
    representatives = np.zeros(codes.max() + 1, int)
    representatives[codes] = np.arange(size)
    result = function(*(get_item(operand, representatives) for operand in operands))
    return get_item(broadcast(result, representatives.shape), codes.reshape(shape))
