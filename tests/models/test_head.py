import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from lrhnb.errors import LrhnbError
from lrhnb.models.head import head_tensor, read_head
from lrhnb.models.language_model import LanguageModel
from tests.tiny import FAMILIES, VOCABULARY, tiny_model, tiny_tokenizer

TOKENIZER = tiny_tokenizer()


def saved(folder, network, **options):
    network.save_pretrained(folder, **options)
    TOKENIZER.save_pretrained(folder)
    return LanguageModel.open(str(folder))


def rewrite(folder, change):
    tensors = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("family", FAMILIES)
def test_the_head_is_the_models_own_without_its_padding(tmp_path, family):
    network = tiny_model(family)
    model = saved(tmp_path, network)
    head, layer, size = read_head(model), network.get_output_embeddings(), len(model.tokenizer)
    assert size < VOCABULARY
    np.testing.assert_array_equal(head.unembedding, layer.weight[:size])
    np.testing.assert_array_equal(head.bias, 0 if layer.bias is None else layer.bias[:size])


def test_only_the_heads_shard_is_needed_and_bfloat16_stays_narrow(tmp_path):
    network = tiny_model("llama", tie_word_embeddings=False).bfloat16()
    _, needed = head_tensor(saved(tmp_path, network, max_shard_size="25KB"))
    others = [shard for shard in tmp_path.glob("*.safetensors") if shard.name != needed]
    assert others
    for shard in others:
        shard.unlink()
    gamma = read_head(LanguageModel.open(str(tmp_path))).unembedding
    assert gamma.itemsize == 2
    np.testing.assert_array_equal(
        gamma.astype(float), network.lm_head.weight[: len(gamma)].double()
    )


def test_a_missing_untied_head_is_refused(tmp_path):
    model = saved(tmp_path, tiny_model("llama", tie_word_embeddings=False))
    rewrite(tmp_path, lambda tensors: tensors.pop("lm_head.weight"))
    with pytest.raises(LrhnbError, match="no language head"):
        read_head(model)
    with pytest.raises(LrhnbError, match=r"lm_head\.weight"):
        _ = model.network


@pytest.mark.parametrize("architecture", ["GPT2Model", "GPT2ForSequenceClassification"])
def test_a_tied_embedding_is_no_head_in_a_model_that_has_none(tmp_path, architecture):
    saved(tmp_path, tiny_model("gpt2"))
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"architectures": [architecture]}))
    with pytest.raises(LrhnbError, match="no causal language head"):
        LanguageModel.open(str(tmp_path))


@pytest.mark.parametrize(
    ("tensor", "use"),
    [("transformer.wte.weight", read_head), ("transformer.ln_f.bias", LanguageModel.check_weights)],
)
def test_nan_weights_are_refused_by_name(tmp_path, tensor, use):
    saved(tmp_path, tiny_model("gpt2"))
    rewrite(tmp_path, lambda tensors: tensors[tensor][5:6].fill_(torch.nan))
    with pytest.raises(LrhnbError, match=f"{tensor}.*NaN"):
        use(LanguageModel.open(str(tmp_path)))
