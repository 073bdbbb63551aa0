"""Contexts that come before a word and before its translation, in the respondent's format."""

from dataclasses import dataclass
from pathlib import Path

from lrhnb.errors import LrhnbError
from lrhnb.files import visible_files
from lrhnb.inputs import respondent
from lrhnb.inputs.reading import composed, read_json_lines

LANGUAGES = {"en": "English", "fr": "French", "de": "German", "es": "Spanish"}


@dataclass(frozen=True)
class PairedContexts:
    """Texts that end just before a word, by the pair of languages and then by the text's own."""

    texts: dict[tuple[str, ...], dict[str, list[str]]]

    @classmethod
    def read(cls, source: str) -> "PairedContexts":
        """Read `respondent`, or a folder of JSON Lines files like theirs."""
        theirs = source == "respondent"
        folder = respondent.download("paired_contexts") if theirs else Path(source).expanduser()
        files = [file for file in visible_files(folder) if file.suffix == ".jsonl"]
        if not files:
            raise LrhnbError(f"'{source}' is not a folder with .jsonl files of paired contexts.")
        texts: dict[tuple[str, ...], dict[str, list[str]]] = {}
        for file in files:
            for number, row in read_json_lines(file):
                try:
                    sides = [LANGUAGES.get(row[f"lang{i}"], row[f"lang{i}"]) for i in (0, 1)]
                    for i, side in enumerate(sides):
                        # Their contexts end in the word itself, which is what is to be predicted.
                        cut = [t.removesuffix(row[f"word{i}"]).strip() for t in row[f"contexts{i}"]]
                        found = texts.setdefault(tuple(sorted(sides)), {}).setdefault(side, [])
                        found += [composed(text, file) for text in cut if text]
                except (KeyError, TypeError, AttributeError) as error:
                    raise LrhnbError(
                        f"'{file.name}', line {number}: expected lang0, word0, contexts0, "
                        "lang1, word1 and contexts1."
                    ) from error
        return cls(texts)

    def of(self, concept: str) -> tuple[list[str], list[str]] | None:
        """The base and the target contexts of a concept such as `English - French`, if any."""
        base, _, target = concept.partition(" - ")
        sides = self.texts.get(tuple(sorted((base, target))))
        return (sides[base], sides[target]) if sides else None
