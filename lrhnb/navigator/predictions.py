"""From hidden states to what a model predicts next."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.models.anatomy import POST_NORM, Anatomy
from lrhnb.models.passes import exit_site
from lrhnb.progress import track

# The head runs on this many rows, and as many tokens as keep the logits in the processor's cache.
_ROWS = 512
_LOGITS = 2**20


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
    return anatomy.logits(_embeddings(anatomy, site, states))


def entropy(log_probabilities: Tensor) -> Tensor:
    """−Σ p log p for each row."""
    return -torch.linalg.vecdot(log_probabilities.exp(), log_probabilities)


@torch.no_grad()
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
    starts = range(0, len(needed), _ROWS)
    for start in track(starts, "Predicting") if len(starts) > 1 else starts:
        part = needed[start : start + _ROWS]
        asked = np.flatnonzero(slots // _ROWS == start // _ROWS)
        embeddings = _embeddings(anatomy, site, states[part])
        some = _in_tiles(anatomy, embeddings, slots[asked] - start, targets[asked], entropies)
        found.log_probabilities[asked], found.wrong[asked] = some.log_probabilities, some.wrong
        found.entropies[part] = some.entropies
    return found


def _embeddings(anatomy: Anatomy, site: str, states: Floats) -> Tensor:
    hidden = torch.from_numpy(states).to(anatomy.device)
    return hidden if site == POST_NORM else anatomy.normalise(hidden)


def _in_tiles(
    anatomy: Anatomy, embeddings: Tensor, rows: Ints, targets: Ints, entropies: bool
) -> Predictions:
    """A softmax within each tile of the vocabulary, and then one over the tiles."""
    tiles, picked, places = [], [], []
    size = _LOGITS // max(len(embeddings), 64)
    for first in range(0, anatomy.head.out_features, size):
        logits = anatomy.logits(embeddings, slice(first, first + size))
        places.append(here := np.flatnonzero(targets // size == first // size))
        picked.append(logits[rows[here], targets[here] - first])
        logs, top = logits.log_softmax(dim=-1), logits.amax(dim=-1)
        within = entropy(logs) if entropies else torch.full_like(top, torch.nan)
        tiles.append(torch.stack([top, logits[:, 0] - logs[:, 0], within]))
    tops, log_sums, withins = torch.stack(tiles, dim=-1).cpu().double()
    chosen = torch.cat(picked).cpu()[np.argsort(np.concatenate(places))]
    shares = log_sums.log_softmax(dim=-1)
    return Predictions(
        (chosen - log_sums.logsumexp(dim=-1)[rows]).numpy(),
        (chosen < tops.amax(dim=-1)[rows]).numpy(),
        (entropy(shares) + torch.linalg.vecdot(shares.exp(), withins)).numpy(),
    )
