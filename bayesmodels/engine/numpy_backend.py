"""Evaluate PyTensor graphs with NumPy, which is faster than compiling for a few hundred calls."""

from collections.abc import Callable

import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import SequentialGraphRewriter, in2out, node_rewriter

from bayesmodels.runtime.arrays import Array

NUMPY_MODE = Mode(linker="py", optimizer=None)


@node_rewriter([pt.second, pt.softplus])
def _vectorize_scalar_op(_graph: FunctionGraph, node: Apply) -> list[Variable]:
    """Replace `second` and `softplus`, which PyTensor evaluates in a Python loop over entries.

    `second(a, x)` is `x` broadcast against `a`, and so is `switch(a, x, x)`.
    """
    x = node.inputs[-1]
    if node.op == pt.second:
        return [pt.switch(node.inputs[0], x, x)]
    return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]


@node_rewriter([OpFromGraph])
def _inline_inner_graph(_graph: FunctionGraph, node: Apply) -> list[Variable]:
    """Inline an op such as `logsumexp`, whose inner graph PyTensor would compile to C."""
    return inline_ofg_node(node)


def create_numpy_function(
    inputs: list[Variable], outputs: list[Variable]
) -> Callable[..., list[Array]]:
    """Create a PyTensor function that needs no compilation."""
    mode = NUMPY_MODE.clone(
        optimizer=SequentialGraphRewriter(
            in2out(_inline_inner_graph, ignore_newtrees=False), in2out(_vectorize_scalar_op)
        )
    )
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore", trust_input=True)
