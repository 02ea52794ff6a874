"""Decisions that minimize the expected loss under a predictive distribution."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmodels.core.posterior import Marginals
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, TableLike
from bayesmodels.tables.containers import to_pandas
from bayesmodels.tables.labels import create_label_array, fold_label, format_labels

_SUM_TOLERANCE = 1e-4  # single precision, or probabilities rounded for print
_TRUTH_AXIS = re.compile(r"(?<![a-z])(true|truth|actual|observed|real|state|outcome)")
_ACTION_AXIS = re.compile(r"(?<![a-z])(pred|action|decision|decide|guess|choice)")
_TAIL_PROBABILITY = 1e-9
OUTCOME_POINTS = 2001
_LOCAL_POINTS, _LOCAL_WIDTH, _LOCAL_DEPTH = 301, 0.05, 14.0  # the width is in half-IQRs
_JUMP_COUNT, _BISECTION_COUNT = 4, 20
_ACTION_POINTS = 9
_MAX_GRID_SHIFTS, _REFINEMENT_COUNT = 8, 9


def _to_finite_array(values: TableLike, name: str) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array


def orient_loss_table(loss: pd.DataFrame) -> pd.DataFrame:
    """Return `loss` with a row for each action, transposed if its axis names require it."""

    def score_truth_axis(axis: pd.Index) -> int:
        name = fold_label(axis.name)
        return -1 if _ACTION_AXIS.search(name) else int(bool(_TRUTH_AXIS.search(name)))

    return loss.T if score_truth_axis(loss.index) > score_truth_axis(loss.columns) else loss


def _compute_risk(proba: TableLike, loss: TableLike) -> tuple[Array, list[Label] | None]:
    """Return the expected losses, and the action labels if either table has any."""
    classes = proba.columns if isinstance(proba, pd.DataFrame) else None
    classes = proba.index if isinstance(proba, pd.Series) else classes
    actions = None
    if isinstance(loss, pd.DataFrame):
        loss = orient_loss_table(loss)
        actions = loss.index.tolist()
        if classes is not None:
            position = {label: index for index, label in enumerate(loss.columns)}
            if absent := [label for label in classes if label not in position]:
                raise ValueError(
                    f"loss needs a column for each true class, and lacks {format_labels(absent)}."
                )
            if len(position) < loss.shape[1]:
                raise ValueError("loss has more than one column for a class.")
            loss = loss.iloc[:, [position[label] for label in classes]]
    probabilities, losses = _to_finite_array(proba, "proba"), _to_finite_array(loss, "loss")
    if (
        probabilities.ndim not in (1, 2)
        or losses.ndim != 2
        or losses.shape[1] != probabilities.shape[-1]
        or not losses.size
    ):
        raise ValueError(
            "loss needs a row for each action and a column for each class of proba; got shapes "
            f"{losses.shape} and {probabilities.shape}."
        )
    if (probabilities < 0).any() or (np.abs(probabilities.sum(axis=-1) - 1) > _SUM_TOLERANCE).any():
        raise ValueError("Each row of proba must be probabilities: not negative, and with sum 1.")
    if actions is None and classes is not None and len(losses) == len(classes):
        actions = classes.tolist()
    return probabilities @ losses.T, actions


def expected_risk(proba: TableLike, loss: TableLike) -> Any:
    """Compute the expected loss of each action under class probabilities.

    Parameters
    ----------
    proba : array-like, Series or DataFrame of shape (rows, classes) or (classes,)
        As in `decide`.
    loss : array-like or DataFrame of shape (actions, classes)
        The loss of each action for each true class. If both tables are labeled, the classes are
        aligned by label. A table whose axes are named like "true" and "predicted" is read by
        those names.

    Returns
    -------
    ndarray, Series or DataFrame of shape (rows, actions) or (actions,)
        The expected losses, as a pandas object if either argument is a frame or a series.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.expected_risk([0.25, 0.75], [[0, 1], [5, 0]])
    array([0.75, 1.25])
    """
    risk, actions = _compute_risk(proba := to_pandas(proba), loss := to_pandas(loss))
    if not any(isinstance(table, pd.Series | pd.DataFrame) for table in (proba, loss)):
        return risk
    if risk.ndim == 1:
        return pd.Series(risk, actions)
    return pd.DataFrame(risk, proba.index if isinstance(proba, pd.DataFrame) else None, actions)


def decide(proba: TableLike, loss: TableLike) -> Any:
    """Choose the action with the lowest expected loss for each row.

    Parameters
    ----------
    proba : array-like, Series or DataFrame of shape (rows, classes) or (classes,)
        Class probabilities from any classifier. Each row sums to 1.
    loss : array-like or DataFrame of shape (actions, classes)
        The loss of each action for each true class, as in `expected_risk`.

    Returns
    -------
    label, ndarray or Series
        The best action of each row; in a tie, the first. Actions are the row labels of `loss`. For
        an unlabeled square `loss` they are the classes of a labeled `proba`, and otherwise they
        are row indices.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> import pandas as pd
    >>> proba = pd.DataFrame({"valid": [0.25, 0.1], "spam": [0.75, 0.9]})
    >>> loss = pd.DataFrame({"valid": [0, 5], "spam": [1, 0]}, index=["keep", "flag"])
    >>> bm.decide(proba, loss).tolist()
    ['keep', 'flag']
    """
    risk, actions = _compute_risk(proba := to_pandas(proba), loss := to_pandas(loss))
    best = risk.argmin(axis=-1)
    chosen = best if actions is None else create_label_array(actions)[best]
    return pd.Series(chosen, proba.index) if isinstance(proba, pd.DataFrame) else chosen


@dataclass(frozen=True)
class Pinball:
    """The pinball (quantile) loss, for the `loss` argument of a regression's `predict`.

    The prediction that minimizes it is that quantile of the predictive distribution.

    Parameters
    ----------
    quantile : float
        The loss for each unit that the prediction is too low, strictly between 0 and 1. Each unit
        too high costs `1 - quantile`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> loss = bm.Pinball(0.75)
    >>> float(loss(8, 10)), float(loss(12, 10))
    (1.5, 0.5)
    """

    quantile: float

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise ValueError(f"quantile must be between 0 and 1; got {self.quantile}.")

    def __call__(self, action: Array | float, y: Array | float) -> Array:
        """Evaluate the loss.

        Parameters
        ----------
        action : float or ndarray
            The prediction.
        y : float or ndarray
            The outcome, which broadcasts against `action`.

        Returns
        -------
        float or ndarray
            The loss of each pair.
        """
        return np.maximum(self.quantile * (y - action), (1 - self.quantile) * (action - y))


def compute_best_prediction(predictive: Marginals, loss: Any) -> Array:
    """Return the action that minimizes the expected loss under each row's distribution."""
    if isinstance(loss, Pinball):
        return predictive.ppf(loss.quantile)
    if callable(loss):
        return _minimize_expected_loss(predictive, loss)
    if not isinstance(loss, str) or loss not in ("squared", "absolute"):
        raise ValueError(
            'loss must be "squared", "absolute", bm.Pinball(quantile) or a function '
            f"loss(action, y); got {loss!r}."
        )
    return predictive.mean() if loss == "squared" else predictive.ppf(0.5)


class _ExpectedLoss:
    """Quadrature of a loss over each row's predictive distribution, at one action per row.

    A global grid of outcomes spans the distribution. A local grid, which is finest at the action,
    replaces it nearby, so that arbitrarily narrow loss windows are resolved. Discontinuities
    between adjacent outcomes are located by bisection.
    """

    def __init__(self, predictive: Marginals, loss: Callable[[Array, Array], ArrayLike]) -> None:
        low, quartile, median, high = (
            predictive.ppf(q) for q in (_TAIL_PROBABILITY, 0.25, 0.5, 1 - _TAIL_PROBABILITY)
        )
        self._loss, self._median, self._scale = loss, median, median - quartile
        self.span = np.arcsinh((np.array([low, high]) - median) / self._scale)
        coordinates = np.linspace(self.span[0], self.span[1], OUTCOME_POINTS)
        self._outcomes = self.to_value(coordinates)
        self._weights = predictive.pdf(self._outcomes) * np.cosh(coordinates)
        local = np.linspace(-1, 1, _LOCAL_POINTS).reshape(-1, *[1] * np.ndim(median)) * _LOCAL_DEPTH
        self._offsets = _LOCAL_WIDTH * self._scale * np.sinh(local) / np.sinh(_LOCAL_DEPTH)
        self._local_weights = np.cosh(local) * self._compute_local_weight(self._offsets)
        self._local_weights /= self._local_weights.sum(axis=0)

    def to_value(self, coordinate: Array) -> Array:
        """Convert a grid coordinate, which is densest near the median, to an action or outcome."""
        return self._median + self._scale * np.sinh(coordinate)

    def _compute_local_weight(self, offsets: Array) -> Array:
        kernel = np.maximum(1 - (offsets / (_LOCAL_WIDTH * self._scale)) ** 2, 0)
        return kernel * kernel * kernel

    def __call__(self, coordinate: Array) -> Array:
        action = self.to_value(coordinate)
        local = self._weights * self._compute_local_weight(self._outcomes - action)
        outcomes = np.concatenate([action + self._offsets, self._outcomes])
        weights = np.concatenate([local.sum(axis=0) * self._local_weights, self._weights - local])
        losses = np.broadcast_to(self._loss(action, outcomes), outcomes.shape).astype(float)
        if np.isnan(losses).any():
            raise ValueError("The loss function returned NaN for some action and outcome.")
        masses = (weights[1:] + weights[:-1]) / 2
        # The action's own outcome keeps its weight, so `action != y` is the narrowest window.
        masses[[_LOCAL_POINTS // 2 - 1, _LOCAL_POINTS // 2, _LOCAL_POINTS - 1]] = 0
        with np.errstate(invalid="ignore"):  # a loss may be infinite
            total = (weights * losses).sum(axis=0, where=weights > 0)
            correction = self._compute_jump_correction(action, outcomes, losses, masses)
        return total + np.nan_to_num(correction, posinf=0, neginf=0)

    def _compute_jump_correction(
        self, action: Array, outcomes: Array, losses: Array, masses: Array
    ) -> Array:
        """Return the trapezoid rule's error from assuming each jump at its cell's midpoint."""
        cells = np.argpartition(-abs(np.diff(losses, axis=0)) * masses, _JUMP_COUNT, axis=0)[
            :_JUMP_COUNT
        ]
        start, end, left, right, mass = (
            np.take_along_axis(values, cells, axis=0)
            for values in (outcomes, outcomes[1:], losses, losses[1:], masses)
        )
        fraction = np.full(cells.shape, 0.5)
        for halving in range(2, _BISECTION_COUNT):
            middle = self._loss(action, start + fraction * (end - start))
            is_later = abs(right - middle) > abs(middle - left)
            left, right = np.where(is_later, middle, left), np.where(is_later, right, middle)
            fraction += np.where(is_later, 1, -1) * 0.5**halving
        return ((right - left) * mass * (0.5 - fraction)).sum(axis=0)


def _minimize_expected_loss(
    predictive: Marginals, loss: Callable[[Array, Array], ArrayLike]
) -> Array:
    """Minimize the expected loss by grid search with successive refinement."""
    risk = _ExpectedLoss(predictive, loss)
    first, last = risk.span

    def compute_risks(grid: Array) -> Array:
        try:
            return np.array([risk(coordinate) for coordinate in grid])
        except (TypeError, ValueError) as error:
            error.add_note(
                "loss(action, y) gets arrays: use np.maximum or np.where, not max or if."
            )
            raise

    # The best action need not be a likely outcome, so the grid moves until it holds the minimum.
    for _ in range(_MAX_GRID_SHIFTS):
        grid, step = np.linspace(first, last, 4 * _ACTION_POINTS, retstep=True)
        risks = compute_risks(grid)
        is_below, is_above = risks[[0, -1]] == risks.min(axis=0)
        if not (is_below | is_above).any():
            break
        shift = np.where(is_below, -1, is_above) * (last - first - 2 * step)
        first, last = first + shift, last + shift
    else:
        raise ValueError("The expected loss has no minimum: it never rises as the action grows.")
    for _ in range(_REFINEMENT_COUNT):
        best = np.take_along_axis(grid, risks.argmin(axis=0)[None], axis=0)[0]
        grid, step = np.linspace(best - step, best + step, _ACTION_POINTS, retstep=True)
        risks = compute_risks(grid)
    return risk.to_value(np.take_along_axis(grid, risks.argmin(axis=0)[None], axis=0)[0])
