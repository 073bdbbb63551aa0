"""Real forward passes at the head's input, where the protocol's λ lives."""

from dataclasses import dataclass

import numpy as np
import torch

from lrhnb.arrays import Floats, Ints
from lrhnb.models.anatomy import POST_NORM, Anatomy
from lrhnb.models.budget import Budget
from lrhnb.models.kernels import fast_inference
from lrhnb.models.language_model import LanguageModel
from lrhnb.models.padding import Contexts, pad
from lrhnb.models.passes import last_states
from lrhnb.progress import track


@dataclass(frozen=True)
class Embeddings:
    """λ(x) for some contexts, and what the model does to its head's output."""

    values: Floats  #: (contexts, width)
    scale: float
    soft_cap: float | None


def embed(model: LanguageModel, contexts: Contexts) -> Embeddings:
    """The vector that enters the head at each context's last token. Repeats are run once."""
    anatomy = Anatomy.of(model.network)
    index: dict[tuple[int, ...], int] = {}
    positions = [index.setdefault(tuple(map(int, each)), len(index)) for each in contexts]
    values = last_states(anatomy, list(index), [POST_NORM])[POST_NORM].double().numpy()
    return Embeddings(values[positions], anatomy.traced.scale, anatomy.traced.soft_cap)


def steered_logits(model: LanguageModel, contexts: Contexts, steps: Floats, tokens: Ints) -> Floats:
    """The model's own logits for `tokens`, with `steps[i]` added to the λ of `contexts[i]`.

    This is the plain way, a whole forward pass for each row, and serves to check closed forms.
    Shapes: `steps` (contexts, width); the result (contexts, tokens).
    """
    anatomy = Anatomy.of(model.network)

    def run(rows: list[int]) -> Floats:
        batch = pad([contexts[row] for row in rows], anatomy.device)

        def steer(hidden: torch.Tensor) -> torch.Tensor:
            last = batch.last(hidden).float() + torch.tensor(steps[rows]).to(hidden.device)
            return last.to(hidden.dtype)[:, None]

        with anatomy.at(POST_NORM, steer):
            output = model.network(input_ids=batch.ids, attention_mask=batch.mask, use_cache=False)
        return output.logits[:, 0].float().cpu().numpy()[:, tokens]

    logits = np.empty((len(contexts), len(tokens)))
    groups = list(Budget.of(anatomy).groups([len(context) for context in contexts]))
    with fast_inference(model.network):
        for rows in track(groups, "Steered forward passes"):
            logits[rows] = run(rows)
    return logits
