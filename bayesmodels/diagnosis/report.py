"""All checks of a model's fit, and their report."""

import html
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from bayesmodels.diagnosis import distribution, sensitivity, trends
from bayesmodels.diagnosis.advice import write_remedy
from bayesmodels.diagnosis.findings import Finding
from bayesmodels.diagnosis.predictions import Residuals

_LINE_WIDTH = 88


@dataclass(frozen=True, repr=False)
class FitReport:
    """The result of a model's `diagnose_fit`. It is truthy if no test is flagged.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each test, with the flagged ones first, in the order in which to mend them.
        `statistic` is the size of the misfit, and `log_bayes_factor` the evidence for it.
        `flagged` needs both. `advice` says what is wrong and what mends it, or is empty.
    description : str
        The model and the rows that were tested.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"x": range(40), "y": [(x - 20) ** 2 + x % 3 for x in range(40)]}
    >>> report = bm.LinearRegression(formula="y ~ x").fit(rows).diagnose_fit(rows)
    >>> report.passed, report.table.index[0]
    (False, 'trend: x')
    """

    table: pd.DataFrame
    description: str
    _symptoms: dict[str, list[str]]
    """For each remedy, the descriptions of the misfits that call for it."""

    @property
    def passed(self) -> bool:
        """Whether no test is flagged."""
        return not self.table["flagged"].any()

    def __bool__(self) -> bool:
        return self.passed

    def _format_headline(self) -> str:
        flagged_count = self.table["flagged"].sum() or "none"
        return f"{self.description}: {flagged_count} of {len(self.table)} tests flagged."

    def __repr__(self) -> str:
        lines = [self._format_headline()]
        for number, (remedy, symptoms) in enumerate(self._symptoms.items(), 1):
            lines += textwrap.wrap(f"{number}. {remedy}", _LINE_WIDTH, subsequent_indent="   ")
            for symptom in symptoms:
                lines += textwrap.wrap(
                    symptom, _LINE_WIDTH, initial_indent="   - ", subsequent_indent="     "
                )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        items = "".join(
            f"<li><b>{html.escape(remedy)}</b><ul>"
            + "".join(f"<li>{html.escape(symptom)}</li>" for symptom in symptoms)
            + "</ul></li>"
            for remedy, symptoms in self._symptoms.items()
        )
        table = self.table.drop(columns="advice").to_html(float_format="{:.2f}".format)
        return (  # the classes stop MathJax from reading a $ in a column's name
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self._format_headline())}'
            f"</p><ol>{items}</ol><details><summary>All tests</summary>{table}</details></div>"
        )


def _run_checks(residuals: Residuals) -> Iterator[Finding]:
    predictions, responses = residuals.predictions, residuals.list_responses()
    is_ordered = predictions.class_probabilities is None
    if is_ordered:
        yield distribution.check_calibration(residuals)
        yield from distribution.check_shape(residuals, responses[0].scores)
    else:
        yield distribution.check_class_calibration([response.scores for response in responses])
    if predictions.replicates is not None and (predictions.lower == predictions.upper).all():
        yield distribution.check_range(predictions.y, predictions.replicates)
    for response in responses:
        yield from trends.check_columns(
            response, residuals.columns, has_variance=is_ordered, test_count=len(responses)
        )
    if residuals.draws and residuals.is_fitted:
        yield sensitivity.check_influence(residuals)
    if residuals.draws:
        yield sensitivity.check_prior(residuals)


def _select_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Keep each test's worst class, and of the many interactions only the worst or the flagged."""
    by_test: dict[str, list[Finding]] = {}
    for finding in findings:
        by_test.setdefault(finding.test, []).append(finding)
    worst = [max(group, key=Finding.get_severity) for group in by_test.values()]
    interactions = [finding for finding in worst if finding.misfit.startswith("interaction")]
    hidden = {
        f.test for f in sorted(interactions, key=Finding.get_severity)[:-1] if not f.is_flagged
    }
    return sorted(
        (finding for finding in worst if finding.test not in hidden),
        key=lambda finding: (0, -finding.priority) if finding.is_flagged else (1, 0),
    )


def build_report(residuals: Residuals) -> FitReport:
    """Run every check that applies."""
    rows, symptoms = {}, dict[str, list[str]]()
    for finding in _select_findings(_run_checks(residuals)):
        advice = ""
        if finding.is_flagged:
            remedy = write_remedy(residuals, finding)
            symptoms.setdefault(remedy, []).append(finding.description)
            advice = f"{finding.description} {remedy}"
        rows[finding.test] = {
            "statistic": float(finding.statistic),
            "log_bayes_factor": float(finding.log_bayes_factor),
            "flagged": finding.is_flagged,
            "advice": advice,
        }
    row_count, total_count = residuals.rows.size, residuals.dataset.target.size
    description = (
        f"{type(residuals.model).__name__} on {f'{row_count:,} of ' * (row_count < total_count)}"
        f"{total_count:,} {'fitted' if residuals.is_fitted else 'held-out'} rows"
    )
    return FitReport(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("test"), description, symptoms
    )
