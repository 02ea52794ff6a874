"""PyTensor's scalar ops in terms of the interpreter's instructions."""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayesmodels.engine.compiled.arithmetic import ONE, ZERO, ArithmeticBuilder
from bayesmodels.engine.compiled.instructions import Opcode
from bayesmodels.engine.compiled.program import Value

type ScalarFunction = Callable[..., Value]

_ERFCX_SERIES_THRESHOLD = 12.0
# The asymptotic series in 1 / x**2, highest power first. Its relative error there is 2e-17.
_ERFCX_SERIES = [(-0.5) ** k * math.prod(range(1, 2 * k, 2)) for k in reversed(range(12))]


def build_scalar_functions(builder: ArithmeticBuilder, dtype: str) -> dict[str, ScalarFunction]:
    """Build the implementations of the scalar ops with this output dtype, by class name.

    The interpreter computes in float64. For another dtype it has only the ops whose result is
    exact, because it cannot reproduce integer overflow, bitwise logic or float32 rounding.
    """
    functions = _build_selection_functions(builder)
    if dtype == "bool":
        functions |= _build_boolean_functions(builder)
    elif dtype == "float64":
        functions |= _build_float_functions(builder)
    return functions


def _make_variadic(function: ScalarFunction) -> ScalarFunction:
    return lambda *operands: functools.reduce(function, operands)


def _build_selection_functions(builder: ArithmeticBuilder) -> dict[str, ScalarFunction]:
    """Build the ops that return one of their operands."""
    less, maximum = (
        functools.partial(builder.apply, opcode) for opcode in (Opcode.LESS, Opcode.MAXIMUM)
    )
    negative, select = builder.negative, builder.select
    return {
        "Identity": lambda x: x,
        "Switch": select,
        "Maximum": _make_variadic(maximum),
        "Minimum": _make_variadic(lambda x, y: negative(maximum(negative(x), negative(y)))),
        "Clip": lambda x, low, high: select(less(x, low), low, select(less(high, x), high, x)),
    }


def _build_boolean_functions(builder: ArithmeticBuilder) -> dict[str, ScalarFunction]:
    less, equal = (
        functools.partial(builder.apply, opcode) for opcode in (Opcode.LESS, Opcode.EQUAL)
    )
    logical_and = _make_variadic(builder.multiply)
    logical_or = _make_variadic(functools.partial(builder.apply, Opcode.MAXIMUM))
    return {
        "LT": less,
        "GT": lambda x, y: less(y, x),
        "LE": lambda x, y: builder.add(less(x, y), equal(x, y)),
        "GE": lambda x, y: builder.add(less(y, x), equal(x, y)),
        "EQ": equal,
        "NEQ": lambda x, y: equal(equal(x, y), ZERO),
        "IsNan": lambda x: equal(equal(x, x), ZERO),
        "IsInf": lambda x: equal(builder.apply(Opcode.ABS, x), np.array(np.inf)),
        "AND": logical_and,
        "Mul": logical_and,
        "OR": logical_or,
        "Add": logical_or,
        "Abs": lambda x: x,
        "Invert": lambda x: equal(x, ZERO),
    }


def _build_float_functions(builder: ArithmeticBuilder) -> dict[str, ScalarFunction]:
    instructions = {
        "Sqrt": Opcode.SQRT,
        "Abs": Opcode.ABS,
        "Sign": Opcode.SIGN,
        "Exp": Opcode.EXP,
        "Expm1": Opcode.EXPM1,
        "Log": Opcode.LOG,
        "Log1p": Opcode.LOG1P,
        "GammaLn": Opcode.LOG_GAMMA,
        "Psi": Opcode.DIGAMMA,
        "Erf": Opcode.ERF,
        "Erfc": Opcode.ERFC,
    }
    return {
        **{name: functools.partial(builder.apply, opcode) for name, opcode in instructions.items()},
        "Add": _make_variadic(builder.add),
        "Sub": builder.subtract,
        "Neg": builder.negative,
        "Mul": _make_variadic(builder.multiply),
        "TrueDiv": builder.divide,
        "Reciprocal": lambda x: builder.divide(ONE, x),
        "Pow": builder.power,
        "Sqr": lambda x: builder.multiply(x, x),
        "Softplus": builder.softplus,
        "Sigmoid": builder.sigmoid,
        "Log1mexp": functools.partial(_emit_log1mexp, builder),
        "Tanh": functools.partial(_emit_tanh, builder),
        "Erfcx": functools.partial(_emit_erfcx, builder),
    }


def _emit_log1mexp(builder: ArithmeticBuilder, x: Value) -> Value:
    apply, negative = builder.apply, builder.negative
    return builder.select(
        apply(Opcode.LESS, x, np.array(-math.log(2))),
        apply(Opcode.LOG1P, negative(apply(Opcode.EXP, x))),
        apply(Opcode.LOG, negative(apply(Opcode.EXPM1, x))),
    )


def _emit_tanh(builder: ArithmeticBuilder, x: Value) -> Value:
    expm1 = builder.apply(
        Opcode.EXPM1, builder.multiply(builder.apply(Opcode.ABS, x), np.array(-2.0))
    )
    magnitude = builder.divide(builder.negative(expm1), builder.add(expm1, np.array(2.0)))
    return builder.multiply(builder.apply(Opcode.SIGN, x), magnitude)


def _emit_erfcx(builder: ArithmeticBuilder, x: Value) -> Value:
    """Emit exp(x**2) erfc(x), by its asymptotic series where the factors lose precision."""
    apply, multiply = builder.apply, builder.multiply
    product = multiply(apply(Opcode.EXP, multiply(x, x)), apply(Opcode.ERFC, x))
    inverse = builder.divide(ONE, x)
    inverse_square = multiply(inverse, inverse)
    series: Value = np.array(_ERFCX_SERIES[0])
    for coefficient in _ERFCX_SERIES[1:]:
        series = builder.add(multiply(series, inverse_square), np.array(coefficient))
    asymptotic = multiply(multiply(series, inverse), np.array(1 / math.sqrt(math.pi)))
    is_large = apply(Opcode.LESS, np.array(_ERFCX_SERIES_THRESHOLD), x)
    return builder.select(is_large, asymptotic, product)
