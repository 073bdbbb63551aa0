"""A corpus tokenised once, kept on disk and read back a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lrhnb.arrays import Ints
from lrhnb.cache import cached_file, fingerprint
from lrhnb.inputs.corpus import Corpus
from lrhnb.models.language_model import LanguageModel
from lrhnb.progress import track

#: Follows the last token of each document.
END = -1
_BLOCK_CHARACTERS = 2_000_000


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
    """Tokenise on all cores. Models that have the same tokenizer share the stored result."""
    backend = model.tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()

    def write(path: Path) -> None:
        with path.open("wb") as file:
            for batch in _batches(track(corpus.documents(), "Tokenising the corpus")):
                np.save(file, _encode(backend, batch))

    key = fingerprint(("tokens", corpus, backend.to_str()))
    return TokenStream(key, len(model.tokenizer), cached_file(key, write))


def _encode(backend: Any, documents: Sequence[str]) -> Ints:
    encodings = backend.encode_batch_fast(documents, add_special_tokens=False)
    return np.concatenate([np.array([*each.ids, END], dtype=np.int32) for each in encodings])


def _batches(documents: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document)
        if size >= _BLOCK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
