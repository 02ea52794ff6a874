"""The interpreter's programs against PyTensor's evaluation of the same graphs."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from pytensor.tensor.extra_ops import CumOp
from scipy import special

import bayesmodels as bm
from bayesmodels.engine import nuts
from bayesmodels.engine.compiled.arithmetic import ArithmeticBuilder
from bayesmodels.engine.compiled.lowering import Lowering, lower_problem
from bayesmodels.engine.compiled.program import Instruction, View
from bayesmodels.engine.declaration import ContinuousDeclaration
from tests.engine.helpers import (
    create_problem,
    evaluate_compiled,
    evaluate_with_pytensor,
    run_program,
)
from tests.samples import SAMPLES, Sample

RNG = np.random.default_rng(0)
MATRIX, INDICES = RNG.normal(size=(37, 12)), RNG.integers(12, size=30)
MODELS = SAMPLES | {
    "laplace noise": Sample(bm.RobustRegression(noise="laplace"), MATRIX[:, 1:], MATRIX[:, 0]),
    "no intercept": Sample(bm.LinearRegression(fit_intercept=False), MATRIX[:, 1:], MATRIX[:, 0]),
    "one column": Sample(bm.LinearRegression(), MATRIX[:, 1:2], MATRIX[:, 0]),
    "no columns": Sample(bm.LinearRegression(formula="~ 1"), SAMPLES["ridge"].X, MATRIX[:, 0]),
    "wide": Sample(bm.LinearRegression(), RNG.normal(size=(36, 50)), MATRIX[:, 0]),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_matches_pytensor(name):
    declaration = MODELS[name].fit()._declaration
    if not isinstance(declaration, ContinuousDeclaration):
        assert name in ("finite", "number game")
        return
    problem = declaration.build_problems(for_mode=False)[0]
    programs = lower_problem(problem)
    for position in np.random.default_rng(0).normal(size=(4, problem.size)) * np.c_[[0, 1, 1, 3]]:
        expected, expected_gradient = problem.compute_density(position, jacobian=True)
        value, gradient = np.empty(1), np.empty(problem.size)
        assert run_program(programs.density, position, gradient, value) == 0
        assert value[0] == pytest.approx(expected, rel=1e-12, abs=1e-10)
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-9, atol=1e-9)

        variables = problem.evaluate_variables(position)[1]
        assert programs.shapes == {name: array.shape for name, array in variables.items()}
        flat = np.empty_like(
            joined := np.concatenate([array.ravel() for array in variables.values()])
        )
        assert run_program(programs.variables, value, position, flat) == 0
        np.testing.assert_allclose(flat, joined, rtol=1e-11, atol=1e-13)


def get_square_matrix(x):
    return x[:9].reshape((3, 3))


GRAPHS = {
    "arithmetic": lambda x: -(x - 2) * x[0] / (3 - x[::-1]) + 1 / x - x / x[1] + pt.reciprocal(x),
    "powers": lambda x: x**2 + x**3 + abs(x) ** 0.3 + pt.sqrt(pt.sqr(x)) + 2.0**x,
    "special functions": lambda x: (
        pt.tanh(x) + pt.expm1(x) + pt.log1mexp(-abs(x)) + pt.gammaln(pt.exp(x))
    ),
    "both signs": lambda x: pt.softplus(-x)[::2] + pt.sigmoid((-x)[1::2]) * pt.sigmoid(x[1::2]),
    "maximum and minimum": lambda x: pt.maximum(x, x[3]) * pt.minimum(x, 0.2) * pt.sign(x),
    "logic": lambda x: pt.switch(((x >= x[2]) & ~(x > 1)) | pt.eq(x, x[5]), x, x[0] * (x <= 0)),
    "more logic": lambda x: x * pt.neq(x, x[1]).astype("float64") + pt.isnan(x) + pt.isinf(x),
    "known conditions": lambda x: pt.switch(np.ones(12), x[0], x) + pt.switch(MATRIX[0] > 0, x, 1),
    "constant selected": lambda x: x * pt.log(pt.switch(np.ones(12), 3, x)),
    "broadcasting": lambda x: x[:4, None] * x[None, 7:] + pt.full((2, 4, 5), x[0]),
    "sums": lambda x: (cube := x.reshape((2, 3, 2))).sum((0, 2)) * cube.sum() + cube.sum(1)[0, 1],
    "reductions": lambda x: (
        x.max() * x[:7].min() + get_square_matrix(x).max(0) + (x > -9).all() * x[0]
    ),
    "tall matrix": lambda x: pt.dot(MATRIX, x),
    "wide matrix": lambda x: pt.dot(x, MATRIX[:5].T) + pt.dot(x, x),
    "matrices": lambda x: get_square_matrix(x) @ get_square_matrix(x[3:]).T @ MATRIX[:3, :2],
    "stacks": lambda x: pt.matmul(MATRIX[:4, :9].reshape(4, 3, 3), x.reshape((4, 3, 1))),
    "stacks by one": lambda x: pt.matmul(MATRIX[:4, :9].reshape(4, 3, 3), x[:3, None]),
    "indexing": lambda x: (
        x[INDICES] * get_square_matrix(x)[INDICES % 3, INDICES % 2] + x[MATRIX[0] > 0].sum()
    ),
    "increment": lambda x: x[INDICES].inc(x[INDICES[::-1]] ** 2)[2:5].inc(x[0])[1:3].inc(4.0),
    "assignment": lambda x: pt.ones(20)[3:15].set(x)[[1, 4]].set(x[:2] ** 2)[5].set(2.0),
    "joining": lambda x: pt.concatenate(
        [get_square_matrix(x), MATRIX[:3, :2], pt.exp(x[:3, None])], axis=1
    ),
    "stacking": lambda x: pt.stack([x[0], 2.0, x[1] * x[2]]) * pt.diagonal(get_square_matrix(x)),
    "cumulative": lambda x: x.cumsum()[:9] * get_square_matrix(x).cumprod(1).cumsum(0).ravel(),
    "error functions": lambda x: pt.erf(x) + pt.erfc(x) * pt.erfcx(x),
    "clip": lambda x: pt.clip(x, -0.5, abs(x[0])) + pt.clip(x, 0.3, x[::-1]),
    "partly specified shape": lambda x: pt.specify_shape(x.reshape((3, -1)), (None, 4)),
    "empty reductions": lambda x: x * (x[:0] > 0).all() + pt.logsumexp(x[:0]).exp(),
    "empty arrays": lambda x: pt.concatenate([pt.exp(x[:0]), x]) + (x[:0] * x[1]).sum(),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_op_and_its_gradient_match_pytensor(name):
    x, position = pt.dvector(), np.random.default_rng(1).normal(size=12)
    result = GRAPHS[name](x)
    outputs = [result, pt.grad(pt.exp(result / 50).sum(), x)]
    expected = evaluate_with_pytensor(x, outputs, position)
    for actual, reference in zip(evaluate_compiled(x, outputs, position), expected, strict=True):
        assert np.isfinite(reference).all()
        np.testing.assert_allclose(actual, reference, rtol=1e-11, atol=1e-14, strict=True)


@pytest.mark.parametrize(
    ("function", "reference", "signs", "tolerance"),
    [
        (pt.exp, np.exp, (-1, 1), 5e-324),
        (pt.log, np.log, (-1, 1), 0),
        (pt.log1p, np.log1p, (-1, 1), 0),
        (pt.softplus, lambda x: np.logaddexp(0, x), (-1, 1), 0),
        (pt.sigmoid, special.expit, (-1, 1), 1e-307),
        (pt.tanh, np.tanh, (-1, 1), 0),
        (pt.sign, np.sign, (-1, 1), 0),
        (pt.erf, special.erf, (-1, 1), 0),
        (pt.psi, special.digamma, (1,), 2e-15),
    ],
)
def test_functions_are_accurate_over_the_full_range(function, reference, signs, tolerance):
    magnitudes = [
        *np.logspace(-300, 300, 601),
        *np.linspace(0.01, 40, 999),
        1 - 1e-15,
        np.inf,
        np.nan,
    ]
    x, position = pt.dvector(), np.outer(signs, magnitudes).ravel()
    [actual] = evaluate_compiled(x, [function(x)], position)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, reference(position), rtol=2e-15, atol=tolerance)


@pytest.mark.parametrize(("function", "reference"), [(pt.exp, np.exp), (pt.log, np.log)])
def test_exp_and_log_at_the_ends_of_their_ranges(function, reference):
    near_one = 1 + np.outer((-1, 1), np.logspace(-16, -1, 99)).ravel()
    extremes = [0, 5e-324, 1e-310, 2.0**-1022, np.finfo(float).max]
    position = np.hstack(
        [np.linspace(-750, -700, 999), np.linspace(700, 712, 999), near_one, extremes]
    )
    x = pt.dvector()
    [actual] = evaluate_compiled(x, [function(x)], position)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, reference(position), rtol=5e-16, atol=5e-324)


@pytest.mark.parametrize(("first", "fails"), [(1.0, False), (-1.0, True), (0.0, True)])
def test_a_density_or_gradient_that_is_not_finite_is_a_divergence(first, fails):
    program = lower_problem(create_problem(pt.sqrt)).density
    assert (run_program(program, np.array([first, 1.0]), np.empty(2), np.empty(1)) > 0) == fails


def test_unsupported_op_raises_unless_its_inputs_are_constant():
    with pytest.raises(NotImplementedError, match=r"Sin.*depend on the position"):
        lower_problem(create_problem(pt.sin))
    assert lower_problem(create_problem(lambda x: x * pt.sin(MATRIX[0, :2]).cumsum())).shapes == {
        "x": (2,)
    }


@pytest.mark.parametrize(
    ("function", "reference"),
    [(pt.erfc, special.erfc), (pt.erfcx, special.erfcx), (pt.psi, special.digamma)],
)
def test_special_functions_match_scipy_for_both_signs(function, reference):
    magnitudes = [*np.logspace(-300, 300, 601), *np.linspace(0.01, 40, 999), *range(1, 30), np.inf]
    x, position = pt.dvector(), np.append(np.outer((-1, 1), magnitudes), [0, np.nan])
    [actual] = evaluate_compiled(x, [function(x)], position)
    # exp(x**2) has a relative error of x**2 eps, and SciPy's digamma one of eps / (distance to a
    # pole), which is up to 1e-12 on this grid.
    tolerance = 1e-13 if function is pt.psi else 1e-300
    np.testing.assert_allclose(actual, reference(position), rtol=1e-12, atol=tolerance)


@pytest.mark.parametrize("is_lower", [True, False])
@pytest.mark.parametrize(
    ("matrix_shape", "shape", "b_ndim"),
    [((3, 3), (3,), 1), ((3, 3), (3, 2), 2), ((3, 3), (4, 3), 1), ((2, 2, 2), (3, 1, 2, 2), 2)],
)
def test_triangular_solve_and_its_gradient(is_lower, matrix_shape, shape, b_ndim):
    x, position = pt.dvector(), np.random.default_rng(2).uniform(0.5, 2, size=24)
    matrix, right_side = x[: np.prod(matrix_shape)], x[-np.prod(shape) :]
    solution = pt.linalg.solve_triangular(
        matrix.reshape(matrix_shape),
        right_side.reshape(shape),
        lower=is_lower,
        b_ndim=b_ndim,
    )
    outputs = [solution, pt.grad(pt.sqr(solution).sum(), x)]
    expected = evaluate_with_pytensor(x, outputs, position)
    for result, reference in zip(evaluate_compiled(x, outputs, position), expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-11, atol=1e-12, strict=True)


DTYPE_AND_FLAG_GRAPHS = {
    "ignore_duplicates": lambda x: pt.inc_subtensor(
        x[INDICES], x[INDICES % 5], ignore_duplicates=True
    ),
    "bool + bool": lambda x: (x > 0) + (x > -1),
    "bool * bool": lambda x: (x > 0) * (x < 1),
    "count": lambda x: (x > 0).sum(),
    "joined booleans": lambda x: pt.concatenate([x > 0, x[:5] < 0]),
    "stacked booleans": lambda x: pt.stack([x[0] > 0, x[1] > 0, x[2] < 0, x[3] < 0]),
}


@pytest.mark.parametrize("name", DTYPE_AND_FLAG_GRAPHS)
def test_dtypes_and_flags_give_the_value_of_pytensor(name):
    x, position = pt.dvector(), np.random.default_rng(1).normal(size=12)
    outputs = [DTYPE_AND_FLAG_GRAPHS[name](x)]
    expected = evaluate_with_pytensor(x, outputs, position)
    np.testing.assert_array_equal(evaluate_compiled(x, outputs, position), expected)


UNSUPPORTED_GRAPHS = {
    "integer and": lambda x: pt.switch(x > 0, 5, 2) & 3,
    "integer or": lambda x: pt.switch(x > 0, 5, 2) | 3,
    "integer invert": lambda x: ~pt.switch(x > 0, 5, 2),
    "int8 overflow": lambda x: pt.switch(x > 0, 100, 0) * 2,
    "float32 rounding": lambda x: pt.exp((x > 0).astype("float32")),
    "float32 accumulator": lambda x: x.sum(dtype="float32"),
    "narrowing cast": lambda x: x.astype("int64"),
    "boolean cumsum": lambda x: (x > 0).cumsum(),
    "boolean product of matrices": lambda x: (
        (get_square_matrix(x) > 0) @ (get_square_matrix(x) < 1)
    ),
    "integer above 2**53": lambda x: pt.eq(pt.switch(x > 0, 2**60, 0), 2**60 + 1),
}


@pytest.mark.parametrize("name", UNSUPPORTED_GRAPHS)
def test_arithmetic_that_differs_in_float64_is_not_implemented(name):
    x = pt.dvector()
    with pytest.raises(NotImplementedError, match="depend on the position"):
        evaluate_compiled(x, [UNSUPPORTED_GRAPHS[name](x)], np.ones(12))


def test_unknown_flag_is_named_in_the_error():
    class ReversibleCumOp(CumOp):
        __props__ = (*CumOp.__props__, "reverse")
        reverse = True

    x = pt.dvector()
    solution = pt.linalg.solve_triangular(get_square_matrix(x), x[:3], unit_diagonal=True)
    with pytest.raises(NotImplementedError, match="SolveTriangular with unit_diagonal=True"):
        evaluate_compiled(x, [solution], np.ones(9))
    with pytest.raises(NotImplementedError, match="ReversibleCumOp with reverse=True"):
        evaluate_compiled(x, [ReversibleCumOp(axis=0)(x)], np.ones(3))


def test_failed_assertion_raises_if_constant_and_diverges_otherwise():
    with pytest.raises(AssertionError, match="too short"):
        x = pt.dvector()
        evaluate_compiled(x, [Assert("too short")(x, x.size > 5)], np.ones(2))
    program = lower_problem(create_problem(lambda x: Assert()(x, x[0] > 0))).density
    assert run_program(program, np.ones(2), np.empty(2), np.empty(1)) == 0
    assert run_program(program, -np.ones(2), np.empty(2), np.empty(1)) > 0


@pytest.mark.parametrize("program_name", ["density", "variables"])
def test_failed_allocation_raises_memory_error(monkeypatch, program_name):
    problem = create_problem(lambda x: -(x**2))
    programs = lower_problem(problem)
    getattr(programs, program_name).words[0] = 2**59  # scratch words: beyond any address space
    monkeypatch.setattr(nuts, "lower_problem", lambda _: programs)
    with pytest.raises(MemoryError, match="scratch memory"):
        nuts.sample([problem], 10, 1, np.random.default_rng(0), progressbar=False)


def test_a_function_of_repeated_operands_is_evaluated_once_for_each_combination():
    x, counts, groups = pt.dvector(), np.arange(600) % 7, np.arange(600) % 2
    output, position = pt.gammaln(counts + x[groups])[:, None] * x[1], np.array([0.3, 2.5])
    [actual] = evaluate_compiled(x, [output], position)
    expected = special.gammaln(counts + position[groups])[:, None] * position[1]
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    lowering = Lowering(ArithmeticBuilder(), {x: View(Instruction(None, 2), np.arange(2))})
    assert lowering.lower_variable(output).instruction.size == 14
