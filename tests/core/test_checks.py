"""Each of the three parts of `check` must be able to fail, with few false positives."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
import pytest
from sklearn.base import clone

import bayesmodels as bm
from bayesmodels.core import checks
from bayesmodels.distributions.dirichlet import Dirichlet
from bayesmodels.engine import simplex
from bayesmodels.engine.numpy_backend import create_numpy_function
from bayesmodels.hypotheses.exact import FinitePosterior
from bayesmodels.naive_bayes.ppl import declaration as naive_bayes
from bayesmodels.rates.exact.pooled import PooledPosterior
from bayesmodels.regression.gaussian.linear import LinearPosterior
from bayesmodels.regression.ppl import linear as regression
from tests.samples import SAMPLES

WRONG_PRIORS = {
    "coin": {"alpha": 6},
    "regression": {"prior_scale": 0.5},
    "categorical": {"alpha": 4},
}


def inflate_statistic(data, statistic):
    """Return a declaration's data with one statistic 0.1% too large."""
    if not isinstance(data, dict) and not hasattr(data, "_fields"):
        return data
    parts = data if isinstance(data, dict) else data._asdict()
    parts = {
        k: 1.001 * v if k == statistic else inflate_statistic(v, statistic)
        for k, v in parts.items()
    }
    return type(data)(**parts)


def list_failed_parts(report):
    return set(report.table.index[~report.table["passed"]])


@pytest.mark.parametrize("name", WRONG_PRIORS)
def test_draws_from_a_wrong_prior_fail(name):
    sample = SAMPLES[name]
    wrong = clone(sample.model).set_params(**WRONG_PRIORS[name]).fit(*sample.get_data())
    report = sample.fit().check(wrong.sample(random_seed=0))
    assert "draws: mean" in list_failed_parts(report)
    assert not report.passed
    assert "FAILED" in repr(report)


@pytest.mark.parametrize(
    ("name", "module", "statistic"),
    [
        ("regression", regression, "target"),
        ("categorical", naive_bayes, "counts"),
    ],
)
def test_a_wrong_likelihood_fails_density_and_mode(name, module, statistic, monkeypatch):
    model = SAMPLES[name].fit()
    draws, declare = model.sample(method="exact", random_seed=0), module.declare
    monkeypatch.setattr(module, "declare", lambda data: declare(inflate_statistic(data, statistic)))
    assert list_failed_parts(model.check(draws)) == {"density", "mode"}


@pytest.mark.parametrize(
    ("name", "variable"), [("coin", "rate"), ("regression", "sigma"), ("mixed", "feature_mean")]
)
def test_a_quarter_sd_shift_of_one_parameter_fails(name, variable):
    model = SAMPLES[name].fit()
    idata = model.sample(random_seed=0)
    draws = idata["posterior"][variable].values.reshape(4000, -1)
    draws[:, 0] -= 0.25 * draws[:, 0].std()
    assert "draws: mean" in list_failed_parts(model.check(idata))


@pytest.mark.parametrize(
    ("name", "closed_form", "argument", "fault"),
    [
        ("coin", Dirichlet, 1, lambda prior: prior + 3),
        ("coins", Dirichlet, 2, lambda counts: counts[..., ::-1]),
        ("hierarchical", PooledPosterior, 1, lambda counts: counts + np.array([3, 0])),
        ("regression", LinearPosterior, 1, lambda prior: replace(prior, mean=prior.mean + 3)),
        ("ridge", LinearPosterior, 1, lambda prior: replace(prior, scale=prior.scale / 4)),
        ("finite", FinitePosterior, 2, lambda counts: 2 * counts),
        ("number game", FinitePosterior, 2, lambda counts: 2 * counts),
    ],
)
@pytest.mark.slow
def test_a_fault_in_the_closed_form_fails(name, closed_form, argument, fault, monkeypatch):
    build = closed_form.__init__

    def init_with_fault(self, *arguments):
        build(self, *(fault(a) if index == argument else a for index, a in enumerate(arguments)))

    monkeypatch.setattr(closed_form, "__init__", init_with_fault)
    assert {"density", "draws: mean"} <= list_failed_parts(SAMPLES[name].fit().check())


def test_draws_that_are_too_narrow_or_stuck_fail():
    model = SAMPLES["coin"].fit()
    idata = model.sample(method="exact", random_seed=0)
    draws = idata["posterior"]["rate"].values
    draws[:] = draws.mean() + 0.85 * (draws - draws.mean())
    assert "draws: sd" in list_failed_parts(model.check(idata))
    draws[:] = draws.mean()
    assert not model.check(idata).passed


def draw_exactly(model, size=1000, seed=0):
    return model.layout_.read_draws(model.sample(size, method="exact", random_seed=seed))


def list_failed_draw_tests(model, draws):
    return list_failed_parts(
        checks.CheckReport.from_findings(
            checks.compare_draws(model._posterior, draws, model.layout_), ""
        )
    )


@pytest.mark.parametrize(
    ("name", "variable", "outlier"),
    [
        ("coin", "rate", 1e9),
        ("coin", "rate", 0.9999),
        ("coin", "rate", np.nan),
        ("regression", "coef", -1e9),
        ("regression", "sigma", 1e9),
        ("gaussian", "feature_mean", 100),
        ("hierarchical", "log_odds", 1e9),
        ("finite", "hypothesis", 10**9),
    ],
)
def test_five_outlying_draws_fail(name, variable, outlier):
    model = SAMPLES[name].fit()
    draws = draw_exactly(model)
    assert not list_failed_draw_tests(model, draws)
    draws[variable].reshape(4000, -1)[::800, 0] = outlier
    assert "draws: tails" in list_failed_draw_tests(model, draws)


@pytest.mark.parametrize("name", ["regression", "ridge", "hierarchical", "gaussian", "words"])
@pytest.mark.slow
def test_draws_with_their_dependence_shuffled_away_fail(name):
    rng = np.random.default_rng(0)
    words = bm.MultinomialNB().fit(rng.poisson(3, (4, 300)), [0, 0, 1, 1])
    model = words if name == "words" else SAMPLES[name].fit()
    draws = draw_exactly(model)
    assert not list_failed_draw_tests(model, draws)
    shuffled = {name: rng.permuted(value, axis=1) for name, value in draws.items()}
    if name == "gaussian":  # only the scale of each mean depends on its variance
        shuffled["class_prob"] = draws["class_prob"]
    assert list_failed_draw_tests(model, shuffled) == {"draws: dependence"}


def test_the_simplex_jacobian_is_that_of_finite_differences():
    cells = simplex.Cells.from_counts(0.5, np.array([0.0, 3, 40, 2, 7]), [3, 2])
    data = simplex.Scales(
        *map(pt.as_tensor, simplex.build_reparameterization_data([cells], for_mode=False)[1])
    )
    position = pt.dvector()
    transform = create_numpy_function(
        [position], list(simplex.compute_log_probabilities(position, data))
    )

    def map_to_simplex(point):
        """Each simplex's probabilities but the last, and the logarithms of the totals."""
        sizes = np.logaddexp(0, data.root.data + data.step.data * point) ** 2
        return np.append(
            np.exp(transform(point)[0])[[0, 1, 3]], np.log([sum(sizes[:3]), sum(sizes[3:])])
        )

    differences = []
    for point in 1.5 * np.random.default_rng(0).normal(size=(6, 5)):
        jacobian = [
            (map_to_simplex(point + step) - map_to_simplex(point - step)) / 2e-5
            for step in 1e-5 * np.eye(5)
        ]
        differences.append(transform(point)[1] - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(differences) < 1e-6  # a density needs its Jacobian only up to a constant


@pytest.mark.slow
def test_correct_draws_rarely_fail():
    model = bm.BetaBernoulli(0.5, 0.5).fit_counts({"a": 0, "b": 3, "c": 1000}, 1000)
    rng, false_alarms = np.random.default_rng(0), 0
    for _ in range(300):
        draws = {"rate": model._posterior.draw(1000, rng)["rate"].reshape(4, 250, 3)}
        findings = checks.compare_draws(model._posterior, draws, model.layout_)
        false_alarms += any(finding.error > finding.tolerance for finding in findings)
    assert false_alarms <= 2  # at 1 in 1,000, three or more has probability 0.004


def test_another_models_draws_are_rejected():
    draws = SAMPLES["coins"].fit().sample(10, method="exact")
    with pytest.raises(ValueError, match="not this model's"):
        SAMPLES["coin"].fit().check(draws)


def test_too_few_draws_warn():
    with pytest.warns(UserWarning, match="ESS is only"):
        SAMPLES["coin"].fit().sample(30, random_seed=0)
