"""Simulated regression data with known coefficients."""

from dataclasses import MISSING, dataclass, fields

import numpy as np
import pandas as pd
from scipy import special


@dataclass(frozen=True)
class Scenario:
    """A data-generating process whose estimand belongs to the column `x0`.

    Attributes
    ----------
    rows, columns
        The shape of the design. All columns after `x0` are standard normal.
    coef
        The true coefficient of `x0`.
    treated
        The fraction of rows with `x0 = 1`, the rest having 0; None makes `x0` standard normal.
    other_coef
        The root sum of squares of the other coefficients, which are equal.
    confounding
        The correlation of `x1` with the normal variable behind `x0`. `x1` gains a coefficient of 1.
    intercept
        The linear predictor at `x = 0`.
    groups, group_sd, slope_sd
        The number of equal groups, and the sds of their intercepts and of their slopes of `x0`.
    assignment
        "row" randomizes `x0` over all rows, "within" inside each group, "group" between groups.
    dispersion
        The variance of the gamma factor, of mean 1, in a count's rate or in an amount.
    trials
        The number of trials in each row of a binomial outcome.
    noise
        Additive noise: "normal", "student_t" (4 degrees of freedom), "outliers" (a tenth of the
        rows have sd 10) or "unequal" (treated rows have sd 2).
    """

    rows: int
    columns: int
    coef: float
    treated: float | None = 0.5
    other_coef: float = 0
    confounding: float = 0
    intercept: float = 0
    groups: int = 1
    group_sd: float = 0
    slope_sd: float = 0
    assignment: str = "row"
    dispersion: float = 0
    trials: int = 1
    noise: str = "normal"

    def __str__(self):
        """Return the shape and the settings that differ from their defaults."""
        settings = [
            "normal x0" if value is None else f"{field.name} {value}"
            for field in fields(self)
            if field.default not in (MISSING, value := getattr(self, field.name))
        ]
        return ", ".join([f"{self.rows} x {self.columns}", f"coef {self.coef}", *settings])

    @property
    def column_names(self):
        """The names of the design's columns."""
        return [f"x{index}" for index in range(self.columns)]

    @property
    def group_codes(self):
        """The group of each row."""
        return np.arange(self.rows) * self.groups // self.rows

    def draw_design(self, rng):
        """Draw the design, and return it with the true linear predictor."""
        X = rng.normal(size=(self.rows, self.columns))
        coef = np.full(self.columns, self.other_coef / np.sqrt(max(self.columns - 1, 1)))
        coef[0] = self.coef
        if self.confounding:
            X[:, 1] = self.confounding * X[:, 0] + np.sqrt(1 - self.confounding**2) * X[:, 1]
            coef[1] += 1
        if self.treated is not None:
            X[:, 0] = self._assign_treatment(X[:, 0])
        intercepts = rng.normal(self.intercept, self.group_sd, self.groups)[self.group_codes]
        slopes = rng.normal(0, self.slope_sd, self.groups)[self.group_codes]
        eta = intercepts + X @ coef + slopes * X[:, 0]
        return pd.DataFrame(X, columns=self.column_names), eta

    def _assign_treatment(self, scores):
        by_group = self.assignment != "row"
        scores = scores.reshape(self.groups if by_group else 1, -1)
        if self.assignment == "group":
            return self.group_codes < self.treated * self.groups
        ranks = scores.argsort(axis=1).argsort(axis=1)
        return (ranks >= (1 - self.treated) * scores.shape[1]).ravel()

    def draw_numbers(self, X, eta, rng):
        """Draw `eta` plus additive noise."""
        if self.noise == "student_t":
            return eta + rng.standard_t(4, self.rows)
        sds = {
            "normal": 1,
            "outliers": np.where(rng.random(self.rows) < 0.1, 10, 1),
            "unequal": 1 + (X["x0"].to_numpy() > 0),
        }
        return rng.normal(eta, sds[self.noise])

    def draw_successes(self, X, eta, rng):
        """Draw binomial successes with log odds `eta`."""
        return rng.binomial(self.trials, special.expit(eta))

    def draw_amounts(self, X, eta, rng):
        """Draw gamma amounts with mean `exp(eta)`; a `dispersion` of 0 gives the mean itself."""
        if not self.dispersion:
            return np.exp(eta)
        return np.exp(eta) * rng.gamma(1 / self.dispersion, self.dispersion, self.rows)

    def draw_counts(self, X, eta, rng):
        """Draw negative binomial counts with mean `exp(eta)`."""
        return rng.poisson(self.draw_amounts(X, eta, rng))
