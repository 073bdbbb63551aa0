"""Parameter files and command-line overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from lrhnb.errors import LrhnbError
from lrhnb.inputs.reading import read_text
from lrhnb.report.shipped import shipped


def read_parameters(source: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The values in a file or a bundled set, after overrides of the form `dotted.key=value`."""
    bundled = {file.stem: file for file in sorted(shipped("parameters").glob("*.yaml"))}
    path = bundled.get(source, Path(source).expanduser())
    if not path.is_file():
        raise LrhnbError(f"'{source}' is neither a file nor one of: {', '.join(bundled)}.")
    values = _parse(read_text(path), f"'{path.name}'") or {}
    if not isinstance(values, dict):
        raise LrhnbError(f"'{path.name}' must hold lines of the form `key: value`.")
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise LrhnbError(f"--set takes key=value, but got '{override}'.")
        # The key of a reason is itself dotted, so nothing is nested deeper than that.
        *parents, last = key.strip().split(".", 2)
        section = values
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = _parse(text, f"The value of --set {key}")
    return values


def _parse(text: str, what: str) -> Any:
    # YAML 1.2, in which `no` is a word, `1e-6` is a number and a repeated key is an error.
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}," if mark else ""
        raise LrhnbError(
            f"{what}{place} is not valid YAML: {getattr(error, 'problem', error)}."
        ) from error
