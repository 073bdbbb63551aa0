"""How words and texts become tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrhnb.arrays import Bools

# SentencePiece treats the start of a text specially, so words are tokenised after this one.
_ANCHOR = "the"


def encode(tokenizer: Any, texts: Sequence[str], special_tokens: bool = False) -> list[list[int]]:
    """The token ids of each text, never truncated or padded."""
    if not texts:
        return []
    return tokenizer(
        list(texts), add_special_tokens=special_tokens, return_attention_mask=False, verbose=False
    )["input_ids"]


def word_tokens(tokenizer: Any, words: Sequence[str]) -> list[int | None]:
    """Each word's token in mid-sentence, after a space, or None if it is not one known token."""
    anchor, *encoded = encode(tokenizer, [_ANCHOR, *(f"{_ANCHOR} {word}" for word in words)])
    special = set(tokenizer.all_special_ids)
    return [ids[-1] if ids[:-1] == anchor and ids[-1] not in special else None for ids in encoded]


def leading_tokens(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before every text: a BOS token, or nothing."""
    [bare], [dressed] = encode(tokenizer, [_ANCHOR]), encode(tokenizer, [_ANCHOR], True)
    starts = range(len(dressed) - len(bare) + 1)
    return dressed[: max(start for start in starts if dressed[start:][: len(bare)] == bare)]


def continues_word(tokenizer: Any) -> Bools:
    """For each token id, whether it extends the word before it. Shape (vocabulary,)."""
    [anchor] = encode(tokenizer, [_ANCHOR])
    backend = tokenizer.backend_tokenizer
    skip = len(backend.decode(anchor))
    texts = backend.decode_batch([[*anchor, token] for token in range(len(tokenizer))])
    # Part of a multi-byte letter decodes to the replacement character.
    return np.array([text[skip:][:1].isalnum() or text[skip:][:1] == "\ufffd" for text in texts])
