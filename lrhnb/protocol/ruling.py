"""What a decision rule returns: each threshold beside its observed value, and the verdict."""

import operator
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

Verdict: TypeAlias = Literal["lrh", "fractures", "neither"]

_RELATIONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Check:
    """One clause of a rule. It is true when `observed relation threshold` holds."""

    statistic: str
    observed: float
    relation: Literal["<", "≤", "≥", ">"]
    threshold: float

    def __bool__(self) -> bool:
        # Rounding keeps a boundary exact: in binary, 1.1 − 1 is a little over 0.1.
        return bool(_RELATIONS[self.relation](round(self.observed, 12), self.threshold))


@dataclass(frozen=True)
class Ruling:
    """Both sides' clauses. The LRH needs all of its own, and the fractures `needs` of theirs."""

    name: str
    lrh: tuple[Check, ...]
    fractures: tuple[Check, ...]
    needs: Literal["all", "any"] = "all"

    @property
    def verdict(self) -> Verdict:
        """The one side whose condition holds. The gap between the two conditions is `neither`."""
        lrh, fractures = all(self.lrh), {"all": all, "any": any}[self.needs](self.fractures)
        if lrh == fractures:
            return "neither"
        return "lrh" if lrh else "fractures"

    def rows(self) -> list[dict[str, Any]]:
        """One row for each clause, as the record holds them."""
        sides = (("lrh", "all", self.lrh), ("fractures", self.needs, self.fractures))
        return [
            {"rule": self.name, "side": side, "needs": needs, **asdict(check), "met": bool(check)}
            for side, needs, checks in sides
            for check in checks
        ]


def joint_verdict(rulings: Iterable[Ruling]) -> Verdict:
    """One side's only when every rule agrees."""
    verdicts = {ruling.verdict for ruling in rulings}
    return verdicts.pop() if len(verdicts) == 1 else "neither"
