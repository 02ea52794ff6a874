"""Concatenated independent Dirichlets of unequal lengths, which `pm.Dirichlet` cannot express."""

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels.engine.problem import Tensor
from bayesmodels.tables.labels import LABEL_DIM


def _sum_by_table(cells: Tensor, table: Tensor) -> Tensor:
    """Sum each class's cells by table, with the tables on the first axis."""
    return pt.zeros((table[-1] + 1, cells.shape[0]))[table].inc(cells.T)


class _TableSimplexes(Transform):
    """Log ratios to each table's last cell, for users who sample `to_pymc()` themselves."""

    name = "simplexes"
    ndim_supp = 1

    def __init__(self, table: Tensor) -> None:
        self.table = table
        is_last = pt.concatenate([pt.neq(table[1:], table[:-1]), [True]])
        self.free, self.last = (~is_last).nonzero()[0], is_last.nonzero()[0]

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.log(value / value[:, self.last[self.table]])[:, self.free]

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        sizes = pt.ones((value.shape[0], self.table.shape[0]))[:, self.free].set(pt.exp(value))
        return sizes / _sum_by_table(sizes, self.table)[self.table].T

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.log(self.backward(value)).sum(axis=-1)


def declare_level_prob(alpha: Tensor, table: Tensor) -> Tensor:
    """Declare `level_prob`. `alpha` is by class and cell; `table` is each cell's table index."""

    def logp(value: Tensor, alpha: Tensor, table: Tensor) -> Tensor:
        kernel = ((alpha - 1) * pt.log(value) - pt.gammaln(alpha)).sum(axis=-1)
        return kernel + pt.gammaln(_sum_by_table(alpha, table.ravel())).sum(axis=0)

    def normalize_by_table(sizes: Tensor, table: Tensor) -> Tensor:
        return sizes / _sum_by_table(sizes, table.ravel())[table.ravel()].T

    return pm.CustomDist(
        "level_prob",
        alpha,
        table,
        dist=lambda alpha, table, size: normalize_by_table(pm.Gamma.dist(alpha, 1.0), table),
        logp=logp,
        class_name="DirichletByColumn",
        support_point=lambda rv, size, alpha, table: normalize_by_table(alpha, table),
        signature="(level),(level)->(level)",
        default_transform=_TableSimplexes(table),
        shape=alpha.shape,
        dims=(LABEL_DIM, "level"),
    )
