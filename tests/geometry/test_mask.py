import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from lrhnb.errors import LrhnbError
from lrhnb.geometry.alignment import Recipe, fit_alignment
from lrhnb.geometry.fibre import fibre_product, printed_recipe, shuffled
from lrhnb.geometry.mask import cross_fit, diagonal_rank, pair_p_values, retrievals
from lrhnb.geometry.transport import transport_plan


def rng(seed=0):
    return np.random.default_rng(seed)


def planted(generator, rows=200, latent=24, noise=1.0):
    common = generator.normal(size=(rows, latent))
    return tuple(
        common @ generator.normal(size=(latent, width))
        + noise * generator.normal(size=(rows, width))
        for width in (40, 32)
    )


def test_true_pairs_are_retrieved_and_kept():
    host, guest = planted(rng())
    fibre = fibre_product(host, guest, rng())
    assert fibre.held_out.retrieval > 0.98
    assert fibre.held_out.chance == pytest.approx(1 / 40)
    assert fibre.kept.tolist() == list(range(200))
    np.testing.assert_allclose(fibre.cloud, fit_alignment(host, guest).fuse(host, guest))


def test_noise_fools_the_printed_recipe_and_not_the_controlled_one():
    host, guest = rng().normal(size=(2, 100, 400))
    printed, fibre = printed_recipe(host, guest), fibre_product(host, guest, rng())
    assert printed.cka > 0.7
    assert printed.matched == 1
    assert printed.share > 0.15
    assert fibre.held_out.retrieval < 0.15
    assert fibre.cloud.shape == (0, 99)


def test_shuffled_pairs_give_chance_and_an_empty_mask():
    host, guest = planted(rng(), rows=100)
    runs = [cross_fit(host, shuffled(guest, rng(seed)), rng(seed)) for seed in range(40)]
    assert np.mean([run.retrieval for run in runs]) == pytest.approx(1 / 20, abs=0.015)
    assert sum(run.kept.any() for run in runs) <= 4


@pytest.mark.parametrize("corrupted", [60, 100])
def test_false_discoveries_stay_within_the_rate(corrupted):
    false, found = [], []
    for seed in range(15):
        host, guest = planted(rng(seed))
        guest[:corrupted] = np.roll(guest[:corrupted], 1, axis=0)
        kept = cross_fit(host, guest, rng(seed)).kept
        false.append(kept[:corrupted].sum() / kept.sum())
        found.append(kept[corrupted:].mean())
    assert np.mean(false) <= 0.05
    assert np.mean(found) > 0.7


def test_mass_alone_would_pass_false_pairs_among_true_ones():
    host = rng().normal(size=(200, 16))
    guest = np.vstack([rng(1).normal(size=(40, 16)), host[40:]])
    plan, cosines = transport_plan(host, guest), cosine_similarity(host, guest)
    mismatched = ~np.eye(200, dtype=bool)
    assert (diagonal_rank(plan, mismatched)[:40] <= 0.05).mean() > 0.15
    assert (pair_p_values(plan, cosines, mismatched)[:40] <= 0.05).mean() <= 0.1


def test_a_fold_is_scored_by_maps_fitted_on_the_other_rows_and_their_gradients():
    host, guest = planted(rng(), rows=60)
    sources = np.repeat(np.arange(60), 3)
    gradients = tuple((rng(1).normal(size=(180, width)), sources) for width in (40, 32))
    held_out = cross_fit(host, guest, rng(), Recipe(8), gradients=gradients)
    test = held_out.fold == 2
    fishers = [values[~test[sources]].T @ values[~test[sources]] for values, _ in gradients]
    a, b = fit_alignment(host[~test], guest[~test], Recipe(8), fishers=fishers).transform(
        host[test], guest[test]
    )
    expected = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    np.testing.assert_allclose(held_out.cosine[test], expected)


def test_a_sweep_of_recipes_equals_cross_fitting_each():
    copies = np.r_[np.arange(100), np.arange(20)]
    host, guest = (side[copies] for side in planted(rng(), rows=100, noise=4))
    gradients = tuple((rng(1).normal(size=(120, width)), np.arange(120)) for width in (40, 32))
    recipes = [Recipe(4), Recipe(512), Recipe(9), Recipe(9, 5), Recipe(9, 5, normalise=False)]
    each = [cross_fit(host, guest, rng(), r, gradients=gradients).retrieval for r in recipes]
    assert retrievals(host, guest, rng(), recipes, gradients=gradients).tolist() == each
    assert len(set(each)) > 3


def test_duplicates_share_a_fold_and_a_result_and_are_no_evidence():
    copies = np.r_[np.arange(100), np.arange(50), np.zeros(30, dtype=int)]
    host, guest = planted(rng(), rows=100, noise=0.3)
    held_out = cross_fit(host[copies], guest[copies], rng())
    np.testing.assert_array_equal(held_out.fold, held_out.fold[copies])
    assert held_out.kept.all()
    assert held_out.retrieval > 0.95
    host, guest = rng().normal(size=(2, 100, 200))
    assert not cross_fit(host[copies], guest[copies], rng()).kept.any()
    assert not cross_fit(host[copies], shuffled(host[copies], rng()), rng()).kept.any()


def test_a_diagonal_score_is_ranked_among_the_mismatched_ones():
    scores = np.array([[9.0, 1, 2], [3, 4, 4], [5, 6, 0]])
    np.testing.assert_allclose(diagonal_rank(scores, ~np.eye(3, dtype=bool)), [1 / 7, 4 / 7, 1])


def test_shuffling_within_labels_keeps_each_row_in_its_label():
    labels, rows = np.arange(60) % 3, np.arange(60.0)[:, None]
    dealt = shuffled(rows, rng(), labels).ravel()
    assert sorted(dealt) == list(range(60))
    np.testing.assert_array_equal(dealt % 3, labels)
    assert (dealt != rows.ravel()).mean() > 0.8


def test_the_smallest_allowed_input_can_be_kept_and_less_is_refused():
    host = rng().normal(size=(25, 10))
    assert cross_fit(host, host, rng()).kept.all()
    with pytest.raises(LrhnbError, match=r"too few rows: 24.*at least 25"):
        cross_fit(host[:24], host[:24], rng())
    repeated = np.repeat(host[:10], 5, axis=0)
    with pytest.raises(LrhnbError, match="Too few distinct rows"):
        cross_fit(repeated, repeated, rng())
