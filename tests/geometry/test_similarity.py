import numpy as np
import pytest
import torch
from scipy.spatial import procrustes
from scipy.stats import ortho_group
from sklearn.metrics.pairwise import cosine_similarity

from lrhnb.errors import LrhnbError
from lrhnb.geometry.layer_map import choose_layers, layer_map
from lrhnb.geometry.pca import standardised
from lrhnb.geometry.similarity import (
    KERNEL_MEASURES,
    MEASURES,
    calibrate,
    cka,
    cka_debiased,
    similarity,
)


def rng(seed=0):
    return np.random.default_rng(seed)


def related(width=12, rows=40):
    host = rng().normal(size=(rows, width))
    return host + 2, host @ rng(1).normal(size=(width, width)) + rng(2).normal(size=(rows, width))


def hsic(k, m):
    n = len(k)
    k, m = k - np.diag(k.diagonal()), m - np.diag(m.diagonal())
    return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)


def by_definition(x, y, measure):
    x, y = x - x.mean(0), y - y.mean(0)
    if measure == "cka":
        return np.linalg.norm(x.T @ y) ** 2 / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    if measure == "cka_debiased":
        k, m = x @ x.T, y @ y.T
        return hsic(k, m) / np.sqrt(hsic(k, k) * hsic(m, m))
    if measure == "procrustes_distance":
        return np.sqrt(2 - 2 * np.sqrt(1 - procrustes(x, y)[2]))
    k, m = cosine_similarity(x), cosine_similarity(y)
    if measure == "relative":
        rows = [(np.delete(k[i], i), np.delete(m[i], i)) for i in range(len(k))]
        return np.mean([cosine_similarity([a], [b]) for a, b in rows])
    a, b = (np.isin((-c).argsort(1).argsort(1), range(1, 11)) for c in (k, m))
    if measure == "mutual_knn":
        return (a & b).sum(1).mean() / 10
    return hsic(k * a * b, m * a * b) / np.sqrt(hsic(k * a, k * a) * hsic(m * b, m * b))


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("width", [12, 60])
def test_values_and_nulls_match_the_definition(measure, width):
    host, guest = related(width)
    result, draws = calibrate(host, guest, measure, rng(), permutations=3), rng()
    null = [by_definition(host, guest[draws.permutation(40)], measure) for _ in range(3)]
    assert result.value == pytest.approx(by_definition(host, guest, measure))
    np.testing.assert_allclose(result.null, null, atol=1e-7)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_rotated_copy_is_perfect_and_significant(measure):
    host = related()[0]
    guest = 1e-8 * host @ ortho_group.rvs(12, random_state=0)
    result = calibrate(host, guest, measure, rng(), permutations=39)
    assert result.value == pytest.approx(0 if result.distance else 1, abs=1e-6)
    assert result.p_value == 1 / 40
    assert (result.value < result.threshold()) == result.distance


def test_wide_noise_has_a_high_cka_that_neither_control_accepts():
    host, guest = rng().normal(size=(2, 100, 500))
    assert cka(host, guest) == pytest.approx(500 / 600, abs=0.02)
    assert abs(cka_debiased(host, guest)) < 0.05
    draws = [rng(seed).normal(size=(2, 20, 100)) for seed in range(100)]
    # Repeating the rows must not count as evidence either.
    p_values = [
        calibrate(*np.tile(draw, (2, 1)), "cka", rng(seed), permutations=19).p_value
        for seed, draw in enumerate(draws)
    ]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1


@pytest.mark.parametrize("width", [12, 60])
def test_one_outlier_among_equal_rows_resembles_nothing(width):
    host, guest = related(width)
    host[1:] = host[1]
    assert cka_debiased(host, guest) == 0


def layers(seed, count, rows=40):
    return rng(seed).normal(size=(count, rows, 12))


@pytest.mark.parametrize("measure", KERNEL_MEASURES)
@pytest.mark.parametrize("counts", [(2, 3), (3, 2)])
def test_the_layer_map_equals_the_measure_on_each_pair_and_permutation(measure, counts):
    host, guest = layers(0, counts[0], 100), layers(1, counts[1], 100)
    result = layer_map(host, guest, rng(), measure, permutations=2, standardise=True)
    for i, j in np.ndindex(counts):
        x, y = standardised(host[i]), standardised(guest[j])
        single = calibrate(x, y, measure, rng(), permutations=2)
        np.testing.assert_allclose(result.values[i, j], single.value, atol=1e-6)
        np.testing.assert_allclose(result.null[:, i, j], single.null, atol=1e-6)


def test_the_calibrated_maximum_matches_the_reference_package():
    reference = pytest.importorskip("calibrated_similarity")
    host, guest, draws = layers(0, 3), layers(1, 4), rng()
    _, p_value, threshold = reference.calibrate_layers(
        list(torch.tensor(host)),
        list(torch.tensor(guest)),
        lambda x, y: by_definition(x.numpy(), y.numpy(), "cka"),
        K=49,
        perm_fn=lambda rows, _: torch.tensor(draws.permutation(rows)),
    )
    maximum = layer_map(host, guest, rng(), "cka", permutations=49).maximum
    assert maximum.p_value == pytest.approx(float(p_value))
    assert maximum.threshold() == pytest.approx(float(threshold))


def test_a_planted_pair_of_layers_is_found():
    host, guest = layers(0, 4), layers(1, 5)
    guest[3] += 2 * host[1]
    result, choice = layer_map(host, guest, rng()), choose_layers(host, guest, rng())
    assert result.best == choice.layers == (1, 3)
    assert result.p_values[1, 3] == 1 / 200
    assert np.median(result.p_values) > 0.9
    assert choice.score > 0.6


def test_a_search_among_unrelated_layers_gains_nothing_on_held_out_rows():
    choices = [choose_layers(layers(s, 6), layers(s + 50, 6), rng(s)) for s in range(30)]
    assert np.mean([choice.held_out.max() for choice in choices]) > 0.12
    assert abs(np.mean([choice.score for choice in choices])) < 0.04


def test_mistakes_are_named():
    host, guest = related()
    with pytest.raises(LrhnbError, match="not a measure"):
        similarity(host, guest, "cca")
    with pytest.raises(LrhnbError, match="from 1 to 38 neighbours"):
        similarity(host, guest, "mutual_knn", neighbours=40)
    with pytest.raises(LrhnbError, match="same point"):
        cka(host, np.ones_like(guest))
    with pytest.raises(LrhnbError, match="different row counts"):
        layer_map([host[:30], host], [guest], rng())
    with pytest.raises(LrhnbError, match="at most 15,000 rows"):
        cka(*rng().normal(size=(2, 15_001, 1)))
