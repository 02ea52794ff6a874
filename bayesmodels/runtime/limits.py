"""Size limits, which are enforced before anything large is allocated."""

from typing import NamedTuple


class LimitError(ValueError):
    """The work would exceed a `Limit`."""


class Limit(NamedTuple):
    """The maximum supported amount of a resource, and its unit."""

    maximum: float
    unit: str

    def enforce(self, amount: float, cause: str, remedy: str) -> None:
        """Raise a LimitError if `amount` exceeds `maximum`.

        `cause` is the subject of the message, such as "This regression". `remedy` is its last
        sentence, such as "Choose fewer terms."
        """
        if amount > self.maximum:
            raise LimitError(
                f"{cause} needs {amount:,.0f} {self.unit}, and the limit is {self.maximum:,.0f}. "
                f"{remedy}"
            )


DESIGN_COLUMNS = Limit(5_000, "design columns")
FORMULA_TERMS = Limit(20_000, "products of terms")  # from expanding interactions
GLM_COLUMNS = Limit(1_000, "design columns")  # for what needs a dense Hessian in each iteration
GLM_POSTERIOR_COEFFICIENTS = Limit(5_000, "coefficients")
GLM_MAP_COEFFICIENTS = Limit(4_000_000, "coefficients")  # columns times classes
GLM_MAP_COLUMNS = Limit(200_000, "design columns")
GLM_CLASSES = Limit(50, "classes")
GLM_ROWS = Limit(2_000_000, "distinct rows")
GLM_CELLS = Limit(50_000_000, "cells of distinct rows")  # distinct rows times columns
TALL_PARAMETERS = Limit(200, "coefficients")  # of a model past GLM_ROWS or GLM_CELLS
TABLE_CELLS = Limit(50_000_000, "table cells")
MULTILEVEL_COLUMNS = Limit(300, "design columns")
GROUP_CELLS = Limit(100_000_000, "products of columns by group")  # multilevel cross-products
VARYING_COLUMNS = Limit(20, "intercepts and slopes that vary by group")
GROUP_EFFECTS = Limit(50_000, "group effects")
DENSE_EFFECTS = Limit(3_000, "group effects outside its largest grouping")
COUPLING_CELLS = Limit(30_000_000, "products of the largest grouping's effects with the others")
HYPOTHESES = Limit(1_000_000, "hypotheses")
HYPOTHESIS_CELLS = Limit(200_000_000, "cells of hypotheses by outcomes")
COMPARED_RATES = Limit(1_000, "arms")
RANKED_RATES = Limit(50_000, "pooled rates")
PLANNED_ARMS = Limit(50, "arms")
PLANNED_POSTERIORS = Limit(100_000_000, "simulated posteriors")
NUTS_PARAMETERS = Limit(5_000, "NUTS parameters")
MAP_PARAMETERS = Limit(2_000_000, "optimiser parameters")
DRAW_BYTES = Limit(2e9, "bytes of draws")
POINTWISE_BYTES = Limit(2e9, "bytes of values by row")  # arrays that grow with the rows
TOTAL_WEIGHT = Limit(1e15, "counted rows")  # sums of weights or counts; exact in float64
