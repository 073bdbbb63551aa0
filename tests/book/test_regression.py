"""The committed report is what this code produces."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from tests.book.tolerance import ABSOLUTE, RELATIVE, differences, same_text

#: Results that exist only when TruthfulQA can be downloaded.
OPTIONAL_KEYS = ("mc1_", "mc2_", "binary_", "truthfulqa")


def nbval(root, folder):
    """Run every notebook in `folder` with an empty cache, and compare each cell's output."""
    environment = {**os.environ, "LRHNB_CACHE": str(folder / "cache"), "PYTHONPATH": str(root)}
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
    finished = nbval(root, folder)
    assert finished.returncode == 0, finished.stdout[-8000:]

    [rerun] = (folder / "runs").iterdir()
    new, old = (json.loads((each / "record.json").read_bytes()) for each in (rerun, committed))
    if "truthfulqa" in new["inputs"]:
        for record in (new, old):
            reflection = record["results"]["reflection"]
            record["results"]["reflection"] = {"statistics": reflection["statistics"]}
    assert differences(comparable(new), comparable(old)) == {}
    for table in (committed / "tables").iterdir():
        pd.testing.assert_frame_equal(
            pd.read_csv(rerun / "tables" / table.name),
            pd.read_csv(table),
            rtol=RELATIVE,
            atol=ABSOLUTE,
            obj=table.name,
        )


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
