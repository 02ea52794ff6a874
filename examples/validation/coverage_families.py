"""The coverage grid of ordinal, multiclass, zero-inflated, hurdle, survival and beta-binomial y."""

from dataclasses import replace
from functools import partial

from scipy import special

from examples.validation import family_likelihoods as likelihoods
from examples.validation.coverage_cells import Cell
from examples.validation.family_replicates import FamilyAnalysis
from examples.validation.family_replicates import FamilyScenario as Scenario

REPLICATE_COUNT, SLOW_REPLICATE_COUNT = 50, 20

ORDINAL = FamilyAnalysis("OrdinalRegression", likelihoods.Ordinal)
MULTICLASS = FamilyAnalysis("LogisticRegression", likelihoods.Multinomial, suffix=", multiclass")
BETA_BINOMIAL = FamilyAnalysis("LogisticRegression", likelihoods.BetaBinomial(), suffix=", trials")
LOGNORMAL = FamilyAnalysis("LogNormalRegression", likelihoods.LogLinear("lognormal"))
LOGNORMAL_HURDLE = replace(
    LOGNORMAL, distribution=likelihoods.WithZeros(LOGNORMAL.distribution), suffix=", hurdle"
)
GAMMA_HURDLE = FamilyAnalysis(
    "GammaRegression", likelihoods.WithZeros(likelihoods.Gamma()), suffix=", hurdle"
)
QUICK_CELLS = {
    "LogisticRegression, trials": "coefficient: 40 x 1, coef 0, intercept -2.2, dispersion 0.01, "
    "trials 2000",
    "LogNormalRegression, hurdle": "mean: 1000 x 1, coef 0, intercept 3, dispersion 1.5, "
    "zeros 0.95",
}


def create_cells(analysis, count=REPLICATE_COUNT, **scenarios_by_estimand):
    """Return a cell for each scenario of each estimand that `analysis` can simulate."""
    model, cells = str(analysis), []
    for estimand, scenarios in scenarios_by_estimand.items():
        title = estimand.replace("_", " ").replace("bayes", "Bayes")
        for scenario in scenarios:
            name = f"{title}: {scenario}"
            simulate = partial(getattr(analysis, f"simulate_{estimand}"), scenario)
            cells.append(Cell(model, name, simulate, True, name == QUICK_CELLS.get(model), count))
    return cells


def create_class_cells():
    """Return the cells of even, rare and often empty classes."""
    even, rare, likert = (0.3, 0.4, 0.3), (0.6, 0.38, 0.02), (0.02, 0.3, 0.02, 0.36, 0.3)
    shared = {
        "coefficient": [
            *(Scenario(30, 2, coef, classes=even) for coef in (0, 3)),
            Scenario(30, 2, 3, treated=None, classes=even),
            Scenario(60, 10, 1, classes=even),
            Scenario(300, 2, 3, classes=rare),
        ],
        "effect": [Scenario(40, 2, 1, classes=rare)],
        "bayes_factor": [Scenario(40, 2, 0, classes=even)],
    }
    sparse = [Scenario(30, 1, 1, classes=likert)]
    return [
        *create_cells(ORDINAL, **shared),
        *create_cells(ORDINAL, SLOW_REPLICATE_COUNT, coefficient=sparse),
        *create_cells(MULTICLASS, **shared),
        *create_cells(MULTICLASS, coefficient=sparse),
    ]


def create_beta_binomial_cells():
    """Return the cells of rates that vary much, little or not at all between rows."""
    intercept = round(special.logit(0.1), 1)  # with a dispersion of 0.01, about Beta(10, 90)
    varying = partial(Scenario, intercept=intercept, dispersion=0.01, trials=2000)
    return create_cells(
        BETA_BINOMIAL,
        coefficient=[
            varying(40, 1, 0),
            varying(6, 1, 3),
            Scenario(20, 2, 1, trials=100),
            Scenario(30, 2, 1, dispersion=1, trials=10),
            Scenario(100, 5, 3, intercept=-3, dispersion=0.2, trials=5),
        ],
        effect=[varying(12, 1, 1)],
        bayes_factor=[varying(12, 1, 0)],
    )


def create_zero_inflated_cells(noise, dispersion):
    """Return the cells of no, few and many structural zeros."""
    distribution = likelihoods.WithZeros(likelihoods.Counts(int(noise != "poisson")))
    constant, varying = (
        FamilyAnalysis("CountRegression", distribution, (("noise", noise), ("zero_formula", terms)))
        for terms in ("~ 1", "~ x0")
    )
    counts = partial(Scenario, intercept=1, dispersion=dispersion)
    slow = [counts(40, 2, 3, zeros=0.7), counts(100, 1, 0.8, zeros=0.3, intercept=-1, dispersion=0)]
    return [
        *create_cells(constant, coefficient=[counts(40, 2, 0.8)]),
        *create_cells(
            constant,
            SLOW_REPLICATE_COUNT,
            coefficient=slow,
            bayes_factor=[counts(40, 1, 0, zeros=0.3)],
        ),
        *create_cells(
            varying,
            zero_coefficient=[counts(200, 1, 0, zeros=0.1, zero_coef=3)],
            effect=[counts(60, 1, 0.8, zeros=0.3, zero_coef=-1), counts(60, 1, 0.8)],
        ),
    ]


def create_amount_cells():
    """Return the cells of lognormal amounts, and of hurdles with few and many zeros."""
    amounts = partial(Scenario, dispersion=1)
    hurdles = {
        "coefficient": [amounts(40, 2, 0.8, zeros=0.7), amounts(100, 2, 5, zeros=0.05)],
        "zero_coefficient": [amounts(60, 2, 0, zeros=0.1, zero_coef=3)],
        "effect": [amounts(60, 2, 0.8, zeros=0.5, zero_coef=1)],
        "mean": [Scenario(1000, 1, 0, intercept=3, dispersion=1.5, zeros=0.95)],
        "bayes_factor": [amounts(40, 1, 0, zeros=0.5)],
    }
    return [
        *create_cells(
            LOGNORMAL,
            coefficient=[
                amounts(10, 1, 5),
                amounts(20, 10, 0.8),
                amounts(10, 1, 0.8, dispersion=0.01),
                amounts(200, 5, 0, dispersion=3),
            ],
            effect=[amounts(30, 1, 0.8, dispersion=2)],
            bayes_factor=[amounts(10, 1, 0)],
        ),
        *create_cells(LOGNORMAL_HURDLE, **hurdles),
        *create_cells(GAMMA_HURDLE, **hurdles),
    ]


def create_survival_cells(name, sigma):
    """Return the cells of light and heavy censoring."""
    analysis = FamilyAnalysis(
        "SurvivalRegression", likelihoods.LogLinear(name), (("distribution", name),)
    )
    times = partial(Scenario, dispersion=sigma)
    return create_cells(
        analysis,
        coefficient=[
            times(16, 1, 0, censored=0.3),
            times(40, 2, 3, censored=0.5),
            times(60, 10, 0.8, censored=0.5),
            times(300, 2, 0.8, censored=0.95),
        ],
        effect=[times(60, 1, 0.8, censored=0.7)],
        bayes_factor=[times(40, 2, 0, censored=0.8)],
    )


CELLS = [
    *create_class_cells(),
    *create_beta_binomial_cells(),
    *create_zero_inflated_cells("poisson", 0),
    *create_zero_inflated_cells("negative_binomial", 0.5),
    *create_amount_cells(),
    *create_survival_cells("weibull", 0.7),
    *create_survival_cells("lognormal", 1.5),
    *create_survival_cells("exponential", 0),
]
