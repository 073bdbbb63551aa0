from contextlib import nullcontext

import accelerate
import pytest
import torch
import transformers

from lrhnb.errors import LrhnbError
from lrhnb.models.anatomy import Anatomy
from lrhnb.models.padding import pad
from tests.tiny import BLOCKS, FAMILIES, WINDOW, leftovers, tiny_contexts, tiny_model


def own_logits(model, contexts):
    return torch.stack([model(input_ids=torch.tensor([ids])).logits[0, -1] for ids in contexts])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_parts_rebuild_the_models_own_logits(family):
    model, contexts = tiny_model(family), tiny_contexts((3, 11, 1))
    anatomy, batch = Anatomy.of(model), pad(contexts)
    states = anatomy.states(batch, ["pre_norm", "layer_1"])
    logits = anatomy.logits(anatomy.normalise(batch.last(states["pre_norm"])))
    torch.testing.assert_close(logits, own_logits(model, contexts), atol=1e-4, rtol=1e-4)
    assert len(anatomy.blocks) == BLOCKS
    anatomy.check_contexts([[1] * WINDOW])
    with nullcontext() if family in ("bloom", "mamba") else pytest.raises(LrhnbError):
        anatomy.check_contexts([[1] * (WINDOW + 1)])
    offset = 1 if family in ("gemma2", "gemma3", "gemma3_multimodal") else 0
    torch.testing.assert_close(anatomy.gain(), anatomy.final_norm.weight + offset)
    assert not leftovers(model)


def test_a_site_is_the_input_of_its_block():
    model, batch = tiny_model(), pad(tiny_contexts((5,)))
    states = Anatomy.of(model).states(batch, ["layer_0", "layer_2", "post_norm"])
    expected = model(batch.ids, output_hidden_states=True).hidden_states
    for site, index in (("layer_0", 0), ("layer_2", 2), ("post_norm", -1)):
        assert torch.equal(states[site], expected[index])


def test_the_pass_stops_at_the_deepest_site():
    anatomy, ran = Anatomy.of(tiny_model()), []
    with anatomy.at("layer_3", ran.append):
        anatomy.states(pad(tiny_contexts()), ["layer_2"])
    assert not ran


def test_no_hook_survives_an_exception():
    anatomy = Anatomy.of(tiny_model())
    with pytest.raises(ZeroDivisionError), anatomy.at("layer_1", lambda hidden: 1 / 0):
        anatomy.states(pad(tiny_contexts()), ["post_norm"])
    assert not leftovers(anatomy.model)


def test_offloaded_weights_give_the_same_answers():
    contexts, resident = tiny_contexts(), Anatomy.of(tiny_model("phi"))
    offloaded = Anatomy.of(accelerate.cpu_offload(tiny_model("phi"), torch.device("cpu")))
    assert offloaded.head.weight.is_meta
    batch = pad(contexts, offloaded.device)
    hidden = batch.last(offloaded.states(batch, ["pre_norm"])["pre_norm"])
    logits = offloaded.logits(offloaded.normalise(hidden))
    torch.testing.assert_close(logits, own_logits(resident.model, contexts), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(offloaded.gain(), resident.gain())


@pytest.mark.parametrize(
    ("site", "message"),
    [("layer_4", "past the last"), ("layer_-1", "not a site"), ("block_1", "layer_0 to layer_3")],
)
def test_bad_sites_are_refused(site, message):
    with pytest.raises(LrhnbError, match=message):
        Anatomy.of(tiny_model()).module(site)


@pytest.mark.parametrize(
    ("contexts", "message"),
    [
        ([], "no contexts"),
        ([[1], []], "Context 1 is empty"),
        ([[1] * (WINDOW + 1)], f"window is {WINDOW}"),
        (["some text"], "token ids"),
        ([[10**6]], "own tokenizer"),
    ],
)
def test_bad_contexts_are_refused(contexts, message):
    with pytest.raises(LrhnbError, match=message):
        Anatomy.of(tiny_model()).check_contexts(contexts)


def test_what_cannot_be_supported_is_refused_by_name():
    shape = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    bert = transformers.BertConfig(**shape, intermediate_size=16, initializer_range=0.3)
    t5 = transformers.T5Config(vocab_size=64, d_model=16, d_ff=16, num_layers=1, num_heads=2)
    for model, message in [
        (transformers.BertForMaskedLM(bert), "BertForMaskedLM.*see later"),
        (transformers.T5ForConditionalGeneration(t5), "T5ForConditionalGeneration.*encoder"),
        (tiny_model().model, "LlamaModel.*no linear language head"),
    ]:
        with pytest.raises(LrhnbError, match=message):
            Anatomy.of(model.eval())
    with pytest.raises(LrhnbError, match="eval"):
        Anatomy.of(tiny_model().train())
    post_norm_opt = Anatomy.of(tiny_model("opt", do_layer_norm_before=False))
    with pytest.raises(LrhnbError, match="OPTForCausalLM has no final norm"):
        post_norm_opt.module("pre_norm")
