"""Entropic optimal transport between two sets of equally weighted points.

Arrays give arrays. Tensors give tensors on the same device, with gradients.
"""

import math
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.geometry.checks import as_cloud

Matrix = TypeVar("Matrix", Floats, Tensor)

#: A plan of this size takes 1.6 GB, and finding it about four times that.
MAX_ENTRIES = 200_000_000
# exp overflows at 709, and the kernel is multiplied by two scalings of about its own range.
_SAFE_RANGE = 200.0
_EASY_RANGE = 30.0
_PRECISION = 1e-9
_CHECK_EVERY = 10


def transport_plan(
    host: Matrix, guest: Matrix, epsilon: float = 0.1, *, iterations: int = 2000
) -> Matrix:
    """The Sinkhorn plan between two images in the common space, under `cosine_cost`."""
    return sinkhorn(cosine_cost(host, guest), epsilon, iterations=iterations)


def cosine_cost(host: Matrix, guest: Matrix) -> Matrix:
    """C_ij = 1 − cos(host_i, guest_j), over its median: (n, d) and (m, d) give (n, m)."""
    first, second = _as_tensor(host, "The host image"), _as_tensor(guest, "The guest image")
    if first.shape[1] != second.shape[1]:
        raise LrhnbError(
            f"The two images have {first.shape[1]} and {second.shape[1]} features. "
            "Map both into the common space first, with `Alignment.transform`."
        )
    _check_size(len(first), len(second))
    unit = torch.nn.functional.normalize
    cost = 1 - unit(first, eps=1e-150) @ unit(second, eps=1e-150).T
    # torch takes the lower of the two middle values.
    median = (cost.median() - (-cost).median()) / 2
    if median < 1e-12:
        raise LrhnbError(
            "Over half of the pairs of points have the same direction, so the cosine cost has "
            "no scale. Use points that span at least two dimensions, and remove repeats."
        )
    return _like(host, cost / median)


def sinkhorn(
    cost: Matrix, epsilon: float = 0.1, *, iterations: int = 2000, tolerance: float = 1e-4
) -> Matrix:
    """Minimise Σ π_ij C_ij + ε Σ π_ij log π_ij over plans with row sums 1/n and column sums 1/m.

    The solution is π_ij = exp(f_i − C_ij/ε + g_j), and the iteration fits f and g in turn
    (Cuturi, 2013), in float64. It multiplies by exp(−C/ε) where that cannot underflow, and sums
    in logarithms where it can. It stops when the marginals' relative error is 1e-9. If the
    iterations run out first and that error is over `tolerance`, it raises `LrhnbError`.

    >>> sinkhorn(np.array([[0.0, 1.0], [1.0, 0.0]]), epsilon=1.0).round(3)
    array([[0.366, 0.134],
           [0.134, 0.366]])
    """
    if not 0 < epsilon < math.inf:
        raise LrhnbError(f"epsilon must be a positive number, not {epsilon}.")
    costs = _as_tensor(cost, "The cost matrix")
    _check_size(*costs.shape)
    logits = (costs.detach().amin(dim=1, keepdim=True) - costs).div_(epsilon)
    f, g = _potentials(logits, iterations, min(tolerance, _PRECISION))
    plan = (logits + f[:, None]).add_(g).exp_()
    error = marginal_error(plan)
    if not error <= tolerance:
        raise LrhnbError(
            f"The transport plan has not converged after {iterations} iterations at epsilon = "
            f"{epsilon:g}: a marginal is off by {error:.1e} of its target. "
            "Raise epsilon, or allow more iterations."
        )
    return _like(cost, plan)


def marginal_error(plan: Floats | Tensor) -> float:
    """The largest relative error of a row sum or a column sum."""
    masses = torch.as_tensor(plan).detach()
    sums = torch.cat([masses.sum(dim=1) * masses.shape[0], masses.sum(dim=0) * masses.shape[1]])
    return float((sums - 1).abs().max())


def _by_scaling(kernel: Tensor, potentials: Tensor) -> Tensor:
    """log Σ_j exp(logits_ij + potentials_j) for each i, given kernel = exp(logits)."""
    return (kernel @ potentials.exp()).log()


def _by_logarithms(logits: Tensor, potentials: Tensor) -> Tensor:
    return (logits + potentials).logsumexp(dim=1)


def _potentials(logits: Tensor, iterations: int, precision: float) -> tuple[Tensor, Tensor]:
    rows, columns = logits.shape
    spread = -float(logits.detach().min())
    f, g = logits.new_zeros(rows), logits.new_zeros(columns)
    if spread > _EASY_RANGE:
        # Mass crosses a wide gap in cost very slowly, so start from the answer for a larger ε.
        _, coarse = _potentials(logits / 4, min(iterations, 200), 1e-6)
        g = 4 * (coarse - coarse.mean())
        f = -math.log(rows) - _by_logarithms(logits, g)
    log_sum, matrix = (
        (_by_scaling, logits.exp()) if spread < _SAFE_RANGE else (_by_logarithms, logits)
    )
    relaxation, previous = 1.0, math.inf
    for iteration in range(1, iterations + 1):
        f_step = -math.log(rows) - log_sum(matrix, g) - f
        f = f + relaxation * f_step
        g_step = -math.log(columns) - log_sum(matrix.T, f) - g
        g = g + relaxation * g_step
        if iteration % _CHECK_EVERY == 0:
            # Each step is the logarithm of a marginal's relative error.
            error = float(torch.cat([f_step, g_step]).detach().abs().max())
            if not error > precision / 4:
                break
            if previous < 0.05:
                relaxation = _relaxation(relaxation, (error / previous) ** (1 / _CHECK_EVERY))
            previous = error
    return f, g


def _relaxation(current: float, rate: float) -> float:
    """The step length ω that the observed rate of convergence calls for.

    A nearly diagonal plan, which is what two well aligned models give, takes plain Sinkhorn many
    thousands of iterations. Near the solution the iteration is linear, so Young's theory of
    successive over-relaxation gives the best ω. The fixed point does not depend on it.
    """
    if not (current - 1) ** 0.75 < rate < 1:
        return current
    plain_rate = min((rate + current - 1) ** 2 / (rate * current**2), 1.0)
    return min(2 / (1 + math.sqrt(1 - plain_rate)), current + 0.6 * (2 - current), 1.98)


def _as_tensor(matrix: Floats | Tensor, name: str) -> Tensor:
    if not isinstance(matrix, Tensor):
        return torch.from_numpy(np.require(as_cloud(matrix, name, min_rows=1), None, ["C", "W"]))
    widened = matrix.double()
    as_cloud(widened.detach().cpu(), name, min_rows=1)
    return widened


def _like(model: Matrix, result: Tensor) -> Matrix:
    if isinstance(model, Tensor):
        return result.to(torch.promote_types(model.dtype, torch.float32))
    return cast(Matrix, result.detach().numpy())


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_ENTRIES:
        raise LrhnbError(
            f"A plan of {rows} × {columns} is past the limit of {MAX_ENTRIES:,} entries. "
            "Use a sample of the rows, or more folds."
        )
