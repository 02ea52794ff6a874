"""A classifier's log odds, split into each column's contribution."""

import numpy as np
import pandas as pd

from bayesmodels.naive_bayes.parts import Parts
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Columns, Levels, format_labels, to_python_scalar


def choose_class_pairs(
    log_proba: Array, labels: Levels, label: Label | None, against: Label | None
) -> Array:
    """Return the two class indices to compare, with shape (2, rows). Overwrites `log_proba`."""
    if len(labels) < 2:
        raise ValueError("There are no odds to explain: the model has seen only one class.")
    if label is None and against is None and len(labels) == 2:
        label = labels.values[1]
    first = np.maximum(log_proba, np.finfo(float).min, out=log_proba).argmax(axis=1)
    log_proba[np.arange(first.size), first] = -np.inf
    second = log_proba.argmax(axis=1)

    def find_indices(requested: Label | None, excluded: int | Array) -> Array:
        if requested is None:
            return np.where(first == excluded, second, first)
        if to_python_scalar(requested) not in labels.index_by_value:
            raise ValueError(
                f"{requested!r} is not one of the classes {format_labels(labels.values)}."
            )
        return np.full(first.size, labels.index_by_value[to_python_scalar(requested)])

    label_indices = find_indices(label, labels.index_by_value.get(to_python_scalar(against), -1))
    return np.stack([label_indices, find_indices(against, label_indices)])


class Contributions:
    """Arranges contributions: the prior, then each column or joint group in the order of X."""

    def __init__(self, columns: Columns, parts: Parts) -> None:
        titles, is_shown = columns.get_display_names(), np.ones(len(columns.names), dtype=bool)
        first_positions, positions = [], iter(parts.levels.positions.tolist())
        for group in parts.levels.tables.axes:
            first, *others = group_positions = [next(positions) for _ in group]
            first_positions.append(first)
            if others:
                titles[first] = " & ".join(str(titles[position]) for position in group_positions)
                is_shown[others] = False
        shown = (titles[position] for position in np.flatnonzero(is_shown).tolist())
        self.titles = pd.Index(["(prior)", *shown], tupleize_cols=False)
        terms = (
            first_positions,
            parts.flags.positions,
            parts.words.positions,
            parts.numbers.positions,
        )
        self._indices: list[Array] = [
            np.array([0]),
            *(is_shown.cumsum()[part] for part in terms if len(part)),
        ]

    def combine_terms(self, terms: list[Array]) -> Array:
        """Sum the result of `create_odds_function` by column. A lognormal column has two terms."""
        contributions = np.zeros((len(terms[0]), len(self.titles)))
        for indices, part in zip(self._indices, terms, strict=True):
            is_contiguous = indices[-1] - indices[0] + 1 == len(indices)
            columns = slice(indices[0], indices[-1] + 1) if is_contiguous else indices
            contributions[:, columns] += part
        return contributions

    def build_frame(
        self, contributions: Array, index: pd.Index | None, classes: Array, pairs: Array
    ) -> pd.DataFrame:
        """Build a DataFrame indexed by each row's label and by the two classes that it compares."""
        rows = pd.RangeIndex(len(contributions)) if index is None else index.to_flat_index()
        codes, labels = rows.factorize()
        levels = [labels, *[pd.Index(classes, tupleize_cols=False)] * 2]
        index = pd.MultiIndex(levels, [codes, *pairs], names=["row", "label", "against"])
        return pd.DataFrame(contributions, index, self.titles.copy(), copy=False)
