import functools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
GALLERY = (EXAMPLES.parent / "docs" / "examples.md").read_text(encoding="utf-8")
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py"))


def get_figure_mtimes():
    return {path: path.stat().st_mtime_ns for path in EXAMPLES.glob("output/*.png")}


@functools.cache
def run_example(name):
    """Return the script's variables. It runs in this process, to share the compiled models."""
    before = get_figure_mtimes()
    variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert get_figure_mtimes() != before, "the example saved no figure"
    return variables


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_example_runs_and_is_listed(name):
    assert run_example(name)["__doc__"]
    assert f"`{name}.py`" in GALLERY


def test_the_gallery_shows_figures_that_the_examples_save():
    for name in SCRIPTS:
        run_example(name)
    referenced = set(re.findall(r"\(images/(.+?)\)", GALLERY))
    assert len(referenced) >= len(SCRIPTS)
    assert referenced <= {path.name for path in get_figure_mtimes()}


def test_the_quickstart_passes_its_three_checks():
    assert [report.passed for report in run_example("quickstart")["reports"].values()] == [True] * 3


def test_the_effect_of_sex_on_the_titanic_is_that_of_statsmodels():
    example = run_example("titanic_survival")
    rows = example["passengers"].assign(survived=lambda table: 1 * (table["survived"] == "yes"))
    reference_fit = smf.logit(example["model"].formula, rows).fit(disp=False)
    differences = reference_fit.predict(rows.assign(sex="male")) - reference_fit.predict(
        rows.assign(sex="female")
    )
    effect = example["model"].effects(rows, "sex").iloc[0]
    assert effect["mean"] == pytest.approx(differences.mean(), abs=effect["sd"] / 4)


def test_sleep_loss_slope_is_the_mean_of_per_subject_slopes():
    example = run_example("sleep_loss")
    people = example["measurements"].groupby("Subject")
    slopes = [stats.linregress(rows["nights"], rows["Reaction"]).slope for _, rows in people]
    mean = example["summary"].loc["coef[nights]", "mean"]
    assert mean == pytest.approx(np.mean(slopes), abs=stats.sem(slopes) / 10)
    known, new_subject = example["intervals"].eval("upper - lower")
    assert new_subject > 2 * known


def test_small_sample_intervals_undercover_for_map_but_not_for_bayes():
    example = run_example("small_sample_regression")
    for curve, size in [(example["curve"], 8), (example["wide_curve"], 20)]:
        table = curve.loc[size]
        tolerance = 2 * np.sqrt(0.95 * 0.05 / table.n_rows["bayes"])
        assert table.coverage["bayes"] == pytest.approx(0.95, abs=tolerance)
        assert table.coverage["map"] < 0.95 - 2 * tolerance


def test_map_and_bayes_scores_converge_with_sample_size():
    curve = run_example("small_sample_regression")["wide_curve"]
    differences = curve.difference.xs("map", level="estimate").abs()
    assert differences.is_monotonic_decreasing
    assert differences.iloc[-1] < 0.01 < 1 < differences.iloc[0]


def test_on_a_few_long_documents_full_bayes_beats_every_plug_in():
    curve = run_example("long_documents")["curve"]
    assert (curve.xs("mle", level="estimate").log_score == -np.inf).all()
    for estimate in ("map", "mean"):
        table = curve.xs(estimate, level="estimate")
        assert (table.difference < -2 * table.difference_se).all()


def test_on_many_short_documents_the_map_wins():
    row = run_example("long_documents")["full_comparison"].loc["map"]
    assert row.difference > 2 * row.difference_se


def test_minimizing_risk_lowers_the_cost():
    costs = run_example("text_with_costs")["costs"]
    assert (
        costs["minimum risk"] < costs["minimum risk, never reading"] < costs["most probable class"]
    )
    assert costs.idxmin() == "minimum risk, calibrated"


def test_free_care_is_used_more_and_costs_more():
    example = run_example("ab_decision")
    assert example["choices"] == {"any care": "free", "visits": "free", "dollars": "pays"}
    free, pays = (dollars for _, dollars in example["people"].groupby("coins")["meddol"])
    welch = stats.ttest_ind(pays, free, equal_var=False, alternative="greater")
    # Welch's test is overconfident where the smaller group is this skewed.
    assert 0.975 < example["tables"]["dollars"].prob_best["pays"] <= welch.pvalue


def test_partial_fit_and_dask_match_the_batch_fit():
    example = run_example("streaming_and_dask")
    for name in ("streamed", "partitioned"):
        np.testing.assert_allclose(example[name].summary(), example["batch"].summary(), rtol=1e-8)


def test_the_extended_model_matches_a_grid():
    example = run_example("extend_in_pymc")
    x, y, failed = example["X"].coldness, example["y"], example["failed"]
    b, w, sigma = np.meshgrid(*np.linspace([2.9, 1.5, 0.12], [3.9, 8, 0.9], 36).T)
    log_densities = (
        stats.norm.logpdf(b, 3, 2) + stats.norm.logpdf(w, 0, 10) + stats.t.logpdf(sigma, 4)
    )
    for coldness, life, has_failed in zip(x, y, failed, strict=True):
        log_densities += (stats.norm.logpdf if has_failed else stats.norm.logsf)(
            life, b + w * coldness, sigma
        )
    for name, values in {"intercept": b, "coef": w, "sigma": sigma}.items():
        draws = example["idata"].posterior[name]
        error = example["az"].mcse(example["idata"], var_names=name)[name].item()
        expected = np.average(values, weights=np.exp(log_densities - log_densities.max()))
        assert draws.mean().item() == pytest.approx(expected, abs=4 * error)


def test_each_model_of_the_seizures_follows_the_advice_and_predicts_better():
    variables = run_example("diagnose_and_decide")
    first, second, last = variables["reports"].values()
    assert "negative binomial" in first.table["advice"].iloc[0]
    assert "(1 | subject)" in second.table["advice"].iloc[0]
    assert last.passed
    assert variables["comparison"].index.tolist() == list(reversed(variables["models"]))
