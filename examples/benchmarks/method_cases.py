"""The models that `methods` surveys, with simulated inputs of any size and their peers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model, naive_bayes
from sklearn.base import clone

import bayesmodels as bm
from examples.benchmarks import data


class Size(NamedTuple):
    """The dimensions of a dataset, and the number of chunks for `partial_fit`."""

    rows: int = 400
    columns: int = 4
    levels: int = 3
    groups: int = 10
    classes: int = 3
    chunks: int = 4


class Case(NamedTuple):
    """A model, the function that creates its `(model, *arguments)` by container, and a peer."""

    model: object
    create_inputs: Callable
    dimensions: tuple[str, ...]
    peer: object = None


def draw_classes(eta, size, rng):
    """Cut a latent logistic variable into classes of equal sizes."""
    return pd.qcut(eta + rng.logistic(size=eta.size), size.classes, labels=False)


OUTCOMES = {
    "real": lambda eta, size, rng: eta + rng.standard_t(5, eta.size),
    "binary": lambda eta, size, rng: 1 * (eta > rng.logistic(size=eta.size)),
    "classes": draw_classes,
    "count": lambda eta, size, rng: rng.poisson(np.exp(1 + eta) * rng.gamma(4, 0.25, eta.size)),
    "amount": lambda eta, size, rng: rng.gamma(3, np.exp(eta)),
}


def create_table_inputs(outcome, model, size, *, zero_fraction=0.0, group_terms=""):
    """Return a table of numbers and a factor, as an array, as frames and for a formula."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((size.rows, size.columns))
    levels, groups = rng.integers([size.levels, size.groups], size=(size.rows, 2)).T
    eta = 0.7 * X.sum(axis=1) / size.columns**0.5 + 0.3 * np.sin(levels)
    eta += 0.7 * np.cos(groups) * bool(group_terms)
    y = OUTCOMES[outcome](eta, size, rng) * (rng.random(size.rows) >= zero_fraction)
    frame = pd.DataFrame(X).add_prefix("x").assign(arm=[f"arm {level}" for level in levels])
    if not group_terms:
        inputs = {
            "array": (model, np.column_stack([X, levels == 1]), y),
            "Polars": (model, pl.from_pandas(frame), pl.Series(y)),
            "pandas": (model, frame, pd.Series(y)),
        }
    if "formula" not in model.get_params():
        return inputs
    model = clone(model).set_params(formula=f"y ~ {' + '.join(frame)} {group_terms}")
    frame = frame.assign(y=y, group=groups, other=rng.integers(8, size=size.rows))
    if group_terms:
        inputs = {"formula, Polars": (model, pl.from_pandas(frame))}
    return inputs | {"formula": (model, frame)}


def create_array_inputs(simulate, model, size):
    """Return the result of `simulate(size)`, as it is and, if it is dense, as frames."""
    X, y = simulate(size)
    if not isinstance(X, np.ndarray):
        return {"sparse": (model, X, y)}
    frame = pd.DataFrame(X).add_prefix("x")
    return {
        "array": (model, X, y),
        "Polars": (model, pl.from_pandas(frame), pl.Series(y)),
        "pandas": (model, frame, pd.Series(y)),
    }


def create_grouped_inputs(draw, model, size):
    """Return values and their group labels."""
    rng = np.random.default_rng(1)
    indices = rng.integers(size.groups, size=size.rows)
    values = draw(rng, rng.beta(4, 12, size.groups)[indices])
    groups = np.array([f"arm {index}" for index in indices])
    containers = {"array": np.asarray, "Polars": pl.Series, "pandas": pd.Series}
    return {name: (model, create(values), create(groups)) for name, create in containers.items()}


def create_example_inputs(model, size):
    """Return one sequence of examples."""
    values = 2 ** np.random.default_rng(1).integers(5, size=size.rows)
    return {"list": (model, values.tolist()), "pandas": (model, pd.Series(values))}


def create_table_case(model, outcome, peer=None, **options):
    """Create the case of a model that takes a table of any columns."""
    dimensions = ["columns", "levels"] + ["classes"] * (outcome == "classes")
    dimensions += ["groups"] * ("group_terms" in options)
    return Case(model, partial(create_table_inputs, outcome, **options), (*dimensions,), peer)


def create_array_case(model, simulate, peer):
    """Create the case of a naive Bayes classifier of one kind of column."""
    return Case(model, partial(create_array_inputs, simulate), ("columns", "classes"), peer)


def create_grouped_case(model, draw):
    """Create the case of a model of (values, groups)."""
    return Case(model, partial(create_grouped_inputs, draw), ("groups",))


def draw_flips(rng, rates):
    """Draw one binary outcome at each rate."""
    return rng.binomial(1, rates)


def simulate_words(size):
    """Return documents over 100 words for each of `size.columns`."""
    return data.simulate_documents(size.rows, 100 * size.columns, 20, size.classes)


CASES = {
    "BetaBernoulli": create_grouped_case(bm.BetaBernoulli(), draw_flips),
    "Pooled rates": create_grouped_case(bm.HierarchicalBetaBernoulli(), draw_flips),
    "GammaPoisson": create_grouped_case(bm.GammaPoisson(), np.random.Generator.poisson),
    "NormalMean": create_grouped_case(bm.NormalMean(), np.random.Generator.normal),
    "NumberGame": Case(bm.NumberGame(), create_example_inputs, ()),
    "FiniteHypotheses": Case(
        bm.FiniteHypotheses(pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(20), 500))),
        create_example_inputs,
        (),
    ),
    "Linear": create_table_case(bm.LinearRegression(), "real", linear_model.BayesianRidge()),
    "Lasso": create_table_case(bm.LassoRegression(random_state=0), "real", linear_model.LassoCV()),
    "Robust": create_table_case(
        bm.RobustRegression(random_state=0), "real", linear_model.HuberRegressor()
    ),
    "Logistic": create_table_case(
        bm.LogisticRegression(), "binary", linear_model.LogisticRegression()
    ),
    "Multiclass": create_table_case(
        bm.LogisticRegression(), "classes", linear_model.LogisticRegression()
    ),
    "Ordinal": create_table_case(bm.OrdinalRegression(), "classes"),
    "Count": create_table_case(bm.CountRegression(), "count", linear_model.PoissonRegressor()),
    "Zero-inflated": create_table_case(
        bm.CountRegression(zero_formula="~ 1"), "count", zero_fraction=0.3
    ),
    "Gamma regression": create_table_case(
        bm.GammaRegression(), "amount", linear_model.GammaRegressor()
    ),
    "Lognormal hurdle": create_table_case(bm.LogNormalRegression(), "amount", zero_fraction=0.3),
    "Survival": create_table_case(bm.SurvivalRegression(), "amount"),
    "Multilevel": create_table_case(
        bm.MultilevelRegression(formula=None), "real", group_terms="+ (1 + x0 | group)"
    ),
    "Crossed groups": create_table_case(
        bm.MultilevelRegression(formula=None), "real", group_terms="+ (1 | group) + (1 | other)"
    ),
    "Grouped logistic": create_table_case(
        bm.LogisticRegression(), "binary", group_terms="+ (1 | group)"
    ),
    "NaiveBayes": create_table_case(bm.NaiveBayes(), "classes", naive_bayes.GaussianNB()),
    "GaussianNB": create_array_case(
        bm.GaussianNB(),
        lambda size: data.simulate_gaussian_classes(size.rows, size.columns, size.classes),
        naive_bayes.GaussianNB(),
    ),
    "CategoricalNB": create_array_case(
        bm.CategoricalNB(),
        lambda size: data.simulate_categories(size.rows, size.columns, 8, size.classes),
        naive_bayes.CategoricalNB(),
    ),
    "MultinomialNB": create_array_case(
        bm.MultinomialNB(), simulate_words, naive_bayes.MultinomialNB()
    ),
    "BernoulliNB": create_array_case(bm.BernoulliNB(), simulate_words, naive_bayes.BernoulliNB()),
}
