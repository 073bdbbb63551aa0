"""How many tokens a forward pass may hold, given the memory that is free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import psutil
import torch

from lrhnb.models.anatomy import Anatomy

# Past these sizes a pass gets no faster. On a CPU it gets slower, as activations leave the cache.
_USEFUL_BYTES = 4e9
_USEFUL_CPU_TOKENS = 1024
_USEFUL_ACCELERATOR_TOKENS = 16384


@dataclass(frozen=True)
class Budget:
    """The `memory` that one pass may use, and what each token takes of it, all in bytes."""

    memory: float
    useful_tokens: int
    per_cached_token: float
    per_running_token: float
    per_attended_pair: float

    @classmethod
    def of(cls, anatomy: Anatomy, memory: float | None = None) -> "Budget":
        """By default a third of the free memory: a pass, the prefixes it reuses, and slack."""
        config, device = anatomy.config, anatomy.device
        if memory is None:
            on_gpu = device.type == "cuda"
            free = (
                torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
            )
            memory = min(free / 3, _USEFUL_BYTES)
        width, size = config.hidden_size, anatomy.model.dtype.itemsize
        inner = max(
            (max(weight.shape) for weight in anatomy.blocks[-1].parameters()), default=4 * width
        )
        return cls(
            memory,
            _USEFUL_CPU_TOKENS if device.type == "cpu" else _USEFUL_ACCELERATOR_TOKENS,
            per_cached_token=2 * width * len(anatomy.blocks) * size,
            per_running_token=4 * inner * size + 24 * width,
            per_attended_pair=8 * getattr(config, "num_attention_heads", 0),
        )

    def rows(self, running: int, cached: int = 0, outputs: int = 0) -> int:
        """How many rows fit in a pass, and at least one.

        Each row runs `running` tokens, holds keys and values for `cached`, and reads out
        `outputs` numbers in float32.
        """
        attended = self.per_attended_pair * max(running, cached)
        row = running * (self.per_running_token + attended) + cached * self.per_cached_token
        fit = self.memory // (row + 16 * outputs)
        return max(1, int(min(fit, self.useful_tokens // running)))

    def groups(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Indices of contexts, longest first, in batches that fit and are mostly not padding."""
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        while order:
            longest = lengths[order[0]]
            fitting = order[: self.rows(longest, longest)]
            group = [index for index in fitting if 2 * lengths[index] + 16 >= longest]
            yield group
            order = order[len(group) :]
