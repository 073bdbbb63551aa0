"""The data of Park, Choe and Veitch (arXiv 2311.03658), which users download from the authors."""

import json
from pathlib import Path

from lrhnb.inputs.downloads import github_file

REPOSITORY = "KihoPark/linear_rep_geometry"
COMMIT = "40bee00b50a6fafcf2ee4db2c01602023aa366cc"

#: `Concepts.sha256` of their 27 files, by which a local copy is recognised as theirs.
CONCEPTS_SHA256 = "5d92313aec15e6d32148772872b9dd63cd5e6217e43ad785478340f1d4f833da"
#: The same for their paired contexts.
PAIRED_CONTEXTS_SHA256 = "b6b67a772d802b55a100bd92ca4d0f6616031797bf5da94dc14b9c2cf20d7af0"

#: Their Table 2: the 27 concepts in order, each with the pairs that LLaMA-2 keeps.
TABLE_2 = {
    "verb - 3pSg": 32,
    "verb - Ving": 31,
    "verb - Ved": 47,
    "Ving - 3pSg": 27,
    "Ving - Ved": 34,
    "3pSg - Ved": 29,
    "verb - V + able": 6,
    "verb - V + er": 14,
    "verb - V + tion": 8,
    "verb - V + ment": 11,
    "adj - un + adj": 5,
    "adj - adj + ly": 18,
    "small - big": 20,
    "thing - color": 21,
    "thing - part": 13,
    "country - capital": 15,
    "pronoun - possessive": 4,
    "male - female": 11,
    "lower - upper": 34,
    "noun - plural": 63,
    "adj - comparative": 19,
    "adj - superlative": 9,
    "frequent - infrequent": 32,
    "English - French": 46,
    "French - German": 35,
    "French - Spanish": 35,
    "German - Spanish": 22,
}


def download(folder: str) -> Path:
    """The local copy of their `word_pairs` or `paired_contexts` folder."""
    hashes = json.loads((Path(__file__).parent / "data" / "respondent.json").read_bytes())
    files = [
        github_file(REPOSITORY, COMMIT, path, sha256)
        for path, sha256 in hashes.items()
        if path.startswith(folder)
    ]
    return files[0].parent
