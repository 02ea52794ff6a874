"""One small data set for each model, under a prior that does not depend on the data.

Each entry is covered by the laws, the ArviZ tests and the saving tests.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import bayesmodels as bm

N_ROWS = 36


class Sample(NamedTuple):
    """`keywords` have a value for each row. `outcome` picks ArviZ's predictive plot."""

    model: Any
    X: Any
    y: Any = None
    outcome: str = "continuous"
    keywords: Mapping = {}
    error: float = 0
    """The Monte Carlo error of a log probability, where the reference posterior is sampled."""

    def get_data(self, rows=None):
        rows = np.arange(N_ROWS) if rows is None else np.asarray(rows)
        parts = [self.X] if self.y is None else [self.X, self.y]
        return [part.iloc[rows] if hasattr(part, "iloc") else part[rows] for part in parts]

    def get_row_arguments(self, rows=None):
        rows = slice(None) if rows is None else np.asarray(rows)
        return {name: values[rows] for name, values in self.keywords.items()}

    def call(self, method, rows=None, **options):
        """Call a method that takes the arguments of `fit` on these rows."""
        return method(*self.get_data(rows), **self.get_row_arguments(rows), **options)

    def fit(self, rows=None, **options):
        return self.call(clone(self.model).fit, rows, **options)


def _build_samples():
    rng = np.random.default_rng(0)
    labels = np.array(["ash", "elm", "oak"], dtype=object)[np.arange(N_ROWS) % 3]
    shift = (np.arange(N_ROWS) % 3)[:, None]
    numbers = rng.normal(size=(N_ROWS, 2)) + shift
    colour = np.array(["red", "green", "blue"])[np.arange(N_ROWS) // 2 % 3]
    design = pd.DataFrame({"a": numbers[:, 0], "b": numbers[:, 1], "colour": colour})
    response = 1 + numbers @ [2, -1] + (colour == "red") + rng.normal(size=N_ROWS)
    mixed = design.assign(
        size=np.array(["S", "L"])[np.arange(N_ROWS) // 5 % 2],
        shape=np.array(["flat", "round"])[np.arange(N_ROWS) // 3 % 2],
        wet=rng.random(N_ROWS) < 0.4,
    ).astype({"wet": "boolean"})
    mixed = mixed.mask(rng.random(mixed.shape) < 0.1)
    counts = rng.poisson(1 + shift * [1, 0, 0.5, 0])
    flips = (rng.random(N_ROWS) < 0.7).astype(int)
    dice = pd.DataFrame(rng.dirichlet([20, 20, 20], 6), columns=["ash", "elm", "oak"])
    amounts = rng.gamma(4, np.exp(numbers[:, 0] / 2) / 4)
    # The hypotheses are similar, or this many examples would make one certain.
    ranges = {f"up to {upper_bound}": range(1, upper_bound + 1) for upper_bound in range(90, 101)}
    weights = {"prior_scale": 2.0, "prior_mean": 0.5, "intercept_prior": (0, 3)}
    zero_weights = {"zero_prior_scale": 1.0, "zero_intercept_prior": (-1, 1)}
    sampled = {"noise_prior": (4, 2), "random_state": 0}
    events = design, counts[:, 0], "counts", {"exposure": 0.5 + np.arange(N_ROWS) % 4 / 3}
    uniform = {
        "log_odds_prior": (0, 1),
        "log_concentration_prior": (0, 2),
        "max_concentration": 1e6,
    }
    return {
        "coin": Sample(bm.BetaBernoulli(2, 3), flips, outcome="binary"),
        "coins": Sample(bm.BetaBernoulli(2, 3), flips, labels, "binary"),
        "hierarchical": Sample(bm.HierarchicalBetaBernoulli(**uniform), flips, labels, "binary"),
        "event rate": Sample(bm.GammaPoisson(2, 1, dispersion=1), counts[:, 0], outcome="counts"),
        "event rates": Sample(
            bm.GammaPoisson(2, 1, dispersion=1),
            counts[:, 0],
            labels,
            "counts",
            {"exposure": 0.5 + np.arange(N_ROWS) % 4 / 3},
        ),
        "mean": Sample(bm.NormalMean((1, 2)), numbers[:, 0]),
        "means": Sample(bm.NormalMean((1, 2, 3)), numbers[:, 0], labels),
        "finite": Sample(bm.FiniteHypotheses(dice, np.arange(1, 7)), labels, outcome="categorical"),
        "number game": Sample(bm.NumberGame(ranges), 1 + 2 * np.arange(N_ROWS), outcome="counts"),
        "regression": Sample(bm.LinearRegression(**weights, noise_prior=(4, 2)), design, response),
        "ridge": Sample(bm.LinearRegression(**weights, noise_scale=1.2), design, response),
        "multilevel": Sample(
            bm.MultilevelRegression(
                formula="~ a + b + (1 + a | site)",
                group_prior=(4, 1),
                noise_prior=(4, 2),
                **weights,
            ),
            design.assign(site=np.arange(N_ROWS) % 4),
            response + np.arange(N_ROWS) % 4,
            error=0.005,
        ),
        "grouped counts": Sample(
            bm.CountRegression(
                "poisson", formula="~ a + (1 + a | site)", group_prior=(10, 0.3), **weights
            ),
            design.assign(site=np.arange(N_ROWS) % 4),
            *events[1:],
            error=0.02,
        ),
        "intercept only": Sample(
            bm.LinearRegression(formula="~ 1", **weights, noise_prior=(4, 2)), design, response
        ),
        "lasso": Sample(bm.LassoRegression(**weights, **sampled), design, response),
        "robust": Sample(bm.RobustRegression(**weights, **sampled), design, response),
        "logistic": Sample(bm.LogisticRegression(**weights), design, flips, "binary", error=0.02),
        "poisson": Sample(bm.CountRegression("poisson", **weights), *events, error=0.02),
        "negative binomial": Sample(bm.CountRegression(**weights), *events, error=0.02),
        "gamma": Sample(bm.GammaRegression(**weights), design, amounts, error=0.02),
        "beta-binomial": Sample(
            bm.LogisticRegression("beta_binomial", **weights, dispersion_prior=(0.2, 1)),
            design,
            counts[:, 0],
            "counts",
            {"trials": counts[:, 0] + counts[:, 1] + 2},
            0.02,
        ),
        "multiclass": Sample(
            bm.LogisticRegression(**weights), design[["a", "b"]], labels, "categorical", error=0.02
        ),
        "ordinal": Sample(
            bm.OrdinalRegression(**weights),
            design,
            np.digitize(response, [1, 2, 3]),
            "categorical",
            error=0.02,
        ),
        "zero-inflated": Sample(
            bm.CountRegression(**weights, **zero_weights, zero_formula="~ colour"),
            *events,
            error=0.02,
        ),
        "hurdle": Sample(
            bm.LogNormalRegression(**weights, **zero_weights, zero_formula="~ b"),
            design,
            amounts * flips,
            error=0.02,
        ),
        "survival": Sample(
            bm.SurvivalRegression(**weights), design, amounts, keywords={"event": flips}, error=0.02
        ),
        "categorical": Sample(
            bm.CategoricalNB(2), mixed[["colour", "size", "shape"]], labels, "categorical"
        ),
        "bernoulli": Sample(
            bm.BernoulliNB(2, binarize=1), sparse.csr_array(counts), labels, "categorical"
        ),
        "multinomial": Sample(bm.MultinomialNB(2), sparse.csr_array(counts), labels, "categorical"),
        "gaussian": Sample(bm.GaussianNB(gaussian_prior=(1, 2)), numbers, labels, "categorical"),
        "mixed": Sample(
            bm.NaiveBayes(2, joint=[("size", "shape")], gaussian_prior=(1, 2)),
            mixed,
            labels,
            "categorical",
        ),
    }


SAMPLES = _build_samples()
EXACT = [name for name, sample in SAMPLES.items() if sample.model.has_reference_posterior]
"""The names of the samples whose model has a reference posterior."""


def assert_same_model(left, right, tolerance=1e-9):
    actual, expected = left.summary(), right.summary()
    assert sorted(actual.index) == sorted(expected.index)
    np.testing.assert_allclose(actual, expected.loc[actual.index], rtol=tolerance, atol=tolerance)
