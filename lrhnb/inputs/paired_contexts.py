"""Contexts that come before a word and before its translation, in the respondent's format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrhnb.errors import LrhnbError
from lrhnb.inputs import respondent
from lrhnb.inputs.reading import check_file, composed, data_files, json_lines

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
        texts: dict[tuple[str, ...], dict[str, list[str]]] = {}
        for file in data_files(folder, [".jsonl"]):
            check_file(file)
            for place, row in json_lines(file):
                sides = dict(_side(row, index, place) for index in (0, 1))
                by_language = texts.setdefault(tuple(sorted(sides)), {})
                for language, found in sides.items():
                    by_language.setdefault(language, []).extend(found)
        if not texts:
            raise LrhnbError(f"'{source}' is not a folder with .jsonl files of paired contexts.")
        return cls(texts)

    def of(self, concept: str) -> tuple[list[str], list[str]] | None:
        """The base and the target contexts of a concept such as `English - French`, if any."""
        base, _, target = concept.partition(" - ")
        sides = self.texts.get(tuple(sorted((base, target))))
        return (sides[base], sides[target]) if sides else None


def _side(row: Any, index: int, place: str) -> tuple[str, list[str]]:
    """One language of a row, and its contexts."""
    fields = row if isinstance(row, dict) else {}
    language, word, contexts = (fields.get(f"{key}{index}") for key in ("lang", "word", "contexts"))
    given = [language, word, *contexts] if isinstance(contexts, list) else [None]
    if not all(isinstance(each, str) for each in given):
        raise LrhnbError(
            f"{place}: expected the texts lang{index} and word{index}, and a list contexts{index}."
        )
    name, ending, *texts = (composed(str(each), place).strip() for each in given)
    # Their contexts end in the word itself, which is what is to be predicted.
    cut = [text.removesuffix(ending).strip() for text in texts]
    return LANGUAGES.get(name.lower(), name), [text for text in cut if text]
