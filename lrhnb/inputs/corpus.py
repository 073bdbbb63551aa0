"""A corpus as a stream of documents: local files, the default speeches or Hub data files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from huggingface_hub import hf_hub_download

from lrhnb.cache import content_hash, fingerprint
from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import composed, data_files, json_lines, open_text
from lrhnb.inputs.tables import parquet_rows
from lrhnb.models.checkpoint import hub_access
from lrhnb.progress import Bar

DEFAULT = "sotu"
HUB_FILE = re.compile(r"hf://datasets/(?P<name>[^@]+)@(?P<commit>[0-9a-f]{40})/(?P<path>.+)")
SUFFIXES = (".txt", ".jsonl", ".parquet")

#: A longer text file counts as several documents, so that memory stays bounded.
MAX_CHARACTERS = 250_000


@dataclass(frozen=True)
class Corpus:
    """Text files in a fixed order. A .txt file is a document, and so is a row's `text` field."""

    sha256: str
    files: tuple[Path, ...] = field(compare=False)

    @classmethod
    def open(cls, source: str | Sequence[str] = DEFAULT) -> "Corpus":
        """Open `sotu`, a file, a folder, `hf://datasets/NAME@COMMIT/PATH`, or a list of these."""
        sources = [source] if isinstance(source, str) else source
        files = tuple(file for each in sources for file in _files(each))
        corpus = cls(fingerprint([(f.suffix.lower(), content_hash(f)) for f in files]), files)
        if next(corpus.documents(), None) is None:
            raise LrhnbError("The corpus holds no text. Check its files.")
        return corpus

    def documents(self) -> Iterator[str]:
        """Each document that holds text, read as it is needed."""
        return filter(None, (text.strip() for file in self.files for text in _texts(file)))


def _files(source: str) -> list[Path]:
    if source == DEFAULT:
        path = Path(str(metadata.distribution("sotu").locate_file("sotu/data/speeches")))
    elif match := HUB_FILE.fullmatch(source):
        name, commit, filename = match.groups()
        with hub_access(name, filename):
            path = Path(
                hf_hub_download(
                    name, filename, repo_type="dataset", revision=commit, tqdm_class=Bar
                )
            )
    elif not (path := Path(source).expanduser()).exists():
        raise LrhnbError(
            f"There is no corpus '{source}'. Give a file, a folder, `{DEFAULT}`, or a Hub data "
            "file as hf://datasets/NAME@COMMIT/PATH with its full commit."
        )
    if not (files := data_files(path, SUFFIXES)):
        raise LrhnbError(
            f"The corpus '{source}' has no .txt, .jsonl or .parquet file. Unpack or convert it."
        )
    return files


def _texts(path: Path) -> Iterator[str]:
    if path.suffix.lower() == ".txt":
        with open_text(path) as file:
            while text := file.read(MAX_CHARACTERS):
                yield composed(text + file.readline(MAX_CHARACTERS), f"'{path.name}'")
        return
    is_parquet = path.suffix.lower() == ".parquet"
    for place, row in parquet_rows(path, ["text"]) if is_parquet else json_lines(path):
        if not isinstance(row, dict) or not isinstance(row.get("text", 0), str | None):
            raise LrhnbError(f"{place}: expected one document, as a string named `text`.")
        yield composed(row["text"] or "", place)
