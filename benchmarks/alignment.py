"""Sinkhorn and the layer map against their baselines, and the mask's error rates."""

from functools import partial
from time import perf_counter

import numpy as np
import ot

from benchmarks.harness import report, report_speedup, seconds
from lrhnb.geometry.alignment import fit_alignment
from lrhnb.geometry.fibre import shuffled
from lrhnb.geometry.layer_map import layer_map
from lrhnb.geometry.mask import cross_fit
from lrhnb.geometry.similarity import cka_debiased
from lrhnb.geometry.transport import cosine_cost, sinkhorn


def planted_pair(rng, rows, widths, latent, noise=0.5):
    """Two noisy linear views of one Gaussian whose spectrum falls as a power law."""
    common = (
        rng.standard_normal((rows, latent), dtype=np.float32) * np.arange(1, latent + 1) ** -0.4
    )
    views = [common @ rng.standard_normal((latent, width)) for width in widths]
    return [view + noise * view.std() * rng.standard_normal(view.shape) for view in views]


def transport(rng):
    pair = planted_pair(rng, 1080, (768, 576), 300)
    cost = cosine_cost(*fit_alignment(*pair).transform(*pair))
    start = perf_counter()
    expected = ot.sinkhorn(
        ot.unif(1080), ot.unif(1080), cost, 0.1, method="sinkhorn_log", numItermax=2000
    )
    baseline = perf_counter() - start
    ours = seconds(sinkhorn, cost, repeats=3)
    report_speedup("Sinkhorn, 1080 points", ours, baseline, "POT's sinkhorn_log", at_least=25)
    report(
        "Largest difference from POT's plan", np.abs(sinkhorn(cost) - expected).max(), at_most=1e-9
    )


def layers(rng):
    host = rng.standard_normal((13, 1080, 768), dtype=np.float32)
    guest = rng.standard_normal((31, 1080, 576), dtype=np.float32)
    ours = seconds(partial(layer_map, permutations=199), host, guest, rng)
    # Every call costs the same, and all 80,600 would take most of an hour.
    one_call = seconds(cka_debiased, host[0], guest[0], repeats=10)
    name = "one call for each pair of layers and permutation (one call's best time × 80,600)"
    report_speedup("Layer map, 13 × 31, 199 permutations", ours, one_call * 80_600, name, 10)


def false_alarms(rng, runs=300):
    def pair():
        return planted_pair(rng, 1080, (48, 40), 24)

    def shuffled_pair():
        host, guest = pair()
        return host, shuffled(guest, rng)

    def noise():
        return rng.standard_normal((2, 1080, 48))

    for name, draw in {"shuffled pairs": shuffled_pair, "noise": noise}.items():
        results = [cross_fit(*draw(), rng) for _ in range(runs)]
        empty = 100 * np.mean([not result.kept.any() for result in results])
        retrieval = np.mean([result.retrieval for result in results])
        detail = (
            f"{runs} runs of 1080 rows; retrieval {retrieval:.4f}, chance {results[0].chance:.4f}"
        )
        report(f"Empty mask on {name}", empty, "%", at_least=95, detail=detail)


def false_discoveries(rng, runs=20):
    for share in (0.1, 0.5, 0.8):
        wrong, found = [], []
        corrupted = round(share * 1080)
        for _ in range(runs):
            host, guest = planted_pair(rng, 1080, (96, 80), 64)
            guest[:corrupted] = np.roll(guest[:corrupted], 1, axis=0)
            kept = cross_fit(host, guest, rng).kept
            wrong.append(kept[:corrupted].sum() / max(kept.sum(), 1))
            found.append(kept[corrupted:].mean())
        detail = f"{runs} runs of 1080 rows; {np.mean(found):.0%} of the true pairs kept"
        what = f"False discoveries, {share:.0%} of pairs corrupted"
        report(what, 100 * np.mean(wrong), "%", at_most=5, detail=detail)


def main():
    for benchmark in (transport, layers, false_alarms, false_discoveries):
        benchmark(np.random.default_rng(42))


if __name__ == "__main__":
    main()
