"""Each family's `sample` as a whole process: on a new machine, and again with its caches warm.

A cold time is of one run, and a warm one the median of three. All runs use the same data, which
the peers' cached code contains as constants.
Run some families alone: python -m examples.benchmarks.first_run linear coin
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from examples.benchmarks import data, r_peer
from examples.benchmarks.timing import (
    create_tolerance_check,
    measure_seconds,
    print_comparison,
    print_comparison_header,
)

SCRIPT_PREFIX = 'import numpy as np, pandas as pd\ndata = pd.read_csv("data.csv")\n'
OPTIONS = f"chains=4, cores={joblib.cpu_count()}, random_seed=0, quiet=True"
COLUMNS = " + ".join(f"x{index}" for index in range(10))
DICE = "np.linspace([0.4, 0.6], [0.6, 0.4], 9)"


def simulate_table():
    """Return the table that every script reads."""
    X, y = data.simulate_regression(500, 10)
    rng, group = np.random.default_rng(1), np.arange(500) % 20
    effect = X[:, 0] + rng.normal(0, 0.5, 20)[group]
    responses = {
        "y": y,
        "level": effect + rng.normal(size=500),
        "flag": (rng.logistic(size=500) < effect).astype(int),
        "events": rng.poisson(np.exp(effect)),
    }
    return pd.DataFrame(X).add_prefix("x").assign(group=[f"g{g:02}" for g in group], **responses)


def create_library_script(fitted, variable):
    """Return a script that samples the model `fitted`."""
    script = f"import bayesmodels as bm\nidata = bm.{fitted}.sample(random_seed=0)"
    return f"{script}\nname = {variable!r}"


def create_bambi_script(formula, options=""):
    """Return the peer's name and a script that samples `formula`."""
    model = f"bambi.Model({formula!r}, data, {options})"
    script = f"import bambi\nidata = {model}.fit(inference_method='nutpie', {OPTIONS})"
    return "Bambi", f"{script}\nname = 'x0'"


def create_pymc_script(*lines):
    """Return the peer's name and a script that samples the model in `lines`."""
    body = "".join(f"    {line}\n" for line in (*lines, f"idata = pm.sample({OPTIONS})"))
    return "PyMC", f"import pymc as pm\nwith pm.Model():\n{body}name = 'x'"


class Family(NamedTuple):
    """Scripts that leave draws in `idata`. The first entries of their variables `name` agree."""

    script: str
    peer: tuple[str, str]
    rstanarm: str | None = None


FAMILIES = {
    "coin": Family(
        create_library_script("BetaBernoulli().fit(data.flag)", "rate"),
        create_pymc_script(
            "pm.Binomial('y', len(data), pm.Beta('x', 1, 1), observed=data.flag.sum())"
        ),
    ),
    "pooled rates": Family(
        create_library_script("HierarchicalBetaBernoulli().fit(data.flag, data.group)", "rate"),
        create_pymc_script(
            "mean, size = pm.Beta('mean', 1, 1), pm.LogNormal('size', 2, 2)",
            "rate = pm.Beta('x', mean * size, (1 - mean) * size, shape=20)",
            "pm.Binomial('y', 25, rate, observed=data.flag.groupby(data.group).sum())",
        ),
    ),
    "event rate": Family(
        create_library_script("GammaPoisson(1, 1).fit(data.events)", "rate"),
        create_pymc_script("pm.Poisson('y', pm.Gamma('x', 1, 1), observed=data.events)"),
    ),
    "mean": Family(
        create_library_script("NormalMean().fit(data.y)", "mean"),
        create_pymc_script(
            "pm.Normal('y', pm.Normal('x', 0, 10), pm.HalfNormal('sd', 10), observed=data.y)"
        ),
    ),
    "hypotheses": Family(
        create_library_script(
            f"FiniteHypotheses(pd.DataFrame({DICE})).fit(data.flag)", "hypothesis"
        ),
        create_pymc_script(
            f"probabilities = pm.math.as_tensor({DICE})[pm.Categorical('x', np.full(9, 1 / 9))]",
            "pm.Categorical('y', probabilities, observed=data.flag)",
        ),
    ),
    "naive Bayes": Family(
        create_library_script("GaussianNB().fit(data.filter(like='x'), data.flag)", "feature_mean"),
        create_pymc_script(
            "mean = pm.Normal('x', 0, 10, shape=(2, 10))",
            "sd, y = pm.HalfNormal('sd', 10, shape=(2, 10)), data.flag.to_numpy()",
            "pm.Bernoulli('y', pm.Beta('class_prob', 1, 1), observed=y)",
            "pm.Normal('features', mean[y], sd[y], observed=data.filter(like='x'))",
        ),
    ),
    "linear": Family(
        create_library_script("LinearRegression().fit(data.filter(like='x'), data.y)", "coef"),
        create_bambi_script(f"y ~ {COLUMNS}"),
        f"stan_glm(y ~ {COLUMNS}, data = data, refresh = 0)",
    ),
    "lasso": Family(
        create_library_script(
            "LassoRegression(random_state=0).fit(data.filter(like='x'), data.y)", "coef"
        ),
        create_bambi_script(
            f"y ~ {COLUMNS}", "priors={'common': bambi.Prior('Laplace', mu=0, b=1)}"
        ),
    ),
    "robust": Family(
        create_library_script(
            "RobustRegression(random_state=0).fit(data.filter(like='x'), data.y)", "coef"
        ),
        create_bambi_script(f"y ~ {COLUMNS}", "family='t', priors={'nu': 4}"),
    ),
    "logistic": Family(
        create_library_script(f"LogisticRegression(formula='flag ~ {COLUMNS}').fit(data)", "coef"),
        create_bambi_script(f"flag ~ {COLUMNS}", "family='bernoulli'"),
        f"stan_glm(flag ~ {COLUMNS}, binomial(), data, refresh = 0)",
    ),
    "count": Family(
        create_library_script(f"CountRegression(formula='events ~ {COLUMNS}').fit(data)", "coef"),
        create_bambi_script(f"events ~ {COLUMNS}", "family='negativebinomial'"),
        f"stan_glm.nb(events ~ {COLUMNS}, data = data, refresh = 0)",
    ),
    "multilevel": Family(
        create_library_script(
            "MultilevelRegression(formula='level ~ x0 + (1 | group)').fit(data)", "coef"
        ),
        create_bambi_script("level ~ x0 + (1 | group)"),
        "stan_lmer(level ~ x0 + (1 | group), data, refresh = 0)",
    ),
}
SCRIPT_SUFFIX = """
draws = idata["posterior"][name].to_numpy()
np.save("draws.npy", draws.reshape(draws.shape[0] * draws.shape[1], -1)[:, 0])
"""


def run_script(script, directory):
    """Return the seconds and the draws of a process whose caches are in `directory`."""
    simulate_table().to_csv(Path(directory, "data.csv"), index=False)
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "MPLCONFIGDIR"), directory)
    environment = os.environ | caches | {"PYTENSOR_FLAGS": f"base_compiledir={directory}"}
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT_PREFIX + script + SCRIPT_SUFFIX]
    seconds, _ = measure_seconds(
        lambda: subprocess.run(command, cwd=directory, env=environment, check=True)
    )
    return seconds, np.load(Path(directory, "draws.npy"))


def measure_cold_and_warm(script, peer_script):
    """Run both scripts alternately; return the cold seconds, the warm seconds and the draws."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        rounds = [(run_script(script, first), run_script(peer_script, second)) for _ in range(4)]
    cold, *warm = ([seconds for seconds, _ in results] for results in rounds)
    return cold, np.median(warm, axis=0), [draws for _, draws in rounds[0]]


def check_similar_draws(first, second):
    """Assert that two posteriors agree, allowing for slightly different priors."""
    create_tolerance_check(0.5)(first.mean() / second.std(), second.mean() / second.std())
    create_tolerance_check(0.25)(first.std() / second.std(), 1)


def main(names=()):
    """Run the benchmarks and print their table."""
    print_comparison_header()
    for name in names or FAMILIES:
        script, (peer, peer_script), r_call = FAMILIES[name]
        cold, warm, (draws, peer_draws) = measure_cold_and_warm(script, peer_script)
        check_similar_draws(draws, peer_draws)
        print_comparison(f"Whole process, {name}, empty caches; {peer}", *cold, 2)
        print_comparison(f"Whole process, {name}, warm caches; {peer}", *warm, 3)
        if r_call and r_peer.has_package("rstanarm"):
            seconds, fit = measure_seconds(
                lambda call=r_call: r_peer.fit_in_r(call, simulate_table())
            )
            check_similar_draws(draws, fit.draws["x0"])
            print_comparison(f"Whole process, {name}, empty caches; rstanarm", cold[0], seconds, 1)


if __name__ == "__main__":
    main(sys.argv[1:])
