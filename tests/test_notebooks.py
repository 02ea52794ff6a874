"""The lecture notebooks run cleanly, and what their prose says is true of their results."""

import inspect
import json
import re
from pathlib import Path

import nbformat
import pytest
from pytest import approx

from tests import kernel
from tools.render_notebooks import PAGE_DIRECTORY, format_source

pytestmark = pytest.mark.slow

NOTEBOOK_DIRECTORY = Path(__file__).resolve().parents[1] / "examples" / "notebooks"
NAMES = sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("*.ipynb"))
PLOTTING_CALL = re.compile(r"\bplt\.(?!rc\b)|\.plot\b|\bbm\.plots\.[a-z]|\baz\.plot_")


def diff_densities(declaration, library_model, idata):
    """Return the range, over the draws, of the difference of two models' log densities."""
    import numpy as np
    from pymc.model.transform.conditioning import remove_value_transforms

    def compute_log_densities(model):
        untransformed = remove_value_transforms(model)
        logp = untransformed.compile_logp(mode="FAST_COMPILE")
        for draw in range(0, 1000, 25):
            point = idata["posterior"].to_dataset().isel(chain=0, draw=draw)
            for level in point.coords.get("level", ()):  # the notebook has a variable per column
                column = level.item().split("=")[0]
                column_probs = point["level_prob"].sel(level=point["level"].str.startswith(column))
                point[f"{column}_prob"] = ("category", column), column_probs.values
            yield logp({rv.name: point[rv.name].values for rv in untransformed.free_RVs})

    return np.ptp(
        np.subtract(
            list(compute_log_densities(declaration)), list(compute_log_densities(library_model))
        )
    )


ZERO = approx(0, abs=1e-8)
# An expression in the notebook's variables, and what the prose says of it.
CLAIMS = {
    "bayesian_learning": {
        "table['posterior']": approx([0, 0.4, 0.6]),
        "dice.posterior_['6 sides']": approx(0.73, abs=0.005),
        "game.prior_[['even', 'powers of 2 - {32}']] / game.prior_['all']": approx([5, 0.01]),
        "early.posterior_['powers of 4']": approx(0.36, abs=0.005),
        "game.posterior_['powers of 2']": approx(0.97, abs=0.005),
        "switch": 26,
        "answers['map']": [1, 0, 0, 0],
        "answers['bayes'][1]": approx(0.4, abs=0.1),
        "by_flipper.predict_proba({'flipper': [200]})[0, :2]": approx([0.5, 0.5], abs=0.1),
        "np.isinf(curve['log_score'][15])": [True, True, False, False],
        "curve['log_score'][30].nsmallest(2).index": ["mle", "map"],
        "np.ptp(curve['log_score'][240])": approx(0, abs=0.01),
        "X.groupby(species).corr()['bill'][:, 'flipper'] > 0.3": [True] * 3,
        "classifier.summary()['sd'].filter(regex='mean.*flipper').argmax()": 1,
        "nearby.posterior_[['interval 16-23']]": approx([0.09], abs=0.005),
        "nearby.predict_proba([15, 16, 23, 24], estimate='map')": [0, 1, 1, 0],
        "bm.NumberGame.textbook().fit([16, 23, 19, 20]).posterior_['all']": 1,
        "spam_filter.predict_proba(message, estimate='mle')[0, 0]": 1,
        "spam_filter.predict_proba(message)[0, 0]": approx(0.1152 / (0.1152 + 2.4 / 343)),
        "dice_after_seven.posterior_": [0, 0, 1],
        "list(leaders.values())": ["powers of 2", "powers of 2 - {32}"],
        "[model.predict_proba([56])[0] for model in games]": approx([0, 1], abs=0.01),
        "votes['island']": approx([3.7], abs=0.05),
        "diff_densities(game_declaration, early.to_pymc([16]), game_draws)": ZERO,
        "diff_densities(penguin_declaration, classifier.to_pymc(), penguin_draws)": ZERO,
    },
    "probabilistic_view": {
        "possible.sum()[-3:]": [4, 4, 4],
        "[coin.predictive(estimate=e).pmf(0) for e in estimates]": approx([0, 1 / 5, 2 / 7, 2 / 7]),
        "coin.predictive(10, estimate='mean').pmf(10)": approx(0.03, abs=0.005),
        "coin.predictive(10).pmf(10)": approx(0.125),
        "patient.posterior_['ill']": approx(90 / 585),
        "holds.all()": False,
        "average": approx(0.95, abs=0.005),
        "coverage.min()": [approx(0.95, abs=0.03), 0],
        "fits['MLE'] / fits['least squares']": approx([1] * 11),
        "fits['MAP'] / fits['ridge']": approx([1] * 11),
        "curve.predict(powers(x), estimate='mle') - y": approx([0] * 12, abs=1e-8),
        "[line.estimate('map')['coef'].item() > 2 for line in lines.values()]": [1, 0, 0],
        "weights['MAP'] - weights.iloc[:, 0]": approx([0] * 10, abs=1e-4),
        "(weights == 0).sum()": [4, 4, 0],
        "bm.decide(patient.posterior_.to_frame().T, loss)": ["scan"],
        "risks['empirical risk'].is_monotonic_decreasing": True,
        "risks['expected risk'].iloc[[0, -1]] > 1.3 * risks['expected risk'].min()": [True, True],
        "pair.predict_proba(today, estimate='mle')[0, 1]": approx(1 / 3),
        "counts.loc[('Sunny', 'Cool'), ('High', 'Strong')]": 0,
        "[no for no, _ in answers.values()]": approx([0.795, 0.69, 0.40], abs=0.005),
        "naive.feature_effects().eval('lower < 0 < upper').all()": True,
        "certainty[8] > 0.99": True,
        "is_right[is_sure].mean() < 0.95": True,
        "likelihoods": approx([0.5**5, 0.8**4 * 0.2]),
        "two_coins.posterior_['biased']": approx(0.72, abs=0.005),
        "all_alike['Beta(0.5, 0.5)']": approx(0.352, abs=0.03),
        "repr(learner.marginal('rate'))": "Beta(6, 3)",
        "[shop.best_hypothesis(), shop.posterior_.max()]": approx([1, 0.06], abs=0.005),
        "list(tails.values())": approx([0, 0.36], abs=0.005),
        "bm.decide(inbox, spam_loss)": ["keep", "keep", "delete"],
        "lamp.tail(3)": approx([0.89, 0.03, 0.89], abs=0.005),
        "list(runs.values())": approx([2 / 40, 2 / 41]),
        "retested.posterior_['ill']": approx(0.77, abs=0.005),
        "np.ptp(list(slopes.values())) < 0.2": True,
        "np.ptp([line.estimate('map')['coef'] for line in lines.values()]) > 3": True,
        "list(tennis.values())": approx([1, 0.63], abs=0.005),
        "diff_densities(coin_declaration, coin.to_pymc(), coin_draws)": ZERO,
        "diff_densities(patient_declaration, patient.to_pymc(), patient_draws)": ZERO,
        "diff_densities(ridge_declaration, curve.to_pymc(powers(x), y), curve_draws)": ZERO,
        "diff_densities(lasso_declaration, lasso.to_pymc(measured, progress), lasso_draws)": ZERO,
        "diff_densities(robust_declaration, robust.to_pymc(years, calls), robust_draws)": ZERO,
        "diff_densities(tennis_declaration, naive.to_pymc(), tennis_draws)": ZERO,
    },
    "regression": {
        "list(negative.values())": approx([0.5, 0], abs=0.05),
        "first.summary().loc['coef[Days]', ['mean', 'lower', 'upper']]": approx(
            [19, 9, 29], abs=0.5
        ),
        "'(1 | Subject)' in str(pooled.diagnose_fit(sleep))": True,
        "'(1 + Days | Subject)' in str(intercepts.diagnose_fit(sleep))": True,
        "slopes.summary()['mean'][['coef[Days]', 'group_sd[Days]']]": approx([10.5, 6], rel=0.06),
        "[model.summary()['mean']['sigma'] for model in (pooled, slopes)]": approx(
            [48, 26], abs=0.5
        ),
        "(forecasts['upper'] - forecasts['lower']).pct_change().iloc[1] > 1": True,
        "pd.Series(scores).is_monotonic_increasing": True,
        "'rows 56, 59, 7' in str(report)": True,
        "[exceeds['one line'], exceeds['intercepts and slopes']]": approx([0.98, 0.93], abs=0.007),
        "(changes['without'] / changes['all rows'])[['coef[Days]', 'sigma']]": approx(
            [1, 0.75], abs=0.05
        ),
        "own_slope['prob_positive']": approx([0.45], abs=0.05),
    },
}


def read_code_cells(name):
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def run_notebook(name):
    """Return each cell's source with its outputs, and the value of each claim."""
    sources = [cell.source for cell in read_code_cells(name)]
    values = ", ".join(f"np.asarray({claim}).tolist()" for claim in CLAIMS[name])
    report = f"import json, numpy as np; print(json.dumps([{values}]))"
    *outputs, _, reported = kernel.run_cells([*sources, inspect.getsource(diff_densities), report])
    actual = json.loads("".join(part.text for part in reported if part.get("name") == "stdout"))
    return list(zip(sources, outputs, strict=True)), dict(zip(CLAIMS[name], actual, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_the_notebook_is_stored_without_outputs(name):
    assert not any(cell.outputs or cell.execution_count for cell in read_code_cells(name))


@pytest.mark.parametrize("name", NAMES)
def test_the_notebooks_page_is_current_and_has_its_images(name):
    page = (PAGE_DIRECTORY / f"{name}.md").read_text(encoding="utf-8")
    for cell in nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4).cells:
        assert format_source(cell) in page, "Run tools/render_notebooks.py."
    images = [f"{name}/{path.name}" for path in (PAGE_DIRECTORY / name).iterdir()]
    assert sorted(re.findall(r"!\[.*\]\((.*)\)", page)) == sorted(images)


# One test for each notebook, so that parallel workers do not each run it.
@pytest.mark.parametrize("name", NAMES)
def test_the_notebook_runs_cleanly_and_its_prose_is_true(name):
    cells, actual = run_notebook(name)
    for source, outputs in cells:
        assert not [output.text for output in outputs if output.get("name") == "stderr"], source
        displayed = [output.get("data", {}) for output in outputs]
        image_count = sum("image/png" in data for data in displayed)
        assert image_count == bool(PLOTTING_CALL.search(source)), source
        texts = [data.get("text/plain", "") for data in displayed if "image/png" not in data]
        assert not [text for text in texts if re.match(r"\[?(<|Text\()", text)], source
        printed = "".join(output.get("text", "") for output in outputs)
        assert len(re.findall(r"Check passed|pass.*: +True", printed)) == source.count(".check(")
    assert actual == CLAIMS[name]
