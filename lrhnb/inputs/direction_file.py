"""The user's own steering directions, such as probes or SAE features, in a safetensors file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError


@dataclass(frozen=True)
class DirectionFile:
    """Vectors under the keys `name`, `name/site`, `name/concept` or `name/site/concept`."""

    vectors: dict[str, Floats]

    @classmethod
    def read(cls, path: Path, names: Sequence[str], width: int) -> "DirectionFile":
        """Read only the tensors of the directions `names`, so the file may hold anything else."""
        try:
            with safe_open(path, "pt") as file:
                keys = list(file.keys())
                wanted = [key for key in keys if key.split("/")[0] in names]
                vectors = {key: file.get_tensor(key).double().squeeze().numpy() for key in wanted}
        except (OSError, SafetensorError) as error:
            raise LrhnbError(
                f"'{path.name}' is missing or is not a safetensors file. Write it with "
                "safetensors.torch.save_file({'my_probe': vector}, path)."
            ) from error
        known = sorted({key.split("/")[0] for key in keys})
        if missing := [name for name in names if name not in known]:
            raise LrhnbError(
                f"The direction '{missing[0]}' is neither built in nor in '{path.name}', which "
                f"has {', '.join(known)[:200]}. Correct e1_inside.directions."
            )
        for key, vector in vectors.items():
            if vector.shape != (width,):
                raise LrhnbError(
                    f"'{key}' in '{path.name}' has shape {vector.shape}. Save one vector of the "
                    f"model's width, {width}, under each key."
                )
            if not np.isfinite(vector).all() or not vector.any():
                raise LrhnbError(f"'{key}' in '{path.name}' is zero or not finite. Replace it.")
        return cls(vectors)

    def at(self, name: str, site: str, concepts: Sequence[str]) -> list[Floats | None]:
        """Each concept's vector, from the most specific key that there is, or None."""

        spellings = {_letters(key): key for key in self.vectors}

        def find(concept: str) -> Floats | None:
            for key in (f"{name}/{site}/{concept}", f"{name}/{concept}", f"{name}/{site}", name):
                if key in self.vectors:
                    return self.vectors[key]
                # Passing over it would silently steer with a less specific vector.
                if misspelt := spellings.get(_letters(key)):
                    raise LrhnbError(f"Rename the direction's key '{misspelt}' to '{key}'.")
            return None

        return [find(concept) for concept in concepts]


def _letters(key: str) -> tuple[str, ...]:
    """The direction's name, and the rest of the key less its case, spaces and punctuation."""
    name, _, rest = key.partition("/")
    return name, *filter(str.isalnum, unicodedata.normalize("NFC", rest).casefold())
