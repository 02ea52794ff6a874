"""Record vector instructions, and lay them out in memory as a program for the interpreter."""

import collections
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.engine.compiled.instructions import OPERAND_COUNT, Opcode
from bayesmodels.engine.compiled.interpreter import AddressSpace
from bayesmodels.runtime.arrays import Array

_WORD_SIZE = 8  # bytes


@dataclass(frozen=True, eq=False)
class Instruction:
    """An instruction and its output vector. If `opcode` is None, the vector is the position."""

    opcode: Opcode | None
    size: int
    length: int = 0
    operands: tuple[Span, ...] = ()


class Span(NamedTuple):
    """Contiguous entries, from `start`, of an instruction's output or of a constant's bytes."""

    source: Instruction | bytes
    start: int = 0


@dataclass(frozen=True, eq=False)
class View:
    """An array that depends on the position: the entries `index` of an instruction's output."""

    instruction: Instruction
    index: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return self.index.shape

    @functools.cached_property
    def stride(self) -> int | None:
        """The stride of the indices if it is 0 or 1, and otherwise None."""
        flat = self.index.ravel()
        if flat.size < 2:
            return 0 if flat.size else 1
        stride = int(flat[1] - flat[0])
        return stride if stride in (0, 1) and (flat[1:] - flat[:-1] == stride).all() else None


type Value = Array | View


def get_entries(value: Value) -> Array:
    """Return the array to rearrange: a constant's values or a view's indices."""
    return value.index if isinstance(value, View) else value


def replace_entries(value: Value, rearranged: Array) -> Value:
    """Return `value` with `rearranged` in place of `get_entries(value)`."""
    return (
        View(value.instruction, np.asarray(rearranged)) if isinstance(value, View) else rearranged
    )


def broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    """Broadcast `value` to `shape`, like `np.broadcast_to`."""
    if value.shape == shape:
        return value
    return replace_entries(value, np.broadcast_to(get_entries(value), shape))


def is_uniform(value: Value) -> bool:
    """Return whether `value` is one scalar, repeated."""
    if isinstance(value, View):
        return value.stride == 0
    return value.size == 1 or (value.size > 1 and bool((value == value.flat[0]).all()))


class Program(NamedTuple):
    """The interpreter's last argument, and the constants whose addresses it holds."""

    words: Array
    constants: list[bytes]


class ProgramBuilder:
    """Records instructions in execution order, with duplicate instructions and constants merged."""

    def __init__(self) -> None:
        self._instructions: dict[tuple[object, ...], Instruction] = {}
        self._constants: dict[bytes, bytes] = {}
        # Cached, because an index array may have millions of entries.
        self._range = functools.cache(np.arange)

    def create_view(self, instruction: Instruction, shape: tuple[int, ...]) -> View:
        """Return a view of an instruction's entire output."""
        return View(instruction, self._range(instruction.size).reshape(shape))

    def record(self, opcode: Opcode, size: int, *operands: Span, length: int = 0) -> Instruction:
        """Record an instruction, or return the identical one that is already recorded."""
        fields = opcode, size, length, operands
        return self._instructions.setdefault(fields, Instruction(*fields))

    def get_first_span(self, value: Value) -> Span:
        """Return the span that starts at the first entry of `value`."""
        if isinstance(value, View):
            return Span(value.instruction, int(value.index.flat[0]))
        return self.get_span(np.asarray(value.flat[0]))

    def get_span(self, value: Value) -> Span:
        """Return a span of all entries in C order, and emit a copy if they are not contiguous."""
        if not isinstance(value, View):
            numbers = np.asarray(value, dtype=float).tobytes()
            return Span(self._constants.setdefault(numbers, numbers))
        size = value.index.size
        if size == 0:
            return Span(b"")
        if size == 1 or value.stride == 1:
            return self.get_first_span(value)
        if value.stride == 0:
            return Span(self.record(Opcode.FILL, size, self.get_first_span(value)))
        return Span(
            self.record(Opcode.GATHER, size, Span(value.instruction), self.get_span(value.index))
        )

    def build_program(
        self,
        position: AddressSpace,
        outputs: Mapping[AddressSpace, list[Value]],
        *checks: Instruction,
    ) -> Program:
        """Build a program that reads the position from one argument and writes to the others."""
        one, locations = self.get_span(np.ones(1)), {}
        for space, values in outputs.items():
            sizes = [get_entries(value).size for value in values]
            starts = itertools.accumulate(sizes, initial=0)
            for value, size, start in zip(values, sizes, starts, strict=False):
                copy = Instruction(Opcode.SCALE, size, 0, (self.get_span(value), one))
                locations[copy] = space, _WORD_SIZE * start
        instructions, last_reader = _find_live_instructions(
            [*self._instructions.values(), *locations], {*locations, *checks}
        )
        scratch_size = _allocate_scratch(instructions, last_reader, locations)

        def get_location(source: Instruction | bytes, start: int = 0) -> tuple[int, int]:
            if isinstance(source, bytes):
                return AddressSpace.ABSOLUTE, np.frombuffer(source).ctypes.data + _WORD_SIZE * start
            space, offset = (position, 0) if source.opcode is None else locations[source]
            return space, offset + _WORD_SIZE * start

        words = [scratch_size, len(instructions)]
        for instruction in instructions:
            operands = [
                get_location(instruction),
                *itertools.starmap(get_location, instruction.operands),
            ]
            operands += [(AddressSpace.ABSOLUTE, 0)] * (OPERAND_COUNT - len(operands))
            words += [
                instruction.opcode or 0,
                instruction.size,
                instruction.length,
                *itertools.chain(*operands),
            ]
        return Program(np.array(words, dtype=np.int64), list(self._constants))


def _find_live_instructions(
    instructions: list[Instruction], roots: set[Instruction]
) -> tuple[list[Instruction], dict[Instruction | bytes, Instruction]]:
    """Return the instructions that `roots` depend on, and the last reader of each source."""
    live: list[Instruction] = []
    last_reader: dict[Instruction | bytes, Instruction] = {}
    for instruction in reversed(instructions):
        if instruction in roots or instruction in last_reader:
            live.append(instruction)
            for operand in instruction.operands:
                last_reader.setdefault(operand.source, instruction)
    return live[::-1], last_reader


def _allocate_scratch(
    instructions: list[Instruction],
    last_reader: dict[Instruction | bytes, Instruction],
    locations: dict[Instruction, tuple[AddressSpace, int]],
) -> int:
    """Add each output's location to `locations`, reusing dead buffers; return the word count."""
    free_buffers: dict[int, list[tuple[AddressSpace, int]]] = collections.defaultdict(list)
    word_count = 0
    for instruction in instructions:
        if instruction not in locations:
            if not free_buffers[instruction.size]:
                free_buffers[instruction.size].append(
                    (AddressSpace.SCRATCH, _WORD_SIZE * word_count)
                )
                word_count += instruction.size
            locations[instruction] = free_buffers[instruction.size].pop()
        for source in dict.fromkeys(operand.source for operand in instruction.operands):
            if (
                isinstance(source, Instruction)
                and source in locations
                and last_reader[source] is instruction
            ):
                free_buffers[source.size].append(locations[source])
    return word_count
