"""Concepts as lists of counterfactual word pairs, and the pairs that a tokenizer keeps."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lrhnb.arrays import Ints
from lrhnb.cache import fingerprint
from lrhnb.errors import LrhnbError
from lrhnb.files import visible_files
from lrhnb.inputs import respondent
from lrhnb.inputs.reading import Row, read_rows
from lrhnb.models.tokens import word_tokens

BUNDLED = Path(__file__).parent / "data" / "concepts"
SUFFIXES = (".txt", ".tsv", ".csv")
MAX_CONCEPTS = 200

# A first row is a header if both its cells are among these. `male, female` and `small, big` name
# concepts too, but they are sound pairs.
_LABELS = {
    *("base", "target", "source", "word", "word0", "word1", "word2", "worda", "wordb", "baseword"),
    *("targetword", "singular", "present", "past", "masculine", "feminine", "adjective"),
    *(
        side.casefold().replace(" ", "")
        for name in respondent.TABLE_2
        for side in name.split(" - ")
    ),
} - {"male", "female", "small", "big"}


@dataclass(frozen=True)
class Concepts:
    """Each concept's (base, target) words: the respondent's in their order, then others."""

    pairs: dict[str, list[tuple[str, str]]]

    @classmethod
    def read(cls, source: str = "bundled") -> "Concepts":
        """Read `bundled`, `respondent`, or a folder with one file of pairs for each concept."""
        if source == "respondent":
            folder = respondent.download("word_pairs")
        else:
            folder = BUNDLED if source == "bundled" else Path(source).expanduser()
        files = _concept_files(folder)
        known = [name for name in respondent.TABLE_2 if name in files]
        return cls(
            {name: read_pairs(files[name]) for name in [*known, *sorted(files.keys() - known)]}
        )

    @property
    def sha256(self) -> str:
        """A hash of the names and words, whatever way the files were saved."""
        return fingerprint(self.pairs)

    @property
    def are_the_respondents(self) -> bool:
        return self.sha256 == respondent.CONCEPTS_SHA256


@dataclass(frozen=True)
class WordPairs:
    """The measurable concepts. `tokens[w]` holds concept w's (base, target) ids: (pairs, 2)."""

    names: list[str]
    tokens: list[Ints]
    words: list[list[tuple[str, str]]]  #: the same pairs as text
    counts: dict[str, tuple[int, int]]  #: pairs given and kept, of unmeasurable concepts too

    @property
    def unmeasurable(self) -> list[str]:
        return [name for name in self.counts if name not in self.names]

    def table(self) -> pd.DataFrame:
        """One row for each concept that was given."""
        rows = [(name, *counts, name in self.names) for name, counts in self.counts.items()]
        return pd.DataFrame(rows, columns=["concept", "pairs_given", "pairs_kept", "measured"])


def keep_pairs(concepts: Concepts, tokenizer: Any, vocabulary: int, at_least: int = 3) -> WordPairs:
    """Keep a pair if each word is one token with an id below `vocabulary`, and the two differ."""
    words = sorted({word for pairs in concepts.pairs.values() for pair in pairs for word in pair})
    token = {
        word: each
        for word, each in zip(words, word_tokens(tokenizer, words), strict=True)
        if each is not None and each < vocabulary
    }
    kept = {
        name: [(a, b) for a, b in pairs if a in token and b in token and token[a] != token[b]]
        for name, pairs in concepts.pairs.items()
    }
    names = [name for name, pairs in kept.items() if len(pairs) >= at_least]
    if len(names) < 2:
        raise LrhnbError(
            f"Only {len(names)} of the {len(kept)} concepts can be measured, and two are needed. "
            f"A concept needs {at_least} pairs in which each word is one token: add common words."
        )
    return WordPairs(
        names,
        [np.array([(token[a], token[b]) for a, b in kept[name]]) for name in names],
        [kept[name] for name in names],
        {name: (len(concepts.pairs[name]), len(kept[name])) for name in kept},
    )


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """One pair a line, below an optional header, which may have a title above it."""
    rows = read_rows(path)
    first = next((index for index, row in enumerate(rows) if len(row.cells) > 1), None)
    if first is not None and _is_header(rows[first], path):
        rows = rows[first + 1 :]
    for row in rows:
        if len(row.cells) != 2 or not all(row.cells) or "\n" in "".join(row.cells):
            raise LrhnbError(
                f"'{path.name}', line {row.line}: expected two words with a tab, comma or "
                f"semicolon between them, but found {list(row.cells)!s:.80}. "
                "A title needs the header `base, target` below it."
            )
    return [(row.cells[0], row.cells[1]) for row in rows]


def _is_header(row: Row, path: Path) -> bool:
    labels = {cell.casefold().replace(" ", "").replace("_", "") for cell in row.cells}
    if list(map(str.casefold, row.cells)) == ["target", "base"]:
        raise LrhnbError(
            f"'{path.name}', line {row.line}: `base` must come first. Swap the columns."
        )
    return len(row.cells) == len(labels) == 2 and labels <= _LABELS


def _concept_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise LrhnbError(
            f"There is no folder of concepts '{folder}'. Give `bundled`, `respondent`, or a "
            "folder with one file of word pairs for each concept."
        )
    files: dict[str, Path] = {}
    for file in (file for file in visible_files(folder) if file.parent == folder):
        name = unicodedata.normalize("NFC", file.stem).strip().removeprefix("[").removesuffix("]")
        if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise LrhnbError(f"'{file.name}' is a spreadsheet. Save it as CSV, and move it away.")
        if file.suffix.lower() not in SUFFIXES or name.upper() in ("README", "LICENSE"):
            continue
        if name in files:
            raise LrhnbError(f"'{files[name].name}' and '{file.name}' are one concept. Remove one.")
        files[name] = file
    if not 2 <= len(files) <= MAX_CONCEPTS:
        raise LrhnbError(
            f"'{folder.name}' has {len(files)} .txt, .tsv or .csv files of word pairs. "
            f"It needs from 2 to {MAX_CONCEPTS}, one for each concept."
        )
    return files
