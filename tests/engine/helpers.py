"""Run graphs on the compiled interpreter and on PyTensor's own NumPy backend."""

import ctypes

import numpy as np
import pymc as pm

from bayesmodels.engine.compiled import interpreter
from bayesmodels.engine.compiled.arithmetic import ArithmeticBuilder
from bayesmodels.engine.compiled.interpreter import AddressSpace
from bayesmodels.engine.compiled.lowering import Lowering
from bayesmodels.engine.compiled.program import Instruction, View, get_entries
from bayesmodels.engine.numpy_backend import create_numpy_function
from bayesmodels.engine.problem import Problem, Reparameterization


def run_program(program, *arrays):
    call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(interpreter.compile_interpreter().address)
    return call(0, *(array.ctypes.data for array in (*arrays, program.words)))


def evaluate_compiled(x, outputs, position):
    view = View(Instruction(None, position.size), np.arange(position.size))
    lowering, results = Lowering(ArithmeticBuilder(), {x: view}), []
    with np.errstate(all="ignore"):
        values = list(map(lowering.lower_variable, outputs))
    for value in values:
        results.append(result := np.full(get_entries(value).shape, 123.0))
        program = lowering.builder.build_program(AddressSpace.FIRST, {AddressSpace.THIRD: [value]})
        assert run_program(program, position, result, result) == 0
    return results


def evaluate_with_pytensor(x, outputs, position):
    with np.errstate(all="ignore"):
        results = create_numpy_function([x], outputs)(position)
    return [np.asarray(result, dtype=float) for result in results]


def create_problem(log_density):
    def declare(_):
        pm.Potential("density", log_density(pm.Flat("x", shape=2)).sum())

    return Problem(declare, lambda position, _: Reparameterization({"x": position}, 0.0), (), 2, 1)
