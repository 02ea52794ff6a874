"""Whether fitted models saw the same data, as far as their statistics can tell."""

import itertools
import math
from collections.abc import Hashable, Mapping

from bayesmodels.comparison.log_scale import find_log_scale, get_response
from bayesmodels.core.model import Model
from bayesmodels.core.target import Totals
from bayesmodels.tables.expressions import Lookup


def _explain_difference(left: Totals, right: Totals) -> str:
    if (left.labels == "numbers") != (right.labels == "numbers"):
        return (
            "One gives y a density and the other a probability, at least in some rows, and those "
            "have different units. Compare their predictions instead, as by compare_estimates."
        )
    if left.labels == right.labels == "numbers" and left.values[0] == right.values[0]:
        return (
            "If one target is a transform of the other, their densities have different units. "
            'Fit both to the same y, or write a log in the formula, as in "log(y) ~ x".'
        )
    return (
        'Fit both to the same y, and the same rows: with missing="drop", drop the incomplete ones '
        "first."
    )


def _is_same_column(left: Model, right: Model) -> bool:
    """Return whether both have the densities of as many rows of a column, on different scales."""
    scales, nodes = list(map(find_log_scale, (left, right))), map(get_response, (left, right))
    names = {
        scale.column if scale else str(node.column) if isinstance(node, Lookup) else node
        for scale, node in zip(scales, nodes, strict=True)
    }
    first, second = (model.compute_fingerprint().target for model in (left, right))
    return (
        scales[0] != scales[1]
        and len(names - {None}) == 1
        and first.labels == second.labels == "numbers"
        and math.isclose(first.values[0], second.values[0])
    )


def validate_same_target(models: Mapping[Hashable, Model]) -> None:
    """Raise a ValueError if the targets differ in kind, number of rows, counts or moments."""
    totals = {name: model.compute_fingerprint().target for name, model in models.items()}
    for left, right in itertools.combinations(models, 2):
        if not (
            totals[left].matches(totals[right]) or _is_same_column(models[left], models[right])
        ):
            raise ValueError(
                f"{left!r} and {right!r} were fitted to different targets, so neither their "
                "evidence nor their log scores can be compared. "
                + _explain_difference(totals[left], totals[right])
            )


def find_feature_difference(models: Mapping[Hashable, Model]) -> str | None:
    """Describe how two models differ in the features that their evidence covers, if they do."""
    (first, left), *others = ((name, model.compute_fingerprint()) for name, model in models.items())
    for name, right in others:
        if left.kinds.keys() != right.kinds.keys():
            return f"{first!r} and {name!r} have different columns"
        if left.kinds != right.kinds:
            return f"{first!r} and {name!r} give their columns different kinds"
        if not left.features.matches(right.features):
            return f"{first!r} and {name!r} saw different values in their columns"
    return None
