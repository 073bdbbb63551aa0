import copy
from threading import Thread

import numpy as np
import pytest
import torch
import transformers

from lrhnb.errors import LrhnbError
from lrhnb.navigator.fitting import Search, fit_navigator
from lrhnb.navigator.model_pair import ModelPair
from tests.navigator.worlds import TEXT, ids_of, sentences, tiny_navigator, tiny_pair
from tests.tiny import WINDOW, leftovers, tiny_model

GREEDY = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False}
LOGITS = {"return_dict_in_generate": True, "output_logits": True}


def close(found, expected):
    torch.testing.assert_close(found, expected, atol=5e-4, rtol=5e-4)


def world(host="gpt2", guest="llama", site="layer_2"):
    pair = tiny_pair(host, guest)
    return pair, tiny_navigator(host, guest, site), pair.host.model.network


def test_the_edit_is_the_formula_with_the_guest_run_afresh_on_each_prefix():
    pair, navigator, host = world()
    ids, maps = ids_of(pair, TEXT), navigator.reflector.alignment
    guest, tokenizer = copy.deepcopy(pair.guest.model.network), pair.guest.model.tokenizer

    def by_hand(_, args):
        hidden = args[0].clone()
        for t in range(1, ids.shape[1]):
            text = pair.host.model.tokenizer.decode(ids[0, : t + 1])
            own = tokenizer(text, return_tensors="pt").input_ids
            if own.shape[1] > 1 and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                state = guest(own, output_hidden_states=True).hidden_states[3][:, -1]
                gap = maps.guest.transform(state) - maps.host.transform(hidden[:, t])
                hidden[:, t] += 0.3 * torch.tensor(gap @ maps.host.backward)
        return hidden, *args[1:]

    with host.transformer.h[2].register_forward_pre_hook(by_hand):
        expected = host(ids).logits
    with navigator.using("always", alpha=0.7).reflecting(pair):
        close(host(ids).logits, expected)
    assert (host(ids).logits - expected).abs().max() > 0.05


@pytest.mark.parametrize(
    ("host", "guest", "site", "trigger"),
    [
        *[("gpt2", "llama", "layer_2", t) for t in ("curvature", "entropy", "always", "random")],
        ("gpt2", "llama", "pre_norm", "entropy"),
        ("gpt2", "llama", "post_norm", "entropy"),
        ("mixtral", "mamba", "layer_2", "random"),
        ("mamba", "mixtral", "layer_2", "entropy"),
        ("gemma4", "mistral", "layer_2", "entropy"),
        ("lfm2", "bloom", "layer_2", "always"),
    ],
)
def test_steps_equal_one_forced_pass_which_never_looks_ahead(host, guest, site, trigger):
    pair, navigator, model = world(host, guest, site)
    ids, cut = ids_of(pair, TEXT), 3

    def follow_the_text(_, so_far):
        return [int(ids[0, len(so_far)])]

    with navigator.using(trigger).reflecting(pair) as reflection:
        forced = model(ids[:, :-1]).logits[0]
        (whole,) = reflection.traces()
        options = {"max_length": ids.shape[1], "prefix_allowed_tokens_fn": follow_the_text}
        stepped = model.generate(ids[:, :cut], do_sample=False, **options, **LOGITS).logits
        (trace,) = reflection.traces()
    close(torch.cat(stepped), forced[cut - 1 :])
    assert trace.tokens == whole.tokens
    assert trace.redirected[cut:].tolist() == whole.redirected[cut:].tolist()
    np.testing.assert_allclose(trace.curvature[cut:], whole.curvature[cut:], atol=1e-3)
    assert 0 < whole.redirected.sum() <= np.isfinite(whole.curvature).sum() - (trigger != "always")
    assert not whole.redirected[0]
    assert (forced - model(ids[:, :-1]).logits[0]).abs().max() > 0.01
    assert not leftovers(model) + leftovers(pair.guest.model.network)


@pytest.mark.parametrize("site", ["layer_2", "pre_norm"])
@pytest.mark.parametrize("trigger", ["entropy", "random"])
@pytest.mark.parametrize("idle", [{"alpha": 1}, {"rate": 0}])
def test_an_idle_navigator_gives_exactly_the_hosts_samples(site, trigger, idle):
    pair, navigator, host = world(site=site)

    def sample():
        torch.manual_seed(0)
        return host.generate(ids_of(pair, "the queen"), **GREEDY | {"do_sample": True}, **LOGITS)

    expected = sample()
    with navigator.using(trigger, **idle).reflecting(pair):
        found = sample()
    assert torch.equal(found.sequences, expected.sequences)
    assert torch.equal(torch.stack(found.logits), torch.stack(expected.logits))


@pytest.mark.parametrize("models", [("gpt2", "llama"), ("mixtral", "mamba")])
def test_a_padded_batch_equals_its_rows(models):
    pair, navigator, host = world(*models)
    prompts, tokenizer = ["the queen walk", "cats", "café 日本"], pair.host.model.tokenizer
    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    with navigator.using("random").reflecting(pair) as reflection:
        together = torch.stack(host.generate(**batch, **GREEDY, **LOGITS).logits, dim=1)
        traces = reflection.traces()
        for row, prompt in enumerate(prompts):
            alone = host.generate(ids_of(pair, prompt), **GREEDY, **LOGITS).logits
            close(together[row], torch.cat(alone))
            assert "".join(traces[row].tokens).startswith(prompt)


@pytest.mark.parametrize("options", [{"num_beams": 3}, {"prompt_lookup_num_tokens": 3}])
def test_the_guest_follows_a_cache_that_is_reordered_or_cropped(options):
    pair, navigator, host = world()
    ids = ids_of(pair, "the king and the king and the")
    with navigator.using("always").reflecting(pair):
        found = host.generate(ids, **GREEDY, **options)
        beams = options.get("num_beams", 1)
        expected = host.generate(ids, **GREEDY, num_beams=beams, use_cache=False)
    assert torch.equal(found, expected)


@pytest.mark.parametrize("site", ["layer_2", "post_norm"])
def test_chosen_logits_are_those_of_the_whole_pass(site):
    pair, navigator, host = world(site=site)
    ids, chosen = ids_of(pair, TEXT), torch.tensor([2, 5])
    with navigator.using("always").reflecting(pair):
        close(host(ids, logits_to_keep=chosen).logits, host(ids).logits[:, chosen])


def test_a_chat_streams_from_another_thread():
    pair, navigator, host = world()
    tokenizer = pair.host.model.tokenizer
    template = "{% for m in messages %}<end>{{ m.role }}\n{{ m.content }}<end>{% endfor %}"
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": "the café"}], chat_template=template, return_tensors="pt"
    )
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=60)
    with navigator.using("always").reflecting(pair) as reflection:
        expected = tokenizer.decode(host.generate(**chat, **GREEDY)[0])
        thread = Thread(target=host.generate, kwargs={**chat, **GREEDY, "streamer": streamer})
        thread.start()
        assert "".join(streamer) == expected
        thread.join()
    assert "".join(reflection.traces()[0].tokens).startswith("user\nthe café")


def test_both_models_keep_their_caches_even_through_a_copy():
    pair, navigator, host = world()
    ids, seen = ids_of(pair, "the king the the the"), []
    with navigator.using("always").reflecting(pair):
        expected = host(ids).logits[:, -1]
        cache = host(ids[:, :-1], use_cache=True).cache
        block = pair.guest.anatomy.blocks[0]
        with block.register_forward_pre_hook(lambda _, args: seen.append(args[0].shape[1])):
            for each in (copy.deepcopy(cache), cache):
                close(host(ids[:, -1:], cache=each).logits[:, -1], expected)
    assert seen == [1, 1]


def test_a_model_can_be_its_own_guest():
    member = tiny_pair().host.model
    host = member.network
    pair = ModelPair.of(host, member.tokenizer, host, member.tokenizer)
    search = Search(["layer_2"], ["layer_2"], ["shared"], [0.0], "always", dimension=8, anchors=40)
    fit = fit_navigator(pair, sentences(4, 0), sentences(2, 1), np.random.default_rng(0), search)
    expected = host(ids := ids_of(pair, TEXT)).logits
    with fit.navigator.reflecting(pair) as reflection:
        close(host(ids).logits, expected)
    assert reflection.traces()[0].redirected.any()


def test_calls_that_cannot_be_reflected_are_refused_and_the_host_is_restored():
    pair, navigator, host = world()
    ids = ids_of(pair, "the queen")
    foreign = host(ids, use_cache=True).cache
    refusals = {
        "the host, .* window": lambda: host(torch.ones(1, WINDOW + 1, dtype=int)),
        "the guest, .* window": lambda: host(ids_of(pair, " king" * 60)),
        "filled outside": lambda: host(ids, cache=foreign),
        "Pass input_ids": lambda: host(inputs_embeds=torch.zeros(1, 2, 32)),
        "dynamic cache": lambda: host(ids, attention_mask=torch.zeros(1, 1, 2, 2)),
        "call the host itself": lambda: host.transformer(ids),
        "already being reflected": lambda: navigator.reflecting(pair).__enter__(),
    }
    for message, call in refusals.items():
        with pytest.raises(LrhnbError, match=message), navigator.reflecting(pair):
            call()
        assert not leftovers(host)


def test_half_precision_models_pass_for_the_fitted_ones():
    pair, navigator, _ = world()
    host = tiny_model("gpt2").bfloat16()
    guest = copy.deepcopy(pair.guest.model.network).bfloat16()
    halved = ModelPair.of(host, pair.host.model.tokenizer, guest, pair.guest.model.tokenizer)
    ids = ids_of(pair, TEXT)
    with navigator.using("always").reflecting(pair):
        expected = pair.host.model.network(ids).logits
    with navigator.using("always").reflecting(halved):
        found = host(ids).logits
    assert (found - expected).norm() < 0.3 * (host(ids).logits - expected).norm()
