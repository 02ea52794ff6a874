"""Sample size and the operating characteristics of stopping rules, by simulation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, cast

import numpy as np
import pandas as pd
from scipy import optimize, special

from bayesmodels.core import settings
from bayesmodels.distributions.arms import ByArm
from bayesmodels.experiments.simulation import Amounts, Conversions, Rule, simulate_experiments
from bayesmodels.experiments.validity import read_arm_values
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Label, Seed
from bayesmodels.tables.labels import Levels, format_labels, to_python_scalar

_MAX_USERS = 10**12


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """The simulated operating characteristics of an experiment, from `plan_test`.

    Attributes
    ----------
    sizes : pandas.Series
        Each arm's users if the experiment runs to its last look.
    rule : str
        A description of the stopping rule.
    summary : pandas.DataFrame
        An `estimate` and its Monte Carlo standard `error` for the probability of choosing each arm
        and of `no decision`; for `false wins`, the probability of choosing another arm if all were
        equal to the baseline; for `expected users`; and for `expected loss`.
    by_look : pandas.DataFrame
        The cumulative probabilities at each look, indexed by the cumulative users.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.plan_test(rates=[0.05, 0.06], users=4000, looks=2).by_look.index.tolist()
    [2000, 4000]
    """

    sizes: pd.Series
    rule: str
    summary: pd.DataFrame
    by_look: pd.DataFrame

    @property
    def users(self) -> int:
        """The users of all the arms at the last look."""
        return int(self.sizes.sum())

    def __repr__(self) -> str:
        arms = ", ".join(f"{label}: {size:,}" for label, size in self.sizes.items())
        table = self.summary.to_string(
            float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"
        )
        return f"Up to {self.users:,} users ({arms})\n{self.rule}\n{table}"


def plan_test(
    *,
    rates: ByArm | None = None,
    means: ByArm | None = None,
    sd: float | ByArm | None = None,
    users: int | None = None,
    power: float | None = None,
    looks: int = 1,
    prob_best: float | None = None,
    expected_loss: float | None = None,
    split: ByArm | Literal["equal"] = "equal",
    prior: tuple[float, float] | None = None,
    higher_is_better: bool = True,
    experiments: int = 10_000,
    random_seed: Seed = 0,
) -> Plan:
    """Find the sample size or the power of an experiment, by simulating its stopping rule.

    Parameters
    ----------
    rates : mapping or sequence of float, optional
        Each arm's assumed true rate. The first arm is the baseline.
    means : mapping or sequence of float, optional
        In place of `rates`, each arm's assumed true mean of an amount or a count per user.
    sd : float, mapping or sequence of float, optional
        With `means`, the standard deviation between users, of all arms or of each.
    users : int, optional
        The total users of all arms at the last look. By default it is found from `power`.
    power : float, optional
        Without `users`, the target probability of choosing the best arm; by default 0.8.
    looks : int, default=1
        The number of evenly spaced analyses. 1 is a test of fixed size.
    prob_best : float, optional
        Choose an arm once its `prob_best` is above this threshold; by default 0.95.
    expected_loss : float, optional
        In place of `prob_best`, choose an arm once its `expected_loss` is below this threshold.
    split : "equal", mapping or sequence of float, default="equal"
        The relative sizes of the arms.
    prior : (alpha, beta), optional
        With `rates`, the prior of the `BetaBernoulli` that will analyze them. By default, that
        model's default.
    higher_is_better : bool, default=True
        False for a metric such as churn.
    experiments : int, default=10_000
        The number of simulated experiments.
    random_seed : int or numpy.random.Generator, default=0
        The same seed gives the same plan.

    Returns
    -------
    Plan
        An experiment without a decision keeps the baseline, and has that arm's loss.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> plan = bm.plan_test(rates={"A": 0.05, "B": 0.06}, power=0.8)
    >>> round(plan.users, -3)
    13000
    """
    labels, metric = _read_metric(rates, means, sd, prior)
    rule = _read_rule(prob_best, expected_loss, higher_is_better)
    fractions = (
        np.ones(len(labels))
        if settings.equals_string(split, "equal")
        else _read_arm_array(split, "split", labels)
    )
    fractions /= fractions.sum()
    looks = settings.validate_integer(looks, "looks")
    experiment_count = settings.validate_integer(experiments, "experiments", 100)
    limits.PLANNED_POSTERIORS.enforce(
        experiment_count * looks * len(labels), "This plan", "Take fewer experiments or looks."
    )
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    regrets = np.abs((max if higher_is_better else min)(metric.truth) - metric.truth)
    min_total = int(np.ceil(metric.min_users * looks / fractions.min() - 1e-9))

    def compute_sizes(total: int) -> Array:
        return np.rint(np.outer(np.arange(1, looks + 1) / looks, total * fractions)).astype(int)

    @functools.cache
    def simulate_total(total: int) -> tuple[Array, Array]:
        return simulate_experiments(metric, compute_sizes(total), rule, experiment_count, seed)

    if users is None:
        power = _validate_probability(0.8 if power is None else power, "power")
        winners = np.flatnonzero(regrets == 0)
        guess = _approximate_users(metric.variances / fractions, regrets, power)
        users = _find_users(
            lambda n: np.isin(simulate_total(n)[0], winners).mean(), power, guess, min_total
        )
    elif power is not None:
        raise ValueError("Give users, to learn the power, or power, to learn the users; not both.")
    elif not min_total <= settings.validate_integer(users, "users") <= _MAX_USERS:
        raise ValueError(
            f"users must be from {min_total:,}, which gives each arm {metric.min_users} at the "
            f"first look, to {_MAX_USERS:,}; got {users:,}."
        )
    sizes, outcome = compute_sizes(users), simulate_total(users)
    null_metric = dataclasses.replace(metric, truth=np.full(len(labels), metric.truth[0]))
    null = (
        simulate_experiments(null_metric, sizes, rule, experiment_count, seed)
        if regrets.any()
        else outcome
    )
    return _build_plan(labels, sizes, rule, regrets, outcome, null)


def _validate_probability(value: float, name: str) -> float:
    if not 0 < settings.validate_number(value, name) < 1:
        raise ValueError(f"{name} must be between 0 and 1; got {value}.")
    return float(value)


def _read_arm_array(argument: ByArm, name: str, labels: Levels) -> Array:
    numbers = read_arm_values(argument, name, labels)
    if numbers.keys() != set(labels.values):
        raise ValueError(
            f"{name} must name the arms {format_labels(labels.values)}; got "
            f"{format_labels(numbers)}."
        )
    return np.array([numbers[label] for label in labels.values])


def _list_arms(argument: ByArm) -> list[tuple[Label, float]]:
    """List the (label, value) pairs. The arms of a sequence are named A to Z, then numbered."""
    if hasattr(argument, "items"):
        return list(argument.items())
    values = argument if np.ndim(argument) == 1 else []
    return [
        (chr(ord("A") + index) if index < 26 else str(index + 1), value)
        for index, value in enumerate(values)
    ]


def _read_metric(
    rates: ByArm | None,
    means: ByArm | None,
    sd: float | ByArm | None,
    prior: tuple[float, float] | None,
) -> tuple[Levels, Conversions | Amounts]:
    if (rates is None) == (means is None) or (means is None) != (sd is None):
        raise ValueError("Give either rates, or means with sd, such as rates=[0.05, 0.06].")
    name, argument = ("rates", rates) if means is None else ("means", means)
    arms = _list_arms(cast("ByArm", argument))
    if len(arms) < 2:
        raise ValueError(
            f"{name} must have a value for each of two arms or more; got {argument!r}."
        )
    labels = Levels(tuple(to_python_scalar(label) for label, _ in arms))
    if len(labels.index_by_value) < len(labels):
        raise ValueError(f"{name} names an arm twice: {format_labels(labels.values)}.")
    limits.PLANNED_ARMS.enforce(len(labels), "This plan", "Plan for the closest contenders.")
    truth = np.array([settings.validate_number(value, f"Each of {name}") for _, value in arms])
    if means is None:
        if not ((truth > 0) & (truth < 1)).all():
            raise ValueError(
                f"Each of rates must be between 0 and 1; got {format_labels(truth)}. Write 5% as "
                "0.05. For events per user, give means and their sd."
            )
        if prior is None:
            return labels, Conversions(truth, None)
        if np.shape(prior) != (2,):
            raise ValueError(f"prior must be (alpha, beta); got {prior!r}.")
        alpha, beta = (
            settings.validate_number(shape, "Each part of prior", above=0) for shape in prior
        )
        return labels, Conversions(truth, (alpha, beta))
    if prior is not None:
        raise ValueError("prior is for rates. Means are planned under the default prior.")
    return labels, Amounts(
        truth, _read_arm_array([sd] * len(labels) if np.isscalar(sd) else sd, "sd", labels) ** 2
    )


def _read_rule(
    prob_best: float | None, expected_loss: float | None, higher_is_better: bool
) -> Rule:
    settings.validate_choice(higher_is_better, "higher_is_better", (True, False))
    if expected_loss is None:
        threshold = _validate_probability(0.95 if prob_best is None else prob_best, "prob_best")
        return Rule("prob_best", threshold, higher_is_better)
    if prob_best is not None:
        raise ValueError("Give a threshold on prob_best or on expected_loss, not both.")
    threshold = settings.validate_number(expected_loss, "expected_loss", above=0)
    return Rule("expected_loss", threshold, higher_is_better)


def _approximate_users(variances: Array, regrets: Array, power: float) -> float:
    """Compute the users of a one-sided z-test at 5% between the best and the closest arm."""
    if not (is_worse := regrets > 0).any():
        raise ValueError(
            "The arms are all alike, so no number of users finds a best one. Give users, or the "
            "smallest difference that matters."
        )
    noise = (variances[regrets.argmin()] + variances[is_worse]) / regrets[is_worse] ** 2
    return float(noise.max() * special.ndtri([0.95, max(power, 0.5)]).sum() ** 2)


def _find_users(
    compute_power: Callable[[int], float], power: float, guess: float, min_total: int
) -> int:
    """Find the users at which the simulated power crosses `power`, to 0.5%."""

    def convert_to_users(log_users: float) -> int:
        return int(np.clip(np.ceil(np.exp(log_users)), min_total, _MAX_USERS))

    def compute_excess_power(log_users: float) -> float:
        return compute_power(convert_to_users(log_users)) - power

    log_start = np.log(np.clip(guess, min_total, _MAX_USERS))
    has_power = compute_excess_power(log_start) >= 0
    step = -0.25 if has_power else 0.25
    while (compute_excess_power(log_start + step) >= 0) == has_power:
        log_start, step = log_start + step, 2 * step
        if has_power and convert_to_users(log_start) == min_total:
            return min_total
        if not has_power and convert_to_users(log_start) == _MAX_USERS:
            raise ValueError(
                f"Even {_MAX_USERS:,} users do not give a power of {power:g}. The arms differ "
                "too little, or two of them tie for the best."
            )
    return convert_to_users(
        optimize.brentq(compute_excess_power, log_start, log_start + step, xtol=0.005)
    )


def _build_plan(
    labels: Levels,
    sizes: Array,
    rule: Rule,
    regrets: Array,
    outcome: tuple[Array, Array],
    null: tuple[Array, Array],
) -> Plan:
    (chosen, last_looks), totals = outcome, sizes.sum(axis=1)
    choices = {f"choose {label}": chosen == index for index, label in enumerate(labels.values)}
    samples = pd.DataFrame(
        choices
        | {
            "no decision": chosen < 0,
            "false wins": null[0] > 0,
            "expected users": totals[last_looks],
            "expected loss": regrets[chosen.clip(0)],
        },
        dtype=float,
    )
    summary = pd.DataFrame({"estimate": samples.mean(), "error": samples.sem()})

    def accumulate_probability(looks: Array) -> Array:
        return np.bincount(looks, minlength=len(sizes)).cumsum() / chosen.size

    curves = {
        name: accumulate_probability(last_looks[is_chosen]) for name, is_chosen in choices.items()
    }
    curves["no decision"] = 1 - accumulate_probability(last_looks[chosen >= 0])
    curves["false wins"] = accumulate_probability(null[1][null[0] > 0])
    when = "after all of them" if len(sizes) == 1 else f"at any of {len(sizes)} looks"
    sign = ">" if rule.column == "prob_best" else "<"
    return Plan(
        pd.Series(sizes[-1], pd.Index(labels.values, tupleize_cols=False), name="users"),
        f"Choose an arm with {rule.column} {sign} {rule.threshold:g} {when}",
        summary,
        pd.DataFrame(curves, pd.Index(totals, name="users")),
    )
