"""A regression's curve along one column, with its credible and prediction bands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.plots import canvas
from bayesmodels.plots.profiles import Profile
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label

_POINT_COUNT = 200
_MAX_INLINE_LENGTH = 14
_OUTCOME_JITTER = 0.06
_BIN_COUNT, _MIN_BIN_ROWS = 10, 20
_CREDIBLE_LABEL = "credible interval of the mean"


class _Curve(NamedTuple):
    """The expected outcome, with the bounds of its credible band and of the prediction band."""

    mean: Array
    mean_bounds: Array | None
    outcome_bounds: Array | None


def _compute_curve(
    profile: Profile, rows: pd.DataFrame, prob: float, estimate: str = "bayes"
) -> _Curve:
    return _Curve(
        profile.predict_mean(rows, estimate),
        profile.predict_interval(rows, prob, "mean") if estimate == "bayes" else None,
        None
        if profile.is_probability
        else profile.predict_interval(rows, prob, "outcome", estimate),
    )


def _format_number(value: float) -> str:
    """Format four significant digits without an exponent, as in 162,000."""
    return f"{float(f'{value:.4g}'):,.12g}" if abs(value) >= 1e4 else f"{value:.4g}"


def build_axis(
    profile: Profile, span: tuple[float, float] | None
) -> tuple[Array | pd.Index, Array, Array]:
    """Return the feature values to predict at, their x coordinates, and those of the rows."""
    column = profile.frame[profile.feature]
    if not profile.is_number(profile.feature):
        row_x, levels = pd.factorize(column, sort=True)
        return levels, np.arange(len(levels)), row_x
    first, last = (column.min(), column.max()) if span is None else span
    if first == last:
        raise ValueError(
            f"Column {profile.feature!r} is constant. Pass another feature, or a span."
        )
    values = np.linspace(first, last, _POINT_COUNT)
    return values, values, column.to_numpy(dtype=float, na_value=np.nan)


def draw_bands(
    profile: Profile, estimate: str, span: tuple[float, float] | None, prob: float, ax: Axes | None
) -> Figure:
    """Draw `plots.predictive` for a regression."""
    values, x, row_x = build_axis(profile, span)
    is_number = profile.is_number(profile.feature)
    levels: list[Label]
    if profile.by is None:
        rows = profile.build_rows(values)
        curve_indices = np.zeros(row_x.size, dtype=int)
        levels = [None]
        curves = [_compute_curve(profile, rows, prob, name) for name in ("bayes", estimate)]
        styles = [canvas.get_line_style(name) for name in ("bayes", estimate)]
    else:
        curve_indices, levels = profile.assign_curves()
        curves = [
            _compute_curve(profile, profile.build_rows(values, level), prob) for level in levels
        ]
        names = (
            _format_number(v) if isinstance(v, float) else canvas.format_label(v, 20)
            for v in levels
        )
        styles = [
            {"color": c, "label": name} for c, name in zip(canvas.CURVE_COLORS, names, strict=False)
        ]
    y = (
        None
        if profile.y is None
        else profile.compute_adjusted_y(pd.Series(levels).to_numpy()[curve_indices])
    )

    figure, ax = canvas.get_axes(ax)
    offsets = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.6 / len(curves) * (not is_number)
    for curve, style, offset in zip(curves, styles, offsets, strict=True):
        (_draw_curve if is_number else _draw_whiskers)(
            ax, x + offset, curve, style, profile.by is None
        )
    if y is not None:
        alpha, rng = 1 if row_x.size < 300 else 0.3, np.random.default_rng(0)
        # Jitter, since coincident points would hide their count.
        if not is_number:
            row_x = row_x + rng.uniform(-0.25, 0.25, row_x.size) / len(levels)
        if profile.is_probability and np.isin(y, (0, 1)).all():
            y = y + (2 * y - 1) * rng.uniform(0, _OUTCOME_JITTER, y.size)
        for index in range(len(levels)):
            color, shift = (
                ("k", 0) if profile.by is None else (styles[index]["color"], offsets[index])
            )
            is_on_curve = curve_indices == index
            if profile.is_censored is not None:
                bounds = is_on_curve & profile.is_censored
                label = None if index else "censored"
                ax.plot(
                    row_x[bounds] + shift, y[bounds], "2", color=color, alpha=alpha, label=label
                )
                is_on_curve &= ~bounds
            ax.plot(
                row_x[is_on_curve] + shift,
                y[is_on_curve],
                ".",
                color=color,
                alpha=alpha,
                markersize=4,
                zorder=1.5,
            )
    if not is_number:
        canvas.label_columns(ax, x, values)
    labels = [style["label"] for style in styles] if profile.by is not None else [_CREDIBLE_LABEL]
    artists = [artist for artist in (*ax.lines, *ax.collections) if artist.get_label() in labels]
    _annotate(ax, profile, prob, artists)
    return figure


def draw_classes(
    profile: Profile, estimate: str, span: tuple[float, float] | None, prob: float, ax: Axes | None
) -> Figure:
    """Draw each class's probability and its plug-in, with its observed fractions in bins."""
    classes, (values, x, row_x) = profile.final_model.classes_, build_axis(profile, span)
    if profile.by is not None or len(classes) > len(canvas.CURVE_COLORS):
        raise ValueError(
            f"With by, or with over {len(canvas.CURVE_COLORS)} classes, choose one by label=."
        )
    is_number, rows = profile.is_number(profile.feature), profile.build_rows(values)
    bins = row_x
    if is_number and np.unique(row_x).size > _BIN_COUNT:
        bin_count = np.clip(row_x.size // _MIN_BIN_ROWS, 2, _BIN_COUNT)
        bins = np.digitize(row_x, np.nanquantile(row_x, np.linspace(0, 1, bin_count + 1)[1:-1]))
    figure, ax = canvas.get_axes(ax)
    names = [canvas.format_label(label, 20) for label in classes]
    for index, (name, color) in enumerate(zip(names, canvas.CURVE_COLORS, strict=False)):
        profile.class_index = index
        shift = (index - (len(classes) - 1) / 2) * 0.6 / len(classes) * (not is_number)
        curve, style = _compute_curve(profile, rows, prob), {"color": color, "label": name}
        (_draw_curve if is_number else _draw_whiskers)(ax, x + shift, curve, style, False)
        plug_in = profile.predict_mean(rows, estimate)
        ax.plot(x + shift, plug_in, "--" if is_number else "_", color=color, linewidth=1)
        if profile.y is not None:
            # The curves hold the other columns fixed, so the fractions must too.
            typical_rows = profile.build_rows(profile.frame[profile.feature].to_numpy())
            typical, fitted = (
                profile.predict_mean(r, "mean") for r in (typical_rows, profile.frame)
            )
            adjusted = profile.compute_adjusted_y() + typical - fitted
            means = pd.DataFrame({"x": row_x + shift, "y": adjusted}).groupby(bins).mean()
            ax.plot(means["x"], means["y"].clip(0, 1), "x", color=color)
    ax.plot(
        [], "--" if is_number else "_", color=canvas.GREY, linewidth=1, label=canvas.NAMES[estimate]
    )
    if profile.y is not None:
        label = "observed, adjusted" if profile.fixes_others else "observed"
        ax.plot([], "x", color=canvas.GREY, label=label)
    if not is_number:
        canvas.label_columns(ax, x, values)
    _annotate(ax, profile, prob, [line for line in ax.lines if line.get_label() in names], True)
    return figure


def _draw_curve(
    ax: Axes, x: Array, curve: _Curve, style: canvas.Style, is_only_curve: bool
) -> None:
    """Draw one curve's bands. Fill only one outer band, since overlapping fills are illegible."""
    unlabelled, is_filled = style | {"label": None}, is_only_curve and curve.mean_bounds is not None
    ax.plot(
        x,
        curve.mean,
        **(unlabelled if is_only_curve and curve.outcome_bounds is not None else style),
    )
    if curve.outcome_bounds is not None and is_filled:
        ax.fill_between(x, *curve.outcome_bounds, alpha=0.15, linewidth=0, **style)
    elif curve.outcome_bounds is not None:
        edge = unlabelled if is_only_curve else unlabelled | {"linestyle": ":"}
        ax.plot(x, curve.outcome_bounds[0], linewidth=1, **(style if is_only_curve else edge))
        ax.plot(x, curve.outcome_bounds[1], linewidth=1, **edge)
    if curve.mean_bounds is not None:
        mean_style: canvas.Style = unlabelled | {
            "label": _CREDIBLE_LABEL if is_filled and curve.outcome_bounds is not None else None
        }
        ax.fill_between(
            x, *curve.mean_bounds, alpha=0.45 if is_only_curve else 0.25, linewidth=0, **mean_style
        )


def _draw_whiskers(
    ax: Axes, x: Array, curve: _Curve, style: canvas.Style, is_only_curve: bool
) -> None:
    has_outcome = curve.outcome_bounds is not None
    if curve.outcome_bounds is not None:
        ax.vlines(x, *curve.outcome_bounds, **style)
    if curve.mean_bounds is not None:
        label = _CREDIBLE_LABEL if is_only_curve and has_outcome else ""
        ax.vlines(x, *curve.mean_bounds, color=style["color"], linewidth=7, alpha=0.45, label=label)
    ax.plot(x, curve.mean, "o", color=style["color"], label=None if has_outcome else style["label"])


def _format_column(profile: Profile, name: Label) -> str:
    return canvas.format_label(name if profile.is_named else f"x{name}", 60)


def label_axes(ax: Axes, profile: Profile, has_all_classes: bool = False) -> None:
    """Name the varied column and the outcome."""
    y_label = canvas.format_label(profile.y_name, 30)
    if profile.is_probability:
        label = canvas.format_label(profile.final_model.classes_[profile.class_index], 20)
        y_label = f"P({y_label})" if has_all_classes else f"P({y_label} = {label})"
    if profile.exposure is not None:
        y_label += f" in an exposure of {_format_number(profile.exposure)}"
    if profile.group_column is not None:
        y_label += f" of a new {canvas.format_label(profile.group_column, 20)}"
    ax.set_xlabel(_format_column(profile, profile.feature))
    separator = " " if len(y_label) < _MAX_INLINE_LENGTH else "\n"
    ax.set_ylabel(y_label + f",{separator}other columns held fixed" * profile.fixes_others)


def _annotate(
    ax: Axes,
    profile: Profile,
    prob: float,
    artists: Sequence[Artist],
    has_all_classes: bool = False,
) -> None:
    label_axes(ax, profile, has_all_classes)
    prefix, intervals = "", "prediction intervals"
    if profile.by is not None:
        prefix = f"By {_format_column(profile, profile.by)}: "
        intervals = "credible (inner) and prediction (outer) intervals"
    if profile.is_probability:
        intervals = "credible intervals"
    heading = f"{prefix}{100 * prob:g}% {intervals}"
    canvas.add_legend_above(ax, 3 if has_all_classes else 5, artists, heading)
