"""ArviZ's workflow runs on the result of `attach_data` as it comes, for every model."""

import functools

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import EXACT, N_ROWS, SAMPLES

DRAWS, CHAINS = 1000, 2
LABELS = np.array(["$10_$20", "é/ü"])


def build_table(*columns, row_count=40):
    rng = np.random.default_rng(0)
    y = LABELS[np.arange(row_count) % 2]
    shift = y == LABELS[0]
    cells = {
        "chain": rng.normal(shift, 1.5),
        "draw": rng.random(row_count) < 0.3 + 0.3 * shift,
        "sample": rng.poisson(1 + shift),
        "group": np.where(rng.random(row_count) < 0.3 + 0.3 * shift, "_a/b", "Ω"),
        "row": rng.poisson(2, row_count),
    }
    return pd.DataFrame(cells)[list(columns)], y


def build_regression_rows():
    X, _ = build_table("chain", "sample")
    return X, X["chain"] + np.random.default_rng(1).normal(size=len(X))


def build_count_rows():
    X, _ = build_table("draw", "group", "sample", row_count=N_ROWS)
    return X[["draw", "group"]], X["sample"]


def build_outcomes(groups):
    flips = np.random.default_rng(0).random(60) < 0.4
    return (flips, LABELS[np.arange(60) % 2]) if groups else (flips,)


# Importance sampling needs many distinct draws, and a posterior that no single row truncates.
DICE = pd.DataFrame(np.random.default_rng(0).dirichlet([9, 9, 9], 500), columns=[*LABELS, "_c"])
SETS = {upper_bound: range(1, upper_bound + 1) for upper_bound in range(100, 301)}
# In place of these samples: default priors, and names that could clash with ArviZ's own.
EDGE_CASES = {
    "coin": (bm.BetaBernoulli(2, 2), build_outcomes(False), "binary"),
    "poisson": (bm.CountRegression("poisson"), build_count_rows(), "counts"),
    "coins": (bm.BetaBernoulli(2, 2), build_outcomes(True), "binary"),
    "hierarchical": (bm.HierarchicalBetaBernoulli(), build_outcomes(True), "binary"),
    "regression": (bm.LinearRegression(), build_regression_rows(), "continuous"),
    "lasso": (bm.LassoRegression(random_state=0), build_regression_rows(), "continuous"),
    "robust": (bm.RobustRegression(random_state=0), build_regression_rows(), "continuous"),
    "mixed": (bm.NaiveBayes(2), build_table("chain", "draw", "group"), "binary"),
    "categorical": (
        bm.CategoricalNB(2),
        (build_table("group")[0], np.arange(40) % 3),
        "categorical",
    ),
    "bernoulli": (bm.BernoulliNB(2), build_table("draw"), "binary"),
    "multinomial": (bm.MultinomialNB(2), build_table("sample", "row"), "binary"),
    "gaussian": (bm.GaussianNB(), build_table("chain"), "binary"),
    "finite": (
        bm.FiniteHypotheses(DICE, np.linspace(1, 2, 500)),
        (np.resize(DICE.columns, 12),),
        "categorical",
    ),
    "number game": (
        bm.NumberGame(SETS, 300, prior={upper_bound: 1 / upper_bound for upper_bound in SETS}),
        ([16, 9, 3],),
        "counts",
    ),
}
CASES = {
    name: EDGE_CASES.get(name, (clone(sample.model), sample.get_data(), sample.outcome))
    for name, sample in SAMPLES.items()
    if name != "ridge"  # its fixed sigma has no draws to test
}
DISCRETE = ("finite", "number game")
SAMPLED = ("lasso", "robust")
every_model = pytest.mark.parametrize("name", CASES)


@functools.cache
def fit_and_sample(name):
    model, rows, _ = CASES[name]
    # The concentration's ESS is half the draw count, which leaves R-hat noisy near 1.01.
    draws = 2 * DRAWS if name == "hierarchical" else DRAWS
    keywords = SAMPLES[name].keywords
    idata = model.fit(*rows, **keywords).sample(draws, chains=CHAINS, random_seed=0)
    return model, rows, model.attach_data(idata, *rows, **keywords)


@pytest.fixture(autouse=True)
def disable_mathtext():
    """ArviZ's own plots read a label with two dollar signs as mathematics."""
    with matplotlib.rc_context({"text.parse_math": False}):
        yield


@every_model
def test_the_summary_has_the_models_parameters(name):
    model, _, idata = fit_and_sample(name)
    summary = az.summary(idata, model.layout_.unknowns, round_to="none")
    if name in DISCRETE:
        expected = model.posterior_.to_numpy() @ np.arange(model.posterior_.size)
    else:
        expected = model.summary().loc[summary.index, "mean"]
    # A sampled model's own means carry Monte Carlo error too.
    assert (np.abs(summary["mean"] - expected) < 6 * summary["mcse_mean"]).all()


@every_model
def test_prior_sensitivity(name):
    model, _, idata = fit_and_sample(name)
    table = az.psense_summary(idata, var_names=model.layout_.unknowns)
    assert np.isfinite(table[["prior", "likelihood"]].astype(float)).all(axis=None)


def test_a_uniform_prior_has_no_sensitivity():
    model = bm.BetaBernoulli().fit(*build_outcomes(True))
    table = az.psense_summary(model.attach_data(model.sample(method="exact", random_seed=0)))
    assert (table["prior"].astype(float) < 1e-6).all()


def test_loo_works_with_two_hypotheses():
    coins = {"fair": {"heads": 0.5, "tails": 0.5}, "bent": {"heads": 0.7, "tails": 0.3}}
    model = bm.FiniteHypotheses(coins).fit(["heads", "tails", "heads"])
    idata = model.attach_data(model.sample(method="exact", random_seed=0))
    weights = np.exp(-idata.log_likelihood["example"])
    error = az.mcse((weights / weights.mean(("chain", "draw"))).sum("row").to_numpy())
    assert abs(az.loo(idata).elpd - model.loo().elpd) < 4 * error


def test_classes_are_selected_by_label():
    model, _, idata = fit_and_sample("gaussian")
    for values, name in ((idata.posterior, "category"), (model.estimate("map"), "label")):
        assert values["class_prob"].sel({name: "é/ü"}).equals(values["class_prob"][..., 1])


def test_a_difference_between_labels_joins_the_summary():
    idata = bm.BetaBernoulli().fit([0, 1, 1, 0], list("ABAB")).sample(method="exact", random_seed=0)
    rate = idata.posterior["rate"]
    idata.posterior["lift"] = rate.sel(category="B") - rate.sel(category="A")
    assert list(az.summary(idata).index) == ["rate[A]", "rate[B]", "lift"]


@pytest.mark.parametrize("name", [name for name in CASES if name in EXACT])
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # varying slopes have k near 0.65
def test_exact_loo_agrees_with_importance_sampling_and_compares_with_it(name):
    model, rows, idata = fit_and_sample(name)
    exact, sampled = model.loo(*rows, **SAMPLES[name].keywords), az.loo(idata, pointwise=True)
    # The estimate is -Σ log mean(weight), so to first order its error is that of this mean.
    weights = np.exp(-next(iter(idata.log_likelihood.values())))
    error = az.mcse((weights / weights.mean(("chain", "draw"))).sum("row").to_numpy())
    assert abs(sampled.elpd - exact.elpd) < 4 * error
    ranking = az.compare({"exact": exact, "sampled": sampled}, round_to="none")
    assert ranking.elpd["exact"] == pytest.approx(exact.elpd)


def test_only_exact_loo_sees_the_hypotheses_that_one_example_rules_out():
    examples, game = [16, 19, 17, 20, 14], bm.NumberGame(max_number=30)
    refitted = sum(
        game.fit(np.delete(examples, k)).log_predictive([left_out])[0]
        for k, left_out in enumerate(examples)
    )
    with pytest.warns(UserWarning, match=f"for {refitted:.1f}. Use model.loo"):
        idata = game.fit(examples).attach_data(game.sample(random_seed=0), examples)
    assert game.loo(examples).elpd == pytest.approx(refitted)
    with pytest.raises(TypeError, match=r"log.likelihood"):
        az.loo(idata)


def test_sampled_models_compare_with_an_exact_one():
    model, rows, _ = fit_and_sample("regression")
    results = {name: az.loo(fit_and_sample(name)[2], pointwise=True) for name in SAMPLED}
    ranking = az.compare({"linear": model.loo(*rows), **results})
    assert ranking.weight.sum() == pytest.approx(1, abs=0.02)
    assert len(ranking) == 3


@every_model
@pytest.mark.parametrize(
    "plot", ["trace_dist", "rank", "energy", "forest", "prior_posterior", "ppc", "loo_pit"]
)
def test_plots(name, plot):
    if plot == "energy" and name in DISCRETE:
        pytest.skip("a discrete step has no energy")
    draw = {
        "continuous": az.plot_ppc_dist,
        "binary": az.plot_ppc_pava,
        "categorical": functools.partial(az.plot_ppc_pava, data_type="categorical"),
        "counts": az.plot_ppc_rootogram,
    }[CASES[name][2]]
    draw = draw if plot == "ppc" else getattr(az, f"plot_{plot}")
    idata = fit_and_sample(name)[2]
    has_means = "mu" in idata["posterior"] and plot not in ("energy", "ppc", "loo_pit")
    figure = draw(idata, **{"var_names": "~mu"} if has_means else {}).get_viz("figure")
    assert any(ax.has_data() for ax in figure.axes)


@every_model
def test_the_tree_round_trips_through_netcdf(name, tmp_path):
    model, rows, idata = fit_and_sample(name)
    idata.to_netcdf(tmp_path / "draws.nc")
    loaded = xr.load_datatree(tmp_path / "draws.nc")
    xr.testing.assert_equal(loaded, idata)
    again = model.attach_data(loaded, *rows, **SAMPLES[name].keywords)
    assert again.log_likelihood.equals(idata.log_likelihood)
