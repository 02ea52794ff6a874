"""The coverage grid of the regression models."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from examples.validation import regression_replicates as replicates
from examples.validation.coverage_cells import Cell
from examples.validation.regression_replicates import Analysis
from examples.validation.regression_scenarios import Scenario

REPLICATE_COUNT, SLOW_REPLICATE_COUNT = 100, 40
EVIDENCE = (("prior_scale", "evidence"),)

LINEAR = Analysis("LinearRegression", Scenario.draw_numbers, replicates.fit_least_squares)
LASSO = replace(LINEAR, estimator="LassoRegression")
INTERCEPTS = replace(LINEAR, estimator="MultilevelRegression", group_term="(1 | group)")
SLOPES = replace(INTERCEPTS, group_term="(1 + x0 | group)")
ROBUST = Analysis("RobustRegression", Scenario.draw_numbers, replicates.fit_huber)
LOGISTIC = Analysis(
    "LogisticRegression", Scenario.draw_successes, replicates.fit_binomial, special.expit
)
COUNT = Analysis("CountRegression", Scenario.draw_counts, replicates.fit_negative_binomial, np.exp)
POISSON = replace(COUNT, fit_classical=replicates.fit_poisson, settings=(("noise", "poisson"),))
GAMMA = Analysis("GammaRegression", Scenario.draw_amounts, replicates.fit_gamma, np.exp)
QUICK_CELLS = {
    "LinearRegression": [
        "coefficient: 40 x 21, coef 0.8",
        "coefficient: 25 x 20, coef 0, confounding 0.9",
        "coefficient: 58 x 1, coef 0.8, groups 29, group_sd 3, assignment within",
        "Bayes factor: 10 x 1, coef 0",
    ],
    "MultilevelRegression": [
        "coefficient: 60 x 1, coef 0.8, groups 6, assignment group",
    ],
    "LogisticRegression": [
        "coefficient: 100 x 21, coef 3",
        "coefficient: 30 x 2, coef 3, normal x0",
    ],
    "CountRegression": ["coefficient: 16 x 1, coef 0.8, intercept 1, dispersion 5"],
    "GammaRegression": ["effect: 16 x 1, coef 0.8, dispersion 2"],
}


def create_grid(shapes, coefs, **settings):
    """Return a scenario for each shape and coefficient."""
    return [Scenario(*shape, coef, **settings) for shape in shapes for coef in coefs]


def create_cells(analysis, scenarios, estimand="coefficient", has_target=True):
    """Return a cell for each scenario; `estimand` is "coefficient", "effect" or "bayes_factor"."""
    simulate = getattr(analysis, f"simulate_{estimand}")
    title = estimand.replace("bayes_factor", "Bayes factor")
    model, cells = str(analysis), []
    for scenario in scenarios:
        name = f"{title}: {scenario}"
        is_quick = name in QUICK_CELLS.get(model, ())
        # Wide fits with an auxiliary parameter fall back on Hamiltonian Monte Carlo.
        is_slow = analysis in (COUNT, GAMMA) and scenario.columns + scenario.groups > 10
        count = SLOW_REPLICATE_COUNT if is_slow else REPLICATE_COUNT
        cells.append(Cell(model, name, partial(simulate, scenario), has_target, is_quick, count))
    return cells


def create_linear_cells():
    """Return the cells of least squares' counterparts."""
    scenarios = [
        *create_grid([(5, 1), (10, 8), (25, 20), (40, 21), (60, 21), (200, 5)], [0, 0.8, 5]),
        *create_grid([(25, 20), (200, 5)], [0, 0.8], confounding=0.9),
        *create_grid([(25, 20), (40, 21)], [0, 0.8], other_coef=5),
        *create_grid([(25, 20), (30, 2)], [20], treated=None),
        *create_grid([(58, 1)], [0, 0.8, 5], groups=29, group_sd=3, assignment="within"),
        *create_grid([(100, 5)], [0, 0.8, 5], treated=0.03),
        Scenario(100, 5, 0.8, noise="unequal"),
        Scenario(100, 5, 0.8, noise="outliers"),
    ]
    shrunken = [Scenario(40, 21, 0.8), Scenario(40, 21, 0, confounding=0.9), Scenario(200, 5, 0.8)]
    null = create_grid([(10, 1), (25, 20), (40, 5), (1000, 1), (1000, 20)], [0])
    return [
        *create_cells(LINEAR, scenarios),
        *create_cells(LINEAR, create_grid([(40, 21)], [0.8, 5]), "effect"),
        *create_cells(LINEAR, null, "bayes_factor"),
        *create_cells(LINEAR, [Scenario(20, 40, 0.8)], has_target=False),
        *create_cells(replace(LINEAR, settings=EVIDENCE), shrunken, has_target=False),
        *create_cells(LASSO, shrunken[:1], has_target=False),
    ]


def create_multilevel_cells():
    """Return the cells of treatments assigned to rows, within pairs and to whole groups."""
    intercepts = [
        *create_grid([(30, 20), (40, 21), (60, 21)], [0.8], groups=5, group_sd=1),
        *create_grid([(40, 21)], [0, 5], groups=5, group_sd=1),
        Scenario(60, 5, 0.8, groups=6, group_sd=1, confounding=0.9),
        Scenario(100, 2, 0.8, groups=10, group_sd=10, treated=0.05),
        Scenario(58, 1, 0.8, groups=29, group_sd=3, assignment="within"),
        *(Scenario(60, 1, 0.8, groups=6, group_sd=sd, assignment="group") for sd in (0, 1, 5)),
        Scenario(120, 1, 5, groups=20, group_sd=1, assignment="group", treated=0.2),
    ]
    slopes = [
        Scenario(60, 1, coef, groups=6, group_sd=1, slope_sd=sd, assignment="within")
        for coef, sd in [(0, 0.3), (0.8, 3)]
    ]
    return [
        *create_cells(INTERCEPTS, intercepts),
        *create_cells(INTERCEPTS, intercepts[1:2], "effect"),
        *create_cells(SLOPES, slopes),
    ]


def create_robust_cells():
    """Return the cells of normal, heavy-tailed and contaminated noise."""
    scenarios = [
        *create_grid([(25, 20), (40, 21)], [0.8]),
        *create_grid([(40, 21)], [0, 5], noise="student_t"),
        Scenario(60, 5, 0.8, noise="outliers"),
        Scenario(60, 5, 0.8, noise="student_t", confounding=0.9),
        Scenario(100, 2, 5, noise="student_t", treated=0.05),
        Scenario(30, 2, 20, treated=None),
    ]
    return [*create_cells(ROBUST, scenarios), *create_cells(ROBUST, scenarios[1:2], "effect")]


def create_logistic_cells():
    """Return the cells of binary and binomial outcomes."""
    rare = Scenario(2000, 20, 1, intercept=-4.5)
    scenarios = [
        *create_grid([(25, 20), (40, 21), (100, 21), (30, 2), (200, 5)], [0, 1, 3]),
        *create_grid([(40, 21), (30, 2), (200, 5), (2000, 5)], [3], treated=None),
        *create_grid([(100, 21), (200, 5)], [0, 1], confounding=0.9),
        *create_grid([(100, 21), (200, 5)], [0, 1], other_coef=3),
        rare,
        *create_grid([(300, 2)], [0, 3], intercept=-4.5),
        *create_grid([(300, 5)], [0, 1, 3], intercept=-2, treated=0.03),
        *create_grid([(25, 20), (10, 2)], [1, 5], trials=50, intercept=-2),
        Scenario(60, 1, 1, groups=30, group_sd=1, assignment="within"),
    ]
    effects = [
        *create_grid([(40, 21), (30, 2), (200, 5)], [1, 3]),
        *create_grid([(100, 21), (200, 5)], [3], treated=None),
        Scenario(200, 5, 1, confounding=0.9),
        Scenario(300, 5, 1, intercept=-2, treated=0.03),
        rare,
    ]
    null = [
        *create_grid([(20, 1), (40, 21), (200, 5)], [0]),
        Scenario(2000, 20, 0, intercept=-4.5),
        Scenario(300, 1, 0, intercept=-3, treated=0.03),
    ]
    shrunken = [Scenario(100, 21, 1), rare]
    return [
        *create_cells(LOGISTIC, scenarios),
        *create_cells(LOGISTIC, effects, "effect"),
        *create_cells(LOGISTIC, null, "bayes_factor"),
        *create_cells(replace(LOGISTIC, settings=EVIDENCE), shrunken, has_target=False),
    ]


def create_count_cells():
    """Return the cells of Poisson and overdispersed counts."""
    scenarios = [
        *create_grid([(25, 20), (40, 21)], [0.8], intercept=1, dispersion=0.5),
        *create_grid([(16, 1), (200, 5)], [0, 0.8, 5], intercept=1, dispersion=0.5),
        *create_grid([(16, 1), (100, 5)], [0.8], intercept=1, dispersion=5),
        *create_grid([(16, 1), (100, 5)], [0.8], intercept=5),
        Scenario(30, 2, 3, treated=None, dispersion=0.5),
        Scenario(100, 5, 0.8, dispersion=0.5, confounding=0.9),
        Scenario(1000, 10, 1, intercept=-4.5, dispersion=0.5),
        *create_grid([(200, 2)], [0, 3], treated=0.03, dispersion=2),
        Scenario(
            30, 1, 0.8, intercept=2, dispersion=0.2, groups=15, group_sd=1, assignment="within"
        ),
    ]
    effects = [
        Scenario(60, 21, 0.8, intercept=1, dispersion=0.5),
        *create_grid([(16, 1), (100, 5)], [0.8], intercept=1, dispersion=5),
        Scenario(100, 5, 1, treated=None, dispersion=0.5),
    ]
    null = [
        Scenario(16, 1, 0, intercept=1, dispersion=5),
        Scenario(100, 5, 0, intercept=1, dispersion=0.5),
        Scenario(200, 1, 0, treated=0.03, dispersion=2),
    ]
    poisson = [
        *create_grid([(25, 20), (16, 1)], [0, 0.8, 5]),
        Scenario(2000, 20, 1, intercept=-4.5),
    ]
    shrunken = [Scenario(100, 21, 0.8, dispersion=0.5)]
    return [
        *create_cells(COUNT, scenarios),
        *create_cells(COUNT, effects, "effect"),
        *create_cells(COUNT, null, "bayes_factor"),
        *create_cells(POISSON, poisson),
        *create_cells(replace(COUNT, settings=EVIDENCE), shrunken, has_target=False),
    ]


def create_gamma_cells():
    """Return the cells of positive amounts, whose gamma shape is 1 / `dispersion`."""
    scenarios = [
        *create_grid([(25, 20), (40, 21)], [0.8], dispersion=0.5),
        *create_grid([(10, 1), (200, 5)], [0, 0.8, 5], dispersion=0.5),
        *create_grid([(10, 1), (30, 10)], [0.8], dispersion=0.001),
        *create_grid([(16, 1), (100, 5)], [0.8], dispersion=5),
        Scenario(30, 2, 3, treated=None, dispersion=0.5),
        Scenario(100, 5, 0.8, dispersion=0.5, confounding=0.9),
        Scenario(200, 2, 0.8, treated=0.03, dispersion=2),
    ]
    effects = create_grid([(16, 1), (100, 5)], [0.8], dispersion=2)
    null = create_grid([(10, 1), (100, 5)], [0], dispersion=2)
    return [
        *create_cells(GAMMA, scenarios),
        *create_cells(GAMMA, effects, "effect"),
        *create_cells(GAMMA, null, "bayes_factor"),
    ]


CELLS = [
    *create_linear_cells(),
    *create_multilevel_cells(),
    *create_robust_cells(),
    *create_logistic_cells(),
    *create_count_cells(),
    *create_gamma_cells(),
]
