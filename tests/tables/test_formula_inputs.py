"""Formulas as R users type them, and over columns of every dtype, through the public API."""

import datetime
import random
import traceback

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesmodels as bm
from tests.samples import assert_same_model

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=60),
        "x": np.linspace(-1, 1, 60),
        "s": np.tile([1, 2, 3, 4, 5, 6], 10),
        "cyl": np.repeat([4, 6, 8], 20),
        "g": np.tile(["a", "b"], 30),
    }
)
CASE_CONTROL = pd.DataFrame(
    {"s": np.repeat(["case", "control"] * 2, [10, 30, 30, 10]), "x": np.repeat([0, 1], 40)}
)


def fit_linear(formula, frame=DATA):
    return bm.LinearRegression(formula=formula).fit(frame)


def get_mle(model):
    return model.estimate("mle")["coef"].to_numpy()


@pytest.mark.parametrize(
    ("response", "sign"),
    [
        ("relevel(s, ref='control')", 1),
        ("relevel(factor(s), 'control')", 1),
        ("C(s, Treatment('Control'))", 1),
        ("factor(s, levels=c('control', 'case'))", 1),
        ("C(s, reference='case')", -1),
        ("C(s)", -1),
        ("C(s == 'case', reference=True)", -1),
    ],
)
def test_the_response_sets_the_reference_class(response, sign, tmp_path):
    model = bm.LogisticRegression(formula=f"{response} ~ x").fit(CASE_CONTROL)
    assert get_mle(model) == pytest.approx(sign * np.log(9), abs=1e-4)
    chunked = bm.LogisticRegression(formula=model.formula)
    for start in range(0, 80, 10):  # each chunk holds one class
        chunked.partial_fit(CASE_CONTROL[start : start + 10])
    chunked.save(tmp_path / "model.bm")
    assert_same_model(bm.load(tmp_path / "model.bm"), model)


def test_predictions_follow_the_reordered_classes():
    formula = "relevel(s, ref='control') ~ x"
    for y in (None, CASE_CONTROL["s"]):
        model = bm.LogisticRegression(formula=formula).fit(CASE_CONTROL, y)
        assert model.classes_.tolist() == ["control", "case"]
        assert model.predict({"x": [0, 1]}).tolist() == ["control", "case"]
        assert model.predict_proba({"x": 1})[0] == pytest.approx([0.25, 0.75], abs=0.02)
        assert model.score(CASE_CONTROL) == 0.75


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ("relevel(s, ref='healthy')", "does not hold the reference level 'healthy'"),
        ("C(s, levels=['control', 'ill'])", "'case', which is not among"),
        ("k + f", "trials="),
        ("cbind(k, n - k)", "trials="),
        ("c(k, f)", "trials="),
        ("k | trials(n)", "trials="),
        ("p(k, n)", "trials="),
        ("k / n", "trials="),
    ],
)
def test_invalid_class_responses_name_the_cause(response, message):
    frame = CASE_CONTROL.assign(k=3, f=np.tile([7, 17], 40)).eval("n = k + f")
    with pytest.raises(ValueError, match=message):
        bm.LogisticRegression(formula=f"{response} ~ x").fit(frame)


def test_a_sum_is_a_valid_numeric_response():
    assert get_mle(fit_linear("y + x ~ x")) == pytest.approx(get_mle(fit_linear("y ~ x")) + 1)


@pytest.mark.parametrize(
    ("r_spelling", "equivalent"),
    [
        ("as.factor(cyl)", "C(cyl)"),
        ("relevel(factor(cyl), ref='6')", "C(cyl, reference=6)"),
        ("relevel(as.factor(cyl), '8')", "C(cyl, reference=8)"),
        ("factor(cyl, c(8, 6, 4))", "C(cyl, levels=[8, 6, 4])"),
        ("ns(x, knots=0.5)", "ns(x, knots=[0.5])"),
        ("bs(x, knots=0)", "bs(x, knots=[0])"),
        ("poly(x, 2, raw=T)", "x + I(x**2)"),
        ("I('b' == g)", "g"),
    ],
)
def test_r_spellings_give_the_same_coefficients(r_spelling, equivalent):
    actual, expected = (get_mle(fit_linear(f"y ~ {right}")) for right in (r_spelling, equivalent))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ C(s, contr.treatment(6))", r"C\(g, reference=6\)"),
        ("y ~ C(s, contr.treatment(6, base=2))", r"C\(g, reference=2\)"),
        ("y ~ relevel(factor(cyl), ref=2)", "position"),
        ("y ~ splines::ns(x, 3)", "without its package"),
        ("y ~ ns(x, 3, Boundary.knots=c(-1, 1))", "lower_bound"),
        ("y ~ bs(x, 5, intercept=TRUE)", "include_intercept"),
        ("y ~ ordered(cyl)", "levels="),
        ("y ~ log(s, base=2)", "log2"),
        ("y ~ I(s %% 2)", "R's operators"),
        ("y ~ x + offset(log(s))", "exposure="),
        ("y ~ I(s in [70, 80])", "'s' with 70, which no row holds"),
        ("y ~ I(s not in [1, 70])", "'s' with 70, which no row holds"),
        ("y ~ x * I(s == 70)", "'s' with 70, which no row holds"),
        ("y ~ I(-0.25 != x)", "'x' with -0.25, which no row holds"),
        ("y ~ x + (s + g]", "bracket ']'"),
        ("y ~ x + [s", "closing ']'"),
        ("y ~ 0", "no term and no intercept"),
        ("y ~ x - x - 1", "no term and no intercept"),
        ("y ~ bs(x, degree=0)", "degree=0"),
        ("y ~ scale(x, center=None)", "None is not a finite number"),
        ("y ~ poly(x, recurrence=2)", "no argument 'recurrence'"),
        ("y ~ C(g, levels=[])", "at least one"),
    ],
)
def test_invalid_formulas_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_linear(formula)


def test_mutated_formulas_fit_or_raise_the_librarys_value_error():
    generator = random.Random(0)
    tokens = [*"xsg.012+-*:/^|~()[]{},=>&!%'\"`\\#", "==", "C(", "I(", "bs(", "None", "df="]
    templates = ["y ~ x + ( s + g )", "y ~ C( g , ref= 'a' ) * x", "y ~ bs( x , df= 4 ) - 1"]
    fitted_count = 0
    for _ in range(1000):
        words = generator.choice(templates).split()
        index = generator.randrange(len(words))
        words[index : index + generator.randint(0, 2)] = generator.sample(tokens, 1)
        try:
            fit_linear(" ".join(words))
            fitted_count += 1
        except ValueError as error:
            assert traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise"), words
    assert fitted_count > 20


def test_a_compared_number_may_arrive_in_a_later_chunk():
    model = bm.LinearRegression(formula="y ~ I(cyl == 8)")
    model.partial_fit(DATA[:30]).partial_fit(DATA[30:])
    assert_same_model(model, fit_linear(model.formula))


def test_a_guard_against_an_absent_sentinel_is_accepted():
    guarded = fit_linear("y ~ where(x == -999, 0, x)")
    assert get_mle(guarded) == pytest.approx(get_mle(fit_linear("y ~ x")))


@pytest.mark.parametrize(
    "expression",
    ["p == 0.2", "p > 0.2", "p <= 1 / 5", "p * 3 >= 2.1", "-p < -0.2", "(p * 10) // 1"],
)
@pytest.mark.parametrize("dtype", ["float32", "Float32", "polars"])
def test_float32_steps_match_pandas(expression, dtype):
    p = pd.Series([0.1, 0.2, 0.7] * 20, dtype="float32")
    frame = DATA[["y"]].assign(p=p, expected=pd.eval(expression, engine="python"))
    frame = pl.from_pandas(frame) if dtype == "polars" else frame.astype({"p": dtype})
    actual, expected = (fit_linear(f"y ~ {x}", frame) for x in (f"I({expression})", "expected"))
    assert get_mle(actual) == pytest.approx(get_mle(expected))


def test_a_large_integer_is_compared_exactly():
    frame = DATA.assign(id=2**60 + DATA["s"])
    actual = fit_linear(f"y ~ I(id == {2**60 + 2})", frame)
    assert get_mle(actual) == pytest.approx(get_mle(fit_linear("y ~ I(s == 2)")))


DAYS = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(DATA["s"], unit="D"))


@pytest.mark.parametrize(
    "days",
    [DAYS, DAYS.dt.date, DAYS.dt.tz_localize("Asia/Tokyo"), DAYS.dt.to_period("D"), DAYS - DAYS[0]],
    ids=["timestamp", "date", "zoned", "period", "duration"],
)
def test_dates_are_levels_and_groups(days, tmp_path):
    frame = DATA.assign(day=days.where(DATA.index > 0))
    for kind, right in ((bm.LinearRegression, "C({})"), (bm.MultilevelRegression, "(1 | {})")):
        expected = kind(formula=f"y ~ x + {right.format('s')}").fit(DATA[1:])
        kind(formula=f"y ~ x + {right.format('day')}", missing="drop").fit(frame).save(
            tmp_path / "model.bm"
        )
        model = bm.load(tmp_path / "model.bm")
        np.testing.assert_allclose(model.predict(frame[1:]), expected.predict(DATA[1:]))
        np.testing.assert_allclose(model.effects(frame), expected.effects(DATA[1:]), atol=1e-9)
    assert frame["day"][1:].isin(model.labels_).all()
    with pytest.raises(ValueError, match=r"'day' holds dates.*C\(column\)"):
        fit_linear("y ~ day", frame[1:])


def test_a_date_level_matches_its_iso_text():
    model = fit_linear("y ~ C(day, reference='2024-03-04')", DATA.assign(day=DAYS))
    assert get_mle(model) == pytest.approx(get_mle(fit_linear("y ~ C(s, reference=3)")))
    days = ("2024-03-02", datetime.date(2024, 3, 2), DAYS[0])
    assert len({model.predict({"day": day}).item() for day in days}) == 1
