"""E1: steering at the head's input, where the logits are known in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.protocol.curves import Curves
from lrhnb.protocol.directions import Separable

#: The respondent's own example of a separable off-target.
FIXED_OFF_TARGETS = {"male - female": "lower - upper"}


def choose_off_targets(separable: Separable, rng: np.random.Generator) -> list[int | None]:
    """For each concept the index of a separable one, or None if it is separable from none."""
    chosen: list[int | None] = []
    for name, row in zip(separable.names, separable.mask, strict=True):
        options = np.flatnonzero(row).tolist()
        fixed = [z for z in options if separable.names[z] == FIXED_OFF_TARGETS.get(name)]
        chosen.append(int(rng.choice(fixed or options)) if options else None)
    return chosen


def contrasts(tokens: Sequence[Ints]) -> tuple[Ints, Floats]:
    """The token ids that the concepts use, and the matrix (ids, concepts) from their logits to ℓ.

    A concept's logit ℓ is the mean over its pairs of logit(target) − logit(base).
    """
    ids = np.unique(np.concatenate(tokens))
    matrix = np.zeros((len(ids), len(tokens)))
    for concept, pairs in enumerate(tokens):
        sides = np.searchsorted(ids, pairs).T
        base, target = (np.bincount(side, minlength=len(ids)) for side in sides)
        matrix[:, concept] = (target - base) / len(pairs)
    return ids, matrix


def unit_step(direction: Floats, embeddings: Floats) -> Floats:
    """The vector that κ = 1 adds: along `direction`, with the mean length of `embeddings`."""
    return direction * np.linalg.norm(embeddings, axis=1).mean() / np.linalg.norm(direction)


@dataclass(frozen=True)
class ConceptReadout:
    """The map from λ to every concept's logit, with the model's bias, scale and soft cap."""

    ids: Ints  #: the tokens that it reads
    rows: Floats  #: their scaled unembeddings, (ids, width)
    bias: Floats  #: their scaled biases, (ids,)
    contrast: Floats  #: (ids, concepts)
    soft_cap: float | None

    @classmethod
    def of(
        cls,
        gamma: Floats,
        tokens: Sequence[Ints],
        bias: Floats | None = None,
        scale: float = 1.0,
        soft_cap: float | None = None,
    ) -> "ConceptReadout":
        ids, contrast = contrasts(tokens)
        offsets = np.zeros(len(ids)) if bias is None else bias[ids].astype(np.float64)
        return cls(ids, scale * gamma[ids].astype(np.float64), scale * offsets, contrast, soft_cap)

    def logits(self, embeddings: Floats, step: Floats, kappas: Floats) -> Floats:
        """ℓ at λ + κ·step, for `embeddings` (contexts, width): (kappas, contexts, concepts)."""
        start, slope = embeddings @ self.rows.T + self.bias, self.rows @ step
        if (cap := self.soft_cap) is None:
            return start @ self.contrast + kappas[:, None, None] * (slope @ self.contrast)
        return np.array([cap * np.tanh((start + k * slope) / cap) @ self.contrast for k in kappas])

    def sweep(self, embeddings: Floats, step: Floats, kappas: Floats) -> Curves:
        """The mean and standard error of `logits` over the contexts."""
        return Curves.over_contexts(kappas, self.logits(embeddings, step, kappas))


def require_agreement(
    predicted: Floats, token_logits: Floats, contrast: Floats, epsilon: float
) -> tuple[float, float]:
    """Compare the closed form's ℓ (cases, concepts) with the model's own logits (cases, ids).

    Returns the largest discrepancy and the most that rounding at precision `epsilon` can explain.
    """
    discrepancy = float(np.abs(predicted - token_logits @ contrast).max())
    allowed = float(np.abs(token_logits).max()) * max(4 * epsilon, 2e-5)
    if not discrepancy <= allowed:
        raise LrhnbError(
            f"The closed form differs from real forward passes by {discrepancy:.3g} logits, so "
            "this model's head is not what its stored weights say. Try dtype: float32."
        )
    return discrepancy, allowed
