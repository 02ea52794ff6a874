"""Comparison of the arms of an A/B/n test."""

import dataclasses
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.distributions.arms import Arms, ByArm, Independent
from bayesmodels.distributions.smooth import LogGamma, LogitBeta, ScaledT
from bayesmodels.experiments import integrals, ranking, validity
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Levels, fold_label, format_labels, to_python_scalar

_FAMILIES = {"beta": LogitBeta, "gamma": LogGamma, "t": ScaledT}
_MODEL_DESCRIPTIONS = {
    "rate": "a BetaBernoulli, a GammaPoisson or a HierarchicalBetaBernoulli",
    "mean": "a NormalMean",
}
_MAX_PROB_NONPOSITIVE_BASELINE = 0.001
_BASELINE_WORDS = ("control", "ctrl", "baseline", "placebo", "holdout", "champion", "original")


def _find_default_baseline(labels: Levels) -> int:
    """Find the first label of a custom order, else one named like a control, else the first."""
    if (
        labels.order
        and Levels.from_values(labels.order, "groups", declared=True).values != labels.order
    ):
        return 0
    words = [re.findall(r"[a-z]+", fold_label(label)) for label in labels.values]
    for word in _BASELINE_WORDS:
        if named := [index for index, label_words in enumerate(words) if word in label_words]:
            return min(named, key=lambda index: len(words[index]))
    return 0


def find_baseline_index(labels: Levels, baseline: Label | None) -> int:
    """Return the index of the arm `baseline`, or of the default one."""
    if baseline is None:
        return _find_default_baseline(labels)
    if (
        not pd.api.types.is_hashable(baseline)
        or (baseline_index := labels.find_indices([to_python_scalar(baseline)])[0]) < 0
    ):
        raise ValueError(
            f"baseline must be one of the labels {format_labels(labels.values)}; got {baseline!r}."
        )
    return baseline_index


def compare_rates(
    coin: Model,
    baseline: Label | None = None,
    *,
    prob: float = 0.95,
    higher_is_better: bool = True,
    split: ByArm | Literal["equal"] | None = None,
) -> pd.DataFrame:
    """Compare the rates of the arms of an experiment: which is the best, and by how much.

    The main columns are

        prob_best[i] = P(rate[i] is the best)
        expected_loss[i] = E|best rate - rate[i]|
        lift[i] = rate[i] / rate[baseline] - 1

    The result is deterministic: independent rates are integrated, and pooled rates are ranked by
    draws with a fixed seed. Stopping at the first look with `prob_best` above 0.95 does not control
    the false positive rate: see `plan_test`.

    Parameters
    ----------
    coin : BetaBernoulli, GammaPoisson or HierarchicalBetaBernoulli
        A model fitted with a label for each arm.
    baseline : label, optional
        The arm that lifts are measured from. By default, the first level of a categorical dtype
        that is not in sorted order; else an arm named like "control"; else the first in sorted
        order.
    prob : float, default=0.95
        The probability of each credible interval, which has equal tails.
    higher_is_better : bool, default=True
        False for rates such as churn. It does not change the sign of the lift.
    split : "equal", mapping or sequence of float, optional
        The intended relative sizes of the arms, by label or in the order of `labels_`. A sample
        ratio mismatch gives a warning.

    Returns
    -------
    pandas.DataFrame
        A row for each label that has data, with the rate's `mean`, `lower` and `upper`;
        `prob_best`; `expected_loss`; and `lift` (the median, as the mean can be infinite),
        `lift_lower` and `lift_upper`. Pooled rates add `rank`, `rank_lower` and `rank_upper`, where
        1 is the best. The name of the columns and `attrs` give the baseline, the prior and any
        caveat.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.BetaBernoulli().fit_counts({"A": 10, "B": 15}, 100)
    >>> bm.compare_rates(model)["prob_best"].round(2).to_dict()
    {'A': 0.15, 'B': 0.85}
    """
    return _compare_groups("rate", coin, baseline, prob, higher_is_better, split)


def compare_means(
    model: Model,
    baseline: Label | None = None,
    *,
    prob: float = 0.95,
    higher_is_better: bool = True,
    split: ByArm | Literal["equal"] | None = None,
) -> pd.DataFrame:
    """Compare the means of the arms of an experiment: which is the best, and by how much.

    Parameters
    ----------
    model : NormalMean
        A model fitted with a label for each arm.
    baseline, prob, higher_is_better, split
        As in `compare_rates`.

    Returns
    -------
    pandas.DataFrame
        The table of `compare_rates`, with `difference`, `difference_lower` and `difference_upper`
        from the baseline. If the baseline's mean may be zero or negative, the lifts are NaN and
        `attrs["lift_withheld"]` gives the reason.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.NormalMean().fit_moments(500, {"control": 10, "new": 11}, 8)
    >>> bm.compare_means(model).loc["new", ["difference", "prob_best"]].round(2).tolist()
    [1.0, 0.98]
    """
    return _compare_groups("mean", model, baseline, prob, higher_is_better, split)


def _read_arms(variable: str, model: Model) -> tuple[Arms, Levels]:
    arms = model.build_arms() if hasattr(model, "build_arms") else None
    if arms is None or arms.variable != variable:
        raise TypeError(
            f"compare_{variable}s needs {_MODEL_DESCRIPTIONS[variable]}; "
            f"got a {type(model).__name__}."
            + (f" Use compare_{arms.variable}s." if arms else "")
            + " For a regression, use compare_arms." * hasattr(model, "draw_arms")
        )
    if arms.labels is None:
        raise ValueError(
            f"compare_{variable}s needs two {variable}s or more. Fit with groups, or give totals "
            "for each label."
        )
    return arms, arms.labels


def describe_options(
    labels: Levels,
    sizes: Array,
    higher_is_better: bool,
    split: ByArm | Literal["equal"] | None,
    stacklevel: int,
) -> dict[str, object]:
    """Return the table's `attrs` for these options, and warn of a sample ratio mismatch."""
    settings.validate_choice(higher_is_better, "higher_is_better", (True, False))
    attrs: dict[str, object] = {} if higher_is_better else {"higher_is_better": False}
    if split is not None:
        attrs["split_p_value"], mismatch = validity.detect_split_mismatch(split, labels, sizes)
        if mismatch:
            attrs["split_mismatch"] = mismatch
            warnings.warn(mismatch, stacklevel=stacklevel)
    return attrs


def explain_withheld_lift(prob_nonpositive: float, baseline: Label, levels: Sequence[float]) -> str:
    """Return why there is no lift over a baseline that may not be positive, or else ""."""
    if prob_nonpositive <= min(_MAX_PROB_NONPOSITIVE_BASELINE, min(levels) / 10):
        return ""
    return (
        f"The mean of the baseline {baseline!r} is zero or negative with probability "
        f"{prob_nonpositive:.2g}, so a ratio to it is not meaningful. Use the column difference."
    )


def _compare_groups(
    variable: str,
    model: Model,
    baseline: Label | None,
    prob: float,
    higher_is_better: bool,
    split: ByArm | Literal["equal"] | None,
) -> pd.DataFrame:
    levels = (0.5, *settings.compute_tail_levels(prob))
    arms, all_labels = _read_arms(variable, model)
    attrs = describe_options(all_labels, arms.sizes, higher_is_better, split, stacklevel=4)

    # A prior alone beats any arm whose data are poor enough.
    has_data = arms.sizes > 0
    if empty := list(itertools.compress(all_labels.values, ~has_data)):
        attrs["without_data"] = empty
    if has_data.sum() < 2:
        reason = (
            f"there are no {'trials' if variable == 'rate' else 'rows'} for {format_labels(empty)}"
        )
        raise ValueError(
            f"compare_{variable}s needs two {variable}s or more, but "
            f"{reason if empty else f'there is only {format_labels(all_labels.values)}'}. "
            f"{attrs.get('split_mismatch', '')}".strip()
        )
    if baseline is not None and not has_data[find_baseline_index(all_labels, baseline)]:
        raise ValueError(f"The baseline {baseline!r} has no data. Choose another.")
    labels = dataclasses.replace(
        all_labels, values=tuple(itertools.compress(all_labels.values, has_data))
    )
    baseline_index = find_baseline_index(labels, baseline)

    if isinstance(posterior := arms.posterior, Independent):
        limits.COMPARED_RATES.enforce(len(labels), "This comparison", "Compare fewer labels.")
        posterior = dataclasses.replace(posterior, parameters=posterior.parameters[has_data])
        columns, extra_attrs = _compare_independent_arms(
            posterior, labels, baseline_index, levels, higher_is_better
        )
    else:
        limits.RANKED_RATES.enforce(has_data.size, "This ranking", "Sort summary() instead.")
        prob_best, losses, lifts, ranks = ranking.rank_arms(
            posterior, has_data, baseline_index, levels, higher_is_better
        )
        columns = {"prob_best": prob_best, "expected_loss": losses}
        columns |= name_interval_columns("lift", lifts) | name_interval_columns("rank", ranks)
        extra_attrs = {"draws": ranking.count_draws(has_data.size)}

    summary = model.summary(prob)
    first = summary.index.tolist().index(model.layout_.get_parameter_name(variable, 0))
    rows = first + np.flatnonzero(has_data)
    estimates = {name: summary[name].to_numpy()[rows] for name in ("mean", "lower", "upper")}
    table = pd.DataFrame(estimates | columns, model.labels_[has_data])
    table.attrs = {
        "prior": arms.prior,
        "baseline": to_python_scalar(table.index[baseline_index]),
        "prob": prob,
    }
    table.attrs |= attrs | extra_attrs
    table.columns.name = format_header(table.attrs)
    return table


def name_interval_columns(name: str, values: Array) -> dict[str, Array]:
    """Name the median, lower and upper columns of `values`."""
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), values.T, strict=True))


def _compare_independent_arms(
    posterior: Independent,
    labels: Levels,
    baseline_index: int,
    levels: Sequence[float],
    higher_is_better: bool,
) -> tuple[dict[str, Array], dict[str, object]]:
    """Compute the table's columns by integration, and the reason for any that are withheld."""
    are_means = posterior.family == "t"
    if are_means and (has_infinite_mean := posterior.parameters[:, 0] <= 1).any():
        raise ValueError(
            "There are too few rows of "
            f"{format_labels(itertools.compress(labels.values, has_infinite_mean))} "
            "for a finite expected loss. Add rows, or specify a stronger prior."
        )
    arms = [_FAMILIES[posterior.family](*row) for row in posterior.parameters]
    baseline = arms[baseline_index]

    def compare_with_baseline(name: str, quantiles: Callable[..., Array]) -> dict[str, Array]:
        rows = [
            np.zeros(3) if arm is baseline else quantiles(arm, baseline, levels)
            for arm in track_progress(arms, len(arms), f"Integrating each {name}")
        ]
        return name_interval_columns(name, np.array(rows))

    prob_best, losses = integrals.compute_best(arms, higher_is_better)
    columns = {"prob_best": prob_best, "expected_loss": losses}
    attrs: dict[str, object] = {}
    if not are_means:
        return columns | compare_with_baseline("lift", integrals.compute_rate_lifts), attrs
    prob_nonpositive = baseline.cdf(np.zeros(1)).item()
    if reason := explain_withheld_lift(prob_nonpositive, labels.values[baseline_index], levels):
        columns |= name_interval_columns("lift", np.full((len(arms), 3), np.nan))
        attrs["lift_withheld"] = reason
    else:
        columns |= compare_with_baseline("lift", integrals.compute_mean_lifts)
    return columns | compare_with_baseline("difference", integrals.compute_differences), attrs


def format_header(attrs: dict[str, Any]) -> str:
    """Return the name of a comparison's columns: its baseline, prior or outcome, and caveats."""
    empty = attrs.get("without_data", ())
    named = format_labels(empty) if len(empty) < 3 else f"{len(empty):,} labels"
    notes = {
        "higher_is_better": "lower is better",
        "without_data": f"no data for {named}",
        "lift_withheld": "no lift: the baseline may be zero or negative",
        "split_mismatch": "sizes contradict the split",
    }
    messages = [note for key, note in notes.items() if key in attrs]
    titles = [f"{key} {attrs[key]}" for key in ("baseline", "prior", "outcome") if key in attrs]
    return ", ".join(titles + messages)
