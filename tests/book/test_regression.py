"""The committed report is what this code produces."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from lrhnb.report.arithmetic import arithmetic
from tests.book.tolerance import ABSOLUTE, RELATIVE, UNCOMPARED, differences, same_text

#: Results that exist only when TruthfulQA can be downloaded.
OPTIONAL_KEYS = ("mc1_", "mc2_", "binary_", "truthfulqa")


#: Part II samples labels, picks neighbours and counts bars, where a last bit can tip a choice. On a
#: machine that rounds differently, these statistics are compared, each within the amount beside it.
HEADLINES = {
    "alignment": {"cka": 0.002, "cka_debiased": 0.002, "retrieval": 0.005, "kept": 3},
    "ricci_flow": {"mean_curvature": 0.01, "variance_after_flow": 0.01},
    "homology": {"h1_bars": 80, "largest_ratio": 0.1},
    "sheaf": {"energy_ratio": 0.02, "p_value": 0.1},
    "reflection": {"loss_host": 0.002, "loss_reflected": 0.003, "loss_always_change": 0.003},
}


def nbval(root, folder, uncompared=()):
    """Run every notebook in `folder` with an empty cache, and compare each cell's output."""
    environment = {**os.environ, "LRHNB_CACHE": str(folder / "cache"), "PYTHONPATH": str(root)}
    environment[UNCOMPARED] = " ".join(uncompared)
    line = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "tests.book.tolerance", "--nbval"]
    line += ["--nbval-current-env", *sorted(file.name for file in folder.glob("*.ipynb"))]
    return subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)


def comparable(value):
    """A record without what depends on the machine, or on data that needs a download."""
    if not isinstance(value, dict):
        return value
    return {
        key: comparable(inner)
        for key, inner in value.items()
        if key != "environment" and not key.startswith(OPTIONAL_KEYS)
    }


@pytest.mark.book
def test_a_rerun_gives_the_committed_report(root, tmp_path):
    committed = root / "rendered" / "small"
    folder = shutil.copytree(committed / "notebooks", tmp_path / "notebooks")
    old = json.loads((committed / "record.json").read_bytes())
    loose = {} if old["environment"]["arithmetic"] == arithmetic() else HEADLINES
    finished = nbval(root, folder, loose)
    assert finished.returncode == 0, finished.stdout[-8000:]

    [rerun] = (folder / "runs").iterdir()
    new = json.loads((rerun / "record.json").read_bytes())
    for chapter, amounts in loose.items():
        found, expected = (record["results"].pop(chapter)["statistics"] for record in (new, old))
        for key, amount in amounts.items():
            assert found[key] == pytest.approx(expected[key], abs=amount), f"{chapter}.{key}"
    for table in (name for result in old["results"].values() for name in result["tables"]):
        if table not in OPTIONAL_KEYS:
            frames = (pd.read_csv(each / "tables" / f"{table}.csv") for each in (rerun, committed))
            pd.testing.assert_frame_equal(*frames, rtol=RELATIVE, atol=ABSOLUTE, obj=table)
    if not loose and "truthfulqa" in new["inputs"] | old["inputs"]:
        for results in (new["results"], old["results"]):
            results["reflection"] = results["reflection"]["statistics"]
    assert differences(comparable(new), comparable(old)) == {}


@pytest.mark.book
@pytest.mark.parametrize(("stored", "passes"), [("0.0433", True), ("0.0452", False)])
def test_nbval_fails_on_a_changed_number(root, tmp_path, stored, passes):
    output = nbformat.v4.new_output("display_data", {"text/markdown": f"It is {stored}."})
    source = "display({'text/markdown': 'It is 0.0432.'}, raw=True)"
    cell = nbformat.v4.new_code_cell(source, outputs=[output], execution_count=1)
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "one.ipynb")
    assert nbval(root, tmp_path).returncode == (0 if passes else 1)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("drift 0.1 or 90.0%", "drift 0.0999 or 90.1%", True),
        ("1.2e-07", "-3e-09", True),
        ("0.043", "0.045", False),
        ("0.5", "-0.5", False),
        ("1003 pairs", "1004 pairs", False),
        ("verdict lrh", "verdict neither", False),
        ("commit 607a30", "commit 607a31", False),
    ],
)
def test_the_tolerance(first, second, same):
    assert same_text(first, second) is same
    assert bool(differences({"a": [1.0, first]}, {"a": [1.001, second]})) is not same
