"""The column kinds that the merged statistics imply, and the model parts that follow from them."""

from typing import Any, NamedTuple

import numpy as np

from bayesmodels.core import settings
from bayesmodels.naive_bayes.column_spec import ColumnSpec, Settings
from bayesmodels.naive_bayes.parts import ClassPart, CountPart, LevelPart, Parts
from bayesmodels.naive_bayes.priors.gaussian import validate_gaussian_prior
from bayesmodels.naive_bayes.priors.numbers import NumberColumns
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics, find_name_indices
from bayesmodels.naive_bayes.statistics.levels import LevelCounts
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import Levels, format_labels


def validate_priors(parameters: Settings) -> None:
    """Raise if a setting of the prior is invalid."""
    if settings.validate_number(parameters.get("alpha", 1), "alpha", minimum=0) == 0:
        raise ValueError(
            'alpha must be greater than 0. For no smoothing, predict with estimate="mle".'
        )
    settings.validate_number(parameters["class_alpha"], "class_alpha", minimum=0)
    if (prior := parameters["class_prior"]) is not None:
        values = dict(prior).values() if hasattr(prior, "keys") else np.ravel(prior)
        if (
            abs(
                sum(settings.validate_number(value, "class_prior", minimum=0) for value in values)
                - 1
            )
            > 1e-6
        ):
            raise ValueError(f"class_prior must add up to 1; got {prior!r}.")
    validate_gaussian_prior(parameters.get("gaussian_prior", "auto"))


def read_class_prior(prior: Any, labels: Levels) -> Array | None:
    """Return the setting `class_prior` in the order of the classes."""
    if prior is None:
        return None
    by_label = (
        dict(prior) if hasattr(prior, "keys") else dict(zip(labels.values, prior, strict=False))
    )
    if len(prior) != len(labels) or by_label.keys() != set(labels.values):
        raise ValueError(
            f"class_prior needs a value for each class: {format_labels(labels.values)}."
        )
    return np.array([by_label[label] for label in labels.values], dtype=float)


class Features(NamedTuple):
    """The columns of a fitted classifier.

    Attributes
    ----------
    kinds : ndarray
        The kind of each column.
    parts : Parts
        The statistics and priors, by likelihood.
    numbers : NumberColumns
        The mapping from the numeric columns to parts.
    is_specified_flag : ndarray
        For each column of `parts.flags`, whether its kind was specified and not inferred.
    """

    kinds: Array
    parts: Parts
    numbers: NumberColumns
    is_specified_flag: Array

    @classmethod
    def from_statistics(
        cls, statistics: ClassStatistics, spec: ColumnSpec, parameters: Settings
    ) -> Features:
        """Derive the parts from the statistics and the estimator's constructor `parameters`."""
        names, alpha = statistics.columns.names, parameters.get("alpha", 1)
        kinds = np.empty(len(names), dtype=object)
        kinds.fill("categorical")
        for kind, positions in spec.get_specified_kinds(statistics.columns).items():
            kinds[positions] = kind
        numbers = NumberColumns(statistics, kinds, parameters.get("gaussian_prior", "auto"))
        kinds[numbers.positions] = numbers.kinds
        flags, is_specified_flag = _build_flag_part(statistics, numbers, alpha)
        class_prob = read_class_prior(parameters["class_prior"], statistics.labels)
        parts = Parts(
            ClassPart(statistics.class_counts, parameters["class_alpha"], class_prob),
            _build_level_part(statistics, numbers, alpha),
            flags,
            CountPart(
                find_name_indices(statistics.words.names, names), statistics.words.table[0], alpha
            ),
            numbers.part,
        )
        return cls(kinds, parts, numbers, is_specified_flag)


def _build_level_part(
    statistics: ClassStatistics, numbers: NumberColumns, alpha: float
) -> LevelPart:
    tables, names = statistics.level_counts, statistics.columns.names
    if numbers.binned_indices.size:
        bins = numbers.build_bin_counts()
        tables = LevelCounts(tables.axes | bins.axes, np.hstack([tables.counts, bins.counts]))
    groups = [group for group, size in zip(tables.axes, tables.sizes, strict=True) if size]
    order = find_name_indices([group[0] for group in groups], names).argsort()
    groups = [groups[index] for index in order]
    positions = find_name_indices([name for group in groups for name in group], names)
    return LevelPart(positions, tables.select_groups(groups), alpha)


def _build_flag_part(
    statistics: ClassStatistics, numbers: NumberColumns, alpha: float
) -> tuple[CountPart, Array]:
    specified = find_name_indices(statistics.flags.names, statistics.columns.names)
    counts = statistics.flags.table
    is_flag = numbers.kinds == "bernoulli"
    positions = np.append(specified, numbers.positions[is_flag])
    order = positions.argsort(kind="stable")
    if is_flag.any():
        inferred = statistics.get_binary_counts()[..., is_flag]
        counts = np.concatenate([counts, inferred], axis=2)[..., order]
    part = CountPart(positions[order], np.stack(list(counts), axis=-1), alpha)
    return part, order < specified.size
