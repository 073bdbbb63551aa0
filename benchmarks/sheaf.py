"""The gluing test's false alarms and power, and its speed beside refitting every null."""

from functools import partial

import numpy as np

from benchmarks.harness import report, report_speedup, seconds
from lrhnb.geometry.gluing import gluing_test
from tests.geometry.worlds import noisy_copy, refit_every_null, tokens_of_texts, uneven_rows

GLOBAL_MAPS = {
    "even noise": partial(noisy_copy, rows=360, width=128),
    "rows of uneven size": partial(uneven_rows, rows=360, width=240),
    "tokens of 60 texts": partial(tokens_of_texts, rows=360, width=100),
}


def rejections(world, trials, rng):
    p_values = [
        gluing_test(host, guest, rng, groups=groups, nulls=99).p_value
        for host, guest, groups in (world(rng) for _ in range(trials))
    ]
    return 100 * np.mean(np.array(p_values) < 0.05)


def main():
    rng = np.random.default_rng(0)
    for name, world in GLOBAL_MAPS.items():
        what = f"Gluing test: false alarms, {name}"
        report(what, rejections(world, 150, rng), "%", at_most=5, detail="150 pairs of 360 rows")
    power = rejections(partial(noisy_copy, rows=1080, width=768, twist=0.5), 20, rng)
    detail = "20 pairs of 1080 × 768, 0.5 radians for each SD, noise at half of each feature's SD"
    report("Gluing test: planted twist found", power, "%", at_least=90, detail=detail)
    host, guest, _ = noisy_copy(rng, 1080, 768)
    ours, theirs = (
        seconds(way, host, guest, rng, repeats=3) for way in (gluing_test, refit_every_null)
    )
    baseline = "refitting every null with stored factors, after the same set-up"
    report_speedup("Gluing test, 1080 × 768, 999 nulls", ours, theirs, baseline, at_least=2)


if __name__ == "__main__":
    main()
