"""Exact transport for thousands of problems with a dozen points each."""

import numpy as np
from numba import njit
from ot.lp.emd_wrap import emd_c
from scipy.optimize import linear_sum_assignment

from lrhnb.arrays import Floats

_OPTIMAL = 1
_MAX_PIVOTS = 10**8


def earth_mover(supply: Floats, demand: Floats, cost: Floats, *, equal_masses: bool) -> float:
    """The least cost of moving `supply` (m,) onto `demand` (n,), at `cost` (m, n) for each unit.

    The arrays are contiguous float64 and the totals equal: `ot.emd2` checks this on every call,
    at ten times the price of solving. When every mass is the same, some optimal plan is a
    permutation (Birkhoff), and an assignment solver finds it three times faster still.
    `cost` is overwritten.
    """
    if equal_masses:
        return cost[linear_sum_assignment(cost)].sum() * supply[0]
    removed = _centre(supply, demand, cost)
    _, total, _, _, status = emd_c(supply, demand, cost, _MAX_PIVOTS, 1)
    if status != _OPTIMAL:
        raise ArithmeticError(f"The network simplex stopped with status {status}.")
    return total + removed


@njit(cache=True)
def _centre(supply: Floats, demand: Floats, cost: Floats) -> float:
    """Take a constant from each row and each column, and return what that takes from any plan.

    The best plan stays the same, and the simplex reaches it a third sooner.
    """
    height, width = cost.shape
    removed, lowest = 0.0, np.zeros(width)
    for row in range(height):
        mean = cost[row].sum() / width
        removed += mean * supply[row]
        for column in range(width):
            cost[row, column] -= mean
            lowest[column] = min(lowest[column], cost[row, column])
    for row in range(height):
        for column in range(width):
            cost[row, column] -= lowest[column]
    return removed + (lowest * demand).sum()
