"""One simulated fit of each outcome family, beside maximum likelihood on the same rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import bayesmodels as bm
from examples.validation import family_likelihoods as likelihoods
from examples.validation.coverage_cells import Replicate
from examples.validation.regression_replicates import (
    SIGNIFICANCE_LEVEL,
    UNBOUNDED,
    WINNING_BAYES_FACTOR,
    get_interval,
)
from examples.validation.regression_scenarios import Scenario


@dataclass(frozen=True)
class FamilyScenario(Scenario):
    """A scenario whose `dispersion` is the family's parameter: sigma, for a lognormal or Weibull.

    Attributes
    ----------
    classes
        The probability of each class at `x = 0`. `coef` favors the last class.
    zeros, zero_coef
        The probability of a structural zero at `x = 0`, and the slope of its log odds in `x0`.
    censored
        The fraction of rows that are still at risk when the study ends.
    """

    classes: tuple[float, ...] = ()
    zeros: float = 0
    zero_coef: float = 0
    censored: float = 0


@dataclass(frozen=True)
class FamilyAnalysis:
    """A model, and the distribution that simulates its rows and gives its classical counterpart.

    Attributes
    ----------
    estimator, settings
        As in `Analysis`.
    distribution
        One of `family_likelihoods`, or its class if that takes the number of classes.
    suffix
        Distinguishes the name from that of the same estimator on another kind of outcome.
    """

    estimator: str
    distribution: object
    settings: tuple[tuple[str, object], ...] = ()
    suffix: str = ""

    def __str__(self):
        """Return the estimator's name and settings."""
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings)
        return (f"{self.estimator}({settings})" if settings else self.estimator) + self.suffix

    def simulate_coefficient(self, scenario, rng):
        """Return the intervals of the coefficient of `x0`."""
        return Simulation(self, scenario, rng).compare_coefficient()

    def simulate_zero_coefficient(self, scenario, rng):
        """Return the intervals of the coefficient of `x0` in the zero part."""
        simulation = Simulation(self, scenario, rng)
        interval = get_interval(simulation.fit_model().contrast({"zero_coef[x0]": 1}))
        classical = simulation.compute_wald_interval(lambda point: point[scenario.columns + 2])
        return Replicate(scenario.zero_coef, interval, classical)

    def simulate_effect(self, scenario, rng):
        """Return the intervals of a 0/1 treatment's effect on the mean or the last class."""
        simulation = Simulation(self, scenario, rng)
        simulation.table = simulation.table.astype({"x0": bool})
        effects = simulation.fit_model().effects(simulation.table, "x0")
        designs = [np.insert(np.delete(simulation.mle.design, 1, 1), 1, x, axis=1) for x in (0, 1)]

        def compute_effect(point):
            control, treated = (simulation.compute_mean(point, design) for design in designs)
            return treated - control

        changes = [np.array(simulation.true_slopes)[:, None] * (x - simulation.x) for x in (0, 1)]
        control, treated = (simulation.compute_true_mean(change) for change in changes)
        classical = simulation.compute_wald_interval(compute_effect)
        return Replicate(treated - control, get_interval(effects[-1:]), classical)

    def simulate_mean(self, scenario, rng):
        """Return the intervals of the mean under `y ~ 1`; the classical is Student's."""
        simulation = Simulation(self, scenario, rng)
        table = simulation.table
        interval = simulation.fit_model("y ~ 1").predict_interval(table[:1], of="mean")
        classical = stats.ttest_1samp(table["y"], 0).confidence_interval()
        return Replicate(simulation.compute_true_mean(0), get_interval(interval), classical)

    def simulate_bayes_factor(self, scenario, rng):
        """Test all columns against `y ~ 1`; the classical is the likelihood ratio test."""
        simulation = Simulation(self, scenario, rng)
        models = {"full": simulation.fit_model(), "null": simulation.fit_model("y ~ 1")}
        log_factors = bm.compare_models(models)["log_bayes_factor"]
        assert log_factors.notna().all()
        full = simulation.mle
        null = full.fit(full.distribution, [1] * len(full.widths), full.design, full.outcomes)
        deviance = 2 * (null.compute_loss(null.point) - full.compute_loss(full.point))
        p_value = stats.chi2.sf(deviance, full.point.size - null.point.size)
        return simulation.compare_coefficient(models["full"])._replace(
            is_false_win=log_factors["full"] - log_factors["null"] > np.log(WINNING_BAYES_FACTOR),
            is_classical_false_win=p_value < SIGNIFICANCE_LEVEL,
        )


class Simulation:
    """One table that is drawn from a scenario, with its true predictors and its MLE."""

    def __init__(self, analysis, scenario, rng):
        """Draw the table; again if its outcome is constant, and so has no scale."""
        self.analysis, self.scenario, self.distribution = analysis, scenario, analysis.distribution
        if scenario.classes:
            self.distribution = analysis.distribution(len(scenario.classes))
        while True:
            X, eta = scenario.draw_design(rng)
            self.x = X["x0"].to_numpy()
            self.predictors, self.true_slopes, self.parameters = self._compute_truth(eta)
            self.outcomes = self._draw_outcomes(rng)
            if np.ptp(self.outcomes["y"]):
                break
        self.table = X.assign(**self.outcomes)
        design = np.column_stack([np.ones(len(X)), X])
        widths = [design.shape[1]] * self.distribution.predictor_count
        if zero_formula := dict(analysis.settings).get("zero_formula"):
            widths[1] = {"~ 1": 1, "~ x0": 2}[zero_formula]
        self.mle = likelihoods.Mle.fit(self.distribution, widths, design, self.outcomes)

    def _compute_truth(self, eta):
        """Return the linear predictors, the coefficient of `x0` in each, and the parameters."""
        scenario, classes = self.scenario, np.array(self.scenario.classes)
        parameters = [scenario.dispersion] * self.distribution.parameter_count
        if isinstance(self.distribution, likelihoods.Multinomial):
            offsets, slopes = np.log(classes[:0:-1] / classes[0]), np.eye(classes.size - 1)[0]
            return offsets[:, None] + np.outer(slopes, eta), scenario.coef * slopes, parameters
        if isinstance(self.distribution, likelihoods.Ordinal):
            thresholds = special.logit(classes.cumsum()[:-1])
            return np.array([eta - thresholds[0]]), [scenario.coef], np.diff(thresholds)
        if isinstance(self.distribution, likelihoods.WithZeros):
            log_odds = special.logit(scenario.zeros) + scenario.zero_coef * self.x
            return np.array([eta, log_odds]), [scenario.coef, scenario.zero_coef], parameters
        return np.array([eta]), [scenario.coef], parameters

    def _draw_outcomes(self, rng):
        scenario = self.scenario
        trials = {"trials": scenario.trials} if scenario.trials > 1 else {}
        y = self.distribution.draw(self.predictors, self.parameters, rng, **trials)
        if not scenario.censored:
            return {"y": y, **trials}
        end = np.quantile(y, 1 - scenario.censored)
        return {"y": np.minimum(y, end), "event": y <= end}

    def fit_model(self, formula=None):
        """Fit the library's model."""
        model = getattr(bm, self.analysis.estimator)(
            formula=formula or "y ~ " + " + ".join(self.scenario.column_names),
            **dict(self.analysis.settings),
        )
        keywords = {name: name for name in self.outcomes if name != "y"}
        if self.scenario.classes:
            keywords["classes"] = range(len(self.scenario.classes))
        return model.fit(self.table, **keywords)

    def compute_true_mean(self, changes):
        """Return the average mean, after adding `changes` to the true predictors."""
        return self.distribution.compute_mean(self.predictors + changes, self.parameters).mean()

    def compute_mean(self, point, design):
        """Return the average mean of the rows of `design`, at a point of the MLE's space."""
        return self.distribution.compute_mean(*self.mle.split_point(point, design)).mean()

    def compute_wald_interval(self, compute_estimate):
        """Return the classical interval of a function of the point, or else `UNBOUNDED`."""
        interval = self.mle.compute_interval(compute_estimate)
        return tuple(interval) if np.isfinite(interval).all() else UNBOUNDED

    def compare_coefficient(self, model=None):
        """Return the intervals of the coefficient of `x0` in the first predictor."""
        is_multinomial = isinstance(self.distribution, likelihoods.Multinomial)
        name = f"coef[x0, {len(self.scenario.classes) - 1}]" if is_multinomial else "coef[x0]"
        interval = get_interval((model or self.fit_model()).contrast({name: 1}))
        classical = self.compute_wald_interval(lambda point: point[1])
        return Replicate(self.scenario.coef, interval, classical)
