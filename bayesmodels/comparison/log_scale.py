"""The Jacobian that puts the density of a formula's `log(y)` on the scale of y."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.model import Model
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.expressions import Call, Lookup, Node

_LOG_BASES: dict[object, float] = {np.log: 1, np.log1p: 1, np.log2: np.log(2), np.log10: np.log(10)}


class LogScale(NamedTuple):
    """The response log(column + shift) / log_base."""

    column: str
    shift: float
    log_base: float

    def invert(self, target: Array) -> Array:
        """Return the column's values."""
        return np.exp(self.log_base * target) - self.shift

    def compute_log_jacobian(self, target: Array | float) -> Array | float:
        """Return the log of the response's derivative by the column. It is linear in `target`."""
        return -self.log_base * target - np.log(self.log_base)


def get_response(model: Model) -> Node | None:
    """Return the left side of a regression's formula, if it has one."""
    formula = getattr(getattr(model, "design_", None), "formula", None)
    return formula.response_factor.node if formula and formula.response else None


def find_log_scale(model: Model) -> LogScale | None:
    """Describe a response such as `log(y)` or `log10(y + 1)` that has a density."""
    node = get_response(model)
    if not (isinstance(node, Call) and node.function in _LOG_BASES):
        return None
    if model.compute_fingerprint().target.labels != "numbers":
        return None
    shift, log_base = float(node.function is np.log1p), _LOG_BASES[node.function]
    match node.arguments[0]:
        case Lookup(column):
            return LogScale(str(column), shift, log_base)
        case Call(np.add, (Lookup(column), float(number)) | (float(number), Lookup(column))):
            return LogScale(str(column), shift + number, log_base)
    return None
