"""The mathematics of the models of rates."""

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
    truncate_equations,
)
from bayesmodels.core.grouped import describe_groups, format_row_symbol
from bayesmodels.core.layout import Layout
from bayesmodels.rates.events.exact import GammaPosterior
from bayesmodels.rates.exact.coin import CoinPosterior
from bayesmodels.rates.priors import Hyperprior
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import LABEL_DIM


def _state_bernoulli(layout: Layout) -> list[Equation]:
    rate = format_row_symbol(layout, "rate")
    return [Equation("y_i", format_call("Bernoulli", rate), describe_groups(layout))]


def build_coin_equations(layout: Layout, posterior: CoinPosterior) -> Equations:
    """Describe `BetaBernoulli`."""
    return Equations(
        posterior.counts.sum(),
        _state_bernoulli(layout),
        list_entries(layout, "rate", "Beta", *posterior.prior.T),
        list_entries(layout, "rate", "Beta", *posterior.concentration.T, condition=GIVEN_DATA),
    )


def build_pooled_equations(layout: Layout, prior: Hyperprior, counts: Array) -> Equations:
    """Describe `HierarchicalBetaBernoulli`, whose rates are conjugate given alpha and beta."""
    odds, concentration = format_symbol("log_odds"), format_symbol("log_concentration")
    priors = [
        Equation(format_symbol("rate", "k"), format_call("Beta", r"\alpha", r"\beta")),
        *(
            define_symbol(
                shape, rf"\exp({concentration}) \cdot {format_call('logistic', argument)}"
            )
            for shape, argument in ((r"\alpha", odds), (r"\beta", f"-{odds}"))
        ),
        Equation(odds, format_call("Logistic", *prior.log_odds)),
        Equation(
            concentration, format_call("TruncatedLogistic", *prior.log_concentration, prior.ceiling)
        ),
    ]
    conditionals = (
        Equation(
            format_symbol("rate", format_name(label)) + GIVEN_DATA + r", \alpha, \beta",
            format_call(
                "Beta", rf"\alpha + {format_value(successes)}", rf"\beta + {format_value(failures)}"
            ),
        )
        for label, (successes, failures) in zip(layout.coords[LABEL_DIM], counts, strict=True)
    )
    posteriors = truncate_equations(conditionals, len(counts))
    return Equations(counts.sum(), _state_bernoulli(layout), priors, posteriors)


def build_event_equations(layout: Layout, posterior: GammaPosterior) -> Equations:
    """Describe `GammaPoisson`."""
    statistics, dispersion = posterior.statistics, posterior.dispersion
    mean = format_row_symbol(layout, "rate")
    if not statistics.has_unit_exposures:
        mean = rf"{format_symbol('exposure', 'i')} \cdot {mean}"
    likelihood = [Equation("y_i", format_call("Poisson", mean), describe_groups(layout))]
    if (dispersion != 1).any():
        symbol = format_row_symbol(layout, "dispersion")
        likelihood = [
            likelihood[0]._replace(right=format_call("QuasiPoisson", mean, symbol)),
            define_symbol(
                format_symbol("dispersion"),
                f"({format_value(dispersion)})" if dispersion.ndim else format_value(dispersion),
            ),
        ]
    return Equations(
        statistics.sums.rows.sum(),
        likelihood,
        list_entries(layout, "rate", "Gamma", *posterior.prior),
        list_entries(
            layout, "rate", "Gamma", posterior.alpha, posterior.beta, condition=GIVEN_DATA
        ),
    )
