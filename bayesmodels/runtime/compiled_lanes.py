"""Registers Numba overloads of `lanes` on import. Numba does not vectorize such short loops."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from scipy import special

from bayesmodels.runtime import lanes
from bayesmodels.runtime.arrays import Array

type _Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]

_INT = ir.IntType(32)
_FLOATS, _BITS, _INTS = (
    ir.VectorType(value_type, lanes.LANES) for value_type in (ir.DoubleType(), ir.IntType(64), _INT)
)
_ROOT_HALF_BITS, _MANTISSA_BITS = int(np.sqrt(0.5).view(np.int64)), 52
# Both series start at their highest power.
_TWICE_ARTANH = tuple(2 / power for power in range(19, 0, -2))
_STIRLING = tuple(float(special.bernoulli(12)[n]) / (n * (n - 1)) for n in range(12, 0, -2))


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(
    lambda manager, value_type: models.PrimitiveModel(manager, value_type, _FLOATS)
)
_OPTIONS = {"forceinline": True, "fastmath": {"contract"}, "error_model": "numpy"}
_INLINE_OPTIONS = {"jit_options": _OPTIONS, "strict": False}


def _cast_to_lanes(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type
) -> ir.Value:
    if value_type == _LANES:
        return value
    number = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_FLOATS(None), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _emit_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Emit the address of the vector at an index of an array."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _FLOATS.as_pointer())


@intrinsic
def _broadcast_scalar(_: object, value: types.Type) -> _Intrinsic:
    return _LANES(value), lambda context, builder, _, arguments: _cast_to_lanes(
        context, builder, arguments[0], value
    )


@intrinsic
def _load_vector(_: object, floats: types.Array, index: types.Integer) -> _Intrinsic:
    return _LANES(floats, types.intp), lambda *call: call[1].load(_emit_address(*call), align=8)


@intrinsic
def _store_vector(
    _: object, floats: types.Array, index: types.Integer, value: types.Type
) -> _Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments), align=8)

    return types.void(floats, types.intp, value), emit


@intrinsic
def _prefetch(_: object, floats: types.Array, index: types.Integer) -> _Intrinsic:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        address = _emit_address(context, builder, signature, arguments)
        value_type = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, value_type, "llvm.prefetch.p0")
        builder.call(
            function, [address, _INT(0), _INT(3), _INT(1)]
        )  # read access, high locality, data cache

    return types.void(floats, types.intp), emit


@intrinsic
def _frexp(_: object, value: types.Type) -> _Intrinsic:
    """Split a vector or a scalar into mantissas between √½ and √2, and binary exponents."""
    floats, longs, ints = (
        value_type if value == _LANES else value_type.element
        for value_type in (_FLOATS, _BITS, _INTS)
    )

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        bits, shift = builder.bitcast(arguments[0], longs), longs(_MANTISSA_BITS)
        power = builder.ashr(builder.sub(bits, longs(_ROOT_HALF_BITS)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), floats)
        parts = mantissa, builder.sitofp(builder.trunc(power, ints), floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), emit


def _define_operator(operation: Callable[..., object], instruction: str) -> None:
    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        pairs = zip(arguments, signature.args, strict=True)
        operands = (_cast_to_lanes(context, builder, *pair) for pair in pairs)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    apply = intrinsic(lambda _, left, right: (_LANES(left, right), emit))

    @overload(operation, **_INLINE_OPTIONS)
    def _(left: types.Type, right: types.Type) -> Callable[..., object] | None:
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None


@register_jitable(**_OPTIONS)
def _evaluate_polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Apply Horner's rule to pairs of terms, which halves the dependency chain."""
    total = x * coefficients[0] + coefficients[1]
    for index in range(2, len(coefficients), 2):
        total = total * (x * x) + (x * coefficients[index] + coefficients[index + 1])
    return total


def _compute_log(x: float) -> float:
    mantissa, power = _frexp(x)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return power * math.log(2) + ratio * _evaluate_polynomial(ratio * ratio, _TWICE_ARTANH)


def _apply_log_gamma(floats: Array, size: int) -> None:
    """Evaluate Stirling's series at x + 8, minus the log of x(x + 1)...(x + 7)."""
    for index in range(size):  # LLVM vectorizes this loop with the widest registers
        x = floats[index]
        shifted, outer_product = x + 8.0, x * (x + 7.0)
        inverse = 1.0 / shifted
        rising = (
            outer_product
            * (outer_product + 6.0)
            * ((outer_product + 10.0) * (outer_product + 12.0))
        )
        correction = (
            inverse * _evaluate_polynomial(inverse * inverse, _STIRLING) + math.log(2 * math.pi) / 2
        )
        floats[index] = (
            (shifted - 0.5) * lanes.compute_log(shifted)
            - shifted
            + (correction - lanes.compute_log(rising))
        )


def _load_four_scalars(vector: Array, index: int) -> tuple[float, ...]:
    indices = np.uint64(index), np.uint64(index + 1), np.uint64(index + 2), np.uint64(index + 3)
    return vector[indices[0]], vector[indices[1]], vector[indices[2]], vector[indices[3]]


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
overload(lanes.broadcast_scalar, **_INLINE_OPTIONS)(
    lambda value: lambda value: _broadcast_scalar(value)
)
overload(lanes.load_vector, **_INLINE_OPTIONS)(
    lambda floats, index: lambda floats, index: _load_vector(floats, index)
)
overload(lanes.store_vector, **_INLINE_OPTIONS)(
    lambda floats, index, x: lambda floats, index, x: _store_vector(floats, index, x)
)
overload(lanes.prefetch, **_INLINE_OPTIONS)(
    lambda floats, index: lambda floats, index: _prefetch(floats, index)
)
overload(lanes.compute_log, **_INLINE_OPTIONS)(lambda x: _compute_log)
overload(lanes.apply_log_gamma, **_INLINE_OPTIONS)(lambda floats, size: _apply_log_gamma)
overload(lanes.load_four_scalars, **_INLINE_OPTIONS)(lambda vector, index: _load_four_scalars)
