"""`pm.sample` without `step=` on the exported PyMC models."""

import numpy as np
import pymc as pm
import pytest

import bayesmodels as bm
from bayesmodels.ppl.finite import EnumeratedGibbs

DRAW_COUNT = 1000
DATASETS = {
    "prior mode is impossible": (bm.NumberGame(), [3, 9, 27]),
    "diffuse posterior": (bm.NumberGame(), [16]),
    "two hypotheses": (bm.FiniteHypotheses([[1, 0], [0.5, 0.5]], [9, 1]), [1]),
    "table": (bm.FiniteHypotheses([[1, 0], [0.5, 0.5], [0.2, 0.8]], [9, 2, 1]), [1, 0]),
}


def sample_with_default_steps(pymc_model):
    return pm.sample(
        DRAW_COUNT // 2,
        tune=20,
        chains=2,
        cores=1,
        model=pymc_model,
        quiet=True,
        compute_convergence_checks=False,  # R-hat is undefined where one hypothesis is left
        random_seed=0,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )["posterior"]


def assert_draws_follow_posterior(draws, model):
    probabilities, indices = model.posterior_.to_numpy(), draws["hypothesis"].to_numpy().ravel()
    assert (probabilities[indices] > 0).all()
    frequencies = np.bincount(indices, minlength=probabilities.size) / DRAW_COUNT
    # The Dvoretzky-Kiefer-Wolfowitz bound for independent draws, at a level of 0.001.
    assert np.abs(np.cumsum(frequencies - probabilities)).max() < 1.95 / np.sqrt(DRAW_COUNT)


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("name", DATASETS)
def test_default_step_draws_from_the_posterior(name, with_rows):
    model, examples = DATASETS[name]
    pymc_model = model.fit(examples).to_pymc(examples if with_rows else None)
    assert_draws_follow_posterior(sample_with_default_steps(pymc_model), model)


def test_default_step_runs_beside_nuts_in_a_copied_and_extended_model():
    model, examples = DATASETS["table"]
    with model.fit(examples).to_pymc().copy() as pymc_model:
        pm.Normal("extra")
    assert_draws_follow_posterior(sample_with_default_steps(pymc_model), model)


def test_other_categorical_variables_keep_the_step_of_pymc():
    with bm.NumberGame().fit([16]).to_pymc() as pymc_model:
        pm.Categorical("other", [0.2, 0.3, 0.5])
    _, selected = pm.sampling.mcmc.assign_step_methods(pymc_model)
    names = {step: [value.name for value in values] for step, values in selected.items()}
    assert names == {EnumeratedGibbs: ["hypothesis"], pm.CategoricalGibbsMetropolis: ["other"]}
