"""Translate a PyTensor graph and its data to programs for the interpreter.

Everything that does not depend on the position, including every shape and index, is computed once,
here. An op that only moves entries is therefore applied to their indices, and has no run-time cost.
"""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayesmodels.engine.compiled import array_ops
from bayesmodels.engine.compiled.arithmetic import ArithmeticBuilder
from bayesmodels.engine.compiled.array_ops import enumerate_entries, get_item, rearrange
from bayesmodels.engine.compiled.instructions import Opcode
from bayesmodels.engine.compiled.interpreter import AddressSpace
from bayesmodels.engine.compiled.program import (
    Instruction,
    Program,
    Value,
    View,
    broadcast,
    get_entries,
    replace_entries,
)
from bayesmodels.engine.compiled.scalar_ops import build_scalar_functions
from bayesmodels.engine.problem import COMPILE_LOCK, Problem
from bayesmodels.runtime.arrays import Array

_IDENTITY_OPS = (TypeCastingOp, basic.ScalarFromTensor, basic.TensorFromScalar)
_INDEXING_OPS = (
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, basic.Split, basic.ExtractDiag),
    *(Reshape, SpecifyShape, JoinDims, SplitDims),
    *(DimShuffle, basic.Alloc),
)
_UPDATE_OPS = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
_KNOWN_FLAGS: dict[type | tuple[type, ...], set[str]] = {
    Elemwise: {"scalar_op", "inplace_pattern"},
    CAReduce: {"scalar_op", "axis", "dtype", "acc_dtype", "upcast_discrete_output", "initial"},
    basic.Join: {"axis"},
    basic.MakeVector: {"dtype"},
    Blockwise: {"core_op", "signature"},
    CheckAndRaise: {"msg", "exc_type"},
    CumOp: {"axis", "mode"},
    Dot: set(),
    SolveTriangular: {"lower", "b_ndim"},
    _UPDATE_OPS: {
        "idx_list",
        "set_instead_of_inc",
        "ignore_duplicates",
        "inplace",
        "destroyhandler_tolerate_aliased",
    },
}
"""The flags that the lowering accounts for, in each op that it does not run by `Op.perform`."""


def _create_unsupported_error(description: object) -> NotImplementedError:
    return NotImplementedError(
        f"NUTS cannot run {description} on values that depend on the position. Declare the model "
        f"without it, or add it to {__package__}."
    )


def _validate_flags(op: Op) -> None:
    """Raise NotImplementedError if the op sets a flag that the lowering would ignore."""
    for op_type, known_flags in _KNOWN_FLAGS.items():
        if isinstance(op, op_type):
            for flag in set(getattr(op, "__props__", ())) - known_flags:
                if (value := getattr(op, flag)) is not None and value is not False:
                    raise _create_unsupported_error(f"{type(op).__name__} with {flag}={value!r}")


def _perform(node: Apply, inputs: list[Array], op: Op | None = None) -> list[Array]:
    """Run PyTensor's NumPy implementation of the node, or of `op` in its place."""
    op = op or node.op
    outputs: list[list[Array | None]] = [[None] for _ in node.outputs]
    if isinstance(op, Blockwise):  # which would otherwise compile its core op to C
        op.prepare_node(node, None, None, impl="py")
    arguments = [array.item() if array.dtype == object else array for array in inputs]  # None
    op.perform(node, copy.deepcopy(arguments) if op.destroy_map else arguments, outputs)
    return [np.asarray(output) for [output] in outputs]


class Lowering:
    """Emits the instructions that compute the requested variables of a graph."""

    def __init__(
        self, builder: ArithmeticBuilder, values_by_variable: dict[Variable, Value]
    ) -> None:
        self.builder, self._values_by_variable = builder, values_by_variable
        self._get_functions = functools.cache(functools.partial(build_scalar_functions, builder))

    def lower_variable(self, variable: Variable) -> Value:
        """Lower `variable` and its ancestors. Raise NotImplementedError for an unsupported op."""
        pending = [variable]
        while pending:
            if (current := pending[-1]) in self._values_by_variable:
                pending.pop()
            elif isinstance(current, Constant):
                self._values_by_variable[current] = np.asarray(current.data)
            elif missing := [
                operand
                for operand in current.owner.inputs
                if operand not in self._values_by_variable
            ]:
                pending += missing
            else:
                values = self._lower(
                    current.owner,
                    [self._values_by_variable[operand] for operand in current.owner.inputs],
                )
                for output, value in zip(current.owner.outputs, values, strict=True):
                    self._values_by_variable[output] = _normalize_constant(value, output)
        return self._values_by_variable[variable]

    def _lower(self, node: Apply, inputs: list[Value]) -> list[Value]:
        op = node.op
        is_variable = [isinstance(value, View) for value in inputs]
        if isinstance(op, OpFromGraph):
            inner = Lowering(self.builder, dict(zip(op.inner_inputs, inputs, strict=True)))
            return list(map(inner.lower_variable, op.inner_outputs))
        if _get_scalar_op_name(op) == "Second":
            return [broadcast(inputs[1], np.broadcast_shapes(*(value.shape for value in inputs)))]
        if not any(is_variable) or isinstance(op, Shape | Shape_i):
            return list(_perform(node, list(map(get_entries, inputs))))
        if isinstance(op, _INDEXING_OPS) and not any(is_variable[1:]):
            selections = _perform(node, list(map(get_entries, inputs)))
            return [replace_entries(inputs[0], index) for index in selections]
        _validate_flags(op)
        if isinstance(op, Blockwise):
            _validate_flags(op.core_op)
        if node.outputs[0].dtype != "float64" and any(map(_exceeds_float_precision, inputs)):
            raise _create_unsupported_error(f"{op} with an integer operand above 2**53")
        result = self._lower_any_dtype(node, inputs)
        if result is None and node.outputs[0].dtype == "float64":
            result = self._lower_float64(node, inputs)
        if result is None:
            raise _create_unsupported_error(f"{op} with output dtype {node.outputs[0].dtype}")
        return [result]

    def _lower_any_dtype(self, node: Apply, inputs: list[Value]) -> Value | None:
        """Lower an op that checks its own dtypes or only copies entries, else return None."""
        op, builder, name = node.op, self.builder, _get_scalar_op_name(node.op)
        input_dtype, dtype = node.inputs[0].dtype, node.outputs[0].dtype
        if isinstance(op, _IDENTITY_OPS) or (name == "Cast" and np.can_cast(input_dtype, dtype)):
            return inputs[0]
        if isinstance(op, Elemwise) and (function := self._get_functions(dtype).get(name)):
            return array_ops.apply_to_distinct(function, inputs)
        if isinstance(op, CAReduce) and np.can_cast(input_dtype, dtype):
            return self._lower_reduction(node, inputs[0])
        if isinstance(op, CheckAndRaise):
            return self._lower_assertion(node, *inputs)
        if isinstance(op, basic.Join):
            return array_ops.concatenate(builder, inputs, op.axis)
        if isinstance(op, basic.MakeVector):
            return array_ops.gather(builder, inputs, np.arange(len(inputs)))
        return None

    def _lower_float64(self, node: Apply, inputs: list[Any]) -> Value | None:
        """Lower an op whose output is float64, or return None if it is not supported."""
        op, builder = node.op.core_op if isinstance(node.op, Blockwise) else node.op, self.builder
        if isinstance(op, Dot):
            return builder.matmul(*inputs)
        if isinstance(op, SolveTriangular):
            if op.b_ndim == 2:
                return array_ops.solve_triangular(builder, *inputs, lower=op.lower)
            column = get_item(inputs[1], ..., None)
            return get_item(
                array_ops.solve_triangular(builder, inputs[0], column, lower=op.lower), ..., 0
            )
        if isinstance(node.op, CumOp):
            combine = {"add": builder.add, "mul": builder.multiply}[op.mode]
            return array_ops.accumulate(builder, combine, inputs[0], op.axis)
        if isinstance(node.op, _UPDATE_OPS) and not any(isinstance(i, View) for i in inputs[2:]):
            return self._lower_update(node, *inputs)
        return None

    def _lower_reduction(self, node: Apply, value: Value) -> Value | None:
        op, name, dtype = node.op, _get_scalar_op_name(node.op), node.outputs[0].dtype
        if op.acc_dtype not in (None, dtype):
            return None
        is_count = (node.inputs[0].dtype, dtype) == ("bool", "int64")
        if name == "Add" and (dtype == "float64" or is_count):
            return self.builder.sum(value, op.axis)
        function = self._get_functions(dtype).get(name)
        return None if function is None else self.builder.reduce(function, value, op.axis)

    def _lower_assertion(self, node: Apply, value: Value, *conditions: Value) -> Value:
        """Raise if a constant condition fails, and give NaN, a divergence, if another does."""
        _perform(node, [np.array(0), *(c for c in conditions if not isinstance(c, View))])
        for condition in conditions:
            value = self.builder.select(condition, value, np.array(np.nan))
        return value

    def _lower_update(self, node: Apply, array: Value, update: Value, *indices: Array) -> Value:
        """Lower `array[indices] = update`, or the corresponding increment."""
        op, builder = node.op, self.builder
        if op.set_instead_of_inc:
            [sources] = _perform(node, [*enumerate_entries([array, update]), *indices])
            return array_ops.gather(builder, [array, update], sources)
        [targets] = _perform(node, [*enumerate_entries([array]), *indices], _create_indexing_op(op))
        if getattr(op, "ignore_duplicates", False):  # the last update of each entry applies
            last_indices = targets.size - 1 - np.unique(targets.ravel()[::-1], return_index=True)[1]
            update = rearrange(broadcast(update, targets.shape), np.take, last_indices)
            targets = targets.take(last_indices)
        return builder.add(array, builder.scatter(update, targets, array.shape))


def _get_scalar_op_name(op: Op) -> str:
    return type(getattr(op, "scalar_op", None)).__name__


def _exceeds_float_precision(value: Value) -> bool:
    is_integer = not isinstance(value, View) and value.dtype.kind in "iu"
    return is_integer and bool((np.abs(get_entries(value).astype(float)) >= 2**53).any())


def _normalize_constant(value: Value, variable: Variable) -> Value:
    """Give a constant the dtype of its variable. An empty array is a constant too."""
    if isinstance(value, View) and value.index.size:
        return value
    return get_entries(value).astype(variable.dtype, copy=False)


def _create_indexing_op(update_op: Op) -> Op:
    """Create the op that selects the entries which `update_op` increments."""
    if isinstance(update_op, subtensor.IncSubtensor):
        return subtensor.Subtensor(update_op.idx_list)
    return subtensor.AdvancedSubtensor(update_op.idx_list)


class Programs(NamedTuple):
    """The two callbacks that nutpie needs for a problem.

    Attributes
    ----------
    density : Program
        Takes the addresses of a position, of its gradient and of its log density.
    variables : Program
        Takes an unused integer, and the addresses of a position and of its variables.
    size : int
        The length of a position.
    shapes : dict
        The shape of each variable, in the order in which they are concatenated.
    """

    density: Program
    variables: Program
    size: int
    shapes: dict[str, tuple[int, ...]]


def lower_problem(problem: Problem) -> Programs:
    """Lower the log density with its gradient, and the declaration's variables."""
    graph, position = problem.graph, View(Instruction(None, problem.size), np.arange(problem.size))
    data = dict(zip(graph.data, problem.arrays, strict=True))
    lowering = Lowering(builder := ArithmeticBuilder(), {graph.position: position, **data})
    with COMPILE_LOCK, np.errstate(all="ignore"):
        value, gradient = map(lowering.lower_variable, graph.sampled_density)
        variables = {
            name: lowering.lower_variable(variable) for name, variable in graph.variables.items()
        }
    check = builder.record(
        Opcode.REQUIRE_FINITE, 0, builder.get_span(builder.add(value, builder.sum(gradient)))
    )
    return Programs(
        builder.build_program(
            AddressSpace.FIRST,
            {AddressSpace.SECOND: [gradient], AddressSpace.THIRD: [value]},
            check,
        ),
        builder.build_program(AddressSpace.SECOND, {AddressSpace.THIRD: list(variables.values())}),
        problem.size,
        {name: variable.shape for name, variable in variables.items()},
    )
