"""E1's outcomes under other word lists, with the contexts and off-targets held fixed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrhnb.arrays import Floats, Ints
from lrhnb.progress import track
from lrhnb.protocol.curves import Outcome, judge
from lrhnb.protocol.directions import pair_differences
from lrhnb.protocol.e1 import ConceptReadout, unit_step
from lrhnb.protocol.metric import Spectrum
from lrhnb.protocol.resampling import PairBootstrap
from lrhnb.protocol.thresholds import E1Thresholds


def affine_outcomes(
    slopes: Floats, off_targets: Sequence[int | None], kappas: Floats, limits: E1Thresholds
) -> list[Outcome]:
    """What `judge` finds in rising straight lines. `slopes[w, z]` is dℓ_z/dκ while w is steered."""
    magnitudes = np.unique(np.abs(kappas))
    rates = np.abs(slopes[np.arange(len(slopes)), [z or 0 for z in off_targets]])
    leaks = np.round(np.outer(rates, magnitudes), 12)
    firsts = np.array([*magnitudes.tolist(), None])[(leaks <= limits.max_leakage).sum(axis=1)]
    return [
        Outcome(None, None, None) if z is None else Outcome(None, first, largest)
        for z, first, largest in zip(off_targets, firsts, leaks[:, -1].tolist(), strict=True)
    ]


def affine_slopes(
    differences: Floats, spectrum: Spectrum, bootstrap: PairBootstrap, lengths: Floats
) -> Floats:
    """dℓ_Z/dκ = L_W γ̄_Wᵀ M γ̄_Z / ‖M γ̄_W‖ in each resample: (resamples, concepts, concepts).

    `lengths` holds each L_W: the mean ‖λ‖ of its contexts. `differences` carry any logit scale.
    """
    along = differences @ spectrum.vectors
    causal, squared = (bootstrap.grams(along / spectrum.values**power) for power in (0.5, 1))
    return causal * (lengths / np.sqrt(np.einsum("bww->bw", squared)))[..., None]


def redrawn_outcomes(
    readout: ConceptReadout,
    tokens: Sequence[Ints],
    spectrum: Spectrum,
    embeddings: Sequence[Floats],
    off_targets: Sequence[int | None],
    bootstrap: PairBootstrap,
    kappas: Floats,
    limits: E1Thresholds,
) -> list[list[Outcome]]:
    """Each resample's outcomes: from slopes on an affine head, and by full sweeps under a cap."""
    if readout.soft_cap is None:
        places = np.searchsorted(readout.ids, np.concatenate(tokens))
        lengths = np.array([np.linalg.norm(each, axis=1).mean() for each in embeddings])
        slopes = affine_slopes(pair_differences(readout.rows, places), spectrum, bootstrap, lengths)
        return [affine_outcomes(each, off_targets, kappas, limits) for each in slopes]
    outcomes: list[list[Outcome]] = [[] for _ in range(len(bootstrap))]
    for w, z in enumerate(track(off_targets, "Resampling the sweeps")):
        read = [w] if z is None else [w, z]
        ids = np.unique(np.concatenate([tokens[each] for each in read]))
        rows = np.searchsorted(readout.ids, ids)
        part = replace(readout, ids=ids, rows=readout.rows[rows], bias=readout.bias[rows])
        contrasts = np.zeros((len(bootstrap), len(ids), len(read)))
        for column, each in enumerate(read):
            signs = np.zeros((len(tokens[each]), len(ids)))
            np.put_along_axis(signs, np.searchsorted(ids, tokens[each]), [[-1, 1]], axis=1)
            contrasts[..., column] = bootstrap.weights[each] @ signs
        steering = spectrum.riesz(contrasts[..., 0] @ part.rows)
        for found, contrast, direction in zip(outcomes, contrasts, steering, strict=True):
            step = unit_step(direction, embeddings[w])
            curves = replace(part, contrast=contrast).sweep(embeddings[w], step, kappas)
            found.append(judge(curves, 0, None if z is None else 1, limits))
    return outcomes
