"""Concepts as lists of counterfactual word pairs, and the pairs that a tokenizer keeps."""

import unicodedata
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lrhnb.arrays import Ints
from lrhnb.cache import fingerprint
from lrhnb.errors import LrhnbError
from lrhnb.inputs import respondent
from lrhnb.inputs.reading import SPREADSHEETS, data_files
from lrhnb.inputs.tables import MAX_ROWS, named_rows, unnamed_rows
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
    """Two words a line, or the columns `base` and `target`. A header may have a title above it."""
    if named := named_rows(path, lambda names: names >= {"base", "target"}):
        found = ((place, [row["base"], row["target"]]) for place, row in named)
    rows = list(islice(found if named else unnamed_rows(path), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise LrhnbError(f"'{path.name}' has more than {MAX_ROWS:,} rows. Give fewer pairs.")
    first = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), None)
    if not named and first is not None and _is_header(rows[first][1]):
        rows = rows[first + 1 :]
    if not rows:
        raise LrhnbError(f"'{path.name}' holds no word pairs. Add some, or remove the file.")
    for place, cells in rows:
        if len(cells) != 2 or not all(cells) or "\n" in "".join(cells):
            raise LrhnbError(
                f"{place}: expected two words with a tab, comma or semicolon between them, but "
                f"found {cells!s:.80}. A title or a third column needs the header `base, target`."
            )
    return [(base, target) for _, (base, target) in rows]


def _is_header(cells: list[str]) -> bool:
    labels = {cell.casefold().replace(" ", "").replace("_", "") for cell in cells}
    return len(cells) == len(labels) == 2 and labels <= _LABELS


def _concept_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise LrhnbError(
            f"There is no folder of concepts '{folder}'. Give `bundled`, `respondent`, or a "
            "folder with one file of word pairs for each concept."
        )
    files: dict[str, Path] = {}
    # A workbook is kept so that it is refused, unless its sheet has been exported beside it.
    for suffixes in (SUFFIXES, SPREADSHEETS):
        for file in (file for file in data_files(folder, suffixes) if file.parent == folder):
            stem = unicodedata.normalize("NFC", file.stem).strip()
            name = stem.removeprefix("[").removesuffix("]").strip()
            if files.setdefault(name, file) != file and suffixes is SUFFIXES:
                raise LrhnbError(
                    f"'{files[name].name}' and '{file.name}' are one concept. Remove one."
                )
    if not 2 <= len(files) <= MAX_CONCEPTS:
        raise LrhnbError(
            f"'{folder.name}' has {len(files)} .txt, .tsv or .csv files of word pairs. "
            f"It needs from 2 to {MAX_CONCEPTS}, one for each concept."
        )
    return files
