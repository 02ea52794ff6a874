"""Outcome distributions in plain NumPy, and their MLEs, which share no code with the library.

Each distribution takes a list of linear predictors, and an array of positive parameters. The
column `y` of a table is the outcome; `trials` and `event` are the row arguments.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess1

_RIDGE = 1e-6  # gives a direction in which the likelihood is flat a very large variance


@dataclass(frozen=True)
class Ordinal:
    """Cumulative logits. The first threshold is 0, and the parameters are the later gaps."""

    class_count: int
    predictor_count = 1

    @property
    def parameter_count(self):
        """The number of gaps."""
        return self.class_count - 2

    def compute_probabilities(self, predictors, parameters):
        """Return an array of shape (classes, rows)."""
        thresholds = np.r_[-np.inf, 0, np.cumsum(parameters), np.inf]
        return np.diff(special.expit(thresholds[:, None] - predictors[0]), axis=0)

    def compute_mean(self, predictors, parameters):
        """Return the probability of the last class."""
        return self.compute_probabilities(predictors, parameters)[-1]

    def compute_log_likelihood(self, predictors, parameters, y):
        """Return each row's log probability."""
        return np.log(self.compute_probabilities(predictors, parameters)[y, np.arange(y.size)])

    def draw(self, predictors, parameters, rng):
        """Draw class indices."""
        return rng.multinomial(1, self.compute_probabilities(predictors, parameters).T).argmax(1)


class Multinomial(Ordinal):
    """The predictors are log odds against the first class, from the last class to the second."""

    parameter_count = 0

    @property
    def predictor_count(self):
        """The number of classes after the first."""
        return self.class_count - 1

    def compute_probabilities(self, predictors, parameters):
        """Return an array of shape (classes, rows)."""
        return special.softmax([0 * predictors[0], *predictors[::-1]], axis=0)


@dataclass(frozen=True)
class BetaBinomial:
    """Successes, whose probability is Beta(p / dispersion, (1 - p) / dispersion)."""

    predictor_count = parameter_count = 1

    def compute_mean(self, predictors, parameters):
        """Return the probability of success."""
        return special.expit(predictors[0])

    def compute_log_likelihood(self, predictors, parameters, y, trials):
        """Return each row's log probability."""
        dispersion = max(parameters[0], 1e-7)  # the beta functions cancel below this
        a, b = special.expit([predictors[0], -predictors[0]]) / dispersion
        log_coefficient = -np.log(trials + 1) - special.betaln(y + 1, trials - y + 1)
        return log_coefficient + special.betaln(a + y, b + trials - y) - special.betaln(a, b)

    def draw(self, predictors, parameters, rng, trials):
        """Draw counts of successes, which are binomial if the dispersion is 0."""
        p, dispersion = special.expit(predictors[0]), parameters[0]
        rates = rng.beta(p / dispersion, (1 - p) / dispersion) if dispersion else p
        return rng.binomial(trials, rates)


@dataclass(frozen=True)
class Gamma:
    """Amounts with a log link. The parameter is the dispersion, which is 1 / shape."""

    predictor_count = parameter_count = 1

    def compute_mean(self, predictors, parameters):
        """Return each row's mean."""
        return np.exp(predictors[0])

    def compute_log_likelihood(self, predictors, parameters, y):
        """Return each row's log density."""
        ratios = y * np.exp(-predictors[0]) / parameters[0]
        return (
            np.log(ratios) / parameters[0] - ratios - special.gammaln(1 / parameters[0]) - np.log(y)
        )

    def draw(self, predictors, parameters, rng):
        """Draw amounts."""
        return rng.gamma(1 / parameters[0], np.exp(predictors[0]) * parameters[0])


@dataclass(frozen=True)
class Counts:
    """Negative binomial counts with a log link; Poisson counts if `parameter_count` is 0."""

    parameter_count: int
    predictor_count = 1
    compute_mean = Gamma.compute_mean

    def compute_log_likelihood(self, predictors, parameters, y):
        """Return each row's log probability."""
        size = 1 / max(sum(parameters), 1e-7)
        log_ratio = predictors[0] - np.log(size)
        log_coefficient = -np.log(y + size) - special.betaln(y + 1, size)
        return log_coefficient + y * log_ratio - (y + size) * np.logaddexp(0, log_ratio)

    def draw(self, predictors, parameters, rng):
        """Draw counts."""
        is_poisson = not sum(parameters)
        means = np.exp(predictors[0]) if is_poisson else Gamma().draw(predictors, parameters, rng)
        return rng.poisson(means)


@dataclass(frozen=True)
class LogLinear:
    """log y = predictor + sigma * noise. `name` is "weibull", "exponential" or "lognormal"."""

    name: str
    predictor_count = 1

    @property
    def parameter_count(self):
        """The exponential has no sigma."""
        return int(self.name != "exponential")

    def compute_mean(self, predictors, parameters):
        """Return each row's mean."""
        sigma = np.prod(parameters)
        log_factor = sigma**2 / 2 if self.name == "lognormal" else special.gammaln(1 + sigma)
        return np.exp(predictors[0] + log_factor)

    def compute_log_likelihood(self, predictors, parameters, y, event=True):
        """Return each event's log density, and each censored time's log survival probability."""
        sigma = np.prod(parameters)
        z = (np.log(y) - predictors[0]) / sigma
        if self.name == "lognormal":
            log_density, log_survival = -(z**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(-z)
        else:
            log_density, log_survival = z - np.exp(z), -np.exp(z)
        return np.where(event, log_density - np.log(sigma * y), log_survival)

    def draw(self, predictors, parameters, rng):
        """Draw uncensored times."""
        draw_base = rng.lognormal if self.name == "lognormal" else rng.exponential
        return np.exp(predictors[0]) * draw_base(size=predictors[0].size) ** np.prod(parameters)


@dataclass(frozen=True)
class WithZeros:
    """Zero inflation or a hurdle. The second predictor is the log odds of a structural zero."""

    base: Counts | Gamma | LogLinear
    predictor_count = 2

    @property
    def parameter_count(self):
        """That of `base`."""
        return self.base.parameter_count

    def compute_mean(self, predictors, parameters):
        """Return each row's mean."""
        return special.expit(-predictors[1]) * self.base.compute_mean(predictors, parameters)

    def compute_log_likelihood(self, predictors, parameters, y):
        """Return each row's log probability or log density."""
        logs = self.base.compute_log_likelihood(predictors, parameters, y)
        is_discrete = isinstance(self.base, Counts)
        zero_logs = np.logaddexp(predictors[1], logs) if is_discrete else predictors[1]
        return np.where(y == 0, zero_logs, logs) - np.logaddexp(0, predictors[1])

    def draw(self, predictors, parameters, rng):
        """Draw outcomes."""
        is_zero = rng.random(predictors[0].size) < special.expit(predictors[1])
        return np.where(is_zero, 0, self.base.draw(predictors, parameters, rng))


class Mle(NamedTuple):
    """A maximum likelihood fit. A point is each predictor's weights, then the log parameters.

    A predictor uses the first `widths[index]` columns of the design.
    """

    distribution: object
    widths: list[int]
    design: np.ndarray
    outcomes: dict[str, np.ndarray]
    point: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, distribution, widths, design, outcomes):
        """Maximize the likelihood by BFGS, which stops at a large value if there is no maximum."""
        start = np.zeros(sum(widths) + distribution.parameter_count)
        if not isinstance(distribution, Ordinal | BetaBinomial):
            start[0] = np.log(outcomes["y"].mean())
        initial = cls(distribution, widths, design, outcomes, start)
        result = optimize.minimize(lambda point: initial.compute_loss(point) / len(design), start)
        return initial._replace(point=result.x)

    def split_point(self, point, design):
        """Return the linear predictors of `design`, and the parameters."""
        ends = np.cumsum(self.widths)
        pairs = zip(self.widths, ends, strict=True)
        predictors = [design[:, :width] @ point[end - width : end] for width, end in pairs]
        return predictors, np.exp(point[ends[-1] :])

    @np.errstate(all="ignore")
    def compute_loss(self, point):
        """Return the negative log likelihood, which is infinite where it overflows."""
        arguments = self.split_point(point, self.design)
        total = self.distribution.compute_log_likelihood(*arguments, **self.outcomes).sum()
        return np.inf if np.isnan(total) else -total

    @np.errstate(all="ignore")
    def compute_interval(self, compute_estimate):
        """Return Wald's 95% interval of a function of the point, by the delta method."""
        information = approx_hess1(self.point, self.compute_loss, 1e-3)
        information += _RIDGE * np.eye(self.point.size)
        gradient = approx_fprime(self.point, compute_estimate, 1e-5)
        sd = np.sqrt(gradient @ np.linalg.solve(information, gradient))
        return compute_estimate(self.point) + sd * stats.norm.ppf([0.025, 0.975])
