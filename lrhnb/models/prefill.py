"""The fast way: run each context once, then only its last token, through only the later blocks.

Steering the last position cannot change what earlier tokens computed, so their keys and values
are kept. Nothing here is trusted until `paths` has checked it against a plain pass.
"""

import copy
import inspect
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from lrhnb.models.anatomy import Anatomy
from lrhnb.models.hooks import replacing_forward
from lrhnb.models.padding import Batch, Contexts, pad
from lrhnb.models.passes import exit_site, finish


@dataclass(frozen=True)
class Path:
    """One way to run many steered copies of a last token.

    `packed`: the copies share one row and one copy of the cache, under a mask that hides them
    from each other. Otherwise each has its own row. `skips`: blocks before the site do not run.
    """

    packed: bool
    skips: bool

    @property
    def name(self) -> str:
        return "packed" if self.packed else "cached"


@dataclass(frozen=True, eq=False)
class Prefill:
    """Left-padded contexts, the `cache` of all but their last token, and that token's `states`."""

    anatomy: Anatomy
    batch: Batch
    cache: Any
    states: dict[str, Tensor]

    @classmethod
    def of(cls, anatomy: Anatomy, contexts: Contexts) -> "Prefill":
        batch = pad(contexts, anatomy.device, side="left")
        cache = DynamicCache(config=anatomy.config)
        _run(anatomy, batch.ids[:, :-1], batch.mask[:, :-1], batch.positions[:, :-1], cache)
        prefill = cls(anatomy, batch, cache, {})

        def keep(site: str, hidden: Tensor) -> None:
            prefill.states[site] = hidden[:, 0].to(torch.float32, copy=True)

        with ExitStack() as hooks:
            for site in (f"layer_{depth}" for depth in range(len(anatomy.blocks))):
                hooks.enter_context(anatomy.at(site, partial(keep, site)))
            rows = torch.arange(len(contexts), device=anatomy.device)
            keep(exit_site(anatomy), prefill._advance(rows))
        return prefill

    def steer(self, site: str, path: Path, rows: list[int], vectors: Tensor) -> Tensor:
        """λ (rows, vectors, width) after adding each of `vectors` at a block's input."""
        anatomy, count = self.anatomy, len(vectors)
        start = self.states[site][rows]
        steered = start[:, None] + vectors.to(start.device)
        index = torch.tensor(rows, device=anatomy.device)
        with ExitStack() as hooks:
            for block in anatomy.blocks[: anatomy.depth(site) if path.skips else 0]:
                hooks.enter_context(replacing_forward(block, self._skip))
            hooks.enter_context(anatomy.at(site, lambda own: steered.to(own).reshape(own.shape)))
            if path.packed:
                reached = self._advance_packed(index, count)
            else:
                reached = self._advance(index.repeat_interleave(count))
        return finish(anatomy, reached).reshape(len(rows), count, -1)

    def _skip(self, hidden_states: Tensor, *_: Any, **__: Any) -> Any:
        return (hidden_states, None) if self.anatomy.traced.blocks_return_tuples else hidden_states

    def _advance(self, index: Tensor) -> Tensor:
        batch = self.batch
        # A purely recurrent model has left its padding behind, and takes no mask over the past.
        mask = None if all(self.cache.is_linear) else batch.mask[index]
        ids, positions = batch.ids[index, -1:], batch.positions[index, -1:]
        return _run(self.anatomy, ids, mask, positions, _select(self.cache, index))

    def _advance_packed(self, index: Tensor, count: int) -> Tensor:
        batch, dtype = self.batch, self.anatomy.model.dtype
        past = batch.mask[index, None, :-1].bool().expand(-1, count, -1)
        own = torch.eye(count, dtype=torch.bool, device=index.device).expand(len(index), -1, -1)
        visible = torch.cat([past, own], dim=-1)[:, None]
        # Additive, because eager attention would add a boolean mask as 0 and 1.
        mask = torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)
        ids, positions = (
            part[index, -1:].repeat(1, count) for part in (batch.ids, batch.positions)
        )
        return _run(self.anatomy, ids, mask, positions, _select(self.cache, index))


def takes_positions(anatomy: Anatomy) -> bool:
    """Whether the model can be told each token's position."""
    return "position_ids" in inspect.signature(anatomy.model.get_decoder().forward).parameters


def _run(
    anatomy: Anatomy, ids: Tensor, mask: Tensor | None, positions: Tensor, cache: Any
) -> Tensor:
    reached: list[Tensor] = []
    extra = {"position_ids": positions} if takes_positions(anatomy) else {}
    with anatomy.at(exit_site(anatomy), reached.append, stop=True):
        anatomy.model(input_ids=ids, attention_mask=mask, cache=cache, use_cache=True, **extra)
    return reached[0]


def _select(cache: Any, index: Tensor) -> Any:
    """A cache of the given rows, which a pass may change without touching the original."""
    chosen = copy.copy(cache)
    chosen.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in chosen.layers:
        containers = {k: v for k, v in vars(layer).items() if isinstance(v, dict | list)}
        vars(layer).update({name: value.copy() for name, value in containers.items()})
    chosen.reorder_cache(index)
    return chosen
