"""Tiny pairs of models whose tokenizers merge differently, and navigators fitted to them."""

from functools import cache

import numpy as np
import torch

from lrhnb.navigator.fitting import Search, fit_navigator
from lrhnb.navigator.model_pair import ModelPair
from tests.tiny import tiny_model, tiny_tokenizer

WORDS = ["the", "king", "and", "queen", "walk", "walked", "walking", "cats", "catalogue"]
WORDS += ["café", "日本", "12", "there"]
#: The guest has whole words where the host has pieces, so it must merge anew as text arrives.
HOST_WORDS, GUEST_WORDS = "the king an que wal cat ed in", "the queen walked walking catalogue café"
TEXT = "the queen walked the catalogue café 日本 and walking cats"


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, 7)) for _ in range(count)]


@cache
def tiny_pair(host="gpt2", guest="llama"):
    tokenizers = tiny_tokenizer([HOST_WORDS]), tiny_tokenizer([GUEST_WORDS])
    tokenizers[0].pad_token = "<end>"
    models = tiny_model(host), tiny_model(guest, seed=1, hidden_size=48)
    return ModelPair.of(models[0], tokenizers[0], models[1], tokenizers[1])


@cache
def tiny_navigator(host="gpt2", guest="llama", site="layer_2"):
    search = Search([site], ["layer_3"], ["shared"], [0.5], rate=0.5, dimension=8, anchors=40)
    texts = sentences(4, seed=0), sentences(2, seed=1)
    return fit_navigator(tiny_pair(host, guest), *texts, np.random.default_rng(0), search).navigator


def ids_of(pair, text):
    return torch.tensor([pair.host.encode(text)])
