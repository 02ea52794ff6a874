"""The tables of `summary` and `feature_effects`."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesmodels.core import settings
from bayesmodels.core.layout import Layout
from bayesmodels.core.posterior import Marginals, Posterior, UndefinedError
from bayesmodels.runtime.arrays import Array, Values

_INTERVAL_LABELS = {"equal": "ETI", "hdi": "HDI"}
INTERVALS = tuple(_INTERVAL_LABELS)
_GOLDEN = (np.sqrt(5) - 1) / 2
_SEARCH_STEPS = 28


def find_shortest_interval(marginals: Marginals, prob: float) -> tuple[Array, Array]:
    """Find each entry's shortest `prob` interval, by golden-section search on its lower tail."""

    def compute_width(tail: Array) -> Array:
        return marginals.ppf(tail + prob) - marginals.ppf(tail)

    tail_mass = np.full(np.shape(marginals.ppf(0.5)), 1 - prob)
    start, length = np.zeros_like(tail_mass), tail_mass
    best = _GOLDEN * tail_mass
    best_width = compute_width(best)
    for _ in range(_SEARCH_STEPS):
        candidate = 2 * start + length - best
        candidate_width, length = compute_width(candidate), _GOLDEN * length
        is_better = candidate_width < best_width
        worse = np.where(is_better, best, candidate)
        best = np.where(is_better, candidate, best)
        best_width = np.where(is_better, candidate_width, best_width)
        start = np.where(worse < best, worse, start)
    # A density that is maximal at a bound of its support has its interval end there.
    first, last = marginals.support()
    best = np.where((best < 2 * length) & np.isfinite(first), 0, best)
    best = np.where((best > tail_mass - 2 * length) & np.isfinite(last), tail_mass, best)
    return marginals.ppf(best), marginals.ppf(1 - (tail_mass - best))


def label_interval(table: pd.DataFrame, prob: float, kind: str) -> pd.DataFrame:
    """State the credible interval's probability and kind in the table's header and `attrs`."""
    table.attrs = {"prob": prob, "interval": kind}
    return table.rename_axis(columns=f"{100 * prob:.10g}% {_INTERVAL_LABELS[kind]}")


def build_summary(
    posterior: Posterior, marginals: Mapping[str, Marginals], layout: Layout, prob: float, kind: str
) -> pd.DataFrame:
    """Tabulate each parameter's point estimates, sd and credible interval of this `kind`."""
    low, high = settings.compute_tail_levels(prob)
    is_equal = settings.validate_choice(kind, "interval", INTERVALS) == "equal"
    bounds = {
        name: (marginal.ppf(low), marginal.ppf(high))
        if is_equal
        else find_shortest_interval(marginal, prob)
        for name, marginal in marginals.items()
    }
    columns: dict[str, Values] = {"mle": {name: np.array(np.nan) for name in marginals}}
    with contextlib.suppress(UndefinedError):
        columns["mle"] = posterior.compute_estimate("mle")
    columns["map"] = posterior.compute_estimate("map")
    columns["mean"] = posterior.compute_estimate("mean")
    columns["sd"] = {name: marginal.std() for name, marginal in marginals.items()}
    columns["lower"] = {name: lower for name, (lower, _) in bounds.items()}
    columns["upper"] = {name: upper for name, (_, upper) in bounds.items()}
    table = {}
    for column, values in columns.items():
        values = values | {name: v * (column != "sd") for name, v in layout.constants.items()}
        table[column] = np.concatenate(
            [np.resize(values[name], layout.get_shape(name)).ravel() for name in layout.dims]
        )
    index = [p for name in layout.dims for p in layout.list_parameter_names(name)]
    return label_interval(pd.DataFrame(table, index), prob, kind)


def select_strongest_effects(
    parts: list[pd.DataFrame], top: int | None, display_name: str
) -> pd.DataFrame:
    """Select the `top` rows of (lower, median, upper) whose intervals lie furthest from zero."""
    table = pd.concat(parts).set_axis(
        pd.Index(["lower", "median", "upper"], name=display_name), axis=1
    )
    lower, _, upper = table.to_numpy().T
    return table.iloc[np.argsort(-np.maximum(lower, -upper), kind="stable")[:top]]
