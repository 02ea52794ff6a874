"""Linear regression with heavy-tailed noise: a robust loss as a likelihood."""

import copy
import dataclasses
import functools
import warnings
from typing import TYPE_CHECKING, Literal

import numpy as np

from bayesmodels.core import settings
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.distributions.standard import LAPLACE, StudentT
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.estimators.sampled import (
    attach_draws,
    create_sampled_posterior,
    require_proper,
    validate_sampler_settings,
)
from bayesmodels.regression.families.additive import AdditiveNoise
from bayesmodels.regression.inputs import Block, Observed
from bayesmodels.regression.prediction.sampled import SampledPosterior
from bayesmodels.regression.priors.linear import RegressionPrior, create_regression_prior
from bayesmodels.regression.priors.settings import MAX_Y_MAGNITUDE
from bayesmodels.regression.protocols import Settings
from bayesmodels.regression.statistics.gross_errors import find_gross_errors
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.statistics.linear import SampledStatistics
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values, compute_weighted_quantile
from bayesmodels.runtime.types import PriorSetting, Seed

if TYPE_CHECKING:
    from bayesmodels.regression.ppl.robust import RobustDeclaration

_MAX_LISTED_CELLS = 5
_COLLAPSE_RATIO = 1e3
_NOMINAL_COVERAGE, _MIN_COVERAGE = 0.95, 0.93


def _describe_cells(observed: Observed, table: Array, cells: Array) -> str:
    """Name the first marked cells of the distinct rows `table` by their rows in the user's data."""
    rows, names = observed.rows, [*observed.design.get_feature_names(), observed.rows.display_name]
    labels = np.flatnonzero(rows.is_selected) if rows.table.index is None else rows.table.index
    design = observed.read_block(slice(0, len(labels))).design
    data, descriptions = np.column_stack([design, rows.get_numeric_target()]), []
    for i, j in np.argwhere(cells)[:_MAX_LISTED_CELLS]:
        label = labels[(data == table[i]).all(axis=1)].tolist()[0]
        descriptions.append(f"{names[j]} = {table[i, j]:.10g} in row {label!r}")
    remainder = cells.sum() - len(descriptions)
    return ", ".join(descriptions) + (f", and {remainder} more" if remainder else "")


class RobustRegression(NumericRegression[SampledStatistics]):
    """Linear regression with Student-t or Laplace noise, and Gaussian priors.

        y ~ StudentT(noise_df, intercept + coef·x, sigma)  or  Laplace(intercept + coef·x, sigma)
        coef[j] ~ Normal(prior_mean, prior_scale)
        sigma ~ HalfStudentT(df, scale), unless noise_scale fixes it

    `sigma` is the noise's scale, not its sd. No statistic is sufficient, so a fitted model holds
    its rows, and so does its saved file.

    Parameters
    ----------
    noise : {"student_t", "laplace"}, default "student_t"
        Student-t noise gives an outlier in y almost no influence. Laplace noise bounds each row's
        influence on the coefficients, and its MLE is median regression.
    noise_df : float, default 4
        The Student-t's degrees of freedom; fewer give heavier tails.
    drop_gross_errors : bool, optional
        How to treat an isolated extreme value that the other rows do not confirm, such as a code
        of 9999 in a column of X. True leaves its row out, with a warning, and False fits it. By
        default `fit` raises a ValueError that names the row, the column and the value.
    prior_scale : "auto", float, sequence or mapping, default "auto"
        As in `LinearRegression`, without "evidence". Gross errors do not set the default priors.
    noise_scale : float, optional
        `sigma`, if it is known.
    formula, missing, prior_mean, fit_intercept, intercept_prior, noise_prior
        As in `LinearRegression`.
    draws : int, default 1000
        The number of draws in each chain of `fit`.
    chains : int, default 4
        The number of chains of `fit`.
    random_state : int or numpy.random.Generator, optional
        The seed of `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
        The posterior means of the coefficients.
    intercept_ : float
        The posterior mean of the intercept.
    prior_scale_ : pandas.Series
        The prior scale of each coefficient.

    References
    ----------
    Lange, K. L., Little, R. J. A. and Taylor, J. M. G. (1989). Robust statistical modeling using
    the t distribution. Journal of the American Statistical Association, 84(408), 881-896.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> import numpy as np
    >>> x = np.arange(30.0)
    >>> y = 1 + 2 * x + np.sin(x)
    >>> y[3] = 500
    >>> bm.RobustRegression(random_state=0).fit(x[:, None], y).coef_.round(1)
    array([2.])
    """

    statistics_type = SampledStatistics
    has_reference_posterior = False
    _prior_scale_options = ("auto",)

    def __init__(
        self,
        noise: Literal["student_t", "laplace"] = "student_t",
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        noise_df: float = 4.0,
        drop_gross_errors: bool | None = None,
        prior_scale: PriorSetting | Literal["auto"] = "auto",
        prior_mean: PriorSetting = 0,
        noise_scale: float | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        noise_prior: tuple[float, float] | Literal["auto"] = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.noise = noise
        self.noise_df = noise_df
        self.drop_gross_errors = drop_gross_errors
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.noise_scale = noise_scale
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.noise_prior = noise_prior
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    @staticmethod
    def _create_family(settings: Settings) -> AdditiveNoise:
        noise = LAPLACE if settings["noise"] == "laplace" else StudentT(float(settings["noise_df"]))
        return AdditiveNoise(noise, settings["noise_scale"])

    def _validate_settings(self) -> None:
        settings.validate_choice(self.noise, "noise", ("student_t", "laplace"))
        settings.validate_number(self.noise_df, "noise_df", above=0)
        if self.drop_gross_errors is not None:
            settings.validate_choice(
                self.drop_gross_errors, "drop_gross_errors", (True, False, None)
            )
        super()._validate_settings()
        validate_sampler_settings(self._get_settings())

    def _reduce(self, observed: Observed) -> SampledStatistics:
        design, rows = observed.design, observed.rows
        all_rows = slice(0, rows.table.row_count)
        limits.TABLE_CELLS.enforce(
            rows.table.row_count * len(design.keys),
            "RobustRegression, which keeps its rows,",
            "Fit a sample of the rows, or use LinearRegression.",
        )
        read = design.create_reader(rows.table, references=True)
        table = np.column_stack([read(all_rows), rows.get_numeric_target()])
        # Sorting and counting makes the draws independent of row order, repeats and weights.
        table, indices = np.unique(table, axis=0, return_inverse=True)
        counts = np.bincount(indices, rows.get_weights(all_rows))
        scatter = Scatter.from_rows(table[:, :-1], table[:, -1], counts)
        distinct_rows = np.column_stack([table[:, design.feature_indices], table[:, -1], counts])
        return SampledStatistics(design, scatter, distinct_rows)

    def _complete_fit(self, statistics: SampledStatistics, observed: Observed) -> SampledStatistics:
        statistics = attach_draws(self, self._resolve_gross_errors(statistics, observed))
        copy.copy(self)._set_fit(statistics)._validate_draws()
        return statistics

    def _resolve_gross_errors(
        self, statistics: SampledStatistics, observed: Observed
    ) -> SampledStatistics:
        """Exclude gross errors from the priors, and apply `drop_gross_errors` to ambiguous ones."""
        rows = statistics.kept_rows
        table, counts = rows[:, :-1], rows[:, -1]
        cells, residuals = find_gross_errors(table, counts, centered=statistics.design.intercept)
        is_error, losses = cells.any(axis=1), counts * np.abs(residuals)
        # The noise accounts for an error in y alone, unless it would double the Laplace's σ.
        sets_sigma = self.noise == "laplace" and losses[is_error].sum() > losses[~is_error].sum()
        is_ambiguous = is_error if sets_sigma else cells[:, :-1].any(axis=1)
        overflows = is_error & (np.abs(table[:, -1]) > MAX_Y_MAGNITUDE)
        # Such a row stays in the priors if it is fitted, so that they refuse its magnitude.
        is_ambiguous, is_error = is_ambiguous | overflows, is_error & ~overflows
        if is_ambiguous.any() and self.drop_gross_errors in (True, None):
            description = _describe_cells(observed, table, cells & is_ambiguous[:, None])
            if self.drop_gross_errors is None:
                raise ValueError(
                    f"Possible gross error: {description}. Such a value is far from the rest of "
                    "its column, the other rows do not confirm it, and it could determine the fit. "
                    "Correct it, or set drop_gross_errors=True to leave its row out, or "
                    "drop_gross_errors=False to fit it."
                )
            warnings.warn(
                f"Left out {counts[is_ambiguous].sum():g} of {counts.sum():g} rows as gross "
                f"errors (drop_gross_errors=True): {description}.",
                stacklevel=5,
            )
            rows, is_error = rows[~is_ambiguous], is_error[~is_ambiguous]
        return dataclasses.replace(statistics, rows=rows, is_gross_error=is_error)

    @cache_per_fit
    def _prior(self) -> RegressionPrior:
        return create_regression_prior(self._fit.settings, self._fit.statistics)

    @cache_per_fit
    def _system(self) -> LeastSquares:
        return self._fit.statistics.create_system(self._prior.centering)

    @cache_per_fit
    def _posterior(self) -> SampledPosterior:
        return create_sampled_posterior(self, RobustRegression._find_mle)

    @cache_per_fit
    def _declaration(self) -> RobustDeclaration:
        from bayesmodels.regression.ppl.robust import RobustDeclaration

        prior, rows = self._prior, self._fit.statistics.kept_rows
        noise = self._create_family(self._fit.settings).noise
        df = float(noise.df) if isinstance(noise, StudentT) else None
        validate = functools.partial(require_proper, self._system, prior)
        return RobustDeclaration(self._system, prior, validate, rows, df)

    def _find_mle(self) -> Values:
        return self._declaration.find_mle()

    def _validate_draws(self) -> None:
        """Raise if a y with one dominant value gives intervals that miss the other values."""
        noise, rows = self._prior.noise, self._fit.statistics.kept_rows
        if noise.fixed_sigma:
            return
        sigma = np.median(self._posterior.cached_draws["sigma"])
        rms = np.sqrt(self._system.residual_sum / self._system.n)
        is_collapsed = sigma < _COLLAPSE_RATIO * noise.floor < rms / _COLLAPSE_RATIO
        median = compute_weighted_quantile(rows[:, -2], rows[:, -1])
        tied_fraction = np.average(rows[:, -2] == median, weights=rows[:, -1])
        if tied_fraction > 0.5 and (is_collapsed or self._has_low_coverage(rows)):
            raise ValueError(
                f"y is {median:g} in {tied_fraction:.0%} of the rows, so a robust fit treats the "
                "others as outliers, and its intervals would miss them. Use LinearRegression for "
                f"the mean, fit the rows where y is not {median:g}, or set noise_scale."
            )
        if is_collapsed:
            warnings.warn(
                "Most rows lie exactly on one line. The fit is that line, the others are outliers, "
                "and its intervals have no width.",
                stacklevel=5,
            )

    def _has_low_coverage(self, rows: Array) -> bool:
        """Test whether the 95% prediction intervals contain significantly too few of `rows`."""
        distribution = self._posterior.predict_distribution(Block(rows[:, :-2], {}), "bayes")
        is_covered = np.abs(2 * distribution.cdf(rows[:, -2]) - 1) < _NOMINAL_COVERAGE
        error = np.sqrt(_NOMINAL_COVERAGE * (1 - _NOMINAL_COVERAGE) / rows[:, -1].sum())
        min_coverage = min(_MIN_COVERAGE, _NOMINAL_COVERAGE - 2 * error)
        return bool(np.average(is_covered, weights=rows[:, -1]) < min_coverage)
