import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import roc_auc_score

from lrhnb.protocol.measurement import (
    auroc,
    held_out_auroc,
    held_out_projections,
    other_pairs,
    probe_auroc,
    random_pairs,
    spread_dependence,
    transport,
    unrelated_pairs,
    word_scores,
)

PAIRS = np.arange(80).reshape(40, 2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_leave_one_out_equals_a_loop(rng):
    differences = rng.normal(size=(40, 9))
    means = [np.delete(differences, row, axis=0).mean(axis=0) for row in range(40)]
    expected = [
        own @ mean / np.linalg.norm(mean) for own, mean in zip(differences, means, strict=True)
    ]
    np.testing.assert_allclose(held_out_projections(differences, other_pairs(PAIRS)), expected)


def test_leave_one_out_finds_a_planted_direction_and_nothing_in_noise(rng):
    noise = rng.normal(size=(40, 300))
    planted = noise + 10 * np.eye(300)[0]
    assert held_out_projections(planted, other_pairs(PAIRS)).mean() == pytest.approx(10, abs=1)
    assert abs(held_out_projections(noise, other_pairs(PAIRS)).mean()) < 0.7


def test_a_shared_word_fakes_a_direction_unless_it_is_held_out(rng):
    gamma = rng.normal(size=(80, 300))
    pairs = np.stack([np.arange(40), 40 + np.arange(40) % 4], axis=1)
    differences = gamma[pairs[:, 1]] - gamma[pairs[:, 0]]
    assert held_out_projections(differences, other_pairs(pairs)).mean() > 5
    assert abs(held_out_projections(differences, unrelated_pairs(pairs, pairs)).mean()) < 1.5


def test_a_pair_with_no_unrelated_pair_has_no_projection(rng):
    pairs = np.array([[0, 1], [0, 2], [3, 0]])
    assert np.isnan(
        held_out_projections(rng.normal(size=(3, 5)), unrelated_pairs(pairs, pairs))
    ).all()


def test_unrelated_pairs_of_single_words():
    found = unrelated_pairs(np.array([[0, 1], [2, 1], [3, 4]]), np.array([1, 3]))
    assert found.tolist() == [[False, False, True], [True, True, False]]


def test_random_pairs_are_uniform_over_different_tokens(rng):
    pairs, counts = np.unique(random_pairs(3, 6000, rng), axis=0, return_counts=True)
    assert pairs.tolist() == [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_auroc_equals_scikit_learn_with_ties(rng):
    positive, negative = rng.integers(1, 6, size=(20, 3)), rng.integers(5, size=(31, 3))
    labels, scores = np.arange(51) < 20, np.concatenate([positive, negative])
    expected = [roc_auc_score(labels, column) for column in scores.T]
    np.testing.assert_allclose(auroc(positive, negative), expected)


def test_transport_is_one_under_the_theorem_and_zero_in_noise(rng):
    embeddings, noise = rng.normal(size=(500, 200)) + 3, rng.normal(size=(40, 200))
    exact = rng.uniform(0.5, 2, size=(40, 1)) * rng.normal(size=200)
    np.testing.assert_allclose(transport(embeddings, exact, other_pairs(PAIRS)), 1)
    found = transport(embeddings, noise, other_pairs(PAIRS))
    assert abs(found.mean()) < 0.05
    expected = pearsonr(embeddings @ noise[0], embeddings @ noise[1:].mean(axis=0)).statistic
    assert found[0] == pytest.approx(expected)


def test_spread_dependence_sees_what_correlation_misses(rng):
    independent = rng.normal(size=(20_000, 2))
    shared_scale = independent * rng.choice([0.2, 2], size=(20_000, 1))
    assert abs(np.corrcoef(shared_scale.T)[0, 1]) < 0.03
    assert abs(spread_dependence(independent)[0, 1]) < 0.03
    assert spread_dependence(shared_scale)[0, 1] > 0.15


def test_a_probe_that_only_knows_the_next_word_fails_when_that_word_is_held_out(rng):
    gamma, words = rng.normal(size=(80, 2000)), PAIRS.T.ravel()
    for concept, held_out in [(0, 0.5), (rng.normal(size=2000), 1)]:
        gamma[PAIRS[:, 1]] += concept
        differences, embeddings = gamma[PAIRS[:, 1]] - gamma[PAIRS[:, 0]], gamma[words] + 50
        assert probe_auroc(embeddings, differences.mean(axis=0, keepdims=True)) > 0.99
        found = held_out_auroc(embeddings, differences, unrelated_pairs(PAIRS, words))
        assert found == pytest.approx(held_out, abs=0.2)


def test_word_scores_correlate_by_exactly_the_causal_cosine(rng):
    gamma, directions = (
        rng.normal(size=(5000, 6)) @ rng.normal(size=(6, 6)),
        rng.normal(size=(2, 6)),
    )
    riesz = np.linalg.solve(np.cov(gamma.T), directions.T).T
    gram = riesz @ directions.T
    expected = gram[0, 1] / np.sqrt(gram[0, 0] * gram[1, 1])
    assert np.corrcoef(word_scores(gamma, riesz).T)[0, 1] == pytest.approx(expected)
