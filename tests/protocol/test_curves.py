import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lrhnb.protocol.curves import Curves, first_break, grid, judge
from lrhnb.protocol.thresholds import E1Thresholds

LIMITS = E1Thresholds()
KAPPAS = grid(-8, 8, 0.25)


def test_grids_are_the_protocols_and_exact():
    assert len(KAPPAS) == 65
    assert grid(0, 1.5, 0.05).tolist() == [step / 20 for step in range(31)]


def test_mean_and_error_are_over_contexts():
    logits = np.random.default_rng(0).standard_normal((65, 10, 3))
    curves = Curves.over_contexts(KAPPAS, logits)
    np.testing.assert_allclose(curves.mean, logits.mean(axis=1))
    np.testing.assert_allclose(curves.error, stats.sem(logits, axis=1))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("points", "depth", "breaks"), [(3, 0.301, True), (3, 0.3, False), (2, 5, False)]
)
def test_a_break_is_three_points_over_three_errors(sign, points, depth, breaks):
    curve = KAPPAS.copy()
    curve[(sign * KAPPAS > 2) & (sign * KAPPAS <= 2 + points / 4)] = sign * (2 - depth)
    found = first_break(KAPPAS, curve, np.full(65, 0.1), LIMITS)
    assert found == (sign * 2.25 if breaks else None)


def test_a_slow_decline_counts_from_the_running_extreme():
    curve = np.where(KAPPAS < 1, KAPPAS, 1 - 0.16 * (KAPPAS - 1))
    assert first_break(KAPPAS, curve, np.full(65, 0.1), LIMITS) == 3.0


def plain_break(curve, error):
    middle = len(curve) // 2
    for distance in range(1, middle - 1):
        for sign in (1, -1):
            arm = [sign * curve[middle + sign * i] for i in range(middle + 1)]
            run = range(distance, distance + 3)
            if all(max(arm[: i + 1]) - arm[i] > 3 * error[middle + sign * i] for i in run):
                return sign * distance
    return None


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 2)), min_size=17, max_size=17))
def test_kappa_star_matches_a_plain_walk(points):
    curve, error = np.array(points, dtype=float).T
    assert first_break(grid(-8, 8, 1), curve, error, LIMITS) == plain_break(curve, error)


@pytest.mark.parametrize(("slope", "leak", "counts"), [(0.23, 2.25, True), (0.21, 2.5, False)])
def test_leakage_counts_at_or_before_the_break(slope, leak, counts):
    mean = np.column_stack([np.where(KAPPAS > 2, 0, KAPPAS), 7 + slope * KAPPAS])
    outcome = judge(Curves(KAPPAS, mean, np.full_like(mean, 0.1)), 0, 1, LIMITS)
    assert (outcome.kappa_star, outcome.first_leak) == (2.25, leak)
    assert outcome.max_leakage == pytest.approx(8 * slope)
    assert outcome.leaks_before_break is counts
