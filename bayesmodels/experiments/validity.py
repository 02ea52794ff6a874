"""Parsing of per-arm arguments, and the test for a sample ratio mismatch."""

from typing import Literal

import numpy as np
import scipy

from bayesmodels.core import settings
from bayesmodels.distributions.arms import ByArm
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, format_labels, to_python_scalar

_SIGNIFICANCE_LEVEL = 0.001
_MIN_EXPECTED_COUNT = 5


def read_arm_values(argument: ByArm, name: str, labels: Levels) -> dict[Label, float]:
    """Convert the argument called `name` to a positive number for each arm.

    A sequence follows the order of `labels`. A mapping may omit labels or add others.
    """
    if hasattr(argument, "items"):
        keys = [to_python_scalar(key) for key, _ in argument.items()]
        values = [v for _, v in argument.items()]
        indices = labels.find_indices(keys)
        keys = [
            key if index < 0 else labels.values[index]
            for key, index in zip(keys, indices, strict=True)
        ]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{name} names an arm twice: {format_labels(keys)}.")
    elif np.ndim(argument) == 1 and len(argument) == len(labels):
        keys, values = list(labels.values), list(argument)
    else:
        raise ValueError(
            f"{name} must map each of the arms {format_labels(labels.values)} to a number, or list "
            f"one for each in that order; got {argument!r}."
        )
    numbers = [
        settings.validate_number(value, f"Each value of {name}", above=0) for value in values
    ]
    return dict(zip(keys, numbers, strict=True))


def detect_split_mismatch(
    split: ByArm | Literal["equal"], labels: Levels, sizes: Array
) -> tuple[float, str]:
    """Test the arms' `sizes` against the intended allocation `split`.

    Return the p-value and a message, which is empty unless p < `_SIGNIFICANCE_LEVEL`.
    """
    size_by_label = dict(zip(labels.values, sizes, strict=True))
    if settings.equals_string(split, "equal"):
        # Arms of size 0 are included: an unused category may result from filtered rows, but also
        # from a broken assignment.
        split = dict.fromkeys(size_by_label, 1)
    allocation = read_arm_values(split, "split", labels)
    if unallocated_labels := [
        label for label, size in size_by_label.items() if size and label not in allocation
    ]:
        raise ValueError(
            f"split has no share for {format_labels(unallocated_labels)}; it names "
            f"{format_labels(allocation)}."
        )
    observed = np.array([size_by_label.get(label, 0.0) for label in allocation])
    if (observed % 1).any():
        raise ValueError(
            "split is tested on the number of units in each arm, but these sizes are not "
            f"integers: {format_labels(observed)}. Fit one unweighted row for each unit."
        )
    total, probabilities = (
        observed.sum(),
        np.array(list(allocation.values())) / sum(allocation.values()),
    )
    if len(allocation) < 2 or not total:
        return 1.0, ""
    if len(allocation) == 2 or (total * probabilities).min() < _MIN_EXPECTED_COUNT:
        # Exact binomial tails, with Bonferroni's correction over the arms.
        binomial = scipy.stats.binom(total, probabilities)
        tail = np.minimum(binomial.cdf(observed), binomial.sf(observed - 1)).min()
        p_value = min(2 * tail * (1 if len(allocation) == 2 else len(allocation)), 1.0)
    else:
        p_value = scipy.stats.chisquare(observed, total * probabilities).pvalue
    if p_value >= _SIGNIFICANCE_LEVEL:
        return float(p_value), ""
    outlier_index = np.abs((observed - total * probabilities) / np.sqrt(probabilities)).argmax()
    outlier_index = observed.argmin() if not observed.all() else outlier_index
    arm, expected = list(allocation)[outlier_index], total * probabilities[outlier_index]
    return float(p_value), (
        f"The arms' sizes contradict the intended split (p = {p_value:.2g}): "
        f"{arm!r} has {observed[outlier_index]:,.0f} of {total:,.0f}, where "
        f"{expected:,.0f} were expected. Check the assignment and the logging "
        "before you trust a comparison."
    )
