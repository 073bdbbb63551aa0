"""Contexts whose next word is known to be a concept's base or its target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrhnb.arrays import Ints
from lrhnb.inputs.concepts import WordPairs
from lrhnb.inputs.contexts import ConceptContexts, sample_prefixes
from lrhnb.inputs.paired_contexts import PairedContexts
from lrhnb.inputs.token_stream import TokenStream
from lrhnb.models.language_model import LanguageModel
from lrhnb.models.tokens import continues_word, encode, leading_tokens


@dataclass(frozen=True)
class LabelledContexts:
    """As many base contexts as target ones, base first, as token ids ready for the model."""

    tokens: list[list[int]]
    next_tokens: Ints | None  #: the word that follows each, where it is known

    @property
    def per_side(self) -> int:
        return len(self.tokens) // 2


def from_corpus(
    model: LanguageModel,
    word_pairs: WordPairs,
    stream: TokenStream,
    per_side: tuple[int, int],
    length: int,
    rng: np.random.Generator,
    excluding: Sequence[ConceptContexts] | None = None,
) -> list[LabelledContexts]:
    """For each concept, distinct prefixes of its base words and of its target words.

    `per_side` is the least and the most of each. A concept with fewer than the least gets none.
    A word that is listed on both sides labels nothing. No concept gets a prefix that is among
    its own in `excluding`.
    """
    (least, most), lead = per_side, leading_tokens(model.tokenizer)
    taken = [each.tokens for each in excluding] if excluding else [[]] * len(word_pairs.names)
    groups = [
        np.setdiff1d(pairs[:, s], pairs[:, 1 - s]) for pairs in word_pairs.tokens for s in (0, 1)
    ]
    # Twice what is needed leaves room for repeated passages.
    count = 2 * most + max(map(len, taken))
    drawn = sample_prefixes(stream, groups, continues_word(model.tokenizer), count, length, rng)
    labelled = []
    for swept, base, target in zip(taken, drawn[::2], drawn[1::2], strict=True):
        seen, sides = set(map(tuple, swept)), []
        for prefixes in (base, target):
            places = zip(prefixes.tokens.tolist(), prefixes.next_tokens, strict=True)
            fresh = {(*lead, *ids): word for ids, word in places if (*lead, *ids) not in seen}
            seen |= fresh.keys()
            sides.append(list(fresh.items()))
        size = min(most, *map(len, sides))
        chosen = [place for side in sides for place in side[:size]] if size >= least else []
        words = np.array([word for _, word in chosen], dtype=int)
        labelled.append(LabelledContexts([list(ids) for ids, _ in chosen], words))
    return labelled


def from_paired(
    model: LanguageModel,
    names: Sequence[str],
    paired: PairedContexts,
    per_side: tuple[int, int],
    length: int,
    rng: np.random.Generator,
) -> list[LabelledContexts]:
    """As `from_corpus`, from the last `length` tokens of paired contexts, where there are any."""
    (least, most), lead = per_side, leading_tokens(model.tokenizer)
    labelled = []
    for name in names:
        sides = [sorted(set(side)) for side in paired.of(name) or ([], [])]
        size = min(most, *map(len, sides))
        texts = [side[index] for side in sides for index in rng.permutation(len(side))[:size]]
        encoded = encode(model.tokenizer, texts if size >= least else [])
        labelled.append(LabelledContexts([lead + ids[-length:] for ids in encoded], None))
    return labelled
