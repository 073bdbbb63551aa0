"""The host that generates and the guest that reads along, each with its tokenizer."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lrhnb.errors import LrhnbError
from lrhnb.models.anatomy import Anatomy, check_window
from lrhnb.models.language_model import LanguageModel
from lrhnb.models.tokens import leading_tokens


@dataclass(frozen=True)
class _Loaded:
    network: Any
    tokenizer: Any

    @property
    def name(self) -> str:
        """The last part of the name only, since a path must not reach a saved file."""
        given = self.network.config.name_or_path.replace("\\", "/").rstrip("/")
        return given.rpartition("/")[2] or type(self.network).__name__


@dataclass(frozen=True)
class Member:
    """One of the two models. `role` names it in messages."""

    role: str
    model: LanguageModel | _Loaded

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy.of(self.model.network)

    @cached_property
    def codec(self) -> Any:
        """A private copy of the tokenizer's core, which nobody's padding or truncation reaches."""
        if not hasattr(self.model.tokenizer, "backend_tokenizer"):
            raise LrhnbError(
                f"The {self.role}'s tokenizer gives no character offsets. Use its fast version."
            )
        codec = copy.deepcopy(self.model.tokenizer.backend_tokenizer)
        codec.no_padding()
        codec.no_truncation()
        # Text that spells a special token stays text.
        codec.encode_special_tokens = True
        return codec

    @cached_property
    def opening(self) -> list[int]:
        """The special tokens that the tokenizer puts before any text."""
        return leading_tokens(self.model.tokenizer)

    def encode(self, text: str) -> list[int]:
        """The token ids of the start of a document."""
        return self.opening + self.codec.encode(text, add_special_tokens=False).ids

    def check_length(self, tokens: int) -> None:
        """Refuse a text that is longer than the model's window."""
        check_window(self.anatomy.config, tokens, f"For the {self.role}, the whole text")


@dataclass(frozen=True)
class ModelPair:
    """Build it with `of` from transformers objects, or with `of_handles` from lazy handles."""

    host: Member
    guest: Member

    @classmethod
    def of(cls, host: Any, host_tokenizer: Any, guest: Any, guest_tokenizer: Any) -> "ModelPair":
        return cls(
            Member("host", _Loaded(host, host_tokenizer)),
            Member("guest", _Loaded(guest, guest_tokenizer)),
        )

    @classmethod
    def of_handles(cls, host: LanguageModel, guest: LanguageModel) -> "ModelPair":
        """This kind can be an argument of a cached step, and loads weights only when it must."""
        return cls(Member("host", host), Member("guest", guest))
