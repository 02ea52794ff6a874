"""The coverage grid of group terms, beside generalized estimating equations by group."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import bayesmodels as bm
from examples.validation.coverage_cells import Cell, Replicate

REPLICATE_COUNT = 40


@dataclass(frozen=True)
class GroupScenario:
    """Subjects of `size` rows, crossed with `items`. x is a treatment of rows or of subjects.

    The estimand is the coefficient of x, conditional on the groups.
    """

    estimator: str
    subjects: int
    size: int
    sd: float
    coef: float = 0.0
    intercept: float = 0.0
    between: bool = True
    slope_sd: float = 0.0
    items: int = 0

    def __str__(self):
        parts = [f"{self.subjects} x {self.size}", f"sd {self.sd:g}", f"coef {self.coef:g}"]
        parts += [
            f"{k} {v:g}" for k in ("intercept", "slope_sd", "items") if (v := getattr(self, k))
        ]
        return ", ".join([*parts, "between" if self.between else "within"])

    def draw_table(self, rng):
        """Draw the rows."""
        subject, position = np.divmod(np.arange(self.subjects * self.size), self.size)
        x, item = (subject if self.between else position) % 2, position // 2 % max(self.items, 1)
        effects = rng.normal(0, [self.sd, self.slope_sd], (self.subjects, 2))[subject]
        eta = self.intercept + effects[:, 0] + (self.coef + effects[:, 1]) * x
        eta += rng.normal(0, self.sd * bool(self.items), max(self.items, 1))[item]
        y = {
            "MultilevelRegression": lambda: rng.normal(eta),
            "LogisticRegression": lambda: rng.binomial(1, special.expit(eta)),
            "CountRegression": lambda: rng.poisson(np.exp(eta)),
            "GammaRegression": lambda: rng.gamma(3, np.exp(eta) / 3),
        }[self.estimator]()
        return pd.DataFrame({"y": y, "x": x, "subject": subject, "item": item})

    def fit_classical(self, table):
        """Return the interval of estimating equations, whose logit coefficient is attenuated."""
        import statsmodels.api as sm

        family = {
            "MultilevelRegression": sm.families.Gaussian(),
            "LogisticRegression": sm.families.Binomial(),
            "CountRegression": sm.families.Poisson(),
            "GammaRegression": sm.families.Gamma(sm.families.links.Log()),
        }[self.estimator]
        with warnings.catch_warnings(action="ignore"):
            result = sm.GEE(table.y, sm.add_constant(table.x), table.subject, family=family).fit()
        return tuple(result.conf_int().loc["x"])

    def simulate(self, rng):
        """Run one replicate. A table with one outcome only is drawn again."""
        while (table := self.draw_table(rng)).y.nunique() < 2:
            pass
        formula = f"y ~ x + (1{' + x' * bool(self.slope_sd)} | subject)" + " + (1 | item)" * bool(
            self.items
        )
        posterior = getattr(bm, self.estimator)(formula=formula).fit(table).marginal("coef[x]")
        interval, classical = (
            tuple(posterior.ppf(np.array([0.025, 0.975]))),
            self.fit_classical(table),
        )
        if self.coef:
            return Replicate(self.coef, interval, classical)
        z_score = np.mean(classical) / np.ptp(classical) * 2 * special.ndtri(0.975)
        return Replicate(
            0, interval, classical, posterior.cdf(0.0) < 0.05, z_score > special.ndtri(0.95)
        )


SCENARIOS = [
    GroupScenario("MultilevelRegression", 6, 8, 1, items=4),
    GroupScenario("MultilevelRegression", 12, 8, 1, 0.8, between=False, slope_sd=1, items=3),
    GroupScenario("LogisticRegression", 20, 20, 1),
    GroupScenario("LogisticRegression", 3, 30, 1, 1, between=False),
    GroupScenario("LogisticRegression", 30, 4, 3, 2, between=False),
    GroupScenario("LogisticRegression", 12, 24, 0.5, between=False, slope_sd=1, items=4),
    GroupScenario("CountRegression", 8, 10, 0.7, intercept=2),
    GroupScenario("CountRegression", 20, 4, 1.5, 0.8, intercept=-1, between=False),
    GroupScenario("GammaRegression", 8, 6, 0.5),
]
CELLS = [
    Cell(
        "Group terms",
        f"{scenario.estimator}: {scenario}",
        scenario.simulate,
        replicate_count=REPLICATE_COUNT,
    )
    for scenario in SCENARIOS
]
