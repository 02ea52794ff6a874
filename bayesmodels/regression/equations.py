"""The mathematics of a regression, for any family and any terms."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.core.equations import (
    GIVEN_DATA,
    Equation,
    Equations,
    define_symbol,
    format_call,
    format_name,
    format_symbol,
    format_value,
    list_entries,
)
from bayesmodels.core.layout import Layout
from bayesmodels.distributions.standard import LAPLACE
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.gaussian.multilevel import MultilevelPosterior
from bayesmodels.regression.groups.covariance import LKJ_SHAPE, CovariancePrior
from bayesmodels.regression.groups.posterior import GroupPosterior
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.priors.densities import LogNormalPrior, NoisePrior, Prior
from bayesmodels.regression.protocols import DesignStatistics
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.design import Design
from bayesmodels.tables.labels import LABEL_DIM, shorten_label

_MAX_LISTED_TERMS = 2
_FLAT = r"\operatorname{Flat}"


class _VaryingColumn(NamedTuple):
    """The name of a grouping, and of the feature whose slope varies, or None for the intercept."""

    grouping: str
    feature: str | None

    def format_symbol(self, letter: str, row_index: str = "") -> str:
        superscript = "" if self.feature is None else f"^{{{format_name(self.feature)}}}"
        return f"{letter}{superscript}_{{{format_name(self.grouping)}{row_index}}}"


def _format_weight_prior(distribution: str, mean: float, scale: float) -> str:
    return format_call(distribution, mean, scale) if scale < np.inf else _FLAT


def _format_half_t(df: float, scale: float) -> str:
    if scale == np.inf:
        return r"\operatorname{HalfFlat}"
    return (
        format_call("HalfStudentT", df, scale) if df < np.inf else format_call("HalfNormal", scale)
    )


def _format_row_value(name: object) -> str:
    return f"{{{format_name(name)}}}_i" if str(name).isidentifier() else f"({format_name(name)})_i"


def _format_difference(symbol: str, number: float) -> str:
    sign = "+" if number < 0 else "-"
    return f"({symbol} {sign} {format_value(abs(number))})" if number else symbol


def _format_products(
    coef: str, names: Array, multipliers: Iterable[str], general: str
) -> list[str]:
    """Write each coefficient times its multiplier or, if there are many, their `general` sum."""
    if names.size > _MAX_LISTED_TERMS:
        return [rf"\sum_j {format_symbol(coef, 'j')} \cdot {general}"]
    pairs = zip(map(format_name, names), multipliers, strict=True)
    return [rf"{format_symbol(coef, name)} \cdot {multiplier}" for name, multiplier in pairs]


def _state_intercept_prior(layout: Layout, prior: Prior, prefix: str) -> list[Equation]:
    """State the prior of the intercept, or of the first threshold, at the prior's origin."""
    if (origin := prior.centering.origin) is None:
        return []
    names, mean, sd = layout.coords[f"{prefix}feature"], prior.mean[0], prior.scale[0]
    shifts, definitions, symbol = [], [], "d" if prefix else "c"
    if origin.any() and sd < np.inf:
        values = (f"({format_value(x)})" if x < 0 else format_value(x) for x in origin)
        shifts = _format_products(f"{prefix}coef", names, values, f"{symbol}_j")
        if names.size > _MAX_LISTED_TERMS:
            definitions = [define_symbol(symbol, f"({format_value(origin)})")]
    left = " + ".join([format_symbol(f"{prefix}intercept"), *shifts])
    if "threshold" in layout.dims:
        left, mean = " - ".join([format_symbol("threshold", "1"), *shifts]), -mean
    note = "at the center of the data" if shifts else ""
    return [Equation(left, _format_weight_prior("Normal", mean, sd), note), *definitions]


def _describe_predictor(
    layout: Layout, prior: Prior, prefix: str, symbol: str
) -> tuple[Equation, list[Equation]]:
    """Define one linear predictor, and state the priors of its intercept and coefficients."""
    coef, intercept, first = f"{prefix}coef", f"{prefix}intercept", prior.first_coef_index
    names, priors = layout.coords[f"{prefix}feature"], _state_intercept_prior(layout, prior, prefix)
    terms = [format_symbol(intercept)] * (intercept in layout.dims)
    terms += _format_products(
        coef, names, map(_format_row_value, names), "z_{ij}" if prefix else "x_{ij}"
    )
    if names.size:
        distribution = "Laplace" if prior.coef_distribution is LAPLACE else "Normal"
        priors += list_entries(
            Layout({coef: ("feature",)}, {"feature": names}),
            coef,
            lambda _, mean, scale: _format_weight_prior(distribution, mean, scale),
            prior.mean[first:],
            prior.scale[first:],
        )
    note = f"{names.size:,} features" * (names.size > _MAX_LISTED_TERMS)
    return define_symbol(symbol, " + ".join(terms) or "0", note), priors


def _list_parameter_priors(prior: Prior) -> list[Equation]:
    """State the priors of the auxiliary parameters. An ordinal model's gaps share one."""
    gap = f"{format_symbol('threshold', 'k+1')} - {format_symbol('threshold', 'k')}"
    symbols, equations = {"sigma": r"\sigma", "gap": gap}, {}
    for key, density in prior.parameters.items():
        name = key.partition("[")[0]
        match density:
            case LogNormalPrior(median, log_sd):
                right = format_call("LogNormal", rf"\log({format_value(median)})", log_sd)
            case NoisePrior(_, df, scale):
                right = _format_half_t(df, scale)
        equations[name] = Equation(symbols.get(name) or format_symbol(name), right)
    return list(equations.values())


def _find_groups(
    posterior: RegressionPosterior, layout: Layout, design: Design
) -> tuple[list[_VaryingColumn], CovariancePrior] | None:
    if isinstance(posterior, GroupPosterior):
        terms = posterior.terms
        columns = [
            _VaryingColumn(
                terms.names[column.grouping], None if column.feature is None else column.name
            )
            for column in terms.columns
        ]
        return columns, posterior.model.covariance
    if isinstance(posterior, MultilevelPosterior) and (formula := design.formula):
        grouping = formula.factors[formula.grouping_factors[0]].title
        features = [None, *layout.coords.get("term", [None])[1:]]
        return [_VaryingColumn(grouping, name) for name in features], posterior._groups.covariance
    return None


def _describe_groups(
    columns: Sequence[_VaryingColumn], prior: CovariancePrior
) -> tuple[list[Equation], list[Equation], str]:
    """Return the predictor's further terms, the priors of the effects, and a note on notation."""
    terms, priors = [], []
    for column, origin in zip(columns, prior.origin, strict=True):
        term = column.format_symbol("u", "[i]")
        if column.feature is not None:
            term += r" \cdot " + _format_difference(_format_row_value(column.feature), origin)
        terms.append(Equation("", term, relation="+"))
    for block in np.unique(prior.blocks).tolist():
        indices = np.flatnonzero(prior.blocks == block).tolist()
        effects, sds = ([columns[i].format_symbol(s) for i in indices] for s in ("u", r"\tau"))
        note = f"for each {shorten_label(columns[block].grouping, 24)}"
        if len(indices) == 1:
            priors.append(Equation(effects[0], format_call("Normal", 0, sds[0]), note))
        else:
            normal = format_call("MvNormal", 0, "D R D")
            priors += [
                Equation(f"({', '.join(effects)})", normal, note),
                define_symbol("D", format_call("diag", *sds)),
                Equation("R", format_call("LKJ", LKJ_SHAPE), "a correlation matrix"),
            ]
        scales = prior.scales[indices]
        priors += [
            Equation(sd, _format_half_t(prior.df, s)) for sd, s in zip(sds, scales, strict=True)
        ]
    note = "In summary(), u is group_effect and tau is group_sd"
    return terms, priors, note + ", with the slopes' features at 0" * bool(prior.origin.any()) + "."


def _generate_posteriors(layout: Layout, posterior: RegressionPosterior) -> Iterator[Equation]:
    """State the marginals of a linear regression with known noise, which are normal."""
    if isinstance(posterior, LinearPosterior) and not posterior.prior.parameters:
        marginals = posterior.build_marginals()
        for name in layout.unknowns:
            moments = marginals[name].mean(), marginals[name].std()
            yield from list_entries(layout, name, "Normal", *moments, condition=GIVEN_DATA)


def build_regression_equations(
    layout: Layout,
    posterior: RegressionPosterior,
    statistics: DesignStatistics,
    row_arguments: Collection[str],
    predictor_note: str,
) -> Equations:
    """Describe a regression. `predictor_note` says which class's log odds η is, or is empty."""
    family, prior, design = posterior.family, posterior.prior, statistics.design
    response = design.formula and design.formula.response_title
    outcome = Equation(
        _format_row_value(response) if response else "y_i",
        family.format_distribution(row_arguments),
    )
    predictor, priors = _describe_predictor(layout, prior, "", r"\eta_i")
    likelihood = [outcome, predictor]
    notes = [predictor_note and f"The linear predictor is the {predictor_note}."]
    if LABEL_DIM in layout.dims["coef"]:
        notes.append("Each other class has its own parameters, with a prior correlation of 1/2.")
    priors += _list_parameter_priors(prior)
    if groups := _find_groups(posterior, layout, design):
        terms, group_priors, note = _describe_groups(*groups)
        likelihood, priors, notes = likelihood + terms, priors + group_priors, [*notes, note]
    if family.has_zero_part:
        predictor, zero_priors = _describe_predictor(
            layout, prior.predictors[-1], "zero_", r"\zeta_i"
        )
        likelihood, priors = [*likelihood, predictor], priors + zero_priors
    if "event" in row_arguments:
        notes.append(
            "Censored: where event is 0, the time is only known to exceed the recorded one."
        )
    if "threshold" in layout.dims:
        notes.append("OrderedLogistic: P(class k or lower) = logistic(threshold k - predictor).")
    posteriors = _generate_posteriors(layout, posterior)
    return Equations(statistics.count_rows()[1], likelihood, priors, posteriors, notes)
