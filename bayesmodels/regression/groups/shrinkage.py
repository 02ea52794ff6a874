"""Each group's unpooled estimate beside its posterior, on the scale of η."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmodels.core import settings
from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.groups.design import multiply_roots
from bayesmodels.regression.groups.model import RowExpansion
from bayesmodels.regression.groups.posterior import GroupPosterior
from bayesmodels.runtime.arrays import ROUNDING, TINY, Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import LABEL_DIM


class Pooling(NamedTuple):
    """Each group's size, its unpooled estimate with the standard error, and its posterior.

    `slope` is the name of the column whose slope they describe, or empty for the mean.
    """

    labels: Sequence[Label]
    sizes: Array
    unpooled: Array
    errors: Array
    pooled: Marginals
    slope: str


def select_slope(of: str, names: Sequence[str]) -> int | None:
    """Return the index among `names` of the slope that `of` selects, or None for the mean."""
    choices = ("mean", *(("slope", *names) if names else ()))
    index = choices.index(settings.validate_choice(of, "of", choices))
    return max(index - 2, 0) if index else None


def build_shrinkage_table(pooling: Pooling, prob: float, mean_name: str) -> pd.DataFrame:
    """Tabulate the estimates and their intervals."""
    (low, high), unpooled, pooled = (
        settings.compute_tail_levels(prob),
        pooling.unpooled,
        pooling.pooled,
    )
    margin = pooling.errors * NORMAL.ppf(high)
    columns = {"size": pooling.sizes, "own": unpooled}
    columns |= {"own_lower": unpooled - margin, "own_upper": unpooled + margin}
    columns |= {"pooled": pooled.mean(), "lower": pooled.ppf(low), "upper": pooled.ppf(high)}
    title = f"slope on {pooling.slope}" if pooling.slope else mean_name
    return pd.DataFrame(columns, pd.Index(pooling.labels, tupleize_cols=False)).rename_axis(
        columns=title
    )


def _sum_by_group(codes: Array, values: Array) -> Array:
    totals = np.zeros((codes.max() + 1, *values.shape[1:]))
    np.add.at(totals, codes, values)
    return totals


def _invert(matrices: Array) -> Array:
    return np.linalg.inv(matrices + TINY * np.eye(matrices.shape[-1]))


@np.errstate(invalid="ignore", divide="ignore")
def compare_pooling(posterior: GroupPosterior, of: str, group: str | None) -> Pooling:
    """Estimate each group's mean or slope from its own rows, and find its posterior.

    The estimate is the mean of η over the group's rows, or else its slope on a varying column, by
    weighted least squares on the working response. For normal noise, that response is y. With
    unordered classes, a group has one for the log odds of each class but the first.
    """
    model, sample, terms = posterior.model, posterior.sample, posterior.terms
    grouping = terms.names.index(
        settings.validate_choice(group or terms.names[0], "group", tuple(terms.names))
    )
    slopes = {
        c.name: k
        for k, c in enumerate(terms.columns)
        if c.grouping == grouping and c.feature is not None
    }
    index, codes = select_slope(of, list(slopes)), terms.codes[:, grouping]
    slope = "" if index is None else list(slopes)[index]
    points, roots, standardized = sample.target.decode(sample.states)
    effects = multiply_roots(model.design.groupings, roots, standardized)
    point = points.mean(axis=0)
    eta = model.fixed @ point[: model.weight_count] + model.design.matrix @ effects.mean(axis=0)
    expansion = RowExpansion(model, point, eta)
    frequencies, count = model.likelihood.outcomes.weights, model.predictor_count
    weights = np.moveaxis(expansion.compute_weights(clip=True), -1, 0)
    design, is_constant = np.broadcast_to(np.eye(count), weights.shape), np.zeros(1, bool)
    if slope:  # the design is made orthogonal to the intercepts
        z = terms.z[:, slopes[slope]]
        z = z - (references := z[np.unique(codes, return_index=True)[1]][codes])
        is_constant = np.bincount(codes, np.abs(z) > ROUNDING * np.abs(references)) == 0
        design = design * z[:, None, None]
        means = _invert(_sum_by_group(codes, weights)) @ _sum_by_group(codes, weights @ design)
        design = design - means[codes]
    covariances = _invert(_sum_by_group(codes, design.mT @ weights @ design))
    covariances = np.where(is_constant[:, None, None], np.nan, covariances)
    gains = terms.mixing @ covariances[codes] @ design.mT
    # Each row's (class, predictor) entries go to the row (group, class) and the column of its η.
    rows, columns = np.broadcast_arrays(
        (count * codes[:, None] + np.arange(count))[..., None],
        np.arange(eta.size).reshape(count, -1).T[:, None],
    )
    averages = sparse.csr_array(((gains @ weights).ravel(), (rows.ravel(), columns.ravel())))
    steps = _sum_by_group(codes, np.matvec(gains, (frequencies * expansion.scores[:count]).T))
    draws = (averages @ model.fixed) @ points[:, : model.weight_count].T
    draws += (averages @ model.design.matrix) @ effects.T
    errors = np.sqrt(np.einsum("cp,gpq,cq->gc", terms.mixing, covariances, terms.mixing))
    sizes = model.likelihood.family.count_observations(model.likelihood.outcomes.row_data)
    labels = terms.get_labels(grouping)
    if count > 1:
        labels = [f"{group}, {name}" for group in labels for name in terms.layout.coords[LABEL_DIM]]
    estimates = averages @ eta + steps.ravel(), errors.ravel(), Empirical(draws.T)
    return Pooling(labels, np.bincount(codes, frequencies * sizes).repeat(count), *estimates, slope)
