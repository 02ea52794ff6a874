"""Checks of the residuals' mean and variance along columns, pairs of them and the predictions."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.diagnosis.columns import Column, compute_bins
from bayesmodels.diagnosis.findings import MIN_GAIN, Finding
from bayesmodels.diagnosis.predictions import Response
from bayesmodels.diagnosis.scores import BinFit, Scores
from bayesmodels.runtime.arrays import Array

_MAX_PAIRED_COLUMNS = 15
_MAX_STEPS = 6
_DISCOUNT = 0.75  # of pairs and of the prediction, which also vary with a trend in one column
_MIN_RISING_CORRELATION = 0.5


class _Axis(NamedTuple):
    """Bins of the rows, by some `columns` or, without any, by the prediction."""

    kind: str
    columns: tuple[Column, ...]
    bins: Array
    signs: Array | int = 1

    @property
    def title(self) -> str:
        return ", ".join(str(column.name) for column in self.columns) or "(prediction)"

    @property
    def test(self) -> str:
        return f"{self.kind}: {self.title}"

    @property
    def subject(self) -> str:
        return " and ".join(repr(column.name) for column in self.columns) or "the prediction"


def _compute_explained_variance(values: Array, bins: Array) -> float:
    return np.sum(np.bincount(bins, values - values.mean()) ** 2 / np.bincount(bins).clip(1))


def _create_axis(column: Column) -> _Axis:
    if column.is_used or column.levels is not None:
        return _Axis("trend" if column.is_used else "omitted", (column,), column.compute_bins())
    # One slope, which does not imitate the group effects of a column of identifiers.
    return _Axis("omitted", (column,), np.zeros(column.values.size, int), column.compute_signs())


def _list_axes(columns: list[Column], means: Array) -> list[_Axis]:
    axes = list(map(_create_axis, columns))
    if len(used := [axis for axis in axes if axis.kind == "trend"]) < 2:
        return axes
    ranked = sorted(used, key=lambda axis: -_compute_explained_variance(means[0], axis.bins))
    paired = {axis.title for axis in ranked[:_MAX_PAIRED_COLUMNS]}
    signed = [(c, c.compute_signs()) for c in columns if str(c.name) in paired]
    for (left, left_signs), (right, right_signs) in itertools.combinations(signed, 2):
        # Each combination of levels gets its own slope on the numeric columns, or its own mean.
        cells = np.zeros(left.values.size, int)
        for column in (left, right):
            cells = cells if column.levels is None else cells * len(column.levels) + column.values
        bins = pd.factorize(cells)[0]
        axes.append(_Axis("interaction", (left, right), bins, left_signs * right_signs))
    return [*axes, _Axis("trend", (), np.array([compute_bins(draw) for draw in means]))]


def _describe_trend(axis: _Axis, fit: BinFit, test_count: int, dispersion: float) -> Finding:
    size, evidence = float(fit.effects.std()), fit.log_bayes_factor - math.log(test_count)
    # Removing a trend also lowers the residuals' variance, and with it any overdispersion.
    explained = float(np.clip(size**2, 0.01, 0.95))
    variances = np.maximum([dispersion * (1 - explained), dispersion], 1)
    priority = evidence * -math.log1p(-explained) / explained
    priority += fit.effects.shape[-1] * np.ptp(variances - np.log(variances)) / 2
    priority *= 1 if len(axis.columns) == 1 else _DISCOUNT
    is_grouping = any(column.is_grouping for column in axis.columns)
    misfit = f"{axis.kind} {'by group' * is_grouping}".strip() if axis.columns else "link"
    if misfit == "omitted":  # that may be deliberate, so the model's own faults come first
        priority = -1 / (1 + abs(priority))
    description = (
        f"The residuals vary with {axis.subject}{' jointly' * (len(axis.columns) > 1)}"
        f"{', which the model omits,' * (axis.kind == 'omitted')} by {size:.2f} sd."
    )
    return Finding(
        axis.test,
        size,
        evidence,
        size**2 / 2 > MIN_GAIN,
        misfit,
        description,
        priority,
        axis.columns,
    )


def _select_trends(
    scores: Scores, axes: list[_Axis], dispersion: float
) -> tuple[list[Finding], Scores]:
    """Remove the strongest trend until none is flagged, so that it is not flagged again elsewhere.

    The `scores` are standardized, from the variance `dispersion`. Returns a finding for each test,
    and the scores without the trends.
    """
    test_counts, detrended = Counter(axis.kind for axis in axes), scores
    findings = {axis.test: Finding(axis.test, 0, 0, is_large=False) for axis in axes}
    for _ in range(_MAX_STEPS):
        fits = [scores.fit_locations(axis.bins, axis.signs) for axis in axes]
        effects = {}  # of two readings of a column, the one with more evidence comes last
        for axis, fit in sorted(zip(axes, fits, strict=True), key=lambda p: p[1].log_bayes_factor):
            findings[axis.test] = _describe_trend(axis, fit, test_counts[axis.kind], dispersion)
            effects[axis.test] = fit.effects
        if not (flagged := [findings[test] for test in effects if findings[test].is_flagged]):
            break
        best = max(flagged, key=lambda finding: finding.priority)
        scores, axes = scores.shift(effects[best.test]), [a for a in axes if a.test != best.test]
        if best.misfit == "omitted":  # it may be derived from y, and would distort the other tests
            axes = [axis for axis in axes if axis.kind == "omitted"]
        else:
            detrended = scores
    return list(findings.values()), detrended


def _check_variances(scores: Scores, axes: list[_Axis], means: Array) -> Iterator[Finding]:
    # Heavy tails or skew would look like unequal variance in whichever bin has the extreme rows.
    scores = scores.normalize(scores.fit_shape("location", "log_scale", "skew", "tails")[0])
    for axis in axes:
        log_bayes_factor, effects = scores.fit_scales(axis.bins)
        evidence, ratio = log_bayes_factor - math.log(len(axes)), math.exp(np.ptp(effects))
        covariance = np.mean((effects - effects.mean()) * means)
        is_rising = covariance > _MIN_RISING_CORRELATION * effects.std() * means.std()
        yield Finding(
            f"variance: {axis.title}",
            ratio,
            evidence,
            float(effects.var()) > MIN_GAIN,
            "rising variance" if is_rising else "unequal variance",
            f"The residuals' sd varies by a factor of {ratio:.1f} with {axis.subject}.",
            evidence,
            axis.columns,
        )


def check_columns(
    response: Response, columns: list[Column], *, has_variance: bool, test_count: int
) -> list[Finding]:
    """Check one response along the columns. It is one of `test_count` that are checked."""
    scores, means = response
    axes = _list_axes(columns, means)
    shape = scores.fit_shape("location", "log_scale")[0]
    dispersion = math.exp(2 * shape.log_scale) if has_variance else 1
    findings, scores = _select_trends(scores.normalize(shape), axes, dispersion)
    if has_variance:
        findings += _check_variances(scores, [axis for axis in axes if axis.kind == "trend"], means)
    return [
        f._replace(log_bayes_factor=f.log_bayes_factor - math.log(test_count)) for f in findings
    ]
