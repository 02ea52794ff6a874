"""Draws from a posterior, given its mode."""

import numpy as np
from scipy import sparse

from bayesmodels.distributions.hamiltonian import LogDensity
from bayesmodels.distributions.importance import Sample, sample_posterior
from bayesmodels.regression.laplace.batches import FullBatch, SampledBatch, select_batch
from bayesmodels.regression.laplace.chains import sample_by_curvature
from bayesmodels.regression.laplace.funnel import select_center
from bayesmodels.regression.laplace.newton import Mode, Penalty, WideMode
from bayesmodels.runtime.arrays import Array
from bayesmodels.tables.csr import label_patterns

_TRIAL_POINT_COUNT = 8
_MIN_CURVATURE_VARIABLES = 64  # from here, proposals that adapt to their own points bias the means
_PILOT_POINT_COUNT, _MAX_LOG_WEIGHT_VARIANCE = 64, 4.0


def _is_far_from_normal(mode: Mode, log_density: LogDensity, rng: np.random.Generator) -> bool:
    """Return whether so many variables are so skewed that importance sampling would fail."""
    if mode.point.size < _MIN_CURVATURE_VARIABLES:
        return False
    noise = rng.standard_normal((_PILOT_POINT_COUNT, mode.point.size))
    points = mode.point + noise @ mode.covariance_root.T
    return not np.var(log_density(points) + np.sum(noise**2, axis=1) / 2) < _MAX_LOG_WEIGHT_VARIANCE


@np.errstate(all="ignore")
def _sample_batch(
    batch: FullBatch | SampledBatch,
    penalty: Penalty,
    mode: Mode,
    size: int,
    rng: np.random.Generator,
) -> Sample:
    log_normalizer = np.log(np.sqrt(2 * np.pi) * penalty.sd[penalty.sd < np.inf]).sum()

    def compute_log_densities(points: Array) -> Array:
        log_prior = penalty.compute_log_kernel(points) - log_normalizer
        return np.fmax(batch.compute_log_likelihoods(points) + log_prior, -np.inf)

    def compute_gradients(points: Array) -> Array:
        return batch.compute_gradients(points) + penalty.compute_gradient(points)

    if isinstance(mode, WideMode) or _is_far_from_normal(mode, compute_log_densities, rng):
        return sample_by_curvature(mode, compute_log_densities, compute_gradients, size, rng)
    factor = mode.covariance_root
    return sample_posterior(compute_log_densities, mode.point, factor, rng, size, compute_gradients)


def sample_near_mode(mode: Mode, size: int, rng: np.random.Generator) -> Sample:
    """Draw points by importance sampling or, where its weights are too uneven, by HMC."""
    penalty, mode = mode.penalty, select_center(mode)
    likelihood = mode.expansion.likelihood
    noise = rng.standard_normal((_TRIAL_POINT_COUNT, mode.point.size))
    if isinstance(mode, WideMode):
        batch = FullBatch(likelihood, mode.point + noise / np.sqrt(mode.hessian.diagonal))
        return _sample_batch(batch, penalty, mode, size, rng)
    trial_points = mode.point + 2 * noise @ mode.covariance_root.T
    # The rows of a level share a pattern of nonzeros. A rare event's level is too skewed for the
    # trial points to be typical, so a sample of each level is tested at the draws that it gives.
    if sparse.issparse(likelihood.design) and (
        stratified := SampledBatch.from_mode(mode, trial_points, label_patterns(likelihood.design))
    ):
        sample = _sample_batch(stratified, penalty, mode, size, rng)
        if stratified.is_accurate(likelihood, sample.draws[:: size // _TRIAL_POINT_COUNT]):
            return sample
    return _sample_batch(select_batch(mode, trial_points), penalty, mode, size, rng)
