"""One simulated fit of each regression model, beside the classical analysis of the same rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from scipy import stats

import bayesmodels as bm
from examples.validation.coverage_cells import Replicate

UNBOUNDED = (-np.inf, np.inf)  # a failed classical fit counts as covering, which is the strict way
WINNING_BAYES_FACTOR, SIGNIFICANCE_LEVEL = 3, 0.05


def fit_least_squares(scenario, design, y):
    """Fit OLS; with groups, the exact t analysis of a balanced design."""
    codes = scenario.group_codes
    indicators = np.eye(scenario.groups)[codes]
    if scenario.slope_sd:  # the one-sample t test of the groups' slopes
        slopes = [np.linalg.lstsq(design[rows], y[rows])[0][1] for rows in indicators.T == 1]
        return sm.OLS(slopes, np.ones(scenario.groups)).fit(), 0
    if scenario.assignment == "group":
        averaging = indicators.T / indicators.sum(axis=0)[:, None]
        return sm.OLS(averaging @ y, averaging @ design[:, :2]).fit(), 1
    return sm.OLS(y, np.column_stack([design, indicators[:, 1:]])).fit(), 1


def fit_huber(scenario, design, y):
    """Fit Huber's M-estimator."""
    return sm.RLM(y, design).fit(), 1


def fit_binomial(scenario, design, y):
    """Fit a logistic regression by maximum likelihood."""
    outcomes = np.column_stack([y, scenario.trials - y])
    return sm.GLM(outcomes, design, sm.families.Binomial()).fit(maxiter=30), 1


def fit_poisson(scenario, design, y):
    """Fit a Poisson regression by maximum likelihood."""
    return sm.GLM(y, design, sm.families.Poisson()).fit(maxiter=30), 1


def fit_negative_binomial(scenario, design, y):
    """Fit a negative binomial regression by maximum likelihood, with Wald errors as in glm.nb."""
    dispersion = sm.NegativeBinomial(y, design).fit(disp=False, maxiter=200).params[-1]
    family = sm.families.NegativeBinomial(alpha=max(dispersion, 1e-8))
    return sm.GLM(y, design, family).fit(maxiter=30), 1


def fit_gamma(scenario, design, y):
    """Fit a gamma regression with a log link and Pearson's dispersion, as R's glm does."""
    family = sm.families.Gamma(sm.families.links.Log())
    return sm.GLM(y, design, family).fit(maxiter=50, use_t=True), 1


@dataclass(frozen=True)
class Analysis:
    """A model, the outcome that it is given and its classical counterpart.

    Attributes
    ----------
    estimator
        The name of the class in `bayesmodels`.
    draw_outcome
        `(scenario, X, eta, rng) -> y`.
    fit_classical
        `(scenario, design, y) -> (statsmodels result, index of the coefficient of x0)`.
    inverse_link
        The expected outcome as a function of the linear predictor.
    settings
        The estimator's non-default settings, as pairs.
    group_term
        The formula's term for the scenario's groups, if it has any.
    """

    estimator: str
    draw_outcome: Callable
    fit_classical: Callable
    inverse_link: Callable = np.positive
    settings: tuple[tuple[str, object], ...] = ()
    group_term: str = "C(group)"

    def __str__(self):
        """Return the estimator's name and settings."""
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings)
        return f"{self.estimator}({settings})" if settings else self.estimator

    def simulate_coefficient(self, scenario, rng):
        """Return the intervals of the coefficient of `x0`."""
        table, _ = self._draw_table(scenario, rng)
        return self._compare_intervals(scenario, table, self._fit(scenario, table))

    def simulate_effect(self, scenario, rng):
        """Return the intervals of the average effect of `x0`, beside the delta method's."""
        table, eta = self._draw_table(scenario, rng)
        x = table["x0"].to_numpy()
        low, high = (x - 1e-4, x + 1e-4) if scenario.treated is None else (0 * x, 0 * x + 1)

        def compute_effect(eta, coef):
            means = [self.inverse_link(eta + coef * (value - x)) for value in (low, high)]
            return np.mean((means[1] - means[0]) / (high - low))

        def compute_delta_interval(result, index):
            def compute_estimate(params):
                return compute_effect(result.model.exog @ params, params[index])

            steps = 1e-4 * np.eye(result.params.size)
            gradient = [
                (compute_estimate(result.params + step) - compute_estimate(result.params - step))
                / 2e-4
                for step in steps
            ]
            sd = np.sqrt(gradient @ result.cov_params() @ gradient)
            reference = stats.t(result.df_resid) if result.use_t else stats.norm
            return compute_estimate(result.params) + sd * reference.ppf([0.025, 0.975])

        if scenario.treated is not None:
            table = table.astype({"x0": bool})
        effects = self._fit(scenario, table).effects(table, "x0")
        return Replicate(
            compute_effect(eta, scenario.coef),
            get_interval(effects),
            self._compute_classical(scenario, table, compute_delta_interval),
        )

    def simulate_bayes_factor(self, scenario, rng):
        """Test all columns against `y ~ 1`, where a win is false; the classical is Wald's test."""
        table, _ = self._draw_table(scenario, rng)
        models = {"full": self._fit(scenario, table), "null": self._fit(scenario, table, "y ~ 1")}
        log_factors = bm.compare_models(models)["log_bayes_factor"]
        assert log_factors.notna().all()

        def compute_p_value(result, index):
            restrictions = np.eye(result.params.size)[1 : scenario.columns + 1]
            return [result.wald_test(restrictions, scalar=True).pvalue] * 2

        intervals = self._compare_intervals(scenario, table, models["full"])
        return Replicate(
            intervals.truth,
            intervals.interval,
            intervals.classical_interval,
            log_factors["full"] - log_factors["null"] > np.log(WINNING_BAYES_FACTOR),
            self._compute_classical(scenario, table, compute_p_value)[1] < SIGNIFICANCE_LEVEL,
        )

    def _draw_table(self, scenario, rng):
        while True:  # a constant outcome has no classes or no scale, and is drawn again
            X, eta = scenario.draw_design(rng)
            y = self.draw_outcome(scenario, X, eta, rng)
            if np.ptp(y):
                return X.assign(y=y, group=scenario.group_codes), eta

    def _fit(self, scenario, table, formula=None):
        terms = scenario.column_names + [self.group_term] * (scenario.groups > 1)
        model = getattr(bm, self.estimator)(
            formula=formula or "y ~ " + " + ".join(terms), **dict(self.settings)
        )
        if "chains" in model.get_params():  # a shorter NUTS run of the same posterior
            model.set_params(draws=500, chains=1, random_state=0)
        return model.fit(table, **({"trials": scenario.trials} if scenario.trials > 1 else {}))

    def _compare_intervals(self, scenario, table, model):
        return Replicate(
            scenario.coef,
            get_interval(model.contrast({"coef[x0]": 1})),
            self._compute_classical(scenario, table, lambda result, i: result.conf_int()[i]),
        )

    def _compute_classical(self, scenario, table, compute_pair):
        """Return `compute_pair` of the classical fit, or `UNBOUNDED` if that fails."""
        if scenario.rows <= scenario.columns + 1:
            return UNBOUNDED
        design = np.column_stack([np.ones(len(table)), table[scenario.column_names].astype(float)])
        with warnings.catch_warnings(action="ignore"):  # separation and non-convergence
            try:
                pair = compute_pair(*self.fit_classical(scenario, design, table["y"].to_numpy()))
            except np.linalg.LinAlgError, ValueError:
                return UNBOUNDED
        return tuple(pair) if np.isfinite(pair).all() else UNBOUNDED


def get_interval(table):
    """Return the interval in a table of one row."""
    return table["lower"].item(), table["upper"].item()
