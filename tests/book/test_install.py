"""An installed wheel works outside the checkout."""

import json
import os
import subprocess
import sys

import pytest
import yaml

pytestmark = pytest.mark.book


def test_a_wheel_runs_e2_and_hands_out_its_notebooks(root, tmp_path, small_run):
    target, folder = tmp_path / "installed", tmp_path / "my study"
    folder.mkdir()
    (folder / "tiny.yaml").write_text(yaml.safe_dump(small_run))
    environment = {**os.environ, "PYTHONPATH": str(target)}

    def python(*arguments):
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    python("-m", "pip", "install", "--no-deps", "--target", target, root)
    probe = (
        "from lrhnb.inputs import concepts as c; print(c.__file__, len(c.Concepts.read().pairs))"
    )
    assert python("-c", probe).stdout.strip() == f"{target}/lrhnb/inputs/concepts.py 27"

    python(target / "bin" / "lrhnb", "run", "tiny.yaml", "--only", "e2a,e2c", "--out", "out")
    python(target / "bin" / "lrhnb", "init", ".")
    for chapter in ("03_e2b", "14_record"):
        arguments = [
            f"notebooks/{chapter}.ipynb",
            "copy.ipynb",
            "-f",
            "tiny.yaml",
            "-p",
            "out",
            "out",
        ]
        assert "warn" not in python("-m", "papermill", *arguments).stderr.lower()
    results = json.loads((folder / "out" / "record.json").read_bytes())["results"]
    assert [(name, result["status"]) for name, result in results.items()] == [
        (name, "completed") for name in ("e2a", "e2b", "e2c")
    ]
