"""Formulas as design matrices, against patsy's and against analytic answers."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest

from bayesmodels.tables import functions
from bayesmodels.tables.design import Design
from bayesmodels.tables.parsing import parse_formula
from bayesmodels.tables.table import Table

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=90),
        "x": rng.uniform(1, 9, 90),
        "z": rng.normal(size=90),
        "a": rng.choice(["p", "q", "r"], 90),
        "b": rng.choice(["u", "v"], 90),
        "k": rng.choice([4, 6, 8], 90),
    }
)


def create_design(text, frame=DATA, weights=None):
    table = Table.read(frame)
    return Design.from_table(
        table, formula=parse_formula(text, table.columns.names).learn(table, weights)
    )


def build_matrix(design, frame=DATA):
    columns = design.create_reader(Table.read(frame))(slice(0, len(frame)))
    return np.column_stack([np.ones((len(frame), int(design.intercept))), columns])


@pytest.mark.parametrize(
    "right_side",
    [
        *("a * b", "a:b", "0 + a:b", "0 + a + b", "a / b", "x:a", "x * a", "x + x:a", "1"),
        *("a * b * C(k)", "a + b:C(k)", "x:a:b + x", "0 + x:a + b", "a + a:x - 1"),
        *("(x + z + a) ** 2 - x:z", "C(a, Treatment('q')) * x", "C(k, levels=[8, 4, 6])"),
        *("center(x) * standardize(z)", "I(x**2) + np.log(x) + np.sqrt(x + 1) + I(x / z)"),
        *("bs(x, df=6)", "bs(x, knots=[3, 5], degree=2) * b", "bs(x, 4):bs(z, 3)"),
        *("0 + bs(x, df=5, include_intercept=True)", "0 + cr(x, df=4)"),
        "cr(x, df=4, constraints='center')",
    ],
)
def test_columns_match_patsy(right_side):
    actual, expected = (
        build_matrix(create_design(f"~ {right_side}")),
        np.asarray(patsy.dmatrix(right_side, DATA)),
    )
    assert actual.shape == expected.shape
    differences = np.abs(actual[:, :, None] - expected[:, None]).max(axis=0)
    assert (differences.min(axis=0) < 1e-12).all()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y ~ x:b + x + C(k, reference=6)", ["x", "k=4", "k=8", "x:b=v"]),
        ("y ~ 0 + b", ["b=u", "b=v"]),
        ("log(x) ~ . - a - k", ["y", "z", "b=v"]),
        ("y ~ poly(x, 2) + I(z^2)", ["poly(x, 2)[1]", "poly(x, 2)[2]", "I(z ** 2)"]),
        ("y ~ relevel(a, ref='R') + factor(k)", ["a=p", "a=q", "k=6", "k=8"]),
        ("y ~ C(a, contr.treatment(base='q'))", ["a=p", "a=r"]),
        ("y ~ cr(x, 3)", ["cr(x, 3)[2]", "cr(x, 3)[3]"]),
    ],
)
def test_feature_names(text, names):
    assert create_design(text).get_feature_names() == names


def test_features_record_their_term_and_columns():
    design = create_design("y ~ I(x / z) * C(k, Treatment(6))")
    assert design.features[-1] == (
        "I(x / z):k=8",
        "I(x / z):C(k, Treatment(6))",
        "I(x / z):k",
        ("x", "z", "k"),
        False,
    )
    assert design.features[1].is_indicator
    assert (design.get_column_levels("k"), design.get_column_levels("x")) == ([6, 4, 8], None)


def test_a_table_without_a_formula_equals_the_dot_formula():
    plain, dotted = Design.from_table(Table.read(DATA)), create_design("~ .")
    assert plain.features == dotted.features
    np.testing.assert_array_equal(build_matrix(plain), build_matrix(dotted))


@pytest.mark.parametrize(
    "name",
    ["unit price", "Petal.Length", "x", "yield", "µg", "it's (a)", "a:b", "2020", "a~b|c", "in"],
)
def test_any_name_works_in_backticks(name):
    frame = pd.DataFrame({name: [1.0, 2, 4], f"{name} 2": [3.0, 5, 6]})
    design = create_design(f"~ `{name}` + exp(`{name}` * `{name} 2`)", frame)
    assert design.get_feature_names()[0] == name
    np.testing.assert_allclose(
        build_matrix(design, frame)[:, 1:].T, [[1, 2, 4], np.exp([3, 10, 24])]
    )


@pytest.mark.parametrize("name", ["Petal.Length", "yield", "µg", "scale", "C"])
def test_valid_r_names_need_no_backticks(name):
    frame = pd.DataFrame({name: [1.0, 4, 9]})
    np.testing.assert_allclose(
        build_matrix(create_design(f"~ sqrt({name})", frame), frame)[:, 1], [1, 2, 3]
    )


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        ("I(x^2 + 1)", DATA.x**2 + 1),
        ("I(a == 'q')", DATA.a == "q"),
        ("I(a not in ['p', 'q'])", DATA.a == "r"),
        ("I((x > 3) & ~(b == 'u'))", (DATA.x > 3) & (DATA.b == "v")),
        ("I(k %in% c(4, 8))", DATA.k != 6),
        ("I(2 < x <= 5)", DATA.x.between(2, 5)),
        ("where(z > 0, log(z), 0)", np.log(DATA.z.where(DATA.z > 0, 1))),
        ("sin(2 * np.pi * x)", np.sin(2 * np.pi * DATA.x)),
        ("scale(log(x))", (np.log(DATA.x) - np.log(DATA.x).mean()) / np.log(DATA.x).std()),
        ("scale(x, center=5, scale=2)", (DATA.x - 5) / 2),
        ("C(x > 5)", DATA.x > 5),
        ("Q('x')", DATA.x),
    ],
)
def test_expressions(factor, expected):
    np.testing.assert_allclose(build_matrix(create_design(f"~ 0 + {factor}"))[:, -1], expected)


def test_small_integers_do_not_overflow():
    frame = pd.DataFrame({"n": np.array([100, 120], dtype="int8"), "a": ["p", "q"]})
    assert build_matrix(create_design("~ I(n**3)", frame), frame)[:, 1].tolist() == [1e6, 120**3]


def test_poly_matches_r():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4]})
    expected = np.array([[-3, -1, 1, 3] / np.sqrt(20), [0.5, -0.5, -0.5, 0.5]])  # contr.poly(4)
    np.testing.assert_allclose(
        build_matrix(create_design("~ 0 + poly(x, 2)", frame), frame).T, expected
    )


@pytest.mark.parametrize(
    ("right_side", "patsy_formula"),
    [
        ("ns(x, df=4)", f"0 + cr(x, knots={np.quantile(DATA.x, [0.25, 0.5, 0.75]).tolist()})"),
        ("cr(x, df=4) * b", "0 + cr(x, df=4):b"),
        ("a:b:C(k)", "0 + a:b:C(k)"),
    ],
)
def test_column_space_matches_patsy(right_side, patsy_formula):
    actual, expected = (
        build_matrix(create_design(f"~ {right_side}")),
        np.asarray(patsy.dmatrix(patsy_formula, DATA)),
    )
    ranks = [
        np.linalg.matrix_rank(m, tol=1e-9)
        for m in (actual, expected, np.hstack([actual, expected]))
    ]
    assert ranks == [actual.shape[1]] * 3


def test_learned_arguments_treat_weights_as_frequencies():
    counts, text = rng.integers(1, 4, 90), "~ scale(x) + poly(z, 3) + bs(y, df=6)"
    repeated = create_design(text, DATA.loc[DATA.index.repeat(counts)])
    np.testing.assert_allclose(
        build_matrix(create_design(text, DATA, counts)), build_matrix(repeated), atol=1e-12
    )


def test_tied_quantiles_still_give_a_spline_of_full_rank():
    frame = DATA.assign(x=np.maximum(DATA.x - 6, 0))
    assert np.linalg.matrix_rank(build_matrix(create_design("~ bs(x, df=6)", frame), frame)) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ log(x)**3", r"I\(log\(x\)\*\*3\)"),
        ("y ~ x * x", r"I\(x\*\*2\)"),
        ("y ~ x / 2", r"I\(\)"),
        ("y ~ 1 / x", r"I\(1 / x\)"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ . - typo", "removes typo"),
        ("y ~ x + y", "both sides"),
        ("y x", "has the form"),
        ("y ~", "has the form"),
        ("y ~ x +", "Cannot read"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ unit price", "backticks"),
        ("y ~ I(x - x.mean())", "x.mean is not among its functions"),
        ("y ~ np.mean(x)", "mean is not among its functions"),
        ("y ~ print(x)", "print is not among its functions"),
        ("y ~ I(x[0])", "only columns"),
        ("y ~ I((x + 1).real)", "Cannot read|only columns"),
        ("y ~ log(x, z)", "takes 1"),
        ("y ~ I(x > 1 & z < 2)", "parentheses"),
        ("y ~ I(2)", "reads no column"),
        ("y ~ C(a, Sum)", "reference"),
        ("y ~ C(a, levels=['p', 'q'])", "'r', which is not among"),
        ("y ~ C(a, reference='s')", "No fitted row has the reference"),
        ("y ~ bs(x, df=n)", "written out"),
        ("y ~ bs(x, df=2)", "at least 3"),
        ("y ~ bs(x, dof=4)", "dof"),
        ("y ~ bs(x, knots=[20])", "must rise"),
        ("y ~ poly(k, 3)", "4 distinct values"),
        ("y ~ scale(poly(x, 2))", "several columns"),
        ("y ~ log(a)", "'a' must hold numbers"),
        ("y ~ I(1 + log(z))", r"log\(z\) is undefined .* column 'z' is -"),
        ("y ~ I(log(z) > 0)", r"log\(z\) is undefined"),
        ("y ~ poly(x, 1000000000)", "limit"),
        ("y ~ " + " * ".join(f"I(x + {j})" for j in range(40)), "limit"),
        ("y ~ (1 | a) + (x | a)", "let the intercept vary by a"),
        ("y ~ (x | a:b) + (0 + x | b:a)", "let x vary by b:a"),
        ("y ~ (0 | a)", "Nothing varies"),
        ("y ~ (1 | 1)", "a column after its bar"),
        ("y ~ (1 | a | b)", r"one \| or"),
        ("y ~ (1 ||| a)", r"one \| or"),
        ("y ~ ((1 | a) | b)", r"one \| or"),
        ("y ~ (1 | a):(1 | b)", "only be added"),
        ("y ~ x * (1 | a)", "only be added"),
        ("y ~ x | a", "parentheses"),
    ],
)
def test_invalid_formulas_are_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        design = create_design(text)
        build_matrix(design), design.features


@pytest.mark.parametrize(
    ("term", "slopes", "intercept"),
    [
        ("(1 | a)", [], True),
        ("(1 + log(x)|a)", ["log(x)"], True),
        ("(x | a)", ["x"], True),
        ("(0 + x | a)", ["x"], False),
    ],
)
def test_a_group_term_is_extracted(term, slopes, intercept):
    formula = parse_formula(f"y ~ {term} + . - k", tuple(DATA))
    assert (formula.terms, formula.grouping_factors) == ((("x",), ("z",), ("b",)), ["a"])
    design = Design.from_table(Table.read(DATA), formula=formula.slopes[0])
    assert (design.get_feature_names(), design.intercept) == (slopes, intercept)
    assert build_matrix(design).shape == (90, len(slopes) + intercept)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1 | a) + (1|b)", ["a", "b"]),
        ("(1 | a/b/C(k))", ["a", "a:b", "a:b:C(k)"]),
        ("(1 | a:b) + (1 + x + z | b)", ["a:b", "x + z | b"]),
        ("(1 + x||a/b)", ["x || a", "x || a:b"]),
        ("(0 + I((x > 0) | (z > 0)) | a)", ["I((x > 0) | (z > 0)) | a"]),
    ],
)
def test_group_terms_expand_as_in_lme4(terms, expected):
    def format_term(term):
        slopes = " + ".join(":".join(factors) for factors in term.slopes.terms)
        bar = " | " if term.is_correlated else " || "
        return (slopes and slopes + bar) + ":".join(term.grouping)

    formula = parse_formula(f"y ~ x + {terms} + z", tuple(DATA))
    assert formula.terms == (("x",), ("z",))
    assert list(map(format_term, formula.group_terms)) == expected


@pytest.mark.parametrize("text", ["a ~ .^2", "b ~ a * .", "y ~ (. - a)^2", "y ~ 0 + (1 | a)"])
def test_a_formula_can_be_checked_without_a_table(text):
    assert parse_formula(text).response == text[0]


def test_a_design_pickles_after_use():
    design = create_design("~ bs(x, 4) + I((a == 'p') | (z > 0)) + center(z)")
    expected = build_matrix(design)
    np.testing.assert_array_equal(build_matrix(pickle.loads(pickle.dumps(design))), expected)


def test_the_docs_list_every_function():
    page = (Path(__file__).parents[2] / "docs/formulas.md").read_text()
    names = [*functions.ELEMENTWISE, *functions.TRANSFORMS, *functions.SYNONYMS]
    assert [name for name in names if not re.search(rf"`{name}[`(]", page)] == []
