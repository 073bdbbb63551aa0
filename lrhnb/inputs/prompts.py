"""Prompts to complete: JSON Lines with `prompt` or `messages`, or plain text with one a line."""

from pathlib import Path
from typing import Any

from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import read_json_lines, read_lines


def read_prompts(path: Path) -> list[dict[str, Any]]:
    """One object for each prompt. Fields of the user's own, such as an id, are kept."""
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        rows = [_checked(row, f"'{path.name}', line {n}") for n, row in read_json_lines(path)]
    else:
        rows = [{"prompt": line} for line in read_lines(path)]
    if not rows:
        raise LrhnbError(f"'{path.name}' holds no prompt. Give one a line.")
    return rows


def _checked(row: Any, place: str) -> dict[str, Any]:
    if not isinstance(row, dict) or ("prompt" in row) == ("messages" in row):
        raise LrhnbError(f'{place}: expected an object with either "prompt" or "messages".')
    if "prompt" in row:
        if not (_is_text(row["prompt"]) and row["prompt"]):
            raise LrhnbError(f'{place}: "prompt" must be Unicode text, and not empty.')
    elif not (
        isinstance(messages := row["messages"], list)
        and messages
        and all(isinstance(message, dict) for message in messages)
        and all(_is_text(message.get(key)) for message in messages for key in ("role", "content"))
    ):
        raise LrhnbError(f'{place}: "messages" must be a list of objects with role and content.')
    return row


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which no tokenizer takes."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
