"""The texts that both models read in Part II."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import composed, read_json_lines, read_lines, read_rows

#: 24 fields of 45 one-sentence explanations, written and labelled by a language model.
BUNDLED = Path(__file__).parent / "data" / "texts.tsv"


@dataclass(frozen=True)
class Texts:
    """The texts in the file's order, repeats included, and their labels if it has any."""

    texts: tuple[str, ...]
    labels: tuple[str, ...] | None = None


def texts_path(source: str | Path) -> Path:
    """The file behind `bundled`, or the path itself."""
    return BUNDLED if source == "bundled" else Path(source).expanduser()


def read_texts(source: str | Path = "bundled") -> Texts:
    """Read a table (.csv, .tsv, .jsonl, .parquet) with `text` and, optionally, `label`.

    Any other file has one text a line, and its blank lines are not texts.
    """
    path = texts_path(source)
    readers = {".csv": _table, ".tsv": _table, ".jsonl": _json_lines, ".parquet": _parquet}
    texts, labels = [], []
    for place, record in readers.get(path.suffix.lower(), _lines)(path).items():
        if not isinstance(record, dict) or "text" not in record:
            raise LrhnbError(
                f"'{path.name}' has no `text` column at {place}. Name the column `text`, or save "
                "one text a line as .txt."
            )
        text, label = record["text"], record.get("label")
        if not isinstance(text, str) or not text.strip():
            raise LrhnbError(
                f"'{path.name}', {place}: the text is empty or is not a string. "
                "Fill it in or remove the row."
            )
        texts.append(composed(text.strip(), path))
        labels.append("" if label is None else str(label))
    if not texts:
        raise LrhnbError(f"'{path.name}' holds no texts. Put one on each line.")
    return Texts(tuple(texts), tuple(labels) if any(labels) else None)


def _lines(path: Path) -> dict[str, Any]:
    return {f"text {number}": {"text": line} for number, line in enumerate(read_lines(path), 1)}


def _table(path: Path) -> dict[str, Any]:
    rows = read_rows(path)
    # A title may stand above the header.
    headers = (index for index, row in enumerate(rows[:10]) if "text" in map(str.lower, row.cells))
    rows = rows[next(headers, 0) :]
    names = [cell.lower() for cell in rows[0].cells] if rows else []
    records = {}
    for row in rows[1:]:
        if "text" in names and len(row.cells) > len(names):
            raise LrhnbError(
                f"'{path.name}', line {row.line}: there are more cells than column names. "
                "Put the text in quotation marks, or save one text a line as .txt."
            )
        cells = dict(zip(names, row.cells, strict=False))
        records[f"line {row.line}"] = dict.fromkeys(names, "") | cells
    return records


def _json_lines(path: Path) -> dict[str, Any]:
    return {f"line {number}": record for number, record in read_json_lines(path)}


def _parquet(path: Path) -> dict[str, Any]:
    try:
        table = pq.ParquetFile(path).read(columns=["text", "label"])
    except (OSError, pa.ArrowException) as error:
        raise LrhnbError(f"'{path}' is missing or is not a Parquet file. Check it.") from error
    return {f"row {number}": record for number, record in enumerate(table.to_pylist(), 1)}
