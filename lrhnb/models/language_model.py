"""A handle on a causal language model that loads each part only when it is used."""

import gc
import weakref
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.models.auto import modeling_auto

from lrhnb.cache import cache_folder, cached
from lrhnb.errors import LrhnbError
from lrhnb.models.checkpoint import Checkpoint
from lrhnb.models.placement import loading_options
from lrhnb.progress import track

_WITH_HEAD = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


def choose_device(device: str) -> torch.device:
    """`auto` is CUDA where there is one and otherwise the CPU."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LrhnbError(f"This machine has no device '{device}'. Use device: auto.") from error
    return torch.device(device)


@dataclass(frozen=True)
class LanguageModel:
    """A checkpoint with the precision and device to run it in.

    Cached steps take this handle, so that a run whose results are stored loads no weights.
    """

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def open(cls, model: str, device: str = "auto", dtype: str = "auto") -> "LanguageModel":
        """Open a folder, a Hub name or `name@revision`, and refuse what has no language head.

        `dtype="auto"` is float32 on a CPU, and the precision of the stored weights on a GPU.
        """
        checkpoint, place = Checkpoint.find(model), choose_device(device)
        stored = _read_config(checkpoint).dtype
        automatic = stored if stored and place.type != "cpu" else torch.float32
        return cls(checkpoint, place, automatic if dtype == "auto" else getattr(torch, dtype))

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def epsilon(self) -> float:
        """The relative rounding error of its arithmetic."""
        return torch.finfo(self.dtype).eps

    @cached_property
    def full_config(self) -> Any:
        """The configuration as stored, with any multimodal wrapper."""
        return _read_config(self.checkpoint)

    @property
    def config(self) -> Any:
        """The configuration of the text model."""
        return self.full_config.get_text_config()

    @cached_property
    def tokenizer(self) -> Any:
        problem = f"'{self.name}' has no usable tokenizer. Save its tokenizer beside the weights."
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.checkpoint.folder, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise LrhnbError(problem) from error
        # With no files, transformers builds a tokenizer that knows only its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise LrhnbError(problem)
        return tokenizer

    @cached_property
    def network(self) -> Any:
        """The transformers model, in evaluation mode and without parameter gradients."""
        self.check_weights()
        # Weights that stay on the disk are read from their shards. Only converted ones go here.
        (cache_folder() / "offload").mkdir(exist_ok=True)
        offload = TemporaryDirectory(dir=cache_folder() / "offload")
        network, report = _loader(self.full_config).from_pretrained(
            self.checkpoint.folder,
            dtype=self.dtype,
            offload_folder=offload.name,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **loading_options(self.device),
        )
        weakref.finalize(network, offload.cleanup)
        if missing := sorted(report["missing_keys"]):
            raise LrhnbError(
                f"'{self.name}' lacks {len(missing)} of its weights, among them {missing[0]}, "
                "which would load as random numbers. Use a complete checkpoint."
            )
        return network.eval().requires_grad_(False)

    def check_weights(self) -> None:
        """Download every shard, and refuse NaN or infinite weights."""
        for filename in self.checkpoint.shard_names():
            self.checkpoint.shard(filename)
            cached(_check_shard)(self.checkpoint, filename)

    def release(self) -> None:
        """Free the weights. They load again if they are needed again."""
        if self.__dict__.pop("network", None) is not None:
            gc.collect()
            torch.cuda.empty_cache()


def require_finite(tensor: torch.Tensor, name: str, checkpoint: Checkpoint) -> None:
    """Refuse a damaged weight, without copying it."""
    if tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
        raise LrhnbError(
            f"{name} of '{checkpoint.name}' holds NaN or infinite values. "
            "Use an undamaged checkpoint."
        )


def _check_shard(checkpoint: Checkpoint, filename: str) -> None:
    with safe_open(checkpoint.shard(filename), "pt") as file:
        # Infinite clipping bounds and masks are stored on purpose, so only parameters are read.
        for name in track(file.keys(), f"Checking {filename}"):
            if not name.endswith(("_min", "_max", "masked_bias")):
                require_finite(file.get_tensor(name), name, checkpoint)


def _loader(config: Any) -> Any:
    """The transformers class that loads this model with its head, or None."""
    if config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return transformers.AutoModelForCausalLM
    if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return transformers.AutoModelForImageTextToText
    return None


def _read_config(checkpoint: Checkpoint) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise LrhnbError(
            f"'{checkpoint.name}' has no config.json that transformers {transformers.__version__} "
            "can read by itself. Code from a model's repository is never run."
        ) from error
    architecture = (config.architectures or [f"{config.model_type}ForCausalLM"])[0]
    if config.is_encoder_decoder or not architecture.endswith(_WITH_HEAD) or not _loader(config):
        raise LrhnbError(
            f"'{checkpoint.name}' is a {architecture}, which has no causal language head. "
            "Choose a model that predicts the next token, such as openai-community/gpt2."
        )
    if getattr(config, "quantization_config", None):
        raise LrhnbError(f"'{checkpoint.name}' is quantised. Use its unquantised checkpoint.")
    return config
