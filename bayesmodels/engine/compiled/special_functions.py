"""Special functions without branches or calls, so that LLVM vectorizes the loops over them.

A density's time goes mostly to exp and log, which the C library computes one entry at a time.
"""

import functools
import math
from collections.abc import Sequence

from llvmlite import ir

from bayesmodels.engine.compiled.emitter import DOUBLE, WORD, Emitter

# The series have their highest power first.
_EXP_SERIES = [1 / math.factorial(k) for k in range(13, -1, -1)]
_ATANH_SERIES = [2 / k for k in range(21, 1, -2)]
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_DIGAMMA_SHIFT = 10

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # high * exponent is exact
_MIN_EXP_ARGUMENT, _MAX_EXP_ARGUMENT = -746.0, 710.0  # their results round to 0 and to infinity
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = 0x3FE6A09E00000000  # of about sqrt(1/2)
_ROUNDING_SHIFT = 1.5 * 2.0**_MANTISSA_BITS  # a sum with it has an integer in its last bits


def _emit_multiply_add(emitter: Emitter, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return emitter.call_library("llvm.fmuladd.f64", a, b, c)


def _emit_polynomial(emitter: Emitter, coefficients: Sequence[float], x: ir.Value) -> ir.Value:
    return functools.reduce(
        lambda total, term: _emit_multiply_add(emitter, total, x, term), map(DOUBLE, coefficients)
    )


def _emit_rounded_product(emitter: Emitter, x: ir.Value, factor: float) -> ir.Value:
    shift = DOUBLE(_ROUNDING_SHIFT)
    return emitter.fsub(_emit_multiply_add(emitter, x, DOUBLE(factor), shift), shift)


def _emit_power_of_two(emitter: Emitter, exponent: ir.Value) -> ir.Value:
    biased = emitter.bitcast(emitter.fadd(exponent, DOUBLE(_ROUNDING_SHIFT + _EXPONENT_BIAS)), WORD)
    return emitter.bitcast(emitter.shl(biased, WORD(_MANTISSA_BITS)), DOUBLE)


def emit_exp(emitter: Emitter, x: ir.Value) -> ir.Value:
    """Emit exp(x) as 2**n exp(r), with |r| <= log(2) / 2."""
    for operator, bound in (("<", _MIN_EXP_ARGUMENT), (">", _MAX_EXP_ARGUMENT)):
        x = emitter.select(emitter.fcmp_ordered(operator, x, DOUBLE(bound)), DOUBLE(bound), x)
    exponent = _emit_rounded_product(emitter, x, 1 / math.log(2))
    for part in (_LOG_2_HIGH, _LOG_2_LOW):
        x = _emit_multiply_add(emitter, exponent, DOUBLE(-part), x)
    # Each half of the exponent is in range, even if the result overflows or is subnormal.
    half = _emit_rounded_product(emitter, exponent, 0.5)
    factors = [_emit_power_of_two(emitter, part) for part in (half, emitter.fsub(exponent, half))]
    return functools.reduce(emitter.fmul, factors, _emit_polynomial(emitter, _EXP_SERIES, x))


def _emit_frexp(emitter: Emitter, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Split a positive x into a mantissa between sqrt(1/2) and sqrt(2), and an exponent."""
    is_subnormal = emitter.fcmp_ordered("<", x, DOUBLE(2.0 ** (1 - _EXPONENT_BIAS)))
    normal = emitter.select(is_subnormal, emitter.fmul(x, DOUBLE(2.0**_MANTISSA_BITS)), x)
    offset = WORD((_EXPONENT_BIAS << _MANTISSA_BITS) - _ROOT_HALF_BITS)
    bits = emitter.add(emitter.bitcast(normal, WORD), offset)
    mantissa = emitter.add(emitter.and_(bits, WORD(2**_MANTISSA_BITS - 1)), WORD(_ROOT_HALF_BITS))
    shift_bits = emitter.bitcast(DOUBLE(_ROUNDING_SHIFT), WORD)
    biased = emitter.or_(emitter.lshr(bits, WORD(_MANTISSA_BITS)), shift_bits)
    bias = _ROUNDING_SHIFT + _EXPONENT_BIAS
    shift = emitter.select(is_subnormal, DOUBLE(bias + _MANTISSA_BITS), DOUBLE(bias))
    return emitter.bitcast(mantissa, DOUBLE), emitter.fsub(emitter.bitcast(biased, DOUBLE), shift)


def emit_log(emitter: Emitter, x: ir.Value) -> ir.Value:
    """Emit log(x), from the series of log(1 + f) = 2 atanh(s), where s = f / (2 + f)."""
    mantissa, exponent = _emit_frexp(emitter, x)
    f = emitter.fsub(mantissa, DOUBLE(1))
    s = emitter.fdiv(f, emitter.fadd(f, DOUBLE(2)))
    square = emitter.fmul(s, s)
    remainder = emitter.fmul(_emit_polynomial(emitter, _ATANH_SERIES, square), square)
    result = _emit_multiply_add(emitter, s, emitter.fsub(remainder, f), f)
    for part in (_LOG_2_LOW, _LOG_2_HIGH):
        result = _emit_multiply_add(emitter, exponent, DOUBLE(part), result)
    for operator, bound, value in (("==", 0, -math.inf), ("<", 0, math.nan)):
        is_special = emitter.fcmp_ordered(operator, x, DOUBLE(bound))
        result = emitter.select(is_special, DOUBLE(value), result)
    return emitter.select(emitter.fcmp_ordered("<", x, DOUBLE(math.inf)), result, x)


def emit_log1p(emitter: Emitter, x: ir.Value) -> ir.Value:
    """Emit log1p from `log` and a rounding correction."""
    rounded = emitter.fadd(x, DOUBLE(1))
    correction = emitter.fdiv(emitter.fsub(x, emitter.fsub(rounded, DOUBLE(1))), rounded)
    correction = emitter.select(
        emitter.fcmp_ordered("==", correction, correction), correction, DOUBLE(0)
    )
    return emitter.fadd(emit_log(emitter, rounded), correction)


def emit_digamma(emitter: Emitter, x: ir.Value) -> ir.Value:
    """Emit digamma(x), or digamma(1 - x) for x < 0, by recurrence and the asymptotic series."""
    x = emitter.select(emitter.fcmp_ordered("<", x, DOUBLE(0)), emitter.fsub(DOUBLE(1), x), x)
    *recurrence_terms, inverse = (
        emitter.fdiv(DOUBLE(1), emitter.fadd(x, DOUBLE(k))) for k in range(_DIGAMMA_SHIFT + 1)
    )
    square = emitter.fmul(inverse, inverse)
    series = emitter.fmul(_emit_polynomial(emitter, _DIGAMMA_SERIES, square), square)
    subtrahend = functools.reduce(
        emitter.fadd, [series, emitter.fmul(inverse, DOUBLE(0.5)), *recurrence_terms[::-1]]
    )
    return emitter.fsub(emit_log(emitter, emitter.fadd(x, DOUBLE(_DIGAMMA_SHIFT))), subtrahend)


def emit_digamma_reflection(
    emitter: Emitter, size: ir.Value, out: ir.Value, operand: ir.Value
) -> None:
    """Add -pi cot(pi x) where x < 0, in a separate loop so that the main loop is vectorized."""
    with (
        emitter.emit_loop(size) as i,
        emitter.if_then(emitter.fcmp_ordered("<", x := emitter.load_entry(operand, i), DOUBLE(0))),
    ):
        fraction = emitter.call_library("remainder", x, DOUBLE(1))
        term = emitter.fdiv(
            DOUBLE(-math.pi), emitter.call_library("tan", emitter.fmul(fraction, DOUBLE(math.pi)))
        )
        is_pole = emitter.fcmp_ordered("==", fraction, DOUBLE(0))
        emitter.increment_entry(out, i, emitter.select(is_pole, DOUBLE(math.nan), term))
