"""The protocol's five decision rules. Each is a pure function of what was measured."""

import math
from collections.abc import Sequence

import numpy as np

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.protocol.curves import Outcome
from lrhnb.protocol.ruling import Check, Ruling
from lrhnb.protocol.thresholds import E1Thresholds, E2aThresholds, E2bThresholds, E2cThresholds


def _gap(first: Floats, second: Floats) -> Floats:
    return np.round(np.abs(first - second), 12)


def _ratio(value: float, reference: float) -> float:
    """A ratio of cosines, in which mere rounding error counts as zero."""
    if round(reference, 12) > 0:
        return float(value / reference)
    return math.inf if round(value, 12) > 0 else 1.0


def e2a_rule(cos_1: Floats, cos_2: Floats, surrogate: float, limits: E2aThresholds) -> Ruling:
    """Sample drift, from each pair's cosine in the two halves and the surrogate's median drift."""
    drift = _gap(cos_1, cos_2)
    small = np.maximum(np.abs(cos_1), np.abs(cos_2)) < limits.max_cosine
    share, median = float(np.mean((drift < limits.max_drift) & small)), float(np.median(drift))
    passing = f"share of pairs with |Δcos| < {limits.max_drift:g}"
    return Ruling(
        "E2a",
        (Check(f"{passing} and both |cos| < {limits.max_cosine:g}", share, "≥", limits.min_share),),
        (
            Check("median |Δcos|", median, "≥", limits.fracture_drift),
            Check(
                "its ratio to the surrogate's",
                _ratio(median, surrogate),
                "≥",
                limits.fracture_ratio,
            ),
        ),
    )


def value_at(exponents: Floats, curve: Floats, p: float) -> float:
    """The curve at a point of its grid."""
    found = np.flatnonzero(_gap(exponents, np.array(p)) == 0)
    if len(found) == 0:
        raise LrhnbError(f"The grid of exponents must contain p = {p:g}, which the rule reads.")
    return float(curve[found[0]])


def e2b_rule(exponents: Floats, curve: Floats, limits: E2bThresholds) -> Ruling:
    """The free choice, from the mean |cos| at each exponent p."""
    offset = float(abs(exponents[np.argmin(curve)] - 1))
    rises = {p: _ratio(value_at(exponents, curve, p), curve.min()) - 1 for p in limits.probes}
    low, high = limits.window
    inside = curve[(np.round(exponents, 12) >= low) & (np.round(exponents, 12) <= high)]
    variation = _ratio(inside.max(), inside.min()) - 1
    return Ruling(
        "E2b",
        (
            Check("distance of the minimum from p = 1", offset, "≤", limits.max_offset),
            *(Check(f"rise at p = {p:g}", rise, "≥", limits.min_rise) for p, rise in rises.items()),
        ),
        (
            Check(f"variation over [{low:g}, {high:g}]", variation, "<", limits.fracture_variation),
            Check("distance of the minimum from p = 1", offset, ">", limits.fracture_offset),
        ),
        needs="any",
    )


def e2c_rule(cos_uniform: Floats, cos_frequency: Floats, limits: E2cThresholds) -> Ruling:
    """The wrong distribution, from each pair's cosine under the two weightings."""
    shift = _gap(cos_uniform, cos_frequency)
    share = float(np.mean(shift < limits.max_shift))
    return Ruling(
        "E2c",
        (
            Check(
                f"share of pairs with |Δcos| < {limits.max_shift:g}", share, "≥", limits.min_share
            ),
        ),
        (Check("median |Δcos|", float(np.median(shift)), "≥", limits.fracture_shift),),
    )


def monotonicity_rule(outcomes: Sequence[Outcome], limits: E1Thresholds) -> Ruling:
    """E1's first rule: does the target logit keep rising?"""
    share = float(np.mean([outcome.kappa_star is not None for outcome in outcomes]))
    return Ruling(
        "E1 monotonicity",
        (Check("share of concepts that break", share, "≤", 0),),
        (Check("share of concepts that break", share, "≥", limits.fracture_share),),
    )


def leakage_rule(outcomes: Sequence[Outcome], limits: E1Thresholds) -> Ruling:
    """E1's second rule, over the concepts that have an off-target: does that logit stay put?"""
    watched = [outcome for outcome in outcomes if outcome.max_leakage is not None]
    worst = max(outcome.max_leakage or 0.0 for outcome in watched)
    share = float(np.mean([outcome.leaks_before_break for outcome in watched]))
    return Ruling(
        "E1 leakage",
        (Check("largest off-target change, in logits", worst, "<", limits.max_leakage),),
        (
            Check(
                "share of concepts that leak at some |κ| ≤ |κ*|", share, "≥", limits.fracture_share
            ),
        ),
    )
