"""The plain way: whole contexts through the whole model, with a hook.

It is exact for every causal model, so the faster ways are checked against it.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from lrhnb.models.anatomy import POST_NORM, PRE_NORM, Anatomy
from lrhnb.models.budget import Budget
from lrhnb.models.kernels import fast_inference
from lrhnb.models.padding import Contexts, pad
from lrhnb.progress import track

Positions: TypeAlias = Literal["last", "all"]


def exit_site(anatomy: Anatomy) -> str:
    """Where a pass can end: before the final norm, if that can be finished in float32."""
    return PRE_NORM if anatomy.traced.norm_feeds_head else POST_NORM


def finish(anatomy: Anatomy, hidden: Tensor) -> Tensor:
    """λ in float32, from the hidden state at the exit site."""
    return anatomy.normalise(hidden) if exit_site(anatomy) == PRE_NORM else hidden.float()


def last_states(
    anatomy: Anatomy, contexts: Contexts, sites: Sequence[str], budget: Budget | None = None
) -> dict[str, Tensor]:
    """Each context's state at its last token, by site: (contexts, width) in float32 on the CPU."""
    anatomy.check_contexts(contexts)
    found = {site: torch.empty(len(contexts), anatomy.width(site)) for site in sites}
    sources = {site: exit_site(anatomy) if site == POST_NORM else site for site in sites}
    groups = list((budget or Budget.of(anatomy)).groups([len(context) for context in contexts]))
    with fast_inference(anatomy.model):
        for group in track(groups, "Reading contexts"):
            batch = pad([contexts[index] for index in group], anatomy.device)
            states = anatomy.states(batch, list(sources.values()))
            for site, source in sources.items():
                last = batch.last(states[source])
                last = finish(anatomy, last) if site == POST_NORM else last
                found[site][group] = last.float().cpu()
    return found


def steer_plainly(
    anatomy: Anatomy, contexts: Contexts, site: str, vectors: Tensor, positions: Positions = "last"
) -> Tensor:
    """λ (contexts, vectors, width) after adding each of `vectors` at `site`.

    The contexts have one length, so that not even padding separates this from a user's own hook.
    """
    batch = pad([context for context in contexts for _ in vectors], anatomy.device)
    steps = vectors.repeat(len(contexts), 1)[:, None]
    slots = slice(-1, None) if positions == "last" else slice(None)
    reached: list[Tensor] = []

    def add(hidden: Tensor) -> Tensor:
        steered = hidden.clone()
        steered[:, slots] = hidden[:, slots].float() + steps.to(hidden.device)
        return steered

    with ExitStack() as hooks:
        hooks.enter_context(anatomy.at(exit_site(anatomy), reached.append, stop=True))
        hooks.enter_context(anatomy.at(site, add))
        anatomy.model(input_ids=batch.ids, attention_mask=batch.mask, use_cache=False)
    return finish(anatomy, reached[0][:, -1]).unflatten(0, (len(contexts), len(vectors)))
