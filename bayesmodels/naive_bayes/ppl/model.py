"""The model on counts and moments: one variable for each part, however many columns there are."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine import normal, simplex
from bayesmodels.engine.problem import Tensor
from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES, Parts
from bayesmodels.naive_bayes.ppl.levels import declare_level_prob
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import LABEL_DIM


class Counts(NamedTuple):
    """The prior concentration and the count of each cell, with the classes on the first axis."""

    alpha: Array
    counts: Array


class ClassifierData(NamedTuple):
    """The model's data. An unused part is None; `level_table` is each level's table index."""

    classes: Counts | None
    levels: Counts | None
    words: Counts | None
    flags: Counts | None
    level_table: Array
    numbers: normal.NormalData | None

    @classmethod
    def from_parts(cls, parts: Parts) -> ClassifierData:
        """Collect the statistics and the priors, without a conjugate update."""

        def build_counts(alpha: float, counts: Array) -> Counts | None:
            return Counts(np.full(counts.shape, float(alpha)), counts) if counts.size else None

        classes, levels, flags, words, numbers = parts
        names = NORMAL_VARIABLES, (LABEL_DIM, "feature")
        return cls(
            build_counts(classes.alpha, classes.counts) if classes.constant is None else None,
            build_counts(levels.alpha, levels.tables.counts),
            build_counts(words.alpha, words.counts),
            build_counts(flags.alpha, flags.counts),
            np.repeat(np.arange(len(levels.tables.sizes)), levels.tables.sizes),
            normal.NormalData(*names, numbers.moments, numbers.prior)
            if numbers.positions.size
            else None,
        )


class Variables(NamedTuple):
    """The model's variables, which are None for an unused part."""

    class_prob: Tensor
    level_prob: Tensor
    word_prob: Tensor
    flag_prob: Tensor
    mean: Tensor
    variance: Tensor


def declare_prior(data: ClassifierData) -> Variables:
    """Add the variables of each part in use to the current model."""
    class_prob = level_prob = word_prob = flag_prob = mean = variance = None
    if data.classes:
        alpha = data.classes.alpha
        class_prob = pm.Dirichlet("class_prob", alpha, shape=alpha.shape, dims=LABEL_DIM)
    if data.levels:
        table = pt.as_tensor(data.level_table).astype("int64")
        level_prob = declare_level_prob(data.levels.alpha, table)
    if data.words:
        alpha = data.words.alpha
        word_prob = pm.Dirichlet("word_prob", alpha, shape=alpha.shape, dims=(LABEL_DIM, "word"))
    if data.flags:
        alpha, beta = data.flags.alpha[..., 0], data.flags.alpha[..., 1]
        flag_prob = pm.Beta("flag_prob", alpha, beta, shape=alpha.shape, dims=(LABEL_DIM, "flag"))
    if data.numbers:
        mean, variance = normal.declare_prior(data.numbers)
    return Variables(class_prob, level_prob, word_prob, flag_prob, mean, variance)


def declare(data: ClassifierData) -> None:
    """Declare the prior and the likelihood, as potentials that accept fractional counts."""
    variables = declare_prior(data)
    for name, part, prob in (
        ("class", data.classes, variables.class_prob),
        ("level", data.levels, variables.level_prob),
        ("word", data.words, variables.word_prob),
    ):
        if part:
            pm.Potential(f"{name}_likelihood", (part.counts * pt.log(prob)).sum())
    if data.flags:
        counts = data.flags.counts[..., 0], data.flags.counts[..., 1]
        pm.Potential(
            "flag_likelihood",
            simplex.compute_bernoulli_log_likelihood(variables.flag_prob, *counts),
        )
    if data.numbers:
        terms = normal.compute_log_likelihood(
            data.numbers.moments, variables.mean, variables.variance
        )
        pm.Potential("feature_likelihood", terms)
