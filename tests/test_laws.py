"""Invariants of every model that has a reference posterior."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import bayesmodels as bm
from tests.samples import EXACT, N_ROWS, SAMPLES, assert_same_model


@pytest.fixture(params=EXACT)
def sample(request):
    return SAMPLES[request.param]


def test_rows_one_at_a_time_in_any_order_equal_the_batch(sample):
    model = clone(sample.model)
    for row in np.random.default_rng(1).permutation(N_ROWS):
        sample.call(model.partial_fit, [row])
    assert_same_model(model, sample.fit())


def test_merge_equals_the_batch_and_changes_neither_part(sample):
    first, second = sample.fit(range(20)), sample.fit(range(20, N_ROWS))
    assert_same_model(second.merge(first), sample.fit())
    assert_same_model(first, sample.fit(range(20)), tolerance=0)


def test_weights_equal_repeats(sample):
    weights = np.random.default_rng(2).integers(0, 4, N_ROWS)
    weighted = sample.fit(sample_weight=weights)
    repeated = sample.fit(np.repeat(np.arange(N_ROWS), weights))
    assert_same_model(weighted, repeated)
    assert weighted.log_evidence_ == pytest.approx(repeated.log_evidence_, rel=1e-10)


def test_evidence_obeys_the_chain_rule(sample):
    previous, row = sample.fit(), sample.get_data([1])
    updated = sample.fit([*range(N_ROWS), 1])
    if hasattr(previous, "predict_joint_log_proba"):
        joint = previous.predict_joint_log_proba(row[0])
        step = joint[0, list(previous.classes_).index(row[1][0])]
    else:
        [step] = sample.call(previous.log_predictive, [1])
    gain = updated.log_evidence_ - previous.log_evidence_
    assert gain == pytest.approx(step, abs=1e-8 + 4 * sample.error)


@pytest.mark.slow
def test_loo_equals_refitting_without_each_row(sample):
    refitted = [
        sample.call(sample.fit(np.delete(np.arange(N_ROWS), row)).log_predictive, [row])[0]
        for row in range(N_ROWS)
    ]
    np.testing.assert_allclose(
        sample.call(sample.fit().loo).elpd_i, refitted, atol=1e-7 + 4 * sample.error, rtol=0
    )


def test_loo_rejects_other_rows(sample):
    with pytest.raises(ValueError, match="exactly the rows"):
        sample.call(sample.fit().loo, range(1, N_ROWS))


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_check_passes(sample, method):
    model = sample.fit()
    report = model.check(model.sample(method=method, random_seed=3))
    assert report.passed, report


def test_both_samplers_and_both_modes_share_a_layout(sample):
    model = sample.fit()
    nuts, exact = (model.sample(method=m, random_seed=0) for m in ("nuts", "exact"))
    assert set(nuts.children) == set(exact.children) == {"posterior", "sample_stats", "prior"}
    assert exact["posterior"].attrs["algorithm"]
    xr.testing.assert_identical(
        nuts["posterior"].to_dataset() * 0, exact["posterior"].to_dataset().drop_attrs() * 0
    )
    # Effects that are integrated out by Laplace's method leave the error of finite differences.
    is_numerical = "standardized_effect" in model.layout_.free_dims
    tolerance = 1e-4 if is_numerical else 1e-9
    xr.testing.assert_allclose(model.find_map(), model.estimate("map"), rtol=1e-6, atol=tolerance)


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_a_seed_gives_the_same_draws_without_changing_global_state(sample, method):
    model, state = sample.fit(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, same, other = (model.sample(method=method, random_seed=seed) for seed in (5, 5, 6))
    assert first.equals(same)
    assert not first["posterior"].equals(other["posterior"])
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_row_and_statistic_declarations_differ_by_a_constant(sample):
    model = sample.fit()
    if model.layout_.integrated_out:
        pytest.skip("its row form has the groups' variables too; its own tests integrate them out")
    on_statistics, on_rows = model.to_pymc(), sample.call(model.to_pymc)
    assert on_rows.observed_RVs
    variables = on_statistics.unobserved_value_vars
    constrain = on_statistics.compile_fn(variables, mode="FAST_COMPILE", on_unused_input="ignore")

    def compute_densities(model):
        """At the variables' own values, since the two forms may differ in which are free."""
        model = remove_value_transforms(model)
        density = model.compile_logp(mode="FAST_COMPILE")
        values = [dict(zip([v.name for v in variables], constrain(p), strict=True)) for p in points]
        return [density({v.name: point[v.name] for v in model.value_vars}) for point in values]

    rng, start = np.random.default_rng(4), on_statistics.initial_point()
    points = [
        {
            k: v + rng.normal(size=v.shape) if v.dtype.kind == "f" else 0 * v + step
            for k, v in start.items()
        }
        for step in range(4)
    ]
    values = np.column_stack([compute_densities(on_statistics), compute_densities(on_rows)])
    assert np.ptp(values[:, 0]) > 0.1
    assert np.ptp(values[:, 0] - values[:, 1]) < 1e-8


@pytest.mark.parametrize("name", SAMPLES)
def test_pickled_and_saved_models_predict_and_continue_fitting(name, tmp_path):
    sample, rest = SAMPLES[name], range(30, N_ROWS)
    model = sample.fit(range(30))
    scores = sample.call(model.log_predictive)
    model.save(tmp_path / "model.bm")
    for copy in (pickle.loads(pickle.dumps(model)), bm.load(tmp_path / "model.bm")):
        pd.testing.assert_frame_equal(copy.summary(), model.summary(), check_exact=True)
        assert (sample.call(copy.log_predictive) == scores).all()
        if name in EXACT:
            assert copy.sample(20, method="exact", random_seed=0).equals(
                model.sample(20, method="exact", random_seed=0)
            )
            assert_same_model(copy.merge(sample.fit(rest)), sample.fit())
            assert_same_model(sample.call(copy.partial_fit, rest), sample.fit())


def test_bad_input_leaves_a_fitted_model_as_it_was(sample):
    model = sample.fit()
    for method in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="sample_weight"):
            sample.call(method, sample_weight=-np.ones(N_ROWS))
    assert_same_model(model, sample.fit(), tolerance=0)


def test_an_empty_chunk_changes_nothing(sample):
    no_rows = np.zeros(0, dtype=int)
    assert_same_model(sample.call(sample.fit().partial_fit, no_rows), sample.fit(), tolerance=0)
    with pytest.raises(ValueError, match="no rows"):
        sample.fit(no_rows)


def test_an_unfitted_model_raises(sample):
    with pytest.raises(NotFittedError, match="Call fit first"):
        clone(sample.model).summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.estimate("median"), "kind"),
        (lambda model: model.summary(95), "prob"),
        (lambda model: model.sample(0), "draws"),
        (lambda model: model.sample(method="gibbs"), "method"),
        (lambda model: model.sample(10**9, method="exact"), "bytes of draws"),
    ],
)
def test_bad_arguments_are_named(sample, call, message):
    with pytest.raises(ValueError, match=message):
        call(sample.fit())
