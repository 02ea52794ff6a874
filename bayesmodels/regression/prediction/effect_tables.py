"""Average effects and predictions, labeled as tables and as draws."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels.core.layout import SAMPLE_DIMS, build_coordinate
from bayesmodels.core.posterior import Marginals
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.regression.prediction.contrasts import summarize_marginals
from bayesmodels.regression.prediction.effect_totals import EffectTotals
from bayesmodels.runtime.arrays import Array, Values

_MAX_PROB_NONPOSITIVE = 0.001
_WITHHELD_NOTE = "; none where the baseline may be zero or negative"


@np.errstate(divide="ignore", invalid="ignore")
def _compute_ratios(pairs: Array, *, is_odds: bool) -> Array:
    """Divide each even effect by the next. A ratio to a value that may not be positive is NaN."""
    values = pairs / (1 - pairs) if is_odds else pairs
    is_undefined = (values[1::2] <= 0).mean(axis=-1, keepdims=True) > _MAX_PROB_NONPOSITIVE
    return np.where(is_undefined, np.nan, values[::2] / values[1::2])


class Averages(NamedTuple):
    """The posterior of some averages over rows, with their labels.

    Attributes
    ----------
    totals
        For a ratio, each effect has two: the numerator and the denominator.
    comparison
        As in `effects`, or None for the expected outcome itself.
    effects, segments, classes
        The labels of each axis that there is.
    outcome
        The name of the expected outcome, such as "P('yes')".
    uses_median
        Whether the link makes the posterior mean unreliable.
    """

    converter: EffectTotals
    totals: Values
    comparison: str | None
    effects: pd.Index | None
    segments: pd.Index | None
    classes: pd.Index | None
    outcome: str
    uses_median: bool

    @property
    def _is_ratio(self) -> bool:
        return self.comparison not in (None, "difference")

    @property
    def _scale(self) -> str:
        prefix = {None: "average", "difference": "change in", "ratio": "ratio of average"}
        return f"{prefix.get(self.comparison, 'odds ratio of average')} {self.outcome}"

    def compute_draws(self) -> Array:
        """Return the draws, with the axes (effect, segment, class, draw)."""
        draws = self.converter.to_draws(self.totals)
        if not self._is_ratio:
            return draws
        return _compute_ratios(draws, is_odds=self.comparison == "odds_ratio")

    def _build_index(self) -> pd.Index:
        axes = [axis for axis in (self.effects, self.segments, self.classes) if axis is not None]
        if len(axes) < 2:
            return axes[0] if axes else pd.Index(["all"], name="rows")
        positions = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
        return pd.MultiIndex.from_arrays(
            [
                axis.get_level_values(level)[indices]
                for axis, indices in zip(axes, positions, strict=True)
                for level in range(axis.nlevels)
            ]
        )

    def summarize(self, prob: float) -> pd.DataFrame:
        """Return a row for each effect, segment and class."""
        uses_median, note = self.uses_median or self._is_ratio, ""
        if self._is_ratio:
            draws = np.concatenate(np.concatenate(self.compute_draws())).T
            marginals: Marginals = Empirical(draws)
        else:
            marginals = self.converter.to_marginals(self.totals)
        table = summarize_marginals(marginals, self._build_index(), prob, uses_median=uses_median)
        if self.comparison != "difference":
            del table["prob_positive"]
        if self._is_ratio:
            table["prob_above_one"] = np.where(table["mean"].isna(), np.nan, 1 - marginals.cdf(1.0))
            note = _WITHHELD_NOTE * bool(table["mean"].isna().any())
        return table.rename_axis(columns=f"{'median ' * uses_median}{self._scale}{note}")

    def sample(self) -> xr.DataArray:
        """Return the draws of `effects` as one chain, with a dimension for each labeled axis."""
        assert self.effects is not None
        coords, segments = {"effect": self.effects.tolist()}, self.segments
        if segments is not None:
            name = ", ".join(map(str, segments.names))
            name = "segment" if name in (*SAMPLE_DIMS, "effect", "class") else name
            is_nested = segments.nlevels > 1
            coords[name] = [", ".join(map(str, key)) if is_nested else key for key in segments]
        if self.classes is not None:
            coords["class"] = self.classes.tolist()
        draws = np.moveaxis(self.compute_draws(), -1, 0)
        draws = draws.reshape(1, len(draws), *map(len, coords.values()))
        labels = dict(zip(SAMPLE_DIMS, map(np.arange, draws.shape), strict=False))
        labels |= {dim: build_coordinate(values) for dim, values in coords.items()}
        attrs = {"scale": self._scale, "effect": str(self.effects.name)}
        return xr.DataArray(draws, labels, list(labels), str(self.comparison), attrs)
