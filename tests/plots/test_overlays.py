"""Priors, several models and sequential updates in one figure."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from scipy import special, stats
from sklearn.base import clone

import bayesmodels as bm
from bayesmodels import plots
from tests.samples import N_ROWS, SAMPLES

STATED = {"prior_scale": 2, "prior_mean": 1, "intercept_prior": (0, 3)}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def assert_beta_curves(figure, expected):
    ax = figure.axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(expected)
    assert len({to_hex(line.get_color()) for line in ax.lines}) == len(expected)
    for line, shapes in zip(ax.lines, expected.values(), strict=True):
        np.testing.assert_allclose(line.get_ydata(), stats.beta.pdf(line.get_xdata(), *shapes))


def test_several_priors_and_their_posteriors_have_a_color_and_a_label_each():
    models = {"flat": bm.BetaBernoulli(), "_fair": bm.BetaBernoulli(20, 20)}
    assert_beta_curves(plots.prior(models), {"flat": (1, 1), "_fair": (20, 20)})
    fitted = {name: model.fit([1, 1, 0]) for name, model in models.items()}
    assert_beta_curves(plots.posterior(fitted), {"flat": (3, 2), "_fair": (22, 21)})


def test_repeated_calls_on_one_axes_add_one_entry_each():
    _, ax = pyplot.subplots()
    for strength in (1, 5, 20):
        plots.posterior(bm.BetaBernoulli(strength, strength).fit([1, 1, 0]), ax=ax)
    assert len(ax.get_legend().get_texts()) == 8
    assert len({line.get_color() for line in ax.lines[:1] + ax.lines[-2:]}) == 3


def test_a_lower_density_does_not_clip_a_panel_that_shares_its_y_axis():
    _, axes = pyplot.subplots(1, 2, sharey=True)
    plots.prior(bm.BetaBernoulli(50, 50), ax=axes[0])
    plots.prior(bm.BetaBernoulli(), ax=axes[1])
    assert 1 < axes[0].get_ylim()[1] / stats.beta.pdf(0.5, 50, 50) < 1.1


def test_updates_are_the_conjugate_ones_and_leave_the_model_unchanged():
    coin = bm.BetaBernoulli(2, 2)
    expected = {"prior": (2, 2), "1 observation": (3, 2), "5 observations": (6, 3)}
    assert_beta_curves(plots.updates(coin, [1, [1, 0, 1, 1]]), expected)
    assert not coin.__sklearn_is_fitted__()
    figure = plots.updates(coin.fit([0]), {"May": [1]})
    assert_beta_curves(figure, {"1 observation": (2, 3), "May": (3, 3)})
    assert coin.trials_ == 1


def test_updates_of_hypotheses_follow_bayes_rule():
    coins = bm.FiniteHypotheses({"fair": {0: 0.5, 1: 0.5}, "bent": {0: 0.2, 1: 0.8}})
    bars = plots.updates(coins, [1, 1]).axes[0].containers
    assert [group[0].get_width() for group in bars] == pytest.approx([0.5, 8 / 13, 64 / 89])


@pytest.mark.parametrize(
    "name",
    [
        "means",
        "mixed",
        *(
            pytest.param(n, marks=pytest.mark.slow)
            for n in ("hierarchical", "multiclass", "robust")
        ),
    ],
)
def test_the_last_update_is_the_posterior_of_all_rows(name):
    sample = SAMPLES[name]
    batches = [tuple(sample.get_data(rows)) for rows in np.split(np.arange(N_ROWS), 2)]
    ax = plots.updates(sample.model, batches, max_panels=1).axes[0]
    assert [line.get_label() for line in ax.lines] == [
        "prior",
        "18 observations",
        "36 observations",
    ]
    x, density = ax.lines[-1].get_data()
    expected = np.ravel(sample.fit().marginal(ax.get_xlabel()).pdf(x))
    np.testing.assert_allclose(density, expected, atol=0.1 * expected.max())


@pytest.mark.parametrize("name", SAMPLES)
def test_every_specified_prior_is_drawn_before_fit(name):
    sample, model = SAMPLES[name], clone(SAMPLES[name].model)
    ax = sample.call(lambda *rows, **kw: plots.prior(model, *rows, max_panels=1, **kw)).axes[0]
    assert ax.has_data()
    assert all(np.isfinite(line.get_ydata()).all() for line in ax.lines)
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize(
    ("model", "link", "intercept_sd"),
    [
        (bm.LinearRegression(noise_scale=1, **STATED), np.asarray, 3),
        (bm.LogisticRegression(**STATED), special.logit, 3),
        (
            bm.CountRegression(formula="~ x + (1 | g)", group_prior=(np.inf, 4), **STATED),
            np.log,
            5,  # the group's effect adds a variance of 16
        ),
    ],
)
def test_lines_have_the_specified_intercepts_and_slopes(model, link, intercept_sd):
    rows = pd.DataFrame({"x": [0, 0.5, 1], "g": list("aab")})
    rows = rows if model.formula else rows[["x"]]
    lines = plots.prior(model, rows, draws=400).axes[0].lines[:400]
    eta = link(np.array([line.get_ydata() for line in lines]))
    np.testing.assert_allclose(np.diff(eta, 2), 0, atol=1e-6)
    assert stats.kstest(eta[:, -1] - eta[:, 0], stats.norm(1, 2).cdf).pvalue > 1e-3
    assert eta[:, 0].std() == pytest.approx(intercept_sd, rel=0.2)


def test_a_smoothed_prior_density_is_the_specified_one():
    model = bm.LinearRegression(noise_prior=(4, 2), **STATED)
    x, density = plots.prior(model, [[0], [1]], parameters="sigma").axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, 2 * stats.t.pdf(x, 4, 0, 2), atol=0.015)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.prior(bm.LinearRegression(), [[0], [1]]), "State prior_scale"),
        (lambda: plots.prior(bm.LinearRegression(**STATED)), "needs X"),
        (lambda: plots.prior(bm.NumberGame(), parameters="h"), "'parameters' does not apply"),
        (lambda: plots.prior(bm.BetaBernoulli().fit([1]), [0]), "'X' does not apply"),
        (lambda: plots.prior({}), "from 1 to 10 models"),
        (lambda: plots.prior(bm.BetaBernoulli(), span=(0, 1)), "'span' does not apply"),
        (lambda: plots.updates(bm.BetaBernoulli(), [1] * 21), "from 1 to 20 batches"),
        (lambda: plots.updates(bm.BetaBernoulli(), [[1], [7]]), "after batch 2"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
    assert not pyplot.get_fignums()
