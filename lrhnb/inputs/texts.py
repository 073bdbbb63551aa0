"""The user's own texts: those that both models read in Part II, contexts and prompts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import composed
from lrhnb.inputs.tables import read_rows

#: 24 fields of 45 one-sentence explanations, written and labelled by a language model.
BUNDLED = Path(__file__).parent / "data" / "texts.tsv"
MAX_CONTEXTS = 10_000


@dataclass(frozen=True)
class Texts:
    """The texts in the file's order, repeats included, and their labels if it has any."""

    texts: tuple[str, ...]
    labels: tuple[str, ...] | None = None


def texts_path(source: str | Path) -> Path:
    """The file behind `bundled`, or the path itself."""
    return BUNDLED if source == "bundled" else Path(source).expanduser()


def read_texts(source: str | Path = "bundled") -> Texts:
    """One text a line, or a table with `text` and, optionally, `label`."""
    rows = read_rows(texts_path(source), ["text"])
    labels = tuple(
        "" if row.get("label") is None else composed(str(row["label"]).strip(), place)
        for place, row in rows
    )
    texts = tuple(_text(row["text"], place).strip() for place, row in rows)
    return Texts(texts, labels if any(labels) else None)


def read_contexts(path: Path) -> list[str]:
    """One context a line, or a table with `context` or `text`."""
    rows = read_rows(path, ["context", "text"], MAX_CONTEXTS)
    if len(rows) < 2:
        raise LrhnbError(f"'{path.name}' has one context. A standard error needs at least two.")
    return [_text(row.get("context", row.get("text")), place).strip() for place, row in rows]


def read_prompts(path: Path) -> list[dict[str, Any]]:
    """One prompt a line, or a table with `prompt` or `messages`. Its other fields are kept."""
    return [_prompt(row, place) for place, row in read_rows(path, ["prompt", "messages"])]


def _prompt(row: dict[str, Any], place: str) -> dict[str, Any]:
    # A prompt keeps the spaces around it: in code they are part of the question.
    if (messages := row.get("messages")) is None:
        return row | {"prompt": _text(row.get("prompt"), place)}
    if row.get("prompt") is not None:
        raise LrhnbError(f'{place} has both "prompt" and "messages". Remove one.')
    keys = "role", "content"
    if not (
        isinstance(messages, list)
        and messages
        and all(isinstance(m, dict) and isinstance(m.get(k), str) for m in messages for k in keys)
    ):
        raise LrhnbError(f'{place}: "messages" must be a list of objects with role and content.')
    return row | {"messages": [m | {k: composed(m[k], place) for k in keys} for m in messages]}


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise LrhnbError(
            f"{place}: the text is empty or is not a string. Fill it in or remove the row."
        )
    return composed(value, place)
