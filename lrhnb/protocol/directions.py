"""Concept directions, and which pairs of concepts count as causally separable."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.errors import LrhnbError

#: Concepts of one family vary the same property. Members are listed by the base side of the name.
FAMILIES = {
    "verbs": ["verb", "Ving", "3pSg"],
    "adjectives": ["adj"],
    "languages": ["English", "French", "German", "Spanish"],
}


def pair_differences(gamma: Floats, pairs: Ints) -> Floats:
    """γ(target) − γ(base) for (base, target) token ids (pairs, 2): (pairs, width), in float64."""
    return gamma[pairs[:, 1]].astype(np.float64) - gamma[pairs[:, 0]].astype(np.float64)


def concept_directions(gamma: Floats, tokens: Sequence[Ints]) -> Floats:
    """γ̄W, the mean difference over each concept's pairs: (concepts, width)."""
    return np.array([pair_differences(gamma, pairs).mean(axis=0) for pairs in tokens])


def random_word_pairs(
    like: Sequence[Ints], vocabulary: int, rng: np.random.Generator
) -> list[Ints]:
    """Nonsense concepts: as many pairs as each of `like` has, of two different random tokens."""
    bases = [rng.integers(vocabulary, size=len(pairs)) for pairs in like]
    return [
        np.column_stack([base, (base + rng.integers(1, vocabulary, len(base))) % vocabulary])
        for base in bases
    ]


@dataclass(frozen=True)
class Separable:
    """A set of unordered pairs of concepts. Call it on a matrix to read those pairs' entries."""

    names: list[str]
    mask: Bools  #: symmetric, false on the diagonal, (concepts, concepts)

    def __call__(self, matrices: Floats) -> Floats:
        """Map (..., concepts, concepts) to (..., pairs)."""
        return matrices[..., np.triu(self.mask)]

    def __len__(self) -> int:
        return int(self.mask.sum()) // 2

    def table(self, **columns: Floats | Bools) -> pd.DataFrame:
        """One row for each pair, with the given columns, each of shape (pairs,)."""
        w, z = np.array(self.names, dtype=object)[np.array(np.nonzero(np.triu(self.mask)))]
        return pd.DataFrame({"concept_w": w, "concept_z": z, **columns})


def all_pairs(names: Sequence[str]) -> Separable:
    """Every pair of different concepts."""
    return Separable(list(names), ~np.eye(len(names), dtype=bool))


def separable_pairs(
    names: Sequence[str],
    families: Mapping[str, Sequence[str]] = FAMILIES,
    listed: Sequence[tuple[str, str]] | None = None,
) -> Separable:
    """The `listed` pairs if there is a list, and otherwise all that share no family.

    A family's member is a concept's whole name, or the base side of it.
    """
    mask = np.zeros((len(names), len(names)), dtype=bool)
    for (w, first), (z, second) in itertools.combinations(enumerate(names), 2):
        if listed is None:
            mask[w, z] = not any(
                all({name, name.split(" - ")[0]} & set(members) for name in (first, second))
                for members in families.values()
            )
        else:
            mask[w, z] = any({first, second} == set(pair) for pair in listed)
    if not mask.any():
        raise LrhnbError(
            "No two measurable concepts are separable. Add a concept from another family, "
            "or change metric.families or metric.separable."
        )
    return Separable(list(names), mask | mask.T)
