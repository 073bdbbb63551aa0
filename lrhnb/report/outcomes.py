"""The protocol's table of outcomes that would count against the fractures, filled in."""

from collections.abc import Mapping, Sequence
from typing import Any


def _all(conditions: Sequence[bool | None]) -> bool | None:
    """True if all hold, False if any is known to fail, and None while that is open."""
    if False in conditions:
        return False
    return None if None in conditions else True


def outcomes(results: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Three rows. `holds` is None where a chapter that could decide the row has not completed."""
    done = {name: result for name, result in results.items() if result["status"] == "completed"}
    steering = None
    if e1 := done.get("e1"):
        counts = e1["statistics"]
        steering = counts["concepts_broken"] < counts["concepts_measured"] / 2
        steering &= e1["verdicts"]["E1 leakage"] == "lrh"
    metric = _all(
        [done[n]["verdict"] == "lrh" if n in done else None for n in ("e2a", "e2b", "e2c")]
    )
    return [
        {
            "if": "In E1, more than half the concepts never break, and none leaks past the bound",
            "then": "The operational clause of fracture 4 has no support at these magnitudes",
            "holds": steering,
        },
        {
            "if": "E2a, E2b and E2c all go to the LRH",
            "then": "Fracture 9 has no support in the unembedding: the data identify the metric",
            "holds": metric,
        },
        {
            "if": "Both of these",
            "then": "The fractures lose both operational clauses, which weakens the falsification",
            "holds": _all([steering, metric]),
        },
    ]
