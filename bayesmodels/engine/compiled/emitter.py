"""A builder of LLVM code for loops over arrays of float64."""

import contextlib
from collections.abc import Iterator

from llvmlite import ir

WORD, DOUBLE, POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()
_ZERO = WORD(0)


class Emitter(ir.IRBuilder):
    """An IR builder with helpers for loops, arrays of 8-byte entries and library calls."""

    @contextlib.contextmanager
    def emit_loop(self, count: ir.Value) -> Iterator[ir.Value]:
        """Emit `for index in range(count)` around the body of the `with` block."""
        entry_block = self.block
        test_block, body_block, exit_block = (self.append_basic_block() for _ in range(3))
        self.branch(test_block)
        self.position_at_end(test_block)
        index = self.phi(WORD)
        index.add_incoming(WORD(0), entry_block)
        self.cbranch(self.icmp_signed("<", index, count), body_block, exit_block)
        self.position_at_end(body_block)
        yield index
        index.add_incoming(self.add(index, WORD(1), flags=["nsw"]), self.block)
        self.branch(test_block)
        self.position_at_end(exit_block)

    def get_address(self, vector: ir.Value, index: ir.Value) -> ir.Value:
        """Emit the address of `vector[index]`."""
        return self.gep(vector, [index], inbounds=True, source_etype=WORD)

    def load_entry(
        self, vector: ir.Value, index: ir.Value = _ZERO, value_type: ir.Type = DOUBLE
    ) -> ir.Value:
        """Load `vector[index]` as `value_type`."""
        return self.load(self.get_address(vector, index), typ=value_type)

    def store_entry(self, vector: ir.Value, index: ir.Value, value: ir.Value) -> None:
        """Emit `vector[index] = value`."""
        self.store(value, self.get_address(vector, index))

    def increment_entry(
        self, vector: ir.Value, index: ir.Value, value: ir.Value, *flags: str
    ) -> None:
        """Emit `vector[index] += value`, with these fast-math flags."""
        self.store_entry(
            vector, index, self.fadd(self.load_entry(vector, index), value, flags=flags)
        )

    def call_library(
        self, name: str, *arguments: ir.Value, return_type: ir.Type = DOUBLE
    ) -> ir.Value:
        """Call an LLVM intrinsic or a function of the C library."""
        if name not in self.module.globals:
            ir.Function(
                self.module, ir.FunctionType(return_type, [a.type for a in arguments]), name
            )
        return self.call(self.module.globals[name], arguments)
