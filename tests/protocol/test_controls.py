import numpy as np
import pytest
from scipy import stats
from sklearn.covariance import LedoitWolf

from lrhnb.protocol.controls import ledoit_wolf, rotated, shrunk, shuffled_pairs
from lrhnb.protocol.metric import cosines, decompose
from lrhnb.protocol.scatter import scatter


def test_shrinkage_matches_scikit_learn():
    rng = np.random.default_rng(0)
    gamma = rng.standard_t(5, (2500, 12)) * np.linspace(1, 2, 12) + 3
    whole, theirs = scatter(gamma), LedoitWolf().fit(gamma)
    weight = ledoit_wolf(gamma, whole)
    assert weight == pytest.approx(theirs.shrinkage_)
    assert shrunk(decompose(whole), weight).gram(np.eye(12)) == pytest.approx(theirs.precision_)


def test_rotating_the_directions_is_rotating_the_metric():
    rng = np.random.default_rng(0)
    directions, metric = rng.normal(size=(2, 6)) + 1, np.diag(3.0 ** np.arange(6))
    turned = np.array([rotated(directions, rng) for _ in range(1000)])
    plain = directions @ stats.ortho_group(6).rvs(1000, rng)
    assert turned[0] @ turned[0].T == pytest.approx(directions @ directions.T)
    ours, theirs = (cosines(u @ metric @ u.swapaxes(1, 2))[:, 0, 1] for u in (turned, plain))
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01


def test_a_shuffle_keeps_which_words_are_shared():
    tokens = [np.array([[0, 1], [2, 1]]), np.array([[0, 3]])]
    before = np.concatenate(tokens).ravel()
    after = np.concatenate(shuffled_pairs(tokens, 1000, np.random.default_rng(0))).ravel()
    assert (after != before).all()
    assert np.array_equal(after[:, None] == after, before[:, None] == before)
