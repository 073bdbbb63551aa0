"""The manual says what the product does."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer

from docs import parameter_tables
from lrhnb.cli import app
from lrhnb.report.parameter_files import read_parameters
from lrhnb.report.parameters import Parameters

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.stem for page in pages])


@pytest.mark.book
@pages_with("python")
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    (tmp_path / "rendered/small").mkdir(parents=True)
    shutil.copy(ROOT / "rendered/small/record.json", tmp_path / "rendered/small")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(block, namespace)


@pages_with("sh")
def test_the_commands_have_real_targets_options_and_keys(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    for words in (shlex.split(line, comments=True) for line in lines):
        if words[:1] == ["make"]:
            assert words[1] in targets
        elif words[:1] == ["lrhnb"]:
            command = typer.main.get_command(app).commands[words[1]]
            overrides = command.make_context(words[1], words[2:]).params.get("overrides")
            Parameters.of(read_parameters("small", overrides or ()))


@pytest.mark.parametrize("page", PAGES, ids=[page.stem for page in PAGES])
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_parameter_manual_is_current():
    assert parameter_tables.PAGE.read_text("utf-8") == parameter_tables.page()


def test_the_documented_tables_have_their_columns():
    listing = (ROOT / "docs/record.md").read_text("utf-8").partition("## Tables")[2]
    rows = re.findall(r"^\| (`.*`) \| `(.*?)`", listing, re.M)
    assert len(rows) == 9
    for names, columns in rows:
        for name in re.findall(r"\w+", names):
            table = pd.read_csv(ROOT / f"rendered/small/tables/{name}.csv")
            assert set(columns.split(", ")) <= set(table.columns)


def test_the_readme_gives_the_committed_verdicts():
    results = json.loads((ROOT / "rendered/small/record.json").read_bytes())["results"]
    committed = {rule: v for r in results.values() for rule, v in r.get("verdicts", {}).items()}
    rows = re.findall(r"^\| (E[12][^|]*?) \|[^|]*\| \*\*(\w+)", PAGES[0].read_text("utf-8"), re.M)
    assert {rule: verdict.lower() for rule, verdict in rows} == committed
