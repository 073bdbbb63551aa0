import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from lrhnb.models.tokens import continues_word, leading_tokens, word_tokens
from tests.tiny import tiny_tokenizer

PIECES = ["<unk>", "<s>", "</s>", "▁", "▁the", "▁king", "▁King", "king", "s", "."]


@pytest.fixture
def sentencepiece():
    """Like LLaMA's, it marks word starts and adds a BOS. It adds an EOS too."""
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=0))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = [("<s>", 1), ("</s>", 2)]
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=special)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )


def test_words_are_tokenised_after_a_space(sentencepiece):
    words = ["king", "King", "kings", "zzz", "the king"]
    assert word_tokens(sentencepiece, words) == [5, 6, None, None, None]
    tokenizer = tiny_tokenizer()
    assert word_tokens(tokenizer, ["king"]) == [tokenizer.convert_tokens_to_ids("Ġking")]


def test_an_unknown_word_is_not_a_token():
    backend = Tokenizer(models.WordLevel({"<unk>": 0, "the": 1, "king": 2}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")
    assert word_tokens(tokenizer, ["king", "queen"]) == [2, None]


def test_leading_tokens(sentencepiece):
    assert leading_tokens(sentencepiece) == [1]
    assert leading_tokens(tiny_tokenizer()) == []


def test_pieces_that_continue_a_word(sentencepiece):
    flags = continues_word(sentencepiece)
    assert [piece for piece, flag in zip(PIECES, flags, strict=True) if flag] == ["king", "s"]
