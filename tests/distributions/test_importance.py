"""Importance sampling and its HMC fallback, on densities with known moments and integrals."""

import numpy as np
import pytest
from scipy import special, stats

from bayesmodels.distributions import importance


def create_log_gamma_target(shapes):
    """Return the log density, mode and covariance factor of independent log-gamma variables."""
    shapes = np.asarray(shapes, dtype=float)

    def log_density(points):
        return (shapes * points - np.exp(points)).sum(axis=1)

    return log_density, np.log(shapes), np.diag(shapes**-0.5)


@pytest.mark.parametrize(
    ("shapes", "method"),
    [
        ([3], importance.IMPORTANCE),
        ([0.5, 2, 50], importance.IMPORTANCE),
        ([1] + [1000] * 20, importance.IMPORTANCE),
        ([0.4] * 25, importance.HAMILTONIAN),
    ],
)
@pytest.mark.slow
def test_draws_and_evidence_of_skewed_densities(shapes, method):
    sample = importance.sample_posterior(*create_log_gamma_target(shapes), np.random.default_rng(0))
    expected = stats.loggamma(shapes)
    assert sample.method == method
    assert sample.draws.shape == (4096, len(shapes))
    tolerance = 4 / np.sqrt(sample.effective_size)
    assert np.abs((sample.draws.mean(axis=0) - expected.mean()) / expected.std()).max() < tolerance
    assert np.abs(sample.draws.std(axis=0) / expected.std() - 1).max() < 1.5 * tolerance
    assert sample.evidence_error < 0.1
    assert abs(sample.log_evidence - special.gammaln(shapes).sum()) < 4 * sample.evidence_error


def test_a_low_effective_sample_size_warns():
    def compute_ring_log_density(points):
        return -((np.linalg.norm(points, axis=1) - 1) ** 2) / 2e-8

    mode, factor = np.array([1.0, 0.0]), np.diag([1e-4, 1e-2])
    with pytest.warns(UserWarning, match="hard to explore"):
        importance.sample_posterior(
            compute_ring_log_density, mode, factor, np.random.default_rng(0), size=512
        )
