"""From hidden states to what a model predicts next."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.models.anatomy import POST_NORM, Anatomy
from lrhnb.models.passes import exit_site
from lrhnb.progress import track

_LOGITS_AT_ONCE = 2**23


@dataclass(frozen=True)
class Predictions:
    log_probabilities: Floats  #: of each target
    wrong: Bools  #: for each target, whether another token was more likely
    entropies: Floats  #: for each row that was asked for, in nats; otherwise NaN


def is_last(anatomy: Anatomy, site: str) -> bool:
    """Whether no block follows `site`, so that an edit reaches one prediction and no cache."""
    return site in (POST_NORM, exit_site(anatomy))


@torch.no_grad()
def logits_from(anatomy: Anatomy, site: str, states: Floats) -> Tensor:
    """The logits (tokens, vocabulary) for states at a site that no block follows."""
    hidden = torch.from_numpy(states).to(anatomy.device)
    return anatomy.logits(hidden if site == POST_NORM else anatomy.normalise(hidden))


def entropy(log_probabilities: Tensor) -> Floats:
    """−Σ p log p for each row."""
    return -torch.linalg.vecdot(log_probabilities.exp(), log_probabilities).cpu().numpy()


def predict(
    anatomy: Anatomy,
    site: str,
    states: Floats,
    rows: Ints | None = None,
    targets: Ints | None = None,
    *,
    entropies: bool = False,
) -> Predictions:
    """Score token `targets[i]` after `states[rows[i]]`. The head runs once for each distinct row.

    With `entropies` it runs on every row of `states`.
    """
    if rows is None or targets is None:
        rows = targets = np.empty(0, dtype=int)
    found = Predictions(
        np.empty(len(rows)), np.empty(len(rows), bool), np.full(len(states), np.nan)
    )
    needed = np.arange(len(states)) if entropies else np.unique(rows)
    slots = np.searchsorted(needed, rows)
    size = max(1, _LOGITS_AT_ONCE // anatomy.head.out_features)
    starts = range(0, len(needed), size)
    for start in track(starts, "Predicting") if len(starts) > 1 else starts:
        part = needed[start : start + size]
        logs = logits_from(anatomy, site, states[part]).log_softmax(dim=-1)
        asked = np.flatnonzero(slots // size == start // size)
        chosen = logs[slots[asked] - start, targets[asked]]
        found.log_probabilities[asked] = chosen.cpu().numpy()
        found.wrong[asked] = (chosen < logs.amax(dim=-1)[slots[asked] - start]).cpu().numpy()
        if entropies:
            found.entropies[part] = entropy(logs)
    return found
