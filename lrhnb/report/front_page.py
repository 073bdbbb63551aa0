"""The site's first page: the question, the model, the verdicts and a figure for each."""

import base64
import html
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lrhnb.report.markup import VERDICTS, quoted
from lrhnb.report.parameters import CHAPTERS
from lrhnb.report.record import KINDS
from lrhnb.report.worth import brief_stability, worth_list

QUESTIONS = {
    "E2a": "Do two halves of the vocabulary give the same metric?",
    "E2b": "Do the data single out the inverse covariance?",
    "E2c": "Does the metric survive weighting tokens by frequency?",
    "E1 monotonicity": "Does more steering always give more of the concept?",
    "E1 leakage": "Does steering leave a separable concept alone?",
}

_PARTS = {
    "I. One model": CHAPTERS[: CHAPTERS.index("alignment")],
    "II. Two models": CHAPTERS[CHAPTERS.index("alignment") : -1],
    "Result": CHAPTERS[-1:],
}

_OPENING = """\
# Does the geometry glue?

Inside a language model, a concept such as *plural* or *French* looks like a direction. Do those
local directions fit together into one geometry? The linear representation hypothesis (**LRH**)
says that they do. Its critics predict **fractures**. A published protocol sets a threshold for each
side, and a result between the two is **neither**. This book runs that protocol and takes no side.
"""


def front_page(record: Mapping[str, Any], notebooks: Mapping[str, Any], images: Path) -> str:
    """The page as MyST Markdown. Its figures are written to the folder `images`."""
    stems = {stem[3:]: stem for stem in notebooks}
    parts = [_OPENING, _subject(record), _verdict_table(record["results"], stems)]
    if judged := worth_list(record["results"]):
        parts += ["## What each verdict is worth", judged]
    for part, chapters in _PARTS.items():
        if ran := [name for name in chapters if name in record["results"] and name in stems]:
            parts.append(f"## {part}")
        for name in ran:
            parts += _chapter(record["results"][name], stems[name], notebooks[stems[name]], images)
        if pages := "\n".join(stems[name] for name in chapters if name in stems):
            parts.append(f"```{{toctree}}\n:hidden:\n:caption: {part}\n\n{pages}\n```")
    return "\n\n".join(parts) + "\n"


def _subject(record: Mapping[str, Any]) -> str:
    roles = {"model": "The model is", "partner": "Part II pairs it with"}
    models = [
        f"{role} {quoted(record['inputs'][key]['name'])}."
        for key, role in roles.items()
        if key in record["inputs"]
    ]
    return (
        f"{' '.join(models)} The record's kind is **{record['kind']}**: {KINDS[record['kind']]}. "
        f"It lists {len(record['deviations'])} deviations from the protocol. "
        'Read it as <a href="14_record.html">a page</a> or as <a href="record.json">JSON</a>.'
    )


def _verdict_table(results: Mapping[str, Any], stems: Mapping[str, str]) -> str:
    rows = ["| Rule | Question | Verdict | Same verdict on resampling |", "|---|---|---|---|"]
    for rule, question in QUESTIONS.items():
        chapter = rule.split()[0].lower()
        result = results.get(chapter, {"status": "not run"})
        verdict = VERDICTS[result["verdicts"][rule]] if "verdicts" in result else result["status"]
        link = f"[{rule}]({stems[chapter]}.ipynb)" if chapter in stems else rule
        rows.append(f"| {link} | {question} | **{verdict}** | {brief_stability(result, rule)} |")
    return "\n".join(rows)


def _chapter(result: Mapping[str, Any], stem: str, notebook: Any, images: Path) -> Iterator[str]:
    yield f"### [{_title(notebook)}]({stem}.ipynb)"
    if result["status"] != "completed":
        yield f"**This chapter failed.** {quoted(result['error'])}"
        return
    yield result["summary"]
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if output.get("metadata", {}).get("headline"):
            (images / f"{stem}.png").write_bytes(base64.b64decode(output.data["image/png"]))
            image = output.metadata["image/png"]
            alt = html.escape(" ".join(image["alt"].split()))
            yield f'<img src="{stem}.png" alt="{alt}" width="{image["width"]}">'


def _title(notebook: Any) -> str:
    prose = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return next(text for text in prose if text.startswith("# ")).split("\n")[0].removeprefix("# ")
