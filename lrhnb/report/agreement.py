"""Whether two records tell the same story: equal verdicts, and statistics within a tolerance."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

#: The tolerance for two runs of one frozen file in float32.
RELATIVE = 2e-3

_COMPARED = ("status", "verdict", "verdicts", "statistics")


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each number or word in nested JSON, under a dotted name."""
    if isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(inner, f"{name}.{key}".removeprefix("."))
    else:
        yield name, value


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], relative: float = RELATIVE
) -> list[str]:
    """A line for each status, verdict or statistic on which two records disagree.

    Near zero, numbers may differ by a tenth of `relative`. Counts must be equal.
    """
    absolute = relative / 10
    ours, theirs = (
        {
            name: value
            for chapter, result in record["results"].items()
            for key in _COMPARED
            for name, value in leaves(result.get(key, {}), f"{chapter}.{key}")
        }
        for record in (first, second)
    )
    lines = []
    for name in ours | theirs:
        a, b = ours.get(name, "absent"), theirs.get(name, "absent")
        numbers = isinstance(a, float) and isinstance(b, float)
        if not (math.isclose(a, b, rel_tol=relative, abs_tol=absolute) if numbers else a == b):
            lines.append(f"{name}: {a} against {b}")
    return lines
