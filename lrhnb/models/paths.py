"""Choose the fastest way to steer that gives the plain way's answer on this model and shape.

A fast path can be silently wrong: past a sliding window, under ALiBi, through a convolution. So
each is tried on the longest and the shortest context, with as many vectors as the real pass has.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from lrhnb.models.anatomy import Anatomy
from lrhnb.models.padding import Contexts
from lrhnb.models.passes import exit_site, finish, steer_plainly
from lrhnb.models.prefill import Path, Prefill, takes_positions

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_FASTEST_FIRST = (Path(True, True), Path(False, True), Path(True, False), Path(False, False))


@dataclass
class Paths:
    """Remembers each choice, by the shape that it was checked on. Contexts come longest first."""

    anatomy: Anatomy
    _prefills: dict[tuple[int, int], bool] = field(default_factory=dict)
    _choices: dict[tuple[int, int, str, int], Path | None] = field(default_factory=dict)

    def prefill(self, contexts: Contexts) -> Prefill | None:
        """The contexts, run once. None if this model cannot resume from a padded cache."""
        shape = len(contexts[0]), len(contexts[-1])
        if shape[0] == 1 or self._prefills.get(shape) is False:
            return None
        prefill = _attempt(partial(Prefill.of, self.anatomy, contexts))
        if prefill is not None and shape not in self._prefills:
            site = exit_site(self.anatomy)
            found = finish(self.anatomy, prefill.states[site][_extremes(contexts)])
            nothing = torch.zeros(1, self.anatomy.width(site))
            self._prefills[shape] = self._agree(found, self._plain(contexts, site, nothing))
        return prefill if self._prefills.setdefault(shape, False) else None

    def choose(self, prefill: Prefill, contexts: Contexts, site: str, count: int) -> Path | None:
        """The path for `count` vectors at once, or None where only the plain way is exact."""
        shape = len(contexts[0]), len(contexts[-1]), site, count
        if shape not in self._choices:
            self._choices[shape] = self._first_exact(prefill, contexts, site, count)
        return self._choices[shape]

    def _first_exact(
        self, prefill: Prefill, contexts: Contexts, site: str, count: int
    ) -> Path | None:
        # The probes are our own and of moderate size: a zero step or a huge one would hide errors.
        rows, states = _extremes(contexts), prefill.states[site]
        probes = torch.randn(count, states.shape[1], generator=torch.Generator().manual_seed(0))
        probes *= 0.3 * states.norm(dim=1).median().cpu() / probes.norm(dim=1, keepdim=True)
        # The last copy has the most others before it, and lies farthest from its context.
        expected = self._plain(contexts, site, probes[-1:])
        for path in _FASTEST_FIRST:
            if path.packed and not self._may_pack(prefill, count):
                continue
            tried = probes if path.packed else probes[-2:]
            found = _attempt(partial(prefill.steer, site, path, rows, tried))
            if found is not None and self._agree(found[:, -1], expected):
                return path
        return None

    def _may_pack(self, prefill: Prefill, count: int) -> bool:
        """Rule out what is known to go wrong, since half precision could hide a small error."""
        slots, config = prefill.batch.ids.shape[1], self.anatomy.config
        sliding = [layer.sliding_window for layer in prefill.cache.layers if _slides(layer)]
        return (
            takes_positions(self.anatomy)
            and not any(prefill.cache.is_linear)
            and all(slots <= window for window in sliding)
            and slots + count <= (getattr(config, "window_size", None) or slots + count)
        )

    def _plain(self, contexts: Contexts, site: str, vector: Tensor) -> Tensor:
        alone = [[contexts[row]] for row in _extremes(contexts)]
        return torch.cat([steer_plainly(self.anatomy, one, site, vector)[0] for one in alone])

    def _agree(self, found: Tensor, expected: Tensor) -> bool:
        tolerance = max(5e-5, 8 * torch.finfo(self.anatomy.model.dtype).eps)
        return bool(((found - expected).norm(dim=1) <= tolerance * expected.norm(dim=1)).all())


def _slides(layer: object) -> bool:
    return getattr(layer, "is_sliding", False)


def _extremes(contexts: Contexts) -> list[int]:
    return [0] if len(contexts[0]) == len(contexts[-1]) else [0, len(contexts) - 1]


def _attempt(run: Callable[[], Result]) -> Result | None:
    """None if the model rejects a fast path. A fault of its own will recur on the plain one."""
    try:
        return run()
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception:
        _log.debug("A fast path does not run on this model.", exc_info=True)
        return None
