"""The names, dimensions and coordinates of a classifier's variables."""

import itertools

from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES
from bayesmodels.naive_bayes.priors.columns import Features
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics
from bayesmodels.tables.labels import LABEL_DIM, Columns


def _build_level_labels(columns: Columns, features: Features) -> list[str]:
    if not (axes := features.parts.levels.tables.axes):
        return []
    title = dict(zip(columns.names, columns.get_display_names(), strict=True))
    bins = features.numbers.format_bin_names()
    labels: list[str] = []
    for group, group_axes in axes.items():
        by_column = (
            [f"{title[name]}={level}" for level in bins.get(name, axis.values)]
            for name, axis in zip(group, group_axes, strict=True)
        )
        labels += map(", ".join, itertools.product(*by_column))
    return labels


def build_classifier_layout(statistics: ClassStatistics, features: Features) -> Layout:
    """Build the layout. Each variable has the class dimension and one for its part."""
    titles = statistics.columns.get_display_names()
    classes, _, flags, words, numbers = features.parts
    numeric_labels = [
        f"log({titles[position]})" if is_log else titles[position]
        for position, is_log in zip(numbers.positions, numbers.is_log, strict=True)
    ]
    dims: dict[str, tuple[str, ...]] = {"class_prob": (LABEL_DIM,)}
    coords = {LABEL_DIM: build_coordinate(statistics.labels.values)}
    for dim, variables, labels in (
        ("level", ("level_prob",), _build_level_labels(statistics.columns, features)),
        ("flag", ("flag_prob",), [titles[position] for position in flags.positions.tolist()]),
        ("word", ("word_prob",), [titles[position] for position in words.positions.tolist()]),
        ("feature", NORMAL_VARIABLES, numeric_labels),
    ):
        if labels:
            dims |= dict.fromkeys(variables, (LABEL_DIM, dim))
            coords[dim] = build_coordinate(labels)
    return Layout(
        dims, coords, {} if classes.constant is None else {"class_prob": classes.constant}
    )
