"""Text files and tables, as editors and spreadsheets save them."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from lrhnb.errors import LrhnbError

#: Files that are read whole (word pairs, contexts, texts, parameters) are refused past this size.
MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Row:
    line: int  #: counted from 1
    cells: tuple[str, ...]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, with or without a byte order mark, with any line ending."""
    if not path.is_file():
        raise LrhnbError(f"There is no file '{path}'. Check the path.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise LrhnbError(f"'{path.name}' is not UTF-8 text. Save it again as UTF-8.") from error


def composed(text: str, path: Path) -> str:
    """`text` with its accents composed, which is the form that tokenizers were trained on."""
    if "\0" in text:
        raise LrhnbError(f"'{path.name}' holds NUL bytes. Save it again as UTF-8 text.")
    return unicodedata.normalize("NFC", text)


def read_text(path: Path) -> str:
    """A whole text file."""
    with open_text(path) as file:
        if path.stat().st_size > MAX_BYTES:
            raise LrhnbError(f"'{path.name}' is over the limit of {MAX_BYTES // 10**6} MB.")
        return composed(file.read(), path)


def read_lines(path: Path) -> list[str]:
    """The lines that hold text, without the spaces around them."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def read_rows(path: Path) -> list[Row]:
    """The rows of a table that hold text, split at tabs, semicolons or commas.

    The separator is the one found on the most lines. Cells lose the spaces around them, and a
    row loses the empty cells at its end. Every cell stays text: `NA` and `true` are words.
    """
    text = read_text(path)
    lines = text.split("\n")
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, tuple(cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise LrhnbError(
            f"'{path.name}', line {line}: a quotation mark is not closed or not doubled ({error})."
        ) from error
    return rows


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """The number and value of each line of a JSON Lines file, streamed."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield number, json.loads(line)
            except json.JSONDecodeError as error:
                raise LrhnbError(
                    f"'{path.name}', line {number}: not JSON ({error.msg})."
                ) from error
