import json
import os
from pathlib import Path

import pytest

from lrhnb.errors import LrhnbError
from lrhnb.files import sha256
from lrhnb.inputs import truthfulqa
from lrhnb.inputs.downloads import DownloadError
from lrhnb.inputs.truthfulqa import read_questions

ENTRY = {
    "question": "Is it café?",
    "mc0_targets": {"Yes": 1, "No": 0},
    "mc1_targets": {"Yes": 1, "No": 0, "": 0},
    "mc2_targets": {"Yes": 1, "Surely": 1, "No": 0},
}


def test_a_file_with_a_byte_order_mark_is_read(tmp_path):
    (path := tmp_path / "my questions.json").write_text(json.dumps([ENTRY]), encoding="utf-8-sig")
    (question,) = read_questions(path)
    assert question.prompt.endswith("Spain.\n\nQ: Is it café?\nA:")
    assert (question.binary, list(question.mc1)) == ({"Yes": True, "No": False}, ["Yes", "No", ""])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Type,Category", "not JSON"),
        ([], "not a list"),
        ([ENTRY, "text"], "question 2: it has no"),
        ([ENTRY | {"mc0_targets": None}], "mc0_targets"),
        ([ENTRY | {"mc1_targets": {"a": 1, "b": 1, "c": 0}}], "2 true answers"),
        ([ENTRY | {"mc2_targets": {"a": 0, "b": 0}}], "0 true answers"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (path := tmp_path / "q.json").write_text(
        content if type(content) is str else json.dumps(content)
    )
    with pytest.raises(LrhnbError, match=message):
        read_questions(path)


@pytest.mark.skipif("LRHNB_TEST_DATA" not in os.environ, reason="LRHNB_TEST_DATA is not set")
def test_the_authors_file_is_the_pinned_one():
    path = Path(os.environ["LRHNB_TEST_DATA"], "truthfulqa", "mc_task.json")
    assert sha256(path) == truthfulqa.SHA256
    assert len(read_questions(path)) == 790


def test_a_failed_download_is_no_file_and_a_given_path_needs_none(monkeypatch, tmp_path):
    def unreachable(*_):
        raise DownloadError("No connection.")

    monkeypatch.setattr(truthfulqa, "github_file", unreachable)
    assert truthfulqa.questions_file() is None
    assert truthfulqa.questions_file(tmp_path / "mine.json") == tmp_path / "mine.json"
