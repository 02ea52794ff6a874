"""The changes of the features that make their coefficients comparable."""

from collections import defaultdict

import numpy as np

from bayesmodels.regression.protocols import DesignStatistics
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.design import ColumnKey


def compute_feature_steps(statistics: DesignStatistics) -> tuple[Array, Array]:
    """Return each feature's step, and whether it is an indicator.

    The step is 1 for an indicator, and otherwise the sd of the feature's numeric factors. The sd of
    the feature itself would depend on a level's frequency, and so misrank the levels.
    """
    design = statistics.design
    means, sds = statistics.compute_feature_means(), statistics.compute_feature_sds()
    numeric_parts = [
        tuple(pair for pair in design.keys[index] if pair[0] not in design.levels)
        for index in design.feature_indices
    ]
    indices_by_part: dict[ColumnKey, dict[Label, list[int]]] = defaultdict(dict)
    for index, (part, feature) in enumerate(zip(numeric_parts, design.features, strict=True)):
        indices_by_part[part].setdefault(feature.term, []).append(index)
    units: dict[ColumnKey, tuple[float, bool]] = {(): (1, True)}
    for part in indices_by_part.keys() - units.keys():
        # Its first term is the number itself, or columns that add up to it and share no row.
        columns = next(iter(indices_by_part[part].values()))
        mean, sd = means[columns].sum(), np.hypot.reduce(sds[columns])
        if len(columns) > 1:
            sd = np.sqrt(max(sd**2 + means[columns] @ means[columns] - mean**2, 0))
        is_binary = 0 < mean < 1 and np.isclose(sd, np.sqrt(mean * (1 - mean)), 1e-7, 0)
        units[part] = (1, True) if is_binary else (sd, False)
    steps, is_indicator = zip(*map(units.__getitem__, numeric_parts), strict=True)
    return np.array(steps), np.array(is_indicator)
