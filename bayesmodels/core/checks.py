"""The comparisons of a PyMC declaration with the reference posterior: density, mode and draws."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels.core import draw_tests
from bayesmodels.core.declaration import Declaration
from bayesmodels.core.layout import Layout
from bayesmodels.core.posterior import ReferencePosterior
from bayesmodels.runtime.arrays import Values
from bayesmodels.runtime.progress import track_progress

MODE_TOLERANCE = 1e-6
_DENSITY_TOLERANCE = 1e-7
_FALSE_ALARM_RATE = 2e-4  # a fifth of the promised 1e-3: effective sizes are themselves estimates
_REFERENCE_CELLS = 10**7
_REFERENCE_DRAWS = (100, 8000)
_PAIRED_ENTRIES = 256


class Finding(NamedTuple):
    """One row of a report: the largest error of one comparison."""

    part: str
    error: float
    tolerance: float
    unit: str
    parameter: str = ""


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of a model's `check`. It is truthy if every comparison passed.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each comparison: whether it `passed`, its largest `error`, the `tolerance`,
        their `unit`, and the `parameter` that has that error.
    note : str
        Says so if the mode is on a boundary, or the density is unbounded or flat.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.BetaBernoulli().fit([1, 0, 1, 1])
    >>> report = model.check(model.sample(method="exact", random_seed=0))
    >>> report.table.index[:3].tolist(), report.passed
    (['density', 'mode', 'draws: mean'], True)
    """

    table: pd.DataFrame
    note: str

    @classmethod
    def from_findings(cls, findings: Sequence[Finding], note: str) -> CheckReport:
        """Tabulate the findings."""
        table = pd.DataFrame(findings).set_index("part")
        table.insert(0, "passed", table["error"] <= table["tolerance"])
        return cls(table, note)

    @property
    def passed(self) -> bool:
        """Whether every comparison is within its tolerance."""
        return bool(self.table["passed"].all())

    def __bool__(self) -> bool:
        return self.passed

    def _format_headline(self) -> str:
        status = "passed: PyMC agrees" if self.passed else "FAILED: PyMC disagrees"
        return f"Check {status} with the reference posterior. {self.note}".strip()

    def __repr__(self) -> str:
        return f"{self._format_headline()}\n{self.table.to_string(float_format='{:.2g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._format_headline()}</p>{self.table.to_html(float_format='{:.2g}'.format)}"


def run_checks(
    posterior: ReferencePosterior,
    declaration: Declaration,
    mode: xr.Dataset,
    draws: Values,
    layout: Layout,
) -> CheckReport:
    """Compare a declaration's density, `mode` and `draws` with the reference posterior."""
    findings = [compare_density(posterior, *declaration.compute_log_densities())]
    point = {str(name): value.to_numpy() for name, value in mode.items()}
    findings.append(compare_mode(posterior, point, declaration.estimate_mode_rounding(), layout))
    findings += compare_draws(posterior, draws, layout)
    return CheckReport.from_findings(findings, posterior.mode_note)


def compare_density(
    posterior: ReferencePosterior, points: Sequence[tuple[float, Values]], rounding: float
) -> Finding:
    """Test that PyMC's log density differs from the reference's by a constant at all `points`."""
    pairs = [(joint, posterior.compute_log_density(point)) for joint, point in points]
    differences = [joint - exact for joint, exact in pairs if not joint == exact == -np.inf]
    return Finding("density", float(np.ptp(differences)), _DENSITY_TOLERANCE + rounding, "nats")


def _find_worst_error(
    part: str, errors: Values, tolerance: float, unit: str, layout: Layout
) -> Finding:
    errors = {
        name: np.nan_to_num(error.ravel(), nan=np.inf, posinf=np.inf)
        for name, error in errors.items()
        if error.size
    }
    name = max(errors, key=lambda name: errors[name].max())
    parameter = layout.get_parameter_name(name, int(errors[name].argmax()))
    return Finding(part, float(errors[name].max()), tolerance, unit, parameter)


def compare_mode(
    posterior: ReferencePosterior, mode: Values, rounding: float, layout: Layout
) -> Finding:
    """Compare the optimiser's `mode` with the reference's. `rounding` is in posterior sds."""
    errors = {}
    for (name, exact), marginals in zip(
        posterior.compute_estimate("map").items(), posterior.build_marginals().values(), strict=True
    ):
        sd = np.nan_to_num(marginals.std(), posinf=0)
        scale = np.maximum(np.maximum(np.abs(exact), sd), sd * rounding / MODE_TOLERANCE)
        errors[name] = np.abs(mode[name].reshape(exact.shape) - exact) / np.where(
            scale > 0, scale, 1
        )
    return _find_worst_error("mode", errors, MODE_TOLERANCE, "relative", layout)


type _Test = tuple[draw_tests.Errors, Callable[[int], str]]
"""Errors, and a function from an error's index to its display name."""


def _compare_dependence(draws: Values, reference: Values, layout: Layout) -> list[_Test]:
    max_entries = _PAIRED_ENTRIES // len(draws)
    actual = [value.reshape(*value.shape[:2], -1)[..., :max_entries] for value in draws.values()]
    expected = [
        reference[name].reshape(len(reference[name]), -1)[:, :max_entries] for name in draws
    ]
    names = [
        layout.get_parameter_name(name, index)
        for name, entries in zip(draws, expected, strict=True)
        for index in range(entries.shape[1])
    ]
    if len(names) == 1:
        return []
    errors, entries = draw_tests.compare_pairs(np.concatenate(actual, axis=2), np.hstack(expected))
    tests: list[_Test] = [(errors, lambda index: " with ".join(names[k] for k in entries[index]))]
    for name, value in draws.items():
        if value.ndim > 2:
            describe = functools.partial("sum {1} of {0}".format, name)
            tests.append((draw_tests.compare_sums(value, reference[name]), describe))
    return tests


def compare_draws(posterior: ReferencePosterior, draws: Values, layout: Layout) -> list[Finding]:
    """Compare the means, sds, quantiles, tails and dependence of `draws` with the reference's.

    If the reference consists of draws too, allow for their error and skip the tails.
    """
    marginals, efficiency = posterior.build_marginals(), posterior.draw_efficiency
    draws = {name: draws[name] for name in marginals if draws[name].size}
    size = int(np.clip(_REFERENCE_CELLS // layout.count_parameters(), *_REFERENCE_DRAWS))
    # A separate stream, so that the reference differs from draws made with the seed 0.
    exact = posterior.draw(size, np.random.default_rng(0).spawn(1)[0])
    reference = {name: exact[name].reshape(size, *draws[name].shape[2:]) for name in draws}
    parts: dict[str, list[_Test]] = {"mean": [], "sd": [], "quantiles": [], "tails": []}
    for name in track_progress(draws, len(draws), "Checking the draws"):
        describe = functools.partial(layout.get_parameter_name, name)
        exact_marginals = None if efficiency else marginals[name]
        bins = draw_tests.BinnedDraws(draws[name], exact_marginals, reference[name])
        parts["mean"].append((bins.compare_location(), describe))
        parts["sd"].append((bins.compare_scale(), describe))
        parts["quantiles"] += [(errors, describe) for errors in bins.compare_quantiles()]
        if not efficiency:
            parts["tails"].append(
                (draw_tests.compare_tails(draws[name], marginals[name]), describe)
            )
    parts["dependence"] = _compare_dependence(draws, reference, layout)
    draw_count = math.prod(next(iter(draws.values())).shape[:2])
    error_inflation = math.sqrt(1 + draw_count / (efficiency * size)) if efficiency else 1
    return [
        _find_worst_test(f"draws: {part}", tests, _FALSE_ALARM_RATE / len(parts), error_inflation)
        for part, tests in parts.items()
        if tests
    ]


def _find_worst_test(
    part: str, tests: list[_Test], false_alarm_rate: float, error_inflation: float
) -> Finding:
    test_count = sum(errors.if_independent.size for errors, _ in tests)
    tolerance = float(-special.ndtri(false_alarm_rate / test_count / 2))
    largest = ((*errors.find_largest(), describe) for errors, describe in tests)
    error, index, describe = max(largest, key=lambda result: result[0])
    return Finding(part, error / error_inflation, tolerance, "standard errors", describe(index))
