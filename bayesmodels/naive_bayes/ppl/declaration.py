"""The model with its reparameterization, for PyMC's optimizer and NUTS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.engine import normal, simplex
from bayesmodels.engine.declaration import ContinuousDeclaration
from bayesmodels.engine.problem import Problem, Reparameterization, Tensor, build_model
from bayesmodels.naive_bayes.parts import NORMAL_VARIABLES, Cells, Parts
from bayesmodels.naive_bayes.ppl import model
from bayesmodels.naive_bayes.ppl.rows import declare_rows
from bayesmodels.runtime.arrays import Array

_PROBABILITIES = model.Variables._fields[:4]


class ProblemData(NamedTuple):
    """The model's data, and the scales of the probabilities and of the Gaussian columns."""

    declared: model.ClassifierData
    simplexes: simplex.Scales | None
    scales: normal.NormalScales | None


def _get_discrete_parts(data: model.ClassifierData) -> dict[str, model.Counts]:
    """Return the discrete parts in use, by variable name."""
    return {name: part for name, part in zip(_PROBABILITIES, data[:4], strict=True) if part}


def declare(data: ProblemData) -> None:
    """Declare the model on counts and moments."""
    model.declare(data.declared)


def reparameterize(position: Tensor, data: ProblemData) -> Reparameterization:
    """Map a position to the probabilities, and then to the means and variances."""
    logs, complement_logs = {}, {}
    log_jacobian, log_totals, end = pt.constant(0.0), pt.constant(0.0), 0
    if data.simplexes:
        cells, log_jacobian, log_totals = simplex.compute_log_probabilities(
            position[: data.simplexes.root.size], data.simplexes
        )
    for name, (_, counts) in _get_discrete_parts(data.declared).items():
        part_logs, end = cells[end : end + counts.size].reshape(counts.shape), end + counts.size
        if name == "flag_prob":
            part_logs, complement_logs[name] = part_logs[..., 0], part_logs[..., 1]
        logs[name] = part_logs
    values = {name: pt.exp(log) for name, log in logs.items()}
    if data.scales:
        gaussian = normal.reparameterize(position[end:], NORMAL_VARIABLES, data.scales)
        values = values | gaussian.values
        log_jacobian = log_jacobian + gaussian.log_jacobian
    return Reparameterization(values, log_jacobian, log_totals, logs, complement_logs)


@dataclass(frozen=True)
class NaiveBayesDeclaration(ContinuousDeclaration):
    """The declaration of the statistics and the prior of each part."""

    parts: Parts

    @override
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        data, simplexes, scales = model.ClassifierData.from_parts(self.parts), None, None
        size, total, rounding = 0, 0.0, 0.0
        if discrete_parts := _get_discrete_parts(data):
            sizes = {"level_prob": self.parts.levels.tables.sizes}
            cells = [
                simplex.Cells.from_counts(*part, sizes.get(name))
                for name, part in discrete_parts.items()
            ]
            cells, simplexes = simplex.build_reparameterization_data(cells, for_mode=for_mode)
            adjusted = (model.Counts(part.alpha, part.counts) for part in cells)
            classes, levels, words, flags = (part and next(adjusted) for part in data[:4])
            data = data._replace(classes=classes, levels=levels, words=words, flags=flags)
            size = sum(part.counts.size for part in cells)
            total = sum(float(np.sum(part.alpha + part.counts)) for part in cells)
        if data.numbers:
            scales = normal.NormalScales.from_data(data.numbers)
            size, rounding = size + scales.coordinate_count, scales.rounding
            total += data.numbers.moments.size.sum()
        return [
            Problem(
                declare, reparameterize, ProblemData(data, simplexes, scales), size, total, rounding
            )
        ]

    def to_pymc(
        self, coords: Mapping[str, Array], rows: tuple[Cells, Array] | None = None
    ) -> pm.Model:
        """Build the model on `rows` and their classes, or on the statistics if it is None."""
        if rows is None:
            return build_model(model.declare, coords, model.ClassifierData.from_parts(self.parts))
        return build_model(
            declare_rows, {**coords, "row": np.arange(rows[1].size)}, self.parts, *rows
        )
