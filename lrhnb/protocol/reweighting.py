"""The causal metric of a reweighted vocabulary, which every resample needs afresh.

One costs vocabulary × width² operations. A GPU does them in float64, as the CPU does, so the two
differ only by rounding.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.protocol.metric import EPSILON, Whitened, whiten
from lrhnb.protocol.scatter import Scatter, random_half, scatter

_BLOCK_ROWS = 8192


def whiten_under(
    gamma: Floats, directions: Floats, weights: Floats | Ints | Bools, device: str = "cpu"
) -> Whitened:
    """Whiten `directions` (k, width) by the covariance of `gamma`'s rows under `weights`."""
    found = whiten_with_torch(gamma, directions, weights, device) if _is_gpu(device) else None
    return found or whiten(directions, scatter(gamma, weights))


def whiten_in_halves(
    gamma: Floats,
    directions: Floats,
    rng: np.random.Generator,
    device: str = "cpu",
    whole: Scatter | None = None,
) -> list[Whitened]:
    """`directions`, whitened by each of two random halves of the vocabulary.

    Given the scatter of the `whole`, a CPU sums one half, and the other is what remains.
    """
    in_first = random_half(len(gamma), rng)
    if whole is None or _is_gpu(device):
        return [whiten_under(gamma, directions, half, device) for half in (in_first, ~in_first)]
    first = scatter(gamma, in_first)
    second = whole + Scatter(-first.rows, -first.weight, first.mean, -first.matrix)
    return [whiten(directions, half) for half in (first, second)]


def _is_gpu(device: str) -> bool:
    # Other accelerators have no float64.
    return device.startswith("cuda")


def whiten_with_torch(
    gamma: Floats, directions: Floats, weights: Floats | Ints | Bools, device: str
) -> Whitened | None:
    """`whiten_under` on `device`. None if the covariance is singular, whose rank the CPU finds."""
    import torch

    def sent(array: np.ndarray) -> Any:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device).double()
        return torch.tensor(array, device=device).double()

    used = np.flatnonzero(weights)
    if len(used) <= gamma.shape[1]:
        return None

    def blocks() -> Iterator[tuple[Any, Any]]:
        for chosen in np.array_split(used, -(-len(used) // _BLOCK_ROWS)):
            yield sent(gamma[chosen]), sent(weights[chosen]) / float(weights.sum())

    mean, covariance = sum(shares @ rows for rows, shares in blocks()), 0
    for rows, shares in blocks():
        rows -= mean
        covariance += rows.T * shares @ rows
    factor, failed = torch.linalg.cholesky_ex(covariance)
    if failed or not torch.linalg.cond(covariance, 1) * len(factor) * EPSILON < 1:
        return None
    solved = torch.linalg.solve_triangular(factor.T, sent(directions), upper=True, left=False)
    return Whitened(solved.cpu().numpy())
