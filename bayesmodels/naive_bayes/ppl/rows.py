"""The model on rows, with one observed variable for the non-missing values of each part."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine.problem import Tensor, index_tensor
from bayesmodels.naive_bayes.parts import Cells, LevelCodes, Parts
from bayesmodels.naive_bayes.ppl.model import ClassifierData, declare_prior
from bayesmodels.naive_bayes.statistics.levels import LevelCounts
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.csr import to_dense


def _observe_levels(
    level_prob: Tensor, tables: LevelCounts, codes: LevelCodes, classes: Array
) -> None:
    cells, sizes = tables.cell_by_slot[codes.find_slots()], np.array(tables.sizes)
    (rows, columns), starts = np.nonzero(cells >= 0), sizes.cumsum() - sizes
    # Tables of unequal lengths, padded with cells of probability zero.
    is_level = np.arange(sizes.max()) < sizes[:, None]
    by_table = level_prob[:, (starts[:, None] + np.arange(sizes.max())) * is_level] * is_level
    probabilities = index_tensor(by_table, classes[rows], columns)
    pm.Categorical("levels", probabilities, observed=cells[rows, columns] - starts[columns])


def _observe_words(word_prob: Tensor, counts: Array) -> None:
    if (counts % 1).any() or counts.sum(axis=1).max() >= 2**31:
        raise ValueError(
            "pm.Multinomial would truncate fractional counts and wrap those of 2**31 or "
            "more. Call to_pymc() without X and y, which accepts any counts."
        )
    counts = counts.astype(int)
    pm.Multinomial("words", counts.sum(axis=1), word_prob, observed=counts)


def declare_rows(parts: Parts, cells: Cells, classes: Array) -> None:
    """Declare the model on rows. `classes` holds each row's class index."""
    limits.POINTWISE_BYTES.enforce(
        24 * cells.row_count * sum(part.positions.size for part in parts[1:]),
        "The row-by-row model",
        "Pass fewer rows, or call to_pymc() without any.",
    )
    data = ClassifierData.from_parts(parts)
    variables = declare_prior(data)
    class_prob = variables.class_prob if data.classes else parts.classes.constant
    pm.Categorical("y", class_prob, observed=classes, dims="row")
    if data.levels:
        _observe_levels(variables.level_prob, parts.levels.tables, cells.levels, classes)
    if data.words:
        _observe_words(
            index_tensor(variables.word_prob, classes), to_dense(cells.words.get_validated_block())
        )
    if data.flags:
        is_set, is_missing = to_dense(cells.flags.is_set).astype(int), cells.flags.is_missing
        rows, columns = np.nonzero(
            np.ones_like(is_set) if is_missing is None else ~to_dense(is_missing)
        )
        probabilities = index_tensor(variables.flag_prob, classes[rows], columns)
        pm.Bernoulli("flags", probabilities, observed=is_set[rows, columns])
    if data.numbers:
        rows, columns = np.nonzero(~np.isnan(cells.numbers))
        mean, variance = (
            index_tensor(v, classes[rows], columns) for v in (variables.mean, variables.variance)
        )
        pm.Normal("features", mean, pt.sqrt(variance), observed=cells.numbers[rows, columns])
