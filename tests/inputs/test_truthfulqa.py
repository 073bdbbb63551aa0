import json

import pytest

from lrhnb.errors import LrhnbError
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
