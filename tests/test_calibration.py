import numpy as np
import pytest

from examples.validation import calibration, calibration_families

pytestmark = pytest.mark.slow

SIMULATION_COUNT, FAMILY_SIMULATION_COUNT = 100, 40
THRESHOLD = 0.01 / len(calibration.RUNS)


@pytest.mark.parametrize(("simulate", "method"), calibration.RUNS)
def test_ranks_are_uniform(simulate, method):
    assert calibration.compute_uniformity_p_value(simulate, method, SIMULATION_COUNT) > THRESHOLD


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_a_wrong_prior_is_detected(method):
    assert (
        calibration.compute_uniformity_p_value(
            calibration.simulate_wrong_prior, method, SIMULATION_COUNT
        )
        < THRESHOLD
    )


@pytest.mark.parametrize("simulate", calibration_families.SIMULATIONS)
def test_ranks_of_each_family_are_uniform(simulate):
    p_value = calibration.compute_uniformity_p_value(simulate, "exact", FAMILY_SIMULATION_COUNT)
    assert p_value > THRESHOLD


@pytest.mark.parametrize("simulate", calibration_families.SIMULATIONS)
def test_check_detects_a_fault_in_each_family(simulate, monkeypatch):
    model, _ = simulate(np.random.default_rng(0))
    idata = model.sample(250, method="exact", random_seed=0)
    assert model.check(idata).passed
    family_class = type(model._family)
    sum_log_kernel = family_class.sum_log_kernel

    def sum_with_fault(family, outcomes, eta, parameters):
        return sum_log_kernel(family, outcomes, 1.01 * eta, parameters)

    monkeypatch.setattr(family_class, "sum_log_kernel", sum_with_fault)
    assert not model.check(idata).table["passed"]["density"]
