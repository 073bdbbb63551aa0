"""The tables and sentences of the chapter `e1_inside`. Each row names a site and a direction."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import pandas as pd

from lrhnb.arrays import Floats
from lrhnb.models.anatomy import PRE_NORM
from lrhnb.models.concept_sweeps import Setting, Steered
from lrhnb.protocol.inside import Response
from lrhnb.protocol.ruling import Ruling
from lrhnb.report.markup import quoted

_SETTING = ["site", "direction"]


def outcomes(responses: Mapping[Setting, Mapping[str, Response]]) -> pd.DataFrame:
    """Each concept's break and leak in each setting, and what the break is put down to."""
    table = pd.DataFrame(
        {
            "site": site,
            "direction": direction,
            "concept": name,
            **asdict(response.outcome),
            "leaks_before_break": response.outcome.leaks_before_break,
            "cause": response.cause(responses.get((PRE_NORM, direction), {}).get(name)),
            "paired_kappa_star": response.paired_kappa_star,
            "wrong_way": response.wrong_way[response.curves.kappas != 0].mean(),
        }
        for (site, direction), each in responses.items()
        for name, response in each.items()
    )
    numbers = ["kappa_star", "paired_kappa_star", "first_leak", "max_leakage"]
    return table.astype(dict.fromkeys(numbers, float))


def overview(outcomes: pd.DataFrame, rulings: Mapping[Setting, Sequence[Ruling]]) -> pd.DataFrame:
    """One row for each setting, which is its index, with the verdict of each rule."""
    counts = outcomes.groupby(_SETTING, sort=False).agg(
        concepts=("concept", "size"),
        broken=("kappa_star", "count"),
        by_normalisation=("cause", lambda cause: (cause == "normalisation").sum()),
        by_blocks=("cause", lambda cause: (cause == "blocks").sum()),
        median_leakage=("max_leakage", "median"),
        broken_paired=("paired_kappa_star", "count"),
        wrong_way=("wrong_way", "mean"),
    )
    verdicts = [{r.name.split()[-1]: r.verdict for r in rulings[each]} for each in counts.index]
    return counts.join(pd.DataFrame(verdicts, counts.index))


def distribution(
    swept: Mapping[Setting, Mapping[str, Steered]], coarse_kappas: Floats
) -> pd.DataFrame:
    """What each push does to the whole next-token distribution, at each of `coarse_kappas`."""
    rows = [
        (*setting, name, *values)
        for setting, each in swept.items()
        for name, steered in each.items()
        for values in zip(coarse_kappas, steered.divergence, steered.cosine, strict=True)
    ]
    return pd.DataFrame(rows, columns=[*_SETTING, "concept", "kappa", "kl", "cosine"])


def finding(setting: Setting, outcomes: pd.DataFrame) -> str:
    """How many concepts break in one setting, and which of them need the blocks."""
    site, direction = setting
    rows = outcomes[(outcomes.site == site) & (outcomes.direction == direction)]
    sentence = (
        f"Steering along {quoted(direction)} at {quoted(site)} breaks for "
        f"{rows.kappa_star.count()} of {len(rows)} concepts"
    )
    if site == PRE_NORM or not rows.kappa_star.count():
        return f"{sentence}."
    return f"{sentence}, and normalisation alone explains {(rows.cause == 'normalisation').sum()}."
