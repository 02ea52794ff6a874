"""Type aliases for the arguments that users pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame, IntoSeries
from numpy.typing import ArrayLike
from scipy import sparse

type Label = Hashable
"""A class, a group or a level: text, a number, a boolean, a date, an interval or a tuple."""

type TableLike = pd.DataFrame | IntoDataFrame | Mapping[str, ArrayLike] | ArrayLike | sparse.sparray
"""A pandas, Polars or Arrow table, a dict of columns, a 2-D array or a SciPy sparse array."""

type VectorLike = pd.Series | IntoSeries | ArrayLike | Sequence[Label]
"""One value for each row: a target, or the labels of groups."""

type RowArgument = VectorLike | float | str
"""One number for each row, one number for all rows, or the name of a column of the table."""

type PriorSetting = float | ArrayLike | Mapping[Label, float] | pd.Series
"""A prior parameter: one number, one for each entry, or a mapping by label."""

type GroupPriorSetting = Literal["auto"] | tuple[float, float | Sequence[float]]
"""The df and the scale of the half-Student-t prior of `group_sd`. The scale may differ by entry."""

type PointEstimate = Literal["mle", "map", "mean"]
type Estimate = Literal["mle", "map", "mean", "bayes"]
"""A plug-in point estimate, or "bayes" for the posterior predictive distribution."""

type Seed = int | np.random.Generator | None
