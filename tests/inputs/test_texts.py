from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from lrhnb.errors import LrhnbError
from lrhnb.inputs.activations import read_activations
from lrhnb.inputs.texts import Texts, read_texts


def test_the_bundled_texts_are_24_fields_of_45_with_no_template():
    bundled = read_texts()
    fields = Counter(bundled.labels)
    assert list(fields.values()) == [45] * 24
    assert {"geometry", "topology", "optimal transport"} <= set(fields)
    words = [text.lower().split() for text in set(bundled.texts)]
    assert len(words) == 1080
    assert all(8 <= len(text) <= 30 for text in words)
    phrases = Counter(tuple(text[i : i + 3]) for text in words for i in range(len(text) - 2))
    assert max(phrases.values()) < 10
    assert max(Counter(text[0] for text in words).values()) < 54


def test_every_table_format_gives_the_same_texts(tmp_path):
    expected = Texts(('a, "b"; c', "NA", "é\nè", "NA"), ("1", "2", "3", "2"))
    table = pd.DataFrame({"other": 0, "text": expected.texts, "label": [1, 2, 3, 2]})
    table.to_csv(tmp_path / "t.csv", encoding="utf-8-sig")
    table.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "t.parquet")
    assert [read_texts(path) for path in tmp_path.iterdir()] == [expected] * 4
    table[["text"]].to_parquet(tmp_path / "t.parquet")
    assert read_texts(tmp_path / "t.parquet") == Texts(expected.texts)


def test_a_plain_file_has_one_text_a_line(tmp_path):
    (tmp_path / "t.txt").write_bytes(b"one, two\r\n\r\nthree\r\n")
    assert read_texts(tmp_path / "t.txt") == Texts(("one, two", "three"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "label,text\na,fine\nb,\n", "line 3: the text is empty"),
        ("t.csv", "label,sentence\na,fine\n", "no `text` column"),
        ("t.csv", "label,text\na,one, two\n", "more cells than column names"),
        ("t.jsonl", '{"text": null}\n', "line 1: the text is empty"),
        ("t.txt", "\n", "no texts"),
        ("t.parquet", "words", "not a Parquet file"),
    ],
)
def test_bad_text_files_are_refused(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(LrhnbError, match=message):
        read_texts(tmp_path / name)


def test_activations_come_from_either_format(tmp_path):
    matrix = torch.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "a.npy", matrix.half().numpy())
    save_file({"states": matrix.bfloat16()}, tmp_path / "a.safetensors")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_activations(path), matrix.numpy())


def test_bad_activation_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.save(tmp_path / "tokens.npy", np.zeros((2, 3, 4)))
    save_file({"a": torch.ones(1), "b": torch.ones(1)}, tmp_path / "two.safetensors")
    (tmp_path / "empty.safetensors").touch()
    for name, message in {
        "objects.npy": "Python objects",
        "tokens.npy": r"shape \(2, 3, 4\)",
        "two.safetensors": "2 tensors",
        "empty.safetensors": "damaged",
        "missing.npy": "no file",
        "a.pt": "not a .npy",
    }.items():
        with pytest.raises(LrhnbError, match=message):
            read_activations(tmp_path / name)


def test_a_title_above_the_header_is_no_text(tmp_path):
    (tmp_path / "t.csv").write_text("My sentences,\n\nLabel,Text\na,one\nb,text\n")
    found = read_texts(tmp_path / "t.csv")
    assert (found.texts, found.labels) == (("one", "text"), ("a", "b"))
