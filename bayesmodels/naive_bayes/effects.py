"""Posterior quantiles of each feature's log likelihood ratio between two classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels.core.layout import Layout
from bayesmodels.distributions.dirichlet import Dirichlet, draw_log_gamma
from bayesmodels.distributions.normal_inverse_gamma import NormalInverseGamma
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.naive_bayes.exact.posterior import NaiveBayesPosterior
from bayesmodels.naive_bayes.parts import NormalPart
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.labels import Columns

_MAX_DRAWS = 4000
_MIN_DRAWS = 200
_MAX_CELLS = 2**21


def compute_likelihood_ratios(
    posterior: NaiveBayesPosterior,
    numbers: NormalPart,
    columns: Columns,
    layout: Layout,
    pair: list[int],
    levels: Array,
    top: int,
) -> Iterator[pd.DataFrame]:
    """Yield, for each part, the quantiles at `levels` of each feature's log ratio."""
    rng = np.random.default_rng(0)

    def summarize_ratios(logs: Array, names: list[str] | Array) -> pd.DataFrame:
        return pd.DataFrame(np.quantile(logs[:, 0] - logs[:, 1], levels, axis=0).T, list(names))

    for factor in (part.posterior for part in posterior.discrete):
        logs, indices = _draw_log_probabilities(
            factor, pair, special.ndtri(levels[-1]), 3 * top, rng
        )
        yield summarize_ratios(logs, layout.coords[layout.dims[factor.name][1]][indices])
    for part in posterior.gaussian:
        logs, endpoints = _draw_log_densities(part.posterior.updated.select_entries(pair), rng)
        endpoints[:, numbers.is_log] = np.exp(endpoints[:, numbers.is_log])
        titles = columns.get_display_names()
        names = [
            f"{titles[position]} {end} ≈ {_format_value(value)}"
            for end, values in zip(("low", "high"), endpoints.tolist(), strict=True)
            for position, value in zip(numbers.positions, values, strict=True)
        ]
        yield summarize_ratios(logs, names)


def _draw_log_probabilities(
    factor: Dirichlet, pair: list[int], z: float, max_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw log probabilities of the `max_count` strongest cells; return them and their indices."""
    betas = factor.build_beta_marginals(factor.concentration[pair])
    a, b = betas.a, betas.b
    means = special.digamma(a) - special.digamma(a + b)
    variances = special.polygamma(1, a) - special.polygamma(1, a + b)
    strength = np.abs(means[0] - means[1]) - z * np.sqrt(variances.sum(axis=0))
    indices = np.argsort(-strength)[:max_count]
    cell_logs, complement_logs = (
        draw_log_gamma(part[:, indices], _MAX_DRAWS, rng) for part in (a, b)
    )
    with np.errstate(over="ignore"):  # the only level of a column has probability 1
        return cell_logs - np.logaddexp(cell_logs, complement_logs), indices


def _draw_log_densities(pair: NormalInverseGamma, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw log densities at a low and a high value of each column; return them and the values."""
    size = int(np.clip(_MAX_CELLS // pair.centre.size, _MIN_DRAWS, _MAX_DRAWS))
    sd = np.sqrt((pair.rate / (pair.shape - 1)).mean(axis=0) + pair.centre.var(axis=0))
    endpoints = pair.centre.mean(axis=0) + np.array([-sd, sd])
    mean, variance = pair.draw(size, rng)
    logs = [
        NORMAL.compute_scaled_log_pdf(endpoint - mean, np.sqrt(variance)) for endpoint in endpoints
    ]
    return np.concatenate(logs, axis=2), endpoints


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
