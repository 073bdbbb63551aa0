import numpy as np
import pytest
import torch

from lrhnb.errors import LrhnbError
from lrhnb.models.embeddings import embed
from lrhnb.models.language_model import LanguageModel
from lrhnb.models.placement import MAX_MEMORY, requested_room
from lrhnb.report.pair import differentiate, pool
from tests.tiny import tiny_contexts, tiny_model, tiny_tokenizer

TEXTS = ["the king and the queen walk", "the cats walked and walked", "the queen and the cats"]


@pytest.fixture(scope="module", params=["llama", "gemma2"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    tiny_model(request.param).bfloat16().save_pretrained(folder, max_shard_size="30KB")
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


def readings(model):
    gradients = differentiate(model, TEXTS, "layer_1", 50, np.random.default_rng(0))
    assert all(weight.grad is None for weight in model.network.parameters())
    return [embed(model, tiny_contexts()).values, pool(model, TEXTS).means, gradients.values]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)


def test_weights_left_on_the_disk_give_the_same_numbers(folder, monkeypatch):
    whole = readings(LanguageModel.open(folder, "cpu"))
    monkeypatch.setenv(MAX_MEMORY, "cpu=130KB")
    offloaded = LanguageModel.open(folder, "cpu")
    assert set(offloaded.network.hf_device_map.values()) == {"cpu", "disk"}
    assert_same(readings(offloaded), whole)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("caps", ["", "0=130KB"])
def test_a_gpu_gives_the_numbers_of_a_cpu(folder, monkeypatch, caps):
    on_cpu = readings(LanguageModel.open(folder, "cpu"))
    monkeypatch.setenv(MAX_MEMORY, caps)
    assert_same(readings(LanguageModel.open(folder, "cuda:0", "float32")), on_cpu)


def test_caps_are_read_or_refused(monkeypatch):
    monkeypatch.setenv(MAX_MEMORY, "0=1.5GB, cpu=200MB")
    assert requested_room() == {0: 1_500_000_000, "cpu": 200_000_000}
    monkeypatch.setenv(MAX_MEMORY, "plenty")
    with pytest.raises(LrhnbError, match="Write it as"):
        requested_room()
