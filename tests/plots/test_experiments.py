import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels import plots

LABELS = [f"g{index:02}" for index in range(60)]
MANY_COINS = bm.BetaBernoulli().fit_counts(pd.Series((np.arange(60) * 7 + 30) % 60, LABELS), 100)


def get_curves(ax):
    return {line.get_label(): line.get_data() for line in ax.lines}


def get_legend_texts(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_arms_lie_on_one_axis_with_their_own_densities():
    coins = bm.BetaBernoulli().fit_counts(
        {"A": 100, "B": 3e5, "C": 0}, {"A": 1e3, "B": 1e6, "C": 0}
    )
    figure = plots.arms(coins)
    assert get_legend_texts(figure) == ["A", "B"]
    truths = stats.beta(101, 901), stats.beta(3e5 + 1, 7e5 + 1)
    for line, truth in zip(figure.axes[0].lines, truths, strict=True):
        x, density = line.get_data()
        np.testing.assert_allclose(density, truth.pdf(x), atol=1e-4)
        assert density.max() == pytest.approx(truth.pdf(truth.mean()), rel=0.01)
    one, two, _ = plots.posterior(coins).axes
    assert one.get_xlim() == two.get_xlim()


def test_of_many_groups_the_extremes_and_some_between_are_drawn():
    ranked = MANY_COINS.successes_.sort_values().index[[0, 20, 39, 59]].tolist()
    assert get_legend_texts(plots.arms(MANY_COINS, top=4)) == ranked
    names = [ax.get_xlabel() for ax in plots.posterior(MANY_COINS, max_panels=4).axes]
    assert names == [f"rate[{label}]" for label in ranked]


@pytest.mark.parametrize(
    ("prior", "heads", "trials"), [((2, 2), 3, 3), ((50, 50), 1, 10), ((200, 800), 90, 300)]
)
def test_a_coins_three_curves_are_complete_and_clear_of_the_legend(prior, heads, trials):
    figure = plots.posterior(bm.BetaBernoulli(*prior).fit_counts(heads, trials))
    figure.draw_without_rendering()
    (ax,) = figure.axes
    for name in ("prior", "likelihood", "posterior"):
        x, densities = get_curves(ax)[name]
        assert np.trapezoid(densities, x) == pytest.approx(1, abs=0.02)
        assert densities.max() < ax.get_ylim()[1]
    x, densities = get_curves(ax)["likelihood"]
    np.testing.assert_allclose(
        densities, stats.beta.pdf(x, heads + 1, trials - heads + 1), rtol=0.02
    )
    assert ax.get_legend().get_window_extent().y0 >= ax.get_window_extent().y1 - 1


def test_a_plan_is_drawn_as_cumulative_probabilities():
    plan = bm.plan_test(rates=[0.1, 0.13], users=4_000, looks=4, experiments=500)
    _, chosen, false_wins = plots.plan(plan).axes[0].lines
    assert chosen.get_xdata().tolist() == [0, 1_000, 2_000, 3_000, 4_000]
    final_values = [chosen.get_ydata()[-1], false_wins.get_ydata()[-1]]
    assert final_values == plan.summary["estimate"][["choose B", "false wins"]].tolist()


def test_a_table_of_means_shows_differences_and_one_of_pooled_rates_ranks():
    means = bm.NormalMean().fit([-1.0, 0, 1, 4, 5, 6], list("AAABBB"))
    value, middle, _ = plots.rates(bm.compare_means(means)).axes
    assert (value.get_xlabel(), middle.get_xlabel()) == ("mean", "difference from A")
    pooled = bm.HierarchicalBetaBernoulli().fit_counts({"A": 10, "B": 50}, 100)
    _, middle, _ = plots.rates(bm.compare_rates(pooled)).axes
    assert middle.lines[0].get_xdata().tolist() == [1, 2]


def test_wrong_argument_type_error_names_the_cause():
    with pytest.raises(TypeError, match="groups"):
        plots.arms(bm.BetaBernoulli().fit([1, 0]))
    with pytest.raises(TypeError, match="plan_test"):
        plots.plan(MANY_COINS)


def test_a_plan_of_one_look_is_drawn_as_bars():
    plan = bm.plan_test(rates=[0.1, 0.13], users=4_000, experiments=500)
    widths = [bar.get_width() for bar in plots.plan(plan).axes[0].patches]
    assert widths == pytest.approx(plan.summary["estimate"][:4].tolist())


def test_groups_of_very_different_scale_get_separate_axes():
    model = bm.NormalMean().fit_moments(
        {"mouse": 30, "whale": 30}, {"mouse": 0.02, "whale": 9e4}, {"mouse": 0.01, "whale": 4e4}
    )
    mouse, whale = plots.posterior(model, parameters="mean").axes
    assert mouse.get_xlim()[1] < 1 < whale.get_xlim()[0]
