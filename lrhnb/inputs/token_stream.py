"""A corpus tokenised once, kept on disk and read back a block at a time."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from lrhnb.arrays import Ints
from lrhnb.cache import cached_file, fingerprint
from lrhnb.inputs.corpus import Corpus
from lrhnb.models.language_model import LanguageModel
from lrhnb.progress import track

#: Follows the last token of each document.
END = -1
_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")
_PIECE_CHARACTERS = 16_000
_BATCH_CHARACTERS = 100_000
_BLOCK_TOKENS = 500_000

Item = TypeVar("Item", bound=Sized)


@dataclass(frozen=True)
class TokenStream:
    """The token ids of a corpus, without special tokens."""

    fingerprint: str
    vocabulary: int
    path: Path = field(compare=False)

    def blocks(self) -> Iterator[Ints]:
        """Runs of whole documents, each document followed by `END`."""
        with self.path.open("rb") as file:
            while file.peek(1):
                yield np.load(file)

    def documents(self) -> Iterator[Ints]:
        """Each document's tokens."""
        for block in self.blocks():
            for document in np.split(block, np.flatnonzero(block == END) + 1)[:-1]:
                yield document[:-1]

    def counts(self, first: int | None = None) -> Ints:
        """How often each token occurs, in the whole corpus or in its `first` tokens."""
        counts = np.zeros(self.vocabulary, dtype=np.int64)
        for block in self.blocks():
            tokens = block[block != END][: None if first is None else first - counts.sum()]
            counts += np.bincount(tokens, minlength=self.vocabulary)
            if counts.sum() == first:
                break
        return counts


def tokenize(corpus: Corpus, model: LanguageModel) -> TokenStream:
    """Tokenise on all cores. Models that have the same tokenizer share the stored result.

    The tokenizer lets go of Python's lock, so while one thread reads or stores, the others encode.
    Only a few batches for each core are read ahead, which bounds the memory.
    """
    backend = model.tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()

    def write(path: Path) -> None:
        batches = _batches(corpus.documents(), _BATCH_CHARACTERS)
        threads = Parallel(-1, backend="threading", batch_size=1, return_as="generator")
        encoded = threads(delayed(_encode)(backend, batch) for batch in batches)
        with path.open("wb") as file:
            for block in _batches(track(encoded, "Tokenising the corpus"), _BLOCK_TOKENS):
                np.save(file, np.concatenate(block))

    key = fingerprint(("tokens", corpus, backend.to_str()))
    return TokenStream(key, len(model.tokenizer), cached_file(key, write))


def _encode(backend: Any, documents: Sequence[str]) -> Ints:
    cut = [list(_pieces(backend, document)) for document in documents]
    pieces = [piece for each in cut for piece in each]
    encodings = iter(backend.encode_batch_fast(pieces, add_special_tokens=False))
    ids = array("i")
    for each in cut:
        for encoding in islice(encodings, len(each)):
            ids.fromlist(encoding.ids)
        ids.append(END)
    return np.asarray(ids)


def _pieces(backend: Any, document: str) -> Iterator[str]:
    """Cut a long document between words, as long as the tokenizer shows that no token changes.

    A tokenizer needs hundreds of bytes for each character of a text, and each thread keeps them.
    """
    start = 0
    while gap := _BETWEEN_WORDS.search(document, start + _PIECE_CHARACTERS):
        at = gap.start()
        sides = document[max(start, at - 40) : at], document[at : at + 40]
        left, right, joined = (
            backend.encode(text, add_special_tokens=False).ids for text in (*sides, "".join(sides))
        )
        if left + right != joined:
            break
        yield document[start:at]
        start = at
    yield document[start:]


def _batches(items: Iterable[Item], length: int) -> Iterator[list[Item]]:
    """Consecutive items, grouped so that each group but the last has at least this total length."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item)
        if size >= length:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
