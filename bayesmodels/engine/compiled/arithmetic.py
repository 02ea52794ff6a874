"""NumPy-style arithmetic in terms of the interpreter's instructions."""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayesmodels.engine.compiled.instructions import Opcode
from bayesmodels.engine.compiled.program import (
    Instruction,
    ProgramBuilder,
    Value,
    View,
    broadcast,
    get_entries,
    is_uniform,
    replace_entries,
)
from bayesmodels.runtime.arrays import Array

ZERO, ONE, MINUS_ONE = np.array(0.0), np.array(1.0), np.array(-1.0)
_SCALAR_OPCODES = {Opcode.ADD: Opcode.SHIFT, Opcode.MULTIPLY: Opcode.SCALE}


def _equals_constant(value: Value, scalar: float) -> bool:
    return not isinstance(value, View) and value.size > 0 and bool((value == scalar).all())


def _broadcast_shapes(*values: Value) -> tuple[int, ...]:
    shapes = {value.shape for value in values}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


class ArithmeticBuilder(ProgramBuilder):
    """A builder whose operands broadcast, and which omits no-ops such as a factor of 1."""

    def __init__(self) -> None:
        super().__init__()
        self._negated: dict[Instruction, View] = {}

    def apply(self, opcode: Opcode, *operands: Value) -> Value:
        """Emit an elementwise instruction."""
        shape, uniform_flags = _broadcast_shapes(*operands), list(map(is_uniform, operands))
        if all(uniform_flags):
            return View(
                self.record(opcode, 1, *map(self.get_first_span, operands)), np.zeros(shape, int)
            )
        if opcode in _SCALAR_OPCODES and any(uniform_flags):
            vector, scalar = operands if uniform_flags[1] else operands[::-1]
            opcode = _SCALAR_OPCODES[opcode]
            spans = [self.get_span(broadcast(vector, shape)), self.get_first_span(scalar)]
        else:
            spans = [self.get_span(broadcast(operand, shape)) for operand in operands]
        return self.create_view(self.record(opcode, math.prod(shape), *spans), shape)

    def add(self, a: Value, b: Value) -> Value:
        """Emit `a + b`."""
        if _equals_constant(a, 0) or _equals_constant(b, 0):
            return broadcast(b if _equals_constant(a, 0) else a, _broadcast_shapes(a, b))
        return self.apply(Opcode.ADD, a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        """Emit `a - b`."""
        if is_uniform(b) and not is_uniform(a):
            return self.add(a, self.negative(b))
        return self.apply(Opcode.SUBTRACT, a, b)

    def negative(self, a: Value) -> Value:
        """Emit `-a`."""
        if not isinstance(a, View):
            return np.asarray(-1.0 * a)
        if (original := self._get_negated_operand(a)) is not a:
            return original
        negated = self.apply(Opcode.MULTIPLY, a, MINUS_ONE)
        if isinstance(negated, View):
            self._negated[negated.instruction] = a
        return negated

    def _get_negated_operand(self, a: Value) -> Value:
        """Return the value of which `a` is the recorded negation, or `a` if there is none."""
        if isinstance(a, View) and (original := self._negated.get(a.instruction)):
            return replace_entries(original, original.index.ravel()[a.index])
        return a

    def multiply(self, a: Value, b: Value) -> Value:
        """Emit `a * b`."""
        for factor, other in ((a, b), (b, a)):
            if _equals_constant(factor, 1):
                return broadcast(other, _broadcast_shapes(a, b))
            if _equals_constant(factor, -1):
                return broadcast(self.negative(other), _broadcast_shapes(a, b))
        return self.apply(Opcode.MULTIPLY, a, b)

    def divide(self, a: Value, b: Value) -> Value:
        """Emit `a / b`."""
        if is_uniform(b) and not is_uniform(a):
            return self.multiply(a, self.apply(Opcode.DIVIDE, ONE, b))
        return self.apply(Opcode.DIVIDE, a, b)

    def power(self, a: Value, b: Value) -> Value:
        """Emit `a ** b`."""
        for exponent in (1, 2, 3):
            if _equals_constant(b, exponent):
                return broadcast(
                    functools.reduce(self.multiply, [a] * exponent), _broadcast_shapes(a, b)
                )
        return self.apply(Opcode.POWER, a, b)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        """Emit `np.where(condition, a, b)`."""
        if _equals_constant(condition, 1) or _equals_constant(condition, 0):
            return broadcast(
                a if _equals_constant(condition, 1) else b, _broadcast_shapes(condition, a, b)
            )
        return self.apply(Opcode.SELECT, condition, a, b)

    def _emit_exp_negative_abs(self, a: Value) -> Value:
        """Emit exp(-|a|), which the softplus and the sigmoid of both `a` and `-a` share."""
        return self.apply(
            Opcode.EXP, self.negative(self.apply(Opcode.ABS, self._get_negated_operand(a)))
        )

    def softplus(self, a: Value) -> Value:
        """Emit log(1 + exp(a)) without overflow."""
        return self.add(
            self.apply(Opcode.MAXIMUM, a, ZERO),
            self.apply(Opcode.LOG1P, self._emit_exp_negative_abs(a)),
        )

    def sigmoid(self, a: Value) -> Value:
        """Emit 1 / (1 + exp(-a)) without overflow."""
        exponential = self._emit_exp_negative_abs(a)
        numerator = self.apply(Opcode.MAXIMUM, exponential, self.apply(Opcode.LESS, ZERO, a))
        return self.divide(numerator, self.add(exponential, ONE))

    def scatter(self, a: Value, indices: Array, shape: tuple[int, ...]) -> Value:
        """Sum the entries of `a` into an array of `shape`, at the flat `indices`."""
        size, a = math.prod(shape), broadcast(a, indices.shape)
        if not isinstance(a, View):
            return np.bincount(indices.ravel(), a.ravel(), size).reshape(shape)
        if indices.size == size and (indices.ravel() == np.arange(size)).all():
            return replace_entries(a, a.index.reshape(shape))
        if size == 1:
            return replace_entries(total := self.sum(a), get_entries(total).reshape(shape))
        spans = self.get_span(a), self.get_span(indices)
        return self.create_view(
            self.record(Opcode.SCATTER, size, *spans, length=indices.size), shape
        )

    def sum(self, a: Value, axes: tuple[int, ...] | None = None) -> Value:
        """Sum over `axes`, or over all axes if it is None."""
        rows = _merge_axes(a, axes)
        return self.matvec(rows, np.ones(rows.shape[-1]))

    def reduce(
        self, combine: Callable[[Value, Value], Value], a: Value, axes: tuple[int, ...] | None
    ) -> Value:
        """Reduce over `axes` by applying `combine` to halves of the array."""
        rows, remainders = _merge_axes(a, axes), []
        while (length := rows.shape[-1]) > 1:
            if length % 2:
                remainders.append(replace_entries(rows, get_entries(rows)[..., -1]))
            halves = np.split(get_entries(rows)[..., : length - length % 2], 2, axis=-1)
            rows = combine(*(replace_entries(rows, half) for half in halves))
        return functools.reduce(
            combine, remainders, replace_entries(rows, get_entries(rows)[..., 0])
        )

    def matvec(self, matrix: Value, vector: Value) -> Value:
        """Multiply the last axis of `matrix` by `vector`."""
        *shape, length = matrix.shape
        opcode, size = Opcode.DOT_ROWS, math.prod(shape)
        if size > length:  # the inner loop runs over the longer axis, so A and A.T share a copy
            opcode = Opcode.ADD_COLUMNS
            matrix = replace_entries(matrix, np.moveaxis(get_entries(matrix), -1, 0))
        instruction = self.record(
            opcode, size, self.get_span(matrix), self.get_span(vector), length=length
        )
        return self.create_view(instruction, tuple(shape))

    def matmul(self, a: Value, b: Value) -> Value:
        """Multiply matrices, or stacks of matrices."""
        left, right = get_entries(a), get_entries(b)
        if right.shape[-2] == right.size and right.ndim <= left.ndim:
            column = self.matvec(a, b)
            return replace_entries(column, get_entries(column)[..., None])
        columns = replace_entries(b, right.swapaxes(-1, -2)[..., None, :, :])
        if left.shape[-1] == left.size and left.ndim <= right.ndim:
            return self.matvec(columns, a)
        return self.sum(self.multiply(replace_entries(a, left[..., None, :]), columns), (-1,))


def _merge_axes(a: Value, axes: tuple[int, ...] | None) -> Value:
    """Merge `axes`, or all axes if it is None, into one last axis."""
    axes = tuple(range(len(a.shape))) if axes is None else axes
    moved = np.moveaxis(get_entries(a), axes, range(-len(axes), 0))
    batch_ndim = moved.ndim - len(axes)
    return replace_entries(
        a, moved.reshape(*moved.shape[:batch_ndim], math.prod(moved.shape[batch_ndim:]))
    )
