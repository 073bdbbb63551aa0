"""How a chapter shows what resampling does to a rule."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from lrhnb.protocol.stability import Stability
from lrhnb.report.display import say, show
from lrhnb.report.worth import stability_sentence


def interval_table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Each statistic's 95% interval under each scheme, from rows of `Stability`."""
    keys = ("statistic", "observed", "low", "high")
    cells = [
        (row["rule"], row["scheme"], *(spread[key] for key in keys))
        for row in rows
        for spread in row["spreads"]
    ]
    return pd.DataFrame(cells, columns=["rule", "redrawn", *keys[:2], "95% from", "to"])


def show_stability(*schemes: Stability) -> None:
    """Show one rule's intervals, and how often its verdict repeats."""
    rows = [scheme.row() for scheme in schemes]
    if len(table := interval_table(rows)):
        show(table.drop(columns="rule"))
    say(f"**{schemes[0].rule}.** {stability_sentence(list(rows))}")
