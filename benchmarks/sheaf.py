"""The gluing test's false alarms and power, and its speed beside refitting every null."""

import numpy as np

from benchmarks.harness import report, report_speedup, seconds
from lrhnb.geometry.gluing import gluing_test
from lrhnb.geometry.shapes import twisted_guest

NULLS = 99


def clustered(rng, rows, width):
    centres = rng.normal(size=(8, width))[rng.integers(8, size=rows)]
    points = (rng.normal(size=(rows, width)) + centres) / np.sqrt(np.arange(1, width + 1))
    return points @ rng.normal(size=(width, width))


def linear(rng, rows=360, width=128, twist=0.0):
    host = clustered(rng, rows, width)
    return host, twisted_guest(host, twist, 0.5, rng), None


def uneven(rng):
    host, guest, _ = linear(rng, 360, 240)
    sizes = np.exp(0.4 * rng.normal(size=(360, 1)))
    return host * sizes, guest * sizes, None


def grouped(rng):
    text = np.arange(360) // 6
    host, noise = clustered(rng, 360, 100), rng.normal(size=(360, 100))
    host += 2 * host[::6][text]
    return host, host + noise + 2 * noise[::6][text], text


def rejections(world, trials, rng):
    p_values = [
        gluing_test(host, guest, rng, groups=groups, nulls=NULLS).p_value
        for host, guest, groups in (world(rng) for _ in range(trials))
    ]
    return 100 * np.mean(np.array(p_values) < 0.05)


def refit_every_null(host, sheaf, rng):
    """The direct way, given the cover: project out the global map, then solve in each patch."""
    basis = np.linalg.qr(np.column_stack([host, np.ones(len(host))]))[0]
    sample = sheaf.sample
    residuals = sample.targets - basis @ (basis.T @ sample.targets)
    inside = [(sample.patches == patch).any(axis=1) for patch in range(len(sheaf.centres))]
    for _ in range(999):
        flipped = rng.choice([-1, 1], (len(host), 1)) * residuals
        flipped -= basis @ (basis.T @ flipped)
        maps = [np.linalg.lstsq(sample.inputs[rows], flipped[rows])[0] for rows in inside]
        sheaf.edge_energies(np.array(maps))


def main():
    rng = np.random.default_rng(0)
    worlds = {"even noise": linear, "rows of uneven size": uneven, "tokens of 60 texts": grouped}
    for name, world in worlds.items():
        what = f"Gluing test: false alarms, {name}"
        report(what, rejections(world, 150, rng), "%", at_most=5, detail="150 pairs of 360 rows")
    power = rejections(lambda rng: linear(rng, 1080, 768, twist=0.5), 20, rng)
    detail = "20 pairs of 1080 × 768, 0.5 radians for each SD, noise at half of each feature's SD"
    report("Gluing test: planted twist found", power, "%", at_least=90, detail=detail)
    host, guest, _ = linear(rng, 1080, 768)
    sheaf = gluing_test(host, guest, rng, nulls=1).sheaf
    ours, theirs = (
        seconds(gluing_test, host, guest, rng),
        seconds(refit_every_null, host, sheaf, rng),
    )
    report_speedup(
        "Gluing test, 1080 × 768, 999 nulls", ours, theirs, "refitting every null, given the cover"
    )


if __name__ == "__main__":
    main()
