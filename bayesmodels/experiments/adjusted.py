"""Comparison of the arms of an experiment through a regression, so adjusted for its covariates."""

from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.distributions.arms import ArmDraws, ByArm
from bayesmodels.experiments import compare
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, RowArgument, TableLike
from bayesmodels.tables.labels import Levels, format_labels, get_class_index


def _select_class(arms: ArmDraws, label: Label | None) -> tuple[Array, str]:
    """Return the draws with the axes (arm, draw), and the name of their outcome."""
    if arms.classes is None:
        settings.validate_unused(f"a model of {arms.outcome}", label=label)
        return arms.draws[:, 0], arms.outcome
    classes = arms.classes.tolist()
    if label is None:
        raise ValueError(
            f"label must name the class whose probability is compared: {format_labels(classes)}."
        )
    index = get_class_index(classes, label)
    return arms.draws[:, index], f"P({classes[index]!r})"


def compare_arms(
    model: Model,
    X: TableLike,
    column: Label,
    baseline: Label | None = None,
    *,
    label: Label | None = None,
    prob: float = 0.95,
    higher_is_better: bool = True,
    split: ByArm | Literal["equal"] | None = None,
    **row_data: RowArgument,
) -> pd.DataFrame:
    """Compare the arms of an experiment by a regression, and so adjusted for its covariates.

    An arm's mean is the expected outcome averaged over all rows of `X`, had each been in that arm.

    Parameters
    ----------
    model : Model
        Any fitted regression that has the arm as a predictor.
    X : table
        The rows to average over, usually the fitted ones.
    column : label
        The column of the arms. It is categorical, or has two values.
    baseline : label, optional
        By default, a reference level that the formula or the dtype specifies; else as in
        `compare_rates`.
    label : label, optional
        For an outcome of three classes or more, the one whose probability is compared.
    prob, higher_is_better, split
        As in `compare_rates`.
    **row_data
        As in the model's `effects`.

    Returns
    -------
    pandas.DataFrame
        The table of `compare_means`, from the posterior draws. Under a log link, `mean` is the
        posterior median. `plots.rates` draws it.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"arm": ["control", "new"] * 2, "device": ["phone"] * 2 + ["tablet"] * 2}
    >>> rows |= {"k": [100, 150, 200, 250], "n": [1000] * 4}
    >>> model = bm.LogisticRegression(formula="k ~ arm * device").fit(rows, trials="n")
    >>> table = bm.compare_arms(model, rows, "arm")
    >>> table.loc["new", ["difference", "prob_best"]].round(2).tolist()
    [0.05, 1.0]
    """
    if not hasattr(model, "draw_arms"):
        raise TypeError(
            f"compare_arms needs a regression; got a {type(model).__name__}. For a model of "
            "groups, use compare_rates or compare_means."
        )
    levels = (0.5, *settings.compute_tail_levels(prob))
    arms = model.draw_arms(X, column, **row_data)
    draws, outcome = _select_class(arms, label)
    labels = Levels(arms.labels, declared=True, order=arms.labels)
    index = compare.find_baseline_index(labels, baseline)
    attrs = {"outcome": outcome, "baseline": arms.labels[index], "prob": prob}
    attrs |= compare.describe_options(labels, arms.sizes, higher_is_better, split, stacklevel=3)

    def summarize(name: str, values: Array) -> dict[str, Array]:
        return compare.name_interval_columns(name, np.quantile(values, levels, axis=1).T)

    medians, lower, upper = np.quantile(draws, levels, axis=1)
    scores = draws if higher_is_better else -draws
    losses, lifts = scores.max(axis=0) - scores, draws / draws[index] - 1
    if reason := compare.explain_withheld_lift(
        np.mean(draws[index] <= 0), attrs["baseline"], levels
    ):
        attrs["lift_withheld"], lifts = reason, np.full(draws.shape, np.nan)
    columns = {
        "mean": medians if arms.uses_median else draws.mean(axis=1),
        "lower": lower,
        "upper": upper,
        "prob_best": ((losses == 0) / (losses == 0).sum(axis=0)).mean(axis=1),
        "expected_loss": losses.mean(axis=1),
    }
    columns |= summarize("lift", lifts) | summarize("difference", draws - draws[index])
    table = pd.DataFrame(columns, pd.Index(arms.labels, name=column, tupleize_cols=False))
    table.attrs = attrs | {"draws": draws.shape[1]}
    return table.rename_axis(columns=compare.format_header(attrs))
