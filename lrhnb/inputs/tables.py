"""The rows of a user's file, whichever format it has. Each comes with its place, for messages."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow
import pyarrow.parquet

from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import check_file, json_lines, open_text, parse_json, read_text

Cells: TypeAlias = tuple[str, list[str]]
Row: TypeAlias = tuple[str, dict[str, Any]]

MAX_ROWS = 100_000
_DELIMITERS = "\t;,"
# A header is looked for in this many lines, and whatever stands above it is a title.
_TITLE_LINES = 20


def read_rows(path: Path, columns: Sequence[str], most: int = MAX_ROWS) -> list[Row]:
    """From 1 to `most` rows, each with at least one of `columns`.

    A .csv, .tsv, .json, .jsonl or .parquet file is a table. Any other has one value of the first
    of `columns` on each line that is not blank.
    """
    check_file(path)
    readers = {".csv": _delimited, ".tsv": _delimited, ".parquet": parquet_rows}
    readers |= dict.fromkeys((".json", ".jsonl", ".ndjson"), _json)
    rows = list(islice(readers.get(path.suffix.lower(), _lines)(path, columns), most + 1))
    if not 1 <= len(rows) <= most:
        found = f"more than {most:,}" if rows else "no"
        raise LrhnbError(f"'{path.name}' holds {found} {columns[0]}s. Give from 1 to {most:,}.")
    for place, row in rows:
        if not isinstance(row, dict) or not row.keys() & columns:
            raise _no_column(place, columns)
    return rows


def named_rows(path: Path, is_header: Callable[[set[str]], object]) -> Iterator[Row] | None:
    """The rows below a header, by its names in lower case, or None if there is no header.

    The header decides the separator, so the commas in a text cannot be mistaken for it.
    """
    lines = read_text(path).split("\n", _TITLE_LINES)
    for index, line in enumerate(lines[:_TITLE_LINES]):
        # NUL separates nothing, which is how a single column is read.
        for delimiter in [mark for mark in _DELIMITERS if mark in line] or ["\0"]:
            names = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if is_header(set(names)):
                return _by_name(_cells(path, "\n".join(lines[index:]), delimiter, index))
    return None


def unnamed_rows(path: Path) -> Iterator[Cells]:
    """The rows of a table with no known header. The separator is the one on the most lines."""
    lines = (text := read_text(path)).split("\n")
    return _cells(path, text, max(_DELIMITERS, key=lambda mark: sum(mark in x for x in lines)))


def parquet_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """`columns`, and any `label` or `id`, streamed. The other columns are never unpacked."""
    try:
        table = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        wanted = [name for name in table.schema_arrow.names if name in (*columns, "label", "id")]
        if not set(wanted) & set(columns):
            raise _no_column(f"'{path.name}'", columns)
        rows = (row for part in table.iter_batches(32, columns=wanted) for row in part.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"'{path.name}', row {number}", row
    except (OSError, pyarrow.ArrowException) as error:
        raise LrhnbError(f"'{path.name}' is not a whole Parquet file. Copy it again.") from error


def _cells(path: Path, text: str, delimiter: str, above: int = 0) -> Iterator[Cells]:
    """Cells lose the spaces around them, and a row its last empty cells. `NA` stays a word."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"'{path.name}', line {above + 1}"
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            # A table pasted from Markdown ends in its fence.
            if cells and cells != ["```"]:
                yield place, cells
            place = f"'{path.name}', line {above + reader.line_num + 1}"
    except csv.Error as error:
        raise LrhnbError(
            f"{place}: a quotation mark is not closed or not doubled ({error}). Put the whole "
            "cell in quotation marks, and double those inside it."
        ) from error


def _by_name(rows: Iterator[Cells]) -> Iterator[Row]:
    place, header = next(rows)
    names = [name.lower() for name in header]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise LrhnbError(f"{place}: two columns are named `{repeated[0]}`. Rename one.")
    for place, cells in rows:
        if len(cells) > len(names):
            raise LrhnbError(
                f"{place}: there are more cells than column names. Name every column, and put a "
                "cell that holds the separator in quotation marks."
            )
        yield place, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))


def _delimited(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    if (rows := named_rows(path, lambda names: names & set(columns))) is None:
        raise _no_column(f"'{path.name}'", columns)
    return rows


def _json(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """One array, or one value a line. A bare string is a row's first column."""
    with open_text(path) as file:
        is_array = file.read(1000).lstrip().startswith("[")
    if is_array:
        items = parse_json(read_text(path), f"'{path.name}'")
        rows = ((f"'{path.name}', item {number}", item) for number, item in enumerate(items, 1))
    for place, row in rows if is_array else json_lines(path):
        yield place, {columns[0]: row} if isinstance(row, str) else row


def _lines(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    numbered = enumerate(map(str.strip, io.StringIO(read_text(path))), 1)
    for index, (number, line) in enumerate((n, line) for n, line in numbered if line):
        if index == 0 and line.lower().removesuffix("s") in columns:
            continue
        # Spreadsheets save a table with tabs as .txt.
        if index == 0 and set(line.lower().split("\t")) & set(columns):
            yield from _delimited(path, columns)
            return
        yield f"'{path.name}', line {number}", {columns[0]: line}


def _no_column(place: str, columns: Sequence[str]) -> LrhnbError:
    return LrhnbError(
        f"{place} has no `{columns[0]}` column. Give a column or a key that name, or save one "
        f"{columns[0]} a line as .txt."
    )
