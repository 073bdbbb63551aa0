import numpy as np
import pytest
import torch

from lrhnb import cache
from lrhnb.cache import cached, content_hash, fingerprint
from lrhnb.models.language_model import LanguageModel
from lrhnb.protocol.scatter import scatter, scatter_halves
from tests.tiny import tiny_model

GAMMA = np.random.default_rng(0).standard_normal((20, 3))


@pytest.fixture
def stored(monkeypatch, tmp_path):
    """Counts the values in an empty cache."""
    monkeypatch.setenv("LRHNB_CACHE", str(tmp_path / "cache"))
    return lambda: sum(not file.suffix for file in (tmp_path / "cache").glob("*/*"))


def test_different_values_have_different_keys():
    zeros = np.zeros(4)
    values = [1, 1.0, True, "1", None, "None", [1, 2], [[1], 2], ["a;", "b"], ["a", ";b"], {1: 2}]
    values += [zeros, zeros.reshape(2, 2), zeros.astype(int), torch.zeros(4), torch.zeros(4).half()]
    values += [GAMMA, GAMMA[::-1], np.random.default_rng(0), np.random.default_rng(1)]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_equal_calls_are_computed_once(stored):
    first = cached(scatter)(GAMMA)
    again = cached(scatter)(gamma=np.asfortranarray(GAMMA), weights=None)
    np.testing.assert_array_equal(again.matrix, first.matrix)
    assert stored() == 1


@pytest.mark.parametrize("source", ["implementation", "library_versions"])
def test_new_code_or_libraries_miss(stored, monkeypatch, source):
    cached(scatter)(GAMMA)
    monkeypatch.setattr(cache, source, lambda: "changed")
    cached(scatter)(GAMMA)
    assert stored() == 2


def test_a_generator_ends_alike_on_a_hit_and_a_miss(stored):
    generators = [np.random.default_rng(5) for _ in range(3)]
    for function, rng in zip(
        [scatter_halves, *[cached(scatter_halves)] * 2], generators, strict=True
    ):
        function(GAMMA, rng)
    assert len({rng.random() for rng in generators}) == 1
    assert stored() == 1


def test_what_could_change_unseen_is_refused(stored):
    with pytest.raises(TypeError, match="cannot tell"):
        cached(lambda: GAMMA)()
    with pytest.raises(TypeError, match="cannot tell"):
        cached(scatter)(object())


def test_a_models_key_follows_its_weights_and_dtype_but_not_its_folder(tmp_path):
    def key(folder, seed, dtype="auto"):
        tiny_model("gpt2", seed).save_pretrained(tmp_path / folder)
        return fingerprint(LanguageModel.open(str(tmp_path / folder), dtype=dtype))

    assert key("a", 0) == key("b", 0)
    assert len({key("a", 0), key("a", 1), key("a", 0, "bfloat16")}) == 3


def test_a_large_file_is_hashed_again_after_a_write_of_equal_size(tmp_path):
    with (tmp_path / "large").open("wb", buffering=0) as file:
        file.truncate(60_000_000)
        before = content_hash(tmp_path / "large")
        file.write(b"x")
    assert content_hash(tmp_path / "large") != before
