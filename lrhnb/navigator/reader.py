"""A model's hidden states at the nodes of a token tree, by the fastest walk that is exact."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from lrhnb.models.anatomy import POST_NORM, Anatomy
from lrhnb.models.hooks import replacing_forward
from lrhnb.models.kernels import fast_inference
from lrhnb.models.padding import pad
from lrhnb.models.prefill import takes_positions
from lrhnb.models.tracing import unsupported
from lrhnb.navigator.tree import ROOT, TokenTree
from lrhnb.navigator.walks import ForkingWalk, PackedWalk
from lrhnb.progress import track

Walk: TypeAlias = PackedWalk | ForkingWalk
#: The states (nodes, width) that enter at the reader's start.
Inputs: TypeAlias = Callable[[list[int]], Tensor]

_log = logging.getLogger(__name__)
# Swapping the kernels costs more than it saves on fewer tokens.
_BULK = 48
_checked: WeakKeyDictionary[Any, dict[Any, bool]] = WeakKeyDictionary()


class Reader:
    """Reads `sites`, and stops at the deepest. The tree may grow between calls.

    With `start`, the state at that site is replaced by `inputs`, and where the walk allows it the
    blocks below are not run.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        tree: TokenTree,
        sites: Sequence[str],
        start: tuple[str, Inputs] | None = None,
    ) -> None:
        self._anatomy, self._tree, self._start = anatomy, tree, start
        self._sites = sorted(set(sites), key=lambda site: (anatomy.depth(site), site == POST_NORM))
        self._packing_limit = _packing_limit(anatomy)
        self._takes_positions = takes_positions(anatomy)
        self._walk: Walk | None = None

    def read(
        self, nodes: Sequence[int], tips: Sequence[int] = (), progress: str | None = None
    ) -> dict[str, Tensor]:
        """The states (nodes, width) at each site, in float32 on the CPU.

        The cache is kept for `tips`, the nodes that later calls will continue. Continuing any
        other node is as exact, but may compute its prefix again.
        """
        distinct = sorted(set(nodes))
        rows = {node: row for row, node in enumerate(distinct)}
        found = {site: torch.empty(len(rows), self._anatomy.width(site)) for site in self._sites}
        walk = self._current_walk()
        passes = walk.passes(distinct, tips)
        with fast_inference(self._anatomy.model) if len(rows) >= _BULK else torch.no_grad():
            for computed, arguments in track(passes, progress) if progress else passes:
                states = self._run(computed, arguments, skip=isinstance(walk, PackedWalk))
                asked = [index for index, node in enumerate(computed) if node in rows]
                targets = [rows[computed[index]] for index in asked]
                for site, state in states.items():
                    found[site][targets] = state[0, asked].float().cpu()
        order = [rows[node] for node in nodes]
        return {site: states[order] for site, states in found.items()}

    def _current_walk(self) -> Walk:
        packed = self._tree.longest <= self._packing_limit and self._is_exact(PackedWalk)
        kind: type[Walk] = PackedWalk if packed else ForkingWalk
        if not packed and not self._is_exact(ForkingWalk):
            raise unsupported(self._anatomy.model, "it cannot resume from a transformers cache")
        if self._walk is None or type(self._walk) is not kind:
            self._walk = kind(self._anatomy, self._tree)
        return self._walk

    def _run(self, nodes: list[int], arguments: dict[str, Any], skip: bool) -> dict[str, Tensor]:
        anatomy, states = self._anatomy, dict[str, Tensor]()
        row = partial(torch.tensor, device=anatomy.device)
        if self._takes_positions:
            arguments["position_ids"] = row([[self._tree.positions[node] for node in nodes]])
        with ExitStack() as hooks:
            for site in self._sites:
                keep = partial(states.__setitem__, site)
                hooks.enter_context(anatomy.at(site, keep, stop=site == self._sites[-1]))
            if self._start:
                site, inputs = self._start
                hooks.enter_context(anatomy.at(site, lambda hidden: inputs(nodes)[None].to(hidden)))
                for index in range(anatomy.depth(site) if skip else 0):
                    hooks.enter_context(replacing_forward(anatomy.blocks[index], self._pass_on))
            ids = row([[self._tree.tokens[node] for node in nodes]])
            anatomy.model(input_ids=ids, use_cache=True, **arguments)
        return states

    def _pass_on(self, hidden_states: Tensor, *_: Any, **__: Any) -> Any:
        return (hidden_states,) if self._anatomy.traced.blocks_return_tuples else hidden_states

    def _is_exact(self, kind: type[Walk]) -> bool:
        model, start = self._anatomy.model, self._start and self._start[0]
        known = _checked.setdefault(model, {})
        key = kind, start, self._sites[-1], model.config._attn_implementation
        if key not in known:
            try:
                known[key] = self._matches_plain_pass(kind)
            except (TypeError, ValueError, IndexError, KeyError, AttributeError, RuntimeError):
                _log.debug("%s does not run on this model.", kind.__name__, exc_info=True)
                return False
        return known[key]

    @torch.no_grad()
    def _matches_plain_pass(self, kind: type[Walk]) -> bool:
        """Read a prefix, then two branches from it, and compare the second with a plain pass."""
        anatomy, site, tree = self._anatomy, self._sites[-1], TokenTree()
        a, b, c, d, e = range(anatomy.head.out_features // 2, anatomy.head.out_features // 2 + 5)
        branches = [[a, b, c, e], [a, b, d, c]]
        nodes = [node for branch in branches for node in tree.extend(ROOT, branch)]
        entry = self._start[0] if self._start else site
        plain = anatomy.states(pad(branches, anatomy.device), [entry, site])
        given = dict(zip(nodes, plain[entry].flatten(0, 1), strict=True))
        start = self._start and (entry, lambda asked: torch.stack([given[n] for n in asked]))
        probe, walk = Reader(anatomy, tree, [site], start), kind(anatomy, tree)
        for group in (range(2), range(2, len(tree))):
            for computed, arguments in walk.passes(group, tips=[1]):
                found = probe._run(computed, arguments, skip=kind is PackedWalk)[site][0, -1]
        return agree(found, plain[site][1, -1], anatomy.model.dtype)


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Whether two states differ by rounding only. Medians ignore the few huge coordinates."""
    error = (found.float().cpu() - expected.float().cpu()).abs().median()
    tolerance = max(2e-3, 16 * torch.finfo(dtype).eps)
    return bool(error <= tolerance * expected.float().abs().median().cpu())


def _packing_limit(anatomy: Anatomy) -> float:
    """The longest text that may be packed. It rules out what a short probe would not reveal."""
    model, layers = anatomy.model, DynamicCache(config=anatomy.model.config).layers
    if not (
        model._supports_attention_backend
        and model.config._attn_implementation in ("sdpa", "eager")
        and all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
    ):
        return 0
    return min(getattr(layer, "sliding_window", float("inf")) for layer in layers)
