"""The settings that determine the kinds of a classifier's columns."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core import settings
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import Columns, format_labels, normalize_name

type Kind = Literal["categorical", "bernoulli", "multinomial", "gaussian", "lognormal", "binned"]
type Settings = Mapping[str, Any]
"""An estimator's constructor arguments, by name."""

KINDS: tuple[str, ...] = get_args(Kind.__value__)
INFERRED = "inferred"


def validate_same_encoding(previous: Settings, current: Settings) -> None:
    """Raise ValueError if a setting that determines the statistics has changed."""
    for name in ("binarize", "kinds", "joint"):
        if name in previous and not settings.are_equal(previous[name], current[name]):
            raise ValueError(
                f"The previous rows were counted with {name}={previous[name]!r}, so rows cannot be "
                f"added with {name}={current[name]!r}. Set it back, or start again with fit."
            )


class ColumnSpec(NamedTuple):
    """The column settings of a classifier.

    Attributes
    ----------
    kinds : str, mapping or None
        One kind for all columns, or kinds by column name.
    joint : sequence or None
        Groups of columns that share a contingency table.
    threshold : float or None
        A Bernoulli value above it counts as 1. If None, values must be 0 or 1.
    min_categories : int, array-like or None
        For all columns or for each, the number of codes from 0 that count as declared.
    validates_levels : bool
        Whether to reject categorical columns that appear to be numbers parsed as text.
    """

    kinds: str | Mapping[Any, str] | None = None
    joint: Sequence[Sequence[Label]] | None = None
    threshold: float | None = None
    min_categories: ArrayLike | None = None
    validates_levels: bool = False

    def validate(self) -> None:
        """Raise if a setting is invalid."""
        if not (self.kinds is None or isinstance(self.kinds, str) or hasattr(self.kinds, "keys")):
            raise TypeError(
                f"kinds must be a kind or a mapping from column to kind; got {self.kinds!r}."
            )
        kinds = [self.kinds] if isinstance(self.kinds, str) else self._get_kinds_by_name().values()
        for kind in kinds:
            settings.validate_choice(kind, "Each of kinds", KINDS)
        groups = () if self.joint is None else self.joint
        if not isinstance(groups, list | tuple) or not all(
            isinstance(group_names, list | tuple) and group_names for group_names in groups
        ):
            raise TypeError(
                f'joint must be a list of groups, such as [("a", "b")]; got {self.joint!r}.'
            )
        if self.threshold is not None:
            settings.validate_number(self.threshold, "binarize")
        for count in () if self.min_categories is None else np.ravel(self.min_categories):
            limits.TABLE_CELLS.enforce(
                settings.validate_integer(count, "min_categories"), "min_categories", "Lower it."
            )

    def _get_kinds_by_name(self) -> dict[Label, str]:
        if self.kinds is None or isinstance(self.kinds, str):
            return {}
        return {normalize_name(name): kind for name, kind in dict(self.kinds).items()}

    def get_joint_groups(self) -> list[list[Label]]:
        """Return the normalized column names of each joint group."""
        return [list(map(normalize_name, group)) for group in self.joint or ()]

    def get_specified_kinds(self, columns: Columns) -> dict[str, Array]:
        """Return the positions of the columns of each kind, excluding those in joint groups."""
        positions = {kind: np.zeros(0, dtype=int) for kind in (*KINDS, INFERRED)}
        default = self.kinds if isinstance(self.kinds, str) else INFERRED
        by_name = self._get_kinds_by_name()
        joint_names = [name for group in self.get_joint_groups() for name in group]
        if not by_name and not joint_names:
            return positions | {default: np.arange(len(columns.names))}
        if unknown := {*by_name, *joint_names} - set(columns.names):
            raise ValueError(
                f"kinds or joint names columns that X lacks: {format_labels(unknown)}."
            )
        for name in joint_names:
            if joint_names.count(name) > 1 or by_name.get(name, "categorical") != "categorical":
                raise ValueError(
                    f"Joint column {name!r} must be categorical, and in one group only."
                )
        kinds = np.array(
            ["" if name in joint_names else by_name.get(name, default) for name in columns.names]
        )
        return {kind: np.flatnonzero(kinds == kind) for kind in positions}
