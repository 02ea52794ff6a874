"""Checks of the predictive distribution as a whole: its calibration, shape and range."""

import math
from collections.abc import Iterator

import numpy as np
import scipy
from scipy import special

from bayesmodels.diagnosis.findings import MIN_GAIN, Finding, convert_p_value
from bayesmodels.diagnosis.predictions import Residuals
from bayesmodels.diagnosis.scores import Scores, Shape
from bayesmodels.runtime.arrays import Array

_MAX_CALIBRATION_GAP = 0.05
_MAX_RELATIVE_LOG_LOSS = 0.03
_MAX_OUTSIDE_FRACTION = 0.02
_MIN_BINARY_ROWS = 10


def _penalize_gain(gain: float, row_count: int, parameter_count: int = 1) -> float:
    """Convert a gain in maximum log likelihood to a log Bayes factor, as the BIC does."""
    return gain - parameter_count * math.log(row_count) / 2


def check_calibration(residuals: Residuals) -> Finding:
    """Test that the leave-one-out probability integral transform is uniform."""
    from arviz_stats.base import array_stats

    uniform = np.sort(residuals.quantile_residuals)
    gap = np.abs(uniform - (np.arange(uniform.size) + 0.5) / uniform.size).max()
    evidence = convert_p_value(float(array_stats.uniformity_test(uniform)[0]))
    covered = [np.mean(np.abs(2 * uniform - 1) < prob) for prob in (0.5, 0.9)]
    description = (
        f"The predictive quantiles are off by up to {gap:.0%}: the 50% and 90% intervals cover "
        f"{covered[0]:.0%} and {covered[1]:.0%} of the rows."
    )
    # This is a symptom of any other misfit, so it has the lowest priority.
    return Finding("calibration", gap, evidence, gap > _MAX_CALIBRATION_GAP, "shape", description)


def check_class_calibration(scores: list[Scores]) -> Finding:
    """Test whether a probit regression on each class's predicted probability improves it."""
    findings = []
    for one_class in scores:
        loss = -one_class.compute_log_likelihood(Shape())
        shape, log_likelihood = one_class.fit_shape("location", "log_scale")
        gain, slope = loss + log_likelihood, math.exp(-shape.log_scale)
        evidence = _penalize_gain(gain, one_class.lower.shape[1], 2) - math.log(len(scores))
        description = (
            f"The probabilities are miscalibrated (slope {slope:.2f}, where below 1 is "
            f"overconfident): recalibration would lower the log loss by {gain / loss:.0%}."
        )
        is_large = gain > _MAX_RELATIVE_LOG_LOSS * loss
        findings.append(
            Finding("calibration", slope, evidence, is_large, "shape", description, evidence)
        )
    return max(findings, key=Finding.get_severity)


def _create_finding(
    test: str, statistic: float, gain: float, row_count: int, misfit: str, description: str
) -> Finding:
    evidence, is_large = _penalize_gain(gain, row_count), gain > MIN_GAIN * row_count
    return Finding(test, statistic, evidence, is_large, misfit, description, evidence)


def check_shape(residuals: Residuals, scores: Scores) -> Iterator[Finding]:
    """Test the dispersion, the tails and the skew, each given those before it, and the zeros."""
    row_count, normal = residuals.rows.size, special.ndtri(residuals.quantile_residuals)
    names, shapes, logs = ("location", "log_scale", "tails", "skew"), [Shape()], []
    for count in range(1, len(names) + 1):
        shape, log_likelihood = scores.fit_shape(*names[:count], start=shapes[-1])
        shapes.append(shape)
        logs.append(log_likelihood)
    (_, _, scaled, tailed, skewed), (scale_gain, tail_gain, skew_gain) = shapes, np.diff(logs)

    ratio = math.exp(2 * scaled.log_scale)
    misfit = "overdispersion" if ratio > 1 else "underdispersion"
    description = f"The residuals have {ratio:.2g} times the variance that the model implies."
    yield _create_finding("dispersion", ratio, scale_gain, row_count, misfit, description)

    kurtosis = scipy.stats.kurtosis(normal)
    misfit = "heavy tails" if tailed.tails > 0 else "light tails"
    description = f"The residuals have {misfit} (excess kurtosis {kurtosis:.2f})."
    yield _create_finding("tails", kurtosis, tail_gain, row_count, misfit, description)

    skewness, side = scipy.stats.skew(normal), "right" if skewed.skew > 0 else "left"
    description = f"The residuals are skewed to the {side} (skewness {skewness:.2f})."
    finding = _create_finding("skew", skewness, skew_gain, row_count, f"{side} skew", description)
    # A skewed distribution has one long tail, so its remedy gains what a symmetric one would.
    yield finding._replace(priority=finding.priority + tail_gain)

    y, replicates = residuals.predictions.y, residuals.predictions.replicates
    if replicates is None or y.min() < 0 or ((y == 0).sum() < 2 and replicates.all()):
        return
    observed, expected = np.mean(y == 0), np.mean(replicates == 0)
    if observed > expected:
        # Excess zeros also raise the dispersion, so their priority is the gain from them alone.
        misfit = "excess zeros" if expected else "shape"
        gain, marginal_gain = (
            scores.fit_shape(*names[:k], "zeros", start=shapes[k], is_zero=y == 0)[1] - logs[k - 1]
            for k in (2, 1)
        )
    else:
        misfit, fractions = "few zeros", np.array([observed, expected])
        gain = row_count * special.rel_entr(*np.c_[fractions, 1 - fractions]).sum()
        marginal_gain = gain
    description = f"{observed:.0%} of y is 0, where the model expects {expected:.0%}."
    finding = _create_finding("zeros", observed - expected, gain, row_count, misfit, description)
    yield finding._replace(priority=_penalize_gain(max(gain, marginal_gain), row_count))


def check_range(y: Array, replicates: Array) -> Finding:
    """Test whether a continuous model predicts values beyond those that y takes."""
    fraction = np.mean((replicates < y.min()) | (replicates > y.max()))
    description = (
        f"{fraction:.0%} of the predictive distribution is outside the range of y, "
        f"{y.min():g} to {y.max():g}."
    )
    if y.size >= _MIN_BINARY_ROWS and np.unique(y).size == 2:
        description = (
            f"y has only the values {y.min():g} and {y.max():g}, but the model is continuous."
        )
        return Finding("range", fraction, np.inf, True, "shape", description, np.inf)
    # Under the model, the expected number of rows beyond each extreme is exponential.
    evidence = convert_p_value(special.gammaincc(2, fraction * y.size))
    is_large = fraction > _MAX_OUTSIDE_FRACTION
    return Finding("range", fraction, evidence, is_large, "shape", description, evidence)
