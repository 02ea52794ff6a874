"""The interpreter's vector instructions, each emitted as an LLVM function."""

import enum
import math
from collections.abc import Callable

from llvmlite import ir

from bayesmodels.engine.compiled import special_functions
from bayesmodels.engine.compiled.emitter import DOUBLE, POINTER, WORD, Emitter

OPERAND_COUNT = 4
SIGNATURE = ir.FunctionType(WORD, [WORD, WORD, *[POINTER] * OPERAND_COUNT])
"""Takes `size`, `length` and the addresses of out, a, b and c. A nonzero status stops the run."""

_NOT_FINITE = 3  # nutpie treats a positive status as a divergence


class Opcode(enum.IntEnum):
    """The operation by which an instruction computes `out` from the operands `a`, `b` and `c`.

    Arrays have `size` entries unless noted. Booleans are 0.0 and 1.0.
    """

    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    POWER = enum.auto()
    MAXIMUM = enum.auto()
    LESS = enum.auto()
    EQUAL = enum.auto()
    SELECT = enum.auto()
    ABS = enum.auto()
    SIGN = enum.auto()
    SQRT = enum.auto()
    EXP = enum.auto()
    EXPM1 = enum.auto()
    LOG = enum.auto()
    LOG1P = enum.auto()
    LOG_GAMMA = enum.auto()
    DIGAMMA = enum.auto()
    ERF = enum.auto()
    ERFC = enum.auto()
    SHIFT = enum.auto()  # a + the scalar b
    SCALE = enum.auto()  # a * the scalar b
    FILL = enum.auto()  # the scalar a, repeated
    GATHER = enum.auto()  # a[b]
    SCATTER = enum.auto()  # sums the `length` entries of a at the indices b
    DOT_ROWS = enum.auto()  # a @ b, where a is stored by rows of this `length`
    ADD_COLUMNS = enum.auto()  # a @ b, where a is stored as `length` columns
    REQUIRE_FINITE = enum.auto()  # writes nothing, and stops the run if a is not finite


def _emit_sign(emitter: Emitter, x: ir.Value) -> ir.Value:
    unit = emitter.call_library("llvm.copysign.f64", DOUBLE(1), x)
    is_nonzero = emitter.fcmp_ordered("!=", x, DOUBLE(0))  # false for NaN too
    return emitter.select(is_nonzero, unit, x)


def _create_call_emitter(name: str) -> Callable[..., ir.Value]:
    return lambda emitter, *numbers: emitter.call_library(name, *numbers)


def _create_comparison_emitter(operator: str) -> Callable[..., ir.Value]:
    return lambda emitter, a, b: emitter.uitofp(emitter.fcmp_ordered(operator, a, b), DOUBLE)


# The operand kinds ("v" for a vector, "1" for a scalar) and the emitter of one output entry.
_ELEMENTWISE: dict[Opcode, tuple[str, Callable[..., ir.Value]]] = {
    Opcode.ADD: ("vv", Emitter.fadd),
    Opcode.SUBTRACT: ("vv", Emitter.fsub),
    Opcode.MULTIPLY: ("vv", Emitter.fmul),
    Opcode.DIVIDE: ("vv", Emitter.fdiv),
    Opcode.POWER: ("vv", _create_call_emitter("llvm.pow.f64")),
    Opcode.MAXIMUM: ("vv", _create_call_emitter("llvm.maximum.f64")),
    Opcode.LESS: ("vv", _create_comparison_emitter("<")),
    Opcode.EQUAL: ("vv", _create_comparison_emitter("==")),
    Opcode.SELECT: (
        "vvv",
        lambda emitter, a, b, c: emitter.select(emitter.fcmp_unordered("!=", a, DOUBLE(0)), b, c),
    ),
    Opcode.ABS: ("v", _create_call_emitter("llvm.fabs.f64")),
    Opcode.SIGN: ("v", _emit_sign),
    Opcode.SQRT: ("v", _create_call_emitter("llvm.sqrt.f64")),
    Opcode.EXP: ("v", special_functions.emit_exp),
    Opcode.LOG: ("v", special_functions.emit_log),
    Opcode.LOG1P: ("v", special_functions.emit_log1p),
    Opcode.DIGAMMA: ("v", special_functions.emit_digamma),
    Opcode.SHIFT: ("v1", Emitter.fadd),
    Opcode.SCALE: ("v1", Emitter.fmul),
    Opcode.FILL: ("1", lambda emitter, a: a),
}

_LIBRARY_FUNCTIONS = {
    Opcode.EXPM1: "expm1",
    Opcode.LOG_GAMMA: "lgamma",
    Opcode.ERF: "erf",
    Opcode.ERFC: "erfc",
}
_UNARY_SIGNATURE = ir.FunctionType(DOUBLE, [DOUBLE])


def _get_map_function(module: ir.Module) -> ir.Function:
    """Return `map(function, size, out, a)`, one loop to compile for all C library functions."""
    if "map" not in module.globals:
        argument_types = [_UNARY_SIGNATURE.as_pointer(), WORD, POINTER, POINTER]
        loop = ir.Function(module, ir.FunctionType(ir.VoidType(), argument_types), "map")
        loop.attributes.add("noinline")
        emitter, (function, size, out, a) = Emitter(loop.append_basic_block()), loop.args
        with emitter.emit_loop(size) as i:
            emitter.store_entry(out, i, emitter.call(function, [emitter.load_entry(a, i)]))
        emitter.ret_void()
    return module.globals["map"]


def emit_instruction(module: ir.Module, opcode: Opcode) -> ir.Function:
    """Add the function of one instruction to `module`."""
    function = ir.Function(module, SIGNATURE, opcode.name)
    emitter, status = Emitter(function.append_basic_block()), WORD(0)
    size, length, out, a, b, c = function.args
    out.add_attribute("noalias")
    if opcode in (Opcode.POWER, Opcode.SIGN):  # rarely a bottleneck, so compile them quickly
        function.attributes.add("optsize")
    if opcode in (Opcode.SCATTER, Opcode.DOT_ROWS, Opcode.ADD_COLUMNS):
        with emitter.emit_loop(size) as i:
            emitter.store_entry(out, i, DOUBLE(0))
    load = emitter.load_entry
    match opcode:
        case Opcode.GATHER:
            with emitter.emit_loop(size) as i:
                emitter.store_entry(out, i, load(a, emitter.fptosi(load(b, i), WORD)))
        case Opcode.SCATTER:
            with emitter.emit_loop(length) as i:
                emitter.increment_entry(out, emitter.fptosi(load(b, i), WORD), load(a, i))
        case Opcode.DOT_ROWS:
            with emitter.emit_loop(size) as row, emitter.emit_loop(length) as i:
                row_address = emitter.get_address(a, emitter.mul(row, length))
                term = emitter.fmul(load(row_address, i), load(b, i))
                emitter.increment_entry(out, row, term, "reassoc")  # so that the sum is vectorized
        case Opcode.ADD_COLUMNS:
            with emitter.emit_loop(length) as column, emitter.emit_loop(size) as i:
                column_address = emitter.get_address(a, emitter.mul(column, size))
                term = emitter.fmul(load(column_address, i), load(b, column))
                emitter.increment_entry(out, i, term)
        case Opcode.REQUIRE_FINITE:
            magnitude = emitter.call_library("llvm.fabs.f64", load(a))
            is_finite = emitter.fcmp_ordered("<", magnitude, DOUBLE(math.inf))
            status = emitter.select(is_finite, WORD(0), WORD(_NOT_FINITE))
        case _ if opcode in _LIBRARY_FUNCTIONS:
            callee = ir.Function(module, _UNARY_SIGNATURE, _LIBRARY_FUNCTIONS[opcode])
            emitter.call(_get_map_function(module), [callee, size, out, a])
        case _:
            operand_kinds, emit = _ELEMENTWISE[opcode]
            with emitter.emit_loop(size) as i:
                indices = [i if kind == "v" else WORD(0) for kind in operand_kinds]
                operands = map(load, (a, b, c), indices, strict=False)
                emitter.store_entry(out, i, emit(emitter, *operands))
    if opcode is Opcode.DIGAMMA:
        special_functions.emit_digamma_reflection(emitter, size, out, a)
    emitter.ret(status)
    return function
