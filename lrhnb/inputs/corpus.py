"""A corpus as a stream of documents: local files, the default speeches or Hub data files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import pyarrow
import pyarrow.parquet
from huggingface_hub import hf_hub_download

from lrhnb.cache import content_hash, fingerprint
from lrhnb.errors import LrhnbError
from lrhnb.files import visible_files
from lrhnb.inputs.reading import composed, open_text, read_json_lines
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
        return cls(fingerprint([(f.suffix.lower(), content_hash(f)) for f in files]), files)

    def documents(self) -> Iterator[str]:
        """Each document that holds text, read as it is needed."""
        readers = {".txt": _plain, ".jsonl": _json_lines, ".parquet": _parquet}
        for file in self.files:
            for text in readers[file.suffix.lower()](file):
                if text and not text.isspace():
                    yield composed(text, file).strip()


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
    files = [file for file in visible_files(path) if file.suffix.lower() in SUFFIXES]
    if not files:
        raise LrhnbError(f"The corpus '{source}' has no .txt, .jsonl or .parquet file.")
    return files


def _plain(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        while text := file.read(MAX_CHARACTERS):
            yield text + file.readline(MAX_CHARACTERS)


def _json_lines(path: Path) -> Iterator[str | None]:
    for number, row in read_json_lines(path):
        if not isinstance(row, dict) or not isinstance(row.get("text", 0), str | None):
            raise LrhnbError(f"'{path.name}', line {number}: expected an object with a \"text\".")
        yield row["text"]


def _parquet(path: Path) -> Iterator[str | None]:
    try:
        table = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    except pyarrow.ArrowInvalid as error:
        raise LrhnbError(f"'{path.name}' is not a whole Parquet file.") from error
    schema = table.schema_arrow
    if "text" not in schema.names or "string" not in str(schema.field("text").type):
        raise LrhnbError(f"'{path.name}' needs a column of strings named `text`.")
    for batch in table.iter_batches(batch_size=32, columns=["text"]):
        yield from batch.column("text").to_pylist()
