import ml_dtypes
import numpy as np
import pytest

from lrhnb.errors import LrhnbError
from lrhnb.protocol.scatter import scatter, scatter_halves


@pytest.fixture
def gamma():
    """More rows than a block and more columns than a tile."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((5001, 150)) @ rng.standard_normal((150, 150)) + 30


def test_covariance_is_numpys(gamma):
    np.testing.assert_allclose(scatter(gamma).covariance, np.cov(gamma.T, bias=True), atol=1e-10)


def test_counts_weigh_as_repeated_rows_do(gamma):
    counts = np.random.default_rng(1).poisson(1.0, len(gamma))
    repeated, weighted = np.repeat(gamma, counts, axis=0), scatter(gamma, counts)
    np.testing.assert_allclose(weighted.covariance, np.cov(repeated.T, bias=True), atol=1e-10)
    np.testing.assert_allclose(weighted.mean, repeated.mean(axis=0))


def test_halves_add_up_to_the_whole(gamma):
    before = gamma.copy()
    first, second = scatter_halves(gamma, np.random.default_rng(2))
    assert (first.rows, second.rows) == (2500, 2501)
    np.testing.assert_allclose((first + second).covariance, np.cov(gamma.T, bias=True), atol=1e-10)
    np.testing.assert_array_equal(gamma, before)


def test_a_far_mean_costs_no_digits(gamma):
    np.testing.assert_allclose(
        scatter(gamma + 1e7).covariance, scatter(gamma).covariance, atol=1e-7
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_weights_are_summed_in_float64(gamma, dtype):
    narrow = gamma.astype(dtype)
    exact = np.cov(narrow.astype(np.float64).T, bias=True)
    np.testing.assert_allclose(scatter(narrow).covariance, exact, atol=1e-10)


def test_nan_is_refused(gamma):
    gamma[4321, 7] = np.nan
    with pytest.raises(LrhnbError, match="NaN"):
        scatter(gamma)
