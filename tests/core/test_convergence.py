import arviz as az
import numpy as np
import pytest

from bayesmodels.core.convergence import compute_ess, compute_rhat_and_ess


@pytest.mark.parametrize("shape", [(4, 200), (3, 101), (1, 50), (3, 12), (2, 5), (2, 3), (2, 1)])
@np.errstate(all="ignore")  # for ArviZ, on a constant series
def test_rhat_and_ess_are_those_of_arviz(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    unequal_scales = noise * np.arange(1, shape[0] + 1)[:, None] ** 2
    with_nan = np.where(noise == noise[0, 0], np.nan, noise)
    series = [
        noise,
        noise.cumsum(axis=1),
        noise.round(),
        unequal_scales,
        np.exp(9 * noise),
        with_nan,
    ]
    series += [np.diff(noise, prepend=0), noise > 1.5, noise / 100 + np.arange(shape[0])[:, None]]
    rhat, ess = compute_rhat_and_ess(np.stack(series, axis=2))
    np.testing.assert_allclose(rhat, [az.rhat(draws) for draws in series])
    np.testing.assert_allclose(ess, [az.ess(draws) for draws in series])
    means = [az.ess(draws.astype(float), method="mean") for draws in series]
    np.testing.assert_allclose([compute_ess(draws) for draws in series], means)
