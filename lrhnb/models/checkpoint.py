"""Where a model's files are, and which exact weights they hold."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import disable_progress_bars
from safetensors import SafetensorError, safe_open

from lrhnb.cache import content_hash, fingerprint
from lrhnb.errors import LrhnbError
from lrhnb.progress import Bar

#: Configuration and tokenizer files. Code and pickles are never fetched.
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"


@contextmanager
def hub_access(name: str, wanted: str) -> Iterator[None]:
    """Turn the Hub's refusals into one message. A gated repository can look like a missing one."""
    try:
        yield
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None):
            raise
        raise LrhnbError(
            f"Cannot get {wanted} of '{name}' from the Hugging Face Hub ({type(error).__name__}). "
            "Check the name, the revision and your connection. If it is gated or private, request "
            "access on its page at huggingface.co, then run `hf auth login` or set HF_TOKEN."
        ) from error


class Size(NamedTuple):
    """In bytes."""

    total: int
    to_download: int


def hub_size(name: str, commit: str, filename: str, repo_type: str = "model") -> Size:
    """The size of a file on the Hub. Asking for it also shows whether the user may download it."""
    stored = try_to_load_from_cache(name, filename, revision=commit, repo_type=repo_type)
    if isinstance(stored, str):
        return Size(Path(stored).stat().st_size, 0)
    with hub_access(name, filename):
        url = hf_hub_url(name, filename, repo_type=repo_type, revision=commit)
        size = get_hf_file_metadata(url).size or 0
    return Size(size, size)


@dataclass(frozen=True)
class Checkpoint:
    """A local folder or one commit of a Hub repository. Weights download when first needed."""

    fingerprint: str  #: the commit, or a hash of the local files
    name: str = field(compare=False)  #: the Hub name, or the last part of the folder's path
    folder: Path = field(compare=False)
    on_hub: bool = field(compare=False)

    @classmethod
    def find(cls, model: str) -> "Checkpoint":
        """Resolve a local folder, a Hub name or `name@revision`."""
        folder = Path(model).expanduser()
        if folder.is_dir():
            patterns = [*SMALL_FILES, "*.safetensors"]
            files = sorted(file for pattern in patterns for file in folder.glob(f"[!.]{pattern}"))
            with ThreadPoolExecutor() as pool:
                hashes = dict(
                    zip((f.name for f in files), pool.map(content_hash, files), strict=True)
                )
            return cls(fingerprint(hashes), folder.resolve().name, folder, on_hub=False)
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@.+)?", model):
            raise LrhnbError(
                f"The model '{model}' is neither a folder nor a Hub name such as "
                "'openai-community/gpt2'. Check the path."
            )
        name, _, revision = model.partition("@")
        with hub_access(model, "the configuration"), disable_progress_bars():
            snapshot = snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=SMALL_FILES,
                ignore_patterns=["*/*"],
            )
        return cls(Path(snapshot).name, name, Path(snapshot), on_hub=True)

    @property
    def identity(self) -> dict[str, str]:
        """What a record says about these weights."""
        return {"name": self.name, "commit" if self.on_hub else "sha256": self.fingerprint}

    def shard(self, filename: str) -> Path:
        """The path of one weights file, downloaded if need be."""
        path = self.folder / filename
        if self.on_hub and not path.exists():
            with hub_access(self.name, f"{filename} (only safetensors weights are read)"):
                hf_hub_download(self.name, filename, revision=self.fingerprint, tqdm_class=Bar)
        if not path.exists():
            raise LrhnbError(
                f"'{self.name}' has no {filename}. Only safetensors weights are read, since a "
                "pickle can run code: save the model again with `save_pretrained`."
            )
        try:
            safe_open(path, "numpy")
        except SafetensorError as error:
            raise LrhnbError(
                f"{filename} of '{self.name}' is damaged ({error}). Download or copy it again."
            ) from error
        return path

    def shard_names(self) -> list[str]:
        """The files of weights, none of which is downloaded to find out."""
        sharded = (self.folder / INDEX).exists()
        return sorted(set(self.tensor_files().values())) if sharded else [WEIGHTS]

    def size(self, filename: str) -> Size:
        """The size of one weights file, which is not downloaded."""
        if self.on_hub:
            return hub_size(self.name, self.fingerprint, filename)
        return Size(self.shard(filename).stat().st_size, 0)

    def tensor_files(self) -> dict[str, str]:
        """The file that holds each tensor. A sharded model needs only its index for this."""
        index = self.folder / INDEX
        if not index.exists():
            return dict.fromkeys(safe_open(self.shard(WEIGHTS), "numpy").keys(), WEIGHTS)
        try:
            return json.loads(index.read_bytes())["weight_map"]
        except (ValueError, KeyError) as error:
            raise LrhnbError(f"{INDEX} of '{self.name}' is damaged. Get it again.") from error
