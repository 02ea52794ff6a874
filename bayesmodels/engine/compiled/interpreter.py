"""The compiled interpreter: one C function that runs a program of vector instructions.

It is not cached on disk, because LLVM compiles it faster than Numba would load it.
"""

import enum
import functools
from typing import NamedTuple

from llvmlite import binding, ir

from bayesmodels.engine.compiled import instructions
from bayesmodels.engine.compiled.emitter import POINTER, WORD, Emitter
from bayesmodels.engine.compiled.instructions import OPERAND_COUNT, Opcode


class AddressSpace(enum.IntEnum):
    """The base of an operand's offset: address 0, the scratch memory, or an argument."""

    ABSOLUTE = 0
    SCRATCH = 1
    FIRST = 2
    SECOND = 3
    THIRD = 4


_HEADER_SIZE, _INSTRUCTION_SIZE = 2, 3 + 2 * OPERAND_COUNT
OUT_OF_MEMORY = -12  # -ENOMEM; nutpie treats a negative status as fatal


def _emit_run_function(module: ir.Module) -> None:
    """Emit `run(size, first, second, third, program)`, the signature of nutpie's callbacks.

    A program consists of its scratch size in words, its instruction count and its instructions.
    An instruction is an opcode, a size, a length, and the space and offset of out, a, b and c.
    """
    functions = [instructions.emit_instruction(module, opcode) for opcode in Opcode]
    table = ir.GlobalVariable(module, ir.ArrayType(POINTER, len(Opcode)), "functions")
    table.initializer, table.global_constant = table.value_type(functions), True
    run = ir.Function(module, ir.FunctionType(WORD, [*[WORD] * 4, POINTER]), "run")
    emitter, (_, *arguments, program) = Emitter(run.append_basic_block()), run.args

    def load_word(address: ir.Value, index: int) -> ir.Value:
        return emitter.load_entry(address, WORD(index), WORD)

    def emit_return(status: ir.Value) -> None:
        emitter.call_library("free", scratch, return_type=ir.VoidType())
        emitter.ret(status)

    bases = emitter.alloca(WORD, len(AddressSpace))
    # Allocated per call, because chains are threads. The extra byte avoids malloc(0) == NULL.
    byte_count = emitter.add(emitter.mul(load_word(program, 0), WORD(8)), WORD(1))
    scratch = emitter.call_library("malloc", byte_count, return_type=POINTER)
    with emitter.if_then(emitter.icmp_unsigned("==", scratch, POINTER(None)), likely=False):
        emitter.ret(WORD(OUT_OF_MEMORY))
    for space, base in zip(
        AddressSpace, [WORD(0), emitter.ptrtoint(scratch, WORD), *arguments], strict=True
    ):
        emitter.store_entry(bases, WORD(space.value), base)
    with emitter.emit_loop(load_word(program, 1)) as instruction:
        fields = emitter.get_address(
            program,
            emitter.add(WORD(_HEADER_SIZE), emitter.mul(instruction, WORD(_INSTRUCTION_SIZE))),
        )
        opcode, size, length, *locations = (
            load_word(fields, index) for index in range(_INSTRUCTION_SIZE)
        )
        operands = [
            emitter.inttoptr(emitter.add(emitter.load_entry(bases, space, WORD), offset), POINTER)
            for space, offset in zip(locations[::2], locations[1::2], strict=True)
        ]
        function = emitter.load_entry(
            table, emitter.sub(opcode, WORD(1)), instructions.SIGNATURE.as_pointer()
        )
        status = emitter.call(function, [size, length, *operands])
        with emitter.if_then(emitter.icmp_signed("!=", status, WORD(0)), likely=False):
            emit_return(status)
    emit_return(WORD(0))


class Interpreter(NamedTuple):
    """The function's address, and the execution engine that owns its code."""

    address: int
    engine: binding.ExecutionEngine


@functools.cache
def compile_interpreter() -> Interpreter:
    """Compile the interpreter for the host processor, once per process."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    _emit_run_function(source := ir.Module())
    source.triple, source.data_layout = target.triple, str(target.target_data)
    module = binding.parse_assembly(str(source), binding.create_context())
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it would double the time to compile, and gain nothing
    passes = binding.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, target)
    return Interpreter(engine.get_function_address("run"), engine)
