"""The output head, read from the one shard that holds it and without building the model."""

from dataclasses import dataclass

import numpy as np
import torch
from safetensors import safe_open

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.models.language_model import LanguageModel, require_finite

_HEADS = ("lm_head", "embed_out")
_EMBEDDINGS = ("embed_tokens", "wte", "embeddings", "embedding", "word_embeddings", "embed_in")
_OTHER_MODALITIES = ("vision", "visual", "audio")


@dataclass(frozen=True)
class Head:
    """The rows of the head that belong to real tokens, in the precision they are stored in."""

    unembedding: Floats  #: γ, (vocabulary, width)
    bias: Floats  #: (vocabulary,), zero for most models


def head_tensor(model: LanguageModel) -> tuple[str, str]:
    """The name of the head's weight and of its file. A tied head is the input embedding."""
    files = model.checkpoint.tensor_files()
    tied = any(getattr(c, "tie_word_embeddings", False) for c in (model.full_config, model.config))
    for module in (*_HEADS, *(_EMBEDDINGS if tied else ())):
        names = [
            name
            for name in files
            if f".{name}".endswith(f".{module}.weight")
            and not any(word in name for word in _OTHER_MODALITIES)
        ]
        if names:
            name = min(names, key=len)
            return name, files[name]
    raise LrhnbError(
        f"'{model.name}' stores no language head, and none is tied to its input embedding. "
        "Use a checkpoint that was saved with its head."
    )


def read_head(model: LanguageModel) -> Head:
    """Read γ. Rows that only pad the head past the tokenizer's last id are left out."""
    name, _ = head_tensor(model)
    files = model.checkpoint.tensor_files()

    def read(tensor: str) -> Floats:
        with safe_open(model.checkpoint.shard(files[tensor]), "pt") as file:
            values = file.get_tensor(tensor)[: len(model.tokenizer)]
        require_finite(values, tensor, model.checkpoint)
        if values.dtype == torch.bfloat16:
            import ml_dtypes  # It takes half a second to load.

            return values.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return values.numpy()

    weight, bias = read(name), name.removesuffix("weight") + "bias"
    return Head(weight, read(bias) if bias in files else np.zeros(len(weight), dtype=np.float32))
