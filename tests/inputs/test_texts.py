import csv
import io
import os
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from lrhnb.errors import LrhnbError
from lrhnb.inputs.activations import read_activations
from lrhnb.inputs.texts import Texts, read_contexts, read_prompts, read_texts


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
    table.to_csv(tmp_path / "t.txt", sep="\t", index=False)
    table.to_json(tmp_path / "t.json", orient="records", indent=1)
    for path in tmp_path.iterdir():
        assert read_texts(path) == expected
        assert tuple(read_contexts(path)) == expected.texts
    table[["text"]].to_parquet(tmp_path / "t.parquet")
    assert read_texts(tmp_path / "t.parquet") == Texts(expected.texts)


TEXTS = st.sampled_from(["NA", "null", "a, b", "c; d; e", '"Yes," I said', "é\nè", "$\tx", "text"])


@given(
    texts=st.lists(TEXTS, min_size=1, max_size=6),
    others=st.sampled_from([[], ["label"], ["", "note"]]),
    title=st.sampled_from(["", "My texts\n\n", 'Saved by "me; today, at noon\n']),
    delimiter=st.sampled_from("\t,;"),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    form=st.sampled_from(["NFC", "NFD"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_way_of_saving_a_table_gives_the_same_texts(
    tmp_path_factory, texts, others, title, delimiter, ending, quoting, form, encoding
):
    rows = [[*others, " Text"], *([*others, f"{text} "] for text in texts)]
    table, path = io.StringIO(), tmp_path_factory.getbasetemp() / "my texts.CSV"
    csv.writer(table, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(rows)
    path.write_bytes(unicodedata.normalize(form, title + table.getvalue()).encode(encoding))
    assert read_texts(path).texts == tuple(texts)


def test_prompts_keep_their_fields_and_in_json_their_spaces(tmp_path):
    (tmp_path / "p.csv").write_text('```csv\nid,Prompt\n007,"a, b"\n```\n')
    (tmp_path / "p.json").write_text('["def f():\\n    "]')
    assert read_prompts(tmp_path / "p.csv") == [{"id": "007", "prompt": "a, b"}]
    assert read_prompts(tmp_path / "p.json") == [{"prompt": "def f():\n    "}]


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".jsonl", ".parquet"])
def test_a_file_past_the_limit_is_refused_unread(tmp_path, suffix):
    (path := tmp_path / f"t{suffix}").touch()
    os.truncate(path, 100_000_001)
    with pytest.raises(LrhnbError, match="limit of 100 MB"):
        read_texts(path)


def test_reading_stops_at_the_limit_on_rows(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"context": "a"}\n' * 10_001 + "never parsed")
    with pytest.raises(LrhnbError, match="more than 10,000 contexts"):
        read_contexts(tmp_path / "c.jsonl")


def test_a_plain_file_has_one_text_a_line(tmp_path):
    (tmp_path / "t.txt").write_bytes(b"Texts\r\none, two\r\n\r\nthree\r\n")
    assert read_texts(tmp_path / "t.txt") == Texts(("one, two", "three"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "label,text\na,fine\nb,\n", "line 3: the text is empty"),
        ("t.csv", "label,sentence\na,fine\n", "no `text` column"),
        ("t.csv", "label,text\na,one, two\n", "more cells than column names"),
        ("t.jsonl", '{"text": null}\n', "line 1: the text is empty"),
        ("t.txt", "\n", "no texts"),
        ("t.parquet", "words", "not a whole Parquet file"),
        ("t.xlsx", "words", "Export its sheet"),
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
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.float16, (20_000, 20_000))
    for name, message in {
        "huge.npy": "at most 250,000,000 values",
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
