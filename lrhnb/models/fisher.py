"""The Fisher information of a hidden state: which directions change what the model predicts."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.models.activations import batches, encode, ordinary_tokens
from lrhnb.models.anatomy import Anatomy
from lrhnb.models.kernels import fast_inference
from lrhnb.models.padding import Batch


class ScoreGradients(NamedTuple):
    """One gradient g for each token, (tokens, width), and the index of the text that it is in.

    Keeping them apart lets each fold build a Fisher matrix from its own training texts.
    """

    values: Floats
    rows: Ints

    def fisher(self) -> Floats:
        """The mean of g gᵀ, (width, width), in float64."""
        values = self.values.astype(np.float64)
        return values.T @ values / len(values)


def score_gradients(
    model: Any,
    tokenizer: Any,
    texts: Sequence[str],
    site: str,
    rng: np.random.Generator,
    *,
    tokens: int = 6000,
    batch_tokens: int = 512,
) -> ScoreGradients:
    """g_t = ∂/∂h_t Σ_s log p(y_s | x_≤s), for the ordinary tokens t of randomly chosen texts.

    Each label y_s is drawn from the model's own prediction, so that E[g gᵀ] is the Fisher
    information of every prediction that h_t reaches. The text's real next tokens would give the
    "empirical Fisher", which is another matrix. Texts are drawn until they hold `tokens` tokens.
    """
    if tokens < 1:
        raise LrhnbError(f"The Fisher matrix needs at least one token, not {tokens}.")
    anatomy = Anatomy.of(model)
    contexts = encode(tokenizer, texts)
    anatomy.check_contexts(contexts)
    order = rng.permutation(len(contexts))
    enough = np.searchsorted(np.cumsum([len(contexts[row]) - 1 for row in order]), tokens)
    chosen = np.sort(order[: enough + 1])
    contexts = [contexts[row] for row in chosen]
    # Drawn here, so that the labels do not depend on how the texts are batched.
    quantiles = [rng.random(len(context)) for context in contexts]

    values, rows = [], []
    for members, batch in batches(contexts, anatomy.device, batch_tokens, "Fisher information"):
        drawn = torch.tensor(np.concatenate([quantiles[member] for member in members]))
        hidden, gradient = _gradient(anatomy, batch, site, drawn)
        ordinary = ordinary_tokens(hidden, batch)
        values.append(gradient[ordinary].float().cpu().numpy())
        rows.append(np.repeat(chosen[members], ordinary.sum(dim=1).cpu().numpy()))
    return ScoreGradients(np.concatenate(values), np.concatenate(rows))


def _gradient(
    anatomy: Anatomy, batch: Batch, site: str, quantiles: Tensor
) -> tuple[Tensor, Tensor]:
    """The states at `site` and their score gradients, each (texts, slots, width)."""
    leaves = []

    def make_leaf(hidden: Tensor) -> Tensor:
        leaves.append(hidden.detach().requires_grad_())
        return leaves[0]

    # The backward pass needs the later blocks' weights, which would pile up on the GPU that they
    # were offloaded from.
    offloaded = {"cpu", "disk"} & set(getattr(anatomy.model, "hf_device_map", {}).values())
    saving = torch.autograd.graph.save_on_cpu() if offloaded else nullcontext()
    with fast_inference(anatomy.model), torch.enable_grad(), saving, anatomy.at(site, make_leaf):
        logits = anatomy.model(
            input_ids=batch.ids, attention_mask=batch.mask, use_cache=False
        ).logits
    with torch.no_grad():
        # The gradient of log p(y) in the logits is onehot(y) − p.
        real = batch.mask.bool().to(logits.device)
        probabilities = logits.float().softmax(dim=-1)
        cumulative = probabilities.cumsum(dim=-1)
        targets = cumulative.new_zeros(real.shape).masked_scatter_(real, quantiles.to(cumulative))
        labels = torch.searchsorted(cumulative, targets[..., None] * cumulative[..., -1:])
        upstream = probabilities.neg_().scatter_add_(-1, labels, cumulative.new_ones(labels.shape))
        upstream[~real] = 0
    (gradient,) = torch.autograd.grad(logits, leaves[0], upstream.to(logits.dtype))
    return leaves[0].detach(), gradient
