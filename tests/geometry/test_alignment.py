import numpy as np
import pytest
from scipy.stats import ortho_group

from lrhnb.errors import LrhnbError
from lrhnb.geometry.alignment import Alignment, Recipe, fit_alignment


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(120, 6))
    return tuple(
        latent @ rng.normal(size=(6, width)) + rng.normal(5, 0.3, size=(120, width))
        for width in (14, 10)
    )


@pytest.fixture
def fishers():
    rng = np.random.default_rng(1)
    return tuple(np.cov(rng.normal(size=(width, 30))) for width in (14, 10))


def test_a_planted_rotation_is_recovered_on_new_rows():
    host = np.random.default_rng(0).normal(size=(100, 8)) * np.arange(1, 9)
    guest = 3 * host @ ortho_group.rvs(8, random_state=0) + 7
    alignment = fit_alignment(host[:60], guest[:60], Recipe(normalise=False))
    np.testing.assert_allclose(*alignment.transform(host[60:], guest[60:]), atol=1e-9)


def test_the_projection_lands_in_the_fibre_product_and_is_idempotent(pair, fishers):
    alignment = fit_alignment(*pair, Recipe(5, covariance_weight=0.5), fishers=fishers)
    once = alignment.project(*pair)
    for image in alignment.transform(*once):
        np.testing.assert_allclose(image, alignment.fuse(*pair), atol=1e-10)
    for first, second in zip(once, alignment.project(*once), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-10)
    for image in alignment.transform(*pair):
        assert (image**2).sum(axis=1).mean() == pytest.approx(1)


def test_the_way_back_is_the_pseudoinverse_in_the_metric(pair, fishers):
    guest = fit_alignment(*pair, Recipe(5), fishers=fishers).guest
    root = np.linalg.cholesky(guest.metric / np.outer(guest.scale, guest.scale))
    expected = np.linalg.pinv(np.linalg.solve(root, guest.forward))
    np.testing.assert_allclose(guest.backward @ root, expected, atol=1e-9)


def test_the_metric_is_the_papers_sum(pair, fishers):
    recipe = Recipe(5, covariance_weight=2, ridge=0.1, normalise=False)
    expected = fishers[0] + 2 * np.cov(pair[0].T, bias=True) + 0.1 * np.eye(14)
    np.testing.assert_allclose(fit_alignment(*pair, recipe, fishers=fishers).host.metric, expected)
    normalised = fit_alignment(*pair, Recipe(5, 2, 0.1), fishers=fishers).host.metric
    assert np.trace(normalised) == pytest.approx(3.1)


def test_the_map_ignores_features_that_the_fisher_matrix_ignores(pair):
    fishers = (np.diag([1.0] * 7 + [0.0] * 7), np.eye(10))
    forward = fit_alignment(*pair, Recipe(5, ridge=1e-9), fishers=fishers).host.forward
    assert np.abs(forward[7:]).max() < 1e-6 * np.abs(forward[:7]).max()


def test_a_change_of_units_changes_no_distance(pair, fishers):
    units = np.logspace(-3, 3, 14)
    before = fit_alignment(*pair, Recipe(5, 1), fishers=fishers).fuse(*pair)
    rescaled, fishers = (
        (pair[0] * units, pair[1]),
        (fishers[0] / np.outer(units, units), fishers[1]),
    )
    after = fit_alignment(*rescaled, Recipe(5, 1), fishers=fishers).fuse(*rescaled)
    np.testing.assert_allclose(before @ before.T, after @ after.T, atol=1e-9)


def test_constant_features_change_nothing(pair):
    padded = np.column_stack([pair[0], np.full(120, 0.1), np.zeros(120)])
    np.testing.assert_allclose(
        fit_alignment(padded, pair[1]).fuse(padded, pair[1]),
        fit_alignment(*pair).fuse(*pair),
        atol=1e-9,
    )


@pytest.mark.parametrize("with_fisher", [True, False])
def test_saving_and_loading_keeps_every_array(pair, fishers, with_fisher, tmp_path):
    alignment = fit_alignment(*pair, fishers=fishers if with_fisher else None)
    alignment.save(tmp_path / "map")
    loaded = Alignment.load(tmp_path / "map")
    np.testing.assert_equal(loaded.arrays(), alignment.arrays())
    np.testing.assert_array_equal(loaded.fuse(*pair), alignment.fuse(*pair))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alignment_format": 2}, "has format 2"),
        ({"host.mean": np.zeros(3)}, "host.mean is damaged"),
        ({"host.mean": np.array([{}], dtype=object)}, "Cannot read"),
    ],
)
def test_foreign_files_are_refused(pair, change, message, tmp_path):
    np.savez(tmp_path / "map", **{"alignment_format": 1} | fit_alignment(*pair).arrays() | change)
    with pytest.raises(LrhnbError, match=message):
        Alignment.load(tmp_path / "map.npz")


def test_mistakes_are_named(pair, fishers, tmp_path):
    with pytest.raises(LrhnbError, match="10 features, but this map takes 14"):
        fit_alignment(*pair).fuse(*pair[::-1])
    with pytest.raises(LrhnbError, match="Fisher matrix has shape"):
        fit_alignment(*pair, fishers=fishers[::-1])
    with pytest.raises(LrhnbError, match="positive definite"):
        Recipe(covariance_weight=-1)
    with pytest.raises(LrhnbError, match="Cannot read"):
        Alignment.load(tmp_path / "missing.npz")
