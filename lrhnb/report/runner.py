"""Run chapters in order, so that no failed or interrupted run can harm a finished one.

Work happens in `.unfinished/` inside the run's folder, and moves out when the record exists.
"""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from lrhnb.errors import LrhnbError
from lrhnb.files import atomic, visible_files
from lrhnb.report.execution import execute, without_folders
from lrhnb.report.folder import RunFolder
from lrhnb.report.inputs import Inputs
from lrhnb.report.parameters import Parameters, nearest
from lrhnb.report.shipped import chapter_sources
from lrhnb.report.site import build_site

STAGE = ".unfinished"


@dataclass(frozen=True)
class Run:
    """How a run ended: the folder that holds its record, and each failed chapter's message."""

    folder: RunFolder
    failures: dict[str, str]


def select(only: Sequence[str] | None) -> list[str]:
    """The chapters to run, in the order of the book. `record` always runs, and runs last."""
    names = list(chapter_sources())
    for name in only or ():
        if name not in names:
            raise LrhnbError(
                f"There is no chapter `{name}`. Did you mean `{nearest(name, names)}`?"
            )
    return [name for name in names if not only or name in only or name == "record"]


def check_inputs(parameters: Parameters, chapters: Sequence[str]) -> dict[str, object]:
    """Refuse bad input for any of `chapters`, and return the identities of the inputs."""
    inputs = Inputs(parameters)
    for name in chapters:
        getattr(parameters, name).check(inputs)
    return dict(inputs.identities)


def run(parameters: Parameters, only: Sequence[str] | None = None) -> Run:
    """Check the inputs, execute the chapters, and write the record and the site."""
    chapters, folder = select(only), RunFolder(parameters.folder())
    identity = parameters.identity()
    try:
        lock = folder.lock("run").acquire(blocking=False)
    except Timeout:
        raise LrhnbError(
            f"Another run is writing to '{folder.path}'. Wait for it to end."
        ) from None
    with lock:
        folder.check(identity, {})
        print("Checking the inputs", file=sys.stderr)
        inputs = check_inputs(parameters, chapters)
        folder.check(identity, inputs)

        stage = RunFolder(folder.path / STAGE)
        shutil.rmtree(stage.path, ignore_errors=True)
        stage.claim(identity, inputs)
        for name in folder.results().keys() - set(chapters):
            _copy_chapter(name, folder, stage)
        failures = _execute_all(parameters, chapters, stage)
        if "record" in failures:
            raise LrhnbError(f"The record could not be written: {failures['record']}")
        print("Building the site", file=sys.stderr)
        build_site(stage.path)

        if any(folder.completed(name) for name in failures):
            return Run(stage, failures)
        folder.claim(identity, inputs)
        _publish(stage, folder)
        return Run(folder, failures)


def _execute_all(parameters: Parameters, chapters: list[str], stage: RunFolder) -> dict[str, str]:
    staged, sources = parameters.model_copy(update={"out": str(stage.path)}), chapter_sources()
    failures = {}
    for number, name in enumerate(chapters, 1):
        print(f"[{number}/{len(chapters)}] {name}", file=sys.stderr)
        failure = execute(sources[name], _notebook(stage, name), staged)
        if not failure and name != "record" and not stage.completed(name):
            failure = "The chapter stopped before it saved its result."
        if failure:
            failures[name] = failure
            stage.write_failure(name, without_folders(failure))
    return failures


def _notebook(folder: RunFolder, chapter: str) -> Path:
    return folder.path / "notebooks" / f"{chapter_sources()[chapter].stem}.ipynb"


def _copy(files: Sequence[Path], source: RunFolder, target: RunFolder) -> None:
    for file in files:
        with atomic(target.path / file.relative_to(source.path)) as temporary:
            shutil.copyfile(file, temporary)


def _copy_chapter(name: str, source: RunFolder, target: RunFolder) -> None:
    tables = source.results()[name].get("tables", [])
    files = [source.path / "tables" / f"{table}.csv" for table in tables]
    files += [_notebook(source, name), source.path / "results" / f"{name}.json"]
    _copy([file for file in files if file.exists()], source, target)


def _publish(stage: RunFolder, folder: RunFolder) -> None:
    """Copy the record last, so that whatever it mentions is already there."""
    for part in ("tables", "notebooks", "results"):
        _copy([file for file in visible_files(stage.path / part) if file.exists()], stage, folder)
    shutil.rmtree(folder.path / "site", ignore_errors=True)
    (stage.path / "site").rename(folder.path / "site")
    _copy([stage.path / "record.json"], stage, folder)
    shutil.rmtree(stage.path)
