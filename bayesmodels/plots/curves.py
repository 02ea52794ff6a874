"""The ranges, grids and axes of density curves."""

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from bayesmodels.core.model import Model
from bayesmodels.core.posterior import Marginals, UndefinedError
from bayesmodels.plots import canvas
from bayesmodels.runtime.arrays import Array, Values

MAX_PRIOR_WIDTH_RATIO = 6
_MAX_SHARED_WIDTH_RATIO = 30  # relative to the median width
_POINT_COUNT = 300
_TAIL = 0.002
_PRIOR_CELLS = 2**22


def compute_midpoints(low: float, high: float) -> Array:
    """Return a grid of midpoints, which avoids the bounds, where a density may be infinite."""
    return low + (high - low) * (np.arange(_POINT_COUNT) + 0.5) / _POINT_COUNT


def compute_bulk_range(marginal: Marginals) -> tuple[float, float]:
    """Return the range that holds nearly all of a distribution's mass."""
    levels = _TAIL, 0.25, 0.5, 0.75, 1 - _TAIL
    low, lower, median, upper, high = (marginal.ppf(q).item() for q in levels)
    # A long tail would compress the rest of the density.
    reach = 8 * (upper - lower) or np.inf
    return max(low, median - reach), min(high, median + reach)


def share_spans(spans: Array, own_spans: Array) -> Array:
    """Return the `spans` of all groups, or `own_spans` if one axis for all would be illegible."""
    median_width = np.quantile(np.diff(spans), 0.5, method="lower")
    return spans if np.ptp(spans) < _MAX_SHARED_WIDTH_RATIO * median_width else own_spans


def draw_prior(model: Model, max_count: int = 200_000) -> Values:
    """Draw enough from the prior for smooth densities, or nothing if it is improper."""
    size = min(max(_PRIOR_CELLS // model.layout_.count_parameters(), 200), max_count)
    try:
        return model.layout_.read_draws(model.sample_prior(draws=size, random_seed=0), "prior")
    except UndefinedError:
        return {}


def select_entry(draws: Array, index: int) -> Array:
    """Select all chains' draws of one entry of the flattened variable."""
    return draws.reshape(draws.shape[0] * draws.shape[1], -1)[:, index]


def compute_histogram(draws: Array, edges: Array) -> Array:
    """Return bin densities, normalised by all the draws, including those outside `edges`."""
    return np.histogram(draws, edges)[0] / (draws.size * np.diff(edges))


def smooth_draws(draws: Array, x: Array, low: float, high: float) -> Array:
    """Evaluate at `x` a smoothed histogram of the draws from `low` to `high`."""
    low, high = max(low, x[0], draws.min()), min(high, x[-1], draws.max())
    if not low < high:
        return np.zeros(x.size)
    densities = compute_histogram(draws, np.linspace(low, high, _POINT_COUNT + 1))
    smooth = ndimage.gaussian_filter1d(densities, _POINT_COUNT / 40)
    return np.interp(x, compute_midpoints(low, high), smooth) * (low <= x) * (x <= high)


def format_density_axes(ax: Axes, name: str, top: float) -> None:
    """Label the axes of a parameter's density, which end at the height `top`."""
    # Earlier densities on these axes, or on axes that share the y axis, stay in view.
    top = top if ax.get_autoscaley_on() else max(top, ax.get_ylim()[1])
    ax.set(xlabel=canvas.format_label(name), ylabel="density", ylim=(0, top))
    limits = np.array(ax.get_xlim())
    ax.locator_params(axis="x", nbins=5 if np.ptp(limits) > 1e-2 * np.abs(limits).max() else 2)
    ax.locator_params(axis="y", nbins=4)
    ax.ticklabel_format(axis="x", useOffset=False)  # an offset would overlap the label
