import json

import pytest
import torch
from typer.testing import CliRunner

from lrhnb.cli import app
from lrhnb.errors import LrhnbError
from lrhnb.navigator.completion import Decoding, complete
from tests.navigator.worlds import WORDS, ids_of, tiny_navigator, tiny_pair


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, pair = tmp_path_factory.mktemp("my models"), tiny_pair()
    for member in (pair.host, pair.guest):
        member.model.network.save_pretrained(folder / member.role)
        member.model.tokenizer.save_pretrained(folder / member.role)
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}"
    (folder / "host" / "chat_template.jinja").write_text(template)
    tiny_navigator().save(folder / "navigator.npz")
    return folder


def run(folder, rows, *options, host="host", guest=None):
    (path := folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = ["generate", path, "--model", folder / host, "--max-new-tokens", 5, *options]
    if guest:
        arguments += ["--partner", folder / guest, "--navigator", folder / "navigator.npz"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


def greedy(prompt):
    pair = tiny_pair()
    ids = pair.host.model.tokenizer(prompt, return_tensors="pt").input_ids
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": 5, "do_sample": False}
    new = pair.host.model.network.generate(ids, **options)[0, len(ids[0]) :]
    return pair.host.model.tokenizer.decode(new, skip_special_tokens=True)


def test_completions_are_the_hosts_in_order_with_the_users_fields(folder):
    chat = [{"role": "user", "content": "cats"}]
    rows = [{"id": 7, "prompt": "walk"}, {"prompt": "café<end>queen"}, {"messages": chat}]
    found = run(folder, rows)
    expected = map(greedy, ["walk", "café<end>queen", "user: cats"])
    assert [row["completion"] for row in found] == list(expected)
    assert (found[0]["id"], found[0]["reflection"], found[0]["finish"]) == (7, None, "length")


def test_reflected_completions_are_those_of_the_context_manager(folder):
    options = ["--trigger", "always", "--alpha", 0, "--chat", "--out", folder / "out.jsonl"]
    run(folder, [{"prompt": "the queen"}], *options, guest="guest")
    found = json.loads((folder / "out.jsonl").read_text())
    with tiny_navigator().using("always", alpha=0).reflecting(tiny_pair()) as reflection:
        assert found["completion"] == greedy("user: the queen")
    assert found["redirected"] == reflection.traces()[0].redirected[-5:].sum() > 0


def test_samples_differ_and_follow_the_seed(folder):
    options = ["--samples", 3, "--temperature", 1]
    first, again = (run(folder, [{"prompt": "walk"}], *options) for _ in range(2))
    assert first == again
    assert len({row["completion"] for row in first}) == 3


def test_a_checkpoints_own_penalties_do_not_reach_greedy_decoding(monkeypatch):
    pair, prompt = tiny_pair(), " ".join(WORDS)
    expected = complete(pair, [prompt], None, Decoding(5))
    monkeypatch.setattr(pair.host.model.network.generation_config, "repetition_penalty", 0.01)
    assert greedy(prompt) != expected[0].text
    assert complete(pair, [prompt], None, Decoding(5)) == expected


def test_a_completion_ends_at_its_end_token_while_the_batch_goes_on(monkeypatch):
    pair, prompts = tiny_pair(), ["walk", "the café queen"]
    host = pair.host.model.network
    end = int(torch.argmax(host(ids_of(pair, prompts[0])).logits[0, -1]))
    monkeypatch.setattr(host.generation_config, "eos_token_id", end)
    first, second = complete(pair, prompts, tiny_navigator().using(alpha=1), Decoding(5))
    assert (first.text, first.tokens, first.stopped) == ("", 1, True)
    assert "".join(first.trace.tokens) == prompts[0]
    assert second.tokens > 1


@pytest.mark.parametrize(
    ("row", "options", "models", "message"),
    [
        ({"prompt": "x" * 125}, [], {}, "Prompt 2: .* window"),
        ({"prompt": " king" * 60}, [], {"guest": "guest"}, "Prompt 2: For the guest"),
        ({"prompt": "a"}, [], {"guest": "host"}, "fitted with"),
        ({"prompt": "a"}, ["--chat"], {"host": "guest"}, "no chat template"),
        ({"prompt": "a"}, ["--alpha", 0.5], {}, "need a --navigator"),
        ({"prompt": "a"}, ["--top-p", 0], {}, "top-p"),
        ({"text": "a"}, [], {}, "line 2"),
        ({"prompt": "\ud800"}, [], {}, "line 2"),
        ({"messages": ["a"]}, [], {}, "line 2"),
    ],
)
def test_bad_input_is_refused(folder, row, options, models, message):
    with pytest.raises(LrhnbError, match=message):
        run(folder, [{"prompt": "walk"}, row], *options, **models)
