"""Property tests: the compiled interpreter agrees with PyTensor on seeded random graphs."""

import numpy as np
import pytensor.tensor as pt
import pytest

from tests.engine.helpers import evaluate_compiled, evaluate_with_pytensor

POSITION_SIZE = 12
SHAPES = [(), (1,), (3,), (4,), (3, 1), (1, 4), (3, 3), (3, 4), (2, 3, 4), (2, 1, 3)]

# Each function is finite and well-conditioned on the operands, which are bounded by 3.
UNARY_FUNCTIONS = [
    *(pt.neg, pt.exp, pt.expm1, pt.sqr, pt.tanh, pt.sigmoid, pt.softplus),
    *(pt.erf, pt.erfc, lambda a: pt.erfcx(a / 2), lambda a: pt.erfcx(a + 12)),
    *(lambda a: a**3, lambda a: abs(a - 0.123), lambda a: a * pt.sign(a - 0.123)),
    *(lambda a: pt.log(a + 4), lambda a: pt.log1p(a / 4), lambda a: pt.sqrt(a + 4)),
    *(lambda a: pt.gammaln(a + 4), lambda a: pt.gammaln(a / 8 - 1.5)),
    *(lambda a: pt.log1mexp(a - 3.1), lambda a: pt.clip(a, -0.321, 0.456)),
]
BINARY_FUNCTIONS = [
    *(pt.add, pt.sub, pt.mul, pt.logaddexp, lambda a, b: a / (b + 4), lambda a, b: (a + 4) ** b),
    *(lambda a, b: pt.maximum(a, b + 0.123), lambda a, b: pt.minimum(a, b + 0.123)),
    lambda a, b: pt.switch((a > 0.123) | ~(b <= 0.321), a, -b),
    lambda a, b: a * ((a > 0.123) + (b > 0.321)) + b * ((a < 0.456) & (b >= -0.123)),
]


def choose(rng, options):
    return options[rng.integers(len(options))]


def draw_operand(rng, nodes, shape):
    """Draw a constant, or entries of an earlier node, in this shape."""
    if rng.random() < 0.25:  # 0, 1 and -1 trigger simplifications
        values = choose(rng, [0, 1, -1, 2, rng.uniform(-2, 2, shape)])
        return pt.as_tensor(np.full(shape, values, dtype=float))
    node, node_shape = choose(rng, nodes)
    if node_shape == shape:
        return node
    return node.ravel()[rng.integers(np.prod(node_shape, dtype=int), size=shape)]


def apply_unary(rng, nodes, node, shape):
    return choose(rng, UNARY_FUNCTIONS)(node)


def apply_binary(rng, nodes, node, shape):
    other_shape = tuple(choose(rng, [1, size, size]) for size in shape)[rng.integers(2) :]
    operands = [node, draw_operand(rng, nodes, other_shape)]
    return choose(rng, BINARY_FUNCTIONS)(*operands[:: choose(rng, [1, -1])])


def apply_reduction(rng, nodes, node, shape):
    axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.6)
    # The offsets break ties, at which the gradient of the maximum depends on rounding.
    function = choose(rng, [pt.sum, pt.mean, pt.max, pt.min, pt.logsumexp])
    return function(node + rng.uniform(size=shape), axis=axes, keepdims=bool(rng.integers(2)))


def apply_scan(rng, nodes, node, shape):
    function = choose(rng, [pt.cumsum, lambda a, axis: pt.cumprod(1 + a / 4, axis)])
    return function(node, axis=int(rng.integers(len(shape))))


def apply_indexing(rng, nodes, node, shape):
    permutation = rng.permutation(len(shape)).tolist()
    keys = [-1, np.s_[::-1], np.s_[::2], None, rng.integers(shape[permutation[0]], size=3)]
    return node.transpose(permutation)[choose(rng, keys)]


def apply_update(rng, nodes, node, shape):
    key = choose(rng, [0, np.s_[::2], rng.integers(shape[0], size=4)])
    update = draw_operand(rng, nodes, choose(rng, [(), np.empty(shape)[key].shape]))
    flags = choose(rng, [{}, {"set_instead_of_inc": True}, {"ignore_duplicates": True}])
    return pt.inc_subtensor(node[key], update, **flags)


def apply_join(rng, nodes, node, shape):
    parts = [draw_operand(rng, nodes, shape), node]
    return choose(rng, [pt.concatenate, pt.stack])(parts, axis=int(rng.integers(len(shape))))


def apply_matrix_product(rng, nodes, node, shape):
    size, batch_shape = shape[-1], choose(rng, [(), (1,), shape[:-2]])
    other_shape = choose(rng, [(size,), (*batch_shape, size, 1), (*batch_shape, size, 2)])
    return pt.matmul(node, draw_operand(rng, nodes, other_shape))


def apply_triangular_solve(rng, nodes, node, shape):
    matrix = draw_operand(rng, nodes, shape[-1:] * 2) / 4 + 2 * np.eye(shape[-1])
    return pt.linalg.solve_triangular(matrix, node, b_ndim=1, lower=bool(rng.integers(2)))


OPERATIONS = [
    *(apply_unary, apply_binary) * 3,
    *(apply_reduction, apply_scan, apply_indexing, apply_update, apply_join),
    *(apply_matrix_product, apply_triangular_solve),
]


def build_random_graph(rng, x, operation_count):
    """Return the result of each operation. Later operations use the results of earlier ones."""
    nodes, results = [(x, (POSITION_SIZE,))], []
    for _ in range(operation_count):
        node, shape = nodes[-1]
        if not shape or np.prod(shape) > 30 or rng.random() < 0.3:
            node = draw_operand(rng, nodes, shape := choose(rng, SHAPES[1:]))
        results.append(result := choose(rng, OPERATIONS)(rng, nodes, node, shape))
        [value] = evaluate_with_pytensor(x, [result], np.zeros(POSITION_SIZE))
        nodes.append((3 * pt.tanh(result / 3), value.shape))
    return results


@pytest.mark.parametrize("seed", range(25))
def test_random_graph_has_the_values_and_gradient_of_pytensor(seed):
    rng, x = np.random.default_rng(seed), pt.dvector("x")
    results = build_random_graph(rng, x, operation_count=6)
    total = pt.add(x.sum(), *(pt.sigmoid(result).sum() for result in results))
    outputs, position = [*results, pt.grad(total, x)], rng.uniform(-3, 3, POSITION_SIZE)
    expected = evaluate_with_pytensor(x, outputs, position)
    for actual, reference in zip(evaluate_compiled(x, outputs, position), expected, strict=True):
        assert np.isfinite(reference).all()
        np.testing.assert_allclose(actual, reference, rtol=1e-10, atol=1e-11, strict=True)
